"""What a job writes. None of it shows in the folder until the job commits."""

from functools import partial

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from drnflow.catalogue import EQUAL
from drnflow.errors import InputError, option
from drnflow.evaluation.derived import mend_portfolios, mend_scores
from drnflow.evaluation.portfolios import earlier_origins, portfolio_forecasts
from drnflow.evaluation.risk_table import RISK_COLUMNS, risk_table
from drnflow.evaluation.summary import MOMENT_COLUMNS, SCORE_COLUMNS, summarise
from drnflow.flows.executors.local import map_on_threads
from drnflow.flows.open_job import Job
from drnflow.flows.steps.build_history import Prepared
from drnflow.flows.steps.make_forecasts import NewRows, make_forecasts
from drnflow.flows.steps.plan import Plan
from drnflow.progress import notify
from drnflow.store.fits import FitStore
from drnflow.store.folder import REVISIONS, WHOLE
from drnflow.store.inputs import (
    is_material,
    list_revisions,
    observed_table,
    quality_table,
    returns_tables,
    store_input,
    store_market,
)
from drnflow.store.migrations import FORMAT_VERSION
from drnflow.store.record import append, drop_backtest, quarter_slices, quarters_of
from drnflow.store.schemas import BY_QUARTER, SCHEMAS
from drnflow.store.upgrade import upgrade_folder

_OVERLAP = pd.Timedelta(days=10)  # before a portfolio's last forecast, for days that came late


def save_inputs(job: Job) -> None:
    """The first thing that any job writes."""
    folder, manifest = job.folder, job.manifest
    if job.kept is None:
        folder.clear_results()
        FitStore(folder, afresh=True).save()
    elif job.kept.format_version < FORMAT_VERSION:
        upgrade_folder(folder)
    job.outside.store(folder)

    revisions = [each for received in job.markets for each in store_market(folder, received)]
    if last_origins := job.last_backtest_origins():
        manifest.revised |= any(is_material(it, max(last_origins.values())) for it in revisions)
    if job.command == "backtest" and not manifest.daily:
        folder.remove_part("quality", REVISIONS)  # no row is left that they could concern
    elif job.kept:
        list_revisions(folder, revisions)


def drop_stale_backtest(job: Job, prepared: Prepared) -> None:
    """A backtest's row is current if its target's inputs and its model's revision are today's."""
    manifest, seed = job.manifest, job.settings.seed
    inputs = {name: target.inputs(seed) for name, target in prepared.targets.items()}
    current = [name for name in inputs if manifest.backtests.get(name) == inputs[name]]
    names, revisions = ([getattr(it, key) for it in job.models] for key in ("name", "revision"))
    stale = ~_among("target", current) | (_among("model", names) & ~_among("revision", revisions))
    manifest.backtests, manifest.revised = inputs, False

    before = job.held
    for table in ("forecasts", "stock_forecasts"):
        drop_backtest(job.folder, table, stale)
    job.take_stock()
    left = job.held["model"].value_counts()
    dropped = [
        name for name, count in before["model"].value_counts().items() if count > left.get(name, 0)
    ]
    if remade := [name for name in names if name in dropped]:
        notify(f"Making the backtest of {', '.join(remade)} again: its inputs or code changed.")
    if absent := sorted({*map(str, dropped)} - {*names}):
        if job.command == "backtest" and {*absent} & {*job.stock_models}:
            raise InputError(
                f"The backtest of {', '.join(absent)} has to be made again. Pass the model in "
                f"forecasters, or name another in {option('stock_models')}."
            )
        notify(
            f"Removed the backtest of {', '.join(absent)}, as its inputs changed. To make it "
            "again, pass the model to drnflow.backtest."
        )


def _among(column: str, values: list[str]) -> pc.Expression:
    return pc.field(column).isin(pa.array(values, pa.string()))


def save_forecasts(job: Job, prepared: Prepared, plan: Plan) -> None:
    """Each quarter is written once it is made, so memory does not grow with the years."""
    folder, manifest, store = job.folder, job.manifest, FitStore(job.folder, afresh=False)
    made = make_forecasts(prepared, job.models, plan, job.settings.seed, store, job.executor)
    for part, rows in made:
        _require_stocks(rows, job)
        for table, new in rows._asdict().items():
            append(folder, table, part, new)
    if plan.live_days is None:
        store.keep_only_used()
    store.save()
    job.take_stock()

    manifest.last_date = max(each.history.dates[-1] for each in prepared.targets.values()).date()
    for name, target in prepared.targets.items():
        dates, begun = target.history.dates, manifest.windows.setdefault(name, [])
        # A window that has no origin yet stays open to prices that fill the gap.
        newest = np.flatnonzero(target.history.usable)[-1]
        opening = (each for each in target.windows[len(begun) :] if each.test_start <= newest)
        begun += [each.start_dates(dates) for each in opening]
    fits = (
        store.table(name, it.windows, it.history.dates) for name, it in prepared.targets.items()
    )
    folder.write("windows", WHOLE, pa.concat_tables(fits))


def _require_stocks(rows: NewRows, job: Job) -> None:
    pooled, by_stock = (set(table["model"].unique().to_pylist()) for table in rows)
    if lacking := sorted((pooled - by_stock) & set(job.stock_models)):
        raise InputError(
            f"{lacking[0]} forecasts only the cross-section. Give {option('stock_models')} one "
            "that forecasts each stock, such as ewma."
        )


def save_portfolios(job: Job, prepared: Prepared, plan: Plan) -> None:
    """Work out from the stocks' stored forecasts whatever the portfolios lack."""
    folder, portfolios, table = job.folder, job.portfolios, "portfolio_forecasts"
    is_backtest = plan.live_days is None
    # A portfolio at fault cannot be made again today, so its rows stay.
    unchanged = [*portfolios.faults] if is_backtest else [EQUAL, *portfolios.unchanged]
    owing = [each for each in portfolios.sound if each.name not in unchanged]
    if is_backtest or {*(job.kept.portfolios if job.kept else ())} - {*unchanged}:
        drop_backtest(folder, table, ~_among("portfolio", unchanged))
    for name in {*(job.kept.portfolios if job.kept else ())} - {*portfolios.targets}:
        folder.remove(f"weights/{name}.parquet")
    for each in portfolios.sound:
        store_input(folder, "weights", each.name, each.frame)
    portfolios.unchanged += [each.name for each in owing]

    quarters = folder.parts("stock_forecasts")
    if not quarters:
        return
    days = pd.date_range(pd.Period(quarters[0]).start_time, prepared.end, unit="ns")
    if not (is_backtest or owing):
        lost = [part for part in quarters if not folder.has(table, part)]
        days = days[
            (days >= _first_owed(job, prepared, plan)) | days.to_period("Q").astype(str).isin(lost)
        ]
    kept_models = _among("model", [*job.stock_models])

    def complete(origins: pd.DatetimeIndex) -> None:
        needed = origins.union(earlier_origins(origins, portfolios.sound, prepared.universes))
        wanted = kept_models & pc.field("origin_date").isin(pa.array(needed))
        stocks = pa.concat_tables(
            folder.read("stock_forecasts", parts=[part]).filter(wanted)
            for part in quarters_of(needed)
        )
        rows = portfolio_forecasts(
            stocks, origins, prepared.observations, portfolios.sound, prepared.universes
        )
        append(folder, table, quarters_of(origins)[0], plan.without_late_live(rows))

    list(map_on_threads(complete, [days[each] for each in quarter_slices(days).values()]))


def _first_owed(job: Job, prepared: Prepared, plan: Plan) -> pd.Timestamp:
    """The first day from which a portfolio that has not changed may lack a forecast."""
    held = job.folder.read("portfolio_forecasts", ["portfolio", "model", "origin_date"])
    newest = held.to_pandas().groupby(["portfolio", "model"])["origin_date"].max().to_dict()
    begins = {EQUAL: prepared.start} | {it.name: it.begins for it in job.portfolios.sound}
    firsts = [
        newest[name, model] - _OVERLAP if (name, model) in newest else begins[name]
        for name in begins
        for model in job.stock_models
    ]
    for (target, _, _), wanted in plan.wanted.items():
        firsts += list(prepared.targets[target].history.dates[wanted][:1])
    return min(firsts)


def save_outcomes(job: Job, prepared: Prepared) -> None:
    """Bring the tables that follow from the record and the prices up to date."""
    folder, start, simulated = job.folder, prepared.start, prepared.simulated
    parts, horizon = folder.parts("forecasts"), max(job.settings.horizons)
    targets = {name: target.observations for name, target in prepared.targets.items()}
    observed = (observed_table(it, start, simulated) for it in prepared.observations.values())
    returns = (rows for it in targets.values() for rows in returns_tables(it, start, simulated))
    work = [
        partial(folder.write, "returns", WHOLE, returns),
        partial(folder.write, "observed", WHOLE, observed),
        partial(folder.write, "quality", WHOLE, quality_table(prepared.findings)),
        *(partial(mend_scores, folder, part, targets, horizon, job.stock_models) for part in parts),
    ]
    of_portfolios = (
        sorted({*parts, *folder.parts("portfolio_forecasts")}) if job.stock_models else []
    )
    shown = prepared.universes, horizon, job.portfolios.targets
    work += [partial(mend_portfolios, folder, part, *shown) for part in of_portfolios]
    for table in BY_QUARTER:
        for part in {*folder.parts(table)} - {*(of_portfolios if table == "portfolios" else parts)}:
            folder.remove_part(table, part)
    list(map_on_threads(lambda write: write(), work))

    risk = SCHEMAS["risk"].empty_table()
    if job.stock_models:
        risk = risk_table(folder.read("portfolios", RISK_COLUMNS), [*targets])
        folder.write("risk", WHOLE, risk)
    scores, moments = folder.read("scores", SCORE_COLUMNS), folder.read("moments", MOMENT_COLUMNS)
    folder.write("summary", WHOLE, summarise(scores, moments, risk, [*targets]))
