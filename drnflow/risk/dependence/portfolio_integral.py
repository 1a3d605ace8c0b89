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
from scipy.special import ndtr

from drnflow.distributions import Floats
from drnflow.distributions.grid import Flags
from drnflow.risk.dependence.common_tails import common_tails, normal_nodes
from drnflow.risk.dependence.copula import Copula
from drnflow.risk.dependence.steps import Steps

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


def integrate(copula: Copula, weights: Floats, apart: bool = False) -> tuple[Steps, Flags]:
    """The portfolio's return at each origin, and whether too much was left out there.

    `weights` is (origins, stocks). If `apart`, there is one origin, and a forecast a holding.
    """
    tables = _tables()
    simple = np.expm1(copula.quantiles @ tables.margins)
    centres, slopes = np.moveaxis(simple @ tables.straight, -1, 0)
    curved = np.maximum(np.square(simple) @ tables.chances - centres**2 - slopes**2, 0)
    exposures = weights * slopes
    links = copula.with_sums(exposures)
    left_out = _left_out(weights**2 * curved, exposures, links)
    widening = common_tails().widening(_PUT_BACK * np.minimum(left_out, _MOST_LEFT_OUT))

    shares = _shares(links, _CORRELATIONS, weights)
    sums = shares[0, ..., None] * simple[0, :, None] if apart else shares.swapaxes(1, 2) @ simple
    means = sums.reshape(len(sums), len(tables.given)) @ tables.given
    means = means.reshape(len(sums), len(tables.masses), len(_NORMALS))
    middles = means[..., [len(_NORMALS) // 2]]
    means = middles + (means - middles) * widening[..., None]
    return Steps(means, tables.masses), left_out > _MOST_LEFT_OUT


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
        return chances @ _shares(tails.latent(centres[:, None] + spread * noises), _LATENT)

    given = [
        latent_chances(link * _NORMALS, np.sqrt(1 - link**2)).reshape(-1, len(_LATENT)).T
        for link in _CORRELATIONS
    ]
    steps = np.diff(ndtr(_NORMALS[1:-1]), prepend=0, append=1)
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
