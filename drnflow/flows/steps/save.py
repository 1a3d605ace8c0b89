"""What a job writes. None of it shows in the folder until the job commits."""

from collections.abc import Callable
from functools import partial
from itertools import chain
from operator import call

import numpy as np
import pyarrow as pa

from drnflow.errors import InputError, option
from drnflow.evaluation.derived import update_portfolios, update_scores
from drnflow.evaluation.summary import (
    MOMENT_COLUMNS,
    RISK_COLUMNS,
    SCORE_COLUMNS,
    risk_table,
    summarise,
)
from drnflow.flows.executors import map_on_threads
from drnflow.flows.steps.build_history import Prepared
from drnflow.flows.steps.make_forecasts import NewRows, make_forecasts
from drnflow.flows.steps.mode import Mode
from drnflow.flows.steps.open_job import Job
from drnflow.flows.steps.plan import Plan
from drnflow.progress import inform, notify
from drnflow.store.fits import FitStore
from drnflow.store.folder import REVISIONS, WHOLE
from drnflow.store.inputs import (
    is_material,
    list_revisions,
    observed_table,
    quality_table,
    returns_tables,
    store_market,
)
from drnflow.store.migrations import FORMAT_VERSION
from drnflow.store.record import among, append, drop_backtest
from drnflow.store.schemas import BY_QUARTER, SCHEMAS


def save_inputs(job: Job) -> None:
    """The first thing that any job writes."""
    folder, manifest = job.folder, job.manifest
    if job.previous is None:
        folder.clear_results()
        FitStore(folder, afresh=True).save()
    elif job.previous.format_version < FORMAT_VERSION:
        folder.rewrite_tables()
        FitStore(folder, afresh=False).write_index()
    job.side_inputs.store(folder)

    revisions = [found for received in job.markets for found in store_market(folder, received)]
    if last_origins := job.last_backtest_origins():
        backtest_end = max(last_origins.values())
        manifest.revised |= any(is_material(revision, backtest_end) for revision in revisions)
    if job.mode is Mode.CONTINUED:
        list_revisions(folder, revisions)
    elif job.command == "backtest":  # it leaves no row that was made from the earlier prices
        folder.remove_part("quality", REVISIONS)


def drop_stale_backtest(job: Job, prepared: Prepared) -> None:
    """A backtest's row is current if its target's inputs and its model's revision are today's."""
    manifest, seed = job.manifest, job.settings.seed
    inputs = {name: target.backtest_digest(seed) for name, target in prepared.targets.items()}
    unchanged_targets = [name for name in inputs if manifest.backtests.get(name) == inputs[name]]
    is_of_this_job = among("model", [model.name for model in job.models])
    is_of_this_code = among("revision", [model.revision for model in job.models])
    is_stale = ~among("target", unchanged_targets) | (is_of_this_job & ~is_of_this_code)
    manifest.backtests, manifest.revised = inputs, False

    rows_before = job.recorded["model"].value_counts()
    for table in ("forecasts", "stock_forecasts"):
        drop_backtest(job.folder, table, is_stale)
    job.reread_record()
    rows_left = job.recorded["model"].value_counts()
    dropped = {str(name) for name, count in rows_before.items() if count > rows_left.get(name, 0)}
    _tell_of_dropped(job, dropped)


def _tell_of_dropped(job: Job, dropped: set[str]) -> None:
    """A user's own model that was not passed to this job cannot be run again."""
    names = [model.name for model in job.models]
    if remade := [name for name in names if name in dropped]:
        inform(f"Making the backtest of {', '.join(remade)} again: its inputs or code changed.")
    if absent := sorted(dropped - set(names)):
        if job.command == "backtest" and set(absent) & set(job.stock_models):
            raise InputError(
                f"The backtest of {', '.join(absent)} has to be made again. Pass the model in "
                f"forecasters, or name another in {option('stock_models')}."
            )
        notify(
            f"Removed the backtest of {', '.join(absent)}, as its inputs changed. To make it "
            "again, pass the model to drnflow.backtest."
        )


def save_forecasts(job: Job, prepared: Prepared, plan: Plan) -> None:
    """Each quarter is written once it is made, so that rows do not pile up in memory."""
    store = FitStore(job.folder, afresh=False)
    quarters = make_forecasts(
        prepared, job.models, plan, seed=job.settings.seed, store=store, executor=job.executor
    )
    for quarter, rows in quarters:
        _require_stocks(rows, job)
        append(job.folder, "forecasts", quarter, rows.forecasts)
        append(job.folder, "stock_forecasts", quarter, rows.stock_forecasts)
        del rows  # or a quarter would stay in memory while the next window is forecast
    if plan.is_backtest:
        store.keep_only_used()
    store.save()
    job.reread_record()

    last_dates = [target.history.dates[-1] for target in prepared.targets.values()]
    job.manifest.last_date = max(last_dates).date()
    _save_windows(job, prepared, store)


def _save_windows(job: Job, prepared: Prepared, store: FitStore) -> None:
    """Fix the dates of each window that has begun, and list its fits."""
    tables = []
    for name, target in prepared.targets.items():
        dates = target.history.dates
        begun = job.manifest.windows.setdefault(name, [])
        last_usable = np.flatnonzero(target.history.usable)[-1]
        for window in target.windows[len(begun) :]:
            # One that has no origin yet stays open to prices that fill the gap.
            if window.test_start <= last_usable:
                begun.append(window.start_dates(dates))
        tables.append(store.table(name, target.windows, dates))
    job.folder.write("windows", WHOLE, pa.concat_tables(tables))


def _require_stocks(rows: NewRows, job: Job) -> None:
    every_model = set(rows.forecasts["model"].unique().to_pylist())
    with_stocks = set(rows.stock_forecasts["model"].unique().to_pylist())
    if lacking := sorted((every_model - with_stocks) & set(job.stock_models)):
        raise InputError(
            f"{lacking[0]} forecasts only the cross-section. Give {option('stock_models')} one "
            "that forecasts each stock, such as ewma."
        )


def save_outcomes(job: Job, prepared: Prepared) -> None:
    """Bring the tables that follow from the record and the prices up to date."""
    writes = [*_price_writes(job, prepared), *_score_writes(job, prepared)]
    list(map_on_threads(call, writes, prepared.threads))

    folder, targets = job.folder, list(prepared.targets)
    risk = SCHEMAS["risk"].empty_table()
    if job.stock_models:
        risk = risk_table(folder.read("portfolios", RISK_COLUMNS), targets)
        folder.write("risk", WHOLE, risk)
    scores = folder.read("scores", SCORE_COLUMNS)
    moments = folder.read("moments", MOMENT_COLUMNS)
    folder.write("summary", WHOLE, summarise(scores, moments, risk, targets))


def _price_writes(job: Job, prepared: Prepared) -> list[Callable[[], None]]:
    """The writing of each table that follows from the prices alone. Its rows are made lazily."""
    start, simulated = prepared.start, prepared.simulated
    returns = chain.from_iterable(
        returns_tables(target.settled, start, simulated) for target in prepared.targets.values()
    )
    observed = (observed_table(market, start, simulated) for market in prepared.settled.values())
    tables = {"returns": returns, "observed": observed, "quality": quality_table(prepared.findings)}
    return [partial(job.folder.write, name, WHOLE, rows) for name, rows in tables.items()]


def _score_writes(job: Job, prepared: Prepared) -> list[Callable[[], None]]:
    """The scoring of each quarter, and the removal of scores whose forecasts have gone."""
    folder, longest_horizon = job.folder, max(job.settings.horizons)
    settled = {name: target.settled for name, target in prepared.targets.items()}
    quarters = folder.parts("forecasts")
    portfolio_quarters = []
    if job.stock_models:
        portfolio_quarters = sorted({*quarters, *folder.parts("portfolio_forecasts")})

    def score_forecasts(quarter: str) -> None:
        update_scores(
            folder,
            part=quarter,
            targets=settled,
            longest_horizon=longest_horizon,
            stock_models=job.stock_models,
        )

    def score_portfolios(quarter: str) -> None:
        targets = job.portfolios.targets
        update_portfolios(
            folder,
            part=quarter,
            universes=prepared.universes,
            longest_horizon=longest_horizon,
            targets=targets,
        )

    writes: list[Callable[[], None]] = [partial(score_forecasts, quarter) for quarter in quarters]
    writes += [partial(score_portfolios, quarter) for quarter in portfolio_quarters]
    for table in BY_QUARTER:
        due = portfolio_quarters if table == "portfolios" else quarters
        gone = set(folder.parts(table)) - set(due)
        writes += [partial(folder.remove_part, table, quarter) for quarter in gone]
    return writes
