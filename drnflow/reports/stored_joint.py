"""Joint forecasts as a run folder issued them."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from drnflow.data.cleaning.steps import CleanPrices, clean_prices
from drnflow.data.market_prices import MarketPrices
from drnflow.distributions import Integers
from drnflow.errors import InputError
from drnflow.evaluation.portfolios import stock_forecasts_at
from drnflow.features.period import warm_up_start
from drnflow.risk.holder import Holder
from drnflow.risk.joint import JointForecast
from drnflow.risk.stock_forecasts import StockForecasts
from drnflow.risk.universe import Universes
from drnflow.settings import Settings
from drnflow.store.folder import WHOLE, RunFolder
from drnflow.store.inputs import stored_input, stored_market
from drnflow.store.manifest import Manifest
from drnflow.store.record import quarters_of


class StoredForecasts:
    """Keep one for many questions: it reads and cleans each thing once, when first needed."""

    def __init__(
        self, folder: RunFolder, manifest: Manifest, rates: pd.DataFrame | None = None
    ) -> None:
        self.folder, self.manifest = folder, manifest
        self.rates = stored_input(folder, "rates", WHOLE) if rates is None else rates
        self._cleans: dict[str, CleanPrices] = {}
        self._quarters: dict[str, pa.Table] = {}

    @cached_property
    def markets(self) -> list[MarketPrices]:
        return [stored_market(self.folder, self.manifest, name) for name in self.manifest.markets]

    def universes(self, markets: Sequence[str]) -> Universes:
        """With these markets cleaned as the folder's last job cleaned them."""
        timing = {name: self.manifest.settings[name] for name in ("start", "smoothing")}
        days = warm_up_start(Settings(**timing)), pd.Timestamp(str(self.manifest.last_date))
        for received in self.markets:
            if (name := received.market.name) in markets and name not in self._cleans:
                self._cleans[name] = clean_prices(received, *days)
        return self._universes

    def stocks(self, parts: Sequence[str], model: str, markets: Sequence[str]) -> pa.Table:
        """The rows of `stock_forecasts` in these quarters."""
        for part in {*parts} - {*self._quarters}:
            self._quarters[part] = self.folder.read("stock_forecasts", parts=[part])
        wanted = (pc.field("model") == model) & pc.field("target").isin(markets)
        return pa.concat_tables(self._quarters[part].filter(wanted) for part in parts)

    def joint(
        self,
        markets: Sequence[str],
        model: str,
        origin: pd.Timestamp,
        horizon: int,
        currency: str | None = None,
        **labels: Any,
    ) -> JointForecast:
        """Of the stocks that `model` forecast from `origin`. Its `portfolio` takes any others too."""
        universe = self.universes(markets).of(markets, currency)

        def made_at(rows: Integers) -> StockForecasts:
            stocks = self.stocks(quarters_of(universe.dates[rows]), model, markets)
            return stock_forecasts_at(stocks.filter(pc.field("horizon") == horizon), universe, rows)

        row = int(universe.dates.searchsorted(origin, side="right")) - 1
        made = made_at(np.array([row]))
        if made.results_share is None or not self.stocks(quarters_of([origin]), model, markets):
            raise InputError(
                f"{model} forecasts only the cross-section. For single stocks, choose a model "
                "such as ewma."
            )
        holder = Holder(universe, row, horizon, made.quantiles[0], lambda at: made_at(at).quantiles)
        defaults = {
            "target": ",".join(markets),
            "target_date": universe.calendar(horizon)[row + horizon],
            "quantity": self.manifest.quantity_at(horizon),
        }
        return JointForecast(
            quantiles=pd.DataFrame(made.quantiles[0], universe.tickers),
            returns=holder.returns,
            horizon=horizon,
            results_share=pd.Series(made.results_share[0], universe.tickers),
            outside=tuple(universe.pairs),
            model=model,
            holder=holder,
            **defaults | labels,
        )

    @cached_property
    def _universes(self) -> Universes:
        return Universes(self.markets, self._cleans, self.rates)
