"""Markets and their trading days.

The days come from exchange_calendars, and are kept on disk because working them out is slow.
"""

import json
import os
import threading
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import quote

import numpy as np
import pandas as pd
import platformdirs

from drnflow.errors import InputError, option
from drnflow.files import replacing

BUILT_IN_CALENDARS = {"ftse100": "XLON", "dow30": "XNYS", "nikkei225": "XTKS"}

# The closing auction, and the vendor's delay in publishing its price.
SETTLING_TIME = pd.Timedelta(minutes=30)
LONGEST_GAP = 10  # after more trading days without a price, a stock starts afresh

_BUILDING = threading.Lock()  # exchange_calendars shares its holiday rules between calendars


class Schedule(NamedTuple):
    """When an exchange closes, on each of its trading days in a span of years."""

    closes: "pd.Series[pd.Timestamp]"  # in UTC, by naive midnight
    zone: str
    end: pd.Timestamp | None  # after this day no holidays are known, and all weekdays are listed


@dataclass(frozen=True)
class Market:
    """A named set of stocks that trade on one exchange calendar.

    Some calendars know their holidays only up to a day, `calendar_end()`. After it, each of the
    exchange's usual weekdays is a trading day, apart from the `holidays` that prices have shown.

    >>> easter = pd.Timestamp("2024-03-28"), pd.Timestamp("2024-04-02")
    >>> Market("london", "XLON").trading_days(*easter).day.tolist()
    [28, 2]
    """

    name: str
    calendar: str | None  # without one, prices can be read and cleaned, but no day foreseen
    holidays: tuple[pd.Timestamp, ...] = ()
    # Trading days that replace the calendar's: those on which the prices moved.
    own_days: pd.DatetimeIndex | None = field(default=None, compare=False, repr=False)

    def closing_times(self, first: pd.Timestamp, last: pd.Timestamp) -> "pd.Series[pd.Timestamp]":
        """The UTC close of each trading day from `first` to `last`."""
        closes = self._schedule(first, last).closes.loc[first:last]
        return closes[~closes.index.isin(self.holidays)] if self.holidays else closes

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
        """`days`, an unbroken run of trading days, and the `count` that are expected to follow."""
        first = days[-1] + pd.Timedelta(days=1)
        enough_days = 2 * count + 60  # with room for any weekends and holidays
        last = days[-1] + pd.Timedelta(days=enough_days)
        following = self.trading_days(first, last)[:count]
        return pd.DatetimeIndex(days.append(following), name="date")

    def time_zone(self) -> str:
        """The name of the exchange's time zone."""
        return self._schedule().zone

    def calendar_end(self) -> pd.Timestamp | None:
        """The last day whose holidays the calendar knows, or None where rules give them all."""
        return self._schedule().end

    def beyond_calendar(self, date: pd.Timestamp) -> InputError:
        """The error for a date before the calendar's first."""
        return InputError(
            f"The {self.calendar} calendar of {self.name} does not cover the days around "
            f"{date:%Y-%m-%d}. Check {option('calendar')}, or give prices for its years."
        )

    def _schedule(self, *days: pd.Timestamp) -> Schedule:
        if self.own_days is not None:
            return Schedule(self.own_days.to_series().dt.tz_localize("UTC"), "UTC", end=None)
        if self.calendar is None:
            raise InputError(
                f"The market '{self.name}' is not built in ({', '.join(BUILT_IN_CALENDARS)}). "
                f"Name its exchange calendar, such as {option('calendar', 'XNYS', self.name)}."
            )
        return exchange_schedule(self.calendar, [day.year for day in days])


def current_time() -> pd.Timestamp:
    """Now, in UTC."""
    return pd.Timestamp.now("UTC")


def find_market(name: str, calendars: Mapping[str, str]) -> Market:
    """The market called `name`, on the calendar given for it or else its built-in one."""
    calendar = calendars.get(name, BUILT_IN_CALENDARS.get(name))
    if calendar is None or calendar in BUILT_IN_CALENDARS.values():
        return Market(name, calendar)  # without the slow import of exchange_calendars
    code = exchange_codes().get(calendar.upper())
    if code is None:
        raise InputError(
            f"{option('calendar', calendar, name)} names no known exchange. Give its market "
            "identifier code, such as XNYS, XLON, XETR, XTKS or XHKG."
        )
    return Market(name, code)


def exchange_schedule(code: str, years: list[int]) -> Schedule:
    """The schedule of the exchange `code`, over a span that holds these years."""
    years = [*years, 2000, pd.Timestamp.now().year + 2]  # so one span serves most calls
    with _BUILDING:
        return _schedule(code, min(years), max(years))


def exchange_codes() -> dict[str, str]:
    """Every name of a calendar, in capitals, with the code that it stands for."""
    import exchange_calendars

    names = exchange_calendars.get_calendar_names()
    return {name.upper(): exchange_calendars.resolve_alias(name) for name in names}


def cache_folder() -> Path:
    """Where schedules are kept. It may be deleted at any time."""
    given = os.environ.get("DRNFLOW_CACHE")
    root = Path(given) if given else platformdirs.user_cache_path("drnflow", appauthor=False)
    return root / "calendars"


@cache
def _schedule(code: str, first_year: int, last_year: int) -> Schedule:
    name = f"{quote(code, safe='')}-{first_year}-{last_year}-{version('exchange_calendars')}.json"
    path = cache_folder() / name
    with suppress(OSError, ValueError, KeyError, TypeError):  # absent or damaged
        return _from_record(json.loads(path.read_bytes()))
    record = _build_record(code, first_year, last_year)
    with suppress(OSError), replacing(path) as temporary:  # failing to write costs only time
        temporary.write_text(json.dumps(record))
    return _from_record(record)


def _from_record(record: dict[str, Any]) -> Schedule:
    days = pd.DatetimeIndex(np.array(record["days"], "datetime64[D]").astype("datetime64[ns]"))
    # Times are kept by the local clock, so a new law on summer time cannot make them stale.
    local = days + np.array(record["minutes"], "timedelta64[m]")
    closes = pd.Series(local.tz_localize(record["zone"]).tz_convert("UTC"), days)
    return Schedule(closes, record["zone"], pd.Timestamp(record["end"]) if record["end"] else None)


def _build_record(code: str, first_year: int, last_year: int) -> dict[str, Any]:
    """A schedule as JSON: days since 1970, and each one's close in minutes after local midnight."""
    from exchange_calendars import get_calendar

    first, last = pd.Timestamp(first_year, 1, 1), pd.Timestamp(last_year, 12, 31)
    try:
        calendar = get_calendar(code, start=first, end=last)
    except ValueError:  # it covers fewer years, and only a built calendar tells which
        built = get_calendar(code)
        start = max(first, built.bound_min() or first)
        calendar = get_calendar(code, start=start, end=min(last, built.bound_max() or last))
    local = calendar.closes.dt.tz_convert(calendar.tz).dt.tz_localize(None)
    minutes = (local - local.index) // pd.Timedelta(minutes=1)

    end = calendar.bound_max()
    if end is not None:  # after it, every usual weekday closes at the latest usual time
        later = pd.bdate_range(end, last, freq="C", weekmask=calendar.weekmask)
        usual = minutes.iloc[-20:].mode().iloc[-1]
        minutes = pd.concat([minutes, pd.Series(usual, later[later > end], dtype=int)])
    return {
        "zone": str(calendar.tz),
        "end": None if end is None else f"{end:%Y-%m-%d}",
        "days": minutes.index.to_numpy("datetime64[D]").astype(int).tolist(),
        "minutes": minutes.tolist(),
    }
