"""The unit of work: fit and forecast one window of one target, as a pure function."""

import time
import zlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from itertools import groupby
from typing import Any

import numpy as np

from drnflow.distributions import Integers
from drnflow.errors import DrnflowError
from drnflow.features.history import History
from drnflow.features.windows import Window
from drnflow.models.complete import check_no_look_ahead, completed
from drnflow.models.interface import Blend, Forecaster, Forecasts, MultiHorizon, MultiHorizonFit
from drnflow.models.registry import NamedModel
from drnflow.risk.stock_forecasts import StockForecasts
from drnflow.state import State


@dataclass(frozen=True)
class HorizonWork:
    """`models` lists each blend after its members. A model in `stored` is not fitted again."""

    horizon: int
    origins: Integers
    models: tuple[NamedModel, ...]
    stored: Mapping[str, bytes] = field(default_factory=dict)

    def includes(self, model: str) -> bool:
        return any(named.name == model for named in self.models)


@dataclass(frozen=True)
class Unit:
    """A window's horizons go together, so that the work which they share is done once."""

    target: str
    window: Window
    horizons: tuple[HorizonWork, ...]
    seed: int

    def describe(self, history: History) -> str:
        """Such as "retrain dow30, window from 2015-03-02", or "predict" if every fit is stored."""
        is_fitted = all(
            named.name in work.stored for work in self.horizons for named in work.models
        )
        action = "predict" if is_fitted else "retrain"
        first_day = history.dates[self.window.test_start]
        return f"{action} {self.target}, window from {first_day:%Y-%m-%d}"


@dataclass(frozen=True)
class ModelOutput:
    """What one model made at one horizon of a unit."""

    model: str
    revision: str
    horizon: int
    origins: Integers
    state: bytes
    info: Mapping[str, Any]
    seconds: float | None  # None where the state was a stored one
    forecasts: Forecasts


@dataclass(frozen=True)
class _Fit:
    stored: bytes
    seconds: float | None  # None where it was not fitted now

    @cached_property
    def state(self) -> State:
        """Always read from the bytes, so that a fresh fit and a stored one forecast alike."""
        return State.from_bytes(self.stored)


def run_unit(history: History, unit: Unit) -> Iterator[ModelOutput]:
    """Fit every model on the days before the window, and then forecast, a horizon at a time.

    Forecasts are made as they are asked for, so that a whole window's need not be in memory.
    """
    past = history.before(unit.window.test_start)
    last_origin = max(int(work.origins[-1]) for work in unit.horizons)
    seen = history.before(last_origin + 1)

    models = {named.name: named for work in unit.horizons for named in work.models}
    fits, predictions = {}, {}
    for name, named in models.items():
        works = [work for work in unit.horizons if work.includes(name)]
        fits[name] = _fits(named, works, past, history, unit)
        if not isinstance(named.model, Blend):
            predictions[name] = _predictions(named.model, fits[name], works, seen)

    for work in unit.horizons:
        at_horizon = seen.at_horizon(work.horizon)
        made: dict[str, Forecasts] = {}
        for named in work.models:
            model, fit = named.model, fits[named.name][work.horizon]
            with _locating_errors(named, [work.horizon], history, unit):
                if isinstance(model, Blend):
                    given = model.blend(fit.state, {name: made[name] for name in model.members})
                else:
                    given = next(predictions[named.name])
                forecasts = completed(given, at_horizon, work.origins)
                if not (named.is_built_in or isinstance(model, Blend)):
                    check_no_look_ahead(
                        model,
                        fit.state,
                        history=at_horizon,
                        origins=work.origins,
                        forecasts=forecasts,
                    )
            made[named.name] = forecasts
            yield ModelOutput(
                model=named.name,
                revision=named.revision,
                horizon=work.horizon,
                origins=work.origins,
                state=fit.stored,
                info=fit.state.info,
                seconds=fit.seconds,
                forecasts=forecasts,
            )


def _fits(
    named: NamedModel, works: Sequence[HorizonWork], past: History, history: History, unit: Unit
) -> dict[int, _Fit]:
    """By horizon. Horizons that are fitted in one call share its time equally."""
    fits = {
        work.horizon: _Fit(work.stored[named.name], seconds=None)
        for work in works
        if named.name in work.stored
    }
    missing = [work.horizon for work in works if work.horizon not in fits]
    calls = [[horizon] for horizon in missing]
    if missing and isinstance(named.model, MultiHorizonFit):
        calls = [missing]
    for horizons in calls:
        began = time.perf_counter()
        with _locating_errors(named, horizons, history, unit):
            states = _fit(named, horizons, past, unit)
        seconds = (time.perf_counter() - began) / len(horizons)
        fits |= {horizon: _Fit(state.to_bytes(), seconds) for horizon, state in states.items()}
    return fits


def _fit(named: NamedModel, horizons: Sequence[int], past: History, unit: Unit) -> dict[int, State]:
    splits = {horizon: unit.window.split(past, horizon) for horizon in horizons}
    if isinstance(named.model, MultiHorizonFit):
        return named.model.fit_horizons(past, splits)
    (horizon,) = horizons
    seed = _seed(named, horizon, unit)
    state = named.model.fit(past.at_horizon(horizon), splits[horizon], horizon, seed)
    if not isinstance(state, State):
        raise DrnflowError(f"fit() must return a drnflow.State, not {type(state).__name__}.")
    return {horizon: state}


def _seed(named: NamedModel, horizon: int, unit: Unit) -> int:
    """Each fit has its own. It does not depend on the name under which the model was added."""
    kind = named.model.name if named.is_built_in else ""
    entropy = [unit.seed, unit.window.number, horizon, zlib.crc32(kind.encode())]
    return int(np.random.SeedSequence(entropy).generate_state(1)[0])


def _predictions(
    model: Forecaster, fits: Mapping[int, _Fit], works: Sequence[HorizonWork], seen: History
) -> Iterator[Forecasts | StockForecasts]:
    """What the model gives for each of `works`, made as it is asked for."""
    if not isinstance(model, MultiHorizon):
        for work in works:
            yield model.predict(
                fits[work.horizon].state, seen.at_horizon(work.horizon), work.origins
            )
        return
    # Horizons that owe the same origins are forecast in one call.
    for origins, alike in groupby(works, key=lambda work: work.origins.tolist()):
        states = {work.horizon: fits[work.horizon].state for work in alike}
        yield from model.predict_horizons(states, seen, np.array(origins))


@contextmanager
def _locating_errors(
    named: NamedModel, horizons: Sequence[int], history: History, unit: Unit
) -> Iterator[None]:
    """Have an error say where it arose."""
    try:
        yield
    except DrnflowError as error:
        first, days = history.dates[unit.window.test_start], " or ".join(map(str, horizons))
        where = f"{named.name}, horizon {days}, window from {first:%Y-%m-%d}, {unit.target}"
        error.args = (f"{error} ({where})",)
        raise
