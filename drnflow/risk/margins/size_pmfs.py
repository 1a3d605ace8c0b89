"""What `drn_volatility` sees: running pmfs of the sizes of moves, each in its stock's level."""

from dataclasses import dataclass

import numpy as np

from drnflow.distributions import Floats, Integers
from drnflow.features.panel import Panel, once_a_window
from drnflow.risk.margins.running import FORGOTTEN, running_sums
from drnflow.risk.margins.stock_days import StockDays, facings, recent_sizes, split_moves

BINS = 8
LARGEST_SIZE = 5.0
# Even steps in the root of the size, on which scale the pmfs are nearly bell-shaped.
SIZES = LARGEST_SIZE * np.linspace(0, 1, BINS) ** 2

# Each input is a kind of move, and the half-life of its running pmf.
OF_THE_STOCK: tuple[tuple[str, float], ...] = (("size", 20), ("falls", 6), ("own_size", 3))
OF_ALL_STOCKS = (("size", 0.3), ("own_size", 0.5), ("own_size", 4), ("falls", 3))
INPUTS = (
    *(f"{kind}_{half_life}" for kind, half_life in OF_THE_STOCK),
    *(f"all_{kind}_{half_life}" for kind, half_life in OF_ALL_STOCKS),
    "year_beside_level",
    "others_beside_level",
)
_BORROWED_DAYS = 0.5
_STOCKS_AT_ONCE = 64  # bounds the memory


def size_shares(sizes: Floats) -> Floats:
    """Share each size between the two nearest of `SIZES`: (n, m) -> (n, BINS, m). NaN has none."""
    places = np.fmax(np.sqrt(np.minimum(sizes / LARGEST_SIZE, 1)) * (BINS - 1), -1)
    shares = places[:, None] - np.arange(BINS, dtype=np.float32)[:, None]
    np.subtract(1, np.abs(shares, out=shares), out=shares)
    return np.maximum(shares, 0, out=shares)


@dataclass(frozen=True)
class SizePmfs:
    """The inputs on some stock-days, which are put together a few at a time to save memory."""

    of_the_stock: Floats  # (inputs, stock-days, bins)
    of_all_stocks: Floats  # (inputs, days, bins)
    days: Integers  # each stock-day's place among those days
    points: Floats  # (2, stock-days), the sizes that the last two inputs place

    def take(self, rows: Integers) -> Floats:
        """(rows, inputs, bins), in the order of `INPUTS`."""
        own, shared = self.of_the_stock.take(rows, 1), self.of_all_stocks.take(self.days[rows], 1)
        points = size_shares(self.points.take(rows, 1)).transpose(0, 2, 1)
        return np.concatenate([own, shared, points]).transpose(1, 0, 2)


@once_a_window
def size_pmfs(panel: Panel, days: StockDays) -> SizePmfs:
    parts = split_moves(panel)
    longest = max(half_life for _, half_life in OF_THE_STOCK + OF_ALL_STOCKS)
    rows = np.arange(max(days.days[0] - int(FORGOTTEN * longest), 0), days.days[-1] + 1)
    at, blocks = days.days - rows[0], days.stocks // _STOCKS_AT_ONCE
    totals = {kind: np.zeros((len(rows), BINS)) for kind, _ in OF_THE_STOCK}
    own = np.empty((len(OF_THE_STOCK), len(at), BINS), np.float32)
    for block, first in enumerate(range(0, len(panel.tickers), _STOCKS_AT_ONCE)):
        stocks, inside = slice(first, first + _STOCKS_AT_ONCE), np.flatnonzero(blocks == block)
        # A move is measured in the level of the day before, which it has not yet raised.
        levels = parts.level[np.maximum(rows - 1, 0), stocks]
        units = np.where(parts.present[rows, stocks], levels, np.nan)
        moves = parts.moves[rows, stocks] * facings(panel)[rows, stocks] / units
        sizes = {
            "size": np.abs(moves),
            "falls": np.maximum(-moves, 0),
            "own_size": np.abs(parts.own[rows, stocks]) / units,
        }
        ordinary = parts.ordinary[rows, stocks].astype(np.float32)
        for sums, (kind, half_life) in zip(own, OF_THE_STOCK, strict=True):
            shares = size_shares(sizes[kind])
            totals[kind] += np.matvec(shares, ordinary)
            sums[inside] = running_sums(shares, half_life)[
                at[inside], :, days.stocks[inside] - first
            ]

    def of_all(kind: str, half_life: float) -> Floats:
        return _normalised(running_sums(totals[kind], half_life) + 1e-12).astype(np.float32)

    for sums, source in zip(own, OF_THE_STOCK, strict=True):
        sums[:] = _normalised(sums + _BORROWED_DAYS * of_all(*source)[at])
    year = recent_sizes(panel, np.abs(parts.moves), 250, days)
    others = np.clip(days.take(parts.usual_level) / days.take(parts.level), 0.3, 3)
    shared = np.array([of_all(*source) for source in OF_ALL_STOCKS])
    return SizePmfs(own, shared, at, np.array([year, others], np.float32))


def _normalised(sums: Floats) -> Floats:
    return sums / np.einsum("db->d", sums)[:, None]
