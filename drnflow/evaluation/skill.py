"""How much better one model's daily losses are than another's, and how sure that is."""

from typing import NamedTuple

import numpy as np

from drnflow.distributions import Floats

# One model beats another in spells of months, so the lags span a fixed share of the record.
_DAYS_PER_LAG = 5
_CONFIDENCE = 0.95


class Skill(NamedTuple):
    """1 - mean(model) / mean(reference), its 95% interval, and the Diebold-Mariano test.

    The interval excludes zero exactly when `p_value` is under 0.05. `low` may be -inf.
    """

    skill: float = np.nan
    low: float = np.nan
    high: float = np.nan
    statistic: float = np.nan  # negative where the model's losses are the lower, so the better
    p_value: float = np.nan  # two-sided


def measure_skill(model: Floats, reference: Floats, horizon: int) -> Skill:
    """Compare two series of losses, (days,) in order of time, on the days that both have.

    The statistic is the mean of `model - reference` over its Newey-West standard error. Its lags
    span a fifth of the days, which leaves about 7.5 degrees of freedom: at 5% that is Kiefer and
    Vogelsang's fixed-b test. Under 10 (horizon + 1) days there is no test and no interval.
    """
    shared = ~np.isnan(model) & ~np.isnan(reference)
    model, reference = model[shared], reference[shared]
    if reference.sum() == 0:
        return Skill()
    gains = reference - model
    skill = gains.mean() / reference.mean()

    days = len(gains)
    bandwidth = days // _DAYS_PER_LAG
    # The lags must span the overlap of forecasts, twice over as their weights taper.
    if bandwidth < 2 * (horizon + 1) or np.ptp(gains) == 0:
        return Skill(skill)

    from scipy.special import stdtr, stdtrit

    series = np.column_stack([gains, reference])
    covariance = _covariance_of_means(series, bandwidth)
    degrees_of_freedom = 1.5 * days / bandwidth
    statistic = -gains.mean() / np.sqrt(covariance[0, 0])
    p_value = 2 * stdtr(degrees_of_freedom, -abs(statistic))
    critical_value = stdtrit(degrees_of_freedom, (1 + _CONFIDENCE) / 2)
    low, high = _fieller_interval(series.mean(axis=0), covariance, critical_value)
    # No loss is negative, so no model can remove more than all of it.
    return Skill(skill, low, high=min(high, 1.0), statistic=statistic, p_value=p_value)


def _covariance_of_means(series: Floats, bandwidth: int) -> Floats:
    """Newey and West's covariance (k, k) of the means of `series` (days, k)."""
    from statsmodels.stats.sandwich_covariance import S_hac_simple

    days = len(series)
    sums_of_products = S_hac_simple(series - series.mean(axis=0), nlags=bandwidth - 1)
    # Centring shrinks the estimate by this factor, which matters with so many lags.
    share = bandwidth / days
    bias = 1 - share + share**2 / 3
    return sums_of_products / (bias * days**2)


def _fieller_interval(
    means: Floats, covariance: Floats, critical_value: float
) -> tuple[float, float]:
    """The values of a ratio of two means, x / y, that a t-test of x - ratio * y = 0 accepts.

    They solve (x - ratio y)^2 <= t^2 Var(x - ratio y), or a ratio^2 - 2 b ratio + c <= 0. At a
    ratio of zero this is the test of x alone, so the interval and that test always agree.
    """
    (c, b), (_, a) = np.outer(means, means) - critical_value**2 * covariance
    if a <= 0 and c <= 0:  # neither mean is surely above zero
        return -np.inf, np.inf
    half_width = np.sqrt(max(b**2 - a * c, 0))
    lower_root, upper_root = sorted([(b - half_width) / a, (b + half_width) / a])
    if a > 0:
        return lower_root, upper_root
    # As y may be near zero, the values lie outside the roots. Keep the estimate's side.
    return (upper_root, np.inf) if means[0] / means[1] > 0 else (-np.inf, lower_root)
