"""A portfolio's forecast: one to ask questions of, or many at once for a backtest."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from drnflow.distributions import Floats, Integers
from drnflow.distributions.quantile_functions import LEVELS
from drnflow.risk.dependence import portfolios
from drnflow.risk.stock_forecasts import StockForecasts


@dataclass(frozen=True, eq=False)
class PortfolioRisk:
    """The distribution of a portfolio's simple return over the horizon. A loss is negative."""

    horizon: int
    mean: float
    volatility: float
    contributions: pd.DataFrame
    outcomes: Floats
    relative: bool = False

    def quantile(self, levels: ArrayLike) -> Floats:
        """The return below which lies each share of the distribution: the value at risk."""
        return np.quantile(self.outcomes, np.asarray(levels, float))

    def shortfall(self, levels: ArrayLike) -> Floats:
        """The mean return below the quantile at each level."""
        means = np.sort(self.outcomes).cumsum() / np.arange(1, len(self.outcomes) + 1)
        return means[np.ceil(np.asarray(levels) * len(means)).astype(int) - 1]

    @property
    def figures(self) -> Floats:
        """As the tables have them: the nine quantiles, then the shortfalls at 1% and 5%."""
        return np.concatenate([self.quantile(LEVELS), self.shortfall(LEVELS[:2])])

    def __repr__(self) -> str:
        return (
            f"<PortfolioRisk of {len(self.contributions)} holdings over {self.horizon} days: "
            f"volatility {self.volatility:.2%}, 1% quantile {self.quantile(0.01):+.2%}, "
            f"5% shortfall {self.shortfall(0.05):+.2%}>"
        )


def forecast_portfolios(
    returns: pd.DataFrame,
    origins: Integers,
    stocks: Mapping[int, StockForecasts],
    weights: Floats,
    outside: Collection[str] = (),
) -> dict[int, Floats]:
    """For each horizon, `PortfolioRisk.figures` of many portfolios: (portfolios, origins, 11).

    `returns` and `outside` are as for `JointForecast`, and `origins` are rising rows of `returns`.
    `stocks` has a forecast for each origin and column, NaN where there is none. `weights` is
    (portfolios, origins, columns), signed, and 0 for such a stock.
    """
    quantiles = {horizon: each.quantiles for horizon, each in stocks.items()}
    return portfolios.forecast_portfolios(returns.to_numpy(), origins, quantiles, weights)
