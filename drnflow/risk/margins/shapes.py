"""From a stock's centre and scale to its nine quantiles."""

import math

import numpy as np

from drnflow.distributions import Floats, Integers
from drnflow.distributions.quantile_functions import LEVELS, SCORES
from drnflow.features.panel import Panel
from drnflow.risk.margins.moves import AFTER_A_JUMP, hidden

USUAL_SKEW = 0.02
PRIOR_HORIZONS = 3
_LOGISTIC = np.log(LEVELS / (1 - LEVELS)) * math.sqrt(3) / math.pi
_FREEDOMS = (2.5, 3, 3.5, 4, 4.5, 5, 6, 7, 8, 10, 14, 20, 50)
_MOST_SAMPLES = 30_000


def thinned(count: int, most: int) -> Integers:
    """Up to `most` of `count` positions, evenly spread but in step with no period."""
    if count <= most:
        return np.arange(count)
    offsets = np.arange(most) * (math.sqrt(5) - 1) / 2 % 1
    return ((np.arange(most) + offsets) * (count / most)).astype(np.intp)


def student_shape(standardised: Floats) -> Floats:
    """The nine quantiles of the Student t about zero that is likeliest for the values not NaN."""
    from scipy.special import stdtrit

    values = standardised[~np.isnan(standardised)]
    values = values[thinned(len(values), _MOST_SAMPLES)].astype(float)
    squares = np.maximum(values**2, 1e-4)
    variance, fits = float(np.median(squares)), []
    for freedom in _FREEDOMS:
        for _ in range(6):  # expectation maximisation, from the last fit's scale
            weights = 1 / (freedom * variance + squares)
            variance = weights @ squares / weights.sum()
        constant = math.lgamma((freedom + 1) / 2) - math.lgamma(freedom / 2)
        misfit = (freedom + 1) * np.log1p(squares / (freedom * variance)).mean()
        fits.append((misfit + math.log(freedom * variance) - 2 * constant, freedom, variance))
    _, freedom, variance = min(fits)
    return math.sqrt(variance) * stdtrit(freedom, LEVELS)


def skewed_shape(standardised: Floats, deviation: float, horizon: int, days: int) -> Floats:
    """Nine rising quantiles with a median of zero, from the outcomes of `days` days.

    Where those hold few whole horizons, the shape leans on a logistic one with the standard
    `deviation` that daily moves imply. Skew comes from the market's few large moves, so half of it
    is measured and half is the usual one, which grows with the horizon.
    """
    doubt = PRIOR_HORIZONS / (PRIOR_HORIZONS + days / horizon)
    prior = max(deviation, 0.1) * _LOGISTIC
    gaps = np.diff((1 - doubt) * np.quantile(standardised, LEVELS) + doubt * prior)
    lean = np.exp(-USUAL_SKEW * math.sqrt(min(horizon, 21)) * (SCORES[1:] + SCORES[:-1]) / 2)
    shape = np.cumulative_sum((gaps + lean * (gaps + gaps[::-1]) / 2) / 2, include_initial=True)
    return shape - shape[len(LEVELS) // 2]


def listed_quantiles(quantiles: Floats, panel: Panel, origins: Integers) -> Floats:
    """Blank the stocks that are not listed, and widen those whose close is a hidden jump."""
    quantiles[~panel.listed[origins]] = np.nan
    jumped = hidden(panel, origins)
    # The turmoil after a jump fades within days, so it grows more slowly than the root of time.
    extra = AFTER_A_JUMP * panel.horizon**0.4 * SCORES / math.sqrt(2)
    quantiles[jumped] = widened(quantiles[jumped], extra)
    return quantiles


def widened(quantiles: Floats, extra: Floats) -> Floats:
    """Roughly the quantiles, (n, 9), after adding an independent move with those in `extra`."""
    medians = quantiles[:, [len(LEVELS) // 2]]
    return medians + np.sign(SCORES) * np.hypot(quantiles - medians, extra)
