"""What the holder of a portfolio has to be told about its figures and the closes of its stocks."""

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd

from drnflow.data.cleaning.jumps import CHANGING_VERDICTS
from drnflow.errors import listed, option
from drnflow.risk.listings import scale_of
from drnflow.risk.portfolio import Portfolio
from drnflow.risk.universe import Universe, Universes
from drnflow.risk.valuation import LEAST_CAPITAL, Valuation, value

_MOST_NAMED, _MOST_IN_FULL = 10, 5
_RECENT_SPLIT = pd.Timedelta(days=92)


def holding_notices(
    portfolios: Sequence[Portfolio],
    universes: Universes,
    since: pd.Timestamp | None,
    origin: pd.Timestamp | None = None,
) -> list[str]:
    """Every notice about these portfolios on the last day. Moves in doubt come first.

    Changes by cleaning are those that were decided on `since` or later. `origin` is the day of
    the figures, if that is not the last.
    """
    in_doubt, others = [], []
    for portfolio in portfolios:
        universe = universes.of_portfolio(portfolio)
        last_day, latest = universe.dates[-1], portfolio.rows["date"].max()
        if latest > last_day:
            others.append(
                f"The holdings of {portfolio.name} that are dated {latest:%Y-%m-%d} are not in "
                f"use: the last close is of {last_day:%Y-%m-%d}."
            )
        if portfolio.begins(universe.listings) <= last_day:
            in_doubt += pending_moves(portfolio, universe)
            others += missing_closes(portfolio, universe)
            others += _stock_changes(portfolio, universe, since)
            others += _rate_changes(portfolio.name, universe, since)
            day = origin or last_day
            valuation = _value_at(portfolio, universe, universe.row_of(day))
            others += basis_notices(portfolio, valuation, day)
            others += _recent_splits(portfolio, universe)
    return in_doubt + others


def basis_notices(portfolio: Portfolio, valuation: Valuation, day: pd.Timestamp) -> Iterator[str]:
    """What its figures leave out, and what they are shares of if that is not its worth."""
    name, share = portfolio.name, valuation.left_out[-1]
    if share != 0:
        codes = list(portfolio.as_of(day).rows["left_out"].dropna().unique())
        size = "an unknown share" if np.isnan(share) else f"{share:.1%}"
        yield f"The figures of {name} leave out {listed(codes)}: {size} of its gross exposure."
    worth, capital = valuation.worth[-1], valuation.capital[-1]
    if capital > 0 and worth != capital:
        geared = f", so it is geared {capital / worth:,.0f} times" if worth > capital / 1e6 else ""
        yield (
            f"{name} is worth {worth:,.0f}, under {LEAST_CAPITAL:.0%} of its gross exposure"
            f"{geared}. Its returns and weights are shares of that exposure, {capital:,.0f}, and "
            "not of its worth."
        )


def unit_notices(portfolio: Portfolio) -> Iterator[str]:
    """Which of its shares have closes in hundredths, such as pence."""
    if portfolio.unit != "shares":
        return
    stocks = portfolio.rows.dropna(subset=["ticker", "currency"])
    for code, rows in stocks.groupby("currency"):
        if scale_of(str(code)) != 1:
            tickers = listed(list(rows["ticker"].unique()))
            yield f"{portfolio.name}: the closes of {tickers} are in {code}, and are divided by 100"


def pending_moves(portfolio: Portfolio, universe: Universe) -> list[str]:
    """The jumps that wait for a verdict, of the stocks that were held just before."""
    notices = []
    for column in np.flatnonzero(universe.pending[-1]).tolist():
        day = int(universe.pending[:, column].argmax())
        if _value_at(portfolio, universe, day - 1).weights[0, column]:
            before, after = universe.marks(np.array([day - 1, day]), np.array(column))
            notices.append(
                f"{universe.tickers[column]}, which {portfolio.name} holds, moved "
                f"{after / before - 1:+.1%} on {universe.dates[day]:%Y-%m-%d}. That is counted as "
                "filed, and is provisional until later closes show whether it was real."
            )
    return notices


def missing_closes(portfolio: Portfolio, universe: Universe) -> list[str]:
    """The holdings that have no close on the last day, though their market was open."""
    name, row = portfolio.name, len(universe.dates) - 1
    valuation = _value_at(portfolio, universe, row)
    last = universe.last_close[row]
    lacking = np.flatnonzero((valuation.weights[0] != 0) & (last < row) & ~universe.shut[row])
    names = [
        f"{universe.tickers[at]} since {universe.dates[last[at]]:%Y-%m-%d}"
        for at in lacking.tolist()
    ]
    notices = []
    if names:
        more = f", and {len(names) - _MOST_NAMED} more" if names[_MOST_NAMED:] else ""
        notices.append(
            f"{name} holds what has had no close: {', '.join(names[:_MOST_NAMED])}{more}. Each "
            "keeps its last value and its risk, and its move is counted when it next trades."
        )
    if share := valuation.unforecast[0]:
        notices.append(f"{share:.1%} of {name} has had no close yet, and is left out.")
    return notices


def _stock_changes(
    portfolio: Portfolio, universe: Universe, since: pd.Timestamp | None
) -> list[str]:
    """What cleaning changed in the stocks held: the newest in full, others by name."""
    tickers = portfolio.tickers
    begins = portfolio.begins(universe.listings)
    changes = []
    findings = [finding for clean in universe.cleans for finding in clean.findings]
    for finding in findings:
        if finding.kind in CHANGING_VERDICTS and finding.ticker in tickers and finding.date:
            row = int(universe.dates.searchsorted(finding.date))
            column = universe.tickers.get_loc(finding.ticker)
            days_in_doubt = int(universe.suspect[row:, column].argmin())
            decided = universe.dates[row + days_in_doubt]
            is_new = finding.date > begins and (since is None or decided >= since)
            if is_new and _value_at(portfolio, universe, row - 1).weights[0, column]:
                changes.append((finding.date, finding))
    changes.sort(key=lambda change: change[0], reverse=True)
    notices = [
        f"Cleaning changed {jump.ticker}, which {portfolio.name} holds, on {date:%Y-%m-%d}: "
        f"{jump.seen}, taken for a {jump.kind.replace('_', ' ')} ({jump.done}). If the move was "
        f"real, say so with {option('corrections', 'PATH')}."
        for date, jump in changes[:_MOST_IN_FULL]
    ]
    if others := sorted({str(jump.ticker) for _, jump in changes[_MOST_IN_FULL:]}):
        notices.append(
            f"Cleaning made earlier changes to {', '.join(others)}, which {portfolio.name} holds. "
            "The quality table lists them."
        )
    return notices


def _rate_changes(name: str, universe: Universe, since: pd.Timestamp | None) -> list[str]:
    """What cleaning changed in the exchange rates, on `since` or later."""
    findings = dict.fromkeys(each for rate in universe.rates.values() for each in rate.findings)
    return [
        f"Cleaning took the jump in {jump.ticker}, which converts {name}, on {jump.date:%Y-%m-%d} "
        f"for a {jump.kind.replace('_', ' ')} ({jump.done}). Check that day in {option('fx')}."
        for jump in findings
        if jump.kind in CHANGING_VERDICTS and jump.date and (since is None or jump.date >= since)
    ][-_MOST_IN_FULL:]


def _recent_splits(portfolio: Portfolio, universe: Universe) -> Iterator[str]:
    """Undated shares count as today's, though the file may be older than a split."""
    if portfolio.unit != "shares" or portfolio.rows["date"].notna().any():
        return
    later_splits = universe.share_prices(portfolio.tickers).later_splits
    recent = later_splits.loc[universe.dates[-1] - _RECENT_SPLIT :]
    has_split = ((recent - 1).abs() > 1e-3).any()
    split = list(recent.columns[has_split])
    if split:
        yield (
            f"{portfolio.name}: {listed(split)} may have split since the shares were counted. If "
            "so, give their number after the split."
        )


def _value_at(portfolio: Portfolio, universe: Universe, row: int) -> Valuation:
    return value(portfolio, universe, np.array([row]))
