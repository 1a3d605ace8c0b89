"""Asking Yahoo for charts, in yfinance's session: a few tickers at a time, with backoff.

`Ticker.history` is not used, because it hides a reply's status: a server error reads as an unknown
symbol. It also remembers failed replies, and asks twice for each new ticker.
"""

import importlib.metadata
import inspect
import logging
import re
from collections.abc import Callable, Generator, Iterator, Mapping
from dataclasses import dataclass
from multiprocessing import TimeoutError as PoolTimeoutError
from multiprocessing.pool import ThreadPool
from threading import Event
from time import monotonic, sleep
from typing import Any

import pandas as pd

from drnflow.data.yahoo.chart import Cutoff, Failure, Reply, read_chart
from drnflow.errors import DrnflowError, InputError, option

AT_A_TIME = 4
FAILURES_THAT_END_A_ROUND = 8  # in a row: the fault is then the service's, not a ticker's
WAITS_SECONDS = (1.0, 2.0, 4.0)  # between rounds; any answer starts them afresh
RATE_LIMIT_WAIT_FACTOR = 5
REQUEST_SECONDS = 10.0
# yfinance's own timeouts add up to minutes on a network that drops packets.
SILENCE_LIMIT_SECONDS = 45.0

_CHARTS = "https://query2.finance.yahoo.com/v8/finance/chart"
_TESTED_YFINANCE = "1.9.0"
_SYMBOL = re.compile(r"[A-Za-z0-9^][A-Za-z0-9.&=_-]{0,31}")
# yfinance would swap an ISIN for whichever listing a search finds first, on any exchange.
_ISIN = re.compile(r"[A-Z]{2}[A-Z0-9]{9}[0-9]")

# Without a handler, its warnings would be printed beside the one message that explains a failure.
logging.getLogger("yfinance").addHandler(logging.NullHandler())


def yahoo_symbol(ticker: str) -> str:
    """`ticker` in capitals, as Yahoo spells it, and safe in a URL or a file's name."""
    if not _SYMBOL.fullmatch(ticker) or _ISIN.fullmatch(ticker.upper()):
        raise InputError(
            f"The ticker {ticker!r} is not a Yahoo symbol, so it cannot be downloaded. Write it as "
            f"Yahoo does (AAPL, BRK-B, BP.L, 7203.T), or give your own with {option('prices')}."
        )
    return ticker.upper()


def fetch_histories(
    starts: Mapping[str, pd.Timestamp], cutoff: Cutoff
) -> Generator[tuple[str, Reply | Failure]]:
    """Yield each symbol once, as soon as its closes from its start to the cutoff have come."""
    # Unlike an executor's, this pool's threads do not keep a process alive while they hang.
    with ThreadPool(AT_A_TIME) as pool:
        yield from _ask_in_rounds(pool, list(starts), _Download(starts, cutoff).ask)


def _ask_in_rounds(
    pool: ThreadPool, symbols: list[str], ask: Callable[[str], Reply | Failure]
) -> Iterator[tuple[str, Reply | Failure]]:
    """A round asks once for each pending symbol. Failed ones are asked again after a wait."""
    pending: dict[str, Failure | None] = dict.fromkeys(symbols)  # with each one's latest failure
    round_over = Event()
    latest_failure = Failure("no reply in time")
    waits = iter(WAITS_SECONDS)
    deadline = monotonic() + SILENCE_LIMIT_SECONDS

    def attempt(symbol: str) -> tuple[str, Reply | Failure | None]:
        return symbol, None if round_over.is_set() else ask(symbol)

    try:
        while True:
            round_over.clear()
            failures_in_a_row = 0
            results = pool.imap_unordered(attempt, list(pending))
            for _ in range(len(pending)):
                symbol, result = results.next(max(deadline - monotonic(), 0))
                # None means that the round was over before this symbol's turn.
                if isinstance(result, Reply):
                    del pending[symbol]
                    yield symbol, result
                    failures_in_a_row, waits = 0, iter(WAITS_SECONDS)
                    deadline = monotonic() + SILENCE_LIMIT_SECONDS
                elif isinstance(result, Failure):
                    del pending[symbol]  # to the back, so that broken tickers block no others
                    pending[symbol] = latest_failure = result
                    failures_in_a_row += 1
                    if result.rate_limited or failures_in_a_row >= FAILURES_THAT_END_A_ROUND:
                        round_over.set()
            wait = next(waits, None)
            if not pending or wait is None:
                break
            if latest_failure.rate_limited:
                wait *= RATE_LIMIT_WAIT_FACTOR
            if monotonic() + wait >= deadline:
                break
            sleep(wait)
    except PoolTimeoutError:
        pass  # whatever is pending is reported below
    for symbol, failure in pending.items():
        yield symbol, failure or latest_failure


def _yfinance_parts() -> tuple[Any, type[Exception]]:
    """yfinance's connection to Yahoo, and its error for a rate limit.

    The connection is no part of its documented interface, so any release may change it.
    """
    try:
        from yfinance.data import YfData
        from yfinance.exceptions import YFRateLimitError

        connection = YfData()
        inspect.signature(connection.get).bind(_CHARTS, params={}, timeout=REQUEST_SECONDS)
    except (ImportError, AttributeError, TypeError) as error:
        raise DrnflowError(
            f"drnflow cannot download through yfinance {importlib.metadata.version('yfinance')} "
            f"({error}). Run `pip install yfinance=={_TESTED_YFINANCE}`, which works, or give "
            f"your own files with {option('prices')}."
        ) from error
    return connection, YFRateLimitError


@dataclass
class _Download:
    """One connection to Yahoo, and the span of days to ask it for."""

    starts: Mapping[str, pd.Timestamp]
    cutoff: Cutoff
    # yfinance asks another of Yahoo's hosts for a cookie. If that host is silent, every request
    # waits for it in turn. So while charts come without a cookie, yfinance's step is bypassed.
    answered_without_cookie: bool = False

    def __post_init__(self) -> None:
        self._connection, self._rate_limit_error = _yfinance_parts()
        # The one private attribute that is read. Without it, a silent cookie host only costs time.
        self._bare_session = getattr(self._connection, "_session", self._connection)

    def ask(self, symbol: str) -> Reply | Failure:
        url, start = f"{_CHARTS}/{yahoo_symbol(symbol)}", self.starts[symbol]
        query = {  # in UTC, so with a day to spare on each side for the exchange's zone
            "period1": int((start - pd.Timedelta(days=1)).timestamp()),
            "period2": int((self.cutoff.day + pd.Timedelta(days=2)).timestamp()),
            "interval": "1d",
            "includePrePost": False,
            "events": "div,splits",
        }
        session = self._bare_session if self.answered_without_cookie else self._connection
        result: Reply | Failure
        try:
            response = session.get(url, params=query, timeout=REQUEST_SECONDS)
        except self._rate_limit_error:
            result = Failure("rate limited, HTTP 429", rate_limited=True)
        except Exception as error:  # yfinance lets through whatever curl and its parsers raise
            first_sentence = str(error).partition(". ")[0]
            result = Failure(f"{type(error).__name__}: {first_sentence}")
        else:
            result = read_chart(
                response.status_code, response.content, start=start, cutoff=self.cutoff
            )
        self.answered_without_cookie = isinstance(result, Reply) and "crumb=" not in response.url
        return result
