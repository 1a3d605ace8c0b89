"""A fit from start to end, without scikit-learn, which takes long to import."""

import math
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, replace
from typing import Literal, get_args

import numpy as np
from numpy.typing import ArrayLike

from drnflow.distributions.grid import Floats
from drnflow.drn.checks import (
    as_pairs,
    check_count,
    check_device,
    check_number,
    per_input,
    with_node_axis,
)
from drnflow.drn.fitted import LOSSES, FittedNetwork, Loss, Pairs
from drnflow.drn.memory import refuse_too_large
from drnflow.drn.training.newton import fit_layer
from drnflow.drn.training.objective import Objective
from drnflow.errors import DrnflowError, InputError

Start = Literal["random", "single_layer"]


@dataclass(eq=False)
class Trainer:
    """The options of `DRNRegressor`, which describes them."""

    hidden: Sequence[int] = ()
    seed: int = 0
    _: KW_ONLY
    hidden_bins: int | None = None
    loss: Loss = "js"
    ridge: float = 0.0
    negative_penalty: ArrayLike = 0.0
    initial_weight: ArrayLike | None = None
    start: Start = "random"
    steps: int = 300
    batch_size: int = 100
    learning_rate: float = 0.5
    device: str = "cpu"
    max_gigabytes: float = 2.0

    def train(
        self, X: ArrayLike, y: ArrayLike, validation: tuple[ArrayLike, ArrayLike] | None = None
    ) -> FittedNetwork:
        """A network fitted from scratch to the input pmfs X and their labels y."""
        inputs, labels = as_pairs(X, y)
        self.check_memory(inputs.shape, labels.shape)
        _, count, bins = inputs.shape
        untrained = FittedNetwork(
            layers=(),
            input_shape=(count, bins),
            output_shape=labels.shape[1:],
            hidden_bins=self.hidden_bins or bins,
            loss_name=self.loss,
        )
        pairs = inputs, with_node_axis(labels)
        held_out = None if validation is None else untrained.pairs(*validation)
        penalties = per_input("negative_penalty", self.negative_penalty, count, least=0)
        objective = Objective(self.loss, float(self.ridge), penalties)
        initial_weight = None
        if self.initial_weight is not None:
            initial_weight = per_input("initial_weight", self.initial_weight, count, least=-1e8)

        layer = fit_layer(*pairs, objective, initial_weight)
        network = objective.scored(replace(untrained, layers=(layer,)), pairs)
        if len(self.hidden):
            network = self._deepened(
                network,
                pairs=pairs,
                validation=held_out,
                objective=objective,
                initial_weight=initial_weight,
            )
        if not math.isfinite(network.objective):
            raise DrnflowError(
                f"The fit ended at a loss of {network.objective}; try another initial_weight."
            )
        return network

    def check_memory(self, X_shape: Sequence[int], Y_shape: Sequence[int]) -> None:
        """Raise the InputError that a fit would for a bad option, or for `max_gigabytes`.

        Args:
            X_shape, Y_shape: (n, inputs, bins), and (n, bins) or (n, outputs, bins).
        """
        self._check_options()
        rows, inputs, bins = X_shape
        hidden_bins = [self.hidden_bins or bins] * len(self.hidden)
        refuse_too_large(
            widths=[inputs, *self.hidden, math.prod(Y_shape[1:-1])],
            bins=[bins, *hidden_bins, Y_shape[-1]],
            batch=min(self.batch_size, rows),
            limit=self.max_gigabytes,
        )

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
        if self.loss not in LOSSES:
            raise InputError(f"loss is {self.loss!r}; choose one of {', '.join(LOSSES)}.")
        if self.start not in get_args(Start):
            raise InputError(
                f"start is {self.start!r}; choose one of {', '.join(get_args(Start))}."
            )
        check_number("ridge", self.ridge, least=0)
        check_number("learning_rate", self.learning_rate, least=1e-9)
        check_number("max_gigabytes", self.max_gigabytes, least=0)
        check_device(self.device)

    def _deepened(
        self,
        single: FittedNetwork,
        *,
        pairs: Pairs,
        validation: Pairs | None,
        objective: Objective,
        initial_weight: Floats | None,
    ) -> FittedNetwork:
        # Imported here, since only hidden layers need torch, which is slow to load.
        from drnflow.drn.training.deep import fit_deep
        from drnflow.drn.training.natural_gradient import Schedule

        schedule = Schedule(
            steps=int(self.steps),
            batch_size=int(self.batch_size),
            learning_rate=float(self.learning_rate),
            seed=int(self.seed),
            device=self.device,
        )
        network = fit_deep(
            single,
            self.hidden,
            pairs=pairs,
            validation=validation,
            objective=objective,
            schedule=schedule,
            from_single_layer=self.start == "single_layer",
            initial_weight=initial_weight,
        )
        return replace(network, single_layer=single)
