"""A table with dated rows, and the steps that every shape of prices shares."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from drnflow.data.readers import evidence, names
from drnflow.data.readers.dates import Days
from drnflow.data.readers.hints import Hints
from drnflow.data.readers.names import listed
from drnflow.data.readers.numbers import Prices, parse_prices
from drnflow.data.readers.quotes import Owners, Quotes
from drnflow.data.readers.table import Table, check_extent
from drnflow.errors import InputError


@dataclass
class Layout:
    """A table with its rows' dates. In `titles`, the column of dates has no name."""

    table: Table
    days: Days
    titles: list[str]
    columns: list[int]  # all but the dates
    hints: Hints

    def refusal(self, problem: str, role: str, likeliest: int | None) -> InputError:
        return self.table.error(
            f"{problem}. {self.hints.advice(role, self.table.names, likeliest)}"
        )

    def quotes(self, labels: list[str], owners: Owners, prices: Prices) -> Quotes:
        table = self.table
        tickers = _spelled(table, labels, owners, self.days)
        if np.isnan(prices).all():
            table.set_aside("what has no prices", tickers)
        return Quotes(table.origin, table.body.index, self.days, tickers, owners, prices)

    def check_extent(self, tickers: int) -> None:
        check_extent(self.table.origin, len(pd.unique(self.days.view(np.int64))), tickers)


def ranked_closes(columns: list[int], titles: list[str] | dict[int, str]) -> list[int]:
    ranks = {at: names.rank(titles[at], names.CLOSES) for at in columns}
    return [at for _, at in sorted((rank, at) for at, rank in ranks.items() if rank is not None)]


def likeliest_close(layout: Layout, columns: list[int]) -> int | None:
    """A column that is not known or seen to be something else, and best has the looks of one."""
    others = names.OTHER_FIELDS + names.TICKERS
    alone = len(columns) == 1
    columns = [at for at in columns if not names.is_one_of(layout.titles[at], others)]
    values = evidence.probe(layout.table, columns)
    unfit = evidence.not_prices(values, [layout.titles[at] for at in columns], layout.days)
    filled = alone | ~np.isnan(values).all(axis=0)
    if not (fit := [at for at in np.flatnonzero(filled).tolist() if at not in unfit]):
        return None
    if len(tied := [fit[at] for at in evidence.tied_columns(values[:, fit])]) > 1:
        return columns[tied[evidence.close_among(values[:, tied], layout.days)]]
    return columns[max(fit, key=lambda at: (values[:, at] % 1 > 0).any())]


def first_with_prices(
    layout: Layout, choices: list[list[int]], owners: Owners, labels: list[str]
) -> tuple[Prices, Owners]:
    """Each stock's prices from the first of its `choices` that has any, and which column it was."""
    table, decimal = layout.table, layout.hints.decimal
    columns = np.array([own[0] for own in choices])
    prices = parse_prices(table, columns.tolist(), decimal)
    taken = first = np.broadcast_to(columns, len(labels))
    for step in range(1, max(map(len, choices))):
        priced = np.broadcast_to(owners, prices.shape)[~np.isnan(prices)]
        if not (lacking := np.bincount(priced, minlength=len(labels)) == 0).any():
            break
        columns = np.array([own[min(step, len(own) - 1)] for own in choices])
        prices = np.where(lacking[owners], parse_prices(table, columns.tolist(), decimal), prices)
        taken = np.where(lacking, columns, taken)
    if others := [labels[at] for at in np.flatnonzero(taken != first)]:
        table.notes.append(f"took the next best close for {listed(others)}, which lack the best")
    return prices, taken


def _spelled(table: Table, labels: list[str], owners: Owners, days: Days) -> list[str]:
    """The labels as tickers. Mixed case stays where it tells two shares apart: BCPC, BCpC."""
    tickers = [names.ticker_of(label) for label in labels]
    if tickers == labels:
        return tickers
    table.notes.append("wrote the tickers in capitals, without stray spaces")
    position = {label: at for at, label in enumerate(labels)}
    for at, label in enumerate(labels):
        twin = position.get(tickers[at], at)
        if twin != at and label.upper() == tickers[at] and not label.islower():
            own, theirs = (
                (days[owners[:, 0] == each] for each in (at, twin))
                if len(owners) > 1
                else (days, days)
            )
            if np.isin(own, theirs).any():
                tickers[at] = label
    return tickers
