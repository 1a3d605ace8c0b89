"""Sets of samples, in which NaN is no sample: their statistics, and reading them from a caller.

Each statistic takes an array with the samples on its last axis, and gives one value a set.
"""

import math
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from drnflow.distributions.grid import Floats, Integers
from drnflow.errors import InputError


def sample_counts(samples: Floats) -> Integers:
    return np.count_nonzero(~np.isnan(samples), axis=-1)


def sample_means(samples: Floats) -> Floats:
    """NaN for a row without samples, and no warning about it."""
    with np.errstate(invalid="ignore"):
        return np.nansum(samples, axis=-1) / sample_counts(samples)


def dispersions(samples: Floats) -> Floats:
    """The standard deviation of each row, with n as the divisor."""
    return np.sqrt(sample_means((samples - sample_means(samples)[..., None]) ** 2))


def breadths(samples: Floats) -> Floats:
    """The share of each row's samples above zero."""
    return sample_means(np.heaviside(samples, 0))


def sample_moments(samples: Floats) -> dict[str, Floats]:
    """The moments that `Grid.moments` gives for pmfs."""
    mean, deviation = sample_means(samples), dispersions(samples)
    with np.errstate(invalid="ignore", divide="ignore"):
        standard = (samples - mean[:, None]) / deviation[:, None]
    squared = standard * standard
    return {
        "mean": mean,
        "variance": deviation**2,
        "skewness": sample_means(squared * standard),
        "excess_kurtosis": sample_means(squared * squared) - 3,
    }


def sample_quantiles(samples: Floats, levels: ArrayLike) -> Floats:
    """`np.nanquantile` by row, without its loop over rows: (rows, samples) -> (rows, levels)."""
    ordered = np.sort(samples, axis=1)
    last = np.maximum(sample_counts(samples)[:, None] - 1, 0)  # NaN is sorted after it
    position = last * np.asarray(levels)
    below = np.take_along_axis(ordered, np.floor(position).astype(np.intp), axis=1)
    above = np.take_along_axis(ordered, np.ceil(position).astype(np.intp), axis=1)
    return below + (position % 1) * (above - below)


def as_floats(values: Any) -> NDArray[np.float64]:
    """`np.asarray` in float64, also for tensors. A masked value becomes NaN."""
    if hasattr(values, "detach"):  # a tensor, which may require gradients or be on a GPU
        return values.detach().cpu().double().numpy()
    if np.ma.isMaskedArray(values):
        return np.ma.filled(values.astype(np.float64), np.nan)
    if isinstance(values, list | tuple) and values and not np.isscalar(values[0]):
        return np.array([as_floats(part) for part in values])
    array = np.asarray(values)
    if hasattr(values, "toarray") or np.iscomplexobj(array):
        raise TypeError("sparse or complex data is not supported")
    return array.astype(np.float64, copy=False)


class SampleSets(NamedTuple):
    """An array of `shape` whose elements are sets of any sizes, kept as one list of samples.

    Sample i is `values[i]`, and belongs to element `sets[i]` of the flattened array.
    """

    shape: tuple[int, ...]
    sets: Integers
    values: Floats

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @classmethod
    def of(cls, samples: Any) -> Self:
        """From an array with the samples on its last axis, or nested lists. NaN is no sample."""
        try:
            found = cls._gather(samples)
        except (TypeError, ValueError) as error:
            raise InputError(
                f"The samples are not sets of numbers ({error}); give a list of arrays, "
                "or one array with a row for each set."
            ) from error
        if not found.shape:
            raise InputError("The samples are one flat list; give a list of sets, as [samples].")
        return found

    @classmethod
    def _gather(cls, samples: Any) -> Self:
        try:
            table = as_floats(samples)
        except ValueError:  # sets of unequal size, or text
            if isinstance(samples, str | bytes) or hasattr(samples, "columns"):
                raise
            return cls._join([cls._gather(part) for part in samples])
        if not table.ndim:
            raise ValueError(f"{samples!r} stands where a set should")
        table_of_sets = table.reshape(math.prod(table.shape[:-1]), table.shape[-1])
        present = ~np.isnan(table_of_sets)
        return cls(
            shape=table.shape[:-1], sets=np.nonzero(present)[0], values=table_of_sets[present]
        )

    @classmethod
    def _join(cls, parts: list[Self]) -> Self:
        if len({part.shape for part in parts}) != 1:
            raise ValueError("the rows hold different numbers of sets")
        sets = [part.sets + row * part.size for row, part in enumerate(parts)]
        values = [part.values for part in parts]
        return cls((len(parts), *parts[0].shape), np.concatenate(sets), np.concatenate(values))
