"""How Yahoo's reply for one ticker updates its stored history, losing no close."""

import math
from dataclasses import replace

import numpy as np
import pandas as pd

from drnflow.data.cleaning.jumps import SMALLEST_JUMP
from drnflow.data.markets import Market
from drnflow.data.splicing import shared_days, spliced
from drnflow.data.yahoo.chart import Reply
from drnflow.data.yahoo.price_store import StoredCloses

_HUNDREDTHS = ({"GBX", "GBP"}, {"ZAC", "ZAR"}, {"ILA", "ILS"})
_DAYS_OF_LAG = 5  # by which Yahoo's word on a new currency may follow the first close in it
_SAME_SCALE = 0.1  # in log price: what dividends may have moved a close by


def updated_history(
    stored: StoredCloses | None,
    reply: Reply,
    market: Market,
    *,
    asked_from: pd.Timestamp,
    asked_through: pd.Timestamp,
    missed: bool,
) -> StoredCloses:
    """What to store after `reply`. `missed` says that it lacks the close that was needed."""
    whole = reply
    steps = {}
    covers_from = asked_from
    earlier_misses = 0
    if stored:
        steps = _currency_steps(reply, stored)
        whole = with_stored_days(reply, stored, market)
        whole = _in_newest_currency(whole, steps)
        covers_from = stored.covers_from
        if not reply.closes.empty:
            covers_from = min(covers_from, asked_from)
        earlier_misses = stored.misses
    return StoredCloses(
        days=whole.closes.index.to_numpy(),
        closes=whole.closes.to_numpy().astype(float),
        splits=whole.splits,
        covers_from=covers_from,
        asked_through=asked_through,
        misses=earlier_misses + 1 if missed else 0,
        remark=whole.remark,
        mended=whole.mended,
        currency=whole.currency,
        currency_steps=steps,
    )


def with_stored_days(reply: Reply, stored: StoredCloses, market: Market) -> Reply:
    """The reply, and on its scale every stored close that it lacks."""
    old, new = pd.Series(stored.closes, stored.days), reply.closes
    if new.empty:
        return replace(
            reply,
            closes=old,
            splits=stored.splits,
            mended=stored.mended or {},
            currency=stored.currency or "",
        )
    lacking = old[~old.index.isin(new.index)]
    if lacking.empty:
        return reply

    remark = f"Yahoo's reply lacked {len(lacking)} of the {len(old)} stored closes"
    days = old.index.union(new.index)
    old_closes, new_closes = old.reindex(days).to_numpy(), new.reindex(days).to_numpy()
    if not shared_days(old_closes, new_closes).any():
        unseen_splits = (ratio for day, ratio in reply.splits.items() if day not in stored.splits)
        old_closes = old_closes / math.prod(unseen_splits)
        remark += ", and shared no day with them, so no return spans the two"

    splits = {day: ratio for day, ratio in stored.splits.items() if day not in new.index}
    whole = pd.Series(spliced(old_closes, new_closes), days)
    whole = whole.drop(_unlinked_ends(new.index, old.index, market))
    mended = (stored.mended or {}) | reply.mended
    return replace(reply, closes=whole, splits=splits | reply.splits, remark=remark, mended=mended)


def _unlinked_ends(new: pd.Index, old: pd.Index, market: Market) -> list[pd.Timestamp]:
    """The reply's first or last day, if it is not stored but the next day outside the reply is.

    Neither side holds the return between the two. Leaving the new close out makes it a missing one.
    """

    def are_consecutive(earlier: pd.Timestamp, later: pd.Timestamp) -> bool:
        return market.trading_days(earlier, later).difference([earlier, later]).empty

    before, after = old[old < new[0]], old[old > new[-1]]
    ends = []
    if new[0] not in old and not before.empty and are_consecutive(before[-1], new[0]):
        ends.append(new[0])
    if new[-1] not in old and not after.empty and are_consecutive(new[-1], after[0]):
        ends.append(new[-1])
    return ends


def _currency_steps(reply: Reply, stored: StoredCloses) -> dict[pd.Timestamp, float]:
    """By day, the log step in the closes where the ticker's quote changed currency.

    Yahoo may restate the whole past in the new currency, which leaves no step. Otherwise the step
    is the largest move since shortly before the last stored close. Cleaning undoes one between
    pence and pounds exactly, so that is not listed.
    """
    currencies = {stored.currency, reply.currency}
    has_changed = len(currencies) == 2 and all(currencies)
    if not has_changed or currencies in _HUNDREDTHS:
        return stored.currency_steps
    recent = pd.Series(stored.closes, stored.days).iloc[-_DAYS_OF_LAG:]
    ratios = (reply.closes / recent).dropna()
    if ratios.empty or abs(ratios.iloc[0] - 1) > _SAME_SCALE:
        return stored.currency_steps  # the past was restated, or there is none to compare
    moves = _log_moves(reply.closes.loc[ratios.index[0] :])
    largest = moves[(moves.abs() == moves.abs().max()) & (moves.abs() > SMALLEST_JUMP)]
    return stored.currency_steps | dict(zip(largest.index, largest, strict=True))


def _in_newest_currency(reply: Reply, steps: dict[pd.Timestamp, float]) -> Reply:
    """The reply without those of the `steps` that it still shows.

    The exchange rate is not known, so neither is that day's return, and its close is left out.
    """
    if not steps:
        return reply
    closes, moves = reply.closes, _log_moves(reply.closes)
    for day, step in steps.items():
        if day in moves.index and abs(moves[day] - step) < _SAME_SCALE:
            closes = closes.mask(closes.index < day, closes * np.exp(moves[day])).drop(day)
    return replace(reply, closes=closes)


def _log_moves(closes: "pd.Series[float]") -> "pd.Series[float]":
    return closes[closes > 0].apply(np.log).diff().dropna()
