"""Whether a portfolio's value at risk and expected shortfall held."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from drnflow.distributions import Floats
from drnflow.distributions.grid import Flags
from drnflow.store.schemas import TAILS

ROUNDING = 1e-8  # a return this small is none, as that of a perfect hedge
BASEL_DAYS = 250
_AMBER_FROM, _RED_FROM = 5, 10  # breaches of the 1% level in those days
_SIGNIFICANCE = 0.05
_FEWEST_TRIALS = 20
_TIE = 1e-7  # probabilities this close, in relative terms, are equal


class ExactTest(NamedTuple):
    """A test of a count, which can give only a few p-values."""

    p_value: float
    possible_p_values: Floats


class Fault(NamedTuple):
    """What was wrong with the breaches of one value at risk."""

    horizon: int
    level: float
    breaches: str  # "too many", "too few" or "clustered"


class TrafficLight(NamedTuple):
    """Basel's verdict on the one-day value at risk at 1%."""

    days: int  # at most 250
    breaches: int
    zone: Literal["green", "amber", "red"] | None  # None while it is too early for green


def is_breach(realized: Floats, quantile: Floats) -> Flags:
    is_rounding = np.abs(realized) + np.abs(quantile) <= ROUNDING
    return (realized < quantile) & ~is_rounding


def traffic_light(realized: Floats, value_at_risk: Floats) -> TrafficLight:
    """The breaches of the last 250 scored days: up to 4 are green, 5 to 9 amber, and more red.

    Both arrays are (days,) in order of time: one-day returns, NaN where not yet known, and their
    1% quantiles. A shorter record can be amber or red already, but not yet green.

    >>> traffic_light(np.array([-0.05] * 6 + [0.0] * 244), np.full(250, -0.02))
    TrafficLight(days=250, breaches=6, zone='amber')
    """
    scored = np.flatnonzero(_scored_days(realized, value_at_risk[:, None]))[-BASEL_DAYS:]
    days = len(scored)
    breaches = int(is_breach(realized[scored], value_at_risk[scored]).sum())
    if breaches >= _RED_FROM:
        return TrafficLight(days, breaches, "red")
    if breaches >= _AMBER_FROM:
        return TrafficLight(days, breaches, "amber")
    return TrafficLight(days, breaches, "green" if days == BASEL_DAYS else None)


def risk_backtest(
    realized: Floats, forecasts: Floats, horizon: int
) -> tuple[dict[str, float], dict[str, ExactTest]]:
    """Count the breaches of the 1% and 5% quantiles, and test them on days that do not overlap.

    `realized` is one portfolio's return from each origin in order, NaN where it is not known.
    `forecasts` is (days, 11): nine quantiles and two shortfalls. The trials are every `horizon`th
    day from the first that is scored, less those with nothing at risk, as in an empty portfolio.

    Kupiec's question is whether breaches were as many as due, and Christoffersen's whether one
    made the next more likely. Under 20 trials there is no test, nor one of the second question
    where no trial follows a breach, or none follows a day without one.

    >>> forecasts = np.tile(np.linspace(-0.04, 0.04, 11), (100, 1))
    >>> counts, tests = risk_backtest(np.linspace(-0.045, 0.05, 100), forecasts, horizon=1)
    >>> counts["breaches_01"], counts["due_01"], round(tests["kupiec_p_01"].p_value, 4)
    (6.0, 1.0, 0.0005)
    """
    is_scored = _scored_days(realized, forecasts)
    first_scored = is_scored.argmax() if is_scored.any() else 0
    spaced = slice(first_scored, None, horizon)
    is_trial = is_scored[spaced]
    trials = int(is_trial.sum())
    is_consecutive = is_trial[:-1] & is_trial[1:]

    counts = {"n_independent": float(trials)}
    tests = {}
    for column, (tail, level) in enumerate(TAILS.items()):
        breached_any_day = is_breach(realized, forecasts[:, column]) & is_scored
        breached = breached_any_day[spaced]
        counts[f"all_breaches_{tail}"] = float(breached_any_day.sum())
        counts[f"breaches_{tail}"] = float(breached.sum())
        counts[f"due_{tail}"] = level * trials
        if trials < _FEWEST_TRIALS:
            continue
        tests[f"kupiec_p_{tail}"] = _binomial_test(int(breached.sum()), trials, level)
        before = breached[:-1][is_consecutive]
        after = breached[1:][is_consecutive]
        if before.any() and not before.all():
            tests[f"christoffersen_p_{tail}"] = _fisher_test(before, after)
    return counts, tests


def verdict_p_value(tests: Sequence[ExactTest]) -> float:
    """The chance that a right model gives any of `tests` a p-value as small as their smallest.

    This is Sidak's correction, 1 - product(1 - a_i), for discrete tests: a_i is the largest
    p-value that test i could give which is no larger than the smallest seen.
    """
    if not tests:
        return math.nan
    smallest = min(test.p_value for test in tests) * (1 + _TIE)
    chance_of_none = 1.0
    for test in tests:
        as_small = test.possible_p_values[test.possible_p_values <= smallest]
        chance_of_none *= 1 - as_small.max(initial=0)
    return float(1 - chance_of_none)


def faults(rows: Sequence[Mapping[str, Any]]) -> list[Fault]:
    """Why the verdict rejects a portfolio's value at risk, or nothing if it does not.

    `rows` are the `risk` table's for one target, kind, portfolio and model, at every horizon.
    """
    tested = []
    for row in rows:
        for tail, level in TAILS.items():
            too_many = row[f"breaches_{tail}"] > row[f"due_{tail}"]
            p_values = {
                "too many" if too_many else "too few": row[f"kupiec_p_{tail}"],
                "clustered": row[f"christoffersen_p_{tail}"],
            }
            for breaches, p_value in p_values.items():
                if not math.isnan(p_value):
                    tested.append((p_value, Fault(row["horizon"], level, breaches)))
    if not tested:
        return []
    threshold = _SIGNIFICANCE / len(tested)  # Bonferroni's
    if rows[0]["verdict_p"] <= _SIGNIFICANCE:  # a rejection names at least its worst test
        threshold = max(threshold, min(p_value for p_value, _ in tested))
    return [fault for p_value, fault in tested if p_value <= threshold]


def _scored_days(realized: Floats, forecasts: Floats) -> Flags:
    """The days with an outcome and a forecast (days, figures), and with something at risk."""
    is_known = ~np.isnan(realized) & ~np.isnan(forecasts[:, 0])
    moved = np.abs(realized) > ROUNDING
    could_move = (np.abs(forecasts) > ROUNDING).any(axis=1)
    # A perfect hedge never moves, whatever is forecast of it.
    return is_known & (moved | (could_move & moved.any()))


def _binomial_test(breaches: int, trials: int, level: float) -> ExactTest:
    """Two-sided: the chance of any count that is no likelier than the one seen."""
    from scipy import stats

    chances = stats.binom.pmf(np.arange(trials + 1), trials, level)
    possible = np.sort(chances).cumsum()
    return ExactTest(float(stats.binomtest(breaches, trials, level).pvalue), possible)


def _fisher_test(before: Flags, after: Flags) -> ExactTest:
    """One-sided: the chance that at least as many breaches follow a breach, given their number."""
    from scipy import stats

    pairs, firsts, seconds = len(before), before.sum(), after.sum()
    repeats = np.arange(min(firsts, seconds) + 1)  # how many pairs could have a breach on both days
    at_least = stats.hypergeom.sf(repeats - 1, pairs, firsts, seconds)
    return ExactTest(float(at_least[(before & after).sum()]), at_least)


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
