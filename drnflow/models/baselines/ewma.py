"""RiskMetrics for each stock, and Corsi's HAR regression for the dispersion across them."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd

from drnflow.distributions import Floats, Integers
from drnflow.features.history import History
from drnflow.features.panel import Panel
from drnflow.features.windows import Split
from drnflow.models.baselines.student_shape import student_shape
from drnflow.models.interface import MultiHorizon
from drnflow.risk.margins.daily_returns import (
    SMALLEST_VOLATILITY,
    daily_returns,
    first_day,
    fit_memory,
    forecast_memory,
    training_origins,
    training_outcomes,
)
from drnflow.risk.margins.dispersion import BAND_LEVELS, log_dispersions, training_dispersions
from drnflow.risk.margins.one_factor import CASH_VOLATILITY, shrunk_to_median
from drnflow.risk.margins.quantiles import widened_for_jumps
from drnflow.risk.stock_forecasts import StockForecasts
from drnflow.state import State

HALF_LIFE = -1 / math.log2(0.94)  # in days, of RiskMetrics' daily decay
HAR_DAYS = (1, 5, 22)  # a day, a week and a month


@dataclass(frozen=True)
class EWMA(MultiHorizon):
    """An exponentially weighted variance, with a Student t shape fitted for each horizon.

        variance(t + 1) = 0.94 variance(t) + 0.06 r(t)^2

    A new stock's starts from the median stock's. Its quantiles are the root of that variance, times
    the shape's. The log dispersion at the horizon is linear in the means of the daily log
    dispersion over the last day, week and month.
    """

    name = "ewma"
    uses_seed = False

    def fit_horizons(self, past: History, splits: Mapping[int, Split]) -> dict[int, State]:
        memory = fit_memory(past.panel)
        deviations = _deviations(memory)
        regressors = _har_regressors(memory)
        states = {}
        for horizon in splits:
            origins = training_origins(memory, horizon)
            standardised = training_outcomes(memory, origins, horizon) / deviations[origins]
            shape = student_shape(standardised)
            arrays = {"shape": shape, **_fit_har(memory, regressors, horizon), **first_day(memory)}
            states[horizon] = State(arrays, {"parameters": 2})
        return states

    def predict_horizons(
        self, states: Mapping[int, State], history: History, origins: Integers
    ) -> Iterator[StockForecasts]:
        memory, origins = forecast_memory(history.panel, origins, states)
        deviations = _deviations(memory)[origins]
        regressors = _har_regressors(memory)[origins]
        for horizon, state in states.items():
            quantiles = deviations[..., None] * state.arrays["shape"].astype(np.float32)
            log_dispersion = regressors @ state.arrays["har"]
            yield StockForecasts(
                quantiles=widened_for_jumps(quantiles, memory, origins, horizon),
                dispersion_band=np.exp(log_dispersion[:, None] + state.arrays["har_band"]),
            )


def _deviations(panel: Panel) -> Floats:
    """(days, tickers): the root of the running mean of squared returns."""
    returns = daily_returns(panel)
    variances, _ = shrunk_to_median(
        np.nan_to_num(returns) ** 2,
        ~np.isnan(returns),
        half_life=HALF_LIFE,
        cash=CASH_VOLATILITY**2,
    )
    return np.sqrt(np.maximum(variances, SMALLEST_VOLATILITY**2))


def _har_regressors(panel: Panel) -> Floats:
    """(days, 4): a constant, and the means of the daily log dispersion over `HAR_DAYS`."""
    daily = pd.Series(log_dispersions(panel.raw_returns)).ffill()
    means = [daily.rolling(days, min_periods=1).mean() for days in HAR_DAYS]
    return np.column_stack([np.ones(len(daily)), *means])


def _fit_har(past: Panel, regressors: Floats, horizon: int) -> dict[str, Floats]:
    """Least squares for the horizon's log dispersion, and the quantiles of its errors."""
    origins, outcomes = training_dispersions(past, horizon)
    coefficients = np.linalg.lstsq(regressors[origins], outcomes)[0]
    errors = outcomes - regressors[origins] @ coefficients
    return {"har": coefficients, "har_band": np.quantile(errors, [*BAND_LEVELS.values()])}
