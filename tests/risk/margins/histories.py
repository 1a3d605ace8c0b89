"""Histories of simulated prices, and forecasts from them without the pipeline."""

import pandas as pd

from drnflow import SIMULATED_CALENDARS, Settings, State
from drnflow.data.cleaning.steps import clean_prices
from drnflow.data.market_prices import MarketPrices
from drnflow.data.markets import Market
from drnflow.features.history import align
from drnflow.features.observations import observe


def history_of(prices, horizon, start="2011-03-01"):
    """Of cumulative returns. The first market in `prices` is the target."""
    settings = Settings(cumulative=True, smoothing=1, horizons=horizon, start=start)
    observed = []
    for name, closes in prices.items():
        market = MarketPrices(Market(name, SIMULATED_CALENDARS[name]), closes, name)
        observed.append(observe(clean_prices(market, closes.index[0], closes.index[-1]), settings))
    return align(observed[0], observed[1:], pd.Timestamp(start)).at_horizon(horizon)


def fitted(model, history, days):
    """The state from the first `days` rows, passed through bytes as a run passes it."""
    return State.from_bytes(model.fit(history.before(days), None, history.horizon, 0).to_bytes())
