"""The portfolios and the table of symbols that a folder keeps."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import pandas as pd

from drnflow.data.market_prices import MarketPrices
from drnflow.risk.exchange_rates import HEDGED
from drnflow.risk.listings import HUNDREDTHS, Listings, codes_of
from drnflow.risk.portfolio import Portfolio
from drnflow.store.folder import WHOLE, RunFolder
from drnflow.store.inputs import store_input, stored_input
from drnflow.store.manifest import Manifest

_UNITS = ("weight", "value", "shares")
# Format 3 took a market to be quoted in hundredths where its median close was above this.
_LEAST_MEDIAN_IN_HUNDREDTHS = {"XLON": ("GBP", 50), "XJSE": ("ZAR", 1000)}


class StoredPortfolio(NamedTuple):
    """Matched, but not yet placed. `source` is a hash of what it was matched from, if known."""

    portfolio: Portfolio
    source: str | None


def store_portfolio(folder: RunFolder, stored: StoredPortfolio) -> None:
    """Its rows, with the amounts in a column that is named for their unit."""
    portfolio = stored.portfolio
    rows = portfolio.rows.rename(columns={"amount": portfolio.unit})
    rows.attrs = {"source": stored.source}
    store_input(folder, "weights", portfolio.name, rows)


def stored_portfolio(folder: RunFolder, name: str) -> StoredPortfolio | None:
    rows = stored_input(folder, "weights", name)
    if rows is None:
        return None
    source, rows.attrs = rows.attrs.get("source"), {}
    unit: Any = next(each for each in _UNITS if each in rows)
    rows = rows.rename(columns={unit: "amount"})
    if "left_out" not in rows:
        rows = _from_format_3(rows, unit)
    return StoredPortfolio(Portfolio(name, unit, rows), source)


def store_symbols(folder: RunFolder, symbols: Mapping[str, str]) -> None:
    if not symbols:
        folder.remove(f"symbols/{WHOLE}.parquet")
        return
    table = pd.DataFrame(list(symbols.items()), columns=["code", "ticker"], dtype="str")
    store_input(folder, "symbols", WHOLE, table)


def stored_symbols(folder: RunFolder) -> dict[str, str]:
    table = stored_input(folder, "symbols", WHOLE)
    return {} if table is None else dict(zip(table["code"], table["ticker"], strict=True))


def choices_of_format_3(
    folder: RunFolder, manifest: Manifest, markets: Sequence[MarketPrices]
) -> dict[str, Any]:
    """The settings that spell out what format 3 assumed of this folder's portfolios.

    It guessed the unit of a market's closes for shares, and left exchange rates out of a
    portfolio within one market. Later formats ask, and their folders need nothing here.
    """
    if "quoted_in" in manifest.settings:
        return {}
    listings = Listings(markets)
    choices: dict[str, Any] = {}
    for stored in filter(None, (stored_portfolio(folder, name) for name in manifest.portfolios)):
        portfolio = stored.portfolio
        tickers = [ticker for ticker in portfolio.tickers if ticker in listings]
        if portfolio.unit == "shares":
            ambiguous = [listings[ticker] for ticker in tickers if len(listings[ticker].units) > 1]
            in_doubt = {listing.market.market.name for listing in ambiguous}
            guessed = _guessed_units([each for each in markets if each.market.name in in_doubt])
            choices["quoted_in"] = choices.get("quoted_in", {}) | guessed
        currencies = listings.currencies_of(tickers) | {*portfolio.rows["currency"].dropna()}
        if len(currencies) > 1 and not manifest.settings.get("currency"):
            choices["currency"] = HEDGED
    return choices


def _guessed_units(markets: Sequence[MarketPrices]) -> dict[str, str]:
    units = {}
    for each in markets:
        if rule := _LEAST_MEDIAN_IN_HUNDREDTHS.get(str(each.market.calendar)):
            currency, least = rule
            is_high = each.closes.iloc[-250:].median().median() > least
            units[each.market.name] = HUNDREDTHS[currency] if is_high else currency
    return units


def _from_format_3(rows: pd.DataFrame, unit: str) -> pd.DataFrame:
    """There, each row had its date's `cash`, and the `currency` of all money as it was written."""
    codes = codes_of(str(rows["currency"].iloc[0])) if "currency" in rows else []
    currency = codes[0] if len(codes) == 1 else None  # a bare $ was the portfolio's own dollar
    stocks = rows.drop(columns=["cash", "price"], errors="ignore")
    stocks = stocks.assign(currency=currency if unit == "value" else None)
    if "cash" not in rows:
        return stocks
    cash = rows.drop_duplicates("date")[["date", "cash"]].rename(columns={"cash": "amount"})
    return pd.concat([stocks, cash.assign(currency=currency)], ignore_index=True)
