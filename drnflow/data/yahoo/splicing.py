"""Yahoo's reply for one ticker, and how its closes and splits join the stored history."""

import math
from dataclasses import dataclass, field

import pandas as pd

from drnflow.data.markets import Market
from drnflow.data.splicing import shared_days, spliced
from drnflow.data.yahoo.price_store import StoredCloses


def _no_closes() -> "pd.Series[float]":
    return pd.Series(index=pd.DatetimeIndex([], dtype="datetime64[ns]"), dtype=float)


@dataclass(frozen=True)
class Reply:
    """Finished closes on one scale. `remark` says how they fall short of a whole history."""

    closes: "pd.Series[float]" = field(default_factory=_no_closes)
    splits: dict[pd.Timestamp, float] = field(default_factory=dict)
    remark: str = ""
    mended: dict[pd.Timestamp, float] = field(default_factory=dict)  # see `dividend_errors`


def with_stored_days(reply: Reply, stored: StoredCloses, market: Market) -> Reply:
    """The reply, and on its scale every stored close that it lacks."""
    old, new = pd.Series(stored.closes, stored.days), reply.closes
    if new.empty:
        return Reply(old, stored.splits, reply.remark, stored.mended or {})
    lacking = old[~old.index.isin(new.index)]
    if lacking.empty:
        return reply

    remark = f"Yahoo's reply lacked {len(lacking)} of the {len(old)} stored closes"
    days = old.index.union(new.index)
    before, after = (closes.reindex(days).to_numpy() for closes in (old, new))
    if not shared_days(before, after).any():
        unseen_splits = (ratio for day, ratio in reply.splits.items() if day not in stored.splits)
        before = before / math.prod(unseen_splits)
        remark += ", and shared no day with them, so no return spans the two"

    splits = {day: ratio for day, ratio in stored.splits.items() if day not in new.index}
    whole = pd.Series(spliced(before, after), days)
    whole = whole.drop(_unlinked_ends(new.index, old.index, market))
    return Reply(whole, splits | reply.splits, remark, (stored.mended or {}) | reply.mended)


def _unlinked_ends(new: pd.Index, old: pd.Index, market: Market) -> list[pd.Timestamp]:
    """The reply's first and last day, where it is new and only touches a stored day beyond it.

    Neither side holds the return between the two. Leaving the new close out makes it a missing one.
    """

    def touch(earlier: pd.Timestamp, later: pd.Timestamp) -> bool:
        return market.trading_days(earlier, later).difference([earlier, later]).empty

    before, after = old[old < new[0]], old[old > new[-1]]
    ends = []
    if new[0] not in old and not before.empty and touch(before[-1], new[0]):
        ends.append(new[0])
    if new[-1] not in old and not after.empty and touch(new[-1], after[0]):
        ends.append(new[-1])
    return ends
