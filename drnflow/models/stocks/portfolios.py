"""Forecasts of portfolios' returns: from the stocks' forecasts, and by historical simulation.

Each forecast is 11 numbers: the nine quantiles at `LEVELS`, then the shortfalls at 1% and 5%.
"""

from collections.abc import Iterable, Mapping
from functools import lru_cache

import numpy as np

from drnflow.distributions import Floats, Integers
from drnflow.distributions.quantile_functions import LEVELS, SCORES
from drnflow.models.stocks.common_tails import CommonTails, normal_cdf, normal_nodes
from drnflow.models.stocks.correlations import Correlations

_TAIL_LEVELS = LEVELS[:2]
_FIGURES = len(LEVELS) + len(_TAIL_LEVELS)
_HISTORICAL_DAYS = 500
_ORIGINS_AT_ONCE = 64

_LATENT = 2 * np.sinh(np.linspace(-2, 2, 33))  # a stock's latent move
_CORRELATIONS = np.linspace(-1, 1, 21)  # of a stock's normal with the portfolio's
_NORMALS = np.linspace(-4.5, 4.5, 61)  # the portfolio's normal


def forecast_portfolios(
    returns: Floats, origins: Integers, quantiles: Mapping[int, Floats], weights: Floats
) -> dict[int, Floats]:
    """The distribution that scenarios would give each portfolio, worked out without drawing any."""
    forecasts = _blank(quantiles, weights)
    for first in range(0, len(origins), _ORIGINS_AT_ONCE):
        part = slice(first, first + _ORIGINS_AT_ONCE)
        correlations = Correlations.at(returns, origins[part])
        for horizon, stocks in quantiles.items():
            margins = np.nan_to_num(stocks[part])
            for portfolio, held in enumerate(weights[:, part]):
                forecasts[horizon][portfolio, part] = _forecast(
                    correlations, margins, held, horizon
                )
    return forecasts


def _forecast(correlations: Correlations, margins: Floats, held: Floats, horizon: int) -> Floats:
    to_latent, expectations, masses = _tables(horizon)
    linked = correlations.with_sums(held * (margins @ SCORES), horizon)
    by_correlation = _shares(linked, _CORRELATIONS) * held[..., None]
    holdings = by_correlation.swapaxes(1, 2) @ np.expm1(margins @ to_latent)
    values = holdings.reshape(len(held), -1) @ expectations
    return _figures(values.reshape(len(held), len(masses), -1), masses)


@lru_cache(maxsize=16)
def _tables(horizon: int) -> tuple[Floats, Floats, Floats]:
    tails = CommonTails.over(horizon)
    noises, chances = normal_nodes(16)
    expectations = []
    for correlation in _CORRELATIONS:
        normals = correlation * _NORMALS[:, None] + np.sqrt(1 - correlation**2) * noises
        latent = tails.shifts[:, None, None] + tails.scales[:, None, None] * normals
        expectations.append((chances @ _shares(latent, _LATENT)).reshape(-1, len(_LATENT)).T)
    steps = np.diff(normal_cdf(_NORMALS[1:-1]), prepend=0, append=1)
    return tails.margin_weights(_LATENT), np.vstack(expectations), np.outer(tails.chances, steps)


def _shares(values: Floats, points: Floats) -> Floats:
    """Each value split between its two nearest points, as in linear interpolation."""
    places = np.interp(values, points, np.arange(len(points)))[..., None]
    below = np.minimum(places.astype(np.intp), len(points) - 2)
    shares = np.zeros((*values.shape, len(points)))
    np.put_along_axis(shares, below, below + 1 - places, axis=-1)
    np.put_along_axis(shares, below + 1, places - below, axis=-1)
    return shares


def _figures(values: Floats, masses: Floats) -> Floats:
    """Quantiles and shortfalls, where each mass lies evenly between two neighbouring values."""
    origins = len(values)
    size = np.abs(values).mean(axis=(1, 2))[:, None]
    values = np.sort(values) / np.where(size > 0, size, 1)[..., None] + 1e-6 * _NORMALS
    bends = np.diff(masses / np.diff(values), prepend=0, append=0).reshape(origins, -1)
    order = values.reshape(origins, -1).argsort()
    knots = np.take_along_axis(values.reshape(origins, -1), order, axis=1)
    densities = np.take_along_axis(bends, order, axis=1).cumsum(axis=1)[:, :-1]
    between = densities * np.diff(knots)
    cdf = between.cumsum(axis=1)
    partial_means = (between * (knots[:, 1:] + knots[:, :-1]) / 2).cumsum(axis=1)

    at = np.arange(origins)[:, None], (cdf[:, None] < LEVELS[:, None]).sum(axis=-1)
    excess, upper = cdf[at] - LEVELS, knots[:, 1:][at]
    quantiles = upper - excess / densities[at]
    shortfalls = (partial_means[at] - excess * (upper + quantiles) / 2) / LEVELS
    return size * np.hstack([quantiles, shortfalls[:, : len(_TAIL_LEVELS)]])


def historical_simulation(
    returns: Floats, origins: Integers, horizons: Iterable[int], weights: Floats
) -> dict[int, Floats]:
    """The baseline: what the origin's weights would have returned on each of the last 500 days."""
    forecasts = _blank(horizons, weights)
    if not len(origins):
        return forecasts
    first = max(int(origins[0]) + 1 - _HISTORICAL_DAYS, 0)
    rows = first + np.flatnonzero(~np.isnan(returns[first : origins[-1] + 1]).all(axis=1))
    days = returns[rows]
    days = np.where(np.isnan(days), np.nanmean(days, axis=1, keepdims=True), days)
    ages = origins[:, None] - rows
    counted = (ages >= 0) & (ages < _HISTORICAL_DAYS)
    for horizon, figures in forecasts.items():
        outcomes = weights @ np.expm1(np.sqrt(horizon) * days).T
        figures[:] = _sample_figures(np.sort(np.where(counted, outcomes, np.inf)), counted.sum(1))
    return forecasts


def _sample_figures(ordered: Floats, counts: Integers) -> Floats:
    """Quantiles and shortfalls of the first `counts` of each row, all equally likely."""
    tallies = LEVELS * counts[:, None]
    at = np.arange(len(counts))[:, None], np.ceil(tallies - 1e-9).astype(np.intp) - 1
    quantiles = ordered[:, *at]
    shortfalls = (ordered.cumsum(axis=-1)[:, *at] - (at[1] + 1 - tallies) * quantiles) / tallies
    return np.concatenate([quantiles, shortfalls[..., : len(_TAIL_LEVELS)]], axis=-1)


def _blank(horizons: Iterable[int], weights: Floats) -> dict[int, Floats]:
    return {horizon: np.empty((*weights.shape[:2], _FIGURES)) for horizon in horizons}
