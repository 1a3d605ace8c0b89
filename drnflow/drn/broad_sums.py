"""The inner sums of equation 5 for a layer whose kernels are all broad.

No sum can then underflow, so nothing needs guarding. The logarithm of each sum is also smooth in
the output bin, so it is worked out at a few Chebyshev points and interpolated, to within rounding.
"""

import math
from functools import lru_cache

import numpy as np
import torch
from numpy.polynomial import chebyshev
from torch import Tensor
from torch.nn.functional import hardshrink

from drnflow.drn.equations import bin_centres
from drnflow.drn.kernel_sums import checked_totals, floor_of

_MOST_POINTS = 0.75  # as a share of the bins; more would save less than interpolating costs


def is_broad(weight: Tensor, dtype: torch.dtype) -> bool:
    """Whether every node's product of sums is sure to stay well inside the range of `dtype`."""
    return float(weight.abs().sum(1).amax()) < -math.log(floor_of(dtype))


class BroadSums:
    """As `InnerSums`, for pmfs (batch, inputs, bins) or their logarithms. No bin is doubtful."""

    def __init__(self, values: Tensor, weight: Tensor, bins: int, *, logarithms: bool):
        (batch, inputs, input_bins), dtype = values.shape, values.dtype
        largest, self.epsilon = float(weight.abs().amax()), torch.finfo(dtype).eps
        # Smaller probabilities cannot change a sum, and would make denormal floats, which are slow.
        log_negligible = math.log(self.epsilon / input_bins) - largest
        if logarithms:
            pmfs = values.clamp_min(log_negligible).exp_()
        else:
            pmfs = hardshrink(values / checked_totals(values), math.exp(log_negligible))
        self.pmfs = pmfs.transpose(0, 1)
        points = _points_needed(largest, self.epsilon)
        self.exponents, self.interpolation = _at_points(
            points if points < _MOST_POINTS * bins else None, bins, input_bins, dtype, values.device
        )
        kernels = weight.T.to(dtype).contiguous()[:, :, None, None] * self.exponents
        self.kernels = kernels.exp_().view(inputs, -1, input_bins)
        self.sums = torch.bmm(self.pmfs, self.kernels.mT)  # (inputs, batch, outputs * points)
        logs = self.sums.prod(0).log_().view(batch, len(weight), len(self.exponents))
        self.log_product = logs if self.interpolation is None else logs @ self.interpolation

    def gradients(
        self, factor: Tensor, log_factor: Tensor | None, *, of_sources: bool
    ) -> tuple[Tensor | None, Tensor]:
        """As in `InnerSums`, but the sources have a gradient only if they are logarithms."""
        gradient = factor if log_factor is None else factor * log_factor.exp()
        if self.interpolation is not None:
            gradient = gradient @ self.interpolation.T
        in_sums = gradient.flatten(1) / self.sums
        in_exponents = torch.bmm(in_sums.mT, self.pmfs).mul_(self.kernels)
        in_weight = in_exponents.view(len(in_sums), -1, self.exponents.numel())
        in_weight = (in_weight @ self.exponents.flatten()).T
        if not of_sources:
            return None, in_weight
        return torch.bmm(in_sums, self.kernels).mul_(self.pmfs).transpose(0, 1), in_weight


def _points_needed(weight: float, epsilon: float) -> int:
    """How many Chebyshev points give the logarithm of any pmf's sum to within rounding.

    As a function of a complex output position, the sum has no zero within pi / (2 weight) of the
    real line. So each further point divides the error by exp(asinh(pi / weight)) or more.
    """
    return 3 + math.ceil(-math.log(16 * epsilon) / math.asinh(math.pi / max(weight, 1e-3)))


@lru_cache(maxsize=64)
def _at_points(
    points: int | None, bins: int, input_bins: int, dtype: torch.dtype, device: torch.device
) -> tuple[Tensor, Tensor | None]:
    """Minus the squared distances (points, input bins), and the map from the points to the bins.

    With `points` None, they are the bins' own centres, and need no map.
    """
    positions, interpolation = bin_centres(bins), None
    with torch.inference_mode(False):  # what is cached here may later be used in training
        if points is not None:
            nodes = chebyshev.chebpts1(points)
            at_nodes, at_bins = (
                chebyshev.chebvander(x, points - 1).T for x in (nodes, 2 * positions - 1)
            )
            matrix = np.linalg.solve(at_nodes, at_bins)
            positions = (nodes + 1) / 2
            interpolation = torch.tensor(matrix, dtype=dtype, device=device)
        exponents = -((positions[:, None] - bin_centres(input_bins)) ** 2)
        return torch.tensor(exponents, dtype=dtype, device=device), interpolation
