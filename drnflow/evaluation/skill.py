"""How much better one model's daily scores are than another's, and how sure that is."""

from statistics import NormalDist
from typing import NamedTuple

import numpy as np
from statsmodels.stats.sandwich_covariance import S_hac_simple

from drnflow.distributions import Floats

_FEWEST_DAYS_A_LAG = 5


class Skill(NamedTuple):
    """1 - mean(model) / mean(reference), its 95% interval, and the Diebold-Mariano test."""

    skill: float = np.nan
    low: float = np.nan
    high: float = np.nan
    statistic: float = np.nan  # negative where the model's scores are the lower, so the better
    p_value: float = np.nan  # two-sided


def hac_lags(days: int, horizon: int) -> int:
    """Newey and West's rule, plus the overlap of forecasts, doubled as the weights taper."""
    return int(4 * (days / 100) ** (2 / 9)) + 2 * (horizon - 1)


def measure_skill(model: Floats, reference: Floats, horizon: int) -> Skill:
    """Compare scores in order of time, on the days that both have. Few days give no interval."""
    both = ~np.isnan(model + reference)
    model, reference, days = model[both], reference[both], int(both.sum())
    if not days:
        return Skill()
    ratio = model.mean() / reference.mean()
    lags = hac_lags(days, horizon)
    difference = model - reference
    if days < max(20, _FEWEST_DAYS_A_LAG * lags) or not np.ptp(difference):
        return Skill(1 - ratio)
    # The second series is the ratio's influence function: the delta method.
    series = np.array([difference - difference.mean(), (model - ratio * reference)])
    errors = np.sqrt(np.diag(S_hac_simple(series.T, nlags=lags)) / (days * (days - 1)))
    statistic = difference.mean() / errors[0]
    margin = NormalDist().inv_cdf(0.975) * errors[1] / reference.mean()
    p_value = 2 * NormalDist().cdf(-abs(statistic))
    return Skill(1 - ratio, 1 - ratio - margin, 1 - ratio + margin, statistic, p_value)
