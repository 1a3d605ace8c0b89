"""Closes as received -> clean closes on the exchange calendar, with all that was done listed."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from drnflow.data.cleaning.calendar_fit import calendar_ending, check_calendar
from drnflow.data.cleaning.corrections import apply_corrections
from drnflow.data.cleaning.jumps import (
    SMALLEST_JUMP,
    VERDICT_DAYS,
    Evidence,
    JudgedJump,
    judge_jumps,
)
from drnflow.data.cleaning.renames import find_successors
from drnflow.data.market_prices import Finding, MarketPrices
from drnflow.data.markets import Market
from drnflow.data.open_days import FEWEST_FOR_CONSENSUS, active_days, moving_share, own_holidays
from drnflow.distributions.grid import Flags, Floats
from drnflow.distributions.samples import sample_counts, sample_quantiles

STALE_REPEATS = 4  # real closes often repeat once or twice
FILLED_SHARE = 0.9  # of stocks unchanged on a day that the vendor filled in
COMPLETE_SHARE = 0.9  # of the expected closes on a day that is not short


@dataclass(frozen=True)
class CleanPrices:
    """One row a trading day and one column a ticker.

    `prices` is settled with hindsight, but only cells marked `suspect` depend on later days: any
    other cell, and every price before it in its column, is the same whatever follows.

    `held` is for what a holder made, and never for a model. It is `prices`, but a pending jump
    stands as it was filed, and a renamed stock goes on by the returns of its successor.
    """

    market: Market
    dates: pd.DatetimeIndex
    tickers: tuple[str, ...]
    prices: Floats
    held: Floats
    suspect: Flags  # on that day, a jump was still waiting for its verdict
    pending: Flags  # it is still waiting now
    repeated: Flags  # the close is the one before, so the stock may not have traded
    successors: dict[int, tuple[int, int]]  # by a renamed stock's column: its last row, new column
    member: Flags
    short: Flags  # one a day: too few of the expected closes came
    provisional: Flags  # one a day: later prices may still change its outcome
    findings: list[Finding]


def clean_prices(
    received: MarketPrices, first: pd.Timestamp | None = None, last: pd.Timestamp | None = None
) -> CleanPrices:
    """Clean the closes dated from `first` to `last`. Later ones are never read.

    A market without a calendar trades on the days that bring new closes.
    """
    market, closes = received.market, received.closes.loc[first:last]
    if market.calendar:
        first, last = first or closes.index[0], last or closes.index[-1]
        dates = market.trading_days(first, last)
        findings = check_calendar(market, closes) + calendar_ending(market, last)
    else:
        dates, findings = active_days(moving_share(closes)), []
    tickers = tuple(closes.columns)
    prices = np.array(closes.reindex(dates), dtype=np.float64, order="C")

    def note(row: int, column: int | None, *details: Any) -> None:
        ticker = None if column is None else tickers[column]
        findings.append(Finding(market.name, ticker, dates[row], *details))

    def drop_runs(cells: Flags, kind: str, seen: str) -> None:
        for column, start, stop in _runs(cells):
            until = f"{seen}, to {dates[stop - 1]:%Y-%m-%d}"
            note(start, column, kind, until, "left out", None, stop - start)
        prices[cells] = np.nan

    shut = closes.loc[closes.index.difference(dates)]
    for date, count in zip(shut.index, shut.count(axis=1), strict=True):
        if count:
            seen = f"{count} prices on a day when {market.calendar or 'the market'} was shut"
            findings.append(Finding(market.name, None, date, "holiday", seen, "left out"))

    drop_runs((prices <= 0) | np.isinf(prices), "not_positive", "a price of zero or less")
    real, corrected = apply_corrections(received, dates, prices)
    findings += corrected
    repeated, compared = _repeats(prices)
    for row in np.flatnonzero(_filled_days(repeated, compared)).tolist():
        note(row, None, "filled_day", "nearly every close repeats the one before", "left out")
        prices[row, ~real[row]] = np.nan
    stale = _stale(repeated, prices) & ~real
    members = received.members
    member = members.on(dates, tickers) if members else np.ones(prices.shape, bool)
    away = own_holidays(~np.isnan(prices) & ~stale, member, market.calendar is None)
    if days := np.flatnonzero(away.any(axis=1)).tolist():
        seen = f"some stocks had no close together on {len(days)} days, as on their own holidays"
        note(days[-1], None, "own_holidays", seen, "their last closes stand on those days")
    drop_runs(stale & ~away, "stale", f"a close repeated {STALE_REPEATS} times or more")
    prices[away] = np.nan

    came, expected = _arrivals(~np.isnan(prices) | away, member)
    short = came < COMPLETE_SHARE * expected
    for row in np.flatnonzero(short).tolist():
        seen = f"{came[row]} of {expected[row]} expected closes"
        note(row, None, "short_day", seen, "forecasts from this day are marked partial")

    suspect, pending = np.zeros(prices.shape, bool), np.zeros(prices.shape, bool)
    for column, verdict in _verdicts(received, dates, prices, real):
        day = verdict.day
        if verdict.kind == "pending":
            pending[day:, column] = True
        else:
            prices[day : day + verdict.dropped, column] = np.nan
        prices[day:, column] *= np.exp(-verdict.shift)
        suspect[day : verdict.decided, column] = True
        seen = f"the price moved by a factor of {np.exp(verdict.jump):.4g}, net of the market"
        move = verdict.jump if verdict.dropped else verdict.shift or None
        note(day, column, verdict.kind, seen, _remedy(verdict), move, verdict.jump)
    for row in days:
        prices[row, away[row]] = prices[row - 1, away[row]]

    successors = find_successors(prices, tickers, received.renamed)
    held = prices.copy() if successors or pending.any() else prices
    for column, (row, new) in sorted(successors.items(), key=lambda each: each[1], reverse=True):
        held[row:, column] = held[row:, new] * (held[row, column] / held[row, new])
        pending[row + 1 :, column] = pending[row + 1 :, new]
    prices[pending] = np.nan
    provisional = pending.any(axis=1) | short & (np.arange(len(dates)) == len(dates) - 1)
    cells = prices, held, suspect, pending, repeated | away
    return CleanPrices(
        market, dates, tickers, *cells, successors, member, short, provisional, findings
    )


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


def _arrivals(priced: Flags, member: Flags) -> tuple[Floats, Floats]:
    """Each day's count of closes, and of members that had one that day or in the five before."""
    trading = priced.copy()
    for lag in range(1, 6):
        trading[lag:] |= priced[:-lag]
    return (priced & member).sum(axis=1), (trading & member).sum(axis=1)


def _verdicts(
    received: MarketPrices, dates: pd.DatetimeIndex, prices: Floats, real: Flags
) -> Iterator[tuple[int, JudgedJump]]:
    log_prices = np.log(prices)
    market, unrest = _market_moves(log_prices - _latest_before(log_prices))
    level = log_prices - market[:, None]
    jumpy = (np.abs(level - _latest_before(level)) > SMALLEST_JUMP).any(axis=0)
    adjusted = received.adjusted or received.splits is not None
    splits = _reported_splits(received.splits, dates)
    for column in np.flatnonzero(jumpy).tolist():
        own_splits = splits.get(received.closes.columns[column], {})
        vouched = set(np.flatnonzero(real[:, column]).tolist())
        evidence = Evidence(market, unrest, adjusted, own_splits, vouched)
        for verdict in judge_jumps(log_prices[:, column], evidence):
            yield column, verdict


def _market_moves(moves: Floats) -> tuple[Floats, Floats]:
    """The sum of the stocks' median move up to each day, and the day's usual distance from it."""
    lower, median, upper = sample_quantiles(moves, [0.25, 0.5, 0.75]).T
    # No market moves by a third in a day, so a larger median is a fault that the stocks share.
    believable = (sample_counts(moves) >= FEWEST_FOR_CONSENSUS) & (np.abs(median) < 0.35)
    # The quartiles of a normal law are 1.35 deviations apart, and betas differ by about a half.
    unrest = np.maximum((upper - lower) / 1.35, np.abs(median) / 2)
    return np.cumsum(np.where(believable, median, 0)), np.where(believable, unrest, 0)


def _reported_splits(
    splits: pd.DataFrame | None, dates: pd.DatetimeIndex
) -> dict[str, dict[int, float]]:
    """Each ticker's ratios, by the first row on or after their date."""
    by_ticker: dict[str, dict[int, float]] = {}
    if splits is not None and len(dates):
        splits = splits[(splits["ratio"] > 0) & (splits["date"] >= dates[0])]
        rows = dates.searchsorted(splits["date"]).tolist()
        for ticker, row, ratio in zip(splits["ticker"], rows, splits["ratio"], strict=True):
            by_ticker.setdefault(ticker, {})[row] = ratio
    return by_ticker


def _remedy(verdict: JudgedJump) -> str:
    rescaled = f"prices from this day on multiplied by {np.exp(-verdict.shift):.4g}"
    return {
        "unit_change": rescaled,
        "split": rescaled,
        "level_break": f"left out, and {rescaled}",
        "spike": f"left out for {verdict.dropped} trading day(s), until the price came back",
        "real_move": f"kept as a real return; hidden from the models for {VERDICT_DAYS} days",
        "pending": f"hidden from the models until {VERDICT_DAYS} more days show what it was",
    }[verdict.kind]
