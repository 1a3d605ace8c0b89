"""Over how many days the errors of a test allow scores to depend on each other."""

import json
from collections.abc import Callable
from contextlib import suppress
from functools import partial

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


class RememberedLags:
    """The lags of a folder's tests, which daily runs choose only once a `period`.

    Importing `arch` takes about as long as all the rest of a daily run, and one more day hardly
    moves its choice. `text` is what `str` gave last time; without it, every choice is made anew.
    """

    def __init__(self, period: str = "", text: str | None = None) -> None:
        self._period, self._settled = period, False
        self._lags: dict[str, int] = {}
        # The text may be from another period, or from before lags were kept.
        with suppress(ValueError, KeyError, TypeError):
            self._lags, self._settled = json.loads(text or "")[period], True

    def of(self, *test: object) -> ChooseLags:
        return partial(self._choose, " ".join(map(str, test)))

    def _choose(self, test: str, series: Floats) -> int:
        if not self._settled and len(series) >= _FEWEST_TO_CHOOSE:
            self._lags[test] = automatic_lags(series)
        return self._lags.get(test, _cautious_lags(series))

    def __str__(self) -> str:
        return json.dumps({self._period: self._lags})
