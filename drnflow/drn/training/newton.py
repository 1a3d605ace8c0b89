"""Damped Newton steps for a network with no hidden layer.

The parameters are those of `Layer.table`. The logits are linear in the bias's three coefficients,
but the loss is rough in the position of its kink, so no gradient moves that. Instead, each step

1. models the loss as a quadratic in the weights and in the log bias of every bin,
2. solves that model for each candidate position of the kink, and
3. moves to the best, if the true loss falls by enough of what the model promised.

The damping falls where the model proved right and rises where it did not, as in the
Levenberg-Marquardt method. A name such as `in_logits` is the loss's gradient in the logits.
"""

import math
from dataclasses import dataclass, replace

import numpy as np

from drnflow.distributions.grid import Floats
from drnflow.drn.equations import bin_centres
from drnflow.drn.fitted import IDENTITY_WEIGHT, Layer
from drnflow.drn.node import Inputs, Node
from drnflow.drn.training.objective import Objective
from drnflow.errors import DrnflowError

_WEIGHT_UNIT = 100.0  # weights move as unit * sinh(x): evenly near zero, by ratios far from it
_LARGEST_MOVE = 2.0  # in x
_MAX_STEPS = 500
# A fit ends when a step promises a fall below this share of the divergence from the targets. Most
# of a likelihood's divergence is sampling noise, which no fit removes, so its share is smaller.
_TOLERANCE = {"js": 3e-4, "likelihood": 1e-5}
# The first, long steps need only a sample of the pairs, and a loose tolerance.
_ROUGH_ROWS = 100
_ROUGH_TOLERANCE = 1e-2
_JS_PLATEAU = 0.3  # beyond this the Jensen-Shannon divergence has almost no slope
_NEGLIGIBLE = 1e-17  # a probability whose square is still a normal float32
# The kink's candidates: a lattice over the support, and small moves from where it is.
_KINKS = (np.arange(100) + 0.5) / 100
_KINK_MOVES = np.append(0, np.outer([-1, 1], 2.0 ** -np.arange(7, 13)))


@dataclass(frozen=True)
class _Point:
    """One node's parameters."""

    weight: Floats  # (inputs,)
    coefficients: Floats  # the bias's curvature, slope and absolute bias
    kink: float


def fit_layer(inputs: Floats, targets: Floats, objective: Objective, start: Floats | None) -> Layer:
    """The layer that minimises `objective`. Outputs share nothing, so each is fitted alone.

    Args:
        inputs: (rows, inputs, input bins).
        targets: (rows, outputs, bins).
        start: the first weights, one an input. The bias starts at zero.
    """
    rows, count, input_bins = inputs.shape
    if start is None:
        # Broad kernels, because one narrower than a bin has no gradient.
        start = np.full(count, min(100, input_bins**2) / count)
    inputs = inputs.astype(np.float32)
    targets = np.where(targets > _NEGLIGIBLE, targets, 0).astype(np.float32)
    stages = [(Inputs(inputs), targets, _TOLERANCE[objective.loss])]
    if rows >= 2 * _ROUGH_ROWS:
        sample = np.linspace(0, rows - 1, _ROUGH_ROWS).astype(np.intp)
        stages.insert(0, (Inputs(inputs[sample]), targets[sample], _ROUGH_TOLERANCE))
    table = []
    for output in range(targets.shape[1]):
        point = _Point(start, coefficients=np.zeros(3), kink=0.5)
        for stage_inputs, stage_targets, tolerance in stages:
            problem = _Problem(stage_inputs, stage_targets[:, output], objective)
            point = _minimise(problem, point, tolerance)
        table.append([*point.weight, *point.coefficients, point.kink])
    return Layer.from_table(np.array(table))


class _Problem:
    """One output node's inputs, its targets (rows, bins), and its objective."""

    def __init__(self, inputs: Inputs, targets: Floats, objective: Objective):
        self.inputs = inputs
        self.objective = objective
        self.targets = np.ascontiguousarray(targets)
        # The likelihood needs a logarithm wherever a sample fell, however far out in a tail.
        self.needed = objective.loss == "likelihood" and targets > 0
        rows, bins = targets.shape
        self.negative_entropy = _dot(targets, np.log(targets + _NEGLIGIBLE)) / rows
        self.centres = bin_centres(bins)
        # What the curvature and the slope multiply in the log bias: (bins, 2).
        self.smooth_shapes = -np.column_stack([(self.centres - 0.5) ** 2, self.centres - 0.5])

    def kink_shapes(self, kinks: Floats) -> Floats:
        """What the absolute bias multiplies, with the kink at each position: (bins, kinks)."""
        return -np.abs(self.centres[:, None] - kinks)

    def log_bias(self, point: _Point) -> Floats:
        shapes = np.hstack([self.smooth_shapes, self.kink_shapes(np.array([point.kink]))])
        return shapes @ point.coefficients

    def penalty(self, point: _Point) -> float:
        negative = self.objective.negative_penalty @ np.minimum(point.weight, 0) ** 2
        return float(negative + self.objective.ridge * point.coefficients @ point.coefficients)


class _Evaluation:
    """The objective at a point, less the least value that a perfect prediction would have."""

    def __init__(self, problem: _Problem, point: _Point):
        self.problem, self.point = problem, point
        targets, rows = problem.targets, len(problem.targets)
        self.node = Node(problem.inputs, point.weight, problem.log_bias(point), problem.needed)
        floored = self.node.log_pmfs.clip(min=math.log(_NEGLIGIBLE))
        self.pmfs = np.exp(floored)
        if problem.objective.loss == "js":
            # log 2 + (sum p log(p / (p + y)) + sum y log(y / (p + y))) / 2, for pmf p and target y
            self.both = self.pmfs + targets  # p + y
            log_both = np.log(self.both)
            self.log_share = floored - log_both  # log(p / (p + y))
            varying = (_dot(self.pmfs, self.log_share) - _dot(targets, log_both)) / rows
            divergence = (varying + problem.negative_entropy) / 2 + math.log(2)
        else:
            # sum y log(y / p)
            at_samples = np.where(problem.needed, self.node.log_pmfs, 0)
            divergence = problem.negative_entropy - _dot(targets, at_samples) / rows
        self.value = divergence + problem.penalty(point)

    def derivatives(self) -> tuple[Floats, Floats]:
        """The data loss's gradient and Hessian in the weights, followed by each bin's log bias.

        A change z of one row's logits is taken to change its loss by

            in_logits . z + sum(stiffness * (z - the mean of z under the pmf)^2) / 2.

        The shapes are (inputs + bins,) and (inputs + bins, inputs + bins).
        """
        pmfs, targets = self.pmfs, self.problem.targets
        if self.problem.objective.loss == "js":
            in_log_pmfs = pmfs * self.log_share
            in_logits = (in_log_pmfs - pmfs * _row_sums(in_log_pmfs)) / 2
            stiffness = (in_logits + pmfs * targets / self.both / 2).clip(min=0)
        else:
            in_logits, stiffness = pmfs - targets, pmfs

        slopes = self.node.weight_slopes()  # of the logits: (inputs, rows, bins)
        slopes -= np.vecdot(slopes, pmfs)[..., None]
        inputs = len(slopes)
        flat_slopes = slopes.reshape(inputs, -1)
        total_gradient = np.concatenate([flat_slopes @ in_logits.ravel(), _bin_sums(in_logits)])

        # The Hessian's blocks, each named for its rows and its columns.
        stiff_slopes = slopes * stiffness
        weight_weight = stiff_slopes.reshape(flat_slopes.shape) @ flat_slopes.T
        weight_bias = _bin_sums(stiff_slopes) - _row_sums(stiff_slopes)[..., 0] @ pmfs
        half = (stiffness - pmfs * (_row_sums(stiffness) / 2)).T @ pmfs
        bias_bias = -half - half.T  # but for the diagonal, which is set below
        total_hessian = np.block([[weight_weight, weight_bias], [weight_bias.T, bias_bias]])
        gradient = total_gradient.astype(np.float64) / len(pmfs)
        hessian = total_hessian.astype(np.float64) / len(pmfs)

        # Raising every bin's log bias alike changes nothing, so the derivatives must sum to zero
        # over the bins. Making them do so gives the diagonal, and undoes float32's rounding.
        mean_pmf = pmfs.mean(0)
        gradient[inputs:] -= gradient[inputs:].sum() * mean_pmf
        totals = hessian[:, inputs:].sum(1)
        hessian[inputs:, inputs:] -= np.diag(totals[inputs:])
        hessian[:inputs, inputs:] -= np.outer(totals[:inputs], mean_pmf)
        hessian[inputs:, :inputs] = hessian[:inputs, inputs:].T
        return gradient, hessian


def _minimise(problem: _Problem, start: _Point, tolerance: float) -> _Point:
    best = _Evaluation(problem, start)
    if problem.objective.loss == "js" and best.value > _JS_PLATEAU:
        # The likelihood has no plateau, so it leads the way off this one.
        objective = replace(problem.objective, loss="likelihood")
        likelihood = _Problem(problem.inputs, problem.targets, objective)
        nearer = _Evaluation(problem, _minimise(likelihood, start, _ROUGH_TOLERANCE))
        best = min(best, nearer, key=lambda evaluation: evaluation.value)
    gradient, hessian = best.derivatives()
    damping = 1e-4
    values = []  # of the objective, before each step
    for _ in range(_MAX_STEPS):
        values.append(best.value)
        point, promised = _step(problem, best.point, gradient, hessian, damping)
        has_converged = abs(promised) < tolerance * best.value + 1e-9
        # Noise-free pairs can reward ever larger parameters, by ever less.
        is_creeping = len(values) > 50 and values[-50] < 1.005 * best.value + 1e-6
        if has_converged or is_creeping:
            return best.point
        trial = _Evaluation(problem, point)
        gain_ratio = (best.value - trial.value) / abs(promised)
        if not gain_ratio > 0.1:  # or NaN
            damping = max(10 * damping, 1e-6)
            continue
        if gain_ratio > 0.6:
            damping *= 0.1
        elif gain_ratio <= 0.25:
            damping *= 3
        best = trial
        gradient, hessian = best.derivatives()
    raise DrnflowError(
        f"The fit had not converged after {_MAX_STEPS} steps (divergence {best.value:.3g}). "
        "The data may favour parameters without bound: set a small ridge, such as 1e-8."
    )


def _step(
    problem: _Problem, point: _Point, gradient: Floats, hessian: Floats, damping: float
) -> tuple[_Point, float]:
    """The minimum of the damped quadratic model, and the fall in the objective that it promises.

    The present bias is first taken away whole. The unknowns are then u, the weights' changes with
    the new curvature and slope, and a, the new absolute bias. For one position of the kink, the
    model's change is

        constant + smooth_gradient . u + u' smooth_hessian u / 2
                 + a (kink_gradient + coupling . u) + a^2 kink_hessian / 2.

    Eliminating u, which is the same work for every position, leaves a parabola in a for each.
    """
    inputs, bins = len(point.weight), len(problem.centres)
    damped = _damped(hessian, point.weight, damping)

    removal = np.concatenate([np.zeros(inputs), -problem.log_bias(point)])
    gradient_after = gradient + damped @ removal
    constant = (gradient + gradient_after) @ removal / 2 - problem.penalty(point)

    smooth_shapes = np.zeros((inputs + bins, inputs + 2))  # u -> the weights and each bin's bias
    smooth_shapes[:inputs, :inputs] = np.eye(inputs)
    smooth_shapes[inputs:, inputs:] = problem.smooth_shapes
    data_hessian = smooth_shapes.T @ damped @ smooth_shapes
    data_gradient = smooth_shapes.T @ gradient_after

    kinks = np.concatenate([point.kink + _KINK_MOVES, _KINKS])
    kink_shapes = problem.kink_shapes(kinks)
    damped_kinks = damped[:, inputs:] @ kink_shapes
    coupling = smooth_shapes.T @ damped_kinks
    ridge = problem.objective.ridge + 1e-14  # solvable also with fewer bins than coefficients
    kink_hessian = (kink_shapes * damped_kinks[inputs:]).sum(0) + 2 * ridge
    kink_gradient = gradient_after[inputs:] @ kink_shapes

    negative_penalty = problem.objective.negative_penalty
    is_negative = point.weight < 0
    for _ in range(inputs + 2):  # until the penalty is on exactly the weights that end negative
        penalty = negative_penalty * is_negative
        smooth_hessian = data_hessian + 2 * np.diag([*penalty, ridge, ridge])
        smooth_gradient = data_gradient + 2 * np.append(penalty * point.weight, [0, 0])
        solved = np.linalg.solve(smooth_hessian, np.column_stack([smooth_gradient, coupling]))
        without_kink, per_absolute = -solved[:, 0], -solved[:, 1:]  # u = the first + a * the second

        # Each parabola. A kink beyond the outer bins is only a slope, so its own would be flat.
        curvature = kink_hessian + (coupling * per_absolute).sum(0)
        curvature = np.maximum(curvature, 1e-6 * kink_hessian + ridge)
        slope = kink_gradient + without_kink @ coupling
        choice = np.argmax(slope**2 / curvature)  # the parabola that falls furthest
        absolute = -slope[choice] / curvature[choice]
        move = without_kink + absolute * per_absolute[:, choice]

        was_negative, is_negative = is_negative, point.weight + move[:inputs] < 0
        if not negative_penalty[was_negative != is_negative].any():
            break
    change = constant + penalty @ point.weight**2 + (smooth_gradient @ without_kink) / 2
    change += absolute * slope[choice] / 2

    moved = _Point(
        weight=_moved_weights(point.weight, change=move[:inputs]),
        coefficients=np.append(move[inputs:], absolute),
        kink=float(kinks[choice]),
    )
    return moved, -float(change)


def _damped(hessian: Floats, weights: Floats, damping: float) -> Floats:
    """The Hessian, plus a cost for moving each weight and for changing the log bias's shape."""
    inputs = len(weights)
    bins = len(hessian) - inputs
    least_cost = 1e-12 / _slopes_in_x(weights) ** 2  # for a weight that the loss does not feel
    less_the_mean = np.eye(bins) - 1 / bins
    damped = hessian.copy()
    damped[:inputs, :inputs] += np.diag(damping * hessian.diagonal()[:inputs] + least_cost)
    damped[inputs:, inputs:] += damping * 1e-2 * less_the_mean / bins
    return damped


def _moved_weights(weights: Floats, change: Floats) -> Floats:
    """The weights after the move in x that is `change` to first order, within the limits on x."""
    largest_x = math.asinh(IDENTITY_WEIGHT / _WEIGHT_UNIT)
    x = np.arcsinh(weights / _WEIGHT_UNIT)
    x += np.clip(change / _slopes_in_x(weights), -_LARGEST_MOVE, _LARGEST_MOVE)
    return _WEIGHT_UNIT * np.sinh(x.clip(-largest_x, largest_x))


def _slopes_in_x(weights: Floats) -> Floats:
    """d weight / dx, which is unit * cosh(x)."""
    return np.hypot(_WEIGHT_UNIT, weights)


def _row_sums(values: Floats) -> Floats:
    return np.einsum("...b->...", values)[..., None]  # several times as fast as sum on short rows


def _bin_sums(values: Floats) -> Floats:
    """(..., rows, bins) -> (..., bins)."""
    return np.einsum("...rb->...b", values)


def _dot(first: Floats, second: Floats) -> float:
    return float((first * second).sum())  # added pairwise: closer than a float32 dot product
