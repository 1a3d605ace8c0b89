"""The examples of a model that learns from all stocks at once: one stock on one day."""

from dataclasses import dataclass

import numpy as np

from drnflow.distributions import Floats, Integers
from drnflow.distributions.samples import sample_means
from drnflow.features.panel import Panel, once_a_window
from drnflow.risk.margins.moves import SMALLEST_MOVE, daily_moves, hidden, training_origins
from drnflow.risk.margins.return_model import split_moves
from drnflow.risk.margins.running import borrowing_means
from drnflow.risk.margins.shapes import thinned

LEVEL_HALF_LIFE = 60
MOST_EXAMPLES = 30_000


@dataclass(frozen=True, eq=False)
class StockDays:
    """Rows and columns of a Panel, in pairs, and in order of day."""

    days: Integers
    stocks: Integers

    def take(self, values: Floats) -> Floats:
        """From (days, tickers), or from (days,) where all stocks share a value."""
        return values[self.days] if values.ndim == 1 else values[self.days, self.stocks]


@once_a_window
def training_days(past: Panel) -> StockDays:
    """An even sample of the past. All horizons share it, so some outcomes are still to come."""
    origins = training_origins(past)
    rows, stocks = np.nonzero(past.listed[origins] & ~hidden(past, origins))
    chosen = thinned(len(rows), MOST_EXAMPLES)
    return StockDays(origins[rows[chosen]], stocks[chosen])


@once_a_window
def forecast_days(panel: Panel, origins: tuple[int, ...]) -> StockDays:
    """Every stock that is listed at each origin."""
    days = np.array(origins)
    rows, stocks = np.nonzero(panel.listed[days])
    return StockDays(days[rows], stocks)


@dataclass(frozen=True)
class Sizes:
    """(days, tickers) in float32, with zero for a missing move."""

    moves: Floats
    own: Floats  # each move less beta times the market's
    present: Floats  # 1 where there is a move
    level: Floats  # the slow running mean of a stock's sizes, which is its unit
    usual_level: Floats  # (days,), the mean over the listed stocks

    def recent(self, values: Floats, half_life: float, days: StockDays) -> Floats:
        """The running means of `values`, in levels."""
        means = borrowing_means(values, self.present, half_life, days.days, days.stocks)
        return means / days.take(self.level)


@once_a_window
def stock_sizes(panel: Panel) -> Sizes:
    """What the models of volatility start from."""
    moves, own = daily_moves(panel), split_moves(panel).own
    present = ~np.isnan(moves)
    moves, own = (np.where(present, values.astype(np.float32), 0) for values in (moves, own))
    weights, days = present.astype(np.float32), np.arange(len(moves))
    level = borrowing_means(np.abs(moves), weights, LEVEL_HALF_LIFE, days, slice(None))
    level = np.maximum(level, SMALLEST_MOVE)
    usual = sample_means(np.where(panel.listed, level, np.nan))
    return Sizes(moves, own, weights, level, usual)
