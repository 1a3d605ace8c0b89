"""Each stock's daily moves, as every per-stock model reads them."""

import numpy as np

from drnflow.data.markets import LONGEST_GAP
from drnflow.distributions import Floats, Integers
from drnflow.distributions.grid import Flags
from drnflow.features.panel import Panel, once_a_window
from drnflow.features.returns import latest_rows

LARGEST_MOVE = 0.25  # so that one day does not set a stock's volatility for months
SMALLEST_MOVE = 1e-5  # well under a bill fund's
AFTER_A_JUMP = 0.05  # a day's standard deviation while a suspect jump is hidden


@once_a_window
def daily_moves(panel: Panel) -> Floats:
    """(days, tickers): one-day log returns, and on the day after a gap the move across it.

    A move across missing days is scaled to one day. One across a hidden jump counts in full.
    """
    moves = panel.raw_returns.astype(np.float32)
    priced = ~np.isnan(panel.prices) & ~np.isnan(moves).all(axis=1, keepdims=True)
    latest = latest_rows(priced)
    eves, stocks = np.nonzero(priced[1:] & ~priced[:-1] & (latest[:-1] >= 0))
    before, days = latest[eves, stocks], eves + 1
    shown = np.cumsum(~hidden(panel, slice(None)), axis=0, dtype=np.int32)
    change = np.log(panel.prices[days, stocks] / panel.prices[before, stocks])
    moves[days, stocks] = change / np.sqrt(shown[days, stocks] - shown[before, stocks])
    return np.clip(moves, -LARGEST_MOVE, LARGEST_MOVE, out=moves)


def hidden(panel: Panel, rows: Integers | slice) -> Flags:
    """Where a stock's close is held back as a suspect jump."""
    return panel.listed[rows] & np.isnan(panel.prices[rows])


def results_cells(panel: Panel) -> tuple[Integers, Integers]:
    """The rows and columns in which a close may have reacted to results."""
    assert panel.results is not None
    stocks, rows, timed = panel.results
    stocks, rows = np.append(stocks, stocks[~timed]), np.append(rows, rows[~timed] + 1)
    return rows[rows < len(panel.dates)], stocks[rows < len(panel.dates)]


def training_origins(past: Panel) -> Integers:
    """Every row whose outcome is known, but for the first few, when the averages had just begun."""
    origins = np.flatnonzero(past.usable[: -past.horizon] & past.usable[past.horizon :])
    return origins[min(len(origins) // 10, 30) :]


def training_outcomes(past: Panel, origins: Integers) -> Floats:
    """The horizon's returns, with jumps that were hidden on the day put back if they proved real.

    Forecasts are scored on those jumps, and one of them can double a day's dispersion.
    """
    ends = origins + past.horizon
    outcomes = np.log(past.prices[ends] / past.prices[origins], dtype=np.float32)
    rows, stocks = np.nonzero(hidden(past, ends))
    later = np.minimum(ends[rows, None] + np.arange(1, LONGEST_GAP + 1), len(past.dates) - 1)
    closes = past.prices[later, stocks[:, None]]
    shown = closes[np.arange(len(rows)), np.isnan(closes).argmin(axis=1)]
    outcomes[rows, stocks] = np.log(shown / past.prices[origins[rows], stocks])
    return outcomes


def days_ahead(horizon: int) -> Integers:
    """The days of a horizon, counted from 1. An even spread of them stands for a long one."""
    return np.linspace(horizon, 1, min(horizon, 21)).round().astype(np.intp)[::-1]
