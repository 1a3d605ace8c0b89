"""The date of each row of a table of prices."""

import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from drnflow.data.readers.dates import NUMBERED_DATE, WRITTEN_DATE, Days, iso_days, parse_dates
from drnflow.data.readers.hints import Hints
from drnflow.data.readers.numbers import looks_like_number
from drnflow.data.readers.table import Table
from drnflow.errors import InputError

_EARLIEST, _LATEST = np.datetime64("1800-01-01"), np.datetime64("2200-01-01")


def take_dates(table: Table, column: int, hints: Hints) -> Days:
    """Each row's date. Rows that hold no date leave the table."""
    cells = table.body[column]
    naive = isinstance(cells.dtype, np.dtype) and cells.dtype.kind == "M"
    days = iso_days(pa.array(cells)) if naive else None
    if days is None:
        days = _from_text(table, column, hints)
    if misfits := [number for number in table.misfits if number in table.body.index]:
        raise table.misfit_error(misfits[0])
    if (outside := (days < _EARLIEST) | (days >= _LATEST)).any():
        row = int(outside.argmax())
        raise table.error(f"{days[row]} is no trading day. Correct the year.", row, column)
    return days


def _from_text(table: Table, column: int, hints: Hints) -> Days:
    encoded = table.text(column).dictionary_encode()  # a long file repeats each date many times
    text, codes = encoded.dictionary, encoded.indices.to_numpy()
    if (days := iso_days(text)) is not None:
        return days[codes]
    dated = pc.match_substring_regex(text, WRITTEN_DATE).to_numpy(zero_copy_only=False)
    numbered = pc.match_substring_regex(text, NUMBERED_DATE).to_numpy(zero_copy_only=False)
    dated = numbered if numbered.sum() > dated.sum() else dated
    if not dated.all():
        _set_aside(table, column, dated[codes])
        text, codes = text.filter(dated), (dated.cumsum() - 1)[codes[dated[codes]]]

    def error(problem: str, at: int) -> InputError:
        return table.error(problem, int((codes == at).argmax()), column)

    return parse_dates(text, hints.date_order, error, table.notes, hints.market)[codes]


def _set_aside(table: Table, column: int, dated: NDArray[np.bool_]) -> None:
    """Remove blank rows, remarks, repeated headers and footers, but never a day's prices."""
    undated = np.flatnonzero(~dated)
    rows = table.cells(table.body.iloc[undated])
    last = np.flatnonzero(dated).max(initial=0)
    for row, cells in zip(undated.tolist(), rows, strict=True):
        footer = row > last and not re.match(r"\d", cells[column])
        if not footer and cells not in table.header and any(map(looks_like_number, cells)):
            raise table.error(
                f"{cells[column]!r} is not a date, and the row holds numbers. "
                "Write its date like the others, or remove the row.",
                row,
                column,
            )
    table.drop_rows("for having no date", ~dated)
    if table.body.empty:
        raise table.error("no row has a date. Write dates as 2024-01-31.")
