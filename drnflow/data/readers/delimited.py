"""Split text with commas, semicolons, tabs or bars between its cells into a Table."""

import csv
import io
import re
from contextlib import suppress
from itertools import islice

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv
import webencodings

from drnflow.data.readers.numbers import COMMON_MISSING
from drnflow.data.readers.table import (
    PADDING,
    TOP_ROWS,
    HeaderFinder,
    Table,
    check_cells,
    padded,
    with_header,
)
from drnflow.errors import InputError

_WIDE = 20  # columns
_SURE_DECIMAL = re.compile(r"-?\d+\.(\d\d?|\d{4,})")


def decode(origin: str, data: bytes, encoding: str) -> str:
    """The text of a file, by its byte-order mark or else by `encoding`."""
    choices = "such as windows-1252 (Excel in the West), shift_jis, gbk or euc-kr"
    try:
        text, _ = webencodings.decode(data, encoding, "strict")
    except LookupError:
        raise InputError(f"--encoding {encoding} is unknown. Give a name {choices}.") from None
    except UnicodeDecodeError as error:
        raise InputError(
            f"{origin}: byte {error.start + 1:,} is not {error.encoding.upper()} text. Give "
            f'--encoding with the name of its encoding, {choices}, or save it as "CSV UTF-8".'
        ) from error
    return text.replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text


def split_text(origin: str, text: str, find_header: HeaderFinder) -> Table:
    stream = io.BytesIO(text.encode())
    lines = [line.decode() for line in islice(stream, TOP_ROWS)]
    # Commas count for less, since titles and decimals hold them too.
    weights = {"\t": 1.0, ";": 1.0, "|": 1.0, ",": 0.8}
    separator = max(weights, key=lambda mark: weights[mark] * sum(mark in line for line in lines))

    def split(line: str) -> list[str]:
        cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True))
        return [cell.strip(PADDING) for cell in cells]

    top = [split(line) for line in lines]
    header, start = find_header(origin, top)
    width = max(len(top[row]) for row in header or range(len(top)))
    length = text.count("\n") + (not text.endswith("\n")) - start
    check_cells(origin, length, width)
    if length == 0:
        return with_header(origin, top, header, pd.DataFrame())

    stream.seek(len("".join(lines[:start]).encode()))
    data = stream.getbuffer()[stream.tell() :]
    body, uneven_lines = _split_numbers(data, separator, width, top[start:]) or _split_body(
        data, separator, [pa.large_string()] * width
    )
    if len(body) + len(uneven_lines) < length and text.count('"') % 2:
        raise InputError(f'{origin}: a quote (") is never closed, and hides the rows after it.')
    uneven = {start + number: split(line) for number, line in uneven_lines.items()}
    numbers = np.arange(len(body) + len(uneven)) + start + 1
    body.index = pd.Index(numbers[~np.isin(numbers, list(uneven))])
    if uneven:
        rows = [padded(cells, width) for cells in uneven.values()]
        body = pd.concat([body, pd.DataFrame(rows, list(uneven), dtype="str")]).sort_index()

    table = with_header(origin, top[:start], header, body)
    table.point_is_decimal = separator == ","
    table.misfits = {
        number: len(cells)
        for number, cells in uneven.items()
        if any(cells[width:]) or any(table.header[-1][len(cells) :])
    }
    return table


def _split_numbers(
    data: memoryview, separator: str, width: int, top: list[list[str]]
) -> tuple[pd.DataFrame, dict[int, str]] | None:
    """The quick way, for a tidy file: columns that start with decimals or gaps become floats."""
    first = padded(top[0] if top else [], width)
    if not any(map(_SURE_DECIMAL.fullmatch, first)) or any("," in "".join(row) for row in top):
        return None
    # Whole numbers stay text, since they may be dates, or tickers such as 0005. So may a gap in
    # a narrow table.
    gaps = COMMON_MISSING if width > _WIDE else []
    numeric = [cell in gaps or re.fullmatch(r"-?\d+\.\d+", cell) for cell in first]
    with suppress(pa.ArrowInvalid):
        types = [pa.float64() if found else pa.large_string() for found in numeric]
        body, uneven = _split_body(data, separator, types)
        if not uneven:
            return body, uneven
    return None


def _split_body(
    data: memoryview, separator: str, types: list[pa.DataType]
) -> tuple[pd.DataFrame, dict[int, str]]:
    """The rows that have a cell for each type, and the other lines by their number."""
    width = len(types)
    uneven: dict[int, str] = {}

    def keep_aside(row: pyarrow.csv.InvalidRow) -> str:
        uneven[row.number] = row.text
        return "skip"

    names = [str(position) for position in range(width)]
    cells = pyarrow.csv.read_csv(
        pa.BufferReader(data),
        # Arrow numbers rows only on one thread, and splits a wide file fastest in one block.
        pyarrow.csv.ReadOptions(column_names=names, use_threads=False, block_size=len(data) + 1),
        pyarrow.csv.ParseOptions(
            delimiter=separator, ignore_empty_lines=False, invalid_row_handler=keep_aside
        ),
        pyarrow.csv.ConvertOptions(
            column_types=dict(zip(names, types, strict=True)),
            null_values=COMMON_MISSING,
            check_utf8=False,
        ),
    )
    return cells.to_pandas(use_threads=False).set_axis(pd.RangeIndex(width), axis=1), uneven
