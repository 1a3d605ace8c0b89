"""The jobs, each written once: ingest, backtest and the daily forecast."""

import datetime
from collections.abc import Sequence

import numpy as np
import pandas as pd

from drnflow.data.markets import current_time
from drnflow.errors import InputError
from drnflow.features.period import last_covered_date, last_priced_date, latest_date_anywhere
from drnflow.flows.executors.local import Executor
from drnflow.flows.open_job import Job, opened
from drnflow.flows.steps.build_history import Prepared, prepare
from drnflow.flows.steps.make_forecasts import NewRows, make_forecasts
from drnflow.flows.steps.make_portfolios import complete_portfolios
from drnflow.flows.steps.plan import Plan, plan_backtest, plan_daily
from drnflow.flows.steps.refusals import check_support, refuse_changed_inputs, refuse_shorter
from drnflow.flows.steps.resolve_settings import Request
from drnflow.flows.steps.save import (
    clear_results,
    save_forecasts,
    save_inputs,
    save_outcomes,
)
from drnflow.flows.steps.waits import (
    absence_notices,
    find_waits,
    holding_notices,
    out_of_date_error,
)
from drnflow.progress import notify, with_progress
from drnflow.reports.run import Run, load_run
from drnflow.setting_types import parse_days
from drnflow.store.fits import FitStore
from drnflow.store.folder import WHOLE
from drnflow.store.inputs import quality_table
from drnflow.store.ledger import less_superseded


def ingest(request: Request, executor: Executor) -> Run:
    """Fetch or read each market's closes into the folder."""
    _refuse_overwrite(request)
    with opened(request, executor, "ingest") as job:
        save_inputs(job.folder, job.manifest, job.markets, job.books)
        if job.stored is None:
            findings = [finding for market in job.markets for finding in market.findings]
            job.folder.write("quality", WHOLE, quality_table(findings))
        return load_run(job.folder.path)


def backtest(request: Request, executor: Executor) -> Run:
    """Forecast from every test origin that the folder lacks, and score all that it holds."""
    with opened(request, executor, "backtest") as job:
        limit, is_daily = job.last_finished_date(), job.manifest.daily
        # A daily folder has gone on without a late market, and a backtest cannot take that back.
        last_date = last_priced_date if is_daily else last_covered_date
        prepared = _prepare(job, limit, last_date(job.markets, job.settings, limit))
        check_support(prepared, job.settings, job.stored)
        plan = plan_backtest(prepared, job.held, job.models, job.settings.horizons)
        if job.held["revision"].isin([model.revision for model in job.models]).any():
            refuse_changed_inputs(job.folder, prepared, job.settings.kernel_bandwidth, is_daily)
        _tell(prepared, "market_away", "lone_row", *["kept_closes"] * (not is_daily))
        _issue(job, prepared, plan)
        if len(plan.superseded):
            names = ", ".join(plan.superseded["model"].unique())
            notify(f"Made the backtest of {names} again, as other code had made the stored one.")
        return _finish(job, prepared, is_backtest=True)


def forecast(request: Request, executor: Executor, as_of: datetime.date | str | None = None) -> Run:
    """Issue every forecast that is due, and fill in the outcomes of earlier ones.

    `as_of` is a date whose evening is replayed, or "A..B" for each evening in a span. It fails
    where a target's prices are out of date, after doing all that can be done without them.
    """
    _refuse_overwrite(request)
    span = None if as_of is None else parse_days("--as-of", as_of)
    if span and span[1] > latest_date_anywhere(current_time()).date():
        raise InputError(f"--as-of {span[1]} is in the future. Leave it out for today's forecast.")
    with opened(request, executor, "forecast") as job:
        prepared, evenings, done = None, _evenings(job, span), job.done()
        for evening in with_progress(evenings, "Replaying", len(evenings)) if span else evenings:
            prepared = _run_evening(job, evening, is_first=prepared is None)
        if prepared is None:
            return load_run(job.folder.path)
        _tell(prepared, "lone_row")
        for notice in absence_notices(prepared, job.markets, done or evenings[0]):
            notify(notice)
        run = _finish(job, prepared, is_backtest=False)
        _fail_on_missing_prices(job)
        return run


def _tell(prepared: Prepared, *kinds: str) -> None:
    for finding in prepared.findings:
        if finding.kind in kinds:
            day = f", {finding.date:%Y-%m-%d}" if finding.date else ""
            notify(f"{finding.market}{day}: {finding.seen} ({finding.done}).")


def _fail_on_missing_prices(job: Job) -> None:
    """A failed download is an error only where it holds a forecast back."""
    waits = job.manifest.waits
    for name, failure in job.failures.items():
        if any(name in wait.markets for wait in waits):
            raise failure
        notify(str(failure))
    if overdue := [wait for wait in waits if wait.overdue]:
        raise out_of_date_error(overdue)


def _refuse_overwrite(request: Request) -> None:
    if request.settings.overwrite:
        raise InputError("Only a backtest can be overwritten. Leave the setting overwrite out.")


def _evenings(job: Job, span: tuple[datetime.date, datetime.date] | None) -> list[pd.Timestamp]:
    """The last day of each run to make. One before the folder's own last day would add nothing."""
    finished = job.last_finished_date()
    if span is None:
        return [finished]
    first, last = (min(pd.Timestamp(day), finished) for day in span)
    days = {last}
    for received in job.markets:
        if received.market.name in job.settings.targets:
            days.update(received.market.trading_days(first, last))
    done = job.done()
    return sorted(day for day in days if done is None or day >= done)


def _run_evening(job: Job, limit: pd.Timestamp, is_first: bool) -> Prepared:
    prepared = _prepare(job, limit, last_priced_date(job.markets, job.settings, limit))
    if is_first:
        check_support(prepared, job.settings, job.stored)
    replayed = limit < job.last_finished_date()
    job.manifest.waits = waits = find_waits(prepared, job.markets, job.books)
    if job.stored is None and sum(wait.overdue for wait in waits) == len(prepared.targets):
        raise out_of_date_error(waits)  # a record begun here would shut out every earlier --as-of
    # A forecast is live while the target's next close, its first outcome, is still to come.
    live_days = {
        name: target.market.trading_days(target.history.dates[-1], limit)[-1]
        if replayed
        else target.market.last_finished_day(job.now)
        for name, target in prepared.targets.items()
    }
    plan = plan_daily(prepared, job.held, job.models, job.settings.horizons, waits, live_days)
    job.manifest.replayed |= replayed and any(rows.any() for rows in plan.wanted.values())
    _issue(job, prepared, plan)
    return prepared


def _prepare(job: Job, limit: pd.Timestamp, end: pd.Timestamp) -> Prepared:
    if done := job.done():
        refuse_shorter(job.folder, done, limit)
    return job.executor.stage(
        "features", lambda: prepare(job.markets, job.settings, limit, end, job.manifest.windows)
    )


def _issue(job: Job, prepared: Prepared, plan: Plan) -> None:
    job.executor.stage("forecast", lambda: _make_and_save(job, prepared, plan))
    if job.stock_models:
        arguments = job.folder, prepared, job.books, job.stock_models, plan
        job.executor.stage("portfolios", lambda: complete_portfolios(*arguments))
    job.take_stock()


def _make_and_save(job: Job, prepared: Prepared, plan: Plan) -> None:
    """Nothing in the folder changes until every new forecast has been made."""
    store, manifest = FitStore(job.folder, afresh=job.stored is None), job.manifest
    rows = make_forecasts(prepared, job.models, plan, job.settings.seed, store, job.executor)
    _require_stocks(rows, job.stock_models)
    manifest.last_date = max(each.history.dates[-1] for each in prepared.targets.values()).date()
    for name, target in prepared.targets.items():
        dates, begun = target.history.dates, manifest.windows.setdefault(name, [])
        # A window that has no origin yet stays open to prices that fill the gap.
        newest = np.flatnonzero(target.history.usable)[-1]
        new = (each for each in target.windows[len(begun) :] if each.test_start <= newest)
        begun += [each.start_dates(dates) for each in new]
    if job.stored is None:
        clear_results(job.folder)
    manifest.record = less_superseded(manifest.record, plan.superseded)
    save_inputs(job.folder, manifest, job.markets, job.books)
    save_forecasts(job.folder, prepared, store, plan, rows)


def _require_stocks(rows: NewRows, stock_models: Sequence[str]) -> None:
    pooled, by_stock = (set(table["model"].unique().to_pylist()) for table in rows)
    if lacking := sorted((pooled - by_stock) & set(stock_models)):
        raise InputError(
            f"{lacking[0]} forecasts only the cross-section. Give --stock-models one that "
            "forecasts each stock, such as ewma."
        )


def _finish(job: Job, prepared: Prepared, is_backtest: bool) -> Run:
    for notice in holding_notices(prepared, job.books, job.manifest.waits):
        notify(notice)
    arguments = job.folder, prepared, max(job.settings.horizons), job.stock_models
    job.executor.stage("score", lambda: save_outcomes(*arguments, is_backtest))
    run = load_run(job.folder.path)
    if job.settings.report:
        from drnflow.reports.html.page import write_page

        job.executor.stage("report", lambda: write_page(run))
    return run
