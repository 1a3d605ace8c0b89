"""Tomorrow looks like today."""

from dataclasses import dataclass

from drnflow.distributions import Integers
from drnflow.distributions.samples import breadths, dispersions
from drnflow.features.history import History
from drnflow.features.windows import Split
from drnflow.models.interface import Forecasts
from drnflow.state import State


@dataclass(frozen=True)
class Persistence:
    name = "persistence"
    uses_seed = False

    def fit(self, past: History, split: Split, horizon: int, seed: int) -> State:
        return State()

    def predict(self, state: State, history: History, origins: Integers) -> Forecasts:
        today = history.returns[origins]
        pmfs = history.pmfs[origins, 0]
        return Forecasts(history.grid, pmfs, dispersions(today), breadths(today))
