"""Draws of the assets' returns, given those of some assets or markets.

Each free draw gains its linear regression on what the conditions still lack, so a beta holds
however far the move. The equations are under "Stresses" in docs/reference/risk-model.md.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from drnflow.distributions import Floats
from drnflow.distributions.forecast import random_numbers
from drnflow.distributions.grid import Flags
from drnflow.errors import InputError
from drnflow.risk.dependence.copula import Copula
from drnflow.risk.dependence.daily import rolling_sums
from drnflow.risk.dependence.draws import draw
from drnflow.risk.dependence.mixture import normal_mixture

DEGREES_OF_FREEDOM = 6  # of the Student t by which a far move widens all that is left
JUMP_CHANCE = 0.05  # at one day, that what is given has news of its own
JUMP_SIZES = 4.0 ** np.arange(1, 6)  # how much such news adds to the residual variance
JUMP_TAIL = 1.5  # a size's chance falls as this power of it
SLOPE_HALF_LIFE = 125
SLOPE_PRIOR = 45  # the model's slopes count for as much as this many past horizons
_MOST_WIDENING = 10.0  # reached by conditions that contradict each other, such as twins apart
_LEAST_LINEAR = 0.1  # the share of its price below which a falling asset slows, never to reach 0
_TINY = 1e-30


class Conditions(NamedTuple):
    """The mean simple return of each set of assets: of one stock, or of a market."""

    sets: Flags  # (conditions, assets)
    moves: Floats  # (conditions,)


class Response(NamedTuple):
    """How the assets respond to the conditions, for each size of jump. The first is none."""

    chances: Floats  # (sizes,), given the conditions
    slopes: Floats  # (sizes, assets, conditions)
    widenings: Floats  # (sizes,)


def draw_given(
    copula: Copula, past: Floats, given: Conditions, *, horizon: int, n: int, seed: int
) -> Floats:
    """Simple returns (assets, n) that meet the conditions, in single precision.

    With the means mu, a free draw y0, and the conditions A y = y*:

        y = mu + c (y0 - mu) + B (y* - A mu - c A (y0 - mu))

    where the slopes B and the widening c are those of a jump size drawn by its chance.
    `past` (days, assets) holds the simple returns up to the origin.
    """
    means, deviations = normal_mixture().moments(copula.quantiles[0])
    weights = given.sets / given.sets.sum(axis=1, keepdims=True)
    surprises = given.moves - weights @ means
    response = _response(copula, deviations, past, weights, surprises, horizon)
    # Evenly spread, so that each size has its share of the draws.
    levels = (random_numbers(seed, horizon, 1).permutation(n) + 0.5) / n
    sizes = response.chances.cumsum()[:-1].searchsorted(levels)

    returns = draw(copula, horizon, n, seed)
    np.expm1(returns, out=returns)
    returns -= means[:, None].astype(np.float32)
    returns *= response.widenings[sizes].astype(np.float32)
    misses = surprises[:, None] - weights.astype(np.float32) @ returns
    # One product serves all sizes: a draw's misses stand in the rows of its size, and are 0 in
    # the others. A last row of ones adds the means.
    by_size = (sizes == np.arange(len(response.chances))[:, None])[:, None] * misses
    left = np.column_stack([*response.slopes, means])
    right = np.vstack([*by_size, np.ones(n)])
    returns += left.astype(np.float32) @ right.astype(np.float32)

    _keep_prices_positive(returns)
    _meet_exactly(returns, given)
    return returns


def _response(
    copula: Copula,
    deviations: Floats,
    past: Floats,
    weights: Floats,
    surprises: Floats,
    horizon: int,
) -> Response:
    """For conditions with these `weights` (conditions, assets), `surprises` from their means.

    Given a size of jump, returns are taken to be a multivariate Student t, whose conditional mean
    is linear and whose conditional spread grows with the surprises' Mahalanobis distance. A jump
    adds variance to what no market explains in each condition. So a far fall of one stock is
    mostly its own news, and one of an index is the market's.
    """
    quantiles = copula.quantiles[0]
    deviations = np.copysign(deviations, quantiles[:, -1] - quantiles[:, 0])  # of inverse assets
    covariances = _covariances(copula, deviations, weights)
    without_markets = replace(copula, correlations=copula.correlations.without_factors())
    residual_covariances = _covariances(without_markets, deviations, weights)
    variances = np.diagonal(weights @ covariances) + _TINY
    # An exchange rate is a market of its own, with no residual. All its news is its own.
    has_no_residual = np.diagonal(weights @ residual_covariances) < 1e-6 * variances
    is_alone = has_no_residual & (np.count_nonzero(weights, axis=1) == 1)
    residual_covariances[:, is_alone] = covariances[:, is_alone]
    jitter = np.diag(1e-9 * variances)  # conditions may repeat each other, as twins do
    among_conditions = weights @ covariances + jitter

    # Past slopes on an index are steady, and those on one stock are not. So they count by how much
    # of the condition's variance is the markets'.
    market_shares = 1 - np.diagonal(weights @ residual_covariances) / variances
    correction = _slope_correction(covariances, among_conditions, past, weights, horizon)
    covariances = covariances + (market_shares * correction) @ among_conditions

    # A market's residuals add up to zero, so they covary negatively. That is clipped away, or one
    # stock's bad news would lift the rest.
    news = np.clip(residual_covariances, np.minimum(covariances, 0), np.maximum(covariances, 0))
    news *= _largest_holdings(copula, deviations, weights) / variances
    sizes = np.append(0, JUMP_SIZES)[:, None, None]
    with_jumps = covariances + sizes * (news @ (weights @ news).T)  # (sizes, assets, conditions)
    precisions = np.linalg.inv(weights @ with_jumps + jitter)
    squared_distances = surprises @ precisions @ surprises

    # Bayes' rule, with each size's Student t density of the surprises.
    jump_chance, by_size = JUMP_CHANCE / horizon, JUMP_SIZES**-JUMP_TAIL
    priors = np.append(1 - jump_chance, jump_chance * by_size / by_size.sum())
    freedom, count = DEGREES_OF_FREEDOM, len(surprises)
    log_densities = np.linalg.slogdet(precisions).logabsdet / 2
    log_densities -= (freedom + count) / 2 * np.log1p(squared_distances / (freedom - 2))
    chances = priors * np.exp(log_densities - log_densities.max())
    widenings = np.sqrt((freedom - 2 + squared_distances) / (freedom - 2 + count))
    return Response(
        chances=chances / chances.sum(),
        slopes=with_jumps @ precisions,
        widenings=np.minimum(widenings, _MOST_WIDENING),
    )


def _covariances(copula: Copula, deviations: Floats, weights: Floats) -> Floats:
    """Of each asset with each condition: (assets, conditions)."""
    exposures = weights * deviations
    return np.column_stack([deviations * copula.times(each[None])[0] for each in exposures])


def _largest_holdings(copula: Copula, deviations: Floats, weights: Floats) -> Floats:
    """The largest deviation of one holding in each condition, with funds looked through.

    News comes from one company, and so matters little to a wide fund or a market.
    """
    exposures = np.zeros((len(weights), 1, copula.correlations.residual_scales.shape[1]))
    exposures[:, 0, copula.columns] = weights * deviations
    return np.array([np.abs(copula.correlations.on_sources(each)).max() for each in exposures])


def _slope_correction(
    covariances: Floats, among: Floats, past: Floats, weights: Floats, horizon: int
) -> Floats:
    """A ridge regression of the model's past errors on the conditions: (assets, conditions).

    Both are summed over every run of `horizon` days. A missing return counts as no error, so an
    asset with few of them keeps the model's slopes.
    """
    slopes = np.linalg.solve(among, covariances.T).T
    seen, past = ~np.isnan(past), np.nan_to_num(past)
    present = seen @ weights.T
    moves = past @ weights.T / (present + _TINY)
    errors = seen * (past - moves @ slopes.T)
    moves, errors = rolling_sums(moves, horizon), rolling_sums(errors, horizon)

    ages = np.arange(len(past))[::-1]
    day_weights = 0.5 ** (ages / SLOPE_HALF_LIFE) * (present > 0).all(axis=1)
    squares = (day_weights * moves.T) @ moves
    # The prior has the model's correlations, and the variances of those days.
    scales = np.sqrt(squares.diagonal() / (day_weights.sum() + _TINY) / among.diagonal()) + 1e-9
    prior = SLOPE_PRIOR * horizon * among * np.outer(scales, scales)
    correction = np.linalg.solve(squares + prior, (day_weights * moves.T) @ errors).T
    return correction - slopes @ (weights @ correction)  # a condition's slope on itself stays 1


def _keep_prices_positive(returns: Floats) -> None:
    """Below a tenth of the price, a straight line is bent smoothly so that it stays above 0."""
    for row in np.flatnonzero(returns.min(axis=1) < _LEAST_LINEAR - 1):
        gross = 1 + returns[row]
        bent = _LEAST_LINEAR**2 / (2 * _LEAST_LINEAR - np.minimum(gross, _LEAST_LINEAR))
        returns[row] = np.maximum(gross, bent * (gross < _LEAST_LINEAR)) - 1


def _meet_exactly(returns: Floats, given: Conditions) -> None:
    """Scale the prices of each set until it has its move, from the smallest set to the largest.

    That undoes what bending changed. It succeeds whenever positive prices can meet the conditions.
    """
    settled = np.zeros(len(returns), bool)
    for at in given.sets.sum(axis=1).argsort(kind="stable"):
        members, gross = given.sets[at], 1 + given.moves[at]
        free, fixed = members & ~settled, members & settled
        needed = members.sum() * gross - np.sum(1 + returns[fixed], axis=0, dtype=float)  # by draw
        is_possible = needed > 0 if free.any() else np.abs(needed) < 1e-6 * members.sum()
        if not is_possible.all():
            raise InputError(
                "No returns of these stocks meet those conditions: the moves that are given for a "
                "market's stocks rule out its own. Give fewer of them, or milder ones."
            )
        if free.sum() == 1:
            returns[free] = needed - 1
        elif free.any():
            factors = needed / (free.sum() + free.astype(np.float32) @ returns)
            off = np.flatnonzero(np.abs(factors - 1) > 1e-6)
            cells = np.ix_(free, off)
            returns[cells] = (1 + returns[cells]) * factors[off] - 1
        settled |= members
