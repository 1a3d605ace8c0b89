"""Joint draws of the assets' returns."""

import numpy as np

from drnflow.distributions import Floats
from drnflow.distributions.forecast import random_numbers
from drnflow.risk.dependence.copula import Copula
from drnflow.risk.dependence.mixture import RAREST, normal_mixture

_TABLE_POINTS = 257  # an asset's return is tabulated at evenly spaced latent moves
_CELLS_AT_ONCE = 50_000  # keeps the working arrays in the processor's cache


def draw(copula: Copula, horizon: int, n: int, seed: int) -> Floats:
    """Log returns (assets, n) from the first origin, in single precision.

    The second half reuses the first half's normals with the sign turned. That halves the work,
    and makes averages steadier than those of independent draws.
    """
    random = random_numbers(seed, horizon, 0)  # a stress takes its jumps from stream 1
    mixture = normal_mixture()
    order = copula.names.argsort()  # so that an asset's draws do not depend on its column
    copula = copula.of(order, slice(1))
    root = np.linalg.cholesky(copula.matrix() + 1e-9 * np.eye(len(order))).astype(np.float32)
    first_half = root @ random.standard_normal((len(order), (n + 1) // 2), np.float32)
    components = random.choice(len(mixture.chances), n, p=mixture.chances)

    # Each asset's log return, tabulated between the latent moves at which its tails end.
    wide = np.linspace(-8, 8, 1001)
    lowest, highest = np.interp([RAREST, 1 - RAREST], mixture.cdf(wide), wide)
    latent, step = np.linspace(lowest, highest, _TABLE_POINTS, retstep=True)
    tables = (copula.quantiles[0] @ mixture.margin_weights(latent)).astype(np.float32)
    rises = np.diff(tables, append=tables[:, -1:])
    # A latent move is shift + scale * normal. These give its place in the tables.
    offsets = ((mixture.shifts - lowest) / step).astype(np.float32)[components]
    strides = (mixture.scales / step).astype(np.float32)[components]

    draws = np.empty((len(order), n), np.float32)
    rows_at_once = max(_CELLS_AT_ONCE // n, 1)
    for first in range(0, len(order), rows_at_once):
        rows = slice(first, first + rows_at_once)
        normals = np.hstack([first_half[rows], -first_half[rows]])[:, :n]
        places = np.clip(offsets + strides * normals, 0, _TABLE_POINTS - 1)
        below = np.floor(places)
        cells = below.astype(np.intp) + _TABLE_POINTS * np.arange(len(normals))[:, None]
        draws[order[rows]] = tables[rows].take(cells) + rises[rows].take(cells) * (places - below)
    return draws
