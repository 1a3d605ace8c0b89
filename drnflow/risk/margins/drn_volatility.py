"""The paper's network, from the pmfs of past moves' sizes to the pmf of those to come."""

import numpy as np

from drnflow.distributions import Floats, Integers
from drnflow.drn import DRNRegressor
from drnflow.features.panel import Panel
from drnflow.risk.margins.margins import examples, fit_margins, stock_quantiles
from drnflow.risk.margins.shapes import thinned
from drnflow.risk.margins.size_pmfs import INPUTS, SIZES, size_pmfs, size_shares
from drnflow.risk.margins.stock_days import forecast_days, training_days
from drnflow.risk.stock_forecasts import StockForecasts
from drnflow.state import State

MOST_SIZES = 12_000
FEWEST_PAIRS = 3_000
RIDGE = 1e-5
NEGATIVE_PENALTY = 1e-4
_ROWS_AT_ONCE = 4096  # bounds the memory of a copy in float64


def fit_network(past: Panel, premium: float) -> State:
    horizon = past.horizon
    known = examples(past)
    inputs = size_pmfs(past, training_days(past))[known.rows]
    chosen = thinned(len(inputs), max(MOST_SIZES // horizon, FEWEST_PAIRS))
    counts = size_shares(known.coming_sizes[chosen]).sum(axis=-1)
    network = DRNRegressor(
        loss="likelihood", ridge=RIDGE, negative_penalty=NEGATIVE_PENALTY, initial_weight=3.0
    )
    network.fit(inputs[chosen], counts / counts.sum(axis=1, keepdims=True))
    arrays = network.to_arrays()
    info = {
        "parameters": network.parameter_count,
        "train_loss": network.train_loss_,
        "weights": dict(zip(INPUTS, arrays["layers.0.weight"][0].tolist(), strict=True)),
    }
    return State(arrays | fit_margins(past, premium, _mean_sizes(network, inputs)), info)


def predict_network(state: State, panel: Panel, origins: Integers) -> StockForecasts:
    days = forecast_days(panel, tuple(origins))
    scales = _mean_sizes(DRNRegressor.from_arrays(state.arrays), size_pmfs(panel, days))
    return StockForecasts(stock_quantiles(state.arrays, panel, origins, days, scales))


def _mean_sizes(network: DRNRegressor, inputs: Floats) -> Floats:
    blocks = np.split(inputs, range(_ROWS_AT_ONCE, len(inputs), _ROWS_AT_ONCE))
    return np.concatenate([network.predict(block) @ SIZES for block in blocks])
