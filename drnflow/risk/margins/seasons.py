"""The same days of earlier weeks, quarters and years: companies report on much the same dates."""

from typing import NamedTuple

import numpy as np

from drnflow.distributions import Floats, Integers
from drnflow.features.panel import Panel

_DOUBT = 8.0  # in days of evidence that a season is like any other


class Cycle(NamedTuple):
    length: float  # in calendar days
    slip: int  # days by which a date may be off
    repeats: int  # earlier cycles that are looked at


WEEK, QUARTER, YEAR = Cycle(7, 0, 100), Cycle(91.3125, 2, 24), Cycle(365.25, 2, 6)


def seasonal_means(
    unusual: Floats, cycle: Cycle, panel: Panel, origins: Integers, stocks: Integers | None = None
) -> Floats:
    """For each origin, the mean of `unusual` over the days that matched its coming horizon.

    `unusual` has a row a day, with zero for a usual value; if it has columns, `stocks` gives each
    origin's. A mean of few days stays near zero.
    """
    calendar = panel.dates.to_numpy().astype("datetime64[D]")
    rows, at = np.unique(origins, return_inverse=True)
    ends = np.busday_offset(calendar[rows], panel.horizon, roll="backward")
    starts, ends = ((days - calendar[0]).astype(int) + 1 for days in (calendar[rows], ends))
    rows_before = np.bincount((calendar - calendar[0]).astype(int) + 1).cumsum()
    lags = np.round(cycle.length * np.arange(1, cycle.repeats + 1)).astype(int)[:, None]
    ends = ends - lags + cycle.slip
    first = rows_before.take(starts - lags - cycle.slip, mode="clip")
    # A season that is not yet over on the origin's day is left out.
    stop = np.where(ends <= starts, rows_before.take(ends, mode="clip"), first)
    totals = np.cumulative_sum(unusual, axis=0, include_initial=True)
    if stocks is None:
        sums = (totals[stop] - totals[first]).sum(axis=0)[at]
    else:
        sums = (totals[stop[:, at], stocks] - totals[first[:, at], stocks]).sum(axis=0)
    return sums / ((stop - first).sum(axis=0)[at] + _DOUBT)
