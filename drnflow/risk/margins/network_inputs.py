"""The inputs of `drn_volatility`: running pmfs of the sizes of past returns.

A size is in units of its stock's volatility, so one network serves all stocks.
"""

from collections.abc import Mapping
from typing import Literal, NamedTuple

import numpy as np

from drnflow.distributions import Floats
from drnflow.risk.margins.running import running_sums
from drnflow.risk.margins.sample import FORGOTTEN, Sample

Size = Literal["abs_return", "downside", "abs_residual"]

# The bins' values are even in the square root, on which scale the pmfs are nearly bell-shaped.
BIN_VALUES = 5.0 * np.linspace(0, 1, 8) ** 2
PRIOR_DAYS = 0.5  # the weight of all stocks' pmf in a stock's own, which a new stock needs


class Input(NamedTuple):
    """The running pmf of one kind of size: of each stock's own, or of all ordinary stocks'."""

    size: Size
    half_life: float
    of_all_stocks: bool = False


# A fit stores each weight under its input's name.
INPUTS = {
    "abs_return_20": Input("abs_return", half_life=20),
    "downside_6": Input("downside", half_life=6),
    "abs_residual_3": Input("abs_residual", half_life=3),
    "all_abs_return_0.3": Input("abs_return", half_life=0.3, of_all_stocks=True),
    "all_downside_3": Input("downside", half_life=3, of_all_stocks=True),
    "all_abs_residual_0.5": Input("abs_residual", half_life=0.5, of_all_stocks=True),
    "all_abs_residual_4": Input("abs_residual", half_life=4, of_all_stocks=True),
}


def input_pmfs(sample: Sample) -> dict[str, Floats]:
    """Each of `INPUTS`, as (stock-days, bins)."""
    pmfs: dict[str, Floats] = {}
    for size in {each.size for each in INPUTS.values()}:
        alike = {name: each for name, each in INPUTS.items() if each.size == size}
        pmfs |= _running_pmfs(sample, size, alike)
    return {name: pmfs[name] for name in INPUTS}


def point_pmfs(sizes: Floats) -> Floats:
    """(...) -> (..., bins): each size, split between its two nearest bins. NaN has no mass."""
    return _shares(_places(sizes)[..., None], np.arange(len(BIN_VALUES), dtype=np.float32))


def normalised(counts: Floats) -> Floats:
    return counts / np.einsum("...b->...", counts)[..., None]  # `sum` is slow on short rows


def _running_pmfs(sample: Sample, size: Size, inputs: Mapping[str, Input]) -> dict[str, Floats]:
    """For `inputs` of one size. With the running sum S, and each normalised over the bins:

    of all stocks    S[the ordinary stocks' shares of each bin]
    of one stock     S[its own shares] + PRIOR_DAYS * that of all stocks
    """
    longest = max(each.half_life for each in inputs.values())
    first = max(sample.days[0] - int(FORGOTTEN * longest) - 1, 0)
    rows = slice(first, sample.days[-1] + 1)
    places, cells = _places(_sizes(sample, size, rows)), sample.cells_from(first)
    ordinary = sample.factors.ordinary[rows].astype(np.float32)

    # A bin at a time, since all bins of a large market would fill gigabytes.
    totals = []  # by bin, (rows,)
    own_sums: dict[str, list[Floats]] = {
        name: [] for name, each in inputs.items() if not each.of_all_stocks
    }
    for at in range(len(BIN_VALUES)):
        shares = _shares(places, at)
        totals.append(np.vecdot(shares, ordinary))
        for name, by_bin in own_sums.items():
            by_bin.append(running_sums(shares, inputs[name].half_life).take(cells))

    pmfs = {}
    for name, each in inputs.items():
        by_row = normalised(running_sums(np.column_stack(totals), each.half_life))
        pmfs[name] = by_row.take(sample.days - first, axis=0)
    for name, by_bin in own_sums.items():
        pmfs[name] = normalised(np.transpose(by_bin) + PRIOR_DAYS * pmfs[name])
    return pmfs


def _sizes(sample: Sample, size: Size, rows: slice) -> Floats:
    """(rows, tickers), in the volatility of the day before, which they have not yet raised."""
    factors = sample.factors
    if size == "downside":
        sizes = np.maximum(-factors.sign[rows] * factors.returns[rows], 0)
    else:
        sizes = np.abs((factors.returns if size == "abs_return" else factors.residuals)[rows])
    days_before = np.maximum(np.arange(rows.start, rows.stop) - 1, 0)
    return np.where(factors.present[rows], sizes / factors.volatility[days_before], np.nan)


def _places(sizes: Floats) -> Floats:
    """Where sizes lie among the bins, from 0 to 7. NaN lies outside them all, at -1."""
    roots = np.sqrt(np.minimum(sizes / float(BIN_VALUES[-1]), 1))
    return np.fmax(roots * (len(BIN_VALUES) - 1), -1)


def _shares(places: Floats, at: Floats | int) -> Floats:
    """The share of each size that falls to the bin `at`."""
    return (1 - np.abs(places - at)).clip(0, 1)
