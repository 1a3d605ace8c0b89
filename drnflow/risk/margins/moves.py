"""Each stock's daily moves, as every per-stock model reads them."""

import numpy as np

from drnflow.data.markets import LONGEST_GAP
from drnflow.distributions import Floats, Integers
from drnflow.distributions.grid import Flags
from drnflow.features.panel import Panel, once_a_window
from drnflow.features.returns import latest_rows

LARGEST_MOVE = 0.25  # so that one day does not set a stock's volatility for months
SMALLEST_MOVE = 1e-4
AFTER_A_JUMP = 0.05  # a day's standard deviation while a suspect jump is hidden


@once_a_window
def daily_moves(panel: Panel) -> Floats:
    """(days, tickers): one-day log returns, and on the day after a gap the move across it.

    A move across missing days is scaled to one day. One across a hidden jump counts in full.
    """
    moves = panel.raw_returns.copy()
    priced = ~np.isnan(panel.prices) & ~np.isnan(moves).all(axis=1, keepdims=True)
    days, stocks = np.nonzero(priced[1:] & ~priced[:-1])
    before, days = latest_rows(priced)[days, stocks], days + 1
    near = (before >= 0) & (days - before <= LONGEST_GAP + 1)
    before, days, stocks = before[near], days[near], stocks[near]
    shown = np.cumsum(~hidden(panel), axis=0, dtype=np.int32)
    change = np.log(panel.prices[days, stocks] / panel.prices[before, stocks])
    moves[days, stocks] = change / np.sqrt(shown[days, stocks] - shown[before, stocks])
    return np.clip(moves, -LARGEST_MOVE, LARGEST_MOVE, out=moves)


def hidden(panel: Panel, rows: Integers | slice = slice(None)) -> Flags:
    """Where a stock's close is held back as a suspect jump."""
    return panel.listed[rows] & np.isnan(panel.prices[rows])


def training_origins(past: Panel) -> Integers:
    """Every row whose outcome is known, but for the first few, when the averages had just begun."""
    origins = np.flatnonzero(past.usable[: -past.horizon] & past.usable[past.horizon :])
    return origins[min(len(origins) // 10, 30) :]


def training_outcomes(past: Panel, origins: Integers) -> Floats:
    """`past.outcomes`, with the jumps that were hidden on the day put back where they proved real.

    Forecasts are scored on those jumps, and one of them can double a day's dispersion.
    """
    outcomes, ends = past.outcomes(origins), origins + past.horizon
    rows, stocks = np.nonzero(hidden(past, ends))
    later = np.minimum(ends[rows, None] + np.arange(1, LONGEST_GAP + 1), len(past.dates) - 1)
    closes = past.prices[later, stocks[:, None]]
    shown = closes[np.arange(len(rows)), np.isnan(closes).argmin(axis=1)]
    outcomes[rows, stocks] = np.log(shown / past.prices[origins[rows], stocks])
    return outcomes


def days_ahead(horizon: int) -> Integers:
    """The days of a horizon, counted from 1. An even spread of them stands for a long one."""
    return np.linspace(horizon, 1, min(horizon, 21)).round().astype(np.intp)[::-1]
