"""One regression of log volatility for all stocks."""

from dataclasses import dataclass

import numpy as np

from drnflow.distributions import Floats, Integers
from drnflow.features.history import History
from drnflow.features.windows import Split
from drnflow.models.interface import State, StockForecasts
from drnflow.models.stocks.dispersion import RIDGE_GROWTH, dispersion_band, fit_band
from drnflow.models.stocks.margins import examples, fit_margins, stock_quantiles
from drnflow.models.stocks.return_model import split_moves
from drnflow.models.stocks.stock_days import forecast_days, training_days
from drnflow.models.stocks.volatility_features import volatility_features

RIDGE = 10.0  # in days, not examples: stocks on one day share most of their luck
FREEDOM = 5  # of the Student t whose likelihood is maximised
_STEPS = 10
_STEP_SIZE = 0.8  # a full step can overshoot where outcomes are less noisy than a t


@dataclass(frozen=True)
class Pooled:
    """A stock's log scale is linear in its own and the market's recent moves.

    All stocks share the coefficients, which the fit's details name. The forecasts also carry
    each stock's beta, and the band for the dispersion.
    """

    name = "pooled"
    uses_seed = False

    def fit(self, past: History, split: Split, horizon: int, seed: int) -> State:
        known = examples(past)
        named = volatility_features(past, training_days(past))
        features = np.array([values[known.rows] for values in named.values()], np.float64)
        ridge = RIDGE * horizon**RIDGE_GROWTH / len(past.dates)
        # The horizon's daily moves tell far more of its volatility than their sum does.
        coefficients = _fit_log_scale(features, known.coming_squares, ridge)
        arrays = fit_margins(past, np.exp(coefficients @ features)) | fit_band(past)
        arrays["coefficients"] = coefficients
        info = {
            "parameters": sum(array.size for array in arrays.values()),
            "coefficients": dict(zip(named, coefficients.round(4).tolist(), strict=True)),
        }
        return State(arrays, info)

    def predict(self, state: State, history: History, origins: Integers) -> StockForecasts:
        days = forecast_days(history, tuple(origins))
        features = np.array(list(volatility_features(history, days).values()))
        scales = np.exp(state.arrays["coefficients"] @ features)
        return StockForecasts(
            stock_quantiles(state.arrays, history, origins, days, scales),
            np.where(history.listed[origins], split_moves(history).beta[origins], np.nan),
            dispersion_band(state.arrays, history, origins),
        )


def _fit_log_scale(features: Floats, squares: Floats, ridge: float) -> Floats:
    """Fisher scoring, whose matrix is the same at every step. The first feature is the constant."""
    penalty = np.append(0, np.full(len(features) - 1, ridge))
    information = 2 * FREEDOM / (FREEDOM + 3)
    inverse = np.linalg.inv(features @ features.T / len(squares) + np.diag(penalty))
    coefficients = np.zeros(len(features))
    for _ in range(_STEPS):
        standard = squares * np.exp(-2 * coefficients @ features)
        scores = ((FREEDOM + 1) * standard / (FREEDOM + standard) - 1) / information
        coefficients += (
            _STEP_SIZE * inverse @ (features @ scores / len(squares) - penalty * coefficients)
        )
    return coefficients
