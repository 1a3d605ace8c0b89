"""One market's daily cross-sections of returns: as known on the day, and as they settled."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from drnflow.data.cleaning.steps import CleanPrices
from drnflow.data.market_prices import Finding
from drnflow.data.markets import LONGEST_GAP
from drnflow.distributions import Floats, Grid, kde_pmfs
from drnflow.distributions.grid import Flags
from drnflow.distributions.samples import sample_counts
from drnflow.errors import InputError
from drnflow.features.returns import log_returns, smooth_prices
from drnflow.settings import Settings

THIN_SHARE = 0.5  # of the usual number of returns, below which a day is not used


@dataclass(frozen=True)
class Observations:
    """One row a trading day, from the start on. Rows of days with too few stocks are NaN."""

    market: str
    dates: pd.DatetimeIndex
    tickers: tuple[str, ...]
    grid: Grid
    bandwidth: float
    smoothing: int

    # As known on each day: all that a model may see.
    prices: Floats
    averages: Floats
    returns: Floats
    raw_returns: Floats
    pmfs: Floats
    short: Flags

    # Once suspect prices had their verdicts: what forecasts are scored against.
    settled_returns: Floats
    settled_pmfs: Floats
    provisional: Flags

    findings: list[Finding]


def observe(clean: CleanPrices, settings: Settings) -> Observations:
    """Smooth one market's prices, and turn each day's log returns into a pmf."""
    grid = Grid(-settings.half_support, settings.half_support, settings.bins)
    bandwidth = settings.kernel_bandwidth
    averages = smooth_prices(clean.prices, settings.smoothing)
    settled = np.where(clean.member, log_returns(averages), np.nan)
    known = np.where(clean.suspect, np.nan, settled)

    counts = sample_counts(known)
    usual = pd.Series(counts).rolling(20, min_periods=1).median().to_numpy()
    fewest = np.maximum(settings.min_stocks, np.ceil(THIN_SHARE * usual))
    known[counts < fewest] = np.nan
    settled[sample_counts(settled) < fewest] = np.nan

    # A few days before the start stay, so that a market shut on the first day has a latest pmf.
    start = int(clean.dates.searchsorted(pd.Timestamp(settings.start)))
    rows = slice(max(start - 10, 0), None)
    findings = [
        Finding(
            clean.market.name,
            None,
            clean.dates[row],
            "thin_day",
            f"{counts[row]} one-day returns, where {fewest[row]:.0f} are needed",
            "no pmf for this day",
        )
        for row in np.flatnonzero(counts < fewest).tolist()
        if row >= start
    ]

    opening = slice(start, start + 2 * LONGEST_GAP)
    if (counts < fewest)[opening].all():
        raise InputError(
            f"{clean.market.name} has no usable prices from {settings.start}: at most "
            f"{counts[opening].max(initial=0)} stocks have a one-day return on any of the first "
            f"{2 * LONGEST_GAP} trading days, and {settings.min_stocks} are needed. Give daily "
            "closes that move, check --members, or change --start or --min-stocks."
        )

    pmfs = kde_pmfs(known[rows], grid, bandwidth)
    settled_pmfs = pmfs.copy()
    disputed = clean.suspect[rows].any(axis=1)
    settled_pmfs[disputed] = kde_pmfs(settled[rows][disputed], grid, bandwidth)
    hidden = np.where(clean.suspect | ~clean.member, np.nan, 0.0)[rows]
    return Observations(
        market=clean.market.name,
        dates=clean.dates[rows],
        tickers=clean.tickers,
        grid=grid,
        bandwidth=bandwidth,
        smoothing=settings.smoothing,
        prices=clean.prices[rows] + hidden,
        averages=averages[rows] + hidden,
        returns=known[rows],
        raw_returns=np.where(np.isnan(known[rows]), np.nan, log_returns(clean.prices)[rows]),
        pmfs=pmfs,
        short=clean.short[rows],
        settled_returns=settled[rows],
        settled_pmfs=settled_pmfs,
        provisional=clean.provisional[rows],
        findings=findings,
    )
