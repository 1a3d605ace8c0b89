"""The paper's model: a Distribution Regression Network from every market's pmf to the target's."""

from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from typing import Annotated, Any

import numpy as np
from pydantic import Field

from drnflow.distributions import Floats, Integers
from drnflow.drn.fitted import FittedNetwork, Loss, Pairs
from drnflow.drn.memory import TooLargeError
from drnflow.drn.training.trainer import Start, Trainer
from drnflow.errors import InputError, option
from drnflow.features.history import History
from drnflow.features.windows import Split
from drnflow.models.interface import Forecasts
from drnflow.models.torch_thread import one_torch_thread
from drnflow.state import State

# The two penalties of the option `guard`. Without them, negative weights on other markets can fit a
# calm window, and then forecast a rise in a crash.
NEGATIVE_PENALTY = 1e-4
RIDGE = 1e-6

Count = Annotated[int, Field(ge=1, le=1_000_000)]
Penalty = Annotated[float, Field(ge=0, le=1e8)]


@dataclass(frozen=True)
class PaperDRN:
    """A DRN from the latest `lags` pmfs of each market to the target's pmf at the horizon.

    The other options are `DRNRegressor`'s. `ridge` and `negative_penalty` default to the guard's
    values, or to zero without `guard`. The target's newest pmf never gets the negative penalty.
    """

    name = "drn"
    hidden: tuple[int, ...] = ()
    hidden_bins: int | None = None
    lags: Annotated[int, Field(ge=1, le=60)] = 1
    loss: Loss = "js"
    guard: bool = True
    ridge: Penalty | None = None
    negative_penalty: Penalty | None = None
    initial_weight: Annotated[float, Field(ge=-1e8, le=1e8)] | None = None
    start: Start = "single_layer"
    steps: Count = 50  # few are needed from the single layer's fit
    batch_size: Count = Trainer.batch_size
    learning_rate: Annotated[float, Field(ge=1e-9, le=1e8)] = Trainer.learning_rate
    device: str = Trainer.device
    max_gigabytes: float = Trainer.max_gigabytes

    @property
    def uses_seed(self) -> bool:
        return bool(self.hidden)

    def trainer(self, inputs: int, seed: int) -> Trainer:
        ridge, negative_penalty = self.ridge, self.negative_penalty
        if ridge is None:
            ridge = RIDGE if self.guard else 0.0
        if negative_penalty is None:
            negative_penalty = NEGATIVE_PENALTY if self.guard else 0.0
        return Trainer(
            hidden=self.hidden,
            seed=seed,
            hidden_bins=self.hidden_bins,
            loss=self.loss,
            ridge=ridge,
            negative_penalty=[0.0] + [negative_penalty] * (inputs - 1),
            initial_weight=self.initial_weight,
            start=self.start,
            steps=self.steps,
            batch_size=self.batch_size,
            learning_rate=self.learning_rate,
            device=self.device,
            max_gigabytes=self.max_gigabytes,
        )

    def inputs(self, history: History, origins: Integers) -> Floats:
        """(origins, lags * markets, bins): each market's pmf at the origin, then the earlier ones.

        Days without a pmf are passed over. Where the history begins, its first day is repeated.
        """
        usable_rows = np.flatnonzero(history.usable)
        places = usable_rows.searchsorted(origins)[:, None] - np.arange(self.lags)
        pmfs = history.pmfs[usable_rows[places.clip(min=0)]]
        return pmfs.reshape(len(origins), -1, pmfs.shape[-1])

    def pairs(self, past: History, origins: Integers) -> Pairs:
        """Inputs and labels: the outcome's kernel estimate, or for the likelihood its histogram."""
        if self.loss == "likelihood":
            return self.inputs(past, origins), past.grid.histograms(past.outcomes(origins))
        return self.inputs(past, origins), past.outcome_pmfs(origins)

    def fit(self, past: History, split: Split, horizon: int, seed: int) -> State:
        names = [
            f"{market} lag {lag}" if lag else market
            for lag in range(self.lags)
            for market in past.markets
        ]
        trainer = self.trainer(inputs=len(names), seed=seed)
        _refuse_too_large(trainer, rows=len(split.train), inputs=len(names), bins=past.grid.bins)
        train = self.pairs(past, split.train)
        validation = self.pairs(past, split.validation)
        return network_state(trainer, train=train, validation=validation, input_names=names)

    def predict(self, state: State, history: History, origins: Integers) -> Forecasts:
        network = FittedNetwork.from_arrays(state.arrays)
        return Forecasts(history.grid, network.predict(self.inputs(history, origins)))


def network_state(
    trainer: Trainer, *, train: Pairs, validation: Pairs, input_names: Sequence[str]
) -> State:
    """Train a network, and give its arrays with the details that the `windows` table shows."""
    with one_torch_thread() if trainer.hidden else nullcontext():
        network = trainer.train(*train, validation=validation)
    info: dict[str, Any] = {
        "parameters": network.parameter_count,
        "train_loss": network.train_loss,
        "validation_loss": network.mean_loss(*network.pairs(*validation)),
        "objective": network.objective,
    }
    if network.single_layer is None:
        (weights,) = network.layers[0].weight.tolist()  # of the one output
        info["weights"] = dict(zip(input_names, weights, strict=True))
    else:
        info["single_layer_objective"] = network.single_layer.objective
    if network.falls_short:  # the job prints it, and the page shows it
        info["warning"] = (
            f"A network with {network.hidden_bins} hidden bins fitted worse than one with no "
            f"hidden layer: those bins do not suit these pmfs. Set "
            f"{option('hidden_bins', network.output_shape[-1])}, or the model's own option."
        )
    return State(network.to_arrays(), info)


def _refuse_too_large(trainer: Trainer, rows: int, inputs: int, bins: int) -> None:
    """The library's refusal, with a remedy in the pipeline's terms."""
    try:
        trainer.check_memory((rows, inputs, bins), (rows, bins))
    except TooLargeError as error:
        if error.hidden_bins:
            remedy = f"Set {option('hidden_bins', error.hidden_bins)}, or the model's own option."
        else:
            remedy = f"Lower {option('hidden')}, {option('bins')} or the model's lags."
        raise InputError(
            f"{error.cause} {remedy} If the memory is there, raise its max_gigabytes."
        ) from None
