"""What the prices themselves show of the days when their exchange was open."""

from dataclasses import replace

import numpy as np
import pandas as pd

from drnflow.data.markets import LONGEST_GAP, Market
from drnflow.distributions.grid import Flags, Floats, Integers

FEWEST_FOR_CONSENSUS = 5  # stocks that it takes for their moves to show the market's
_SATURDAY, _SUNDAY = 5, 6
_YEAR = 260  # rows
_FEWEST_HOLIDAYS = 3  # weekdays missing in a year, which show that a table leaves out holidays
_ROUNDING = 1e-4  # a close that fills a holiday may be adjusted and rounded anew


def price_ratios(prices: Floats) -> Floats:
    """(days, tickers): each close over the stock's latest earlier one."""
    latest = pd.DataFrame(prices, copy=False).ffill().to_numpy()
    ratios = np.full_like(prices, np.nan)
    with np.errstate(invalid="ignore", divide="ignore"):
        np.divide(prices[1:], latest[:-1], out=ratios[1:])
    return ratios


def moving_share(closes: pd.DataFrame) -> "pd.Series[float]":
    """For each row, the share of the stocks priced lately whose close is a new one."""
    values = closes.to_numpy(np.float64)
    priced = np.isfinite(values) & (values != 0)
    ratios = price_ratios(values)
    # Among a few stocks, such as two bill funds, tiny moves are no sign of a holiday.
    rounding = _ROUNDING if values.shape[1] >= FEWEST_FOR_CONSENSUS else 0
    repeated = (ratios >= 1 - rounding) & (ratios <= 1 + rounding)
    priced_count = pd.Series(priced.sum(axis=1), closes.index)
    usual_count = priced_count.rolling(LONGEST_GAP, min_periods=1).max()
    return (priced & ~repeated).sum(axis=1) / usual_count.clip(lower=1)


def active_days(share: "pd.Series[float]") -> pd.DatetimeIndex:
    """The dates whose `moving_share` is over the tenth that stray closes make on a holiday."""
    return pd.DatetimeIndex(share.index[share > 0.1])


def shown_trading_days(closes: pd.DataFrame) -> pd.DatetimeIndex:
    """The trading days of prices that have no calendar: those that bring new closes.

    Among both stocks and coins, they are the stocks' days. A coin's move over a weekend then
    counts on Monday, and 21 days are a month for all.
    """
    active = active_days(moving_share(closes))
    if closes.shape[1] < FEWEST_FOR_CONSENSUS:
        active = active.union(_unfilled_weekdays(closes))
    is_stock = _stocks_among_coins(closes)
    if not is_stock.any():
        return active
    stock_days = active_days(moving_share(closes.loc[:, is_stock]))
    # A long pause is no holiday. There, as before the stocks begin, the coins' weekdays count.
    idle = active[active.day_of_week < _SATURDAY].difference(stock_days)
    return stock_days.union(idle[_pause_lengths(idle, stock_days) > LONGEST_GAP])


def _stocks_among_coins(closes: pd.DataFrame) -> Flags:
    """(tickers,): those that rest at weekends, if others, such as crypto coins, trade every day."""
    no_stocks = np.zeros(closes.shape[1], bool)
    day_of_week = pd.DatetimeIndex(closes.index).day_of_week
    saturdays, sundays = day_of_week == _SATURDAY, day_of_week == _SUNDAY
    if not (saturdays.any() and sundays.any()):
        return no_stocks
    moved = np.abs(price_ratios(closes.to_numpy(np.float64)) - 1) > 0
    move_count = moved.sum(axis=0)
    # A coin has a seventh of its moves on each day. Both days count, as some exchanges use Sundays.
    weekend_moves = np.minimum(moved[saturdays].sum(axis=0), moved[sundays].sum(axis=0))
    is_coin = weekend_moves > move_count / 20
    return ~is_coin & (move_count >= LONGEST_GAP) if is_coin.any() else no_stocks


def _unfilled_weekdays(closes: pd.DataFrame) -> pd.DatetimeIndex:
    """The weekdays with a close, where the year before shows that holidays are left out.

    On those, unchanged closes are a quiet day's, and not a holiday that the vendor filled in.
    """
    priced = pd.DatetimeIndex(closes.index[(closes > 0).any(axis=1)])
    if priced.empty:
        return priced
    weekdays = pd.bdate_range(priced[0], priced[-1], name=priced.name).as_unit(priced.unit)
    is_skipped = pd.Series(~weekdays.isin(priced))
    skips_holidays = is_skipped.rolling(_YEAR, min_periods=1).sum() >= _FEWEST_HOLIDAYS
    return weekdays[(skips_holidays & ~is_skipped).to_numpy()]


def marked_lately(marked: Flags, days: int) -> Flags:
    """Whether each cell is marked, or one on the `days` rows before it."""
    lately = marked.copy(order="K")
    for lag in range(1, days + 1):
        lately[lag:] |= marked[:-lag]
    return lately


def own_holidays(priced: Flags, member: Flags, *, at_once: bool) -> Flags:
    """Where some stocks are shut while others trade, as in a table that merges exchanges.

    A tenth of the stocks or more lack a close together. A vendor's slip looks the same, so unless
    `at_once` it counts only for stocks to which it happened twice before within a year.
    All arrays are (days, tickers).
    """
    expected = marked_lately(priced, LONGEST_GAP) & member
    absent = expected & ~priced
    absent_count, expected_count = absent.sum(axis=1), expected.sum(axis=1)
    some_but_not_all = (absent_count >= np.maximum(2, 0.1 * expected_count)) & (
        absent_count < 0.9 * expected_count
    )
    rows = np.flatnonzero(some_but_not_all)
    began = absent[rows] & priced[rows - 1]  # so that several days running count once
    on_holiday = np.zeros_like(priced)
    for place, row in enumerate(rows):
        year_ago = rows.searchsorted(row - _YEAR)
        times_in_the_last_year = began[year_ago:place].sum(axis=0)
        on_holiday[row] = absent[row] & (at_once | (times_in_the_last_year >= 2))
    return on_holiday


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
    is_brief = _pause_lengths(idle, active) <= LONGEST_GAP
    return replace(market, holidays=tuple(idle[is_brief & (idle > end)]))


def _pause_lengths(idle: pd.DatetimeIndex, active: pd.DatetimeIndex) -> Integers:
    """For each idle day, how many idle days lie between the active ones on either side of it."""
    pause = active.searchsorted(idle)
    return np.bincount(pause)[pause]
