"""The jobs, each written once: ingest, backtest and the daily forecast."""

import datetime
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np
import pandas as pd

from drnflow.data.market_prices import MarketPrices
from drnflow.data.markets import current_time
from drnflow.errors import InputError
from drnflow.features.period import last_finished_date
from drnflow.files import locked
from drnflow.flows.executors.local import Executor
from drnflow.flows.steps.build_history import Prepared, prepare
from drnflow.flows.steps.load_prices import receive_prices
from drnflow.flows.steps.make_forecasts import Wanted, issue_forecasts
from drnflow.flows.steps.plan import HELD_COLUMNS, due_forecasts, find_wait, missing_forecasts
from drnflow.flows.steps.refusals import (
    refuse_changed_inputs,
    refuse_other_prices,
    refuse_shorter,
    refuse_to_lose_issued,
)
from drnflow.flows.steps.resolve_settings import Request, resolve
from drnflow.flows.steps.save import new_manifest, record_forecasts, record_outcomes, store_inputs
from drnflow.models.interface import Model
from drnflow.models.registry import build_models
from drnflow.reports.run import Run, load_run
from drnflow.settings import Settings
from drnflow.store.fits import FitStore
from drnflow.store.folder import WHOLE, RunFolder
from drnflow.store.inputs import quality_table
from drnflow.store.manifest import Manifest


@dataclass(frozen=True)
class _Job:
    """A locked folder, and the prices that have come in for it."""

    executor: Executor
    settings: Settings
    folder: RunFolder
    stored: Manifest | None  # None where the folder's results, if any, are to be replaced
    held: pd.DataFrame  # the forecasts that it keeps
    markets: list[MarketPrices]
    manifest: Manifest
    now: pd.Timestamp

    def last_finished_date(self) -> pd.Timestamp:
        return last_finished_date((received.market for received in self.markets), self.now)


def ingest(request: Request, executor: Executor) -> Run:
    """Fetch or read each market's closes into the folder."""
    _refuse_overwrite(request)
    with _opened(request, executor) as job:
        job.folder.write_manifest(job.manifest)
        store_inputs(job.folder, job.markets)
        if job.held.empty:
            findings = [finding for market in job.markets for finding in market.findings]
            job.folder.write("quality", WHOLE, quality_table(findings))
        return load_run(job.folder.path)


def backtest(request: Request, executor: Executor) -> Run:
    """Forecast from every test origin that the folder lacks, and score all that it holds."""
    with _opened(request, executor) as job:
        prepared = _prepare(job, job.last_finished_date())
        if job.stored:
            refuse_changed_inputs(job.folder, prepared, job.held, request.forecasters)
        models = build_models(job.settings, request.forecasters)
        wanted = _missing(job, prepared, models)
        return _issue(job, prepared, models, wanted, ["backtest"] * len(prepared.history.dates))


def forecast(request: Request, executor: Executor, as_of: datetime.date | None = None) -> Run:
    """Issue every forecast that is due, and fill in the outcomes of earlier ones."""
    _refuse_overwrite(request)
    if as_of and as_of > (current_time() + pd.Timedelta(hours=14)).date():  # the furthest zone
        raise InputError(f"--as-of {as_of} is in the future. Leave it out for today's forecast.")
    with _opened(request, executor) as job:
        limit = job.last_finished_date()
        replayed = as_of is not None and pd.Timestamp(as_of) < limit
        if as_of and replayed:
            limit = pd.Timestamp(as_of)
            if job.stored and job.stored.last_date and as_of < job.stored.last_date:
                return load_run(job.folder.path)
        prepared = _prepare(job, limit)
        wait = find_wait(prepared, job.markets)
        job.manifest.waiting = wait
        job.manifest.replayed |= replayed

        models = build_models(job.settings, request.forecasters)
        wanted = due_forecasts(prepared, job.held, _missing(job, prepared, models), wait)
        dates = prepared.history.dates
        # A forecast is live while the target's next close, its first outcome, is still to come.
        if replayed:
            today = prepared.target.trading_days(dates[-1], limit)[-1]
        else:
            today = prepared.target.last_finished_day(job.now)
        kinds = np.where(dates == today, "live", "caught_up").tolist()
        return _issue(job, prepared, models, wanted, kinds)


def _refuse_overwrite(request: Request) -> None:
    if request.settings.overwrite:
        raise InputError("--overwrite replaces a backtest, and only `drnflow backtest` takes it.")


@contextmanager
def _opened(request: Request, executor: Executor) -> Iterator[_Job]:
    folder = RunFolder(request.settings.out)
    folder.manifest()  # refuses someone else's folder before a lock file is put in it
    with locked(folder.path):
        stored = folder.manifest()
        held = folder.read("forecasts", HELD_COLUMNS).to_pandas()
        settings = resolve(request, stored, has_results=not held.empty)
        now = current_time()
        if settings.overwrite:
            refuse_to_lose_issued(folder, held)
            held = held.iloc[:0]
        markets = executor.stage("ingest", lambda: receive_prices(request, settings, stored, now))
        manifest = new_manifest(request, settings, markets)
        if stored and not held.empty:
            for received in markets:
                refuse_other_prices(folder, received, settings.start)
            progress = {"last_date", "windows", "replayed"}
            manifest = manifest.model_copy(update=stored.model_dump(include=progress))
        kept = None if held.empty else stored
        yield _Job(executor, settings, folder, kept, held, markets, manifest, now)


def _prepare(job: _Job, limit: pd.Timestamp) -> Prepared:
    prepared = job.executor.stage(
        "features", lambda: prepare(job.markets, job.settings, limit, job.manifest.windows)
    )
    if job.stored:
        refuse_shorter(job.folder, job.stored, prepared)
    return prepared


def _missing(job: _Job, prepared: Prepared, models: Sequence[Model]) -> Wanted:
    names = [model.name for model in models]
    return missing_forecasts(prepared, job.held, names, job.settings.horizons)


def _issue(
    job: _Job, prepared: Prepared, models: Sequence[Model], wanted: Wanted, kinds: Sequence[str]
) -> Run:
    folder, settings, stage = job.folder, job.settings, job.executor.stage
    stage("forecast", lambda: _make_and_record(job, prepared, models, wanted, kinds))
    stage("score", lambda: record_outcomes(folder, prepared, max(settings.horizons)))
    run = load_run(folder.path)
    if settings.report:
        from drnflow.reports.html.page import write_page

        stage("report", lambda: write_page(run))
    return run


def _make_and_record(
    job: _Job, prepared: Prepared, models: Sequence[Model], wanted: Wanted, kinds: Sequence[str]
) -> None:
    """Nothing in the folder changes until every new forecast has been made."""
    store, seed = FitStore(job.folder, afresh=job.stored is None), job.settings.seed
    forecasts = issue_forecasts(prepared, models, wanted, kinds, seed, store, job.executor)
    dates = prepared.history.dates
    job.manifest.last_date = dates[-1].date()
    job.manifest.windows += [
        window.start_dates(dates) for window in prepared.windows[len(job.manifest.windows) :]
    ]
    if job.stored is None:
        job.folder.clear_results()
    record_forecasts(job.folder, job.manifest, job.markets, prepared, store, forecasts)
