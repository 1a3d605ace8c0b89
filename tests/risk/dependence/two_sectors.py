"""Simulated returns whose correlations are known: 0.7 inside a sector, and 0.3 across."""

import numpy as np
import pandas as pd
from scipy import stats

from drnflow.distributions.quantile_functions import LEVELS
from drnflow.risk.joint import JointForecast

STOCKS = 12
SECTORS = np.arange(STOCKS) % 2
CORRELATIONS = 0.3 + 0.4 * (SECTORS[:, None] == SECTORS) + 0.3 * np.eye(STOCKS)
VOLATILITIES = np.linspace(0.008, 0.025, STOCKS)


def daily_returns(days=700, gaps=False):
    random = np.random.default_rng(0)
    returns = random.multivariate_normal(np.zeros(STOCKS), CORRELATIONS, days) * VOLATILITIES
    if gaps:
        returns[random.random(returns.shape) < 0.03] = np.nan
        returns[[0, days // 2]] = np.nan
        returns[: days - 30, 0] = returns[:, 1] = np.nan
    return returns


def forecasts(horizon=1):
    """Skewed, and with a centre off zero."""
    shape = stats.t.ppf(LEVELS, 6) * np.where(LEVELS < 0.5, 0.85, 0.75) + 0.03
    return np.sqrt(horizon) * VOLATILITIES[:, None] * shape


def dated(returns):
    names = [f"S{number}" for number in range(returns.shape[1])]
    return pd.DataFrame(returns, pd.bdate_range("2010-01-01", periods=len(returns)), names)


def joint_of(returns=None, quantiles=None, horizon=1, **fields):
    """By default the quantiles are those of a Student t with each column's own deviation."""
    returns = daily_returns() if returns is None else returns
    returns = returns if isinstance(returns, pd.DataFrame) else dated(returns)
    if quantiles is None:
        sizes = returns.std().fillna(0.01).clip(1e-6) * np.sqrt(horizon * 0.8)
        quantiles = np.outer(sizes, stats.t.ppf(LEVELS, 10))
    quantiles = pd.DataFrame(quantiles, returns.columns)
    return JointForecast(quantiles=quantiles, returns=returns, horizon=horizon, **fields)


def correlations(joint):
    covariances = joint.covariance().to_numpy()
    return covariances / np.sqrt(np.outer(covariances.diagonal(), covariances.diagonal()))
