"""`drn_volatility`: the paper's network, from pmfs of past sizes to that of a coming return's.

The mean of that pmf is a stock's scale. The inputs are in network_inputs.
"""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np

from drnflow.distributions import Floats
from drnflow.drn.fitted import FittedNetwork, Layer
from drnflow.drn.training.trainer import Trainer
from drnflow.risk.margins.network_inputs import (
    BIN_VALUES,
    INPUTS,
    input_pmfs,
    normalised,
    point_pmfs,
)
from drnflow.risk.margins.quantiles import fit_around_scales, names_in, shape_of, stock_forecasts
from drnflow.risk.margins.retired import RETIRED_INPUTS, stretched_shapes
from drnflow.risk.margins.sample import Outcomes, Sample, thinned
from drnflow.risk.stock_forecasts import StockForecasts
from drnflow.state import State

MOST_PAIRS = 6_000  # of inputs and outcomes that it is trained on
RIDGE = 1e-5  # on the bias
NEGATIVE_PENALTY = 1e-4  # on negative weights, which fit a short past and fail after it


def fit_network(training: Sample, outcomes: Iterable[Outcomes], premium: float) -> dict[int, State]:
    """By horizon: one layer, trained on the likelihood of the horizon's absolute daily returns."""
    inputs = np.stack([*input_pmfs(training).values()], axis=1)
    trainer = Trainer(loss="likelihood", ridge=RIDGE, negative_penalty=NEGATIVE_PENALTY)
    fits = {}
    for known in outcomes:
        chosen = thinned(len(known.rows), MOST_PAIRS)
        labels = normalised(point_pmfs(known.abs_returns[chosen].T).sum(axis=0))
        network = trainer.train(inputs[known.rows[chosen]], labels)

        bias = network.layers[0]._asdict()
        weights = bias.pop("weight")[0]
        parameters = {
            "weights": dict(zip(INPUTS, weights.tolist(), strict=True)),
            "bias": {name: value.item() for name, value in bias.items()},
        }
        scales = network.pmfs(inputs)[known.rows, 0] @ BIN_VALUES
        fit = fit_around_scales(known, scales=scales, premium=premium, parameters=parameters)
        fits[known.horizon] = State(fit.arrays, {**fit.info, "train_loss": network.train_loss})
    return fits


def predict_network(fits: Mapping[int, State], sample: Sample) -> Iterator[StockForecasts]:
    """A forecast for each horizon of `fits`, in their order."""
    names = names_in(fits, "weights", among={*INPUTS, *RETIRED_INPUTS})
    by_name = input_pmfs(sample)
    by_name |= {name: of(sample) for name, of in RETIRED_INPUTS.items() if name in names}
    inputs = np.stack([by_name[name] for name in names], axis=1)
    for horizon, state in fits.items():
        fit = state.info
        pmfs, shapes = _output_pmfs(fit, inputs, names), shape_of(fit)
        if "median_steps" in fit:  # a saved model of format 1
            shapes = stretched_shapes(shapes, pmfs, fit["median_steps"], horizon)
        yield stock_forecasts(fit, sample, horizon=horizon, scales=pmfs @ BIN_VALUES, shapes=shapes)


def _output_pmfs(fit: Mapping[str, Any], inputs: Floats, names: list[str]) -> Floats:
    """(stock-days, bins), from `inputs` of (stock-days, names, bins)."""
    layer = Layer(
        weight=np.array([[fit["weights"][name] for name in names]]),
        **{name: np.array([value]) for name, value in fit["bias"].items()},
    )
    bins = len(BIN_VALUES)
    network = FittedNetwork(
        layers=(layer,), input_shape=(len(names), bins), output_shape=(bins,), hidden_bins=bins
    )
    return network.pmfs(inputs)[:, 0]
