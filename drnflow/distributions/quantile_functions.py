"""Distributions that are given by nine quantiles, as each stock's forecast is.

The score of a level is the quantile at that level of a Student t with 4 degrees of freedom. Between
and beyond the nine, a distribution's quantile is taken to be linear in the score. So a t of any
centre and scale is kept exactly, and other shapes keep fat tails.
"""

import numpy as np
from numpy.typing import ArrayLike

from drnflow.distributions.grid import Floats, Grid

LEVELS = np.array([0.01, 0.05, 0.1, 0.25, 0.5, 0.75, 0.9, 0.95, 0.99])
QUANTILES = {f"q{100 * level:02.0f}": level for level in LEVELS.tolist()}  # by column name

# `mixture_pmfs` takes each cdf to be straight between these levels and their mirror images.
_LOWER_KNOTS = [1e-4, 1e-3, 0.004, 0.01, 0.025, 0.05, 0.075, 0.1, 0.165, 0.25, 0.33, 0.415]
_KNOTS = np.array([*_LOWER_KNOTS, 0.5, *(1 - level for level in reversed(_LOWER_KNOTS))])
_MASSES_BETWEEN_KNOTS = np.diff(_KNOTS[1:-1], prepend=0, append=1)  # the outer two take the tails
_KNOTS_AT_ONCE = 30_000  # keeps the working arrays in the processor's cache


def student_scores(levels: ArrayLike) -> Floats:
    """Quantiles of the Student t with 4 degrees of freedom, at levels strictly inside 0 to 1.

    With r = sqrt(4 p (1 - p)), they are 2 sign(p - 1/2) sqrt(cos(arccos(r) / 3) / r - 1).
    """
    shares = np.asarray(levels, dtype=np.float64)
    root = np.sqrt(4 * shares * (1 - shares))
    squared = np.maximum(np.cos(np.arccos(root) / 3) / root - 1, 0)
    return 2 * np.sign(shares - 0.5) * np.sqrt(squared)


def student_levels(scores: Floats) -> Floats:
    """That t's cdf: 1/2 + u (3 - u^2) / 4, where u = x / sqrt(4 + x^2)."""
    unit = scores / np.sqrt(4 + scores * scores)
    return 0.5 + unit * (3 - unit * unit) / 4


SCORES = student_scores(LEVELS)  # the nine quantiles of that t, whose variance is 2


def _extrapolated(values: Floats, known: Floats, mapped: Floats) -> Floats:
    """`np.interp`, with the outer segments carried on."""
    segment = np.clip(known.searchsorted(values) - 1, 0, len(known) - 2)
    slopes = np.diff(mapped) / np.diff(known)
    return mapped[segment] + slopes[segment] * (values - known[segment])


def level_weights(levels: ArrayLike) -> Floats:
    """The matrix (9, levels) that takes the nine quantiles to those at other levels."""
    scores = student_scores(levels)
    return np.array([_extrapolated(scores, SCORES, unit) for unit in np.eye(len(LEVELS))])


def cdf(quantiles: Floats, values: Floats) -> Floats:
    """One distribution's cdf: nine rising quantiles, and values of any shape."""
    return student_levels(_extrapolated(values, quantiles, SCORES))


def _moment_weights() -> tuple[Floats, Floats]:
    """m (9,) and M (9, 9), for which quantiles q have the mean m . q and the mean square q' M q.

    Both are integrals over the levels from 1e-6 to 1 - 1e-6. They are taken by the midpoint rule,
    with edges that crowd into the tails.
    """
    edges = student_levels(np.sinh(np.linspace(-4.4, 4.4, 2001)))
    masses = np.diff(edges)
    weights = level_weights((edges[1:] + edges[:-1]) / 2)
    return weights @ masses, (weights * masses) @ weights.T


_MEAN, _MEAN_SQUARE = _moment_weights()


def means(quantiles: Floats) -> Floats:
    """Each distribution's mean: (..., 9) -> (...)."""
    return quantiles @ _MEAN


def deviations(quantiles: Floats) -> Floats:
    """Each distribution's standard deviation: (..., 9) -> (...)."""
    rows = quantiles.reshape(-1, len(LEVELS))
    squares = np.einsum("ij,ij->i", rows @ _MEAN_SQUARE, rows)
    return np.sqrt(squares - means(rows) ** 2).reshape(quantiles.shape[:-1])


def mixture_pmfs(quantiles: Floats, grid: Grid) -> Floats:
    """An equal mixture a row: (rows, components, 9) -> (rows, bins). NaN is no component.

    The end bins also take the mass beyond the grid. Each cdf is taken to be straight between
    knots, so it is a sum of ramps:

        cdf(x) = sum over the knots below x of bend * (x - knot),

    where a bend is the change of slope at a knot. Running sums of bend and of bend * knot then give
    the mixture's cdf at every edge, and a component costs one term a knot, whatever the bins.
    """
    rows_at_once = max(_KNOTS_AT_ONCE // (quantiles.shape[1] * len(_KNOTS)), 1)
    to_knots = level_weights(_KNOTS).T / grid.width  # takes nine quantiles to the knots, in bins
    bend_sums, bend_knot_sums = np.empty((2, len(quantiles), grid.bins + 1))
    for first in range(0, len(quantiles), rows_at_once):
        rows = slice(first, first + rows_at_once)
        bend_sums[rows], bend_knot_sums[rows] = _bends_by_cell(quantiles[rows], to_knots, grid)

    inner_edges = np.arange(2, grid.bins + 1)  # measured as the knots are
    slopes = bend_sums.cumsum(axis=1)[:, 1:-1]
    offsets = bend_knot_sums.cumsum(axis=1)[:, 1:-1]
    components = np.count_nonzero(~np.isnan(quantiles[..., 0]), axis=1, keepdims=True)
    cdfs = (slopes * inner_edges - offsets) / components
    return np.maximum(np.diff(cdfs, prepend=0, append=1), 0)


def _bends_by_cell(quantiles: Floats, to_knots: Floats, grid: Grid) -> tuple[Floats, Floats]:
    """The sums of bend, and of bend * knot, over the knots in each cell: both (rows, bins + 1).

    Cell 0 takes all that lies below the grid, and the others are the bins. So a knot is measured in
    bins, with the grid's lower end at 1.
    """
    present = ~np.isnan(quantiles[..., 0])
    components = quantiles[present].T.astype(np.float64)  # (9, components)
    components -= grid.lower - grid.width
    knots = to_knots @ components  # (knots, components)
    slopes = _MASSES_BETWEEN_KNOTS[:, None] / np.diff(knots, axis=0)
    bends = np.zeros_like(knots)
    bends[:-1] = slopes
    bends[1:] -= slopes

    shape = len(quantiles), grid.bins + 1
    rows, _ = np.nonzero(present)
    cells = knots.clip(0, grid.bins).astype(np.intp)
    cells += rows * shape[1]  # in the flattened result

    def by_cell(weights: Floats) -> Floats:
        sums = np.bincount(cells.ravel(), weights.ravel(), minlength=shape[0] * shape[1])
        return sums.astype(np.float64, copy=False).reshape(shape)

    return by_cell(bends), by_cell(bends * knots)
