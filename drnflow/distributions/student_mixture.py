"""Equal mixtures of many Student t distributions with 4 degrees of freedom, as pmfs.

A cdf for every component at every bin edge would be slow. Instead each component is shared between
the four nearest t's of a fixed lattice of means and standard deviations, whose pmfs serve every
mixture. So it costs four terms however many bins there are, and its cdf is right to 0.002 if it is
at least a bin wide.
"""

import math

import numpy as np

from drnflow.distributions.grid import Floats, Grid, Integers, sum_by_cell
from drnflow.distributions.quantile_functions import student_levels

# The lattice has so many deviations for each factor of two, and so many means in the length of a
# deviation, or of a bin if that is the wider.
_DEVIATIONS_PER_DOUBLING = 6
_MEANS_PER_DEVIATION = 6
_FAR = 100 * _MEANS_PER_DEVIATION  # means beyond the grid, from where all mass is in an end bin
# Sharing between neighbours adds this share of variance, so the lattice's t's are the narrower.
_BLUR = (1 / _MEANS_PER_DEVIATION**2 + 2 * (math.log(2) / _DEVIATIONS_PER_DOUBLING) ** 2) / 6


def student_mixture_pmfs(means: Floats, deviations: Floats, grid: Grid) -> Floats:
    """One mixture a row: (rows, components) twice -> (rows, bins). A NaN mean is no component.

    The end bins also take the mass beyond the grid.

    >>> student_mixture_pmfs(np.array([[-1.0, 1.0]]), np.ones((1, 2)), Grid(-3, 3, 3)).round(2)
    array([[0.26, 0.48, 0.26]])
    """
    present = ~np.isnan(means)
    # The lattice's deviations are the rungs of a ladder, and each component stands between two.
    heights = _DEVIATIONS_PER_DOUBLING * np.log2(deviations[present])
    rung_below = np.floor(heights).astype(np.int16)
    # In this order, the components that share a rung are side by side.
    order = rung_below.argsort(kind="stable")
    heights, rung_below = heights[order], rung_below[order]
    rows = np.nonzero(present)[0][order]
    centres = means[present][order]

    pmfs = np.zeros((len(means), grid.bins))
    for rung in np.arange(rung_below[0], rung_below[-1] + 2, dtype=np.int16):
        near = slice(rung_below.searchsorted(rung - 1), rung_below.searchsorted(rung + 1))
        if near.start < near.stop:
            pmfs += _masses_at_one_deviation(
                deviation=2 ** (int(rung) / _DEVIATIONS_PER_DOUBLING),
                means=centres[near],
                shares=1 - np.abs(heights[near] - rung),
                rows=rows[near],
                row_count=len(means),
                grid=grid,
            )
    return pmfs / present.sum(axis=1, keepdims=True)


def _masses_at_one_deviation(
    *, deviation: float, means: Floats, shares: Floats, rows: Integers, row_count: int, grid: Grid
) -> Floats:
    """Each row's sum of share * pmf over its components: (row_count, bins).

    `means`, `shares` and `rows` have one value a component.
    """
    # Each share is split between the lattice's two nearest means, which are multiples of `step`.
    step = max(deviation, grid.width) / _MEANS_PER_DEVIATION
    places = np.clip(means / step, grid.lower // step - _FAR, grid.upper // step + _FAR)
    left = np.floor(places).astype(np.intp)
    to_right = shares * (places - left)
    multiples = np.arange(left.min(), left.max() + 2)
    left_index = left - multiples[0]
    shape = len(multiples), row_count
    weights = sum_by_cell(left_index, rows, shape, weights=shares - to_right)
    weights += sum_by_cell(left_index + 1, rows, shape, weights=to_right)

    used = weights.any(axis=1)
    return weights[used].T @ _student_pmfs(step * multiples[used], deviation, grid)


def _student_pmfs(means: Floats, deviation: float, grid: Grid) -> Floats:
    """(means, bins). The variance of a t with 4 degrees of freedom is twice its squared scale."""
    scale = deviation * math.sqrt((1 - _BLUR) / 2)
    cdfs = student_levels(grid.edges / scale - means[:, None] / scale)
    cdfs[:, 0], cdfs[:, -1] = 0, 1
    return np.maximum(np.diff(cdfs), 0)
