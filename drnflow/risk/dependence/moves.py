"""Daily returns, made fit to judge correlations from. Each array is (days, stocks)."""

import numpy as np

from drnflow.distributions import Floats

_VOLATILITY_WINDOW = 250
_LARGEST_MOVE = 5.0  # in volatilities, so that one jump cannot decide a correlation
_TWINS, _TWIN_DAYS = 0.9, 30  # the least correlation, over at least this many days
_FACTORS = 4
_PLAIN_LEAD = 4.0  # in standard errors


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


def next_day_moves(moves: Floats, known_days: int, portfolios: Floats) -> Floats | None:
    """What each day says of each stock's next move, if some close before others, or else None.

    Tokyo learns tomorrow what New York did today. Responses are fitted on the first `known_days`,
    and only to the `portfolios`, and to the stocks that plainly lead or follow the first of them.
    """
    today, tomorrow = moves[: known_days - 1], moves[1:known_days]
    market = moves[:known_days] @ portfolios[:, 0]
    lateness = (market[1:] @ today - market[:-1] @ tomorrow) / np.sqrt(market @ market + 1e-12)
    groups = np.column_stack([lateness > _PLAIN_LEAD, lateness < -_PLAIN_LEAD])
    series = moves @ np.column_stack([portfolios, groups])
    sizes, axes = np.linalg.eigh(series[:known_days].T @ series[:known_days])
    distinct = sizes > 1e-9 * sizes[-1]
    series = series @ (axes[:, distinct] / np.sqrt(sizes[distinct]))
    leads = series[: known_days - 1].T @ series[1:known_days]
    # Within one market, two series lead each other alike, but for chance.
    chance = (2 * np.sqrt(2 * len(leads)) + 1) / np.sqrt(known_days)
    if np.linalg.svd(leads - leads.T, compute_uv=False).max(initial=0) < chance:
        return None
    return series @ (series[: known_days - 1].T @ tomorrow)


def synchronised(moves: Floats, next_day: Floats, horizon: int) -> Floats:
    """Moves whose correlations are those of sums over the horizon.

    All days but its last have their response inside it, so that share is moved a day forward.
    As much is taken from the next day as keeps each variance the same.
    """
    share = (horizon - 1) / horizon
    moved = moves + share * next_day
    moved[1:] -= (1 - np.sqrt(1 - share**2)) * next_day[:-1]
    return moved
