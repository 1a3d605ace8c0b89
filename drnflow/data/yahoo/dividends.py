"""Mending dividends that Yahoo applied in the wrong unit, such as pounds for pence.

Its adjustment can be a hundredth of the amount that it reports, and either may be the right one.
Or both are a hundred times too large. The fall in the traded close tells which.
"""

import numpy as np
import pandas as pd

from drnflow.distributions import Floats

_USUAL_YIELD = 0.012  # of one dividend; yields spread about it by a factor of e
# Prior log odds for Yahoo's adjustment, where it agrees with the amount that Yahoo reports.
_ODDS_IF_THEY_AGREE = 10
# Where they disagree, the prior log odds that the verdict is the same as the stock's last one.
_ODDS_OF_A_REPEAT = 4


def dividend_errors(bars: pd.DataFrame, amounts: "pd.Series[float]") -> dict[pd.Timestamp, float]:
    """By ex-dividend day, the factor that puts all earlier adjusted closes right.

    `bars` has the adjusted and the traded closes, and `amounts` the dividends that Yahoo reports.
    Each is weighed as a yield, a share of the close before. No verdict uses a later day's close.

    With k = adjusted / traded, the yield that Yahoo applied is a = 1 - k(before) / k(ex day). If
    another yield y is the likelier, the factor is (1 - y) / (1 - a).
    """
    bars = bars[bars["traded"] > 0]
    adjusted, traded = bars["adjusted"].to_numpy(), bars["traded"].to_numpy()
    scales = adjusted / traded
    # `falls` and `paid` have a value for each step from the close on `row` to the next one.
    falls = 1 - traded[1:] / traded[:-1]
    ex_rows = bars.index.searchsorted(amounts.index)
    paid = np.bincount(ex_rows, weights=amounts, minlength=len(bars) + 1)[1:-1]

    errors, odds_from_last_verdict = {}, 0
    for row in np.flatnonzero(paid > 0).tolist():
        reported = paid[row] / traded[row]
        applied = 1 - scales[row] / scales[row + 1]
        they_agree = _is_near(applied, reported)
        if they_agree:
            other_yield, prior_odds = applied / 100, -_ODDS_IF_THEY_AGREE
        elif _is_near(applied, reported / 100) or _is_near(applied, reported * 100):
            other_yield, prior_odds = reported, odds_from_last_verdict
        else:
            continue
        so_far = falls[: row + 1]
        for_other = prior_odds + _log_posterior(other_yield, so_far)
        is_wrong = for_other > _log_posterior(applied, so_far)
        if not they_agree:
            odds_from_last_verdict = _ODDS_OF_A_REPEAT if is_wrong else -_ODDS_OF_A_REPEAT
        if is_wrong:
            errors[bars.index[row + 1]] = float((1 - other_yield) / (1 - applied))
    return errors


def _is_near(one: float, other: float) -> bool:
    return 2 / 3 < one / other < 3 / 2  # the amount may be in another currency


def _log_posterior(dividend_yield: float, falls: Floats) -> float:
    """The log posterior of a yield y, up to a constant, given the last of the daily `falls`, f.

        -2.5 log(1 + z² / 4) - log(y / 0.012)² / 2,  with z = (f - y) / s

    The first term is Student's t with 4 degrees of freedom, and the second a lognormal prior. The
    scale s is 1.25 times the mean size of the 60 falls before, and at least 1%.
    """
    if dividend_yield >= 1:
        return -np.inf
    scale = max(1.25 * np.abs(falls[-61:-1]).mean(), 0.01) if len(falls) > 5 else 0.02
    surprise = (falls[-1] - dividend_yield) / scale
    log_likelihood = -2.5 * np.log1p(surprise**2 / 4)
    log_prior = -(np.log(dividend_yield / _USUAL_YIELD) ** 2) / 2
    return float(log_likelihood + log_prior)
