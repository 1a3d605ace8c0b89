"""What the prices themselves show of the days when their exchange was open."""

from dataclasses import replace

import numpy as np
import pandas as pd

from drnflow.data.markets import LONGEST_GAP, Market
from drnflow.distributions.grid import Flags

FEWEST_FOR_CONSENSUS = 5
_YEAR = 260  # rows
_ROUNDING = 1e-4  # a close that fills a holiday may be adjusted and rounded anew


def moving_share(closes: pd.DataFrame) -> "pd.Series[float]":
    """For each row, the share of the stocks priced lately whose close is a new one."""
    before = closes.ffill().shift().to_numpy()
    values = closes.to_numpy()
    priced = np.isfinite(values) & (values != 0)
    # Among a few stocks, such as two bill funds, tiny moves are no sign of a holiday.
    rounding = _ROUNDING if values.shape[1] >= FEWEST_FOR_CONSENSUS else 0
    with np.errstate(invalid="ignore"):
        repeated = np.abs(values - before) <= rounding * np.abs(before)
    usual = pd.Series(priced.sum(axis=1), closes.index).rolling(LONGEST_GAP, min_periods=1).max()
    return (priced & ~repeated).sum(axis=1) / usual.clip(lower=1)


def active_days(share: "pd.Series[float]") -> pd.DatetimeIndex:
    """The dates with more new closes than the few strays that vendors have on a holiday."""
    return pd.DatetimeIndex(share.index[share > 0.1])


def own_holidays(priced: Flags, member: Flags, at_once: bool) -> Flags:
    """Where some stocks are shut while others trade, as in a table that merges exchanges.

    A tenth of the stocks or more lack a close together. A vendor's slip looks the same, so unless
    `at_once` it counts only for stocks to which it happened twice before within a year.
    """
    away = np.zeros(priced.shape, bool)
    occasions: dict[int, Flags] = {}
    for row in np.flatnonzero((member & ~priced).sum(axis=1) >= 2).tolist():
        expected = member[row] & priced[max(row - LONGEST_GAP, 0) : row + 1].any(axis=0)
        absent = expected & ~priced[row]
        if max(2, 0.1 * expected.sum()) <= absent.sum() < 0.9 * expected.sum():
            earlier = sum(each for day, each in occasions.items() if row - day <= _YEAR)
            away[row] = absent & (at_once | (earlier >= 2))
            occasions[row] = absent & priced[row - 1]
    return away


def with_shown_holidays(market: Market, closes: pd.DataFrame) -> Market:
    """`market`, shut on those days past its calendar's end that `closes` skip and then resume.

    A pause of over `LONGEST_GAP` days is no holiday, but a gap in the prices.
    """
    end = market.calendar_end() if market.calendar else None
    if end is None:
        return market
    market = replace(market, holidays=())
    active = active_days(moving_share(closes.loc[end - pd.Timedelta(days=60) :]))
    if active.empty or active[-1] <= end:
        return market
    days = market.trading_days(active[0], active[-1])
    idle = days.difference(active)
    pause = active.searchsorted(idle)
    brief = np.bincount(pause)[pause] <= LONGEST_GAP
    return replace(market, holidays=tuple(idle[brief & (idle > end)]))
