"""One portfolio's forecast: its quantiles, its holdings' contributions, and its paths."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from drnflow.distributions import Floats
from drnflow.distributions.forecast import as_numbers, random_numbers, require_draws
from drnflow.distributions.quantile_functions import LEVELS
from drnflow.errors import InputError
from drnflow.risk.dependence.copula import Copula
from drnflow.risk.dependence.draws import draw
from drnflow.risk.dependence.integral import PiecewiseUniform, integrate, integrate_holdings
from drnflow.risk.dependence.mixture import normal_mixture

DRAWS = 20_000  # for what cannot be integrated
TAILS = {"shortfall_01": 0.01, "shortfall_05": 0.05}
_PATHS = 10_000
_EVEN_LEVELS = (np.arange(500) + 0.5) / 500
_CDF_LEVELS = 1 / (1 + np.exp(np.linspace(14, -14, 2001)))  # dense in the tails

# Of a path's volatility: the fewer, the more it may differ from the forecast's. This fits how far
# Dow and FTSE stocks and books wandered beside the size of their returns, on days up to 2011.
_PATH_FREEDOM = 7
_NEARLY_ALL_LOST = -1 + 1e-9


@dataclass(frozen=True, eq=False)
class PortfolioRisk:
    """The distribution of a portfolio's simple return over the horizon. A loss is negative.

    If `relative`, it is that return less a benchmark's, and `volatility` is the tracking error.
    Figures are shares of the capital, and times `capital`, where that is known, they are money.
    `contributions` has a row a holding: its `weight`, and its parts of the `volatility`,
    `shortfall_01` and `shortfall_05`, which add up to the whole.
    """

    horizon: int
    mean: float
    volatility: float
    contributions: pd.DataFrame
    distribution: PiecewiseUniform
    relative: bool = False
    capital: float | None = None
    currency: str | None = None  # of the capital and the returns, if they have one that is known
    notes: tuple[str, ...] = ()  # what the figures leave out, and any change of their base
    results_share: float = 0.0  # of the variance, that comes on the day of one company's results
    unstressed: "Callable[[], PortfolioRisk] | None" = None  # of a stress, worked out if needed

    def quantile(self, levels: ArrayLike) -> Floats:
        """The return below which lies each share of the distribution: the value at risk."""
        return self._tails(levels)[0]

    def shortfall(self, levels: ArrayLike) -> Floats:
        """The mean return below the quantile at each level."""
        return self._tails(levels)[1]

    def cdf(self, returns: ArrayLike) -> Floats:
        """The chance of ending the horizon at or below each simple return, such as -0.1."""
        quantiles = self.quantile(_CDF_LEVELS)
        returns = as_numbers(returns)
        return np.interp(returns, quantiles, _CDF_LEVELS, left=0, right=1)[()]

    def touch(self, stops: ArrayLike) -> Floats:
        """The chance that any close in the horizon is at or below each stop, such as -0.1.

        A stop is a simple return since the origin. Prices between closes do not count.

        >>> risk = run.joint(horizon=5).portfolio("equal")
        >>> bool(risk.touch(-0.03) > risk.cdf(-0.03))
        True
        """
        stops = as_numbers(stops)
        refused = stops[(stops < -1) | (stops > 0)]
        if refused.size:
            raise InputError(
                f"A stop cannot be {refused[0]:g}: give a loss from -1 to 0, such as -0.1 for 10%."
            )
        # The chance of ending there is exact. Only that of touching and recovering is drawn.
        lowest, ends = self._lowest_and_last_closes
        recovers = (lowest <= stops[..., None]) & (ends > stops[..., None])
        return np.minimum(self.cdf(stops) + recovers.mean(axis=-1), 1)

    def paths(self, n: int = _PATHS, seed: int = 0) -> pd.DataFrame:
        """`n` draws of the simple return since the origin: a row a draw, and a column a day.

        The last day has this forecast's own distribution. The same `seed` gives the same draws.

        >>> run.joint(horizon=5).portfolio("equal").paths(n=1000).shape
        (1000, 5)
        """
        require_draws("n", n, columns=self.horizon)
        random = random_numbers(seed)
        levels = (random.permutation(n) + random.uniform(0.001, 0.999, n)) / n  # stratified
        # A stress fixes where a path ends, and does not calm it on the way.
        plain = self if self.unstressed is None else self.unstressed()
        paths = _paths_to(
            ends=self.quantile(levels),
            forecast=plain.quantile(_EVEN_LEVELS),
            days=self.horizon,
            results_share=plain.results_share,
            random=random,
        )
        return pd.DataFrame(paths, columns=pd.RangeIndex(1, self.horizon + 1, name="day"))

    @property
    def figures(self) -> Floats:
        """As the tables have them: the nine quantiles, then the shortfalls at 1% and 5%."""
        return stored_figures(self.distribution)[0]

    def __repr__(self) -> str:
        spread = "tracking error" if self.relative else "volatility"
        return (
            f"<PortfolioRisk of {len(self.contributions)} holdings at horizon {self.horizon}: "
            f"{spread} {self.volatility:.2%}, 1% quantile {self.quantile(0.01):+.2%}, "
            f"5% shortfall {self.shortfall(0.05):+.2%}"
            f"{''.join(f'. {note}' for note in self.notes)}>"
        )

    @cached_property
    def _lowest_and_last_closes(self) -> tuple[Floats, Floats]:
        paths = self.paths().to_numpy()
        return paths.min(axis=1), paths[:, -1]

    def _tails(self, levels: ArrayLike) -> tuple[Floats, Floats]:
        shares = as_numbers(levels, example="0.05 for 5%")
        beyond = shares[(shares <= 0) | (shares >= 1)]
        if beyond.size:
            raise InputError(
                f"A level cannot be {beyond[0]:g}: give one between 0 and 1, such as 0.05 for 5%."
            )
        quantiles, shortfalls = self.distribution.tails(shares.ravel())
        # A single level gives plain numbers.
        return quantiles.reshape(shares.shape)[()], shortfalls.reshape(shares.shape)[()]


def modelled_risk(copula: Copula, weights: pd.Series, horizon: int) -> PortfolioRisk:
    """Of `weights` in the copula's assets: integrated if that will do, and else drawn."""
    vector = weights.to_numpy()
    distribution, (is_inexact,) = integrate(copula, vector[None])
    if is_inexact:
        simple = np.expm1(draw(copula, horizon, DRAWS, seed=0))
        distribution, in_tails = _from_draws(simple, vector)
    else:
        holdings = integrate_holdings(copula, vector)
        in_tails = [holdings.means_in_tail(level) for level in TAILS.values()]
    quantiles, mixture = copula.quantiles[0], normal_mixture()
    means, _ = mixture.moments(quantiles)
    covariances = mixture.covariances(quantiles, copula.matrix()) @ vector
    return _with_contributions(
        distribution,
        weights,
        mean=float(vector @ means),
        covariances=covariances,
        in_tails=in_tails,
        horizon=horizon,
    )


def drawn_risk(simple: Floats, weights: pd.Series, horizon: int) -> PortfolioRisk:
    """Of `weights` in assets with these draws (assets, n) of their simple returns."""
    vector = weights.to_numpy()
    distribution, in_tails = _from_draws(simple, vector)
    outcomes = np.einsum("a,an->n", vector, simple)
    covariances = np.einsum("an,n->a", simple, outcomes - outcomes.mean()) / len(outcomes)
    return _with_contributions(
        distribution,
        weights,
        mean=outcomes.mean(),
        covariances=covariances,
        in_tails=in_tails,
        horizon=horizon,
    )


def _from_draws(simple: Floats, weights: Floats) -> tuple[PiecewiseUniform, list[Floats]]:
    """The portfolio's distribution, and each holding's mean return in each of its `TAILS`."""
    outcomes = np.einsum("a,an->n", weights, simple)
    order, n = outcomes.argsort(), len(outcomes)
    worst = (order[: int(np.ceil(level * n))] for level in TAILS.values())
    in_tails = [weights * simple[:, draws].mean(axis=1, dtype=float) for draws in worst]
    return PiecewiseUniform.of_draws(outcomes), in_tails


def _with_contributions(
    distribution: PiecewiseUniform,
    weights: pd.Series,
    *,
    mean: float,
    covariances: Floats,
    in_tails: list[Floats],
    horizon: int,
) -> PortfolioRisk:
    """The risk with Euler's contributions. For the assets' returns r_i, and R = sum w_i r_i:

        to the volatility    w_i cov(r_i, R) / sd(R)
        to a shortfall       w_i E[r_i | R is at or below its quantile]

    `covariances` (assets,) has cov(r_i, R), and `in_tails` the second line for each of `TAILS`.
    Those are made to add up to the shortfall, by sharing out their slight error by size.
    """
    variances = weights.to_numpy() * covariances
    volatility = float(np.sqrt(max(variances.sum(), 0)))
    columns = {"weight": weights.to_numpy(), "volatility": variances / (volatility or 1)}
    _, (shortfalls,) = distribution.tails(np.array([*TAILS.values()]))
    for name, shortfall, parts in zip(TAILS, shortfalls, in_tails, strict=True):
        shares = np.abs(parts) / (np.abs(parts).sum() or 1)
        columns[name] = parts + (shortfall - parts.sum()) * shares
    contributions = pd.DataFrame(columns, weights.index)
    return PortfolioRisk(
        horizon=horizon,
        mean=float(mean),
        volatility=volatility,
        contributions=contributions,
        distribution=distribution,
    )


def stored_figures(distribution: PiecewiseUniform) -> Floats:
    """(distributions, 11): the quantiles at `LEVELS`, and then the shortfalls of `TAILS`."""
    quantiles, shortfalls = distribution.tails(LEVELS)
    return np.hstack([quantiles, shortfalls[:, : len(TAILS)]])


def _paths_to(
    ends: Floats, forecast: Floats, days: int, results_share: float, random: np.random.Generator
) -> Floats:
    """Simple returns since the origin, (draws, days), that finish at `ends` (draws,).

    `forecast` has equally likely returns over the horizon, before any stress. `results_share` is
    the share of their variance that comes on the day of one company's results.
    """
    bridges = partial(_bridges, days=days, results_share=results_share, random=random)
    if forecast.min() <= -1:  # a geared or short book can lose more than all, and has no log return
        paths = bridges(ends, forecast)
    else:
        log_ends = np.log1p(np.maximum(ends, _NEARLY_ALL_LOST))
        paths = np.expm1(bridges(log_ends, np.log1p(forecast)))
    paths[:, -1] = ends
    return paths


def _bridges(
    ends: Floats, forecast: Floats, days: int, results_share: float, random: np.random.Generator
) -> Floats:
    """Brownian bridges, (draws, days).

    With the end X, a Brownian motion W, and the share T_d of the variance that day d has seen:

        R_d = T_d X + sigma (W(T_d) - T_d W(1))

    A large end shows that the period was volatile. So sigma is drawn as it would be, given X, if X
    were a Student t with nu degrees of freedom and the forecast's mean and variance:

        sigma^2 = ((nu - 2) variance + (X - mean)^2) / chi-squared(nu + 1)
    """
    draws, nu = len(ends), _PATH_FREEDOM
    sums_of_squares = (nu - 2) * forecast.var() + (ends - forecast.mean()) ** 2
    sigmas = np.sqrt(sums_of_squares / random.chisquare(nu + 1, draws))

    daily_shares = np.full((draws, days), (1 - results_share) / days)
    results_days = random.integers(days, size=draws)  # a forecast does not keep the date
    daily_shares[np.arange(draws), results_days] += results_share
    elapsed = daily_shares.cumsum(axis=1)

    steps = np.sqrt(daily_shares) * random.standard_normal((draws, days))
    walks = steps.cumsum(axis=1)
    bridges = walks - elapsed * walks[:, -1:]
    return elapsed * ends[:, None] + sigmas[:, None] * bridges
