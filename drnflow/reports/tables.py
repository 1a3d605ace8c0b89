"""A run folder's tables, whole or in part, for every target or for one."""

import datetime
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, Self, TypeVar

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from drnflow.catalogue import catalogue
from drnflow.errors import InputError
from drnflow.setting_types import parse_day
from drnflow.store.folder import RunFolder
from drnflow.store.manifest import Manifest
from drnflow.store.record import quarters_of
from drnflow.store.schemas import CUMULATIVE_TABLES, SCHEMAS

Day = datetime.date | np.datetime64 | str
_Choice = TypeVar("_Choice")

_BY_ORIGIN = ["forecasts", "moments", "scores", "stocks", "portfolios"]


class Tables:
    """The tables of one run folder. Each is read when it is first asked for."""

    def __init__(self, path: Path, manifest: Manifest, only: str | None = None) -> None:
        self.path = path
        self.manifest = manifest
        self._folder = RunFolder(path)
        self._only = only
        self._views: dict[str, Self] = {}

    @property
    def targets(self) -> list[str]:
        """The markets that are forecast."""
        return [self._only] if self._only else self.manifest.targets

    @property
    def target(self) -> str:
        """The first of `targets`, which methods take when they are given none."""
        return self.targets[0]

    def for_target(self, target: str | None = None) -> Self:
        """The same run with only this target's rows in its tables."""
        target = choose("target", target, self.targets)
        if len(self.targets) == 1:
            return self
        if target not in self._views:
            self._views[target] = type(self)(self.path, self.manifest, target)
        return self._views[target]

    @cached_property
    def headline_model(self) -> str:
        """The model that the run leads with. It is fixed beforehand, never picked by its score."""
        names = self.models or self.manifest.settings["models"]
        return catalogue(self.manifest.cumulative).headline(names)

    @cached_property
    def models(self) -> list[str]:
        """The models that have forecasts here, the built-in ones first."""
        return catalogue(self.manifest.cumulative).ordered(set(self.contents["model"].unique()))

    @cached_property
    def horizons(self) -> list[int]:
        return sorted(self.contents["horizon"].unique().tolist())

    def summary(self, target: str | None = None) -> pd.DataFrame:
        """A row for each target, model, horizon and kind of forecast; or only `target`'s.

        Lower is better for `cramer`, `crps`, `js_divergence`, `pinball` and the errors.
        `skill_vs_X` is the share of X's Cramer distance that the model removes: above 0 is better
        than X, and surely so where `skill_vs_X_low` is too. Each `coverage_N` should be near N%.

        >>> run.summary().query("model == 'ensemble'")["horizon"].tolist()
        [1, 5]
        """
        return (self.for_target(target) if target else self)._table("summary")

    def risk(self, target: str | None = None) -> pd.DataFrame:
        """How each portfolio's value at risk and shortfall have held, beside `historical`'s.

        >>> run.risk().query("horizon == 1")["model"].tolist()
        ['ensemble', 'historical']
        """
        return (self.for_target(target) if target else self)._table("risk")

    @cached_property
    def forecasts(self) -> pd.DataFrame:
        return self._table("forecasts")

    @cached_property
    def moments(self) -> pd.DataFrame:
        return self._table("moments")

    @cached_property
    def scores(self) -> pd.DataFrame:
        return self._table("scores")

    @cached_property
    def stocks(self) -> pd.DataFrame:
        return self._table("stocks")

    @cached_property
    def portfolios(self) -> pd.DataFrame:
        return self._table("portfolios")

    @cached_property
    def observed(self) -> pd.DataFrame:
        return self._table("observed")

    @cached_property
    def returns(self) -> pd.DataFrame:
        return self._table("returns")

    @cached_property
    def windows(self) -> pd.DataFrame:
        return self._table("windows")

    @cached_property
    def quality(self) -> pd.DataFrame:
        return self._table("quality")

    @cached_property
    def contents(self) -> pd.DataFrame:
        """Which forecasts the folder holds, without their pmfs."""
        columns = ["model", "target", "horizon", "origin_date", "target_date", "kind", "partial"]
        return self._table("forecasts", [*columns, "revision"])

    def select(
        self,
        table: str,
        columns: Sequence[str] | None = None,
        origins: Sequence[Day] | None = None,
        **values: Any,
    ) -> pd.DataFrame:
        """The rows of a table with a row a forecast, whose columns have these values.

        It holds one quarter in memory at a time, and opens only those that `origins` fall in.

        >>> len(run.select("scores", ["cramer"], ["2011-09-01"], model="drn", horizon=5))
        1
        """
        schema = SCHEMAS[choose("table", table, _BY_ORIGIN)]
        for name in (*(columns or ()), *values):
            choose("column", name, schema.names)
        needed = columns and list(dict.fromkeys([*columns, "origin_date", *values]))
        return self._rows(table, needed, origins, values).to_pandas()

    def _rows(
        self,
        table: str,
        columns: Sequence[str] | None = None,
        origins: Sequence[Day] | None = None,
        values: dict[str, Any] | None = None,
    ) -> pa.Table:
        if table in CUMULATIVE_TABLES and not self.manifest.cumulative:
            raise InputError(
                f"{self.path} holds {self.manifest.quantity}. Stocks, scenarios and portfolios "
                "are forecast by a run with --cumulative."
            )
        parts, names = self._folder.parts(table), columns or SCHEMAS[table].names
        allowed = {name: pa.array([value]) for name, value in (values or {}).items()}
        if self._only and "target" in SCHEMAS[table].names:
            allowed.setdefault("target", pa.array([self._only]))
        if origins is not None:
            days = pd.DatetimeIndex(list(origins)).as_unit("ns")
            parts, allowed["origin_date"] = quarters_of(days), pa.array(days)
        needed = list(dict.fromkeys([*names, *allowed]))
        pieces = [self._folder.read(table, needed, [])]
        for part in parts:
            rows = self._folder.read(table, needed, [part])
            for name, choices in allowed.items():
                rows = rows.filter(pc.is_in(rows[name], choices))
            pieces.append(rows)
        return pa.concat_tables(pieces).select(names)

    def _table(self, name: str, columns: Sequence[str] | None = None) -> pd.DataFrame:
        return self._rows(name, columns).to_pandas()


def choose(name: str, value: _Choice | None, choices: Sequence[_Choice]) -> _Choice:
    """The value if it is one of the choices, and the first of them for None."""
    if value is None:
        return choices[0]
    if value not in choices:
        raise InputError(
            f"There is no {name} {value!r} here. Choose from {', '.join(map(str, choices))}."
        )
    return choices[choices.index(value)]


def as_day(name: str, value: Day) -> pd.Timestamp:
    if isinstance(value, datetime.datetime | np.datetime64) and not pd.isna(value):
        value = pd.Timestamp(value).date()
    return pd.Timestamp(parse_day(name, str(value)))
