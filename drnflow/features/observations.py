"""One market's clean prices -> its daily cross-sections, as known on the day and as settled."""

import numpy as np
import pandas as pd

from drnflow.data.cleaning.steps import CleanPrices
from drnflow.data.market_prices import Finding
from drnflow.data.markets import LONGEST_GAP
from drnflow.distributions import Floats
from drnflow.distributions.grid import Flags
from drnflow.distributions.samples import sample_counts
from drnflow.errors import InputError, option
from drnflow.features.history import History
from drnflow.features.panel import Panel, known_panel
from drnflow.features.quantity import Quantity
from drnflow.features.returns import log_returns, outage_ends, returns_over, smooth_prices
from drnflow.features.settled import Settled
from drnflow.settings import Settings

_DAYS_BEFORE_START = 10  # kept, so that a market that is shut on the first day has a latest pmf
_ESTIMATED_DAYS_A_MISSED_DAY = 5  # after an outage, up to the span of the average


def observe(clean: CleanPrices, settings: Settings) -> tuple[History, Settled, list[Finding]]:
    """Smooth one market's prices, and turn each day's log returns into a pmf.

    Returns:
        What models may see of this market alone, and what its forecasts are scored against. They
        have the same rows. Last come the findings: thin days and outages.
    """
    quantity = Quantity.of(settings)
    panel, fewest, thin_days = known_panel(clean, settings.min_stocks)
    start = int(clean.dates.searchsorted(pd.Timestamp(settings.start)))
    _require_usable_start(panel, start, settings)
    rows = slice(max(start - _DAYS_BEFORE_START, 0), None)

    averages = smooth_prices(clean.prices, settings.smoothing)
    settled_returns = log_returns(averages)
    settled_returns[~clean.member] = np.nan
    settled_returns[sample_counts(settled_returns) < fewest] = np.nan

    # A cell that the panel does not hide depends on no later day, so it is as it settled.
    known = ~np.isnan(panel.raw_returns)
    if settings.smoothing == 1:
        averages, known_returns = panel.prices, panel.raw_returns
    else:
        averages[np.isnan(panel.prices)] = np.nan
        known_returns = np.where(known, settled_returns, np.nan)

    returns = {1: known_returns[rows]}
    for days in {quantity.days(horizon) for horizon in settings.horizons} - {1}:
        returns[days] = returns_over(days, panel.prices, panel.usable)[rows]
    pmfs = {days: quantity.pmfs(values, days) for days, values in returns.items()}

    settled_pmfs = pmfs[1].copy()
    disputed = clean.suspect[rows].any(axis=1)
    settled_pmfs[disputed] = quantity.pmfs(settled_returns[rows][disputed])

    priced = sample_counts(panel.prices) >= fewest
    short = clean.short | ~priced
    estimated, outages = _outages(clean, settings.smoothing, start)
    history = History(
        panel=panel.since(rows.start),
        quantity=quantity,
        averages=averages[rows],
        other_prices={},
        returns_by_span=returns,
        pmfs_by_span={days: values[:, None] for days, values in pmfs.items()},
        short=short[rows],
        estimated=estimated[rows],
        proxied=np.zeros_like(short[rows]),
    )
    settled = Settled(
        market=clean.market.name,
        dates=history.dates,
        tickers=clean.tickers,
        quantity=quantity,
        returns=settled_returns[rows],
        closes=_scored_closes(clean)[rows],
        member=clean.member[rows],
        known=known[rows],
        pmfs=settled_pmfs,
        priced=priced[rows],
        short=history.short,
        usable=history.usable,
        provisional=clean.provisional[rows],
    )
    thin_days = [day for day in thin_days if day.date and day.date.date() >= settings.start]
    return history, settled, thin_days + outages


def _require_usable_start(panel: Panel, start: int, settings: Settings) -> None:
    days = 2 * LONGEST_GAP
    if not panel.usable[start : start + days].any():
        raise InputError(
            f"{panel.markets[0]} has no usable prices from {settings.start}: fewer than "
            f"{settings.min_stocks} stocks have a one-day return on each of the first "
            f"{days} trading days. Give daily closes that move, check "
            f"{option('members')}, or change {option('start')} or {option('min_stocks')}.",
            advises=("start", "min_stocks"),
        )


def _scored_closes(clean: CleanPrices) -> Floats:
    """In doubt a move is real, so a jump that still waits for its verdict counts as filed.

    Unlike the marks, these end where a stock is renamed, since its new ticker is scored too.
    """
    if not clean.successors:
        return clean.marks
    return np.where(clean.pending, clean.marks, clean.prices)


def _outages(clean: CleanPrices, smoothing: int, start: int) -> tuple[Flags, list[Finding]]:
    """The days whose averages rest on an estimate across an outage, and a finding an outage."""
    estimated = np.zeros(len(clean.dates), bool)
    if smoothing == 1:
        return estimated, []
    findings = []
    priced = ~np.isnan(clean.prices)
    for row, columns in outage_ends(priced).items():
        days_missed = priced[:row, columns][::-1].argmax(axis=0)
        missed = int(np.median(days_missed))
        marked = min(smoothing, _ESTIMATED_DAYS_A_MISSED_DAY * missed)
        estimated[row : row + marked] = True
        if row + marked > start:
            seen = f"prices resume after {missed} trading days"
            done = f"averages estimated across them; {marked} days' forecasts are marked partial"
            date = clean.dates[row]
            findings.append(Finding(clean.market.name, "outage", seen, done, date=date))
    return estimated, findings
