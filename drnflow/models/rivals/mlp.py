"""The paper's multilayer perceptron: pmfs side by side in, ReLU layers, a softmax out."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import TYPE_CHECKING

import numpy as np
from scipy.special import softmax

from drnflow.distributions import Floats, Integers
from drnflow.features.history import History
from drnflow.features.windows import Split
from drnflow.models.interface import Forecasts
from drnflow.models.rivals.tuning import Pairs, Task, side_by_side
from drnflow.models.torch_thread import one_torch_thread
from drnflow.state import State

if TYPE_CHECKING:
    from torch import nn

_CHECKPOINTS = 20
_BATCH_SIZE = 50
_INPUT_SHRINK = 3  # neighbouring bins move together, so inputs of unit size make steps too large


@dataclass(frozen=True)
class MLP:
    name = "mlp"

    def fit(self, past: History, split: Split, horizon: int, seed: int) -> State:
        return fit_mlp(Task.of(past, split), seed)

    def predict(self, state: State, history: History, origins: Integers) -> Forecasts:
        return Forecasts(history.grid, predict_mlp(state, history.pmfs[origins]))


def fit_mlp(
    task: Task,
    seed: int,
    hidden: Sequence[int] = (10,),
    steps: int = 400,
    learning_rates: Sequence[float] = (0.03,),
) -> State:
    """Minimise the squared error. Validation picks the rate, the inputs' weights and the step."""
    generator = np.random.default_rng(seed)
    candidates = (
        state
        for weight in task.other_weights(0.0, 1.0)
        for rate in learning_rates
        for state in _train(
            task.train,
            hidden,
            steps=steps,
            learning_rate=rate,
            other_weight=weight,
            generator=generator,
        )
    )
    with one_torch_thread():
        return task.best(candidates, predict_mlp)


def predict_mlp(state: State, inputs: Floats) -> Floats:
    """(rows, markets, bins) -> (rows, bins), in NumPy, so that a daily run imports no torch."""
    values = _standardised(state, inputs)
    remaining = state.arrays["parameters"].astype(np.float64)  # each layer's weights, then its bias
    for depth, (before, after) in enumerate(pairwise(state.info["widths"])):
        weight, bias, remaining = np.split(remaining, [before * after, (before + 1) * after])
        if depth:
            values = values.clip(min=0)  # ReLU
        values = values @ weight.reshape(before, after) + bias
    return softmax(values, axis=1)


def _standardised(state: State, inputs: Floats) -> Floats:
    centred = (inputs - state.arrays["centre"]) / state.info["spread"]
    return side_by_side(centred, state.info["other_weight"])


def _train(
    pairs: Pairs,
    hidden: Sequence[int],
    *,
    steps: int,
    learning_rate: float,
    other_weight: float,
    generator: np.random.Generator,
) -> Iterator[State]:
    """Adam with a falling rate. Yields the state at evenly spaced steps."""
    import torch

    input_width = side_by_side(pairs.inputs[:1], other_weight).size
    widths = [input_width, *hidden, pairs.labels.shape[1]]
    network = _network(widths, pairs.labels.mean(axis=0), generator)
    centre = pairs.inputs.mean(axis=0).astype(np.float32)
    info = {
        "parameters": sum(parameter.numel() for parameter in network.parameters()),
        "widths": widths,
        "spread": _INPUT_SHRINK * float(np.sqrt(np.mean(pairs.inputs**2))),
        "other_weight": other_weight,
        "learning_rate": learning_rate,
    }
    standardised = _standardised(State({"centre": centre}, info), pairs.inputs)
    inputs, labels = torch.tensor(standardised).float(), torch.tensor(pairs.labels).float()
    adam = torch.optim.Adam(network.parameters(), betas=(0.9, 0.99), fused=True)
    batches = torch.from_numpy(generator.integers(len(inputs), size=(steps, _BATCH_SIZE)))
    checkpoints = {math.ceil(steps * part / _CHECKPOINTS) for part in range(1, _CHECKPOINTS + 1)}
    for step, rows in enumerate(batches, start=1):
        adam.param_groups[0]["lr"] = learning_rate * (1 - (step - 1) / steps)
        adam.zero_grad()
        with torch.enable_grad():
            pmfs = network(inputs[rows])
            torch.nn.functional.mse_loss(pmfs, labels[rows], reduction="sum").backward()
        adam.step()
        if step in checkpoints:
            arrays = [tensor.numpy().T for tensor in network.state_dict().values()]
            flat = np.concatenate([array.ravel() for array in arrays])
            yield State({"parameters": flat, "centre": centre}, info | {"step": step})


def _network(
    widths: Sequence[int], mean_label: Floats, generator: np.random.Generator
) -> "nn.Sequential":
    """Layers that start by predicting the mean label, and leave torch's global generator alone."""
    import torch
    from torch import nn

    network = nn.Sequential()
    for depth, (inputs, outputs) in enumerate(pairwise(widths), start=1):
        is_hidden = depth < len(widths) - 1
        if is_hidden:
            weight = generator.normal(0, inputs**-0.5, (inputs, outputs)).T
            bias = np.full(outputs, 0.5)  # so that no unit starts dead
        else:
            weight = np.zeros((outputs, inputs))
            bias = np.log(mean_label + 1e-3 / outputs)
        layer = nn.Linear(inputs, outputs, device="meta")  # which draws no random start
        layer.weight = nn.Parameter(torch.tensor(weight).float().contiguous())
        layer.bias = nn.Parameter(torch.tensor(bias).float())
        network.extend([layer, nn.ReLU() if is_hidden else nn.Softmax(dim=1)])
    return network
