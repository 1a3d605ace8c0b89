"""Equal mixtures of Student t distributions with 4 degrees of freedom."""

import math

import numpy as np

from drnflow.distributions.grid import Floats, Grid, sum_by_cell
from drnflow.distributions.quantile_functions import student_levels

_RUNGS = 6  # deviations on the lattice, for each doubling
_STEPS = 6  # means on the lattice, for each deviation or bin, whichever is the wider
_FAR = 100 * _STEPS  # steps beyond the grid, from where a component puts all its mass in an end bin
# Sharing between neighbours adds this much variance on average, so the lattice's t's are narrower.
_BLUR = (1 / _STEPS**2 + 2 * (math.log(2) / _RUNGS) ** 2) / 6


def student_mixture_pmfs(means: Floats, deviations: Floats, grid: Grid) -> Floats:
    """One mixture a row: (rows, components) twice -> (rows, bins). A NaN mean is no component.

    Each component is shared between the four nearest of a fixed lattice of means and deviations,
    whose pmfs serve all rows. So it costs four terms however many bins there are, and its cdf is
    right to 0.002 if it is at least a bin wide. The end bins also take the mass beyond the grid.

    >>> student_mixture_pmfs(np.array([[-1.0, 1.0]]), np.ones((1, 2)), Grid(-3, 3, 3)).round(2)
    array([[0.26, 0.48, 0.26]])
    """
    present = ~np.isnan(means)
    heights = _RUNGS * np.log2(deviations[present])
    below = np.floor(heights).astype(np.int16)
    order = below.argsort(kind="stable")
    rows, centres = np.nonzero(present)[0][order], means[present][order]
    heights, below = heights[order], below[order]
    pmfs = np.zeros((len(means), grid.bins))
    for rung in range(below[0], below[-1] + 2):
        near = slice(*below.searchsorted(np.array([rung - 1, rung + 1], np.int16)))
        if near.start == near.stop:
            continue
        deviation, shares = 2 ** (rung / _RUNGS), 1 - np.abs(heights[near] - rung)
        step = max(deviation, grid.width) / _STEPS
        places = np.clip(centres[near] / step, grid.lower // step - _FAR, grid.upper // step + _FAR)
        left = np.floor(places).astype(np.intp)
        nodes, onward = np.arange(left.min(), left.max() + 2), shares * (places - left)
        cells = left - nodes[0], rows[near], (len(nodes), len(means))
        weights = sum_by_cell(*cells, shares - onward)
        weights[1:] += sum_by_cell(*cells, onward)[:-1]
        used = weights.any(axis=1)
        pmfs += weights[used].T @ _student_pmfs(step * nodes[used], deviation, grid)
    return pmfs / present.sum(axis=1, keepdims=True)


def _student_pmfs(means: Floats, deviation: float, grid: Grid) -> Floats:
    scale = deviation * math.sqrt((1 - _BLUR) / 2)
    cdfs = student_levels(grid.edges / scale - means[:, None] / scale)
    cdfs[:, 0], cdfs[:, -1] = 0, 1
    return np.maximum(np.diff(cdfs), 0)
