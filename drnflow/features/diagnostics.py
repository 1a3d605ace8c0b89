"""What may be amiss in a market: long gaps, members without prices, a grid that does not fit."""

import math

import numpy as np
import pandas as pd

from drnflow.data.market_prices import Finding, MarketPrices
from drnflow.data.markets import LONGEST_GAP
from drnflow.distributions.samples import sample_counts
from drnflow.errors import option
from drnflow.features.settled import Settled
from drnflow.settings import Settings

_MOST_OFF_GRID = 0.02  # of the returns on ordinary days, that may fall outside the grid
_ORDINARY = 0.8  # the share of days that count as ordinary: the others may be a crash


def absences(market: Settled) -> list[tuple[pd.Timestamp, pd.Timestamp]]:
    """The first and last day of each stretch of over `LONGEST_GAP` days without a pmf.

    The days before a market's first pmf are no absence.
    """
    lacking = ~market.usable
    edges = np.flatnonzero(np.diff(lacking, prepend=False, append=False)).reshape(-1, 2)
    return [
        (market.dates[first], market.dates[stop - 1])
        for first, stop in edges.tolist()
        if first > 0 and stop - first > LONGEST_GAP
    ]


def absence_findings(market: Settled, targets: tuple[str, ...]) -> list[Finding]:
    effects = []
    if market.market in targets:
        effects.append("it has no forecasts from those days")
    if set(targets) - {market.market}:
        effects.append("other markets are forecast without it, marked partial")
    return [
        Finding(
            market.market,
            "market_away",
            seen=f"no usable prices from {first:%Y-%m-%d} to {last:%Y-%m-%d}",
            done="; ".join(effects),
            date=first,
        )
        for first, last in absences(market)
    ]


def member_coverage(received: MarketPrices, days: pd.DatetimeIndex) -> list[Finding]:
    """A finding for each year, if any member lacks prices on many of the market's priced `days`."""
    if received.members is None or days.empty:
        return []
    tickers = received.members.spells["ticker"].unique().tolist()
    member = received.members.on(days, tickers)
    priced = member & (received.closes.reindex(days, columns=tickers).to_numpy() > 0)

    years, firsts = np.unique(days.year, return_index=True)
    # (years, tickers): the days of membership, and those of them that have a price.
    due = np.add.reduceat(member, firsts, dtype=np.int32)
    came = np.add.reduceat(priced, firsts, dtype=np.int32)
    lacking = (due - came > LONGEST_GAP) | ((due > 0) & (came == 0))
    if not lacking.any():
        return []
    findings = []
    for row in np.flatnonzero(due.any(axis=1)):
        percent_priced = math.floor(1000 * came[row].sum() / due[row].sum()) / 10
        seen = (
            f"{percent_priced:g}% of members' days have a price; {lacking[row].sum()} of "
            f"{np.count_nonzero(due[row])} members lack many"
        )
        done = "a member without a price is left out (survivorship bias)"
        new_year = pd.Timestamp(int(years[row]), 1, 1)
        findings.append(Finding(received.market.name, "member_coverage", seen, done, date=new_year))
    return findings


def support_misfit(market: Settled, settings: Settings) -> str | None:
    """What is wrong with the support on ordinary days, and a value that suits them, or None."""
    returns, support = market.returns, settings.half_support
    sizes = np.abs(returns[sample_counts(returns) > 0])
    daily_sizes = np.nanmean(sizes, axis=1)
    sizes = sizes[daily_sizes <= np.quantile(daily_sizes, _ORDINARY)]
    sizes = sizes[~np.isnan(sizes)]
    share_off_grid = (sizes > support).mean()
    usual = Settings(smoothing=settings.smoothing).half_support
    if share_off_grid > _MOST_OFF_GRID:
        fault = f"is too narrow: on ordinary days, {share_off_grid:.0%} of them fall outside it"
    elif support > usual and support / settings.bins > np.median(sizes):
        fault = (
            f"is too wide: on ordinary days, most of them fit in one of its {settings.bins} bins"
        )
    else:
        return None
    fitting = _rounded_up(2 * float(np.quantile(sizes, 0.99)))
    better = min(max(usual, fitting), 1)
    if better == support or (better > support) != (share_off_grid > _MOST_OFF_GRID):
        return None  # no other value would do better
    return (
        f"For the returns of {market.market}, a support of {support:g} {fault}. "
        f"Give {option('support', better)} and {option('bandwidth', float(f'{better / 20:g}'))}."
    )


def _rounded_up(value: float) -> float:
    """To one significant digit."""
    unit = 10.0 ** math.floor(math.log10(max(value, 1e-9)))
    return float(f"{math.ceil(value / unit) * unit:.1g}")
