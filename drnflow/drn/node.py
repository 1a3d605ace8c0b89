"""One node's output in NumPy, for predictions and one-layer fits, which then need no torch.

Matrix products give the inner sums of equation 5. The few sums that are too small for a product
to be trusted are summed again as logarithms in float64, so no floor reaches the answer.
"""

import math
from collections.abc import Iterator
from functools import lru_cache

import numpy as np

from drnflow.distributions.grid import Flags, Floats, Integers
from drnflow.drn.equations import bin_centres

_BLOCK = 2**16  # terms that are summed as logarithms at once


@lru_cache(maxsize=8)
def squared_distances(bins: int, input_bins: int) -> Floats:
    """(input bins, bins)."""
    return (bin_centres(input_bins)[:, None] - bin_centres(bins)) ** 2


def log_kernels(weights: Floats, distances: Floats) -> Floats:
    """A kernel for each weight, divided by its peak so that no inner sum exceeds 1."""
    peaks = np.maximum(-weights * distances.min(), -weights * distances.max())
    return -weights[:, None, None] * distances - peaks[:, None, None]


def log_normalised(logits: Floats) -> Floats:
    """Equation 7, in logarithms."""
    logits = logits - logits.max(-1, keepdims=True)
    return logits - np.log(_shares(logits).sum(-1, keepdims=True))


class Inputs:
    """A layer's input pmfs, (rows, inputs, bins), laid out for matrix products."""

    def __init__(self, values: Floats, *, logarithms: bool = False):
        self.values, self.logarithms = values.transpose(1, 0, 2), logarithms
        precision = np.finfo(values.dtype)
        # Factors below the floor would make denormal floats, which are slow.
        self.floor = float(precision.tiny / precision.eps)
        # Above this, the floor has cost a sum no more than rounding does.
        self.trusted = 16 * self.floor / float(precision.eps)
        pmfs = np.exp(self.values) if logarithms else self.values
        self.magnified = np.ascontiguousarray(np.where(pmfs > self.floor, pmfs, 0) / self.floor)

    def log_pmfs(self, source: Integers, row: Integers) -> Floats:
        values = self.values[source, row].astype(np.float64)
        with np.errstate(divide="ignore"):
            return values if self.logarithms else np.log(values)


class Node:
    """A node's `log_pmfs`, (rows, bins), given a weight for each input and each bin's log bias.

    A bin whose share is far below rounding may come back as -inf, unless `needed`.
    """

    def __init__(self, inputs: Inputs, weights: Floats, bias: Floats, needed: Flags | bool):
        self.inputs, dtype = inputs, inputs.magnified.dtype
        self.distances = squared_distances(len(bias), inputs.magnified.shape[-1])
        self.log_kernels = log_kernels(weights, self.distances)
        self.kernels = np.exp(self.log_kernels.clip(min=math.log(inputs.floor))).astype(dtype)
        self.sums = inputs.magnified @ self.kernels
        self.sums *= inputs.floor
        self.repaired = np.empty((3, 0), np.intp)  # the input, row and bin of each such sum

        bias = bias - bias.max()
        product = self.sums.prod(0)
        if product.min(initial=1) >= inputs.trusted:  # so every factor is, too
            logits = np.log(product) + bias.astype(dtype)
        else:
            logits = self._exact_logits(bias, needed)
        self.log_pmfs = log_normalised(logits).astype(dtype, copy=False)

    def weight_slopes(self) -> Floats:
        """The slopes of the logits in each weight, but for a constant: (inputs, rows, bins)."""
        slopes = self.inputs.magnified @ (self.kernels * self.distances.astype(self.sums.dtype))
        slopes *= -self.inputs.floor
        slopes /= self.sums
        for (source, row, bin_), terms in self._repaired_terms():
            shares = _shares(terms - terms.max(1, keepdims=True))
            slopes[source, row, bin_] = -np.vecdot(shares, self.distances.T[bin_]) / shares.sum(1)
        return slopes

    def _exact_logits(self, bias: Floats, needed: Flags | bool) -> Floats:
        """Exact wherever they matter. The floor can only have made a sum too high."""
        logs = np.log(self.sums)
        estimate = logs.sum(0) + bias.astype(logs.dtype)
        untrusted = self.sums < self.inputs.trusted
        doubtful = untrusted.any(0)
        peak = np.where(doubtful, -np.inf, estimate).max(-1, keepdims=True)
        wanted = (estimate > peak + 2 / 3 * math.log(self.inputs.trusted)) | needed
        places = np.flatnonzero(untrusted & wanted)
        if len(places):
            self.repaired = np.array(np.unravel_index(places, untrusted.shape))
            logs = logs.astype(np.float64, copy=False)
            for (source, row, bin_), terms in self._repaired_terms():
                top = terms.max(1)
                logs[source, row, bin_] = top + np.log(_shares(terms - top[:, None]).sum(1))
            estimate = logs.sum(0) + bias
        return np.where(doubtful & ~wanted, -np.inf, estimate)

    def _repaired_terms(self) -> Iterator[tuple[Integers, Floats]]:
        """Blocks of the repaired sums: their indices, and the logarithms of their terms."""
        step = max(1, _BLOCK // len(self.distances))
        for start in range(0, self.repaired.shape[1], step):
            source, row, bin_ = indices = self.repaired[:, start : start + step]
            yield indices, self.log_kernels[source, :, bin_] + self.inputs.log_pmfs(source, row)


def _shares(logs: Floats) -> Floats:
    """exp, for terms of a sum whose largest is 1. Negligible ones are kept from being denormal."""
    return np.exp(logs.clip(min=-80))
