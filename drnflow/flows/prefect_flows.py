"""The jobs as Prefect flows. What they show on Prefect's page is in `prefect_page`."""

from drnflow.flows.prefect_setup import set_prefect_defaults

set_prefect_defaults()

# ruff: noqa: E402
import datetime
import json
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import replace
from functools import wraps
from pathlib import Path
from typing import Any, ParamSpec

import pandas as pd
from prefect import Flow, State, get_run_logger, runtime, task
from prefect.artifacts import create_table_artifact
from prefect.cache_policies import NO_CACHE
from prefect.client.orchestration import get_client
from prefect.states import Completed, Failed

from drnflow.data.markets import current_time
from drnflow.data.yahoo.downloads import YahooUnavailableError
from drnflow.errors import DrnflowError, InputError
from drnflow.flows import jobs
from drnflow.flows import prefect_page as page
from drnflow.flows.executors import Executor, Output, cluster_executor
from drnflow.flows.server.session import prefect_session
from drnflow.flows.steps.resolve_settings import Request
from drnflow.flows.sweep import sweep
from drnflow.progress import printable
from drnflow.reports.run import Run
from drnflow.settings import Settings
from drnflow.sweep_settings import Sweep

RETRY_SECONDS = [600.0, 1200.0, 2400.0, 4800.0]
_BEST_RANKS = 10  # of a sweep, in its artifact

# DataFrames and Forecasters cannot be flow parameters, which are JSON of at most 512 KiB.
_python_inputs: ContextVar[Request | None] = ContextVar("python_inputs", default=None)

Parameters = ParamSpec("Parameters")


class _SessionFlow(Flow[Parameters, Output]):
    """Called with no API configured, a plain flow would start a server that has no password."""

    def __call__(self, *arguments: Any, **options: Any) -> Any:
        with prefect_session():
            return super().__call__(*arguments, **options)


def _flow(job: str) -> Callable[[Callable[Parameters, Output]], Flow[Parameters, Output]]:
    """A flow that may return its state, to give it a name and a message.

    Its caller gets that state's `data`, which is raised if it is an error.
    """

    def decorate(function: Callable[Parameters, Output]) -> Flow[Parameters, Output]:
        @wraps(function)
        def failing_plainly(*arguments: Parameters.args, **options: Parameters.kwargs) -> Any:
            try:
                return function(*arguments, **options)
            except DrnflowError as error:
                get_run_logger().error(printable(str(error)))
                return Failed(message=printable(str(error)), data=error)

        return _SessionFlow(failing_plainly, name=f"drnflow-{job}", persist_result=False)

    return decorate


@_flow("ingest")
def ingest_flow(settings: Settings) -> State[Run]:
    """Fetch or read each market's closes."""
    _begin(settings.out, settings.end)
    with page.showing(settings.out):
        run = jobs.ingest(_request(settings), PrefectExecutor())
    return Completed(message=page.newest_prices(run), data=run)


@_flow("backtest")
def backtest_flow(settings: Settings) -> State[Run]:
    """Forecast from every test origin, and score the forecasts."""
    _begin(settings.out, settings.end)
    with page.showing(settings.out), flow_executor(settings) as executor:
        run = jobs.backtest(_request(settings), executor)
    page.name_run(run.path, page.last_day(run))
    return Completed(message=page.newest_forecasts(run), data=run)


@_flow("forecast")
def forecast_flow(settings: Settings, as_of: datetime.date | str | None = None) -> State[Run]:
    """Issue every forecast that is due, and score earlier ones."""
    _begin(settings.out, as_of or settings.end)
    run, warnings = _forecast(_request(settings), as_of)
    return page.forecast_state(run, warnings)


@_flow("daily")
def daily_flow(settings: Settings) -> State[Run]:
    """The forecast job as it is scheduled: it tries again while closes or Yahoo are missing."""
    _begin(settings.out, settings.end)
    waited_for: list[str] = []
    for seconds in [*RETRY_SECONDS, None]:
        try:
            run, warnings = _forecast(Request(settings))
        except YahooUnavailableError as error:
            waited_for.append(str(error))
        else:
            if not run.manifest.waits:
                return page.forecast_state(run, warnings, waited_for)
            waited_for.append(" ".join(map(str, run.manifest.waits)))
        if seconds is not None:
            page.wait(seconds, reason=waited_for[-1])
    raise DrnflowError(f"Gave up after {len(waited_for)} tries. {waited_for[-1]}")


@_flow("sweep")
def sweep_flow(plan: Sweep) -> pd.DataFrame:
    """Backtest a grid of settings, and compare them."""
    _begin(plan.out, plan.settings.end)
    with page.logging_notices(), flow_executor(plan.settings) as executor:
        table = sweep(plan, executor)
    best = table[table["rank"] <= _BEST_RANKS]
    create_table_artifact(
        json.loads(best.to_json(orient="records")),  # a table artifact takes no float32
        key=page.artifact_key(plan.out),
        description=f"Ranked on the days before {plan.holdout}.",
    )
    return table


def run_as_flow(job: Callable[..., Run], request: Request, **arguments: Any) -> Run:
    """Run a job from Python, with the inputs that cannot be a flow's parameters."""
    flows: dict[Callable[..., Run], Callable[..., Any]] = {
        jobs.ingest: ingest_flow,
        jobs.backtest: backtest_flow,
        jobs.forecast: forecast_flow,
    }
    token = _python_inputs.set(request)
    try:
        return flows[job](request.settings, **arguments)
    finally:
        _python_inputs.reset(token)


def _request(settings: Settings) -> Request:
    inputs = _python_inputs.get()
    return replace(inputs, settings=settings) if inputs else Request(settings)


def _forecast(request: Request, as_of: datetime.date | str | None = None) -> tuple[Run, list[str]]:
    """The folder, and the warnings that the job gave."""
    folder = request.settings.out
    with (
        page.showing(folder) as warnings,
        page.announcing_breaches(folder),
        flow_executor(request.settings) as executor,
    ):
        run = jobs.forecast(request, executor, as_of)
    page.name_run(folder, page.last_day(run))
    return run, warnings


def _begin(folder: Path, day: datetime.date | str | None) -> None:
    """Label the run at once, in case it crashes, and refuse a folder that would not outlive it."""
    page.name_run(folder, day or current_time().date())
    page.tag_run(folder)
    if not folder.is_absolute() and _is_in_a_workers_scratch():
        raise InputError(
            f"out is the relative path '{folder}', and this worker runs each flow in a temporary "
            "folder, which it deletes. Give the deployment an absolute out, or the job variable "
            "working_dir."
        )


def _is_in_a_workers_scratch() -> bool:
    """Whether the current folder is a temporary one that the deployment did not ask for."""
    temporary = Path(tempfile.gettempdir()).resolve()
    if not (runtime.deployment.id and Path.cwd().is_relative_to(temporary)):
        return False
    with get_client(sync_client=True) as client:
        deployment = client.read_deployment(runtime.deployment.id)
    variables = (deployment.job_variables or {}) | (runtime.flow_run.job_variables or {})
    return bool(deployment.work_pool_name) and not variables.get("working_dir")


class PrefectExecutor(Executor):
    def stage(self, name: str, work: Callable[[], Output]) -> Output:
        # Prefect would walk through a task's arguments and its result, so it is shown neither.
        results: list[Output] = []
        kind = name.split()[0]
        as_task = task(name=kind, task_run_name=name, cache_policy=NO_CACHE, persist_result=False)
        as_task(lambda: results.append(work()))()
        return results.pop()


@contextmanager
def flow_executor(settings: Settings) -> Iterator[Executor]:
    if settings.dask is None:
        yield PrefectExecutor()
    else:
        with cluster_executor(settings.dask, PrefectExecutor()) as executor:
            yield executor
