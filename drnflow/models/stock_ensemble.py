"""The headline forecast of each stock."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

from drnflow.features.history import History
from drnflow.features.windows import Split
from drnflow.models.interface import Forecasts
from drnflow.risk.stock_forecasts import StockForecasts
from drnflow.state import State


@dataclass(frozen=True)
class StockEnsemble:
    """The mean of the members' quantiles, with `pooled`'s betas and band for the dispersion."""

    name = "ensemble"
    uses_seed = False
    members = ("pooled", "drn_volatility")

    def fit(self, past: History, split: Split, horizon: int, seed: int) -> State:
        return State()

    def blend(self, state: State, forecasts: Mapping[str, Forecasts]) -> StockForecasts:
        pooled, network = (forecasts[name].stocks for name in self.members)
        assert pooled is not None
        assert network is not None
        return replace(pooled, quantiles=(pooled.quantiles + network.quantiles) / 2)
