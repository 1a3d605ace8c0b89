"""Whether a portfolio's value at risk and shortfall held."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from drnflow.distributions import Floats
from drnflow.distributions.grid import Flags
from drnflow.store.schemas import TAILS

ROUNDING = 1e-8  # a return this small is none, as that of a perfect hedge
_FALSE_ALARMS = 0.05
_FEWEST_DAYS = 20


class ExactTest(NamedTuple):
    """A test of a count, which can give only a few p-values."""

    p_value: float
    possible: Floats


def is_breach(realized: Floats, quantile: Floats) -> Flags:
    return (realized < quantile) & (np.abs(realized) + np.abs(quantile) > ROUNDING)


def risk_backtest(
    realized: Floats, forecasts: Floats, horizon: int
) -> tuple[dict[str, float], dict[str, ExactTest]]:
    """Count the breaches of the 1% and 5% quantiles, and test them on days that do not overlap.

    `realized` is one portfolio's return from each origin in order, NaN where it is not known.
    `forecasts` is (days, 11): nine quantiles and two shortfalls. Every `horizon`th day is tested,
    from the first that is known, unless nothing was at risk, as in an empty portfolio.

    Kupiec's question is whether breaches were as many as due, and Christoffersen's whether one
    made the next more likely. Under 20 days there is no test, nor one of the second question where
    no day follows a breach, or none follows a day without one.

    >>> forecasts = np.tile(np.linspace(-0.04, 0.04, 11), (100, 1))
    >>> counts, tests = risk_backtest(np.linspace(-0.045, 0.05, 100), forecasts, horizon=1)
    >>> counts["breaches_01"], counts["due_01"], round(tests["kupiec_p_01"].p_value, 4)
    (6.0, 1.0, 0.0005)
    """
    moved = np.abs(realized) > ROUNDING
    at_risk = moved | (np.ptp(forecasts, axis=1) > ROUNDING) & moved.any()
    known = at_risk & ~np.isnan(realized + forecasts[:, 0])
    days = np.arange(known.argmax() if known.any() else len(known), len(known), horizon)
    counted = known[days]
    trials, neighbours = int(counted.sum()), counted[:-1] & counted[1:]
    counts, tests = {"n_independent": float(trials)}, {}
    for column, (tail, level) in enumerate(TAILS.items()):
        every_day = is_breach(realized, forecasts[:, column]) & known
        breached = every_day[days]
        counts[f"all_breaches_{tail}"] = float(every_day.sum())
        counts[f"breaches_{tail}"], counts[f"due_{tail}"] = float(breached.sum()), level * trials
        if trials >= _FEWEST_DAYS:
            tests[f"kupiec_p_{tail}"] = _binomial_test(int(breached.sum()), trials, level)
            before, after = breached[:-1][neighbours], breached[1:][neighbours]
            if before.any() and not before.all():
                tests[f"christoffersen_p_{tail}"] = _fisher_test(before, after)
    return counts, tests


def verdict_p_value(tests: Sequence[ExactTest]) -> float:
    """The chance that a right model gives any of `tests` a p-value as small as their smallest.

    This is Sidak's correction, in which a test counts only as far as it could give such a value.
    """
    if not tests:
        return math.nan
    least = min(test.p_value for test in tests) * (1 + 1e-9)
    chances = np.array(
        [test.possible.max(where=test.possible <= least, initial=0) for test in tests]
    )
    return float(1 - np.prod(1 - chances))


def faults(rows: Sequence[Mapping[str, Any]]) -> list[tuple[int, float, str]]:
    """Why the verdict rejects a portfolio's value at risk, or nothing if it does not.

    `rows` are the `risk` table's for one target, kind, portfolio and model, at every horizon.
    Each fault is a horizon, a level, and what its breaches were: too many, too few or clustered.
    """
    found = []
    for row in rows:
        for tail, level in TAILS.items():
            count = "too many" if row[f"breaches_{tail}"] > row[f"due_{tail}"] else "too few"
            for test, fault in (("kupiec", count), ("christoffersen", "clustered")):
                if (p_value := row[f"{test}_p_{tail}"]) >= 0:
                    found.append((p_value, (row["horizon"], level, fault)))
    limit = _FALSE_ALARMS / max(len(found), 1)
    if found and rows[0]["verdict_p"] <= _FALSE_ALARMS:
        limit = max(limit, min(found)[0])
    return [fault for p_value, fault in found if p_value <= limit]


def _binomial_test(breaches: int, trials: int, level: float) -> ExactTest:
    """Two-sided: the chance of any count that is no likelier than the one seen."""
    counts = np.arange(trials + 1)
    logs = counts * math.log(level) + counts[::-1] * math.log1p(-level)
    chances = np.exp(_log_choices(trials, counts) + logs)
    ordered = np.sort(chances)
    p_values = ordered.cumsum()[ordered.searchsorted(chances * (1 + 1e-7), "right") - 1].clip(max=1)
    return ExactTest(float(p_values[breaches]), p_values)


def _fisher_test(before: Flags, after: Flags) -> ExactTest:
    """One-sided: the chance that at least as many breaches follow a breach, given their number."""
    first, second, calm = int(before.sum()), int(after.sum()), int((~before).sum())
    both = np.arange(max(second - calm, 0), min(first, second) + 1)
    ways = _log_choices(first, both) + _log_choices(calm, second - both)
    chances = np.exp(ways - _log_choices(len(before), second))
    p_values = chances[::-1].cumsum()[::-1].clip(max=1)
    return ExactTest(float(p_values[(before & after).sum() - both[0]]), p_values)


def _log_choices(among: int, chosen: ArrayLike) -> Floats:
    """Logs of binomial coefficients. Importing scipy.stats would add half a second to each run."""
    log_factorials = np.log(np.arange(among + 1).clip(1)).cumsum()
    return (log_factorials[-1] - log_factorials - log_factorials[::-1]).take(chosen)


def joint_loss(
    realized: ArrayLike,
    value_at_risk: ArrayLike,
    shortfall: ArrayLike,
    level: float,
    unit: float = 0.01,
) -> Floats:
    """Each day's Fissler-Ziegel loss, whose mean is least for the true quantile and shortfall.

    All three are returns, so a loss of money is negative. With y the return, v the quantile at
    `level` and e the shortfall, let t = v - max(v - y, 0) / level, whose mean is the shortfall
    when v is right. The loss is H(y) - H(e) + H'(e) (e - t), for a rising, convex H:

        H(x) = 2 max(x / c, 0) - log(1 + |x| / c), where c, the `unit`, is a typical return.

    So it is finite for any forecast, never negative, and 0 for an empty portfolio.

    >>> joint_loss([0.0, -0.05], -0.02, -0.03, level=0.05).round(3)
    array([ 1.136, 14.345])
    """
    outcome, quantile, tail = (
        np.asarray(values, dtype=np.float64) / unit
        for values in (realized, value_at_risk, shortfall)
    )
    tail_outcome = quantile - np.maximum(quantile - outcome, 0) / level
    slope = 1 + tail / (1 + np.abs(tail))
    return _convex(outcome) - _convex(tail) + slope * (tail - tail_outcome)


def _convex(values: Floats) -> Floats:
    return 2 * np.maximum(values, 0) - np.log1p(np.abs(values))
