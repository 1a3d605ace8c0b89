"""One regression of log volatility for all stocks."""

from dataclasses import replace

import numpy as np

from drnflow.distributions import Integers
from drnflow.features.panel import Panel
from drnflow.risk.margins.dispersion import dispersion_band, fit_band
from drnflow.risk.margins.examples import examples
from drnflow.risk.margins.log_scale import fit_log_scale
from drnflow.risk.margins.margins import fit_margins, stock_forecasts
from drnflow.risk.margins.memory import recalled, remembered
from drnflow.risk.margins.stock_days import forecast_days, split_moves, training_days
from drnflow.risk.margins.volatility_features import volatility_features
from drnflow.risk.stock_forecasts import StockForecasts
from drnflow.state import State


def fit_pooled(past: Panel, premium: float) -> State:
    """A stock's log scale is linear in its own and the market's recent moves.

    All stocks share the coefficients, which the details name.
    """
    past, horizon = remembered(past), past.horizon
    known = examples(past)
    named = volatility_features(past, training_days(past))
    features = np.array([values[known.rows] for values in named.values()], np.float64)
    # The horizon's daily moves tell far more of its volatility than their sum does.
    coefficients = fit_log_scale(features, known.coming_squares, horizon, len(past.dates))
    margins = fit_margins(past, premium, np.exp(coefficients @ features))
    arrays = {**margins.arrays, **fit_band(past), "coefficients": coefficients}
    info = {
        **margins.info,
        "parameters": sum(array.size for array in arrays.values()),
        "coefficients": dict(zip(named, coefficients.round(4).tolist(), strict=True)),
    }
    return State(arrays, info)


def predict_pooled(state: State, panel: Panel, origins: Integers) -> StockForecasts:
    """The forecasts also carry each stock's beta, and the band for the dispersion."""
    panel, origins = recalled(state, panel, origins)
    days = forecast_days(panel, tuple(origins))
    features = volatility_features(panel, days).values()
    scales = np.exp(sum(map(np.multiply, state.arrays["coefficients"], features)))
    return replace(
        stock_forecasts(state, panel, origins, days, scales, state.arrays["shape"]),
        beta=np.where(panel.listed[origins], split_moves(panel).beta[origins], np.nan),
        dispersion_band=dispersion_band(state.arrays, panel, origins),
    )
