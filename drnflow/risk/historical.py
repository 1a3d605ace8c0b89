"""Historical simulation: the baseline that portfolios' forecasts are measured against."""

from collections.abc import Iterable

import numpy as np

from drnflow.distributions import Floats, Integers
from drnflow.distributions.quantile_functions import LEVELS

_SHORTFALLS = 2
_ORIGINS_AT_ONCE = 64
_HISTORICAL_DAYS = 500


def historical_simulation(
    returns: Floats, origins: Integers, horizons: Iterable[int], weights: Floats
) -> dict[int, Floats]:
    """What the origin's weights would have returned on each of the last 500 days.

    The arguments and the result are as for `forecast_portfolios`. A day's log returns are scaled
    by the square root of the horizon. A stock with no return on a day takes the others' mean.

    >>> returns = np.log1p(np.linspace(-0.05, 0.049, 100))[:, None]
    >>> historical_simulation(returns, np.array([99]), [1], np.ones((1, 1, 1)))[1][0, 0, [1, 10]]
    array([-0.046, -0.048])
    """
    shape = (*weights.shape[:2], len(LEVELS) + _SHORTFALLS)
    forecasts: dict[int, Floats] = {horizon: np.empty(shape) for horizon in horizons}
    for first in range(0, len(origins), _ORIGINS_AT_ONCE):
        part = slice(first, first + _ORIGINS_AT_ONCE)
        rows = np.arange(max(origins[first] + 1 - _HISTORICAL_DAYS, 0), origins[part][-1] + 1)
        rows = rows[~np.isnan(returns[rows]).all(axis=1)]
        days = returns[rows]
        days = np.where(np.isnan(days), np.nanmean(days, axis=1, keepdims=True), days)
        ages = origins[part, None] - rows
        counted = (ages >= 0) & (ages < _HISTORICAL_DAYS)
        for horizon, figures in forecasts.items():
            outcomes = weights[:, part] @ np.expm1(np.sqrt(horizon) * days).T
            levels, tails = _of_samples(np.where(counted, outcomes, np.nan))
            figures[:, part] = np.concatenate([levels, tails[..., :_SHORTFALLS]], axis=-1)
    return forecasts


def _of_samples(outcomes: Floats) -> tuple[Floats, Floats]:
    """The quantiles at `LEVELS` along the last axis, and the means below them. NaN is no sample."""
    ordered = np.sort(outcomes)
    tallies = LEVELS * (~np.isnan(outcomes)).sum(axis=-1, keepdims=True)
    ranks = np.ceil(tallies.round(6)).astype(np.intp)
    quantiles = np.take_along_axis(ordered, ranks - 1, axis=-1)
    sums = np.take_along_axis(ordered.cumsum(axis=-1), ranks - 1, axis=-1)
    return quantiles, (sums - (ranks - tallies) * quantiles) / tallies
