"""A portfolio's weights, from a file or a DataFrame."""

import re
from pathlib import Path

import numpy as np
import pandas as pd

from drnflow import limits
from drnflow.data.readers import names
from drnflow.data.readers.dates import DateOrder, Days, looks_like_date
from drnflow.data.readers.formats import load_table
from drnflow.data.readers.numbers import DecimalMark, looks_like_number
from drnflow.data.readers.table import TOP_ROWS, NoTableError, Table, check_limit, signed_notes
from drnflow.data.readers.weight_cells import (
    CASH,
    TOTAL,
    as_fractions,
    book_days,
    drop_remarks,
    matching,
    refuse,
    weight_numbers,
)
from drnflow.data.readers.weight_rows import DATES, HEADER_ADVICE, WEIGHTS, from_rows
from drnflow.distributions import Floats


def read_weights(
    source: Path | pd.DataFrame,
    *,
    date_order: DateOrder | None = None,
    decimal: DecimalMark | None = None,
    encoding: str = "utf-8",
) -> pd.DataFrame:
    """The columns `ticker`, `weight` and `date`, which is NaT throughout for an undated book.

    A weight is a signed fraction of the book's value. A date's rows are the whole book from that
    day until the next date. What was set aside or decided on the way is listed in the frame's
    `attrs["notes"]`.

    Args:
        source: A file or a DataFrame, with a row for each holding, or else a row for each date
            and a column for each ticker.
        date_order: "day" or "month", for a file whose dates read both ways.
        decimal: "point" or "comma", for a file whose numbers read both ways.
        encoding: That of a text file without a byte-order mark.

    >>> book = pd.DataFrame({"Symbol": ["bp.l", "RIO.L"], "Weight": ["60%", "(40%)"]})
    >>> read_weights(book)[["ticker", "weight"]].to_numpy().tolist()
    [['BP.L', 0.6], ['RIO.L', -0.4]]
    """
    table = load_table(source, _find_header, encoding)
    if _is_wide(table.names, table.cells(table.body.iloc[:TOP_ROWS])):
        tickers, weights, days = _from_columns(table, date_order, decimal)
    else:
        tickers, weights, days = from_rows(table, date_order, decimal)
    check_limit(table.origin, len(set(tickers)), limits.MAX_TICKERS, "tickers")
    book = pd.DataFrame({"ticker": tickers, "weight": weights, "date": days.astype("M8[ns]")})
    book.attrs["notes"] = signed_notes([(table.origin, note) for note in table.notes])
    return book


def _find_header(origin: str, top: list[list[str]]) -> tuple[list[int], int]:
    filled = [(row, cells) for row, cells in enumerate(top) if any(cells)]
    if not filled:
        raise NoTableError(f"{origin}: it is empty.")
    for row, cells in filled:
        if names.best(cells, names.TICKERS) and names.best(cells, WEIGHTS):
            return [row], row + 1
    # Otherwise the header is the row above the first numbers, unless it is a holding already.
    for (row, cells), (_, below) in zip(filled, [*filled[1:], (0, [])], strict=True):
        titled = not cells[0] or names.is_one_of(cells[0], DATES + names.TICKERS)
        if len(cells) == 2 and _is_number(cells[1]) and not (titled or looks_like_date(cells[0])):
            return [], row
        if any(cells[1:]) and any(map(_is_number, below[1:])):
            return [row], row + 1
    raise NoTableError(f"{origin}: found no tickers with weights. {HEADER_ADVICE}")


def _is_number(cell: str) -> bool:
    return looks_like_number(cell.strip("()%\u2212- "))


def _is_wide(titles: list[str], top: list[list[str]]) -> bool:
    """Whether dates run down the first column, and the others are tickers' weights."""
    dated = [row for row in top if looks_like_date(row[0], named=names.is_one_of(titles[0], DATES))]
    tickers = names.best(titles, names.TICKERS)
    # SYM is a ticker too, so a column of tickers is known by its letters, or by one of weights.
    lettered = any(re.search("[A-Za-z]", row[at]) for row in dated for at in tickers)
    long = tickers and (lettered or names.best(titles, WEIGHTS[:1]))
    return bool(dated) and any(titles[1:]) and not long


def _from_columns(
    table: Table, order: DateOrder | None, decimal: DecimalMark | None
) -> tuple[list[str], Floats, Days]:
    """A row a date and a column a ticker, where an empty cell is no holding."""
    titles = table.names
    columns = [at for at in range(1, len(titles)) if titles[at] or matching(table, at, ".+").any()]
    holds = np.any([matching(table, at, r".*\d.*") for at in columns], axis=0)
    dated = [looks_like_date(cell, named=True) for cell in table.text(0).to_pylist()]
    drop_remarks(table, ~(holds | dated) | matching(table, 0, TOTAL))
    totals = [at for at in columns if re.fullmatch(TOTAL, titles[at])]
    table.set_aside("columns of totals", [titles[at] for at in totals])
    columns = [at for at in columns if at not in totals]
    cash = np.array([bool(re.fullmatch(CASH, titles[at])) for at in columns])
    if cash.all():
        raise table.error("it holds no stocks. Give a column a ticker as its title.")
    tickers = pd.Index([names.ticker_of(titles[at]) for at in columns])
    for at, ticker, again in zip(columns, tickers, tickers.duplicated(), strict=True):
        if not ticker or again or ticker.startswith("WEIGHT"):
            raise table.error("each column needs a ticker of its own as its title.", column=at)

    days = book_days(table, 0, order)
    refuse(table, pd.Index(days).duplicated(), 0, "the date has a row above. Keep one.")
    numbers = np.nan_to_num(weight_numbers(table, columns, decimal))
    weights = as_fractions(table, columns, numbers, np.arange(len(days)))
    table.set_aside("columns of cash", [titles[at] for at in np.compress(cash, columns)])
    held = tickers[~cash].tolist()
    return held * len(days), weights[:, ~cash].ravel(), days.repeat(len(held))
