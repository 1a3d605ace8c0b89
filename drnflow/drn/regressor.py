"""The network and its training, as a scikit-learn estimator."""

import math
import warnings
from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, MultiOutputMixin, RegressorMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted, validate_data

from drnflow.distributions.grid import Floats
from drnflow.drn.fitted import FittedNetwork
from drnflow.drn.training.trainer import Trainer

if TYPE_CHECKING:
    from drnflow.drn.network import DRN


class DRNRegressor(MultiOutputMixin, RegressorMixin, BaseEstimator, Trainer):
    """Regression from pmfs X (n, inputs, bins) to pmfs y (n, bins) or (n, outputs, bins).

    It is a scikit-learn estimator. X may be (n, bins) if there is one input.

    Args:
        hidden: the number of nodes in each hidden layer.
        seed: fixes the start and the batches of a network with hidden layers.
        hidden_bins: the bins of a hidden node; by default, those of X.
        loss: "js" for the Jensen-Shannon divergence from y, or "likelihood" for minus the log
            probability of samples whose shares in each bin are y. Both are means, in nats.
        ridge: multiplies the squares of each node's two biases and of its quadratic term's slope
            at the middle of the support.
        negative_penalty: multiplies the squares of negative weights; one value, or one an input.
            Weights on hidden nodes get the largest of the values.
        initial_weight: where the weights on the inputs start; one value, or one an input.
        start: where hidden layers start. "random" suits a task that one layer does poorly, and
            "single_layer", which starts from that layer's fit, suits one that it does well.
        steps, batch_size: how many natural-gradient steps train hidden layers, and on how many
            pairs each.
        learning_rate: the largest share of a full Gauss-Newton step that one of those takes.
        device: where hidden layers are trained and `network_` is put: "cpu", or a GPU ("cuda").
        max_gigabytes: a fit whose network would need more memory than this is refused.

    After `fit`, `network_` is the `DRN`, and `objective_` is `train_loss_` plus the penalties.
    With hidden layers it is never above the single layer's, unless they are too coarse or too
    narrow to hold that layer. Then `fit` warns.

    >>> X = np.array([[0.8, 0.2, 0.0], [0.1, 0.8, 0.1], [0.0, 0.2, 0.8]])
    >>> model = DRNRegressor().fit(X, X)
    >>> model.predict([[0.5, 0.5, 0.0]]).round(2)
    array([[0.5, 0.5, 0. ]])
    """

    def fit(
        self, X: ArrayLike, y: ArrayLike, validation: tuple[ArrayLike, ArrayLike] | None = None
    ) -> Self:
        """Train from scratch.

        Args:
            X, y: the input pmfs and their labels, as arrays, lists or tensors.
            validation: further pairs (X, y). With hidden layers, they pick the step that is kept.
        """
        self._keep(self.train(X, y, validation))
        validate_data(self, X, y, skip_check_array=True)  # records n_features_in_
        if self._network.falls_short:
            *outputs, bins = self._network.output_shape
            warnings.warn(
                f"This network fits worse than one with no hidden layer, as its hidden layers are "
                f"too coarse or too narrow to hold that one. Set hidden_bins={bins}, with "
                f"{math.prod(outputs)} or more nodes in each layer.",
                stacklevel=2,
            )
        return self

    def predict(self, X: ArrayLike) -> Floats:
        """Pmfs in float64, one for each row of X, shaped as y was."""
        return self._fitted().predict(X)

    def mean_loss(self, X: ArrayLike, y: ArrayLike) -> float:
        """The mean, over these pairs, of the loss that the fit used: in nats, without penalties."""
        network = self._fitted()
        return network.mean_loss(*network.pairs(X, y))

    def score(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """Minus the mean Cramer distance from the predictions for X to y, so higher is better.

        That is the mean over bins of the squared gap between the two cdfs. It does not depend on
        the option `loss`, so a search can compare the losses.
        """
        network = self._fitted()
        inputs, labels = network.pairs(X, y)
        cdf_gaps = np.cumsum(network.pmfs(inputs) - labels, axis=-1)
        distances = np.mean(cdf_gaps**2, axis=(1, 2))
        return -float(np.average(distances, weights=sample_weight))  # type: ignore[arg-type]

    @property
    def parameter_count(self) -> int:
        """One for each connection, and four for each node."""
        return self._fitted().parameter_count

    @cached_property
    def network_(self) -> "DRN":
        """The fitted network as a torch module in float64. Changes to it change the model."""
        network = self._fitted()
        from drnflow.drn.network import DRN

        module = DRN.shaped_as(network, network.hidden).double().to(self.device)
        for name, values in network.parameters().items():
            parameter = module.get_parameter(name)
            parameter.data = parameter.new_tensor(values)
        return module

    def to_arrays(self) -> dict[str, NDArray[Any]]:
        """The fitted model as plain arrays, which suit safetensors and npz files."""
        return self._fitted().to_arrays()

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, NDArray[Any]], *, device: str = "cpu") -> Self:
        """The model that `to_arrays` described, ready for `predict` and `mean_loss`.

        Args:
            arrays: what `to_arrays` returned, or a file of them opened with `np.load`.
            device: where `network_` is put.
        """
        saved = FittedNetwork.from_arrays(arrays)
        model = cls(
            saved.hidden, hidden_bins=saved.hidden_bins, loss=saved.loss_name, device=device
        )
        model._check_options()
        model._keep(saved)
        return model

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.three_d_array = tags.input_tags.positive_only = True
        tags.target_tags.single_output = False
        return tags

    def _keep(self, network: FittedNetwork) -> None:
        self._network = network
        self.train_loss_, self.objective_ = network.train_loss, network.objective
        self.__dict__.pop("network_", None)  # the cached module of an earlier fit

    def _fitted(self) -> FittedNetwork:
        check_is_fitted(self)
        if "network_" in vars(self):  # the caller may have trained it further
            return replace(self._network, layers=self.network_.numpy_layers())
        return self._network
