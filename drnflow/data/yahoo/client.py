"""Adjusted closes from Yahoo, through yfinance: a few tickers at a time, with backoff."""

import logging
from collections.abc import Callable, Generator, Iterator, Mapping
from dataclasses import dataclass
from multiprocessing import TimeoutError as PoolTimeoutError
from multiprocessing.pool import ThreadPool
from threading import Event
from time import monotonic, sleep

import numpy as np
import pandas as pd
import yfinance
from yfinance.data import YfData
from yfinance.exceptions import YFPricesMissingError, YFRateLimitError, YFTzMissingError

from drnflow.data.markets import SETTLING_TIME
from drnflow.data.yahoo.splicing import Reply

AT_A_TIME = 4
FAILURES_THAT_END_A_ROUND = 8  # in a row: the fault is then the service's, not a ticker's
WAITS_SECONDS = (1.0, 2.0, 4.0)  # between rounds; any answer starts them afresh
RATE_LIMIT_WAIT_FACTOR = 5
# yfinance's own timeouts add up to minutes on a network that drops packets.
SILENCE_LIMIT_SECONDS = 45.0

_NO_CLOSES = "Yahoo's reply held no closes"

# Without a handler, its warnings would be printed beside the one message that explains a failure.
logging.getLogger("yfinance").addHandler(logging.NullHandler())


@dataclass(frozen=True)
class Failure:
    """Yahoo gave no answer, which says nothing about the ticker."""

    reason: str
    rate_limited: bool = False


def fetch_histories(
    starts: Mapping[str, pd.Timestamp], last_day: pd.Timestamp, now: pd.Timestamp
) -> Generator[tuple[str, Reply | Failure]]:
    """Yield each symbol once, as soon as its closes from its start to `last_day` have come."""
    hid_exceptions = yfinance.config.debug.hide_exceptions
    yfinance.config.debug.hide_exceptions = False
    try:
        # Unlike an executor's, this pool's threads do not keep a process alive while they hang.
        with ThreadPool(AT_A_TIME) as pool:
            yield from _ask_in_rounds(
                pool, list(starts), lambda symbol: _ask(symbol, starts[symbol], last_day, now)
            )
    finally:
        yfinance.config.debug.hide_exceptions = hid_exceptions


def _ask_in_rounds(
    pool: ThreadPool, symbols: list[str], ask: Callable[[str], Reply | Failure]
) -> Iterator[tuple[str, Reply | Failure]]:
    pending: dict[str, Failure | None] = dict.fromkeys(symbols)
    round_over = Event()
    latest = Failure("no reply in time")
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
                if isinstance(result, Reply):
                    del pending[symbol]
                    yield symbol, result
                    failures_in_a_row, waits = 0, iter(WAITS_SECONDS)
                    deadline = monotonic() + SILENCE_LIMIT_SECONDS
                elif isinstance(result, Failure):
                    del pending[symbol]  # to the back, so that broken tickers block no others
                    pending[symbol] = latest = result
                    failures_in_a_row += 1
                    if result.rate_limited or failures_in_a_row >= FAILURES_THAT_END_A_ROUND:
                        round_over.set()
            if not pending or (wait := next(waits, None)) is None:
                break
            wait *= RATE_LIMIT_WAIT_FACTOR if latest.rate_limited else 1
            if monotonic() + wait >= deadline:
                break
            sleep(wait)
    except PoolTimeoutError:
        pass  # whatever is pending is reported below
    for symbol, failure in pending.items():
        yield symbol, failure or latest


def _ask(
    symbol: str, start: pd.Timestamp, last_day: pd.Timestamp, now: pd.Timestamp
) -> Reply | Failure:
    # yfinance remembers replies, failed ones too, and has no public way to forget them.
    YfData().cache_get.cache_clear()
    try:
        ticker = yfinance.Ticker(symbol)
        end = last_day + pd.Timedelta(days=1)  # exclusive
        bars = ticker.history(start=start.date(), end=end.date(), auto_adjust=False)
        if bars.empty:
            return Reply(remark=_NO_CLOSES)
        session = ticker.history_metadata["currentTradingPeriod"]["regular"]
    except YFRateLimitError:
        return Failure("rate limited, HTTP 429", rate_limited=True)
    except Exception as error:  # yfinance lets through whatever curl, JSON and its parser raise
        return _explain(error)

    # The ticker's own session counts too: it may trade on another exchange than its market.
    if now < session["end"] + SETTLING_TIME:
        end = min(end, session["end"].tz_localize(None).normalize())
    # Dropping the zone keeps the local date. UTC would move Tokyo, and London's summer, back a day.
    bars.index = bars.index.tz_localize(None).normalize().as_unit("ns")
    bars = bars[bars.index < end]
    closes = bars["Adj Close"].loc[lambda prices: np.isfinite(prices) & (prices != 0)]
    splits = bars["Stock Splits"].loc[lambda ratios: np.isfinite(ratios) & (ratios > 0)]
    return Reply(closes, splits.to_dict(), _NO_CLOSES if closes.empty else "")


def _explain(error: Exception) -> Reply | Failure:
    """Tell an answer that there are no prices from a request that failed."""
    if isinstance(error, YFPricesMissingError):
        reason = error.yahoo_reason
        if reason is None:
            return Reply(remark=_NO_CLOSES)
        if reason.startswith(("No data found", "Data doesn't exist")):
            return Reply(remark=f"Yahoo said: {reason}")
        return Failure(reason)
    # An HTTPError comes only from the quote that yfinance tries once a symbol has proved unknown.
    if isinstance(error, YFTzMissingError | yfinance._http.HTTPError):
        return Reply(remark="Yahoo does not know this symbol")
    if isinstance(error, LookupError | TypeError):
        return Reply(remark=f"Yahoo's reply was not a price history ({error!r})")
    first_sentence = str(error).partition(". ")[0]
    return Failure(f"{type(error).__name__}: {first_sentence}")
