"""What someone holds, as a value: dated weights, amounts of money, or numbers of shares."""

import difflib
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from drnflow.data.readers import read_holdings
from drnflow.data.readers.names import listed, skeleton
from drnflow.distributions import Floats
from drnflow.errors import InputError

UNITS = ("weight", "value", "shares")
# The settings that say how a file of holdings is read.
READING = ("weight_column", "value_column", "quantity_column", "date_order", "decimal", "encoding")
_LEAST_CAPITAL = 0.01  # of the gross exposure

Source: TypeAlias = "Portfolio | Mapping[str, float] | pd.Series | pd.DataFrame | Path | str"


@dataclass(frozen=True, eq=False)
class Portfolio:
    """`rows` has the columns ticker, date, and one of weight, value and shares.

    A date's rows are all that is held until the next date, and undated rows hold throughout.
    Beside money there may be the date's `cash`, its `currency`, and the `price` of a share.

    >>> Portfolio.of({"BP.L": 0.6, "VOD.L": -0.4}).unit
    'weight'
    """

    rows: pd.DataFrame
    notes: tuple[str, ...] = ()  # what was decided while reading it

    @classmethod
    def of(cls, source: Source, **reading: Any) -> "Portfolio":
        """From weights by ticker, or from a table or file, which `read_holdings` reads."""
        if isinstance(source, Portfolio):
            return source
        if isinstance(source, Mapping | pd.Series):
            weights = pd.to_numeric(pd.Series(source), errors="coerce").astype(float)
            if weights.empty or not np.isfinite(weights).all():
                raise InputError("Give each ticker a number as its weight, as in {'BP.L': 0.5}.")
            columns = {"ticker": weights.index.astype(str), "weight": weights.to_numpy()}
            return cls(pd.DataFrame(columns | {"date": np.datetime64("NaT", "ns")}))
        read = read_holdings(source, **reading)
        rows = read.rows.rename(columns={"amount": read.unit}).astype({"date": "datetime64[ns]"})
        if read.unit != "weight":
            rows["cash"] = read.cash.reindex(rows["date"]).to_numpy()
            rows["currency"] = read.currency
        return cls(rows.dropna(axis=1, how="all").assign(date=rows["date"]), tuple(read.notes))

    @property
    def unit(self) -> str:
        return next(unit for unit in UNITS if unit in self.rows)

    @property
    def begins(self) -> pd.Timestamp:
        return self._dates.min()

    @property
    def tickers(self) -> pd.Index:
        return pd.Index(self.rows["ticker"].unique())

    def among(self, tickers: pd.Index, name: str = "") -> "Portfolio":
        """With its tickers spelled as in `tickers`, which must have them all."""
        held = self.tickers
        if not len(others := held[tickers.get_indexer(held) < 0]):
            return self
        spellings = {skeleton(str(ticker)): ticker for ticker in tickers}
        found = {ticker: spellings.get(skeleton(ticker)) for ticker in others}
        if unknown := [name for name, match in found.items() if not match and name != "CASH"]:
            alike = difflib.get_close_matches(unknown[0], tickers.astype(str), 1, cutoff=0.5)
            raise InputError(
                f"The portfolio {name}".strip() + " holds tickers that have no prices: "
                f"{listed(unknown)}. Spell them as the prices do, such as "
                f"{(alike or tickers)[0]!r}, or add their closes to the prices. If you take "
                "their rows out instead, their risk is left out."
            )
        rows = self.rows.assign(ticker=self.rows["ticker"].map(lambda name: found.get(name, name)))
        is_cash = rows["ticker"].isna()
        cash = rows[self.unit].where(is_cash, 0).groupby(self._dates).transform("sum")
        rows["cash"] = rows.get("cash", 0) + cash
        # The row stays with no amount, since a date may have no other.
        rows.loc[is_cash, ["ticker", self.unit]] = [*rows["ticker"].dropna(), tickers[0]][0], 0
        return Portfolio(rows, self.notes)

    def amounts(self, dates: pd.DatetimeIndex, tickers: pd.Index) -> Floats:
        """(dates, tickers), in its unit. Before it begins, these are its first holdings."""
        change, changes = pd.factorize(self._dates, sort=True)
        table = np.zeros((len(changes), len(tickers)))
        columns = tickers.get_indexer(pd.Index(self.rows["ticker"]))
        np.add.at(table, (change, columns), self.rows[self.unit].to_numpy())
        return table[np.maximum(changes.searchsorted(dates, side="right") - 1, 0)]

    def capital(self, dates: pd.DatetimeIndex, values: Floats) -> Floats:
        """What the `values` (dates, tickers) and the cash are worth, or NaN for weights.

        Where shorts leave next to nothing, returns are measured on the gross exposure instead.
        """
        if self.unit == "weight":
            return np.full(len(dates), np.nan)
        net, gross = values.sum(axis=1), np.abs(values).sum(axis=1)
        if "cash" in self.rows:
            cash = self.rows["cash"].groupby(self._dates).first()
            net += cash.reindex(dates, method="ffill").fillna(cash.iloc[0]).to_numpy()
        return np.where(net > _LEAST_CAPITAL * gross, net, gross)

    @property
    def _dates(self) -> "pd.Series[pd.Timestamp]":
        return self.rows["date"].fillna(pd.Timestamp.min)
