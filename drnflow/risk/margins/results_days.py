"""What a company's results add to its risk, measured from all earlier reactions as they come.

Nothing here is part of a fit, so dates count from the day that they are first given.
"""

from dataclasses import dataclass

import numpy as np

from drnflow.distributions import Floats, Integers
from drnflow.distributions.grid import Flags
from drnflow.distributions.quantile_functions import LEVELS, student_scores
from drnflow.features.panel import Panel, once_a_window
from drnflow.risk.margins.moves import daily_moves, results_cells
from drnflow.risk.margins.running import running_sums
from drnflow.risk.margins.stock_days import split_moves

USUAL_REACTION = 3.5  # in a stock's own moves on other days, until reactions have been seen
USUAL_WEIGHT = 10  # in reactions, of any stocks
OTHERS_WEIGHT = 5  # in a stock's own reactions
HALF_LIFE = 1000
SUREST = 3.0  # log odds: a company may always change its hour
UNIT_HALF_LIFE = 120


@dataclass(frozen=True)
class Reactions:
    """Each array is (days, tickers), and a row uses no later move."""

    moves: Floats  # the stock's own move on a day of results, and otherwise zero
    size: Floats  # the mean size that results are expected to add to a move
    early: Floats  # the chance that the reaction to an untimed date comes on that very day


@once_a_window
def reactions(panel: Panel) -> Reactions:
    """Of a panel that has results dates."""
    assert panel.results is not None
    parts, raw, cells = split_moves(panel), daily_moves(panel), results_cells(panel)
    moves = np.zeros_like(parts.own)
    moves[cells] = np.nan_to_num(
        raw[cells] - parts.beta[cells] * np.nan_to_num(parts.market)[cells[0]]
    )
    days = running_sums(parts.present.astype(np.float32), UNIT_HALF_LIFE)
    unit = (running_sums(np.abs(parts.own), UNIT_HALF_LIFE) + parts.level) / (days + 1.3)
    stocks, rows, timed = (each[panel.results.rows < len(raw)] for each in panel.results)

    # An untimed reaction is measured on its second day, from both days less one ordinary day.
    over = rows + ~timed < len(raw)
    first, last = (rows[over], stocks[over]), ((rows + ~timed)[over], stocks[over])
    both = np.sqrt(np.maximum(moves[first] ** 2 + moves[last] ** 2 - 1.5 * unit[last] ** 2, 0))
    sizes = np.minimum(np.where(timed[over], np.abs(moves[last]), both) / unit[last], 20)
    counts = _scattered(raw, last, ~np.isnan(raw[first] + raw[last]))
    sums = running_sums(counts * _scattered(raw, last, sizes), HALF_LIFE)
    counts = running_sums(counts, HALF_LIFE)
    usual = (sums.sum(axis=1) + USUAL_WEIGHT * USUAL_REACTION) / (counts.sum(axis=1) + USUAL_WEIGHT)
    multiple = (sums + OTHERS_WEIGHT * usual[:, None]) / (counts + OTHERS_WEIGHT)

    first, last = (rows[~timed], stocks[~timed]), ((rows + 1)[~timed & over], stocks[~timed & over])
    on_first, on_last = (
        _scattered(raw, at, _log_odds(moves[at] / unit[at])) for at in (first, last)
    )
    before = running_sums(on_first - on_last, HALF_LIFE) - on_first
    early = 0.5 + np.tanh((before.clip(-SUREST, SUREST) + on_first) / 2) / 2
    return Reactions(moves, unit * np.sqrt(np.maximum(multiple**2 - 1, 0)), early)


def _scattered(like: Floats, cells: tuple[Integers, Integers], values: Floats | int) -> Floats:
    table = np.zeros_like(like)
    table[cells] = values
    return table


def _log_odds(moves: Floats) -> Floats:
    """That moves of these many units are reactions: both kinds follow a Student t with 4."""
    return 2.5 * np.log((4 + moves**2) / (4 + (moves / USUAL_REACTION) ** 2)) - np.log(
        USUAL_REACTION
    )


def coming_reactions(panel: Panel, origins: Integers) -> tuple[Floats, Floats]:
    """(origins, tickers) twice: the reactions expected in the horizon, and the size of each."""
    assert panel.results is not None
    (stocks, rows, timed), known = panel.results, reactions(panel)

    def inside(chosen: Flags, first: Integers) -> Floats:
        """How many of the chosen dates are in the horizons that begin on the rows `first`."""
        start, stop = first[0], first[-1] + panel.horizon
        chosen = chosen & (rows >= start) & (rows < stop)
        dates = np.zeros((stop - start + 1, len(panel.tickers)), np.float32)
        dates[rows[chosen] - start + 1, stocks[chosen]] = 1
        earlier = dates.cumsum(axis=0)
        return earlier[first - start + panel.horizon] - earlier[first - start]

    early = known.early[origins]
    untimed = early * inside(~timed, origins + 1) + (1 - early) * inside(~timed, origins)
    return inside(timed, origins + 1) + untimed, known.size[origins]


def reaction_quantiles(counts: Floats, sizes: Floats) -> Floats:
    """(n, 9): of a sum of reactions, each a Student t with 4. A count under 1 is a chance."""
    tails = np.minimum(LEVELS, 1 - LEVELS) / np.clip(counts, 1e-9, 1)[:, None]
    scores = np.sign(0.5 - LEVELS) * student_scores(np.minimum(tails, 0.5))
    return scores * (sizes * np.sqrt(np.maximum(counts, 1)))[:, None]
