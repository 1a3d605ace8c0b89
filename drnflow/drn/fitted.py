"""A fitted network as NumPy arrays: its predictions, and its stored form."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, Self, get_args

import numpy as np
from numpy.typing import ArrayLike, NDArray

from drnflow.distributions.grid import Flags, Floats
from drnflow.distributions.scores import js_divergence
from drnflow.drn.checks import as_inputs, as_pairs, with_node_axis
from drnflow.drn.equations import bin_centres
from drnflow.drn.node import Inputs, Node, log_kernels, squared_distances
from drnflow.errors import InputError

Pairs = tuple[Floats, Floats]
Loss = Literal["js", "likelihood"]
LOSSES: tuple[Loss, ...] = get_args(Loss)
IDENTITY_WEIGHT = 1e8  # passes a pmf on unchanged, on any grid of up to 2,000 bins
ROWS_AT_ONCE = 512  # bounds the memory that prediction takes
_VALUES_AT_ONCE = 30_000  # of a single layer's output, so that they stay in the processor's cache

# The columns of `Layer.table`.
WEIGHTS = slice(None, -4)
BIAS_COEFFICIENTS = slice(-4, -1)  # the curvature, the slope and the absolute bias
KINK = -1

# A single layer's pmfs are multiplied out without logarithms. Every factor of equation 5 is at most
# 1, so leaving out kernel values below _LEAST_KERNEL changes no product above _LEAST_PRODUCT, and
# smaller products become zero. A row whose total is above _LEAST_TOTAL loses nothing by that above
# 1e-183 of its peak. Any other row is worked out in logarithms.
_LEAST_KERNEL = 1e-255
_LEAST_PRODUCT = 1e-238
_LEAST_TOTAL = 1e-50


class Layer(NamedTuple):
    """The parameters of a layer: `weight` is (outputs, inputs), and the others are (outputs,)."""

    weight: Floats
    quadratic_bias: Floats
    quadratic_position: Floats
    absolute_bias: Floats
    absolute_position: Floats

    @classmethod
    def from_table(cls, table: Floats) -> Self:
        """The inverse of `table`."""
        curvature, slope, absolute_bias = table[:, BIAS_COEFFICIENTS].T.copy()
        # With no curvature at all, no position would give the slope.
        curvature = np.copysign(np.maximum(np.abs(curvature), 1e-7), curvature)
        return cls(
            weight=table[:, WEIGHTS].copy(),
            quadratic_bias=curvature,
            quadratic_position=0.5 - slope / (2 * curvature),
            absolute_bias=absolute_bias,
            absolute_position=table[:, KINK].copy(),
        )

    def table(self) -> Floats:
        """The parameters as training moves them: (outputs, inputs + 4).

        A row holds a node's weights, then the curvature, slope, absolute bias and kink in

            log bias(s) = -curvature (s - 0.5)^2 - slope (s - 0.5) - absolute |s - kink|.

        That is equation 6 but for a constant, and is linear in all except the kink.
        """
        slope = 2 * self.quadratic_bias * (0.5 - self.quadratic_position)
        return np.column_stack(
            [self.weight, self.quadratic_bias, slope, self.absolute_bias, self.absolute_position]
        )

    def log_bias(self, bins: int) -> Floats:
        """Equation 6, as (outputs, bins)."""
        centres = bin_centres(bins)[:, None]
        quadratic = self.quadratic_bias * (centres - self.quadratic_position) ** 2
        absolute = self.absolute_bias * np.abs(centres - self.absolute_position)
        return -(quadratic + absolute).T


@dataclass(frozen=True)
class FittedNetwork:
    """Layers from pmfs of `input_shape` to pmfs of `output_shape`, both without the rows."""

    layers: tuple[Layer, ...]
    input_shape: tuple[int, ...]
    output_shape: tuple[int, ...]
    hidden_bins: int
    loss_name: Loss = "js"
    train_loss: float = math.nan
    objective: float = math.nan  # with the penalties
    single_layer: "FittedNetwork | None" = None  # what training compared it with; never stored

    @property
    def hidden(self) -> tuple[int, ...]:
        return tuple(len(layer.weight) for layer in self.layers[:-1])

    @property
    def falls_short(self) -> bool:
        """Whether it ended worse than one layer, for want of the bins or nodes to hold that."""
        return self.single_layer is not None and self.is_worse_than(self.single_layer)

    @property
    def parameter_count(self) -> int:
        return sum(values.size for layer in self.layers for values in layer)

    def predict(self, X: ArrayLike) -> Floats:
        """`pmfs` of inputs that are checked first, shaped as the labels were."""
        inputs = _shaped("X", as_inputs(X), self.input_shape)
        return self.pmfs(inputs).reshape(len(inputs), *self.output_shape)

    def is_worse_than(self, other: "FittedNetwork") -> bool:
        """Whether its objective is NaN, or the higher by more than rounding."""
        return not self.objective <= other.objective * (1 + 1e-7) + 1e-10

    def pairs(self, X: ArrayLike, y: ArrayLike) -> Pairs:
        """Checked inputs and labels, both as (rows, nodes, bins)."""
        inputs, labels = as_pairs(X, y)
        inputs = _shaped("X", inputs, self.input_shape)
        return inputs, with_node_axis(_shaped("y", labels, self.output_shape))

    def mean_loss(self, inputs: Floats, targets: Floats) -> float:
        """In nats, and without penalties. The pairs are as `pairs` gives them."""
        if self.loss_name == "js":
            return float(js_divergence(self.pmfs(inputs), targets).mean())
        filled = targets > 0
        log_pmfs = self.log_pmfs(inputs, needed=filled)
        rows, outputs, _ = targets.shape
        return -float(targets[filled] @ log_pmfs[filled]) / (rows * outputs)

    def pmfs(self, inputs: Floats) -> Floats:
        """(rows, inputs, input bins) -> (rows, outputs, bins)."""
        if self.hidden:
            return np.exp(self.log_pmfs(inputs, needed=False))
        (layer,) = self.layers
        bins = self.output_shape[-1]
        pmfs = np.empty((len(inputs), len(layer.weight), bins))
        for output, bias in enumerate(layer.log_bias(bins)):
            _multiply_out(inputs, layer.weight[output], bias, out=pmfs[:, output])
        return pmfs

    def log_pmfs(self, inputs: Floats, needed: Flags | bool) -> Floats:
        """The logarithms of `pmfs`, exact however far out in the tails where `needed` is true."""
        bins = self.output_shape[-1]
        logs = np.empty((len(inputs), len(self.layers[-1].weight), bins))
        needed = np.broadcast_to(needed, logs.shape)
        for rows in _blocks(len(inputs), size=ROWS_AT_ONCE):
            sources = Inputs(inputs[rows])
            for layer in self.layers[:-1]:
                hidden = _log_outputs(sources, layer, self.hidden_bins, needed=True)
                sources = Inputs(hidden, logarithms=True)
            logs[rows] = _log_outputs(sources, self.layers[-1], bins, needed=needed[rows])
        return logs

    def parameters(self) -> dict[str, Floats]:
        """Each array under the name that it has in a `DRN`."""
        return {
            f"layers.{depth}.{name}": values
            for depth, layer in enumerate(self.layers)
            for name, values in layer._asdict().items()
        }

    def to_arrays(self) -> dict[str, NDArray[Any]]:
        return {name: values.copy() for name, values in self.parameters().items()} | {
            "input_shape": np.array(self.input_shape),
            "output_shape": np.array(self.output_shape),
            "hidden_bins": np.array([self.hidden_bins]),
            "loss": np.array([LOSSES.index(self.loss_name)]),
            "objective": np.array([self.train_loss, self.objective]),
        }

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, NDArray[Any]]) -> Self:
        try:
            return cls._read(arrays)
        except (LookupError, TypeError, ValueError) as error:
            raise InputError(
                f"These arrays are not a saved DRN ({error!r}); give all that to_arrays returned."
            ) from error

    @classmethod
    def _read(cls, arrays: Mapping[str, NDArray[Any]]) -> Self:
        train_loss, objective = arrays["objective"].tolist()
        network = cls(
            layers=layers_in(arrays),
            input_shape=tuple(arrays["input_shape"].tolist()),
            output_shape=tuple(arrays["output_shape"].tolist()),
            hidden_bins=int(arrays["hidden_bins"].item()),
            loss_name=LOSSES[arrays["loss"].item()],
            train_loss=train_loss,
            objective=objective,
        )
        widths = [network.input_shape[0], *network.hidden, math.prod(network.output_shape[:-1])]
        for layer, inputs, outputs in zip(network.layers, widths[:-1], widths[1:], strict=True):
            weight, *biases = layer
            if weight.shape != (outputs, inputs) or {bias.shape for bias in biases} != {(outputs,)}:
                raise ValueError("the shapes of the parameters do not agree")
            if not all(np.isfinite(values).all() for values in layer):
                raise ValueError("a parameter is not finite")
        return network


def layers_in(arrays: Mapping[str, NDArray[Any]]) -> tuple[Layer, ...]:
    """Copies in float64 of the arrays that are named as in a `DRN`."""
    depths = {name.split(".")[1] for name in arrays if name.startswith("layers.")}
    return tuple(
        Layer(*(np.array(arrays[f"layers.{depth}.{name}"], np.float64) for name in Layer._fields))
        for depth in range(len(depths))
    )


def _shaped(name: str, pmfs: Floats, shape: tuple[int, ...]) -> Floats:
    if pmfs.shape[1:] != shape:
        raise InputError(
            f"{name} has shape {pmfs.shape}, but the training data's is "
            f"(n, {', '.join(map(str, shape))}); give the same distributions on the same bins."
        )
    return pmfs


def _log_outputs(sources: Inputs, layer: Layer, bins: int, needed: Flags | bool) -> Floats:
    """A layer's log pmfs, (rows, outputs, bins)."""
    rows, outputs = sources.values.shape[1], len(layer.weight)
    masks = np.broadcast_to(needed, (rows, outputs, bins))
    nodes = (
        Node(sources, layer.weight[output], bias, needed=masks[:, output])
        for output, bias in enumerate(layer.log_bias(bins))
    )
    return np.stack([node.log_pmfs for node in nodes], axis=1)


def _multiply_out(inputs: Floats, weights: Floats, bias: Floats, out: Floats) -> None:
    """Fill `out` with one node's pmfs. Only rows whose product is tiny pay for logarithms."""
    logs = log_kernels(weights, squared_distances(len(bias), inputs.shape[-1]))
    logs[0] += bias - bias.max()  # the first input's kernel carries the bias too
    kernels = np.exp(logs, out=np.zeros_like(logs), where=logs > math.log(_LEAST_KERNEL))
    for rows in _blocks(len(inputs), size=max(_VALUES_AT_ONCE // len(bias), 1)):
        block, product = inputs[rows], out[rows]
        np.matmul(block[:, 0], kernels[0], out=product)
        for source in range(1, len(kernels)):
            product *= block[:, source] @ kernels[source]
        product[product < _LEAST_PRODUCT] = 0
        totals = np.einsum("rb->r", product)
        product *= 1 / totals.clip(min=_LEAST_TOTAL)[:, None]
        tiny = totals < _LEAST_TOTAL
        if tiny.any():
            node = Node(Inputs(block[tiny]), weights, bias, needed=False)
            product[tiny] = np.exp(node.log_pmfs)


def _blocks(rows: int, size: int) -> list[slice]:
    return [slice(start, start + size) for start in range(0, rows, size)]
