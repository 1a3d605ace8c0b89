"""Mending dividends that Yahoo applied in the wrong unit, such as pounds for pence.

Its adjustment can be a hundredth of the amount that it reports, and either may be the right one.
Or both are a hundred times too large. The fall in the traded close tells which.
"""

import numpy as np
import pandas as pd

from drnflow.distributions import Floats

_USUAL_YIELD = 0.012  # of one dividend; yields spread about it by a factor of e
# Leads in log odds: where amount and adjustment agree, and for the stock's last fault to recur.
_AGREEMENT, _HABIT = 10, 4


def dividend_errors(bars: pd.DataFrame, amounts: "pd.Series[float]") -> dict[pd.Timestamp, float]:
    """By ex-dividend day, the factor that puts all earlier adjusted closes right.

    `bars` has the adjusted and the traded closes. No verdict uses a close after its own day.
    """
    bars = bars[bars["traded"] > 0]
    adjusted, traded = bars["adjusted"].to_numpy(), bars["traded"].to_numpy()
    falls, scales = 1 - traded[1:] / traded[:-1], adjusted / traded
    paid = np.bincount(bars.index.searchsorted(amounts.index), amounts, len(bars) + 1)[1:-1]
    errors, habit = {}, 0
    for row in np.flatnonzero(paid > 0).tolist():
        reported, applied = paid[row] / traded[row], 1 - scales[row] / scales[row + 1]
        if _is_near(applied, reported):
            other, lead = applied / 100, -_AGREEMENT
        elif _is_near(applied, reported / 100) or _is_near(applied, reported * 100):
            other, lead = reported, habit
        else:
            continue
        is_wrong = lead + _log_odds(other, falls[: row + 1]) > _log_odds(applied, falls[: row + 1])
        if other == reported:
            habit = _HABIT if is_wrong else -_HABIT
        if is_wrong:
            errors[bars.index[row + 1]] = float((1 - other) / (1 - applied))
    return errors


def _is_near(one: float, other: float) -> bool:
    return 2 / 3 < one / other < 3 / 2  # the amount may be in another currency


def _log_odds(share: float, falls: Floats) -> float:
    """That a dividend took this share of the price, given the last of the close's daily falls."""
    if share >= 1:
        return -np.inf
    deviation = max(1.25 * np.abs(falls[-61:-1]).mean(), 0.01) if len(falls) > 5 else 0.02
    surprise = (falls[-1] - share) / deviation  # Student's t with 4 degrees of freedom
    return float(-2.5 * np.log1p(surprise**2 / 4) - np.log(share / _USUAL_YIELD) ** 2 / 2)
