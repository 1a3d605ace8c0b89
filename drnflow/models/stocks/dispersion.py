"""A band for the dispersion: the standard deviation, across stocks, of the horizon's returns."""

from collections.abc import Mapping

import numpy as np

from drnflow.distributions import Floats, Integers
from drnflow.distributions.samples import dispersions, sample_means
from drnflow.features.history import History, once_a_window
from drnflow.models.stocks.moves import SMALLEST_MOVE, daily_moves, days_ahead, training_origins
from drnflow.models.stocks.return_model import split_moves
from drnflow.models.stocks.running import running_means

BAND_LEVELS = (0.05, 0.5, 0.95)
RIDGE = 0.7
DAILY_SHARE = 0.7  # of the regression's target: the horizon's days are less noisy than their sum
WIDENING = 1.05  # errors on new days exceed those on the days that were fitted
# Results come out in the same weeks of each quarter and year. For each cycle: its calendar days,
# the days by which a date may slip, and the number of past cycles that count.
CYCLES = ((7.0, 0, 100), (91.3125, 2, 24), (365.25, 2, 6))
_DOUBT = 8.0  # in days of evidence that a season is like any other


def log_dispersions(returns: Floats) -> Floats:
    """Of each row; NaN for one without returns."""
    return np.log(np.maximum(dispersions(returns), SMALLEST_MOVE))


def fit_band(past: History) -> dict[str, Floats]:
    """A ridge regression of log dispersion, and the quantiles of its errors."""
    origins = training_origins(past)
    daily, level, _ = _daily_measures(past)
    regressors = _regressors(past, origins)
    outcomes = log_dispersions(past.outcomes(origins)) - level[origins]
    coming = sample_means(daily[origins[:, None] + days_ahead(past.horizon)]) - level[origins]
    centred = regressors - regressors.mean(axis=0)
    gram = centred.T @ centred + RIDGE * past.horizon**0.7 * np.eye(centred.shape[1])
    targets = DAILY_SHARE * coming + (1 - DAILY_SHARE) * outcomes
    slopes = np.linalg.solve(gram, centred.T @ targets)
    errors = np.quantile(outcomes - regressors @ slopes, BAND_LEVELS)
    widening = WIDENING + past.horizon / len(origins)
    return {"band_slopes": slopes, "band": errors[1] + widening * (errors - errors[1])}


def dispersion_band(arrays: Mapping[str, Floats], history: History, origins: Integers) -> Floats:
    """(origins, 3): the dispersion's quantiles at `BAND_LEVELS`."""
    _, level, _ = _daily_measures(history)
    middle = level[origins] + _regressors(history, origins) @ arrays["band_slopes"]
    return np.exp(middle[:, None] + arrays["band"])


@once_a_window
def _daily_measures(history: History) -> tuple[Floats, Floats, Floats]:
    """By day, in logarithms: the dispersion, its level, and how recent days stand beside that.

    The level is that of the mean absolute deviation, which one stock's jump sways far less.
    """
    moves, parts = daily_moves(history), split_moves(history)
    daily = log_dispersions(moves)
    deviation = np.maximum(sample_means(np.abs(moves - parts.market[:, None])), SMALLEST_MOVE)
    level, robust = np.log(running_means(deviation, 20)), np.log(deviation)
    falls = running_means(np.maximum(-parts.market, 0), 2)
    recent = [
        *(running_means(robust, days) - level for days in (0.5, 2)),
        *(np.log(running_means(parts.typical, days) + SMALLEST_MOVE) - level for days in (0.5, 2)),
        *(running_means(daily - robust, days) for days in (0.5, 20)),
        0.5 * np.log(falls / np.exp(level) + 0.1),
        0.5 * level,
    ]
    return daily, level, np.column_stack(recent)


def _regressors(history: History, origins: Integers) -> Floats:
    daily, _, recent = _daily_measures(history)
    unusual = daily - np.insert(running_means(daily, 20)[:-1], 0, np.nan)
    totals = np.insert(np.nancumsum(unusual), 0, 0)
    dates = history.dates.to_numpy().astype("datetime64[D]")
    starts = dates[origins, None]
    ends = np.busday_offset(starts, history.horizon, roll="backward")
    seasons = []
    for period, slip, count in CYCLES:
        lags = np.round(period * np.arange(1, count + 1)).astype(int)
        first = dates.searchsorted(starts - lags - slip, side="right")
        stop = dates.searchsorted(ends - lags + slip, side="right")
        over = ends - lags + slip <= starts
        days = np.sum((stop - first) * over, axis=1)
        seasons.append(np.sum((totals[stop] - totals[first]) * over, axis=1) / (days + _DOUBT))
    return np.column_stack([recent[origins], *seasons])
