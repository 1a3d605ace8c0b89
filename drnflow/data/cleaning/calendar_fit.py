"""Whether a market's calendar fits its prices."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from drnflow.data.market_prices import Finding
from drnflow.data.markets import Market, exchange_codes
from drnflow.data.open_days import active_days, moving_share
from drnflow.errors import InputError, option

_FEWEST_DISAGREEMENTS = 4  # fewer may be chance, or the vendor's slips
_LIKELIEST = (  # tried first, since each calendar takes time to build
    *("XNYS", "XLON", "XTKS", "XETR", "XPAR", "XHKG", "XSHG", "XTSE", "XASX", "XBOM"),
    *("XSWX", "XMIL", "XMAD", "XSTO", "XSES", "XTAI", "BVMF", "XJSE", "XKRX"),
)
_NO_STOCK_EXCHANGES = {"24/5", "24/7", "CMES", "IEPA", "XCBF", "XEEE", "XEUR", "us_futures"}


class _Fit(NamedTuple):
    """The days on which one calendar and the prices disagree."""

    calendar: str
    moved_when_shut: pd.DatetimeIndex
    idle_when_open: pd.DatetimeIndex

    @property
    def disagreements(self) -> pd.DatetimeIndex:
        return self.moved_when_shut.union(self.idle_when_open)


def check_calendar(market: Market, closes: pd.DataFrame) -> list[Finding]:
    """Refuse prices that follow another exchange's holidays, and list lesser doubts."""
    share = moving_share(closes.loc[: market.calendar_end()])
    active = active_days(share)
    # On the first day every close is new, so it shows nothing.
    most_moved = pd.DatetimeIndex(share.index[share > 0.5][1:])
    if active.empty:
        return []
    years = (active[-1] - active[0]).days / 365

    def days_of(calendar: str) -> pd.DatetimeIndex:
        return Market(market.name, calendar).trading_days(active[0], active[-1])

    def fit(calendar: str) -> _Fit:
        days = days_of(calendar)
        return _Fit(
            calendar,
            moved_when_shut=most_moved.difference(days),
            idle_when_open=days.difference(active),
        )

    given = fit(str(market.calendar))
    if not _is_doubtful(given, years):
        return []

    best = given
    # Prices for every weekday cannot point to another exchange, and nor can weekly ones.
    has_holidays = len(pd.bdate_range(active[0], active[-1]).difference(active)) > 0
    is_daily = np.median(np.diff(active)) <= np.timedelta64(1, "D")
    for calendar in _stock_exchanges() if has_holidays and is_daily else ():
        if _fits_better(other := fit(calendar), best):
            best = other
            if not _is_doubtful(best, years):
                break
    # In a table that merges exchanges, some stocks trade on the holidays of each.
    merges_exchanges = _is_often(len(active.difference(days_of(best.calendar))), years)
    if best is not given and not merges_exchanges:
        raise _wrong_calendar(market, given, best)
    if not _is_often(len(given.moved_when_shut), years):
        return []
    seen = f"most prices moved on {len(given.moved_when_shut)} days when {market.calendar} was shut"
    done = "left out; no other exchange's calendar fits them either"
    return [Finding(market.name, "wrong_calendar", seen, done)]


def calendar_ending(market: Market, last: pd.Timestamp) -> list[Finding]:
    """A finding where the days used, or the month that follows them, pass the calendar's end."""
    end = market.calendar_end()
    if end is None or last + pd.Timedelta(days=31) <= end:
        return []
    seen = f"the {market.calendar} calendar knows no holidays after {end:%Y-%m-%d}"
    done = (
        "every later weekday counts as a trading day until the prices show a holiday; "
        "a newer exchange-calendars may know them"
    )
    return [Finding(market.name, "calendar_ended", seen, done, date=end)]


def _stock_exchanges() -> list[str]:
    others = set(exchange_codes().values()) - _NO_STOCK_EXCHANGES - set(_LIKELIEST)
    return [*_LIKELIEST, *sorted(others)]


def _occasions(days: pd.DatetimeIndex) -> int:
    """Days close together count once: a missing week is one accident, not five."""
    return int((np.diff(days) > np.timedelta64(3, "D")).sum()) + (len(days) > 0)


def _is_doubtful(fit: _Fit, years: float) -> bool:
    """Whether disagreements come yearly, as holidays do, and not as a vendor's scattered slips."""
    idle = fit.idle_when_open
    date_in_year = idle.month * 31 + idle.day
    most_on_one_date = np.bincount(date_in_year).max(initial=0)
    idle_on_a_fixed_date = most_on_one_date >= max(2, years / 3)
    trades_on_holidays = len(fit.moved_when_shut) >= max(1, years / 3)
    often_disagree = _is_often(_occasions(fit.disagreements), years)
    return often_disagree and (trades_on_holidays or idle_on_a_fixed_date)


def _is_often(count: int, years: float) -> bool:
    return count >= max(_FEWEST_DISAGREEMENTS, years)


def _fits_better(one: _Fit, other: _Fit) -> bool:
    """Whether the prices side with `one` on nearly all the days when the two calendars differ."""
    won = other.disagreements.difference(one.disagreements)
    lost = one.disagreements.difference(other.disagreements)
    return _occasions(won) >= _FEWEST_DISAGREEMENTS and 10 * len(lost) <= len(won)


def _wrong_calendar(market: Market, given: _Fit, best: _Fit) -> InputError:
    signs = []
    if len(days := given.moved_when_shut.difference(best.disagreements)):
        signs.append(
            f"they move on {len(days)} day(s) when {given.calendar} was shut "
            f"(such as {days[-1]:%Y-%m-%d})"
        )
    if len(days := given.idle_when_open.difference(best.disagreements)):
        signs.append(
            f"they stand still or are absent on {len(days)} day(s) when {given.calendar} was open "
            f"(such as {days[-1]:%Y-%m-%d})"
        )
    return InputError(
        f"The prices of {market.name} do not fit its calendar: {', and '.join(signs)}. "
        f"They fit {best.calendar}. Check that they are the right prices, and give "
        f"{option('calendar', best.calendar, market.name)}.",
        advises=("calendar",),
    )
