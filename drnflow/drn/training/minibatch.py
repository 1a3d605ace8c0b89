"""Minibatch training, for networks with hidden layers.

Useful weights run from below 1 to thousands, so each parameter moves as unit * sinh(x): evenly
near zero, and by ratios far from it. Training is in float32.
"""

import math
from dataclasses import replace
from typing import TYPE_CHECKING

import torch
from torch import Tensor
from torch.nn.utils import parameters_to_vector, vector_to_parameters

from drnflow.drn.fitted import ROWS_AT_ONCE, Loss, Pairs
from drnflow.drn.losses import data_loss
from drnflow.drn.network import DRN
from drnflow.drn.training.objective import Objective
from drnflow.drn.training.rotated_adam import RotatedAdam
from drnflow.errors import DrnflowError

if TYPE_CHECKING:
    from drnflow.drn.training.trainer import Trainer

_UNITS = {"weight": 10.0, "bias": 10.0, "position": 0.5}
_LIMIT = 16.0  # on x: a weight of 4e7 is already the identity
_WARM_UP = 0.05  # of the steps
_CHECKS = 20  # how often a whole run looks at the validation pairs


def fit_network(
    network: DRN,
    pairs: Pairs,
    validation: Pairs | None,
    objective: Objective,
    schedule: "Trainer",
) -> None:
    """Leave in `network` the last parameters, or the best at a check on the validation pairs."""
    parameters = list(network.float().parameters())
    as_tensor = parameters[0].new_tensor
    inputs, targets = map(as_tensor, pairs)
    held_out_pairs = [as_tensor(part) for part in validation or ()]
    objective = replace(objective, negative_penalty=as_tensor(objective.negative_penalty))
    units = parameters_to_vector(
        torch.full_like(parameter, _UNITS[name.replace(".", "_").rpartition("_")[2]])
        for name, parameter in network.named_parameters()
    )
    values = parameters_to_vector(parameters).detach()
    vector_to_parameters(values, parameters)  # each parameter is now a view of `values`
    x = (values / units).asinh()
    adam = RotatedAdam(x)
    best, best_loss = values, math.inf
    generator = torch.Generator().manual_seed(int(schedule.seed))
    batches: list[Tensor] = []
    for step in range(1, schedule.steps + 1):
        if not batches:
            order = torch.randperm(len(inputs), generator=generator).to(inputs.device)
            batches = list(order.tensor_split(math.ceil(len(order) / schedule.batch_size)))
        rows = batches.pop()
        with torch.enable_grad():
            loss = data_loss(objective.loss, network, inputs[rows], targets[rows])
            in_values = torch.autograd.grad(loss + objective.penalty(network.layers), parameters)
        gradient = torch.cat([part.flatten() for part in in_values]) * units * x.cosh()
        if not gradient.norm().isfinite():
            raise DrnflowError(
                f"Training diverged at step {step}; lower learning_rate from "
                f"{schedule.learning_rate}."
            )
        done = (step - 0.5) / schedule.steps
        share = min(done / _WARM_UP, (1 - done) / (1 - _WARM_UP))  # a short rise, then a fall to 0
        x -= float(schedule.learning_rate) * share * adam.direction(gradient)
        torch.mul(units, x.clamp_(-_LIMIT, _LIMIT).sinh(), out=values)
        if validation and (schedule.steps - step) % math.ceil(schedule.steps / _CHECKS) == 0:
            held_out = _total_loss(objective.loss, network, *held_out_pairs)
            if held_out < best_loss:
                best, best_loss = values.clone(), held_out
    vector_to_parameters(best, parameters)


def _total_loss(loss: Loss, network: DRN, inputs: Tensor, targets: Tensor) -> float:
    blocks = zip(inputs.split(ROWS_AT_ONCE), targets.split(ROWS_AT_ONCE), strict=True)
    with torch.inference_mode():
        return sum(len(x) * float(data_loss(loss, network, x, y)) for x, y in blocks)
