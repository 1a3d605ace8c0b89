"""All markets on the target's calendar, with each row as it was known on its own day."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from drnflow.data.markets import LONGEST_GAP
from drnflow.distributions import Floats, Grid, Integers
from drnflow.distributions.grid import Flags
from drnflow.distributions.samples import sample_counts, sample_means
from drnflow.features.observations import CrossSections, Observations
from drnflow.features.panel import Panel
from drnflow.features.quantity import Quantity
from drnflow.features.returns import latest_rows


@dataclass(frozen=True, kw_only=True)
class History(Panel):
    """A panel with what the models of the cross-section need too.

    `returns` and `pmfs` hold what is forecast, by the day that it ends on. So the outcome of a
    forecast from row t is on row t + `horizon`, whether it is one day's return or the whole
    horizon's.
    """

    quantity: Quantity
    averages: Floats  # (days, tickers), the smoothed prices
    other_prices: Mapping[str, Floats]  # each other market's latest closes, (days, its tickers)
    partial: Flags  # (days,), whether a market had too few of its closes
    stood_in: Flags  # (days,), whether the target's pmf stands in for another's
    spans: Mapping[int, CrossSections]  # by the days that a return spans

    def __post_init__(self) -> None:
        super().__post_init__()
        spanned = (array for span in self.spans.values() for array in vars(span).values())
        for value in (*self.other_prices.values(), *spanned):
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

    def outcome_pmfs(self, origins: Integers) -> Floats:
        """(origins, bins): the pmfs of those returns."""
        return self.pmfs[origins + self.horizon, 0]

    def before(self, stop: int) -> "History":
        """The first `stop` rows."""
        return replace(
            super().before(stop),
            other_prices={name: prices[:stop] for name, prices in self.other_prices.items()},
            spans={
                days: CrossSections(span.returns[:stop], span.pmfs[:stop])
                for days, span in self.spans.items()
            },
        )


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
