"""DRN layers and networks as torch modules, and the paper's loss for training them by hand."""

import math
from collections.abc import Sequence
from typing import Self

import torch
from torch import Tensor, nn

from drnflow.drn.checks import check_count
from drnflow.drn.fitted import FittedNetwork, Layer, layers_in
from drnflow.drn.propagation import apply_layer, check_layer, log_bias, propagate


class DRNLayer(nn.Module):
    """Maps pmfs (batch, inputs, any bins) to pmfs (batch, outputs, bins).

    Its parameters are the arguments of `propagate`.

    Args:
        inputs, outputs: the numbers of pmfs that come in and go out.
        bins: the bins of each output; by default, as many as come in.
        seed: fixes the starting parameters.

    >>> DRNLayer(inputs=3, outputs=2, bins=5)(torch.full((8, 3, 10), 0.1)).shape
    torch.Size([8, 2, 5])
    """

    def __init__(self, inputs: int, outputs: int, bins: int | None = None, *, seed: int = 0):
        super().__init__()
        check_count("inputs", inputs)
        check_count("outputs", outputs)
        if bins is not None:
            check_count("bins", bins)
        self.bins = bins
        generator = torch.Generator().manual_seed(seed)

        def uniform(*shape: int, middle: float, reach: float) -> nn.Parameter:
            draws = torch.rand(shape, generator=generator, dtype=torch.float32)
            return nn.Parameter((middle + reach * (2 * draws - 1)).to(torch.get_default_dtype()))

        # Weights near zero make every node flat, and equal ones make every node alike. Either way
        # little gradient passes a few layers.
        self.weight = uniform(outputs, inputs, middle=20 / inputs, reach=18 / inputs**0.5)
        self.quadratic_bias = uniform(outputs, middle=0, reach=5)
        self.quadratic_position = uniform(outputs, middle=0.5, reach=0.5)
        self.absolute_bias = uniform(outputs, middle=0, reach=5)
        self.absolute_position = uniform(outputs, middle=0.5, reach=0.5)

    @property
    def biases(self) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        return (
            self.quadratic_bias,
            self.quadratic_position,
            self.absolute_bias,
            self.absolute_position,
        )

    def forward(self, pmfs: Tensor) -> Tensor:
        return propagate(pmfs, self.weight, *self.biases, bins=self.bins)

    def extra_repr(self) -> str:
        outputs, inputs = self.weight.shape
        return f"inputs={inputs}, outputs={outputs}, bins={self.bins}"


class DRN(nn.Module):
    """Fully connected layers from pmfs (batch, inputs, any bins) to pmfs (batch, outputs, bins).

    Args:
        inputs, outputs: the numbers of pmfs that come in and go out.
        hidden: the number of nodes in each hidden layer.
        bins, hidden_bins: the bins of each output and hidden node; by default, the input's.
        seed: fixes the starting parameters.

    >>> network = DRN(inputs=3, hidden=(4, 4), hidden_bins=5)
    >>> network(torch.full((8, 3, 10), 0.1)).shape
    torch.Size([8, 1, 10])
    """

    def __init__(
        self,
        inputs: int,
        hidden: Sequence[int] = (),
        outputs: int = 1,
        *,
        bins: int | None = None,
        hidden_bins: int | None = None,
        seed: int = 0,
    ):
        super().__init__()
        widths = [inputs, *hidden, outputs]
        layer_bins = [hidden_bins] * len(hidden) + [bins]
        generator = torch.Generator().manual_seed(seed)
        seeds = torch.randint(2**31, (len(widths),), generator=generator)  # one for each layer
        self.layers: Sequence[DRNLayer] = nn.ModuleList(  # type: ignore[assignment]
            DRNLayer(widths[depth], widths[depth + 1], bins=count, seed=int(seeds[depth]))
            for depth, count in enumerate(layer_bins)
        )

    @classmethod
    def shaped_as(cls, network: FittedNetwork, hidden: Sequence[int], seed: int = 0) -> Self:
        """An untrained module with the inputs, outputs and bins of `network`."""
        *outputs, bins = network.output_shape
        return cls(
            inputs=network.input_shape[0],
            hidden=hidden,
            outputs=math.prod(outputs),
            bins=bins,
            hidden_bins=network.hidden_bins,
            seed=seed,
        )

    def numpy_layers(self) -> tuple[Layer, ...]:
        """A copy of the parameters, in float64."""
        return layers_in({name: value.cpu().numpy() for name, value in self.state_dict().items()})

    def forward(self, pmfs: Tensor, *, log: bool = False) -> Tensor:
        """The output pmfs, or with `log` their logarithms, exact however far out in the tails."""
        first = self.layers[0]
        check_layer(pmfs, first.weight, first.biases, first.bins)
        values = pmfs  # between layers these are logarithms, which keep the tails
        for depth, layer in enumerate(self.layers):
            is_hidden = depth < len(self.layers) - 1
            bias = log_bias(*layer.biases, bins=layer.bins or pmfs.shape[-1])
            values = apply_layer(
                values, layer.weight, bias, log_in=depth > 0, log_out=is_hidden or log
            )
        return values


def js_divergence(pmfs: Tensor, targets: Tensor) -> Tensor:
    """The mean Jensen-Shannon divergence between pmfs on the last axis, in nats.

    With H the entropy, that is H((p + q) / 2) - (H(p) + H(q)) / 2.

    Args:
        pmfs, targets: tensors of the same shape. The result is differentiable in both.

    >>> round(js_divergence(torch.tensor([[1.0, 0.0]]), torch.tensor([[0.0, 1.0]])).item(), 3)
    0.693
    """
    tiny = torch.finfo(pmfs.dtype).tiny

    def negative_entropy(values: Tensor) -> Tensor:
        return (values * (values + tiny).log()).sum(-1).mean()

    apart = negative_entropy(pmfs) + negative_entropy(targets)
    return (apart - negative_entropy(pmfs + targets)) / 2 + math.log(2)
