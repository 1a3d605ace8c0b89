"""How closely stocks move together: the market's part is judged daily, and the rest each quarter.

Quarters follow from the dates, so a forecast is the same alone and among many. The constants were
chosen on days up to 2011, and `benchmarks/joint_accuracy.py --fit` fits `STRESS`.
"""

from collections.abc import Collection, Iterator, Mapping
from typing import NamedTuple

import numpy as np
import pandas as pd

from drnflow.distributions import Floats, Integers
from drnflow.distributions.grid import Flags
from drnflow.distributions.samples import sample_quantiles
from drnflow.risk.dependence import moves as daily
from drnflow.risk.dependence.copula import Copula
from drnflow.risk.dependence.shrinkage import cleaned_correlations

_WINDOW = 1000  # days before the quarter that count
_LEAST_DAYS = 125  # until there are this many, each origin is judged on all its days
MEMORY = 1200  # no earlier row makes any difference: the window, a quarter, and some empty rows

_DAYS = {30: 0.3, 250: 0.7}  # half-lives, and their shares of the weight
_AVERAGE_STOCK = 0.1  # the weight of an average stock's moves, in a stock that has none
_LEAST_SEEN = 0.05  # of the days' weight; a stock with less is tied to the market alone
_DRIFT, _MOST_DRIFT = 0.45, 3.0  # how much of the market's part evens out the betas, and how far

# The market counts for more after it has fallen or moved much.
STRESS = (-0.05, -0.5, 0.2)  # in logs: the constant, and the coefficients on trend and size
_TREND_DAYS, _SIZE_DAYS = {5: 1.0}, {12: 1.0}
_FADING_DAYS = 10  # a horizon this much longer than a day halves that effect


class _Links(NamedTuple):
    ratios: Floats  # (origins, stocks): the deviation of the market's part over that of the rest
    stress: Floats  # (origins, 2): the market's recent trend and size
    residual: Floats  # (stocks, stocks): the correlations of the rest
    companies: Integers
    unshared: Floats  # (stocks,): the share of the rest's variance that no one other stock has


class Quarter:
    """What the returns `days` say at some origins, each of which knows the first `counts` of them.

    All that is costly is judged on the first `known` days, which every origin has.
    """

    def __init__(
        self, days: Floats, known: int, counts: Integers, names: np.ndarray, inside: Flags
    ) -> None:
        self.known, self.counts, self.names, self.inside = known, counts, names, inside
        moves = daily.in_volatilities(np.vstack([daily.with_twins(days[:known]), days[known:]]))
        filled = daily.zero_filled(moves)
        portfolios = daily.main_portfolios(filled[:known] * inside)
        self.turned = filled[:known] @ portfolios[:, 0] @ filled[:known] < 0
        portfolios = np.column_stack([portfolios, names[:, None] == names[~inside]])
        self.moves, self.hours = moves, daily.closing_hours(filled, known, portfolios)
        self.at_home = inside if self.hours is None else inside & ~self.hours.abroad
        self._links: dict[int, _Links] = {}

    def copula(
        self,
        horizon: int,
        quantiles: Floats,
        shares: Floats,
        members: Flags,
        stress: tuple[float, ...] = STRESS,
    ) -> Copula:
        """For `quantiles` (origins, stocks, 9), with these `shares` of variance from results."""
        links = self._links_at(1 if self.hours is None else horizon)
        gains = stress[0] + links.stress @ stress[1:] / (1 + (horizon - 1) / _FADING_DAYS)
        ratios = links.ratios * np.exp(gains.clip(-1, 1))[:, None]
        rest = 1 / np.hypot(1, ratios)
        market, shares = ratios * rest, daily.zero_filled(shares)
        quantiles = daily.zero_filled(quantiles).astype(float)
        quantiles[:, self.turned] = quantiles[:, self.turned, ::-1]

        # Betas drift towards each other, most of all in a crash, so low ones hedge less than they
        # seem to. That is not so of a fund that is tied to another, or that is unlike stocks.
        betas = market * (quantiles[..., -2] - quantiles[..., 1]) * np.sqrt(1 - shares)
        typical = sample_quantiles(np.where(members & self.inside, betas, np.nan), [0.5])
        gaps = np.divide(typical, betas, np.ones_like(betas), where=(betas > 0) & (typical > 0)) - 1
        ordinary = np.minimum(4 * rest**2 * links.unshared, 1) * self.at_home
        evened = 1 + ordinary * np.minimum(gaps, _MOST_DRIFT)
        loadings = np.stack([np.sqrt(1 - _DRIFT**2) * market, _DRIFT * market * evened], axis=-1)
        scales = np.sqrt((1 - shares) / (rest**2 + np.square(loadings).sum(axis=-1)))
        sizes = scales[..., None] * loadings, scales * rest, np.sqrt(shares)
        return Copula(self.names, quantiles, *sizes, links.residual, links.companies)

    def _links_at(self, horizon: int) -> _Links:
        if horizon not in self._links:
            moves = self.hours.synchronised(self.moves, horizon) if self.hours else self.moves
            self._links[horizon] = self._judge(np.where(self.turned, -moves, moves))
        return self._links[horizon]

    def _judge(self, moves: Floats) -> _Links:
        seen, moves, inside = ~np.isnan(moves), daily.zero_filled(moves), self.inside
        # A stock on holiday counts as unmoved, so that the market is the same mix every day.
        members = pd.Series(seen @ (1.0 * inside)).rolling(10, 1).max().clip(1).to_numpy()
        market, squares = moves @ inside / members, np.square(moves) @ inside / members
        rest = np.maximum(squares - market**2, 0) + 1e-12

        # A regression on the market for each origin, and a last one for the `known` days. Wild
        # days are damped in it, and count in full only in the size of the market's moves.
        plain = _fading(np.append(self.counts, self.known), _DAYS)
        weights = plain / np.sqrt(squares + 0.1)
        weights /= weights.sum(axis=1, keepdims=True)
        presence, typical = weights @ seen, (weights @ rest)[:, None]
        prior = _AVERAGE_STOCK * (1 - presence) ** 2
        products, market_squares = (weights * market) @ moves, (weights * market**2) @ seen
        doubt = prior * (weights @ market**2)[:, None] + 1e-12
        betas = (products + doubt * inside) / (market_squares + doubt)
        errors = weights @ np.square(moves) - betas * (2 * products - betas * market_squares)
        variances = (errors + prior * np.where(inside, typical, 1)) / (presence + prior)
        usual = plain @ market**2 + 1e-12
        undamped = typical * (usual / (plain @ rest))[:, None]
        ratios = betas * np.sqrt(undamped / np.maximum(variances, 1e-12))

        trend = _fading(self.counts, _TREND_DAYS) @ market / np.sqrt(usual[:-1])
        size = _fading(self.counts, _SIZE_DAYS) @ market**2 / usual[:-1]
        stress = np.column_stack([trend, np.log(size + 0.2)])

        residual, companies = np.zeros((len(inside), len(inside))), -np.arange(len(inside))
        linked = np.flatnonzero((presence[-1] > _LEAST_SEEN) & (errors[-1] > 1e-10))
        if len(linked) > 1:
            left = (seen * (moves - np.outer(market, betas[-1])))[: self.known, linked]
            cleaned, companies[linked] = cleaned_correlations(left, weights[-1, : self.known])
            trust = np.sqrt(presence / (presence + prior))[-1, linked]
            residual[np.ix_(linked, linked)] = trust[:, None] * cleaned * trust
        np.fill_diagonal(residual, 0)
        unshared = 1 - np.square(residual).max(axis=1)
        np.fill_diagonal(residual, 1)
        return _Links(ratios[:-1], stress, residual, companies, unshared)


def quarters(
    returns: pd.DataFrame, origins: Integers, outside: Collection[str] = ()
) -> Iterator[tuple[slice, Quarter]]:
    """The rising `origins`, which are rows of `returns`, by quarter. No later row counts for one."""
    values, inside = returns.to_numpy(float), ~returns.columns.isin(outside)
    rows = np.flatnonzero((~np.isnan(values) & inside).any(axis=1))
    dates, names = pd.DatetimeIndex(returns.index), returns.columns.to_numpy().astype(str)
    numbers = np.asarray(4 * dates.year + dates.quarter)
    ends = rows.searchsorted(origins, side="right")
    starts = rows.searchsorted(numbers.searchsorted(numbers[origins]))
    starts = np.maximum(starts, np.minimum(ends, _LEAST_DAYS))
    for start in np.unique(starts):
        part, first = slice(*starts.searchsorted([start, start + 1])), max(start - _WINDOW, 0)
        days = values[rows[first : ends[part][-1]]] if start else np.zeros((1, len(names)))
        counts = np.maximum(ends[part] - first, 1)
        yield part, Quarter(days, max(start - first, 1), counts, names, inside)


def _fading(counts: Integers, half_lives: Mapping[int, float]) -> Floats:
    """Weights (origins, days) on the first `counts` days, which fall with their age."""
    days = np.arange(counts.max())
    curve = sum(share / life * 0.5 ** (days / life) for life, share in half_lives.items())
    ages = counts[:, None] - 1 - days
    weights = np.where(ages >= 0, np.take(curve, ages), 0)
    return weights / weights.sum(axis=1, keepdims=True)
