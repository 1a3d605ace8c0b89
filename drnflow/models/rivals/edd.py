"""Extrapolating the distribution dynamics (Lampert 2015), from the target's own pmfs.

A ridge regression learns the linear map from a pmf's kernel mean embedding to the later pmf's. Its
forecast is a sum of the training outcomes with signed weights, solved here in the primal form.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from drnflow.distributions import Floats, Grid, Integers
from drnflow.features.history import History
from drnflow.features.windows import Split
from drnflow.models.interface import Forecasts
from drnflow.models.rivals.tuning import Pairs, Task, floored, ridge_path
from drnflow.state import State

_WIDTHS = (0.02, 0.04, 0.08, 0.16, 0.32)  # of the Gaussian kernel, as shares of the support
_RIDGES = tuple(10.0**power for power in range(-8, 0))


@dataclass(frozen=True)
class EDD:
    name = "edd"

    def fit(self, past: History, split: Split, horizon: int, seed: int) -> State:
        task = Task.of(past, split)
        return task.best(_candidates(task.train), predict=_pmfs)

    def predict(self, state: State, history: History, origins: Integers) -> Forecasts:
        return Forecasts(history.grid, _pmfs(state, history.pmfs[origins]))


def _candidates(train: Pairs) -> Iterator[State]:
    """A fit for each kernel width and ridge."""
    for width in _WIDTHS:
        embedded = _embedded(train.inputs, width)
        for ridge, operator in ridge_path(embedded, train.labels, _RIDGES):
            info = {"width": width, "ridge": ridge, "parameters": operator.size}
            yield State({"operator": operator.astype(np.float32)}, info)


def _embedded(inputs: Floats, width: float) -> Floats:
    """Rows whose dot products are proportional to the mean of exp(-(x - y)^2 / (2 width^2)).

    That kernel is the overlap of two narrower Gaussians at x and y, summed here on a lattice.
    """
    bins = inputs.shape[-1]
    nodes = np.arange(-2 * width, 1 + 2.25 * width, width / 2)
    offsets = Grid(0, 1, bins).centres[:, None] - nodes
    gaussians = np.exp(-np.minimum((offsets / width) ** 2, 50))  # (bins, nodes)
    return inputs[:, 0] @ gaussians


def _pmfs(state: State, inputs: Floats) -> Floats:
    return floored(_embedded(inputs, state.info["width"]) @ state.arrays["operator"])
