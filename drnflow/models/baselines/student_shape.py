"""The shape that `ewma` and `garch` give a stock's return: the likeliest Student t about zero."""

import math

import numpy as np

from drnflow.distributions import Floats
from drnflow.distributions.quantile_functions import LEVELS
from drnflow.risk.margins.sample import MOST_STOCK_DAYS, thinned

_FREEDOMS = (2.5, 3, 3.5, 4, 4.5, 5, 6, 7, 8, 10, 14, 20, 50)


def student_shape(standardised: Floats) -> Floats:
    """The nine quantiles of the t that is likeliest for the values that are not NaN.

    For each of the degrees of freedom v in `_FREEDOMS`, expectation maximisation finds the scale s:

        s^2 <- the mean of x^2, with weights 1 / (v s^2 + x^2).

    The tests hold the result to that of `scipy.stats.t.fit`, which is much slower.
    """
    from scipy.special import stdtrit

    values = np.sort(standardised[~np.isnan(standardised)])  # so that no column order matters
    values = values[thinned(len(values), MOST_STOCK_DAYS)].astype(float)
    squares = np.maximum(values**2, 1e-4)  # or many unchanged prices would draw the scale to zero
    squared_scale = float(np.median(squares))
    fits = []
    for freedom in _FREEDOMS:
        for _ in range(6):  # few steps are enough from the last fit's scale
            weights = 1 / (freedom * squared_scale + squares)
            squared_scale = weights @ squares / weights.sum()
        fits.append((_deviance(squares, freedom, squared_scale), freedom, squared_scale))
    _, freedom, squared_scale = min(fits)
    return math.sqrt(squared_scale) * stdtrit(freedom, LEVELS)


def _deviance(squares: Floats, freedom: float, squared_scale: float) -> float:
    """Twice the mean negative log likelihood, up to a constant."""
    misfit = (freedom + 1) * np.log1p(squares / (freedom * squared_scale)).mean()
    log_constant = math.lgamma((freedom + 1) / 2) - math.lgamma(freedom / 2)
    return misfit + math.log(freedom * squared_scale) - 2 * log_constant
