"""The features that `pooled` regresses a stock's log scale on.

To add one, write a function from a `Sample` to a value for each of its stock-days, and give it a
line in `FEATURES`. Then add it to the features' table in docs/reference/risk-model.md, and to
tests/risk/margins/plain.py. `python -m benchmarks.ablation` gives its row of that page's table of
what each part earns.

A feature must use no later day, and be a ratio, so that all stocks and years compare. It should
vary by about 0.3, which the ridge suits. A saved `RiskModel` goes on without it, and a run folder
fits again.

Each gives an array (stock-days,). The symbols are those of that page, for a half-life of h days:

    r, e, v, g    a stock's log return, residual, volatility and sign, in `sample.factors`
    m, v_m        the market's return and volatility, also there
    S_h, E_h      the running sum and the running mean, in `running`
    R_h[x]        about E_h[x] / v: `sample.relative_means`

`sample.take` picks the stock-days out of an array (days, tickers) or (days,). A missing return is
0 in `factors`, and unset in `factors.present`. So a stock's E_h[x] is S_h[x] / S_h[present].
"""

from collections.abc import Callable, Iterable, Mapping
from functools import partial

import numpy as np

from drnflow.distributions import Floats
from drnflow.risk.margins.one_factor import OneFactor, volatility_of
from drnflow.risk.margins.running import running_means, running_sums
from drnflow.risk.margins.sample import Sample
from drnflow.risk.margins.seasons import Cycle, seasonal_means

Feature = Callable[[Sample], Floats]

RESULTS_CYCLE = Cycle(length=91, slip=1, repeats=8)  # whole weeks: a company keeps to its weekday


def abs_return(sample: Sample, half_life: float) -> Floats:
    """log(R_h[|r|] + 0.1): the size of recent returns, beside the stock's usual one."""
    return soft_log(sample.relative_means(np.abs(sample.factors.returns), half_life))


def abs_residual(sample: Sample, half_life: float) -> Floats:
    """log(R_h[|e|] + 0.1): the same for the part that the market does not explain."""
    return soft_log(sample.relative_means(np.abs(sample.factors.residuals), half_life))


def trend(sample: Sample, half_life: float) -> Floats:
    """tanh(g (1 - 2^(-1/h)) S_h[r] sqrt(h) / 2v), the leverage effect: falls raise volatility.

    The sign g turns an inverse fund's rises into falls.
    """
    factors = sample.factors
    mean = (1 - 0.5 ** (1 / half_life)) * sample.running_sums(factors.returns, half_life)
    relative_mean = sample.take(factors.sign) * mean / sample.take(factors.volatility)
    return _squashed(relative_mean, half_life)


def relative_volatility(sample: Sample) -> Floats:
    """3 log(v / the median stock's v), within ±3.

    A difference between stocks is measured well, so it is tripled to escape most of the ridge.
    """
    factors = sample.factors
    ratio = sample.take(factors.volatility) / sample.take(factors.median_volatility)
    return 3 * np.log(ratio).clip(-1, 1)


def market_trend(sample: Sample, half_life: float) -> Floats:
    """tanh(E_h[m] sqrt(h) / 2v_m): the market's leverage effect."""
    mean = running_means(sample.factors.market, half_life)
    return sample.take(_squashed(mean / sample.factors.market_volatility, half_life))


def market_downside(sample: Sample, half_life: float) -> Floats:
    """log(2 E_h[max(-m, 0)] / v_m + 0.3): the size of the market's recent falls."""
    falls = running_means(np.maximum(-sample.factors.market, 0), half_life)
    return sample.take(np.log(2 * falls / sample.factors.market_volatility + 0.3))


def median_abs_residual(sample: Sample, half_life: float) -> Floats:
    """log(E_h[d] / E_60[d] + 0.1), where d is each day's median of |e| across stocks."""
    medians = sample.factors.median_abs_residual
    return sample.take(soft_log(running_means(medians, half_life) / volatility_of(medians)))


# A fit stores each coefficient under its feature's name. The season is added to these.
FEATURES: dict[str, Feature] = {
    "abs_return_6": partial(abs_return, half_life=6),
    "abs_return_250": partial(abs_return, half_life=250),
    "abs_residual_1": partial(abs_residual, half_life=1),
    "abs_residual_20": partial(abs_residual, half_life=20),
    "trend_6": partial(trend, half_life=6),
    "relative_volatility": relative_volatility,
    "market_trend_5": partial(market_trend, half_life=5),
    "market_downside_5": partial(market_downside, half_life=5),
    "median_abs_residual_0.5": partial(median_abs_residual, half_life=0.5),
    "median_abs_residual_8": partial(median_abs_residual, half_life=8),
}


def feature_values(
    features: Mapping[str, Feature], sample: Sample, horizons: Iterable[int]
) -> dict[int, dict[str, Floats]]:
    """By horizon and name: the constant, the `features`, and the season, each (stock-days,).

    Only the season depends on the horizon.
    """
    shared: dict[str, Floats] = {"constant": np.ones(len(sample.days))}
    shared |= {name: feature(sample) for name, feature in features.items()}
    excess = _excess_squared_residuals(sample.factors)
    return {
        horizon: shared | {"residual_season": _season(sample, excess, horizon)}
        for horizon in horizons
    }


def soft_log(ratios: Floats) -> Floats:
    return np.log(ratios + 0.1)  # a few still days do not mean that nothing will move


def _squashed(mean_over_volatility: Floats, half_life: float) -> Floats:
    return np.tanh(mean_over_volatility * half_life**0.5 / 2)


def _excess_squared_residuals(factors: OneFactor) -> Floats:
    """(days, tickers): each squared residual over the stock's usual one, less 1; 0 if missing."""
    squares = np.minimum(np.abs(factors.residuals) / factors.volatility, 6) ** 2
    usual = running_sums(squares, 120) / running_sums(factors.present, 120)
    return (squares / (usual + 0.01) - 1) * factors.present


def _season(sample: Sample, excess: Floats, horizon: int) -> Floats:
    """How large a stock's residuals were on the horizon's days in earlier quarters."""
    by_origin = seasonal_means(
        excess, sample.panel.dates, sample.origins, horizon=horizon, cycle=RESULTS_CYCLE
    )
    return by_origin[sample.origins.searchsorted(sample.days), sample.stocks]
