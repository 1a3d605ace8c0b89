"""Prices as received -> the history that models see and the outcomes that score them."""

from collections.abc import Sequence
from dataclasses import dataclass

import pandas as pd

from drnflow.data.cleaning.steps import CleanPrices, clean_prices
from drnflow.data.market_prices import Finding, MarketPrices
from drnflow.data.markets import Market
from drnflow.errors import InputError
from drnflow.features.history import History, align
from drnflow.features.observations import Observations, observe
from drnflow.features.period import last_covered_date, warm_up_start
from drnflow.features.windows import Window, sliding_windows
from drnflow.settings import Settings


@dataclass(frozen=True)
class Prepared:
    target: Market
    limit: pd.Timestamp  # the last day that could be used
    end: pd.Timestamp  # the last that every market's prices reach
    calendar: pd.DatetimeIndex  # the history's dates, and on to the furthest target date
    simulated: bool
    observations: list[Observations]  # the target's first
    history: History
    windows: list[Window]
    findings: list[Finding]


def require_target(settings: Settings) -> None:
    if settings.target not in settings.markets:
        raise InputError(
            f"The target, {settings.target}, is not among the markets "
            f"({', '.join(settings.markets)}). Choose one with --target."
        )


def prepare(
    markets: Sequence[MarketPrices],
    settings: Settings,
    limit: pd.Timestamp,
    begun: Sequence[Sequence[str]] = (),
) -> Prepared:
    """Use the prices dated up to `limit`. `begun` holds the dates of windows already in use."""
    require_target(settings)
    markets = sorted(markets, key=lambda received: received.market.name != settings.target)
    if settings.end:
        limit = min(limit, pd.Timestamp(settings.end))
    end = last_covered_date(markets, settings, limit)

    observations, findings = [], []
    for received in markets:
        clean = clean_prices(received, warm_up_start(settings), end)
        observations.append(observe(clean, settings))
        findings += received.findings + clean.findings + observations[-1].findings
        findings += _unused_days(received, clean, limit)
    history = align(observations[0], observations[1:], pd.Timestamp(settings.start))
    windows = sliding_windows(history.dates, settings, begun)
    if not history.usable[windows[0].test_start :].any():
        raise InputError(
            f"No test day, from {history.dates[windows[0].test_start]:%Y-%m-%d} on, has one-day "
            f"returns for enough stocks of {settings.target}. Check its prices and --members."
        )
    simulated = any(received.simulated for received in markets)
    target = markets[0].market
    calendar = target.extended(history.dates, max(settings.horizons))
    return Prepared(
        target, limit, end, calendar, simulated, observations, history, windows, findings
    )


def _unused_days(received: MarketPrices, clean: CleanPrices, limit: pd.Timestamp) -> list[Finding]:
    later = received.market.trading_days(clean.dates[-1], limit)[1:]
    seen, done = "another market's prices do not reach this day", "not used until they do"
    return [
        Finding(received.market.name, None, date, "ahead_of_others", seen, done)
        for date in later.intersection(received.priced_dates())
    ]
