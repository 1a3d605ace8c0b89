"""Find where a table of prices starts and ends, and the date of each row."""

import re
from dataclasses import replace
from itertools import compress, pairwise

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from drnflow import limits
from drnflow.data.readers import names
from drnflow.data.readers.dates import (
    NUMBERED_DATE,
    WRITTEN_DATE,
    Days,
    is_compact_date,
    iso_days,
    looks_like_date,
    parse_dates,
)
from drnflow.data.readers.hints import Hints
from drnflow.data.readers.numbers import is_missing, looks_like_number
from drnflow.data.readers.table import TOP_ROWS, NoTableError, Table, as_text, check_limit
from drnflow.errors import InputError

_NO_DATES = (
    "found no rows with a date and a price. Give a header, then a row a date (such as 2024-01-31), "
    "with commas, semicolons or tabs between the cells."
)
_EARLIEST, _LATEST = np.datetime64("1800-01-01"), np.datetime64("2200-01-01")


def find_header(origin: str, top: list[list[str]], hints: Hints) -> tuple[list[int], int]:
    """The rows that name the columns, and the first row of prices."""
    if any(_heads_members(cells) for cells in top[:3]):
        raise NoTableError(f"{origin}: it is a list of members, not of prices.")
    found = _first_dated_row(top, hints, compact=False) or _first_dated_row(
        top, hints, compact=True
    )
    if found is None:
        raise _no_dated_row(origin, top, hints)
    start, date_column = found
    above = [row for row in range(start) if any(top[row])]
    if not above:
        raise InputError(f"{origin}: there is no header. Add a first row that names the columns.")

    def beside_date(row: int) -> list[str]:
        return top[row][:date_column] + top[row][date_column + 1 :]

    # Rows under the one that says "Date" belong to the body, where a bad date gets its message.
    for row in reversed(above):
        called = top[row][date_column : date_column + 1]
        if called and names.rank(called[0], names.DATES) == 0 and any(beside_date(row)):
            if len(top[row]) >= len(top[start]) and not any(map(looks_like_date, top[row])):
                above, start = above[: above.index(row) + 1], row + 1
            break
    index_name = [above.pop()] if len(above) > 1 and not any(beside_date(above[-1])) else []
    if len(above) > 1 and top[above[-1]][0].lower() == "currency":
        above.pop()  # Datastream puts it under the tickers
    closes = names.CLOSES[: names.VAGUE_CLOSE]
    if len(above) > 2 and all(names.best(top[row], closes) for row in above[-2:]):
        del above[-2]  # Bloomberg says both "Last Price" and "PX_LAST"
    check_limit(origin, len(set(top[above[-1]])) - 1, limits.MAX_TICKERS, "tickers")
    if len(above) > 1 and _are_levels(beside_date(above[-2]), beside_date(above[-1])):
        return above[-2:] + index_name, start
    return above[-1:] + index_name, start


def _heads_members(cells: list[str]) -> bool:
    kinds = (names.TICKERS, names.JOINED + names.LEFT)
    prices = (names.DATES, names.CLOSES)
    return (
        len(cells) < 20
        and all(names.best(cells, kind) for kind in kinds)
        and not any(names.best(cells, kind) for kind in prices)
    )


def _first_dated_row(top: list[list[str]], hints: Hints, compact: bool) -> tuple[int, int] | None:
    """The first row and column of the dates, past any date in a title or an export's details.

    With `compact`, 20240131 is a date under any header.
    """
    named: set[int] = set()
    for row, cells in enumerate(top):
        for column, cell in enumerate(cells):
            if not (
                looks_like_date(cell, named=column in named) or (compact and is_compact_date(cell))
            ):
                continue
            others = cells[:column] + cells[column + 1 :]
            below = next((later for later in top[row + 1 :] if any(later)), [])
            if column not in named and names.best(below, names.DATES[:1]):
                break
            if any(map(looks_like_number, others)):
                return row, column
            continues = any(looks_like_date(next_, named=True) for next_ in below[column:][:1])
            if row and others and continues and all(map(is_missing, others)):
                return row, column
        named.update(names.best(cells, names.DATES) + hints.named("date", cells))
    return None


def _no_dated_row(origin: str, top: list[list[str]], hints: Hints) -> InputError:
    """Prices whose dates cannot be read are refused. Anything else is merely no table."""
    rows = [cells for cells in top if any(cells)]
    for header, below in pairwise(rows):
        if len(header) < 2 or not any(map(looks_like_number, below)):
            continue
        if dates := hints.named("date", header) or names.best(header, names.DATES):
            cell = "".join(below[dates[0] :][:1])
            return InputError(f"{origin}: {cell[:80]!r} is not a date. Write dates as 2024-01-31.")
        if (likeliest := _likeliest_dates(header, below)) is not None:
            advice = hints.advice("date", header, likeliest)
            return InputError(f"{origin}: no column is known to hold dates. {advice}")
        if names.best(header, names.CLOSES[: names.VAGUE_CLOSE]):
            return InputError(f"{origin}: {_NO_DATES}")
    if len(rows) == 1:
        return NoTableError(f"{origin}: there are no rows with a date below the header.")
    return NoTableError(f"{origin}: {_NO_DATES if rows else 'it is empty.'}")


def _are_levels(upper: list[str], lower: list[str]) -> bool:
    """Whether two rows give each column a ticker and a field, or the upper one is a title."""
    if not any(upper) or names.best(lower, names.TICKERS[:1]):
        return False
    given = [name for name in lower if name]
    repeats = len(set(given)) < len(given)
    filled = len(upper) >= len(given) and all(upper[: len(given)])
    if given and 3 * len(set(given)) <= 2 * len(given):
        return True  # the lower row alone could not tell the columns apart
    fields = names.CLOSES + names.OTHER_FIELDS
    if all(names.is_one_of(name, fields) for name in set(upper) if name):
        return repeats or filled
    return bool(names.best(lower, names.CLOSES)) and (repeats or (filled and len(set(upper)) == 1))


def dated_blocks(table: Table, hints: Hints) -> list[tuple[Table, int]]:
    """The table and its column of dates, or several where each stock has dates of its own."""
    starts = _date_columns(table, hints)
    if len(starts) == 1:
        return [(table, starts[0])]
    titles = table.names
    filled = [at for at, title in enumerate(titles) if title or not table.is_empty(at)]
    spans = [[at for at in filled if a <= at < b] for a, b in pairwise([*starts, len(titles)])]
    alike = len({len(span) for span in spans}) == 1 < len(spans[0]) and filled[0] == starts[0]
    if not alike or len(names.best(titles, names.TICKERS[:1])) == 1:
        twins = names.listed([titles[column] for column in starts])
        raise table.error(f"{twins} all hold dates. {hints.advice('date', titles, starts[0])}")
    blocks = [_block(table, span, hints) for span in spans]
    dated = [bool(_holding_dates(block, [0], named=True)) for block in blocks]
    failed = [
        block.name or block.names[1] for block, has in zip(blocks, dated, strict=True) if not has
    ]
    table.set_aside("stocks without dates", failed)
    return [(block, 0) for block in compress(blocks, dated)]


def _block(table: Table, columns: list[int], hints: Hints) -> Table:
    header = [[row[at] for at in columns] for row in table.header]
    body = table.body[columns].set_axis(range(len(columns)), axis=1)
    block = replace(table, header=header, body=body, name="")
    # One name over the block, or over its dates alone, is the stock's.
    over = {name for name in header[0] if name and not names.is_one_of(name, names.DATES)}
    if len(over) == 1 and (len(header) > 1 or not any(header[0][1:])):
        fields = header[-1][1:]
        known = names.best(fields, names.CLOSES + names.OTHER_FIELDS) + hints.named("close", fields)
        block.name = over.pop()
        block.header = [["Date", *(fields if known or fields[1:] else ["Close"])]]
    return block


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


def _holding_dates(table: Table, columns: list[int], named: bool) -> list[int]:
    tops = {column: table.body[column].iloc[:TOP_ROWS].tolist() for column in columns}
    return [
        at for at in tops if any(looks_like_date(as_text(cell), named=named) for cell in tops[at])
    ]


def _date_columns(table: Table, hints: Hints) -> list[int]:
    titles = table.names
    chosen = hints.named("date", titles)
    for columns in (chosen, names.best(titles, names.DATES)):
        if dated := {titles[at] for at in _holding_dates(table, columns, named=True)}:
            hints.used.update(["date"] if columns is chosen else [])
            return [at for at in columns if titles[at] in dated]  # with any whose download failed
    first = table.cells(table.body.iloc[:1])[0]
    kinds = [dtype.kind for dtype in table.body.dtypes]
    unnamed = [
        at for at, cell in enumerate(first) if kinds[at] in "OM" and not looks_like_number(cell)
    ]
    compact = [at for at, cell in enumerate(first) if is_compact_date(cell)]
    if found := _holding_dates(table, unnamed, named=False) or compact:
        return found
    advice = hints.advice("date", titles, _likeliest_dates(titles, first))
    raise table.error(f"no column is known to hold dates. {advice}")


def _likeliest_dates(titles: list[str], cells: list[str]) -> int | None:
    """The column with the longest number that could count days or seconds."""
    counts = [
        at
        for at, (title, cell) in enumerate(zip(titles, cells, strict=False))
        if looks_like_date(cell, named=True)
        and not names.is_one_of(title, names.TICKERS + names.CLOSES + names.OTHER_FIELDS)
    ]
    return max(counts, key=lambda at: len(cells[at].partition(".")[0]), default=None)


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
        raise table.error(_NO_DATES)
