"""The paper's model: a Distribution Regression Network from every market's pmf to the target's."""

from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from typing import Any, Literal

from drnflow.distributions import Floats, Integers
from drnflow.drn.fitted import FittedNetwork
from drnflow.drn.memory import TooLargeError
from drnflow.drn.training.trainer import Trainer
from drnflow.errors import InputError, option
from drnflow.features.history import History
from drnflow.features.windows import Split
from drnflow.models.interface import Forecasts
from drnflow.models.torch_thread import one_torch_thread
from drnflow.state import State

Pairs = tuple[Floats, Floats]

# Negative weights on other markets fit calm windows, and then forecast a rise in a crash.
NEGATIVE_PENALTY = 1e-4
RIDGE = 1e-6


@dataclass(frozen=True)
class PaperDRN:
    name = "drn"
    hidden: tuple[int, ...] = ()
    hidden_bins: int | None = None
    loss: Literal["js", "likelihood"] = "js"
    guard: bool = True
    device: str = "cpu"
    max_gigabytes: float = 2.0

    @property
    def uses_seed(self) -> bool:
        return bool(self.hidden)

    def trainer(self, inputs: int, seed: int) -> Trainer:
        penalty = [0.0] + [NEGATIVE_PENALTY * self.guard] * (inputs - 1)
        return Trainer(
            self.hidden,
            seed,
            hidden_bins=self.hidden_bins,
            loss=self.loss,
            ridge=RIDGE * self.guard,
            negative_penalty=penalty,
            device=self.device,
            max_gigabytes=self.max_gigabytes,
        )

    def pairs(self, past: History, origins: Integers) -> Pairs:
        if self.loss == "likelihood":
            return past.pmfs[origins], past.grid.histograms(past.outcomes(origins))
        return past.pmfs[origins], past.outcome_pmfs(origins)

    def fit(self, past: History, split: Split, horizon: int, seed: int) -> State:
        train = self.pairs(past, split.train)
        validation = self.pairs(past, split.validation)
        trainer = self.trainer(len(past.markets), seed)
        try:
            trainer.check_memory(train[0].shape, train[1].shape)  # before torch is imported
        except TooLargeError as error:
            remedy = f"Lower {option('hidden')} or {option('bins')}."
            if bins := error.hidden_bins:
                remedy = f"Set {option('hidden_bins', bins)}, or the model's own option."
            raise InputError(f"{error.cause} {remedy}") from None
        return network_state(trainer, train, validation, past.markets)

    def predict(self, state: State, history: History, origins: Integers) -> Forecasts:
        network = FittedNetwork.from_arrays(state.arrays)
        return Forecasts(history.grid, network.predict(history.pmfs[origins]))


def network_state(
    trainer: Trainer, train: Pairs, validation: Pairs, inputs: Sequence[str]
) -> State:
    """Train a network, and describe it. `inputs` names the weights of a single layer."""
    with one_torch_thread() if trainer.hidden else nullcontext():
        network = trainer.train(*train, validation=validation)
    arrays = network.to_arrays()
    info: dict[str, Any] = {
        "parameters": network.parameter_count,
        "train_loss": network.train_loss,
        "validation_loss": network.loss(*validation),
        "objective": network.objective,
    }
    if not network.hidden:
        info["weights"] = dict(zip(inputs, arrays["layers.0.weight"][0].tolist(), strict=True))
    return State(arrays, info)
