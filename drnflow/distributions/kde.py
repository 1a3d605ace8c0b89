"""Gaussian kernel density estimates, integrated over bins."""

import math
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from drnflow.distributions.grid import Floats, Grid, sum_by_cell
from drnflow.distributions.samples import SampleSets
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
    least = (grid.upper - grid.lower) / 20_000
    if not least <= bandwidth < np.inf:
        raise InputError(
            f"The bandwidth is {bandwidth}; give one above {least:g}, which is 1/20,000 of the "
            "grid's span."
        )
    # From here on, lengths are in bandwidths, from a point _REACH below the grid.
    span = (grid.upper - grid.lower) / bandwidth + 2 * _REACH
    position = np.clip((sets.values - grid.lower) / bandwidth + _REACH, 0, span)
    node = np.rint(position / _NODE_SPACING).astype(np.intp)
    offset = position - node * _NODE_SPACING
    nodes = round(span / _NODE_SPACING) + 1

    # Term n of the series needs only the sum of offset^n over each set's samples at each node.
    totals = np.zeros((sets.size, grid.bins))
    offset_power = np.ones_like(offset)
    for coefficients in _bin_mass_series(grid, bandwidth, nodes):
        by_node = sum_by_cell(sets.sets, node, (sets.size, nodes), weights=offset_power)
        totals += by_node @ coefficients
        offset_power *= offset
    np.maximum(totals, 0, out=totals)
    with np.errstate(invalid="ignore"):  # an empty set gives NaN
        pmfs = totals / totals.sum(axis=1, keepdims=True)
    return pmfs.reshape(*sets.shape, grid.bins)


@lru_cache(maxsize=8)  # a run scores every quarter on the same few grids
def _bin_mass_series(grid: Grid, bandwidth: float, nodes: int) -> list[Floats]:
    """Taylor coefficients in u of each bin's mass, for a unit kernel u beyond each node.

    Each is (nodes, bins). With He the probabilists' Hermite polynomials, the kernel's cdf at an
    edge z beyond the node is

        Phi(z - u) = Phi(z) - phi(z) * sum over n >= 1 of He[n-1](z) u^n / n!.
    """
    from scipy.special import eval_hermitenorm, ndtr

    edges = (grid.edges[1:-1] - grid.lower) / bandwidth + _REACH
    z = edges - np.arange(nodes)[:, None] * _NODE_SPACING
    near = np.abs(z) <= _REACH

    # Phi is a step plus a tail. They are differenced apart, so that small masses keep their digits.
    steps = (z > 0).astype(np.float64)
    tails = np.where(near, ndtr(-np.abs(z)), 0)
    signed_tails = np.where(z > 0, -tails, tails)
    series: list[Floats] = [
        np.diff(steps, prepend=0, append=1) + np.diff(signed_tails, prepend=0, append=0)
    ]
    density = np.exp(-(z[near] ** 2) / 2) / math.sqrt(2 * math.pi)
    at_edges = np.zeros_like(z)
    for order in range(1, _TAYLOR_ORDER + 1):
        at_edges[near] = density * eval_hermitenorm(order - 1, z[near])
        series.append(-np.diff(at_edges, prepend=0, append=0) / math.factorial(order))
    return series
