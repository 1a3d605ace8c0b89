"""The paper's multilayer perceptron: pmfs side by side in, ReLU layers, a softmax out."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from drnflow.distributions import Floats, Integers
from drnflow.features.history import History
from drnflow.features.windows import Split
from drnflow.models.interface import Forecasts, State
from drnflow.models.rivals.tuning import Pairs, Task, side_by_side

_CHECKPOINTS = 20
_BATCH_SIZE = 50
_INPUT_SHRINK = 3  # neighbouring bins move together, so inputs of unit size make steps too large
_LOWEST_LOGIT = -30  # below the largest; lower ones lead to denormal floats, which are slow

Layer = tuple[Floats, Floats]  # weight (inputs, outputs) and bias (outputs,)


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
    steps: int = 1000,
    learning_rates: Sequence[float] = (0.02,),
) -> State:
    """Minimise the squared error. Validation picks the rate, the inputs' weights and the step."""
    generator = np.random.default_rng(seed)
    candidates = (
        state
        for weight in task.other_weights(0.0, 1.0)
        for rate in learning_rates
        for state in _train(task.train, hidden, steps, rate, weight, generator)
    )
    return task.best(candidates, predict_mlp)


def predict_mlp(state: State, inputs: Floats) -> Floats:
    """(rows, markets, bins) -> (rows, bins)."""
    layers = _layers(state.arrays["parameters"].astype(np.float64), state.info["widths"])
    return _forward(layers, _standardised(state, inputs))[-1]


def _standardised(state: State, inputs: Floats) -> Floats:
    centred = (inputs - state.arrays["centre"]) / state.info["spread"]
    return side_by_side(centred, state.info["other_weight"])


def _train(
    pairs: Pairs,
    hidden: Sequence[int],
    steps: int,
    learning_rate: float,
    other_weight: float,
    generator: np.random.Generator,
) -> Iterator[State]:
    """Adam with a falling rate, in NumPy: at this size autograd costs more than the arithmetic."""
    widths = [side_by_side(pairs.inputs[:1], other_weight).size, *hidden, pairs.labels.shape[1]]
    count = sum((inputs + 1) * outputs for inputs, outputs in pairwise(widths))
    parameters, gradient, momentum, power = np.zeros((4, count), np.float32)
    layers, slopes = _layers(parameters, widths), _layers(gradient, widths)
    for weight, bias in layers[:-1]:
        weight[:] = generator.normal(0, len(weight) ** -0.5, weight.shape)
        bias[:] = 0.5  # so that no unit starts dead
    layers[-1][1][:] = np.log(pairs.labels.mean(axis=0) + 1e-3 / widths[-1])

    centre = pairs.inputs.mean(axis=0).astype(np.float32)
    info = {
        "parameters": count,
        "widths": widths,
        "spread": _INPUT_SHRINK * float(np.sqrt(np.mean(pairs.inputs**2))),
        "other_weight": other_weight,
        "learning_rate": learning_rate,
    }
    inputs = _standardised(State({"centre": centre}, info), pairs.inputs).astype(np.float32)
    labels = np.maximum(pairs.labels, 1e-12).astype(np.float32)
    for step in range(1, steps + 1):
        rows = generator.integers(len(inputs), size=_BATCH_SIZE)
        _backward(layers, _forward(layers, inputs[rows]), labels[rows], slopes)
        gradient += 1e-15  # keeps a dead unit's averages from decaying into denormal floats
        momentum += 0.1 * (gradient - momentum)
        power += 0.01 * (gradient * gradient - power)
        rate = learning_rate * (1 - (step - 1) / steps) * (1 - 0.99**step) ** 0.5 / (1 - 0.9**step)
        parameters -= rate * momentum / (np.sqrt(power) + 1e-8)
        if step * _CHECKPOINTS % steps < _CHECKPOINTS:
            yield State({"parameters": parameters.copy(), "centre": centre}, info | {"step": step})


def _layers(parameters: Floats, widths: Sequence[int]) -> list[Layer]:
    """Views of one flat vector, so that Adam updates every layer at once."""
    layers, start = [], 0
    for inputs, outputs in pairwise(widths):
        stop = start + (inputs + 1) * outputs
        block = parameters[start:stop].reshape(inputs + 1, outputs)
        layers.append((block[:-1], block[-1]))
        start = stop
    return layers


def _forward(layers: Sequence[Layer], inputs: Floats) -> list[Floats]:
    """The inputs, each hidden layer's values, and the pmfs."""
    values = [inputs]
    for weight, bias in layers[:-1]:
        values.append(np.maximum(values[-1] @ weight + bias, 0))
    weight, bias = layers[-1]
    logits = values[-1] @ weight + bias
    masses = np.exp(np.maximum(logits - logits.max(axis=1, keepdims=True), _LOWEST_LOGIT))
    return [*values, masses / masses.sum(axis=1, keepdims=True)]


def _backward(
    layers: Sequence[Layer], values: Sequence[Floats], labels: Floats, slopes: Sequence[Layer]
) -> None:
    """Fill `slopes` with the gradient of half the summed squared error."""
    pmfs = values[-1]
    error = pmfs - labels
    error = pmfs * (error - np.vecdot(pmfs, error)[:, None])
    for depth in reversed(range(len(layers))):
        np.matmul(values[depth].T, error, out=slopes[depth][0])
        error.sum(axis=0, out=slopes[depth][1])
        if depth:
            error = (error @ layers[depth][0].T) * (values[depth] > 0)
