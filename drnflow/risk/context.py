"""What a joint forecast needs besides its quantiles, to take any holdings."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self
from weakref import WeakKeyDictionary

import numpy as np
import pandas as pd

from drnflow.distributions import Floats
from drnflow.distributions.grid import Flags
from drnflow.distributions.quantile_functions import LEVELS
from drnflow.risk.exchange_rates import HEDGED
from drnflow.risk.listings import Listings
from drnflow.risk.portfolio import Portfolio
from drnflow.risk.proxies import ForecastAt, with_proxies
from drnflow.risk.universe import Universe
from drnflow.risk.valuation import Valuation, value


@dataclass(frozen=True, eq=False)
class Context:
    """The closes and the earlier forecasts behind the forecast from the row `origin`.

    Attributes:
        quantiles: (stocks, 9), the model's at the origin, with NaN for none.
        forecast_at: The model's from earlier rows. It is asked only when a holding has none.
    """

    universe: Universe
    origin: int
    horizon: int
    quantiles: Floats
    forecast_at: ForecastAt
    _values: WeakKeyDictionary[Portfolio, Valuation] = field(
        default_factory=WeakKeyDictionary, init=False
    )
    _proxies: WeakKeyDictionary[Portfolio, pd.DataFrame] = field(
        default_factory=WeakKeyDictionary, init=False
    )

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy for another process starts with empty caches, which cannot be pickled."""
        return Context, (self.universe, self.origin, self.horizon, self.quantiles, self.forecast_at)

    @property
    def returns(self) -> pd.DataFrame:
        return self.universe.returns.iloc[: self.origin + 1]

    def value(self, portfolio: Portfolio) -> Valuation:
        """At the origin. It is kept, as are its proxies, since each question needs them again."""
        if portfolio not in self._values:
            self._values[portfolio] = value(portfolio, self.universe, np.array([self.origin]))
        return self._values[portfolio]

    def proxies(self, portfolio: Portfolio) -> pd.DataFrame:
        """By ticker, the quantiles that its holdings get besides the model's, or instead."""
        if portfolio not in self._proxies:
            self._proxies[portfolio] = self._proxies_of(self.value(portfolio).weights[0] != 0)
        return self._proxies[portfolio]

    def able_to_value(self, portfolios: Sequence[Portfolio], listings: Listings) -> Self:
        """Itself if it has these listings and converts as the portfolios do, or else a copy."""
        universe = self.universe
        foreign = {currency for portfolio in portfolios for currency in portfolio.foreign}
        converts_alike = not universe.foreign or all(
            universe.currency in (each.currency, each.money) and each.currency != HEDGED
            for each in portfolios
        )
        if listings is universe.listings and converts_alike and foreign <= {*universe.foreign}:
            return self
        currency = next((each.currency for each in portfolios if each.foreign), None)
        converted = Universe(listings, universe.cleans, currency, tuple(sorted(foreign)))
        return replace(self, universe=converted)

    def _proxies_of(self, is_held: Flags) -> pd.DataFrame:
        universe, stocks = self.universe, slice(len(self.universe.stocks))
        modelled = np.full((len(universe.tickers), len(LEVELS)), np.nan)
        modelled[stocks] = self.quantiles[stocks]
        (filled,) = with_proxies(
            universe,
            modelled[None],
            origins=np.array([self.origin]),
            horizon=self.horizon,
            held=is_held[None],
            forecast_at=self.forecast_at,
        )
        replaced = is_held & (filled != modelled).any(axis=1)
        return pd.DataFrame(filled[replaced], universe.tickers[replaced])
