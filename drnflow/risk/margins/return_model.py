"""What all models of single stocks share: the market's move, each stock's beta, and the lead.

The constants were chosen on test days up to 2011 in three markets (docs/accuracy.md).
"""

from dataclasses import dataclass

import numpy as np

from drnflow.distributions import Floats
from drnflow.distributions.samples import sample_means, sample_quantiles
from drnflow.features.panel import Panel, once_a_window
from drnflow.risk.margins.moves import SMALLEST_MOVE, daily_moves
from drnflow.risk.margins.running import running_means, running_sums

BETA_HALF_LIFE = 80
LEAD_RIDGE = 30.0  # in days of evidence that there is no lead
LEAD_HALF_LIFE = 1000
PREMIUM = 0.05  # what an index's stocks are expected to earn in a year
DRIFT = 0.045  # of the market's daily standard deviation
FEAR_HALF_LIFE = 5
FEAR_FADES = 7.0  # the horizon at which recent falls count as much as the long-run variance


@dataclass(frozen=True)
class Parts:
    """Daily returns as beta times the market's, plus each stock's own. NaN where there is none."""

    market: Floats  # (days,), the mean over stocks
    beta: Floats  # (days, tickers), never NaN once the market has moved
    own: Floats  # (days, tickers)
    typical: Floats  # (days,), the median size of the stocks' own returns


def split_returns(returns: Floats) -> Parts:
    """Take (days, tickers) apart. A stock's beta leaves 1 only as fast as its history grows."""
    market = sample_means(returns)[:, None]
    covariance = running_sums(np.nan_to_num((returns - market) * market), BETA_HALF_LIFE)
    days = running_sums(1.0 * ~np.isnan(market), BETA_HALF_LIFE)
    variance = np.fmax(running_means(market**2, BETA_HALF_LIFE), SMALLEST_MOVE**2)
    beta = 1 + covariance / np.where(days > 0, days * variance, 1)
    own = returns - beta * market
    return Parts(market[:, 0], beta, own, sample_quantiles(np.abs(own), [0.5])[:, 0])


@once_a_window
def split_moves(panel: Panel) -> Parts:
    """The parts of `daily_moves`."""
    return split_returns(daily_moves(panel))


@once_a_window
def fit_lead(past: Panel) -> Floats:
    """Regress the target's next mean return on the day's in every market: New York closes last.

    Days are weighted by their precision, or a crash would decide the coefficients alone.
    """
    moves = past.market_returns
    variance = running_means(moves[:-1, 0] ** 2, 15)
    age = np.arange(len(variance))[::-1]
    weights = 0.5 ** (age / LEAD_HALF_LIFE) / np.maximum(variance, SMALLEST_MOVE**2)
    weights *= past.usable[:-1] & past.usable[1:] & (np.cumsum(past.usable[:-1]) > 10)
    weighted = moves[:-1].T * weights
    gram = weighted @ moves[:-1] + LEAD_RIDGE * np.eye(moves.shape[1])
    return np.linalg.solve(gram, weighted @ moves[1:, 0])


def market_deviations(market: Floats, led: Floats, horizon: int) -> Floats:
    """The daily standard deviation of the market's news up to a horizon, as seen from each day.

    `led` is the move that each day leads one to expect on the next.
    """
    surprise = market - np.insert(led[:-1], 0, 0)
    # Falls raise the coming volatility and rises hardly do; further out, the long run takes over.
    fear = 2 * running_means(np.minimum(surprise, 0) ** 2, FEAR_HALF_LIFE)
    long_run = running_means(surprise**2, 120)
    return np.sqrt((FEAR_FADES * fear + horizon * long_run) / (FEAR_FADES + horizon))
