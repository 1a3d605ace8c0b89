"""Bring the price store up to date for one market, and hand over its closes."""

from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path

import pandas as pd

from drnflow.data.market_prices import Finding, MarketPrices, MemberList
from drnflow.data.markets import Market
from drnflow.data.yahoo import price_store
from drnflow.data.yahoo.chart import Cutoff, Reply
from drnflow.data.yahoo.client import fetch_histories
from drnflow.data.yahoo.merging import updated_history
from drnflow.data.yahoo.price_store import StoredCloses, read_history, write_history
from drnflow.errors import DrnflowError, InputError, listed, option
from drnflow.files import locked
from drnflow.progress import notify, with_progress

# Runs with different starts share one download, unless they reach back further than this.
USUAL_START = pd.Timestamp("2000-01-01")
WARM_UP = pd.DateOffset(years=2)
# Cleaning judges a member's last closes by those that follow them.
AFTER_LEAVING = pd.Timedelta(days=7)

# A ticker is dormant once it has had no close for this long, in this many answers running.
DORMANT_AFTER = pd.Timedelta(days=14)
DORMANT_MISSES = 2
DORMANT_PAUSE = pd.Timedelta(days=7)  # between requests for a dormant ticker
MOST_DORMANT = 0.1  # of current members: more looks like an outage, so there is no pause

MOST_UNANSWERED = 0.1  # of the tickers: if more get no answer, the download fails
FEWEST_SERVED = 0.5  # of current members: if fewer have recent closes, it fails too


class YahooUnavailableError(DrnflowError):
    """The network, a rate limit or an outage stopped a download, so trying later may help."""


@dataclass
class _Ticker:
    """What a run needs of one ticker, and what the store has."""

    name: str
    needed_day: pd.Timestamp  # the last finished day, or a little after it left the market
    is_member: bool  # on the last finished day
    history: StoredCloses | None
    failure: str | None = None  # why this run got no answer
    came_empty: bool = False  # this run's answer had no recent close

    def reaches(self, day: pd.Timestamp) -> bool:
        return self.history is not None and self.history.reaches(day)

    def has_recent_close(self) -> bool:
        return self.reaches(self.needed_day - DORMANT_AFTER)

    def is_unanswered(self) -> bool:
        """Whether this run got no answer for it. For a dormant ticker, that is no loss."""
        return self.failure is not None and not self.is_dormant()

    def is_dormant(self) -> bool:
        return (
            self.history is not None
            and self.history.misses >= DORMANT_MISSES
            and not self.reaches(self.history.asked_through - DORMANT_AFTER)
        )

    def is_due(self, start: pd.Timestamp, last_day: pd.Timestamp, *, wake_members: bool) -> bool:
        """Whether to ask for it. With `wake_members`, a dormant member gets no pause."""
        if self.history is None:
            return True
        if self.is_dormant() and not (wake_members and self.is_member):
            return last_day - self.history.asked_through >= DORMANT_PAUSE
        return not self.reaches(self.needed_day) or start < self.history.covers_from


def download_market(
    market: Market, members: MemberList, store: Path, first: pd.Timestamp, now: pd.Timestamp
) -> MarketPrices:
    """The closes of every ticker that was a member since `first`.

    They go up to the last day that is finished at `now`, which is zone-aware. Yahoo is asked only
    for the tickers whose prices in the `store` are not current.
    """
    last_day = market.last_finished_day(now)
    start = min(USUAL_START, first - WARM_UP)
    tickers = _tickers_since(market, members, store, first=first, last_day=last_day)
    current = [ticker for ticker in tickers if ticker.is_member]
    dormant = sum(ticker.is_dormant() for ticker in current)
    wake_members = dormant > MOST_DORMANT * len(current)
    due = [
        ticker for ticker in tickers if ticker.is_due(start, last_day, wake_members=wake_members)
    ]
    # Closes stored without their currency are fetched again, but serve if that fails.
    unchecked = [ticker for ticker in tickers if ticker.history and ticker.history.currency is None]
    if asked := {ticker.name: ticker for ticker in (*due, *unchecked)}:
        _download(market, asked, store, start=start, now=now)
    _require_answers(market, due, count=len(tickers), store=store)
    _require_enough(market, current or tickers)
    _warn_of_missing(market, due)

    histories = {ticker.name: ticker.history for ticker in tickers if ticker.history}
    findings = [finding for ticker in tickers if (finding := _shortfall(market, ticker))]
    repairs = _repairs(market, histories)
    findings += [repair for repair in repairs if repair.date and first <= repair.date <= last_day]
    received = _market_prices(market, members, histories, last_day=last_day)
    return replace(received, findings=findings)


def stored_prices(
    market: Market, members: MemberList, store: Path, last_day: pd.Timestamp
) -> MarketPrices:
    """What the store has for the market up to `last_day`, without asking Yahoo."""
    found = {name: read_history(store, name) for name in members.spells["ticker"].unique()}
    histories = {name: history for name, history in found.items() if history}
    return _market_prices(market, members, histories, last_day=last_day)


def _market_prices(
    market: Market,
    members: MemberList,
    histories: dict[str, StoredCloses],
    *,
    last_day: pd.Timestamp,
) -> MarketPrices:
    return MarketPrices(
        market,
        price_store.closes_table(histories, last_day),
        source="Yahoo",
        splits=price_store.splits_table(histories, last_day),
        adjusted=True,
        members=members,
        currencies={
            name: history.currency for name, history in histories.items() if history.currency
        },
    )


def _tickers_since(
    market: Market, members: MemberList, store: Path, *, first: pd.Timestamp, last_day: pd.Timestamp
) -> list[_Ticker]:
    spells = members.spells[~(members.spells["left"] <= first)]
    if spells.empty:
        raise InputError(
            f"The member list of {market.name} ({members.version}) has nobody on or after "
            f"{first:%Y-%m-%d}. Check its dates, or choose an earlier {option('start')}.",
            advises=("start",),
        )
    # A comparison with NaT is false, so these negations keep the spells that are open at one end.
    is_current = ~(spells["joined"] > last_day) & ~(spells["left"] <= last_day)
    current = set(spells["ticker"][is_current])
    after_leaving = spells["left"] + AFTER_LEAVING
    needed_days = after_leaving.where(after_leaving < last_day, last_day)
    return [
        _Ticker(
            str(name), needed_day, is_member=name in current, history=read_history(store, str(name))
        )
        for name, needed_day in needed_days.groupby(spells["ticker"]).max().items()
    ]


def _download(
    market: Market, due: dict[str, _Ticker], store: Path, *, start: pd.Timestamp, now: pd.Timestamp
) -> None:
    """Ask for each of these tickers, and record what came on it and in the store."""
    last_day = market.last_finished_day(now)
    closing_time = market.closing_times(last_day, last_day).iloc[0]
    cutoff = Cutoff(last_day, closing_time, now)
    starts = {
        name: min(start, ticker.history.covers_from) if ticker.history else start
        for name, ticker in due.items()
    }
    with closing(fetch_histories(starts, cutoff)) as results:
        for name, result in with_progress(results, f"Downloading {market.name}", len(due)):
            ticker = due[name]
            if not isinstance(result, Reply):
                ticker.failure = result.reason
                continue
            days = result.closes.index
            ticker.came_empty = not (days >= ticker.needed_day - DORMANT_AFTER).any()
            # Locked for one ticker at a time, so a long download does not shut other runs out.
            with locked(store):
                ticker.history = updated_history(
                    read_history(store, name),
                    result,
                    market,
                    asked_from=starts[name],
                    asked_through=last_day,
                    missed=not (days >= ticker.needed_day).any(),
                )
                write_history(store, name, ticker.history)


def _require_answers(market: Market, due: list[_Ticker], *, count: int, store: Path) -> None:
    unanswered = [ticker for ticker in due if ticker.is_unanswered()]
    # A stock with no stored past is not expected to have a close, so its lack would go unnoticed.
    never_answered = any(ticker.history is None for ticker in unanswered)
    if never_answered or len(unanswered) > MOST_UNANSWERED * count:
        raise YahooUnavailableError(
            f"Yahoo did not answer for {len(unanswered)} of the {count} tickers of {market.name} "
            f"({unanswered[0].failure}): {listed([ticker.name for ticker in unanswered])}. Check "
            "the network, or wait out a rate limit, and run again: it resumes from what is stored "
            f"in {store}. If one ticker always fails, give a list without it in "
            f"{option('members', 'PATH', market.name)}. {_ways_out(market)}"
        )


def _warn_of_missing(market: Market, due: list[_Ticker]) -> None:
    """Name the members that this download leaves without their newest closes."""
    members = [ticker for ticker in due if ticker.is_member]
    unanswered = [ticker.name for ticker in members if ticker.is_unanswered()]
    if unanswered:
        notify(
            f"Yahoo did not answer for {len(unanswered)} of the members of {market.name}, which "
            f"lack their newest closes until the next run: {listed(unanswered)}."
        )
    if empty := [ticker.name for ticker in members if ticker.came_empty]:
        notify(
            f"Yahoo has no recent prices for {len(empty)} of the members of {market.name}, so "
            f"forecasts leave them out: {listed(empty)}."
        )


def _require_enough(market: Market, tickers: list[_Ticker]) -> None:
    unserved = [
        ticker.name for ticker in tickers if ticker.came_empty or not ticker.has_recent_close()
    ]
    served = len(tickers) - len(unserved)
    if served < FEWEST_SERVED * len(tickers):
        # Symbols that were served only days ago are not mistyped: Yahoo is at fault.
        lately = sum(ticker.has_recent_close() for ticker in tickers)
        error = YahooUnavailableError if lately >= FEWEST_SERVED * len(tickers) else DrnflowError
        raise error(
            f"Yahoo has recent prices for only {served} of the {len(tickers)} members of "
            f"{market.name}, and at least half are needed. It has none for "
            f"{', '.join(unserved[:5])}{' and more' if unserved[5:] else ''}. Check that they are "
            f"Yahoo's symbols, with the exchange's suffix (BP.L), or try later. {_ways_out(market)}"
        )


def _ways_out(market: Market) -> str:
    prices = option("prices", "PATH", market.name)
    return f"To work without Yahoo, give your own files with {prices}, or try `drnflow demo`."


def _repairs(market: Market, histories: dict[str, StoredCloses]) -> Iterator[Finding]:
    """What was mended in Yahoo's closes before they were stored."""
    for name, history in histories.items():
        for day, factor in (history.mended or {}).items():
            seen = "Yahoo applied a dividend in the wrong unit, by a factor of 100"
            done = f"earlier closes multiplied by {factor:.4g}"
            yield Finding(market.name, "dividend", seen, done, ticker=name, date=day)
        for day, step in history.currency_steps.items():
            seen = "its quote changed currency"
            done = "left out, and earlier closes put in the new one"
            yield Finding(
                market.name,
                "currency_change",
                seen,
                done,
                ticker=name,
                date=day,
                move=step,
                size=step,
            )


def _shortfall(market: Market, ticker: _Ticker) -> Finding | None:
    """How the ticker's closes fall short of what the run needs, if they do."""
    history, day = ticker.history, ticker.needed_day
    if history is None or ticker.failure:
        kind, seen = "download_failed", f"Yahoo did not answer ({ticker.failure})"
        done = "kept what was stored; the next run asks again"
    elif len(history.days) == 0:
        kind, seen = "no_prices", history.remark
        done = "left out, so the days when it was a member lack it"
    elif not ticker.has_recent_close():
        day = pd.Timestamp(history.days[-1])
        kind, seen = "prices_ended", f"no close after {day:%Y-%m-%d}: delisted, renamed or halted"
        done = "kept its past"
    elif history.remark:
        kind, seen, done = "short_reply", history.remark, "kept the stored closes"
    elif ticker.is_member and not history.reaches(day):
        kind, seen = "no_last_close", "Yahoo has no close for the last finished day"
        done = "left missing; the next run asks again"
    else:
        return None
    return Finding(market.name, kind, seen, done, ticker=ticker.name, date=day)
