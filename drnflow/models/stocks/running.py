"""Exponentially weighted sums and means down the days, for all columns at once."""

import numpy as np

from drnflow.distributions import Floats
from drnflow.distributions.grid import Flags

_BLOCK = 16  # days that one matrix product covers
_AGES = np.subtract.outer(np.arange(_BLOCK), np.arange(_BLOCK))
_BORROWED_DAYS = 5.0
_FADED = 1e-20  # keeps sums of zeros above the subnormal numbers, which are very slow


def running_sums(values: Floats, half_life: float) -> Floats:
    """Each row plus all earlier ones, which halve every `half_life` rows. No value may be NaN.

    >>> running_sums(np.array([4.0, 0.0, 1.0]), half_life=1)
    array([4., 2., 2.])
    """
    decay = 0.5 ** (1 / half_life)
    within = np.tril(decay ** np.abs(_AGES)).astype(values.dtype)
    rows = values.reshape(len(values), -1)
    sums = np.empty(rows.shape, rows.dtype)
    carried = np.zeros(rows.shape[1], rows.dtype)
    for first in range(0, len(rows), _BLOCK):
        block = rows[first : first + _BLOCK].copy()
        block[0] += carried
        days = len(block)
        np.matmul(within[:days, :days], block, out=sums[first : first + days])
        carried = decay * sums[first + days - 1] + _FADED
    return sums.reshape(values.shape)


def running_means(values: Floats, half_life: float) -> Floats:
    """The weighted mean of the values so far that are not NaN; NaN before the first.

    >>> running_means(np.array([np.nan, 4.0, 1.0]), half_life=1)
    array([nan,  4.,  2.])
    """
    present = ~np.isnan(values)
    sums = running_sums(np.where(present, values, 0), half_life)
    weights = running_sums(present.astype(values.dtype), half_life)
    return sums / np.where(weights > 1e6 * _FADED, weights, np.nan)


class BorrowingMeans:
    """Running means of (days, stocks) in which a stock with few days leans on the other stocks.

    Args:
        present: where a stock has a value. Every series that is averaged has the same gaps.
    """

    def __init__(self, present: Flags):
        self._present = present.astype(np.float32)
        self._counts = present.sum(axis=1, keepdims=True).astype(np.float32)
        self._shares: dict[float, tuple[Floats, Floats]] = {}

    def __call__(self, values: Floats, half_life: float) -> Floats:
        """`values` are float32, and zero where a stock has none."""
        own, borrowed = self._weights(half_life)
        totals = values.sum(axis=1, keepdims=True, dtype=np.float64).astype(np.float32)
        typical = running_sums(totals, half_life) / (running_sums(self._counts, half_life) + _FADED)
        means = running_sums(values, half_life)
        means *= own
        means += borrowed * typical
        return means

    def _weights(self, half_life: float) -> tuple[Floats, Floats]:
        if half_life not in self._shares:
            days = running_sums(self._present, half_life)
            most = running_sums(np.minimum(self._counts, 1), half_life) + 1e-6
            lent = _BORROWED_DAYS * (1 - days / most) ** 2
            own = 1 / (days + lent)
            self._shares[half_life] = own, lent * own
        return self._shares[half_life]
