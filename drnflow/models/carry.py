"""The `carry` model: where each stock's moving average is already heading, plus news."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd

from drnflow.distributions import Floats, Grid, Integers
from drnflow.distributions.samples import dispersions, sample_means
from drnflow.distributions.student_mixture import student_mixture_pmfs
from drnflow.features.history import History
from drnflow.features.returns import smoothing_weight
from drnflow.features.windows import Split
from drnflow.models.interface import Forecasts, MultiHorizon
from drnflow.risk.margins.daily_returns import LARGEST_RETURN, SMALLEST_VOLATILITY
from drnflow.risk.margins.market import check_premium, fit_lead, market_deviations
from drnflow.risk.margins.one_factor import decompose
from drnflow.risk.margins.running import running_means
from drnflow.state import State

WARM_UP_DAYS = 100  # of the running estimates, before the first training day
GRID_WIDENING = 1.5  # the forecast's grid reaches this much further than the observed one
FEWEST_BINS = 200  # finer than the usual observed grid, as no kernel blurs this forecast
PREMIUM = 0.12  # the market's drift in a year, when its deviation is the usual one
USUAL_DEVIATION = 0.0105  # of an index's daily returns
STOCK_SCALE = 1.7  # from absolute returns to a standard deviation
RESIDUAL_WIDTH = 0.92  # narrows each t, since residuals are more peaked than it is
TYPICAL_NEWS = 0.7  # the median of a day's variance across stocks, over its mean
STOCK_HALF_LIFE, ALL_STOCKS_HALF_LIFE = 20, 5  # days, of the mean absolute residuals


@dataclass(frozen=True, kw_only=True)
class _RunningEstimates:
    """What was known on each day. Each array begins at the history's row `first`."""

    first: int
    market: Floats  # (days,), the market's returns
    betas: Floats  # (days, tickers)
    residual_deviations: Floats  # (days, tickers)


@dataclass(frozen=True)
class Carry(MultiHorizon):
    """A mixture of one Student t a stock: the carry of its average, plus news.

    With smoothing weight a, average E and a price P that stays put, E(t+k) = P + (1-a)^k (E - P).
    The smoothed return that this gives on day t+k is the carry. A raw return j days before that
    date adds about a (1-a)^j of itself, so with the sums over j from 0 to k - 1,

        mean = carry + a beta ((1-a)^(k-1) lead + drift sum (1-a)^j),
        variance = a^2 ((beta market deviation)^2 + residual deviation^2) sum (1-a)^(2j).

    The lead is the market's next return, as today's returns in every market predict it.
    """

    name = "carry"
    uses_seed = False
    premium: float = PREMIUM

    def fit_horizons(self, past: History, splits: Mapping[int, Split]) -> dict[int, State]:
        check_premium(self.premium)
        lead = fit_lead(past.panel)
        states = {}
        for horizon, split in splits.items():
            since = past.dates[max(int(split.train[0]) - WARM_UP_DAYS, 0)]
            info = {
                "parameters": len(lead),
                "horizon": horizon,
                "since": f"{since:%Y-%m-%d}",
                "lead": dict(zip(past.markets, lead.tolist(), strict=True)),
            }
            states[horizon] = State({"lead": lead}, info)
        return states

    def predict_horizons(
        self, states: Mapping[int, State], history: History, origins: Integers
    ) -> Iterator[Forecasts]:
        return self.predict_from(states, history, dict.fromkeys(states, origins))

    def predict_from(
        self, states: Mapping[int, State], history: History, origins: Mapping[int, Integers]
    ) -> Iterator[Forecasts]:
        """As `predict_horizons`, where each horizon has its own origins."""
        starts = {state.info["since"] for state in states.values()}
        estimates = {since: _running_estimates(history, since) for since in starts}
        for horizon, state in states.items():
            yield self._forecast(
                state=state,
                history=history.at_horizon(horizon),
                origins=origins[horizon],
                estimates=estimates[state.info["since"]],
            )

    def _forecast(
        self, state: State, history: History, origins: Integers, estimates: _RunningEstimates
    ) -> Forecasts:
        """The class's formulas, in which a is `weight`. Most arrays are (origins, tickers)."""
        horizon = state.info["horizon"]
        weight = smoothing_weight(history.smoothing)
        rows = origins - estimates.first
        betas = estimates.betas[rows]
        lead_returns = history.market_returns[estimates.first :] @ state.arrays["lead"]
        market_deviation = market_deviations(estimates.market, lead_returns, horizon)[rows, None]

        # E / P if no price moves: on the day before the target date, and on that date.
        decay = (1 - weight) ** np.arange(horizon)  # (1-a)^j
        gap = history.averages[origins] / history.prices[origins] - 1
        on_eve = 1 + decay[-1] * gap
        on_date = 1 + (1 - weight) * decay[-1] * gap
        carry = np.log(on_date / on_eve)

        sensitivity = weight / on_date  # of the smoothed return to that day's raw return
        drift = self.premium / 252 * market_deviation / USUAL_DEVIATION
        expected_news = betas * (decay[-1] * lead_returns[rows, None] + decay.sum() * drift)
        means = carry + sensitivity * expected_news
        means[np.isnan(history.returns[origins])] = np.nan  # no part of the mixture

        # The two parts of the news, as standard deviations of the smoothed return.
        news_scale = sensitivity * np.sqrt(decay @ decay)
        common = news_scale * betas * market_deviation
        residual = news_scale * estimates.residual_deviations[rows]
        deviations = np.hypot(common, RESIDUAL_WIDTH * residual)
        grid = Grid(
            lower=GRID_WIDENING * history.grid.lower,
            upper=GRID_WIDENING * history.grid.upper,
            bins=max(history.grid.bins, FEWEST_BINS),
        )
        pmfs = student_mixture_pmfs(means, deviations, grid)

        # The market's move shifts every stock, and spreads them only as far as their betas differ.
        news_variance = sample_means(residual**2) + dispersions(common) ** 2
        dispersion = np.sqrt(dispersions(means) ** 2 + TYPICAL_NEWS * news_variance)
        return Forecasts(grid, pmfs, dispersion)


def _running_estimates(history: History, since: str) -> _RunningEstimates:
    """A residual's deviation is from the geometric mean of its own past size and all stocks'."""
    first = int(history.dates.searchsorted(pd.Timestamp(since)))
    factors = decompose(np.clip(history.raw_returns[first:], -LARGEST_RETURN, LARGEST_RETURN))
    abs_residuals = np.where(factors.present, np.abs(factors.residuals), np.nan)
    of_stock = running_means(abs_residuals, half_life=STOCK_HALF_LIFE)
    of_all = running_means(factors.median_abs_residual, half_life=ALL_STOCKS_HALF_LIFE)[:, None]
    sizes = np.sqrt(np.maximum(of_stock * of_all, SMALLEST_VOLATILITY**2))
    return _RunningEstimates(
        first=first,
        market=factors.market,
        betas=factors.beta,
        residual_deviations=STOCK_SCALE * sizes,
    )
