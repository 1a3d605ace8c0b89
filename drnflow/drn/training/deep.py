"""Fitting a network with hidden layers, so that it ends no worse than the single layer inside it.

A node with one very large weight and no bias passes its input on unchanged. So a deep network can
hold the fitted single layer in one of its layers, and pass pmfs through all the others. That
network is always a candidate for the result, and training may start near it.
"""

import math
from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise

import numpy as np

from drnflow.distributions.grid import Floats
from drnflow.drn.fitted import (
    BIAS_COEFFICIENTS,
    IDENTITY_WEIGHT,
    KINK,
    WEIGHTS,
    FittedNetwork,
    Layer,
    Pairs,
)
from drnflow.drn.network import DRN
from drnflow.drn.training.natural_gradient import Schedule, descend
from drnflow.drn.training.objective import Objective

# Each added node could take over a part of the single layer's bias, and so dodge the ridge.
_RIDGE_FACTOR_ON_ADDED_NODES = 100


def fit_deep(
    single: FittedNetwork,
    hidden: Sequence[int],
    *,
    pairs: Pairs,
    validation: Pairs | None,
    objective: Objective,
    schedule: Schedule,
    from_single_layer: bool,
    initial_weight: Floats | None,
) -> FittedNetwork:
    """The trained network, given the `single` layer that was fitted to the same pairs.

    Of the checkpoints whose objective is no higher than the single layer's, the result is the one
    with the lowest validation loss, or the last if there are no validation pairs.
    """
    random = np.random.default_rng(schedule.seed)
    has_room = min(hidden) >= len(single.layers[0].weight)  # a node for each output
    training_objective = objective
    if from_single_layer and has_room:
        # Weights that blur by half a bin are near the identity, and still have a gradient.
        start = _around(single, hidden, passing_weight=2.0 * single.hidden_bins**2, random=random)
        if single.hidden_bins >= single.output_shape[-1]:  # coarser nodes need their biases
            training_objective = _stiffened(objective, start, single)
    else:
        start = _random_start(single, hidden, schedule.seed, initial_weight)
    bins = [single.hidden_bins] * len(hidden) + [single.output_shape[-1]]
    checkpoints = [
        replace(single, layers=layers)
        for layers in descend(start, bins, pairs, training_objective, schedule)
    ]
    embedded = []  # the single layer in the deep network's shape, if there is room for it
    if has_room:
        layers = _around(single, hidden, passing_weight=IDENTITY_WEIGHT, random=random)
        embedded.append(replace(single, layers=layers))

    if validation is None:
        best_first = [checkpoints[-1], *embedded]
    else:
        best_first = sorted(checkpoints + embedded, key=lambda each: each.mean_loss(*validation))
    for network in best_first:
        scored = objective.scored(network, pairs)
        if not scored.is_worse_than(single):
            return scored
    # The hidden layers have too few bins or nodes to hold the single layer.
    rescored = (objective.scored(network, pairs) for network in (checkpoints[-1], *embedded))
    return min(rescored, key=lambda network: network.objective)


def _random_start(
    single: FittedNetwork, hidden: Sequence[int], seed: int, initial_weight: Floats | None
) -> tuple[Layer, ...]:
    layers = DRN.shaped_as(single, hidden, seed).numpy_layers()
    if initial_weight is not None:
        layers[0].weight[:] = initial_weight
    return layers


def _around(
    single: FittedNetwork, hidden: Sequence[int], passing_weight: float, random: np.random.Generator
) -> tuple[Layer, ...]:
    """A deep network that gives the single layer's pmfs, the closer the larger `passing_weight`.

    Its spare nodes carry the most useful input, each with a blur of its own. The output has no
    weight on them until training finds a use for them.
    """
    (layer,) = single.layers
    outputs, inputs = layer.weight.shape
    place = _place_of(single, hidden)
    strongest_input = layer.weight.max(axis=0).argmax()
    layers = []
    for depth, (sources, nodes) in enumerate(pairwise([inputs, *hidden, outputs])):
        # Every node starts as a spare one: no bias, and one weight.
        table = np.zeros((nodes, sources + 4))
        table[:, KINK] = random.uniform(0.4, 0.6, nodes)
        node = np.arange(nodes)
        source = node % sources if depth else strongest_input
        table[node, source] = passing_weight * 10 ** random.uniform(-1, 0, nodes)

        # The first nodes then pass on the single layer's inputs, are that layer, or pass on its
        # outputs.
        in_use = inputs if depth < place else outputs
        table[:in_use, WEIGHTS] = 0
        if depth == place:
            table[:outputs, :inputs] = layer.weight
            table[:outputs, BIAS_COEFFICIENTS] = layer.table()[:, BIAS_COEFFICIENTS]
            table[:outputs, KINK] = layer.absolute_position
        else:
            table[node[:in_use], node[:in_use]] = passing_weight
        layers.append(Layer.from_table(table))
    return tuple(layers)


def _place_of(single: FittedNetwork, hidden: Sequence[int]) -> int:
    """The depth at which the single layer sits.

    It is the first layer, and the others pass on its outputs. But where the hidden bins are those
    of the inputs and not of the outputs, it is the last, and the others pass on its inputs.
    """
    inputs, input_bins = single.input_shape
    passes_outputs = single.hidden_bins == single.output_shape[-1]
    passes_inputs = single.hidden_bins == input_bins and min(hidden) >= inputs
    return len(hidden) if passes_inputs and not passes_outputs else 0


def _stiffened(objective: Objective, start: Sequence[Layer], single: FittedNetwork) -> Objective:
    """The objective with a stronger ridge on every node but the single layer's own."""
    widths = [len(layer.weight) for layer in start]
    ridges = [np.full(nodes, objective.ridge * _RIDGE_FACTOR_ON_ADDED_NODES) for nodes in widths]
    outputs = math.prod(single.output_shape[:-1])
    place = _place_of(single, hidden=widths[:-1])
    ridges[place][:outputs] = objective.ridge
    return replace(objective, node_ridges=ridges)
