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


def seasonal_means(unusual: Floats, cycle: Cycle, panel: Panel, origins: Integers) -> Floats:
    """For each origin, the mean of `unusual` over the days that matched its coming horizon.

    `unusual` has a row a day, with zero for a usual value. A mean of few days stays near zero.
    """
    calendar = panel.dates.to_numpy().astype("datetime64[D]")
    dates = calendar.astype(int)
    starts = dates[origins, None]
    lags = np.round(cycle.length * np.arange(1, cycle.repeats + 1)).astype(int)
    ends = np.busday_offset(calendar[origins, None], panel.horizon, roll="backward").astype(int)
    ends = ends - lags + cycle.slip
    first = dates.searchsorted(starts - lags - cycle.slip, side="right")
    # A season that is not yet over on the origin's day is left out.
    stop = np.where(ends <= starts, dates.searchsorted(ends, side="right"), first)
    totals = np.cumulative_sum(unusual, axis=0, include_initial=True)
    sums = sum(totals[late] - totals[early] for early, late in zip(first.T, stop.T, strict=True))
    return (np.transpose(sums) / ((stop - first).sum(axis=1) + _DOUBT)).T
