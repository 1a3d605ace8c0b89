"""Who was in a market, and when, from a file or a DataFrame."""

import re
from functools import cache
from itertools import pairwise
from typing import Unpack

import numpy as np
import pandas as pd

from drnflow import limits
from drnflow.data.readers import names
from drnflow.data.readers.dates import EARLIEST, LATEST, check_years, dated_rows, read_dates
from drnflow.data.readers.formats import Source, load_table
from drnflow.data.readers.hints import Hints, Options
from drnflow.data.readers.member_columns import REMARK, check_one_index, find_columns, find_header
from drnflow.data.readers.numbers import MISSING
from drnflow.data.readers.table import Column, Table, check_limit

_OPEN_ENDED = f"{MISSING}|^(?:present|current|now|today|active)$"
_DAY = pd.Timedelta(days=1)
_WEEKEND = 3  # days from one trading day to the next, at most, holidays aside


def read_members(source: Source, **options: Unpack[Options]) -> pd.DataFrame:
    """Spells of membership, shaped as `MemberList.spells`, with notes in `attrs["notes"]`.

    `source` holds spells, dated snapshots, or tickers alone.

    >>> lists = pd.DataFrame({"date": ["2020-01-02", "2021-01-04"], "tickers": ["A,B", "A,C"]})
    >>> read_members(lists).dropna().astype(str).to_dict("records")
    [{'ticker': 'B', 'joined': '2020-01-02', 'left': '2021-01-04'}]
    """
    table = load_table(source, find_header, Hints(**options))
    check_limit(table.origin, len(table.body), limits.MAX_DAYS, "rows")
    columns = ticker, joined, left, dated = find_columns(table)
    table.drop_rows("holdings that are not stocks", table.labelled("asset_class", "not_stock"))
    sides: list[Column] = [joined, left] if dated is None else [dated, dated]
    has_date = dated_rows(table, sides[0]) | dated_rows(table, sides[1])
    table.drop_remarks(table.matching(ticker, f"|{REMARK}") & ~has_date)
    table.refuse_empty(ticker)
    if table.body.empty:
        raise table.error("there are no rows of members. Give a row a ticker.")

    days = read_dates(table, sides, _OPEN_ENDED).T
    days[0, days[0] < EARLIEST] = days[1, days[1] >= LATEST] = "NaT"  # such as 9999-12-31
    for side, column in zip(days, sides, strict=True):
        check_years(table, side, column)
    check_one_index(table, columns, days[0], days[1])
    # Under the header that drnflow writes, a cell is one ticker whatever it holds.
    whole = [title.lower() for title in table.titles] == ["ticker", "joined", "left"]
    lists = [[cell] if whole else _split(cell) for cell in table.text(ticker).to_pylist()]
    joins, leaves = days.astype("M8[ns]")
    rows = pd.DataFrame({"ticker": lists, "joined": joins, "left": leaves}).explode("ticker")
    rows["ticker"] = rows["ticker"].map(cache(names.ticker_of))
    spells = _from_rows(table, rows, left) if dated is None else _from_snapshots(table, rows, dated)
    check_limit(table.origin, spells["ticker"].nunique(), limits.MAX_TICKERS, "tickers")
    spells.attrs["notes"] = table.signed_notes()
    return spells


def _split(cell: str) -> list[str]:
    """The tickers of a cell, which may be A,B or A;B or ['A', 'B']. "Alder, Inc." is one name."""
    parts = [part.strip("[]' \"") for part in re.split("[,;|]", cell)]
    several = ", " not in cell or all(re.fullmatch(r"[^a-z ]*[^a-z .]|[A-Z]+\.", p) for p in parts)
    return (list(filter(None, parts)) if parts[1:] and several else []) or [cell]


def _from_rows(table: Table, spells: pd.DataFrame, left: Column) -> pd.DataFrame:
    """Spells from a row each, whose end is the first day out or the last day in."""
    rows = spells[~spells.index.duplicated()]
    table.refuse(
        (spells.groupby(level=0).size() > 1) & rows[["joined", "left"]].notna().any(axis=1),
        None,
        "the cell holds several tickers. Give each a row, under the header ticker, joined, left, "
        "or, if they are all the members on that day, call the dates 'date'.",
    )
    table.refuse(
        rows["left"] < rows["joined"], left, "it left before it joined. Correct the dates."
    )
    if repeats := spells.duplicated().sum():
        table.notes.append(f"kept one of each repeated row ({repeats:,} repeats)")
    spells = spells.drop_duplicates(ignore_index=True)
    if left is None or spells["left"].isna().all() or not _ends_are_last_days(table, left, spells):
        return spells
    table.notes.append("took each end date as the stock's last day in the index")
    spells = _joined_up(spells, _DAY, _WEEKEND * _DAY)
    return spells.assign(left=spells["left"] + _DAY)


def _ends_are_last_days(table: Table, left: int, spells: pd.DataFrame) -> bool:
    """The title says so, or else spells start just after others end, and not on the day itself."""
    if (said := names.rank(table.titles[left], "left")) in (0, 1):
        return said == 1
    starts, ends = spells["joined"].dropna().unique(), spells["left"].dropna().drop_duplicates()
    same = ends.isin(starts)
    after = sum((ends[~same] + days * _DAY).isin(starts).sum() for days in range(1, _WEEKEND + 1))
    if not table.titles[left] and after <= 2 * same.sum() and same.sum() <= 2 * after:
        raise table.error(
            "nothing says what its dates mean. Add the header ticker, joined, left if the second "
            "is a stock's first day out, or ticker, joined, through if it is its last day in."
        )
    return bool(after > 2 * same.sum())


def _from_snapshots(table: Table, rows: pd.DataFrame, column: int) -> pd.DataFrame:
    """Spells from the full list of each date, which holds until the next date."""
    undated = rows["joined"].isna().groupby(level=0).any()
    table.refuse(undated, column, "the date is empty. Fill it in.")
    stay = staying_shares(rows.rename(columns={"joined": "date"}))
    if stay and (np.median(stay) < 0.5 or min(stay) == 0):
        raise table.error(
            "it holds dates of unknown meaning, since one date's tickers are mostly not the next "
            "one's. Call it 'joined' or 'left', or list every member on each date.",
            column=column,
        )
    rows = rows.drop_duplicates().sort_values(["ticker", "joined"], ignore_index=True)
    dates = rows["joined"].drop_duplicates().sort_values()
    if not stay:
        table.notes.append(
            f"lists the members of {dates.iloc[0]:%F} only, so each counts throughout"
        )
        return rows[["ticker"]].reindex(columns=rows.columns).astype(rows.dtypes)
    table.notes.append(f"took each date's tickers as all the members ({len(dates):,} dates)")
    rows["left"] = rows["joined"].map(dates.shift(-1).set_axis(dates))
    return _joined_up(rows, pd.Timedelta(0), pd.Timedelta(0))


def _joined_up(spells: pd.DataFrame, least: pd.Timedelta, most: pd.Timedelta) -> pd.DataFrame:
    """One spell for each run of a ticker's that have gaps of these lengths between them."""
    spells = spells.sort_values(["ticker", "joined"], na_position="first")
    gaps = spells["joined"] - spells.groupby("ticker")["left"].shift()
    runs = spells.groupby((~gaps.between(least, most)).cumsum())
    joined_up = runs.first(skipna=False).assign(left=runs["left"].last(skipna=False))
    return joined_up.reset_index(drop=True)


def staying_shares(rows: pd.DataFrame) -> list[float]:
    """How much of each date's tickers the next date has. It is little unless each list is whole."""
    lists = [set(tickers) for _, tickers in rows.groupby("date")["ticker"]]
    return [len(old & new) / max(len(old), len(new)) for old, new in pairwise(lists)]
