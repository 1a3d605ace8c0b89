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
from drnflow.models.interface import Forecasts, MultiHorizonFit
from drnflow.state import State

NEAR_IDENTITY = 30_000.0  # a weight that passes the input on almost unchanged
RIDGE = 0.1  # on the biases, which would otherwise learn the last window's trend
STRIDE = 4  # days between the pairs that are used, as those of neighbouring days are much alike


@dataclass(frozen=True)
class CarryDRN(MultiHorizonFit):
    """One layer, from `carry`'s pmf to the histogram of the returns that came."""

    name = "drn_carry"
    uses_seed = False
    members = ("carry",)

    def fit_horizons(self, past: History, splits: Mapping[int, Split]) -> dict[int, State]:
        thinned = {horizon: _thinned(split) for horizon, split in splits.items()}
        origins = {
            horizon: np.append(split.train, split.validation) for horizon, split in thinned.items()
        }
        carry_states = Carry().fit_horizons(past, splits)
        carries = Carry().predict_from(carry_states, past, origins)
        trainer = Trainer(loss="likelihood", ridge=RIDGE, initial_weight=NEAR_IDENTITY)
        states = {}
        for horizon, carry in zip(splits, carries, strict=True):
            inputs = carry.pmfs[:, None]
            outcomes = past.at_horizon(horizon).outcomes(origins[horizon])
            labels = carry.grid.histograms(outcomes)
            train_size = len(thinned[horizon].train)
            states[horizon] = network_state(
                trainer,
                train=(inputs[:train_size], labels[:train_size]),
                validation=(inputs[train_size:], labels[train_size:]),
                input_names=self.members,
            )
        return states

    def blend(self, state: State, forecasts: Mapping[str, Forecasts]) -> Forecasts:
        carry = forecasts["carry"]
        pmfs = FittedNetwork.from_arrays(state.arrays).predict(carry.pmfs[:, None])
        return replace(carry, pmfs=pmfs, breadth=None)  # so the breadth is read off the new pmfs


def _thinned(split: Split) -> Split:
    """Every fourth pair. The first twentieth is left out: its moving averages may be unsettled."""
    skipped = len(split.train) // 20
    return Split(train=split.train[skipped::STRIDE], validation=split.validation[::STRIDE])
