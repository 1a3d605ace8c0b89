"""The figures of many portfolios from many origins, as a backtest stores them.

They are made by the risk model, and by historical simulation, which is its baseline.
"""

from collections.abc import Collection, Iterable, Mapping

import numpy as np
import pandas as pd

from drnflow.distributions import Floats, Integers
from drnflow.distributions.grid import Flags
from drnflow.distributions.quantile_functions import LEVELS
from drnflow.risk.dependence.copula import Copula, join
from drnflow.risk.dependence.draws import draw
from drnflow.risk.dependence.estimate import estimate_by_quarter
from drnflow.risk.dependence.integral import PiecewiseUniform, integrate
from drnflow.risk.portfolio_risk import DRAWS, TAILS, stored_figures
from drnflow.risk.stock_forecasts import StockForecasts

_FIGURES = len(LEVELS) + len(TAILS)
_ORIGINS_AT_ONCE = 64
_HISTORICAL_DAYS = 500


def forecast_portfolios(
    returns: pd.DataFrame,
    origins: Integers,
    stocks: Mapping[int, StockForecasts],
    weights: Floats,
    rates: Collection[str] = (),
    members: Flags | None = None,
    led: bool = False,
) -> dict[int, Floats]:
    """For each horizon, `PortfolioRisk.figures` of many portfolios: (portfolios, origins, 11).

    Args:
        returns, rates, led: as for `JointForecast`.
        origins: rows of `returns`, in order.
        stocks: by horizon, a forecast for each origin and column, with NaN where there is none.
        weights: (portfolios, origins, columns), signed, and 0 for a stock without a forecast.
        members: (origins, columns), the forecasts that are no proxies. By default, all of them.
    """
    covered = np.all([~np.isnan(each.quantiles[..., 0]) for each in stocks.values()], axis=0)
    if weights[:, ~covered].any():
        raise ValueError("A stock without a forecast must have a weight of 0.")
    shape = (*weights.shape[:2], _FIGURES)
    figures: dict[int, Floats] = {horizon: np.empty(shape) for horizon in stocks}
    members = covered if members is None else members
    for part, dependence in estimate_by_quarter(returns, origins, rates):
        for horizon, forecasts in stocks.items():
            shares = forecasts.results_share
            copula = join(
                dependence,
                horizon,
                quantiles=forecasts.quantiles[part],
                results_shares=np.zeros(members[part].shape) if shares is None else shares[part],
                members=members[part],
                led=led,
            )
            for portfolio, its_weights in enumerate(weights[:, part]):
                figures[horizon][portfolio, part] = _forecast(copula, horizon, its_weights)
    return figures


def _forecast(copula: Copula, horizon: int, weights: Floats) -> Floats:
    """The figures (origins, 11) of one portfolio, whose weights are (origins, assets)."""
    assets = np.flatnonzero(weights.any(axis=0))
    distribution, inexact = integrate(copula.of(assets), weights[:, assets])
    figures = stored_figures(distribution)
    for origin in np.flatnonzero(inexact):
        assets = np.flatnonzero(weights[origin])
        draws = draw(copula.of(assets, slice(origin, origin + 1)), horizon, DRAWS, seed=0)
        outcomes = np.einsum("a,an->n", weights[origin, assets], np.expm1(draws))
        figures[origin] = stored_figures(PiecewiseUniform.of_draws(outcomes))[0]
    return figures


def historical_simulation(
    returns: Floats, origins: Integers, horizons: Iterable[int], weights: Floats, rates: int = 0
) -> dict[int, Floats]:
    """What the origin's weights would have returned on each of the last 500 days.

    With r the log returns of one such day, its outcome over h days is w . (exp(sqrt(h) r) - 1).
    A stock with no return that day takes the other stocks' mean. Nothing is a proxy for an
    exchange rate, so a day without its move does not count for the portfolios exposed to it.

    Args:
        returns: (days, tickers), one-day log returns.
        origins: Rows of `returns`, in order.
        horizons: In days.
        weights: (portfolios, origins, tickers).
        rates: How many of the last columns are exchange rates.

    Returns:
        By horizon, (portfolios, origins, 11): the quantiles at `LEVELS`, and then the expected
        shortfalls at the first two of them.

    >>> returns = np.log1p(np.linspace(-0.05, 0.049, 100))[:, None]
    >>> historical_simulation(returns, np.array([99]), [1], np.ones((1, 1, 1)))[1][0, 0, [1, 10]]
    array([-0.046, -0.048])
    """
    shape = (*weights.shape[:2], _FIGURES)
    forecasts: dict[int, Floats] = {horizon: np.empty(shape) for horizon in horizons}
    stocks = returns.shape[1] - rates
    for first in range(0, len(origins), _ORIGINS_AT_ONCE):
        part = slice(first, first + _ORIGINS_AT_ONCE)
        rows = np.arange(max(origins[first] + 1 - _HISTORICAL_DAYS, 0), origins[part][-1] + 1)
        rows = rows[~np.isnan(returns[rows, :stocks]).all(axis=1)]
        missing = np.isnan(returns[rows])
        stocks_mean = np.nanmean(returns[rows, :stocks], axis=1, keepdims=True)
        days = np.where(missing, stocks_mean, returns[rows])

        ages = origins[part, None] - rows
        lacks_rate = (weights[:, part, stocks:] != 0) @ missing[:, stocks:].T
        counted = (ages >= 0) & (ages < _HISTORICAL_DAYS) & ~lacks_rate
        for horizon, figures in forecasts.items():
            outcomes = weights[:, part] @ np.expm1(np.sqrt(horizon) * days).T
            figures[:, part] = _figures_of_samples(np.where(counted, outcomes, np.nan))
    return forecasts


def _figures_of_samples(outcomes: Floats) -> Floats:
    """(..., samples) -> (..., 11). NaN is no sample.

    Of n samples, the quantile at the level p is the one of rank ceil(n p). The shortfall is the
    mean of the lowest n p, in which the last may count as a fraction.
    """
    ordered = np.sort(outcomes)
    in_tail = LEVELS * (~np.isnan(outcomes)).sum(axis=-1, keepdims=True)
    ranks = np.ceil(in_tail.round(6)).astype(np.intp)
    quantiles = np.take_along_axis(ordered, ranks - 1, axis=-1)
    sums = np.take_along_axis(ordered.cumsum(axis=-1), ranks - 1, axis=-1)
    shortfalls = (sums - (ranks - in_tail) * quantiles) / in_tail
    return np.concatenate([quantiles, shortfalls[..., : len(TAILS)]], axis=-1)
