"""Which assets make one market, and how markets that close at different hours are correlated.

Markets are found from the returns: one that closes later leads the others by a day.
"""

from typing import NamedTuple

import numpy as np

from drnflow.distributions import Floats, Integers
from drnflow.distributions.grid import Flags

PLAIN_LEAD = 3.5  # in standard errors, of one group over another
PLAIN_OWN_LEAD = 4.5  # the same for a single asset, of which there are many to pass by chance
ONE_MARKET = 0.7  # groups that correlate more than this on the same day are one market
REGROUPINGS = 5
_POWER_ITERATIONS = 20
_FLOOR = 0.01  # keeps a matrix of a few markets' correlations invertible


class Market(NamedTuple):
    assets: Integers
    signs: Floats  # -1 for an asset that moves against the market, and otherwise 1


def find_markets(moves: Floats, is_rate: Flags) -> list[Market]:
    """The markets among `moves` (days, assets), in which a missing one is 0.

    The largest comes first, and takes the assets that have no moves. Each exchange rate is a
    market of its own.
    """
    has_moved = moves.any(axis=0)
    found = _split(moves, np.flatnonzero(~is_rate & has_moved))
    largest, *others = sorted(found, key=lambda market: -len(market.assets))
    new = np.flatnonzero(~is_rate & ~has_moved)
    largest = Market(np.append(largest.assets, new), np.append(largest.signs, np.ones(len(new))))
    rates = [Market(np.array([column]), np.ones(1)) for column in np.flatnonzero(is_rate)]
    return [largest, *others, *rates]


def lagged_correlations(factors: Floats, weights: Floats, lag: int) -> Floats:
    """Of factors (days, markets) with those `lag` days before: (origins, markets, markets)."""
    deviations = np.sqrt(weights @ factors**2 + 1e-12)
    products = (weights[:, None, lag:] * factors[lag:].T) @ factors[: len(factors) - lag]
    return products / deviations[:, None, :] / deviations[:, :, None]


def factor_roots(
    same_day: Floats, next_day: Floats, led: Flags, horizon: int
) -> tuple[Floats, Floats]:
    """A root of the factors' correlations over k days, and the part of each that is not foreseen.

    Tokyo learns tomorrow what New York did today. That response lies inside the horizon for all
    of its days but the last. The response to the origin's own day is no risk to the markets that
    are `led`, whose forecasts hold it. So with the next day's correlations L off the diagonal:

        C = same_day + ((k - 1) (L + L') - foreseen) / k

    The matrices are (origins, markets, markets), and the parts are deviations (origins, markets).
    """
    identity = np.eye(len(led))
    same_day, lagged = np.where(identity, 1, same_day), np.where(identity, 0, next_day)
    both_led = np.outer(led, led)
    slopes = (both_led * lagged) @ np.linalg.inv(both_led * same_day + _FLOOR * identity)
    explained = lagged @ slopes.mT
    foreseen = explained + explained.mT - slopes @ same_day @ slopes.mT
    covariances = same_day + ((horizon - 1) * (lagged + lagged.mT) - foreseen) / horizon

    eigenvalues, eigenvectors = np.linalg.eigh(covariances)
    roots = eigenvectors * np.sqrt(np.maximum(eigenvalues, _FLOOR))[:, None]
    deviations = np.linalg.norm(roots, axis=2)
    return roots / deviations[..., None], np.minimum(deviations, 1)


def _split(moves: Floats, assets: Integers) -> list[Market]:
    """Split the assets in two, and so on, while one group's move tells the other's next."""
    if len(assets) < 2:
        return [Market(assets, np.ones(len(assets)))]
    own_moves = moves[:, assets]
    signs = _signs(own_moves)
    unit_moves = _unit(own_moves * signs)

    # A market that closes late leads. So start from the assets that lead the rest,
    # and move each to the group that it is most like.
    leads = _leads(unit_moves, unit_moves.mean(axis=1, keepdims=True))
    late = leads > (leads.min() + leads.max()) / 2
    for _ in range(REGROUPINGS):
        likeness, _ = _likeness(unit_moves, late)
        regrouped = np.abs(likeness[:, 0]) > np.abs(likeness[:, 1])
        if (regrouped == late).all():
            break
        late = regrouped

    # One or two foreign stocks are too few to attract others, and show only by their own leads.
    for group in (late, leads > PLAIN_OWN_LEAD, leads < -PLAIN_OWN_LEAD):
        if 0 < group.sum() < len(group):
            lead = _leads(unit_moves @ group, unit_moves @ ~group)
            if abs(lead) > PLAIN_LEAD and _likeness(unit_moves, group)[1] < ONE_MARKET:
                return _split(moves, assets[group]) + _split(moves, assets[~group])
    return [Market(assets, signs)]


def _signs(moves: Floats) -> Floats:
    """(assets,): the signs of the loadings on the first principal component, by power iteration.

    The component is turned so that its loadings add up to more than 0.
    """
    loadings = moves.mean(axis=1) @ moves
    for _ in range(_POWER_ITERATIONS):
        loadings = _unit(moves @ loadings) @ moves
    return np.where(np.copysign(1, loadings.sum()) * loadings < 0, -1.0, 1.0)


def _likeness(unit_moves: Floats, group: Flags) -> tuple[Floats, float]:
    """Correlations with what the group has in common, and with what the rest has.

    Gives each asset's (assets, 2), and that of the two with each other. They are mean
    correlations, with an asset's own left out, over the root of the mean within each group.
    """
    groups = np.column_stack([group, ~group])
    sizes = groups.sum(axis=0)
    sums = unit_moves.T @ (unit_moves @ groups) - groups
    with_groups = sums / np.maximum(sizes - groups, 1)
    between = groups.T @ with_groups / np.maximum(sizes, 1)[:, None]
    # A lone asset is taken to have as much in common with its market as the other group's do.
    for_one = between.trace() if sizes.max() > 1 else 1
    within = np.maximum(np.where(sizes > 1, between.diagonal(), for_one), _FLOOR)
    return with_groups / np.sqrt(within), between[0, 1] / np.sqrt(within.prod())


def _leads(series: Floats, other: Floats) -> Floats:
    """How much more each column leads `other` by a day than follows it, in standard errors."""
    products = series[:-1] * other[1:] - series[1:] * other[:-1]
    return _unit(products).sum(axis=0)


def _unit(columns: Floats) -> Floats:
    """Each column, or the one series, scaled to a length of 1."""
    return columns / (np.sqrt(np.einsum("d...,d...->...", columns, columns)) + 1e-12)
