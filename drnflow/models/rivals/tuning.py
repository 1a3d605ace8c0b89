"""What the rival models share: their pairs, the loss that tunes them, and ridge regression."""

import math
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import NamedTuple

import numpy as np
import scipy.linalg

from drnflow.distributions import Floats, Grid, Integers
from drnflow.errors import DrnflowError
from drnflow.features.history import History
from drnflow.features.windows import Split
from drnflow.state import State

Loss = Callable[[Floats, Floats], float]  # of predicted pmfs and their labels
Predict = Callable[[State, Floats], Floats]  # from a state and inputs to pmfs

# The least mass in a bin, as a share of a flat pmf's. Zero would cost likelihood, and gain nothing.
_FLOOR = 1e-3


class Pairs(NamedTuple):
    inputs: Floats  # (pairs, markets, bins), the target first
    labels: Floats  # (pairs, bins)


class Task(NamedTuple):
    """A regression: learn from `train`, and make every choice by `loss` on `validation`."""

    train: Pairs
    validation: Pairs
    loss: Loss

    @classmethod
    def of(cls, past: History, split: Split) -> "Task":
        return cls(
            train=pairs_at(past, split.train),
            validation=pairs_at(past, split.validation),
            loss=cramer_loss(past.grid),
        )

    def other_weights(self, *weights: float) -> tuple[float, ...]:
        """The weights to try on the other markets, which at full weight can drown the target.

        If there are no other markets, one trial is enough.
        """
        return weights if self.train.inputs.shape[1] > 1 else (1.0,)

    def best(self, candidates: Iterable[State], predict: Predict) -> State:
        """`best_on_validation`, for a model that needs nothing but its state and its inputs."""

        def loss_on(pairs: Pairs, state: State) -> float:
            return self.loss(predict(state, pairs.inputs), pairs.labels)

        scored = ((loss_on(self.validation, state), state) for state in candidates)
        return best_on_validation(scored, train_loss=partial(loss_on, self.train))


def best_on_validation(
    scored: Iterable[tuple[float, State]], train_loss: Callable[[State], float]
) -> State:
    """The state with the least validation loss, with that and its training loss in its `info`.

    Args:
        scored: each candidate's validation loss, and its state.
        train_loss: works out a state's training loss. It is called for the best alone.
    """
    best_loss, best = math.inf, State()
    for loss, state in scored:
        if not math.isfinite(loss):
            raise DrnflowError(
                f"The fit with {dict(state.info)} has a validation loss of {loss}. Check the "
                "`quality` table for bad prices in this window, or leave this model out."
            )
        if loss < best_loss:
            best_loss, best = loss, state
    losses = {"train_loss": train_loss(best), "validation_loss": best_loss}
    return State(best.arrays, {**best.info, **losses})


def pairs_at(history: History, origins: Integers) -> Pairs:
    return Pairs(history.pmfs[origins], history.outcome_pmfs(origins))


def cramer_loss(grid: Grid) -> Loss:
    """The mean Cramer distance, which is also the score that the models are compared by."""

    def loss(pmfs: Floats, labels: Floats) -> float:
        cdf_gaps = np.cumsum(pmfs - labels, axis=1)
        return float(grid.width * (cdf_gaps**2).sum(axis=1).mean())

    return loss


def side_by_side(values: Floats, other_weight: float) -> Floats:
    """(rows, markets, width) -> (rows, markets * width), the other markets scaled or left out."""
    if not other_weight:
        return values[:, 0]
    weights = np.array([1] + [other_weight] * (values.shape[1] - 1), values.dtype)
    return (values * weights[:, None]).reshape(len(values), -1)


def ridge_path(
    features: Floats, targets: Floats, ridges: Iterable[float]
) -> Iterator[tuple[float, Floats]]:
    """Each ridge r with its weights, (X'X + r trace(X'X) I)^-1 X'Y, from features X to Y."""
    gram, moments = features.T @ features, features.T @ targets
    trace = max(np.trace(gram), 1e-9)  # the features may never vary
    for ridge in ridges:
        penalised = gram + ridge * trace * np.eye(len(gram))
        factor = scipy.linalg.cho_factor(penalised, lower=True)
        yield ridge, scipy.linalg.cho_solve(factor, moments)


def floored(masses: Floats) -> Floats:
    """Pmfs from rows of signed masses."""
    masses = np.maximum(masses, _FLOOR / masses.shape[1])
    return masses / masses.sum(axis=1, keepdims=True)
