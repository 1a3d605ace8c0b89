"""Daily returns, made fit to judge correlations from. Each array is (days, stocks)."""

from typing import NamedTuple

import numpy as np

from drnflow.distributions import Floats
from drnflow.distributions.grid import Flags

_VOLATILITY_WINDOW = 250
_LARGEST_MOVE = 5.0  # in volatilities, so that one jump cannot decide a correlation
_TWINS, _TWIN_DAYS = 0.9, 30  # the least correlation, over at least this many days
_FACTORS = 4
_PLAIN_LEAD = 4.5  # in standard errors
_LEAST_LEAD = 0.04  # as a correlation


def in_volatilities(returns: Floats) -> Floats:
    """Each return over its stock's root mean square in the days that end with it."""
    present = ~np.isnan(returns)
    squares, counts = np.where(present, returns**2, 0).cumsum(axis=0), present.cumsum(axis=0)
    for running in (squares, counts):
        running[_VOLATILITY_WINDOW:] -= running[:-_VOLATILITY_WINDOW].copy()
    volatilities = np.sqrt(squares / np.maximum(counts, 1))
    moves = returns / np.where(volatilities > 1e-6, volatilities, np.nan)
    return np.clip(moves, -_LARGEST_MOVE, _LARGEST_MOVE)


def zero_filled(values: Floats) -> Floats:
    return np.where(np.isnan(values), 0, values)


def with_twins(returns: Floats) -> Floats:
    """Where a stock missed a day and its twin did not, it follows the twin as closely as it did.

    So a new share class, or a new fund on an old index, hedges from its first full quarter.
    """
    seen, known = 1.0 * ~np.isnan(returns), zero_filled(returns)
    counts = seen.sum(axis=0)
    gappy = np.flatnonzero((counts >= _TWIN_DAYS) & (counts < len(returns)))
    # Signs, so that one jump in common cannot make twins. For normals, sine gives the correlation.
    signs = np.sign(known).astype(np.float32)
    shared = np.abs(signs[:, gappy]).T @ np.abs(signs)
    agreed = np.abs(signs[:, gappy].T @ signs) - np.sqrt(shared)
    likeness = agreed / np.maximum(shared, _TWIN_DAYS) * (counts > counts[gappy, None])
    filled = returns.copy()
    for at in np.flatnonzero(likeness.max(axis=1, initial=0) > 2 / np.pi * np.arcsin(_TWINS)):
        stock, twin = gappy[at], likeness[at].argmax()
        both, missed = seen[:, stock] * seen[:, twin] > 0, seen[:, stock] < seen[:, twin]
        own, other = known[both, stock], known[both, twin]
        slope = own @ other / (other @ other)
        strays = np.resize(own - slope * other, missed.sum())
        filled[missed, stock] = slope * known[missed, twin] + strays
    return filled


def main_portfolios(moves: Floats) -> Floats:
    """Weights (stocks, few) that span the largest common moves. The first is the market."""
    series = np.random.default_rng(0).standard_normal((len(moves), _FACTORS))
    for _ in range(6):
        series = np.linalg.qr(moves @ (moves.T @ series))[0]
    weights = moves.T @ series
    return weights * np.where(weights.sum(axis=0) < 0, -1, 1)


class ClosingHours(NamedTuple):
    next_day: Floats  # what each day says of each stock's next move
    abroad: Flags  # (stocks,): those that lead or follow the market

    def synchronised(self, moves: Floats, horizon: int) -> Floats:
        """Moves whose correlations are those of sums over the horizon.

        All days but its last have their response inside it, so that share is moved a day forward.
        As much is taken from the next day as keeps each variance the same.
        """
        share = (horizon - 1) / horizon
        moved = moves + share * self.next_day
        moved[1:] -= (1 - np.sqrt(1 - share**2)) * self.next_day[:-1]
        return moved


def closing_hours(moves: Floats, known_days: int, portfolios: Floats) -> ClosingHours | None:
    """How stocks follow those that close later, or None if all close together.

    Tokyo learns tomorrow what New York did today. Responses are fitted on the first `known_days`,
    and only to the `portfolios`, and to the stocks that plainly lead or follow the first of them.
    """
    # Days are evened out, or a crisis would pass for evidence.
    even = moves[:known_days] / np.sqrt(np.square(moves[:known_days]).mean(axis=1) + 0.1)[:, None]
    market = even @ portfolios[:, :1]
    lateness = market[1:] * even[:-1] - market[:-1] * even[1:]
    lateness = lateness.sum(axis=0) / np.sqrt(np.square(lateness).sum(axis=0) + 1e-12)
    portfolios = np.column_stack([portfolios, lateness > _PLAIN_LEAD, lateness < -_PLAIN_LEAD])
    series, sizes, axes = np.linalg.svd(even @ portfolios, full_matrices=False)
    distinct = sizes > 1e-6 * sizes[0]
    leads = series[:-1, distinct].T @ series[1:, distinct]
    # Within one market, two series lead each other alike, but for chance and stale prices.
    chance = 2 * np.sqrt(2 * len(leads) / known_days) + _LEAST_LEAD
    if np.linalg.svd(leads - leads.T, compute_uv=False).max(initial=0) < chance:
        return None
    series = moves @ portfolios @ axes[distinct].T
    responses = np.linalg.pinv(series[: known_days - 1]) @ moves[1:known_days]
    return ClosingHours(series @ responses, np.abs(lateness) > _PLAIN_LEAD / 2)
