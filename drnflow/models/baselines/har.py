"""Corsi's heterogeneous autoregression (HAR), for the dispersion of returns across stocks."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from drnflow.distributions import Floats, Integers
from drnflow.features.history import History
from drnflow.features.panel import once_a_window
from drnflow.risk.margins.dispersion import BAND_LEVELS, log_dispersions
from drnflow.risk.margins.moves import training_outcomes

SPANS = (1, 5, 22)


def fit_har(past: History, origins: Integers) -> dict[str, Floats]:
    """Regress the horizon's log dispersion on the daily one's means over a day, week and month."""
    regressors, outcomes = (
        _regressors(past)[origins],
        log_dispersions(training_outcomes(past, origins)),
    )
    known = ~np.isnan(outcomes)
    coefficients = np.linalg.lstsq(regressors[known], outcomes[known])[0]
    residuals = outcomes[known] - regressors[known] @ coefficients
    return {"har": coefficients, "har_band": np.quantile(residuals, BAND_LEVELS)}


def har_band(arrays: Mapping[str, Floats], history: History, origins: Integers) -> Floats:
    """(origins, 3): the 5%, 50% and 95% quantiles of the dispersion."""
    return np.exp((_regressors(history)[origins] @ arrays["har"])[:, None] + arrays["har_band"])


@once_a_window
def _regressors(history: History) -> Floats:
    daily = pd.Series(log_dispersions(history.raw_returns)).ffill()
    means = [daily.rolling(days, min_periods=1).mean() for days in SPANS]
    return np.column_stack([np.ones(len(daily)), *means])
