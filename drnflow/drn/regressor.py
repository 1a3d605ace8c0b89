"""Fit and predict with NumPy arrays."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, Self, get_args

import numpy as np
import torch
from numpy.typing import ArrayLike, NDArray
from torch import Tensor

from drnflow.drn.checks import as_device, as_number, as_pmfs, check_count, per_input
from drnflow.drn.network import DRN
from drnflow.drn.training.minibatch import Schedule, fit_network
from drnflow.drn.training.newton import fit_layer
from drnflow.drn.training.objective import ROWS_AT_ONCE, Loss, Objective, mean_loss
from drnflow.errors import DrnflowError, InputError

_LOSSES: tuple[Loss, ...] = get_args(Loss)


class DRNRegressor:
    """Regression from pmfs X (n, inputs, bins) to pmfs Y (n, bins) or (n, outputs, bins).

    Args:
        hidden: the number of nodes in each hidden layer.
        seed: fixes the start and the batches of a network with hidden layers.
        hidden_bins: the bins of a hidden node; by default, those of X.
        loss: "js" for the Jensen-Shannon divergence from Y, or "likelihood" for minus the log
            probability of samples whose shares in each bin are Y. Both are means, in nats.
        ridge: multiplies the squares of each node's two biases and of its quadratic term's slope
            at the middle of the support.
        negative_penalty: multiplies the squares of negative weights in the first layer; one
            value, or one an input.
        initial_weight: where the first layer's weights start; one value, or one an input.
        steps, batch_size, learning_rate: of Adam, which trains networks with hidden layers.
        device: "cpu", or a GPU such as "cuda".

    After `fit`, `network_` is the `DRN`, and `objective_` is `train_loss_` plus the penalties.
    """

    network_: DRN
    train_loss_: float
    objective_: float

    def __init__(
        self,
        hidden: Sequence[int] = (),
        seed: int = 0,
        *,
        hidden_bins: int | None = None,
        loss: Loss = "js",
        ridge: float = 0.0,
        negative_penalty: ArrayLike = 0.0,
        initial_weight: ArrayLike | None = None,
        steps: int = 1000,
        batch_size: int = 100,
        learning_rate: float = 0.1,
        device: str = "cpu",
    ):
        if np.ndim(hidden) != 1:
            raise InputError(f"hidden is {hidden!r}; give each layer's nodes, such as (10, 10).")
        for nodes in hidden:
            check_count("A hidden layer's width", nodes)
        if hidden_bins is not None:
            check_count("hidden_bins", hidden_bins)
        check_count("seed", seed, least=0)
        check_count("steps", steps)
        check_count("batch_size", batch_size)
        if loss not in _LOSSES:
            raise InputError(f"loss is {loss!r}; choose one of {', '.join(_LOSSES)}.")
        ridge = as_number("ridge", ridge, least=0)
        learning_rate = as_number("learning_rate", learning_rate, least=1e-9)
        self.hidden, self.seed, self.hidden_bins = tuple(hidden), int(seed), hidden_bins
        self.loss_name, self.ridge, self.negative_penalty = loss, ridge, negative_penalty
        self.initial_weight = initial_weight
        self.schedule = Schedule(steps, batch_size, learning_rate)
        self.device = as_device(device)

    def fit(
        self, X: ArrayLike, Y: ArrayLike, validation: tuple[ArrayLike, ArrayLike] | None = None
    ) -> Self:
        """Train from scratch. With hidden layers, `validation` picks the step that is kept."""
        inputs, labels = self._pairs(X, Y)
        targets, count = _with_output_axis(labels), inputs.shape[1]
        held_out = None
        if validation is not None:
            held_out = self._pairs_like(*validation, inputs.shape[1:], labels.shape[1:])
        penalties = per_input("negative_penalty", self.negative_penalty, count, least=0)
        objective = Objective(self.loss_name, self.ridge, inputs.new_tensor(penalties))
        network = self._network(inputs.shape[1:], labels.shape[1:])
        first = network.layers[0]
        if self.initial_weight is not None:
            start = per_input("initial_weight", self.initial_weight, count, least=-1e8)
            first.weight.data[:] = inputs.new_tensor(start)
        elif not self.hidden:
            # Broad kernels: one narrower than a bin has no gradient.
            first.weight.data[:] = min(100, inputs.shape[-1] ** 2) / count
        if self.hidden:
            fit_network(network, (inputs, targets), held_out, objective, self.schedule, self.seed)
        else:
            fit_layer(first, inputs, targets, objective)
        loss = mean_loss(self.loss_name, network, inputs, targets)
        with torch.no_grad():
            value = loss + float(objective.penalty(network))
        if not math.isfinite(value):
            raise DrnflowError(f"The fit ended at a loss of {value}; try another initial_weight.")
        self.network_, self.train_loss_, self.objective_ = network, loss, value
        self._shapes = (tuple(inputs.shape[1:]), tuple(labels.shape[1:]))
        return self

    def predict(self, X: ArrayLike) -> NDArray[np.float64]:
        """Pmfs in float64, one for each row of X, shaped as Y was."""
        network, inputs = self._fitted(), self._inputs(X)
        _check_shape("X", inputs, self._shapes[0])
        pmfs = np.empty((len(inputs), *self._shapes[1]))
        blocks = _with_output_axis(torch.from_numpy(pmfs)).split(ROWS_AT_ONCE)
        with torch.inference_mode():
            for block, rows in zip(blocks, inputs.split(ROWS_AT_ONCE), strict=True):
                block.copy_(network(rows))
        return pmfs

    def loss(self, X: ArrayLike, Y: ArrayLike) -> float:
        """The mean data loss, without penalties."""
        network = self._fitted()
        return mean_loss(self.loss_name, network, *self._pairs_like(X, Y, *self._shapes))

    @property
    def parameter_count(self) -> int:
        return sum(parameter.numel() for parameter in self._fitted().parameters())

    def to_arrays(self) -> dict[str, NDArray[Any]]:
        """The fitted model as plain arrays, which suit safetensors and npz files."""
        state = self._fitted().state_dict()
        return {name: value.cpu().numpy().copy() for name, value in state.items()} | {
            "input_shape": np.array(self._shapes[0]),
            "output_shape": np.array(self._shapes[1]),
            "hidden_bins": np.array([self.hidden_bins or self._shapes[0][-1]]),
            "loss": np.array([_LOSSES.index(self.loss_name)]),
            "objective": np.array([self.train_loss_, self.objective_]),
        }

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, NDArray[Any]], *, device: str = "cpu") -> Self:
        """The model that `to_arrays` described, ready for `predict` and `loss`."""
        model = cls(device=device)
        try:
            state = {name: torch.tensor(arrays[name]) for name in arrays if "layers." in name}
            depth = sum(name.endswith(".weight") for name in state)
            model.hidden = tuple(len(state[f"layers.{n}.weight"]) for n in range(depth - 1))
            model.hidden_bins = int(arrays["hidden_bins"].item())
            model.loss_name = _LOSSES[arrays["loss"].item()]
            model.train_loss_, model.objective_ = arrays["objective"].tolist()
            shapes = arrays["input_shape"].tolist(), arrays["output_shape"].tolist()
            model._shapes = tuple(shapes[0]), tuple(shapes[1])
            model.network_ = model._network(*shapes)
            model.network_.load_state_dict(state)
            if not all(value.isfinite().all() for value in state.values()):
                raise ValueError("a parameter is not finite")
        except (LookupError, RuntimeError, TypeError, ValueError) as error:
            raise InputError(
                f"These arrays are not a saved DRN ({error!r}); give all that to_arrays returned."
            ) from error
        return model

    def _network(self, input_shape: Sequence[int], output_shape: Sequence[int]) -> DRN:
        network = DRN(
            input_shape[0],
            self.hidden,
            math.prod(output_shape[:-1]),
            bins=output_shape[-1],
            hidden_bins=self.hidden_bins,
            seed=self.seed,
        )
        return network.to(self.device, torch.float64)

    def _fitted(self) -> DRN:
        if not hasattr(self, "network_"):
            raise DrnflowError("This DRNRegressor has not been fitted; call fit(X, Y) first.")
        return self.network_

    def _inputs(self, X: ArrayLike) -> Tensor:
        return torch.from_numpy(as_pmfs("X", X, {3: "(n, inputs, bins)"})).to(self.device)

    def _pairs(self, X: ArrayLike, Y: ArrayLike) -> tuple[Tensor, Tensor]:
        inputs, labels = self._inputs(X), as_pmfs("Y", Y, {2: "(n, bins)", 3: "(n, outputs, bins)"})
        if len(inputs) != len(labels) or not len(inputs):
            raise InputError(
                f"X has {len(inputs)} rows and Y has {len(labels)}; give one or more pairs."
            )
        return inputs, torch.from_numpy(labels / labels.sum(-1, keepdims=True)).to(self.device)

    def _pairs_like(
        self, X: ArrayLike, Y: ArrayLike, input_shape: Sequence[int], output_shape: Sequence[int]
    ) -> tuple[Tensor, Tensor]:
        inputs, labels = self._pairs(X, Y)
        _check_shape("X", inputs, input_shape)
        _check_shape("Y", labels, output_shape)
        return inputs, _with_output_axis(labels)


def _with_output_axis(labels: Tensor) -> Tensor:
    return labels if labels.ndim == 3 else labels[:, None]


def _check_shape(name: str, pmfs: Tensor, shape: Sequence[int]) -> None:
    if tuple(pmfs.shape[1:]) != tuple(shape):
        raise InputError(
            f"{name} has shape {tuple(pmfs.shape)}, but the training data's is "
            f"(n, {', '.join(map(str, shape))}); give the same distributions on the same bins."
        )
