"""A portfolio's weights, from a file or a DataFrame."""

import re
from pathlib import Path

import numpy as np
import pandas as pd

from drnflow import limits
from drnflow.data.readers import names
from drnflow.data.readers.dates import DateOrder, Days, looks_like_date
from drnflow.data.readers.formats import load_table
from drnflow.data.readers.numbers import MISSING, DecimalMark, looks_like_number
from drnflow.data.readers.table import TOP_ROWS, NoTableError, Table, check_limit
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
    if (date := _dates_of_wide(table)) is not None:
        tickers, weights, days = _from_columns(table, date, date_order, decimal)
    else:
        tickers, weights, days = from_rows(table, date_order, decimal)
    check_limit(table.origin, len(set(tickers)), limits.MAX_TICKERS, "tickers")
    book = pd.DataFrame({"ticker": tickers, "weight": weights, "date": days.astype("M8[ns]")})
    book.attrs["notes"] = table.signed_notes()
    return book


def _find_header(origin: str, top: list[list[str]]) -> tuple[list[int], int]:
    filled = [(row, cells) for row, cells in enumerate(top) if any(cells)]
    if not filled:
        raise NoTableError(f"{origin}: it is empty.")
    for row, cells in filled:
        if names.best(cells, names.TICKERS) and names.best(cells, WEIGHTS):
            return [row], row + 1
    for row, cells in filled:
        if (
            names.best(cells, DATES)
            and not any(map(looks_like_date, cells))
            and sum(map(bool, cells)) > 2
        ):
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


def _dates_of_wide(table: Table) -> int | None:
    """The column of dates, if the others are tickers' weights."""
    titles, top = table.names, table.cells(table.body.iloc[:TOP_ROWS])
    dates, tickers = names.best(titles, DATES), names.best(titles, names.TICKERS)
    # DAY and SYM are tickers too, so the cells have their say.
    for date in (*dates, 0):
        dated = [row for row in top if looks_like_date(row[date], named=date in dates)]
        lettered = any(re.search("[A-Za-z]", row[at]) for row in dated for at in tickers)
        if dated and not (lettered or names.best(titles, WEIGHTS[:1])):
            return date
    return None


def _from_columns(
    table: Table, date: int, order: DateOrder | None, decimal: DecimalMark | None
) -> tuple[list[str], Floats, Days]:
    """A row a date and a column a ticker, where an empty cell is no holding."""
    titles = table.names
    columns = [at for at in range(len(titles)) if at != date]
    holds = np.any([matching(table, at, r"\W*\d.*") for at in columns], axis=0)
    dated = [looks_like_date(cell, named=True) for cell in table.text(date).to_pylist()]
    totals = matching(table, 0, TOTAL) | matching(table, date, TOTAL)
    drop_remarks(table, ~(holds | np.array(dated)) | totals)
    unused = [at for at in columns if re.fullmatch(TOTAL, titles[at]) or _is_text(table, at)]
    table.set_aside("columns that are not used", [titles[at] for at in unused if titles[at]])
    columns = [at for at in columns if at not in unused]
    cash = np.array([bool(re.fullmatch(CASH, titles[at])) for at in columns])
    if cash.all():
        raise table.error("it holds no stocks. Give a column a ticker as its title.")
    tickers = pd.Index([names.ticker_of(titles[at]) for at in columns])
    for at, ticker, again in zip(columns, tickers, tickers.duplicated(), strict=True):
        if not ticker or again:
            raise table.error("each column needs a ticker of its own as its title.", column=at)
        broken = matching(table, at, "(?i)#.*[!?]|[+-]?(?:inf.*|∞)")
        refuse(table, broken, at, "the weight is a failed formula. Correct it, or leave it empty.")

    days = book_days(table, date, order)
    refuse(table, pd.Index(days).duplicated(), date, "the date has a row above. Keep one.")
    numbers = np.nan_to_num(weight_numbers(table, columns, decimal))
    weights = as_fractions(table, columns, numbers, np.arange(len(days)))
    table.set_aside("columns of cash", [titles[at] for at in np.compress(cash, columns)])
    held = tickers[~cash].tolist()
    return held * len(days), weights[:, ~cash].ravel(), days.repeat(len(held))


def _is_text(table: Table, column: int) -> bool:
    """Whether a column holds remarks, or has neither a title nor a number."""
    worded = matching(table, column, r"\D+") & ~matching(table, column, MISSING)
    return not matching(table, column, r".*\d.*").any() and bool(
        worded.any() or not table.names[column]
    )
