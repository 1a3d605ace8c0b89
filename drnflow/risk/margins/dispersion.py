"""A band for the dispersion: the standard deviation, across stocks, of the horizon's returns.

log dispersion = baseline + slopes @ regressors + error, where the baseline is the recent mean
absolute deviation of daily returns from the market's, which one stock's jump hardly sways.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from drnflow.distributions import Floats, Integers
from drnflow.distributions.samples import dispersions, sample_means
from drnflow.features.panel import Panel
from drnflow.risk.margins.daily_returns import (
    SMALLEST_VOLATILITY,
    training_origins,
    training_outcomes,
)
from drnflow.risk.margins.running import running_means
from drnflow.risk.margins.sample import Sample
from drnflow.risk.margins.seasons import Cycle, seasonal_means

BAND_LEVELS = {"q05": 0.05, "q50": 0.5, "q95": 0.95}
CYCLES = {
    "week": Cycle(length=7, slip=0, repeats=52),
    "quarter": Cycle(length=91.3125, slip=2, repeats=24),
    "year": Cycle(length=365.25, slip=2, repeats=6),
}
RIDGE = 0.7
DAILY_SHARE = 0.7  # of the regression's target: the horizon's days are less noisy than their sum
WIDENING = 1.03  # errors on new days exceed those on the days that were fitted
REACTION_WEIGHT = 0.7  # from a reaction's squared scale to the square of a mean absolute deviation
LOWEST_MEDIAN = 1.1  # in recent mean absolute deviations; a normal law's dispersion is 1.25


@dataclass(frozen=True, kw_only=True)
class DailyDispersion:
    """How far the stocks scattered on each day, which all horizons share. Arrays are (days,)."""

    sample: Sample
    log_dispersion: Floats
    unusual: Floats  # that, less its running mean up to the day before; 0 where not known
    mean_deviation: Floats  # absolute, from the market's return, and without reactions to results
    baseline: Floats  # the log of its running mean
    recent: Mapping[str, Floats]  # the regressors that do not depend on the horizon


def daily_dispersion(sample: Sample) -> DailyDispersion:
    factors = sample.factors
    returns = np.where(factors.present, factors.returns, np.nan)
    deviations = np.abs(returns - factors.market[:, None].astype(np.float32))
    mean_deviation = np.maximum(sample_means(deviations), SMALLEST_VOLATILITY)
    usual = running_means(mean_deviation, 20)
    baseline = np.log(usual)

    median_residual = running_means(factors.median_abs_residual, 2) + SMALLEST_VOLATILITY
    # A standard deviation far above the mean absolute one says that a few stocks jumped.
    tails = log_dispersions(returns) - np.log(mean_deviation)
    recent = {  # the multiples give each a like spread, and so a like share of the ridge
        "mean_deviation_0.5": running_means(np.log(mean_deviation), 0.5) - baseline,
        "median_abs_residual_2": np.log(median_residual) - baseline,
        "tails_0.5": running_means(tails, 0.5),
        "market_trend_20": 2 * running_means(factors.market, 20) / usual,
        "baseline": 0.5 * baseline,
    }
    log_dispersion = log_dispersions(sample.returns)
    mean_before = np.insert(running_means(log_dispersion, 20)[:-1], 0, np.nan)
    return DailyDispersion(
        sample=sample,
        log_dispersion=log_dispersion,
        unusual=np.nan_to_num(log_dispersion - mean_before),
        mean_deviation=mean_deviation,
        baseline=baseline,
        recent=recent,
    )


def fit_band(daily: DailyDispersion, horizon: int) -> dict[str, dict[str, float]]:
    """The slopes of a ridge regression, and the quantiles of its errors."""
    origins, outcomes = training_dispersions(daily.sample.panel, horizon)
    baseline = _baseline_with_results(daily, origins, horizon)
    named = _regressors(daily, origins, horizon)
    regressors = np.column_stack([*named.values()])

    horizon_rows = origins[:, None] + np.arange(1, horizon + 1)
    coming_days = sample_means(daily.log_dispersion[horizon_rows])
    targets = DAILY_SHARE * coming_days + (1 - DAILY_SHARE) * outcomes - baseline
    centred = regressors - regressors.mean(axis=0)
    gram = centred.T @ centred + RIDGE * horizon**0.7 * np.eye(len(named))
    slopes = np.linalg.solve(gram, centred.T @ targets)

    errors = np.quantile(outcomes - baseline - regressors @ slopes, [*BAND_LEVELS.values()])
    widening = WIDENING + horizon / len(origins)
    median_error = errors[1]
    errors = median_error + widening * (errors - median_error)
    return {
        "slopes": dict(zip(named, slopes.tolist(), strict=True)),
        "errors": dict(zip(BAND_LEVELS, errors.tolist(), strict=True)),
    }


def dispersion_band(fit: Mapping[str, Any], daily: DailyDispersion, horizon: int) -> Floats:
    """(origins, 3): the dispersion's quantiles at `BAND_LEVELS`, from the sample's origins."""
    origins = daily.sample.origins
    regressors = _regressors(daily, origins, horizon)
    errors = np.array([fit["errors"][name] for name in BAND_LEVELS])
    fitted = sum(slope * regressors[name] for name, slope in fit["slopes"].items())
    median = np.exp(_baseline_with_results(daily, origins, horizon) + fitted + errors[1])
    # A fit on calm days has not learnt that turmoil lasts, so the median has a floor.
    lowest = LOWEST_MEDIAN * np.sqrt(horizon) * running_means(daily.mean_deviation, 2)[origins]
    return np.maximum(median, lowest)[:, None] * np.exp(errors - errors[1])


def log_dispersions(returns: Floats) -> Floats:
    """Of each row; NaN for one without returns."""
    return np.log(np.maximum(dispersions(returns), SMALLEST_VOLATILITY), dtype=float)


def training_dispersions(past: Panel, horizon: int) -> tuple[Integers, Floats]:
    """The training origins at which the horizon's log dispersion is known, and that."""
    origins = training_origins(past, horizon)
    outcomes = log_dispersions(training_outcomes(past, origins, horizon))
    known = ~np.isnan(outcomes)
    return origins[known], outcomes[known]


def _baseline_with_results(daily: DailyDispersion, origins: Integers, horizon: int) -> Floats:
    """(origins,): the baseline, raised by the variance of the reactions that are due."""
    baseline, reactions = daily.baseline[origins], daily.sample.reactions
    if reactions is None:
        return baseline
    variances = reactions.due(origins, horizon) * reactions.scale[origins] ** 2
    mean_variance = sample_means(np.where(daily.sample.panel.listed[origins], variances, np.nan))
    return np.log(np.exp(2 * baseline) + REACTION_WEIGHT * mean_variance / horizon) / 2


def _regressors(daily: DailyDispersion, origins: Integers, horizon: int) -> dict[str, Floats]:
    """Recent days, and how unusual the dispersion was on the same days of earlier cycles."""
    unusual, dates = daily.unusual, daily.sample.panel.dates
    seasons = {
        f"season_{name}": seasonal_means(unusual, dates, origins, horizon=horizon, cycle=cycle)
        for name, cycle in CYCLES.items()
    }
    return {name: values[origins] for name, values in daily.recent.items()} | seasons
