"""The days on which companies give their results, and at which end of the trading day."""

from typing import Unpack

import numpy as np
import pandas as pd

from drnflow.data.readers import names
from drnflow.data.readers.dates import CLOCK, clock_times
from drnflow.data.readers.formats import Source
from drnflow.data.readers.hints import Hints, Options
from drnflow.data.readers.numbers import MISSING
from drnflow.data.readers.records import load_records, take_records
from drnflow.data.readers.table import Column, Table

_NOT_ANNOUNCED = f"{MISSING}|TB[ACD]"
_KINDS = {"ticker": "results_ticker", "date": "results_date", "timing": "timing"}

_NEW_YORK_OPEN, _NEW_YORK_CLOSE = 9 * 60 + 30, 16 * 60  # in minutes after midnight
_NEW_YORK_ZONE = r"|e[sd]?t|(utc|gmt)?-0[45]:?00"
_UTC = r"z|utc|gmt|(utc|gmt)?\+00:?00"
_NEW_YORK_TICKER = r"[A-Z]+([-./][ABC])?( U[SNQW] Equity)?"  # AAPL or BRK-B, with no suffix


def read_events(source: Source, **options: Unpack[Options]) -> pd.DataFrame:
    """The columns ticker, date and timing (before_open, after_close or NaN), and `attrs["notes"]`.

    >>> row = {"Symbol": "aaa", "Earnings Date": "2024-01-16", "Time": "AMC"}
    >>> read_events(pd.DataFrame([row])).astype(str).to_numpy().tolist()
    [['AAA', '2024-01-16', 'after_close']]
    """
    table, columns = load_records(source, Hints(**options), _KINDS)
    _drop_other_events(table)
    if columns["ticker"] is None and table.name.isupper() and names.looks_like_ticker(table.name):
        table.notes.append("has no ticker column, so its name is the ticker")
        rows = take_records(table, columns, required=["date"], undated=_NOT_ANNOUNCED)
        rows["ticker"] = table.name
    else:
        rows = take_records(table, columns, required=["ticker", "date"], undated=_NOT_ANNOUNCED)

    stock_days = [rows["ticker"], rows["date"]]
    stated = _stated_timings(table, columns["timing"])
    table.refuse_rows(
        stated.groupby(stock_days).transform("nunique") > 1,
        columns["timing"],
        "another row gives this ticker and date the other timing. Keep one.",
    )
    timings = stated.groupby(stock_days).first()
    for column in (columns["timing"], columns["date"]):
        by_clock = _clock_timings(table, column, rows["ticker"]).groupby(stock_days)
        agreed = by_clock.first().where(by_clock.nunique() == 1)
        timings = timings.fillna(agreed)

    events = timings.reset_index(name="timing")
    if repeats := len(rows) - len(events):
        table.notes.append(f"kept one of each repeated row ({repeats:,} repeats)")
    events.attrs["notes"] = table.attributed_notes()
    return events


def _drop_other_events(table: Table) -> None:
    """Where a column gives each event's type, keep only results."""
    column = table.only_column("event_type")
    is_results = table.rows_meaning(column, "results_event") | table.matching(column, MISSING)
    table.drop_rows("events that are not results", ~is_results)


def _stated_timings(table: Table, column: Column) -> pd.Series:
    """Each row's timing where a word gives it. A cell that is no timing or time is refused."""
    before, after = (
        table.rows_meaning(column, "before_open"),
        table.rows_meaning(column, "after_close"),
    )
    unstated = table.matching(column, f"{MISSING}|{CLOCK}") | table.rows_meaning(
        column, "no_timing"
    )
    advice = "write before_open or after_close, or leave it empty."
    table.refuse_rows(~(before | after | unstated), column, advice)
    return _timings(before, after)


def _clock_timings(table: Table, column: Column, tickers: pd.Series) -> pd.Series:
    """Each row's timing where a time of day gives it.

    Only New York's hours are known here. Vendors write other markets' results in New York's time
    too, so those have no timing. Nor has midnight, which stands for no time at all.
    """
    minutes, zones = clock_times(table.text(column))
    is_timed = (minutes > 0) & tickers.str.fullmatch(_NEW_YORK_TICKER)
    in_utc = zones.str.fullmatch(_UTC)
    is_timed &= in_utc | zones.str.fullmatch(_NEW_YORK_ZONE)
    if in_utc.any():
        days = pd.DatetimeIndex(table.days)
        new_york_midnights = days.tz_localize("America/New_York").tz_convert(None)
        minutes_behind_utc = ((new_york_midnights - days) // pd.Timedelta(minutes=1)).to_numpy()
        # A negative time is the evening before, which is before this day's open too.
        minutes -= in_utc * minutes_behind_utc
    before = is_timed & (minutes < _NEW_YORK_OPEN)
    after = is_timed & (minutes >= _NEW_YORK_CLOSE)
    if (before | after).any():
        table.notes.append(f"took timings from {table.label(column)!r}, by the hours of New York")
    return _timings(before, after)


def _timings(before: pd.Series | np.ndarray, after: pd.Series | np.ndarray) -> pd.Series:
    unknown = pd.Series(index=range(len(before)), dtype="str")
    return unknown.mask(before, "before_open").mask(after, "after_close")
