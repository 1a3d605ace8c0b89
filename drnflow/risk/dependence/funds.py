"""Finds the assets that a basket of the others replicates: index funds, geared funds and twins.

All are called funds here. Shrinking correlations would loosen a fund from its constituents, so
it is modelled as its basket plus a residual instead.
"""

from dataclasses import dataclass

import numpy as np

from drnflow.distributions import Floats, Integers
from drnflow.distributions.grid import Flags
from drnflow.risk.dependence.daily import FEWEST_DAYS, LARGEST_MOVE, STILL, exponential_weights

MOST_UNEXPLAINED = 0.07  # of a fund's variance, times its basket's diversification ratio squared
SCREEN = 0.2  # the most that the ridge regression may leave of a candidate's variance
RIDGE = 0.1  # of that regression, in which each variance is 1
TWIN_CORRELATION = 0.95
MOST_REGRESSORS = 200
TWIN_PREFERENCE = 1.25  # a twin alone is the basket, unless it leaves this many times as much
BASKET_HALF_LIFE, RESIDUAL_HALF_LIFE = 250.0, 40.0
STILLEST_DAY = 0.1  # added to a day's mean square, before the day is divided by its root
_TINY = 1e-12


@dataclass(frozen=True)
class Basket:
    """The simple return of the asset `fund` is `weights` times those of `assets`, or nearly."""

    fund: int
    assets: Integers
    weights: Floats
    volatilities: Floats  # of `assets`, daily


@dataclass(frozen=True)
class Fund:
    """A fund at some origins."""

    basket: Basket
    residual_variances: Floats  # (origins,), daily
    has_traded: Flags  # (origins,), on the origin's own day


def find_funds(
    returns: Floats, fitted_days: int, day_counts: Integers, names: np.ndarray
) -> list[Fund]:
    """The funds among log `returns` (days, assets), each after any fund in its basket.

    Baskets are fitted to the first `fitted_days`. Each origin knows the first `day_counts`.
    """
    fitted = slice(fitted_days)
    weights = exponential_weights(np.array([fitted_days]), {BASKET_HALF_LIFE: 1})[0]
    seen = ~np.isnan(returns)
    simple = np.where(seen, np.expm1(returns), 0)
    volatilities = np.sqrt(weights @ simple[fitted] ** 2 / (weights @ seen[fitted] + _TINY))
    usable = np.flatnonzero((seen[fitted].sum(axis=0) >= FEWEST_DAYS) & (volatilities > STILL))
    usable = usable[names[usable].argsort()]  # so that ties do not depend on the columns' order
    if len(usable) < 2:
        return []
    seen, volatilities = seen[:, usable], volatilities[usable]
    scaled = simple[:, usable] / volatilities

    # A missing return is taken to be its beta times the day's mean.
    market = scaled.sum(axis=1) / np.maximum(seen.sum(axis=1), 1)
    weighted = weights * market[fitted]
    betas = weighted @ scaled[fitted] / ((weighted * market[fitted]) @ seen[fitted] + _TINY)
    scaled = np.where(seen, scaled, np.outer(market, betas))

    # Each day counts alike however wild it was, or a crisis would decide every basket.
    day_sizes = np.sqrt(np.mean(scaled[fitted] ** 2, axis=1, keepdims=True) + STILLEST_DAY)
    rows = np.clip(scaled[fitted] / day_sizes, -LARGEST_MOVE, LARGEST_MOVE)
    rows *= np.sqrt(weights)[:, None]
    # Of two twins, the fund is the one that is geared, inverse or newer.
    juniority = volatilities * np.where(betas < 0, 2, 1) / seen[fitted].sum(axis=0)

    funds = []
    by_age = exponential_weights(day_counts, {RESIDUAL_HALF_LIFE: 1})
    for fit in _replications(rows, seen[fitted], juniority):
        residuals = scaled[:, fit.fund] - scaled[:, fit.assets] @ fit.slopes
        residuals[fitted] /= 1 - fit.leverages  # as if each day had been left out of the fit
        residuals *= volatilities[fit.fund]
        # A day counts by how much of the basket had a return, and not at all without the fund's.
        presence = seen[:, fit.fund] * (seen[:, fit.assets] @ np.abs(fit.slopes))
        basket = Basket(
            fund=int(usable[fit.fund]),
            assets=usable[fit.assets],
            weights=fit.slopes * volatilities[fit.fund] / volatilities[fit.assets],
            volatilities=volatilities[fit.assets],
        )
        variances = by_age @ (presence * residuals**2) / (by_age @ presence)
        funds.append(Fund(basket, variances, has_traded=seen[day_counts - 1, fit.fund]))
    return funds[::-1]


@dataclass(frozen=True)
class _Replication:
    """One column's regression on some others."""

    fund: int
    assets: Integers
    slopes: Floats  # all of one sign
    leverages: Floats  # (days,)
    unexplained: float  # the share of the fund's variance, out of sample
    is_close: bool


def _replications(rows: Floats, seen: Flags, juniority: Floats) -> list[_Replication]:
    """Take the candidates in turn. One that the remaining columns replicate leaves them."""
    correlations = _pairwise_correlations(rows, seen)
    ridge_slopes, unexplained = _ridge_regressions(rows, seen)
    ranks = juniority.argsort(kind="stable").argsort()
    senior_twins = (np.abs(correlations) > TWIN_CORRELATION) & (ranks < ranks[:, None])
    is_junior = senior_twins.any(axis=1)
    # Twins come first, from the most junior. The others follow from the best explained.
    order = np.where(is_junior, -1 - ranks, unexplained).argsort(kind="stable")
    is_candidate = is_junior | (unexplained < SCREEN)
    candidates = order[is_candidate[order]]

    remains = np.asarray(seen[-FEWEST_DAYS:].any(axis=0))
    found = []
    for fund in candidates:
        others = np.setdiff1d(np.flatnonzero(remains), fund)
        if not len(others):
            continue
        nearest = others[np.abs(correlations[fund, others]).argmax()]
        sign = np.copysign(1, correlations[fund, nearest])
        # With more regressors than half the days, chance would fit a new fund exactly. So only
        # the most promising are kept: its twins, and then those with the largest ridge slopes.
        promise = np.where(senior_twins[fund], np.inf, sign * ridge_slopes[fund])
        most = min(seen[:, fund].sum() // 2, MOST_REGRESSORS)
        others = others[np.argsort(-promise[others], kind="stable")[:most]]
        fit = _replicate(rows, fund, days=seen[:, fund], others=others, sign=sign)
        # Beside a twin, other assets fit mostly by chance, and an optimiser would gear that up.
        seniors = others[senior_twins[fund, others]]
        if len(seniors):
            twin = seniors[[np.abs(correlations[fund, seniors]).argmax()]]
            twin_sign = np.sign(correlations[fund, twin[0]])
            alone = _replicate(rows, fund, days=seen[:, fund], others=twin, sign=twin_sign)
            if alone.unexplained < TWIN_PREFERENCE * fit.unexplained:
                fit = alone
        if fit.is_close:
            found.append(fit)
            remains[fund] = False
    return found


def _replicate(
    rows: Floats, fund: int, *, days: Flags, others: Integers, sign: float
) -> _Replication:
    """Non-negative least squares of `sign` times the fund on its `days`, judged out of sample.

    A wide basket may leave more than a narrow one. An index fund beside a few of its stocks is
    then found, and a stock that has one close peer is not.
    """
    from scipy.optimize import nnls  # slow to import, and most markets have no fund

    target, regressors = days * rows[:, fund], days[:, None] * rows[:, others]
    slopes, _ = nnls(regressors, sign * target)
    in_basket = slopes > 0
    basket, slopes = regressors[:, in_basket], sign * slopes[in_basket]
    replica = basket @ slopes

    # An error over one less its day's leverage is the error with that day left out of the fit.
    leverages = np.minimum(np.sum(np.linalg.qr(basket).Q ** 2, axis=1), 1 - 1e-6)
    unexplained = np.sum(((target - replica) / (1 - leverages)) ** 2) / np.sum(target**2)
    undiversified = np.abs(slopes) @ np.linalg.norm(basket, axis=0)
    diversification = undiversified / (np.linalg.norm(replica) + _TINY)
    is_close = unexplained < MOST_UNEXPLAINED * diversification**2
    return _Replication(fund, others[in_basket], slopes, leverages, unexplained, is_close)


def _pairwise_correlations(rows: Floats, seen: Flags) -> Floats:
    """(assets, assets), each on the days that both assets had, and 0 if those are too few."""
    present = seen.astype(np.float32)
    values = rows.astype(np.float32) * present
    squares = (values**2).T @ present
    enough = present.T @ present >= FEWEST_DAYS
    return enough * (values.T @ values) / (np.sqrt(squares * squares.T) + _TINY)


def _ridge_regressions(rows: Floats, seen: Flags) -> tuple[Floats, Floats]:
    """Each column's slopes on all the others, and the share of it that they leave out of sample.

    One inverse P = (X'X + ridge I)^-1 gives every regression. Column i has the slopes
    -P[i] / P[i, i], the errors e = X P[i] / P[i, i], and the leverages diag(X P X') - P[i, i] e^2.
    An error over one less its leverage is the error with that day left out of the fit.
    """
    rows = (rows / (np.linalg.norm(rows, axis=0) + _TINY)).astype(np.float32)  # twice as fast
    precision = _ridge_inverse(rows)
    diagonal, projected = precision.diagonal(), rows @ precision
    errors = projected / diagonal
    leverages = np.sum(projected * rows, axis=1, keepdims=True) - diagonal * errors**2
    left = np.sum(seen * (errors / (1 - leverages)) ** 2, axis=0)
    return -precision / diagonal[:, None], left / (np.sum(seen * rows**2, axis=0) + _TINY)


def _ridge_inverse(rows: Floats) -> Floats:
    """(X'X + ridge I)^-1, for X of (days, assets).

    With more assets than days, Woodbury's identity needs a smaller inverse:
    (I - X' (X X' + ridge I)^-1 X) / ridge.
    """
    days, assets = rows.shape
    identity = np.eye(assets, dtype=rows.dtype)
    if assets <= days:
        return np.linalg.inv(rows.T @ rows + RIDGE * identity)
    among_days = rows @ rows.T + RIDGE * np.eye(days, dtype=rows.dtype)
    return (identity - rows.T @ np.linalg.solve(among_days, rows)) / RIDGE
