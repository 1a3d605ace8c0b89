"""What is known of each ticker beside its closes: its market, its currency and its unit."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import pandas as pd

from drnflow.data.exchanges import BY_CALENDAR, NEW_YORK, Exchange
from drnflow.data.market_prices import MarketPrices
from drnflow.data.matching import Code, Matcher
from drnflow.data.readers import read_rates, read_symbols
from drnflow.errors import InputError, option
from drnflow.risk.exchange_rates import ExchangeRate, exchange_rate
from drnflow.settings import FILE_FORMAT, Settings

# Exchanges that quote some stocks in hundredths of their currency, and the code of those.
HUNDREDTHS = {"GBP": "GBX", "ZAR": "ZAC", "ILS": "ILA"}

_WHOLES = {hundredth: whole for whole, hundredth in HUNDREDTHS.items()}
_SIGNS = {
    "$": "USD CAD AUD NZD HKD SGD TWD MXN",
    "US$": "USD",
    "C$": "CAD",
    "CA$": "CAD",
    "A$": "AUD",
    "AU$": "AUD",
    "NZ$": "NZD",
    "HK$": "HKD",
    "S$": "SGD",
    "NT$": "TWD",
    "MX$": "MXN",
    "R$": "BRL",
    "£": "GBP",
    "P": "GBX",
    "PENCE": "GBX",
    "€": "EUR",
    "¥": "JPY CNY",
    "\uffe5": "JPY CNY",
    "円": "JPY",
    "₹": "INR",
    "₩": "KRW",
    "KR": "SEK NOK DKK",
}


class Listing(NamedTuple):
    """One ticker of the prices.

    Attributes:
        market: The prices that it is among.
        exchange: Where it trades, if its suffix or its market's calendar tells.
        units: The codes that its closes may be in. There is one where that is known, such as USD
            or GBX, none where not even the currency is, and two where it is pounds or pence.
    """

    ticker: str
    market: MarketPrices
    exchange: Exchange | None
    units: tuple[str, ...]

    @property
    def currency(self) -> str | None:
        return whole_currency(self.units[0]) if self.units else None


@dataclass(frozen=True, eq=False)
class Listings:
    """All that holdings are matched against. A ticker in two markets is the first one's.

    Attributes:
        markets: Their closes as received, with any currencies that the vendor states.
        rates: The user's exchange rates, as `read_rates` gives them.
        quoted_in: The user's code for a ticker or a market, such as GBX.
        symbols: The user's table from codes to tickers.
    """

    markets: Sequence[MarketPrices]
    rates: pd.DataFrame | None = None
    quoted_in: Mapping[str, str] = field(default_factory=dict)
    symbols: Mapping[str, str] = field(default_factory=dict)
    _cleaned_rates: dict[str, ExchangeRate] = field(default_factory=dict)

    def __getitem__(self, ticker: str) -> Listing:
        return self._by_ticker[ticker]

    def __contains__(self, ticker: object) -> bool:
        return ticker in self._market_of

    @cached_property
    def matcher(self) -> Matcher:
        calendars = {ticker: each.market.calendar for ticker, each in self._market_of.items()}
        return Matcher(self._market_of, self.symbols, calendars)

    @property
    def market_names(self) -> list[str]:
        return [each.market.name for each in self.markets]

    def preferring(self, names: Sequence[str]) -> Self:
        """With these markets first, so that a ticker that others have too is theirs."""
        by_name = dict(zip(self.market_names, self.markets, strict=True))
        order = list(dict.fromkeys([*names, *by_name]))
        if order == self.market_names:
            return self
        return replace(self, markets=[by_name[name] for name in order])

    def within(self, names: Sequence[str]) -> Self:
        """Only these markets, in this order."""
        listings = self.preferring(names)
        others = listings.markets[len(names) :]
        return replace(listings, markets=listings.markets[: len(names)]) if others else listings

    def currencies_of(self, tickers: Iterable[str]) -> set[str]:
        """Those that are known."""
        found = (self[each].currency for each in tickers if each in self)
        return {currency for currency in found if currency}

    def rate(self, base: str, quote: str) -> ExchangeRate:
        """The worth of one `base` in `quote`."""
        if base + quote not in self._cleaned_rates:
            self._cleaned_rates[base + quote] = exchange_rate(base, quote, self.rates)
        return self._cleaned_rates[base + quote]

    def has_rate(self, base: str, quote: str) -> bool:
        try:
            self.rate(base, quote)
        except InputError:
            return False
        return True

    def require_names(self, names: Iterable[str]) -> None:
        """Refuse a name given to `quoted_in` that is neither a market nor a ticker."""
        for name in names:
            if name not in self.market_names and self.matcher.find(name) is None:
                raise InputError(
                    f"{option('quoted_in')} names {name!r}. Give it a market "
                    f"({', '.join(self.market_names)}) or a ticker, such as "
                    f"{self.matcher.nearest(name)[0]}."
                )

    @cached_property
    def _by_ticker(self) -> dict[str, Listing]:
        return {ticker: self._listing(ticker, market) for ticker, market in self._market_of.items()}

    def _listing(self, ticker: str, market: MarketPrices) -> Listing:
        """Its unit is `quoted_in` of the ticker, or the vendor's, or `quoted_in` of its market."""
        exchange = self.matcher.exchange_of(ticker)
        if exchange is None and market.market.name in self._with_suffixes:
            exchange = NEW_YORK
        stated = (
            self._quoted_in_by_ticker.get(ticker)
            or market.currencies.get(ticker)
            or self.quoted_in.get(market.market.name)
        )
        if stated or exchange is None:
            units = tuple(codes_of(stated or ""))
        elif exchange.currency in HUNDREDTHS and not market.simulated:
            units = (exchange.currency, HUNDREDTHS[exchange.currency])
        else:
            units = (exchange.currency,)
        return Listing(ticker, market, exchange, units)

    @cached_property
    def _market_of(self) -> dict[str, MarketPrices]:
        markets: dict[str, MarketPrices] = {}
        for market in self.markets:
            for ticker in market.closes.columns.tolist():
                markets.setdefault(ticker, market)
        return markets

    @cached_property
    def _with_suffixes(self) -> set[str]:
        """Markets of no known exchange whose tickers have suffixes. A bare one is in New York."""
        return {
            each.market.name
            for each in self.markets
            if each.market.calendar not in BY_CALENDAR
            and any(Code.of(ticker).exchange for ticker in each.closes.columns.tolist())
        }

    @cached_property
    def _quoted_in_by_ticker(self) -> dict[str, str]:
        named = {
            name: code for name, code in self.quoted_in.items() if name not in self.market_names
        }
        return {self.matcher.find(name) or name: code for name, code in named.items()}


def with_options(listings: Listings, **options: Any) -> Listings:
    """With any `symbols` and `quoted_in` among the options added, and any `fx` put in."""
    symbols, rates = options.pop("symbols", None), options.pop("fx", None)
    settings = Settings(**options)
    if symbols is None and rates is None and not settings.quoted_in:
        return listings
    file_format = settings.model_dump(include=set(FILE_FORMAT))
    given_symbols = {} if symbols is None else read_symbols(symbols, **file_format)
    listings = Listings(
        listings.markets,
        rates=listings.rates if rates is None else read_rates(rates, **file_format),
        quoted_in={**listings.quoted_in, **settings.quoted_in},
        symbols={**listings.symbols, **given_symbols},
    )
    listings.require_names(settings.quoted_in)
    return listings


def codes_of(written: str) -> list[str]:
    """The codes that a file may mean by a code or a sign, the likeliest first.

    >>> codes_of("GBp"), codes_of("gbp"), codes_of("¥"), codes_of("-")
    (['GBX'], ['GBP'], ['JPY', 'CNY'], [])
    """
    code = "GBX" if written == "GBp" else written.upper()
    return [code] if re.fullmatch("[A-Z]{3}", code) else _SIGNS.get(code, "").split()


def whole_currency(code: str) -> str:
    """GBP for GBX, and any whole currency as it is."""
    return _WHOLES.get(code, code)


def scale_of(code: str) -> float:
    """What one of `code` is in its whole currency."""
    return 0.01 if code in _WHOLES else 1.0
