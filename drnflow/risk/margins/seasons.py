"""The same days of earlier weeks, quarters and years: companies report on much the same dates."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from drnflow.distributions import Floats, Integers

PRIOR_DAYS = 8.0  # of evidence that a season is like any other


class Cycle(NamedTuple):
    length: float  # in calendar days
    slip: int  # days by which a date may be off
    repeats: int  # earlier cycles that are looked at


def seasonal_means(
    values: Floats, dates: pd.DatetimeIndex, origins: Integers, *, horizon: int, cycle: Cycle
) -> Floats:
    """For each origin, the mean of `values` on the days that its horizon had in earlier cycles.

    Args:
        values: (days,) or (days, tickers). A usual one is zero, and a mean of few stays near that.
        dates: of the days.
        origins: rows.
        horizon: in weekdays, since the coming holidays are not known.
        cycle: how far back the matching days lie.

    Returns:
        (origins,) or (origins, tickers).
    """
    calendar = dates.to_numpy().astype("datetime64[D]")
    today = calendar[origins]
    horizon_end = np.busday_offset(today, horizon, roll="backward")
    rows_by_day = calendar.searchsorted(np.arange(calendar[0] - 1, calendar[-1] + 1), side="right")

    def rows_up_to(days: np.ndarray) -> Integers:
        return rows_by_day.take((days - calendar[0] + 1).astype(int), mode="clip")

    # Each earlier season is the rows from `firsts` to `stops`, which are (repeats, origins).
    lags = np.round(np.arange(1, cycle.repeats + 1) * cycle.length).astype(int)[:, None]
    last_dates = horizon_end - lags + cycle.slip
    firsts = rows_up_to(today - lags - cycle.slip)
    stops = np.where(last_dates <= today, rows_up_to(last_dates), firsts)  # it must be over

    sums_before = np.cumulative_sum(values, axis=0, include_initial=True)
    sums = np.zeros_like(values[origins])
    for first, stop in zip(firsts, stops, strict=True):
        sums += sums_before[stop] - sums_before[first]
    days = (stops - firsts).sum(axis=0).astype(values.dtype)
    return (sums.T / (days + PRIOR_DAYS)).T
