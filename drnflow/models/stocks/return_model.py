"""What can be said of the raw returns still to come: their likely direction, and their size.

The constants were chosen on test days up to 2011 in three markets (docs/accuracy.md).
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from drnflow.distributions import Floats, Integers
from drnflow.distributions.samples import sample_means, sample_quantiles
from drnflow.features.history import History

LEAD_RIDGE = 30.0  # in days of evidence that there is no lead
LEAD_HALF_LIFE = 1000
DRIFT = 0.045  # of the market's daily standard deviation
FEAR_HALF_LIFE = 5
FEAR_FADES = 7.0  # the horizon at which recent falls count as much as the long-run variance
STOCK_SCALE = 1.7  # from absolute returns to a standard deviation
_LARGEST_MOVE = 0.25  # so that one day does not set a stock's volatility for months
_SMALLEST_MOVE = 1e-4


@dataclass(frozen=True)
class News:
    """Daily raw log returns up to a horizon, for each origin (rows) and stock (columns)."""

    first_day: Floats  # expected on the next day, from markets that closed later
    each_day: Floats  # expected on every day
    market_deviation: Floats  # (origins, 1)
    beta: Floats
    own_deviation: Floats


def fit_lead(past: History) -> Floats:
    """Regress the target's next mean return on the day's in every market: New York closes last.

    Days are weighted by their precision, or a crash would decide the coefficients alone.
    """
    moves = past.market_returns
    variance = _average(moves[:, :1] ** 2, 15)[:-1, 0]
    age = np.arange(len(variance))[::-1]
    weights = 0.5 ** (age / LEAD_HALF_LIFE) / np.maximum(variance, _SMALLEST_MOVE**2)
    weights *= past.usable[:-1] & past.usable[1:] & (np.cumsum(past.usable[:-1]) > 10)
    weighted = moves[:-1].T * weights
    gram = weighted @ moves[:-1] + LEAD_RIDGE * np.eye(moves.shape[1])
    return np.linalg.solve(gram, weighted @ moves[1:, 0])


def expect_news(
    history: History, first: int, origins: Integers, lead: Floats, horizon: int
) -> News:
    """From running averages that begin on row `first`."""
    rows, at = slice(first, int(origins[-1]) + 1), origins - first
    returns = np.clip(history.raw_returns[rows], -_LARGEST_MOVE, _LARGEST_MOVE)
    market = sample_means(returns)[:, None]
    led = history.market_returns[rows] @ lead[:, None]
    surprise = market - np.insert(led[:-1], 0, 0, axis=0)

    # Falls raise the coming volatility and rises hardly do; further out, the long run takes over.
    fear = 2 * _average(np.minimum(surprise, 0) ** 2, FEAR_HALF_LIFE)[at]
    long_run = _average(surprise**2, 120)[at]
    variance = (FEAR_FADES * fear + horizon * long_run) / (FEAR_FADES + horizon)
    market_deviation = np.sqrt(variance)

    # A stock's beta leaves 1 only as fast as its own history grows.
    excess = returns - market
    covariance = _average(np.nan_to_num(excess) * market, 80)
    beta = 1 + covariance / np.maximum(_average(market**2, 80), _SMALLEST_MOVE**2)
    own = returns - beta * market
    usual = _average(np.abs(own), 20)[at]
    typical = _average(sample_quantiles(np.abs(own), [0.5]), 5)[at]
    own_deviation = STOCK_SCALE * np.sqrt(np.maximum(usual * typical, _SMALLEST_MOVE**2))

    return News(
        beta[at] * led[at], DRIFT * market_deviation, market_deviation, beta[at], own_deviation
    )


def _average(values: Floats, half_life: float) -> Floats:
    """The exponentially weighted mean down each column, over the values that are there."""
    return pd.DataFrame(values, copy=False).ewm(halflife=half_life).mean().to_numpy()
