"""Which stocks make one market, found from the returns: a market that closes later leads."""

import numpy as np

from drnflow.distributions import Floats, Integers
from drnflow.distributions.grid import Flags

_PLAIN_LEAD = 3.5  # in standard errors
_ALIKE = 0.8  # halves that correlate more than this on the same day are one market
_LEAST_LEAD = 0.15  # as a correlation; stale prices in one market give less
_NONE = np.empty(0, int), np.empty(0)


def find_markets(moves: Floats, inside: Flags) -> list[tuple[Integers, Floats]]:
    """Each market's columns of `moves`, and their signs: -1 for those that move against it.

    A column that is not `inside` is a market of its own. One with no moves joins the largest.
    """
    moved = np.count_nonzero(moves, axis=0) > 0
    found = _split(moves, np.flatnonzero(inside & moved)) if moved[inside].any() else [_NONE]
    (stocks, signs), *others = sorted(found, key=lambda market: -len(market[0]))
    new = np.flatnonzero(inside & ~moved)
    alone = [(column, np.ones(1)) for column in np.argwhere(~inside)]
    return [(np.append(stocks, new), np.append(signs, np.ones(len(new)))), *others, *alone]


def _split(moves: Floats, stocks: Integers) -> list[tuple[Integers, Floats]]:
    """Halve the stocks, and so on, for as long as one half's move tells the other's next."""
    own = moves[:, stocks]
    own /= np.sqrt(np.square(own).mean(axis=1, keepdims=True) + 0.1)  # or a crisis would decide
    market: Floats = np.random.default_rng(0).standard_normal(len(own))
    for _ in range(8):  # towards the first principal component
        market = _unit(own @ (market @ own))
    loadings = market @ own
    signs = np.where(np.copysign(1, loadings.sum()) * loadings < 0, -1.0, 1.0)
    own = _unit(own * signs)

    # Start from the stocks that lead the rest, and move each to the half that it is most like.
    lateness = _leads(own, own.mean(axis=1, keepdims=True))[1]
    half = lateness > (lateness.min() + lateness.max()) / 2
    for _ in range(5):
        half = np.subtract(*np.abs(_likeness(own, half)[0]).T) > 0
    for few in (half, lateness > _PLAIN_LEAD + 1, lateness < -_PLAIN_LEAD - 1):
        if 0 < few.sum() < len(few):
            lead, plainness = np.abs(_leads(_unit(own @ few), _unit(own @ ~few)))
            if lead > _LEAST_LEAD and plainness > _PLAIN_LEAD and _likeness(own, few)[1] < _ALIKE:
                return _split(moves, stocks[few]) + _split(moves, stocks[~few])
    return [(stocks, signs)]


def joining(same_day: Floats, next_day: Floats, led: Flags, horizon: int) -> tuple[Floats, Floats]:
    """A root of the markets' correlations over a horizon, and how much of each one is news.

    Tokyo learns tomorrow what New York did today. That response lies inside the horizon for all
    of its days but the last. The response to the origin's day is no risk to the markets `led`,
    whose forecasts hold it. The matrices are (origins, markets, markets).
    """
    own = np.eye(len(led))
    next_day = next_day * (1 - own)
    among = np.outer(led, led)
    slopes = among * next_day @ np.linalg.inv(among * same_day + 0.01 * own)
    foreseen = (next_day - slopes @ same_day / 2) @ slopes.swapaxes(1, 2)
    one_way = ((horizon - 1) * next_day - foreseen) / horizon
    values, axes = np.linalg.eigh(np.where(own, 1, same_day) + one_way + one_way.swapaxes(1, 2))
    root = axes * np.sqrt(np.maximum(values, 0.01))[:, None]
    sizes = np.linalg.norm(root, axis=2)
    return root / sizes[..., None], np.minimum(sizes, 1)


def correlations(markets: Floats, weights: Floats, lag: int) -> Floats:
    """Of moves (days, markets) with those `lag` days before, for weights (origins, days)."""
    sizes = np.sqrt(weights @ markets**2 + 1e-12)
    products = (weights[:, None, lag:] * markets[lag:].T) @ markets[: len(markets) - lag]
    return products / sizes[:, None] / sizes[..., None]


def _likeness(moves: Floats, few: Flags) -> tuple[Floats, float]:
    """Each stock's correlation with what each half has in common, and the two halves' own."""
    halves = np.column_stack([few, ~few])
    sizes = halves.sum(axis=0)
    links = (moves.T @ (moves @ halves) - halves) / np.maximum(sizes - halves, 1)
    means = halves.T @ links / np.maximum(sizes, 1)[:, None]
    for_one = means.trace() if sizes.max() > 1 else 1  # a lone stock is taken to be as the others
    within = np.where(sizes > 1, means.diagonal(), for_one).clip(0.01)
    return links / np.sqrt(within), means[0, 1] / np.sqrt(within.prod())


def _leads(series: Floats, other: Floats) -> tuple[Floats, Floats]:
    """How much more each column leads `other` than follows it, and that in standard errors."""
    products = series[:-1] * other[1:] - series[1:] * other[:-1]
    return products.sum(axis=0), _unit(products).sum(axis=0)


def _unit(columns: Floats) -> Floats:
    return columns / (np.linalg.norm(columns, axis=0) + 1e-12)
