"""All markets on the target's calendar, with each row as it was known on its own day."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace

import numpy as np
import pandas as pd

from drnflow.data.markets import LONGEST_GAP
from drnflow.distributions import Floats, Grid
from drnflow.distributions.grid import Flags
from drnflow.distributions.samples import sample_counts, sample_means
from drnflow.errors import InputError
from drnflow.features.observations import Observations


@dataclass(frozen=True)
class History:
    """What a model may see. Row t is a trading day of the target, and uses nothing dated later.

    NaN marks what was not known: a missing or suspect price, a stock outside the index, or a day
    with too few stocks. The arrays are read-only.
    """

    markets: tuple[str, ...]  # the target first
    tickers: tuple[str, ...]  # of the target
    grid: Grid
    bandwidth: float
    smoothing: int

    dates: pd.DatetimeIndex
    prices: Floats  # (days, tickers), cleaned
    averages: Floats  # (days, tickers), the smoothed prices
    returns: Floats  # (days, tickers), log returns of the averages: what is forecast
    raw_returns: Floats  # (days, tickers), log returns of the prices
    pmfs: Floats  # (days, markets, bins); a market that was shut gives its latest
    market_returns: Floats  # (days, markets), mean raw return since the target's previous day
    usable: Flags  # (days,), whether every market has a pmf, so that the day can be an origin
    partial: Flags  # (days,), whether a market had too few of its closes

    def __post_init__(self) -> None:
        for value in vars(self).values():
            if isinstance(value, np.ndarray):
                value.flags.writeable = False

    def before(self, stop: int) -> "History":
        """The first `stop` rows."""
        by_day = {
            field.name: value[:stop]
            for field in fields(self)
            if isinstance(value := getattr(self, field.name), np.ndarray | pd.DatetimeIndex)
        }
        return replace(self, **by_day)  # type: ignore[arg-type]


def align(target: Observations, others: Sequence[Observations], start: pd.Timestamp) -> History:
    """Put every market on the target's trading days from `start`."""
    rows = slice(int(target.dates.searchsorted(start)), None)
    dates = target.dates[rows]
    markets = [target, *others]
    pmfs = np.stack([target.pmfs[rows], *(_latest_pmfs(other, dates) for other in others)], axis=1)
    moves = [_moves_between(market, target.dates)[rows] for market in markets]
    return History(
        markets=tuple(market.market for market in markets),
        tickers=target.tickers,
        grid=target.grid,
        bandwidth=target.bandwidth,
        smoothing=target.smoothing,
        dates=dates,
        prices=target.prices[rows],
        averages=target.averages[rows],
        returns=target.returns[rows],
        raw_returns=target.raw_returns[rows],
        pmfs=pmfs,
        market_returns=np.stack(moves, axis=1),
        usable=sample_counts(pmfs[:, :, 0]) == len(markets),
        partial=np.any([dates.isin(market.dates[market.short]) for market in markets], axis=0),
    )


def _latest_pmfs(market: Observations, dates: pd.DatetimeIndex) -> Floats:
    rows = np.arange(len(market.dates))
    newest = np.maximum.accumulate(np.where(np.isnan(market.pmfs[:, 0]), -1, rows))
    today = market.dates.searchsorted(dates, side="right") - 1
    latest = np.where(today >= 0, newest[today], -1)
    stale = (latest >= 0) & (today - latest > LONGEST_GAP)
    if stale.any():
        since = market.dates[latest[stale.argmax()]]
        raise InputError(
            f"{market.market} has no usable day for over {LONGEST_GAP} trading days after "
            f"{since:%Y-%m-%d}. Fill the gap, leave that market out, or keep to one side of the "
            "gap with --start or --end."
        )
    return np.where(latest[:, None] >= 0, market.pmfs[latest], np.nan)


def _moves_between(market: Observations, dates: pd.DatetimeIndex) -> Floats:
    """The market's mean raw return summed up to each date from the one before; 0 with no news."""
    daily = np.nan_to_num(sample_means(market.raw_returns))
    return np.bincount(dates.searchsorted(market.dates), daily, len(dates) + 1)[:-1].astype(float)
