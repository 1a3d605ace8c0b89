"""Forecasts of portfolios' returns: from the stocks' forecasts, and by historical simulation.

A portfolio's return is `sum(weights * expm1(log returns))`: the origin's weights, held. A forecast
of it is 11 numbers: the nine quantiles at `LEVELS`, then the shortfalls at 1% and 5%, which are
the mean returns below those quantiles.
"""

from collections.abc import Iterable, Mapping

import numpy as np

from drnflow.distributions import Floats, Integers
from drnflow.distributions.quantile_functions import LEVELS
from drnflow.risk.dependence.correlations import Correlations
from drnflow.risk.dependence.portfolio_integral import integrate_portfolios
from drnflow.risk.dependence.scenarios import draw_scenarios

_SHORTFALLS = 2
_ORIGINS_AT_ONCE = 64
_DRAWS = 10_000
_HISTORICAL_DAYS = 500


def forecast_portfolios(
    returns: Floats, origins: Integers, quantiles: Mapping[int, Floats], weights: Floats
) -> dict[int, Floats]:
    """For each horizon, the forecasts that scenarios imply: (portfolios, origins, 11).

    `returns` is (days, stocks), one-day log returns with NaN where missing, and `origins` are
    rising rows of it. `quantiles` maps each horizon to the stocks' forecasts (origins, stocks, 9),
    NaN for a stock that has none. `weights` is (portfolios, origins, stocks), signed, and 0 for
    such a stock.

    A forecast is an integral, which is quick. Where stocks may move so far that the integral would
    be inexact, it is read off the 10,000 scenarios of seed 0 instead.

    >>> from drnflow.distributions.quantile_functions import SCORES
    >>> returns = np.random.default_rng(0).normal(0, 0.01, (100, 12))
    >>> stocks, one_stock = np.tile(0.01 * SCORES, (1, 12, 1)), np.eye(12)[None, :1]
    >>> forecast = forecast_portfolios(returns, np.array([99]), {1: stocks}, one_stock)[1][0, 0]
    >>> forecast[[1, 10]].round(3)  # the 5% quantile and shortfall
    array([-0.021, -0.032])
    """
    forecasts = _blank(quantiles, weights)
    for first in range(0, len(origins), _ORIGINS_AT_ONCE):
        part = slice(first, first + _ORIGINS_AT_ONCE)
        correlations, held = Correlations.at(returns, origins[part]), weights[:, part]
        for horizon, figures in forecasts.items():
            margins = quantiles[horizon][part]
            if held[:, np.isnan(margins[..., 0])].any():
                raise ValueError("A stock without a forecast must have a weight of 0.")
            levels, tails, inexact = integrate_portfolios(correlations, margins, held, horizon)
            for at in np.flatnonzero(inexact.any(axis=0)):
                past, books = returns[: origins[first + at] + 1], inexact[:, at]
                draws = draw_scenarios(past, margins[at], horizon, _DRAWS, seed=0)
                stocks = held[:, at].any(axis=0)
                simple = draws.T[stocks]
                outcomes = held[books, at][:, stocks] @ np.expm1(simple, out=simple)
                levels[books, at], tails[books, at] = _of_samples(outcomes)
            figures[:, part] = np.concatenate([levels, tails[..., :_SHORTFALLS]], axis=-1)
    return forecasts


def historical_simulation(
    returns: Floats, origins: Integers, horizons: Iterable[int], weights: Floats
) -> dict[int, Floats]:
    """The baseline: what the origin's weights would have returned on each of the last 500 days.

    The arguments and the result are as for `forecast_portfolios`. A day's log returns are scaled
    by the square root of the horizon. A stock with no return on a day takes the others' mean.

    >>> returns = np.log1p(np.linspace(-0.05, 0.049, 100))[:, None]
    >>> historical_simulation(returns, np.array([99]), [1], np.ones((1, 1, 1)))[1][0, 0, [1, 10]]
    array([-0.046, -0.048])
    """
    forecasts = _blank(horizons, weights)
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


def _blank(horizons: Iterable[int], weights: Floats) -> dict[int, Floats]:
    shape = (*weights.shape[:2], len(LEVELS) + _SHORTFALLS)
    return {horizon: np.empty(shape) for horizon in horizons}
