"""Joint forecasts as a run folder issued them."""

from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from functools import cached_property, partial, reduce
from operator import and_
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from drnflow.catalogue import CUMULATIVE
from drnflow.data.cleaning.steps import clean_prices
from drnflow.data.market_prices import MarketPrices
from drnflow.distributions import Floats, Integers
from drnflow.errors import InputError, option
from drnflow.features.period import warm_up_start
from drnflow.questions.choices import no_stocks_error
from drnflow.risk.context import Context
from drnflow.risk.dependence.estimate import estimate_latest
from drnflow.risk.joint import JointForecast
from drnflow.risk.listings import Listings
from drnflow.risk.notices import basis_notices, missing_closes, pending_moves
from drnflow.risk.portfolio import Portfolio
from drnflow.risk.universe import Universe, Universes
from drnflow.risk.valuation import value
from drnflow.settings import Settings
from drnflow.store.folder import WHOLE, RunFolder
from drnflow.store.inputs import stored_input, stored_market
from drnflow.store.manifest import Manifest
from drnflow.store.portfolios import choices_of_format_3, stored_portfolio, stored_symbols
from drnflow.store.record import quarters_of
from drnflow.store.stock_rows import stock_forecasts_at

_STOCKS = "stock_forecasts"
_NEVER = pd.Timestamp.max
_MOST_CACHED = 6  # quarters of a table, and origins' correlations


class StoredForecasts:
    """Keep one for many questions: it reads and cleans each thing once, when first needed."""

    def __init__(
        self, folder: RunFolder, manifest: Manifest, listings: Listings | None = None
    ) -> None:
        """`listings` take the place of the folder's, as when other rates are given."""
        if not (manifest.cumulative and manifest.last_date):
            raise InputError(
                f"{folder.path} holds no forecasts of stocks, which scenarios and portfolios need. "
                f"They are made by a backtest or daily run with {option('cumulative', True)}."
            )
        self.folder, self.manifest = folder, manifest
        self.last_date = pd.Timestamp(manifest.last_date)
        self._listings = listings
        self._universes: dict[pd.Timestamp, Universes] = {}  # by the start of their cleaning
        self._recent: dict[object, Any] = {}

    @cached_property
    def markets(self) -> Sequence[MarketPrices]:
        if self._listings is not None:
            return self._listings.markets
        return [stored_market(self.folder, self.manifest, name) for name in self.manifest.markets]

    @cached_property
    def settings(self) -> dict[str, Any]:
        """Those that the folder remembers."""
        assumed = choices_of_format_3(self.folder, self.manifest, self.markets)
        return self.manifest.settings | assumed

    @cached_property
    def listings(self) -> Listings:
        return self._listings or Listings(
            self.markets,
            rates=stored_input(self.folder, "rates", WHOLE),
            quoted_in=self.settings.get("quoted_in", {}),
            symbols=stored_symbols(self.folder),
        )

    def portfolio(self, name: str) -> Portfolio | None:
        """One of the folder's, with all its dates. It is matched, but not yet placed."""
        stored = stored_portfolio(self.folder, name) if name in self.manifest.portfolios else None
        return stored and stored.portfolio

    def universes(self, markets: Sequence[str], since: pd.Timestamp | None = None) -> Universes:
        """With these markets cleaned as the last job did, or from before an earlier day."""
        start = min(pd.Timestamp(self.manifest.settings["start"]), since or pd.Timestamp.max)
        if start not in self._universes:
            self._universes[start] = Universes(self.listings, cleans={})
        universes = self._universes[start]
        first = warm_up_start(Settings(start=start.date(), cumulative=True))
        for received in self.markets:
            name = received.market.name
            if name in markets and name not in universes.cleans:
                universes.cleans[name] = clean_prices(received, first, self.last_date)
        return universes

    def _read(self, table: str, parts: Sequence[str], **allowed: Sequence[object]) -> pa.Table:
        """The rows of these quarters whose columns have these values."""
        wanted = reduce(and_, (pc.field(name).isin(values) for name, values in allowed.items()))
        quarters = [
            self._cached((table, part), partial(self.folder.read, table, parts=[part]))
            for part in parts
        ]
        return pa.concat_tables(rows.filter(wanted) for rows in quarters)

    def choose(
        self, markets: Sequence[str], model: str | None, origin: pd.Timestamp | None
    ) -> tuple[str, pd.Timestamp, list[int]]:
        """The model, origin and horizons of a forecast: by default the headline's newest."""
        model, day, horizons = self.newest(markets, model, origin)
        if origin not in (None, day):
            raise InputError(f"There is no forecast from {origin:%Y-%m-%d}. Try {day:%Y-%m-%d}.")
        return model, day, horizons

    def first_origin(self, markets: Sequence[str], model: str) -> pd.Timestamp:
        """The first day by which the model had forecast each of the markets."""
        firsts: dict[str, pd.Timestamp] = {}
        for part in self.folder.parts(_STOCKS):
            made = self.folder.read(_STOCKS, ["model", "target", "origin_date"], [part]).to_pandas()
            days = made[made["model"] == model].groupby("target")["origin_date"].min()
            firsts = {str(market): day for market, day in days.items()} | firsts
            if firsts.keys() >= {*markets}:
                break
        return max(firsts[market] for market in markets)

    def newest(
        self, markets: Sequence[str], model: str | None, origin: pd.Timestamp | None
    ) -> tuple[str, pd.Timestamp, list[int]]:
        """As `choose`, for the last forecast up to `origin`."""
        parts = self.folder.parts(_STOCKS)
        parts = [part for part in parts if origin is None or part <= quarters_of([origin])[0]]
        columns = ["model", "target", "origin_date", "horizon"]
        # In the first days of a quarter, the newest forecast may be in the one before.
        made = self.folder.read(_STOCKS, columns, parts[-2:]).to_pandas()
        made = made[made["target"].isin(markets) & (made["origin_date"] <= (origin or _NEVER))]
        models = sorted(set(made["model"]))
        if models:
            model = model or CUMULATIVE.headline(models)
            if model not in models:
                raise InputError(f"{model!r} forecast no stocks. Choose from {', '.join(models)}.")
        made = made[made["model"] == model]
        if made["target"].nunique() < len(markets):
            remedy = f"Give a later {option('origin')}, or run `drnflow backtest`"
            if origin is None or origin >= self.last_date:
                remedy = "Run `drnflow forecast`"
            raise InputError(
                f"{self.folder.path} has no forecast of {' and '.join(markets)} by "
                f"{origin or self.last_date:%Y-%m-%d}. {remedy} on the folder."
            )

        # A market's forecast holds until it next trades, and the day must suit every market.
        origins = made["origin_date"]
        next_days = []
        for clean in self.universes(markets).of(markets).cleans:
            last = origins[made["target"] == clean.market.name].max()
            next_days += list(clean.dates[clean.dates > last][:1])
        day = origins[origins < min(next_days, default=_NEVER)].max()
        return str(model), day, sorted(set(made["horizon"][origins == day]))

    def joint(
        self,
        markets: Sequence[str],
        model: str,
        origin: pd.Timestamp,
        horizon: int,
        currency: str | None = None,
        foreign: Collection[str] = (),
        **labels: Any,
    ) -> JointForecast:
        """Of the stocks that `model` forecast from `origin`. Portfolios may hold others too."""
        universe = self.universes(markets).of(markets, currency, foreign)
        if not self._read(_STOCKS, quarters_of([origin]), model=[model]):
            raise no_stocks_error(model)
        row = universe.row_of(origin)
        series: dict[str, Any] = {"model": [model], "horizon": [horizon], "target": markets}
        stocks = self._read(_STOCKS, quarters_of([origin]), **series)
        (quantiles,), (shares,) = stock_forecasts_at(stocks, universe, np.array([row]))
        context = Context(
            universe=universe,
            origin=row,
            horizon=horizon,
            quantiles=quantiles,
            forecast_at=partial(self._quantiles_at, universe, series),
        )
        estimate = partial(estimate_latest, context.returns, tuple(universe.pairs))
        return JointForecast(
            quantiles=pd.DataFrame(quantiles, universe.tickers),
            returns=context.returns,
            horizon=horizon,
            results_share=pd.Series(shares, universe.tickers),
            rates=tuple(universe.pairs),
            led=len(universe.cleans) > 1 and model in self.manifest.led_models,
            model=model,
            markets={each.market.name: each.tickers for each in universe.cleans},
            context=context,
            estimated=self._cached((*markets, currency, *foreign, origin), estimate),
            target=",".join(markets),
            target_date=universe.calendar(horizon)[row + horizon],
            quantity=self.manifest.quantity_at(horizon),
            **labels,
        )

    def issued(
        self, name: str, origin: pd.Timestamp, model: str, horizon: int
    ) -> tuple[Portfolio, JointForecast]:
        """A portfolio of the folder's as it was held at `origin`, and the forecast from there."""
        rows = self._read("portfolio_forecasts", quarters_of([origin]), portfolio=[name])
        # Every model and horizon has the same weights, so any one row will do.
        found = rows.filter(rows["origin_date"].to_numpy() == origin.to_datetime64())[:1]
        if not len(found):
            raise InputError(f"The portfolio {name} has no forecast from {origin:%Y-%m-%d}.")
        (row,) = found.to_pylist()
        markets = tuple((row["markets"] or row["target"]).split(","))
        currency = row["currency"]
        universe = self.universes(markets).of_stored(markets, currency, row["tickers"])
        weights = pd.Series(row["weights"], row["tickers"], float)
        lots = _lots_of(weights, universe, universe.row_of(origin), row["capital"])

        stored = self._placed.get(name)
        if stored and stored.currency == currency:
            money = stored.money
        else:
            money = Portfolio.equal(markets, self.listings, currency).money
        portfolio = Portfolio(
            name,
            "value" if row["capital"] else "weight",
            lots,
            markets=markets,
            currency=currency,
            foreign=universe.foreign,
            money=money,
        )
        joint = self.joint(
            markets, model, origin, horizon, currency=currency, foreign=universe.foreign
        )
        return portfolio, joint

    def alerts(self, issued: Portfolio) -> list[str]:
        """On the last day: its stocks' moves in doubt, missing closes, and what is left out."""
        # Unlike `issued`, the stored holdings have what was just sold, and what is left out.
        stored = self._placed.get(issued.name, issued)
        universe = self.universes(stored.markets).of_portfolio(stored)
        valuation = value(stored, universe, np.array([len(universe.dates) - 1]))
        return [
            *pending_moves(stored, universe),
            *missing_closes(issued, self.universes(issued.markets).of_portfolio(issued)),
            *basis_notices(stored, valuation, self.last_date),
        ]

    @cached_property
    def _placed(self) -> dict[str, Portfolio]:
        """The folder's portfolios as the last job had them, less any that are at fault."""
        placed, currency = {}, self.settings.get("currency")
        for stored in filter(None, map(self.portfolio, self.manifest.portfolios)):
            with suppress(InputError):
                placed[stored.name] = stored.placed(self.listings, self.manifest.targets, currency)
        return placed

    def _quantiles_at(self, universe: Universe, series: dict[str, Any], rows: Integers) -> Floats:
        """(rows, tickers, 9), from the stored rows whose columns have the values in `series`."""
        stocks = self._read(_STOCKS, quarters_of(universe.dates[rows]), **series)
        return stock_forecasts_at(stocks, universe, rows)[0]

    def _cached(self, key: object, make: Callable[[], Any]) -> Any:
        """Only the things last used are kept, so that a walk over origins does not fill memory."""
        made = self._recent.pop(key) if key in self._recent else make()
        self._recent[key] = made  # last, as the newest
        if len(self._recent) > _MOST_CACHED:
            oldest = next(iter(self._recent))
            del self._recent[oldest]
        return made


def _lots_of(
    weights: pd.Series, universe: Universe, row: int, capital: float | None
) -> pd.DataFrame:
    """The rows of a portfolio that has these stored weights and capital on a universe's row.

    A rate's weight beyond that of the stocks that it converts is cash in its currency.
    """
    amounts = weights.reindex(universe.tickers, fill_value=0).to_numpy() * (capital or 1)
    stocks = pd.DataFrame({"ticker": universe.stocks, "amount": amounts[: len(universe.stocks)]})
    cash = []
    at_home = (capital or 1) - stocks["amount"].sum()
    foreign = universe.foreign if capital else ()
    for currency in foreign:
        column = universe.rate_column(currency)
        worth = amounts[column] - amounts[universe.rate_of == column].sum()
        (rate,) = universe.rates_at(np.array([row]), column)
        if rate:
            cash.append({"amount": worth / rate, "currency": currency})
            at_home -= worth
    cash.append({"amount": at_home})
    return pd.concat([stocks[stocks["amount"] != 0], pd.DataFrame(cash)], ignore_index=True)
