"""How much better one model's daily scores are than another's, and how sure that is."""

from typing import NamedTuple

import numpy as np

from drnflow.distributions import Floats

# A model's lead comes in spells of months, which noise hides from rules that read the scores.
_DAYS_A_LAG = 5


class Skill(NamedTuple):
    """1 - mean(model) / mean(reference), its 95% interval, and the Diebold-Mariano test."""

    skill: float = np.nan
    low: float = np.nan
    high: float = np.nan
    statistic: float = np.nan  # negative where the model's scores are the lower, so the better
    p_value: float = np.nan  # two-sided


def measure_skill(model: Floats, reference: Floats, horizon: int) -> Skill:
    """Compare scores in order of time, on the days that both have. Few days give no interval."""
    both = ~np.isnan(model + reference)
    model, reference, days = model[both], reference[both], int(both.sum())
    if not reference.sum():
        return Skill()
    ratio, difference = model.mean() / reference.mean(), model - reference
    width = days // _DAYS_A_LAG
    # The lags must span the overlap of forecasts, twice over as their weights taper.
    if width < 2 * (horizon + 1) or not np.ptp(difference):
        return Skill(1 - ratio)
    from scipy.special import stdtr, stdtrit  # here, so that a short record does not wait for it

    # So many lags leave few degrees of freedom. At 5% this is Kiefer and Vogelsang's (2005) test.
    freedom = 1.5 * days / width
    statistic = difference.mean() / _standard_error(difference - difference.mean(), width)
    # The ratio's error is that of its influence function: the delta method.
    error = _standard_error(model - ratio * reference, width) / reference.mean()
    margin, p_value = stdtrit(freedom, 0.975) * error, 2 * stdtr(freedom, -abs(statistic))
    return Skill(1 - ratio, 1 - ratio - margin, 1 - ratio + margin, statistic, p_value)


def _standard_error(centred: Floats, width: int) -> float:
    """Newey and West's error of a mean with `width` - 1 lags, less the bias of centring.

    Their weights are those of squared running sums, which cost the same at any number of lags.
    """
    totals = np.cumsum(np.concatenate([np.zeros(width), centred, np.zeros(width - 1)]))
    sums, share = totals[width:] - totals[:-width], width / len(centred)
    return float(np.sqrt(sums @ sums / width / (1 - share + share**2 / 3))) / len(centred)
