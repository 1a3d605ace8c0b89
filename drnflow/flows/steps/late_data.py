"""The rules for late or doubtful data: when a daily run waits, and when it gives up.

An issued forecast is never rewritten, so each target's last finished day is judged first:

1. `_is_out_of_date`: the target's own prices have stopped. The run fails, after doing all else.
2. `_is_late`: a market has not delivered that day's closes. The day waits.
3. `_newly_unpriced`: a stock that a portfolio holds lacks its close. The day waits.

Only that day waits. Once another has finished, it is issued, and marked partial if it is short of
closes (`History.partial`). A day on which most stocks have no return is never an origin.

To add a rule, write such a function, and have `_find_wait` return a `Wait` with its `reason` in
words. That keeps the day out of the plan, and makes the scheduled flow try again. An `overdue` one
fails the run instead. The table of rules is in docs/reference/daily.md, and their tests in
tests/flows/test_forecast.py.

`target.clean` has the closes after cleaning, and their flags. Its last row is an earlier day's if
no closes have come. Cleaning has already emptied a day on which nearly all closes are repeats, so
rule 2 holds for that.
"""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from drnflow.data.market_prices import MarketPrices
from drnflow.data.markets import LONGEST_GAP, Market
from drnflow.data.splicing import SeamJump, unexplained_jumps
from drnflow.errors import DrnflowError, option
from drnflow.features.diagnostics import absences
from drnflow.flows.steps.build_history import Prepared, Target
from drnflow.flows.steps.plan import waiting_days
from drnflow.risk.portfolio import Portfolio
from drnflow.risk.valuation import value
from drnflow.store.manifest import Wait

_MOST_JUMPS_NAMED = 20

LONGEST_DELAY = 2  # trading days that a target's closes may lag before they are out of date


def find_waits(prepared: Prepared, portfolios: Sequence[Portfolio]) -> list[Wait]:
    """One for each target whose last finished day cannot be forecast from yet."""
    waits = (_find_wait(prepared, target, portfolios) for target in prepared.targets.values())
    return [wait for wait in waits if wait]


def _find_wait(prepared: Prepared, target: Target, portfolios: Sequence[Portfolio]) -> Wait | None:
    name, day = target.market.name, target.last_trading_day(prepared.finished)
    if _is_out_of_date(prepared, target, day):
        since = target.last_usable_day.date()
        return Wait(target=name, day=day.date(), markets=[name], overdue=True, since=since)

    late = [market.name for market in prepared.markets if _is_late(prepared, market, target, day)]
    tickers = [] if name in late else _newly_unpriced(prepared, target, portfolios)
    if tickers:
        late.append(name)
    if late:
        return Wait(target=name, day=day.date(), markets=late, overdue=False, tickers=tickers)
    return None


def _is_out_of_date(prepared: Prepared, target: Target, day: pd.Timestamp) -> bool:
    # Past a calendar's end, days without prices may yet turn out to be a week of holidays.
    calendar_end = target.market.calendar_end()
    allowed = LONGEST_GAP if calendar_end and day > calendar_end else LONGEST_DELAY
    if len(_days_owed(prepared, target.market, day)) > allowed:
        return True
    # Closes that keep coming, but never on two days running, give no forecast either.
    priced_since = target.settled.priced & (target.settled.dates > target.last_usable_day)
    return bool(priced_since.sum() > LONGEST_DELAY)


def _is_late(prepared: Prepared, market: Market, target: Target, day: pd.Timestamp) -> bool:
    """Whether its closes of `day` are missing, or fewer than cleaning's `COMPLETE_SHARE`."""
    owed = _days_owed(prepared, market, day)
    if market.name != target.market.name:
        was_shut = market.trading_days(day, day).empty
        is_away = len(owed) > 1  # it missed the day before too, so it is not expected tonight
        if was_shut or is_away:
            return False
    settled = prepared.settled[market.name]
    return len(owed) > 0 or day in settled.dates[settled.short]


def _newly_unpriced(
    prepared: Prepared, target: Target, portfolios: Sequence[Portfolio]
) -> list[str]:
    """Members that a portfolio holds, with a close the day before and none on the newest day."""
    history = target.history
    in_portfolios: set[str] = set()
    for portfolio in portfolios:
        if target.market.name not in portfolio.markets:
            continue
        universe = prepared.universes.of_portfolio(portfolio)
        if portfolio.begins(universe.listings) <= history.dates[-1]:
            newest_row = universe.dates.get_indexer(history.dates[-1:])
            in_portfolios.update(value(portfolio, universe, newest_row).nonzero_weights().index)
    is_unpriced = history.listed[-2] & ~history.listed[-1] & target.settled.member[-1]
    unpriced = {history.tickers[column] for column in np.flatnonzero(is_unpriced)}
    return sorted(in_portfolios & unpriced)


def _days_owed(prepared: Prepared, market: Market, day: pd.Timestamp) -> pd.DatetimeIndex:
    """The trading days up to `day` since the market last had enough closes."""
    settled = prepared.settled[market.name]
    last_priced = settled.dates[settled.priced & (settled.dates <= day)][-1]
    return market.trading_days(last_priced, day)[1:]


def out_of_date_error(waits: Sequence[Wait]) -> DrnflowError:
    message = " ".join(map(str, waits))
    if last_usable_days := [wait.since for wait in waits if wait.since]:
        replay = option("as_of", min(last_usable_days))
        message += f" Bring them up to date, or to forecast from the past, give {replay}."
    return DrnflowError(message)


def absence_notices(prepared: Prepared, since: pd.Timestamp) -> list[str]:
    """What a daily run says of markets that are away, or have been at any time `since`."""
    notices = []
    for market in prepared.markets:
        name = market.name
        effect = "No forecast of it is issued for those days."
        if set(prepared.targets) - {name}:
            effect = "Forecasts of other markets go on without it, and are marked partial."
        owed = _days_owed(prepared, market, prepared.finished)
        gaps = [(first, last) for first, last in absences(prepared.settled[name]) if last >= since]
        if len(owed) > 1:
            notices.append(f"{name} has had no usable prices since {owed[0]:%Y-%m-%d}. {effect}")
        elif gaps:
            days = " and ".join(f"from {first:%Y-%m-%d} to {last:%Y-%m-%d}" for first, last in gaps)
            notices.append(f"{name} had no usable prices {days}. {effect}")
    return notices


def thin_day_notices(prepared: Prepared, waits: Sequence[Wait], since: pd.Timestamp) -> list[str]:
    """For each target, the days `since` that are past waiting, and have too few returns."""
    notices = []
    for name, target in prepared.targets.items():
        waiting = waiting_days(waits, name)
        dates = target.history.dates
        thin = dates[~target.history.usable & (dates >= since) & ~dates.isin(waiting)]
        if len(thin):
            days = " and ".join(thin.strftime("%Y-%m-%d"))
            if len(thin) > 2:
                days = f"{len(thin)} days, up to {thin[-1]:%Y-%m-%d}"
            notices.append(
                f"{name} has no forecast from {days}: too few stocks have a close both on the day "
                "and the day before. Closes that are supplied later are caught up."
            )
    return notices


def split_question(
    markets: Sequence[MarketPrices], target: str, last_day: pd.Timestamp
) -> Wait | None:
    """The wait, if a jump between two deliveries may be a split. It holds up every target."""
    in_doubt = [
        (received.market.name, jump)
        for received in markets
        for jump in unexplained_jumps(received, last_day)
        if jump.may_be_a_split
    ]
    if not in_doubt:
        return None
    named = [f"in {market}, {jump}" for market, jump in in_doubt[:_MOST_JUMPS_NAMED]]
    if unnamed := len(in_doubt) - len(named):
        named.append(f"and {unnamed} more")
    earliest = min(jump.day_before for _, jump in in_doubt)
    reason = (
        "Forecasts are waiting, as a jump between two deliveries may be a split: "
        f"{'; '.join(named)}. Give prices from one download that go back to {earliest:%Y-%m-%d} "
        f"or before. {_correction_advice(*in_doubt[0])}"
    )
    return Wait(
        target=target,
        day=min(jump.day for _, jump in in_doubt).date(),
        markets=sorted({market for market, _ in in_doubt}),
        overdue=True,
        tickers=sorted({jump.ticker for _, jump in in_doubt}),
        reason=reason,
    )


def seam_notices(
    markets: Sequence[MarketPrices], done: pd.Timestamp | None, last_day: pd.Timestamp
) -> list[str]:
    """What a run says of the smaller jumps between deliveries, on the days after `done`."""
    return [
        f"{jump}, between two deliveries. That is counted as real. If it was a small split or a "
        f"large dividend, give prices that go back to {jump.day_before:%Y-%m-%d}."
        for received in markets
        for jump in unexplained_jumps(received, last_day)
        if not jump.may_be_a_split and (done is None or jump.day > done)
    ]


def _correction_advice(market: str, jump: SeamJump) -> str:
    row = f"{market},{jump.ticker},{jump.day:%Y-%m-%d}"
    return (
        f"Or give {option('corrections', 'PATH')}, a file headed market,ticker,date,verdict, with "
        f"the row {row},real if the move was real. For a split, put its new shares for old ones, "
        "such as 3:1, in place of real."
    )
