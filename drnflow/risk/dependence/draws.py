"""Joint draws of stocks' returns, as they come or given the returns of some portfolios."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from drnflow.distributions import Floats, Integers
from drnflow.errors import InputError
from drnflow.risk.dependence.common_tails import RAREST, common_tails
from drnflow.risk.dependence.copula import Copula

_POINTS = 257  # a stock's return is tabulated at evenly spaced latent moves
_TRIALS = 1000  # draws that find how likely each state is under some conditions
_CELLS_AT_ONCE = 100_000  # keeps the working arrays in the processor's cache


class Conditions(NamedTuple):
    weights: Floats  # (conditions, stocks), each adding up to 1
    moves: Floats  # (conditions,): their simple returns


class _Margins:
    """Each stock's log return as a function of its normal, in each state."""

    def __init__(self, quantiles: Floats) -> None:
        tails, wide = common_tails(), np.linspace(-8, 8, 1001)
        ends = np.interp([RAREST, 1 - RAREST], tails.levels(wide), wide)
        latent, step = np.linspace(ends[0], ends[1], _POINTS, retstep=True)
        self.centres, self.strides = (tails.shifts - ends[0]) / step, tails.scales / step
        self.tables = quantiles @ tails.margin_weights(latent)
        self.rises = np.diff(self.tables, append=0)

    def at(self, normals: Floats, states: Integers, endless: bool) -> tuple[Floats, Floats]:
        """Returns and their slopes, as (stocks, draws). `endless` carries the tails straight on."""
        places = self.centres[states] + self.strides[states] * normals
        places = places if endless else places.clip(0, _POINTS - 1)
        below = np.floor(places).clip(0, _POINTS - 2)
        cells = below.astype(np.intp) + _POINTS * np.arange(len(normals))[:, None]
        rises = self.rises.take(cells)
        return self.tables.take(cells) + rises * (places - below), rises * self.strides[states]


def draw(
    copula: Copula, horizon: int, n: int, seed: int, given: Conditions | None = None
) -> Floats:
    """Log returns (stocks, n) from the first origin.

    The second half reuses the first half's normals with the sign turned. That halves the work,
    and makes averages steadier than those of independent draws.
    """
    random = np.random.default_rng(np.random.SeedSequence(seed, spawn_key=[horizon]))
    order = copula.names.argsort()  # so that a stock's draws do not depend on its column
    copula = copula.of(order, slice(1))
    correlations, margins = copula.matrix(), _Margins(copula.quantiles[0])
    root = np.linalg.cholesky(correlations + 1e-9 * np.eye(len(order))).astype(np.float32)

    def normals(count: int) -> Floats:
        half = root @ random.standard_normal((len(root), (count + 1) // 2), np.float32)
        return np.hstack([half, -half])[:, :count]

    if given is None:
        chances = common_tails().chances

        def returns(free: Floats, states: Integers, /) -> Floats:
            return margins.at(free, states, endless=False)[0]
    else:
        given = Conditions(given.weights[:, order], given.moves)
        chances, returns = _conditioned(given, margins, correlations, normals(_TRIALS))
    free, states = normals(n), random.choice(len(chances), n, p=chances)
    draws, step = np.empty((len(order), n)), max(_CELLS_AT_ONCE // len(order), 1)
    for first in range(0, n, step):
        part = slice(first, first + step)
        draws[order, part] = returns(free[:, part], states[part])
    return draws


def _conditioned(
    given: Conditions, margins: _Margins, correlations: Floats, trials: Floats
) -> tuple[Floats, Callable[[Floats, Integers], Floats]]:
    """The states' chances under the conditions, and what makes free normals meet them.

    Each condition depends mostly on one sum of the normals. Only those sums are changed, and what
    is independent of them stays. The trials show which sums they are, and where they end up.
    """
    chances = common_tails().chances
    states = np.arange(trials.shape[1]) % len(chances)
    slopes = margins.rises[:, _POINTS // 2]
    for _ in range(2):
        sums = given.weights * slopes
        sizes, axes = np.linalg.eigh(sums @ correlations @ sums.T)
        sums = axes.T @ sums / np.sqrt(np.maximum(sizes, 1e-14 * sizes[-1]))[:, None]
        shifts = sums @ correlations  # each normal's response to each sum, which is now standard
        met, _, each_slopes, stretches = _meet(given, margins, shifts, trials, states)
        densities = -np.square(sums @ met).sum(axis=0) / 2 - stretches
        likelihoods = chances[states] * np.exp(densities - densities.max())
        slopes = each_slopes @ likelihoods
    usual = sums @ met.reshape(len(met), -1, len(chances)).mean(axis=1)

    def returns(free: Floats, states: Integers) -> Floats:
        near = free + shifts.T @ (usual[:, states] - sums @ free)
        return _meet(given, margins, shifts, near, states)[1]

    return np.bincount(states, likelihoods) / likelihoods.sum(), returns


def _meet(
    given: Conditions, margins: _Margins, shifts: Floats, normals: Floats, states: Integers
) -> tuple[Floats, Floats, Floats, Floats]:
    """Move each draw along `shifts` until it meets the conditions, by Newton's method.

    Gives the normals, the log returns, the simple returns' slopes, and the log of each Jacobian.
    """
    with np.errstate(all="ignore"):
        for attempt in range(200):
            returns, slopes = margins.at(normals, states, endless=True)
            growth = np.exp(returns)
            reached, slopes = given.weights @ growth, slopes * growth
            misses = np.log(reached) - np.log1p(given.moves)[:, None]
            jacobians = np.moveaxis(
                given.weights[:, None] * shifts @ slopes / reached[:, None], 2, 0
            )
            stretches = np.linalg.slogdet(jacobians)[1]
            if not np.isfinite(stretches).all():
                break
            if np.abs(misses).max() < 1e-6:
                return normals, returns, slopes, stretches
            step = shifts.T @ np.linalg.solve(jacobians, misses.T[..., None])[..., 0].T
            # Steps are kept short, and later halved, so that they cannot go round in a circle.
            normals = normals - step / np.maximum(np.abs(step).max(axis=0) / 2, 1 + (attempt > 12))
    raise InputError(
        "No returns of these stocks meet those conditions. Give fewer of them, or milder ones."
    )
