"""Tables with a row for each ticker and date: corrections to prices, and dates of results."""

import math
import re
from collections.abc import Mapping, Sequence
from typing import Unpack

import numpy as np
import pandas as pd

from drnflow import limits
from drnflow.data.readers import names
from drnflow.data.readers.dates import CLOCK, clock_times, dated_rows, take_dates
from drnflow.data.readers.formats import Source, load_table
from drnflow.data.readers.headers import row_naming_roles
from drnflow.data.readers.hints import Hints, Options
from drnflow.data.readers.numbers import MISSING
from drnflow.data.readers.table import Column, NoTableError, Rows, Table, check_limit
from drnflow.errors import option

_VERDICT_WORDS = {"real": r"real( move)?", "bad_price": r"bad( ?(price|print))?"}
_NUMBER = r"\d*[.,]?\d+"
# A spreadsheet takes 3:2 for a time, and saves it as 03:02:00.
_RATIO = rf"(?P<new>{_NUMBER}) ?(?:x|(?::|/|for|to) ?(?P<old>{_NUMBER})(?::00(?: am)?)?)?"

_NOT_ANNOUNCED = f"{MISSING}|TB[ACD]"
_RESULTS_KINDS = {"ticker": "results_ticker", "date": "results_date", "timing": "timing"}

_NEW_YORK_OPEN, _NEW_YORK_CLOSE = 9 * 60 + 30, 16 * 60  # in minutes after midnight
_NEW_YORK_ZONE = r"|e[sd]?t|(utc|gmt)?-0[45]:?00"
_UTC = r"z|utc|gmt|(utc|gmt)?\+00:?00"
_NEW_YORK_TICKER = r"[A-Z]+([-./][ABC])?( U[SNQW] Equity)?"  # AAPL or BRK-B, with no suffix


def read_corrections(source: Source, **options: Unpack[Options]) -> pd.DataFrame:
    """The columns market, ticker, date, verdict (real, bad_price or split) and a split's ratio.

    In `source`, a split's verdict is its new shares for old ones. Notes are in `attrs["notes"]`.

    >>> row = {"market": "dow30", "ticker": "aaa", "date": "2024-01-16", "verdict": "3-for-2"}
    >>> read_corrections(pd.DataFrame([row]))[["ticker", "verdict", "ratio"]].to_numpy().tolist()
    [['AAA', 'split', 1.5]]
    """
    roles = {role: role for role in ("market", "ticker", "date", "verdict")}
    table, columns = _load_records(source, Hints(**options), roles)
    rows = _take_records(table, columns, required=list(roles))
    check_limit(table.origin, len(rows), limits.MAX_DAYS, "rows")
    verdicts = [_verdict(table, columns["verdict"], text) for text in rows["verdict"]]
    parsed = pd.DataFrame(verdicts, columns=["verdict", "ratio"]).astype({"ratio": float})
    rows = rows.drop(columns="verdict").join(parsed)
    differs = rows.duplicated(["market", "ticker", "date"]) & ~rows.duplicated()
    table.refuse_rows(differs, None, "the ticker has another verdict that day. Keep one.")
    rows = rows.drop_duplicates(ignore_index=True)
    rows.attrs["notes"] = table.attributed_notes()
    return rows


def _verdict(table: Table, column: Column, text: str) -> tuple[str, float]:
    """The verdict and its ratio, which is 1 unless it is a split."""

    def number(part: str) -> float:
        if re.fullmatch(r"[1-9]\d{0,2}[.,]\d{3}", part):  # the mark may group thousands
            if table.hints.decimal is None:
                advice = f"Give {option('decimal', 'point')} or {option('decimal', 'comma')}."
                raise table.cell_error([column], text, f"reads two ways. {advice}")
            part = part.replace("." if table.hints.decimal == "comma" else ",", "")
        return float(part.replace(",", "."))

    plain = re.sub(r"(?<=.)[\s_\u2013-]+", " ", text.casefold())
    for verdict, pattern in _VERDICT_WORDS.items():
        if re.fullmatch(pattern, plain):
            return verdict, 1.0
    without_words = re.sub(r"reverse|stock|split:?|[()]", "", plain).strip(" '")
    found = re.fullmatch(_RATIO, without_words)
    new, old = map(number, found.groups(default="1")) if found else (0.0, 0.0)
    if not 0 < new < math.inf or not 0 < old < math.inf or new == old:
        advice = "Write real, bad_price, or a split's new shares for old ones, such as 2 or 1:10."
        raise table.cell_error([column], text, f"is no verdict. {advice}")
    if "reverse" in plain:  # people write it both as 1:10 and as 10:1
        return "split", min(new / old, old / new)
    return "split", new / old


def read_events(source: Source, **options: Unpack[Options]) -> pd.DataFrame:
    """The columns ticker, date and timing (before_open, after_close or NaN), and `attrs["notes"]`.

    >>> row = {"Symbol": "aaa", "Earnings Date": "2024-01-16", "Time": "AMC"}
    >>> read_events(pd.DataFrame([row])).astype(str).to_numpy().tolist()
    [['AAA', '2024-01-16', 'after_close']]
    """
    table, columns = _load_records(source, Hints(**options), _RESULTS_KINDS)
    _drop_other_events(table)
    if columns["ticker"] is None and table.name.isupper() and names.looks_like_ticker(table.name):
        table.notes.append("has no ticker column, so its name is the ticker")
        rows = _take_records(table, columns, required=["date"], undated=_NOT_ANNOUNCED)
        rows["ticker"] = table.name
    else:
        rows = _take_records(table, columns, required=["ticker", "date"], undated=_NOT_ANNOUNCED)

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


def _load_records(
    source: Source, hints: Hints, kinds: Mapping[str, str]
) -> tuple[Table, dict[str, Column]]:
    """The table, and the column of each role, or None. A header alone is no fault.

    `kinds` gives each role a kind in words.toml to try first: "results_date" for the role "date".
    """

    def find_header(origin: str, top: Rows, hints: Hints) -> tuple[list[int], int]:
        row = row_naming_roles(top, hints, tuple({*kinds, *kinds.values()}), least=1)
        if row is None:
            problem = "found no header" if any(map(any, top)) else "it is empty"
            raise NoTableError(f"{origin}: {problem}. Give a header of {', '.join(kinds)}.")
        return [row], row + 1

    table = load_table(source, find_header, hints)
    columns: dict[str, Column] = {}
    for role, kind in kinds.items():
        fitting = names.best_matches(table.titles, kind, role)
        found = [col for col in fitting if col not in columns.values()]
        columns[role] = table.only_column(role, found[:1] if role == "ticker" else found)
    table.set_aside_columns([*columns.values(), *names.best_matches(table.titles, "event_type")])
    return table, columns


def _take_records(
    table: Table, columns: Mapping[str, Column], *, required: Sequence[str], undated: str = ""
) -> pd.DataFrame:
    """The cells of the `required` roles, a column a role, once remarks have left the table.

    A row whose date matches the pattern `undated` is set aside.
    """
    for role in required:
        if columns[role] is None:
            raise table.role_error(f"found no column for the {role}", role)
    has_symbol = table.matching(columns["ticker"], r"[A-Z\d][A-Z\d.^=&/-]*")
    has_date = dated_rows(table, columns["date"])
    if "ticker" in required:  # a remark fills few of the cells
        filled = np.sum([~table.matching(columns[role], "") for role in required], axis=0)
        may_be_remark = filled <= len(required) / 2
    else:  # it stands among the dates, and starts with no digit
        may_be_remark = table.matching(columns["date"], r"(\D.*)?")
    table.drop_remarks(may_be_remark & ~has_symbol & ~has_date)
    if undated:
        table.drop_rows("rows with no date yet", table.matching(columns["date"], undated))
    for role in required:
        table.refuse_empty(columns[role])
    take_dates(table, columns["date"])
    rows = pd.DataFrame({role: table.text(columns[role]).to_pandas() for role in required})
    rows = rows.assign(ticker=table.tickers(columns["ticker"]), date=table.days)
    return rows.astype({"ticker": "str", "date": "M8[ns]"})
