"""Keeping a backtest small: its stocks' quantiles to three digits, as a median and a width each.

The stocks of one forecast have much the same shape, so it is stored once, with each stock's small
departures from it. What the daily job issues, and what users' own models give, is stored in full.

For stock i and level p, a quantile is rebuilt as

    q[i, p] = median[i] + width[i] * (shape[p] + (departure[i, p] - 128) / 8192)
"""

from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from drnflow.distributions import Floats, Integers
from drnflow.distributions.grid import Flags
from drnflow.distributions.quantile_functions import LEVELS, QUANTILES

QUANTILE_BITS = 11
_PART_BITS = 12  # of a median or a width, so that their errors add little to a quantile's own
_SHAPE_STEP = 2.0**-13  # in widths
_NO_DEPARTURE = 128  # the stored value of a departure of zero
_MASS_STEP = 2.0**-24
_FIGURE_BITS = {
    **dict.fromkeys(("mean", "variance", "skewness", "excess_kurtosis", *QUANTILES), 20),
    **dict.fromkeys(("log_likelihood", "crps", "cramer", "js_divergence", "pinball"), 26),
    "volatility": QUANTILE_BITS,
}
_LOW, _MEDIAN, _HIGH = (LEVELS.tolist().index(level) for level in (0.05, 0.5, 0.95))


def rounded(values: Floats, bits: int) -> Floats:
    """To `bits` binary places after the leading one. The zeros that follow take no disk.

    >>> rounded(np.array([0.1, -1000.1]), bits=10)
    array([ 9.99755859e-02, -1.00000000e+03])
    """
    # Bit rounding, to the nearest and a tie to the even: add half of the last place that is kept,
    # or just under half if that place is even, and clear the places after it.
    dropped = np.finfo(values.dtype).nmant - bits
    patterns = values.view(f"i{values.itemsize}")
    result = (patterns >> dropped) & 1
    result += patterns
    result += 2 ** (dropped - 1) - 1
    result &= -(2**dropped)
    return result.view(values.dtype)


def rounded_pmfs(pmfs: Floats) -> Floats:
    """Each mass moves by under 3e-8."""
    return np.rint(pmfs / _MASS_STEP) * _MASS_STEP


def rounded_figures(rows: pa.Table) -> pa.Table:
    """A table that follows from packed forecasts, less the digits that they make meaningless."""
    is_backtest = pc.equal(rows["kind"], "backtest").to_numpy()
    for place, field in enumerate(rows.schema):
        if field.name in _FIGURE_BITS:
            values = rows[place].to_numpy()
            values = np.where(is_backtest, rounded(values, _FIGURE_BITS[field.name]), values)
            rows = rows.set_column(place, field, pa.array(values, from_pandas=True))
    return rows


class Packed(NamedTuple):
    """Each field is a column of `stock_forecasts`."""

    medians: Floats
    widths: Floats  # of the 90% band
    shape: Floats  # nine for each forecast: its stocks' mean quantiles about the median, in widths
    departures: Integers  # nine for each stock, in steps


def pack(listed: Flags, quantiles: Floats) -> Packed | None:
    """From quantiles (origins, tickers, 9). None if a shape is too far from the others'."""
    medians = quantiles[..., _MEDIAN]
    widths = quantiles[..., _HIGH] - quantiles[..., _LOW]
    shapes = (quantiles - medians[..., None]) / widths[..., None]
    shapes[~listed] = 0
    mean_shape = shapes.sum(axis=1) / listed.sum(axis=1, keepdims=True, dtype=np.float32)
    shapes -= mean_shape[:, None]
    shapes[~listed] = 0
    steps = np.rint(shapes / _SHAPE_STEP + _NO_DEPARTURE)
    if np.abs(steps).max() > np.iinfo(np.int16).max:
        return None
    return Packed(
        medians=rounded(medians, _PART_BITS),
        widths=rounded(widths, _PART_BITS),
        shape=mean_shape,
        departures=steps.astype(np.int16),
    )


def unpack(packed: Packed, stocks: Integers) -> Floats:
    """(all stocks, 9), from flat arrays of forecasts that have this many `stocks` each."""
    steps = packed.departures.reshape(-1, len(LEVELS)) - np.float32(_NO_DEPARTURE)
    shapes = steps * _SHAPE_STEP
    shapes += packed.shape.reshape(-1, len(LEVELS)).repeat(stocks, axis=0)
    return rounded(packed.medians[:, None] + packed.widths[:, None] * shapes, QUANTILE_BITS)
