"""The paper's network, from the pmfs of past moves' sizes to the pmf of those to come."""

import math

import numpy as np

from drnflow.distributions import Floats, Integers
from drnflow.distributions.quantile_functions import LEVELS
from drnflow.drn.fitted import FittedNetwork
from drnflow.drn.training.trainer import Trainer
from drnflow.features.panel import Panel
from drnflow.risk.margins.examples import examples
from drnflow.risk.margins.margins import fit_margins, stock_forecasts
from drnflow.risk.margins.memory import recalled, remembered
from drnflow.risk.margins.shapes import thinned
from drnflow.risk.margins.size_pmfs import BINS, INPUTS, SIZES, SizePmfs, size_pmfs, size_shares
from drnflow.risk.margins.stock_days import forecast_days, training_days
from drnflow.risk.stock_forecasts import StockForecasts
from drnflow.state import State

MOST_SIZES = 12_000
FEWEST_PAIRS = 1_500
RIDGE = 1e-5
NEGATIVE_PENALTY = 1e-4
SHAPE_SHARE = 0.5  # the rest of a stock's shape is the one that all stocks share
_ROWS_AT_ONCE = 4096
_SIZE_LEVELS = (2 * LEVELS[LEVELS > 0.5] - 1).astype(
    np.float32
)  # a size is a move in either direction
_BIN_WIDTHS = np.diff([0, *(SIZES[1:] + SIZES[:-1]) / 2, 1.3 * SIZES[-1]])


def fit_network(past: Panel, premium: float) -> State:
    """One DRN for all stocks, trained on the likelihood of the sizes of their coming daily moves.

    The details name each input's weight.
    """
    past = remembered(past)
    known, inputs = examples(past), size_pmfs(past, training_days(past))
    chosen = thinned(len(known.rows), max(MOST_SIZES // past.horizon, FEWEST_PAIRS))
    counts = size_shares(known.coming_sizes[chosen]).sum(axis=-1)
    trainer = Trainer(
        loss="likelihood", ridge=RIDGE, negative_penalty=NEGATIVE_PENALTY, initial_weight=3.0
    )
    labels = counts / counts.sum(axis=1, keepdims=True)
    network = trainer.train(inputs.take(known.rows[chosen]), labels)
    scales, steps = _outputs(network, inputs, known.rows)
    margins = fit_margins(past, premium, scales)
    arrays = {**network.to_arrays(), **margins.arrays, "usual_steps": np.median(steps, axis=1)}
    info = {
        **margins.info,
        "parameters": network.parameter_count,
        "train_loss": network.train_loss,
        "weights": dict(zip(INPUTS, arrays["layers.0.weight"][0].tolist(), strict=True)),
    }
    return State(arrays, info)


def predict_network(state: State, panel: Panel, origins: Integers) -> StockForecasts:
    """The output pmf's mean is a stock's scale, and its quantiles stretch the stock's shape."""
    panel, origins = recalled(state, panel, origins)
    days, network = forecast_days(panel, tuple(origins)), FittedNetwork.from_arrays(state.arrays)
    scales, steps = _outputs(network, size_pmfs(panel, days), np.arange(len(days.days)))
    # The sum of many days keeps less of one day's shape.
    stretches = (steps.T / state.arrays["usual_steps"]) ** (SHAPE_SHARE / math.sqrt(panel.horizon))
    # Each row is the part of the shape that one step from the median makes, on both sides.
    rings = np.abs(np.arange(len(LEVELS)) - len(steps)) > np.arange(len(steps))[:, None]
    below, above = np.split(np.diff(state.arrays["shape"]), 2)
    parts = rings * np.where(LEVELS < 0.5, -below[::-1, None], above[:, None])
    return stock_forecasts(
        state, panel, origins, days, scales, stretches @ parts.astype(np.float32)
    )


def _outputs(network: FittedNetwork, inputs: SizePmfs, rows: Integers) -> tuple[Floats, Floats]:
    """The mean of each output pmf, and in that unit the steps between its quantiles, (4, rows)."""
    means, steps = [], []
    for block in np.split(rows, range(_ROWS_AT_ONCE, len(rows), _ROWS_AT_ONCE)):
        pmfs = np.array(network.pmfs(inputs.take(block))[:, 0].T + 1e-12, np.float32, order="C")
        before = np.tri(BINS, k=-1, dtype=np.float32) @ pmfs
        shares = np.clip((_SIZE_LEVELS[:, None, None] - before) / pmfs, 0, 1)
        means.append(SIZES @ pmfs)
        steps.append(np.diff(_BIN_WIDTHS @ shares, axis=0, prepend=0) / means[-1])
    return np.concatenate(means), np.hstack(steps, dtype=np.float32)
