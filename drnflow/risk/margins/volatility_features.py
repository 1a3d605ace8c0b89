"""What `pooled` knows of a stock's volatility. All are ratios, so all stocks and years compare."""

from collections.abc import Iterator

import numpy as np

from drnflow.distributions import Floats
from drnflow.features.panel import Panel, once_a_window
from drnflow.risk.margins.dispersion import dispersion_seasons
from drnflow.risk.margins.moves import SMALLEST_MOVE
from drnflow.risk.margins.return_model import split_moves
from drnflow.risk.margins.running import borrowing_means, running_means
from drnflow.risk.margins.seasons import Cycle, seasonal_means
from drnflow.risk.margins.stock_days import LEVEL_HALF_LIFE, StockDays, stock_sizes

RESULTS_DAYS = Cycle(91, slip=1, repeats=8)  # a company keeps to its weekday


def volatility_features(panel: Panel, days: StockDays) -> dict[str, Floats]:
    """Each feature's values on `days`, by name. A number in a name is a half-life."""
    return _recent(panel, days) | dict(_seasons(panel, days))


@once_a_window
def _recent(panel: Panel, days: StockDays) -> dict[str, Floats]:
    of_markets = {name: days.take(values.astype(np.float32)) for name, values in _of_markets(panel)}
    return dict(_of_stocks(panel, days)) | of_markets


def _seasons(panel: Panel, days: StockDays) -> Iterator[tuple[str, Floats]]:
    origins, rows = np.unique(days.days, return_inverse=True)
    # Tripled to spread as widely as the other features.
    _, quarter, year = 3 * dispersion_seasons(panel, panel.horizon, tuple(origins)).T
    yield "all_quarter_season", quarter[rows]
    yield "all_year_season", year[rows]
    own = seasonal_means(_unusual_sizes(panel), RESULTS_DAYS, panel, origins)
    yield "own_season", own[rows, days.stocks]


@once_a_window
def _unusual_sizes(panel: Panel) -> Floats:
    """(days, tickers): how far each of a stock's own squared moves was above its usual one."""
    sizes = stock_sizes(panel)
    squares = np.minimum(np.abs(sizes.own) / sizes.level, 6) ** 2
    usual = borrowing_means(squares, sizes.present, 120, np.arange(len(squares)), slice(None))
    return (squares / (usual + 0.01) - 1) * sizes.present


def _of_stocks(panel: Panel, days: StockDays) -> Iterator[tuple[str, Floats]]:
    sizes = stock_sizes(panel)
    level, absolute, own = days.take(sizes.level), np.abs(sizes.moves), np.abs(sizes.own)
    yield "constant", np.ones_like(level)
    for half_life in (6, 20, 250):
        yield f"size_{half_life}", _log(sizes.recent(absolute, half_life, days))
    for half_life in (1, 3, 20, 60):
        yield f"own_size_{half_life}", _log(sizes.recent(own, half_life, days))
    for half_life in (6, 20):
        yield f"trend_{half_life}", _trend(sizes.recent(sizes.moves, half_life, days), half_life)
    usual = sizes.usual_level
    # Tripled to escape most of the ridge: a difference between stocks is measured well.
    yield "level_beside_others", 3 * np.log(level / days.take(usual))
    yield "years_beside_level", days.take(np.log(running_means(usual, 2000) / usual))
    yield "beta", np.clip(days.take(split_moves(panel).beta) - 1, -2, 2)


def _of_markets(panel: Panel) -> Iterator[tuple[str, Floats]]:
    parts = split_moves(panel)
    level = _level(parts.market)
    yield "market_size_6", _log(running_means(np.abs(parts.market), 6) / level)
    yield "market_trend_5", _trend(running_means(parts.market, 5) / level, 5)
    for half_life in (2.0, 5.0):
        yield f"market_falls_{half_life:g}", _falls(parts.market, half_life, level)
    level = _level(parts.typical)
    for half_life in (0.5, 2, 8):
        yield f"typical_size_{half_life}", _log(running_means(parts.typical, half_life) / level)
    for market, moves in zip(panel.markets[1:], panel.market_returns.T[1:], strict=True):
        level = _level(moves)
        yield f"{market}_size_1", _log(running_means(np.abs(moves), 1) / level)
        yield f"{market}_falls_2", _falls(moves, 2, level)


def _level(moves: Floats) -> Floats:
    return np.maximum(running_means(np.abs(moves), LEVEL_HALF_LIFE), SMALLEST_MOVE)


def _log(ratios: Floats) -> Floats:
    return np.log(ratios + 0.1)  # a few still days do not mean that nothing will move


def _falls(moves: Floats, half_life: float, level: Floats) -> Floats:
    return np.log(2 * running_means(np.maximum(-moves, 0), half_life) / level + 0.3)


def _trend(ratios: Floats, half_life: float) -> Floats:
    return np.tanh(ratios * half_life**0.5 / 2)
