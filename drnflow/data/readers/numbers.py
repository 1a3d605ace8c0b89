"""Read all of a table's prices in one number format."""

import re

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from drnflow.data.readers.names import listed
from drnflow.data.readers.table import PADDING, Table
from drnflow.data.readers.table import DecimalMark as DecimalMark
from drnflow.errors import InputError

Prices = NDArray[np.float64]

MISSING = r"(?i)^(?:|[-\x2e?–—]+|n[./]?a\.?|na[nt]|null|none|<na>|#n/a.*|#[a-z/0]+[!?])$"  # noqa: RUF001
COMMON_MISSING = ["", "null", "NA", "#N/A", "-"]
_CURRENCY = r"(?:[A-Z]{0,2}[$£€¥￥₹₩円]|USD|EUR|GB[PXp]|JPY|CHF|CAD|AUD|HKD|SEK|NOK|DKK|kr|p)"
_SPACE = " '\u2019\u00a0\u202f"


def _number(decimal: str, thousands: str) -> str:
    group = f"[{thousands}{_SPACE}]"
    whole = rf"(?:\d+|[1-9]\d{{0,2}}(?:{group}\d{{2,3}})*{group}\d{{3}})"
    return rf"^[+-]?(?:{whole}(?:[{decimal}]\d*)?|[{decimal}]\d+)(?:[eE][+-]?\d+)?$"


_FORMATS = {"point": _number(".", ","), "comma": _number(",", ".")}
_COMMA_NOTE = "read the prices with a decimal comma"
_PROBE = 1000  # cells that are tried first, since Arrow is slow to fail on millions


def looks_like_number(cell: str) -> bool:
    bare = re.sub(_CURRENCY, "", cell).strip(PADDING + "%")
    return any(re.match(pattern, bare) for pattern in _FORMATS.values())


def is_missing(cell: str) -> bool:
    return bool(re.match(MISSING, cell))


def parse_prices(table: Table, columns: list[int], decimal: DecimalMark | None) -> Prices:
    """The columns as an array of (rows, columns), with NaN where a price is marked as missing."""
    kinds = [dtype.kind for dtype in table.body.dtypes]
    written = [column for column in columns if kinds[column] not in "fiu"]
    stored = [column for column in columns if kinds[column] in "fiu"]
    if stored and table.decimal == "comma":
        table.notes.append(_COMMA_NOTE)
    parts = [_from_text(table, written, table.decimal or decimal)] if written else []
    if stored:
        parts.append(table.body.take(stored, axis=1).to_numpy(np.float64, na_value=np.nan))
    prices = parts[0]
    if written and stored:
        prices = np.hstack(parts)[:, pd.Index(written + stored).get_indexer(pd.Index(columns))]
    if (infinite := np.isinf(prices)).any():
        rows = table.body.index[infinite.any(axis=1)]
        table.set_aside("infinite values", [f"row {row}" for row in rows])
        prices = np.where(infinite, np.nan, prices)
    return prices


def _from_text(table: Table, columns: list[int], decimal: DecimalMark | None) -> Prices:
    text = pa.chunked_array([table.raw_text(column) for column in columns])
    numbers = _plain_numbers(table, text)
    if numbers is None:
        numbers = _formatted_numbers(table, columns, pc.utf8_trim(text, PADDING), decimal)
    return numbers.to_numpy().reshape(len(columns), -1).T


def _plain_numbers(table: Table, text: pa.ChunkedArray) -> pa.ChunkedArray | None:
    """The quick way: the numbers, if they have no marks but a sure decimal one."""
    probe = text[-_PROBE:]

    def is_decimal(mark: str) -> bool:
        return pc.any(pc.match_substring_regex(probe, rf"[{mark}](?:\d\d?|\d{{4,}})$")).as_py()

    comma = table.decimal == "comma" or not (table.point_is_decimal or is_decimal("."))
    if comma and (not is_decimal(",") or pc.any(pc.match_substring(text, ".")).as_py()):
        return None
    try:
        for cells in (probe, text):
            present = pc.if_else(pc.is_in(cells, pa.array(COMMON_MISSING)), None, cells)
            pointed = pc.replace_substring(present, ",", ".") if comma else present
            numbers = pc.cast(pointed, pa.float64())
    except pa.ArrowInvalid:
        return None
    if comma:
        table.notes.append(_COMMA_NOTE)
    return numbers


def _formatted_numbers(
    table: Table, columns: list[int], text: pa.ChunkedArray, decimal: DecimalMark | None
) -> pa.ChunkedArray:
    def error(flags: pa.ChunkedArray, problem: str) -> InputError:
        at = pc.index(flags, True).as_py()
        column, row = divmod(at, len(table.body))
        return table.error(f"{text[at].as_py()[:80]!r} {problem}", row, columns[column])

    bare = pc.if_else(pc.match_substring_regex(text, MISSING), None, text)
    if faults := pc.unique(text.filter(pc.ends_with(text, "!"))).to_pylist():
        table.notes.append(f"read the spreadsheet errors {listed(faults)} as missing prices")
    if pc.any(pc.match_substring_regex(bare, r"[^-\d., ]")).as_py():
        bare = pc.utf8_normalize(bare, "NFKC")
        bare = pc.replace_substring_regex(bare, "(?i)^[+-]?(inf(inity)?|∞)$", "1e999")
        marks = pc.extract_regex(bare, f"(?P<mark>{_CURRENCY})").drop_null()
        if found := sorted(pc.unique(pc.struct_field(marks, "mark")).to_pylist()):
            table.notes.append(f"left off the currency marks {listed(found)}, converting nothing")
        bare = pc.utf8_trim(pc.replace_substring_regex(bare, _CURRENCY, ""), PADDING)
        bare = pc.replace_substring(bare, "\u2212", "-")
    fits = {mark: pc.match_substring_regex(bare, pattern) for mark, pattern in _FORMATS.items()}
    readings = {
        mark: _as_floats(bare, mark) for mark in fits if pc.all(fits[mark], min_count=0).as_py()
    }
    if not readings:
        misfits = pc.invert(max(fits.values(), key=lambda flags: pc.sum(flags).as_py()))
        if pc.all(pc.ends_with(text.filter(misfits), "%")).as_py():
            raise error(misfits, "looks like a return. Give closing prices.")
        raise error(
            misfits,
            "is not a number, or not in the form of the others. Correct it, or leave it empty.",
        )
    mark = next(iter(readings))
    if len(readings) == 2 and pc.any(differs := pc.not_equal(*readings.values())).as_py():
        if (
            table.point_is_decimal
            and not table.decimal
            and not pc.any(pc.match_substring(bare, ",")).as_py()
        ):
            return readings["point"]
        if decimal is None:
            raise error(
                differs,
                "could have a decimal mark or a thousands mark, and no other price tells which. "
                "Give --decimal point or --decimal comma.",
            )
        mark = decimal
    if mark == "comma":
        table.notes.append(_COMMA_NOTE)
    return readings[mark]


def _as_floats(text: pa.ChunkedArray, mark: str) -> pa.ChunkedArray:
    thousands = "," if mark == "point" else "."
    digits = pc.replace_substring_regex(text, f"[{thousands}{_SPACE}]", "")
    return pc.cast(pc.replace_substring(digits, ",", "."), pa.float64())
