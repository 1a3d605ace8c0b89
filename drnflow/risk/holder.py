"""Any portfolio at one origin, as a joint forecast needs it: weights, capital and stand-ins."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from drnflow.catalogue import EQUAL
from drnflow.distributions import Floats
from drnflow.distributions.quantile_functions import LEVELS
from drnflow.errors import InputError
from drnflow.risk.portfolio import Portfolio, Source
from drnflow.risk.stand_ins import ForecastAt, with_stand_ins
from drnflow.risk.universe import Universe


@dataclass(frozen=True, eq=False)
class Position:
    weights: pd.Series  # by ticker, with the exchange rates that it is exposed to
    capital: float | None  # None for a portfolio of weights
    stand_ins: pd.DataFrame  # quantiles that add to or replace the model's, a row a ticker
    left_out: float = 0.0  # the share of the gross weight that has never had a close

    @classmethod
    def of(cls, source: Source, date: pd.Timestamp) -> "Position":
        """Where no closes are at hand, and so shares have no value."""
        portfolio, dates = Portfolio.of(source), pd.DatetimeIndex([date])
        if portfolio.unit == "shares":
            raise InputError("This forecast has no prices for shares. Give weights or values.")
        amounts = portfolio.amounts(dates, portfolio.tickers)
        capital = float(portfolio.capital(dates, amounts)[0])
        weights = pd.Series(amounts[0] / (capital if capital > 0 else 1), portfolio.tickers)
        none = pd.DataFrame(np.empty((0, len(LEVELS))))
        return cls(weights, None if np.isnan(capital) else capital, none)


@dataclass(frozen=True, eq=False)
class Holder:
    """The closes and the earlier forecasts that lie behind the forecast from the row `origin`."""

    universe: Universe
    origin: int
    horizon: int
    quantiles: Floats  # (tickers, 9), the model's at the origin, with NaN for none
    forecast_at: ForecastAt  # asked only when a holding has no forecast

    @property
    def returns(self) -> pd.DataFrame:
        return self.universe.returns.iloc[: self.origin + 1]

    def position(self, source: Source) -> Position:
        """`source` may also be "equal", for the same weight in every member."""
        universe, origins, own = self.universe, np.array([self.origin]), self.quantiles
        is_equal = isinstance(source, str) and source == EQUAL
        portfolio = None if is_equal else Portfolio.of(source).among(universe.stocks)
        weights, (capital,), (left_out,) = universe.weigh(portfolio, origins)
        held = weights[0] != 0
        (filled,) = with_stand_ins(
            universe, origins, self.horizon, own[None], held[None], self.forecast_at
        )
        replaced = held & (filled != own).any(axis=1)
        return Position(
            pd.Series(weights[0, held], universe.tickers[held]),
            None if np.isnan(capital) else float(capital),
            pd.DataFrame(filled[replaced], universe.tickers[replaced]),
            float(left_out),
        )
