"""How much better one model's daily scores are than another's, and how sure that is."""

from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from drnflow.distributions import Floats
from drnflow.evaluation.lags import FEWEST_DAYS_A_LAG, ChooseLags, automatic_lags, fewest_lags


class Skill(NamedTuple):
    """1 - mean(model) / mean(reference), its 95% interval, and the Diebold-Mariano test."""

    skill: float = np.nan
    low: float = np.nan
    high: float = np.nan
    statistic: float = np.nan  # negative where the model's scores are the lower, so the better
    p_value: float = np.nan  # two-sided


def standard_error(centred: Floats, lags: int) -> float:
    """Newey and West's error of a mean, widened for how few spells of `lags` days there are.

    Their weights are those of squared running sums, which cost the same at any number of lags. The
    widening is Kiefer and Vogelsang's (2005) critical value at 5%, over the normal one.
    """
    days, width = len(centred), lags + 1
    totals = np.cumsum(np.concatenate([np.zeros(width), centred, np.zeros(lags)]))
    sums, share = totals[width:] - totals[:-width], width / days
    widening = 1 + (2.9694 * share + 0.4160 * share**2 - 0.5324 * share**3) / 1.96
    return widening * float(np.sqrt(sums @ sums / width)) / days


def measure_skill(
    model: Floats, reference: Floats, horizon: int, choose_lags: ChooseLags = automatic_lags
) -> Skill:
    """Compare scores in order of time, on the days that both have. Few days give no interval."""
    both = ~np.isnan(model + reference)
    model, reference, days = model[both], reference[both], int(both.sum())
    if not days:
        return Skill()
    ratio = model.mean() / reference.mean()
    lags = fewest_lags(days, horizon)
    difference = model - reference
    if days < max(20, FEWEST_DAYS_A_LAG * lags) or not np.ptp(difference):
        return Skill(1 - ratio)
    lags = max(lags, choose_lags(difference))
    # The second series is the ratio's influence function: the delta method.
    series = difference - difference.mean(), model - ratio * reference
    errors = [standard_error(each, lags) for each in series]
    statistic = difference.mean() / errors[0]
    margin = NormalDist().inv_cdf(0.975) * errors[1] / reference.mean()
    p_value = 2 * NormalDist().cdf(-abs(statistic))
    return Skill(1 - ratio, 1 - ratio - margin, 1 - ratio + margin, statistic, p_value)
