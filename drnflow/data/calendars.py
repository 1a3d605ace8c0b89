"""Closing times from exchange_calendars, kept on disk because working them out is slow."""

import json
import os
import threading
from contextlib import suppress
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import quote

import numpy as np
import pandas as pd
import platformdirs

from drnflow.files import replacing

_BUILDING = threading.Lock()  # exchange_calendars shares its holiday rules between calendars


class Schedule(NamedTuple):
    """When an exchange closes, on each of its trading days in a span of years."""

    closes: "pd.Series[pd.Timestamp]"  # in UTC, by naive midnight
    zone: str
    end: pd.Timestamp | None  # after this day no holidays are known, and all weekdays are listed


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
    from exchange_calendars import get_calendar

    first, last = pd.Timestamp(first_year, 1, 1), pd.Timestamp(last_year, 12, 31)
    try:
        calendar = get_calendar(code, start=first, end=last)
    except ValueError:  # it covers fewer years, and only a built calendar tells which
        built = get_calendar(code)
        span = max(first, built.bound_min() or first), min(last, built.bound_max() or last)
        calendar = get_calendar(code, *span)
    local = calendar.closes.dt.tz_convert(calendar.tz).dt.tz_localize(None)
    minutes = (local - local.index) // pd.Timedelta(minutes=1)

    end = calendar.bound_max()
    if end is not None:
        later = pd.bdate_range(end, last, freq="C", weekmask=calendar.weekmask)
        usual = minutes.iloc[-20:].mode().iloc[-1]
        minutes = pd.concat([minutes, pd.Series(usual, later[later > end], dtype=int)])
    return {
        "zone": str(calendar.tz),
        "end": None if end is None else f"{end:%Y-%m-%d}",
        "days": minutes.index.to_numpy("datetime64[D]").astype(int).tolist(),
        "minutes": minutes.tolist(),
    }
