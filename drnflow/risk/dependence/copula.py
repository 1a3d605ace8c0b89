"""Joins the assets' own forecasts, over one horizon, by the estimate of their dependence."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from drnflow.distributions import Floats, Integers
from drnflow.distributions.grid import Flags
from drnflow.distributions.quantile_functions import deviations, means
from drnflow.distributions.samples import sample_quantiles
from drnflow.risk.dependence.daily import zero_filled
from drnflow.risk.dependence.estimate import Dependence
from drnflow.risk.dependence.funds import Fund
from drnflow.risk.dependence.markets import factor_roots

SIGNAL_SHRINKAGE = 0.95  # of each signal-to-noise ratio
# The market counts for more after it has fallen or moved much: slopes of the log signal to noise.
TREND_SLOPE, TURBULENCE_SLOPE = -0.5, 0.22
FADING_DAYS = 10.0  # a horizon this much longer than a day halves that effect
COMMON_BETA_SHARE = 0.2  # of the market's variance, to which all assets have the same beta
MOST_BETA_RISE = 16.0  # times an asset's correlation with its market, or bills would act as stocks


@dataclass(frozen=True)
class Correlations:
    """The correlations R of all assets' normals Z at some origins, kept in factor form.

    Each asset has a source, Y = loadings F + residual_scale E + results_scale J. The factors F and
    the results J are independent, and the residuals E have `residual_correlations`. A stock's Z is
    its Y. A fund's is a mix of sources: those of its basket, and its own, which is independent.
    """

    loadings: Floats  # (origins, assets, factors)
    residual_scales: Floats  # (origins, assets)
    results_scales: Floats  # (origins, assets)
    residual_correlations: Floats  # (assets, assets)
    funds: Integers  # (funds,)
    mixes: Floats  # (origins, funds, assets)

    def at(self, origins: slice) -> "Correlations":
        return replace(
            self,
            loadings=self.loadings[origins],
            residual_scales=self.residual_scales[origins],
            results_scales=self.results_scales[origins],
            mixes=self.mixes[origins],
        )

    def with_fund(self, column: int, mix: Floats) -> "Correlations":
        """Where that asset's normal is this mix (origins, assets) of the sources."""
        mixes = np.concatenate([self.mixes, mix[:, None]], axis=1)
        return replace(self, funds=np.append(self.funds, column), mixes=mixes)

    def without_factors(self) -> "Correlations":
        """The part of R that no market accounts for."""
        return replace(self, loadings=np.zeros_like(self.loadings))

    def on_sources(self, exposures: Floats) -> Floats:
        """Exposures to the normals Z as exposures to the sources Y: (origins, assets) both."""
        direct = exposures.copy()
        direct[:, self.funds] = 0
        return direct + np.einsum("of,ofa->oa", exposures[:, self.funds], self.mixes)

    def times(self, exposures: Floats) -> Floats:
        """R x, for an x at each origin: (origins, assets) both."""
        sources = self.on_sources(exposures)
        on_factors = np.einsum("oa,oaf->of", sources, self.loadings)
        exposed = np.flatnonzero(sources.any(axis=0))
        on_residuals = (sources * self.residual_scales)[:, exposed]
        product = np.einsum("of,oaf->oa", on_factors, self.loadings)
        product += self.residual_scales * (on_residuals @ self.residual_correlations[exposed])
        product += self.results_scales**2 * sources
        product[:, self.funds] = np.einsum("ofa,oa->of", self.mixes, product)
        return product

    def matrix(self, assets: Integers) -> Floats:
        """R among these assets at the first origin."""
        asked_funds, rows = np.nonzero(self.funds[:, None] == assets)
        mixes = self.mixes[0, asked_funds]
        in_baskets = np.setdiff1d(np.flatnonzero(mixes.any(axis=0)), assets)
        sources = np.append(assets, in_baskets)

        loadings, scales = self.loadings[0, sources], self.residual_scales[0, sources]
        matrix = self.residual_correlations[np.ix_(sources, sources)] * np.outer(scales, scales)
        matrix += loadings @ loadings.T
        matrix[np.diag_indices_from(matrix)] += self.results_scales[0, sources] ** 2
        matrix[rows] = mixes[:, sources] @ matrix
        matrix[:, rows] = matrix @ mixes[:, sources].T
        return matrix[: len(assets), : len(assets)]

    def factor_loadings(self) -> Floats:
        """Of the normals Z, with a fund's taken from its basket: (origins, assets, factors)."""
        loadings = self.loadings.copy()
        loadings[:, self.funds] = self.mixes @ self.loadings
        return loadings


@dataclass(frozen=True)
class Copula:
    """Some assets' forecasts at some origins, and what joins them.

    An asset that moves against its market has its quantiles in falling order, so that its normal
    rises with the others'.
    """

    names: np.ndarray  # (assets,)
    quantiles: Floats  # (origins, assets, 9), of log returns, and 0 where there are none
    correlations: Correlations  # of all assets, since a fund needs those of its basket
    columns: Integers  # (assets,): where these are in `correlations`

    def of(self, assets: Integers, origins: slice = slice(None)) -> "Copula":
        """Only these assets and origins."""
        return Copula(
            names=self.names[assets],
            quantiles=self.quantiles[origins].take(assets, axis=1),
            correlations=self.correlations.at(origins),
            columns=self.columns[assets],
        )

    def matrix(self) -> Floats:
        """The normals' correlations R at the first origin."""
        return self.correlations.matrix(self.columns)

    def times(self, exposures: Floats) -> Floats:
        """R x, for an x at each origin: (origins, assets) both."""
        among_all = np.zeros(self.correlations.residual_scales.shape)
        among_all[:, self.columns] = exposures
        return self.correlations.times(among_all)[:, self.columns]

    def correlations_with(self, exposures: Floats) -> Floats:
        """Each normal's correlation with the sum x'Z: (origins, assets) both."""
        covariances = self.times(exposures)
        variances = (exposures * covariances).sum(axis=1, keepdims=True)
        return covariances / np.sqrt(np.where(variances > 0, variances, 1))

    def market_correlations(self) -> Floats:
        """Each normal's correlation with the factors: (origins, assets)."""
        return np.linalg.norm(self.correlations.factor_loadings()[:, self.columns], axis=2)


def join(
    dependence: Dependence,
    horizon: int,
    quantiles: Floats,
    results_shares: Floats,
    members: Flags,
    led: bool = False,
) -> Copula:
    """The copula of all the assets of `dependence`, at its origins.

    The equations are under "The correlations of stocks" in docs/reference/risk-model.md. Their
    m, e and c are `market`, `residual` and `for_typical_beta`, and their b is `bands`.

    Args:
        quantiles: (origins, assets, 9), with NaN for an asset that has no forecast.
        results_shares: (origins, assets), of each variance, that comes from a company's results.
        members: (origins, assets), the stocks that make up the markets.
        led: whether the quantiles hold each market's response to the others' moves that day.
    """
    market_of, results_shares = dependence.market_of, zero_filled(results_shares)
    quantiles = zero_filled(quantiles).astype(float)
    # From the 5% to the 95% quantile, without what results add.
    bands = (quantiles[..., -2] - quantiles[..., 1]) * np.sqrt(1 - results_shares)
    quantiles[:, dependence.is_inverse] = quantiles[:, dependence.is_inverse, ::-1]

    roots, unforeseen = factor_roots(
        dependence.same_day, dependence.next_day, led=led & ~dependence.is_rate, horizon=horizon
    )
    recent = TREND_SLOPE * dependence.trends + TURBULENCE_SLOPE * dependence.turbulences
    fading = 1 + (horizon - 1) / FADING_DAYS
    strength = SIGNAL_SHRINKAGE * unforeseen * np.exp(recent / fading)
    signal_to_noise = dependence.signal_to_noise * strength[:, market_of]
    residual = 1 / np.hypot(1, signal_to_noise)
    market = signal_to_noise * residual

    # Betas drift towards each other, most of all in a crash, so low ones hedge less than they
    # seem to. Each market's factor is split in two, and one part has the same beta for all.
    is_stock = members & (dependence.signal_to_noise != 0)
    typical = _market_medians(np.where(is_stock, market * bands, np.nan), market_of)
    is_known = (typical > 0) & (bands > 0)
    for_typical_beta = np.divide(typical, bands, out=market.copy(), where=is_known)
    for_typical_beta = np.minimum(for_typical_beta, MOST_BETA_RISE * np.maximum(market, 0) ** 2)
    measured_beta = np.sqrt(1 - COMMON_BETA_SHARE) * market
    common_beta = np.sqrt(COMMON_BETA_SHARE) * for_typical_beta

    to_unit_variance = np.sqrt(
        (1 - results_shares) / (measured_beta**2 + common_beta**2 + residual**2)
    )
    loadings = [
        (to_unit_variance * part)[..., None] * roots[:, market_of]
        for part in (measured_beta, common_beta)
    ]
    correlations = Correlations(
        loadings=np.dstack(loadings),
        residual_scales=to_unit_variance * residual,
        results_scales=np.sqrt(results_shares),
        residual_correlations=dependence.residual_correlations,
        funds=np.empty(0, int),
        mixes=np.empty((len(quantiles), 0, len(market_of))),
    )
    copula = Copula(dependence.names, quantiles, correlations, np.arange(len(market_of)))
    return _look_through(copula, dependence.funds, dependence.is_inverse, horizon)


def _market_medians(values: Floats, market_of: Integers) -> Floats:
    """The median of the values that are not NaN in each asset's market: (origins, assets) both."""
    medians = np.empty_like(values)
    for market in np.unique(market_of):
        in_market = market_of == market
        medians[:, in_market] = sample_quantiles(np.where(in_market, values, np.nan), [0.5])
    return medians


def _look_through(copula: Copula, funds: Sequence[Fund], is_inverse: Flags, horizon: int) -> Copula:
    """With each fund's normal mixed from its basket's, and its quantiles stretched to match.

    Two forecasts of what is nearly one thing never quite agree, and their gap would count as
    tracking error. So a fund keeps the centre and the shape of its own forecast, and takes its
    scale from its basket. In `copula`, each fund is still independent of all else.
    """
    if not funds:
        return copula
    quantiles, correlations = copula.quantiles.copy(), copula.correlations
    scales, signs = deviations(quantiles), np.where(is_inverse, -1.0, 1.0)
    for fund in funds:
        basket, column = fund.basket, fund.basket.fund
        own_scale, basket_scales = scales[:, column].copy(), scales[:, basket.assets]
        # An asset without a forecast has its past volatility.
        past_scales = basket.volatilities * np.sqrt(horizon)
        basket_scales = np.where(basket_scales > 0, basket_scales, past_scales)
        oriented_weights = signs[basket.assets] * basket.weights
        signs[column] = np.copysign(1, oriented_weights @ basket.volatilities)
        exposures = np.zeros_like(scales)
        exposures[:, basket.assets] = signs[column] * oriented_weights * basket_scales
        basket_variances = np.sum(exposures * correlations.times(exposures), axis=1)
        mix = correlations.on_sources(exposures)

        # A company's results are its own risk, beyond any that its basket has, as a twin's does.
        in_basket = np.linalg.norm(mix * correlations.results_scales, axis=1)
        own_results = np.maximum(own_scale * correlations.results_scales[:, column] - in_basket, 0)
        residual_variances = horizon * fund.residual_variances + own_results**2
        # A fund that is halted has news to catch up on, which only its own forecast holds.
        if_halted = np.maximum(residual_variances, own_scale**2 - basket_variances)
        residual_variances = np.where(fund.has_traded, residual_variances, if_halted)

        scales[:, column] = np.sqrt(basket_variances + residual_variances)
        mix[:, column] = np.sqrt(residual_variances)
        correlations = correlations.with_fund(column, mix / scales[:, [column]])
        centres = means(quantiles[:, column])[:, None]
        stretch = scales[:, column] / np.where(own_scale > 0, own_scale, 1)
        stretched = centres + stretch[:, None] * (quantiles[:, column] - centres)
        quantiles[:, column] = stretched if signs[column] > 0 else stretched[:, ::-1]
    return replace(copula, quantiles=quantiles, correlations=correlations)
