"""What every model takes and gives."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Protocol, runtime_checkable

import numpy as np
import safetensors.numpy
from numpy.typing import NDArray

from drnflow.distributions import Floats, Grid, Integers
from drnflow.features.history import History
from drnflow.features.windows import Split

_INFO_KEY = "__info__"


@dataclass(frozen=True)
class State:
    """All that a fit learned: arrays, and facts that JSON can hold.

    The keys `parameters`, `train_loss` and `validation_loss` of `info` fill those columns of the
    `windows` table, and the others its `details`.

    >>> state = State({"weights": np.ones(3)}, {"parameters": 3})
    >>> State.from_bytes(state.to_bytes()).info
    {'parameters': 3}
    """

    arrays: Mapping[str, NDArray[Any]] = field(default_factory=dict)
    info: Mapping[str, Any] = field(default_factory=dict)

    def to_bytes(self) -> bytes:
        """A safetensors file that holds the JSON too, so that one hash covers both."""
        info = json.dumps(dict(self.info), sort_keys=True, allow_nan=False).encode()
        arrays = {name: np.array(array, order="C") for name, array in self.arrays.items()}
        return safetensors.numpy.save(arrays | {_INFO_KEY: np.frombuffer(info, np.uint8)})

    @classmethod
    def from_bytes(cls, data: bytes) -> "State":
        arrays = safetensors.numpy.load(data)
        info = json.loads(arrays.pop(_INFO_KEY).tobytes())
        return cls(arrays, info)


@dataclass(frozen=True)
class StockForecasts:
    """A distribution for each stock's log return over the horizon, given by nine quantiles.

    `quantiles` is (origins, tickers, 9), at the levels `drnflow.LEVELS`. They must rise, and be
    finite wherever `history.listed` is set. The cross-section's pmf is the mixture of them.
    `beta` is (origins, tickers). `dispersion_band` is (origins, 3): the 5%, 50% and 95% quantiles
    of the standard deviation across stocks.

    >>> even = 0.1 * (drnflow.LEVELS - 0.5)  # any return from -5% to 5% is as likely
    >>> StockForecasts(np.tile(even, (2, 30, 1))).quantiles.shape  # two origins, 30 stocks
    (2, 30, 9)
    """

    quantiles: Floats
    beta: Floats | None = None
    dispersion_band: Floats | None = None


@dataclass(frozen=True)
class Forecasts:
    """One pmf an origin: `pmfs` is (origins, grid.bins).

    `dispersion` is the forecast standard deviation across stocks on the day, and `breadth` the
    share of them with a positive return. Where either is None, it is read off the pmf, taken to be
    a kernel estimate like the observed ones.

    >>> Forecasts(Grid(-0.02, 0.02, 4), np.array([[0.1, 0.4, 0.4, 0.1]])).pmfs.shape
    (1, 4)
    """

    grid: Grid
    pmfs: Floats
    dispersion: Floats | None = None
    breadth: Floats | None = None
    stocks: StockForecasts | None = None  # where the pmfs are the mixtures of these


@runtime_checkable
class Forecaster(Protocol):
    """A model of the target's pmf, fitted once for each window and horizon.

    Several fits may run at once on threads, so a Forecaster keeps nothing on itself. One with
    `uses_seed = False` is run once by a sweep over seeds.

    >>> class Today:
    ...     name = "today"
    ...
    ...     def fit(self, past, split, horizon, seed):
    ...         return State()
    ...
    ...     def predict(self, state, history, origins):
    ...         return Forecasts(history.grid, history.pmfs[origins, 0])
    >>> isinstance(Today(), Forecaster)
    True
    """

    @property
    def name(self) -> str: ...

    def fit(self, past: History, split: Split, horizon: int, seed: int) -> State:
        """Learn from `past`, which ends on the last validation day."""

    def predict(
        self, state: State, history: History, origins: Integers
    ) -> Forecasts | StockForecasts:
        """Forecast from each row in `origins`, using no later row."""


@runtime_checkable
class Blend(Protocol):
    """A model made of other models' forecasts, which are then computed only once."""

    @property
    def name(self) -> str: ...

    @property
    def members(self) -> tuple[str, ...]: ...

    def fit(self, past: History, split: Split, horizon: int, seed: int) -> State: ...

    def blend(self, state: State, forecasts: Mapping[str, Forecasts]) -> Forecasts | StockForecasts:
        """Combine the members' forecasts, which all have their dispersion and breadth."""


Model = Forecaster | Blend
