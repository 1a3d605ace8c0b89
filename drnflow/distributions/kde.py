"""Gaussian kernel density estimates, integrated over bins."""

import math
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from drnflow.distributions.grid import Floats, Grid, sum_by_cell
from drnflow.distributions.sample_sets import SampleSets
from drnflow.errors import InputError

Samples = ArrayLike | Sequence[Any]

_REACH = 9.0  # bandwidths beyond which a kernel's mass is under 1e-18
_NODE_SPACING = 0.5  # in bandwidths
_TAYLOR_ORDER = 8


def kde_pmfs(samples: Samples, grid: Grid, bandwidth: float) -> Floats:
    """A Gaussian kernel density estimate of each set of samples, as a pmf.

    Args:
        samples: an array (rows, samples), or a list of sets of any sizes. Either may have more
            axes before the samples, as in (rows, inputs, samples). NaN is no sample.
        grid: the bins. The end bins also take the mass beyond the grid.
        bandwidth: the kernel's standard deviation h, in the samples' units.

    Returns:
        (rows, bins), or (rows, inputs, bins). Bin j has the mean over samples x of
        Phi((edge[j+1] - x) / h) - Phi((edge[j] - x) / h), to within 1e-9. An empty set gives NaN.

    >>> kde_pmfs([[0.5], [0.1, 0.2, 0.9]], Grid(0, 1, bins=2), bandwidth=0.05).round(2)
    array([[0.5 , 0.5 ],
           [0.67, 0.33]])
    """
    return pmfs_of_sets(SampleSets.of(samples), grid, bandwidth)


def pmfs_of_sets(sets: SampleSets, grid: Grid, bandwidth: float) -> Floats:
    """`kde_pmfs`, for samples that have been read already.

    Each kernel is a Taylor series about the nearest node of a lattice, so the cost is that of a
    few histograms and matrix products instead of a normal cdf for every sample and edge.
    """
    if not (least := (grid.upper - grid.lower) / 20_000) <= bandwidth < np.inf:
        raise InputError(
            f"The bandwidth is {bandwidth}; give one above {least:g}, which is 1/20,000 of the "
            "grid's span."
        )
    span = (grid.upper - grid.lower) / bandwidth + 2 * _REACH
    position = np.clip((sets.values - grid.lower) / bandwidth + _REACH, 0, span)
    node = np.rint(position / _NODE_SPACING).astype(np.intp)
    offset = position - node * _NODE_SPACING

    totals = np.zeros((sets.size, grid.bins))
    power = np.ones_like(offset)
    for term in _bin_mass_series(grid, bandwidth, round(span / _NODE_SPACING) + 1):
        totals += sum_by_cell(sets.sets, node, (sets.size, len(term)), power) @ term
        power *= offset
    np.maximum(totals, 0, out=totals)
    with np.errstate(invalid="ignore"):
        return (totals / totals.sum(axis=1, keepdims=True)).reshape(*sets.shape, grid.bins)


@lru_cache(maxsize=8)  # a run scores every quarter on the same few grids
def _bin_mass_series(grid: Grid, bandwidth: float, nodes: int) -> list[Floats]:
    """Taylor coefficients in u of each bin's mass, for a unit kernel u beyond each node.

    Each is (nodes, bins). Phi(z - u) = Phi(z) - phi(z) sum He[n-1](z) u^n / n!.
    """
    edges = (grid.edges[1:-1] - grid.lower) / bandwidth + _REACH
    distances = edges - np.arange(nodes)[:, None] * _NODE_SPACING
    near = np.abs(distances) <= _REACH
    tails = np.zeros_like(distances)
    # There are few, and importing SciPy's would add a fifteenth to a daily run.
    tails[near] = [math.erfc(abs(z) / math.sqrt(2)) / 2 for z in distances[near].tolist()]
    # The step and the tails are differenced apart, so that small masses keep their digits.
    above = distances > 0
    steps = np.diff(above.astype(np.float64), prepend=0, append=1)
    series: list[Floats] = [steps + np.diff(np.where(above, -tails, tails), prepend=0, append=0)]
    previous = np.zeros_like(distances)
    hermite = np.where(near, np.exp(-(distances**2) / 2) / math.sqrt(2 * math.pi), 0)
    for order in range(1, _TAYLOR_ORDER + 1):
        series.append(-np.diff(hermite, prepend=0, append=0) / math.factorial(order))
        previous, hermite = hermite, distances * hermite - (order - 1) * previous
    return series
