"""RiskMetrics for each stock, and a HAR regression for the dispersion across them."""

import math
from dataclasses import dataclass

import numpy as np

from drnflow.distributions import Floats, Integers
from drnflow.features.history import History
from drnflow.features.panel import Panel, once_a_window
from drnflow.features.windows import Split
from drnflow.models.baselines.har import fit_har, har_band
from drnflow.risk.margins.memory import first_day, recalled, remembered
from drnflow.risk.margins.moves import (
    SMALLEST_MOVE,
    daily_moves,
    training_origins,
    training_outcomes,
)
from drnflow.risk.margins.return_model import STILL, borrowing_means
from drnflow.risk.margins.shapes import listed_quantiles, student_shape
from drnflow.risk.stock_forecasts import StockForecasts
from drnflow.state import State

HALF_LIFE = -1 / math.log2(0.94)


@dataclass(frozen=True)
class EWMA:
    """A running mean of squared returns, with a Student t shape fitted for each horizon."""

    name = "ewma"
    uses_seed = False

    def fit(self, past: History, split: Split, horizon: int, seed: int) -> State:
        recent = remembered(past)
        origins = training_origins(recent)
        standardised = training_outcomes(recent, origins) / _deviations(recent)[origins]
        arrays = {"shape": student_shape(standardised), **fit_har(recent), **first_day(recent)}
        return State(arrays, {"parameters": 2})

    def predict(self, state: State, history: History, origins: Integers) -> StockForecasts:
        recent, origins = recalled(state, history, origins)
        quantiles = _deviations(recent)[origins, :, None] * state.arrays["shape"].astype(np.float32)
        return StockForecasts(
            listed_quantiles(quantiles, recent, origins),
            dispersion_band=har_band(state.arrays, recent, origins),
        )


@once_a_window
def _deviations(panel: Panel) -> Floats:
    moves = daily_moves(panel)
    variances, _ = borrowing_means(np.nan_to_num(moves) ** 2, ~np.isnan(moves), HALF_LIFE, STILL**2)
    return np.sqrt(np.maximum(variances, SMALLEST_MOVE**2))
