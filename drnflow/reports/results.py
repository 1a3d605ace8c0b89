"""Reading a run folder: whole tables, and the few rows that one question needs."""

import datetime
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from drnflow.catalogue import HEADLINE_ORDER, MODELS
from drnflow.distributions import Grid
from drnflow.errors import InputError
from drnflow.reports.forecast import Forecast
from drnflow.settings import parse_day
from drnflow.store.folder import RunFolder
from drnflow.store.manifest import Manifest
from drnflow.store.schemas import SCHEMAS

Day = datetime.date | np.datetime64 | str
_Choice = TypeVar("_Choice")


class Results:
    """The tables of one run folder. Each is read when it is first asked for."""

    def __init__(self, path: Path, manifest: Manifest) -> None:
        self.path = path
        self.manifest = manifest
        self._folder = RunFolder(path)

    @property
    def target(self) -> str:
        return self.manifest.settings["target"]

    @property
    def headline_model(self) -> str:
        """The model that the run leads with. It is fixed beforehand, never picked by its score."""
        return next(name for name in HEADLINE_ORDER if name in self.manifest.settings["models"])

    @cached_property
    def models(self) -> list[str]:
        """The models that have forecasts here, the built-in ones first."""
        present = set(self.contents["model"].unique())
        return [name for name in MODELS if name in present] + sorted(present - set(MODELS))

    @cached_property
    def horizons(self) -> list[int]:
        return sorted(self.contents["horizon"].unique().tolist())

    def summary(self) -> pd.DataFrame:
        """A row for each model, horizon and kind of forecast.

        Lower is better for `cramer`, `crps`, `js_divergence` and the errors. `skill_vs_X` is the
        share of X's Cramer distance that the model removes: above 0 is better than X, and surely
        so where `skill_vs_X_low` is too. Each `coverage_N` should be near N%.
        """
        return self._table("summary")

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
        columns = ["model", "horizon", "origin_date", "target_date", "kind", "partial"]
        return self._folder.read("forecasts", columns).to_pandas()

    def forecast(
        self, origin: Day | None = None, *, model: str | None = None, horizon: int | None = None
    ) -> Forecast:
        """The forecast made on one day. By default the headline model's newest and nearest."""
        model, horizon = self.pick_model(model), self.pick_horizon(horizon)
        origins = self.listed(model, horizon)["origin_date"]
        day = origins.max() if origin is None else as_day("origin", origin)
        if not (origins == day).any():
            nearest = [*origins[origins < day].tail(1), *origins[origins > day].head(1)]
            raise InputError(
                f"{model} made no forecast at horizon {horizon} on {day:%Y-%m-%d}. "
                f"Try {' or '.join(f'{date:%Y-%m-%d}' for date in nearest)}."
            )
        return self._forecasts(model, horizon, [day])[0]

    def pmfs(
        self,
        *,
        model: str | None = None,
        horizon: int | None = None,
        start: Day | None = None,
        end: Day | None = None,
    ) -> pd.DataFrame:
        """Forecast pmfs, with a row for each target date and a column for each bin's centre.

        Should the model have changed its grid, all go onto one that spans them.
        """
        model, horizon = self.pick_model(model), self.pick_horizon(horizon)
        origins = self.listed(model, horizon, start, end)["origin_date"]
        forecasts = self._forecasts(model, horizon, origins.tolist())
        grids = {forecast.grid for forecast in forecasts}
        grid = Grid(
            min(each.lower for each in grids),
            max(each.upper for each in grids),
            max(each.bins for each in grids),
        )
        return pd.DataFrame(
            np.array([forecast.grid.rebin(forecast.pmf, grid) for forecast in forecasts]),
            pd.DatetimeIndex([forecast.target_date for forecast in forecasts], name="target_date"),
            pd.Index(grid.centres.round(12), name=self.manifest.quantity),
        )

    def select(
        self,
        table: str,
        columns: Sequence[str] | None = None,
        origins: list[pd.Timestamp] | None = None,
        **values: Any,
    ) -> pd.DataFrame:
        """The rows of `forecasts`, `moments` or `scores` whose columns have these values.

        It holds one quarter in memory at a time, and opens only those that `origins` fall in.
        """
        schema = SCHEMAS[choose("table", table, ["forecasts", "moments", "scores"])]
        for name in (*(columns or ()), *values):
            choose("column", name, schema.names)
        parts = self._folder.parts(table)
        allowed = {name: pa.array([value]) for name, value in values.items()}
        if origins is not None:
            days = pd.DatetimeIndex(origins).as_unit("ns")
            parts = sorted({*parts} & {*days.to_period("Q").unique().astype(str)})
            allowed["origin_date"] = pa.array(days)
        needed = columns and list(dict.fromkeys([*columns, "origin_date", *values]))
        pieces = [self._folder.read(table, needed, [])]
        for part in parts:
            rows = self._folder.read(table, needed, [part])
            for name, choices in allowed.items():
                rows = rows.filter(pc.is_in(rows[name], choices))
            pieces.append(rows)
        return pa.concat_tables(pieces).to_pandas()

    def listed(
        self, model: str, horizon: int, start: Day | None = None, end: Day | None = None
    ) -> pd.DataFrame:
        """The rows of `contents` for one model and horizon, by target date. There must be some."""
        rows = self.contents
        rows = rows[(rows["horizon"] == horizon) & (rows["model"] == model)]
        if rows.empty:
            raise InputError(f"{model} has no forecasts at horizon {horizon}. Try another.")
        dates = rows["target_date"]
        first = dates.min() if start is None else as_day("start", start)
        last = dates.max() if end is None else as_day("end", end)
        if not (inside := dates.between(first, last)).any():
            raise InputError(
                f"{model} has no forecast for {first:%Y-%m-%d} to {last:%Y-%m-%d}. At horizon "
                f"{horizon} its target dates run from {dates.min():%Y-%m-%d} to "
                f"{dates.max():%Y-%m-%d}."
            )
        return rows[inside]

    def pick_model(self, model: str | None) -> str:
        return self._pick("model", self.headline_model if model is None else model, self.models)

    def pick_horizon(self, horizon: int | None) -> int:
        return self._pick("horizon", horizon, self.horizons)

    def _pick(self, name: str, value: _Choice | None, choices: list[_Choice]) -> _Choice:
        if not choices:
            raise InputError(
                f"{self.path} holds no forecasts yet. Run `drnflow backtest` or "
                "`drnflow forecast` with it as --out."
            )
        return choose(name, value, choices)

    def _forecasts(self, model: str, horizon: int, origins: list[pd.Timestamp]) -> list[Forecast]:
        rows = self.select("forecasts", origins=origins, model=model, horizon=horizon)
        copied = [name for name in Forecast.__annotations__ if name in rows and name != "pmf"]
        return [
            Forecast(
                **{name: row[name] for name in copied},
                quantity=self.manifest.quantity,
                grid=Grid(row["lower"], row["upper"], len(row["pmf"])),
                pmf=row["pmf"] / row["pmf"].sum(dtype=np.float64),
            )
            for row in rows.to_dict("records")
        ]

    def _table(self, name: str) -> pd.DataFrame:
        return self._folder.read(name).to_pandas()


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
