"""The check that lets a user's ticker become part of a URL and of a file name."""

import re

from drnflow.errors import InputError, option

_SYMBOL = re.compile(r"[A-Za-z0-9^][A-Za-z0-9.&=_-]{0,31}")
# yfinance would swap an ISIN for whichever listing a search finds first, on any exchange.
_ISIN = re.compile(r"[A-Z]{2}[A-Z0-9]{9}[0-9]")


def yahoo_symbol(ticker: str) -> str:
    """`ticker` in capitals, as Yahoo spells it."""
    if not _SYMBOL.fullmatch(ticker) or _ISIN.fullmatch(ticker.upper()):
        raise InputError(
            f"The ticker {ticker!r} is not a Yahoo symbol, so it cannot be downloaded. Write it as "
            f"Yahoo does (AAPL, BRK-B, BP.L, 7203.T), or give your own with {option('prices')}."
        )
    return ticker.upper()
