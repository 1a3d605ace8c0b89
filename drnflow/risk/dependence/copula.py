"""The correlations of the stocks' normals: the market's part, daily, and the rest, quarterly."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from drnflow.distributions import Floats, Integers
from drnflow.distributions.grid import Flags
from drnflow.distributions.samples import sample_quantiles
from drnflow.risk.dependence import moves as daily
from drnflow.risk.dependence.shrinkage import cleaned_correlations
from drnflow.risk.stock_forecasts import StockForecasts

_WINDOW = 1000  # days before the quarter that count
_LEAST_DAYS = 125  # until there are this many, every origin has a refresh of its own
MEMORY = 1200  # no earlier row makes any difference: the window, a quarter, and some empty rows

_MARKET_DAYS = {30: 0.3, 250: 0.7}  # half-lives, and their shares of the weight
_REST_DAYS = {60: 0.4, 400: 0.6}
_DAMPING = 0.5  # a day counts by its mean square to the power of minus this
_AVERAGE_STOCK = 0.1  # the weight of an average stock's moves, in a stock that has none
_LEAST_SEEN = 0.05  # of the days' weight; a stock with less is tied to the market alone
_DRIFT = 0.4  # the market's part is this much a move that is the same for all ordinary stocks
_MOST_DRIFT = 2.0

# The market counts for more after it has fallen or moved much.
_STRESS = (-0.04, -0.6, 0.44)  # the constant, and the coefficients on trend and size
_TREND_DAYS, _SIZE_DAYS = {5: 1.0}, {12: 1.0}
_FADING_DAYS = 10  # a horizon this much longer than a day halves that effect


@dataclass(frozen=True)
class Copula:
    """Stocks' forecasts at some origins of one quarter, and the correlations that join them.

    A stock that moves against the market is turned round: its quantiles fall, and its normal
    rises with the others'. The normal is `loadings` times two common normals, plus `rest` times
    one with the correlations `residual`, plus `results` times one that only a company shares.
    """

    names: np.ndarray  # (stocks,)
    quantiles: Floats  # (origins, stocks, 9), and 0 where there are none
    loadings: Floats  # (origins, stocks, 2)
    rest: Floats  # (origins, stocks)
    results: Floats  # (origins, stocks)
    residual: Floats  # (stocks, stocks)
    companies: Integers  # (stocks,)

    def of(self, stocks: Integers, origins: slice = slice(None)) -> "Copula":
        """Only these stocks and origins."""
        by_origin = (self.quantiles, self.loadings, self.rest, self.results)
        quantiles, loadings, rest, results = (each[origins][:, stocks] for each in by_origin)
        residual, companies = self.residual[np.ix_(stocks, stocks)], self.companies[stocks]
        return Copula(self.names[stocks], quantiles, loadings, rest, results, residual, companies)

    def matrix(self) -> Floats:
        """The correlations at the first origin."""
        matrix = self.loadings[0] @ self.loadings[0].T
        for sizes, correlations in self._parts():
            matrix += sizes[0, :, None] * correlations * sizes[0]
        return matrix

    def with_sums(self, exposures: Floats) -> Floats:
        """Each stock's correlation with a weighted sum of them: (origins, stocks) both."""
        covariances = (self.loadings @ (exposures[:, None] @ self.loadings).swapaxes(1, 2))[..., 0]
        for sizes, correlations in self._parts():
            covariances += sizes * ((sizes * exposures) @ correlations)
        variances = (exposures * covariances).sum(axis=1, keepdims=True)
        return covariances / np.sqrt(np.where(variances > 0, variances, 1))

    def _parts(self) -> Iterator[tuple[Floats, Floats]]:
        yield self.rest, self.residual
        if self.results.any():
            yield self.results, self.residual * (self.companies[:, None] == self.companies)


class _Links(NamedTuple):
    """What the returns alone say, at some origins."""

    ratios: Floats  # (origins, stocks): the deviation of the market's part over that of the rest
    stress: Floats  # (origins, 3)
    residual: Floats
    companies: Integers
    unshared: Floats  # (stocks,): the share of the rest's variance that no one other stock has


def copulas(
    returns: pd.DataFrame,
    origins: Integers,
    stocks: Mapping[int, StockForecasts],
    members: Flags,
    outside: Collection[str],
) -> Iterator[tuple[slice, int, Copula]]:
    """For each quarter's origins and each horizon. No row after an origin counts for it.

    `members` (origins, stocks) marks those that the model itself forecast.
    """
    values, inside = returns.to_numpy(float), ~returns.columns.isin(outside)
    rows = np.flatnonzero((~np.isnan(values) & inside).any(axis=1))
    dates = pd.DatetimeIndex(returns.index)
    quarters = np.asarray(4 * dates.year + dates.quarter)
    ends = rows.searchsorted(origins, side="right")
    refreshes = rows.searchsorted(quarters.searchsorted(quarters[origins]))
    refreshes = np.maximum(refreshes, np.minimum(ends, _LEAST_DAYS))
    names = returns.columns.to_numpy().astype(str)
    for refresh in np.unique(refreshes):
        part = slice(*refreshes.searchsorted([refresh, refresh + 1]))
        first = max(refresh - _WINDOW, 0)
        days = values[rows[first : ends[part][-1]]] if refresh else np.full((1, len(names)), np.nan)
        known, counts = max(refresh - first, 1), np.maximum(ends[part] - first, 1)
        days[:known] = daily.filled_from_twins(days[:known])
        moves = daily.in_volatilities(days)
        filled = daily.zero_filled(moves)
        portfolios = daily.main_portfolios(filled[:known] * inside) * inside[:, None]
        signs = np.where(filled[:known] @ portfolios[:, 0] @ filled[:known] < 0, -1, 1)
        alone = names[:, None] == names[~inside]
        next_day = daily.next_day_moves(filled, known, np.column_stack([portfolios, alone]))
        links = None
        for horizon, forecasts in stocks.items():
            if links is None or next_day is not None:
                timed = moves if next_day is None else daily.synchronised(moves, next_day, horizon)
                links = _links(signs * timed, known, counts, inside)
            quantiles = daily.zero_filled(forecasts.quantiles[part]).astype(float)
            quantiles[:, signs < 0] = quantiles[:, signs < 0, ::-1]
            given = forecasts.results_share
            shares = 0 * links.ratios if given is None else daily.zero_filled(given[part])
            yield (
                part,
                horizon,
                _copula(names, quantiles, shares, members[part] & inside, links, horizon),
            )


def _links(moves: Floats, known: int, counts: Integers, inside: Flags) -> _Links:
    """From the first `counts` days for each origin, and the first `known` for the residual."""
    seen, moves = ~np.isnan(moves), daily.zero_filled(moves)
    shares = (seen & inside) / np.maximum((seen & inside).sum(axis=1, keepdims=True), 1)
    market = np.einsum("ij,ij->i", shares, moves)
    squares = np.einsum("ij,ij->i", shares, np.square(moves))
    rest = np.maximum(squares - market**2, 0) + 1e-12
    damping = (squares + 0.1) ** -_DAMPING

    plain = np.vstack(
        [_fading(counts, _MARKET_DAYS), _fading(np.array([known]), _REST_DAYS, counts[-1])]
    )
    weights = plain * damping
    weights /= weights.sum(axis=1, keepdims=True)
    presence, typical = weights @ seen, (weights @ rest)[:, None]
    prior = _AVERAGE_STOCK * (1 - presence) ** 2
    with_market, market_squares = (weights * market) @ moves, (weights * market**2) @ seen
    doubt = prior * (weights @ market**2)[:, None] + 1e-12
    betas = (with_market + doubt * inside) / (market_squares + doubt)
    errors = weights @ np.square(moves) - betas * (2 * with_market - betas * market_squares)
    variances = (errors + prior * np.where(inside, typical, 1)) / (presence + prior)
    # Damping evens out the days, and would understate the market, which is largest on wild ones.
    market_variance = (plain @ market**2 + 1e-12)[:, None]
    undamped = market_variance / (plain @ rest)[:, None] * typical
    ratios = betas * np.sqrt(undamped / np.maximum(variances, 1e-9))

    trend = _fading(counts, _TREND_DAYS) @ market / np.sqrt(market_variance[:-1, 0])
    size = _fading(counts, _SIZE_DAYS) @ market**2 / market_variance[:-1, 0]
    stress = np.column_stack([np.ones(len(counts)), trend, np.log(size + 0.2)])

    residual, companies = np.eye(len(inside)), -np.arange(len(inside))
    linked = np.flatnonzero((presence[-1] > _LEAST_SEEN) & (errors[-1] > 1e-10))
    if len(linked) > 1:
        left = (seen * (moves - np.outer(market, betas[-1])))[:known, linked]
        cleaned, companies[linked] = cleaned_correlations(left, weights[-1, :known])
        trust = np.sqrt(presence / (presence + prior))[-1, linked]
        residual[np.ix_(linked, linked)] = trust[:, None] * cleaned * trust
    np.fill_diagonal(residual, 0)
    unshared = 1 - np.square(residual).max(axis=1)
    np.fill_diagonal(residual, 1)
    return _Links(ratios[:-1], stress, residual, companies, unshared)


def _copula(
    names: np.ndarray,
    quantiles: Floats,
    shares: Floats,
    members: Flags,
    links: _Links,
    horizon: int,
) -> Copula:
    constant, *slopes = _STRESS
    stress = constant + links.stress[:, 1:] @ slopes / (1 + (horizon - 1) / _FADING_DAYS)
    ratios = links.ratios * np.exp(np.clip(stress, -1, 1))[:, None]
    rest = 1 / np.hypot(1, ratios)
    market = ratios * rest

    # Betas drift towards each other, most of all in a crash, so low ones hedge less than they seem
    # to. That is not so of a fund that is tied to another, or that has little to do with stocks.
    betas = market * (quantiles[..., -2] - quantiles[..., 1]) * np.sqrt(1 - shares)
    typical = sample_quantiles(np.where(members, betas, np.nan), [0.5])
    ordinary = np.minimum(4 * rest**2 * links.unshared, 1) * (betas > 0) * (typical > 0)
    gaps = np.minimum(daily.zero_filled(typical) / np.where(betas > 0, betas, 1) - 1, _MOST_DRIFT)
    loadings = np.stack(
        [np.sqrt(1 - _DRIFT**2) * market, _DRIFT * market * (1 + ordinary * gaps)], -1
    )
    scales = np.sqrt((1 - shares) / (rest**2 + np.square(loadings).sum(axis=-1)))
    return Copula(
        names,
        quantiles,
        scales[..., None] * loadings,
        scales * rest,
        np.sqrt(shares),
        links.residual,
        links.companies,
    )


def _fading(counts: Integers, half_lives: Mapping[int, float], days: int | None = None) -> Floats:
    """Weights (origins, days) on the first `counts` days, which fall with their age."""
    ages = counts[:, None] - 1 - np.arange(days or counts[-1])
    curve = sum(
        share / life * 0.5 ** (np.arange(counts[-1]) / life) for life, share in half_lives.items()
    )
    weights = np.where(ages >= 0, np.take(curve, ages, mode="clip"), 0)
    return weights / weights.sum(axis=1, keepdims=True)
