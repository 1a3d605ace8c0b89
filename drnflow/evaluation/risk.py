"""Whether a portfolio's value at risk and shortfall held."""

import math

import numpy as np
from numpy.typing import ArrayLike

from drnflow.distributions import Floats
from drnflow.distributions.grid import Flags
from drnflow.store.schemas import TAILS

_FEWEST_DAYS = 20
_TYPICAL_RETURN = 0.01  # where the joint loss turns from linear to logarithmic


def risk_backtest(realized: Floats, forecasts: Floats, horizon: int) -> dict[str, float]:
    """Count and test the breaches of the 1% and 5% quantiles, on days that do not overlap.

    `realized` is one portfolio's return from each origin in order, NaN where it is not known.
    `forecasts` is (days, 11): nine quantiles and two shortfalls. Every `horizon`th day counts,
    from the first that is known, unless its forecast is a certainty, as an empty book's is.

    Kupiec's test asks whether breaches were as many as due. Christoffersen's asks whether one
    made the next more or less likely. Both are likelihood ratios with one degree of freedom, and
    a small p-value speaks against the forecasts. They are NaN with under 20 days, and
    Christoffersen's also where no day follows a breach, or none follows a day without one.

    >>> forecasts = np.tile(np.linspace(-0.04, 0.04, 11), (100, 1))
    >>> tests = risk_backtest(np.linspace(-0.045, 0.05, 100), forecasts, horizon=1)
    >>> tests["breaches_01"], tests["due_01"], round(tests["kupiec_p_01"], 4)
    (6.0, 1.0, 0.0006)
    """
    known = ~np.isnan(realized) & (np.ptp(forecasts, axis=1) > 0)
    days = np.arange(known.argmax() if known.any() else len(known), len(known), horizon)
    counted = known[days]
    count = int(counted.sum())
    neighbours = counted[:-1] & counted[1:]
    enough = count >= _FEWEST_DAYS
    tests = {"n_independent": float(count)}
    for column, (name, level) in enumerate(TAILS.items()):
        breached = realized[days] < forecasts[days, column]
        before, after = breached[:-1][neighbours], breached[1:][neighbours]
        tests |= {
            f"breaches_{name}": float(breached[counted].sum()),
            f"due_{name}": level * count,
            f"kupiec_p_{name}": _kupiec(breached[counted], level) if enough else math.nan,
            f"christoffersen_p_{name}": _christoffersen(before, after) if enough else math.nan,
        }
    return tests


def _kupiec(breached: Flags, level: float) -> float:
    return _p_value(_log_likelihood(breached) - _log_likelihood(breached, level))


def _christoffersen(before: Flags, after: Flags) -> float:
    if before.all() or not before.any():
        return math.nan
    apart = _log_likelihood(after[before]) + _log_likelihood(after[~before])
    return _p_value(apart - _log_likelihood(after))


def _log_likelihood(breached: Flags, chance: float | None = None) -> float:
    """Of independent breaches with this chance, or else with the one that fits them best."""
    chance = float(breached.mean()) if chance is None else chance
    return float(np.log(np.where(breached, chance, 1 - chance)).sum())


def _p_value(log_ratio: float) -> float:
    """The chance that a chi-squared with one degree of freedom exceeds twice the log ratio."""
    return math.erfc(math.sqrt(max(log_ratio, 0)))


def joint_loss(
    realized: ArrayLike, value_at_risk: ArrayLike, shortfall: ArrayLike, level: float
) -> Floats:
    """Each day's Fissler-Ziegel loss, whose mean is least for the true quantile and shortfall.

    All three are returns, so a loss of money is negative. With y the return, v the quantile at
    `level` and e the shortfall, let t = v - max(v - y, 0) / level, whose mean is the shortfall
    when v is right. The loss is H(y) - H(e) + H'(e) (e - t), for a rising, convex H:

        H(x) = 2 max(x / c, 0) - log(1 + |x| / c), with c = 0.01.

    So it is finite for any forecast, never negative, and 0 for an empty book.

    >>> joint_loss([0.0, -0.05], -0.02, -0.03, level=0.05).round(3)
    array([ 1.136, 14.345])
    """
    outcome, quantile, tail = (
        np.asarray(values, dtype=np.float64) / _TYPICAL_RETURN
        for values in (realized, value_at_risk, shortfall)
    )
    tail_outcome = quantile - np.maximum(quantile - outcome, 0) / level
    slope = 1 + tail / (1 + np.abs(tail))
    return _convex(outcome) - _convex(tail) + slope * (tail - tail_outcome)


def _convex(values: Floats) -> Floats:
    return 2 * np.maximum(values, 0) - np.log1p(np.abs(values))
