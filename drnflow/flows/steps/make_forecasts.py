"""The walk forward: split a plan into units, run them, and lay out their forecasts as rows."""

import hashlib
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

from drnflow import __version__
from drnflow.catalogue import MODEL_NAMES
from drnflow.data.markets import current_time
from drnflow.features.history import History
from drnflow.flows.executors.local import Executor
from drnflow.flows.steps.build_history import Prepared, Target
from drnflow.flows.steps.plan import Plan
from drnflow.models.registry import NamedModel, with_members
from drnflow.models.walk_forward import HorizonWork, ModelOutput, Unit, run_unit
from drnflow.progress import with_progress
from drnflow.store.by_ticker import stock_columns
from drnflow.store.fits import Fit, FitKey, FitStore, short_hash
from drnflow.store.packing import rounded_pmfs
from drnflow.store.record import quarter_slices, quarters_of
from drnflow.store.schemas import DISPERSION_BAND, SCHEMAS, build_table


class NewRows(NamedTuple):
    forecasts: pa.Table
    stock_forecasts: pa.Table


def make_forecasts(
    prepared: Prepared,
    models: Sequence[NamedModel],
    plan: Plan,
    seed: int,
    store: FitStore,
    executor: Executor,
) -> Iterator[tuple[str, NewRows]]:
    """The forecasts that `plan` wants, a quarter at a time. New fits go into `store`."""

    def first_origin(unit: Unit) -> pd.Timestamp:
        first = min(int(work.origins[0]) for work in unit.horizons)
        return prepared.targets[unit.target].history.dates[first]

    units = sorted(_units(prepared, models, plan, seed, store), key=first_origin)
    histories = {name: target.history for name, target in prepared.targets.items()}
    results = with_progress(executor.map(_run, histories, units), "Forecasting", len(units))
    waiting: dict[str, list[NewRows]] = defaultdict(list)
    issued_at = current_time()
    for number, outputs in enumerate(results):
        unit, target = units[number], prepared.targets[units[number].target]
        while outputs:
            output = outputs.pop()
            if output.seconds is not None:
                store.add(_fit_of(output, target, unit), output.state)
            origins = target.history.dates[output.origins]
            rows = forecast_rows(
                target,
                unit,
                output,
                is_backtest=plan.live_days is None,
                kind=plan.kinds(unit.target, origins),
                issued_at=issued_at,
                state=short_hash(hashlib.sha256(output.state).hexdigest()),
            )
            wanted = plan.wanted[unit.target, output.model, output.horizon][output.origins]
            if not wanted.all():
                rows = NewRows(*(table.filter(wanted[: len(table)]) for table in rows))
            for part, days in quarter_slices(origins[wanted]).items():
                waiting[part].append(NewRows(*(table[days] for table in rows)))
        still_open = quarters_of(map(first_origin, units[number + 1 :]))
        for part in sorted(waiting):
            if not still_open or part < still_open[0]:
                yield part, joined(waiting.pop(part))


def _fit_of(output: ModelOutput, target: Target, unit: Unit) -> Fit:
    return Fit(
        model=output.model,
        target=unit.target,
        window=unit.window.number,
        horizon=output.horizon,
        revision=output.revision,
        sha256=hashlib.sha256(output.state).hexdigest(),
        seconds=output.seconds or 0,
        info=output.info,
        inputs=target.learnt_from(unit.window, unit.seed),
    )


def joined(pieces: Sequence[NewRows]) -> NewRows:
    return NewRows._make(
        pa.concat_tables([SCHEMAS[name].empty_table(), *(getattr(each, name) for each in pieces)])
        for name in NewRows._fields
    )


def _run(histories: Mapping[str, History], unit: Unit) -> list[ModelOutput]:
    return list(run_unit(histories[unit.target], unit))


def _units(
    prepared: Prepared, models: Sequence[NamedModel], plan: Plan, seed: int, store: FitStore
) -> Iterator[Unit]:
    horizons = sorted({horizon for _, _, horizon in plan.wanted})
    for name, target in prepared.targets.items():
        for window in target.windows:
            origins, work = window.origins(target.history), []
            for horizon in horizons:
                missing = {m.name: plan.wanted[name, m.name, horizon][origins] for m in models}
                needed = with_members(models, {m for m, rows in missing.items() if rows.any()})
                if not needed:
                    continue
                window.split(target.history, horizon)  # refuses a bad window before any work
                # A daily record keeps its fits when prices are revised, and a backtest does not.
                inputs = None if plan.live_days else target.learnt_from(window, seed)
                states = {
                    m.name: store.load(
                        FitKey(m.name, name, window.number, horizon, m.revision), inputs
                    )
                    for m in needed
                }
                stored = {model: state for model, state in states.items() if state is not None}
                due = origins[np.any(list(missing.values()), axis=0)]
                work.append(HorizonWork(horizon, due, needed, stored))
            if work:
                yield Unit(name, window, tuple(work), seed)


def forecast_rows(
    target: Target, unit: Unit, output: ModelOutput, is_backtest: bool, **provenance: Any
) -> NewRows:
    """`provenance` gives the columns kind, issued_at and state."""
    history, forecasts, origins = target.history, output.forecasts, output.origins
    stocks = forecasts.stocks
    packing = is_backtest and history.quantity.cumulative and output.model in MODEL_NAMES
    band = stocks.dispersion_band if stocks else None
    columns = provenance | {
        "model": output.model,
        "revision": output.revision,
        "target": unit.target,
        "origin_date": history.dates[origins].to_numpy(),
        "horizon": output.horizon,
        "target_date": target.calendar[origins + output.horizon].to_numpy(),
        "smoothing": history.smoothing,
        "cumulative": history.quantity.cumulative,
        "simulated": target.simulated,
        "lower": forecasts.grid.lower,
        "upper": forecasts.grid.upper,
        "pmf": rounded_pmfs(forecasts.pmfs) if packing else forecasts.pmfs,
        "dispersion": forecasts.dispersion,
        "breadth": forecasts.breadth,
        **dict(zip(DISPERSION_BAND, [None] * 3 if band is None else band.T, strict=True)),
        "partial": history.partial[origins],
        "window": unit.window.number,
        "version": __version__,
    }
    pooled = build_table("forecasts", len(origins), columns)
    if stocks is None:
        return NewRows(pooled, SCHEMAS["stock_forecasts"].empty_table())
    columns |= stock_columns(history.listed[origins], history.tickers, stocks, packing)
    return NewRows(pooled, build_table("stock_forecasts", len(origins), columns))
