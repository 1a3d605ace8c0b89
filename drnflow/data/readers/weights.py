"""A portfolio's weights, from a file or a DataFrame."""

from pathlib import Path

import numpy as np
import pandas as pd

from drnflow.data.readers import names
from drnflow.data.readers.dates import DateOrder, parse_dates
from drnflow.data.readers.formats import load_table
from drnflow.data.readers.numbers import DecimalMark, parse_prices
from drnflow.errors import InputError

_WEIGHTS = (r"weights?",)
_NO_HEADER = "found no columns of tickers and weights. Give a header of ticker, weight."


def read_weights(
    source: Path | pd.DataFrame,
    *,
    date_order: DateOrder | None = None,
    decimal: DecimalMark | None = None,
    encoding: str = "utf-8",
) -> pd.DataFrame:
    """The columns `ticker`, `weight` and `date`, which is NaT throughout for an undated book."""
    table = load_table(source, _find_header, encoding)
    ticker, weight, date = (
        names.best(table.names, kind) for kind in (names.TICKERS, _WEIGHTS, names.DATES)
    )
    if not (ticker and weight):
        raise table.error(_NO_HEADER)
    weights = parse_prices(table, weight[:1], decimal)[:, 0]
    if np.isnan(weights).any():
        raise table.error("the weight is empty. Fill it in.", int(np.isnan(weights).argmax()))
    days = np.full(len(weights), "NaT", "datetime64[D]")
    if date:
        days = parse_dates(
            table.text(date[0]),
            date_order,
            lambda problem, row: table.error(problem, row, date[0]),
            table.notes,
        )
    tickers = [names.ticker_of(cell) for cell in table.text(ticker[0]).to_pylist()]
    book = pd.DataFrame({"ticker": tickers, "weight": weights, "date": days.astype("M8[ns]")})
    book.attrs["notes"] = [f"{Path(table.origin).name}: {note}" for note in table.notes]
    return book


def _find_header(origin: str, top: list[list[str]]) -> tuple[list[int], int]:
    for row, cells in enumerate(top):
        if names.best(cells, names.TICKERS) and names.best(cells, _WEIGHTS):
            return [row], row + 1
    raise InputError(f"{origin}: {_NO_HEADER}")
