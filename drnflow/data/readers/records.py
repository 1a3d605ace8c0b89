"""A table with a row for each thing that happened to a ticker on a date."""

import numpy as np
import pandas as pd

from drnflow.data.readers import names
from drnflow.data.readers.dates import dated_rows, take_dates
from drnflow.data.readers.formats import Source, load_table
from drnflow.data.readers.headers import titled_row
from drnflow.data.readers.hints import Hints
from drnflow.data.readers.table import Column, NoTableError, Rows, Table


def read_records(
    source: Source,
    hints: Hints,
    required: dict[str, str],
    optional: tuple[str, ...] = (),
    undated: str = "",
) -> tuple[Table, dict[str, Column], pd.DataFrame]:
    """The table, the column of each role, and the cells by role. A header alone is no fault.

    `required` has "ticker", "date" and any other role, each with its best kind in words.toml.
    A row whose date matches the pattern `undated` is set aside.
    """
    kinds = required | {role: role for role in optional}

    def find_header(origin: str, top: Rows, hints: Hints) -> tuple[list[int], int]:
        if (row := titled_row(top, hints, tuple(kinds), least=1)) is None:
            problem = "found no header" if any(map(any, top)) else "it is empty"
            raise NoTableError(f"{origin}: {problem}. Give a header of {', '.join(kinds)}.")
        return [row], row + 1

    table, at = load_table(source, find_header, hints), dict[str, Column]()
    for role, kind in kinds.items():
        found = [each for each in names.best(table.titles, kind, role) if each not in at.values()]
        at[role] = table.column(role, found[:1] if role == "ticker" else found)
        if at[role] is None and role in required:
            raise table.refusal(f"found no column for the {role}", role)
    table.set_aside_columns(list(at.values()))
    sparse = np.sum([~table.matching(at[role], "") for role in required], 0) <= len(required) / 2
    symbol = table.matching(at["ticker"], r"[A-Z\d][A-Z\d.^=&/-]*")
    table.drop_remarks(sparse & ~symbol & ~dated_rows(table, at["date"]))
    if undated:
        table.drop_rows("rows with no date yet", table.matching(at["date"], undated))
    for role in required:
        table.refuse_empty(at[role])
    take_dates(table, at["date"])
    rows = pd.DataFrame({role: table.text(column).to_pandas() for role, column in at.items()})
    rows = rows.assign(ticker=table.tickers(at["ticker"]), date=table.days)
    return table, at, rows.astype({"ticker": "str", "date": "M8[ns]"})
