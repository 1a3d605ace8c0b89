"""What `pooled` knows of a stock's volatility. All are ratios, so all stocks and years compare."""

from collections.abc import Iterator

import numpy as np

from drnflow.distributions import Floats
from drnflow.features.panel import Panel, once_a_window
from drnflow.risk.margins.return_model import level_of
from drnflow.risk.margins.running import running_means, running_sums
from drnflow.risk.margins.seasons import Cycle, seasonal_means
from drnflow.risk.margins.stock_days import StockDays, facings, recent_sizes, split_moves

RESULTS_DAYS = Cycle(91, slip=1, repeats=8)  # a company keeps to its weekday


def volatility_features(panel: Panel, days: StockDays) -> dict[str, Floats]:
    """Each feature's values on `days`, by name. A number in a name is a half-life."""
    origins, rows = np.unique(days.days, return_inverse=True)
    cells = StockDays(rows, days.stocks)
    season = seasonal_means(_unusual_sizes(panel), RESULTS_DAYS, panel, origins, cells)
    return _recent(panel, days) | {"own_season": season}


@once_a_window
def _recent(panel: Panel, days: StockDays) -> dict[str, Floats]:
    of_markets = {name: days.take(values.astype(np.float32)) for name, values in _of_markets(panel)}
    return dict(_of_stocks(panel, days)) | of_markets


@once_a_window
def _unusual_sizes(panel: Panel) -> Floats:
    """(days, tickers): totals of how far a stock's own squared moves were above usual."""
    parts = split_moves(panel)
    squares = np.minimum(np.abs(parts.own) / parts.level, 6) ** 2
    days = running_sums(parts.present.astype(np.float32), 120) + 1e-9
    unusual = (squares / (running_sums(squares, 120) / days + 0.01) - 1) * parts.present
    return np.cumulative_sum(unusual, axis=0, include_initial=True)


def _of_stocks(panel: Panel, days: StockDays) -> Iterator[tuple[str, Floats]]:
    parts = split_moves(panel)
    level, absolute, own = days.take(parts.level), np.abs(parts.moves), np.abs(parts.own)
    yield "constant", np.ones_like(level)
    for half_life in (6, 20, 250):
        yield f"size_{half_life}", _log(recent_sizes(panel, absolute, half_life, days))
    for half_life in (1, 3, 20, 60):
        yield f"own_size_{half_life}", _log(recent_sizes(panel, own, half_life, days))
    facing = days.take(facings(panel))
    for half_life in (6, 20):
        means = days.running_sums(parts.moves, half_life) * (1 - 0.5 ** (1 / half_life))
        yield f"trend_{half_life}", _trend(facing * means / level, half_life)
    usual = parts.usual_level
    # Tripled to escape most of the ridge: a difference between stocks is measured well.
    yield "level_beside_others", 3 * np.log(level / days.take(usual)).clip(-1, 1)
    yield "years_beside_level", days.take(np.log(running_means(usual, 2000) / usual))
    yield "beta", np.clip(facing * days.take(parts.beta) - 1, -2, 2)


def _of_markets(panel: Panel) -> Iterator[tuple[str, Floats]]:
    parts = split_moves(panel)
    level = parts.market_level
    yield "market_size_6", _log(running_means(np.abs(parts.market), 6) / level)
    yield "market_trend_5", _trend(running_means(parts.market, 5) / level, 5)
    for half_life in (2.0, 5.0):
        yield f"market_falls_{half_life:g}", _falls(parts.market, half_life, level)
    level = level_of(parts.typical)
    for half_life in (0.5, 2, 8):
        yield f"typical_size_{half_life}", _log(running_means(parts.typical, half_life) / level)
    for market, moves in zip(panel.markets[1:], panel.market_returns.T[1:], strict=True):
        level = level_of(moves)
        yield f"{market}_size_1", _log(running_means(np.abs(moves), 1) / level)
        yield f"{market}_falls_2", _falls(moves, 2, level)


def _log(ratios: Floats) -> Floats:
    return np.log(ratios + 0.1)  # a few still days do not mean that nothing will move


def _falls(moves: Floats, half_life: float, level: Floats) -> Floats:
    return np.log(2 * running_means(np.maximum(-moves, 0), half_life) / level + 0.3)


def _trend(ratios: Floats, half_life: float) -> Floats:
    return np.tanh(ratios * half_life**0.5 / 2)
