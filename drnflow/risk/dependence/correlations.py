"""How closely stocks move together, judged from their recent daily returns.

A correlation matrix is never formed. It is kept as the past days that make it up, so its cost
grows with the number of stocks, not with its square.
"""

from dataclasses import dataclass

import numpy as np

from drnflow.distributions import Floats, Integers

_WINDOW = 500  # days that count towards the correlations
_VOLATILITY_WINDOW = 60  # days whose volatility a return is measured in
MEMORY = _WINDOW + _VOLATILITY_WINDOW  # no earlier row makes any difference

_LARGEST_MOVE = 4.0  # in volatilities, so that one jump cannot decide a correlation
_HALF_LIFE = 150

# The market counts for more after it has fallen or moved much. Fitted on days up to 2011.
_TREND_HALF_LIFE, _SIZE_HALF_LIFE = 5, 12
_CONSTANT, _PER_TREND, _PER_SIZE = -0.04, -0.6, 0.44
_FADING_DAYS = 10  # a horizon this much longer than a day halves that effect


@dataclass(frozen=True)
class Correlations:
    """At each origin, the covariance of the stocks' moves, each in its own volatility.

    It is the weighted sum of the past days' outer products, with the market's part scaled by the
    recent stress, plus a variance of each stock's own for the days that it missed.
    """

    moves: Floats  # (days, stocks)
    day_weights: Floats  # (origins, days)
    market: Floats  # (origins, days), the market's moves with a weighted mean square of 1
    loadings: Floats  # (origins, stocks), on those moves
    variances: Floats  # (origins, stocks), of `moves`
    own_variances: Floats  # (origins, stocks)
    stress: Floats  # (origins,), the log of the factor on the market's moves, a day ahead

    @classmethod
    def at(cls, returns: Floats, origins: Integers) -> "Correlations":
        """From one-day log returns (days, stocks), using no row after each of the origins."""
        first = max(int(origins[0]) + 1 - MEMORY, 0)
        moves = _in_volatilities(returns[first : origins[-1] + 1])
        missing = np.isnan(moves)
        counts = np.maximum((~missing).sum(axis=1), 1)
        market = np.nansum(moves, axis=1) / counts
        moves = np.where(missing, market[:, None], moves)
        rest = np.square(moves - market[:, None]).sum(axis=1) / counts

        ages = (origins - first)[:, None] - np.arange(len(moves))
        weights = _fading(ages, _HALF_LIFE)
        unit_market = market / np.sqrt(weights @ market**2 + 1e-12)[:, None]
        trend = (_fading(ages, _TREND_HALF_LIFE) * unit_market).sum(axis=1)
        size = (_fading(ages, _SIZE_HALF_LIFE) * unit_market**2).sum(axis=1)
        stress = _CONSTANT + _PER_TREND * trend + _PER_SIZE * np.log(size + 0.2)
        variances, own = weights @ moves**2, (weights * rest) @ missing
        return cls(
            moves,
            weights,
            unit_market,
            loadings=(weights * unit_market) @ moves,
            variances=variances,
            own_variances=np.where(variances + own > 0, own, 1),  # nothing known: independent
            stress=np.clip(stress, -1, 1),
        )

    def factors(self, horizon: int) -> tuple[Floats, Floats]:
        """At the last origin, F (days, stocks) and d (stocks,): the correlations are F'F + d²."""
        gain, deviations = (values[-1] for values in self._scaled(horizon))
        moves = self.moves + (gain - 1) * np.outer(self.market[-1], self.loadings[-1])
        weighted = np.sqrt(self.day_weights[-1])[:, None] * moves / deviations
        return weighted[weighted.any(axis=1)], np.sqrt(self.own_variances[-1]) / deviations

    def with_sums(self, exposures: Floats, horizon: int) -> Floats:
        """Each stock's correlation with a weighted sum of them: (sums, origins, stocks) each."""
        gain, deviations = self._scaled(horizon)
        scaled = exposures / deviations
        on_market = (scaled * self.loadings).sum(axis=-1, keepdims=True)
        covariances = (
            (scaled @ self.moves.T * self.day_weights) @ self.moves
            + (gain**2 - 1) * on_market * self.loadings
            + self.own_variances * scaled
        )
        spread = np.sqrt((scaled * covariances).sum(axis=-1, keepdims=True))
        return covariances / deviations / np.where(spread > 0, spread, 1)

    def _scaled(self, horizon: int) -> tuple[Floats, Floats]:
        """The factor on the market's moves (origins, 1), and the deviations that result."""
        gain = np.exp(self.stress[:, None] / (1 + (horizon - 1) / _FADING_DAYS))
        variances = self.variances + (gain**2 - 1) * self.loadings**2 + self.own_variances
        return gain, np.sqrt(variances)


def _in_volatilities(returns: Floats) -> Floats:
    """Each return over its stock's root mean square in the days that end with it."""
    present = ~np.isnan(returns)
    squares, counts = np.nancumsum(returns**2, axis=0), present.cumsum(axis=0)
    for running in (squares, counts):
        running[_VOLATILITY_WINDOW:] -= running[:-_VOLATILITY_WINDOW].copy()
    volatilities = np.sqrt(squares / np.maximum(counts, 1))
    moves = returns / np.where(volatilities > 1e-6, volatilities, np.nan)
    return np.clip(moves, -_LARGEST_MOVE, _LARGEST_MOVE)


def _fading(ages: Integers, half_life: float) -> Floats:
    weights = np.where((ages >= 0) & (ages < _WINDOW), 0.5 ** (np.abs(ages) / half_life), 0)
    return weights / weights.sum(axis=1, keepdims=True)
