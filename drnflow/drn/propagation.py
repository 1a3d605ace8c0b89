"""One layer of a DRN: equations 5 to 7 of the paper."""

import math
from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from drnflow.drn.kernel_sums import InnerSums, Inputs, bin_centres
from drnflow.errors import InputError


def propagate(
    pmfs: Tensor,
    weight: Tensor,
    quadratic_bias: Tensor,
    quadratic_position: Tensor,
    absolute_bias: Tensor,
    absolute_position: Tensor,
    *,
    bins: int | None = None,
) -> Tensor:
    """Map pmfs (batch, inputs, input bins) to pmfs (batch, outputs, bins).

    Args:
        pmfs: in float32 or float64. Their bins are equal parts of a unit support.
        weight: (outputs, inputs). A positive weight w blurs its input by a variance of 1 / 2w.
        quadratic_bias, absolute_bias: (outputs,). How hard each output is pulled to a position.
        quadratic_position, absolute_position: (outputs,). Those positions, on the unit support.
        bins: the bins of each output; by default, as many as come in.

    The result has the dtype of `pmfs`, and is differentiable once in every argument. A gradient
    beyond the dtype's range, which only a nearly empty input bin can have, comes back huge but
    finite.

    >>> no_bias = torch.zeros(4, 1)
    >>> propagate(torch.tensor([[[0.9, 0.1]]]), torch.tensor([[4.0]]), *no_bias)
    tensor([[[0.6848, 0.3152]]])
    """
    biases = (quadratic_bias, quadratic_position, absolute_bias, absolute_position)
    check_layer(pmfs, weight, biases, bins)
    bias = log_bias(*biases, bins=bins or pmfs.shape[-1])
    return apply_layer(pmfs, weight, bias, log_in=False, log_out=False)


def log_bias(
    quadratic_bias: Tensor,
    quadratic_position: Tensor,
    absolute_bias: Tensor,
    absolute_position: Tensor,
    *,
    bins: int,
) -> Tensor:
    """Equation 6, as (outputs, bins) in float64."""
    centres = bin_centres(bins, quadratic_bias.device)
    quadratic = quadratic_bias[:, None] * (centres - quadratic_position[:, None]) ** 2
    absolute = absolute_bias[:, None] * (centres - absolute_position[:, None]).abs()
    return -quadratic - absolute


def log_unnormalised(
    values: Tensor, weight: Tensor, bias: Tensor, *, log_in: bool, needed: Tensor | bool
) -> tuple[Tensor, InnerSums]:
    """Equation 5 in logarithms, up to a constant, and the sums behind it.

        log P(s) = bias(s) + sum over inputs i of log sum over t of pmf_i(t) exp(-w_i (s - t)^2)

    Args:
        values: the input pmfs, or with `log_in` their logarithms: (batch, inputs, input bins).
        weight, bias: (outputs, inputs), and the log bias (outputs, bins).
        needed: the bins of the result, (batch, outputs, bins), that must be finite. Any other may
            come back as -inf, if its share is far below rounding.
    """
    sums = InnerSums(Inputs(values, logarithms=log_in), weight, bins=bias.shape[-1])
    bias = (bias - bias.amax(-1, keepdim=True)).to(sums.log_product.dtype)
    if sums.doubtful is None:
        return sums.log_product.add_(bias), sums
    # The floor can only have made a sum too high. So a bin that is negligible even with its floored
    # sums needs no repair: one below about 1e-15 of the peak in float32, or 1e-183 in float64.
    estimate = sums.log_product + bias
    trusted_peak = estimate.masked_fill(sums.doubtful, -math.inf).amax(-1, keepdim=True)
    negligible = trusted_peak + 2 / 3 * math.log(sums.trusted)
    matters = (estimate > negligible) | needed
    sums.repair(sums.doubtful & matters)
    logits = sums.log_product + bias
    return logits.masked_fill_(sums.doubtful & ~matters, -math.inf), sums


def apply_layer(
    values: Tensor, weight: Tensor, bias: Tensor, *, log_in: bool, log_out: bool
) -> Tensor:
    """Equations 5 and 7. Either side may be logarithms, which keep tails that a pmf would lose."""
    if torch.is_grad_enabled() and any(x.requires_grad for x in (values, weight, bias)):
        return _Differentiable.apply(values, weight, bias, log_in, log_out)
    logits, _ = log_unnormalised(values, weight, bias, log_in=log_in, needed=log_out)
    return (log_normalised(logits) if log_out else logits.softmax(-1)).to(values.dtype)


def log_normalised(logits: Tensor) -> Tensor:
    """Equation 7, in logarithms, along the last axis."""
    if logits.shape[-1] >= 16:
        return logits.log_softmax(-1)
    # Torch vectorises along the last axis, which is slow if that is short.
    return logits.movedim(-1, 0).log_softmax(0).movedim(0, -1).contiguous()


class _Differentiable(torch.autograd.Function):
    """`apply_layer` with a backward pass of its own, which is as exact as the forward one."""

    @staticmethod
    def forward(
        ctx: Any, values: Tensor, weight: Tensor, bias: Tensor, log_in: bool, log_out: bool
    ) -> Tensor:
        # An empty output bin still counts in its logarithm, and in the gradient in plain pmfs.
        every_bin = log_out or (ctx.needs_input_grad[0] and not log_in)
        logits, sums = log_unnormalised(values, weight, bias, log_in=log_in, needed=every_bin)
        log_pmfs = log_normalised(logits)
        ctx.sums, ctx.log_out = sums, log_out
        ctx.save_for_backward(log_pmfs, values, weight)  # the last two: to catch in-place changes
        return (log_pmfs if log_out else log_pmfs.exp()).to(values.dtype)

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        log_pmfs, _, _ = ctx.saved_tensors
        pmfs = log_pmfs.exp()
        gradient = gradient.to(log_pmfs.dtype).contiguous()
        # `in_x` is the loss's gradient in x. That in the logits is factor * exp(log_factor).
        if ctx.log_out:
            factor = gradient - pmfs * gradient.sum(-1, keepdim=True)
            log_factor = None
            in_logits = factor
        else:
            factor = gradient - (pmfs * gradient).sum(-1, keepdim=True)
            log_factor = log_pmfs
            in_logits = factor * pmfs
        in_values = None
        if ctx.needs_input_grad[0]:
            in_values = ctx.sums.input_gradients(factor, log_factor)
        in_weight = (ctx.sums.weight_slopes() * in_logits).sum((1, 3)).T
        in_bias = in_logits.sum(0)
        return in_values, in_weight, in_bias, None, None


def check_layer(pmfs: Tensor, weight: Tensor, biases: tuple[Tensor, ...], bins: int | None) -> None:
    if pmfs.dtype not in (torch.float32, torch.float64):
        raise InputError(f"pmfs have dtype {pmfs.dtype}; convert them to float32 or float64.")
    if pmfs.ndim != 3 or 0 in pmfs.shape[1:]:
        raise InputError(f"pmfs have shape {tuple(pmfs.shape)}; give (batch, inputs, bins).")
    if weight.ndim != 2 or weight.shape[1] != pmfs.shape[1] or not len(weight):
        raise InputError(
            f"The weight has shape {tuple(weight.shape)}, but pmfs have {pmfs.shape[1]} inputs; "
            "give a weight of shape (outputs, inputs) and pmfs of shape (batch, inputs, bins)."
        )
    if any(bias.shape != weight.shape[:1] for bias in biases):
        raise InputError(
            f"The biases and positions have shapes {[tuple(bias.shape) for bias in biases]}; "
            f"give each the shape ({len(weight)},), one value an output."
        )
    if bins is not None and bins < 1:
        raise InputError(f"bins is {bins}; give a positive number, or None to keep the input's.")
