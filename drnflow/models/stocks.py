"""The models of risk/margins, as the walk forward calls them."""

from collections.abc import Mapping
from dataclasses import dataclass

from drnflow.distributions import Integers
from drnflow.features.history import History
from drnflow.features.windows import Split
from drnflow.models.interface import Forecasts
from drnflow.risk.margins.drn_volatility import fit_network, predict_network
from drnflow.risk.margins.headline import blended
from drnflow.risk.margins.pooled import fit_pooled, predict_pooled
from drnflow.risk.margins.return_model import PREMIUM
from drnflow.risk.stock_forecasts import StockForecasts
from drnflow.state import State


@dataclass(frozen=True)
class Pooled:
    name = "pooled"
    uses_seed = False
    premium: float = PREMIUM

    def fit(self, past: History, split: Split, horizon: int, seed: int) -> State:
        return fit_pooled(past, self.premium)

    def predict(self, state: State, history: History, origins: Integers) -> StockForecasts:
        return predict_pooled(state, history, origins)


@dataclass(frozen=True)
class VolatilityDRN:
    name = "drn_volatility"
    uses_seed = False
    premium: float = PREMIUM

    def fit(self, past: History, split: Split, horizon: int, seed: int) -> State:
        return fit_network(past, self.premium)

    def predict(self, state: State, history: History, origins: Integers) -> StockForecasts:
        return predict_network(state, history, origins)


@dataclass(frozen=True)
class StockEnsemble:
    name = "ensemble"
    uses_seed = False
    members = ("pooled", "drn_volatility")
    premium: float = PREMIUM  # which the registry hands to the members

    def fit(self, past: History, split: Split, horizon: int, seed: int) -> State:
        return State()

    def blend(self, state: State, forecasts: Mapping[str, Forecasts]) -> StockForecasts:
        pooled, network = (forecasts[name].stocks for name in self.members)
        assert pooled is not None
        assert network is not None
        return blended(pooled, network)
