"""What a joint forecast needs besides its quantiles, to take any holdings."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd

from drnflow.distributions import Floats
from drnflow.distributions.quantile_functions import LEVELS
from drnflow.risk.exchange_rates import HEDGED
from drnflow.risk.listings import Listings
from drnflow.risk.portfolio import Portfolio
from drnflow.risk.proxies import ForecastAt, with_proxies
from drnflow.risk.universe import Universe


@dataclass(frozen=True, eq=False)
class Context:
    """The closes and the earlier forecasts behind the forecast from the row `origin`.

    Attributes:
        quantiles: (stocks, 9), the model's at the origin, with NaN for none.
        forecast_at: The model's from earlier rows. It is asked only when a holding has none.
    """

    universe: Universe
    origin: int
    horizon: int
    quantiles: Floats
    forecast_at: ForecastAt

    @property
    def returns(self) -> pd.DataFrame:
        return self.universe.returns.iloc[: self.origin + 1]

    def proxies(self, held: Collection[str]) -> pd.DataFrame:
        """By ticker, the quantiles that these holdings get besides the model's, or instead."""
        universe, stocks = self.universe, slice(len(self.universe.stocks))
        is_held = universe.tickers.isin(held)
        modelled = np.full((len(universe.tickers), len(LEVELS)), np.nan)
        modelled[stocks] = self.quantiles[stocks]
        (filled,) = with_proxies(
            universe,
            modelled[None],
            origins=np.array([self.origin]),
            horizon=self.horizon,
            held=is_held[None],
            forecast_at=self.forecast_at,
        )
        replaced = is_held & (filled != modelled).any(axis=1)
        return pd.DataFrame(filled[replaced], universe.tickers[replaced])

    def able_to_value(self, portfolios: Sequence[Portfolio], listings: Listings) -> Self:
        """Itself if it has these listings and converts as the portfolios do, or else a copy."""
        universe = self.universe
        foreign = {currency for portfolio in portfolios for currency in portfolio.foreign}
        converts_alike = not universe.foreign or all(
            universe.currency in (each.currency, each.money) and each.currency != HEDGED
            for each in portfolios
        )
        if listings is universe.listings and converts_alike and foreign <= {*universe.foreign}:
            return self
        currency = next((each.currency for each in portfolios if each.foreign), None)
        converted = Universe(listings, universe.cleans, currency, tuple(sorted(foreign)))
        return replace(self, universe=converted)
