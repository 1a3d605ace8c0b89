"""Joining newer closes to stored ones, and finding the jumps that fall between two deliveries.

Every dividend and split rescales all earlier adjusted closes, so two deliveries may be on different
scales, and putting them side by side would make a false return. The days that they share give the
ratio.

Where they share no day, the ratio is unknown, and a split between them shows as a jump in the
joined closes, though neither delivery has one. Such a day is a *seam*. A *delivery* is what a
source gives at one time: one download, or one state of a file.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from drnflow.data.cleaning.corrections import apply_corrections
from drnflow.data.cleaning.evidence import VERDICT_DAYS
from drnflow.data.cleaning.jumps import SMALLEST_JUMP, unit_change
from drnflow.data.market_prices import MarketPrices, Seam
from drnflow.data.open_days import price_ratios
from drnflow.distributions.grid import Flags, Floats, Integers

# In log price: a split of 3 for 2, and one of 1 for 2, each with room for the day's own move.
# A smaller jump is far more often real than a split.
_FALL_IN_DOUBT, _RISE_IN_DOUBT = -0.3, 0.55
_SAME_MOVE = 1e-6


class SeamJump(NamedTuple):
    """The move of a stock's price across a seam."""

    ticker: str
    day_before: pd.Timestamp  # of the last close on the old scale
    day: pd.Timestamp
    move: float  # in log price

    @property
    def may_be_a_split(self) -> bool:
        return not _FALL_IN_DOUBT < self.move < _RISE_IN_DOUBT

    def __str__(self) -> str:
        days = f"from {self.day_before:%Y-%m-%d} to {self.day:%Y-%m-%d}"
        return f"{self.ticker} moved {np.expm1(self.move):+.1%} {days}"


def shared_days(stored: Floats, new: Floats) -> Flags:
    """Where both have a close from which the ratio of their scales can be read."""
    with np.errstate(invalid="ignore"):
        product = stored * new
    return (product > 0) & np.isfinite(product)


def spliced(stored: Floats, new: Floats, breaks: Flags | bool = False) -> Floats:
    """One stock's new closes, and on their scale every stored close that they lack.

    Both are (days,), with NaN for no close. A stored close is multiplied by the ratio new / stored
    on the next shared days, or else on the last ones. With no shared day it stays as it is.
    `breaks` marks the days on which the stored closes may themselves change scale.

    >>> spliced(np.array([8.0, 10.0, np.nan]), np.array([np.nan, 5.0, 6.0])).tolist()
    [4.0, 5.0, 6.0]
    """
    whole = np.where(np.isnan(new), stored, new)
    shared = np.flatnonzero(shared_days(stored, new))
    if len(shared):
        ratios = new[shared] / stored[shared]
        # Shared days have the same number here if no gap or break lies between them.
        stretches = (np.isnan(stored) | breaks).cumsum()[shared]
        lacking = np.flatnonzero(np.isnan(new) & ~np.isnan(stored))
        # Many lacking days have the same next shared day, and so the same scale.
        next_shared, of_day = np.unique(shared.searchsorted(lacking), return_inverse=True)
        scales = [_scale(ratios, stretches, place) for place in next_shared.tolist()]
        whole[lacking] *= np.array(scales)[of_day]
    return whole


def _scale(ratios: Floats, stretches: Integers, place: int) -> float:
    """The median of the three ratios from `place` on or, past the end, of the last three.

    So one corrected close does not pass for a dividend. Only days in one unbroken stretch of stored
    closes are sure to share a scale, so fewer than three may count.
    """
    last_three_backwards = slice(None, -4, -1)
    nearest = slice(place, place + 3) if place < len(ratios) else last_three_backwards
    in_one_stretch = stretches[nearest] == stretches[nearest][0]
    candidates = ratios[nearest][in_one_stretch].tolist()
    if len(candidates) == 2:
        candidates.append(1.0)  # of two that differ, the smaller change wins
    return sorted(candidates)[len(candidates) // 2]


def find_seams(
    joined: pd.DataFrame, stored: Floats, delivered: Floats, stored_seams: Sequence[Seam]
) -> tuple[Seam, ...]:
    """The jumps in `joined` that neither the new delivery nor an earlier one has shown.

    `stored` and `delivered` are (days, tickers), on the rows and columns of `joined`.
    """
    moves = _log_moves(joined.to_numpy())
    is_jump = np.abs(moves) > SMALLEST_JUMP
    seams = []
    for column in np.flatnonzero(is_jump.any(axis=0)).tolist():
        both = np.column_stack([stored[:, column], delivered[:, column]])
        stored_moves, delivered_moves = _log_moves(both).T
        for row in np.flatnonzero(is_jump[:, column]).tolist():
            seam = Seam(joined.columns[column], joined.index[row])
            move = moves[row, column]
            shown_now = abs(delivered_moves[row] - move) < _SAME_MOVE
            shown_before = abs(stored_moves[row] - move) < _SAME_MOVE and seam not in stored_seams
            if not (shown_now or shown_before):
                seams.append(seam)
    return tuple(seams)


def unexplained_jumps(received: MarketPrices, last_day: pd.Timestamp) -> list[SeamJump]:
    """The jumps at the seams up to `last_day`, less those that something else has explained.

    The user's correction explains one. So does a change of unit, which cleaning undoes, and a jump
    back within a few days, which shows a bad print. A stock outside the index does not count.
    """
    if not received.seams:
        return []
    jumps = [jump for jump in _uncorrected_jumps(received) if jump.day <= last_day]
    dates = pd.DatetimeIndex(received.closes.index)

    def is_reversed(jump: SeamJump) -> bool:
        return any(
            other.ticker == jump.ticker
            and abs(other.move + jump.move) < SMALLEST_JUMP
            and abs(dates.searchsorted(other.day) - dates.searchsorted(jump.day)) <= VERDICT_DAYS
            for other in jumps
        )

    def is_member(jump: SeamJump) -> bool:
        members = received.members
        return members is None or members.on(pd.DatetimeIndex([jump.day]), [jump.ticker]).item()

    def is_explained(jump: SeamJump) -> bool:
        return bool(unit_change(jump.move)) or is_reversed(jump)

    return [jump for jump in jumps if is_member(jump) and not is_explained(jump)]


def _uncorrected_jumps(received: MarketPrices) -> Iterator[SeamJump]:
    """The jumps that are left at the seams once the user's corrections are applied."""
    dates = pd.DatetimeIndex(received.closes.index)
    as_received = received.closes.to_numpy(np.float64)
    corrected = as_received.copy()
    vouched, _ = apply_corrections(received, dates, corrected)
    for ticker, day in received.seams:
        column = list(received.closes.columns).index(ticker)
        # A close that is corrected away moves the seam to the closes on either side of it.
        priced = np.flatnonzero(corrected[:, column] > 0)
        is_earlier = dates[priced] < day
        earlier, later = priced[is_earlier], priced[~is_earlier]
        if not (len(earlier) and len(later)):
            continue
        rows = [earlier[-1], later[0]]
        move = np.diff(np.log(corrected[rows, column])).item()
        move_as_received = np.diff(np.log(as_received[rows, column])).item()
        is_given_a_split = abs(move_as_received - move) > _SAME_MOVE
        if abs(move) > SMALLEST_JUMP and not (vouched[rows[1], column] or is_given_a_split):
            yield SeamJump(ticker, day_before=dates[rows[0]], day=dates[rows[1]], move=move)


def _log_moves(closes: Floats) -> Floats:
    """(days, tickers): the log move from each stock's latest earlier close."""
    return np.log(price_ratios(np.where((closes > 0) & np.isfinite(closes), closes, np.nan)))
