"""The paper's network, from the pmfs of past moves' sizes to the pmf of those to come."""

import numpy as np

from drnflow.distributions import Floats, Integers
from drnflow.distributions.quantile_functions import LEVELS
from drnflow.drn.fitted import FittedNetwork
from drnflow.drn.training.trainer import Trainer
from drnflow.features.panel import Panel
from drnflow.risk.margins.examples import examples
from drnflow.risk.margins.margins import fit_margins, stock_forecasts
from drnflow.risk.margins.shapes import thinned
from drnflow.risk.margins.size_pmfs import BINS, INPUTS, SIZES, size_pmfs, size_shares
from drnflow.risk.margins.stock_days import forecast_days, training_days
from drnflow.risk.stock_forecasts import StockForecasts
from drnflow.state import State

MOST_SIZES = 12_000
FEWEST_PAIRS = 3_000
SHAPE_SHARE = 0.5  # the rest of a stock's shape is the one that all stocks share
RIDGE = 1e-5
NEGATIVE_PENALTY = 1e-4


def fit_network(past: Panel, premium: float) -> State:
    horizon = past.horizon
    known = examples(past)
    inputs = size_pmfs(past, training_days(past))[known.rows]
    chosen = thinned(len(inputs), max(MOST_SIZES // horizon, FEWEST_PAIRS))
    counts = size_shares(known.coming_sizes[chosen]).sum(axis=-1)
    trainer = Trainer(
        loss="likelihood", ridge=RIDGE, negative_penalty=NEGATIVE_PENALTY, initial_weight=3.0
    )
    network = trainer.train(inputs[chosen], counts / counts.sum(axis=1, keepdims=True))
    arrays = network.to_arrays()
    scales, steps = _sizes(network, inputs)
    arrays["usual_steps"] = np.median(steps, axis=0)
    margins = fit_margins(past, premium, scales)
    info = {
        **margins.info,
        "parameters": network.parameter_count,
        "train_loss": network.train_loss,
        "weights": dict(zip(INPUTS, arrays["layers.0.weight"][0].tolist(), strict=True)),
    }
    return State(arrays | dict(margins.arrays), info)


def predict_network(state: State, panel: Panel, origins: Integers) -> StockForecasts:
    days = forecast_days(panel, tuple(origins))
    scales, steps = _sizes(FittedNetwork.from_arrays(state.arrays), size_pmfs(panel, days))
    # The sum of many days keeps less of one day's shape.
    stretch = (steps / state.arrays["usual_steps"]) ** (SHAPE_SHARE / np.sqrt(panel.horizon))
    gaps = np.diff(state.arrays["shape"]) * np.hstack([stretch[:, ::-1], stretch])
    return stock_forecasts(state, panel, origins, days, scales, gaps @ _FROM_GAPS)


_SIZE_LEVELS = 2 * LEVELS[5:] - 1
_FROM_GAPS = np.triu(np.ones((8, 9)), 1) - (np.arange(8) < 4)[:, None]


def _sizes(network: FittedNetwork, inputs: Floats) -> tuple[Floats, Floats]:
    """The mean of each output pmf, and in that unit the steps between its quantiles, (n, 4)."""
    pmfs = network.pmfs(inputs)[:, 0]
    means, before = pmfs @ SIZES, pmfs @ np.triu(np.ones((BINS, BINS)), 1)
    widths = np.diff(np.concatenate([[0], (SIZES[1:] + SIZES[:-1]) / 2, [SIZES[-1] * 1.3]]))
    quantiles = [
        np.clip((level - before) / (pmfs + 1e-12), 0, 1) @ widths for level in _SIZE_LEVELS
    ]
    return means, (np.diff(quantiles, axis=0, prepend=0) / means).T
