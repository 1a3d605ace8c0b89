"""The jobs, each written once: ingest, backtest and the daily forecast."""

import datetime
from collections.abc import Mapping
from functools import partial

import pandas as pd

from drnflow.data.markets import current_time
from drnflow.errors import DrnflowError, InputError, option
from drnflow.features.diagnostics import support_misfit
from drnflow.features.period import DAY, last_covered_date, last_priced_date, latest_date_anywhere
from drnflow.flows.executors import Executor
from drnflow.flows.steps.build_history import Prepared, prepare
from drnflow.flows.steps.late_data import (
    absence_notices,
    find_waits,
    out_of_date_error,
    seam_notices,
    split_question,
    thin_day_notices,
)
from drnflow.flows.steps.mode import ConflictError, Mode
from drnflow.flows.steps.open_job import Job, open_job
from drnflow.flows.steps.plan import Plan, plan_backtest, plan_daily
from drnflow.flows.steps.resolve_settings import Request
from drnflow.flows.steps.save import (
    drop_stale_backtest,
    save_forecasts,
    save_inputs,
    save_outcomes,
)
from drnflow.flows.steps.space import require_space
from drnflow.progress import inform, notify, with_progress
from drnflow.reports.run import Run, load_run
from drnflow.risk.notices import holding_notices
from drnflow.setting_types import parse_days
from drnflow.store.folder import WHOLE
from drnflow.store.inputs import quality_table
from drnflow.store.manifest import Wait


def ingest(request: Request, executor: Executor) -> Run:
    """Fetch or read each market's closes into the folder."""
    _refuse_overwrite(request)
    with open_job(request, executor, "ingest") as job:
        if wait := _check_for_splits(job, latest_date_anywhere(job.now)):
            notify(str(wait))
        save_inputs(job)
        if job.mode is Mode.NEW:
            findings = [finding for market in job.markets for finding in market.findings]
            job.folder.write("quality", WHOLE, quality_table(findings))
        job.commit()
        return load_run(job.folder.path)


def backtest(request: Request, executor: Executor) -> Run:
    """Forecast from every test origin, unless the folder has done so from the same inputs."""
    with open_job(request, executor, "backtest") as job:
        finished = job.last_finished_date()
        if wait := _check_for_splits(job, finished):
            raise DrnflowError(str(wait))
        if job.mode is Mode.CONTINUED:
            # The daily job has gone on without a late market, and a backtest cannot take that back.
            last_used = last_priced_date(job.markets, job.settings, finished)
        else:
            last_used = last_covered_date(job.markets, job.settings, finished)
        prepared = _prepare(job, finished, last_used)
        _check_support(job, prepared)
        _notify_of(prepared, "market_away", "lone_row")
        if job.mode is not Mode.CONTINUED:  # a daily folder keeps its closes as a matter of course
            _notify_of(prepared, "kept_closes")

        save_inputs(job)
        _make_backtest(job, prepared, _last_origins(job, prepared))
        return _finish(job, prepared, new_since=None)


def forecast(request: Request, executor: Executor, as_of: datetime.date | str | None = None) -> Run:
    """Issue every forecast that is due, and fill in the outcomes of earlier ones.

    `as_of` is a date whose evening is replayed, or "A..B" for each evening in a span. It fails
    where prices are out of date or a portfolio is at fault, after doing all else that it can.
    """
    _refuse_overwrite(request)
    span = None if as_of is None else _replayed_span(as_of)
    with open_job(request, executor, "forecast") as job:
        evenings, done = _evenings(job, span), job.last_date_done()
        if not evenings:
            return load_run(job.folder.path)
        if wait := _check_for_splits(job, evenings[-1]):
            save_inputs(job)  # the delivery may be gone by the time that the user answers
            job.manifest.waits = [wait]
            job.commit()
            raise DrnflowError(str(wait))

        for evening in with_progress(evenings, "Replaying", len(evenings)) if span else evenings:
            last_used = last_priced_date(job.markets, job.settings, evening)
            prepared = _prepare(job, finished=evening, last_used=last_used)
            job.manifest.waits = find_waits(prepared, job.portfolios.sound)
            if evening == evenings[0]:
                _check_support(job, prepared)
                _refuse_a_stale_start(job, prepared)
                save_inputs(job)
            if job.manifest.revised:
                _make_backtest(job, prepared, job.last_backtest_origins())
            _issue(job, prepared)

        run = _finish(job, prepared, new_since=None if done is None else done + DAY)
        _notify_of(prepared, "lone_row")
        _notify_of_missed_days(job, prepared, done, first_evening=evenings[0])
        _fail_on_missing_inputs(job)
        return run


# The steps that the jobs share.


def _refuse_overwrite(request: Request) -> None:
    if request.settings.overwrite:
        raise InputError(f"Only a backtest can be overwritten. Leave {option('overwrite')} out.")


def _check_for_splits(job: Job, last_day: pd.Timestamp) -> Wait | None:
    """Tell of new jumps between deliveries, and give the wait if one may be a split."""
    for notice in seam_notices(job.markets, job.last_date_done(), last_day):
        notify(notice)
    return split_question(job.markets, job.settings.targets[0], last_day)


def _prepare(job: Job, finished: pd.Timestamp, last_used: pd.Timestamp) -> Prepared:
    """As on the evening of `finished`, from the prices up to `last_used`."""
    done = job.last_date_done()
    if done and finished < done:  # outcomes that are scored already would be lost
        raise ConflictError(
            f"{job.folder.path} holds results up to {done:%Y-%m-%d}, and this run would end on "
            f"{finished:%Y-%m-%d}. Leave {option('end')} out, or give that day or a later one."
        )
    work = partial(
        prepare,
        job.markets,
        job.settings,
        finished=finished,
        last_used=last_used,
        begun=job.manifest.windows,
        side_inputs=job.side_inputs,
    )
    return job.executor.stage("features", work)


def _check_support(job: Job, prepared: Prepared) -> None:
    """A target that has forecasts here is never stopped, since its support cannot change."""
    for name, target in prepared.targets.items():
        if misfit := support_misfit(target.settled, job.settings):
            if job.previous is None or name not in job.previous.windows:
                raise InputError(misfit, advises=["support", "bandwidth"])
            notify(f"{misfit} That takes another {option('out')}, with all the settings.")


def _notify_of(prepared: Prepared, *kinds: str) -> None:
    for finding in prepared.findings:
        if finding.kind in kinds:
            day = f", {finding.date:%Y-%m-%d}" if finding.date else ""
            notify(f"{finding.market}{day}: {finding.seen} ({finding.done}).")


def _make_backtest(job: Job, prepared: Prepared, last_origins: Mapping[str, pd.Timestamp]) -> None:
    """Drop what other inputs or other code made, and then make whatever is missing."""
    drop_stale_backtest(job, prepared)
    plan = plan_backtest(prepared, job.recorded, job.models, job.settings.horizons, last_origins)
    _carry_out(job, prepared, plan)


def _carry_out(job: Job, prepared: Prepared, plan: Plan) -> None:
    require_space(prepared, plan, job.settings)
    save_forecasts(job, prepared, plan)  # each window is a stage of its own
    if job.stock_models:
        # Imported here, so that a smoothed run does not wait for the joint model.
        from drnflow.flows.steps.save_portfolios import save_portfolios

        job.executor.stage("portfolios", lambda: save_portfolios(job, prepared, plan))


def _finish(job: Job, prepared: Prepared, new_since: pd.Timestamp | None) -> Run:
    """Score and commit. Notices about holdings cover the days from `new_since`, or all."""
    for notice in holding_notices(job.portfolios.sound, prepared.universes, new_since):
        notify(notice)
    job.executor.stage("score", lambda: save_outcomes(job, prepared))
    job.commit()
    run = load_run(job.folder.path)
    if job.settings.report:
        from drnflow.reports.html.page import write_page

        job.executor.stage("report", lambda: write_page(run))
    return run


# The backtest's own step.


def _last_origins(job: Job, prepared: Prepared) -> dict[str, pd.Timestamp]:
    """Where each target's backtest ends. In a daily folder, that is before the record began.

    A later day that the daily job missed is that job's to catch up, and so is the newest day.
    """
    issued = job.recorded[job.recorded["kind"] != "backtest"]
    first_issued = issued.groupby("target")["origin_date"].min()
    last_origins = {}
    for name, target in prepared.targets.items():
        last_origins[name] = target.history.dates[-1]
        if job.mode is Mode.CONTINUED:
            last_origins[name] = first_issued.get(name, last_origins[name]) - DAY
    return last_origins


# The daily job's own steps. The rules by which it waits are in steps/late_data.py.


def _replayed_span(as_of: datetime.date | str) -> tuple[datetime.date, datetime.date]:
    first, last = parse_days(option("as_of"), as_of)
    if last > latest_date_anywhere(current_time()).date():
        raise InputError(
            f"{option('as_of', last)} is in the future. Leave it out for today's forecast."
        )
    return first, last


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
    done = job.last_date_done()
    return sorted(day for day in days if done is None or day >= done)


def _refuse_a_stale_start(job: Job, prepared: Prepared) -> None:
    """A record that began with every target out of date would shut out each earlier day."""
    overdue = [wait for wait in job.manifest.waits if wait.overdue]
    if job.mode is Mode.NEW and len(overdue) == len(prepared.targets):
        raise out_of_date_error(overdue)


def _issue(job: Job, prepared: Prepared) -> None:
    """The forecasts that are due on one evening."""
    is_replay = prepared.finished < job.last_finished_date()
    # A forecast is live while the target's next close, its first outcome, is still to come.
    live_days = {}
    for name, target in prepared.targets.items():
        if is_replay:
            live_days[name] = target.last_trading_day(prepared.finished)
        else:
            live_days[name] = target.market.last_finished_day(job.now)
    plan = plan_daily(
        prepared,
        job.recorded,
        job.models,
        job.settings.horizons,
        waits=job.manifest.waits,
        live_days=live_days,
    )
    if any(days.any() for days in plan.wanted.values()):
        job.manifest.replayed |= is_replay
        _tell_of_new_code(job)
    _carry_out(job, prepared, plan)


def _tell_of_new_code(job: Job) -> None:
    """A fit is kept by the code that made it, so an upgrade makes the window's fits again."""
    last_revisions = job.recorded.groupby("model")["revision"].last()
    changed = [
        model.name
        for model in job.models
        if last_revisions.get(model.name, model.revision) != model.revision
    ]
    if changed:
        inform(f"Fitting {', '.join(changed)} again, as the code or the kinds of input changed.")


def _notify_of_missed_days(
    job: Job, prepared: Prepared, done: pd.Timestamp | None, first_evening: pd.Timestamp
) -> None:
    """Of markets that are away, and of days that could not be forecast from."""
    for notice in absence_notices(prepared, since=done or first_evening):
        notify(notice)
    waited = [pd.Timestamp(wait.day) for wait in job.previous.waits] if job.previous else []
    first_new_day = first_evening if done is None else done + DAY
    for notice in thin_day_notices(prepared, job.manifest.waits, min([first_new_day, *waited])):
        notify(notice)


def _fail_on_missing_inputs(job: Job) -> None:
    """Raise the error nearest to the cause, and tell of the others."""
    waits = job.manifest.waits
    late_markets = {market for wait in waits for market in wait.markets}
    errors = []
    for market, failure in job.failures.items():
        if market in late_markets:
            errors.append(failure)
        else:  # this download failed, but it holds no forecast back
            notify(str(failure))
    if overdue := [wait for wait in waits if wait.overdue]:
        errors.append(out_of_date_error(overdue))
    errors += job.portfolios.faults.values()

    for error in errors[1:]:
        notify(str(error))
    if errors:
        raise errors[0]
