"""What only the saved models of format 1 use: nine features, two inputs, and a shape by stock.

No new fit has them, as they earn nothing. But those models' coefficients were fitted beside them,
and without them their quantiles would move by up to a half.
"""

from collections.abc import Callable, Mapping
from functools import partial

import numpy as np

from drnflow.distributions import Floats
from drnflow.risk.margins.network_inputs import BIN_VALUES, point_pmfs
from drnflow.risk.margins.pooled_features import (
    Feature,
    abs_residual,
    abs_return,
    market_downside,
    median_abs_residual,
    soft_log,
    trend,
)
from drnflow.risk.margins.running import running_means
from drnflow.risk.margins.sample import Sample

BANDS = {"band_50": 0.5, "band_80": 0.8, "band_90": 0.9, "band_98": 0.98}  # between `LEVELS`


def stretched_shapes(
    shape: Floats, pmfs: Floats, median_steps: Mapping[str, float], horizon: int
) -> Floats:
    """(n, 9): the `shape`, with each step out from its median stretched as the pmf's own is.

    Args:
        shape: (9,), which all stocks share.
        pmfs: (n, bins), the network's, of an absolute return. Its 90% quantile bounds a 90% band.
        median_steps: by band, the usual step between the pmfs' quantiles, over their mean.
        horizon: the sum of many days keeps less of one day's shape.
    """
    pmfs, bins = pmfs + 1e-12, BIN_VALUES
    # Each bin's mass is spread evenly, up to half way to the next.
    widths = np.diff([0, *(bins[1:] + bins[:-1]) / 2, 1.3 * bins[-1]])
    mass_before = pmfs.cumsum(axis=1) - pmfs
    quantiles = [np.clip((level - mass_before) / pmfs, 0, 1) @ widths for level in BANDS.values()]
    steps = np.diff(quantiles, axis=0, prepend=0) / (pmfs @ bins)
    stretches = (steps.T / [median_steps[band] for band in BANDS]) ** (0.5 / horizon**0.5)

    middle = len(shape) // 2
    above = np.cumsum(stretches * np.diff(shape[middle:]), axis=1)
    below = np.cumsum(stretches * np.diff(shape[middle::-1]), axis=1)
    return np.column_stack([below[:, ::-1], np.zeros(len(pmfs)), above])


def _beta(sample: Sample) -> Floats:
    return np.clip(sample.take(sample.factors.sign) * sample.take(sample.factors.beta) - 1, -2, 2)


def _market_abs_return(sample: Sample) -> Floats:
    mean = running_means(np.abs(sample.factors.market), half_life=6)
    return sample.take(soft_log(mean / sample.factors.market_volatility))


def _median_volatility(sample: Sample) -> Floats:
    medians = sample.factors.median_volatility
    return sample.take(np.log(running_means(medians, half_life=2000) / medians))


def _mean_abs_return(sample: Sample) -> Floats:
    return point_pmfs(sample.relative_means(np.abs(sample.factors.returns), half_life=250))


def _median_over_volatility(sample: Sample) -> Floats:
    ratio = sample.take(sample.factors.median_volatility) / sample.take(sample.factors.volatility)
    return point_pmfs(ratio.clip(0.3, 3))


RETIRED_INPUTS: dict[str, Callable[[Sample], Floats]] = {
    "mean_abs_return_250": _mean_abs_return,
    "median_volatility": _median_over_volatility,
}
RETIRED_FEATURES: dict[str, Feature] = {
    "abs_return_20": partial(abs_return, half_life=20),
    "abs_residual_3": partial(abs_residual, half_life=3),
    "abs_residual_60": partial(abs_residual, half_life=60),
    "trend_20": partial(trend, half_life=20),
    "beta": _beta,
    "market_abs_return_6": _market_abs_return,
    "market_downside_2": partial(market_downside, half_life=2),
    "median_abs_residual_2": partial(median_abs_residual, half_life=2),
    "median_volatility_2000": _median_volatility,
}
