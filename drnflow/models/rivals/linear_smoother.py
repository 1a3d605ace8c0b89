"""The linear smoother of Oliva, Poczos and Schneider (2013).

A forecast is the mean of the training outcomes, each weighted by a Gaussian kernel of the L1
distance d from its inputs to today's: in proportion to exp(-(d / bandwidth)^2 / 2).
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy.spatial.distance import cdist, pdist, squareform

from drnflow.distributions import Floats, Integers
from drnflow.features.history import History
from drnflow.features.windows import Split
from drnflow.models.interface import Forecasts
from drnflow.models.rivals.tuning import Task, best_on_validation, pairs_at, side_by_side
from drnflow.state import State

_WIDTHS = (0.05, 0.07, 0.1, 0.14, 0.2, 0.28, 0.4, 0.56, 0.8, 1.6)  # of the median distance


@dataclass(frozen=True)
class LinearSmoother:
    """The training pairs are the model, so its state names their days and does not copy them."""

    name = "lse"

    def fit(self, past: History, split: Split, horizon: int, seed: int) -> State:
        task = Task.of(past, split)
        train, validation, loss = task
        # Distances add up over markets, so these two serve every weight on the other markets.
        in_target = _distances(validation.inputs, train.inputs, other_weight=0)
        in_others = _distances(validation.inputs, train.inputs, other_weight=1) - in_target
        info = {
            "first_day": f"{past.dates[split.train[0]]:%Y-%m-%d}",
            "last_day": f"{past.dates[split.train[-1] + horizon]:%Y-%m-%d}",
            "horizon": horizon,
            "parameters": 0,
        }

        def candidates() -> Iterator[tuple[float, State]]:
            for other_weight in task.other_weights(0.0, 0.3, 1.0):
                distances = in_target + other_weight * in_others
                typical = max(float(np.median(distances)), 1e-6)  # inputs may never vary
                for width in _WIDTHS:
                    bandwidth = width * typical
                    chosen = {"other_weight": other_weight, "width": width, "bandwidth": bandwidth}
                    pmfs = _smoothed(distances, bandwidth, train.labels)
                    yield loss(pmfs, validation.labels), State(info=info | chosen)

        def train_loss(state: State) -> float:
            """With each pair left out of its own forecast."""
            inputs = side_by_side(train.inputs, state.info["other_weight"])
            distances = squareform(pdist(inputs, "cityblock"))
            np.fill_diagonal(distances, np.inf)
            return loss(_smoothed(distances, state.info["bandwidth"], train.labels), train.labels)

        return best_on_validation(candidates(), train_loss)

    def predict(self, state: State, history: History, origins: Integers) -> Forecasts:
        info, horizon = state.info, state.info["horizon"]
        start, stop = history.dates.slice_locs(info["first_day"], info["last_day"])
        rows = np.arange(start, stop - horizon)
        usable = history.usable[rows] & history.usable[rows + horizon]
        train = pairs_at(history.at_horizon(horizon), rows[usable])
        distances = _distances(history.pmfs[origins], train.inputs, info["other_weight"])
        return Forecasts(history.grid, _smoothed(distances, info["bandwidth"], train.labels))


def _distances(first: Floats, second: Floats, other_weight: float) -> Floats:
    """The L1 distance from each row of `first` to each of `second`, both (rows, markets, bins)."""
    return cdist(side_by_side(first, other_weight), side_by_side(second, other_weight), "cityblock")


def _smoothed(distances: Floats, bandwidth: float, labels: Floats) -> Floats:
    """Weighted means of the labels: (rows, pairs) and (pairs, bins) -> (rows, bins)."""
    log_weights = -((distances / bandwidth) ** 2) / 2
    # Relative to the nearest pair, so that a day unlike any other still has neighbours.
    log_weights -= log_weights.max(axis=1, keepdims=True)
    weights = np.exp(log_weights.clip(min=-100))
    return weights @ labels / weights.sum(axis=1, keepdims=True)
