"""Dated numbers that are no closes: features and exchange rates, in any shape that prices have."""

import re
from typing import Unpack

import pandas as pd

from drnflow.data.readers.closes import read_with_hints
from drnflow.data.readers.formats import Source, origin_of
from drnflow.data.readers.hints import Hints, Options
from drnflow.errors import InputError, listed

_PAIR = re.compile(r"([A-Z]{3})[-/._ ]?([A-Z]{3})(?:=X?| CURNCY)?")
_YAHOO_PAIR = re.compile(r"([A-Z]{3})=X")  # JPY=X is the yen that a dollar buys
_FRED_PAIR = re.compile(r"DEX(..)(..)")  # DEXUSUK is the dollars that a pound buys
_FRED_CURRENCIES = {
    "AL": "AUD",
    "BZ": "BRL",
    "CA": "CAD",
    "CH": "CNY",
    "DN": "DKK",
    "EU": "EUR",
    "HK": "HKD",
    "IN": "INR",
    "JP": "JPY",
    "KO": "KRW",
    "MA": "MYR",
    "MX": "MXN",
    "NO": "NOK",
    "NZ": "NZD",
    "SD": "SEK",
    "SF": "ZAR",
    "SI": "SGD",
    "SL": "LKR",
    "SZ": "CHF",
    "TA": "TWD",
    "TH": "THB",
    "UK": "GBP",
    "US": "USD",
}


def read_feature(source: Source, **options: Unpack[Options]) -> pd.Series | pd.DataFrame:
    """By date: one Series, or a column a ticker. Its notes are in `attrs["notes"]`."""
    # Unnamed, a Series would have no title, and its own name might read as a field's.
    named = source.rename("VALUE") if isinstance(source, pd.Series) else source
    reading = read_with_hints(named, Hints(**options))
    values = reading.closes.iloc[:, 0] if reading.closes.shape[1] == 1 else reading.closes
    values.attrs["notes"] = reading.notes
    return values


def read_rates(source: Source, **options: Unpack[Options]) -> pd.DataFrame:
    """By date, a column a pair of currencies: GBPUSD holds the dollars that a pound buys.

    >>> read_rates(pd.DataFrame({"date": ["2024-01-31"], "GBP/USD": [1.27]})).columns.tolist()
    ['GBPUSD']
    """
    reading, origin = read_with_hints(source, Hints(**options)), origin_of(source)
    titles = reading.closes.columns.tolist()
    if {"USD", "JPY", "GBP"} <= set(titles) and "EUR" not in titles:
        reading.notes.append("read the rates as the European Central Bank's, each for one euro")
        titles = [f"EUR{title}" for title in titles]
    pairs = [_pair(title.upper()) for title in titles]
    if None in pairs or len(set(pairs)) < len(pairs):
        raise InputError(
            f"{origin}: its rates are called {listed(titles)}. Give each a pair of currencies of "
            "its own as its header, such as GBPUSD for the dollars that a pound buys."
        )
    rates = reading.closes.set_axis(pairs, axis=1).dropna(axis=1, how="all")
    for pair in rates:
        if len(days := rates.index[rates[pair] <= 0]):
            problem = f"{pair} is not above 0 on {days[0]:%F}"
            raise InputError(f"{origin}: {problem}. Correct it, or empty it.")
    rates.attrs["notes"] = reading.notes
    return rates


def _pair(title: str) -> str | None:
    """The pair of currencies that a header names, if any."""
    if found := _PAIR.fullmatch(title):
        return found[1] + found[2]
    if found := _YAHOO_PAIR.fullmatch(title):
        return "USD" + found[1]
    if (found := _FRED_PAIR.fullmatch(title)) and _FRED_CURRENCIES.keys() >= {found[1], found[2]}:
        return _FRED_CURRENCIES[found[2]] + _FRED_CURRENCIES[found[1]]
    return None
