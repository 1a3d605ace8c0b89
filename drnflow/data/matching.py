"""Which ticker of the prices a user's code means. Everything that names a stock asks here."""

import difflib
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Mapping
from functools import cached_property, lru_cache
from typing import Any, NamedTuple

import numpy as np

from drnflow.data.exchanges import BY_CALENDAR, BY_NAME, BY_SUFFIX, LONDON, NEW_YORK, Exchange
from drnflow.distributions import Integers
from drnflow.errors import InputError, listed

_FORMS = (
    (re.compile(r"(?P<root>.+)\.(?P<exchange>[A-Z]+)"), BY_SUFFIX),  # BP.L
    (re.compile(r"(?P<root>.+?) (?P<exchange>[A-Z]{2})(?: EQUITY)?"), BY_NAME),  # BP/ LN Equity
    (re.compile(r"(?P<exchange>[A-Z]+): ?(?P<root>.+)"), BY_NAME),  # LON:BP
    (re.compile(r"(?P<root>.+):(?P<exchange>[A-Z]+)"), BY_NAME),  # BP:XLON
)
_PUNCTUATION = re.compile(r"[-./_ ]")
_PLAIN_SYMBOL = re.compile(r"[\w.^=&/-]+", re.ASCII)
# What keeps a spreadsheet from taking a cell for a formula or a number: '=A, '0005 or ="0005".
_SPREADSHEET_ESCAPE = re.compile(r"""^'(?=[=+@-]|[\w.]+$)|^="(?=[\w.]+$)""")


def ticker_of(text: str) -> str:
    """One spelling for a ticker, so that `bp.l` in one file is `BP.L` in another."""
    if not _PLAIN_SYMBOL.fullmatch(text):
        text = unicodedata.normalize("NFKC", text).strip('\0" ')
        text = _SPREADSHEET_ESCAPE.sub("", " ".join(text.split()))
    if text.endswith(".0") and text[:-2].isdigit():  # 7203, after it was stored as a float
        text = text[:-2]
    return text.upper() if _PLAIN_SYMBOL.fullmatch(text) else text


class Code(NamedTuple):
    """A ticker without its punctuation, and the exchange that its spelling names, if any.

    >>> Code.of("BT-A.L") == Code.of("bt/a LN Equity") == Code("BTA", LONDON)
    True
    """

    root: str
    exchange: Exchange | None

    @classmethod
    @lru_cache(maxsize=50_000, typed=True)
    def of(cls, written: Any) -> "Code":
        text = _spelling(written)
        for form, exchanges in _FORMS:
            if (parts := form.fullmatch(text)) and parts["exchange"] in exchanges:
                return cls(_PUNCTUATION.sub("", parts["root"]), exchanges[parts["exchange"]])
        # London pads its two-letter codes with a dot.
        return cls(_PUNCTUATION.sub("", text), LONDON if text.endswith(".") else None)


class Matcher:
    """Finds codes among the tickers of the prices.

    A code matches a ticker exactly, whatever its letter case. Failing that, it matches without
    punctuation and the exchange's suffix, if only one ticker fits. A code that names its exchange
    never matches a ticker of another.

    Args:
        tickers: as the prices label them. They may be of any type, and are returned as they are.
        symbols: the user's own table from codes to tickers, which comes before those rules.
        calendars: by ticker, the calendar of its market. It tells where a ticker without a suffix
            trades, which is otherwise taken to be New York.

    >>> matcher = Matcher(["BP.L", "BA.L", "BA", "BRK-B"], symbols={"US0970231058": "BA"})
    >>> [matcher.find(code) for code in ("bp.", "BRK/B US Equity", "US0970231058", "BRK.L")]
    ['BP.L', 'BRK-B', 'BA', None]
    >>> matcher.find("BA"), matcher.candidates("BA")
    ('BA', ['BA.L', 'BA'])
    """

    def __init__(
        self,
        tickers: Iterable[Any],
        symbols: Mapping[str, str] | None = None,
        calendars: Mapping[Any, str | None] | None = None,
    ) -> None:
        self.tickers = list(tickers)
        self._symbols = {_spelling(code): ticker for code, ticker in (symbols or {}).items()}
        self._calendars = calendars or {}
        # Reversed, so that a ticker that is given twice keeps its first position.
        numbered = reversed(list(enumerate(self.tickers)))
        self._positions = {ticker: position for position, ticker in numbered}

    def exactly(self, code: object) -> Any | None:
        """The ticker that `code` is, or that `symbols` says it is."""
        code = self._after_symbols(code)
        return code if code in self._positions else self._by_spelling.get(_spelling(code))

    def is_mapped(self, code: object) -> bool:
        """Whether `symbols` has it."""
        return bool(self._symbols) and _spelling(code) in self._symbols

    def candidates(self, code: object) -> list[Any]:
        """Every ticker that `code` could mean, in the order of the tickers."""
        if self.is_mapped(code) and (ticker := self.exactly(code)) is not None:
            return [ticker]
        code = self._after_symbols(code)
        root, exchange = Code.of(code)
        alike = self._by_root.get(root, [])
        if exchange is None:
            return list(alike)
        return [ticker for ticker in alike if (self.exchange_of(ticker) or NEW_YORK) == exchange]

    def find(self, code: object) -> Any | None:
        """The ticker that `code` means, or None if there is none, or more than one."""
        if (ticker := self.exactly(code)) is not None:
            return ticker
        candidates = self.candidates(code)
        return candidates[0] if len(candidates) == 1 else None

    def positions(self, codes: Iterable[object]) -> Integers:
        """Where among the tickers each code is, or -1."""
        return np.array([self._positions.get(self.find(code), -1) for code in codes], np.intp)

    def require(self, code: object, what: str = "ticker of the prices") -> Any:
        """As `find`, with an error that suggests what to write instead."""
        if (ticker := self.find(code)) is not None:
            return ticker
        if candidates := [str(each) for each in self.candidates(code)]:
            raise InputError(f"{code!r} could be any of {listed(candidates)}. Write one of those.")
        raise InputError(f"{code!r} is no {what}. Name one such as {listed(self.nearest(code))}.")

    def nearest(self, code: object) -> list[str]:
        """Up to three tickers that are spelled most like `code`, for a message."""
        alike = difflib.get_close_matches(_spelling(code), self._by_spelling)
        spellings = alike or list(self._by_spelling)[:3]
        return [str(self._by_spelling[spelling]) for spelling in spellings]

    def exchange_of(self, ticker: Any) -> Exchange | None:
        """Where one of the tickers trades, by its suffix or else its market's calendar."""
        return Code.of(ticker).exchange or BY_CALENDAR.get(self._calendars.get(ticker) or "")

    def _after_symbols(self, code: object) -> object:
        return self._symbols.get(_spelling(code), code) if self._symbols else code

    @cached_property
    def _by_spelling(self) -> dict[str, Any]:
        return {_spelling(ticker): ticker for ticker in dict.fromkeys(self.tickers)}

    @cached_property
    def _by_root(self) -> dict[str, list[Any]]:
        tickers = defaultdict(list)
        for ticker in dict.fromkeys(self.tickers):
            tickers[Code.of(ticker).root].append(ticker)
        return dict(tickers)


@lru_cache(maxsize=50_000, typed=True)
def _spelling(code: object) -> str:
    return ticker_of(str(code)).upper()
