"""Judging a price jump: a bad print, a change of unit, a split, or a real move."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

import numpy as np

from drnflow.data.markets import LONGEST_GAP
from drnflow.distributions import Floats

SMALLEST_JUMP = 0.18  # in log price, net of the market's move
VERDICT_DAYS = 3  # trading days that a suspect price waits for what follows

_SUSPECT_DEVIATIONS = 6
_UNIT_RATIOS = np.array([100, 1000])
_SPLIT_RATIOS = np.array([2, 3, 4, 5, 6, 7, 8, 10, 15, 20, 25, 30, 40, 50])

Kind = Literal["unit_change", "split", "spike", "level_break", "real_move", "pending"]


@dataclass(frozen=True)
class JudgedJump:
    """What a jump on row `day` was, as first known on row `decided`."""

    kind: Kind
    day: int
    decided: int
    jump: float  # in log price
    dropped: int = 0  # rows from `day` on whose prices are not used
    shift: float = 0.0  # taken off the log prices from `day` on


def judge_jumps(
    log_prices: Floats, market: Floats, splits: dict[int, float] | None
) -> Iterator[JudgedJump]:
    """Judge one stock's jumps in order of time. A verdict uses no price after its `decided` row.

    `market` is the market's cumulative log return. `splits` maps rows to the vendor's split
    ratios, and is None where the source reports none.
    """
    level = log_prices - market
    earliest = 0
    while True:
        days = np.flatnonzero(~np.isnan(level))
        moves = np.diff(level[days])
        large = (np.abs(moves) > SMALLEST_JUMP) & (np.diff(days) <= LONGEST_GAP + 1)
        for index in np.flatnonzero(large & (days[1:] >= earliest)):
            day = int(days[index + 1])
            verdict = _judge(level, day, float(moves[index]), moves[:index][-20:], splits)
            if verdict is None:
                continue
            yield verdict
            if verdict.dropped or verdict.shift:
                level[day : day + verdict.dropped] = np.nan
                level[day:] -= verdict.shift
                earliest = day + 1
                break
        else:
            return


def _judge(
    level: Floats, day: int, jump: float, recent: Floats, splits: dict[int, float] | None
) -> JudgedJump | None:
    if shift := _matching_ratio(jump, _UNIT_RATIOS, tolerance=0.25):
        return JudgedJump("unit_change", day, day, jump, shift=shift)
    for row in range(day - VERDICT_DAYS, day + 1):
        shift = -np.log((splits or {}).get(row, 1.0))
        if abs(jump - shift) < min(abs(jump) / 2, 0.25):
            return JudgedJump("split", day, day, jump, shift=shift)

    deviation = 1.48 * float(np.median(np.abs(recent))) if len(recent) >= 5 else 0.02
    if abs(jump) < min(_SUSPECT_DEVIATIONS * deviation, np.log(1.8)):
        return None

    following = level[day : day + VERDICT_DAYS + 1]
    later = np.flatnonzero(~np.isnan(following))[1:]
    steps = np.diff(following[later], prepend=following[0])
    for wait, step in zip(later, steps, strict=True):
        remaining = jump + following[wait] - following[0]
        if abs(remaining) < abs(jump) / 4 and -step / jump > 0.6:
            return JudgedJump("spike", day, day + int(wait), jump, dropped=int(wait))
    decided = day + VERDICT_DAYS
    if decided >= len(level):
        return JudgedJump("pending", day, decided, jump, dropped=len(following))

    # Real crashes leave turbulence behind them; a change in the bookkeeping does not.
    if len(steps) and np.abs(steps).mean() < np.clip(1.5 * deviation, 0.03, 0.06):
        if splits is None and (shift := _likely_split(jump, deviation)):
            return JudgedJump("split", day, decided, jump, shift=shift)
        if jump > np.log(2.2) or jump < -np.log(12):
            return JudgedJump("level_break", day, decided, jump, dropped=1, shift=jump)
    return JudgedJump("real_move", day, decided, jump)


def _likely_split(jump: float, deviation: float) -> float:
    # Real falls of a third are common, and so are bids at a premium of a half.
    if abs(jump + np.log(1.5)) < 0.02:
        return -np.log(1.5)
    return _matching_ratio(jump, _SPLIT_RATIOS, float(np.clip(3 * deviation, 0.04, 0.06)))


def _matching_ratio(jump: float, ratios: Floats, tolerance: float) -> float:
    """The signed log of the ratio that explains `jump`, or 0 where none does."""
    candidates = np.sign(jump) * np.log(ratios)
    nearest = float(candidates[np.abs(candidates - jump).argmin()])
    return nearest if abs(nearest - jump) < tolerance else 0.0
