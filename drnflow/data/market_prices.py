"""One market's prices as a source gives them, and findings about their quality."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np
import pandas as pd

from drnflow.data.markets import Market
from drnflow.data.open_days import with_shown_holidays
from drnflow.distributions.grid import Flags


class Finding(NamedTuple):
    """A row of the `quality` table: what was `seen` in the data, and what was `done` about it."""

    market: str
    kind: str  # a short label to filter by, such as "spike"
    seen: str
    done: str
    ticker: str | None = None  # None where it concerns the whole market
    date: pd.Timestamp | None = None  # None where it concerns no one day
    move: float | None = None  # the log move that cleaning removed or rescaled
    size: float | None = None  # a jump in log price, kept or not, or the days of a run of closes


class Seam(NamedTuple):
    """A day on which a stock's price jumps from one delivery to the next; see `splicing.py`."""

    ticker: str
    day: pd.Timestamp


@dataclass(frozen=True)
class MemberList:
    """Who was in a market, and when.

    `spells` has the columns ticker, joined and left. A stock counts from `joined` up to the day
    before `left`, NaT leaves that side open, and a ticker may have several rows.
    """

    spells: pd.DataFrame
    version: str  # the file, or the package and its release
    survivors_only: bool  # it has only today's members, so a backtest has survivorship bias

    def on(self, dates: pd.DatetimeIndex, tickers: Sequence[str]) -> Flags:
        """(dates, tickers), whether each was a member on each of the sorted dates."""
        spells = self.spells
        member = np.zeros((len(dates), len(tickers)), bool)
        columns = pd.Index(tickers).get_indexer(pd.Index(spells["ticker"]))
        starts = np.where(spells["joined"].isna(), 0, dates.searchsorted(spells["joined"]))
        stops = np.where(spells["left"].isna(), len(dates), dates.searchsorted(spells["left"]))
        for column, start, stop in zip(columns, starts, stops, strict=True):
            if column >= 0:
                member[start:stop, column] = True
        return member


def merged_spells(spells: pd.DataFrame, gap_days: tuple[int, int] = (0, 0)) -> pd.DataFrame:
    """`spells`, with one row where a ticker joins again as it leaves.

    `gap_days` gives the fewest and the most days from leaving to joining that count as that.
    """
    spells = spells.sort_values(["ticker", "joined"], na_position="first")
    gaps = spells["joined"] - spells.groupby("ticker")["left"].shift()
    starts_anew = ~gaps.dt.days.between(*gap_days)
    runs = spells.groupby(starts_anew.cumsum())
    merged = runs.first(skipna=False).assign(left=runs["left"].last(skipna=False))
    return merged.reset_index(drop=True)


@dataclass(frozen=True)
class MarketPrices:
    """Closes before cleaning.

    Attributes:
        market: Past its calendar's end, it is given the holidays that the closes show.
        closes: A sorted, unique datetime64[ns] index of naive midnights named "date", a float64
            column a ticker, and NaN where there is no price.
        source: A path, "Yahoo" or the like, for messages and the run's record.
        splits: The columns ticker, date and ratio (new shares for each old one), or None where the
            source does not report splits.
        adjusted: Whether the source says that its closes are adjusted for splits.
        corrections: The columns ticker, date, verdict (real, bad_price or split) and ratio.
        date_order: That of its file, if the dates had to show it.
        renamed: New tickers, by their old ones.
        currencies: The code, such as USD, GBP or GBX (pence), in which the source says that a
            ticker's newest close is quoted. A ticker for which nothing states one is absent.
        unlinked_days: The first day of each delivery that shared no day with the stored closes.
    """

    market: Market
    closes: pd.DataFrame
    source: str
    simulated: bool = False
    splits: pd.DataFrame | None = None
    members: MemberList | None = None
    findings: list[Finding] = field(default_factory=list)
    adjusted: bool = False
    corrections: pd.DataFrame | None = None
    date_order: Literal["day", "month"] | None = None
    renamed: Mapping[str, str] = field(default_factory=dict)
    currencies: Mapping[str, str] = field(default_factory=dict)
    seams: tuple[Seam, ...] = ()
    unlinked_days: tuple[pd.Timestamp, ...] = ()

    def __post_init__(self) -> None:
        # Done here, so that everything that counts this market's days counts the same ones.
        object.__setattr__(self, "market", with_shown_holidays(self.market, self.closes))

    @property
    def survivors_only(self) -> bool:
        """Whether the stocks that have since left the market may be missing."""
        return self.members.survivors_only if self.members else not self.simulated

    @cached_property
    def priced_dates(self) -> pd.DatetimeIndex:
        """The dates with at least one positive close."""
        return pd.DatetimeIndex(self.closes.index[(self.closes > 0).any(axis=1)])
