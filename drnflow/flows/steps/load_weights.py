"""The user's portfolios: their weights, and the target that each is invested in."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from drnflow.catalogue import EQUAL
from drnflow.data.market_prices import MarketPrices
from drnflow.data.readers.weights import read_weights
from drnflow.distributions import Floats
from drnflow.errors import InputError
from drnflow.features.history import History
from drnflow.fingerprints import digest
from drnflow.flows.steps.resolve_settings import Request
from drnflow.progress import notify
from drnflow.setting_types import checked_name
from drnflow.settings import Settings
from drnflow.store.folder import RunFolder
from drnflow.store.inputs import stored_input


@dataclass(frozen=True)
class Book:
    """`weights` has the columns ticker, weight and date. A date's rows hold until the next date."""

    name: str
    target: str
    weights: pd.DataFrame

    @property
    def revision(self) -> str:
        return digest(pd.util.hash_pandas_object(self.weights, index=False).to_numpy())

    @property
    def begins(self) -> pd.Timestamp:
        return self.weights["date"].fillna(pd.Timestamp.min).min()

    def on(self, dates: pd.DatetimeIndex, tickers: Sequence[str]) -> Floats:
        """(dates, tickers), and zero before the book begins."""
        rows, changes = pd.factorize(self.weights["date"].fillna(pd.Timestamp.min), sort=True)
        table = np.zeros((len(changes) + 1, len(tickers)))
        columns = pd.Index(tickers).get_indexer(pd.Index(self.weights["ticker"]))
        np.add.at(table, (rows + 1, columns), self.weights["weight"].to_numpy())
        return table[changes.searchsorted(dates, side="right")]

    def unlisted(self, history: History, row: int) -> list[str]:
        """The tickers that it holds on a day, and that have no forecast for want of a close."""
        held = self.on(history.dates[[row]], history.tickers)[0] != 0
        return [history.tickers[at] for at in np.flatnonzero(held & ~history.listed[row])]


def load_books(
    request: Request, settings: Settings, kept: Sequence[str], markets: Sequence[MarketPrices]
) -> list[Book]:
    """The portfolios given now, and those `kept` by the folder that came as DataFrames."""
    given = settings.portfolio | dict(request.portfolios)
    stored = {name: stored_input(RunFolder(settings.out), "weights", name) for name in kept}
    weights = {name: rows for name, rows in stored.items() if rows is not None}
    weights |= {name: _read(name, source, settings) for name, source in given.items()}
    return [
        Book(name, _target_of(name, rows, settings, markets), rows)
        for name, rows in weights.items()
    ]


def _read(name: str, source: Path | pd.DataFrame, settings: Settings) -> pd.DataFrame:
    if checked_name(name) == EQUAL:
        raise InputError(f"The portfolio '{EQUAL}' is built in. Give yours another name.")
    weights = read_weights(
        source, date_order=settings.date_order, decimal=settings.decimal, encoding=settings.encoding
    )
    for note in weights.attrs.pop("notes", ()):
        notify(f"portfolio {name}: {note}")
    return weights.astype({"date": "datetime64[ns]"})


def _target_of(
    name: str, weights: pd.DataFrame, settings: Settings, markets: Sequence[MarketPrices]
) -> str:
    held = set(weights["ticker"])
    absent = {each.market.name: sorted(held - set(each.closes.columns)) for each in markets}
    target = min(settings.targets, key=lambda market: len(absent[market]))
    if not absent[target]:
        return target
    elsewhere = [market for market, tickers in absent.items() if not tickers]
    raise InputError(
        f"The portfolio {name} has weights on tickers that {target} has no prices for: "
        f"{', '.join(absent[target][:10])}{' and more' if absent[target][10:] else ''}. "
        + (
            f"They are all in {elsewhere[0]}: add it to --target."
            if elsewhere
            else "A portfolio's stocks are those of one target. Spell them as its prices do, "
            "or take their rows out."
        )
    )
