"""The one-factor decomposition of daily returns: r = beta * market + residual."""

from dataclasses import dataclass

import numpy as np

from drnflow.distributions import Floats
from drnflow.distributions.grid import Flags
from drnflow.distributions.samples import sample_quantiles
from drnflow.risk.margins.daily_returns import SMALLEST_VOLATILITY
from drnflow.risk.margins.running import running_means, running_sums, total_weights

VOLATILITY_HALF_LIFE = 60
BETA_HALF_LIFE = 80
PRIOR_DAYS = 5.0  # the weight of the prior, for a stock with no past
CASH_VOLATILITY = 1e-3  # only cash-like funds and stuck prices are under it
ORDINARY_RANGE = 4.0  # an ordinary stock's volatility is within this factor of the median
INVERSE_CORRELATION = -0.5  # with the market, under which an asset is a stock's mirror image
LONE_SHARE = 0.5**0.5  # half of the variance of a single series counts as the market's


@dataclass(frozen=True, kw_only=True)
class OneFactor:
    """Arrays are (days, tickers) in float32, or else (days,). Row t uses no later day.

    A volatility is here a slow running mean of absolute returns. It is the unit in which calm and
    wild stocks, and calm and wild years, teach one model.
    """

    returns: Floats  # zero where missing
    present: Flags  # where a return is not missing
    volatility: Floats
    median_volatility: Floats  # (days,)
    ordinary: Flags  # present, and near the median volatility: no bill fund or wild column
    market: Floats  # (days,), the mean of the ordinary stocks' returns; NaN if there are none
    market_volatility: Floats  # (days,)
    beta: Floats
    residuals: Floats  # zero where missing
    median_abs_residual: Floats  # (days,), of the ordinary stocks
    sign: Floats  # -1 for an inverse fund, whose rises are a stock's falls, and otherwise 1


def decompose(returns_with_gaps: Floats) -> OneFactor:
    """Take (days, tickers) of daily log returns apart, where NaN is a missing one."""
    present = ~np.isnan(returns_with_gaps)
    returns = np.where(present, returns_with_gaps, 0).astype(np.float32, copy=False)

    volatility, median_volatility = shrunk_to_median(
        np.abs(returns), present, half_life=VOLATILITY_HALF_LIFE, cash=CASH_VOLATILITY
    )
    volatility = np.maximum(volatility, SMALLEST_VOLATILITY)
    median_volatility = np.maximum(median_volatility, SMALLEST_VOLATILITY)
    relative = volatility / median_volatility[:, None]
    ordinary = present & (relative < ORDINARY_RANGE) & (relative > 1 / ORDINARY_RANGE)

    with np.errstate(invalid="ignore"):
        market = np.sum(returns * ordinary, axis=1, dtype=float) / ordinary.sum(axis=1)
    market_volatility = volatility_of(market)
    factor = np.nan_to_num(market).astype(np.float32)[:, None]
    beta = _betas(returns, present, factor, prior=np.minimum(relative, 1))
    if returns.shape[1] > 1:
        residuals = (returns - beta * factor) * present
    else:  # a single series is its own market, so its residual cannot be measured
        residuals = LONE_SHARE * returns
    correlation = beta * market_volatility.astype(np.float32)[:, None] / volatility

    return OneFactor(
        returns=returns,
        present=present,
        volatility=volatility,
        median_volatility=median_volatility,
        ordinary=ordinary,
        market=market,
        market_volatility=market_volatility,
        beta=beta,
        residuals=residuals,
        median_abs_residual=_medians(np.abs(residuals), among=ordinary).astype(float),
        sign=np.where(correlation < INVERSE_CORRELATION, np.float32(-1), np.float32(1)),
    )


def volatility_of(returns: Floats) -> Floats:
    """(days,): the volatility of one series, such as a market's mean return."""
    return np.fmax(running_means(np.abs(returns), VOLATILITY_HALF_LIFE), SMALLEST_VOLATILITY)


def shrunk_mean(
    sums: Floats, weights: Floats, *, total: Floats, prior: Floats | float, strength: Floats | float
) -> Floats:
    """sums / weights, drawn towards a prior as far as a stock lacks days.

    The prior's weight is strength * (1 - weights / total)^2, where `total` is the weight of a stock
    that lacks no day. So it is `strength` for a new stock, and nothing for one with a whole past.
    """
    prior_weight = strength * (1 - weights / total) ** 2
    return (sums + prior_weight * prior) / (weights + prior_weight)


def shrunk_to_median(
    values: Floats, present: Flags, *, half_life: float, cash: float
) -> tuple[Floats, Floats]:
    """Each stock's running mean, with the median stock's as its prior; and that median, (days,).

    Args:
        values: (days, tickers), never negative, and zero where not `present`.
        present: where a stock has a value.
        half_life: in days.
        cash: a stock whose mean is under this counts for the median only if all are.
    """
    sums = running_sums(values, half_life)
    weights = running_sums(present, half_life)
    means = sums / weights

    counted = present & (means > cash)
    counted |= present & ~counted.any(axis=1, keepdims=True)
    median = np.nan_to_num(running_means(_medians(means, among=counted), half_life=1))

    # A few days do not measure a stock well, but they do tell a bill fund from a share.
    doubt = np.exp(-(np.minimum(weights / PRIOR_DAYS, 5) ** 2))
    prior = np.minimum(median[:, None], ORDINARY_RANGE * means + doubt * median[:, None])
    total = total_weights(len(values), half_life)[:, None]
    return shrunk_mean(sums, weights, total=total, prior=prior, strength=PRIOR_DAYS), median


def _betas(returns: Floats, present: Flags, market: Floats, prior: Floats) -> Floats:
    """The running slope through zero, S[r m] / S[m^2], over each stock's own days."""
    squares = np.maximum(market**2, SMALLEST_VOLATILITY**2)
    return shrunk_mean(
        running_sums(returns * market, BETA_HALF_LIFE),
        running_sums(squares * present, BETA_HALF_LIFE),
        total=running_sums(squares, BETA_HALF_LIFE),
        prior=prior,
        strength=PRIOR_DAYS * running_means(squares, BETA_HALF_LIFE),
    )


def _medians(values: Floats, among: Flags) -> Floats:
    return sample_quantiles(np.where(among, values, np.nan), [0.5])[:, 0].astype(values.dtype)
