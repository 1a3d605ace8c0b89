"""Holdings that are matched to listings, and the markets and currency that they are measured in.

a file, frame, Series or mapping -> Holdings        data/readers/holdings.py
Holdings + Listings              -> Portfolio       here, by match_holdings.py and placement.py
Portfolio + Universe             -> Valuation       valuation.py
Portfolio + JointForecast        -> PortfolioRisk   joint.py
"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Literal, Self, TypeAlias

import numpy as np
import pandas as pd

from drnflow.catalogue import EQUAL
from drnflow.data.readers import Holdings, read_holdings
from drnflow.errors import InputError
from drnflow.fingerprints import digest
from drnflow.risk.exchange_rates import FEWEST_RATES, HEDGED, ExchangeRate
from drnflow.risk.listings import Listings
from drnflow.risk.match_holdings import match_holdings, title_of
from drnflow.risk.placement import (
    Measure,
    choose_measure,
    fewest_markets,
    normal_currency,
    require_markets,
    with_units,
)
from drnflow.settings import FILE_FORMAT, HOLDINGS_COLUMNS, Settings

Source: TypeAlias = (
    "Portfolio | Holdings | Mapping[Any, float] | pd.Series | pd.DataFrame | Path | str"
)
Unit = Literal["weight", "value", "shares", "equal"]

_COLUMNS = {
    "ticker": "str",
    "date": "M8[ns]",
    "amount": "float64",
    "currency": "str",
    "left_out": "str",
}
_NO_ROWS = pd.DataFrame({name: pd.Series(dtype=dtype) for name, dtype in _COLUMNS.items()})


@dataclass(frozen=True, eq=False)
class Portfolio:
    """What someone holds, with each row matched to a ticker of the prices. It is a value.

    Attributes:
        name: What messages and tables call it.
        unit: What an amount is: a fraction of the capital, money, or a number of shares. `equal`
            has no rows, and the same weight in every member of its markets.
        rows: A row a lot. A date's rows are all that is held until the next date, and undated
            rows hold throughout. `ticker` is missing for cash, and for a row that is `left_out`,
            where that column has its code. `currency` is the code that the money is in, or for
            shares the close, and is missing for the portfolio's own `money`. The source's
            own columns follow.
        markets: As few as have all its tickers.
        currency: What its returns are converted to. It is None where nothing needs converting,
            and "hedged" where exchange rates are left out.
        foreign: The other currencies that it holds, each of which needs a rate.
        money: The currency of its capital and its returns, if they have just one that is known.
        notes: What was decided while reading and matching it.
    """

    name: str
    unit: Unit
    rows: pd.DataFrame
    markets: tuple[str, ...] = ()
    currency: str | None = None
    foreign: tuple[str, ...] = ()
    money: str | None = None
    notes: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        """Give `rows` the columns that it lacks, in their order and with their types."""
        if not self.rows.columns[: len(_COLUMNS)].equals(pd.Index(_COLUMNS)):
            columns = list(dict.fromkeys([*_COLUMNS, *self.rows]))
            object.__setattr__(self, "rows", self.rows.reindex(columns=columns).astype(_COLUMNS))

    @classmethod
    def matched(
        cls,
        holdings: Holdings,
        listings: Listings,
        *,
        name: str = "portfolio",
        targets: Sequence[str] | None = None,
        currency: str | None = None,
        leave_out: Collection[str] = (),
        oldest: pd.Timedelta | None = None,
    ) -> Self:
        """Match and reconcile each row, as `match_holdings` does. Next comes `placed`."""
        if len(listings.markets) > 1:
            # A ticker that two markets have is taken from the market of the other holdings.
            tickers = {listings.matcher.find(code) for code in holdings.lots["ticker"].unique()}
            markets, _ = fewest_markets(filter(None, tickers), listings, targets or ())
            listings = listings.preferring(markets)
        currency = normal_currency(currency)
        currency = None if currency == HEDGED else currency
        rows, notes = match_holdings(
            holdings, listings, name=name, currency=currency, leave_out=leave_out, oldest=oldest
        )
        return cls(name, holdings.unit, rows, notes=(*holdings.notes, *notes))

    @classmethod
    def equal(cls, markets: Sequence[str], listings: Listings, currency: str | None = None) -> Self:
        """Without a `currency`, each member's return is in its own."""
        listings = listings.within(markets)
        of_stocks = listings.currencies_of(listings.matcher.tickers)
        measure = Measure.of(currency, of_amounts=set(), of_stocks=of_stocks)
        return cls(EQUAL, "equal", _NO_ROWS, tuple(markets), **measure._asdict())

    def placed(
        self, listings: Listings, targets: Sequence[str] | None = None, currency: str | None = None
    ) -> Self:
        """With its markets among the `targets`, and its currency. Money in doubt is refused."""
        targets = listings.market_names if targets is None else targets
        markets = require_markets(self.title, self.tickers, listings, targets)
        listings, rows = listings.preferring(markets), self.rows
        if self.unit == "shares":
            rows = with_units(self.title, rows, listings)
        asked = normal_currency(currency)
        measure = choose_measure(
            self.title, rows, listings, unit=self.unit, markets=markets, asked=asked
        )
        return replace(self, rows=rows, markets=tuple(markets), **measure._asdict())

    @property
    def title(self) -> str:
        return title_of(self.name)

    @property
    def target(self) -> str:
        """The market under which its rows are stored."""
        return self.markets[0]

    @cached_property
    def tickers(self) -> pd.Index:
        return pd.Index(self.rows["ticker"].dropna().unique(), dtype=object)

    @cached_property
    def dates(self) -> "pd.Series[pd.Timestamp]":
        """Each row's, with the earliest that there can be for one that holds throughout."""
        return self.rows["date"].fillna(pd.Timestamp.min)

    @property
    def first_date(self) -> pd.Timestamp:
        """That of its first holdings."""
        return self.dates.min() if len(self.rows) else pd.Timestamp.min

    def begins(self, listings: Listings) -> pd.Timestamp:
        """The first day with both its holdings and enough of its exchange rates."""
        return max(self.first_date, self.rates_begin(listings))

    def rates_begin(self, listings: Listings) -> pd.Timestamp:
        """The first day on which each of its exchange rates has enough of a past."""
        days = [rate.dates[FEWEST_RATES - 1] for rate in self._rates(listings)]
        return max(days, default=pd.Timestamp.min)

    def require_rates(self, listings: Listings, first: pd.Timestamp, last: pd.Timestamp) -> None:
        """Refuse rates that cannot value it from `first` to `last`."""
        first_held = max(first, min(self.first_date, last))
        for rate in self._rates(listings):
            rate.require_cover(first_held, last)

    def revision(self, listings: Listings) -> str:
        """A hash of all that its forecasts depend on, but for the stocks' prices and forecasts."""
        if self.unit == "equal":
            return ""
        rates = [rate.closes for rate in self._rates(listings)]
        rows = self.rows[self.rows["left_out"].isna()].assign(date=self.dates)
        labelled = rows.fillna({"ticker": "", "currency": self.money or ""})
        amounts = labelled.groupby(["date", "ticker", "currency"])["amount"].sum()
        dates = pd.Index(self.dates).unique().sort_values()
        tables: list[Any] = [amounts[amounts != 0], dates, *rates]
        hashes = map(pd.util.hash_pandas_object, tables)
        return digest(self.markets, self.currency, self.unit, *hashes)

    def as_of(self, day: pd.Timestamp) -> Self:
        """Only the rows that hold on `day`. Before it begins, those are its first."""
        date = self.dates[self.dates <= max(day, self.first_date)].max()
        return replace(self, rows=self.rows[self.dates == date])

    def undated(self) -> Self:
        """With its rows held throughout."""
        return replace(self, rows=self.rows.assign(date=np.datetime64("NaT", "ns")))

    def _rates(self, listings: Listings) -> list[ExchangeRate]:
        return [listings.rate(base, str(self.currency)) for base in self.foreign]


def holdings_of(source: Source, settings: Settings) -> Holdings:
    """The one way in, for a file, a table, a Series or a mapping."""
    if isinstance(source, Holdings):
        return source
    if isinstance(source, Portfolio | list | tuple | set | np.ndarray):
        raise InputError("Give holdings as a file, a DataFrame, a Series or a mapping.")
    return read_holdings(source, **settings.model_dump(include={*FILE_FORMAT, *HOLDINGS_COLUMNS}))


def portfolio_in_memory(
    source: Source, listings: Listings, currency: str | None, options: Mapping[str, Any]
) -> Portfolio:
    """For `JointForecast.portfolio`, whose returns are each in their own currency by default.

    So weights, and values that name no currency, need no word on exchange rates.
    """
    if isinstance(source, Portfolio):
        return source
    settings = Settings(**{name: options[name] for name in options.keys() - {"symbols", "fx"}})
    currency = normal_currency(settings.currency) or currency
    if isinstance(source, str) and source == EQUAL:
        return Portfolio.equal(listings.market_names, listings, currency)
    holdings = holdings_of(source, settings)
    matched = Portfolio.matched(holdings, listings, currency=currency, leave_out=settings.leave_out)
    names_no_money = matched.unit != "shares" and matched.rows["currency"].isna().all()
    if currency is None and names_no_money:
        currency = HEDGED
    return matched.placed(listings, currency=currency)
