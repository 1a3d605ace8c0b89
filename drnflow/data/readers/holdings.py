"""What a portfolio holds, from a file or a pandas object."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np
import pandas as pd

from drnflow.data.readers.dates import DateOrder
from drnflow.data.readers.numbers import DecimalMark
from drnflow.data.readers.weights import read_weights


@dataclass(frozen=True)
class Holdings:
    """What `read_holdings` found.

    Attributes:
        rows: The columns ticker, date, amount and price, with one row for a ticker and date.
            `date` is NaT throughout for an undated portfolio. `price` is NaN unless the amounts
            are shares and the source prices them.
        unit: What an amount is: a fraction of the capital, money, or a number of shares.
        cash: By each date of `rows`: a fraction beside weights, and otherwise money.
        currency: That of the money, as the source writes it ("EUR", "$"), if it does.
        notes: What was set aside or decided on the way.
    """

    rows: pd.DataFrame
    unit: Literal["weight", "value", "shares"]
    cash: pd.Series
    currency: str | None
    notes: list[str]


def read_holdings(
    source: Path | str | pd.DataFrame | pd.Series,
    *,
    weight_column: str | None = None,
    value_column: str | None = None,
    quantity_column: str | None = None,
    date_order: DateOrder | None = None,
    decimal: DecimalMark | None = None,
    encoding: str = "utf-8",
) -> Holdings:
    """Read a portfolio. A date's rows are all that it holds from that day until the next date."""
    frame = source.to_frame() if isinstance(source, pd.Series) else source
    table = frame if isinstance(frame, pd.DataFrame) else Path(frame)
    weights = read_weights(table, date_order=date_order, decimal=decimal, encoding=encoding)
    notes = weights.attrs.pop("notes")
    rows = weights.rename(columns={"weight": "amount"}).assign(price=np.nan)
    cash = pd.Series(0.0, pd.DatetimeIndex(rows["date"].unique(), name="date").sort_values())
    return Holdings(rows[["ticker", "date", "amount", "price"]], "weight", cash, None, notes)
