"""A batch's way through a network and back, with a gradient for each row.

Autograd gives only the sum over the rows, and the natural gradient needs them apart. A name such as
`in_logits` is a gradient in the logits.
"""

from collections.abc import Sequence

import torch
from torch import Tensor

from drnflow.drn.fitted import BIAS_COEFFICIENTS, KINK, WEIGHTS
from drnflow.drn.kernel_sums import bin_centres
from drnflow.drn.propagation import log_normalised, log_unnormalised

# A weight of -w can magnify the far tail of its input by exp(w). Tails below about exp(-35) of the
# peak are slow to work out, so a hidden layer keeps them only ahead of a weight below this.
_STRONGLY_NEGATIVE = -10.0


class ForwardPass:
    """A network's output for one batch, as `log_pmfs` and `pmfs` of shape (rows, outputs, bins).

    Args:
        tables: each layer's parameters, as in `Layer.table`.
        bins: the bins of each layer's outputs.
        inputs: pmfs, (rows, inputs, bins).
        needed: where `log_pmfs` must be finite. Elsewhere a negligible bin may be -inf.
    """

    def __init__(
        self, tables: Sequence[Tensor], bins: Sequence[int], inputs: Tensor, needed: Tensor | bool
    ):
        self._layers: list[_LayerPass] = []
        values = inputs
        for depth, (table, count) in enumerate(zip(tables, bins, strict=True)):
            later_weights = [later[:, WEIGHTS] for later in tables[depth + 1 :]]
            is_hidden = bool(later_weights)
            tails_matter = any(weight.min() < _STRONGLY_NEGATIVE for weight in later_weights)
            layer = _LayerPass(
                table, count, values, log_in=depth > 0, needed=tails_matter if is_hidden else needed
            )
            self._layers.append(layer)
            values = layer.log_pmfs
        self.log_pmfs, self.pmfs = values, self._layers[-1].pmfs

    def row_gradients(self, in_log_pmfs: Tensor) -> Tensor:
        """Each row's gradient in the tables, (rows, parameters), given that in `log_pmfs`."""
        by_layer: list[Tensor] = []
        for layer in reversed(self._layers):
            in_logits = in_log_pmfs - layer.pmfs * in_log_pmfs.sum(-1, keepdim=True)  # equation 7
            by_layer.insert(0, layer.table_gradients(in_logits).flatten(1))
            if layer is not self._layers[0]:
                in_log_pmfs = layer.sums.input_gradients(in_logits)
        return torch.cat(by_layer, dim=1)


class _LayerPass:
    """One layer's output, and the slopes of its logits in its parameters."""

    def __init__(
        self, table: Tensor, bins: int, values: Tensor, *, log_in: bool, needed: Tensor | bool
    ):
        weight = table[:, WEIGHTS]
        coefficients = table[:, BIAS_COEFFICIENTS]
        absolute_bias = coefficients[:, -1, None]
        centres = bin_centres(bins, table.device).to(table.dtype).expand(len(table), bins)
        from_middle = centres - 0.5
        from_kink = centres - table[:, KINK, None]
        # The log bias's slopes in its four parameters: (outputs, bins, 4).
        self.bias_slopes = torch.stack(
            [-(from_middle**2), -from_middle, -from_kink.abs(), absolute_bias * from_kink.sign()],
            dim=-1,
        )
        bias = (self.bias_slopes[..., :3] * coefficients[:, None]).sum(-1)
        logits, self.sums = log_unnormalised(values, weight, bias, log_in=log_in, needed=needed)
        self.log_pmfs = log_normalised(logits).to(values.dtype)
        self.pmfs = self.log_pmfs.clamp_min(-40).exp_()  # the floor keeps denormal floats away
        self.weight_slopes = self.sums.weight_slopes()

    def table_gradients(self, in_logits: Tensor) -> Tensor:
        """(rows, outputs, bins) -> (rows, outputs, inputs + 4)."""
        in_weights = (self.weight_slopes * in_logits).sum(-1).permute(1, 2, 0)
        in_biases = torch.bmm(in_logits.transpose(0, 1), self.bias_slopes).transpose(0, 1)
        return torch.cat([in_weights, in_biases], dim=-1)
