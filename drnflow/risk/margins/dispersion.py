"""A band for the dispersion: the standard deviation, across stocks, of the horizon's returns."""

from collections.abc import Mapping

import numpy as np

from drnflow.distributions import Floats, Integers
from drnflow.distributions.samples import dispersions, sample_means
from drnflow.features.panel import Panel, once_a_window
from drnflow.risk.margins.log_scale import RIDGE_GROWTH
from drnflow.risk.margins.moves import (
    SMALLEST_MOVE,
    daily_moves,
    days_ahead,
    training_origins,
    training_outcomes,
)
from drnflow.risk.margins.results_days import coming_reactions
from drnflow.risk.margins.running import running_means
from drnflow.risk.margins.seasons import QUARTER, WEEK, YEAR, seasonal_means
from drnflow.risk.margins.stock_days import split_moves

BAND_LEVELS = (0.05, 0.5, 0.95)
RIDGE = 0.7
DAILY_SHARE = 0.7  # of the regression's target: the horizon's days are less noisy than their sum
WIDENING = 1.03  # errors on new days exceed those on the days that were fitted
REACTION_WEIGHT = 0.7  # from a reaction's squared size to the square of a mean absolute deviation
LOWEST_MEDIAN = 1.1  # in recent mean absolute deviations; a normal law's dispersion is 1.25


def log_dispersions(returns: Floats) -> Floats:
    """Of each row; NaN for one without returns."""
    return np.log(np.maximum(dispersions(returns), SMALLEST_MOVE), dtype=float)


@once_a_window
def training_dispersions(past: Panel, horizon: int) -> tuple[Integers, Floats]:
    """The training origins at which the horizon's log dispersion is known, and that."""
    origins = training_origins(past.at_horizon(horizon))
    outcomes = log_dispersions(training_outcomes(past.at_horizon(horizon), origins))
    return origins[~np.isnan(outcomes)], outcomes[~np.isnan(outcomes)]


def fit_band(past: Panel) -> dict[str, Floats]:
    """A ridge regression of log dispersion, and the quantiles of its errors."""
    origins, outcomes = training_dispersions(past, past.horizon)
    daily, usual = _daily_measures(past)[0], _usual(past, origins)
    regressors = _regressors(past, origins)
    outcomes = outcomes - usual
    coming = sample_means(daily[origins[:, None] + days_ahead(past.horizon)]) - usual
    centred = regressors - regressors.mean(axis=0)
    gram = centred.T @ centred + RIDGE * past.horizon**RIDGE_GROWTH * np.eye(centred.shape[1])
    targets = DAILY_SHARE * coming + (1 - DAILY_SHARE) * outcomes
    slopes = np.linalg.solve(gram, centred.T @ targets)
    errors = np.quantile(outcomes - regressors @ slopes, BAND_LEVELS)
    widening = WIDENING + past.horizon / len(origins)
    return {"band_slopes": slopes, "band": errors[1] + widening * (errors - errors[1])}


def dispersion_band(arrays: Mapping[str, Floats], panel: Panel, origins: Integers) -> Floats:
    """(origins, 3): the dispersion's quantiles at `BAND_LEVELS`."""
    middle = _usual(panel, origins) + _regressors(panel, origins) @ arrays["band_slopes"]
    # A fit on calm days has not learnt that turmoil lasts, so the median has a floor.
    recent = running_means(_mean_deviations(panel), 2)[origins]
    lowest = np.log(LOWEST_MEDIAN * np.sqrt(panel.horizon) * recent) - arrays["band"][1]
    return np.exp(np.maximum(middle, lowest)[:, None] + arrays["band"])


def _usual(panel: Panel, origins: Integers) -> Floats:
    """The log dispersion's level, raised by the results that are due."""
    level = _daily_measures(panel)[1][origins]
    if panel.results is None:
        return level
    counts, sizes = coming_reactions(panel, origins)
    added = sample_means(np.where(panel.listed[origins], counts * sizes**2, np.nan))
    return np.log(np.exp(2 * level) + REACTION_WEIGHT * added / panel.horizon) / 2


@once_a_window
def _mean_deviations(panel: Panel) -> Floats:
    """By day: how far the stocks' moves were from the market's, on average."""
    parts = split_moves(panel)
    distances = np.abs(parts.moves - parts.market[:, None].astype(np.float32))
    return np.maximum(sample_means(np.where(parts.present, distances, np.nan)), SMALLEST_MOVE)


@once_a_window
def _daily_measures(panel: Panel) -> tuple[Floats, Floats, Floats]:
    """By day, in logarithms: the dispersion, its level, and how recent days stand beside that.

    The level is that of the mean absolute deviation, which one stock's jump sways far less.
    """
    daily, parts = log_dispersions(daily_moves(panel)), split_moves(panel)
    calm = log_dispersions(np.where(parts.present, parts.moves, np.nan))  # without results
    deviation = _mean_deviations(panel)
    level, robust = np.log(running_means(deviation, 20)), np.log(deviation)
    falls = running_means(np.maximum(-parts.market, 0), 2)
    recent = [  # the factors give each a like spread, and so a like share of the ridge
        running_means(robust, 0.5) - level,
        *(np.log(running_means(parts.typical, days) + SMALLEST_MOVE) - level for days in (0.5, 2)),
        *(running_means(calm - robust, days) for days in (0.5, 20)),
        0.5 * np.log(falls / np.exp(level) + 0.1),
        2 * running_means(parts.market, 20) / np.exp(level),
        0.5 * level,
    ]
    return daily, level, np.column_stack(recent)


def _regressors(panel: Panel, origins: Integers) -> Floats:
    """Recent days, and dispersion on the same days of earlier weeks, quarters and years."""
    daily, _, recent = _daily_measures(panel)
    unusual = np.nan_to_num(daily - np.insert(running_means(daily, 20)[:-1], 0, np.nan))
    totals = np.cumulative_sum(unusual, include_initial=True)
    seasons = (seasonal_means(totals, each, panel, origins) for each in (WEEK, QUARTER, YEAR))
    return np.column_stack([recent[origins], *seasons])
