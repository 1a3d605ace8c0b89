"""A user's table, split into cells whose meaning is still to be found."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from drnflow import limits
from drnflow.data.readers.names import listed
from drnflow.errors import InputError

TOP_ROWS = 50  # the header is looked for among these
PADDING = ' \t\n\u00a0\u202f\0"'

DecimalMark = Literal["point", "comma"]
# Given a file's name and top rows, finds the header's rows and the body's first, or raises.
HeaderFinder = Callable[[str, list[list[str]]], tuple[list[int], int]]


class SetAside(str):
    """A note that part of the input was left out, as against one on how the rest was read."""


class NoTableError(InputError):
    """A file or a sheet is empty, or is about something else. Among others, it is set aside."""


@dataclass
class Table:
    """`body` has columns labelled 0, 1, ... and the row numbers that the user sees as its index."""

    origin: str
    header: list[list[str]]  # two rows where tickers and fields have one each
    body: pd.DataFrame
    notes: list[str] = field(default_factory=list)
    misfits: dict[int, int] = field(default_factory=dict)  # row: its cells, unlike the header's
    point_is_decimal: bool = True  # False where 1.234 may be a thousand and more
    decimal: DecimalMark | None = None  # where columns were read as floats, their mark
    simulated: bool = False
    as_given: bool = False  # a DataFrame of numbers under a date index, with one header row
    name: str = ""  # of the file or the sheet, which may be a stock's

    @property
    def names(self) -> list[str]:
        return [
            lower or upper for upper, lower in zip(self.header[0], self.header[-1], strict=True)
        ]

    def title(self, column: int) -> str:
        """A column's name, or its number if it has none."""
        return self.header[-1][column] or self.header[0][column] or f"column {column + 1}"

    def raw_text(self, column: int) -> pa.Array:
        cells = self.body[column]
        if cells.dtype.kind == "f":  # whole numbers turn into floats beside a gap
            cells = cells.astype("str").str.removesuffix(".0")
        elif not isinstance(cells.dtype, pd.StringDtype):
            cells = cells.astype("str")
        text = pa.array(cells.array, pa.large_string())
        return text.combine_chunks() if isinstance(text, pa.ChunkedArray) else text

    def text(self, column: int) -> pa.Array:
        """A column as trimmed text, with "" for an empty cell."""
        return pc.utf8_trim(self.raw_text(column).fill_null(""), PADDING)

    def labels(self, column: int) -> list[str]:
        """The different cells of a column, trimmed."""
        return [as_text(cell) for cell in pc.unique(self.raw_text(column)).to_pylist()]

    def is_empty(self, column: int) -> bool:
        return pc.all(pc.equal(self.text(column), "")).as_py()

    def error(self, problem: str, row: int | None = None, column: int | None = None) -> InputError:
        """An error that names the place. `row` and `column` are positions in the body."""
        place = self.origin
        if row is not None:
            place += f", row {self.body.index[row]}"
        if column is not None:
            name = self.names[column]
            place += f", column {name!r}" if name else f", column {column + 1}"
        return InputError(f"{place}: {problem}")

    def misfit_error(self, number: int) -> InputError:
        return InputError(
            f"{self.origin}, row {number}: {self.misfits[number]} cells, where the header has "
            f"{len(self.names)}. Give each column one cell, and quote any that holds a separator."
        )

    def refuse_twins(self, *meanings: list[int]) -> None:
        """Each argument is the columns found for one meaning, of which there may be only one."""
        for columns in meanings:
            if len(columns) > 1:
                twins = listed([self.names[column] for column in columns])
                raise self.error(f"the columns {twins} mean the same. Keep one.")

    def note_rows(self, reason: str, rows: list[list[str]], numbers: list[int]) -> None:
        """Record rows that were set aside, apart from blank ones."""
        lines = [" ".join(filter(None, cells)) for cells in rows]
        shown = [f"row {at}: {line}" for at, line in zip(numbers, lines, strict=True) if line]
        self.set_aside(reason, shown)

    def signed_notes(self) -> list[str]:
        """Each note once, after the name of the file."""
        return signed_notes([(self.origin, note) for note in self.notes])

    def set_aside(self, what: str, items: list[str]) -> None:
        """Record the things, if any, that were left out."""
        if items:
            self.notes.append(SetAside(f"set aside {what}: {listed(items)}"))

    def drop_rows(self, reason: str, dropped: NDArray[np.bool_]) -> None:
        """Take rows out of the body, and record them."""
        rows = self.body[dropped]
        self.note_rows(reason, self.cells(rows), rows.index.tolist())
        self.body = self.body[~dropped]

    def cells(self, rows: pd.DataFrame) -> list[list[str]]:
        """Some rows of the body as trimmed text."""
        return [[as_text(cell) for cell in row] for row in rows.to_numpy(object)]


def as_text(cell: object) -> str:
    """A cell of any type as trimmed text, with "" for an empty one."""
    if isinstance(cell, float) and cell.is_integer():  # a workbook holds the ticker 7203 as 7203.0
        return str(int(cell))
    empty = cell is None or cell is pd.NA or (cell != cell) is True
    return "" if empty else str(cell).strip(PADDING)


def signed_notes(notes: list[tuple[str, str]]) -> list[str]:
    """Pairs of an origin and a note, as each note once, after the names of those that have it."""
    files: dict[str, dict[str, None]] = {}
    for origin, note in notes:
        files.setdefault(note, {})[Path(origin).name] = None
    return [
        type(note)(f"{next(iter(own)) if len(own) == 1 else listed(list(own))}: {note}")
        for note, own in files.items()
    ]


def check_limit(origin: str, count: int, limit: int, unit: str) -> None:
    if count > limit:
        raise InputError(
            f"{origin}: {count:,} {unit}, and the limit is {limit:,}. "
            "Keep only the tickers, days and columns that the run needs."
        )


def check_cells(origin: str, rows: int, columns: int) -> None:
    check_limit(origin, rows * (columns - 1), limits.MAX_PRICES, "cells")


def check_extent(origin: str, days: int, tickers: int) -> None:
    check_limit(origin, tickers, limits.MAX_TICKERS, "tickers")
    check_limit(origin, days, limits.MAX_DAYS, "days")
    check_limit(origin, days * tickers, limits.MAX_PRICES, "prices (days times tickers)")


def padded(cells: list[str], width: int) -> list[str]:
    return (cells + [""] * width)[:width]


def with_header(
    origin: str, above: list[list[str]], header: list[int], body: pd.DataFrame
) -> Table:
    """A table from a body and the rows above it, of which those at `header` name the columns."""
    levels = [padded(above[row], body.shape[1]) for row in header] or [[""] * body.shape[1]]
    if len(levels) > 1 and sum(map(bool, levels[-1])) == 1:  # pandas names its index in this row
        *levels, index_name = levels
        levels = [
            [name or old for name, old in zip(index_name, row, strict=True)] for row in levels
        ]
    table = Table(origin, levels, body)
    titles = [row for row in range(len(above)) if row not in header]
    table.note_rows("above the table", [above[row] for row in titles], [row + 1 for row in titles])
    return table
