"""Forecasts of stocks and of portfolios, beside what they returned."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from drnflow.data.markets import LONGEST_GAP
from drnflow.distributions import Integers
from drnflow.distributions.quantile_functions import QUANTILES, deviations
from drnflow.evaluation.outcomes import find_outcomes
from drnflow.features.settled import Settled
from drnflow.risk.universe import Universe, Universes
from drnflow.store.by_ticker import cells, flat_values, stock_quantiles
from drnflow.store.record import rows_by_key
from drnflow.store.schemas import FORECAST_LABELS, build_table


def stocks_table(forecasts: pa.Table, target: Settled) -> pa.Table:
    """One target's `stock_forecasts` -> a row a stock."""
    rows, places = cells(forecasts, target.tickers)
    quantiles = stock_quantiles(forecasts)
    outcomes = find_outcomes(forecasts, target)
    columns = {name: forecasts[name].take(rows) for name in FORECAST_LABELS} | {
        "target_date": outcomes.target_dates[rows],
        "ticker": forecasts["tickers"].combine_chunks().flatten(),
        "volatility": deviations(quantiles).astype(np.float32),
        "beta": flat_values(forecasts, "betas"),
        **dict(zip(QUANTILES, quantiles.T, strict=True)),
        "realized": outcomes.of_cells(rows, places),
    }
    return build_table("stocks", len(rows), columns)


def portfolios_table(forecasts: pa.Table, universes: Universes) -> pa.Table:
    """`portfolio_forecasts`, with the simple return of each origin's weights, held."""
    markets = pc.coalesce(forecasts["markets"], forecasts["target"])  # null in format 2
    groups = rows_by_key(pa.table({"markets": markets, "currency": forecasts["currency"]}))
    columns = {
        "target_date": forecasts["target_date"].to_numpy().copy(),
        "realized": np.full(len(forecasts), np.nan),
        "unpriced": np.full(len(forecasts), np.nan),
        "provisional": np.zeros(len(forecasts), bool),
    }
    for (names, currency), positions in groups.items():
        tickers = forecasts["tickers"].take(positions).combine_chunks().flatten().unique()
        universe = universes.of_stored(names.split(","), currency, tickers.to_pylist())
        origins = universe.dates.get_indexer(forecasts["origin_date"].to_numpy()[positions])
        ends = origins + forecasts["horizon"].to_numpy()[positions]
        ended = (origins >= 0) & (ends < len(universe.dates))
        holdings = forecasts.select(["tickers", "weights"]).take(positions[ended])
        for name, values in _outcomes(holdings, universe, origins[ended], ends[ended]).items():
            columns[name][positions[ended]] = values
    issued = {name: forecasts[name] for name in forecasts.column_names}
    return build_table("portfolios", len(forecasts), issued | columns)


def outcome_inputs(
    universes: Universes, first: pd.Timestamp, last: pd.Timestamp, longest_horizon: int
) -> Iterator[object]:
    """All that the outcomes of portfolios' forecasts from `first` to `last` depend on."""
    until = last
    for market in universes.cleans:
        universe = universes.of([market])
        start, stop = universe.dates.searchsorted([first, last], side="right").tolist()
        rows = np.arange(max(start - 1, 0), stop + longest_horizon + LONGEST_GAP + 1)
        rows = rows[rows < len(universe.dates)]
        marks = universe.marks(rows[:, None], np.arange(len(universe.tickers)))
        priced = ~np.isnan(marks)  # so that a stock that lists later changes nothing
        yield universe.dates[rows]
        yield marks[priced]
        yield universe.last_close[rows][priced]
        yield universe.pending[rows][priced]
        until = max([until, *universe.dates[rows[-1:]]])
    listings = universes.listings
    if listings.rates is not None:
        yield listings.rates.loc[:until]
        yield [listings[ticker].currency for ticker in listings.matcher.tickers]


def _outcomes(
    holdings: pa.Table, universe: Universe, origins: Integers, ends: Integers
) -> dict[str, NDArray[Any]]:
    """The columns of `portfolios` that say what happened, with a value a forecast.

    Each holding goes from its latest close at the origin to its latest at the end.
    So a move across missing closes is counted once, on the day that it becomes known. A stock of
    weight w that grows by the factor g while its rate grows by c returns w (g c - 1). That is
    w c (g - 1) for the stock, and w (c - 1) within the rate's weight, which has foreign cash too.
    """
    forecast, column = cells(holdings, universe.tickers.tolist())  # of each holding
    weights = flat_values(holdings, "weights")
    start, end = origins[forecast], ends[forecast]
    is_listed = column >= 0  # the prices may have lost a ticker since
    is_stock = column < len(universe.stocks)

    growth = universe.marks(end, column) / universe.marks(start, column)
    growth = np.where(is_listed & ~np.isnan(growth), growth, 1)
    conversion = universe.conversions(end, column) / universe.conversions(start, column)

    last_close = np.where(is_listed, universe.last_close[end, column], -1)
    on_holiday = is_listed & universe.shut[end, column]
    is_unpriced = (last_close < end) & ~on_holiday
    may_yet_come = is_unpriced & (last_close + LONGEST_GAP + 1 >= len(universe.dates))
    in_doubt = may_yet_come | (is_listed & universe.pending[last_close, column])

    def by_forecast(values: NDArray[Any]) -> NDArray[Any]:
        return np.bincount(forecast, weights=values, minlength=len(holdings))

    is_known = by_forecast(last_close > start) > 0  # some holding has had a new close
    sizes = np.abs(weights) * is_stock
    gross = np.where(is_known, by_forecast(sizes), np.nan)
    return {
        "target_date": universe.dates.to_numpy()[ends],
        "realized": np.where(is_known, by_forecast(weights * conversion * (growth - 1)), np.nan),
        "unpriced": by_forecast(sizes * is_unpriced) / gross,
        "provisional": is_known & (by_forecast(in_doubt) > 0),
    }
