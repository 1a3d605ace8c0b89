"""Joint draws of all stocks' returns over a horizon."""

import numpy as np

from drnflow.distributions import Floats
from drnflow.models.stocks.common_tails import CommonTails
from drnflow.models.stocks.correlations import Correlations

_LATENT = np.linspace(-8, 8, 257)  # each stock's return is tabulated at these latent moves


def draw_scenarios(returns: Floats, quantiles: Floats, horizon: int, n: int, seed: int) -> Floats:
    """Draw `n` sets of log returns over the horizon: (n, stocks)."""
    random = np.random.default_rng(seed)
    factors, own = Correlations.at(returns, np.array([len(returns) - 1])).factors(horizon)
    normals = factors.T.astype(np.float32) @ random.standard_normal((len(factors), n), np.float32)
    tails = CommonTails.over(horizon)
    states = random.choice(len(tails.chances), n, p=tails.chances)
    scales, shifts = tails.scales[states], tails.shifts[states]
    tables = quantiles @ tails.margin_weights(_LATENT)
    scenarios = np.empty((len(quantiles), n))
    for stock, table in enumerate(tables):
        normal = normals[stock] + own[stock] * random.standard_normal(n)
        scenarios[stock] = np.interp(shifts + scales * normal, _LATENT, table)
    return scenarios.T
