"""The unit of work: fit and forecast one window at one horizon, as a pure function."""

import time
import zlib
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from drnflow.catalogue import MODELS
from drnflow.distributions import Floats, Integers
from drnflow.errors import DrnflowError
from drnflow.features.history import History
from drnflow.features.windows import Window
from drnflow.models.interface import Blend, Forecaster, Forecasts, Model, State

# Far below anything that a score can see, and slow to multiply or store.
_NEGLIGIBLE_MASS = 1e-20


@dataclass(frozen=True)
class Unit:
    """`models` lists each blend after its members. A model in `stored` is not fitted again."""

    window: Window
    horizon: int
    origins: Integers
    models: tuple[Model, ...]
    seed: int
    stored: Mapping[str, bytes] = field(default_factory=dict)


@dataclass(frozen=True)
class ModelOutput:
    """One model's part of a unit."""

    model: str
    state: bytes
    info: Mapping[str, Any]
    seconds: float | None  # None where the state was a stored one
    forecasts: Forecasts


def run_unit(history: History, unit: Unit) -> list[ModelOutput]:
    history = history.at_horizon(unit.horizon)
    past = history.before(unit.window.test_start)
    history = history.before(int(unit.origins[-1]) + 1)
    results: dict[str, ModelOutput] = {}
    for model in unit.models:
        try:
            stored, seconds = unit.stored.get(model.name), None
            if stored is None:
                stored, seconds = _fit(model, past, unit)
            # Always through bytes, so that a fresh fit and a stored one forecast alike.
            state = State.from_bytes(stored)
            if isinstance(model, Blend):
                members = {name: results[name].forecasts for name in model.members}
                forecasts = _completed(model.blend(state, members), history, len(unit.origins))
            else:
                forecasts = _predict(model, state, history, unit.origins)
                if model.name not in MODELS:
                    _check_no_look_ahead(model, state, history, unit.origins, forecasts)
        except DrnflowError as error:
            first = history.dates[unit.window.test_start]
            where = f"{model.name}, horizon {unit.horizon}, window from {first:%Y-%m-%d}"
            raise type(error)(f"{error} ({where})") from error
        results[model.name] = ModelOutput(model.name, stored, state.info, seconds, forecasts)
    return list(results.values())


def _fit(model: Model, past: History, unit: Unit) -> tuple[bytes, float]:
    entropy = [unit.seed, unit.window.number, unit.horizon, zlib.crc32(model.name.encode())]
    seed = int(np.random.SeedSequence(entropy).generate_state(1)[0])
    split = unit.window.split(past, unit.horizon)
    began = time.perf_counter()
    state = model.fit(past, split, unit.horizon, seed)
    seconds = time.perf_counter() - began
    if not isinstance(state, State):
        raise DrnflowError(f"fit() must return a drnflow.State, not {type(state).__name__}.")
    return state.to_bytes(), seconds


def _predict(model: Forecaster, state: State, history: History, origins: Integers) -> Forecasts:
    return _completed(model.predict(state, history, origins), history, len(origins))


def _completed(forecasts: object, history: History, count: int) -> Forecasts:
    """Checked, in float32, and with dispersion and breadth."""
    if not isinstance(forecasts, Forecasts):
        raise DrnflowError(f"A model must give drnflow.Forecasts, not {type(forecasts).__name__}.")
    grid, pmfs = forecasts.grid, np.asarray(forecasts.pmfs, dtype=np.float64)
    if pmfs.shape != (count, grid.bins):
        raise DrnflowError(f"The pmfs have shape {pmfs.shape}, not {(count, grid.bins)}.")
    totals = pmfs.sum(axis=1, keepdims=True)
    if not (pmfs.min() >= 0 and np.abs(totals - 1).max() < 1e-3):
        raise DrnflowError("Each pmf must be finite, never negative, and sum to 1.")
    pmfs = np.where(pmfs < _NEGLIGIBLE_MASS, 0, pmfs / totals)

    dispersion, breadth = forecasts.dispersion, forecasts.breadth
    if dispersion is None:
        # Binning adds width^2 / 12 once in rounding to a bin, and again in spreading across it.
        blur = history.bandwidth**2 + grid.width**2 / 6
        dispersion = np.sqrt(np.maximum(grid.moments(pmfs)["variance"] - blur, 0))
    if breadth is None:
        breadth = np.clip(1 - grid.cdf(pmfs, 0.0), 0, 1)
    for name, values in (("dispersion", dispersion), ("breadth", breadth)):
        if np.shape(values) != (count,) or not np.isfinite(values).all():
            raise DrnflowError(f"The {name} must be one finite number for each origin.")
    return Forecasts(grid, pmfs.astype(np.float32), np.asarray(dispersion), np.asarray(breadth))


def _check_no_look_ahead(
    model: Forecaster, state: State, history: History, origins: Integers, forecasts: Forecasts
) -> None:
    """A spot check of a user's model, since `predict` is handed many origins' rows at once."""
    for index in {0, len(origins) // 2}:
        cut = history.before(int(origins[index]) + 1)
        alone = _predict(model, state, cut, origins[index : index + 1])
        if alone.grid != forecasts.grid or not np.allclose(
            _values(alone, 0), _values(forecasts, index), rtol=1e-4, atol=1e-6
        ):
            raise DrnflowError(
                f"The forecast from {cut.dates[-1]:%Y-%m-%d} changes when later days are cut off. "
                "predict() must use no row after each origin, and nothing random."
            )


def _values(forecasts: Forecasts, index: int) -> Floats:
    return np.column_stack([forecasts.pmfs, forecasts.dispersion, forecasts.breadth])[index]  # type: ignore[list-item]
