"""Turn other ways of dating a market's members into spells: ticker, joined, left."""

from itertools import pairwise

import numpy as np
import pandas as pd

from drnflow.data.readers.dates import Days
from drnflow.data.readers.table import Table

_DAY = pd.Timedelta(days=1)
_WEEKEND = 3  # days from one trading day to the next, at most, holidays aside


def as_spells(tickers: list[str], joined: Days, left: Days) -> pd.DataFrame:
    stamps = {"joined": joined.astype("datetime64[ns]"), "left": left.astype("datetime64[ns]")}
    return pd.DataFrame({"ticker": tickers, **stamps})


def from_snapshots(table: Table, column: int, days: Days, lists: list[list[str]]) -> pd.DataFrame:
    """Spells from the full list of each date, which holds until the next date."""
    if np.isnat(days).any():
        raise table.error("the date is empty. Fill it in.", int(np.isnat(days).argmax()), column)
    members: dict[np.datetime64, set[str]] = {}
    for day, tickers in zip(days, lists, strict=True):
        members.setdefault(day, set()).update(tickers)
    dates = sorted(members)
    stay = [
        len(members[old] & members[new]) / max(len(members[old]), len(members[new]))
        for old, new in pairwise(dates)
    ]
    if stay and (np.median(stay) < 0.5 or min(stay) == 0):
        raise table.error(
            "it holds dates of unknown meaning, since one date's tickers are mostly not the next "
            "one's. Call it 'joined' or 'left', or list every member on each date.",
            column=column,
        )
    never = np.datetime64("NaT", "D")
    since: dict[str, np.datetime64] = {}
    spells = []
    for day in dates:
        spells += [(ticker, since.pop(ticker), day) for ticker in since.keys() - members[day]]
        since |= dict.fromkeys(members[day] - since.keys(), day if stay else never)
    spells += [(ticker, day, never) for ticker, day in since.items()]
    table.notes.append(
        f"took each date's tickers as all the members until the next date ({len(dates):,} dates)"
        if stay
        else f"lists the members of {dates[0]} only, so each counts throughout"
    )
    tickers_in_order, joined, left = zip(*sorted(spells), strict=True)
    return as_spells(list(tickers_in_order), np.array(joined), np.array(left))


def ends_are_last_days(spells: pd.DataFrame) -> bool | None:
    """Whether spells start just after others end, or on the day itself; None if nothing tells."""
    starts = spells["joined"].dropna().unique()
    ends = spells["left"].dropna().drop_duplicates()
    same = ends.isin(starts)
    after = sum((ends[~same] + days * _DAY).isin(starts).sum() for days in range(1, _WEEKEND + 1))
    return True if after > 2 * same.sum() else False if same.sum() > 2 * after else None


def from_last_days(spells: pd.DataFrame) -> pd.DataFrame:
    """Spells whose `left` is the last day in, with those that follow one another joined up."""
    spells = spells.sort_values(["ticker", "joined"], na_position="first")
    before = spells.groupby("ticker")["left"].shift()
    follows = (spells["joined"] - before).between(_DAY, _WEEKEND * _DAY)
    runs = spells.groupby((~follows).cumsum())
    joined_up = runs.first(skipna=False).assign(left=runs["left"].last(skipna=False) + _DAY)
    return joined_up.reset_index(drop=True)
