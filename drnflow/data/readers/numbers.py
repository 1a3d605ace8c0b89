"""Read a table's columns of numbers in one number format."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from drnflow.data.readers.table import PADDING, TOP_ROWS, Column, Table
from drnflow.distributions import Floats
from drnflow.errors import InputError, listed, option

# Nothing, dashes or points, n/a, NaN, NaT, null, or a spreadsheet's error such as #REF!
MISSING = r"(?i)^(?:|[-\x2e?–—]+|n[./]?a\.?|na[nt]|null|none|<na>|#n/a.*|#[a-z/0]+[!?])$"  # noqa: RUF001
COMMON_MISSING = ["", "null", "NA", "#N/A", "-"]  # all that the quick ways know
CURRENCY = r"(?:[A-Z]{0,2}[$£€¥￥₹₩円]|USD|EUR|GB[PXp]|JPY|CHF|CAD|AUD|HKD|SEK|NOK|DKK|kr|p)"
PERCENT = "[%\uff05]"
_NEGATIVE = r"^\( ?(.*?) ?\)$|^(.*\d) ?-$"  # (1.5) or 1.5-, as accountants write it
_SPACE = " '\u2019\u00a0\u202f"  # spaces and apostrophes, which may group thousands


def _number(decimal: str, thousands: str) -> str:
    """The pattern of a number with these marks. Groups of two digits are India's."""
    group = f"[{thousands}{_SPACE}]"
    whole = rf"(?:\d+|[1-9]\d{{0,2}}(?:{group}\d{{2,3}})*{group}\d{{3}})"
    return rf"^[+-]?(?:{whole}(?:[{decimal}]\d*)?|[{decimal}]\d+)(?:[eE][+-]?\d+)?$"


_FORMATS = {"point": _number(".", ","), "comma": _number(",", ".")}
_COMMA_NOTE = "read the numbers with a decimal comma"
_SAMPLE = 1000  # cells that are tried first, since Arrow is slow to fail on millions


def looks_like_number(cell: str) -> bool:
    return bool(_fitting_marks(cell))


def _fitting_marks(cell: str) -> list[str]:
    """The decimal marks, "point" or "comma", with which a cell is a number."""
    bare = re.sub(CURRENCY, "", cell).strip(PADDING + "%()\u2212-")
    return [mark for mark, pattern in _FORMATS.items() if re.match(pattern, bare)]


def is_missing(cell: str) -> bool:
    return bool(re.match(MISSING, cell))


def read_numbers(table: Table, columns: Sequence[Column]) -> Floats:
    """The columns as an array of (rows, columns), with NaN where a number is marked as missing."""
    numeric = table.numeric_columns()
    of_numbers = [column for column in columns if column in numeric]
    of_text = [column for column in columns if column not in numeric]
    if of_numbers and table.decimal == "comma":
        table.notes.append(_COMMA_NOTE)
    parts = []
    if of_text:
        # End to end, so that one format has to fit them all.
        text = pa.chunked_array([table.raw_text(column) for column in of_text])
        parsed = _plain_numbers(table, text) or _formatted_numbers(table, of_text, text)
        parts.append(parsed.to_numpy().reshape(len(of_text), -1).T)
    if of_numbers:
        parts.append(table.body[of_numbers].to_numpy(np.float64, na_value=np.nan))
    numbers = parts[0]
    if of_text and of_numbers:
        order = pd.Index(of_text + of_numbers).get_indexer(pd.Index(columns))
        numbers = np.hstack(parts)[:, order]
    if (infinite := np.isinf(numbers)).any():
        rows = table.body.index[infinite.any(axis=1)]
        table.set_aside("infinite values", [f"row {row}" for row in rows])
        numbers = np.where(infinite, np.nan, numbers)
    return numbers


def numbers_or_nan(table: Table, columns: Sequence[Column]) -> Floats:
    """Each column read alone and without notes, and NaN for one that is not all numbers."""
    scratch = replace(table, notes=[], currencies=set())
    values = np.full((len(table.body), len(columns)), np.nan)
    for position, column in enumerate(columns):
        if column is not None:
            with suppress(InputError):
                values[:, position] = read_numbers(scratch, [column])[:, 0]
    return values


def _plain_numbers(table: Table, text: pa.ChunkedArray) -> pa.ChunkedArray | None:
    """The quick way: the numbers if their only mark is surely a decimal one, and else None."""
    sample = text[-_SAMPLE:]

    def is_decimal(mark: str) -> bool:
        """Whether it has other than three digits after it, and so cannot group thousands."""
        return _any_match(sample, rf"[{mark}](?:\d\d?|\d{{4,}})$")

    comma = table.decimal == "comma" or not (table.point_is_decimal or is_decimal("."))
    if comma and (not is_decimal(",") or pc.any(pc.match_substring(text, ".")).as_py()):
        return None
    try:
        for cells in (sample, text):
            present = pc.if_else(pc.is_in(cells, pa.array(COMMON_MISSING)), None, cells)
            pointed = pc.replace_substring(present, ",", ".") if comma else present
            numbers = pc.cast(pointed, pa.float64())
    except pa.ArrowInvalid:
        return None
    if comma:
        table.notes.append(_COMMA_NOTE)
    return numbers


def _formatted_numbers(
    table: Table, columns: Sequence[Column], raw: pa.ChunkedArray
) -> pa.ChunkedArray:
    """The numbers, by the one decimal mark that fits them all. A misfit or a tie is refused."""
    text = pc.utf8_trim(raw, PADDING)

    def error(faulty: pa.ChunkedArray, problem: str) -> InputError:
        return table.cell_error(columns, text.filter(faulty)[0].as_py(), problem)

    bare = _bare_numbers(table, text)
    fits = {mark: pc.match_substring_regex(bare, pattern) for mark, pattern in _FORMATS.items()}
    readings = {
        mark: _as_floats(bare, mark) for mark in fits if pc.all(fits[mark], min_count=0).as_py()
    }
    if not readings:
        best_fit = max(fits.values(), key=lambda flags: pc.sum(flags).as_py())
        misfits = pc.invert(best_fit)
        if pc.all(pc.ends_with(text.filter(misfits), "%")).as_py():
            raise error(misfits, "looks like a return. Give closing prices.")
        advice = "Correct it"
        if table.hints.expects_prices:
            options = f"{option('close_column')} or {option('ticker_column')}"
            advice += f", or if this column holds no closes, give {options}"
        raise error(misfits, f"is not a number, or not in the form of the others. {advice}.")

    mark = next(iter(readings))
    if len(readings) == 2:
        differs = pc.not_equal(readings["point"], readings["comma"])
        if pc.any(differs).as_py():
            mark = _mark_shown_elsewhere(table, has_commas=_any_match(bare, ","))
    if not mark:
        raise error(
            differs,
            "could have a decimal mark or a thousands mark, and no other number tells which. "
            f"Give {option('decimal', 'point')} or {option('decimal', 'comma')}.",
        )
    if mark == "comma":
        table.notes.append(_COMMA_NOTE)
    return readings[mark]


def _bare_numbers(table: Table, text: pa.ChunkedArray) -> pa.ChunkedArray:
    """The cells without currency or percent signs, with a plain minus, and null where missing."""
    bare = pc.if_else(pc.match_substring_regex(text, MISSING), None, text)
    if faults := pc.unique(text.filter(pc.ends_with(text, "!"))).to_pylist():
        table.notes.append(f"read the spreadsheet errors {listed(faults)} as missing")
    if not table.hints.expects_prices:
        bare = pc.utf8_trim(pc.replace_substring_regex(bare, PERCENT, ""), PADDING)
        bare = pc.replace_substring_regex(bare, _NEGATIVE, r"-\1\2")
    if not _any_match(bare, r"[^-\d., ]"):
        return bare
    bare = pc.utf8_normalize(bare, "NFKC")
    bare = pc.replace_substring_regex(bare, "(?i)^[+-]?(inf(inity)?|∞)$", "1e999")  # reads as inf
    marks = pc.extract_regex(bare, f"(?P<mark>{CURRENCY})").drop_null()
    if found := sorted(pc.unique(pc.struct_field(marks, "mark")).to_pylist()):
        table.currencies.update(found)
        if table.hints.expects_prices:
            table.notes.append(f"left off the currency marks {listed(found)}, converting nothing")
        else:
            table.notes.append(f"read the currency marks {listed(found)}")
    bare = pc.utf8_trim(pc.replace_substring_regex(bare, CURRENCY, ""), PADDING)
    return pc.replace_substring(bare, "\u2212", "-")


def _any_match(text: pa.ChunkedArray, pattern: str) -> bool:
    return bool(pc.any(pc.match_substring_regex(text, pattern)).as_py())


def _mark_shown_elsewhere(table: Table, has_commas: bool) -> str:
    """The decimal mark of numbers that read both ways, or "" if nothing else in the table tells."""
    if table.point_is_decimal and not (table.decimal or has_commas):
        return "point"
    fitting = [_fitting_marks(cell) for row in table.cells(slice(TOP_ROWS)) for cell in row]
    shown = {marks[0] for marks in fitting if len(marks) == 1}
    if table.point_is_decimal and table.currencies & set("$£¥円"):
        shown.add("point")  # these currencies are not written with a decimal comma
    only_shown = shown.pop() if len(shown) == 1 else ""
    return table.decimal or table.hints.decimal or only_shown


def _as_floats(text: pa.ChunkedArray, mark: str) -> pa.ChunkedArray:
    thousands = "," if mark == "point" else "."
    digits = pc.replace_substring_regex(text, f"[{thousands}{_SPACE}]", "")
    return pc.cast(pc.replace_substring(digits, ",", "."), pa.float64())
