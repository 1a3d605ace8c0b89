"""Which forecasts a run owes, given those that the folder already holds."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from drnflow.distributions.grid import Flags
from drnflow.flows.steps.build_history import Prepared, Target
from drnflow.models.registry import NamedModel
from drnflow.store.manifest import Wait

LABEL_COLUMNS = ["model", "target", "horizon", "origin_date", "kind", "revision"]


class SeriesKey(NamedTuple):
    """Names a series of forecasts, which has a record of its own and one row an origin."""

    target: str
    model: str
    horizon: int


@dataclass(frozen=True)
class Plan:
    """The forecasts to make.

    Attributes:
        wanted: for each series, a flag for each row of its target's history.
        live_days: by target, the origin whose forecast counts as live. None in a backtest.
    """

    wanted: dict[SeriesKey, Flags]
    live_days: Mapping[str, pd.Timestamp] | None = None

    @property
    def is_backtest(self) -> bool:
        return self.live_days is None

    @property
    def horizons(self) -> list[int]:
        return sorted({series.horizon for series in self.wanted})

    def kinds(self, target: str, origins: pd.DatetimeIndex) -> NDArray[np.object_]:
        if self.live_days is None:
            return np.full(len(origins), "backtest", dtype=object)
        return np.where(origins == self.live_days[target], "live", "caught_up").astype(object)

    def without_late_live(self, rows: pa.Table) -> pa.Table:
        """Portfolios' rows copy their stocks' kind, but are live only if made on the day."""
        targets, origins = rows["target"].to_numpy(), rows["origin_date"].to_numpy()
        on_time = np.zeros(len(rows), bool)
        for target, live_day in (self.live_days or {}).items():
            on_time |= (targets == target) & (origins >= live_day)
        is_late = pc.and_(pc.equal(rows["kind"], "live"), ~on_time)
        kinds = pc.if_else(is_late, "caught_up", rows["kind"])
        return rows.set_column(rows.column_names.index("kind"), "kind", kinds)


def plan_backtest(
    prepared: Prepared,
    recorded: pd.DataFrame,
    models: Sequence[NamedModel],
    horizons: Sequence[int],
    last_origins: Mapping[str, pd.Timestamp],
) -> Plan:
    """Every test origin without a forecast, up to the last one given for its target."""
    wanted = {}
    for series, origins in _recorded_origins(prepared, recorded, models, horizons).items():
        target = prepared.targets[series.target]
        dates = target.history.dates
        is_due = dates <= last_origins.get(series.target, dates[0])
        wanted[series] = is_due & _missing(target, origins)
    return Plan(wanted)


def plan_daily(
    prepared: Prepared,
    recorded: pd.DataFrame,
    models: Sequence[NamedModel],
    horizons: Sequence[int],
    waits: Sequence[Wait],
    live_days: Mapping[str, pd.Timestamp],
) -> Plan:
    """The newest origin, and every day that a series has missed since its own record began."""
    wanted = {}
    for series, origins in _recorded_origins(prepared, recorded, models, horizons).items():
        target = prepared.targets[series.target]
        waiting = waiting_days(waits, series.target)
        is_ready = target.history.usable & ~target.history.dates.isin(waiting)

        is_due = target.history.dates > origins.min()  # no day, for a series without a record
        newest_ready = np.flatnonzero(is_ready)[-1:]
        is_due[newest_ready] = True
        wanted[series] = is_due & is_ready & _missing(target, origins)
    return Plan(wanted, live_days)


def waiting_days(waits: Sequence[Wait], target: str) -> list[pd.Timestamp]:
    return [pd.Timestamp(wait.day) for wait in waits if wait.target == target]


def _recorded_origins(
    prepared: Prepared,
    recorded: pd.DataFrame,
    models: Sequence[NamedModel],
    horizons: Sequence[int],
) -> dict[SeriesKey, pd.DatetimeIndex]:
    """For each series of the job, the origins that the folder has its forecasts from."""
    origins = recorded["origin_date"].to_numpy()
    rows: dict[Any, Any] = recorded.groupby(list(SeriesKey._fields)).indices
    names = [model.name for model in models]
    every = map(SeriesKey._make, product(prepared.targets, names, horizons))
    return {series: pd.DatetimeIndex(origins[rows.get(series, [])]) for series in every}


def _missing(target: Target, recorded_origins: pd.DatetimeIndex) -> Flags:
    """The usable test days that have no forecast."""
    history = target.history
    is_test_day = np.arange(len(history.dates)) >= target.windows[0].test_start
    return history.usable & is_test_day & ~history.dates.isin(recorded_origins)
