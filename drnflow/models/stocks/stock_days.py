"""The examples of a model that learns from all stocks at once: one stock on one day."""

from dataclasses import dataclass

import numpy as np

from drnflow.distributions import Floats, Integers
from drnflow.features.history import History, once_a_window
from drnflow.models.stocks.moves import SMALLEST_MOVE, daily_moves, hidden, training_origins
from drnflow.models.stocks.return_model import split_moves
from drnflow.models.stocks.running import BorrowingMeans
from drnflow.models.stocks.shapes import thinned

LEVEL_HALF_LIFE = 60
MOST_EXAMPLES = 50_000


@dataclass(frozen=True, eq=False)
class StockDays:
    """Rows and columns of a History, in pairs, and in order of day."""

    days: Integers
    stocks: Integers

    def take(self, values: Floats) -> Floats:
        """From (days, tickers), or from (days,) where all stocks share a value."""
        return values[self.days] if values.ndim == 1 else values[self.days, self.stocks]


@once_a_window
def training_days(past: History) -> StockDays:
    """An even sample of the past. All horizons share it, so some outcomes are still to come."""
    origins = training_origins(past)
    rows, stocks = np.nonzero(past.listed[origins] & ~hidden(past, origins))
    chosen = thinned(len(rows), MOST_EXAMPLES)
    return StockDays(origins[rows[chosen]], stocks[chosen])


@once_a_window
def forecast_days(history: History, origins: tuple[int, ...]) -> StockDays:
    """Every stock that is listed at each origin."""
    days = np.array(origins)
    rows, stocks = np.nonzero(history.listed[days])
    return StockDays(days[rows], stocks)


@dataclass(frozen=True)
class Sizes:
    """(days, tickers) in float32, with zero for a missing move."""

    moves: Floats
    own: Floats  # the size of each move less beta times the market's
    means: BorrowingMeans
    level: Floats  # the slow running mean of a stock's sizes, which is its unit


@once_a_window
def stock_sizes(history: History) -> Sizes:
    """What the models of volatility start from."""
    moves, own = daily_moves(history), split_moves(history).own
    present = ~np.isnan(moves)
    moves, own = (np.where(present, values, 0).astype(np.float32) for values in (moves, own))
    means = BorrowingMeans(present)
    level = np.maximum(means(np.abs(moves), LEVEL_HALF_LIFE), SMALLEST_MOVE)
    return Sizes(moves, np.abs(own), means, level)
