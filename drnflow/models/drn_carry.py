"""A DRN that corrects the `carry` forecast, trained on the likelihood of the actual returns."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from drnflow.drn.fitted import FittedNetwork
from drnflow.drn.training.trainer import Trainer
from drnflow.features.history import History
from drnflow.features.windows import Split
from drnflow.models.carry import Carry
from drnflow.models.drn import network_state
from drnflow.models.interface import Forecasts
from drnflow.state import State

NEAR_IDENTITY = 30_000.0  # a weight that passes the input on almost unchanged
RIDGE = 0.1  # on the biases, which would otherwise learn the last window's trend
STRIDE = 4  # neighbouring days' pairs are much alike


@dataclass(frozen=True)
class CarryDRN:
    name = "drn_carry"
    uses_seed = False
    members = ("carry",)

    def fit(self, past: History, split: Split, horizon: int, seed: int) -> State:
        # The first pairs are skipped, as the running averages may have only just begun.
        train = split.train[len(split.train) // 20 :: STRIDE]
        origins = np.concatenate([train, split.validation[::STRIDE]])
        carry = Carry().predict(Carry().fit(past, split, horizon, seed), past, origins)
        inputs = np.split(carry.pmfs[:, None], [len(train)])
        outcomes = np.split(carry.grid.histograms(past.outcomes(origins)), [len(train)])
        trainer = Trainer(loss="likelihood", ridge=RIDGE, initial_weight=NEAR_IDENTITY)
        return network_state(
            trainer, (inputs[0], outcomes[0]), (inputs[1], outcomes[1]), self.members
        )

    def blend(self, state: State, forecasts: Mapping[str, Forecasts]) -> Forecasts:
        carry = forecasts["carry"]
        pmfs = FittedNetwork.from_arrays(state.arrays).predict(carry.pmfs[:, None])
        return replace(carry, pmfs=pmfs, breadth=None)
