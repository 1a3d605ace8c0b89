"""Daily returns, made fit to judge correlations from. Each array is (days, stocks)."""

import numpy as np

from drnflow.distributions import Floats

_VOLATILITY_WINDOW = 250
_LARGEST_MOVE = 5.0  # in volatilities, so that one jump cannot decide a correlation
_TWINS, _TWIN_DAYS = 0.9, 30  # the least correlation, over at least this many days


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
