"""Equal bins, and the piecewise-flat densities that pmfs on them stand for."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from drnflow.errors import InputError

Floats = NDArray[np.floating[Any]]
Integers = NDArray[np.integer[Any]]
Flags = NDArray[np.bool_]


@dataclass(frozen=True)
class Grid:
    """Equal bins, on which a pmf stands for a density that is flat within each bin.

    Args:
        lower, upper: the outer edges, in the samples' units.
        bins: the number of bins.

    >>> grid = Grid(0, 4, bins=2)
    >>> grid.centres
    array([1., 3.])
    >>> grid.quantiles(np.array([[0.2, 0.8]]), levels=[0.1, 0.6])
    array([[1., 3.]])
    """

    lower: float
    upper: float
    bins: int

    def __post_init__(self) -> None:
        if not (-np.inf < self.lower < self.upper < np.inf and self.bins >= 1):
            raise InputError(
                f"{self} needs finite bounds, lower below upper, and at least one bin."
            )

    @property
    def width(self) -> float:
        return (self.upper - self.lower) / self.bins

    @property
    def edges(self) -> Floats:
        return np.linspace(self.lower, self.upper, self.bins + 1)

    @property
    def centres(self) -> Floats:
        return self.edges[:-1] + self.width / 2

    def locate(self, values: ArrayLike) -> tuple[Integers, Floats]:
        """Each value's bin and the share of that bin below it. Outliers go to the nearer end."""
        position = np.clip((np.asarray(values) - self.lower) / self.width, 0, self.bins)
        index = np.minimum(position.astype(np.intp), self.bins - 1)
        return index, position - index

    def histograms(self, samples: Floats) -> Floats:
        """The share of each row's samples in each bin: (rows, samples) -> (rows, bins).

        NaN is no sample, and a sample beyond the grid counts in the end bin.
        """
        rows, columns = np.nonzero(~np.isnan(samples))
        index, _ = self.locate(samples[rows, columns])
        counts = sum_by_cell(rows, index, (len(samples), self.bins))
        return counts / counts.sum(axis=1, keepdims=True)

    def cdf(self, pmfs: Floats, values: ArrayLike) -> Floats:
        """Every pmf's cdf at the same values: (..., bins) -> (..., values)."""
        index, share = self.locate(values)
        return edge_cdfs(pmfs)[..., index] + share * pmfs[..., index]

    def rebin(self, pmfs: Floats, onto: "Grid") -> Floats:
        """The same distributions on another grid, whose end bins take what lies beyond it."""
        if onto == self:
            return pmfs
        edges = np.concatenate([[-np.inf], onto.edges[1:-1], [np.inf]])
        return np.maximum(np.diff(self.cdf(pmfs, edges)), 0)

    def quantiles(self, pmfs: Floats, levels: ArrayLike) -> Floats:
        """Every pmf's quantiles at the same levels, from 0 to 1: (rows, bins) -> (rows, levels)."""
        cdfs = edge_cdfs(pmfs)
        cdfs /= cdfs[:, -1:]
        wanted = np.maximum(levels, 1e-300)  # so that level 0 finds the first bin with mass
        index = (cdfs[:, None, 1:] >= wanted[:, None]).argmax(axis=-1)
        below = np.take_along_axis(cdfs, index, axis=1)
        above = np.take_along_axis(cdfs, index + 1, axis=1)
        return self.lower + self.width * (index + (wanted - below) / (above - below))

    def moments(self, pmfs: Floats) -> dict[str, Floats]:
        """Mean, variance, skewness and excess kurtosis of each piecewise-flat density."""
        middle = (self.lower + self.upper) / 2
        # The mean of x^n over a bin from a to b is (b^(n+1) - a^(n+1)) / (n + 1) / (b - a).
        powers = np.arange(1, 5) + 1
        edge_powers = (self.edges[:, None] - middle) ** powers
        bin_means = np.diff(edge_powers, axis=0) / powers / self.width
        # The first four moments about the middle of the grid, and then about the mean.
        first, second, third, fourth = np.moveaxis(pmfs @ bin_means, -1, 0)
        variance = second - first**2
        central_third = third - 3 * first * second + 2 * first**3
        central_fourth = fourth - 4 * first * third + 6 * first**2 * second - 3 * first**4
        return {
            "mean": middle + first,
            "variance": variance,
            "skewness": central_third / variance**1.5,
            "excess_kurtosis": central_fourth / variance**2 - 3,
        }


def edge_cdfs(pmfs: Floats) -> Floats:
    """The cdf at every bin edge: (..., bins) -> (..., bins + 1)."""
    cdfs = np.zeros((*pmfs.shape[:-1], pmfs.shape[-1] + 1))
    np.cumsum(pmfs, axis=-1, out=cdfs[..., 1:])
    return cdfs


def sum_by_cell(
    rows: Integers, columns: Integers, shape: tuple[int, int], weights: Floats | None = None
) -> Floats:
    """A table with the count, or the total weight, of the entries that fall in each cell."""
    totals = np.bincount(rows * shape[1] + columns, weights, minlength=shape[0] * shape[1])
    return totals.astype(np.float64, copy=False).reshape(shape)
