"""What training minimises: a data loss in nats, and two optional penalties."""

import math
from dataclasses import dataclass
from typing import Literal

import torch
from torch import Tensor

from drnflow.drn.network import DRN

Loss = Literal["js", "likelihood"]
ROWS_AT_ONCE = 512  # bounds the memory that prediction takes


def js_divergence(pmfs: Tensor, targets: Tensor) -> Tensor:
    """The mean Jensen-Shannon divergence between pmfs on the last axis."""
    tiny = torch.finfo(pmfs.dtype).tiny

    def negative_entropy(values: Tensor) -> Tensor:
        return (values * (values + tiny).log()).sum(-1).mean()

    apart = negative_entropy(pmfs) + negative_entropy(targets)
    return (apart - negative_entropy(pmfs + targets)) / 2 + math.log(2)


def cross_entropy(log_pmfs: Tensor, shares: Tensor) -> Tensor:
    """Minus the mean log probability of a sample's bin."""
    return -(shares * log_pmfs.masked_fill(shares == 0, 0)).sum(-1).mean()


@dataclass(frozen=True)
class Objective:
    loss: Loss
    ridge: float
    negative_penalty: Tensor  # one value an input

    def penalty(self, network: DRN) -> Tensor:
        """The ridge is on the bias's coefficients, or a far position would buy a free slope."""
        total = (self.negative_penalty * network.layers[0].weight.clamp_max(0) ** 2).sum()
        for layer in network.layers if self.ridge else ():
            slope = 2 * layer.quadratic_bias * (0.5 - layer.quadratic_position)
            squares = layer.quadratic_bias**2 + slope**2 + layer.absolute_bias**2
            total = total + self.ridge * squares.sum()
        return total


def data_loss(loss: Loss, network: DRN, inputs: Tensor, targets: Tensor) -> Tensor:
    if loss == "js":
        return js_divergence(network(inputs), targets)
    return cross_entropy(network(inputs, log=True), targets)


def mean_loss(loss: Loss, network: DRN, inputs: Tensor, targets: Tensor) -> float:
    """The data loss of any number of pairs, without gradients."""
    blocks = zip(inputs.split(ROWS_AT_ONCE), targets.split(ROWS_AT_ONCE), strict=True)
    with torch.inference_mode():
        return sum(len(x) * float(data_loss(loss, network, x, y)) for x, y in blocks) / len(inputs)
