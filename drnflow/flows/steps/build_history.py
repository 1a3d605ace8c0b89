"""Prices as received -> for each target, the history that models see and its windows."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import NamedTuple

import pandas as pd

from drnflow.data.cleaning.steps import CleanPrices, clean_prices
from drnflow.data.market_prices import Finding, MarketPrices
from drnflow.data.markets import Market
from drnflow.errors import InputError, option
from drnflow.features.covariates import with_covariates
from drnflow.features.diagnostics import absence_findings, member_coverage
from drnflow.features.history import History, align
from drnflow.features.observations import observe
from drnflow.features.period import used_dates, warm_up_start
from drnflow.features.settled import Settled
from drnflow.features.windows import Window, windows_around_gaps
from drnflow.fingerprints import digest
from drnflow.flows.executors import THREADS, map_on_threads
from drnflow.flows.steps.load_side_inputs import SideInputs
from drnflow.risk.universe import Universes
from drnflow.settings import Settings

_MOST_TICKERS_ON_THREADS = 1500  # each thread needs about a gigabyte for 3,000


class Timeline(NamedTuple):
    """All that a worker needs of a target."""

    history: History
    calendar: pd.DatetimeIndex
    simulated: bool


@dataclass(frozen=True)
class Target:
    """A market that is forecast, with every market aligned to its trading days."""

    market: Market
    clean: CleanPrices  # it ends on the same day as `settled`, but may begin earlier
    settled: Settled
    history: History
    windows: list[Window]
    calendar: pd.DatetimeIndex  # the history's dates, and on to the furthest target date
    simulated: bool
    _digests: dict[object, str] = field(default_factory=dict, compare=False)

    @property
    def timeline(self) -> Timeline:
        return Timeline(self.history, self.calendar, self.simulated)

    @property
    def last_usable_day(self) -> pd.Timestamp:
        return self.history.dates[self.history.usable][-1]

    def last_trading_day(self, finished: pd.Timestamp) -> pd.Timestamp:
        """Up to `finished`, whether or not its closes have come."""
        return self.market.trading_days(self.history.dates[-1], finished)[-1]

    def backtest_digest(self, seed: int) -> str:
        """A hash of all that the target's backtest depends on, but for the models."""
        return digest(self.timeline, self.windows, seed)

    def fit_digest(self, window: Window, seed: int) -> str:
        """A hash of all that one window's fits learn from. Later days leave it as it is."""
        key = replace(window, test_stop=window.test_start), seed
        if key not in self._digests:
            self._digests[key] = digest(self.history.before(window.test_start), key)
        return self._digests[key]


@dataclass(frozen=True)
class Prepared:
    """The prices as they stood on one evening, made ready for the models and for scoring."""

    start: pd.Timestamp
    finished: pd.Timestamp  # the last day that has finished, whose closes may still be missing
    last_used: pd.Timestamp  # the last day whose prices are used
    simulated: bool
    markets: list[Market]  # the targets and the other inputs
    settled: dict[str, Settled]  # of every market
    targets: dict[str, Target]
    findings: list[Finding]
    universes: Universes

    @property
    def threads(self) -> int:
        tickers = max(len(target.history.tickers) for target in self.targets.values())
        return THREADS if tickers <= _MOST_TICKERS_ON_THREADS else 1


def prepare(
    markets: Sequence[MarketPrices],
    settings: Settings,
    finished: pd.Timestamp,
    last_used: pd.Timestamp,
    begun: Mapping[str, Sequence[Sequence[str]]],
    side_inputs: SideInputs,
) -> Prepared:
    """As on the evening of `finished`. `begun` holds the dates of the windows already in use."""
    observed = list(map_on_threads(partial(_observe, settings, finished, last_used), markets))
    findings = [finding for market in observed for finding in market.findings]
    simulated = any(received.simulated for received in markets)
    by_name = {market.settled.market: market for market in observed}
    tickers = {ticker for market in observed for ticker in market.settled.tickers}
    targets = {}
    for name in settings.targets:
        target = _target(
            by_name[name], observed, settings, begun=begun.get(name, ()), simulated=simulated
        )
        panel, found = with_covariates(
            target.history.panel,
            calendar=target.calendar,
            events=side_inputs.events,
            features=side_inputs.features,
            other_tickers=tickers,
        )
        targets[name] = replace(target, history=replace(target.history, panel=panel))
        findings += found
    cleaned = {name: target.clean for name, target in targets.items()}
    return Prepared(
        start=pd.Timestamp(settings.start),
        finished=finished,
        last_used=last_used,
        simulated=simulated,
        markets=[received.market for received in markets],
        settled={name: market.settled for name, market in by_name.items()},
        targets=targets,
        findings=findings,
        universes=Universes(side_inputs.listings(markets, settings), cleaned),
    )


class _ObservedMarket(NamedTuple):
    clean: CleanPrices
    history: History  # of this market alone
    settled: Settled
    findings: list[Finding]


def _observe(
    settings: Settings, finished: pd.Timestamp, last_used: pd.Timestamp, received: MarketPrices
) -> _ObservedMarket:
    clean = clean_prices(received, warm_up_start(settings), last_used)
    history, settled, of_days = observe(clean, settings)
    priced = settled.priced & (settled.dates >= pd.Timestamp(settings.start))
    findings = [
        *received.findings,
        *clean.findings,
        *of_days,
        *_unused_days(received, clean, finished),
        *absence_findings(settled, settings.targets),
        *member_coverage(received, settled.dates[priced]),
    ]
    return _ObservedMarket(clean, history, settled, findings)


def _target(
    observed: _ObservedMarket,
    markets: Sequence[_ObservedMarket],
    settings: Settings,
    *,
    begun: Sequence[Sequence[str]],
    simulated: bool,
) -> Target:
    market = observed.clean.market
    others = [each.history for each in markets if each is not observed]
    history = align(observed.history, others, pd.Timestamp(settings.start))
    windows = windows_around_gaps(history, settings, begun)
    if not history.usable[windows[0].test_start :].any():
        raise InputError(
            f"No test day, from {history.dates[windows[0].test_start]:%Y-%m-%d} on, has one-day "
            f"returns for enough stocks of {market.name}. Check its prices and "
            f"{option('members')}."
        )
    return Target(
        market=market,
        clean=observed.clean,
        settled=observed.settled,
        history=history,
        windows=windows,
        calendar=market.extended(history.dates, max(settings.horizons)),
        simulated=simulated,
    )


def _unused_days(
    received: MarketPrices, clean: CleanPrices, finished: pd.Timestamp
) -> list[Finding]:
    """Days that have closes, and are left out all the same."""
    name, used = received.market.name, used_dates(received, finished)
    later = received.market.trading_days(clean.dates[-1], finished)[1:]
    seen, done = "another market's prices do not reach this day", "not used until they do"
    findings = [
        Finding(name, "ahead_of_others", seen, done, date=date) for date in later.intersection(used)
    ]
    seen, done = "a last row long after all the others", "not used; check its date"
    alone = received.priced_dates.difference(used)
    return findings + [
        Finding(name, "lone_row", seen, done, date=date) for date in alone[alone <= finished]
    ]
