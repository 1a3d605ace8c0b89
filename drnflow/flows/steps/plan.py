"""Which forecasts a run owes, given those that the folder already holds."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from drnflow.distributions.grid import Flags
from drnflow.flows.steps.build_history import Prepared
from drnflow.flows.steps.waits import ready_days
from drnflow.models.registry import NamedModel
from drnflow.store.manifest import Wait

HELD_COLUMNS = ["model", "target", "horizon", "origin_date", "kind", "revision"]

_Series = tuple[str, str, int]  # target, model, horizon: each has a record of its own


@dataclass(frozen=True)
class Plan:
    """`wanted` has a flag, and `kinds` a label, for each row of a target's history."""

    wanted: dict[_Series, Flags]
    kinds: dict[str, NDArray[np.object_]]
    superseded: pd.DataFrame  # held forecasts that go
    is_backtest: bool


def outdated_backtest(held: pd.DataFrame, models: Sequence[NamedModel]) -> "pd.Series[bool]":
    """Which held forecasts a backtest made with other code than these models have now."""
    current = held["model"].map({model.name: model.revision for model in models})
    return (held["kind"] == "backtest") & current.notna() & (held["revision"] != current)


def plan_backtest(
    prepared: Prepared, held: pd.DataFrame, models: Sequence[NamedModel], horizons: Sequence[int]
) -> Plan:
    """Every test origin without a current forecast. A daily folder's newest is the daily job's."""
    outdated = outdated_backtest(held, models)
    is_daily = (held["kind"] != "backtest").any()
    wanted = {}
    for series, missing, _ in _missing(prepared, held[~outdated], models, horizons):
        missing[-1] &= not is_daily
        wanted[series] = missing
    kinds = {
        name: np.full(len(target.history.dates), "backtest", dtype=object)
        for name, target in prepared.targets.items()
    }
    return Plan(wanted, kinds, held[outdated], is_backtest=True)


def plan_daily(
    prepared: Prepared,
    held: pd.DataFrame,
    models: Sequence[NamedModel],
    horizons: Sequence[int],
    waits: Sequence[Wait],
    live_days: dict[str, pd.Timestamp],
) -> Plan:
    """The newest origin, and every day that a model has missed since its own record began."""
    ready, kinds = {}, {}
    for name, target in prepared.targets.items():
        dates = target.history.dates
        ready[name] = ready_days(target.history, waits)
        kinds[name] = np.where(dates == live_days[name], "live", "caught_up").astype(object)
    wanted = {}
    for series, missing, began in _missing(prepared, held, models, horizons):
        name = series[0]
        days = prepared.targets[name].history.dates > began
        days[np.flatnonzero(ready[name])[-1:]] = True
        wanted[series] = missing & days & ready[name]
    return Plan(wanted, kinds, held.iloc[:0], is_backtest=False)


def _missing(
    prepared: Prepared, held: pd.DataFrame, models: Sequence[NamedModel], horizons: Sequence[int]
) -> Iterator[tuple[_Series, Flags, Any]]:
    """Each series, its test origins without a forecast, and its first origin with one or NaT."""
    origins = held["origin_date"].to_numpy()
    rows_of: dict[Any, Any] = held.groupby(["target", "model", "horizon"]).indices
    for name, target in prepared.targets.items():
        tested = target.history.usable.copy()
        tested[: target.windows[0].test_start] = False
        for series in ((name, model.name, horizon) for model in models for horizon in horizons):
            days = pd.DatetimeIndex(origins[rows_of.get(series, [])])
            yield series, tested & ~target.history.dates.isin(days), days.min()
