"""Find the header of a list of members, and what its columns mean."""

import re

import numpy as np
import pandas as pd

from drnflow.data.readers import names
from drnflow.data.readers.dates import is_compact_date, looks_like_date
from drnflow.data.readers.headers import titled_row
from drnflow.data.readers.hints import Hints
from drnflow.data.readers.numbers import is_missing
from drnflow.data.readers.table import TOP_ROWS, Column, Days, NoTableError, Rows, Table
from drnflow.errors import InputError

# The positions of the ticker, joined, left, and a snapshot's date.
MemberColumns = tuple[int, Column, Column, Column]

_HEADER = "Give a header of ticker, joined, left."
_CHANGES = (
    "it lists changes, which do not say who the members were at the start. Give a row for each "
    "stock's time in the index, under the header ticker, joined, left."
)
_PERIOD = r"(19|20)\d\d([-/. ]?[QHM]?\d\d?)?"
# A comment, a total, or a sentence: four words or more, two of them in lower case.
REMARK = r"[#`*].*|.*: .*|(?i:totals?\b.+|total)|(?=(\S+ +){3})(?=(.* [a-z]){2}).*"


def find_header(origin: str, top: Rows, hints: Hints) -> tuple[list[int], int]:
    if not (rows := [cells for cells in top if any(cells)]):
        raise NoTableError(f"{origin}: it is empty. {_HEADER}")
    # Only the top row of a bare list can be its header: further down, RIC or NAME is a ticker.
    headers = [
        cells
        if names.best(cells, "ticker")
        and not (row and cells[0].isupper() and _is_list(top[:row]) and _is_list([cells]))
        else []
        for row, cells in enumerate(top)
    ]
    if (header := titled_row(headers, hints, ("ticker", "joined", "left"), least=1)) is not None:
        return [header], header + 1
    if _is_list(top):
        return [], 0
    # Above spells there may be a title, but a row of three names would be their header.
    start = next((at for at, row in enumerate(top) if sum(map(bool, row)) > 2 or _is_spell(row)), 0)
    if _is_spell(top[start]):
        return [], start
    if any(len(names.best(row, "change")) > 1 and names.best(row, "date") for row in rows):
        raise InputError(f"{origin}: {_CHANGES}")
    raise NoTableError(f"{origin}: no column of tickers is in {names.listed(rows[0])}. {_HEADER}")


def _is_spell(cells: list[str]) -> bool:
    dated = [looks_like_date(cell) or is_compact_date(cell) for cell in cells[:2]]
    return len(cells) >= 3 and not any(cells[3:]) and dated == [False, True]


def _is_list(rows: Rows) -> bool:
    """Whether rows have a first cell only, apart from remarks."""
    kept = [cells for cells in rows if any(cells) and not re.fullmatch(REMARK, cells[0])]
    return bool(kept) and not any(any(cells[1:]) for cells in kept)


def find_columns(table: Table) -> MemberColumns:
    """The columns to read. Another one that may bear on who is a member is refused."""
    if not any(titles := table.titles):
        spells = any(map(_is_spell, table.cells(slice(TOP_ROWS))))
        form = "a ticker and its dates" if spells else "a ticker"
        table.notes.append(f"has no header, so each row is {form}")
        return (0, 1, 2, None) if spells else (0, None, None, None)
    if not (tickers := names.best(titles, "ticker")) and len(titles) > 1:
        raise table.refusal("found no column of tickers", "ticker")
    # The first column of tickers may hold only the index's own.
    ticker = max(tickers, key=lambda at: len(table.distinct(at)) > 1, default=0)
    joined = table.column("joined")
    left = table.column("left", names.ranked(table.columns, titles, "left"))
    dates = names.best(titles, "date") if joined is None and left is None else []
    columns = ticker, joined, left, next(iter(dates), None)
    for column in table.columns if None in (joined, left) else []:
        if column not in columns and (problem := _doubt(table, columns, column)):
            raise table.error(problem, column=column)
    table.set_aside_columns(list(columns))
    return columns


def _doubt(table: Table, columns: MemberColumns, column: int) -> str | None:
    """How a column that is not read may bear on who is a member."""
    if not (cells := [cell for cell in table.distinct(column) if not is_missing(cell)]):
        return None
    ticker, *dates = columns
    if dates[-1] is not None and all(names.means(cell, "change") for cell in cells):
        return _CHANGES
    if len(cells) > 1 and all(names.means(cell, "status", "change") for cell in cells):
        return "it may say who is a member. Keep only the members' rows, and remove the column."
    repeats = set(dates) == {None} and len(table.distinct(ticker)) < 0.9 * len(table.body)
    if repeats and all(re.fullmatch(_PERIOD, cell) for cell in cells):
        return "it holds years or months. Write each as 2024-01-01, and call the column 'date'."
    if any(map(looks_like_date, cells)) or all(map(is_compact_date, cells)):
        return (
            "it holds dates of unknown meaning. Call it 'joined' or 'left', or 'date' if each "
            "date lists all the members, or remove it."
        )
    return None


def check_one_index(table: Table, columns: MemberColumns, starts: Days, ends: Days) -> None:
    """Refuse a column of a few labels that is called an index, or lists a stock twice at once."""
    rows = pd.DataFrame({"ticker": table.text(columns[0]).to_pandas(), "from": starts, "to": ends})
    rows = rows.sort_values(["ticker", "from"], na_position="first")
    before = rows.shift()
    apart = (rows["from"] >= before["to"]) & (rows["from"] != before["from"])
    at_once = (rows["ticker"] == before["ticker"]) & ~apart
    for column, title in enumerate(table.titles):
        labels = [label for label in table.distinct(column) if label]
        if column in columns or not 1 < len(labels) < len(rows):
            continue
        cells = table.text(column).to_pandas()[rows.index]
        twice = np.mean(at_once & (cells != cells.shift()))  # a stray twin is no second index
        if names.means(title, "index") or (2 * len(labels) <= len(rows) and twice > 0.02):
            raise table.error(
                f"it names several indices, {names.listed(labels)}. Keep only the rows of one, or "
                "remove the column if their members together make the market.",
                column=column,
            )
