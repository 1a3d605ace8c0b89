"""What training minimises: a data loss in nats, and two optional penalties."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from drnflow.distributions.grid import Floats
from drnflow.drn.fitted import FittedNetwork

Loss = Literal["js", "likelihood"]


@dataclass(frozen=True)
class Objective:
    loss: Loss
    ridge: float
    negative_penalty: Any  # one value an input, as an array or a tensor like the parameters

    def penalty(self, layers: Sequence[Any]) -> Any:
        """The penalty on layers of NumPy arrays or of tensors.

        The ridge is on the bias's coefficients, or a far position would buy a free slope.
        """
        total = (self.negative_penalty * layers[0].weight.clip(max=0) ** 2).sum()
        for layer in layers if self.ridge else ():
            slope = 2 * layer.quadratic_bias * (0.5 - layer.quadratic_position)
            squares = layer.quadratic_bias**2 + slope**2 + layer.absolute_bias**2
            total = total + self.ridge * squares.sum()
        return total


def mean_loss(loss: Loss, network: FittedNetwork, inputs: Floats, targets: Floats) -> float:
    """The data loss of a fitted network, for targets of shape (rows, outputs, bins)."""
    count = targets.size // targets.shape[-1]
    if loss == "likelihood":
        filled = targets > 0
        return -float(targets[filled] @ network.log_pmfs(inputs, needed=filled)[filled]) / count

    def negative_entropy(values: Floats) -> float:
        return float(np.vdot(values, np.log(values + 1e-300))) / count

    pmfs = network.pmfs(inputs)
    apart = negative_entropy(pmfs) + negative_entropy(targets)
    return (apart - negative_entropy(pmfs + targets)) / 2 + math.log(2)
