"""The inner sums of the paper's equation 5, and their derivatives.

Output bin s of a node takes from each input the sum over t of pmf(t) exp(-weight (s - t)^2).
Matrix products give all of these at once. The few that are too small for a product to be trusted
are "repaired": summed again as logarithms in float64. So no floor or ceiling reaches the answer.
node.py does the same in NumPy, one node at a time.
"""

import math
from collections.abc import Iterator
from functools import lru_cache

import torch
from torch import Tensor
from torch.nn.functional import hardshrink, threshold

from drnflow.errors import InputError

_BLOCK = 2**18  # elements of a temporary array: about what a core's cache holds
_LOG_HUGE = 680.0  # leaves room to add many such terms in float64


def bin_centres(bins: int, device: torch.device) -> Tensor:
    """The centres of equal bins on the unit support, in float64."""
    return (torch.arange(bins, dtype=torch.float64, device=device) + 0.5) / bins


def _floor_of(dtype: torch.dtype) -> float:
    """The least factor in a matrix product. Smaller ones make denormal floats, which are slow."""
    return torch.finfo(dtype).tiny / torch.finfo(dtype).eps


class Distances:
    """Squared distances (s - t)^2 from output bins s to input bins t.

    Few of them differ, so a function of distance is worked out on `table` and then `spread`.
    `exact` is (bins, input bins) in float64, and `rounded` is (input bins, 1, bins) in `dtype`.
    """

    def __init__(self, bins: int, input_bins: int, dtype: torch.dtype, device: torch.device):
        cells = math.lcm(bins, input_bins)  # of a lattice that holds the edges of both
        self.shape = input_bins, bins
        self.strides = cells // input_bins, cells // bins  # the cells in a bin of each
        # s - t runs cell by cell, from the first s less the last t, up to the last less the first.
        margin = sum(self.strides)
        offsets = torch.arange(2 * cells - margin + 1, dtype=torch.float64, device=device)
        self.table = ((offsets + margin / 2) / cells - 1) ** 2
        self.backwards = torch.arange(input_bins - 1, -1, -1, device=device)
        spread = self.spread(self.table[None, None])[0]
        self.exact = spread[:, 0].T.contiguous()
        self.rounded = spread.to(dtype)
        self.least, self.most = float(self.exact.min()), float(self.exact.max())

    def spread(self, table: Tensor) -> Tensor:
        """(inputs, outputs, table) -> (inputs, input bins, outputs, output bins)."""
        # Moving one bin along either axis moves a fixed stride along the table (a Hankel matrix).
        whole = table.as_strided(table.shape[:2] + self.shape, table.stride()[:2] + self.strides)
        return whole.transpose(1, 2).index_select(1, self.backwards)


_distances = lru_cache(maxsize=8)(Distances)


class Inputs:
    """A layer's inputs, (batch, inputs, bins), laid out for matrix products.

    Logarithms must be those of pmfs. Plain values need not sum to 1. `magnified`, (inputs, batch,
    bins), is the pmfs over the floor, and zero where they are below it. Times a kernel that is at
    least the floor, that never gives a denormal float.
    """

    def __init__(self, values: Tensor, *, logarithms: bool = False):
        self.values = values.transpose(0, 1)
        self.logarithms = logarithms
        floor = _floor_of(values.dtype)
        if logarithms:
            self.totals = torch.ones_like(self.values[..., :1])
            magnified = self.values.clamp_min(math.log(floor) - 1).exp_().mul_(1 / floor)
        else:
            self.totals = _checked_totals(values).transpose(0, 1)
            magnified = self.values * (1 / floor / self.totals)
        self.magnified = torch.hardshrink(magnified, 1.0, out=magnified)  # zero where at most 1

    def log_pmfs(self, node: Tensor, row: Tensor) -> Tensor:
        """The exact logarithms of some of the pmfs, in float64."""
        values = self.values[node, row].double()
        return values if self.logarithms else (values / self.totals[node, row]).clamp_min(0).log()


class InnerSums:
    """Every inner sum of one layer, for a weight of shape (outputs, inputs).

    Each kernel is divided by its peak, which normalising undoes, so that no sum exceeds 1.
    `log_product`, (batch, outputs, bins), is the logarithm of the sums' product over the inputs.
    It is right wherever `doubtful` (None if nowhere) is false, and after `repair`.
    """

    def __init__(self, inputs: Inputs, weight: Tensor, bins: int):
        input_count, batch, input_bins = inputs.magnified.shape
        dtype = inputs.magnified.dtype
        self.inputs = inputs
        self.weight = weight.T.double().contiguous()  # (inputs, outputs)
        self.distances = _distances(bins, input_bins, dtype, weight.device)
        self.floor = _floor_of(dtype)
        # Above this, flooring the factors has cost a sum no more than rounding does.
        self.trusted = 16 * self.floor / torch.finfo(dtype).eps
        # A kernel peaks at the least distance, or at the greatest if its weight is negative.
        peaks = self.weight * self.distances.least, self.weight * self.distances.most
        self.log_peaks = -torch.minimum(*peaks)[..., None]
        # The input, row, output and bin of each repaired sum.
        self.repaired = torch.empty((0, 4), dtype=torch.long, device=weight.device)

        self.sums = inputs.magnified.new_empty((input_count, batch, len(weight), bins))
        self.log_product = torch.zeros_like(self.sums[0])
        # A few inputs at a time, as (inputs, input bins, outputs * bins). Matrix products are
        # several times as quick when the last axis of their result is the long one.
        self.kernels = []
        step = max(1, _BLOCK // (len(weight) * bins * max(batch, input_bins)))
        for start in range(0, input_count, step):
            nodes = slice(start, start + step)
            exponents = -self.log_peaks[nodes] - self.weight[nodes, :, None] * self.distances.table
            table = exponents.clamp_(math.log(self.floor), 0).exp_().to(dtype)
            kernels = self.distances.spread(table).flatten(2)
            sums = self.sums[nodes].flatten(2)
            torch.bmm(inputs.magnified[nodes], kernels, out=sums).mul_(self.floor)
            self.kernels.append((nodes, kernels))
            self.log_product += self.sums[nodes].log().sum(0)
        self.doubtful: Tensor | None = None
        if batch and not self.sums.amin() > self.trusted:
            self.log_product = self.log_product.double()
            self.doubtful = self.sums.amin(0) <= self.trusted

    def repair(self, wanted: Tensor) -> None:
        """Make `log_product` exact where `wanted`, of its shape, is true. Call it at most once."""
        places = wanted.nonzero()
        row, output, bin_ = places.T
        sums = self.sums[:, row, output, bin_]  # (inputs, places)
        node, place = (sums <= self.trusted).nonzero().T  # of these, only some need it
        self.repaired = torch.column_stack([node, places[place]])
        logs = sums.double().log()
        for block, _, log_kernel, log_pmf in self._repaired_terms():
            logs[node[block], place[block]] = _log_sum_exp(log_kernel + log_pmf)
        self.log_product[row, output, bin_] = logs.sum(0)

    def weight_slopes(self) -> Tensor:
        """The slope of each sum's logarithm in its weight: (inputs, batch, outputs, bins).

        It is minus the mean of (s - t)^2 over the sum's terms, but for a constant from the peak.
        """
        slopes = torch.empty_like(self.sums)
        for nodes, kernels in self.kernels:
            by_output = kernels.unflatten(2, self.sums.shape[2:])
            weighted = (by_output * self.distances.rounded).flatten(2)
            torch.bmm(self.inputs.magnified[nodes], weighted, out=slopes[nodes].flatten(2))
            slopes[nodes].mul_(-self.floor).div_(self.sums[nodes])
        for _, (node, row, output, bin_), log_kernel, log_pmf in self._repaired_terms():
            shares = (log_kernel + log_pmf).softmax(1)
            mean_distances = (shares * self.distances.exact[bin_]).sum(1)
            slopes[node, row, output, bin_] = -mean_distances.to(slopes.dtype)
        return slopes

    def input_gradients(self, factor: Tensor, log_factor: Tensor | None = None) -> Tensor:
        """The gradient in the inputs' values, (batch, inputs, bins), given that in `log_product`.

        That gradient is factor * exp(log_factor). It comes in two parts because a pmf's empty bin
        can have a large slope on an output whose present value underflows.
        """
        inputs = self.inputs
        gradient = factor if log_factor is None else factor * log_factor.exp()
        in_inputs = self._gradients_through_products(gradient)
        for _, (node, row, output, bin_), log_kernel, log_pmf in self._repaired_terms():
            log_kernel -= _log_sum_exp(log_kernel + log_pmf)[:, None]
            if inputs.logarithms:
                terms = _exp(log_kernel + log_pmf) * gradient[row, output, bin_, None]
            else:
                part = factor[row, output, bin_, None]
                log_kernel += part.abs().log()
                if log_factor is not None:
                    log_kernel += log_factor[row, output, bin_, None]
                terms = part.sign() * _exp(log_kernel)
            flat_place = node * len(gradient) + row
            in_inputs.flatten(0, 1).index_add_(0, flat_place, terms.to(in_inputs.dtype))
        if not inputs.logarithms:
            largest = torch.finfo(self.sums.dtype).max
            in_inputs.div_(inputs.totals).clamp_(-largest, largest)
        return in_inputs.transpose(0, 1)

    def _gradients_through_products(self, gradient: Tensor) -> Tensor:
        """The part of `input_gradients` that passes through trusted sums, inputs first."""
        magnified, epsilon = self.inputs.magnified, torch.finfo(self.sums.dtype).eps
        # In these units, whatever could make a denormal float is too small to count.
        # `hardshrink` sets to zero whatever is no larger than its second argument.
        largest = float(gradient.abs().amax()) if len(gradient) else 0.0
        unit = max(largest, self.floor) * epsilon
        # A small gradient in a plain pmf can grow by the division below, so it is dropped after it.
        drop_late = not self.inputs.logarithms
        scaled = hardshrink(gradient * (1 / unit), self.floor if drop_late else epsilon)
        scaled = scaled.to(magnified.dtype)
        in_inputs = magnified.new_empty(magnified.mT.shape).mT
        for nodes, kernels in self.kernels:
            sums = self.sums[nodes]
            if self.doubtful is not None:
                sums = threshold(sums, self.trusted, math.inf)  # so nothing passes the untrusted
            in_sums = scaled / sums
            if drop_late:
                in_sums = hardshrink(in_sums, epsilon)
            torch.bmm(kernels, in_sums.flatten(2).mT, out=in_inputs[nodes].mT)
        if self.inputs.logarithms:
            in_inputs *= magnified * self.floor
        return in_inputs.contiguous().to(gradient.dtype).mul_(unit)

    def _repaired_terms(self) -> Iterator[tuple[slice, Tensor, Tensor, Tensor]]:
        """Blocks of repaired sums: their indices, and the logarithms of each term's two factors."""
        step = max(1, _BLOCK // self.inputs.magnified.shape[-1])
        for start in range(0, len(self.repaired), step):
            block = slice(start, start + step)
            indices = self.repaired[block].T
            node, row, output, bin_ = indices
            log_kernel = self.distances.exact[bin_].mul_(-self.weight[node, output, None])
            log_kernel -= self.log_peaks[node, output]
            yield block, indices, log_kernel, self.inputs.log_pmfs(node, row)


def _checked_totals(pmfs: Tensor) -> Tensor:
    """The sum of each pmf, (batch, inputs, 1), which must be safe to divide by."""
    totals = pmfs.sum(-1, keepdim=True)
    least = 1 / _floor_of(totals.dtype) / torch.finfo(totals.dtype).max
    bad = ~(totals.isfinite() & (totals > least))
    if bad.any():
        row, node, _ = bad.nonzero()[0].tolist()
        raise InputError(
            f"pmfs[{row}, {node}] sums to {totals[row, node, 0]:.6g}; it must sum to 1."
        )
    return totals


def _exp(exponents: Tensor) -> Tensor:
    """exp, held within float64's range."""
    return exponents.clamp(-_LOG_HUGE, _LOG_HUGE).exp_()


def _log_sum_exp(terms: Tensor) -> Tensor:
    peak = terms.amax(1)
    return _exp(terms - peak[:, None]).sum(1).log_().add_(peak)
