"""Exponentially weighted sums and means down the days, for all columns at once."""

from functools import lru_cache

import numpy as np

from drnflow.distributions import Floats

FORGOTTEN = 22  # half-lives after which a day counts for no more than rounding does in float32
_BLOCK = 16  # days that one matrix product covers
_AGES = np.abs(np.subtract.outer(np.arange(_BLOCK), np.arange(_BLOCK)))
_FADED = 1e-20  # keeps sums of zeros above the subnormal numbers, which are very slow


def running_sums(values: Floats, half_life: float) -> Floats:
    """Each row plus all earlier ones, which halve every `half_life` rows. No value may be NaN.

    A matrix product sums each block of rows, once the blocks before are added to its first row.
    SciPy's `lfilter` is slower up to hundreds of stocks, and takes half a second to import.

    >>> running_sums(np.array([4.0, 0.0, 1.0]), half_life=1)
    array([4., 2., 2.])
    """
    weights = _block_weights(half_life, values.dtype)
    padded = np.zeros((len(values) + -len(values) % _BLOCK, *values.shape[1:]), values.dtype)
    padded[: len(values)] = values
    blocks = padded.reshape(-1, _BLOCK, values[0].size)
    if len(blocks) > 1:
        ends = running_sums(weights[-1] @ blocks[:-1], half_life / _BLOCK)
        blocks[1:, 0] += weights[1, 0] * ends + _FADED
    return (weights @ blocks).reshape(-1, *values.shape[1:])[: len(values)]


@lru_cache(maxsize=256)
def _block_weights(half_life: float, dtype: np.dtype) -> Floats:
    weights = np.tril(0.5 ** (_AGES / half_life))
    return np.where(weights > 1e-15, weights, 0).astype(dtype)


def running_means(values: Floats, half_life: float) -> Floats:
    """The weighted mean of the values that are not NaN; NaN before the first, and long after.

    >>> running_means(np.array([np.nan, 4.0, 1.0]), half_life=1)
    array([nan,  4.,  2.])
    """
    present = ~np.isnan(values)
    sums = running_sums(np.where(present, values, 0), half_life)
    weights = running_sums(present.astype(values.dtype), half_life)
    return sums / np.where(weights > 1e6 * _FADED, weights, np.nan)
