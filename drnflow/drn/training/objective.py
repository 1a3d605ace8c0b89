"""What training minimises: a data loss in nats, and two optional penalties."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from drnflow.drn.fitted import Loss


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
