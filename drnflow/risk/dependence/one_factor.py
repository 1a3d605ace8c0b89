"""One market's assets, regressed on their mean."""

from typing import NamedTuple

import numpy as np

from drnflow.distributions import Floats
from drnflow.risk.dependence.daily import zero_filled

PRIOR_WEIGHT = 0.1  # that a missing day counts for, as a day of an average asset
_TINY = 1e-12


class FactorFit(NamedTuple):
    factor: Floats  # (days,): the mean of the moves, and 0 on a holiday
    factor_variances: Floats  # (origins,)
    betas: Floats  # (origins, assets)
    residual_variances: Floats  # (origins, assets)

    @property
    def signal_to_noise(self) -> Floats:
        """(origins, assets): the deviation of the factor's part, over that of the residual."""
        return self.betas * np.sqrt(self.factor_variances[:, None] / self.residual_variances)


def fit_factor(moves: Floats, weights: Floats) -> FactorFit:
    """Weighted least squares of `moves` (days, assets), for each row of weights (origins, days).

    An average asset has a beta of 1, and the mean variance about the factor. So that is what a
    new listing starts as.
    """
    seen, moves = (~np.isnan(moves)).astype(float), zero_filled(moves)
    counts = np.maximum(seen.sum(axis=1), 1)
    factor = moves.sum(axis=1) / counts
    dispersions = np.vecdot(moves, moves) / counts - factor**2

    weights = weights * (seen.any(axis=1) + 1e-100)  # the market's holidays do not count
    weights /= weights.sum(axis=1, keepdims=True)
    presence = weights @ seen
    prior = PRIOR_WEIGHT * np.maximum(1 - presence, 0)
    factor_variances = weights @ factor**2 + _TINY**2

    products = (weights * factor) @ moves
    factor_squares = (weights * factor**2) @ seen
    prior_squares = prior * factor_variances[:, None] + _TINY**2
    betas = (products + prior_squares) / (factor_squares + prior_squares)

    squared_errors = weights @ moves**2 - 2 * betas * products + betas**2 * factor_squares
    prior_errors = prior * (weights @ dispersions)[:, None]
    residual_variances = np.maximum((squared_errors + prior_errors) / (presence + prior), _TINY)
    return FactorFit(factor, factor_variances, betas, residual_variances)
