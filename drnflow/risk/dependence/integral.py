"""A portfolio's distribution under the copula, by integration instead of drawing.

Let Y be the sum of the assets' normals, each weighted by its holding and its spread, and scaled to
be a standard normal. Y and the mixture's component all but decide the portfolio's return. So that
return is taken to be its mean given the two, which needs only each asset's correlation with Y.
This is exact for one asset. For more, it leaves out what their curved margins add at random,
which acts much as a wider mixture would, and is put back as such while it is small.
"""

from functools import cache
from typing import NamedTuple, Self

import numpy as np
from scipy.special import ndtr

from drnflow.distributions import Floats, Integers
from drnflow.distributions.grid import Flags
from drnflow.risk.dependence.copula import Copula
from drnflow.risk.dependence.mixture import normal_mixture, normal_nodes

# Everything is tabulated at these points, and is straight between them.
_LATENT = 2 * np.sinh(np.linspace(-2, 2, 41))  # an asset's latent move
_CORRELATIONS = np.sin(np.linspace(-np.pi / 2, np.pi / 2, 25))  # of an asset's normal with Y
_Y = np.linspace(-4.5, 4.5, 61)
_SECOND_SUM_NODES = 7

MOST_LEFT_OUT = 0.15  # as a share of the portfolio's variance, beyond which it is drawn instead
PUT_BACK = 0.5  # of what is left out; this much agrees best with draws


class PiecewiseUniform(NamedTuple):
    """Some distributions whose mass lies evenly between given values, as a portfolio's does.

    Each is a mixture of curves, and a curve is straight between its values.
    """

    values: Floats  # (distributions, curves, steps + 1), which need not rise
    masses: Floats  # (curves, steps), between each value and the next

    @classmethod
    def of_draws(cls, draws: Floats) -> Self:
        """One distribution, with the same mass between each of (n,) draws and the next largest."""
        steps = len(draws) - 1
        return cls(np.sort(draws)[None, None], masses=np.full((1, steps), 1 / steps))

    def tails(self, levels: Floats) -> tuple[Floats, Floats]:
        """The quantiles at the levels, and the means below them: (distributions, levels) each.

        The density changes only at the values, so one sort and running sums give it, then the
        cdf, then the partial means.
        """
        count = len(self.values)
        scales = np.abs(self.values).mean(axis=(1, 2))[:, None]
        values = self.values / np.where(scales > 0, scales, 1)[..., None]
        values += np.linspace(-1e-5, 1e-5, values.shape[-1])  # so that no step has zero width
        step_densities = self.masses / np.diff(values)
        jumps = np.diff(step_densities, prepend=0, append=0).reshape(count, -1)  # at each value
        values = values.reshape(count, -1)
        order = values.argsort()
        knots = np.take_along_axis(values, order, axis=1)
        densities = np.take_along_axis(jumps, order, axis=1).cumsum(axis=1)[:, :-1]

        masses = densities * np.diff(knots)
        cdf = masses.cumsum(axis=1)
        partial_means = np.cumsum(masses * (knots[:, 1:] + knots[:, :-1]) / 2, axis=1)

        # Go back from the upper end of the step in which each level lies.
        steps = np.array([row[:-1].searchsorted(levels) for row in cdf])
        cells = np.arange(count)[:, None], steps
        excess, upper = cdf[cells] - levels, knots[:, 1:][cells]
        quantiles = upper - excess / densities[cells]
        means = (partial_means[cells] - excess * (upper + quantiles) / 2) / levels
        return scales * quantiles + 0.0, scales * means + 0.0  # never a negative zero

    def means_in_tail(self, level: float) -> Floats:
        """Each one's mean where their sum is below its quantile at the level: (distributions,).

        This is for the holdings of one portfolio, whose values are at the same points.
        """
        total = self.values.sum(axis=0)
        quantiles, _ = PiecewiseUniform(total[None], self.masses).tails(np.array([level]))
        quantile = quantiles.item()
        # The part of each step that is in the tail runs from `start` to `end`, within 0 to 1.
        rises = np.diff(total)
        crossing = np.clip((quantile - total[:, :-1]) / np.where(rises == 0, 1e-100, rises), 0, 1)
        start, end = np.where(rises < 0, crossing, 0), np.where(rises < 0, 1, crossing)
        in_tail = self.masses * (end - start)
        # A straight piece's mean lies between the values at both ends of its step.
        to_next = in_tail * (start + end) / 2
        weights = np.pad(in_tail - to_next, [(0, 0), (0, 1)]) + np.pad(to_next, [(0, 0), (1, 0)])
        return np.tensordot(self.values, weights, 2) / (weights.sum() or 1)


class _Tables(NamedTuple):
    margins: Floats  # (9, latent), from an asset's quantiles to its log returns
    chances: Floats  # (latent,)
    projection: Floats  # (latent, 3), onto the orthonormal polynomials of degrees 0, 1 and 2
    conditional: Floats  # (correlations * latent, components * Y): the chances given those two
    masses: Floats  # (components, Y - 1): the chance of each component and step of Y


def integrate(copula: Copula, weights: Floats) -> tuple[PiecewiseUniform, Flags]:
    """The return of weights (origins, assets), and whether too much was left out at each origin.

    Each asset's simple return is tabulated by its latent move, and projected on 1, that move and
    its square. The `slopes` give Y, and the rest shows what Y leaves out.
    """
    tables = _tables()
    log_returns = copula.quantiles @ tables.margins  # (origins, assets, latent)
    simple = np.expm1(log_returns, out=log_returns)
    means, slopes, curvatures = np.moveaxis(simple @ tables.projection, -1, 0)
    mean_squares = np.einsum("oal,oal,l->oa", simple, simple, tables.chances)
    nonlinear_variances = np.maximum(mean_squares - means**2 - slopes**2, 0)
    with_y = copula.correlations_with(weights * slopes)
    left_out = _share_left_out(
        exposures=weights * slopes,
        curvatures=weights * curvatures,
        nonlinear_variances=weights**2 * nonlinear_variances,
        with_y=with_y,
        with_market=copula.market_correlations(),
    )

    # Assets that are as correlated with Y share their conditional chances, so they are added first.
    by_correlation = _spread(with_y, _CORRELATIONS, weights).mT @ simple
    values = _conditional_means(by_correlation)
    medians = values[..., [len(_Y) // 2]]
    widening = _widening(PUT_BACK * np.minimum(left_out, MOST_LEFT_OUT))
    values = medians + (values - medians) * widening[..., None]
    return PiecewiseUniform(values, tables.masses), left_out > MOST_LEFT_OUT


def integrate_holdings(copula: Copula, weights: Floats) -> PiecewiseUniform:
    """Each holding's return at the first origin, given the component, Y, and a second sum.

    A hedge's worst days are not those of Y alone: they come when both its sides move much. The
    second sum, which is of both sides and independent of Y, tells how much.
    """
    tables = _tables()
    simple = np.expm1(copula.quantiles[0] @ tables.margins)
    exposures = weights * (simple @ tables.projection[:, 1])
    with_y = copula.correlations_with(exposures[None])[0]
    with_both_sides = copula.correlations_with(exposures[None] ** 2)[0]
    overlap = exposures @ with_both_sides / (exposures @ with_y or 1)
    with_second = (with_both_sides - overlap * with_y) / np.sqrt(max(1 - overlap**2, 1e-6))

    # For each holding, the two sums act through one standard normal: its best predictor.
    with_predictor = np.hypot(with_y, with_second) + 1e-12
    by_correlation = _spread(with_predictor, _CORRELATIONS, weights)[..., None] * simple[:, None]
    means = _conditional_means(by_correlation)  # (holdings, components, predictor)
    nodes, chances = normal_nodes(_SECOND_SUM_NODES)
    predictors = with_y[:, None, None] * _Y + with_second[:, None, None] * nodes[:, None]
    predictors /= with_predictor[:, None, None]

    # Read each holding's mean off at its predictor's value, for each Y and second sum.
    below, onward = _locate(predictors.reshape(len(weights), 1, len(nodes) * len(_Y)), _Y)
    rises = np.take_along_axis(np.diff(means), below, axis=2)
    values = np.take_along_axis(means, below, axis=2) + onward * rises
    masses = (tables.masses[:, None] * chances[:, None]).reshape(-1, len(_Y) - 1)
    return PiecewiseUniform(values.reshape(len(weights), len(masses), len(_Y)), masses)


def _conditional_means(returns: Floats) -> Floats:
    """From returns (rows, correlations, latent) to their summed means (rows, components, Y)."""
    tables = _tables()
    means = returns.reshape(len(returns), len(tables.conditional)) @ tables.conditional
    return means.reshape(len(returns), len(tables.masses), len(_Y))


def _share_left_out(
    exposures: Floats,
    curvatures: Floats,
    nonlinear_variances: Floats,
    with_y: Floats,
    with_market: Floats,
) -> Floats:
    """Roughly, the variance that Y does not account for, over that which it does: (origins,).

    Each argument is (origins, holdings). A holding's return is a straight line in its latent move,
    of slope `exposures`, plus a part with `nonlinear_variances`, of which `curvatures` is a square.
    """
    variance = np.maximum(np.sum(exposures * with_y, axis=-1) ** 2, 1e-100)
    unhedged = variance / np.maximum(np.sum(exposures**2, axis=-1), variance)
    # Where two assets hedge each other, so do their curves, by the square of their correlation.
    apart = unhedged * (2 - unhedged) * np.sum(nonlinear_variances * (1 - with_y**4), axis=-1)
    # But a fund and its inverse both bend the same way as the market moves.
    y_with_market = np.sum(exposures * with_market, axis=-1) / np.sqrt(variance)
    beyond_y = with_market - y_with_market[:, None] * with_y
    together = np.sum(curvatures * beyond_y**2, axis=-1) ** 2
    return (apart + together) / variance


def _widening(variances: Floats) -> Floats:
    """Factors (origins, components) on the scales, which add these variances to their log's."""
    mixture = normal_mixture()
    log_variance = np.log(mixture.scales) ** 2 @ mixture.chances
    widened = mixture.scales ** np.sqrt(1 + variances / log_variance)[:, None]
    same_mean = mixture.scales @ mixture.chances / (widened @ mixture.chances)
    return same_mean[:, None] * widened / mixture.scales


@cache
def _tables() -> _Tables:
    mixture = normal_mixture()
    noises, noise_chances = normal_nodes(24)

    def latent_chances(means: Floats, deviation: float) -> Floats:
        """(components, means, latent), where an asset's normal has these means and deviation."""
        latent = mixture.latent(means[:, None] + deviation * noises)
        return noise_chances @ _spread(latent, _LATENT)

    conditional = [
        latent_chances(correlation * _Y, np.sqrt(1 - correlation**2)).reshape(-1, len(_LATENT)).T
        for correlation in _CORRELATIONS
    ]
    chances = mixture.chances @ latent_chances(np.zeros(1), 1)[:, 0]
    roots = np.sqrt(chances)[:, None]
    polynomials, triangle = np.linalg.qr(roots * _LATENT[:, None] ** [0, 1, 2])
    return _Tables(
        margins=mixture.margin_weights(_LATENT),
        chances=chances,
        projection=roots * polynomials * np.sign(triangle.diagonal()),
        conditional=np.vstack(conditional),
        masses=np.outer(mixture.chances, np.diff(ndtr(_Y[1:-1]), prepend=0, append=1)),
    )


def _locate(values: Floats, points: Floats) -> tuple[Integers, Floats]:
    """The point below each value, and how far the value is from it to the next, from 0 to 1."""
    places = np.interp(values, points, np.arange(len(points)))
    below = np.minimum(places.astype(np.intp), len(points) - 2)
    return below, places - below


def _spread(values: Floats, points: Floats, amounts: Floats | float = 1.0) -> Floats:
    """Split each value's amount between its two nearest points: (...) -> (..., points)."""
    below, onward = _locate(values, points)
    shares = np.zeros((*values.shape, len(points)))
    for step, share in enumerate((1 - onward, onward)):
        np.put_along_axis(shares, below[..., None] + step, (share * amounts)[..., None], axis=-1)
    return shares
