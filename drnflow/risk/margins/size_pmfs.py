"""What `drn_volatility` sees: running pmfs of the sizes of moves, each in its stock's level."""

import numpy as np

from drnflow.distributions import Floats
from drnflow.features.panel import Panel, once_a_window
from drnflow.risk.margins.running import FORGOTTEN, running_sums
from drnflow.risk.margins.stock_days import StockDays, facings, recent_sizes, split_moves

BINS = 8
LARGEST_SIZE = 5.0
# Even steps in the root of the size, on which scale the pmfs are nearly bell-shaped.
SIZES = LARGEST_SIZE * np.linspace(0, 1, BINS) ** 2

# Each input is a kind of move, and the half-life of its running pmf.
OF_THE_STOCK: tuple[tuple[str, float], ...] = (("size", 20), ("falls", 6), ("own_size", 3))
OF_ALL_STOCKS = (("own_size", 0.5), ("own_size", 4), ("falls", 3))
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
    places = np.sqrt(np.minimum(sizes / LARGEST_SIZE, 1)) * (BINS - 1)
    shares = np.nan_to_num(places, nan=-1)[:, None] - np.arange(BINS, dtype=np.float32)[:, None]
    np.subtract(1, np.abs(shares, out=shares), out=shares)
    return np.maximum(shares, 0, out=shares)


@once_a_window
def size_pmfs(panel: Panel, days: StockDays) -> Floats:
    """(days, inputs, bins), in the order of `INPUTS`."""
    sizes = split_moves(panel)
    longest = max(half_life for _, half_life in OF_THE_STOCK + OF_ALL_STOCKS)
    rows = np.arange(max(days.days[0] - int(FORGOTTEN * longest), 0), days.days[-1] + 1)
    moves, at = sizes.moves[rows], days.days - rows[0]
    # A move is measured in the level of the day before, which it has not yet raised.
    units = np.where(sizes.present[rows], sizes.level[np.maximum(rows - 1, 0)], np.nan)
    kinds = {
        "size": np.abs(moves),
        "falls": np.maximum(-moves * facings(panel)[rows], 0),
        "own_size": np.abs(sizes.own[rows]),
    }
    totals = {kind: np.zeros((len(rows), BINS)) for kind in kinds}
    pmfs = np.empty((len(at), len(INPUTS), BINS), np.float32)
    for first in range(0, moves.shape[1], _STOCKS_AT_ONCE):
        block = slice(first, first + _STOCKS_AT_ONCE)
        inside = np.flatnonzero(days.stocks // _STOCKS_AT_ONCE == first // _STOCKS_AT_ONCE)
        shares = {kind: size_shares(kinds[kind][:, block] / units[:, block]) for kind in kinds}
        for kind in kinds:
            totals[kind] += np.matvec(shares[kind], sizes.ordinary[rows, block].astype(np.float32))
        for number, (kind, half_life) in enumerate(OF_THE_STOCK):
            sums = running_sums(shares[kind], half_life)
            pmfs[inside, number] = sums[at[inside], :, days.stocks[inside] - first]

    def of_all(kind: str, half_life: float) -> Floats:
        sums = running_sums(totals[kind], half_life) + 1e-12
        return (sums / sums.sum(axis=1, keepdims=True)).astype(np.float32)[at]

    for number, source in enumerate(OF_THE_STOCK):
        pmfs[:, number] += _BORROWED_DAYS * of_all(*source)
    for number, source in enumerate(OF_ALL_STOCKS, start=len(OF_THE_STOCK)):
        pmfs[:, number] = of_all(*source)
    year = recent_sizes(panel, np.abs(sizes.moves), 250, days)
    others = np.clip(days.take(sizes.usual_level) / days.take(sizes.level), 0.3, 3)
    pmfs[:, -2:] = size_shares(np.array([year, others], np.float32)).transpose(2, 0, 1)
    pmfs /= np.einsum("dib->di", pmfs)[..., None]
    return pmfs
