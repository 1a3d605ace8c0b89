"""The rows of a run folder's tables."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from drnflow.catalogue import catalogue
from drnflow.data.matching import Matcher
from drnflow.errors import InputError, option
from drnflow.features.covariates import stock_columns
from drnflow.questions.choices import Day, as_cell, as_day, choose, choose_day, choose_ticker
from drnflow.store.folder import WHOLE, RunFolder
from drnflow.store.inputs import stored_input
from drnflow.store.manifest import Manifest
from drnflow.store.record import quarters_of
from drnflow.store.schemas import CUMULATIVE_TABLES, SCHEMAS

if TYPE_CHECKING:  # the risk model is slow to import, and a smoothed run never needs it
    from drnflow.questions.stored import StoredForecasts

Row = dict[Any, Any]

_KINDS = ("live", "caught_up", "backtest")  # the most telling first
_LIVE_DAYS_TO_LEAD = 250
_RESULTS_AHEAD = pd.Timedelta(days=200)  # a later date follows a gap in the file
_SELECTABLE = ["forecasts", "moments", "scores", "stocks", "portfolios"]
# The columns that say which forecast a row is of, in the order in which `select` checks them.
_LABELS = [
    *("target", "model", "horizon", "portfolio", "kind"),
    *("origin_date", "target_date", "ticker"),
]


class Tables:
    """A folder's rows: those of every target, or of `only` one.

    All the targets share one file a table and quarter, so `for_target` shares what was read.
    """

    def __init__(
        self,
        path: Path,
        manifest: Manifest,
        only: str | None = None,
        cache: dict[Any, Any] | None = None,
    ) -> None:
        self.manifest = manifest
        self.folder = RunFolder(path)
        self.targets = [only] if only else manifest.targets
        self._only = only
        self._cache = {} if cache is None else cache

    def for_target(self, target: str) -> "Tables":
        return Tables(self.folder.path, self.manifest, only=target, cache=self._cache)

    @cached_property
    def contents(self) -> pd.DataFrame:
        """Which forecasts there are, without their pmfs."""
        labels = ["model", "target", "horizon", "origin_date", "target_date"]
        return self.rows(
            "forecasts", [*labels, "kind", "partial", "revision"], keep=True
        ).to_pandas()

    @cached_property
    def models(self) -> list[str]:
        return catalogue(self.manifest.cumulative).ordered(set(self.contents["model"].unique()))

    @cached_property
    def headline_model(self) -> str:
        names = self.models or self.manifest.settings["models"]
        return catalogue(self.manifest.cumulative).headline(names)

    @cached_property
    def horizons(self) -> list[int]:
        return sorted(self.contents["horizon"].unique().tolist())

    @property
    def stored(self) -> "StoredForecasts":
        """What joint forecasts are built from. One serves all targets, as a book may span them."""
        from drnflow.questions.stored import StoredForecasts

        if StoredForecasts not in self._cache:
            self._cache[StoredForecasts] = StoredForecasts(self.folder, self.manifest)
        return self._cache[StoredForecasts]

    def next_results(self, origin: pd.Timestamp) -> dict[str, pd.Timestamp]:
        """Each ticker's next results. Those on `origin` are to come, unless before its open."""
        if not self.manifest.events or self._events is None:
            return {}
        events = self._events
        is_out = (events["date"] == origin) & (events["timing"] == "before_open")
        coming = events[events["date"].between(origin, origin + _RESULTS_AHEAD) & ~is_out]
        latest_first = coming.sort_values("date", ascending=False)
        return dict(zip(latest_first["ticker"], latest_first["date"], strict=True))

    @cached_property
    def _events(self) -> pd.DataFrame | None:
        """The results dates, under the tickers of the prices."""
        events = stored_input(self.folder, "events", WHOLE)
        if events is None:
            return None
        codes = events["ticker"].unique().tolist()
        by_market = [market.closes.columns.tolist() for market in self.stored.markets]
        every_ticker = {ticker for tickers in by_market for ticker in tickers}
        ticker_of: dict[Any, str] = {}
        for tickers in by_market:  # as the models match them
            columns = stock_columns(codes, tickers, Matcher(sorted(every_ticker - {*tickers})))
            ticker_of |= {code: tickers[column] for code, column in columns[columns >= 0].items()}
        return events.assign(ticker=events["ticker"].map(ticker_of)).dropna(subset="ticker")

    def require_forecasts(self) -> None:
        if not self.models:
            raise InputError(
                f"{self.folder.path} holds no forecasts yet. Run a backtest or a forecast with it "
                f"as {option('out')}."
            )

    def choose_model(self, model: str | None) -> str:
        """The model if it has forecasts here, and the headline model for None."""
        self.require_forecasts()
        return choose("model", self.headline_model if model is None else model, self.models)

    def rows(
        self,
        table: str,
        columns: Sequence[str] | None = None,
        *,
        origins: Sequence[pd.Timestamp] | None = None,
        keep: bool = False,
        **values: Any,
    ) -> pa.Table:
        """The rows whose columns have these `values`. A list allows any of its values.

        With `keep`, the columns that are read stay in memory for the next call. Without it, only
        one quarter is in memory at a time.
        """
        return pa.concat_tables(self._pieces(table, columns, origins, values, keep=keep))

    def select(
        self,
        table: str,
        columns: Sequence[str] | None,
        origins: Sequence[Day] | None,
        values: dict[str, Any],
    ) -> pa.Table:
        """Like `rows`, for what a user typed: a name or label that the run lacks is refused."""
        schema = SCHEMAS[choose("table", table, _SELECTABLE)]
        columns = [columns] if isinstance(columns, str) else columns
        for name in (*(columns or ()), *values):
            choose("column", name, schema.names)
        values = {name: as_cell(schema.field(name), value) for name, value in values.items()}
        if columns:
            columns = list(dict.fromkeys([*columns, "origin_date", *values]))
        days = None if origins is None else self._checked_origins(table, origins)
        rows = self.rows(table, columns, origins=days, **values)
        if len(rows):
            return rows
        # Checking the labels reads more of the table, so it waits until nothing was found.
        return self.rows(table, columns, origins=days, **self._checked_labels(table, days, values))

    def _pieces(
        self,
        table: str,
        columns: Sequence[str] | None,
        origins: Sequence[pd.Timestamp] | None,
        values: dict[str, Any],
        keep: bool = False,
    ) -> Iterator[pa.Table]:
        if table in CUMULATIVE_TABLES and not self.manifest.cumulative:
            raise InputError(
                f"{self.folder.path} holds {self.manifest.quantity}. Stocks, scenarios and "
                f"portfolios are forecast by a run with {option('cumulative', True)}."
            )
        schema = SCHEMAS[table]
        columns = columns or schema.names
        if origins is not None:
            values = {"origin_date": list(origins)} | values
        if self._only and "target" in schema.names:
            target = choose("target", values.get("target"), self.targets)
            if len(self.manifest.targets) > 1:  # or every row is of that one
                values = values | {"target": target}
        needed = tuple(dict.fromkeys([*columns, *values]))
        parts = self.folder.parts(table) if origins is None else quarters_of(origins)
        batches = [tuple(parts)] if keep or not parts else [(part,) for part in parts]
        for batch in batches:
            rows = self._cache.get((table, needed, batch))
            if rows is None:
                rows = self.folder.read(table, needed, batch)
            if keep:
                self._cache[table, needed, batch] = rows
            for name, value in values.items():
                allowed = pa.array(value if isinstance(value, list) else [value], rows[name].type)
                rows = rows.filter(pc.is_in(rows[name], allowed))
            yield rows.select(columns)

    def _checked_origins(self, table: str, origins: Sequence[Day]) -> list[pd.Timestamp]:
        self.require_forecasts()
        # A portfolio across markets also has forecasts from days on which its first was shut.
        source = "portfolios" if table == "portfolios" else "forecasts"
        known = self.rows(source, ["origin_date"], keep=True)["origin_date"].unique().to_pandas()
        typed = [origins] if isinstance(origins, Day) else origins
        return [choose_day("origin", as_day("origins", day), known) for day in typed]

    def _checked_labels(
        self, table: str, origins: list[pd.Timestamp] | None, values: dict[str, Any]
    ) -> dict[str, Any]:
        """`values`, with any ticker spelled as stored. A label of no forecast is refused.

        Labels that pass may still find no rows: a forecast may have no score yet.
        """
        self.require_forecasts()
        source = table if table in CUMULATIVE_TABLES else "forecasts"
        checked: dict[str, Any] = {}
        for name in (name for name in _LABELS if name in values):
            pieces = self._pieces(source, [name], origins, checked)
            known = sorted({label for rows in pieces for label in rows[name].unique().to_pylist()})
            value = values[name]
            if name == "model" and value not in known and source != "forecasts":
                raise InputError(
                    f"The {table} table keeps no rows of {self.choose_model(value)} there. Choose "
                    f"from {', '.join(known)}, or run again with it among {option('stock_models')}."
                )
            if name.endswith("_date"):
                checked[name] = choose_day(name, value, pd.Series(known))
            elif name == "ticker":
                checked[name] = choose_ticker(value, known)
            else:
                checked[name] = choose(name, value, known)
        return values | checked


def as_dicts(frame: pd.DataFrame) -> list[Row]:
    """A dict a row. On the small, wide frames here, pandas' own `to_dict` is far slower."""
    names = frame.columns.tolist()
    return [dict(zip(names, row, strict=True)) for row in frame.to_numpy(object).tolist()]


def ordered_kinds(rows: Iterable[Row]) -> dict[str, Row]:
    """Rows of `summary` or `risk` that differ only in kind, by kind: live first, backtest last."""
    by_kind = {row["kind"]: row for row in rows}
    return {kind: by_kind[kind] for kind in _KINDS if kind in by_kind}


def leading_kind(rows: Mapping[str, Row]) -> str:
    """The record that a verdict rests on: the live one once it is a year long, else the longest."""
    if "live" in rows and rows["live"]["n_days"] >= _LIVE_DAYS_TO_LEAD:
        return "live"
    return max(rows, key=lambda kind: rows[kind]["n_days"])
