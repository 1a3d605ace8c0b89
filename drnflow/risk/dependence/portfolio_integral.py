"""A portfolio's distribution under the scenarios' model, by integration instead of drawing.

Let Y be the sum of the stocks' normals, each weighted by its holding and its spread, and scaled to
be a standard normal. Y and the period's state all but decide the portfolio's return. So that
return is taken to be its mean given the two, which needs only each stock's correlation with Y.
This is exact for one stock. For more, it leaves out what their curved margins add at random,
which acts much as a stormier market would, and is put back as such while it is small.
"""

from functools import cache
from typing import NamedTuple

import numpy as np

from drnflow.distributions import Floats
from drnflow.distributions.grid import Flags
from drnflow.distributions.quantile_functions import LEVELS
from drnflow.risk.dependence.common_tails import common_tails, normal_cdf, normal_nodes
from drnflow.risk.dependence.correlations import Correlations

# Everything is tabulated at these points, and is straight between them.
_LATENT = 2 * np.sinh(np.linspace(-2, 2, 41))  # a stock's latent move
_CORRELATIONS = np.sin(np.linspace(-np.pi / 2, np.pi / 2, 25))  # of a stock's normal with Y
_NORMALS = np.linspace(-4.5, 4.5, 61)  # Y

_MOST_LEFT_OUT = 0.15  # as a share of the portfolio's variance
_PUT_BACK = 0.5  # of what is left out; this much agrees best with scenarios


class _Tables(NamedTuple):
    margins: Floats  # (9, latent), from a stock's quantiles to its log returns
    chances: Floats  # (latent,)
    straight: Floats  # (latent, 2), from returns to their mean and slope on the standard latent
    given: Floats  # (correlations * latent, states * normals), those chances given the state and Y
    masses: Floats  # (states, normals - 1), the chance of each state and step of Y


def integrate_portfolios(
    correlations: Correlations, quantiles: Floats, weights: Floats, horizon: int
) -> tuple[Floats, Floats, Flags]:
    """The quantiles at `LEVELS`, the means below them, and whether too much was left out.

    `quantiles` is the stocks' (origins, stocks, 9), and `weights` (portfolios, origins, stocks).
    The first two results are (portfolios, origins, 9), and the last (portfolios, origins).
    """
    tables, quantiles = _tables(), np.nan_to_num(quantiles).astype(np.float64)
    simple = np.expm1(quantiles @ tables.margins)
    centres, slopes = np.moveaxis(simple @ tables.straight, -1, 0)
    curved = np.maximum(np.square(simple) @ tables.chances - centres**2 - slopes**2, 0)
    exposures = weights * slopes
    links = correlations.with_sums(exposures, horizon)
    left_out = _left_out(weights**2 * curved, exposures, links)
    widening = common_tails().widening(_PUT_BACK * np.minimum(left_out, _MOST_LEFT_OUT))

    levels, tails = np.empty((2, *weights.shape[:2], len(LEVELS)))
    for portfolio, (held, linked) in enumerate(zip(weights, links, strict=True)):
        by_correlation = _shares(linked, _CORRELATIONS, held).swapaxes(1, 2) @ simple
        means = by_correlation.reshape(len(held), -1) @ tables.given
        means = means.reshape(len(held), -1, len(_NORMALS))
        middles = means[..., [len(_NORMALS) // 2]]
        means = middles + (means - middles) * widening[portfolio, ..., None]
        levels[portfolio], tails[portfolio] = _of_steps(means, tables.masses)
    return levels, tails, left_out > _MOST_LEFT_OUT


def _left_out(curved: Floats, exposures: Floats, links: Floats) -> Floats:
    """Roughly, the variance that Y does not account for, as a share of that which it does.

    `curved` is each holding's variance about its best straight line in the latent move.
    """
    variance = np.maximum((exposures * links).sum(axis=-1) ** 2, 1e-100)
    unhedged = variance / np.maximum(np.square(exposures).sum(axis=-1), variance)
    # Where two stocks hedge each other, so do their curves, by the square of their correlation.
    return unhedged * (2 - unhedged) * (curved * (1 - links**4)).sum(axis=-1) / variance


@cache
def _tables() -> _Tables:
    tails = common_tails()
    noises, chances = normal_nodes(24)

    def latent_chances(centres: Floats, spread: float) -> Floats:
        """(states, centres, latent), where a stock's normal has these centres and this spread."""
        normals = centres[:, None] + spread * noises
        latent = tails.shifts[:, None, None] + tails.scales[:, None, None] * normals
        return chances @ _shares(latent, _LATENT)

    given = [
        latent_chances(link * _NORMALS, np.sqrt(1 - link**2)).reshape(-1, len(_LATENT)).T
        for link in _CORRELATIONS
    ]
    steps = np.diff(normal_cdf(_NORMALS[1:-1]), prepend=0, append=1)
    overall = tails.chances @ latent_chances(np.zeros(1), 1)[:, 0]
    centred = _LATENT - overall @ _LATENT
    return _Tables(
        tails.margin_weights(_LATENT),
        overall,
        np.column_stack([overall, overall * centred / np.sqrt(overall @ centred**2)]),
        np.vstack(given),
        np.outer(tails.chances, steps),
    )


def _shares(values: Floats, points: Floats, amounts: Floats | float = 1.0) -> Floats:
    """Split each value's amount between its two nearest points: (...) -> (..., points)."""
    places = np.interp(values, points, np.arange(len(points)))
    below = np.minimum(places.astype(np.intp), len(points) - 2)
    shares = np.zeros((*values.shape, len(points)))
    for step, share in enumerate((below + 1 - places, places - below)):
        np.put_along_axis(shares, below[..., None] + step, (share * amounts)[..., None], axis=-1)
    return shares


def _of_steps(values: Floats, masses: Floats) -> tuple[Floats, Floats]:
    """Quantiles and the means below them, where each mass lies evenly between two values.

    `values` is (origins, states, steps + 1). The density changes only at those values, so one
    sort and running sums give it, then the cdf, then the partial means.
    """
    origins = len(values)
    size = np.abs(values).mean(axis=(1, 2))[:, None]
    values = np.sort(values) / np.where(size > 0, size, 1)[..., None]
    values += 1e-6 * _NORMALS  # so that no step has zero width
    changes = np.diff(masses / np.diff(values), prepend=0, append=0).reshape(origins, -1)
    order = values.reshape(origins, -1).argsort()
    knots = np.take_along_axis(values.reshape(origins, -1), order, axis=1)
    densities = np.take_along_axis(changes, order, axis=1).cumsum(axis=1)[:, :-1]
    between = densities * np.diff(knots)
    cdf = between.cumsum(axis=1)
    partial_means = (between * (knots[:, 1:] + knots[:, :-1]) / 2).cumsum(axis=1)

    at = np.arange(origins)[:, None], (cdf[:, None] < LEVELS[:, None]).sum(axis=-1)
    excess, upper = cdf[at] - LEVELS, knots[:, 1:][at]
    quantiles = upper - excess / densities[at]
    means = (partial_means[at] - excess * (upper + quantiles) / 2) / LEVELS
    return size * quantiles, size * means
