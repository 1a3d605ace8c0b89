"""Markets and their exchange calendars."""

import threading
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from typing import Any

import exchange_calendars
import pandas as pd
from pandas.tseries.holiday import AbstractHolidayCalendar

from drnflow.errors import InputError

BUILT_IN_CALENDARS = {"ftse100": "XLON", "dow30": "XNYS", "nikkei225": "XTKS"}

# The closing auction, and the vendor's delay in publishing its price.
SETTLING_TIME = pd.Timedelta(minutes=30)
LONGEST_GAP = 10  # after more trading days without a price, a stock starts afresh

_BUILDING = threading.Lock()


@dataclass(frozen=True)
class Market:
    """A named set of stocks that trade on one exchange calendar."""

    name: str
    calendar: str | None  # files can be read without one, but not placed in time

    def closing_times(self, first: pd.Timestamp, last: pd.Timestamp) -> "pd.Series[pd.Timestamp]":
        """The UTC close of each trading day from `first` to `last` that the calendar covers."""
        # Building a calendar is slow, so one span that serves most calls is built and kept.
        years = min(first.year, 2000), max(last.year, pd.Timestamp.now().year + 2)
        with _BUILDING:
            return _closing_times(self._exchange(), *years).loc[first:last]

    def trading_days(self, first: pd.Timestamp, last: pd.Timestamp) -> pd.DatetimeIndex:
        """The trading days from `first` to `last`, as naive midnights."""
        return pd.DatetimeIndex(self.closing_times(first, last).index, name="date")

    def last_finished_day(self, now: pd.Timestamp) -> pd.Timestamp:
        """The newest trading day whose closing prices are final at `now`, a zone-aware time."""
        today = now.tz_convert(None).normalize()
        closes = self.closing_times(today - pd.Timedelta(days=60), today + pd.Timedelta(days=1))
        finished = closes.index[closes + SETTLING_TIME <= now]
        if finished.empty:
            raise self.beyond_calendar(today)
        return finished[-1]

    def extended(self, days: pd.DatetimeIndex, count: int) -> pd.DatetimeIndex:
        """`days`, an unbroken run of trading days, and the `count` that follow."""
        longer = self.trading_days(days[0], days[-1] + pd.Timedelta(days=2 * count + 60))
        if len(longer) < len(days) + count:
            raise self.beyond_calendar(longer[-1])
        return longer[: len(days) + count]

    def time_zone(self) -> str:
        return str(self._exchange().tz)

    def beyond_calendar(self, date: pd.Timestamp) -> InputError:
        return InputError(
            f"The {self.calendar} calendar of {self.name} does not cover the days around "
            f"{date:%Y-%m-%d}. Check --calendar, upgrade exchange-calendars, or keep to the years "
            "that it covers with --start and --end."
        )

    def _exchange(self) -> Any:
        if self.calendar is None:
            raise InputError(
                f"The market '{self.name}' is not built in ({', '.join(BUILT_IN_CALENDARS)}). "
                f"Name its exchange calendar, such as --calendar {self.name}=XNYS."
            )
        # Only the class knows the years that it covers, and no public call gives it unbuilt.
        dispatcher = exchange_calendars.calendar_utils.global_calendar_dispatcher
        return dispatcher._calendar_factories[self.calendar]


def current_time() -> pd.Timestamp:
    return pd.Timestamp.now("UTC")


def find_market(name: str, calendars: Mapping[str, str]) -> Market:
    """The market called `name`, on the calendar given for it or else its built-in one."""
    calendar = calendars.get(name, BUILT_IN_CALENDARS.get(name))
    if calendar is None:
        return Market(name, None)
    names = {known.upper(): known for known in exchange_calendars.get_calendar_names()}
    if calendar.upper() not in names:
        raise InputError(
            f"--calendar {name}={calendar} names no known exchange. Give its market identifier "
            "code, such as XNYS, XLON, XETR, XTKS or XHKG."
        )
    return Market(name, exchange_calendars.resolve_alias(names[calendar.upper()]))


@cache
def _closing_times(exchange: Any, first_year: int, last_year: int) -> "pd.Series[pd.Timestamp]":
    first, last = pd.Timestamp(first_year, 1, 1), pd.Timestamp(last_year, 12, 31)
    first, last = max(first, exchange.bound_min() or first), min(last, exchange.bound_max() or last)
    # pandas works out holidays from 1970 to 2200 unless told otherwise: slow, and wrong before.
    usual = AbstractHolidayCalendar.start_date, AbstractHolidayCalendar.end_date
    AbstractHolidayCalendar.start_date = first - pd.DateOffset(years=1)
    AbstractHolidayCalendar.end_date = last + pd.DateOffset(years=1)
    try:
        closes = exchange(start=first, end=last).closes
    finally:
        AbstractHolidayCalendar.start_date, AbstractHolidayCalendar.end_date = usual
    return closes.set_axis(pd.DatetimeIndex(closes.index.to_numpy()).as_unit("ns"))
