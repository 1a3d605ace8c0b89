"""Adam along the principal axes of recent gradients.

A DRN's parameters are few and strongly coupled, so plain Adam crawls along the valleys between
its coordinates. Turning the coordinates to follow those valleys costs little at this size.
"""

import math

import torch
from torch import Tensor
from torch.nn.functional import pad

_LARGEST_BLOCK = 400  # parameters that are turned together; the cost grows as its cube
_TURN_EVERY = 20  # steps
_AXES_DECAY = 0.7  # at each turn
_MEAN_DECAY, _SQUARE_DECAY, _NORM_DECAY = 0.95, 0.99, 0.9  # at each step
_CLIP = 2.0  # times the recent norm of the gradient


class RotatedAdam:
    def __init__(self, parameters: Tensor):
        blocks = math.ceil(len(parameters) / _LARGEST_BLOCK)
        size = math.ceil(len(parameters) / blocks)
        self.axes = parameters.new_ones(blocks, size).diag_embed()
        self.scatter = torch.zeros_like(self.axes, dtype=torch.float64)
        self.mean = parameters.new_zeros(blocks, 1, size)
        self.square = torch.zeros_like(self.mean)  # along the axes
        self.recent: list[Tensor] = []
        self.steps, self.norm = 0, 0.0

    def direction(self, gradient: Tensor) -> Tensor:
        """What to take from the parameters at a learning rate of 1."""
        self.steps += 1
        blocked = pad(self._clipped(gradient), (0, self.mean.numel() - len(gradient)))
        blocked = blocked.view_as(self.mean)
        self.recent.append(blocked)
        if len(self.recent) == _TURN_EVERY:
            self._turn()
        self.mean.lerp_(blocked, 1 - _MEAN_DECAY)
        self.square.lerp_((blocked @ self.axes) ** 2, 1 - _SQUARE_DECAY)
        spread = (self.square / (1 - _SQUARE_DECAY**self.steps)).sqrt_().add_(1e-12)
        move = (self.mean @ self.axes / spread) @ self.axes.mT
        return move.flatten()[: len(gradient)] / (1 - _MEAN_DECAY**self.steps)

    def _clipped(self, gradient: Tensor) -> Tensor:
        norm = float(gradient.norm())
        typical = self.norm or norm
        allowed = min(norm, _CLIP * typical)
        self.norm = _NORM_DECAY * typical + (1 - _NORM_DECAY) * allowed
        return gradient * (allowed / norm) if allowed < norm else gradient

    def _turn(self) -> None:
        recent, self.recent = torch.cat(self.recent, 1).double(), []
        self.scatter.baddbmm_(recent.mT, recent, beta=_AXES_DECAY)
        axes = torch.linalg.eigh(self.scatter).eigenvectors.to(self.axes.dtype)
        self.square = self.square @ (self.axes.mT @ axes) ** 2
        self.axes = axes
