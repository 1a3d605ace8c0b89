"""What the user knows of single prices, from a file or a DataFrame."""

import math
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa

from drnflow import limits
from drnflow.data.readers import names
from drnflow.data.readers.dates import DateOrder, looks_like_date, parse_dates
from drnflow.data.readers.formats import load_table
from drnflow.data.readers.table import TOP_ROWS, DecimalMark, Table, check_limit
from drnflow.errors import InputError

_TITLES = {
    "market": (r"markets?|index",),
    "ticker": names.TICKERS,
    "date": names.DATES,
    "verdict": (r"verdicts?|corrections?",),
}
_HEADER = "Give a header of market, ticker, date, verdict."
_WORDS = {"real": r"real( move)?", "bad_price": r"bad( ?(price|print))?"}
_NUMBER = r"\d*[.,]?\d+"
# A spreadsheet takes 3:2 for a time, and saves it as 03:02:00.
_RATIO = rf"(?P<new>{_NUMBER}) ?(?:x|(?::|/|for|to) ?(?P<old>{_NUMBER})(?::00(?: am)?)?)?"


class _NoRows(Exception):
    """A header alone, which is a list without corrections."""


def read_corrections(
    source: Path | pd.DataFrame,
    *,
    date_order: DateOrder | None = None,
    decimal: DecimalMark | None = None,
    encoding: str = "utf-8",
) -> pd.DataFrame:
    """The columns market, ticker, date, verdict (real, bad_price or split) and a split's ratio.

    `source` has the columns market, ticker, date and verdict, where a split is written as new
    shares for old ones. `date_order`, `decimal` and `encoding` are as for prices. What was set
    aside or decided on the way is listed in the frame's `attrs["notes"]`.

    >>> row = {"market": "dow30", "ticker": "aaa", "date": "2024-01-16", "verdict": "3-for-2"}
    >>> read_corrections(pd.DataFrame([row]))[["ticker", "verdict", "ratio"]].to_numpy().tolist()
    [['AAA', 'split', 1.5]]
    """
    try:
        table = load_table(source, _find_header, encoding)
    except _NoRows:
        return _frame([], None)
    check_limit(table.origin, len(table.body), limits.MAX_DAYS, "rows")
    columns = _columns(table)
    cells = _filled_rows(table, columns)
    if not cells:
        return _frame([], table)

    def date_error(problem: str, row: int) -> InputError:
        return table.error(problem, row, columns[2])

    days = parse_dates(pa.array([row[2] for row in cells]), date_order, date_error, table.notes)
    verdicts: dict[tuple[str, str, object], tuple[str, float]] = {}
    for row, ((market, ticker, _, text), day) in enumerate(zip(cells, days, strict=True)):
        try:
            verdict = _verdict(text, decimal)
        except ValueError as problem:
            raise table.error(f"{text!r} {problem}", row, columns[3]) from None
        if not pd.Timestamp.min < pd.Timestamp(day) < pd.Timestamp.max:
            raise date_error(f"{day} is out of range. Correct the year.", row)
        if verdicts.setdefault((market, names.ticker_of(ticker), day), verdict) != verdict:
            raise table.error(f"{ticker} has another verdict for {day} above. Keep one.", row)
    return _frame([(*place, *verdict) for place, verdict in verdicts.items()], table)


def _frame(rows: list[tuple[object, ...]], table: Table | None) -> pd.DataFrame:
    frame = pd.DataFrame(rows, columns=[*_TITLES, "ratio"])
    frame = frame.astype({"date": "datetime64[ns]", "ratio": float})
    frame.attrs["notes"] = table.signed_notes() if table else []
    return frame


def _find_header(origin: str, top: list[list[str]]) -> tuple[list[int], int]:
    counts = [sum(bool(names.best(cells, kind)) for kind in _TITLES.values()) for cells in top]
    if max(counts, default=0) < 2:
        raise InputError(f"{origin}: found no header. {_HEADER}")
    header = counts.index(max(counts))
    if header == len(top) - 1 and len(top) < TOP_ROWS:
        raise _NoRows
    return [header], header + 1


def _columns(table: Table) -> list[int]:
    columns = []
    for title, patterns in _TITLES.items():
        found = names.best(table.names, patterns)
        if len(found) != 1:
            raise table.error(f"found {len(found) or 'no'} columns for the {title}. {_HEADER}")
        columns += found
    return columns


def _filled_rows(table: Table, columns: list[int]) -> list[list[str]]:
    """The four cells of each correction. Blank rows and remarks leave the table."""
    rows = table.cells(table.body)
    is_correction = [
        not "".join(cells).startswith("#")
        and cells not in table.header
        and (
            sum(bool(cells[column]) for column in columns) > 2
            or re.fullmatch("|".join(_WORDS.values()), cells[columns[3]].casefold()) is not None
            or any(looks_like_date(cell, named=at == columns[2]) for at, cell in enumerate(cells))
        )
        for cells in rows
    ]
    table.drop_rows("for holding no correction", ~np.array(is_correction))
    chosen = [[cells[column] for column in columns] for cells in table.cells(table.body)]
    for row, (number, cells) in enumerate(zip(table.body.index, chosen, strict=True)):
        if table.misfits.get(number, 0) > len(table.names):
            raise table.misfit_error(number)
        if "" in cells:
            column = columns[cells.index("")]
            raise table.error("the cell is empty. Fill it in, or remove the row.", row, column)
    return chosen


def _verdict(text: str, decimal: str | None) -> tuple[str, float]:
    """The verdict and its ratio, which is 1 unless it is a split."""
    plain = re.sub(r"(?<=.)[\s_\u2013-]+", " ", text.casefold())
    for verdict, pattern in _WORDS.items():
        if re.fullmatch(pattern, plain):
            return verdict, 1.0
    found = re.fullmatch(_RATIO, re.sub(r"reverse|stock|split:?|[()]", "", plain).strip(" '"))
    new, old = (_number(part, decimal) for part in found.groups("1")) if found else (0.0, 0.0)
    if not 0 < new < math.inf or not 0 < old < math.inf or new == old:
        raise ValueError(
            "is no verdict. Write real, bad_price, or a split's new shares for old ones, "
            "such as 2, 3:2 or 1-for-10."
        )
    return "split", min(new / old, old / new) if "reverse" in plain else new / old


def _number(text: str, decimal: str | None) -> float:
    if grouped := re.fullmatch(r"[1-9]\d{0,2}([.,])\d{3}", text):
        if decimal is None:
            raise ValueError("reads two ways. Give --decimal point or --decimal comma.")
        if grouped[1] != {"point": ".", "comma": ","}[decimal]:
            return float(text.replace(grouped[1], ""))
    return float(text.replace(",", "."))
