"""Which days a run can use, given how far each market's prices reach."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

import pandas as pd

from drnflow.data.market_prices import MarketPrices
from drnflow.data.markets import LONGEST_GAP, SETTLING_TIME, Market
from drnflow.data.open_days import shown_trading_days
from drnflow.errors import InputError, option
from drnflow.features.covariates import with_days_to_come
from drnflow.limits import MAX_HORIZON
from drnflow.settings import Settings

DAY = pd.Timedelta(days=1)


def warm_up_start(settings: Settings) -> pd.Timestamp:
    """Prices before this day would weigh about a billionth in an average at the start."""
    return pd.Timestamp(settings.start) - max(15 * settings.smoothing, 90) * DAY


def latest_date_anywhere(now: pd.Timestamp) -> pd.Timestamp:
    """Today's date in the time zone that is furthest ahead."""
    return (now.tz_convert(None) + pd.Timedelta(hours=14)).normalize()


def ends_alone(market: Market, dates: pd.DatetimeIndex) -> bool:
    """Whether the last date comes long after all the others, as a mistyped one does."""
    if len(dates) < 2 or market.calendar is None:
        return False
    return len(market.trading_days(dates[-2] + DAY, dates[-1] - DAY)) > LONGEST_GAP


def used_dates(received: MarketPrices, finished: pd.Timestamp) -> pd.DatetimeIndex:
    """The priced dates up to `finished`, less a last one that `ends_alone` once its day is past."""
    priced = received.priced_dates
    priced = priced[priced <= finished]
    if not ends_alone(received.market, priced):
        return priced
    later_days = received.market.trading_days(priced[-1] + DAY, finished)
    return priced[:-1] if len(later_days) else priced


def last_finished_date(markets: Iterable[Market], now: pd.Timestamp) -> pd.Timestamp:
    """The newest date up to which every market has closed for good at `now`."""
    today = now.tz_convert(None).normalize()
    finished = today
    for market in markets:
        closes = market.closing_times(today - 3 * DAY, today)
        for day in closes.index[closes + SETTLING_TIME > now]:
            finished = min(finished, day - DAY)
    return finished


def later_start(markets: Sequence[MarketPrices], settings: Settings) -> pd.Timestamp | None:
    """The day by which every market's prices have begun, or None if all begin near the start."""
    start = pd.Timestamp(settings.start)
    begins, too_late = [], False
    for received in markets:
        priced = received.priced_dates
        if priced.empty:
            continue
        days = received.market.trading_days(warm_up_start(settings), max(priced[-1], start))
        begins.append(max([priced[0], *days[:1]]))
        unpriced_days = ((days >= start) & (days < priced[0])).sum()
        calendar_is_late = len(days) > 0 and days[0] > start + 30 * DAY
        too_late |= bool(unpriced_days > LONGEST_GAP or calendar_is_late)
    return max(begins) if too_late else None


def last_priced_date(
    markets: Sequence[MarketPrices], settings: Settings, finished: pd.Timestamp
) -> pd.Timestamp:
    """The newest date, up to `finished`, that any market has prices for."""
    newest = max(_last_priced(received, settings, finished) for received in markets)
    for received in markets:
        days = received.market.trading_days(warm_up_start(settings), newest)
        if days.empty or days[-1] < newest - 30 * DAY:
            raise received.market.beyond_calendar(newest)
    if earliest := later_start(markets, settings):
        raise InputError(
            f"Too little history: a market has no prices or calendar near the start, "
            f"{settings.start}. Give {option('start', earliest.date())} or later, or longer "
            "prices.",
            advises=("start",),
        )
    return newest


def last_covered_date(
    markets: Sequence[MarketPrices], settings: Settings, finished: pd.Timestamp
) -> pd.Timestamp:
    """The newest date, up to `finished`, for which no market still owes its prices."""
    covered = newest = last_priced_date(markets, settings, finished)
    for received in markets:
        last = _last_priced(received, settings, finished)
        owed = received.market.trading_days(last + DAY, newest)
        if len(owed) > LONGEST_GAP:
            raise InputError(
                f"The prices of {received.market.name} stop on {last:%Y-%m-%d}, while others run "
                f"to {newest:%Y-%m-%d}. Bring them up to date, or give "
                f"{option('end', (owed[0] - DAY).date())}."
            )
        if len(owed):
            covered = min(covered, owed[0] - DAY)
    return covered


def _last_priced(
    received: MarketPrices, settings: Settings, finished: pd.Timestamp
) -> pd.Timestamp:
    start = pd.Timestamp(settings.start)
    usable = used_dates(received, finished)
    usable = usable[usable >= start]
    if not len(usable):
        priced = received.priced_dates
        span = f"{priced[0]:%Y-%m-%d} to {priced[-1]:%Y-%m-%d}" if len(priced) else "no day"
        raise InputError(
            f"{received.market.name} has no usable prices from {start:%Y-%m-%d} to "
            f"{finished:%Y-%m-%d}: {received.source} has positive closes for {span}. "
            f"Check the file, {option('start')} and {option('end')}."
        )
    return usable[-1]


def on_own_days(received: MarketPrices) -> MarketPrices:
    """Its market trades on the days that bring new closes, and then as it did in earlier years."""
    days = shown_trading_days(received.closes)
    if len(days):
        days = with_days_to_come(days, MAX_HORIZON)
    return replace(received, market=replace(received.market, own_days=days))
