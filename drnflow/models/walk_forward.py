"""The unit of work: fit and forecast one window of one target, as a pure function."""

import time
import zlib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from drnflow.distributions import Integers
from drnflow.errors import DrnflowError
from drnflow.features.history import History
from drnflow.features.windows import Window
from drnflow.models.checks import check_no_look_ahead, completed
from drnflow.models.interface import Blend, Forecasts
from drnflow.models.registry import NamedModel
from drnflow.state import State


@dataclass(frozen=True)
class HorizonWork:
    """`models` lists each blend after its members. A model in `stored` is not fitted again."""

    horizon: int
    origins: Integers
    models: tuple[NamedModel, ...]
    stored: Mapping[str, bytes] = field(default_factory=dict)


@dataclass(frozen=True)
class Unit:
    """A window's horizons go together, so that the work which they share is done once."""

    target: str
    window: Window
    horizons: tuple[HorizonWork, ...]
    seed: int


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


def run_unit(history: History, unit: Unit) -> Iterator[ModelOutput]:
    past = history.before(unit.window.test_start)
    seen = history.before(1 + max(int(work.origins[-1]) for work in unit.horizons))
    for work in unit.horizons:
        made: dict[str, Forecasts] = {}
        for named in work.models:
            try:
                stored, seconds = work.stored.get(named.name), None
                if stored is None:
                    stored, seconds = _fit(named, past.at_horizon(work.horizon), unit)
                # Always through bytes, so that a fresh fit and a stored one forecast alike.
                state = State.from_bytes(stored)
                forecasts = _predict(
                    named, state, seen.at_horizon(work.horizon), work.origins, made
                )
            except DrnflowError as error:
                first = history.dates[unit.window.test_start]
                where = f"{named.name}, horizon {work.horizon}, window from {first:%Y-%m-%d}"
                raise type(error)(f"{error} ({where}, {unit.target})") from error
            made[named.name] = forecasts
            yield ModelOutput(
                named.name,
                named.revision,
                work.horizon,
                work.origins,
                stored,
                state.info,
                seconds,
                forecasts,
            )


def _fit(named: NamedModel, past: History, unit: Unit) -> tuple[bytes, float]:
    entropy = [unit.seed, unit.window.number, past.horizon, zlib.crc32(named.name.encode())]
    seed = int(np.random.SeedSequence(entropy).generate_state(1)[0])
    split = unit.window.split(past, past.horizon)
    began = time.perf_counter()
    state = named.model.fit(past, split, past.horizon, seed)
    seconds = time.perf_counter() - began
    if not isinstance(state, State):
        raise DrnflowError(f"fit() must return a drnflow.State, not {type(state).__name__}.")
    return state.to_bytes(), seconds


def _predict(
    named: NamedModel,
    state: State,
    history: History,
    origins: Integers,
    made: Mapping[str, Forecasts],
) -> Forecasts:
    model = named.model
    if isinstance(model, Blend):
        members = {name: made[name] for name in model.members}
        return completed(model.blend(state, members), history, origins)
    forecasts = completed(model.predict(state, history, origins), history, origins)
    if named.options is None:
        check_no_look_ahead(model, state, history, origins, forecasts)
    return forecasts
