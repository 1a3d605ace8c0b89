"""What a company's results add to its risk, measured from all earlier reactions as they come.

Nothing here is part of a fit, so dates count from the day that they are first given.
"""

from dataclasses import dataclass

import numpy as np

from drnflow.distributions import Floats, Integers
from drnflow.distributions.grid import Flags
from drnflow.distributions.quantile_functions import LEVELS, student_scores
from drnflow.features.panel import Panel, ResultsDays, once_a_window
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
    moves[cells] = raw[cells] - parts.beta[cells] * np.nan_to_num(parts.market)[cells[0]]
    # The unit is a stock's mean own move on other days, which starts at 3/4 of its level.
    days = running_sums(parts.present.astype(np.float32), UNIT_HALF_LIFE)
    unit = (running_sums(np.abs(parts.own), UNIT_HALF_LIFE) + parts.level) / (days + 4 / 3)
    added = np.sqrt(np.maximum(_multiples(moves / unit, panel.results) ** 2 - 1, 0))
    early = _early_chances(moves / unit, panel.results)
    return Reactions(np.nan_to_num(moves, copy=False), unit * added, early)


def _multiples(moves: Floats, results: ResultsDays) -> Floats:
    """Each stock's mean reaction so far, in units, leaning on that of all stocks."""
    over = results.rows + ~results.timed < len(moves)
    stocks, rows, timed = results.stocks[over], results.rows[over], results.timed[over]
    first, last = moves[rows, stocks], moves[rows + ~timed, stocks]
    # An untimed reaction is measured from both its days, less an ordinary day's mean square.
    sizes = np.where(timed, np.abs(first), np.sqrt(np.maximum(first**2 + last**2 - 1.5, 0)))
    tables = np.zeros((2, *moves.shape), np.float32)
    tables[:, rows + ~timed, stocks] = np.nan_to_num(sizes).clip(max=20), ~np.isnan(sizes)
    sums, counts = (running_sums(table, HALF_LIFE) for table in tables)
    usual = (sums.sum(axis=1) + USUAL_WEIGHT * USUAL_REACTION) / (counts.sum(axis=1) + USUAL_WEIGHT)
    return (sums + OTHERS_WEIGHT * usual[:, None]) / (counts + OTHERS_WEIGHT)


def _early_chances(moves: Floats, results: ResultsDays) -> Floats:
    """From which of their two days a stock's untimed dates have moved, today's included."""
    evidence = np.zeros((2, *moves.shape), np.float32)
    for day, log_odds in enumerate(evidence):
        seen = ~results.timed & (results.rows + day < len(moves))
        cells = results.rows[seen] + day, results.stocks[seen]
        # That the move is a reaction: both kinds of day follow a Student t with 4 degrees.
        squares = moves[cells] ** 2
        ratios = ((4 + squares) / (4 + squares / USUAL_REACTION**2)) ** 2.5 / USUAL_REACTION
        log_odds[cells] = np.nan_to_num(np.log(ratios))
    first, second = evidence
    before = running_sums(first - second, HALF_LIFE) - first
    return 0.5 + np.tanh((before.clip(-SUREST, SUREST) + first) / 2) / 2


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
