"""Find the header of a list of members, and what its columns mean."""

import re
from typing import NamedTuple

import pandas as pd

from drnflow.data.readers import names
from drnflow.data.readers.dates import Days, is_compact_date, looks_like_date
from drnflow.data.readers.numbers import is_missing
from drnflow.data.readers.table import TOP_ROWS, NoTableError, Table
from drnflow.errors import InputError

_NO_TICKERS = "found no column of tickers. Give a header of ticker, joined, left."
_CHANGES = (
    "it lists changes, which do not say who the members were at the start. Give a row for each "
    "stock's time in the index, under the header ticker, joined, left."
)
_PERIOD = r"(19|20)\d\d([-/. ]?[QHM]?\d\d?)?"
# A comment, a total, or a sentence: four words or more, two of them in lower case.
REMARK = re.compile(r"^[#`*]|: |^(?i:totals?\b.|total:?$)|^(?=(\S+ +){3})(?=(.* [a-z]){2})")


class MemberColumns(NamedTuple):
    """Positions in a table. `dated` is that of a snapshot's date."""

    ticker: int
    joined: int | None = None
    left: int | None = None
    dated: int | None = None


def find_header(origin: str, top: list[list[str]]) -> tuple[list[int], int]:
    if not any(map(any, top)):
        raise NoTableError(f"{origin}: it is empty.")
    kinds = (names.TICKERS, names.JOINED, names.LEFT)
    # Only the top row of a bare list can be its header: further down, RIC or NAME is a ticker.
    headers = [
        row
        for row, cells in enumerate(top)
        if names.best(cells, names.TICKERS)
        and not any(map(_is_date, cells))
        and not (row and cells[0].isupper() and _is_list(top[:row]) and _is_list([cells]))
    ]
    if headers:
        header = max(
            headers,
            key=lambda row: sum(bool(names.best(top[row], k)) for k in (*kinds, names.TICKERS[:1])),
        )
        return [header], header + 1
    rows = [cells for cells in top if any(cells)]
    if _is_list(top):
        return [], 0
    # Above spells there may be a title, but a row of three names would be their header.
    start = next(
        (at for at, cells in enumerate(top) if sum(map(bool, cells)) > 2 or _is_spell(cells)), 0
    )
    if _is_spell(top[start]):
        return [], start
    if any(
        len(names.best(row, names.CHANGES)) > 1 and names.best(row, names.DATES) for row in rows
    ):
        raise InputError(f"{origin}: {_CHANGES}")
    raise NoTableError(f"{origin}: {_NO_TICKERS} Its first row is {names.listed(rows[0])}.")


def _is_date(cell: str) -> bool:
    return looks_like_date(cell) or is_compact_date(cell)


def _is_spell(cells: list[str]) -> bool:
    return len(cells) >= 3 and not any(cells[3:]) and not _is_date(cells[0]) and _is_date(cells[1])


def _is_list(rows: list[list[str]]) -> bool:
    """Whether rows have a first cell only, apart from remarks."""
    kept = [cells for cells in rows if any(cells) and not REMARK.search(" ".join(cells[:1]))]
    return bool(kept) and not any(any(cells[1:]) for cells in kept)


def find_columns(table: Table) -> MemberColumns:
    """The columns to read. Another one that may bear on who is a member is refused."""
    titles = table.names
    if not any(titles):
        spells = any(map(_is_spell, table.cells(table.body.iloc[:TOP_ROWS])))
        table.notes.append(f"has no header, so each row is a ticker{' and its dates' * spells}")
        return MemberColumns(0, 1, 2) if spells else MemberColumns(0)
    tickers, joined, dated = (
        names.best(titles, kind) for kind in (names.TICKERS, names.JOINED, names.DATES)
    )
    left = [at for at, title in enumerate(titles) if names.is_one_of(title, names.LEFT)]
    if not tickers and len(titles) > 1:
        raise table.error(f"{_NO_TICKERS} The columns are {names.listed(titles)}.")
    table.refuse_twins(joined, left)
    # The first column of tickers may hold only the index's own.
    ticker = max(tickers, key=lambda at: len(table.labels(at)) > 1, default=0)
    dated = [] if joined or left else dated
    columns = MemberColumns(
        ticker, *(found[0] if found else None for found in (joined, left, dated))
    )
    unused = [column for column in range(len(titles)) if column not in columns]
    for column in [] if joined and left else unused:
        _check_unused(table, columns, column)
    table.set_aside("columns that are not used", [titles[at] for at in unused if titles[at]])
    return columns


def _check_unused(table: Table, columns: MemberColumns, column: int) -> None:
    cells = [cell for cell in table.labels(column) if not is_missing(cell)]
    if not cells:
        return
    if columns.dated is not None and all(names.is_one_of(cell, names.CHANGES) for cell in cells):
        raise table.error(_CHANGES)
    undated = (columns.joined, columns.left, columns.dated) == (None, None, None)
    repeats = undated and len(table.labels(columns.ticker)) < 0.9 * len(table.body)
    if len(cells) > 1 and all(names.is_one_of(c, names.STATUSES + names.CHANGES) for c in cells):
        problem = "it may say who is a member. Keep only the members' rows, and remove the column."
    elif repeats and all(re.fullmatch(_PERIOD, cell) for cell in cells):
        problem = (
            "it holds years or months. Write each as its first day, such as 2024-01-01, "
            "and call the column 'date'."
        )
    elif any(map(looks_like_date, cells)) or all(map(is_compact_date, cells)):
        problem = (
            "it holds dates of unknown meaning. Call it 'joined' or 'left', or 'date' if "
            "each date lists all the members, or remove it."
        )
    else:
        return
    raise table.error(problem, column=column)


def check_one_index(table: Table, columns: MemberColumns, starts: Days, ends: Days) -> None:
    """Refuse a column of a few labels that is called an index, or lists a stock twice at once.

    Each row holds from `starts` to `ends`, which are NaT on an open side.
    """
    rows = pd.DataFrame(
        {"ticker": table.text(columns.ticker).to_pandas(), "start": starts, "end": ends}
    )
    rows = rows.sort_values(["ticker", "start"], na_position="first")
    before = rows.shift()
    apart = (rows["start"] >= before["end"]) & (rows["start"] != before["start"])
    at_once = (rows["ticker"] == before["ticker"]) & ~apart
    for column, title in enumerate(table.names):
        labels = [label for label in table.labels(column) if label]
        if column in columns or not 1 < len(labels) < len(rows):
            continue
        cells = table.text(column).to_pandas()[rows.index]
        twice = (at_once & (cells != cells.shift())).mean()  # a stray twin is no second index
        if names.is_one_of(title, names.INDICES) or (2 * len(labels) <= len(rows) and twice > 0.02):
            raise table.error(
                f"it names several indices, {names.listed(labels)}. Keep only the rows of one, or "
                "remove the column if their members together make the market.",
                column=column,
            )
