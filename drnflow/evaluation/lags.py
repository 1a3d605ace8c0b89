"""Over how many days the errors of a test allow scores to depend on each other."""

from collections.abc import Callable

import numpy as np

from drnflow.distributions import Floats

ChooseLags = Callable[[Floats], int]

FEWEST_DAYS_A_LAG = 5
_FEWEST_TO_CHOOSE = 250  # days; fewer hold too few months to show how long a spell lasts
_MONTH = 21


def fewest_lags(days: int, horizon: int) -> int:
    """Newey and West's rule, plus the overlap of forecasts, doubled as the weights taper."""
    return int(4 * (days / 100) ** (2 / 9)) + 2 * (horizon - 1)


def automatic_lags(series: Floats) -> int:
    """The larger of Newey and West's choice on the days, and Andrews's on their monthly means.

    A model's lead comes in spells of months. In daily scores, noise hides them from either rule.
    """
    if len(series) < _FEWEST_TO_CHOOSE:
        return _cautious_lags(series)
    from arch.covariance.kernel import Bartlett

    months = series[len(series) % _MONTH :].reshape(-1, _MONTH).mean(axis=1)
    lags = Bartlett(series).opt_bandwidth
    if np.ptp(months[:-1]):
        lags = max(lags, _MONTH * Bartlett(months, bandwidth_method="andrews").opt_bandwidth)
    return int(min(lags, len(series) / FEWEST_DAYS_A_LAG))


def _cautious_lags(series: Floats) -> int:
    return len(series) // 10
