"""What past returns say of how assets move together.

The markets, the funds' baskets and the residuals' correlations are estimated at the start of each
calendar quarter, and all else at every origin. Quarters follow from the dates, so a forecast is
the same alone and among many.
"""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from drnflow.distributions import Floats, Integers
from drnflow.distributions.grid import Flags
from drnflow.risk.dependence.daily import (
    FEWEST_DAYS,
    exponential_weights,
    standardised,
    zero_filled,
)
from drnflow.risk.dependence.funds import Fund, find_funds
from drnflow.risk.dependence.markets import find_markets, lagged_correlations
from drnflow.risk.dependence.shrinkage import shrunk_correlations

WINDOW = 1000  # days before the quarter that count
FIRST_DAYS = 125  # until there are this many, everything is estimated anew at each origin
MEMORY = 1200  # no earlier row makes any difference: the window, a quarter, and some empty rows

HALF_LIVES = {30.0: 0.3, 250.0: 0.7}  # in days, with their shares of the weight
TREND_HALF_LIFE, TURBULENCE_HALF_LIFE = 5.0, 12.0
TURBULENCE_FLOOR = 0.2  # so that a few still days count for less than a few wild ones

PRIOR_WEIGHT = 0.1  # that a missing day counts for, as a day of an average asset
_TINY = 1e-12


@dataclass(frozen=True)
class Dependence:
    """How assets move together, as known at some origins of one quarter. It serves any horizon."""

    names: np.ndarray  # (assets,)
    market_of: Integers  # (assets,)
    is_inverse: Flags  # (assets,): whether it moves against its market
    is_rate: Flags  # (markets,): whether the market is an exchange rate
    signal_to_noise: Floats  # (origins, assets), and 0 for a fund
    trends: Floats  # (origins, markets): the factor's recent mean, in its deviations
    turbulences: Floats  # (origins, markets): the log of its recent variance over its usual one
    same_day: Floats  # (origins, markets, markets): the factors' correlations
    next_day: Floats  # the same, of each row's factor with each column's of the day before
    residual_correlations: Floats  # (assets, assets)
    funds: list[Fund]  # each after any fund in its basket

    def at(self, origin: int) -> "Dependence":
        """At one of its origins, as `estimate_latest` would give it there."""
        one = [origin]
        funds = [
            Fund(fund.basket, fund.residual_variances[one], fund.has_traded[one])
            for fund in self.funds
        ]
        return replace(
            self,
            signal_to_noise=self.signal_to_noise[one],
            trends=self.trends[one],
            turbulences=self.turbulences[one],
            same_day=self.same_day[one],
            next_day=self.next_day[one],
            funds=funds,
        )


def estimate_latest(returns: pd.DataFrame, rates: Collection[str] = ()) -> Dependence:
    """At the last row of the daily log `returns`. `rates` names the columns of exchange rates."""
    returns = returns.iloc[-MEMORY:]
    last_row = np.array([len(returns) - 1])
    _, dependence = next(estimate_by_quarter(returns, last_row, rates))
    return dependence


def estimate_by_quarter(
    returns: pd.DataFrame, origins: Integers, rates: Collection[str] = ()
) -> Iterator[tuple[slice, Dependence]]:
    """For each quarter, its part of the rising `origins` and its estimate.

    The origins are rows of `returns`, and no later row counts for one. Nor does a row on which
    no stock has a return.
    """
    values, is_rate = returns.to_numpy(float), returns.columns.isin(rates)
    dates, names = pd.DatetimeIndex(returns.index), returns.columns.to_numpy().astype(str)
    trading_rows = np.flatnonzero((~np.isnan(values) & ~is_rate).any(axis=1))
    quarters = np.asarray(4 * dates.year + dates.quarter)
    # Both count trading rows: those up to each origin, and those before its quarter.
    ends = trading_rows.searchsorted(origins, side="right")
    starts = trading_rows.searchsorted(quarters.searchsorted(quarters[origins]))
    starts = np.maximum(starts, np.minimum(ends, FIRST_DAYS))
    for start in np.unique(starts):
        part = slice(*starts.searchsorted([start, start + 1]))  # the origins of this quarter
        first = max(start - WINDOW, 0)
        rows = trading_rows[first : ends[part][-1]]
        estimate = _estimate(
            returns=values[rows] if start else np.zeros((1, len(names))),
            fitted_days=max(start - first, 1),
            day_counts=np.maximum(ends[part] - first, 1),
            names=names,
            is_rate=is_rate,
        )
        yield part, estimate


def _estimate(
    returns: Floats, fitted_days: int, day_counts: Integers, names: np.ndarray, is_rate: Flags
) -> Dependence:
    """From log `returns` (days, assets), of which each origin knows the first `day_counts`.

    The first `fitted_days` come before the quarter. They give its funds, its markets and its
    residuals' correlations. A *move* is a return over its asset's volatility.
    """
    funds = find_funds(np.where(is_rate, np.nan, returns), fitted_days, day_counts, names)
    fund_columns = [fund.basket.fund for fund in funds]
    moves = standardised(returns)
    moves[:, fund_columns] = np.nan
    markets = find_markets(zero_filled(moves[:fitted_days]), is_rate)

    # A row for each origin, and a last one for the start of the quarter.
    weights = exponential_weights(np.append(day_counts, fitted_days), HALF_LIVES)
    market_of = np.empty(len(names), int)
    signs = np.empty(len(names))
    signal_to_noise = np.empty((len(day_counts), len(names)))
    residuals = np.empty_like(moves)
    fits = []
    for number, (assets, market_signs) in enumerate(markets):
        oriented = market_signs * moves[:, assets]
        fit = _fit_factor(oriented, weights)
        market_of[assets], signs[assets] = number, market_signs
        signal_to_noise[:, assets] = fit.signal_to_noise[:-1]
        residuals[:, assets] = oriented - np.outer(fit.factor, fit.betas[-1])
        fits.append(fit)
    signal_to_noise[:, fund_columns] = 0

    factors = np.column_stack([fit.factor for fit in fits])
    variances = np.column_stack([fit.factor_variances[:-1] for fit in fits])
    recent_means = exponential_weights(day_counts, {TREND_HALF_LIFE: 1}) @ factors
    recent_variances = exponential_weights(day_counts, {TURBULENCE_HALF_LIFE: 1}) @ factors**2
    turbulences = TURBULENCE_FLOOR + recent_variances / variances
    equal_weights = (np.arange(len(returns)) < day_counts[:, None]) / day_counts[:, None]
    return Dependence(
        names=names,
        market_of=market_of,
        is_inverse=signs < 0,
        is_rate=np.array([is_rate[market.assets].any() for market in markets]),
        signal_to_noise=signal_to_noise,
        trends=recent_means / np.sqrt(variances),
        turbulences=np.log(turbulences),
        same_day=lagged_correlations(factors, weights[:-1], lag=0),
        next_day=lagged_correlations(factors, equal_weights, lag=1),
        residual_correlations=_residual_correlations(
            residuals[:fitted_days], weights[-1, :fitted_days]
        ),
        funds=funds,
    )


class _FactorFit(NamedTuple):
    """One market's assets, regressed on their mean."""

    factor: Floats  # (days,): the mean of the moves, and 0 on a holiday
    factor_variances: Floats  # (origins,)
    betas: Floats  # (origins, assets)
    residual_variances: Floats  # (origins, assets)

    @property
    def signal_to_noise(self) -> Floats:
        """(origins, assets): the deviation of the factor's part, over that of the residual."""
        return self.betas * np.sqrt(self.factor_variances[:, None] / self.residual_variances)


def _fit_factor(moves: Floats, weights: Floats) -> _FactorFit:
    """Weighted least squares of `moves` (days, assets), for each row of weights (origins, days).

    The factor f is each day's mean move. With sums over an asset's own days,

        beta = (sum w f x + prior var(f)) / (sum w f^2 + prior var(f))

    where the prior grows with the weight of the days that it lacks. So a new listing starts as an
    average asset, with a beta of 1 and the mean variance about the factor.
    """
    seen, moves = (~np.isnan(moves)).astype(float), zero_filled(moves)
    counts = np.maximum(seen.sum(axis=1), 1)
    factor = moves.sum(axis=1) / counts
    dispersions = np.vecdot(moves, moves) / counts - factor**2

    weights = weights * (seen.any(axis=1) + 1e-100)  # the market's holidays do not count
    weights /= weights.sum(axis=1, keepdims=True)
    presence = weights @ seen
    prior = PRIOR_WEIGHT * np.maximum(1 - presence, 0)
    factor_variances = weights @ factor**2 + _TINY**2

    products = (weights * factor) @ moves
    factor_squares = (weights * factor**2) @ seen
    prior_squares = prior * factor_variances[:, None] + _TINY**2
    betas = (products + prior_squares) / (factor_squares + prior_squares)

    squared_errors = weights @ moves**2 - 2 * betas * products + betas**2 * factor_squares
    prior_errors = prior * (weights @ dispersions)[:, None]
    residual_variances = np.maximum((squared_errors + prior_errors) / (presence + prior), _TINY)
    return _FactorFit(factor, factor_variances, betas, residual_variances)


def _residual_correlations(residuals: Floats, weights: Floats) -> Floats:
    """Of residuals (days, assets). An asset that has too few of them is independent."""
    rows = zero_filled(residuals) * np.sqrt(weights)[:, None]
    has_enough = np.sum(~np.isnan(residuals), axis=0) >= FEWEST_DAYS
    linked = np.flatnonzero(has_enough & (np.sum(rows**2, axis=0) > 1e-10))
    correlations = np.eye(residuals.shape[1])
    if len(linked) > 1:
        standard_error = float(np.linalg.norm(weights))
        correlations[np.ix_(linked, linked)] = shrunk_correlations(rows[:, linked], standard_error)
    return correlations
