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
from drnflow.data.readers.names import best_matches, means
from drnflow.distributions.grid import Flags
from drnflow.errors import InputError, listed

Days = np.typing.NDArray[np.datetime64]
Column = int | None  # None is a column that the table lacks, which reads as empty cells
Rows = list[list[str]]

TOP_ROWS = 50  # the header is looked for among these
PADDING = ' \t\n\u00a0\u202f\0"'


class SetAside(str):
    """A note that part of the input was left out, as against one on how the rest was read."""


class NoTableError(InputError):
    """A file or a sheet is empty, or is about something else. Among others, it is set aside."""


@dataclass
class Table:
    """A header, the cells under it, and what reading them has found so far.

    Attributes:
        origin: The file, and any sheet, for messages.
        header: One row, or two where tickers and fields have one each.
        body: Its columns are labelled 0, 1, ..., and its index is the row numbers that the user
            sees. Methods take and give positions in it.
        name: That of the file or the sheet, which may be a stock's.
        uneven_rows: By row number, the count of cells where it is not the header's.
        point_is_decimal: False where 1.234 may mean 1,234, as in a file with semicolons.
        decimal: The mark with which columns were already read as floats, if any were.
        is_dated_frame: It is a DataFrame of numbers, with a date index and one header row.
        titles: Each column's name, from the lowest row of the header that has one.
        columns: The positions of the columns. `take_dates` removes that of the dates.
        days: Each row's date, which is NaT until `take_dates` has read it.
    """

    origin: str
    header: Rows  # two rows where tickers and fields have one each
    body: pd.DataFrame
    hints: Hints
    name: str = ""
    uneven_rows: dict[int, int] = field(default_factory=dict)
    point_is_decimal: bool = True
    decimal: DecimalMark | None = None
    simulated: bool = False
    is_dated_frame: bool = False
    # Reading adds to these three. A copy made with `replace` adds to the same ones.
    notes: list[str] = field(default_factory=list)
    date_orders: set[DateOrder] = field(default_factory=set)
    currencies: set[str] = field(default_factory=set)

    def __post_init__(self) -> None:
        levels = zip(self.header[0], self.header[-1], strict=True)
        self.titles = [lower or upper for upper, lower in levels]
        self.columns = list(range(len(self.titles)))
        self.days: Days = np.full(len(self.body), "NaT", "datetime64[D]")

    def label(self, column: Column) -> str:
        """A column's title, or its number if it has none."""
        return "" if column is None else self.titles[column] or f"column {column + 1}"

    def only_column(self, role: str, found: list[int] | None = None) -> Column:
        """The column that has a role, if any, or the one of those `found`. Two are refused."""
        found = self.hints.find(role, self.titles) if found is None else found
        if len(found) > 1:
            titles = listed([self.titles[col] for col in found])
            raise self.role_error(f"{titles} all look like the {role}", role)
        return next(iter(found), None)

    def raw_text(self, column: Column) -> pa.Array:
        """A column as untrimmed text, with null for a missing value."""
        if column is None:
            return pa.nulls(len(self.body), pa.large_string())
        cells = self.body[column]
        if cells.dtype.kind == "f":  # whole numbers turn into floats beside a gap
            cells = cells.astype("str").str.removesuffix(".0")
        elif not isinstance(cells.dtype, pd.StringDtype):
            try:
                cells = cells.astype("str")
            except UnicodeDecodeError:
                raise self.error("it holds bytes. Decode them as text.", column=column) from None
        text = pa.array(cells.array, pa.large_string())
        return text.combine_chunks() if isinstance(text, pa.ChunkedArray) else text

    def text(self, column: Column) -> pa.Array:
        """A column as trimmed text, with "" for an empty cell."""
        return pc.utf8_trim(self.raw_text(column).fill_null(""), PADDING)

    def distinct(self, column: Column) -> list[str]:
        """The different cells of a column, trimmed."""
        return [as_text(cell) for cell in pc.unique(self.raw_text(column)).to_pylist()]

    def day_count(self) -> int:
        """How many different `days` there are."""
        return len(pd.unique(self.days.view(np.int64)))

    def is_empty(self, column: int) -> bool:
        is_blank = self.matching(column, "") if self.has_text(column) else self.body[column].isna()
        return bool(is_blank.all())

    def has_text(self, column: int) -> bool:
        """Whether a column is stored as text, and not as numbers or dates."""
        return self.body[column].dtype.kind == "O"

    def numeric_columns(self) -> set[int]:
        """The columns that are stored as numbers, and so need no parsing."""
        return {col for col, dtype in enumerate(self.body.dtypes) if dtype.kind in "fiu"}

    def tickers(self, column: Column) -> pd.api.extensions.ExtensionArray:
        """A column as tickers. Each distinct cell is respelled once."""
        text = self.text(column).dictionary_encode()
        spelled = pa.array(map(ticker_of, text.dictionary.to_pylist()), pa.large_string())
        return spelled.take(text.indices).to_pandas().array

    def cells(self, rows: slice | Flags | list[int]) -> Rows:
        """Some rows of the body as trimmed text."""
        return [[as_text(cell) for cell in row] for row in self.body.iloc[rows].to_numpy(object)]

    def matching(self, column: Column, pattern: str) -> Flags:
        """The rows whose whole cell in this column fits the pattern."""
        compiled = re.compile(pattern, re.DOTALL)

        def fits(cell: str) -> bool:
            return bool(compiled.fullmatch(cell))

        if column is None:
            return np.full(len(self.body), fits(""))
        # Floats are slow to turn into text, and only a pattern for dates tells one from another.
        if self.body[column].dtype.kind == "f" and fits("0.5") == fits("20240131"):
            return np.where(self.body[column].isna(), fits(""), fits("0.5"))
        text = self.text(column).dictionary_encode()
        fitting = np.array([fits(cell) for cell in text.dictionary.to_pylist()], bool)
        return fitting[text.indices.to_numpy()]

    def rows_meaning(self, column: Column, kind: str) -> Flags:
        """The rows whose cell in this column is one of a kind in words.toml."""
        cells = [cell for cell in self.distinct(column) if means(cell, kind)]
        return np.array(pc.is_in(self.text(column), pa.array(cells, pa.large_string())), bool)

    def rows_of_class(self, kind: str) -> Flags:
        """The rows whose asset class, if a column gives it, is one of a kind in words.toml."""
        columns = best_matches(self.titles, "asset_class")
        return self.rows_meaning(columns[0] if columns else None, kind)

    def error(self, problem: str, row: int | None = None, column: Column = None) -> InputError:
        """An error that names the place. `row` and `column` are positions in the body."""
        place = self.origin if row is None else f"{self.origin}, row {self.body.index[row]}"
        if column is not None:
            title = self.titles[column]
            place += f", column {title!r}" if title else f", column {column + 1}"
        return InputError(f"{place}: {problem}")

    def cell_error(self, columns: Sequence[Column], cell: str, problem: str) -> InputError:
        """An error at the first place where these columns hold `cell`."""
        first_rows = {column: pc.index(self.text(column), cell).as_py() for column in columns}
        row, column = min((row, column) for column, row in first_rows.items() if row >= 0)
        return self.error(f"{cell[:80]!r} {problem}", row, column)

    def role_error(self, problem: str, role: str) -> InputError:
        """An error that lists the columns, and says how to name the one that has `role`."""
        return self.error(f"{problem}. {self.hints.advice(role, self.titles)}")

    def refuse_rows(self, rows: Flags | pd.Series, column: Column, problem: str) -> None:
        """Raise at the first of these rows, if there is any."""
        if rows.any():
            raise self.error(problem, int(rows.argmax()), column)

    def refuse_empty(self, column: Column) -> None:
        problem = "the cell is empty. Fill it in, or remove the row."
        self.refuse_rows(self.matching(column, ""), column, problem)

    def refuse_uneven_rows(self, short_too: bool) -> None:
        """Refuse a row with more cells than the header or, with `short_too`, with fewer."""
        for number, count in self.uneven_rows.items():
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
        unused = [title for col, title in enumerate(self.titles) if title and col not in used]
        self.set_aside("columns that are not used", unused)

    def drop_rows(self, reason: str, dropped: Flags) -> None:
        """Take rows out of the body, and record them."""
        if not dropped.any():
            return
        rows = zip(self.body.index[dropped], self.cells(dropped), strict=True)
        self.set_aside(reason, shown_rows(dict(rows)))
        self.body, self.days = self.body[~dropped], self.days[~dropped]

    def drop_remarks(self, remarks: Flags) -> None:
        """Set aside these rows, comments and repeats of the header. Refuse a row that overflows."""
        is_title = [self.body[col].isin([title]) for col, title in enumerate(self.titles[:3])]
        repeats_header = np.all(is_title, axis=0)
        comments = self.matching(0, "(?i)#(?!n/a|[a-z/0]+[!?]$).*")  # not #N/A or #REF!
        self.drop_rows("remarks", remarks | comments | repeats_header)
        self.refuse_uneven_rows(short_too=False)

    def attributed_notes(self) -> list[str]:
        """Each note once, after the name of the file."""
        return attributed_notes([(self.origin, note) for note in self.notes])


def as_text(cell: object) -> str:
    """A cell of any type as trimmed text, with "" for an empty one."""
    if isinstance(cell, float) and cell.is_integer():  # a workbook holds the ticker 7203 as 7203.0
        return str(int(cell))
    empty = cell is None or cell is pd.NA or (cell != cell) is True  # only NaN and NaT differ so
    return "" if empty else str(cell).strip(PADDING)


def shown_rows(rows: dict[int, list[str]]) -> list[str]:
    """Rows by their numbers, apart from blank ones, for a note."""
    return [
        f"row {number}: {' '.join(filter(None, row))}" for number, row in rows.items() if any(row)
    ]


def attributed_notes(notes: list[tuple[str, str]]) -> list[str]:
    """Pairs of an origin and a note, as each note once, after the names of those that have it."""
    files: dict[str, dict[str, None]] = {}
    for origin, note in notes:
        files.setdefault(note, {})[Path(origin).name] = None
    attributed = []
    for note, names in files.items():
        origins = next(iter(names)) if len(names) == 1 else listed(list(names))
        attributed.append(type(note)(f"{origins}: {note}"))  # a SetAside stays one
    return attributed


def file_findings(market: str, notes: Sequence[str]) -> list[Finding]:
    """A reader's notes, as findings of a market."""
    return [
        Finding(market, "set_aside", seen=str(note), done="left out")
        if isinstance(note, SetAside)
        else Finding(market, "file", seen=note, done="decided while reading")
        for note in notes
    ]


def check_limit(origin: str, count: int, limit: int, unit: str) -> None:
    if count > limit:
        raise InputError(
            f"{origin}: {count:,} {unit}, and the limit is {limit:,}. "
            "Keep only the tickers, days and columns that the run needs."
        )


def check_cells(origin: str, rows: int, columns: int) -> None:
    """Refuse a table that is too large. One column is taken to hold dates, and does not count."""
    check_limit(origin, rows * (columns - 1), limits.MAX_PRICES, "cells")
