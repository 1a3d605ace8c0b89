"""All that a portfolio can hold: the stocks of its markets, and exchange rates, on one calendar."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field
from functools import cached_property, reduce
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from drnflow.data.cleaning.steps import CleanPrices
from drnflow.data.market_prices import MarketPrices
from drnflow.distributions import Floats, Integers
from drnflow.distributions.grid import Flags
from drnflow.features.returns import latest_rows, log_returns
from drnflow.risk.exchange_rates import HEDGED, ExchangeRate, daily_returns
from drnflow.risk.listings import Listings
from drnflow.risk.portfolio import Portfolio

_MOST_PRICED = 50  # sets of tickers whose share prices are kept


class SharePrices(NamedTuple):
    """Each has a row a day and a column a ticker.

    Attributes:
        prices: What one of today's shares last cost, in the unit of the newest close.
        later_splits: Today's shares for each one held that day, by the splits that the vendor
            reports, or else those that cleaning undid.
    """

    prices: pd.DataFrame
    later_splits: pd.DataFrame


class Renaming(NamedTuple):
    """A stock whose closes move from one column to another."""

    old: int
    last_row: int  # under its old ticker
    new: int


@dataclass(frozen=True, eq=False)
class Universe:
    """A row for each day on which any of the markets trades, and a column a ticker or rate.

    Stocks count whether or not they are members. A ticker in two markets is the first one's.

    Attributes:
        listings: Of just these markets.
        cleans: Each market's cleaned prices, in the same order.
        currency: What returns are converted to, as a `Portfolio` has it.
        foreign: The currencies that are converted. Each has its rate as a column, after the stocks.
    """

    listings: Listings
    cleans: Sequence[CleanPrices]
    currency: str | None = None
    foreign: tuple[str, ...] = ()
    _share_prices: dict[tuple[str, ...], SharePrices] = field(default_factory=dict, init=False)

    @property
    def received(self) -> Sequence[MarketPrices]:
        """Each market's closes before cleaning."""
        return self.listings.markets

    @cached_property
    def rates(self) -> dict[str, ExchangeRate]:
        """By foreign currency."""
        return {base: self.listings.rate(base, str(self.currency)) for base in self.foreign}

    @cached_property
    def dates(self) -> pd.DatetimeIndex:
        return reduce(pd.DatetimeIndex.union, (clean.dates for clean in self.cleans))

    @cached_property
    def stocks(self) -> pd.Index:
        return pd.Index([ticker for clean in self.cleans for ticker in clean.tickers]).unique()

    @cached_property
    def pairs(self) -> dict[str, pd.DataFrame]:
        """By pair, such as GBPUSD, each rate's quotes on these days, as `ExchangeRate.on` has."""
        return {rate.pair: rate.on(self.dates) for rate in self.rates.values()}

    @cached_property
    def tickers(self) -> pd.Index:
        """The columns: the stocks, and then the rates' pairs."""
        return self.stocks.append(pd.Index(list(self.pairs), dtype=self.stocks.dtype))

    @cached_property
    def rate_of(self) -> Integers:
        """(tickers,): the column of the rate that converts each, or -1."""
        columns = np.full(len(self.tickers), -1)
        if self.foreign:
            for column, ticker in enumerate(self.stocks):
                if ticker in self.listings:
                    columns[column] = self.rate_column(str(self.listings[ticker].currency))
        return columns

    def rate_column(self, currency: str) -> int:
        """The column of the rate that converts a currency, or -1."""
        return len(self.stocks) + self.foreign.index(currency) if currency in self.foreign else -1

    @cached_property
    def closes(self) -> Floats:
        """What holders are marked to: pending jumps as filed, and NaN where there is no close."""
        return self._joined(lambda clean: clean.marks, lambda rate: rate["close"], absent=np.nan)

    @cached_property
    def last_close(self) -> Integers:
        """(days, tickers): the row of each one's latest close, or -1."""
        return latest_rows(~np.isnan(self.closes))

    @cached_property
    def last_trade(self) -> Integers:
        """The same as it was known on the day, and without closes that merely repeat."""
        traded = self._joined(
            lambda clean: (~np.isnan(clean.prices) | clean.suspect) & ~clean.untraded,
            lambda rate: rate["close"].notna(),
            absent=False,
        )
        return latest_rows(traded)

    @cached_property
    def suspect(self) -> Flags:
        """Where a close was a jump that cleaning still doubted on that day."""
        return self._joined(lambda clean: clean.suspect, lambda rate: rate["suspect"], absent=False)

    @cached_property
    def pending(self) -> Flags:
        """Where it is in doubt even now."""
        return self._joined(lambda clean: clean.pending, lambda rate: rate["pending"], absent=False)

    @cached_property
    def shut(self) -> Flags:
        """Where a stock's market has a holiday."""
        is_open = self._joined(
            lambda clean: np.broadcast_to(True, clean.prices.shape), lambda _: True, absent=False
        )
        return ~is_open

    @cached_property
    def returns(self) -> pd.DataFrame:
        """One-day log returns as they were known, from which co-movement is judged."""
        values = self._joined(
            lambda clean: np.where(clean.suspect, np.nan, log_returns(clean.prices)),
            daily_returns,
            absent=np.nan,
        )
        return pd.DataFrame(values, self.dates, self.tickers, copy=False)

    @cached_property
    def places(self) -> list[tuple[CleanPrices, Integers]]:
        """Each market with its columns. The first comes last, so that it writes over the others."""
        cleans = reversed(self.cleans)
        return [(each, self.tickers.get_indexer(pd.Index(each.tickers))) for each in cleans]

    def _joined(
        self,
        of_market: Callable[[CleanPrices], NDArray[Any]],
        of_rate: Callable[[pd.DataFrame], Any],
        *,
        absent: float | bool,
    ) -> NDArray[Any]:
        """(days, tickers): each market's array, `absent` on its holidays, and then each rate's."""
        if len(self.cleans) == 1 and not self.rates:
            return of_market(self.cleans[0])
        values = np.full((len(self.dates), len(self.tickers)), absent)
        for clean, columns in self.places:
            values[:, columns] = absent
            values[np.ix_(self.dates.get_indexer(clean.dates), columns)] = of_market(clean)
        for column, rate in enumerate(self.pairs.values(), len(self.stocks)):
            values[:, column] = of_rate(rate)
        return values

    def row_of(self, day: pd.Timestamp) -> int:
        """That of the last date up to `day`."""
        return int(self.dates.searchsorted(day, side="right")) - 1

    def marks(self, rows: Integers, columns: Integers) -> Floats:
        """The latest closes at these cells, or NaN before the first."""
        latest = self.last_close[rows, columns]
        return np.where(latest >= 0, self.closes[latest, columns], np.nan)

    def conversions(self, rows: Integers, columns: Integers) -> Floats:
        """The latest rates that convert these cells, or 1."""
        if not self.rates:
            return np.ones(1)
        rates = self.rate_of[columns]
        return np.where(rates >= 0, self.marks(rows, rates), 1)

    def rates_at(self, rows: Integers, column: int) -> Floats:
        """The latest of the rate in `column`: 0 before its first, and 1 for the column -1."""
        if column < 0:
            return np.ones(len(rows))
        return np.nan_to_num(self.marks(rows, np.array(column)))

    def share_prices(self, tickers: pd.Index) -> SharePrices:
        """Of these stocks. The answer is kept, since a backtest asks again for each quarter."""
        key = tuple(tickers)
        prices = self._share_prices.get(key)
        if prices is None:
            if len(self._share_prices) >= _MOST_PRICED:
                self._share_prices.clear()
            prices = self._share_prices[key] = _share_prices(tickers, self.received, self.cleans)
        return prices

    def calendar(self, days_ahead: int) -> pd.DatetimeIndex:
        """The dates, and at least so many that are expected to follow."""
        extended = (clean.market.extended(clean.dates, days_ahead) for clean in self.cleans)
        return reduce(pd.DatetimeIndex.union, extended)

    @cached_property
    def renamings(self) -> list[Renaming]:
        """In order of time."""
        found = []
        for clean, columns in self.places:
            for old, (row, new) in clean.successors.items():
                last_row = int(self.dates.searchsorted(clean.dates[row]))
                found.append(Renaming(int(columns[old]), last_row, int(columns[new])))
        return sorted(found, key=lambda renaming: renaming.last_row)


@dataclass(frozen=True, eq=False)
class Universes:
    """A run's markets, from which each portfolio's universe is put together once."""

    listings: Listings
    cleans: dict[str, CleanPrices]
    _made: dict[tuple[object, ...], Universe] = field(default_factory=dict, init=False)

    def of(
        self, markets: Sequence[str], currency: str | None = None, foreign: Collection[str] = ()
    ) -> Universe:
        foreign = tuple(sorted(foreign))
        key = tuple(markets), currency, foreign
        if key not in self._made:
            cleans = [self.cleans[name] for name in markets]
            self._made[key] = Universe(self.listings.within(markets), cleans, currency, foreign)
        return self._made[key]

    def of_portfolio(self, portfolio: Portfolio) -> Universe:
        return self.of(portfolio.markets, portfolio.currency, portfolio.foreign)

    def of_stored(
        self, markets: Sequence[str], currency: str | None, tickers: Collection[str]
    ) -> Universe:
        """That of stored forecasts, which list their stocks and rates but not their currencies."""
        if currency is None or currency == HEDGED:
            return self.of(markets, currency)
        listings = self.listings.within(markets)
        pairs = [name for name in tickers if name not in listings and name[3:] == currency]
        currencies = listings.currencies_of(tickers) | {pair[:3] for pair in pairs}
        foreign = [base for base in currencies - {currency} if listings.has_rate(base, currency)]
        return self.of(markets, currency, foreign)


def _share_prices(
    tickers: pd.Index, received: Sequence[MarketPrices], cleans: Sequence[CleanPrices]
) -> SharePrices:
    """Of these tickers, on the days on which any of the markets trades."""
    by_market = []
    for market, clean in zip(received, cleans, strict=True):
        of_market = tickers[tickers.isin(clean.tickers)]
        tickers = tickers.difference(of_market)
        by_market.append(_of_market(of_market, market, clean))
    prices = pd.concat([each.prices for each in by_market], axis=1, sort=True)
    later_splits = pd.concat([each.later_splits for each in by_market], axis=1, sort=True)
    return SharePrices(prices.ffill(), later_splits.ffill().bfill().fillna(1))


def _of_market(tickers: pd.Index, market: MarketPrices, clean: CleanPrices) -> SharePrices:
    columns = pd.Index(clean.tickers).get_indexer(tickers)
    cleaned, suspect = clean.marks[:, columns], clean.suspect[:, columns]
    filed = market.closes[tickers].reindex(clean.dates)

    # Cleaning keeps the scale of the first close, so filed / cleaned steps at each split.
    scales = filed.div(cleaned).mask(suspect).ffill().bfill()
    in_doubt = suspect & (filed.to_numpy() > 0)  # nobody knew yet what the jump was
    known = pd.DataFrame(np.where(in_doubt, filed / scales, cleaned), clean.dates, tickers)
    prices = known * scales.iloc[-1]
    if market.splits is None:
        return SharePrices(prices, scales / scales.iloc[-1])

    later_splits = pd.DataFrame(1.0, clean.dates, tickers)
    splits = market.splits[market.splits["ticker"].isin(tickers)]
    for ticker, date, ratio in splits[["ticker", "date", "ratio"]].itertuples(index=False):
        later_splits.loc[clean.dates < date, ticker] *= ratio
    return SharePrices(prices, later_splits)
