"""Exponentially weighted sums and means down the days, for all columns at once."""

import numpy as np
import pandas as pd

from drnflow.distributions import Floats
from drnflow.distributions.grid import Flags

_BLOCK = 32  # days
_AGES = np.abs(np.subtract.outer(np.arange(_BLOCK), np.arange(_BLOCK)))
_TINY = 1e-20  # keeps a sum of zeros above the subnormal numbers, which are very slow


def running_sums(values: Floats | Flags, half_life: float) -> Floats:
    """S(t) = x(t) + 0.5 ** (1 / half_life) * S(t - 1), down the first axis. No x may be NaN.

    The days go a block at a time: the last sum so far and the next values, times a triangle of
    weights. pandas' `ewm` and a loop over single days give the same, several times more slowly.

    >>> running_sums(np.array([4.0, 0.0, 1.0]), half_life=1)
    array([4., 2., 2.])
    """
    sums = np.add(values, np.float32(_TINY), order="C")
    weights = np.tril(0.5 ** (_AGES / half_life)).astype(sums.dtype)
    for first in range(0, len(sums) - 1, _BLOCK - 1):
        block = sums[first : first + _BLOCK]
        block[:] = weights[: len(block), : len(block)] @ block
    return sums


def running_means(values: Floats, half_life: float) -> Floats:
    """The exponentially weighted mean of the values that are not NaN; NaN before the first.

    >>> running_means(np.array([np.nan, 4.0, 1.0]), half_life=1)
    array([nan,  4.,  2.])
    """
    means = pd.DataFrame(values, copy=False).ewm(halflife=half_life).mean()
    return means.to_numpy(values.dtype).reshape(values.shape)


def total_weights(days: int, half_life: float) -> Floats:
    """(days,): the running sum of ones, which is the weight of a series that lacks no day."""
    return np.cumsum(0.5 ** (np.arange(days) / half_life)).astype(np.float32)
