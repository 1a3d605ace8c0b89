"""Judging a price jump: a bad print, a change of unit, a split, or a real move.

A *jump* is a move x of over 0.18 in log price between two closes, net of the market's move m unless
it is called "gross". It is measured against the volatility of an ordinary day,

    sigma = max(s20, |a5|, q, |m| / 2)

where s20 is a robust standard deviation of the stock's last 20 moves, a5 is the mean of its last
five, and q is the spread of all stocks' moves on the day.

In doubt a move is real. `_judge` tries the rules in order. They are drnflow's own, and
docs/reference/cleaning.md says how often they err.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from statistics import median
from typing import Literal

import numpy as np

from drnflow.data.cleaning.evidence import SPLIT_RATIOS, VERDICT_DAYS, Evidence
from drnflow.data.markets import LONGEST_GAP
from drnflow.distributions.grid import Floats

Kind = Literal["unit_change", "split", "spike", "level_break", "real_move", "pending"]
CHANGING_VERDICTS = ("split", "unit_change", "level_break", "spike")  # those that alter prices

# Which moves are looked into.
SMALLEST_JUMP = 0.18
_SUSPECT_SIGMAS = 6
_ALWAYS_SUSPECT = np.log(1.8)
_DEFAULT_VOLATILITY = 0.02  # of a stock that has too few returns of its own
_MAD_TO_SIGMA = 1.48  # a normal law's standard deviation, over its median absolute move

# How far real prices go in a day.
_DEEPEST_PANIC = 0.3  # a stock's fall on its market's worst day
_PANIC_SIGMAS = 40  # beyond which even that is no explanation, as for an exchange rate
_LARGE_BID = np.log(2.6)  # few takeover bids lift a price by more
_LARGEST_BID = np.log(4.5)
_DEEPEST_CRASH = np.log(12)

# How a jump is matched to a ratio.
_UNIT_RATIOS = np.array([100, 1000])
_SMALLEST_MISSED_SPLIT = 4  # in adjusted closes, a smaller factor is likelier a crash
_EXACT, _LOOSE, _ROUGH = 0.001, 0.08, 0.25  # tolerances, in log price

# In trading days. The last spans two half-yearly dividends.
_WEEK, _MONTH, _YEAR_AND_A_BIT = 5, 21, 280


@dataclass(frozen=True)
class JudgedJump:
    """What a jump on row `day` was, as first known on row `decided`."""

    kind: Kind
    day: int
    decided: int
    size: float
    dropped: int = 0  # rows from `day` on whose prices are not used
    shift: float = 0.0  # taken off the log prices from `day` on
    turbulent: bool = False  # a real move that large moves followed


@dataclass(frozen=True)
class _Jump:
    day: int
    size: float
    gross: float
    volatility: float  # sigma
    path: Floats  # net log prices from the jump's day to its verdict's, as far as they have come

    def judged(
        self,
        kind: Kind,
        *,
        wait: int,
        dropped: int = 0,
        shift: float = 0.0,
        turbulent: bool = False,
    ) -> JudgedJump:
        """The verdict that is reached `wait` trading days after the jump."""
        return JudgedJump(
            kind,
            self.day,
            decided=self.day + wait,
            size=self.size,
            dropped=dropped,
            shift=shift,
            turbulent=turbulent,
        )


def judge_jumps(log_prices: Floats, evidence: Evidence) -> Iterator[JudgedJump]:
    """Judge one stock's jumps in order of time. A verdict uses nothing after its `decided` row."""
    net_prices = log_prices - evidence.market_path
    unused_splits = dict(evidence.splits)
    earlier: list[JudgedJump] = []
    jumps = _find_jumps(net_prices, evidence, first_day=0)
    while (jump := next(jumps, None)) is not None:
        verdict = _judge(jump, evidence, unused_splits=unused_splits, earlier=earlier)
        if verdict is None:
            continue
        yield verdict
        earlier.append(verdict)
        if verdict.dropped or verdict.shift:  # the later moves have changed, so look again
            net_prices[jump.day : jump.day + verdict.dropped] = np.nan
            net_prices[jump.day :] -= verdict.shift
            jumps = _find_jumps(net_prices, evidence, first_day=jump.day + 1)


def _find_jumps(net_prices: Floats, evidence: Evidence, first_day: int) -> Iterator[_Jump]:
    """The large moves between closes, less those across a long gap or that the user vouches for."""
    priced_days = np.flatnonzero(~np.isnan(net_prices))
    moves = np.diff(net_prices[priced_days])
    for place in np.flatnonzero(np.abs(moves) > SMALLEST_JUMP).tolist():
        day_before, day = priced_days[place : place + 2].tolist()
        missing_days = day - day_before - 1
        if day < first_day or missing_days > LONGEST_GAP or evidence.vouched[day]:
            continue
        size = float(moves[place])
        recent_volatility = _recent_volatility(moves[:place][-20:])
        yield _Jump(
            day=day,
            size=size,
            gross=size + evidence.market_path[day] - evidence.market_path[day_before],
            volatility=max(recent_volatility, float(evidence.market_spread[day])),
            path=net_prices[day : day + VERDICT_DAYS + 1],
        )


def _recent_volatility(moves: Floats) -> float:
    """max(s20, |a5|) of these moves. The second shows a slide that has only just begun."""
    if len(moves) < _WEEK:
        return _DEFAULT_VOLATILITY
    robust_volatility = _MAD_TO_SIGMA * median(np.abs(moves).tolist())
    # Earlier bad prints cancel in the week's mean, so they cannot excuse the next one.
    slide = abs(moves[-_WEEK:].mean())
    return float(max(robust_volatility, slide))


def _judge(
    jump: _Jump,
    evidence: Evidence,
    *,
    unused_splits: dict[int, float],
    earlier: Sequence[JudgedJump],
) -> JudgedJump | None:
    """None for an ordinary move. A reported split that explains the jump leaves `unused_splits`."""
    day, size = jump.day, jump.size

    # What can be told on the day.
    if shift := unit_change(size):
        return jump.judged("unit_change", wait=0, shift=shift)
    if shift := _take_reported_split(size, unused_splits, range(day - VERDICT_DAYS, day + 1)):
        return jump.judged("split", wait=0, shift=shift)
    if abs(size) < min(_SUSPECT_SIGMAS * jump.volatility, _ALWAYS_SUSPECT):
        return None
    if _is_shared_with_a_peer(jump, evidence) or _may_be_the_markets_fall(jump, evidence):
        return None

    # What each of the next days may show.
    for wait in range(1, len(jump.path)):
        if _came_back(jump, wait, evidence):
            return jump.judged("spike", wait=wait, dropped=wait)
        if shift := _take_reported_split(size, unused_splits, rows=[day + wait]):
            return jump.judged("split", wait=wait, shift=shift)
    if len(jump.path) <= VERDICT_DAYS:
        return jump.judged("pending", wait=VERDICT_DAYS, dropped=len(jump.path))

    # The jump has lasted.
    if shift := _restated_close(jump, evidence) or _undone_rescaling(jump, earlier):
        return jump.judged("split", wait=VERDICT_DAYS, shift=shift)
    if _repeats_a_fault(jump, earlier):
        return jump.judged("level_break", wait=VERDICT_DAYS, dropped=1, shift=size)
    if _left_no_trace(jump, evidence):
        if shift := _likely_split(jump, evidence, earlier):
            return jump.judged("split", wait=VERDICT_DAYS, shift=shift)
        if size > _LARGE_BID or size < -_DEEPEST_CRASH:
            return jump.judged("level_break", wait=VERDICT_DAYS, dropped=1, shift=size)
    return jump.judged("real_move", wait=VERDICT_DAYS, turbulent=_is_turbulent(jump))


def unit_change(size: float) -> float:
    """The log shift of the change of unit, such as pence to pounds, that fits a jump, or 0."""
    return _matching_ratio(size, _UNIT_RATIOS, tolerance=_ROUGH)


def _take_reported_split(size: float, splits: dict[int, float], rows: Sequence[int]) -> float:
    """The log shift of a split on one of `rows` that explains the jump, or 0. It serves once."""
    tolerance = min(abs(size) / 3, _ROUGH)
    for row in rows:
        if row in splits and abs(size + np.log(splits[row])) < tolerance:
            return -float(np.log(splits.pop(row)))
    return 0.0


def _is_shared_with_a_peer(jump: _Jump, evidence: Evidence) -> bool:
    """Whether similar stocks went at least half as far, as when a sector or a country crashes.

    In doubt a loss is real, so one such stock vouches for a fall, and a rise needs two.
    """
    if abs(jump.size) >= _ALWAYS_SUSPECT:
        return False
    same_way = np.sign(jump.size) * evidence.peer_moves(jump.day)
    half_the_jump = max(abs(jump.gross), abs(jump.size)) / 2
    peer_count = ((same_way > half_the_jump) & (same_way < _DEEPEST_PANIC)).sum()
    peers_needed = 1 if jump.size < 0 else 2
    return bool(peer_count >= peers_needed)


def _may_be_the_markets_fall(jump: _Jump, evidence: Evidence) -> bool:
    """Among too few stocks to show the market, its crash and rebound look like a bad print."""
    deepest = min(_DEEPEST_PANIC, _PANIC_SIGMAS * jump.volatility)
    return not evidence.market_shown[jump.day] and -deepest < jump.size < 0


def _came_back(jump: _Jump, wait: int, evidence: Evidence) -> bool:
    """Whether the price leaps back after `wait` days, to where ordinary moves would have led.

    It must end within 4 sigma sqrt(wait + 1) of where it began, counting any moves meanwhile
    against it. That tolerance is kept between an eighth and a third of the jump.
    """
    if np.isnan(jump.path[wait]) or evidence.vouched[jump.day : jump.day + wait + 1].any():
        return False
    later_moves = _moves(jump.path[: wait + 1])
    distance_from_start = abs(jump.size + later_moves.sum())
    wandering_meanwhile = np.abs(later_moves[:-1]).sum()

    ordinary = 4 * jump.volatility * np.sqrt(wait + 1)
    # After a very deep fall, no real rebound makes up three quarters of the way.
    always_near = abs(jump.size) / (4 if jump.size < -_LARGE_BID else 8)
    tolerance = min(max(ordinary, always_near), abs(jump.size) / 3)
    return distance_from_start + wandering_meanwhile < tolerance


def _restated_close(jump: _Jump, evidence: Evidence) -> float:
    """The log shift where a halted stock's last close is merely repeated in other shares, or 0."""
    later_moves = _later_gross_moves(jump, evidence)
    is_halted = len(later_moves) > 0 and np.abs(later_moves).max() < 1e-8
    return _matching_ratio(jump.gross, SPLIT_RATIOS, tolerance=_EXACT) if is_halted else 0.0


def _undone_rescaling(jump: _Jump, earlier: Sequence[JudgedJump]) -> float:
    """The log shift that ends a short stretch on the wrong scale, whatever follows it, or 0."""
    last_shift = _last_shift(_within(_MONTH, jump, earlier))
    return -last_shift if abs(jump.size + last_shift) < _LOOSE else 0.0


def _repeats_a_fault(jump: _Jump, earlier: Sequence[JudgedJump]) -> bool:
    """Whether the stock's jumps of the last year show this one up as false."""
    last_year = _within(_YEAR_AND_A_BIT, jump, earlier)

    # A vendor that mixes two series flips between them, and at times stays on the wrong one.
    spikes = [abs(past.size) for past in last_year if past.kind == "spike"]
    is_another_flip = sum(abs(spike - abs(jump.size)) < _LOOSE for spike in spikes) >= 3

    # One that takes dividends off in the wrong unit makes the price leap at each of them.
    calm_rises = sum(
        past.size > 0 and past.kind != "spike" and not past.turbulent for past in last_year
    )
    is_another_leap = calm_rises >= 2 and jump.size > _ALWAYS_SUSPECT and not _is_turbulent(jump)

    # No real price makes up a very deep fall in one day.
    real_moves = [past.size for past in _within(_MONTH, jump, earlier) if past.kind == "real_move"]
    undoes_a_move = any(abs(1 + move / jump.size) < 1 / 8 for move in real_moves)
    undoes_a_deep_fall = jump.size > _LARGE_BID and undoes_a_move
    return is_another_flip or is_another_leap or undoes_a_deep_fall


def _left_no_trace(jump: _Jump, evidence: Evidence) -> bool:
    """A crash raises a stock's volatility and a bid pins its price. A split does neither."""
    later_sizes = np.abs(_later_gross_moves(jump, evidence))
    if not len(later_sizes):
        return False
    is_pinned = 0 < jump.size < _LARGEST_BID and later_sizes.mean() < jump.volatility / 2
    return not (is_pinned or _is_turbulent(jump))


def _is_turbulent(jump: _Jump) -> bool:
    """Whether the next days' moves average over 2.5 sigma, a threshold kept from 2.5% to 6%."""
    later_sizes = np.abs(_moves(jump.path))
    return len(later_sizes) > 0 and later_sizes.mean() > np.clip(2.5 * jump.volatility, 0.025, 0.06)


def _likely_split(jump: _Jump, evidence: Evidence, earlier: Sequence[JudgedJump]) -> float:
    """The log shift of the unreported split that the jump fits closely, or 0."""
    tolerance = float(np.clip(3.5 * jump.volatility, _LOOSE / 2, _LOOSE))
    last_shift = _last_shift(earlier)
    if abs(jump.size + last_shift) < tolerance:  # the end of a stretch on the wrong scale
        return -last_shift
    if 0 < jump.size < _LARGE_BID:  # likelier a takeover bid than a reverse split
        return 0.0
    smallest = _SMALLEST_MISSED_SPLIT if evidence.said_adjusted else 2
    shift = _matching_ratio(jump.size, SPLIT_RATIOS[smallest <= SPLIT_RATIOS], tolerance)
    if shift < 0 and evidence.shown_adjusted()[jump.day]:
        return 0.0  # in closes that are surely adjusted, a fall is real
    return shift


def _within(days: int, jump: _Jump, earlier: Sequence[JudgedJump]) -> list[JudgedJump]:
    return [verdict for verdict in earlier if jump.day - verdict.day <= days]


def _last_shift(verdicts: Sequence[JudgedJump]) -> float:
    return next((verdict.shift for verdict in reversed(verdicts) if verdict.shift), 0.0)


def _later_gross_moves(jump: _Jump, evidence: Evidence) -> Floats:
    return _moves(jump.path + evidence.market_path[jump.day : jump.day + len(jump.path)])


def _moves(path: Floats) -> Floats:
    return np.diff(path[~np.isnan(path)])


def _matching_ratio(size: float, ratios: Floats, tolerance: float) -> float:
    """The signed log of the ratio that explains a jump of `size`, or 0 where none does."""
    candidates = np.sign(size) * np.log(ratios)
    nearest = float(candidates[np.abs(candidates - size).argmin()])
    return nearest if abs(nearest - size) < tolerance else 0.0
