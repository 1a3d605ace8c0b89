"""Tomorrow looks like the average recent day."""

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
class Trailing:
    """The mean of the last `days` observed pmfs."""

    name = "trailing"
    uses_seed = False
    days: PositiveInt = 60

    def fit(self, past: History, split: Split, horizon: int, seed: int) -> State:
        return State()

    def predict(self, state: State, history: History, origins: Integers) -> Forecasts:
        observed = np.flatnonzero(history.usable)
        observed = observed[max(np.searchsorted(observed, origins[0]) - self.days, 0) :]
        stops = np.searchsorted(observed, origins, side="right")
        starts = np.maximum(stops - self.days, 0)

        def means(values: Floats) -> Floats:
            totals = np.insert(np.cumsum(values, axis=0), 0, 0, axis=0)
            return ((totals[stops] - totals[starts]).T / (stops - starts)).T

        returns = history.returns[observed]
        pmfs = means(history.pmfs[observed, 0])
        return Forecasts(history.grid, pmfs, means(dispersions(returns)), means(breadths(returns)))
