"""What gives stocks fat, skewed tails in common: a period is calm or stormy for all of them.

Each stock has a latent move, `shift + scale * G`, where the G are correlated standard normals and
all stocks share the period's shift and scale. A stock's return is the quantile of its own
forecast at the level that its latent move reached.
"""

from dataclasses import dataclass
from functools import cache
from statistics import NormalDist

import numpy as np
from numpy.polynomial.hermite_e import hermegauss

from drnflow.distributions import Floats
from drnflow.distributions.quantile_functions import level_weights

_STATES = 5
_RAREST = 1e-4  # the level at which a stock's tails end
_STORMINESS = 0.2  # the standard deviation of the log of the scale
_SKEW = 0.6  # how far the shift falls as the scale rises. Both were chosen on days up to 2011.

normal_cdf = np.vectorize(NormalDist().cdf, otypes=[float])


@dataclass(frozen=True)
class CommonTails:
    """The states that a period may be in, from calm to stormy. Each array is (states,)."""

    chances: Floats
    scales: Floats
    shifts: Floats

    def margin_weights(self, latent: Floats) -> Floats:
        """The matrix (9, points) from a stock's quantiles to its returns at these latent moves."""
        levels = normal_cdf((latent[:, None] - self.shifts) / self.scales) @ self.chances
        return level_weights(np.clip(levels, _RAREST, 1 - _RAREST))

    def widening(self, variances: Floats) -> Floats:
        """Factors (..., states) on the scales, which add these variances to that of their log."""
        widened = self.scales ** np.sqrt(1 + variances / _STORMINESS**2)[..., None]
        same_mean = self.scales @ self.chances / (widened @ self.chances)
        return same_mean[..., None] * widened / self.scales


@cache
def common_tails() -> CommonTails:
    """The log of the scale is normal, and the stormier a period, the more stocks fall."""
    storms, chances = normal_nodes(_STATES)
    scales = np.exp(_STORMINESS * storms)
    return CommonTails(chances, scales, -_SKEW * (scales - chances @ scales))


def normal_nodes(count: int) -> tuple[Floats, Floats]:
    """Gauss-Hermite points and chances that stand for a standard normal."""
    points, weights = hermegauss(count)
    return points, weights / weights.sum()
