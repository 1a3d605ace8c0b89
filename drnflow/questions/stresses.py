"""A portfolio's return if a market, a stock or an exchange rate moves so far."""

from collections.abc import Mapping
from contextlib import suppress

import numpy as np
import pandas as pd

from drnflow.errors import InputError
from drnflow.risk.joint import STRESS_DRAWS, JointForecast
from drnflow.risk.portfolio import Source
from drnflow.risk.portfolio_risk import PortfolioRisk

MARKET = "market"  # as a name: the mean of the members of the portfolio's own markets

_MARKET_MOVE, _STOCK_MOVE = 0.1, 0.2
# Each daily report draws all the stocks for each stress, so a large market gets fewer draws.
_FEWEST_DRAWS, _MOST_DRAWS, _DRAWN_RETURNS = 500, 2000, 300_000


def stressed(
    joint: JointForecast, holdings: Source, moves: Mapping[str, float], draws: int = STRESS_DRAWS
) -> PortfolioRisk:
    """Its risk given these simple returns, each of a ticker, a market by name, or `MARKET`."""
    portfolio = joint.match(holdings)
    named = {name: move for name, move in moves.items() if name != MARKET}
    # A halted holding and a rate can be named only once they have their proxies.
    given = joint.holding(portfolio).given(named, market=moves.get(MARKET), draws=draws)
    return given.portfolio(portfolio)


def stresses(
    joint: JointForecast, holdings: Source, risk: PortfolioRisk | None = None
) -> pd.DataFrame:
    """The usual ones: each market moves each way, and the largest risk moves against its holder.

    A row has what is `given`, its `kind` (market or stock) and `move`, and the portfolio's `mean`
    and `q05`. Those are NaN for a move that is out of reach, as is the mean of funds and their
    inverses. `attrs["draws"]` is how many they were read off.

    >>> stresses(run.joint(horizon=5), {"SIML001": 1})[["given", "move"]].to_numpy().tolist()
    [['sim_london', -0.1], ['sim_london', 0.1], ['SIML001', -0.2]]
    """
    portfolio = joint.match(holdings)
    parts = (risk or joint.portfolio(portfolio)).contributions
    stocks = parts.drop(list(joint.rates), errors="ignore").sort_values("shortfall_05")
    draws = int(np.clip(_DRAWN_RETURNS // len(joint.tickers), _FEWEST_DRAWS, _MOST_DRAWS))
    cases = []
    if not stocks.empty:
        for market in portfolio.markets:
            cases += [(market, "market", -_MARKET_MOVE), (market, "market", _MARKET_MOVE)]
        riskiest = stocks.iloc[0]
        cases.append((str(riskiest.name), "stock", -_STOCK_MOVE * np.sign(riskiest["weight"])))

    table = pd.DataFrame(cases, columns=["given", "kind", "move"]).assign(mean=np.nan, q05=np.nan)
    joint = joint.holding(portfolio)
    for row, (name, _, move) in enumerate(cases):
        with suppress(InputError):
            under = stressed(joint, portfolio, {name: move}, draws)
            table.loc[row, ["mean", "q05"]] = [under.mean, float(under.quantile(0.05))]
    table.attrs["draws"] = draws
    return table
