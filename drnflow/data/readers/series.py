"""Dated numbers that are no closes: features and exchange rates, in any shape that prices have."""

import re
from pathlib import Path

import pandas as pd

from drnflow.data.readers.closes import read_with_hints
from drnflow.data.readers.dates import DateOrder
from drnflow.data.readers.hints import Hints
from drnflow.data.readers.names import listed
from drnflow.data.readers.numbers import DecimalMark
from drnflow.errors import InputError

_PAIR = re.compile(r"([A-Z]{3})[-/._ ]?([A-Z]{3})(?:=X?| CURNCY)?")


def read_feature(
    source: Path | str | pd.DataFrame | pd.Series,
    *,
    date_order: DateOrder | None = None,
    decimal: DecimalMark | None = None,
    encoding: str = "utf-8",
) -> pd.Series | pd.DataFrame:
    """By date: a Series if there is one column of values, and otherwise a column a ticker."""
    frame = source.to_frame("value") if isinstance(source, pd.Series) else source
    hints = Hints(date_order, decimal, encoding=encoding, expects_prices=False)
    reading = read_with_hints(frame, hints)
    values = reading.closes.iloc[:, 0] if reading.closes.shape[1] == 1 else reading.closes
    values.attrs["notes"] = reading.notes
    return values


def read_rates(
    source: Path | str | pd.DataFrame | pd.Series,
    *,
    date_order: DateOrder | None = None,
    decimal: DecimalMark | None = None,
    encoding: str = "utf-8",
) -> pd.DataFrame:
    """By date, a column a pair of currencies: GBPUSD holds the dollars that a pound buys."""
    frame = source.to_frame() if isinstance(source, pd.Series) else source
    hints = Hints(date_order, decimal, encoding=encoding, expects_prices=False)
    reading = read_with_hints(frame, hints)
    pairs = {title: _PAIR.fullmatch(title.upper()) for title in reading.closes.columns}
    if unknown := [title for title, pair in pairs.items() if not pair]:
        raise InputError(f"{listed(unknown)} is no pair of currencies, such as GBPUSD.")
    rates = reading.closes.set_axis(["".join(p.groups()) for p in pairs.values() if p], axis=1)
    rates.attrs["notes"] = reading.notes
    return rates
