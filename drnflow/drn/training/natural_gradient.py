"""Natural-gradient steps on minibatches, for networks with hidden layers.

A DRN's parameters are few and strongly coupled, so plain gradient steps crawl along the valleys
between them. With g the gradient and F the Gauss-Newton curvature of the loss (its Fisher
information), both running means over the batches, a step is

    move = -learning_rate * (F + damping)^-1 g,

shortened where it would change the predictions by more than a share of their present error.
Useful weights run from below 1 to thousands, so each parameter moves as unit * sinh(x): evenly
near zero, and by ratios far from it. Training is in float32.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

from drnflow.drn.fitted import KINK, Layer, Loss, Pairs
from drnflow.drn.memory import LARGEST_BLOCK
from drnflow.drn.training.backpropagation import ForwardPass
from drnflow.drn.training.objective import Objective
from drnflow.errors import DrnflowError

_UNIT = 10.0  # of weights and biases
_KINK_UNIT = 0.5
_LARGEST_X = 16.0  # a weight of 4e7 is already the identity
_LARGEST_MOVE = 0.5  # in x
_GRADIENT_DECAY = 0.8  # of its running mean, at each step
_CURVATURE_DECAY = 0.9
_DAMPING = 2e-3  # times the loss
_TRUST = 0.15  # the largest change in the predictions, as a share of their error
_WARM_UP = 0.05  # of the steps
_CHECKPOINTS = 10


@dataclass(frozen=True)
class Schedule:
    """The options of `DRNRegressor` that only hidden layers use."""

    steps: int
    batch_size: int
    learning_rate: float
    seed: int
    device: str


def descend(
    start: Sequence[Layer],
    bins: Sequence[int],
    pairs: Pairs,
    objective: Objective,
    schedule: Schedule,
) -> Iterator[tuple[Layer, ...]]:
    """The layers at evenly spaced steps, up to the last. `bins` are those of each one's outputs."""

    def as_tensor(values: np.ndarray) -> Tensor:
        return torch.tensor(values, dtype=torch.float32, device=schedule.device)

    inputs, targets = map(as_tensor, pairs)
    on_any_sign, on_negative = map(as_tensor, objective.factors(start))
    parameters = _Parameters([as_tensor(layer.table()) for layer in start])
    model = _QuadraticModel(parameters.x)
    generator = torch.Generator().manual_seed(schedule.seed)
    batches = _batches(len(inputs), schedule.batch_size, generator)
    steps_between_checkpoints = math.ceil(schedule.steps / _CHECKPOINTS)
    for step in range(1, schedule.steps + 1):
        rows = next(batches).to(inputs.device)
        needed = objective.loss == "likelihood" and targets[rows] > 0
        forward = ForwardPass(parameters.tables(), bins, inputs=inputs[rows], needed=needed)
        loss, in_log_pmfs = _divergence(objective.loss, forward, targets[rows])
        slopes = parameters.slopes_in_x()
        gradient = forward.row_gradients(in_log_pmfs).mean(0) * slopes
        noise = _noise(objective.loss, forward.pmfs, generator)
        probes = forward.row_gradients(noise) * slopes
        if not (gradient.isfinite().all() and probes.isfinite().all()):
            raise DrnflowError(
                f"Training diverged at step {step}; lower learning_rate from "
                f"{schedule.learning_rate}."
            )
        model.update(loss, gradient, probes)

        move, size = _penalised_move(model, parameters, on_any_sign, on_negative)
        length = min(schedule.learning_rate, _TRUST * math.sqrt(model.loss / size))
        parameters.move(move * length * _share_of_rate(step, schedule.steps))
        if (schedule.steps - step) % steps_between_checkpoints == 0:
            yield parameters.layers()


def _penalised_move(
    model: "_QuadraticModel", parameters: "_Parameters", on_any_sign: Tensor, on_negative: Tensor
) -> tuple[Tensor, float]:
    """`model.minimum` with the penalties, whose factors are as `Objective.factors` gives them."""
    values, slopes = parameters.values(), parameters.slopes_in_x()

    def minimum(factors: Tensor) -> tuple[Tensor, float]:
        return model.minimum(
            penalty_gradient=2 * factors * values * slopes,
            penalty_curvature=2 * factors * slopes**2,
        )

    # The penalty on negative weights applies to those that are so, or that the move makes so.
    factors = on_any_sign + on_negative * (values < 0)
    move, size = minimum(factors)
    turns_negative = (values >= 0) & (values + slopes * move < 0)
    further_factors = on_negative * turns_negative
    return minimum(factors + further_factors) if further_factors.any() else (move, size)


class _Parameters:
    """All the layers' tables as one vector, unit * sinh(x)."""

    def __init__(self, tables: Sequence[Tensor]):
        self._shapes = [table.shape for table in tables]
        units = [torch.full_like(table, _UNIT) for table in tables]
        for table in units:
            table[:, KINK] = _KINK_UNIT
        self._units = torch.cat([table.flatten() for table in units])
        values = torch.cat([table.flatten() for table in tables])
        self.x = (values / self._units).asinh()

    def values(self) -> Tensor:
        return self._units * self.x.sinh()

    def slopes_in_x(self) -> Tensor:
        """d value / dx, for each."""
        return self._units * self.x.cosh()

    def move(self, change: Tensor) -> None:
        self.x += change.clamp(-_LARGEST_MOVE, _LARGEST_MOVE)
        self.x.clamp_(-_LARGEST_X, _LARGEST_X)

    def tables(self) -> list[Tensor]:
        parts = self.values().split([shape.numel() for shape in self._shapes])
        return [part.view(shape) for part, shape in zip(parts, self._shapes, strict=True)]

    def layers(self) -> tuple[Layer, ...]:
        return tuple(Layer.from_table(table.cpu().double().numpy()) for table in self.tables())


class _QuadraticModel:
    """Running means of the loss, its gradient and its curvature.

    The cost of solving grows as the cube of the parameters, so a large network's curvature is kept
    only within blocks of neighbouring ones.
    """

    def __init__(self, x: Tensor):
        self._blocks = math.ceil(len(x) / LARGEST_BLOCK)
        self._block_size = math.ceil(len(x) / self._blocks)
        self.loss = 0.0
        self._gradient = torch.zeros_like(x)
        self._curvature = x.new_zeros(self._blocks, self._block_size, self._block_size)
        self._probes = torch.zeros_like(x[None])  # of the latest batch
        self._updates = 0

    def update(self, loss: float, gradient: Tensor, probes: Tensor) -> None:
        """Add a batch. The mean outer product of its `probes`, (rows, parameters), estimates F."""
        self._updates += 1
        # The divisors undo the means' start from zero, as in Adam.
        share = (1 - _GRADIENT_DECAY) / (1 - _GRADIENT_DECAY**self._updates)
        self.loss += share * (loss - self.loss)
        self._gradient.lerp_(gradient, share)
        share = (1 - _CURVATURE_DECAY) / (1 - _CURVATURE_DECAY**self._updates)
        blocked = self._in_blocks(probes)
        self._curvature.baddbmm_(blocked.mT, blocked, beta=1 - share, alpha=share / len(probes))
        self._probes = probes

    def minimum(self, penalty_gradient: Tensor, penalty_curvature: Tensor) -> tuple[Tensor, float]:
        """The move to the minimum of the damped model, and its size, move' F move / 2."""
        gradient = self._gradient + penalty_gradient
        matrix = self._curvature.clone()
        diagonal = matrix.diagonal(dim1=1, dim2=2)
        diagonal *= 1 + 1e-4  # above rounding, so that the matrix stays positive definite
        diagonal += self._in_blocks(penalty_curvature[None])[:, 0] + _DAMPING * self.loss
        factor = torch.linalg.cholesky(matrix)
        solved = torch.cholesky_solve(self._in_blocks(gradient[None]).mT, factor)
        move = -solved.flatten()[: len(gradient)]
        # The blocks miss how their moves add up, which the latest probes show.
        by_blocks = float(-move @ gradient)
        by_probes = float((self._probes @ move).square().mean())
        return move, max(by_blocks, by_probes, 1e-30) / 2

    def _in_blocks(self, rows: Tensor) -> Tensor:
        """(rows, parameters) -> (blocks, rows, block size), filled up with zeros."""
        padded = pad(rows, (0, self._blocks * self._block_size - rows.shape[1]))
        return padded.view(len(rows), self._blocks, self._block_size).transpose(0, 1)


def _batches(rows: int, batch_size: int, generator: torch.Generator) -> Iterator[Tensor]:
    """Without end, each row once before any comes again."""
    while True:
        order = torch.randperm(rows, generator=generator)
        yield from order.tensor_split(math.ceil(rows / batch_size))


def _divergence(loss: Loss, forward: ForwardPass, targets: Tensor) -> tuple[float, Tensor]:
    """The mean loss above that of a perfect prediction, and each row's gradient in `log_pmfs`."""
    pmfs, outputs = forward.pmfs, targets.shape[1]
    if loss == "js":
        log_middle = ((pmfs + targets) / 2).log()
        in_log_pmfs = pmfs * (pmfs.log() - log_middle) / 2
        terms = in_log_pmfs + (targets.xlogy(targets) - targets * log_middle) / 2
    else:
        in_log_pmfs = -targets
        terms = targets.xlogy(targets) - targets * forward.log_pmfs.masked_fill(targets == 0, 0)
    mean = float(terms.sum(-1).mean().clamp_min(1e-7))  # float32 resolves no less
    return mean, in_log_pmfs / outputs


def _noise(loss: Loss, pmfs: Tensor, generator: torch.Generator) -> Tensor:
    """A random gradient in `log_pmfs`, whose covariance is the loss's curvature in them.

    Near its minimum the likelihood's curvature is the pmf, and the Jensen-Shannon divergence's is
    a quarter of that. So this noise, sent back through the network, has the covariance F.
    """
    curvature = pmfs / pmfs.shape[1] / (4 if loss == "js" else 1)
    return curvature.sqrt() * torch.randn(pmfs.shape, generator=generator).to(pmfs)


def _share_of_rate(step: int, steps: int) -> float:
    """A short rise to 1, and then an even fall to 0."""
    done = (step - 0.5) / steps
    return min(done / _WARM_UP, (1 - done) / (1 - _WARM_UP))
