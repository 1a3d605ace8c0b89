"""All markets on the target's calendar, with each row as it was known on its own day."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from functools import wraps
from typing import Any, Concatenate, ParamSpec, TypeVar

import numpy as np
import pandas as pd

from drnflow.data.markets import LONGEST_GAP
from drnflow.distributions import Floats, Grid, Integers
from drnflow.distributions.grid import Flags
from drnflow.distributions.samples import sample_counts, sample_means
from drnflow.features.observations import CrossSections, Observations
from drnflow.features.quantity import Quantity, latest_rows

_Arguments = ParamSpec("_Arguments")
_Value = TypeVar("_Value")


@dataclass(frozen=True)
class History:
    """What a model may see. Row t is a trading day of the target, and uses nothing dated later.

    NaN marks what was not known: a missing or suspect price, a stock outside the index, or a day
    with too few stocks. The arrays are read-only.

    `returns` and `pmfs` hold what is forecast, by the day that it ends on. So the outcome of a
    forecast from row t is on row t + `horizon`, whether it is one day's return or the whole
    horizon's.
    """

    markets: tuple[str, ...]  # the target first
    tickers: tuple[str, ...]  # of the target
    quantity: Quantity

    dates: pd.DatetimeIndex
    prices: Floats  # (days, tickers), cleaned
    averages: Floats  # (days, tickers), the smoothed prices
    raw_returns: Floats  # (days, tickers), one-day log returns of the prices
    listed: Flags  # (days, tickers), members with a close, be it hidden as a suspect jump
    other_prices: Mapping[str, Floats]  # each other market's latest closes, (days, its tickers)
    market_returns: Floats  # (days, markets), mean raw return since the target's previous day
    usable: Flags  # (days,), whether every market has a pmf, so that the day can be an origin
    partial: Flags  # (days,), whether a market had too few of its closes
    stood_in: Flags  # (days,), whether the target's pmf stands in for another's

    spans: Mapping[int, CrossSections]  # by the days that a return spans
    horizon: int = 1
    shared_work: dict[Hashable, Any] = field(default_factory=dict, repr=False, compare=False)

    def __post_init__(self) -> None:
        spanned = (array for span in self.spans.values() for array in vars(span).values())
        for value in (*vars(self).values(), *self.other_prices.values(), *spanned):
            if isinstance(value, np.ndarray):
                value.flags.writeable = False

    @property
    def returns(self) -> Floats:
        """(days, tickers): log returns of the averages, or with `cumulative` over the horizon."""
        return self.spans[self.quantity.days(self.horizon)].returns

    @property
    def pmfs(self) -> Floats:
        """(days, markets, bins): pmfs of such returns. A market that was shut gives its latest.

        For one that has had none for over 10 trading days, the target's own stands in.
        """
        return self.spans[self.quantity.days(self.horizon)].pmfs

    @property
    def grid(self) -> Grid:
        return self.quantity.grid(self.horizon)

    @property
    def bandwidth(self) -> float:
        return self.quantity.bandwidth(self.horizon)

    @property
    def smoothing(self) -> int:
        return self.quantity.smoothing

    def outcomes(self, origins: Integers) -> Floats:
        """(origins, tickers): the returns that forecasts from these rows aim at."""
        return self.returns[origins + self.horizon]

    def outcome_pmfs(self, origins: Integers) -> Floats:
        """(origins, bins): the pmfs of those returns."""
        return self.pmfs[origins + self.horizon, 0]

    def at_horizon(self, horizon: int) -> "History":
        """The same days, for forecasts this far ahead."""
        return replace(self, horizon=horizon)

    def before(self, stop: int) -> "History":
        """The first `stop` rows."""
        by_day: dict[str, Any] = {
            each.name: value[:stop]
            for each in fields(self)
            if isinstance(value := getattr(self, each.name), np.ndarray | pd.DatetimeIndex)
        }
        return replace(
            self,
            **by_day,
            other_prices={name: prices[:stop] for name, prices in self.other_prices.items()},
            spans={
                days: CrossSections(span.returns[:stop], span.pmfs[:stop])
                for days, span in self.spans.items()
            },
            shared_work={},
        )


def once_a_window(
    work: Callable[Concatenate[History, _Arguments], _Value],
) -> Callable[Concatenate[History, _Arguments], _Value]:
    """Keep what `work(history, ...)` gives, for every model and horizon that has the same rows.

    `work` gets the history at horizon 1. Its other arguments must be hashable.
    """

    @wraps(work)
    def shared(history: History, /, *args: _Arguments.args, **kwargs: _Arguments.kwargs) -> _Value:
        key = (work, args, tuple(kwargs.items()))
        if key not in history.shared_work:
            history.shared_work[key] = work(history.at_horizon(1), *args, **kwargs)
        return history.shared_work[key]

    return shared


def align(target: Observations, others: Sequence[Observations], start: pd.Timestamp) -> History:
    """Put every market on the target's trading days from `start`."""
    rows = slice(int(target.dates.searchsorted(start)), None)
    dates = target.dates[rows]
    markets = [target, *others]
    latest, away = np.empty((2, len(others), len(dates)), dtype=int)
    for place, other in enumerate(others):
        latest[place], away[place] = _latest_usable_rows(other, dates)
    stood_in = away.sum(axis=0) > 0

    def aligned(days: int) -> CrossSections:
        own = target.spans[days]
        # Unlike an old or a usual pmf, the target's follows a crash that every market shares.
        theirs = (
            np.where(gone[:, None], own.pmfs[rows], _take(other.spans[days].pmfs, at))
            for other, at, gone in zip(others, latest, away, strict=True)
        )
        return CrossSections(own.returns[rows], np.stack([own.pmfs[rows], *theirs], axis=1))

    short = np.any([dates.isin(market.dates[market.short]) for market in markets], axis=0)
    spans = {days: aligned(days) for days in target.spans}
    moves = [_moves_between(market, target.dates)[rows] for market in markets]
    return History(
        markets=tuple(market.market for market in markets),
        tickers=target.tickers,
        quantity=target.quantity,
        dates=dates,
        prices=target.prices[rows],
        averages=target.averages[rows],
        raw_returns=target.raw_returns[rows],
        listed=target.listed[rows],
        other_prices={
            other.market: _take(other.prices, at) for other, at in zip(others, latest, strict=True)
        },
        market_returns=np.stack(moves, axis=1),
        usable=sample_counts(spans[1].pmfs[:, :, 0]) == len(markets),
        partial=short | stood_in | target.estimated[rows],
        spans=spans,
        stood_in=stood_in,
    )


def _take(values: Floats, rows: Integers) -> Floats:
    return np.where(rows[:, None] >= 0, values[rows], np.nan)


def _latest_usable_rows(market: Observations, dates: pd.DatetimeIndex) -> tuple[Integers, Flags]:
    """For each date, the market's newest row that has a pmf or else -1, and whether it is away."""
    newest = latest_rows(~np.isnan(market.spans[1].pmfs[:, 0]))
    today = market.dates.searchsorted(dates, side="right") - 1
    latest = np.where(today >= 0, newest[today], -1)
    away = (latest >= 0) & (today - latest > LONGEST_GAP)
    return np.where(away, -1, latest), away


def _moves_between(market: Observations, dates: pd.DatetimeIndex) -> Floats:
    """The market's mean raw return summed up to each date from the one before; 0 with no news."""
    daily = np.nan_to_num(sample_means(market.raw_returns))
    return np.bincount(dates.searchsorted(market.dates), daily, len(dates) + 1)[:-1].astype(float)
