"""DRN layers and networks as torch modules."""

import math
from collections.abc import Iterator, Sequence
from itertools import groupby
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

        def uniform(middle: float, reach: float, *shape: int) -> nn.Parameter:
            draws = torch.rand(shape, generator=generator, dtype=torch.float32)
            return nn.Parameter((middle + reach * (2 * draws - 1)).to(torch.get_default_dtype()))

        # Weights near zero make every node flat, and equal ones make every node alike. Either way
        # little gradient passes a few layers.
        self.weight = uniform(20 / inputs, 18 / inputs**0.5, outputs, inputs)
        self.quadratic_bias = uniform(0, 5, outputs)
        self.quadratic_position = uniform(0.5, 0.5, outputs)
        self.absolute_bias = uniform(0, 5, outputs)
        self.absolute_position = uniform(0.5, 0.5, outputs)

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
        seeds = torch.randint(2**31, (len(widths),), generator=torch.Generator().manual_seed(seed))
        self.layers: Sequence[DRNLayer] = nn.ModuleList(  # type: ignore[assignment]
            DRNLayer(widths[depth], widths[depth + 1], count, seed=int(seeds[depth]))
            for depth, count in enumerate(layer_bins)
        )

    @classmethod
    def shaped_as(cls, network: FittedNetwork, hidden: Sequence[int], seed: int = 0) -> Self:
        """An untrained module with the inputs, outputs and bins of `network`."""
        *outputs, bins = network.output_shape
        widths = network.input_shape[0], hidden, math.prod(outputs)
        return cls(*widths, bins=bins, hidden_bins=network.hidden_bins, seed=seed)

    def numpy_layers(self) -> tuple[Layer, ...]:
        """A copy of the parameters, in float64."""
        return layers_in({name: value.cpu().numpy() for name, value in self.state_dict().items()})

    def forward(self, pmfs: Tensor, *, log: bool = False) -> Tensor:
        """The output pmfs, or with `log` their logarithms, exact however far out in the tails."""
        first = self.layers[0]
        check_layer(pmfs, first.weight, first.biases, first.bins)
        values = pmfs
        for depth, (layer, bias) in enumerate(
            zip(self.layers, self._log_biases(pmfs), strict=True)
        ):
            is_hidden = depth < len(self.layers) - 1
            values = apply_layer(
                values, layer.weight, bias, log_in=depth > 0, log_out=is_hidden or log
            )
        return values

    def _log_biases(self, pmfs: Tensor) -> Iterator[Tensor]:
        """Each layer's. Layers with the same bins go together, since the cost is all overhead."""
        for bins, group in groupby(self.layers, lambda layer: layer.bins or pmfs.shape[-1]):
            layers = list(group)
            joined = map(torch.cat, zip(*(layer.biases for layer in layers), strict=True))
            yield from log_bias(*joined, bins=bins).split([len(layer.weight) for layer in layers])
