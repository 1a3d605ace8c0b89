"""A user's table, split into cells whose meaning is still to be found."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from drnflow import limits
from drnflow.data.market_prices import Finding
from drnflow.data.matching import ticker_of
from drnflow.data.readers.hints import DateOrder, DecimalMark, Hints
from drnflow.data.readers.names import best, means
from drnflow.distributions.grid import Flags
from drnflow.errors import InputError, listed

Days = np.typing.NDArray[np.datetime64]
Column = int | None  # one that a table lacks reads as empty cells
Rows = list[list[str]]

TOP_ROWS = 50  # the header is looked for among these
PADDING = ' \t\n\u00a0\u202f\0"'


class SetAside(str):
    """A note that part of the input was left out, as against one on how the rest was read."""


class NoTableError(InputError):
    """A file or a sheet is empty, or is about something else. Among others, it is set aside."""


@dataclass
class Table:
    """`body` has columns labelled 0, 1, ... and the row numbers that the user sees as its index."""

    origin: str
    header: Rows  # two rows where tickers and fields have one each
    body: pd.DataFrame
    hints: Hints
    name: str = ""  # of the file or the sheet, which may be a stock's
    misfits: dict[int, int] = field(default_factory=dict)  # row: its cells, unlike the header's
    point_is_decimal: bool = True  # False where 1.234 may be a thousand and more
    decimal: DecimalMark | None = None  # where columns were read as floats, their mark
    simulated: bool = False
    as_given: bool = False  # a DataFrame of numbers under a date index, with one header row
    # What reading it has found so far. Its blocks share these with it.
    notes: list[str] = field(default_factory=list)
    date_orders: set[DateOrder] = field(default_factory=set)
    currencies: set[str] = field(default_factory=set)

    def __post_init__(self) -> None:
        self.titles = [low or up for up, low in zip(self.header[0], self.header[-1], strict=True)]
        self.columns = list(range(len(self.titles)))  # less any whose dates are taken as `days`
        self.days: Days = np.full(len(self.body), "NaT", "datetime64[D]")

    def label(self, column: Column) -> str:
        """A column's title, or its number if it has none."""
        return "" if column is None else self.titles[column] or f"column {column + 1}"

    def column(self, role: str, found: list[int] | None = None) -> Column:
        """The column that has a role, if any. Two are refused."""
        found = self.hints.find(role, self.titles) if found is None else found
        if len(found) > 1:
            twins = listed([self.titles[at] for at in found])
            raise self.refusal(f"{twins} all look like the {role}", role)
        return next(iter(found), None)

    def raw_text(self, column: Column) -> pa.Array:
        """A column as untrimmed text, with null for a missing value."""
        if column is None:
            return pa.nulls(len(self.body), pa.large_string())
        cells = self.body[column]
        if cells.dtype.kind == "f":  # whole numbers turn into floats beside a gap
            cells = cells.astype("str").str.removesuffix(".0")
        elif not isinstance(cells.dtype, pd.StringDtype):
            cells = cells.astype("str")
        text = pa.array(cells.array, pa.large_string())
        return text.combine_chunks() if isinstance(text, pa.ChunkedArray) else text

    def text(self, column: Column) -> pa.Array:
        """A column as trimmed text, with "" for an empty cell."""
        return pc.utf8_trim(self.raw_text(column).fill_null(""), PADDING)

    def distinct(self, column: Column) -> list[str]:
        """The different cells of a column, trimmed."""
        return [as_text(cell) for cell in pc.unique(self.raw_text(column)).to_pylist()]

    def is_empty(self, column: int) -> bool:
        cells = self.body[column]
        return bool((self.matching(column, "") if cells.dtype.kind == "O" else cells.isna()).all())

    def tickers(self, column: Column) -> pd.api.extensions.ExtensionArray:
        text = self.text(column).dictionary_encode()
        spelled = pa.array(map(ticker_of, text.dictionary.to_pylist()), pa.large_string())
        return spelled.take(text.indices).to_pandas().array

    def cells(self, rows: slice | Flags | list[int]) -> Rows:
        """Some rows of the body as trimmed text."""
        return [[as_text(cell) for cell in row] for row in self.body.iloc[rows].to_numpy(object)]

    def matching(self, column: Column, pattern: str) -> Flags:
        """The rows whose whole cell in this column fits the pattern."""
        fits = re.compile(pattern, re.DOTALL).fullmatch
        numeric = column is not None and self.body[column].dtype.kind == "f"
        # Floats are slow to spell out. Unless the pattern is one of dates, 0.5 answers for all.
        if column is None or (numeric and bool(fits("0.5")) == bool(fits("20240131"))):
            empty = np.ones(len(self.body), bool) if column is None else self.body[column].isna()
            return np.where(empty, bool(fits("")), bool(fits("0.5")))
        text = self.text(column).dictionary_encode()
        fitting = np.array([bool(fits(cell)) for cell in text.dictionary.to_pylist()], bool)
        return fitting[text.indices.to_numpy()]

    def meaning(self, column: Column, kind: str) -> Flags:
        """The rows whose cell in this column is one of a kind in words.toml."""
        cells = [cell for cell in self.distinct(column) if means(cell, kind)]
        return np.array(pc.is_in(self.text(column), pa.array(cells, pa.large_string())), bool)

    def labelled(self, role: str, kind: str) -> Flags:
        """The rows that a column of this role, if there is one, calls one of a kind."""
        return self.meaning(next(iter(best(self.titles, role)), None), kind)

    def error(self, problem: str, row: int | None = None, column: Column = None) -> InputError:
        """An error that names the place. `row` and `column` are positions in the body."""
        place = self.origin if row is None else f"{self.origin}, row {self.body.index[row]}"
        if column is not None:
            title = self.titles[column]
            place += f", column {title!r}" if title else f", column {column + 1}"
        return InputError(f"{place}: {problem}")

    def cell_error(self, columns: Sequence[Column], cell: str, problem: str) -> InputError:
        """An error at the first place where these columns hold `cell`."""
        places = [(pc.index(self.text(column), cell).as_py(), column) for column in columns]
        return self.error(f"{cell[:80]!r} {problem}", *min(at for at in places if at[0] >= 0))

    def refusal(self, problem: str, role: str) -> InputError:
        """An error that lists the columns, and says how to name the one that has `role`."""
        return self.error(f"{problem}. {self.hints.advice(role, self.titles)}")

    def refuse(self, rows: Flags | pd.Series, column: Column, problem: str) -> None:
        """Raise at the first of these rows, if there is any."""
        if rows.any():
            raise self.error(problem, int(rows.argmax()), column)

    def refuse_empty(self, column: Column) -> None:
        problem = "the cell is empty. Fill it in, or remove the row."
        self.refuse(self.matching(column, ""), column, problem)

    def refuse_misfits(self, short_too: bool) -> None:
        """Refuse a row with more cells than the header or, with `short_too`, with fewer."""
        for number, count in self.misfits.items():
            if number in self.body.index and (short_too or count > len(self.titles)):
                raise InputError(
                    f"{self.origin}, row {number}: {count} cells, where the header has "
                    f"{len(self.titles)}. Give each column one cell, and quote any that holds a "
                    "separator."
                )

    def set_aside(self, what: str, items: list[str]) -> None:
        """Record the things, if any, that were left out."""
        if items:
            self.notes.append(SetAside(f"set aside {what}: {listed(items)}"))

    def set_aside_columns(self, used: list[Column]) -> None:
        unused = [title for at, title in enumerate(self.titles) if title and at not in used]
        self.set_aside("columns that are not used", unused)

    def drop_rows(self, reason: str, dropped: Flags) -> None:
        """Take rows out of the body, and record them."""
        rows = zip(self.body.index[dropped], self.cells(dropped), strict=True)
        self.set_aside(reason, shown_rows(dict(rows)))
        self.body, self.days = self.body[~dropped], self.days[~dropped]

    def drop_remarks(self, remarks: Flags) -> None:
        """Set aside these rows, comments and repeats of the header. Refuse a row that overflows."""
        repeats = [self.body[at].isin([title]) for at, title in enumerate(self.titles[:3])]
        comments = self.matching(0, "(?i)#(?!n/a|[a-z/0]+[!?]$).*")  # not #N/A or #REF!
        self.drop_rows("remarks", remarks | comments | np.all(repeats, axis=0))
        self.refuse_misfits(short_too=False)

    def signed_notes(self) -> list[str]:
        """Each note once, after the name of the file."""
        return signed_notes([(self.origin, note) for note in self.notes])


def as_text(cell: object) -> str:
    """A cell of any type as trimmed text, with "" for an empty one."""
    if isinstance(cell, float) and cell.is_integer():  # a workbook holds the ticker 7203 as 7203.0
        return str(int(cell))
    empty = cell is None or cell is pd.NA or (cell != cell) is True
    return "" if empty else str(cell).strip(PADDING)


def shown_rows(rows: dict[int, list[str]]) -> list[str]:
    """Rows by their numbers, apart from blank ones, for a note."""
    return [f"row {at}: {' '.join(filter(None, row))}" for at, row in rows.items() if any(row)]


def signed_notes(notes: list[tuple[str, str]]) -> list[str]:
    """Pairs of an origin and a note, as each note once, after the names of those that have it."""
    files: dict[str, dict[str, None]] = {}
    for origin, note in notes:
        files.setdefault(note, {})[Path(origin).name] = None
    signed = []
    for note, names in files.items():
        signature = next(iter(names)) if len(names) == 1 else listed(list(names))
        signed.append(type(note)(f"{signature}: {note}"))  # a subclass of str stays one
    return signed


def file_findings(market: str, notes: Sequence[str]) -> list[Finding]:
    """A reader's notes, as findings of a market."""
    return [
        Finding(market, None, None, "set_aside", str(note), "left out")
        if isinstance(note, SetAside)
        else Finding(market, None, None, "file", note, "decided while reading")
        for note in notes
    ]


def check_limit(origin: str, count: int, limit: int, unit: str) -> None:
    if count > limit:
        raise InputError(
            f"{origin}: {count:,} {unit}, and the limit is {limit:,}. "
            "Keep only the tickers, days and columns that the run needs."
        )


def check_cells(origin: str, rows: int, columns: int) -> None:
    check_limit(origin, rows * (columns - 1), limits.MAX_PRICES, "cells")
