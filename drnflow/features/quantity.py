"""What is forecast. Training, scoring, sweeps and labels all ask this one object."""

import math
from dataclasses import dataclass

import numpy as np

from drnflow.data.markets import LONGEST_GAP
from drnflow.distributions import Floats, Grid, Integers, kde_pmfs
from drnflow.distributions.grid import Flags
from drnflow.features.returns import latest_rows
from drnflow.settings import Settings

_RETURNS_AT_ONCE = 50_000  # bounds the memory of a density estimate, and keeps it in the cache


@dataclass(frozen=True)
class Settled:
    """One market's record once suspect prices had their verdicts, with a row a trading day."""

    returns: Floats  # (days, tickers), one-day returns of members; NaN on a day with too few
    closes: Floats  # (days, tickers), of members and others
    member: Flags  # (days, tickers)
    priced: Flags  # (days,), whether enough members have a close
    provisional: Flags  # (days,), whether later prices may still change the day


@dataclass(frozen=True)
class Quantity:
    """A stock's log return: on the day a horizon ends, or if `cumulative` over the whole of it."""

    smoothing: int
    cumulative: bool
    daily_grid: Grid
    daily_bandwidth: float

    @classmethod
    def of(cls, settings: Settings) -> "Quantity":
        grid = Grid(-settings.half_support, settings.half_support, settings.bins)
        return cls(settings.smoothing, settings.cumulative, grid, settings.kernel_bandwidth)

    def days(self, horizon: int) -> int:
        """How many trading days one return spans."""
        return horizon if self.cumulative else 1

    def starts(self, origins: Integers, ends: Integers) -> Integers:
        """The rows on which the returns begin, for forecasts from `origins` to `ends`."""
        return origins if self.cumulative else ends - 1

    def grid(self, horizon: int) -> Grid:
        daily, stretch = self.daily_grid, math.sqrt(self.days(horizon))
        return Grid(daily.lower * stretch, daily.upper * stretch, daily.bins)

    def bandwidth(self, horizon: int) -> float:
        return self.daily_bandwidth * math.sqrt(self.days(horizon))

    def pmfs(self, returns: Floats, horizon: int = 1) -> Floats:
        """Each row's kernel density estimate: (days, tickers) -> (days, bins)."""
        grid, bandwidth = self.grid(horizon), self.bandwidth(horizon)
        blocks = np.array_split(returns, 1 + returns.size // _RETURNS_AT_ONCE)
        return np.concatenate([kde_pmfs(block, grid, bandwidth) for block in blocks])

    def words(self, simulated: bool, horizon: int | None = None) -> str:
        return describe_returns(self.smoothing, self.cumulative, simulated, horizon)

    def outcomes(self, settled: Settled, origins: Integers, ends: Integers) -> Floats:
        """What forecasts from rows `origins` to rows `ends` are scored on: (forecasts, tickers).

        A row is NaN where the end is -1, for a day still to come, or a day with too few stocks.
        """
        if not self.cumulative:
            return np.where(ends[:, None] >= 0, settled.returns[ends], np.nan)
        outcomes = np.full((len(origins), settled.closes.shape[1]), np.nan)
        known = (origins >= 0) & (ends >= 0) & settled.priced[ends]
        if known.any():
            outcomes[known] = _held_returns(settled, origins[known], ends[known])
        return outcomes

    def provisional(self, settled: Settled, origins: Integers, ends: Integers) -> Flags:
        """Whether later prices may still change each outcome."""
        flags = settled.provisional[ends]
        if self.cumulative:
            counted = settled.member[origins] & ~np.isnan(settled.closes[origins])
            unpriced = (counted & np.isnan(settled.closes[ends])).any(axis=1)
            flags = flags | unpriced & (ends + LONGEST_GAP >= len(settled.closes))
        return flags


def describe_returns(
    smoothing: int, cumulative: bool, simulated: bool, horizon: int | None = None
) -> str:
    if not cumulative:
        returns = "raw returns" if smoothing == 1 else f"{smoothing}-day smoothed returns"
    elif horizon is None:
        returns = "cumulative returns"
    else:
        returns = f"returns over {'1 day' if horizon == 1 else f'the whole {horizon} days'}"
    return f"simulated {returns}" if simulated else returns


def _held_returns(settled: Settled, origins: Integers, ends: Integers) -> Floats:
    """From the origin's close to the last one by the end, for the members at the origin.

    A stock with no later close by the end has not moved only if it has stopped trading. Otherwise
    its price is missing, which is never a zero return.
    """
    first = int(origins.min())
    closes = settled.closes[first : int(ends.max()) + LONGEST_GAP + 1]
    latest = latest_rows(~np.isnan(closes))
    start, end = origins - first, ends - first
    last_close = np.take_along_axis(closes, latest[end], axis=0)
    later = np.minimum(end + LONGEST_GAP, len(closes) - 1)
    stopped = (latest[later] == start[:, None]) & (
        (later == end + LONGEST_GAP)[:, None] | ~settled.member[ends]
    )
    counted = settled.member[origins] & ((latest[end] > start[:, None]) | stopped)
    return np.where(counted, np.log(last_close / closes[start]), np.nan)
