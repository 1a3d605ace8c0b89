"""Joint draws of all stocks' returns over a horizon."""

import numpy as np

from drnflow.distributions import Floats
from drnflow.risk.dependence.common_tails import common_tails
from drnflow.risk.dependence.correlations import MEMORY, Correlations

# Each stock's return is tabulated at evenly spaced latent moves, and is straight between them.
_LATENT, _STEP = np.linspace(-8, 8, 257, retstep=True)


def draw_scenarios(returns: Floats, quantiles: Floats, horizon: int, n: int, seed: int) -> Floats:
    """Draw `n` sets of log returns over `horizon` days, as an array of (n, stocks).

    `returns` is (days, stocks): one-day log returns up to the origin, NaN where missing. Only the
    last `correlations.MEMORY` rows matter. `quantiles` is (stocks, 9), each stock's forecast at
    `LEVELS`, which its draws follow; a stock whose quantiles are NaN gets NaN.

    The second half of the rows reuses the first half's normal draws with the sign turned. That
    halves the work, and makes averages steadier than those of independent draws.

    >>> from drnflow.distributions.quantile_functions import SCORES
    >>> returns = np.random.default_rng(0).normal(0, 0.01, (100, 12))
    >>> scenarios = draw_scenarios(returns, np.tile(0.01 * SCORES, (12, 1)), 1, n=10_000, seed=0)
    >>> scenarios.shape, float(np.mean(scenarios < 0.01 * SCORES[1]).round(2))
    ((10000, 12), 0.05)
    """
    random, pairs = np.random.default_rng(seed), (n + 1) // 2
    tails = common_tails()
    states = random.choice(len(tails.chances), (2, pairs), p=tails.chances)

    # In an order of their own, so that a stock's draws do not depend on its column.
    stocks = np.lexsort((quantiles[:, 0], np.nansum(returns[-MEMORY:], axis=0)))
    stocks = stocks[~np.isnan(quantiles[stocks, 0])]
    factors, own = Correlations.at(returns, np.array([len(returns) - 1])).factors(horizon)
    normals = _correlated_normals(random, factors[:, stocks], own[stocks], pairs)

    centres = ((tails.shifts[states] - _LATENT[0]) / _STEP).astype(np.float32)
    strides = (tails.scales[states] * [[1], [-1]] / _STEP).astype(np.float32)
    tables = (quantiles[stocks] @ tails.margin_weights(_LATENT)).astype(np.float32)
    rises = np.diff(tables, append=tables[:, -1:])

    # `np.interp` without its search, and a stock at a time to stay in the processor's cache.
    scenarios = np.full((len(quantiles), 2, pairs), np.nan)
    for stock, normal, table, rise in zip(stocks, normals, tables, rises, strict=True):
        places = (centres + strides * normal).clip(0, len(table) - 1)
        below = np.floor(places)
        at = below.astype(np.intp)
        scenarios[stock] = table.take(at) + rise.take(at) * (places - below)
    return scenarios.reshape(len(quantiles), -1)[:, :n].T


def _correlated_normals(
    random: np.random.Generator, factors: Floats, own: Floats, count: int
) -> Floats:
    """(stocks, count), with the correlations F'F + own², from as few draws as will do."""
    if len(own) <= len(factors):
        correlations = factors.T @ factors + np.diag(own**2 + 1e-8)  # the same stock may come twice
        factors, own = np.linalg.cholesky(correlations).T, np.zeros_like(own)
    normals = factors.T.astype(np.float32) @ random.standard_normal(
        (len(factors), count), np.float32
    )
    for stock in np.flatnonzero(own):
        normals[stock] += own[stock] * random.standard_normal(count, np.float32)
    return normals
