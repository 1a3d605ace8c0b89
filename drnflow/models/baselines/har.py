"""Corsi's heterogeneous autoregression (HAR), for the dispersion of returns across stocks."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from drnflow.distributions import Floats, Integers
from drnflow.features.panel import Panel, once_a_window
from drnflow.risk.margins.dispersion import BAND_LEVELS, log_dispersions, training_dispersions

SPANS = (1, 5, 22)


def fit_har(past: Panel) -> dict[str, Floats]:
    """Regress the horizon's log dispersion on the daily one's means over a day, week and month."""
    origins, outcomes = training_dispersions(past, past.horizon)
    regressors = _regressors(past)[origins]
    coefficients = np.linalg.lstsq(regressors, outcomes)[0]
    residuals = outcomes - regressors @ coefficients
    return {"har": coefficients, "har_band": np.quantile(residuals, BAND_LEVELS)}


def har_band(arrays: Mapping[str, Floats], panel: Panel, origins: Integers) -> Floats:
    """(origins, 3): the 5%, 50% and 95% quantiles of the dispersion."""
    return np.exp((_regressors(panel)[origins] @ arrays["har"])[:, None] + arrays["har_band"])


@once_a_window
def _regressors(panel: Panel) -> Floats:
    daily = pd.Series(log_dispersions(panel.raw_returns)).ffill()
    means = [daily.rolling(days, min_periods=1).mean() for days in SPANS]
    return np.column_stack([np.ones(len(daily)), *means])
