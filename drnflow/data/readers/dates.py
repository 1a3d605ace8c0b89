"""Read a whole column of dates in one format."""

import re
from collections.abc import Callable
from datetime import datetime
from functools import partial

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from drnflow.data.readers.hints import DateOrder
from drnflow.data.readers.numbers import MISSING, looks_like_number
from drnflow.data.readers.table import Column, Days, Table
from drnflow.distributions.grid import Flags
from drnflow.errors import InputError, option

EARLIEST, LATEST = np.datetime64("1700-01-01"), np.datetime64("2200-01-01")
_Error = Callable[[str, str], InputError]  # from a cell, and what is wrong with it

_GAP = r"[-/., 年月년월]+"
_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?"
_MONTH = "jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec"
_DAY = (
    rf"(?:\d{{1,4}}|[a-z]{{3,9}}){_GAP}(?:\d{{1,2}}|[a-z]{{3,9}}){_GAP}\d{{1,4}}"
    rf"|\d\d?(?:{_MONTH})\d{{2,4}}"  # Stata and SAS
)
_TIME = r"(?P<hour>\d\d?):(?P<minute>\d\d)[:.\d]* ?(?P<am_or_pm>[ap]m)?"
_ZONE = r" ?(?P<zone>z|(?:utc|gmt)?[+-]\d\d:?\d\d|utc|[a-z]{2,3}t)?"
# A date with any weekday, time and zone, from 2024-01-31 to Wed, 31 Jan 2024 16:00 EST.
_WRITTEN = rf"(?i)^{_WEEKDAY}(?P<day>{_DAY})[.日일]?(?:[t, ]+{_TIME})?{_ZONE}$"
CLOCK = f"{_TIME}{_ZONE}"  # a time of day, such as 16:30:00 or 4:30 pm EST
_COMPACT = r"(?:19|20)\d\d(?:0[1-9]|1[0-2])(?:0[1-9]|[12]\d|3[01])"
# 20240131, a count of days, or one of seconds to nanoseconds. Only a title tells it from a price.
_NUMBERED = r"^(?:(?:19|2\d|99)\d{6}|\d{5}(?:\.\d+)?|\d{9,10}(?:\d{3}){0,3})(?:\.0)?$"
_DAY_ZERO = {"a spreadsheet's": "1899-12-30", "Stata's": "1960-01-01", "R's": "1970-01-01"}

_YEARS = ("%Y", "%y")
_FORMATS = (
    "%Y-%m-%d",
    "%Y-%b-%d",
    *(f"{start}-{year}" for start in ("%d-%m", "%m-%d") for year in _YEARS),
    *(f"{start}-{year}" for start in ("%d-%b", "%b-%d", "%d-%B", "%B-%d") for year in _YEARS),
)
_ORDERS: dict[str, DateOrder] = {"%d-%m": "day", "%m-%d": "month"}
_IS_WRITTEN, _IS_NUMBERED = re.compile(_WRITTEN).match, re.compile(_NUMBERED).match
_UNLIKE = "is not a date, or not in the form of the others. Write them all alike, as 2024-01-31."
_FIRST_EVENING_MINUTE = 10 * 60  # midnight in the zone furthest east is 10:00 in UTC


def looks_like_date(cell: str, named: bool = False) -> bool:
    """Whether a cell has the form of a date. `named` says that its column is called one."""
    return bool(_IS_WRITTEN(cell) or (named and _IS_NUMBERED(cell)))


def is_compact_date(cell: str) -> bool:
    """Whether a cell is a date such as 20240131, which few other numbers resemble."""
    return bool(re.fullmatch(_COMPACT, cell))


def dated_rows(table: Table, column: Column, named: bool = True) -> Flags:
    """The rows that have the form of a date in this column."""
    return table.matching(column, f"{_WRITTEN}|{_NUMBERED}" if named else _WRITTEN)


def take_dates(table: Table, column: Column, *, drop_undated: bool = False) -> None:
    """Turn a column into the table's `days`. A row without a date is refused, or else dropped."""
    if column is None:
        return
    cells = table.body[column]
    is_naive_stamp = isinstance(cells.dtype, np.dtype) and cells.dtype.kind == "M"
    days = _iso_days(pa.array(cells) if is_naive_stamp else table.raw_text(column))
    if days is None:
        if drop_undated:
            _drop_undated(table, column)
        days = read_dates(table, [column])[:, 0]
    table.days = days
    table.refuse_rows(np.isnat(table.days), column, "the date is empty. Fill it in.")
    check_years(table, table.days, column)
    table.columns.remove(column)


def _drop_undated(table: Table, column: int) -> None:
    """Remove blank rows, remarks, repeated headers and footers, but never a day's numbers."""
    # A column is in one form, so the commoner of the two forms tells which rows have a date.
    written, numbered = table.matching(column, _WRITTEN), table.matching(column, _NUMBERED)
    dated = max(written, numbered, key=np.sum)
    last_dated = np.flatnonzero(dated).max(initial=0)
    for row, cells in zip(np.flatnonzero(~dated).tolist(), table.cells(~dated), strict=True):
        is_footer = row > last_dated and not re.match(r"\d", cells[column])
        if not is_footer and cells not in table.header and any(map(looks_like_number, cells)):
            problem = "is not a date, and the row holds numbers. Write its date like the others"
            raise table.error(f"{cells[column]!r} {problem}, or remove the row.", row, column)
    table.drop_rows("for having no date", ~dated)
    if table.body.empty:
        raise table.error("no row has a date. Write dates as 2024-01-31.")


def check_years(table: Table, days: Days, column: Column) -> None:
    outside = (days < EARLIEST) | (days >= LATEST)
    table.refuse_rows(outside, column, "the date is out of range. Correct the year.")


def read_dates(table: Table, columns: list[Column], empty: str = MISSING) -> Days:
    """(rows, columns): each cell's local date, or NaT where it fits the pattern `empty`."""
    encoded = pa.concat_arrays([table.text(column) for column in columns]).dictionary_encode()
    given = pc.invert(pc.match_substring_regex(encoded.dictionary, empty))
    days = np.full(len(given), "NaT", "datetime64[D]")
    if len(text := encoded.dictionary.filter(given)):
        days[np.array(given)] = _parse(table, text, partial(table.cell_error, columns))
    return days[encoded.indices.to_numpy()].reshape(len(columns), -1).T


def _iso_days(cells: pa.Array) -> Days | None:
    """The quick way: the dates, if every cell is a plain ISO date or a naive midnight."""
    try:
        for part in (cells[:1], cells):  # Arrow is slow to fail on millions
            stamps = pc.cast(part, pa.timestamp("s")).to_numpy(zero_copy_only=False)
    except pa.ArrowInvalid:
        return None
    days = stamps.astype("datetime64[D]")
    return days if (days == stamps).all() else None


def _parse(table: Table, text: pa.Array, error: _Error) -> Days:
    """The dates of distinct cells, none of which is empty."""
    if (days := _iso_days(text)) is not None:
        return days
    if _IS_NUMBERED(text[0].as_py()):
        stamps = _numbered_stamps(text, error, table.notes)
        if np.isnat(stamps).any():
            raise error(text[np.isnat(stamps).argmax()].as_py(), _UNLIKE)
        text = pa.array(np.datetime_as_string(stamps, "m"))
    # 31jan2024, 31 Jan 2024 and 31.01.2024 all get a dash between their parts.
    dashed = pc.extract_regex(pc.utf8_lower(text), _WRITTEN).field("day")
    dashed = pc.replace_substring_regex(dashed, r"(\d)([a-z]{3})(\d)", r"\1-\2-\3")
    dashed = pc.replace_substring_regex(dashed, _GAP, "-")
    dashed = pc.replace_substring(dashed, "sept-", "sep-")
    days = _in_one_format(table, dashed.to_pandas(), written=text.to_pylist(), error=error)
    return _undo_utc(table, days, text)


def _numbered_stamps(text: pa.Array, error: _Error, notes: list[str]) -> Days:
    """From 20240131, or a count of seconds, their fractions or days. NaT marks a misfit."""
    cells = text.to_pandas().str.removesuffix(".0")
    numbers = pd.to_numeric(cells.where(cells.str.match(_NUMBERED)), errors="coerce")
    digits = len(cells[0].partition(".")[0])
    if digits == 8:
        compact = cells.where(cells.str.len() == 8)
        return pd.to_datetime(compact, format="%Y%m%d", errors="coerce").to_numpy("datetime64[D]")
    if digits > 8:
        notes.append("read the dates as times since 1970 in UTC")
        seconds = numbers / 1000 ** ((digits - 8) // 3)  # 10 digits are seconds, 13 milliseconds
        from_1973_to_2191 = seconds.between(1e8, 7e9)
        return pd.to_datetime(seconds.where(from_1973_to_2191), unit="s").to_numpy()

    day_counts = numbers.where(numbers < 1e5)
    readings = {
        program: pd.to_datetime(day_counts, unit="D", origin=zero).to_numpy("M8[D]")
        for program, zero in _DAY_ZERO.items()
    }
    program = "a spreadsheet's"
    if numbers.max() < 30_000:  # before 1982 in a spreadsheet, and a recent day in the others
        # The three readings fall on different days of the week. The right one has most weekdays.
        weekdays = {name: np.is_busday(days).sum() for name, days in readings.items()}
        program, runner_up, _ = sorted(weekdays, key=lambda name: -weekdays[name])
        if weekdays[program] == weekdays[runner_up]:
            either = f"{readings[program][0]} or {readings[runner_up][0]}"
            raise error(text[0].as_py(), f"could be {either}. Write the dates as 2024-01-31.")
    notes.append(f"read the dates as {program} day numbers, which count from {_DAY_ZERO[program]}")
    return readings[program]


def _in_one_format(table: Table, dashed: pd.Series, *, written: list[str], error: _Error) -> Days:
    """The dates, by the one format that reads them all.

    `dashed` has a dash between day, month and year, and `written` has the same cells as they came.
    """

    def read(form: str) -> Days:
        return pd.to_datetime(dashed, format=form, errors="coerce").to_numpy("datetime64[D]")

    readings = {form: read(form) for form in _FORMATS if _fits(dashed[0], form)}
    if not readings:
        raise error(written[0], _UNLIKE)
    forms = [form for form, days in readings.items() if not np.isnat(days).any()]
    if not forms:
        fewest_unread = min(map(np.isnat, readings.values()), key=np.sum)
        raise error(written[fewest_unread.argmax()], _UNLIKE)

    form, given_order = forms[0], table.hints.date_order
    reads_two_ways = len(forms) > 1
    if reads_two_ways:
        day_first, month_first = readings[forms[0]], readings[forms[1]]
        differs = day_first != month_first
        if given_order == "month":
            form = forms[1]
        elif given_order is None and differs.any():
            row = int(differs.argmax())
            raise error(
                written[row],
                f"could be {day_first[row]} or {month_first[row]}, and no other date tells which. "
                f"Give {option('date_order', 'day')} or {option('date_order', 'month')}.",
            )
    days, order = readings[form], _ORDERS.get(form[:5])
    if order and (given_order or not reads_two_ways):  # 09/09/2015 alone shows no order
        table.date_orders.add(order)
        table.notes.append(f"read the dates {order} first")
    if form.endswith("%y"):
        year_first = read("%y-%m-%d")
        # Days of the month that are taken for years would spread the dates over decades.
        if not np.isnat(year_first).any() and np.ptp(year_first) < np.ptp(days):
            raise error(written[0], "may start with its year. Write years in full.")
        table.notes.append("read two-digit years as 1969 to 2068")
    return days


def _fits(cell: str, form: str) -> bool:
    try:
        datetime.strptime(cell, form)
    except ValueError:
        return False
    return True


def clock_times(text: pa.Array) -> tuple[pd.Series, pd.Series]:
    """The time of day that ends each cell, in minutes after midnight or else 0, and its zone."""
    parts = pc.extract_regex(pc.utf8_lower(text), f"{CLOCK}$")
    hour, minute, am_or_pm, zone = (
        parts.field(name).to_pandas() for name in ("hour", "minute", "am_or_pm", "zone")
    )
    hours, minutes = hour.replace("", "0").astype(int), minute.replace("", "0").astype(int)
    hours = hours.where(am_or_pm == "", hours % 12 + 12 * (am_or_pm == "pm"))
    return 60 * hours + minutes, zone


def _undo_utc(table: Table, days: Days, text: pa.Array) -> Days:
    """`days`, with stamps that were local midnights moved on to their own dates.

    Midnight in Tokyo is 15:00 UTC on the day before, which could also be a time of closing. So
    stamps in the evening are moved to the next day only if more of them then fall on trading days
    or, in a tie, if they are midnights at the exchange.
    """
    if not pc.any(pc.match_substring(text, ":")).as_py():
        return days
    times, zones = clock_times(text)
    minutes = times.to_numpy()
    in_utc = zones.str.fullmatch("(z|utc|gmt)?[-+:0]*").to_numpy()  # or in no zone
    evening = in_utc & (minutes >= _FIRST_EVENING_MINUTE) & (minutes % 30 == 0)
    if not evening.any():
        return days
    moved = days + evening.astype("timedelta64[D]")
    if (market := table.hints.market) and market.calendar:
        basis = f"the {market.calendar} calendar"
        open_days = market.trading_days(pd.Timestamp(days.min()), pd.Timestamp(moved.max()))
        is_open = partial(np.isin, test_elements=open_days.to_numpy("M8[D]"))
        gain = is_open(moved).sum() - is_open(days).sum()
        stamps = pd.DatetimeIndex((days + minutes.astype("m8[m]"))[evening], tz="UTC")
        midnights = (stamps.tz_convert(market.time_zone()).hour == 0).all()
    else:
        basis = "a week of Monday to Friday, for want of a calendar"
        gain = np.is_busday(moved).sum() - np.is_busday(days).sum()
        midnights = (minutes[evening] == 23 * 60).all()  # no exchange closes then
    if gain > 0 or (gain == 0 and midnights):
        table.notes.append(f"gave evening stamps the next date, as midnights in UTC, by {basis}")
        return moved
    table.notes.append("took the dates as written, whatever their times of day")
    return days
