"""Who was in a market, and when, from a file or a DataFrame."""

import re
from functools import cache
from itertools import pairwise
from typing import NamedTuple, Unpack

import numpy as np
import pandas as pd

from drnflow import limits
from drnflow.data.market_prices import merged_spells
from drnflow.data.matching import ticker_of
from drnflow.data.readers import names
from drnflow.data.readers.dates import (
    EARLIEST,
    LATEST,
    check_years,
    dated_rows,
    is_compact_date,
    looks_like_date,
    read_dates,
)
from drnflow.data.readers.formats import Source, load_table
from drnflow.data.readers.headers import row_naming_roles
from drnflow.data.readers.hints import Hints, Options
from drnflow.data.readers.numbers import MISSING, is_missing
from drnflow.data.readers.table import (
    TOP_ROWS,
    Column,
    Days,
    NoTableError,
    Rows,
    Table,
    check_limit,
)
from drnflow.errors import InputError, listed

_HEADER = "Give a header of ticker, joined, left."
_CHANGES = (
    "it lists changes, which do not say who the members were at the start. Give a row for each "
    "stock's time in the index, under the header ticker, joined, left."
)
_PERIOD = r"(19|20)\d\d([-/. ]?[QHM]?\d\d?)?"
# A comment, a total, or a sentence: four words or more, two of them in lower case.
_REMARK = r"[#`*].*|.*: .*|(?i:totals?\b.+|total)|(?=(\S+ +){3})(?=(.* [a-z]){2}).*"
_OPEN_ENDED = f"{MISSING}|^(?:present|current|now|today|active)$"
_DAY = pd.Timedelta(days=1)
_WEEKEND = 3  # days from one trading day to the next, at most, holidays aside


class _Columns(NamedTuple):
    ticker: int
    joined: Column = None
    left: Column = None
    snapshot: Column = None  # the date of a full list of members


def read_members(source: Source, **options: Unpack[Options]) -> pd.DataFrame:
    """Spells of membership, shaped as `MemberList.spells`, with notes in `attrs["notes"]`.

    `source` holds spells, dated snapshots, or tickers alone.

    >>> lists = pd.DataFrame({"date": ["2020-01-02", "2021-01-04"], "tickers": ["A,B", "A,C"]})
    >>> read_members(lists).dropna().astype(str).to_dict("records")
    [{'ticker': 'B', 'joined': '2020-01-02', 'left': '2021-01-04'}]
    """
    table = load_table(source, _find_header, Hints(**options))
    check_limit(table.origin, len(table.body), limits.MAX_DAYS, "rows")
    columns = _find_columns(table)
    ticker, joined, left, snapshot = columns
    table.drop_rows("holdings that are not stocks", table.rows_of_class("not_stock"))
    sides: list[Column] = [joined, left] if snapshot is None else [snapshot, snapshot]
    has_date = dated_rows(table, sides[0]) | dated_rows(table, sides[1])
    table.drop_remarks(table.matching(ticker, f"|{_REMARK}") & ~has_date)
    table.refuse_empty(ticker)
    if table.body.empty:
        raise table.error("there are no rows of members. Give a row a ticker.")

    starts, ends = read_dates(table, sides, _OPEN_ENDED).T
    starts[starts < EARLIEST] = "NaT"
    ends[ends >= LATEST] = "NaT"  # such as 9999-12-31
    check_years(table, starts, sides[0])
    check_years(table, ends, sides[1])
    _check_one_index(table, columns, starts=starts, ends=ends)

    # Under the header that drnflow writes, a cell is one ticker whatever it holds.
    is_own_header = [title.lower() for title in table.titles] == ["ticker", "joined", "left"]
    lists = [[cell] if is_own_header else _split(cell) for cell in table.text(ticker).to_pylist()]
    rows = pd.DataFrame(
        {"ticker": lists, "joined": starts.astype("M8[ns]"), "left": ends.astype("M8[ns]")}
    )
    rows = rows.explode("ticker")  # the index keeps each ticker's row of the table
    rows["ticker"] = rows["ticker"].map(cache(ticker_of))
    if snapshot is None:
        spells = _from_rows(table, rows, left)
    else:
        spells = _from_snapshots(table, rows, snapshot)
    check_limit(table.origin, spells["ticker"].nunique(), limits.MAX_TICKERS, "tickers")
    spells.attrs["notes"] = table.attributed_notes()
    return spells


def _find_header(origin: str, top: Rows, hints: Hints) -> tuple[list[int], int]:
    if not (rows := [cells for cells in top if any(cells)]):
        raise NoTableError(f"{origin}: it is empty. {_HEADER}")
    # Only the top row of a bare list can be its header: further down, RIC or NAME is a ticker.
    headers = []
    for row, cells in enumerate(top):
        names_ticker = bool(names.best_matches(cells, "ticker"))
        is_in_list = (
            names_ticker and cells[0].isupper() and _is_list(top[:row]) and _is_list([cells])
        )
        headers.append(cells if names_ticker and not is_in_list else [])
    header = row_naming_roles(headers, hints, ("ticker", "joined", "left"), least=1)
    if header is not None:
        return [header], header + 1
    if _is_list(top):
        return [], 0
    # Spells without a header may have a caption above them, which has fewer than three cells.
    is_past_caption = [sum(map(bool, cells)) > 2 or _is_spell(cells) for cells in top]
    start = int(np.argmax(is_past_caption))
    if _is_spell(top[start]):
        return [], start
    if any(
        len(names.best_matches(row, "change")) > 1 and names.best_matches(row, "date")
        for row in rows
    ):
        raise InputError(f"{origin}: {_CHANGES}")
    raise NoTableError(f"{origin}: no column of tickers is in {listed(rows[0])}. {_HEADER}")


def _is_spell(cells: list[str]) -> bool:
    """Whether a row is a ticker, a date, and a cell for a second date."""
    dated = [looks_like_date(cell) or is_compact_date(cell) for cell in cells[:2]]
    return len(cells) >= 3 and not any(cells[3:]) and dated == [False, True]


def _is_list(rows: Rows) -> bool:
    """Whether rows have a first cell only, apart from remarks."""
    without_remarks = [
        cells for cells in rows if any(cells) and not re.fullmatch(_REMARK, cells[0])
    ]
    return bool(without_remarks) and not any(any(cells[1:]) for cells in without_remarks)


def _find_columns(table: Table) -> _Columns:
    """The columns to read. Another one that may bear on who is a member is refused."""
    if not any(titles := table.titles):
        spells = any(map(_is_spell, table.cells(slice(TOP_ROWS))))
        form = "a ticker and its dates" if spells else "a ticker"
        table.notes.append(f"has no header, so each row is {form}")
        return _Columns(ticker=0, joined=1, left=2) if spells else _Columns(ticker=0)
    if not (tickers := names.best_matches(titles, "ticker")) and len(titles) > 1:
        raise table.role_error("found no column of tickers", "ticker")
    # The first column of tickers may hold only the index's own.
    ticker = max(tickers, key=lambda col: len(table.distinct(col)) > 1, default=0)
    joined = table.only_column("joined")
    left = table.only_column("left", names.ranked(table.columns, titles, "left"))
    dates = names.best_matches(titles, "date") if joined is None and left is None else []
    columns = _Columns(ticker, joined, left, snapshot=next(iter(dates), None))
    if joined is None or left is None:
        for column in table.columns:
            if column not in columns and (
                problem := _bearing_on_membership(table, columns, column)
            ):
                raise table.error(problem, column=column)
    table.set_aside_columns(list(columns))
    return columns


def _bearing_on_membership(table: Table, columns: _Columns, column: int) -> str | None:
    """How a column that is not read may bear on who is a member."""
    if not (cells := [cell for cell in table.distinct(column) if not is_missing(cell)]):
        return None
    ticker, *dates = columns
    if columns.snapshot is not None and all(names.means(cell, "change") for cell in cells):
        return _CHANGES
    if len(cells) > 1 and all(names.means(cell, "status", "change") for cell in cells):
        return "it may say who is a member. Keep only the members' rows, and remove the column."
    is_undated = set(dates) == {None}
    tickers_repeat = len(table.distinct(ticker)) < 0.9 * len(table.body)
    if is_undated and tickers_repeat and all(re.fullmatch(_PERIOD, cell) for cell in cells):
        return "it holds years or months. Write each as 2024-01-01, and call the column 'date'."
    if any(map(looks_like_date, cells)) or all(map(is_compact_date, cells)):
        return (
            "it holds dates of unknown meaning. Call it 'joined' or 'left', or 'date' if each "
            "date lists all the members, or remove it."
        )
    return None


def _check_one_index(table: Table, columns: _Columns, *, starts: Days, ends: Days) -> None:
    """Refuse a column of a few labels that is called an index, or lists a stock twice at once."""
    rows = pd.DataFrame(
        {"ticker": table.text(columns.ticker).to_pandas(), "from": starts, "to": ends}
    )
    rows = rows.sort_values(["ticker", "from"], na_position="first")
    before = rows.shift()
    apart = (rows["from"] >= before["to"]) & (rows["from"] != before["from"])
    at_once = (rows["ticker"] == before["ticker"]) & ~apart
    for column, title in enumerate(table.titles):
        labels = [label for label in table.distinct(column) if label]
        if column in columns or not 1 < len(labels) < len(rows):
            continue
        cells = table.text(column).to_pandas()[rows.index]
        under_two_labels = at_once & (cells != cells.shift())
        has_few_labels = len(labels) <= len(rows) / 2
        # One stock that is listed twice may be a slip, so it takes 2% of the rows.
        if names.means(title, "index") or (has_few_labels and under_two_labels.mean() > 0.02):
            raise table.error(
                f"it names several indices, {listed(labels)}. Keep only the rows of one, or "
                "remove the column if their members together make the market.",
                column=column,
            )


def _split(cell: str) -> list[str]:
    """The tickers of a cell, which may be A,B or A;B or ['A', 'B']. "Alder, Inc." is one name."""
    parts = [part.strip("[]' \"") for part in re.split("[,;|]", cell)]
    are_symbols = all(re.fullmatch(r"[^a-z ]*[^a-z .]|[A-Z]+\.", part) for part in parts)
    if len(parts) == 1 or (", " in cell and not are_symbols):
        return [cell]
    return [part for part in parts if part] or [cell]


def _from_rows(table: Table, spells: pd.DataFrame, left: Column) -> pd.DataFrame:
    """Spells from a row each, whose end is the first day out or the last day in."""
    rows = spells[~spells.index.duplicated()]
    has_several_tickers = spells.groupby(level=0).size() > 1
    has_date = rows[["joined", "left"]].notna().any(axis=1)
    table.refuse_rows(
        has_several_tickers & has_date,
        None,
        "the cell holds several tickers. Give each a row, under the header ticker, joined, left, "
        "or, if they are all the members on that day, call the dates 'date'.",
    )
    table.refuse_rows(
        rows["left"] < rows["joined"], left, "it left before it joined. Correct the dates."
    )
    if repeats := spells.duplicated().sum():
        table.notes.append(f"kept one of each repeated row ({repeats:,} repeats)")
    spells = spells.drop_duplicates(ignore_index=True)
    if left is None or spells["left"].isna().all() or not _ends_are_last_days(table, left, spells):
        return spells
    table.notes.append("took each end date as the stock's last day in the index")
    spells = merged_spells(spells, gap_days=(1, _WEEKEND))
    return spells.assign(left=spells["left"] + _DAY)


def _ends_are_last_days(table: Table, left: int, spells: pd.DataFrame) -> bool:
    """The title says so, or else spells start just after others end, and not on the day itself."""
    first_day_out, last_day_in = 0, 1  # the entries of "left" in words.toml
    meaning = names.rank(table.titles[left], "left")
    if meaning in (first_day_out, last_day_in):
        return meaning == last_day_in
    starts = spells["joined"].dropna().unique()
    ends = spells["left"].dropna().drop_duplicates()
    same_day = ends.isin(starts).sum()
    others = ends[~ends.isin(starts)]
    next_day = sum((others + days * _DAY).isin(starts).sum() for days in range(1, _WEEKEND + 1))
    if not table.titles[left] and next_day <= 2 * same_day and same_day <= 2 * next_day:
        raise table.error(
            "nothing says what its dates mean. Add the header ticker, joined, left if the second "
            "is a stock's first day out, or ticker, joined, through if it is its last day in."
        )
    return bool(next_day > 2 * same_day)


def _from_snapshots(table: Table, rows: pd.DataFrame, column: int) -> pd.DataFrame:
    """Spells from the full list of each date, which holds until the next date."""
    undated = rows["joined"].isna().groupby(level=0).any()
    table.refuse_rows(undated, column, "the date is empty. Fill it in.")
    overlaps = overlaps_between_dates(rows.rename(columns={"joined": "date"}))
    if overlaps and (np.median(overlaps) < 0.5 or min(overlaps) == 0):
        raise table.error(
            "it holds dates of unknown meaning, since one date's tickers are mostly not the next "
            "one's. Call it 'joined' or 'left', or list every member on each date.",
            column=column,
        )
    rows = rows.drop_duplicates().sort_values(["ticker", "joined"], ignore_index=True)
    dates = rows["joined"].drop_duplicates().sort_values()
    if not overlaps:
        table.notes.append(
            f"lists the members of {dates.iloc[0]:%F} only, so each counts throughout"
        )
        return rows.assign(joined=None, left=None).astype(rows.dtypes)
    table.notes.append(f"took each date's tickers as all the members ({len(dates):,} dates)")
    next_date = dates.shift(-1).set_axis(dates)
    rows["left"] = rows["joined"].map(next_date)
    return merged_spells(rows)


def overlaps_between_dates(rows: pd.DataFrame) -> list[float]:
    """The share of each date's tickers that the next date has. It is high if each list is whole."""
    lists = [set(tickers) for _, tickers in rows.groupby("date")["ticker"]]
    return [len(old & new) / max(len(old), len(new)) for old, new in pairwise(lists)]
