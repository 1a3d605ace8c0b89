"""Stored forecasts of stocks, laid out on the days and tickers that a portfolio can hold."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from drnflow.distributions import Floats, Integers
from drnflow.distributions.quantile_functions import LEVELS
from drnflow.risk.universe import Universe
from drnflow.store.by_ticker import cells, results_shares, stock_quantiles


def stock_forecasts_at(
    stocks: pa.Table, universe: Universe, rows: Integers
) -> tuple[Floats, Floats]:
    """One model and horizon's quantiles and results shares, on these rows of a universe."""
    dates, count = universe.dates[rows], len(universe.tickers)
    on_dates = pc.is_in(stocks["origin_date"], pa.array(dates))
    # A ticker that the prices no longer have is at place -1, in the column that is cut off.
    quantiles = np.full((len(rows), count + 1, len(LEVELS)), np.nan)
    shares = np.zeros((len(rows), count + 1))
    for clean, columns in universe.places:
        of_market = stocks.filter(pc.and_(on_dates, pc.equal(stocks["target"], clean.market.name)))
        row, place = cells(of_market, universe.tickers.tolist())
        day = dates.searchsorted(of_market["origin_date"].to_numpy())[row]
        quantiles[:, columns] = np.nan
        quantiles[day, place] = stock_quantiles(of_market)
        shares[day, place] = results_shares(of_market)
    return quantiles[:, :-1], shares[:, :-1]
