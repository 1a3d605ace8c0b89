"""What training minimises: a data loss in nats, and two optional penalties."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from drnflow.distributions.grid import Floats
from drnflow.drn.fitted import BIAS_COEFFICIENTS, WEIGHTS, FittedNetwork, Layer, Loss, Pairs


@dataclass(frozen=True)
class Objective:
    """mean loss + ridge * sum(bias coefficients^2) + sum(negative_penalty * min(weight, 0)^2)."""

    loss: Loss
    ridge: float
    negative_penalty: Floats  # one value an input
    node_ridges: Sequence[Floats] = ()  # in place of `ridge`: for each layer, one value a node

    def scored(self, network: FittedNetwork, pairs: Pairs) -> FittedNetwork:
        """The network with its `train_loss` and `objective` on these pairs."""
        loss = network.mean_loss(*pairs)
        return replace(network, train_loss=loss, objective=loss + self.penalty(network.layers))

    def penalty(self, layers: Sequence[Layer]) -> float:
        values = np.concatenate([layer.table().ravel() for layer in layers])
        on_any_sign, on_negative = self.factors(layers)
        return float(on_any_sign @ values**2 + on_negative @ np.minimum(values, 0) ** 2)

    def factors(self, layers: Sequence[Layer]) -> tuple[Floats, Floats]:
        """What multiplies each parameter's square: always, and where it is negative.

        Both are (parameters,), in the order of the layers' tables, flattened.
        """
        on_any_sign, on_negative = [], []
        for depth, layer in enumerate(layers):
            always, negative = np.zeros((2, *layer.table().shape))
            # The ridge covers the slope, which a small bias at a far position could make large.
            ridge = self.node_ridges[depth][:, None] if self.node_ridges else self.ridge
            always[:, BIAS_COEFFICIENTS] = ridge
            # A hidden node can carry any input, so weights on it get the largest penalty.
            negative[:, WEIGHTS] = self.negative_penalty.max() if depth else self.negative_penalty
            on_any_sign.append(always.ravel())
            on_negative.append(negative.ravel())
        return np.concatenate(on_any_sign), np.concatenate(on_negative)
