"""One regression of log volatility for all stocks."""

import numpy as np

from drnflow.distributions import Floats, Integers
from drnflow.features.panel import Panel
from drnflow.risk.margins.dispersion import RIDGE_GROWTH, dispersion_band, fit_band
from drnflow.risk.margins.margins import examples, fit_margins, stock_quantiles
from drnflow.risk.margins.return_model import split_moves
from drnflow.risk.margins.stock_days import forecast_days, training_days
from drnflow.risk.margins.volatility_features import volatility_features
from drnflow.risk.stock_forecasts import StockForecasts
from drnflow.state import State

RIDGE = 10.0  # in days, not examples: stocks on one day share most of their luck
FREEDOM = 5  # of the Student t whose likelihood is maximised
_STEPS = 10
_STEP_SIZE = 0.8  # a full step can overshoot where outcomes are less noisy than a t


def fit_pooled(past: Panel, premium: float) -> State:
    horizon = past.horizon
    known = examples(past)
    named = volatility_features(past, training_days(past))
    features = np.array([values[known.rows] for values in named.values()], np.float64)
    ridge = RIDGE * horizon**RIDGE_GROWTH / len(past.dates)
    # The horizon's daily moves tell far more of its volatility than their sum does.
    coefficients = _fit_log_scale(features, known.coming_squares, ridge)
    arrays = fit_margins(past, premium, np.exp(coefficients @ features)) | fit_band(past)
    arrays["coefficients"] = coefficients
    info = {
        "parameters": sum(array.size for array in arrays.values()),
        "coefficients": dict(zip(named, coefficients.round(4).tolist(), strict=True)),
    }
    return State(arrays, info)


def predict_pooled(state: State, panel: Panel, origins: Integers) -> StockForecasts:
    days = forecast_days(panel, tuple(origins))
    features = np.array(list(volatility_features(panel, days).values()))
    scales = np.exp(state.arrays["coefficients"] @ features)
    return StockForecasts(
        stock_quantiles(state.arrays, panel, origins, days, scales),
        np.where(panel.listed[origins], split_moves(panel).beta[origins], np.nan),
        dispersion_band(state.arrays, panel, origins),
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
