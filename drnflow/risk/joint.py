"""One origin and horizon: each stock's forecast, and how the stocks move together."""

import difflib
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from drnflow.distributions import Floats, Grid
from drnflow.distributions.forecast import Forecast, stock_pmf
from drnflow.distributions.quantile_functions import LEVELS, level_weights, mixture_pmfs
from drnflow.errors import InputError
from drnflow.limits import MAX_SCENARIO_CELLS
from drnflow.risk.dependence.scenarios import draw_scenarios
from drnflow.risk.portfolio_risk import PortfolioRisk

MEMORY = 1200  # no earlier row of returns makes any difference
QUANTILES = [f"q{round(100 * level):02}" for level in LEVELS]


@dataclass(frozen=True, eq=False, kw_only=True)
class JointForecast:
    """The joint distribution of stocks' returns from one origin, over one horizon."""

    quantiles: pd.DataFrame
    returns: pd.DataFrame
    horizon: int
    results_share: pd.Series | None = None
    outside: Collection[str] = ()
    model: str = "ensemble"
    target: str = "prices"
    target_date: pd.Timestamp | None = None
    kind: str = "live"
    quantity: str = "cumulative returns"
    pooled: Forecast | None = None
    conditions: tuple[tuple[str | None, float], ...] = ()

    def __post_init__(self) -> None:
        quantiles = self.quantiles.dropna().astype(float).set_axis(QUANTILES, axis=1)
        object.__setattr__(self, "quantiles", quantiles.rename_axis("ticker"))

    @property
    def origin_date(self) -> pd.Timestamp:
        return pd.Timestamp(self.returns.index[-1])

    @property
    def tickers(self) -> pd.Index:
        return self.quantiles.index

    def stock(self, ticker: str) -> Forecast:
        """The distribution of one stock's log return."""
        place = self._places([ticker])[0]
        grid, pmf = stock_pmf(self.quantiles.to_numpy()[place])
        return self._forecast(grid, pmf, self.tickers[place])

    def cross_section(self) -> Forecast:
        """The distribution of the log return of a stock that is drawn at random."""
        if self.pooled is not None:
            return self.pooled
        quantiles = self.quantiles.drop(list(self.outside), errors="ignore").to_numpy()
        ends = quantiles @ level_weights([1e-4, 1 - 1e-4])
        grid = Grid(float(ends.min()), float(ends.max()), 2000)
        return self._forecast(grid, mixture_pmfs(quantiles[None], grid)[0], None)

    def sample(self, n: int = 10_000, seed: int = 0) -> pd.DataFrame:
        """`n` joint draws of the stocks' log returns: a column a ticker."""
        most = MAX_SCENARIO_CELLS // len(self.tickers)
        if not (isinstance(n, int | np.integer) and 1 <= n <= most):
            raise InputError(f"n cannot be {n!r}: give a whole number from 1 to {most:,}.")
        columns = self.tickers.append(self.returns.columns.difference(self.tickers))
        returns = self.returns.reindex(columns=columns).to_numpy()
        quantiles = self.quantiles.reindex(columns).to_numpy()
        draws = draw_scenarios(returns, quantiles, self.horizon, n, seed)[:, : len(self.tickers)]
        return pd.DataFrame(draws, columns=self.tickers.rename(self.quantity), copy=False)

    def covariance(self) -> pd.DataFrame:
        """Of the stocks' simple returns over the horizon."""
        return pd.DataFrame(np.atleast_2d(np.cov(self._simple.T)), self.tickers, self.tickers)

    def mean(self) -> pd.Series:
        """The stocks' expected simple returns over the horizon."""
        return pd.Series(self._simple.mean(axis=0), self.tickers)

    def given(
        self, moves: Mapping[str, float] | None = None, *, market: float | None = None
    ) -> "JointForecast":
        """The forecast if these stocks, or the mean of all, have these simple returns."""
        draws, conditions = np.log1p(self._simple), list((moves or {}).items())
        known = [draws[:, self._places([ticker])[0]] for ticker, _ in conditions]
        if market is not None:
            conditions.append((None, market))
            known.append(np.log1p(self._simple[:, ~self.tickers.isin(self.outside)].mean(axis=1)))
        surprises = np.log1p([move for _, move in conditions]) - np.transpose(known)
        slopes = np.linalg.lstsq(surprises.mean(axis=0) - surprises, draws)[0]
        moved = np.quantile(draws + surprises @ slopes, LEVELS, axis=0).T + 1e-9 * LEVELS
        return replace(
            self,
            quantiles=pd.DataFrame(moved, self.tickers),
            pooled=None,
            conditions=(*self.conditions, *conditions),
        )

    def portfolio(self, weights: Any, benchmark: Any = None) -> PortfolioRisk:
        """The forecast of a portfolio's simple return, less that of any `benchmark`."""
        held = self._weights(weights) - (0 if benchmark is None else self._weights(benchmark))
        parts = (self._simple * held)[:, held != 0]
        outcomes = parts.sum(axis=1)
        worst = parts[outcomes.argsort()]
        contributions = {
            "weight": held[held != 0],
            "volatility": (outcomes - outcomes.mean()) @ parts / len(parts) / outcomes.std(),
            "shortfall_01": worst[: len(parts) // 100].mean(axis=0),
            "shortfall_05": worst[: len(parts) // 20].mean(axis=0),
        }
        table = pd.DataFrame(contributions, self.tickers[held != 0])
        relative = benchmark is not None
        return PortfolioRisk(
            self.horizon, outcomes.mean(), outcomes.std(), table, outcomes, relative
        )

    def __repr__(self) -> str:
        return (
            f"<JointForecast by {self.model} of {len(self.tickers)} tickers, {self.quantity}, "
            f"from {self.origin_date:%Y-%m-%d} at horizon {self.horizon}>"
        )

    @cached_property
    def _simple(self) -> Floats:
        return np.expm1(self.sample().to_numpy())

    def _weights(self, weights: Any) -> Floats:
        named = pd.Series(weights, dtype=float)
        return np.bincount(self._places(named.index), named, len(self.tickers))

    def _places(self, tickers: Collection[str]) -> list[int]:
        names = [each if each in self.tickers else str(each).upper() for each in tickers]
        if unknown := [name for name in names if name not in self.tickers]:
            alike = difflib.get_close_matches(unknown[0], self.tickers) or self.tickers[:3]
            raise InputError(
                f"There is no forecast of {unknown[0]!r} from {self.origin_date:%Y-%m-%d}: only "
                f"members with a close that day have one, such as {', '.join(alike)}."
            )
        return list(self.tickers.get_indexer(pd.Index(names)))

    def _forecast(self, grid: Grid, pmf: Floats, ticker: str | None) -> Forecast:
        return Forecast(
            self.model,
            self.target,
            self.origin_date,
            self.horizon,
            self.target_date,
            self.kind,
            partial=self.pooled is not None and self.pooled.partial,
            quantity=self.quantity,
            dispersion=np.nan,
            breadth=np.nan,
            grid=grid,
            pmf=pmf,
            cumulative=True,
            ticker=ticker,
        )
