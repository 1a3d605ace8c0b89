"""The triple-basis estimator of Oliva and others (2015).

Cosine coefficients of the inputs go through random Fourier features, and a ridge regression maps
those to the cosine coefficients of the output.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import chain, product
from typing import Any

import numpy as np

from drnflow.distributions import Floats, Grid, Integers
from drnflow.features.history import History
from drnflow.features.windows import Split
from drnflow.models.interface import Forecasts
from drnflow.models.rivals.tuning import Task, best_on_validation, floored, ridge_path, side_by_side
from drnflow.state import State

_RIDGES = (1e-5, 1e-4, 1e-3, 1e-2, 1e-1)


@dataclass(frozen=True)
class TripleBasis:
    name = "3be"

    def fit(self, past: History, split: Split, horizon: int, seed: int) -> State:
        return fit_triple_basis(Task.of(past, split), seed)

    def predict(self, state: State, history: History, origins: Integers) -> Forecasts:
        return Forecasts(history.grid, predict_triple_basis(state, history.pmfs[origins]))


def fit_triple_basis(
    task: Task,
    seed: int,
    features: int = 450,
    input_terms: int = 18,
    output_terms: Sequence[int] = (18, 40),
    widths: Sequence[float] = (1, 4, 16),
    ridges: Sequence[float] = _RIDGES,
) -> State:
    """Validation picks the inputs' weights, the kernel's width, the ridge and the output's terms.

    A width is a multiple of the root mean square distance between training inputs.
    """
    train, validation, loss = task
    bins = train.labels.shape[1]
    coefficients = train.labels @ _cosines(bins, max(output_terms))
    mean_coefficients = coefficients.mean(axis=0)

    def candidates(other_weight: float, width: float) -> Iterator[tuple[float, State]]:
        info: dict[str, Any] = {"input_terms": input_terms, "other_weight": other_weight}
        total_variance = _projected(info, train.inputs).var(axis=0).sum()
        distance = np.sqrt(2 * total_variance)
        info |= {"seed": seed, "features": features, "bins": bins, "width": width}
        info["length_scale"] = width * max(float(distance), 1e-6)  # inputs may never vary
        train_features = _features(info, train.inputs)
        validation_features = _features(info, validation.inputs)
        mean_features = train_features.mean(axis=0)
        centred = train_features - mean_features
        for ridge, weights in ridge_path(centred, coefficients - mean_coefficients, ridges):
            for terms in output_terms:
                kept = weights[:, :terms].astype(np.float32)
                intercept = mean_coefficients[:terms] - mean_features @ kept
                state = State(
                    {"weights": kept, "intercept": intercept},
                    info | {"ridge": ridge, "output_terms": terms, "parameters": kept.size},
                )
                yield loss(_pmfs(state, validation_features), validation.labels), state

    def train_loss(state: State) -> float:
        return loss(predict_triple_basis(state, train.inputs), train.labels)

    kernels = product(task.other_weights(0.0, 0.3, 1.0), widths)
    scored = chain.from_iterable(candidates(weight, width) for weight, width in kernels)
    return best_on_validation(scored, train_loss)


def predict_triple_basis(state: State, inputs: Floats) -> Floats:
    """(rows, markets, bins) -> (rows, bins)."""
    return _pmfs(state, _features(state.info, inputs))


@lru_cache(maxsize=16)
def _cosines(bins: int, terms: int) -> Floats:
    """An orthonormal basis (bins, terms). More terms than bins would repeat earlier ones."""
    orders = np.arange(min(terms, bins))
    angles = np.pi * np.outer(Grid(0, 1, bins).centres, orders)
    return np.cos(angles) * np.sqrt(np.where(orders > 0, 2, 1) / bins)


def _projected(info: Mapping[str, Any], inputs: Floats) -> Floats:
    """The inputs' cosine coefficients, (rows, markets * terms)."""
    basis = _cosines(inputs.shape[-1], info["input_terms"])
    return side_by_side(inputs @ basis, info["other_weight"])


def _features(info: Mapping[str, Any], inputs: Floats) -> Floats:
    """cos(coefficients . frequency / length scale + phase), both random: (rows, features)."""
    projected = _projected(info, inputs) / info["length_scale"]
    # NumPy promises RandomState's stream for ever, so a state need hold only the seed.
    generator = np.random.RandomState(info["seed"])
    frequencies = generator.standard_normal((projected.shape[1], info["features"]))
    angles = projected @ frequencies + generator.uniform(0, 2 * np.pi, info["features"])
    return np.cos(angles, dtype=np.float32).astype(np.float64)  # far faster than in float64


def _pmfs(state: State, features: Floats) -> Floats:
    coefficients = features @ state.arrays["weights"] + state.arrays["intercept"]
    basis = _cosines(state.info["bins"], terms=coefficients.shape[1])
    return floored(coefficients @ basis.T)
