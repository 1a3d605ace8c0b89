"""The same days of earlier weeks, quarters and years: companies report on much the same dates."""

from typing import NamedTuple

import numpy as np

from drnflow.distributions import Floats, Integers
from drnflow.features.panel import Panel
from drnflow.risk.margins.stock_days import StockDays

_DOUBT = 8.0  # in days of evidence that a season is like any other


class Cycle(NamedTuple):
    length: float  # in calendar days
    slip: int  # days by which a date may be off
    repeats: int  # earlier cycles that are looked at


WEEK, QUARTER, YEAR = Cycle(7, 0, 52), Cycle(91.3125, 2, 24), Cycle(365.25, 2, 6)


def seasonal_means(
    totals: Floats, cycle: Cycle, panel: Panel, origins: Integers, cells: StockDays | None = None
) -> Floats:
    """For each origin, the mean of a series over the days that matched its coming horizon.

    `totals` has, for each row and one more, the sum of the series before it. A usual value is zero,
    and a mean of few days stays near that. With a series a stock, `cells` picks from the result.
    """
    calendar = panel.dates.to_numpy().astype("datetime64[D]")
    ends = np.busday_offset(calendar[origins], panel.horizon, roll="backward")
    starts, ends = ((days - calendar[0]).astype(int) + 1 for days in (calendar[origins], ends))
    rows_before = np.bincount((calendar - calendar[0]).astype(int) + 1).cumsum()
    lags = np.round(cycle.length * np.arange(1, cycle.repeats + 1)).astype(int)[:, None]
    ends = ends - lags + cycle.slip
    first = rows_before.take(starts - lags - cycle.slip, mode="clip")
    # A season that is not yet over on the origin's day is left out.
    stop = np.where(ends <= starts, rows_before.take(ends, mode="clip"), first)
    days = (stop - first).sum(axis=0) + _DOUBT
    if cells is None:
        return (totals[stop] - totals[first]).sum(axis=0) / days
    late, early = ((rows * totals.shape[1])[:, cells.days] + cells.stocks for rows in (stop, first))
    return (totals.take(late) - totals.take(early)).sum(axis=0) / cells.take(days)
