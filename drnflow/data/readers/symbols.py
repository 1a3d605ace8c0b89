"""The user's own table from the codes in their files to the tickers of the prices."""

from collections.abc import Mapping
from typing import Unpack

import pandas as pd

from drnflow.data.readers import names
from drnflow.data.readers.formats import Source, load_table
from drnflow.data.readers.hints import Hints, Options
from drnflow.data.readers.table import NoTableError, Rows

_LAYOUT = "Give two columns: the code in your files, and then the ticker in the prices."


def read_symbols(source: Source | Mapping[str, str], **options: Unpack[Options]) -> dict[str, str]:
    """Tickers by code, from two columns in that order. A header may be left out.

    >>> read_symbols(pd.DataFrame({"ISIN": ["GB0007980591"], "ticker": ["bp.l"]}))
    {'GB0007980591': 'BP.L'}
    """
    if isinstance(source, Mapping | pd.Series):
        source = pd.DataFrame(list(source.items()), columns=["code", "ticker"])
    table = load_table(source, _find_header, Hints(**options))
    table.drop_remarks(table.matching(0, "") & table.matching(table.columns[-1], ""))
    if table.body.empty:
        return {}
    columns = [column for column in table.columns if not table.is_empty(column)]
    # Headers such as Ticker and ISIN say which is which, in any order and among other columns.
    known = names.ranked(columns, table.titles, "ticker")
    ranks = [names.rank(table.titles[column], "ticker") for column in known]
    if len(known) >= 2 and ranks[0] == 0 and ranks[1] != 0:
        ticker_column, code_column = known[:2]
        columns = [code_column, ticker_column]
    if len(columns) != 2:
        raise table.error(f"it has {len(columns)} filled columns. {_LAYOUT}")
    for column in columns:
        table.refuse_empty(column)
    pairs = pd.DataFrame({"code": table.tickers(columns[0]), "ticker": table.tickers(columns[1])})
    conflicting = pairs.duplicated("code") & ~pairs.duplicated()
    table.refuse_rows(conflicting, columns[0], "the code has another ticker above. Keep one.")
    return dict(zip(pairs["code"], pairs["ticker"], strict=True))


def _find_header(origin: str, top: Rows, hints: Hints) -> tuple[list[int], int]:
    """The first row of two cells, which is the header or else the first pair.

    A header that is not known as one does no harm: it maps a code that no file has.
    """
    for row, cells in enumerate(top):
        if sum(map(bool, cells)) > 1:
            titles = [cell for cell in cells if names.means(cell, "ticker")]
            is_header = any(not names.is_short_symbol(title) for title in titles)
            return ([row], row + 1) if is_header else ([], row)
    raise NoTableError(f"{origin}: found no row of two cells. {_LAYOUT}")
