"""Who was in a market, and when, from a file or a DataFrame."""

import re
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa

from drnflow import limits
from drnflow.data.readers import names
from drnflow.data.readers.dates import DateOrder, Days, looks_like_date, parse_dates
from drnflow.data.readers.formats import load_table
from drnflow.data.readers.member_columns import (
    REMARK,
    MemberColumns,
    check_one_index,
    find_columns,
    find_header,
)
from drnflow.data.readers.numbers import is_missing
from drnflow.data.readers.spells import (
    as_spells,
    ends_are_last_days,
    from_last_days,
    from_snapshots,
)
from drnflow.data.readers.table import Table, check_limit
from drnflow.errors import InputError

_OPEN_ENDED = r"(?i)present|current|now|today|active"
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
    table = load_table(source, find_header, encoding)
    check_limit(table.origin, len(table.body), limits.MAX_DAYS, "rows")
    columns = ticker, joined, left, dated = find_columns(table)
    _keep_members(table, columns)
    cells = table.text(ticker).to_pylist()
    # Under the header that drnflow writes, a cell is one ticker whatever it holds.
    whole = [title.lower() for title in table.names] == ["ticker", "joined", "left"]
    spelled = cache(names.ticker_of)
    lists = [[spelled(each) for each in ([cell] if whole else _split(cell))] for cell in cells]
    days = _dates(table, [joined, left] if dated is None else [dated, dated], date_order)
    check_one_index(table, columns, days[:, 0], days[:, 1])
    if dated is None:
        spells = _from_rows(table, lists, days, left)
    else:
        spells = from_snapshots(table, dated, days[:, 0], lists)
    check_limit(table.origin, spells["ticker"].nunique(), limits.MAX_TICKERS, "tickers")
    spells.attrs["notes"] = table.signed_notes()
    return spells


def _split(cell: str) -> list[str]:
    """The tickers of a cell, which may be A,B or A;B or ['A', 'B']. "Alder, Inc." is one name."""
    parts = [part.strip("[]' \"") for part in re.split("[,;|]", cell)]
    several = ", " not in cell or all(re.fullmatch(r"[^a-z ]*[^a-z .]|[A-Z]+\.", p) for p in parts)
    return (list(filter(None, parts)) if parts[1:] and several else []) or [cell]


def _from_rows(table: Table, lists: list[list[str]], days: Days, left: int | None) -> pd.DataFrame:
    """Spells from a row each, whose end is the first day out or the last day in."""
    for row, (tickers, (start, end)) in enumerate(zip(lists, days, strict=True)):
        if len(tickers) > 1 and not np.isnat(days[row]).all():
            raise table.error(
                "the cell holds several tickers. Give each a row, under the header ticker, joined, "
                "left, or, if they are all the members on that day, call the dates 'date'.",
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


def _keep_members(table: Table, columns: MemberColumns) -> None:
    """Take blank rows, remarks and a fund's other holdings out of the table."""
    for column in names.best(table.names, names.ASSET_CLASSES):
        kinds = table.text(column).to_pylist()
        others = np.array([names.is_one_of(kind, names.NOT_STOCKS) for kind in kinds])
        table.drop_rows("holdings that are not stocks", others)
    ticker, *dates = (at for at in columns if at is not None)
    kept = np.zeros(len(table.body), bool)
    for row, (number, cells) in enumerate(
        zip(table.body.index, table.cells(table.body), strict=True)
    ):
        dated = any(looks_like_date(cells[column], named=True) for column in dates)
        if dated and not cells[ticker]:
            raise table.error("the ticker is empty. Fill it in, or remove the row.", row, ticker)
        remark = not cells[ticker] or REMARK.search(cells[ticker]) or cells in table.header
        kept[row] = dated or not remark
        if kept[row] and table.misfits.get(number, 0) > len(cells):  # a short row leaves dates open
            raise table.misfit_error(number)
    table.drop_rows("for naming no member", ~kept)
    if table.body.empty:
        raise table.error("it names no members. Give a row a ticker.")


def _dates(table: Table, columns: list[int | None], order: DateOrder | None) -> Days:
    """Both columns in one format, as an array of (rows, 2) with NaT for an open side."""
    days = np.full((len(table.body), 2), "NaT", "datetime64[D]")
    given = [
        (row, side, cell)
        for side, column in enumerate(columns)
        if column is not None
        for row, cell in enumerate(table.text(column).to_pylist())
        if not (is_missing(cell) or re.fullmatch(_OPEN_ENDED, cell))
    ]
    if given:
        at_rows, sides, text = zip(*sorted(given), strict=True)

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
