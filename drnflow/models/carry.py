"""A forecast from what is already known of each stock, with no network."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from drnflow.distributions import Floats, Grid, Integers
from drnflow.distributions.mixtures import student_mixture_pmfs
from drnflow.distributions.samples import dispersions, sample_means
from drnflow.features.history import History
from drnflow.features.panel import once_a_window
from drnflow.features.returns import smoothing_weight
from drnflow.features.windows import Split
from drnflow.models.interface import Forecasts
from drnflow.risk.margins.moves import LARGEST_MOVE, SMALLEST_MOVE
from drnflow.risk.margins.return_model import (
    check_premium,
    fit_lead,
    market_deviations,
    split_returns,
)
from drnflow.risk.margins.running import running_means
from drnflow.state import State

WARM_UP_DAYS = 100
FEWEST_BINS = 200  # finer than the usual observed grid, as no kernel blurs this forecast
PREMIUM = 0.12  # a year's drift at the usual deviation. No risk figure comes from this model.
USUAL_DEVIATION = 0.0105  # of an index's daily moves
STOCK_SCALE = 1.7  # from absolute returns to a standard deviation
OWN_WIDTH = 0.92  # a stock's own news is more peaked than a t
TYPICAL_NEWS = 0.7  # a day's variance across stocks is skewed, so its median is under its mean


@dataclass(frozen=True)
class Carry:
    """A mixture of one Student t a stock: the carry of its average, plus news.

    With weight a, average E and a price P that stays put, E(t+k) = P + (1-a)^k (E - P). A raw
    return j days before the target date adds about a (1-a)^j of itself to the smoothed return.
    """

    name = "carry"
    uses_seed = False
    premium: float = PREMIUM

    def fit(self, past: History, split: Split, horizon: int, seed: int) -> State:
        lead = fit_lead(past)
        check_premium(self.premium)
        since = past.dates[max(int(split.train[0]) - WARM_UP_DAYS, 0)]
        info = {
            "parameters": len(lead),
            "horizon": horizon,
            "since": f"{since:%Y-%m-%d}",
            "lead": dict(zip(past.markets, lead.tolist(), strict=True)),
        }
        return State({"lead": lead}, info)

    def predict(self, state: State, history: History, origins: Integers) -> Forecasts:
        horizon, weight = state.info["horizon"], smoothing_weight(history.smoothing)
        first = int(history.dates.searchsorted(pd.Timestamp(state.info["since"])))
        market, betas, own_deviations = _running_estimates(history, first)
        led, at = history.market_returns[first:] @ state.arrays["lead"], origins - first
        market_deviation = market_deviations(market, led, horizon)[at, None]

        decay = (1 - weight) ** np.arange(horizon)
        gap = history.averages[origins] / history.prices[origins] - 1
        before, after = 1 + decay[-1] * gap, 1 + (1 - weight) * decay[-1] * gap
        sensitivity = weight / after
        drift = self.premium / 252 * market_deviation / USUAL_DEVIATION
        expected = betas[at] * (decay[-1] * led[at, None] + decay.sum() * drift)
        means = np.log(after / before) + sensitivity * expected
        means[np.isnan(history.returns[origins])] = np.nan
        reach = sensitivity * np.sqrt(decay @ decay)
        common, own = reach * betas[at] * market_deviation, reach * own_deviations[at]

        observed = history.grid
        grid = Grid(1.5 * observed.lower, 1.5 * observed.upper, max(observed.bins, FEWEST_BINS))
        pmfs = student_mixture_pmfs(means, np.hypot(common, OWN_WIDTH * own), grid)
        # The market's move shifts every stock, and spreads them only as far as their betas differ.
        news_variance = sample_means(own**2) + dispersions(common) ** 2
        dispersion = np.sqrt(dispersions(means) ** 2 + TYPICAL_NEWS * news_variance)
        return Forecasts(grid, pmfs, dispersion)


@once_a_window
def _running_estimates(history: History, first: int) -> tuple[Floats, Floats, Floats]:
    """From row `first` on: the market's returns, and the stocks' betas and own deviations."""
    parts = split_returns(np.clip(history.raw_returns[first:], -LARGEST_MOVE, LARGEST_MOVE))
    own = np.where(parts.present, np.abs(parts.own), np.nan)
    sizes = running_means(own, 20) * running_means(parts.typical, 5)[:, None]
    return parts.market, parts.beta, STOCK_SCALE * np.sqrt(np.maximum(sizes, SMALLEST_MOVE**2))
