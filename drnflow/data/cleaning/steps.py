"""Closes as received -> clean closes on the exchange calendar, with all that was done listed."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd

from drnflow.data.cleaning.jumps import SMALLEST_JUMP, VERDICT_DAYS, JudgedJump, judge_jumps
from drnflow.data.market_prices import Finding, MarketPrices, MemberList
from drnflow.data.markets import Market
from drnflow.distributions.grid import Flags, Floats
from drnflow.distributions.samples import sample_counts, sample_quantiles

STALE_REPEATS = 4  # real closes often repeat once or twice
FILLED_SHARE = 0.9  # of stocks unchanged on a day that the vendor filled in
COMPLETE_SHARE = 0.9  # of the expected closes on a day that is not short
FEWEST_FOR_CONSENSUS = 5


@dataclass(frozen=True)
class CleanPrices:
    """One row a trading day and one column a ticker.

    `prices` is settled with hindsight, but only cells marked `suspect` depend on later days: any
    other cell, and every price before it in its column, is the same whatever follows.
    """

    market: Market
    dates: pd.DatetimeIndex
    tickers: tuple[str, ...]
    prices: Floats
    suspect: Flags  # on that day, a jump was still waiting for its verdict
    member: Flags
    short: Flags  # one a day: too few of the expected closes came
    provisional: Flags  # one a day: later prices may still change its outcome
    findings: list[Finding]


def clean_prices(received: MarketPrices, first: pd.Timestamp, last: pd.Timestamp) -> CleanPrices:
    """Clean the closes dated from `first` to `last`. Later ones are never read."""
    market, closes = received.market, received.closes.loc[first:last]
    dates = market.trading_days(first, last)
    tickers = tuple(closes.columns)
    prices = np.array(closes.reindex(dates), dtype=np.float64, order="C")
    findings = []

    def note(row: int, column: int | None, kind: str, seen: str, done: str) -> None:
        ticker = None if column is None else tickers[column]
        findings.append(Finding(market.name, ticker, dates[row], kind, seen, done))

    def drop_runs(cells: Flags, kind: str, seen: str) -> None:
        for column, start, stop in _runs(cells):
            note(start, column, kind, f"{seen}, to {dates[stop - 1]:%Y-%m-%d}", "left out")
        prices[cells] = np.nan

    shut = closes.loc[closes.index.difference(dates)]
    for date, count in zip(shut.index, shut.count(axis=1), strict=True):
        if count:
            seen = f"{count} prices on a day when {market.calendar} was shut"
            findings.append(Finding(market.name, None, date, "holiday", seen, "left out"))

    findings += _calendar_doubts(market, closes, pd.DatetimeIndex(shut.index))

    drop_runs((prices <= 0) | np.isinf(prices), "not_positive", "a price of zero or less")
    repeated, compared = _repeats(prices)
    for row in np.flatnonzero(_filled_days(repeated, compared)).tolist():
        note(row, None, "filled_day", "nearly every close repeats the one before", "left out")
        prices[row] = np.nan
    drop_runs(_stale(repeated, prices), "stale", f"a close repeated {STALE_REPEATS} times or more")

    member = _membership(received.members, dates, tickers)
    came, expected = _arrivals(prices, member)
    short = came < COMPLETE_SHARE * expected
    for row in np.flatnonzero(short).tolist():
        seen = f"{came[row]} of {expected[row]} expected closes"
        note(row, None, "short_day", seen, "forecasts from this day are marked partial")

    suspect = np.zeros(prices.shape, dtype=bool)
    provisional = short & (np.arange(len(dates)) == len(dates) - 1)
    for column, verdict in _verdicts(prices, dates, tickers, received.splits):
        day = verdict.day
        prices[day : day + verdict.dropped, column] = np.nan
        prices[day:, column] *= np.exp(-verdict.shift)
        suspect[day : verdict.decided, column] = True
        provisional[day:] |= verdict.kind == "pending"
        seen = f"the price moved by a factor of {np.exp(verdict.jump):.4g}, net of the market"
        note(day, column, verdict.kind, seen, _remedy(verdict))
    return CleanPrices(
        market, dates, tickers, prices, suspect, member, short, provisional, findings
    )


def _calendar_doubts(market: Market, closes: pd.DataFrame, shut: pd.DatetimeIndex) -> list[Finding]:
    """Vendors fill holidays with old closes. New ones there point to another exchange."""
    rows = closes.index.get_indexer(shut)
    rows = rows[rows > 0]
    today, before = closes.to_numpy()[rows], closes.to_numpy()[rows - 1]
    moved = (np.abs(today - before) > 1e-3 * np.abs(before)).sum(axis=1)
    days = int((moved > sample_counts(before) / 2).sum())
    if days < max(3, len(closes) / 125):
        return []
    seen = f"most prices moved on {days} days when {market.calendar} was shut"
    done = f"left out; if they are another exchange's, give --calendar {market.name}=MIC"
    return [Finding(market.name, None, None, "wrong_calendar", seen, done)]


def _runs(cells: Flags) -> Iterator[tuple[int, int, int]]:
    """Column, first row and the row after the last, of each unbroken run of marked cells."""
    columns, rows = np.nonzero(np.diff(cells, axis=0, prepend=False, append=False).T)
    return zip(columns[::2].tolist(), rows[::2].tolist(), rows[1::2].tolist(), strict=True)


def _latest_before(prices: Floats) -> Floats:
    return pd.DataFrame(prices, copy=False).ffill().shift().to_numpy()


def _repeats(prices: Floats) -> tuple[Flags, Flags]:
    """Which closes equal the stock's latest earlier one, and which have one to compare with."""
    change = prices - _latest_before(prices)
    return change == 0, ~np.isnan(change)


def _filled_days(repeated: Flags, compared: Flags) -> Flags:
    count = compared.sum(axis=1)
    return (count >= FEWEST_FOR_CONSENSUS) & (repeated.sum(axis=1) >= FILLED_SHARE * count)


def _stale(repeated: Flags, prices: Floats) -> Flags:
    """Repeats from the fourth on. The first three stay: nobody knew yet that they were stale."""
    priced = ~np.isnan(prices)
    total = np.cumsum(repeated, axis=0, dtype=np.int32)
    at_last_change = np.maximum.accumulate(np.where(priced & ~repeated, total, 0), axis=0)
    return priced & (total - at_last_change >= STALE_REPEATS)


def _membership(
    members: MemberList | None, dates: pd.DatetimeIndex, tickers: tuple[str, ...]
) -> Flags:
    member = np.full((len(dates), len(tickers)), members is None)
    if members is not None:
        spells = members.spells
        columns = pd.Index(tickers).get_indexer(pd.Index(spells["ticker"]))
        starts = np.where(spells["joined"].isna(), 0, dates.searchsorted(spells["joined"]))
        stops = np.where(spells["left"].isna(), len(dates), dates.searchsorted(spells["left"]))
        for column, start, stop in zip(columns, starts, stops, strict=True):
            if column >= 0:
                member[start:stop, column] = True
    return member


def _arrivals(prices: Floats, member: Flags) -> tuple[Floats, Floats]:
    """Each day's count of closes, and of members that had one that day or in the five before."""
    priced = ~np.isnan(prices)
    trading = priced.copy()
    for lag in range(1, 6):
        trading[lag:] |= priced[:-lag]
    return (priced & member).sum(axis=1), (trading & member).sum(axis=1)


def _verdicts(
    prices: Floats, dates: pd.DatetimeIndex, tickers: tuple[str, ...], splits: pd.DataFrame | None
) -> Iterator[tuple[int, JudgedJump]]:
    log_prices = np.log(prices)
    moves = np.diff(log_prices, axis=0, prepend=np.nan)
    median = sample_quantiles(moves, [0.5])[:, 0]
    # No market moves by a third in a day, so a larger median is a fault that the stocks share.
    believable = (sample_counts(moves) >= FEWEST_FOR_CONSENSUS) & (np.abs(median) < 0.35)
    market = np.cumsum(np.where(believable, median, 0))

    level = log_prices - market[:, None]
    jumpy = (np.abs(level - _latest_before(level)) > SMALLEST_JUMP).any(axis=0)
    for column in np.flatnonzero(jumpy).tolist():
        events = None
        if splits is not None:
            own = splits[(splits["ticker"] == tickers[column]) & (splits["ratio"] > 0)]
            events = dict(zip(dates.searchsorted(own["date"]).tolist(), own["ratio"], strict=True))
        for verdict in judge_jumps(log_prices[:, column], market, events):
            yield column, verdict


def _remedy(verdict: JudgedJump) -> str:
    rescaled = f"prices from this day on multiplied by {np.exp(-verdict.shift):.4g}"
    return {
        "unit_change": rescaled,
        "split": rescaled,
        "level_break": f"left out, and {rescaled}",
        "spike": f"left out for {verdict.dropped} trading day(s), until the price came back",
        "real_move": f"kept as a real return; hidden from the models for {VERDICT_DAYS} days",
        "pending": f"left out until {VERDICT_DAYS} more trading days show what it was",
    }[verdict.kind]
