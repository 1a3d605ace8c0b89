"""A table with a row for each thing that happened to a ticker on a date."""

from functools import cache

import numpy as np
import pandas as pd

from drnflow.data.readers import names
from drnflow.data.readers.dates import dated_rows, take_dates
from drnflow.data.readers.formats import Source, load_table
from drnflow.data.readers.headers import titled_row
from drnflow.data.readers.hints import Hints
from drnflow.data.readers.table import NoTableError, Rows, Table


def read_records(
    source: Source, hints: Hints, required: tuple[str, ...], optional: tuple[str, ...] = ()
) -> tuple[Table, dict[str, int], pd.DataFrame]:
    """The table, the column of each role that it has, and those columns' cells by role.

    The ticker and the date are the first two of the `required` roles. A header alone is no fault.
    """

    def find_header(origin: str, top: Rows, hints: Hints) -> tuple[list[int], int]:
        if (row := titled_row(top, hints, required + optional, least=1)) is None:
            problem = "found no header" if any(map(any, top)) else "it is empty"
            raise NoTableError(f"{origin}: {problem}. Give a header of {', '.join(roles)}.")
        return [row], row + 1

    roles = ("ticker", "date", *required[2:], *optional)
    table, columns = load_table(source, find_header, hints), dict[str, int]()
    for role, kind in zip(roles, required + optional, strict=True):
        found = [at for at in names.best(table.titles, kind, role) if at not in columns.values()]
        if (column := table.column(role, found[:1] if role == "ticker" else found)) is not None:
            columns[role] = column
        elif kind in required:
            raise table.refusal(f"found no column for the {role}", role)
    table.set_aside_columns(list(columns.values()))
    filled = np.sum([~table.matching(at, "") for at in columns.values()], axis=0)
    symbol = table.matching(columns["ticker"], r"[A-Z\d][A-Z\d.^=&/-]*")
    table.drop_remarks(
        (filled <= len(required) // 2) & ~symbol & ~dated_rows(table, [columns["date"]])
    )
    for role in roles[: len(required)]:
        table.refuse_empty(columns[role])
    take_dates(table, columns["date"])
    rows = pd.DataFrame({role: table.text(at).to_pandas() for role, at in columns.items()})
    rows["ticker"], rows["date"] = rows["ticker"].map(cache(names.ticker_of)), table.days
    return table, columns, rows.astype({"ticker": "str", "date": "M8[ns]"})
