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
from drnflow.data.readers.table import Days, Rows, Table, check_limit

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
    _keep_members(table, ticker, [at for at in columns[1:] if at is not None])
    # Under the header that drnflow writes, a cell is one ticker whatever it holds.
    whole = [title.lower() for title in table.titles] == ["ticker", "joined", "left"]
    spelled, cells = cache(names.ticker_of), table.text(ticker).to_pylist()
    lists = [[spelled(each) for each in ([cell] if whole else _split(cell))] for cell in cells]
    starts, ends = _dates(table, [joined, left] if dated is None else [dated, dated])
    check_one_index(table, columns, starts, ends)
    if dated is None:
        spells = _from_rows(table, lists, starts, ends, left)
    else:
        spells = _from_snapshots(table, lists, starts, dated)
    check_limit(table.origin, spells["ticker"].nunique(), limits.MAX_TICKERS, "tickers")
    spells.attrs["notes"] = table.signed_notes()
    return spells


def _keep_members(table: Table, ticker: int, dates: list[int]) -> None:
    """Take blank rows, remarks and a fund's other holdings out of the table."""
    table.drop_rows("holdings that are not stocks", table.labelled("asset_class", "not_stock"))
    table.drop_remarks(table.matching(ticker, f"|{REMARK}") & ~dated_rows(table, dates))
    table.refuse_empty(ticker)
    if table.body.empty:
        raise table.error("there are no rows of members. Give a row a ticker.")


def _split(cell: str) -> list[str]:
    """The tickers of a cell, which may be A,B or A;B or ['A', 'B']. "Alder, Inc." is one name."""
    parts = [part.strip("[]' \"") for part in re.split("[,;|]", cell)]
    several = ", " not in cell or all(re.fullmatch(r"[^a-z ]*[^a-z .]|[A-Z]+\.", p) for p in parts)
    return (list(filter(None, parts)) if parts[1:] and several else []) or [cell]


def _dates(table: Table, columns: list[int | None]) -> Days:
    """The starts and the ends, read in one format, with NaT for an open side."""
    given = {side: column for side, column in enumerate(columns) if column is not None}
    days = np.full((2, len(table.body)), "NaT", "datetime64[D]")
    if given:
        days[list(given)] = read_dates(table, list(given.values()), _OPEN_ENDED).T
    days[0, days[0] < EARLIEST] = days[1, days[1] >= LATEST] = "NaT"  # such as 9999-12-31
    for side, column in given.items():
        check_years(table, days[side], column)
    return days


def _from_rows(
    table: Table, lists: Rows, starts: Days, ends: Days, left: int | None
) -> pd.DataFrame:
    """Spells from a row each, whose end is the first day out or the last day in."""
    table.refuse(
        np.array([len(tickers) > 1 for tickers in lists]) & ~(np.isnat(starts) & np.isnat(ends)),
        None,
        "the cell holds several tickers. Give each a row, under the header ticker, joined, left, "
        "or, if they are all the members on that day, call the dates 'date'.",
    )
    table.refuse(ends < starts, left, "the stock left before it joined. Correct the dates.")
    days = {"joined": starts.astype("M8[ns]"), "left": ends.astype("M8[ns]")}
    spells = pd.DataFrame({"ticker": lists, **days}).explode("ticker").astype({"ticker": "str"})
    if repeats := spells.duplicated().sum():
        table.notes.append(f"kept one of each repeated row ({repeats:,} repeats)")
    spells = spells.drop_duplicates(ignore_index=True)
    if left is None or spells["left"].isna().all() or not _ends_are_last_days(table, left, spells):
        return spells
    table.notes.append("took each end date as the stock's last day in the index")
    spells = spells.sort_values(["ticker", "joined"], na_position="first")
    before = spells.groupby("ticker")["left"].shift()
    runs = spells.groupby((~(spells["joined"] - before).between(_DAY, _WEEKEND * _DAY)).cumsum())
    joined_up = runs.first(skipna=False).assign(left=runs["left"].last(skipna=False) + _DAY)
    return joined_up.reset_index(drop=True)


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


def _from_snapshots(table: Table, lists: Rows, days: Days, column: int) -> pd.DataFrame:
    """Spells from the full list of each date, which holds until the next date."""
    table.refuse(np.isnat(days), column, "the date is empty. Fill it in.")
    members = tickers_by_date(days, lists)
    stay = staying_shares(members)
    if stay and (np.median(stay) < 0.5 or min(stay) == 0):
        raise table.error(
            "it holds dates of unknown meaning, since one date's tickers are mostly not the next "
            "one's. Call it 'joined' or 'left', or list every member on each date.",
            column=column,
        )
    never = np.datetime64("NaT", "D")
    since: dict[str, np.datetime64] = {}
    spells = []
    for day, tickers in members.items():
        spells += [(ticker, since.pop(ticker), day) for ticker in since.keys() - tickers]
        since |= dict.fromkeys(tickers - since.keys(), day if stay else never)
    spells += [(ticker, day, never) for ticker, day in since.items()]
    table.notes.append(
        f"took each date's tickers as all the members until the next ({len(members):,} dates)"
        if stay
        else f"lists the members of {days[0]} only, so each counts throughout"
    )
    frame = pd.DataFrame(sorted(spells), columns=["ticker", "joined", "left"])
    return frame.astype({"joined": "M8[ns]", "left": "M8[ns]"})


def tickers_by_date(days: Days, lists: Rows) -> dict[np.datetime64, set[str]]:
    members: dict[np.datetime64, set[str]] = {day: set() for day in np.unique(days)}
    for day, tickers in zip(days, lists, strict=True):
        members[day].update(tickers)
    return members


def staying_shares(members: dict[np.datetime64, set[str]]) -> list[float]:
    """How much of each date's list is on the next. It is little unless each list is whole."""
    return [len(old & new) / max(len(old), len(new)) for old, new in pairwise(members.values())]
