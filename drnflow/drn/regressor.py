"""Fit and predict with NumPy arrays."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self, get_args

import numpy as np
from numpy.typing import ArrayLike, NDArray

from drnflow.distributions.estimator import Estimator, NotFittedError
from drnflow.distributions.grid import Floats
from drnflow.drn.checks import as_pmfs, check_count, check_device, check_number, per_input
from drnflow.drn.fitted import FittedNetwork, Layer, layers_in
from drnflow.drn.memory import refuse_too_large
from drnflow.drn.training.newton import fit_layer
from drnflow.drn.training.objective import Loss, Objective, mean_loss
from drnflow.errors import DrnflowError, InputError

if TYPE_CHECKING:
    from drnflow.drn.network import DRN

Pairs = tuple[Floats, Floats]
_LOSSES: tuple[Loss, ...] = get_args(Loss)


class DRNRegressor(Estimator):
    """Regression from pmfs X (n, inputs, bins) to pmfs Y (n, bins) or (n, outputs, bins).

    It is a scikit-learn estimator. X may be (n, bins) if there is one input.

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
        device: where hidden layers are trained and `network_` is put: "cpu", or a GPU ("cuda").
        max_gigabytes: a fit whose network would need more memory than this is refused.

    After `fit`, `network_` is the `DRN`, and `objective_` is `train_loss_` plus the penalties.

    >>> X = np.array([[0.8, 0.2, 0.0], [0.1, 0.8, 0.1], [0.0, 0.2, 0.8]])
    >>> model = DRNRegressor().fit(X, X)
    >>> model.predict([[0.5, 0.5, 0.0]]).round(2)
    array([[0.5, 0.5, 0. ]])
    """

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
        max_gigabytes: float = 2.0,
    ):
        self.hidden, self.seed, self.hidden_bins = hidden, seed, hidden_bins
        self.loss_name = loss  # `loss` is the method
        self.ridge, self.negative_penalty = ridge, negative_penalty
        self.initial_weight = initial_weight
        self.steps, self.batch_size, self.learning_rate = steps, batch_size, learning_rate
        self.device, self.max_gigabytes = device, max_gigabytes
        self._check_options()

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """The constructor's options by name."""
        return super().get_params() | {"loss": self.loss_name}

    def fit(
        self, X: ArrayLike, Y: ArrayLike, validation: tuple[ArrayLike, ArrayLike] | None = None
    ) -> Self:
        """Train from scratch.

        Args:
            X, Y: the input pmfs and their labels, as arrays, lists or tensors.
            validation: further pairs (X, Y). With hidden layers, they pick the step that is kept.
        """
        self._check_options()
        inputs, labels = _pairs(X, Y)
        _, count, bins = inputs.shape
        network = FittedNetwork((), (count, bins), labels.shape[1:], self.hidden_bins or bins)
        self.check_memory(inputs.shape, labels.shape)
        pairs = inputs, _with_node_axis(labels)
        held_out = None if validation is None else _pairs_for(network, *validation)
        penalties = per_input("negative_penalty", self.negative_penalty, count, least=0)
        objective = Objective(self.loss_name, float(self.ridge), penalties)
        start = None
        if self.initial_weight is not None:
            start = per_input("initial_weight", self.initial_weight, count, least=-1e8)
        if len(self.hidden):
            layers = self._fit_deep(network, pairs, held_out, objective, start)
        else:
            # Broad kernels, because one narrower than a bin has no gradient.
            broad = np.full(count, min(100, bins**2) / count)
            layers = (fit_layer(*pairs, objective, broad if start is None else start),)
        network = replace(network, layers=layers)
        loss = mean_loss(self.loss_name, network, *pairs)
        value = loss + float(objective.penalty(layers))
        if not math.isfinite(value):
            raise DrnflowError(f"The fit ended at a loss of {value}; try another initial_weight.")
        self._network, self.train_loss_, self.objective_ = network, loss, value
        self._fitted_loss = self.loss_name
        vars(self).pop("network_", None)
        return self

    def check_memory(self, X_shape: Sequence[int], Y_shape: Sequence[int]) -> None:
        """Raise the InputError that `fit` would if the network needs more than `max_gigabytes`.

        Args:
            X_shape, Y_shape: (n, inputs, bins), and (n, bins) or (n, outputs, bins).
        """
        rows, inputs, bins = X_shape
        refuse_too_large(
            [inputs, *self.hidden, math.prod(Y_shape[1:-1])],
            [bins, *[self.hidden_bins or bins] * len(self.hidden), Y_shape[-1]],
            min(self.batch_size, rows),
            self.max_gigabytes,
        )

    def predict(self, X: ArrayLike) -> Floats:
        """Pmfs in float64, one for each row of X, shaped as Y was."""
        network, inputs = self._fitted(), _inputs(X)
        _check_shape("X", inputs, network.input_shape)
        return network.pmfs(inputs).reshape(len(inputs), *network.output_shape)

    def loss(self, X: ArrayLike, Y: ArrayLike) -> float:
        """The mean data loss on the pairs X and Y, without penalties."""
        network = self._fitted()
        return mean_loss(self._fitted_loss, network, *_pairs_for(network, X, Y))

    def score(self, X: ArrayLike, Y: ArrayLike) -> float:
        """Minus the mean Cramer distance from the predictions for X to Y, so higher is better.

        That is the mean over bins of the squared gap between the two cdfs. It does not depend on
        the option `loss`, so a search can compare the losses.
        """
        network = self._fitted()
        inputs, labels = _pairs_for(network, X, Y)
        return -float(np.mean(np.cumsum(network.pmfs(inputs) - labels, axis=-1) ** 2))

    @property
    def parameter_count(self) -> int:
        """One for each connection, and four for each node."""
        return sum(values.size for values in self._fitted().parameters().values())

    @cached_property
    def network_(self) -> "DRN":
        """The fitted network as a torch module in float64. Changes to it change the model."""
        network = self._fitted()
        module = self._module(network, network.hidden).double()
        for name, values in network.parameters().items():
            parameter = module.get_parameter(name)
            parameter.data = parameter.new_tensor(values)
        return module

    def to_arrays(self) -> dict[str, NDArray[Any]]:
        """The fitted model as plain arrays, which suit safetensors and npz files."""
        return self._fitted().to_arrays() | {
            "loss": np.array([_LOSSES.index(self._fitted_loss)]),
            "objective": np.array([self.train_loss_, self.objective_]),
        }

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, NDArray[Any]], *, device: str = "cpu") -> Self:
        """The model that `to_arrays` described, ready for `predict` and `loss`.

        Args:
            arrays: what `to_arrays` returned, or a file of them opened with `np.load`.
            device: where `network_` is put.
        """
        model = cls(device=device)
        try:
            model._network = FittedNetwork.from_arrays(arrays)
            model.loss_name = model._fitted_loss = _LOSSES[arrays["loss"].item()]
            model.train_loss_, model.objective_ = arrays["objective"].tolist()
        except (LookupError, TypeError, ValueError) as error:
            raise InputError(
                f"These arrays are not a saved DRN ({error!r}); give all that to_arrays returned."
            ) from error
        model.hidden, model.hidden_bins = model._network.hidden, model._network.hidden_bins
        return model

    def _check_options(self) -> None:
        if np.ndim(self.hidden) != 1:
            raise InputError(
                f"hidden is {self.hidden!r}; give each layer's nodes, such as (10, 10)."
            )
        for nodes in self.hidden:
            check_count("A hidden layer's width", nodes)
        if self.hidden_bins is not None:
            check_count("hidden_bins", self.hidden_bins)
        check_count("seed", self.seed, least=0)
        check_count("steps", self.steps)
        check_count("batch_size", self.batch_size)
        if self.loss_name not in _LOSSES:
            raise InputError(f"loss is {self.loss_name!r}; choose one of {', '.join(_LOSSES)}.")
        check_number("ridge", self.ridge, least=0)
        check_number("learning_rate", self.learning_rate, least=1e-9)
        check_number("max_gigabytes", self.max_gigabytes, least=0)
        check_device(self.device)

    def _fit_deep(
        self,
        network: FittedNetwork,
        pairs: Pairs,
        held_out: Pairs | None,
        objective: Objective,
        start: Floats | None,
    ) -> tuple[Layer, ...]:
        from drnflow.drn.training.minibatch import Schedule, fit_network

        module = self._module(network, self.hidden)
        if start is not None:
            weight = module.layers[0].weight
            weight.data[:] = weight.new_tensor(start)
        schedule = Schedule(self.steps, self.batch_size, float(self.learning_rate))
        fit_network(module, pairs, held_out, objective, schedule, int(self.seed))
        return _layers_of(module)

    def _module(self, network: FittedNetwork, hidden: Sequence[int]) -> "DRN":
        from drnflow.drn.network import DRN

        *outputs, bins = network.output_shape
        return DRN(
            network.input_shape[0],
            hidden,
            math.prod(outputs),
            bins=bins,
            hidden_bins=network.hidden_bins,
            seed=int(self.seed),
        ).to(self.device)

    def _fitted(self) -> FittedNetwork:
        if not hasattr(self, "_network"):
            raise NotFittedError("This DRNRegressor has not been fitted; call fit(X, Y) first.")
        if "network_" in vars(self):  # the caller may have trained it further
            return replace(self._network, layers=_layers_of(self.network_))
        return self._network


def _layers_of(module: "DRN") -> tuple[Layer, ...]:
    return layers_in({name: value.cpu().numpy() for name, value in module.state_dict().items()})


def _inputs(X: ArrayLike) -> Floats:
    return _with_node_axis(as_pmfs("X", X, {3: "(n, inputs, bins)", 2: "(n, bins)"}))


def _pairs(X: ArrayLike, Y: ArrayLike) -> Pairs:
    inputs, labels = _inputs(X), as_pmfs("Y", Y, {2: "(n, bins)", 3: "(n, outputs, bins)"})
    if len(inputs) != len(labels) or not len(inputs):
        raise InputError(
            f"X has {len(inputs)} rows and Y has {len(labels)}; give one or more pairs."
        )
    return inputs, labels / labels.sum(-1, keepdims=True)


def _pairs_for(network: FittedNetwork, X: ArrayLike, Y: ArrayLike) -> Pairs:
    inputs, labels = _pairs(X, Y)
    _check_shape("X", inputs, network.input_shape)
    _check_shape("Y", labels, network.output_shape)
    return inputs, _with_node_axis(labels)


def _with_node_axis(pmfs: Floats) -> Floats:
    return pmfs if pmfs.ndim == 3 else pmfs[:, None]


def _check_shape(name: str, pmfs: Floats, shape: tuple[int, ...]) -> None:
    if pmfs.shape[1:] != shape:
        raise InputError(
            f"{name} has shape {pmfs.shape}, but the training data's is "
            f"(n, {', '.join(map(str, shape))}); give the same distributions on the same bins."
        )
