"""Read the cells of a portfolio's table, whatever its layout: its numbers, dates and labels."""

import re
from dataclasses import replace

import numpy as np
import pyarrow.compute as pc

from drnflow.data.readers.dates import DateOrder, Days, parse_dates
from drnflow.data.readers.numbers import MISSING, DecimalMark, parse_prices
from drnflow.data.readers.table import Table
from drnflow.distributions import Floats, Integers
from drnflow.distributions.grid import Flags
from drnflow.errors import InputError

# SUM, NET and CASH are tickers, and Sum, Net and Cash are not.
TOTAL = r"(?:(?i:(?:sub-? ?|\w+ )?totals?|summe|gesamt|合計)|Sum|Net|Gross)(?:[ :].*)?"
CASH = r"(?:Cash|Money [Mm]arket)\b.*|\$CASH|CASH[_ ].+"

_PERCENT_SIGN = "[%\uff05]"
_PERCENT_TITLE = f"(?i){_PERCENT_SIGN}|pct|per ?cent|prozent"
_NEGATIVE = r"^\( ?(.*?) ?\)$|^(.*\d) ?-$"  # as accountants write it
_DASH = "[-\u2013\u2014]"  # an accountant's zero
_MOST_LEVERAGE = 10  # gross weights above this are no fractions of a book


def weight_numbers(table: Table, columns: list[int], decimal: DecimalMark | None) -> Floats:
    """(rows, columns) as written, apart from any percent sign. NaN marks an empty cell."""
    body = table.body.copy()
    for column in columns:
        if body[column].dtype.kind not in "fiu":
            bare = table.text(column).to_pandas().str.replace(_PERCENT_SIGN, "", regex=True)
            bare = bare.str.strip().str.replace(_NEGATIVE, r"-\1\2", regex=True)
            body[column] = bare.mask(bare.str.fullmatch(_DASH), "0").array
    scratch = replace(table, body=body, notes=[])
    try:
        numbers = parse_prices(scratch, columns, decimal)
    except InputError as error:
        problem = str(error).replace("other price", "other weight")
        raise InputError(problem.replace(", or leave it empty", "")) from None
    if any("currency" in note for note in scratch.notes):
        raise table.error("it holds amounts of money. Divide each by the value of the book.")
    table.notes += [note.replace("prices", "weights") for note in scratch.notes]
    return numbers


def as_fractions(table: Table, columns: list[int], numbers: Floats, books: Integers) -> Floats:
    """`numbers` as fractions of the book. Rows with the same one of `books` are held together."""
    signed = np.column_stack([matching(table, at, f".*{_PERCENT_SIGN}.*") for at in columns])
    titled = len(columns) == 1 and re.search(_PERCENT_TITLE, table.names[columns[0]])
    if signed.any():
        problem = "this weight has no % sign, and others have. Write them all alike."
        for at, column in enumerate([] if titled else columns):
            refuse(table, ~signed[:, at] & (numbers[:, at] != 0), column, problem)
        return numbers / 100

    net, gross = (np.bincount(books, each.sum(axis=1)) for each in (numbers, np.abs(numbers)))
    if gross.max() <= _MOST_LEVERAGE:
        if titled and gross.any():
            raise table.error(
                f"the title says percent, yet the sizes add up to only {gross.max():.4g}. Call the "
                "column 'weight' if they are fractions, or else write each with a % sign.",
                column=columns[0],
            )
        return numbers
    if not titled and not (np.isclose([net, gross], 100, atol=2).any(axis=0) | (gross == 0)).all():
        raise table.error(
            f"the sizes of the weights add up to {gross.max():,.6g}. Write each as a fraction of "
            "the book's value, such as 0.05, or with a % sign."
        )
    table.notes.append("read the weights as percentages")
    return numbers / 100


def book_days(table: Table, column: int | None, order: DateOrder | None) -> Days:
    """Each row's date, or NaT throughout where there is no column or it is empty."""
    if column is None or not (dated := matching(table, column, ".+")).any():
        return np.full(len(table.body), "NaT", "datetime64[D]")
    refuse(table, ~dated, column, "the date is empty. Fill it in.")

    def error(problem: str, row: int) -> InputError:
        return table.error(problem, row, column)

    days = parse_dates(table.text(column), order, error, table.notes)
    outside = (days < np.datetime64("1700")) | (days >= np.datetime64("2200"))
    refuse(table, outside, column, "the date is out of range. Correct the year.")
    return days


def matching(table: Table, column: int, pattern: str) -> Flags:
    """The rows whose whole cell in this column fits the pattern."""
    cells = table.body[column]
    if cells.dtype.kind == "f":  # all finite numbers fit alike, and are slow to spell out
        fits = [bool(re.fullmatch(pattern, each)) for each in ("", "inf", "0.5")]
        values = cells.to_numpy(np.float64, na_value=np.nan)
        return np.select([np.isnan(values), np.isinf(values)], fits[:2], fits[2])
    text = table.text(column).dictionary_encode()
    fitting = pc.match_substring_regex(text.dictionary, f"^(?:{pattern})$")
    return fitting.take(text.indices).to_numpy(zero_copy_only=False)


def drop_remarks(table: Table, remarks: Flags) -> None:
    """Set aside these rows, comments and repeats of the header, and refuse a row that overflows."""
    repeats = [table.body[at].isin([title]) for at, title in enumerate(table.names[:3])]
    remarks = remarks | matching(table, 0, "#.*") & ~matching(table, 0, MISSING)
    drop_rows(table, "for naming no holding", remarks | np.all(repeats, axis=0))
    for number in table.body.index.intersection(list(table.misfits)):
        if table.misfits[number] > len(table.names):
            raise table.misfit_error(number)


def drop_rows(table: Table, reason: str, dropped: Flags) -> None:
    """Set rows aside, unless that leaves none."""
    table.drop_rows(reason, dropped)
    if table.body.empty:
        raise table.error("it holds no stocks. Give a row a ticker and a weight.")


def refuse(table: Table, rows: Flags, column: int, problem: str) -> None:
    """Raise at the first of these rows, if there is any."""
    if rows.any():
        raise table.error(problem, int(rows.argmax()), column)
