"""Split text with commas, semicolons, tabs or bars between its cells into a Table."""

import csv
import io
import re
from collections.abc import Callable
from itertools import islice, repeat

import pandas as pd
import pyarrow as pa
import pyarrow.csv
import webencodings

from drnflow.data.readers.hints import DecimalMark, Hints
from drnflow.data.readers.numbers import COMMON_MISSING
from drnflow.data.readers.table import PADDING, TOP_ROWS, Rows, Table, check_cells, shown_rows
from drnflow.errors import InputError, option

# Given a file's name and top rows, finds the header's rows and the body's first, or raises.
HeaderFinder = Callable[[str, Rows, Hints], tuple[list[int], int]]

# In a table of more columns than this, one that begins empty is taken for a stock that lists later.
_WIDE = 20
# 1.5, 1,25 or 1.2345: without three digits after it, the mark cannot be grouping thousands.
_SURE_DECIMAL = re.compile(r"-?\d+([.,])(?:\d\d?|\d{4,})")


def split_text(data: bytes, find_header: HeaderFinder, hints: Hints, *, origin: str) -> Table:
    """The table in `data`, under the header that `find_header` finds among its top rows."""
    if hints.encoding != "utf-8" or not data.isascii():  # ASCII is UTF-8 as it stands
        data = _decoded(origin, data, hints.encoding or "utf-8").encode()
    if b"\r" in data:
        data = data.replace(b"\r\n", b"\n").replace(b"\r", b"\n")

    top_lines = list(islice(io.BytesIO(data), TOP_ROWS))
    separator = _separator(top_lines)
    top = [_split(line.decode(), separator) for line in top_lines]
    header, start = find_header(origin, top, hints)
    width = max(len(top[row]) for row in header or range(len(top)))
    line_count = data.count(b"\n") + (not data.endswith(b"\n"))
    body_length = line_count - start
    check_cells(origin, body_length, width)

    below = memoryview(data)[sum(map(len, top_lines[:start])) :]
    first_rows = [_padded(cells, width) for cells in top[start:]]
    mark = _sure_decimal_mark(first_rows[0]) if first_rows else None
    body = _read_with_floats(below, first_rows, separator=separator, mark=mark) if mark else None
    uneven: dict[int, list[str]] = {}
    if body is None:
        mark = None
        body, uneven = _read_as_text(below, separator, width)
    if len(body) < body_length and data.count(b'"') % 2:
        raise InputError(f'{origin}: a quote (") is never closed, and hides the rows after it.')
    body.index = pd.RangeIndex(start + 1, start + len(body) + 1)

    table = table_with_header(body, hints, above=top[:start], header=header, origin=origin)
    table.point_is_decimal = separator == ","
    table.decimal = mark
    for row, cells in uneven.items():
        overflows, lacks_titled_cells = any(cells[width:]), any(table.header[-1][len(cells) :])
        if overflows or lacks_titled_cells:
            table.uneven_rows[body.index[row]] = len(cells)
    return table


def _separator(lines: list[bytes]) -> str:
    """The mark that most lines have. Commas count for less: captions and decimals hold them too."""
    weights = {"\t": 1.0, ";": 1.0, "|": 1.0, ",": 0.8}
    return max(weights, key=lambda mark: weights[mark] * sum(ord(mark) in line for line in lines))


def _split(line: str, separator: str) -> list[str]:
    cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True))
    return list(map(str.strip, cells, repeat(PADDING)))


def _sure_decimal_mark(cells: list[str]) -> DecimalMark | None:
    """The one mark that these cells have where it cannot be grouping thousands, if any."""
    marks = {found[1] for found in map(_SURE_DECIMAL.fullmatch, cells) if found}
    if len(marks) != 1:
        return None
    return "point" if marks == {"."} else "comma"


def table_with_header(
    body: pd.DataFrame, hints: Hints, *, above: Rows, header: list[int], origin: str
) -> Table:
    """A table from a body and the rows `above` it, of which those at `header` name the columns."""
    width = body.shape[1]
    levels = [_padded(above[row], width) for row in header] or [[""] * width]
    if len(levels) > 1 and sum(map(bool, levels[-1])) == 1:  # pandas names its index in this row
        *levels, index = levels
        levels = [[name or old for name, old in zip(index, row, strict=True)] for row in levels]
    table = Table(origin, levels, body, hints=hints)
    captions = {row + 1: cells for row, cells in enumerate(above) if row not in header}
    table.set_aside("above the table", shown_rows(captions))
    return table


def _padded(cells: list[str], width: int) -> list[str]:
    return (cells + [""] * width)[:width]


def _decoded(origin: str, data: bytes, encoding: str) -> str:
    choices = "such as windows-1252 (Excel in the West), shift_jis, gbk or euc-kr"
    try:
        # A browser's name, such as shift_jis, means what Windows writes. Python's names serve too.
        if webencodings.lookup(encoding) is None:
            return data.decode(encoding).removeprefix("\ufeff")
        return webencodings.decode(data, encoding, "strict")[0]
    except LookupError:
        raise InputError(
            f"{option('encoding', encoding)} is unknown. Give a name {choices}."
        ) from None
    except UnicodeDecodeError as error:
        raise InputError(
            f"{origin}: byte {error.start + 1:,} is not {error.encoding.upper()} text. Give "
            f'{option("encoding")} with its name, {choices}, or save it as "CSV UTF-8".'
        ) from error


def _read_with_floats(
    data: memoryview, first_rows: Rows, *, separator: str, mark: DecimalMark
) -> pd.DataFrame | None:
    """The quick way: columns of decimals are read as floats. None if a cell or a row misfits."""
    point = "." if mark == "point" else ","
    is_decimal = re.compile(rf"-?\d+[{point}]\d+").fullmatch
    is_wide = len(first_rows[0]) > _WIDE
    types = []
    for cells in zip(*first_rows, strict=True):
        # Whole numbers stay text, since they may be dates, or tickers such as 0005.
        is_float = any(map(is_decimal, cells)) or (is_wide and set(cells) <= set(COMMON_MISSING))
        types.append(pa.float64() if is_float else pa.large_string())
    rules = pyarrow.csv.ParseOptions(delimiter=separator, ignore_empty_lines=False)
    try:
        return _read(data, types, rules, point=point)
    except pa.ArrowInvalid:
        return None


def _read_as_text(
    data: memoryview, separator: str, width: int
) -> tuple[pd.DataFrame, dict[int, list[str]]]:
    """All rows, cut or padded to `width`, and by position the cells of those that needed it."""
    if not data:
        return pd.DataFrame(columns=range(width)), {}
    uneven_lines: dict[int, str] = {}

    def keep_aside(row: pyarrow.csv.InvalidRow) -> str:
        uneven_lines[row.number - 1] = row.text
        return "skip"

    rules = pyarrow.csv.ParseOptions(
        delimiter=separator, ignore_empty_lines=False, invalid_row_handler=keep_aside
    )
    even = _read(data, [pa.large_string()] * width, rules)
    if not uneven_lines:
        return even, {}
    uneven = {row: _split(line, separator) for row, line in uneven_lines.items()}
    even.index = pd.RangeIndex(len(even) + len(uneven)).drop(list(uneven))
    padded = [_padded(cells, width) for cells in uneven.values()]
    body = pd.concat([even, pd.DataFrame(padded, list(uneven), dtype="str")])
    return body.sort_index(), uneven


def _read(
    data: memoryview, types: list[pa.DataType], rules: pyarrow.csv.ParseOptions, point: str = "."
) -> pd.DataFrame:
    names = [str(position) for position in range(len(types))]
    # Arrow numbers rows only on one thread, and each block costs it time for every column.
    threads = rules.invalid_row_handler is None
    block_count = min(pa.cpu_count(), 4) if threads else 1
    block_size = max(len(data) // block_count + 1, 1 << 20)
    cells = pyarrow.csv.read_csv(
        pa.BufferReader(data),
        read_options=pyarrow.csv.ReadOptions(
            column_names=names, use_threads=threads, block_size=block_size
        ),
        parse_options=rules,
        convert_options=pyarrow.csv.ConvertOptions(
            column_types=dict(zip(names, types, strict=True)),
            null_values=COMMON_MISSING,
            decimal_point=point,
            check_utf8=False,
        ),
    )
    return cells.to_pandas(use_threads=False).set_axis(pd.RangeIndex(len(types)), axis=1)
