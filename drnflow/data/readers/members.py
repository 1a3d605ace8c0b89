"""Who was in a market, and when, from a file or a DataFrame."""

import re
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa

from drnflow import limits
from drnflow.data.readers import names
from drnflow.data.readers.dates import (
    DateOrder,
    Days,
    is_compact_date,
    looks_like_date,
    parse_dates,
)
from drnflow.data.readers.formats import load_table
from drnflow.data.readers.numbers import is_missing
from drnflow.data.readers.spells import (
    as_spells,
    ends_are_last_days,
    from_last_days,
    from_snapshots,
)
from drnflow.data.readers.table import TOP_ROWS, NoTableError, Table, check_limit, signed_notes
from drnflow.errors import InputError

_NO_TICKERS = "found no column of tickers. Give a header of ticker, joined, left."
_CHANGES = (
    "it lists changes, which do not say who the members were at the start. Give a row for each "
    "stock's time in the index, under the header ticker, joined, left."
)
_PERIOD = r"(19|20)\d\d([-/. ]?[QHM]?\d\d?)?"
_OPEN_ENDED = r"(?i)present|current|now|today|active"
_REMARK = r"(?i)^[#`*]|: |^totals?\b.|^total:?$|(\S+ +){3}"
_EARLIEST, _LATEST = np.datetime64("1700-01-01"), np.datetime64("2200-01-01")


def read_members(
    source: Path | str | pd.DataFrame,
    *,
    date_order: DateOrder | None = None,
    encoding: str = "utf-8",
) -> pd.DataFrame:
    """Spells of membership, shaped as `MemberList.spells`.

    What was set aside or decided on the way is listed in the frame's `attrs["notes"]`.

    Args:
        source: A file or a DataFrame of spells, of dated snapshots, or of tickers alone.
        date_order: "day" or "month", for a file whose dates read both ways.
        encoding: That of a text file without a byte-order mark.

    >>> lists = pd.DataFrame({"date": ["2020-01-02", "2021-01-04"], "tickers": ["A,B", "A,C"]})
    >>> read_members(lists).dropna().astype(str).to_dict("records")
    [{'ticker': 'B', 'joined': '2020-01-02', 'left': '2021-01-04'}]
    """
    table = load_table(source, _find_header, encoding)
    check_limit(table.origin, len(table.body), limits.MAX_DAYS, "rows")
    ticker, joined, left, dated = _columns(table)
    rows = _member_rows(table, ticker, [at for at in (joined, left, dated) if at is not None])
    spelled = cache(names.ticker_of)
    lists = [[spelled(each) for each in _split(cells[ticker])] for cells in rows]
    if dated is None:
        spells = _from_rows(table, lists, _dates(table, rows, [joined, left], date_order), left)
    else:
        days = _dates(table, rows, [dated, None], date_order)[:, 0]
        if np.isnat(days).any():
            raise table.error("the date is empty. Fill it in.", int(np.isnat(days).argmax()), dated)
        spells = from_snapshots(table, dated, days, lists)
    check_limit(table.origin, spells["ticker"].nunique(), limits.MAX_TICKERS, "tickers")
    spells.attrs["notes"] = signed_notes([(table.origin, note) for note in table.notes])
    return spells


def _split(cell: str) -> list[str]:
    """The tickers of a cell, which may be A,B or ['A', 'B']. "Alder, Inc." is one name."""
    parts = [part.strip("[]' \"") for part in cell.split(",")]
    several = ", " not in cell or all(re.fullmatch(r"[^a-z ]*[^a-z .]|[A-Z]+\.", p) for p in parts)
    return (list(filter(None, parts)) if "," in cell and several else []) or [cell]


def _from_rows(table: Table, lists: list[list[str]], days: Days, left: int | None) -> pd.DataFrame:
    """Spells from a row each, whose end is the first day out or the last day in."""
    for row, (tickers, (start, end)) in enumerate(zip(lists, days, strict=True)):
        if len(tickers) > 1 and not np.isnat(days[row]).all():
            raise table.error(
                "the cell holds several tickers. Give each a row, or, if they are all the members "
                "on that day, call the column of dates 'date'.",
                row,
            )
        if end < start:
            raise table.error(
                f"{tickers[0]} left on {end}, before it joined on {start}. Correct the dates.", row
            )
    days = days.repeat([len(tickers) for tickers in lists], axis=0)
    spells = as_spells([each for tickers in lists for each in tickers], days[:, 0], days[:, 1])
    if repeats := spells.duplicated().sum():
        table.notes.append(f"kept one of each repeated row ({repeats:,} repeats)")
    spells = spells.drop_duplicates(ignore_index=True)
    if left is None or spells["left"].isna().all():
        return spells
    title = table.names[left]
    said: dict[int | None, bool] = {names.FIRST_DAY_OUT: False, names.LAST_DAY_IN: True}
    last_days = said.get(names.rank(title, names.LEFT), ends_are_last_days(spells))
    if last_days is None and not title:
        raise table.error(
            "nothing says what its dates mean. Add the header ticker, joined, left if the second "
            "is a stock's first day out, or ticker, joined, through if it is its last day in."
        )
    if last_days:
        table.notes.append("took each end date as the stock's last day in the index")
    return from_last_days(spells) if last_days else spells


def _find_header(origin: str, top: list[list[str]]) -> tuple[list[int], int]:
    if not any(map(any, top)):
        raise NoTableError(f"{origin}: it is empty.")
    kinds = (names.TICKERS, names.JOINED, names.LEFT)
    # Only the top row of a bare list can be its header: further down, RIC or NAME is a ticker.
    headers = [
        row
        for row, cells in enumerate(top)
        if names.best(cells, names.TICKERS)
        and not any(map(_is_date, cells))
        and not (row and cells[0].isupper() and _is_list(top[:row]) and _is_list([cells]))
    ]
    if headers:
        header = max(
            headers,
            key=lambda row: sum(bool(names.best(top[row], k)) for k in (*kinds, names.TICKERS[:1])),
        )
        return [header], header + 1
    rows = [cells for cells in top if any(cells)]
    if _is_list(top):
        return [], 0
    # Above spells there may be a title, but a row of three names would be their header.
    start = next(
        (at for at, cells in enumerate(top) if sum(map(bool, cells)) > 2 or _is_spell(cells)), 0
    )
    if _is_spell(top[start]):
        return [], start
    if any(
        len(names.best(row, names.CHANGES)) > 1 and names.best(row, names.DATES) for row in rows
    ):
        raise InputError(f"{origin}: {_CHANGES}")
    raise NoTableError(f"{origin}: {_NO_TICKERS} Its first row is {names.listed(rows[0])}.")


def _is_date(cell: str) -> bool:
    return looks_like_date(cell) or is_compact_date(cell)


def _is_spell(cells: list[str]) -> bool:
    return len(cells) >= 3 and not any(cells[3:]) and not _is_date(cells[0]) and _is_date(cells[1])


def _is_list(rows: list[list[str]]) -> bool:
    """Whether rows have a first cell only, apart from remarks."""
    kept = [cells for cells in rows if any(cells) and not re.search(_REMARK, " ".join(cells[:1]))]
    return bool(kept) and not any(any(cells[1:]) for cells in kept)


def _columns(table: Table) -> tuple[int, int | None, int | None, int | None]:
    """The columns of the tickers, of joining, of leaving, and of a snapshot's date."""
    titles, top = table.names, table.cells(table.body.iloc[:TOP_ROWS])
    if not any(titles):
        spells = any(map(_is_spell, top))
        table.notes.append(f"has no header, so each row is a ticker{' and its dates' * spells}")
        return (0, 1, 2, None) if spells else (0, None, None, None)
    tickers, joined, dated = (
        names.best(titles, kind) for kind in (names.TICKERS, names.JOINED, names.DATES)
    )
    left = [at for at, title in enumerate(titles) if names.is_one_of(title, names.LEFT)]
    if not tickers and len(titles) > 1:
        raise table.error(f"{_NO_TICKERS} The columns are {names.listed(titles)}.")
    for found in (joined, left):
        if len(found) > 1:
            twins = names.listed([titles[column] for column in found])
            raise table.error(f"the columns {twins} mean the same. Keep one.")
    dated = [] if joined or left else dated[:1]
    used = (tickers[:1] or [0]) + joined + left + dated
    unused = [column for column in range(len(titles)) if column not in used]
    undated_repeats = len(used) == 1 and len(table.labels(used[0])) < 0.9 * len(table.body)
    for column in [] if joined and left else unused:
        cells = [row[column] for row in top if not is_missing(row[column])]
        if cells and dated and all(names.is_one_of(cell, names.CHANGES) for cell in cells):
            raise table.error(_CHANGES)
        if dated and {cell.lower() for cell in cells} in ({"0", "1"}, {"true", "false"}):
            raise table.error(
                "it may say who is a member. Keep only the members' rows, and remove the column.",
                column=column,
            )
        if undated_repeats and cells and all(re.fullmatch(_PERIOD, cell) for cell in cells):
            raise table.error(
                "it holds years or months. Write each as its first day, such as 2024-01-01, "
                "and call the column 'date'.",
                column=column,
            )
        if any(map(looks_like_date, cells)) or (cells and all(map(is_compact_date, cells))):
            raise table.error(
                "it holds dates of unknown meaning. Call it 'joined' or 'left', or 'date' if "
                "each date lists all the members, or remove it.",
                column=column,
            )
    table.set_aside("columns that are not used", [titles[at] for at in unused if titles[at]])
    for column in names.best(titles, names.ASSET_CLASSES):
        kinds = table.text(column).to_pylist()
        others = np.array([names.is_one_of(kind, names.NOT_STOCKS) for kind in kinds])
        table.drop_rows("holdings that are not stocks", others)
    return used[0], next(iter(joined), None), next(iter(left), None), next(iter(dated), None)


def _member_rows(table: Table, ticker: int, date_columns: list[int]) -> list[list[str]]:
    """The cells of the rows that name a member. Blank rows and remarks leave the table."""
    columns = [table.text(column).to_pylist() for column in range(table.body.shape[1])]
    rows = [list(cells) for cells in zip(*columns, strict=True)]
    kept = np.zeros(len(rows), bool)
    for row, (number, cells) in enumerate(zip(table.body.index, rows, strict=True)):
        dated = any(looks_like_date(cells[column], named=True) for column in date_columns)
        if dated and not cells[ticker]:
            raise table.error("the ticker is empty. Fill it in, or remove the row.", row, ticker)
        remark = not cells[ticker] or re.search(_REMARK, cells[ticker]) or cells in table.header
        kept[row] = dated or not remark
        if kept[row] and table.misfits.get(number, 0) > len(cells):  # a short row leaves dates open
            raise table.misfit_error(number)
    table.drop_rows("for naming no member", ~kept)
    if table.body.empty:
        raise table.error("it names no members. Give a row a ticker.")
    return [rows[row] for row in np.flatnonzero(kept)]


def _dates(
    table: Table, rows: list[list[str]], columns: list[int | None], order: DateOrder | None
) -> Days:
    """Both columns in one format, as an array of (rows, 2) with NaT for an open side."""
    days = np.full((len(rows), 2), "NaT", "datetime64[D]")
    given = [
        (row, side, cells[column])
        for row, cells in enumerate(rows)
        for side, column in enumerate(columns)
        if column is not None
        and not (is_missing(cells[column]) or re.fullmatch(_OPEN_ENDED, cells[column]))
    ]
    if given:
        at_rows, sides, text = zip(*given, strict=True)

        def error(problem: str, at: int) -> InputError:
            return table.error(problem, at_rows[at], columns[sides[at]])

        days[at_rows, sides] = parse_dates(pa.array(text), order, error, table.notes)
    days[days[:, 0] < _EARLIEST, 0] = days[days[:, 1] >= _LATEST, 1] = "NaT"  # such as 9999-12-31
    if (outside := (days < _EARLIEST) | (days >= _LATEST)).any():
        row, side = np.argwhere(outside)[0]
        raise table.error(
            f"{days[row, side]} is out of range. Correct the year.", row, columns[side]
        )
    return days
