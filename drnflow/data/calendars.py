"""Closing times from exchange_calendars, kept on disk because working them out is slow."""

import json
import os
import threading
import uuid
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any
from urllib.parse import quote

import numpy as np
import pandas as pd
import platformdirs

_BUILDING = threading.Lock()  # exchange_calendars shares its holiday rules between calendars


@dataclass(frozen=True)
class Schedule:
    """When an exchange closes, on each of its trading days in a span of years."""

    closes: "pd.Series[pd.Timestamp]"  # in UTC, by naive midnight
    zone: str
    end: pd.Timestamp | None  # after this day no holidays are known, and all weekdays are listed


def exchange_schedule(code: str, first: pd.Timestamp, last: pd.Timestamp) -> Schedule:
    """The schedule of the exchange `code`, over years that hold the days `first` to `last`."""
    # One span serves most calls, so that it is built once.
    years = min(first.year, 2000), max(last.year, pd.Timestamp.now().year + 2)
    with _BUILDING:
        return _schedule(code, *years)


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
    with suppress(OSError):  # a cache that cannot be written costs only time
        path.parent.mkdir(parents=True, exist_ok=True)
        temporary = path.with_suffix(f".{uuid.uuid4().hex}.tmp")
        temporary.write_text(json.dumps(record))
        temporary.replace(path)
    return _from_record(record)


def _from_record(record: dict[str, Any]) -> Schedule:
    days = pd.DatetimeIndex(np.array(record["days"], "datetime64[D]").astype("datetime64[ns]"))
    # Times are kept by the local clock, so a new law on summer time cannot make them stale.
    local = days + np.array(record["minutes"], "timedelta64[m]")
    closes = pd.Series(local.tz_localize(record["zone"]).tz_convert("UTC"), days)
    return Schedule(closes, record["zone"], pd.Timestamp(record["end"]) if record["end"] else None)


def _build_record(code: str, first_year: int, last_year: int) -> dict[str, Any]:
    first, last = pd.Timestamp(first_year, 1, 1), pd.Timestamp(last_year, 12, 31)
    calendar = _covered_part(code, first, last)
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


def _covered_part(code: str, first: pd.Timestamp, last: pd.Timestamp) -> Any:
    from exchange_calendars import get_calendar

    try:
        return get_calendar(code, start=first, end=last)
    except ValueError:  # it covers fewer years, and only a built calendar tells which
        built = get_calendar(code)
        first, last = max(first, built.bound_min() or first), min(last, built.bound_max() or last)
        return get_calendar(code, start=first, end=last)
