"""A correlation matrix with its chance structure taken out, and its real structure kept."""

import numpy as np

from drnflow.distributions import Floats, Integers

TREE_THRESHOLD = 1.5  # standard errors, within which a correlation in the tree counts as 0
BANDWIDTH = 0.5  # of the smoothing over eigenvalues, as a multiple of (effective days)^(-1/3)
EIGENVALUE_FLOOR = 0.7  # of the median, when there are as many assets as days
_MOST_EXACT = 100  # eigenvalues, whose shrinkage is interpolated to the others
_TINY = 1e-7


def shrunk_correlations(rows: Floats, standard_error: float) -> Floats:
    """From residuals (days, assets), each times the root of its day's weight.

    A tree of ever wider clusters is the first guess T. It keeps sectors and close pairs however
    many assets there are. What T leaves unexplained is shrunk by its eigenvalues. With T = K K':

        C = K shrink(K^-1 S K^-T) K', scaled to a diagonal of 1

    where S is the sample's matrix. `standard_error` is that of a correlation near 0. The sources
    are under "Sources of the dependence" in docs/reference/risk-model.md.
    """
    from scipy.linalg import solve_triangular

    rows = rows / np.linalg.norm(rows, axis=0)
    tree = _tree(rows.T @ rows, threshold=min(TREE_THRESHOLD * standard_error, 0.99))
    root = np.linalg.cholesky(tree)
    whitened = solve_triangular(root, rows.T, lower=True, check_finite=False).T
    eigenvectors, variances, elsewhere = _held_out_variances(whitened, standard_error)
    directions = root @ eigenvectors
    matrix = elsewhere * tree + (directions * (variances - elsewhere)) @ directions.T
    deviations = np.sqrt(matrix.diagonal())
    return matrix / np.outer(deviations, deviations)


def _tree(sample: Floats, threshold: float) -> Floats:
    """Each pair gets the mean correlation between the two clusters whose merger joined it.

    The clusters are those of average linkage. The threshold is taken off every correlation.
    """
    from scipy.cluster import hierarchy  # slow to import, and a smoothed run needs none of it
    from scipy.spatial.distance import squareform

    distances = np.maximum(1 - squareform(sample, checks=False), _TINY)
    at_merger = 1 - hierarchy.cophenet(hierarchy.linkage(distances, "average"))
    tree = squareform(np.maximum(at_merger - threshold, 0) / (1 - threshold))
    np.fill_diagonal(tree, 1)
    return tree


def _held_out_variances(rows: Floats, standard_error: float) -> tuple[Floats, Floats, float]:
    """The eigenvectors of `rows.T @ rows`, and the variance along each on days left out of it.

    That is leave-one-out validation from a single decomposition. With G = inv(z - rows.T @ rows),
    leaving a row x out turns x'Gx into x'Gx / (1 + x'Gx). Just off the real axis, its imaginary
    part is that row's square along the eigenvectors whose eigenvalues are near z.
    With more assets than days, the last result is the variance in every other direction.
    """
    days, assets = rows.shape
    eigenvalues, eigenvectors = np.linalg.eigh(rows.T @ rows if assets <= days else rows @ rows.T)
    eigenvalues = np.maximum(eigenvalues, _TINY)
    if assets > days:
        eigenvectors = rows.T @ eigenvectors / np.sqrt(eigenvalues)

    exact = eigenvalues[_spread_ranks(len(eigenvalues))]
    z = exact * (1 - 1j * BANDWIDTH * standard_error ** (2 / 3))
    resolvent = 1 / (z - eigenvalues[:, None])  # (eigenvalues, z)
    squares = (rows @ eigenvectors) ** 2  # (days, eigenvalues)
    in_sample = (squares @ resolvent.view(float)).view(complex)  # x'Gx, in real arithmetic
    held_out = in_sample / (1 + in_sample)
    ratios = held_out.imag.sum(axis=0) / in_sample.imag.sum(axis=0)
    variances = eigenvalues * np.interp(np.log(eigenvalues), np.log(exact), ratios)

    # With about as many assets as days, the smallest eigenvalues are chance, even on days left out.
    floor = EIGENVALUE_FLOOR * np.median(variances) * min(assets / days, 1) ** 3
    variances = np.maximum(variances, max(floor, _TINY))
    if assets <= days:
        return eigenvectors, variances, 0
    left_over = np.sum(eigenvalues - variances) / (assets - days)
    return eigenvectors, variances, max(left_over, np.median(variances))


def _spread_ranks(count: int) -> Integers:
    """All of a few ranks. Of many, the ends are taken more densely, since they lie far apart."""
    if count <= _MOST_EXACT:
        return np.arange(count)
    shares = (1 - np.cos(np.linspace(0, np.pi, _MOST_EXACT))) / 2
    return np.unique(np.round(shares * (count - 1)).astype(int))
