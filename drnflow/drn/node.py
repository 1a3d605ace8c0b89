"""One node's output in NumPy, for predictions and one-layer fits, which then need no torch.

Equation 5 of the paper has an inner sum for each input i, row and output bin s:

    sum over input bins t of pmf_i(t) exp(-weight_i (s - t)^2).

Matrix products give them all at once, from factors that are kept above a floor. The few sums that
are too near that floor to be trusted are "repaired": summed again as logarithms in float64. So no
floor reaches the answer. kernel_sums.py does the same in torch, for a whole layer at once.
"""

import math
from collections.abc import Iterator
from functools import lru_cache

import numpy as np

from drnflow.distributions.grid import Flags, Floats, Integers
from drnflow.drn.equations import bin_centres

_TERMS_AT_ONCE = 2**16  # bounds the memory of repairs


@lru_cache(maxsize=8)
def squared_distances(bins: int, input_bins: int) -> Floats:
    """(s - t)^2, as (input bins, bins)."""
    return (bin_centres(input_bins)[:, None] - bin_centres(bins)) ** 2


def log_kernels(weights: Floats, distances: Floats) -> Floats:
    """-weight (s - t)^2, less its peak so that no sum exceeds 1: (inputs, input bins, bins)."""
    peaks = np.maximum(-weights * distances.min(), -weights * distances.max())
    return -weights[:, None, None] * distances - peaks[:, None, None]


def log_normalised(logits: Floats) -> Floats:
    """Equation 7, in logarithms."""
    logits = logits - logits.max(-1, keepdims=True)
    return logits - np.log(_exp_of_terms(logits).sum(-1, keepdims=True))


class Inputs:
    """A layer's input pmfs or their logarithms, (rows, inputs, bins), laid out for matrix products.

    `magnified`, (inputs, rows, bins), is the pmfs over the floor, and zero where they are below it.
    Times a kernel that is at least the floor, that never gives a denormal float, which is slow.
    """

    def __init__(self, values: Floats, *, logarithms: bool = False):
        self.values = values.transpose(1, 0, 2)
        self.logarithms = logarithms
        precision = np.finfo(values.dtype)
        self.floor = float(precision.tiny / precision.eps)
        # Above this, the floor has cost a sum no more than rounding does.
        self.trusted = 16 * self.floor / float(precision.eps)
        pmfs = np.exp(self.values) if logarithms else self.values
        self.magnified = np.ascontiguousarray(np.where(pmfs > self.floor, pmfs, 0) / self.floor)

    def log_pmfs(self, source: Integers, row: Integers) -> Floats:
        """The exact logarithms of some of the pmfs, in float64."""
        values = self.values[source, row].astype(np.float64)
        with np.errstate(divide="ignore"):
            return values if self.logarithms else np.log(values)


class Node:
    """A node's `log_pmfs`, (rows, bins), given a weight for each input and each bin's log bias.

    A bin whose share is far below rounding may come back as -inf, unless `needed`.
    """

    def __init__(self, inputs: Inputs, weights: Floats, bias: Floats, needed: Flags | bool):
        self.inputs = inputs
        dtype = inputs.magnified.dtype
        self.distances = squared_distances(len(bias), inputs.magnified.shape[-1])
        self.log_kernels = log_kernels(weights, self.distances)
        floored_log_kernels = self.log_kernels.clip(min=math.log(inputs.floor))
        self.kernels = np.exp(floored_log_kernels).astype(dtype)
        self.sums = inputs.magnified @ self.kernels  # (inputs, rows, bins)
        self.sums *= inputs.floor
        self.repaired = np.empty((3, 0), np.intp)  # the input, row and bin of each such sum

        bias = bias - bias.max()
        product = self.sums.prod(0)
        if product.min(initial=1) >= inputs.trusted:  # so every factor is, too
            logits = np.log(product) + bias.astype(dtype)
        else:
            logits = self._repaired_logits(bias, needed)
        self.log_pmfs = log_normalised(logits).astype(dtype, copy=False)

    def weight_slopes(self) -> Floats:
        """The slopes of the logits in each weight, but for a constant: (inputs, rows, bins).

        Each is minus the mean of (s - t)^2 over the terms of an inner sum.
        """
        slopes = self.inputs.magnified @ (self.kernels * self.distances.astype(self.sums.dtype))
        slopes *= -self.inputs.floor
        slopes /= self.sums
        for (source, row, bin_), log_terms in self._repaired_terms():
            terms = _exp_of_terms(log_terms - log_terms.max(1, keepdims=True))
            slopes[source, row, bin_] = -np.vecdot(terms, self.distances.T[bin_]) / terms.sum(1)
        return slopes

    def _repaired_logits(self, bias: Floats, needed: Flags | bool) -> Floats:
        """The logits, exact wherever they matter.

        The floor can only have made a sum too high. So a bin that is negligible even with its
        floored sums needs no repair.
        """
        log_sums = np.log(self.sums)
        logits = log_sums.sum(0) + bias.astype(log_sums.dtype)
        untrusted = self.sums < self.inputs.trusted
        doubtful_bins = untrusted.any(0)
        trusted_peak = np.where(doubtful_bins, -np.inf, logits).max(-1, keepdims=True)
        # That is about 1e-15 of the peak in float32, and 1e-183 in float64.
        negligible = trusted_peak + 2 / 3 * math.log(self.inputs.trusted)
        matters = (logits > negligible) | needed
        places = np.flatnonzero(untrusted & matters)
        if len(places):
            self.repaired = np.array(np.unravel_index(places, untrusted.shape))
            log_sums = log_sums.astype(np.float64, copy=False)
            for (source, row, bin_), log_terms in self._repaired_terms():
                largest = log_terms.max(1)
                terms = _exp_of_terms(log_terms - largest[:, None])
                log_sums[source, row, bin_] = largest + np.log(terms.sum(1))
            logits = log_sums.sum(0) + bias
        return np.where(doubtful_bins & ~matters, -np.inf, logits)

    def _repaired_terms(self) -> Iterator[tuple[Integers, Floats]]:
        """Blocks of the repaired sums: their indices, and the logarithms of their terms."""
        step = max(1, _TERMS_AT_ONCE // len(self.distances))
        for start in range(0, self.repaired.shape[1], step):
            indices = self.repaired[:, start : start + step]
            source, row, bin_ = indices
            yield indices, self.log_kernels[source, :, bin_] + self.inputs.log_pmfs(source, row)


def _exp_of_terms(logs: Floats) -> Floats:
    """exp, for terms of a sum whose largest is 1. Negligible ones are kept from being denormal."""
    return np.exp(logs.clip(min=-80))
