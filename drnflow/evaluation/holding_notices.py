"""What the holder of a portfolio has to be told about the closes of its stocks."""

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd

from drnflow.data.readers.names import listed
from drnflow.errors import option
from drnflow.risk.named_portfolio import NamedPortfolio
from drnflow.risk.portfolio import Portfolio
from drnflow.risk.universe import Universe, Universes

_CHANGES = ("split", "unit_change", "level_break", "spike")
_MOST_NAMED = 10


def holding_notices(
    portfolios: Sequence[NamedPortfolio], universes: Universes, since: pd.Timestamp | None
) -> list[str]:
    """Moves in doubt come first. Changes by cleaning are those decided on `since` or later."""
    first, others = [], []
    for held in portfolios:
        universe = universes.of(held.markets, held.currency)
        row, latest = len(universe.dates) - 1, held.frame["date"].max()
        if latest > universe.dates[row]:
            others.append(
                f"The holdings of {held.name} that are dated {latest:%Y-%m-%d} are not in use: the "
                f"last close is of {universe.dates[row]:%Y-%m-%d}."
            )
        if held.begins <= universe.dates[row]:
            first += pending_moves(held.name, held.portfolio, universe)
            others += missing_closes(held.name, held.portfolio, universe)
            others += _changes(held, universe, since)
    return first + others


def pending_moves(name: str, held: Portfolio, universe: Universe) -> list[str]:
    """The jumps that wait for a verdict, of the stocks that were held just before."""
    notices = []
    for column in np.flatnonzero(universe.pending[-1]):
        day = universe.pending[:, column].argmax()
        if universe.weigh(held, np.array([day - 1])).weights[:, column].any():
            before, after = universe.marks(np.array([day - 1, day]), column)
            notices.append(
                f"{universe.tickers[column]}, which {name} holds, moved "
                f"{after / before - 1:+.1%} on {universe.dates[day]:%Y-%m-%d}. That is counted as "
                "filed, and is provisional until later closes show whether it was real."
            )
    return notices


def missing_closes(name: str, held: Portfolio, universe: Universe) -> list[str]:
    """The holdings that have no close on the last day, though their market was open."""
    row = len(universe.dates) - 1
    weights, last = universe.weigh(held, np.array([row])), universe.last_close[row]
    lacking = np.flatnonzero((weights.weights[0] != 0) & (last < row) & ~universe.shut[row])
    names = [f"{universe.tickers[at]} since {universe.dates[last[at]]:%Y-%m-%d}" for at in lacking]
    notices = []
    if names:
        notices.append(
            f"{name} holds what has had no close: {listed(names, _MOST_NAMED)}. Each keeps "
            "its last value and its risk, and its move is counted when it next trades."
        )
    if share := weights.unforecast[0]:
        notices.append(f"{share:.1%} of {name} has had no close yet, and is left out.")
    return notices


def _changes(held: NamedPortfolio, universe: Universe, since: pd.Timestamp | None) -> Iterator[str]:
    tickers = held.portfolio.tickers
    for clean in universe.cleans:
        for finding in clean.findings:
            if finding.kind not in _CHANGES or finding.ticker not in tickers:
                continue
            row = universe.dates.get_loc(finding.date)
            column = universe.tickers.get_loc(finding.ticker)
            decided = universe.dates[row + universe.suspect[row:, column].argmin()]
            weights = universe.weigh(held.portfolio, np.array([row - 1])).weights
            if (
                finding.date > held.begins
                and weights[0, column]
                and not (since and decided <= since)
            ):
                yield (
                    f"Cleaning changed {finding.ticker}, which {held.name} holds, on "
                    f"{finding.date:%Y-%m-%d}: {finding.seen}, taken for a "
                    f"{finding.kind.replace('_', ' ')} ({finding.done}). If the move was real, say "
                    f"so with {option('corrections', 'PATH')}."
                )
