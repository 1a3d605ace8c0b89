"""The Wasserstein autoregression of Zhang, Kokoszka and Petersen (2022), on the target's pmfs.

A day's quantile function, less the mean one, is a weighted sum of those of the days before it:

    Q(t) - mean = sum over lags j of coefficient_j (Q(t - j) - mean).

The coefficients solve the Yule-Walker equations, on autocovariances integrated over the levels.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import scipy.linalg
from scipy.special import ndtr

from drnflow.distributions import Floats, Grid, Integers
from drnflow.features.history import History
from drnflow.features.windows import Split
from drnflow.models.interface import Forecasts
from drnflow.models.rivals.tuning import best_on_validation, cramer_loss
from drnflow.state import State

_ORDERS = (1, 2, 3, 5, 10)
_LEVELS = ndtr(np.linspace(-4.5, 4.5, 151))  # close together in the tails


@dataclass(frozen=True)
class WassersteinAR:
    name = "wasserstein_ar"

    def fit(self, past: History, split: Split, horizon: int, seed: int) -> State:
        start, stop = int(split.train[0]), int(split.train[-1]) + horizon + 1
        quantiles = _Quantiles(past, start=start, stop=len(past.dates))
        train = quantiles.on(np.arange(start, stop))  # (days, levels)
        mean = train.mean(axis=0)
        # So scaled, a dot product of two days is an integral over the levels.
        scaled = (train - mean) * np.sqrt(np.gradient(_LEVELS))
        orders = [order for order in _ORDERS if order < len(train) // 2]
        covariances = np.array(
            [np.vdot(scaled[lag:], scaled[: len(train) - lag]) for lag in range(max(orders) + 1)]
        )

        cramer = cramer_loss(past.grid)

        def loss(state: State, origins: Integers) -> float:
            pmfs = _pmfs(state, quantiles, origins, past.grid)
            return cramer(pmfs, past.outcome_pmfs(origins))

        def candidates() -> Iterator[tuple[float, State]]:
            for order in orders:
                # Least squares, since pmfs that never vary make the Yule-Walker system singular.
                system = scipy.linalg.toeplitz(covariances[:order])
                coefficients = np.linalg.lstsq(system, covariances[1 : order + 1])[0]
                state = State(
                    {"mean": mean, "weights": _iterated(coefficients, horizon)},
                    {"order": order, "coefficients": coefficients.tolist(), "parameters": order},
                )
                yield loss(state, split.validation), state

        return best_on_validation(candidates(), train_loss=lambda state: loss(state, split.train))

    def predict(self, state: State, history: History, origins: Integers) -> Forecasts:
        quantiles = _Quantiles(history, start=int(origins.min()), stop=int(origins.max()) + 1)
        return Forecasts(history.grid, _pmfs(state, quantiles, origins, history.grid))


class _Quantiles:
    """The quantile functions of rows `start` to `stop`, and of the lags before them."""

    def __init__(self, history: History, start: int, stop: int) -> None:
        usable = np.flatnonzero(history.usable[:stop])
        first = max(usable.searchsorted(start) - max(_ORDERS), 0)
        self._rows = usable[first:]
        self._values = history.grid.quantiles(history.pmfs[self._rows, 0], _LEVELS)

    def on(self, rows: Integers) -> Floats:
        """A day without a pmf takes the latest before it, and one before them all the first."""
        latest = self._rows.searchsorted(rows, side="right") - 1
        return self._values[latest.clip(min=0)]


def _iterated(coefficients: Floats, horizon: int) -> Floats:
    """The weights on today and the days before it that give the forecast `horizon` days on."""
    companion = np.eye(len(coefficients), k=-1)
    companion[0] = coefficients
    return np.linalg.matrix_power(companion, horizon)[0]


def _pmfs(state: State, quantiles: _Quantiles, origins: Integers, grid: Grid) -> Floats:
    mean, weights = state.arrays["mean"], state.arrays["weights"]
    lagged = quantiles.on(origins[:, None] - np.arange(len(weights)))  # (origins, lags, levels)
    # Sorting makes each a quantile function again, which a negative weight may have undone.
    forecasts = np.sort(mean + weights @ (lagged - mean), axis=1)
    edges = grid.edges[1:-1]
    cdfs = [np.interp(edges, forecast, _LEVELS, left=0, right=1) for forecast in forecasts]
    return np.maximum(np.diff(cdfs, prepend=0, append=1), 0)
