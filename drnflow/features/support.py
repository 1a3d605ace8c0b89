"""Whether the grid that pmfs live on suits a market's returns."""

import math

import numpy as np

from drnflow.distributions.samples import sample_counts
from drnflow.errors import option
from drnflow.features.observations import Observations
from drnflow.settings import Settings

_MOST_OUTSIDE = 0.02
_ORDINARY = 0.8  # the share of days that are judged: the others may be a crash


def support_misfit(market: Observations, settings: Settings) -> str | None:
    """What is wrong with the support on ordinary days, and a value that suits them, or None."""
    returns, support = market.settled.returns, settings.half_support
    sizes = np.abs(returns[sample_counts(returns) > 0])
    unrest = np.nanmean(sizes, axis=1)
    sizes = sizes[unrest <= np.quantile(unrest, _ORDINARY)]
    sizes = sizes[~np.isnan(sizes)]
    outside = (sizes > support).mean()
    usual = Settings(smoothing=settings.smoothing).half_support
    if outside > _MOST_OUTSIDE:
        fault = f"is too narrow: on ordinary days, {outside:.0%} of them fall outside it"
    elif support > usual and support / settings.bins > np.median(sizes):
        fault = (
            f"is too wide: on ordinary days, most of them fit in one of its {settings.bins} bins"
        )
    else:
        return None
    better = min(max(usual, _rounded_up(2 * float(np.quantile(sizes, 0.99)))), 1)
    if better == support or (better > support) != (outside > _MOST_OUTSIDE):
        return None  # no other value would do better
    return (
        f"For the returns of {market.market}, a support of {support:g} {fault}. "
        f"Give {option('support', better)} and {option('bandwidth', float(f'{better / 20:g}'))}."
    )


def _rounded_up(value: float) -> float:
    """To one significant digit."""
    unit = 10.0 ** math.floor(math.log10(max(value, 1e-9)))
    return float(f"{math.ceil(value / unit) * unit:.1g}")
