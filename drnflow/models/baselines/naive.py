"""Naive forecasts, with nothing to fit: the future looks like today, or like the recent days."""

from dataclasses import dataclass

import numpy as np
from pydantic import PositiveInt

from drnflow.distributions import Floats, Integers
from drnflow.distributions.samples import breadths, dispersions
from drnflow.features.history import History
from drnflow.features.windows import Split
from drnflow.models.interface import Forecasts
from drnflow.state import State


@dataclass(frozen=True)
class Persistence:
    """Today's observed pmf."""

    name = "persistence"
    uses_seed = False

    def fit(self, past: History, split: Split, horizon: int, seed: int) -> State:
        return State()

    def predict(self, state: State, history: History, origins: Integers) -> Forecasts:
        today = history.returns[origins]
        return Forecasts(
            grid=history.grid,
            pmfs=history.pmfs[origins, 0],
            dispersion=dispersions(today),
            breadth=breadths(today),
        )


@dataclass(frozen=True)
class Trailing:
    """The mean of the last `days` observed pmfs."""

    name = "trailing"
    uses_seed = False
    days: PositiveInt = 60

    def fit(self, past: History, split: Split, horizon: int, seed: int) -> State:
        return State()

    def predict(self, state: State, history: History, origins: Integers) -> Forecasts:
        usable = np.flatnonzero(history.usable)
        first = max(usable.searchsorted(origins[0]) - self.days, 0)
        observed = usable[first:]
        # Each origin's mean is over observed[start:stop].
        stops = observed.searchsorted(origins, side="right")
        starts = np.maximum(stops - self.days, 0)

        def trailing_means(values: Floats) -> Floats:
            totals = np.cumulative_sum(values, axis=0, include_initial=True)
            sums = totals[stops] - totals[starts]
            return (sums.T / (stops - starts)).T  # by row, for pmfs and for single values

        returns = history.returns[observed]
        return Forecasts(
            grid=history.grid,
            pmfs=trailing_means(history.pmfs[observed, 0]),
            dispersion=trailing_means(dispersions(returns)),
            breadth=trailing_means(breadths(returns)),
        )
