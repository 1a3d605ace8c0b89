"""Stocks' forecasts, and the correlations of the normals that join them."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from drnflow.distributions import Floats, Integers


@dataclass(frozen=True)
class Copula:
    """Stocks' forecasts at some origins of one quarter, and the correlations that join them.

    A stock that moves against the market is turned round: its quantiles fall, and its normal
    rises with the others'. The normal is `loadings` times the markets' normals, plus `rest` times
    one with the correlations `residual`, plus `results` times one that only a company shares.
    """

    names: np.ndarray  # (stocks,)
    quantiles: Floats  # (origins, stocks, 9), and 0 where there are none
    loadings: Floats  # (origins, stocks, 2 * markets)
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
