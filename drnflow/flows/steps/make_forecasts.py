"""The walk forward: plan the units that are missing, run them, and lay out their forecasts."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from drnflow import __version__
from drnflow.data.markets import current_time
from drnflow.distributions.grid import Flags
from drnflow.flows.executors.local import Executor
from drnflow.flows.steps.build_history import Prepared
from drnflow.models.interface import Model
from drnflow.models.registry import with_members
from drnflow.models.walk_forward import ModelOutput, Unit, run_unit
from drnflow.progress import with_progress
from drnflow.store.fits import FitStore, short_hash
from drnflow.store.schemas import SCHEMAS, build_table

# For each model and horizon, a flag for each row of the history.
Wanted = dict[tuple[str, int], Flags]


def issue_forecasts(
    prepared: Prepared,
    models: Sequence[Model],
    wanted: Wanted,
    kinds: Sequence[str],
    seed: int,
    store: FitStore,
    executor: Executor,
) -> pa.Table:
    """The wanted forecasts, whose kind follows their row in `kinds`. New fits go into `store`."""
    units = _plan(prepared, models, wanted, seed, store)
    outputs = executor.map(run_unit, prepared.history, units)
    tables = [SCHEMAS["forecasts"].empty_table()]
    issued_at, kind_of_row = current_time(), np.array(kinds, dtype=object)
    for results, unit in zip(with_progress(outputs, "Forecasting", len(units)), units, strict=True):
        for result in results:
            key = result.model, unit.window.number, unit.horizon
            if result.seconds is not None:
                store.add(key, result.state, result.seconds, result.info)
            provenance = {
                "kind": kind_of_row[unit.origins],
                "issued_at": issued_at,
                "state": short_hash(store.fits[key].sha256),
            }
            rows = _forecast_rows(prepared, unit, result, provenance)
            tables.append(rows.filter(wanted[result.model, unit.horizon][unit.origins]))
    return pa.concat_tables(tables)


def _plan(
    prepared: Prepared, models: Sequence[Model], wanted: Wanted, seed: int, store: FitStore
) -> list[Unit]:
    units = []
    for window in prepared.windows:
        origins = window.origins(prepared.history)
        for horizon in sorted({horizon for _, horizon in wanted}):
            missing = {model.name: wanted[model.name, horizon][origins] for model in models}
            needed = with_members(models, {name for name, rows in missing.items() if rows.any()})
            if needed:
                window.split(prepared.history, horizon)  # refuses a bad window before any work
                states = {m.name: store.load((m.name, window.number, horizon)) for m in needed}
                stored = {name: state for name, state in states.items() if state is not None}
                due = origins[np.any(list(missing.values()), axis=0)]
                units.append(Unit(window, horizon, due, needed, seed, stored))
    return units


def _forecast_rows(
    prepared: Prepared, unit: Unit, result: ModelOutput, provenance: dict[str, object]
) -> pa.Table:
    history, forecasts = prepared.history, result.forecasts
    origin_dates = history.dates[unit.origins]
    columns = provenance | {
        "model": result.model,
        "target": prepared.target.name,
        "origin_date": origin_dates.to_numpy(),
        "horizon": unit.horizon,
        "target_date": prepared.calendar[unit.origins + unit.horizon].to_numpy(),
        "smoothing": history.smoothing,
        "simulated": prepared.simulated,
        "lower": forecasts.grid.lower,
        "upper": forecasts.grid.upper,
        "pmf": forecasts.pmfs,
        "dispersion": forecasts.dispersion,
        "breadth": forecasts.breadth,
        "partial": history.partial[unit.origins],
        "window": unit.window.number,
        "version": __version__,
    }
    return build_table("forecasts", len(origin_dates), columns)
