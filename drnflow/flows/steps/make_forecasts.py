"""The walk forward: split a plan into units, run them, and lay out their forecasts as rows."""

import hashlib
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import groupby
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
import pyarrow as pa

from drnflow.data.markets import current_time
from drnflow.distributions.grid import Flags
from drnflow.features.windows import Window
from drnflow.flows.executors import Executor
from drnflow.flows.steps.build_history import Prepared, Target, Timeline
from drnflow.flows.steps.plan import Plan, SeriesKey
from drnflow.models.registry import NamedModel, with_members
from drnflow.models.walk_forward import HorizonWork, ModelOutput, Unit, run_unit
from drnflow.progress import notify, with_progress
from drnflow.store.by_ticker import stock_columns, ticker_lists
from drnflow.store.fits import Fit, FitKey, FitStore, short_hash
from drnflow.store.packing import rounded_pmfs
from drnflow.store.record import quarter_slices, quarters_of
from drnflow.store.schemas import DISPERSION_BAND, SCHEMAS, build_table
from drnflow.version import __version__

_NO_FORECASTS = SCHEMAS["forecasts"].empty_table()
_NO_STOCKS = SCHEMAS["stock_forecasts"].empty_table()


class NewRows(NamedTuple):
    """Rows for the tables of these names. Only a model of single stocks adds to the second."""

    forecasts: pa.Table
    stock_forecasts: pa.Table

    @classmethod
    def joined(cls, pieces: Sequence[Self]) -> Self:
        return cls(
            pa.concat_tables([_NO_FORECASTS, *(piece.forecasts for piece in pieces)]),
            pa.concat_tables([_NO_STOCKS, *(piece.stock_forecasts for piece in pieces)]),
        )


class _Shared(NamedTuple):
    """What every unit needs. A worker of a cluster is sent it once."""

    timelines: Mapping[str, Timeline]
    plan: Plan
    issued_at: pd.Timestamp


class _UnitResult(NamedTuple):
    new_fits: list[tuple[Fit, bytes]]  # each with its state
    rows_by_quarter: dict[str, NewRows]


def make_forecasts(
    prepared: Prepared,
    models: Sequence[NamedModel],
    plan: Plan,
    *,
    seed: int,
    store: FitStore,
    executor: Executor,
) -> Iterator[tuple[str, NewRows]]:
    """The forecasts that `plan` wants, a quarter at a time. New fits go into `store`.

    Units run in order of time, and a quarter is given as soon as no later unit can add to it.
    """
    timelines = {name: target.timeline for name, target in prepared.targets.items()}

    def first_origin(unit: Unit) -> pd.Timestamp:
        first_row = min(int(work.origins[0]) for work in unit.horizons)
        return timelines[unit.target].history.dates[first_row]

    units = [
        unit
        for target in prepared.targets.values()
        for window in target.windows
        if (unit := _unit(target, window, models, plan, seed=seed, store=store))
    ]
    units.sort(key=first_origin)
    results = executor.map(
        _run,
        _Shared(timelines, plan, issued_at=current_time()),
        units,
        names=[unit.describe(timelines[unit.target].history) for unit in units],
        threads=prepared.threads,
    )
    # Rows are popped as they are passed on, so that nothing here keeps them in memory.
    gathered: dict[str, list[NewRows]] = defaultdict(list)
    told: set[tuple[str, str]] = set()  # what models said of their fits, each printed once
    for number, result in enumerate(with_progress(results, "Forecasting", len(units))):
        unit, later_units = units[number], units[number + 1 :]
        for fit, state in result.new_fits:
            inputs = prepared.targets[unit.target].fit_digest(unit.window, seed)
            store.add(fit.model_copy(update={"inputs": inputs}), state)
            if (warning := fit.info.get("warning")) and (fit.model, warning) not in told:
                told.add((fit.model, warning))
                notify(f"{fit.model}: {warning}")
        for quarter in list(result.rows_by_quarter):
            gathered[quarter].append(result.rows_by_quarter.pop(quarter))
        still_open = quarters_of([first_origin(each) for each in later_units])
        for quarter in sorted(gathered):
            if not still_open or quarter < still_open[0]:
                yield quarter, NewRows.joined(gathered.pop(quarter))


def _unit(
    target: Target,
    window: Window,
    models: Sequence[NamedModel],
    plan: Plan,
    *,
    seed: int,
    store: FitStore,
) -> Unit | None:
    """What the plan wants of one window, with its stored fits. None if it wants nothing."""
    name, origins = target.market.name, window.origins(target.history)
    works = []
    for horizon in plan.horizons:
        wanted = {
            model.name: plan.wanted[SeriesKey(name, model.name, horizon)][origins]
            for model in models
        }
        needed = with_members(models, {model for model, flags in wanted.items() if flags.any()})
        if not needed:
            continue
        window.split(target.history, horizon)  # refuses a bad window before any work
        # A daily record keeps its fits when prices are revised, and a backtest does not.
        inputs = target.fit_digest(window, seed) if plan.is_backtest else None
        stored = {}
        for model in needed:
            key = FitKey(
                model=model.name,
                target=name,
                window=window.number,
                horizon=horizon,
                revision=model.revision,
            )
            if state := store.load(key, inputs):
                stored[model.name] = state
        wanted_by_any = np.any(list(wanted.values()), axis=0)
        works.append(HorizonWork(horizon, origins[wanted_by_any], needed, stored))
    return Unit(name, window, tuple(works), seed) if works else None


def _run(shared: _Shared, unit: Unit) -> _UnitResult:
    """A pure function, which runs on a thread or on a worker."""
    new_fits = []
    pieces: dict[str, list[NewRows]] = defaultdict(list)
    timeline = shared.timelines[unit.target]
    for output, rows in unit_rows(timeline, unit, shared.plan, shared.issued_at):
        if fit := _new_fit(output, unit):
            new_fits.append((fit, output.state))
        # A model also runs from origins that only a blend, or another model, still lacks.
        series = SeriesKey(unit.target, output.model, output.horizon)
        wanted = shared.plan.wanted[series][output.origins]
        if not wanted.all():
            rows = NewRows(*(table.filter(wanted) if len(table) else table for table in rows))
        for quarter, days in quarter_slices(rows.forecasts["origin_date"].to_numpy()).items():
            pieces[quarter].append(NewRows(*(_copy(table[days]) for table in rows)))
    return _UnitResult(new_fits, {quarter: NewRows.joined(pieces[quarter]) for quarter in pieces})


def _copy(rows: pa.Table) -> pa.Table:
    """A slice would keep its whole window in memory, and a worker would send all of it."""
    copies = [pa.concat_batches([batch]) for batch in rows.to_batches()]
    return pa.Table.from_batches(copies, rows.schema)


def _new_fit(output: ModelOutput, unit: Unit) -> Fit | None:
    if output.seconds is None:  # it was a stored one
        return None
    return Fit(
        model=output.model,
        target=unit.target,
        window=unit.window.number,
        horizon=output.horizon,
        revision=output.revision,
        sha256=hashlib.sha256(output.state).hexdigest(),
        seconds=output.seconds,
        info=output.info,
    )


def unit_rows(
    timeline: Timeline, unit: Unit, plan: Plan, issued_at: pd.Timestamp | None
) -> Iterator[tuple[ModelOutput, NewRows]]:
    """Run the unit, and give each model's output at each horizon, with its rows."""
    history, cumulative = timeline.history, timeline.history.quantity.cumulative
    works = {work.horizon: work for work in unit.horizons}
    for horizon, outputs in groupby(run_unit(history, unit), lambda output: output.horizon):
        origins = works[horizon].origins
        dates, listed = history.dates[origins], history.listed[origins]
        labels = {
            "target": unit.target,
            "smoothing": history.smoothing,
            "cumulative": cumulative,
            "simulated": timeline.simulated,
            "issued_at": issued_at,
            "window": unit.window.number,
            "version": __version__,
            "origin_date": dates.to_numpy(),
            "horizon": horizon,
            "target_date": timeline.calendar[origins + horizon].to_numpy(),
            "kind": pa.array(plan.kinds(unit.target, dates), pa.string()),
            "partial": history.partial[origins],
        }
        if cumulative:
            labels["tickers"] = ticker_lists(listed, history.tickers)
        for named, output in zip(works[horizon].models, outputs, strict=True):
            # A cumulative backtest is large, so it is rounded. Issued forecasts and those of a
            # user's own model are stored as they were made.
            packing = plan.is_backtest and cumulative and named.is_built_in
            yield output, _rows(output, labels, listed, packing=packing)


def _rows(output: ModelOutput, labels: dict[str, Any], listed: Flags, packing: bool) -> NewRows:
    """A row an origin. `listed` is (origins, tickers)."""
    forecasts, stocks = output.forecasts, output.forecasts.stocks
    columns = labels | {
        "model": output.model,
        "revision": output.revision,
        "state": short_hash(hashlib.sha256(output.state).hexdigest()),
        "lower": forecasts.grid.lower,
        "upper": forecasts.grid.upper,
        "pmf": rounded_pmfs(forecasts.pmfs) if packing else forecasts.pmfs,
        "dispersion": forecasts.dispersion,
        "breadth": forecasts.breadth,
        **dict.fromkeys(DISPERSION_BAND),
    }
    if stocks and stocks.dispersion_band is not None:
        columns |= dict(zip(DISPERSION_BAND, stocks.dispersion_band.T, strict=True))
    cross_section = build_table("forecasts", len(listed), columns)
    if stocks is None:
        return NewRows(cross_section, _NO_STOCKS)
    columns |= stock_columns(listed, stocks, packing)
    return NewRows(cross_section, build_table("stock_forecasts", len(listed), columns))
