"""What a company's results add to its risk, measured from all earlier reactions as they come.

Nothing here is part of a fit, so dates count from the day that they are first given.
"""

from dataclasses import dataclass

import numpy as np

from drnflow.distributions import Floats, Integers
from drnflow.distributions.grid import Flags
from drnflow.distributions.quantile_functions import LEVELS, student_scores
from drnflow.features.panel import ResultsDays
from drnflow.risk.margins.one_factor import OneFactor
from drnflow.risk.margins.running import running_sums

RESIDUAL_HALF_LIFE = 120  # of a stock's ordinary residual, which is the unit of its reactions
REACTION_HALF_LIFE = 1000
PRIOR_REACTION = 3.5  # in ordinary residuals, until reactions have been seen
PRIOR_REACTIONS = 10  # the weight of that, in reactions of any stocks
OTHERS_REACTIONS = 5  # the weight of all stocks' mean, in a stock's own reactions
LARGEST_REACTION = 20
SUREST_TIMING = 3.0  # in log odds: a company may always change its hour


@dataclass(frozen=True, kw_only=True)
class Reactions:
    """Each array is (days, tickers), and a row uses no later return."""

    dates: ResultsDays
    residuals: Floats  # on a day that may have reacted to results, and otherwise zero
    scale: Floats  # of the Student t that one announcement adds to a return
    same_day_chance: Floats  # that the reaction to an untimed date comes on that very day

    def due(self, origins: Integers, horizon: int) -> Floats:
        """(origins, tickers): the number of reactions that are expected within the horizon."""
        timed = self._dates_within(self.dates.timed, origins + 1, horizon)
        if_same_day = self._dates_within(~self.dates.timed, origins + 1, horizon)
        if_next_day = self._dates_within(~self.dates.timed, origins, horizon)
        chance = self.same_day_chance[origins]
        return timed + chance * if_same_day + (1 - chance) * if_next_day

    def _dates_within(self, chosen: Flags, starts: Integers, days: int) -> Floats:
        """(starts, tickers): how many `chosen` dates lie in the `days` rows from each start."""
        stocks, rows, _ = self.dates
        first, stop = starts[0], starts[-1] + days
        chosen = chosen & (rows >= first) & (rows < stop)
        has_date = np.zeros((stop - first, self.scale.shape[1]), np.float32)
        has_date[rows[chosen] - first, stocks[chosen]] = 1
        dates_before = np.cumulative_sum(has_date, axis=0, include_initial=True)
        return dates_before[starts - first + days] - dates_before[starts - first]


def reaction_days(dates: ResultsDays, shape: tuple[int, ...]) -> Flags:
    """(days, tickers): where a close may have reacted. An untimed date marks the next day too."""
    stocks = np.append(dates.stocks, dates.stocks[~dates.timed])
    rows = np.append(dates.rows, dates.rows[~dates.timed] + 1)
    past = rows < shape[0]
    marked = np.zeros(shape, bool)
    marked[rows[past], stocks[past]] = True
    return marked


def measure_reactions(returns: Floats, factors: OneFactor, dates: ResultsDays) -> Reactions:
    """From all daily `returns`, and the `factors` of those that are no reactions."""
    market = np.nan_to_num(factors.market).astype(np.float32)[:, None]
    residuals = np.where(reaction_days(dates, returns.shape), returns - factors.beta * market, 0)

    # The mean absolute residual of other days, which starts at 3/4 of the stock's volatility.
    sums = running_sums(np.abs(factors.residuals), RESIDUAL_HALF_LIFE) + factors.volatility
    ordinary = sums / (running_sums(factors.present, RESIDUAL_HALF_LIFE) + 4 / 3)

    multiples = _mean_reactions(residuals / ordinary, dates)
    return Reactions(
        dates=dates,
        residuals=np.nan_to_num(residuals),
        scale=ordinary * np.sqrt(np.maximum(multiples**2 - 1, 0)),
        same_day_chance=_same_day_chances(residuals / ordinary, dates),
    )


def reaction_quantiles(counts: Floats, scales: Floats) -> Floats:
    """(n, 9): of the sum of `counts` reactions, each a Student t with 4 degrees of freedom.

    A count under 1 is the chance of one reaction, whose tails are that much less likely.
    """
    tails = np.minimum(LEVELS, 1 - LEVELS) / np.clip(counts, 1e-9, 1)[:, None]
    scores = np.sign(0.5 - LEVELS) * student_scores(np.minimum(tails, 0.5))
    return scores * (scales * np.sqrt(np.maximum(counts, 1)))[:, None]


def _mean_reactions(standardised: Floats, dates: ResultsDays) -> Floats:
    """Each stock's mean absolute reaction so far, shrunk to the mean of all stocks'."""
    last_rows = dates.rows + ~dates.timed
    over = last_rows < len(standardised)
    stocks, last_rows = dates.stocks[over], last_rows[over]
    first, last = standardised[dates.rows[over], stocks], standardised[last_rows, stocks]
    # An untimed reaction is measured from both its days, less an ordinary day's mean square.
    untimed = np.sqrt(np.maximum(first**2 + last**2 - 1.5, 0))
    reactions = np.where(dates.timed[over], np.abs(first), untimed)

    sizes, seen = np.zeros((2, *standardised.shape), np.float32)
    sizes[last_rows, stocks] = np.nan_to_num(reactions).clip(max=LARGEST_REACTION)
    seen[last_rows, stocks] = ~np.isnan(reactions)
    sums, counts = running_sums(sizes, REACTION_HALF_LIFE), running_sums(seen, REACTION_HALF_LIFE)
    all_sums = sums.sum(axis=1, keepdims=True) + PRIOR_REACTIONS * PRIOR_REACTION
    of_all = all_sums / (counts.sum(axis=1, keepdims=True) + PRIOR_REACTIONS)
    return (sums + OTHERS_REACTIONS * of_all) / (counts + OTHERS_REACTIONS)


def _same_day_chances(standardised: Floats, dates: ResultsDays) -> Floats:
    """(days, tickers): the chance that the reaction to an untimed date comes on that very day.

    It is Bayes' rule, from the days on which the stock moved at its earlier dates, and from today.
    """
    first_day = _log_likelihood_ratios(standardised, dates, lag=0)
    second_day = _log_likelihood_ratios(standardised, dates, lag=1)
    earlier = running_sums(first_day - second_day, REACTION_HALF_LIFE) - first_day
    log_odds = earlier.clip(-SUREST_TIMING, SUREST_TIMING) + first_day
    return 1 / (1 + np.exp(-log_odds))


def _log_likelihood_ratios(standardised: Floats, dates: ResultsDays, lag: int) -> Floats:
    """Of a reaction over an ordinary day, `lag` rows after each untimed date; elsewhere zero.

    Both kinds of day follow a Student t with 4 degrees of freedom.
    """
    seen = ~dates.timed & (dates.rows + lag < len(standardised))
    cells = dates.rows[seen] + lag, dates.stocks[seen]
    squares = standardised[cells] ** 2
    ratios = ((4 + squares) / (4 + squares / PRIOR_REACTION**2)) ** 2.5 / PRIOR_REACTION
    logs = np.zeros_like(standardised)
    logs[cells] = np.nan_to_num(np.log(ratios))
    return logs
