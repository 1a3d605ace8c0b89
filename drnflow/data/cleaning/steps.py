"""Closes as received -> clean closes on the exchange calendar, with all that was done listed."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from drnflow.data.cleaning.calendar_fit import calendar_ending, check_calendar
from drnflow.data.cleaning.corrections import apply_corrections
from drnflow.data.cleaning.evidence import VERDICT_DAYS, evidence_by_stock
from drnflow.data.cleaning.jumps import JudgedJump, judge_jumps
from drnflow.data.cleaning.renames import find_successors
from drnflow.data.market_prices import Finding, MarketPrices
from drnflow.data.markets import Market
from drnflow.data.open_days import (
    FEWEST_FOR_CONSENSUS,
    marked_lately,
    own_holidays,
    price_ratios,
    shown_trading_days,
)
from drnflow.distributions.grid import Flags, Floats
from drnflow.distributions.samples import sample_counts

STALE_REPEATS = 4  # real closes often repeat once or twice
FILLED_SHARE = 0.9  # of stocks unchanged on a day that the vendor filled in
COMPLETE_SHARE = 0.9  # of the expected closes on a day that is not short
_EXPECTED_FOR_DAYS = 5  # after a member's last close


@dataclass(frozen=True, kw_only=True)
class CleanPrices:
    """One market's cleaned closes. Arrays are (days, tickers) unless they say otherwise.

    `prices` is settled with hindsight, but only cells marked `suspect` depend on later days: any
    other cell, and every price before it in its column, is the same whatever follows.

    `marks` are the prices at which a holding is marked to market, and no model reads them. They
    are `prices`, except that a pending jump stands as it was received, and a renamed stock goes on
    by the returns of its successor.
    """

    market: Market
    dates: pd.DatetimeIndex
    tickers: tuple[str, ...]
    prices: Floats
    marks: Floats
    suspect: Flags  # on that day, a jump was still waiting for its verdict
    pending: Flags  # it is still waiting now
    repeated: Flags  # the close as received equals the one before
    on_holiday: Flags  # its own exchange was shut, so its last close stands
    successors: dict[int, tuple[int, int]]  # by a renamed stock's column: its last row, new column
    member: Flags
    short: Flags  # (days,): too few of the expected closes came
    provisional: Flags  # (days,): later prices may still change the day's outcome
    findings: list[Finding]

    @property
    def untraded(self) -> Flags:
        """Where a close is no sign that the stock traded that day."""
        return self.repeated | self.on_holiday


class _Labels(NamedTuple):
    """The names of the rows and columns being cleaned, which a finding needs."""

    market: Market
    dates: pd.DatetimeIndex
    tickers: tuple[str, ...]

    def of_day(self, row: int, *, kind: str, seen: str, done: str) -> Finding:
        return Finding(self.market.name, kind, seen, done, date=self.dates[row])

    def of_close(self, row: int, column: int, *, kind: str, seen: str, done: str) -> Finding:
        return Finding(
            self.market.name, kind, seen, done, ticker=self.tickers[column], date=self.dates[row]
        )


def clean_prices(
    received: MarketPrices, first: pd.Timestamp | None = None, last: pd.Timestamp | None = None
) -> CleanPrices:
    """Clean the closes dated from `first` to `last`. Later ones are never read.

    Each step that is handed `prices` changes it in place, and gives back its findings.
    """
    market, closes = received.market, received.closes.loc[first:last]
    dates, findings = _trading_days(market, closes, first=first, last=last)
    labels = _Labels(market, dates, tuple(closes.columns))
    # Most steps run down the columns, so each column is kept in one piece of memory.
    prices = np.array(closes.reindex(dates), dtype=np.float64, order="F")
    member = np.ones_like(prices, bool)
    if received.members:
        member[:] = received.members.on(dates, labels.tickers)

    # Impossible prices, and the user's corrections. A close that is `vouched` for is always kept.
    impossible = (prices <= 0) | np.isinf(prices)
    findings += _drop_runs(
        prices, impossible, labels, kind="not_positive", seen="a price of zero or less"
    )
    vouched, corrections = apply_corrections(received, dates, prices)
    findings += corrections

    # Closes that are only repeats of earlier ones.
    ratios = price_ratios(prices)
    repeated = ratios == 1
    findings += _drop_filled_days(prices, ratios, vouched=vouched, labels=labels)
    stale = _stale(repeated, priced=~np.isnan(prices)) & ~vouched
    on_holiday = own_holidays(~np.isnan(prices) & ~stale, member, at_once=market.calendar is None)
    findings += _drop_own_holidays(prices, on_holiday, labels)
    seen = f"a close repeated {STALE_REPEATS} times or more"
    findings += _drop_runs(prices, stale & ~on_holiday, labels, kind="stale", seen=seen)

    # Days that lack closes, and jumps.
    short, short_days = _short_days(~np.isnan(prices) | on_holiday, member, labels)
    suspect, pending, jumps = _mend_jumps(prices, received, vouched=vouched, labels=labels)
    findings += short_days + jumps

    # What stands where a stock has no close of its own: on its holidays, and once it is renamed.
    prices = np.ascontiguousarray(prices)  # models read it a day at a time
    for row in np.flatnonzero(on_holiday.any(axis=1)):
        prices[row, on_holiday[row]] = prices[row - 1, on_holiday[row]]
    successors = find_successors(prices, labels.tickers, received.renamed) if len(dates) else {}
    marks, pending = _marks(prices, pending, successors)
    prices[pending] = np.nan

    provisional = np.asarray(pending.any(axis=1))
    provisional[-1:] |= short[-1:]  # the missing closes of the newest day may yet come
    return CleanPrices(
        market=market,
        dates=dates,
        tickers=labels.tickers,
        prices=prices,
        marks=marks,
        suspect=suspect,
        pending=pending,
        repeated=np.ascontiguousarray(repeated),
        on_holiday=np.ascontiguousarray(on_holiday),
        successors=successors,
        member=np.ascontiguousarray(member),
        short=short,
        provisional=provisional,
        findings=findings,
    )


def _trading_days(
    market: Market, closes: pd.DataFrame, *, first: pd.Timestamp | None, last: pd.Timestamp | None
) -> tuple[pd.DatetimeIndex, list[Finding]]:
    """The calendar's days or, for a market without one, the days that bring new closes."""
    if market.calendar:
        first, last = first or closes.index[0], last or closes.index[-1]
        dates = market.trading_days(first, last)
        findings = check_calendar(market, closes) + calendar_ending(market, last)
    else:
        dates, findings = shown_trading_days(closes), []

    counts = closes.loc[closes.index.difference(dates)].count(axis=1)
    counts = counts[counts > 0]
    for date, count in zip(counts.index, counts, strict=True):
        seen = f"{count} prices on a day when {market.calendar or 'the market'} was shut"
        findings.append(Finding(market.name, "holiday", seen=seen, done="left out", date=date))
    return dates, findings


def _drop_runs(
    prices: Floats, cells: Flags, labels: _Labels, *, kind: str, seen: str
) -> list[Finding]:
    """Leave out these cells, with one finding for each unbroken run of them in a column."""
    findings = []
    for column in np.flatnonzero(cells.any(axis=0)).tolist():
        edges = np.flatnonzero(np.diff(cells[:, column], prepend=False, append=False))
        for start, stop in edges.reshape(-1, 2).tolist():
            prices[start:stop, column] = np.nan
            until = f"{seen}, to {labels.dates[stop - 1]:%Y-%m-%d}"
            finding = labels.of_close(start, column, kind=kind, seen=until, done="left out")
            findings.append(finding._replace(size=stop - start))
    return findings


def _drop_filled_days(
    prices: Floats, ratios: Floats, *, vouched: Flags, labels: _Labels
) -> list[Finding]:
    """Leave out the days that the vendor filled in with the closes of the day before."""
    compared, unchanged = sample_counts(ratios), (ratios == 1).sum(axis=1)
    is_filled = (compared >= FEWEST_FOR_CONSENSUS) & (unchanged >= FILLED_SHARE * compared)
    findings = []
    for row in np.flatnonzero(is_filled).tolist():
        prices[row, ~vouched[row]] = np.nan
        seen = "nearly every close repeats the one before"
        findings.append(labels.of_day(row, kind="filled_day", seen=seen, done="left out"))
    return findings


def _stale(repeated: Flags, priced: Flags) -> Flags:
    """Repeats from the fourth on. The first three stay: nobody knew yet that they were stale."""
    stale = np.zeros_like(priced)
    for column in np.flatnonzero(repeated.sum(axis=0) >= STALE_REPEATS):
        rows = np.flatnonzero(priced[:, column])
        changed_lately = marked_lately(~repeated[rows, column], STALE_REPEATS - 1)
        stale[rows, column] = ~changed_lately
    return stale


def _drop_own_holidays(prices: Floats, on_holiday: Flags, labels: _Labels) -> list[Finding]:
    """Blank these cells while jumps are judged. Afterwards they get the last clean close."""
    rows = np.flatnonzero(on_holiday.any(axis=1)).tolist()
    if not rows:
        return []
    prices[on_holiday] = np.nan
    seen = f"some stocks had no close together on {len(rows)} days, as on their holidays"
    done = "their last closes stand on those days"
    return [labels.of_day(rows[-1], kind="own_holidays", seen=seen, done=done)]


def _short_days(arrived: Flags, member: Flags, labels: _Labels) -> tuple[Flags, list[Finding]]:
    """(days,): whether too few of the members that were priced lately have a close."""
    came = (arrived & member).sum(axis=1)
    expected = (marked_lately(arrived, _EXPECTED_FOR_DAYS) & member).sum(axis=1)
    short = came < COMPLETE_SHARE * expected
    done = "forecasts from this day are marked partial"
    findings = []
    for row in np.flatnonzero(short).tolist():
        seen = f"{came[row]} of {expected[row]} expected closes"
        findings.append(labels.of_day(row, kind="short_day", seen=seen, done=done))
    return short, findings


def _mend_jumps(
    prices: Floats, received: MarketPrices, *, vouched: Flags, labels: _Labels
) -> tuple[Flags, Flags, list[Finding]]:
    """Carry out each verdict. Gives the cells that were suspect, and those still pending."""
    suspect, pending = np.zeros(prices.shape, bool), np.zeros(prices.shape, bool)
    findings = []
    by_stock = evidence_by_stock(received, labels.dates, prices=prices, vouched=vouched)
    for column, evidence in enumerate(by_stock):
        for verdict in judge_jumps(np.log(prices[:, column]), evidence):
            day = verdict.day
            suspect[day : verdict.decided, column] = True
            if verdict.kind == "pending":
                pending[day:, column] = True
            else:
                prices[day : day + verdict.dropped, column] = np.nan
            prices[day:, column] *= np.exp(-verdict.shift)
            findings.append(_jump_finding(verdict, column, labels))
    return suspect, pending, findings


def _jump_finding(verdict: JudgedJump, column: int, labels: _Labels) -> Finding:
    seen = f"the price moved by a factor of {np.exp(verdict.size):.4g}, net of the market"
    rescaled = f"prices from this day on multiplied by {np.exp(-verdict.shift):.4g}"
    done = {
        "unit_change": rescaled,
        "split": rescaled,
        "level_break": f"left out, and {rescaled}",
        "spike": f"left out for {verdict.dropped} trading day(s), until the price came back",
        "real_move": f"kept as a real return; hidden from the models for {VERDICT_DAYS} days",
        "pending": f"hidden from the models until {VERDICT_DAYS} more days show what it was",
    }[verdict.kind]
    removed = verdict.size if verdict.dropped else verdict.shift
    finding = labels.of_close(verdict.day, column, kind=verdict.kind, seen=seen, done=done)
    return finding._replace(move=removed or None, size=verdict.size)


def _marks(
    prices: Floats, pending: Flags, successors: dict[int, tuple[int, int]]
) -> tuple[Floats, Flags]:
    """`prices` and `pending`, with each renamed stock carried on by its successor."""
    if not (successors or pending.any()):
        return prices, pending  # nothing differs, so no copy is needed
    marks, pending = prices.copy(), pending.copy()
    # The latest renaming comes first, so that a stock that was renamed twice is followed through.
    for column in sorted(successors, key=successors.__getitem__, reverse=True):
        row, successor = successors[column]
        scale = marks[row, column] / marks[row, successor]
        marks[row:, column] = marks[row:, successor] * scale
        pending[row + 1 :, column] = pending[row + 1 :, successor]
    return marks, pending
