"""What the prices themselves show of the days when their exchange was open."""

from dataclasses import replace

import numpy as np
import pandas as pd

from drnflow.data.markets import LONGEST_GAP, Market

_ROUNDING = 1e-4  # a close that fills a holiday may be adjusted and rounded anew


def moving_share(closes: pd.DataFrame) -> "pd.Series[float]":
    """For each row, the share of the stocks priced lately whose close is a new one."""
    before = closes.ffill().shift().to_numpy()
    values = closes.to_numpy()
    priced = np.isfinite(values)
    with np.errstate(invalid="ignore"):
        repeated = np.abs(values - before) <= _ROUNDING * np.abs(before)
    usual = pd.Series(priced.sum(axis=1), closes.index).rolling(LONGEST_GAP, min_periods=1).max()
    return (priced & ~repeated).sum(axis=1) / usual.clip(lower=1)


def active_days(share: "pd.Series[float]") -> pd.DatetimeIndex:
    """The dates with more new closes than the few strays that vendors have on a holiday."""
    return pd.DatetimeIndex(share.index[share > 0.1])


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
