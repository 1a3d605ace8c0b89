"""The headline forecast of each stock, which a run calls `ensemble`."""

from dataclasses import replace

from drnflow.distributions import Integers
from drnflow.features.panel import Panel
from drnflow.risk.margins.drn_volatility import fit_network, predict_network
from drnflow.risk.margins.pooled import fit_pooled, predict_pooled
from drnflow.risk.margins.return_model import PREMIUM
from drnflow.risk.stock_forecasts import StockForecasts
from drnflow.state import State


def fit_headline(past: Panel, premium: float = PREMIUM) -> State:
    """Both members' fits at `past.horizon`, with the details of each under its name."""
    fits = {"pooled": fit_pooled(past, premium), "drn_volatility": fit_network(past, premium)}
    return State(
        {f"{name}/{key}": each for name, fit in fits.items() for key, each in fit.arrays.items()},
        {name: fit.info for name, fit in fits.items()},
    )


def predict_headline(state: State, panel: Panel, origins: Integers) -> StockForecasts:
    """From each row in `origins`, using no later row."""
    return blended(
        predict_pooled(_member(state, "pooled"), panel, origins),
        predict_network(_member(state, "drn_volatility"), panel, origins),
    )


def blended(pooled: StockForecasts, network: StockForecasts) -> StockForecasts:
    """The mean of the members' quantiles, with all else from `pooled`."""
    return replace(pooled, quantiles=(pooled.quantiles + network.quantiles) / 2)


def _member(state: State, name: str) -> State:
    arrays = {
        key.removeprefix(f"{name}/"): each
        for key, each in state.arrays.items()
        if key.startswith(f"{name}/")
    }
    return State(arrays, state.info[name])
