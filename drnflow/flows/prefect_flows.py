"""The jobs as Prefect flows: each stage is a task, and the summary an artifact."""

from drnflow.flows.prefect_setup import set_prefect_defaults

set_prefect_defaults()

# ruff: noqa: E402
import datetime
import json
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import replace
from typing import Any

import pandas as pd
from prefect import Flow, flow, get_run_logger, task
from prefect.artifacts import create_table_artifact
from prefect.cache_policies import NO_CACHE
from prefect.client.orchestration import get_client
from prefect.events.worker import EventsWorker
from prefect.logging.handlers import APILogWorker
from prefect.settings import get_current_settings

from drnflow.errors import DrnflowError
from drnflow.flows import jobs
from drnflow.flows.executors.local import Executor, Output
from drnflow.flows.steps.resolve_settings import Request
from drnflow.flows.sweep import sweep
from drnflow.reports.run import Run
from drnflow.settings import Settings
from drnflow.sweep_settings import Sweep

RETRY_SECONDS = [600.0, 1200.0, 2400.0, 4800.0]

# DataFrames and Forecasters cannot be flow parameters, which are JSON of at most 512 KiB.
_python_inputs: ContextVar[Request | None] = ContextVar("python_inputs", default=None)


class PrefectExecutor(Executor):
    def stage(self, name: str, work: Callable[[], Output]) -> Output:
        # A task without arguments: Prefect would otherwise walk through, and hash, every array.
        return task(name=name, cache_policy=NO_CACHE, persist_result=False)(lambda: work())()


@flow(name="drnflow-ingest", persist_result=False)
def ingest_flow(settings: Settings) -> Run:
    """Fetch or read each market's closes."""
    return jobs.ingest(_request(settings), PrefectExecutor())


@flow(name="drnflow-backtest", persist_result=False)
def backtest_flow(settings: Settings) -> Run:
    """Forecast from every test origin, and score the forecasts."""
    with flow_executor(settings) as executor:
        return _published(jobs.backtest(_request(settings), executor))


@flow(name="drnflow-forecast", persist_result=False)
def forecast_flow(settings: Settings, as_of: datetime.date | str | None = None) -> Run:
    """Issue every forecast that is due, and score earlier ones."""
    with flow_executor(settings) as executor:
        return _published(jobs.forecast(_request(settings), executor, as_of))


@flow(name="drnflow-sweep", persist_result=False)
def sweep_flow(plan: Sweep) -> pd.DataFrame:
    """Backtest a grid of settings, and compare them."""
    with flow_executor(plan.settings) as executor:
        table = sweep(plan, executor)
    best = table[table["rank"] <= 10]
    publish("drnflow-comparison", best, f"Ranked on the days before {plan.holdout}.")
    return table


class ClosesMissingError(DrnflowError):
    """The day's closes have not all come in."""


def _still_waiting(_task: Any, _run: Any, state: Any) -> bool:
    return isinstance(state.result(raise_on_failure=False), ClosesMissingError)


@flow(name="drnflow-daily", persist_result=False)
def daily_flow(settings: Settings) -> None:
    """The forecast job as it is scheduled: it tries again while the day's closes are missing."""

    @task(
        cache_policy=NO_CACHE,
        persist_result=False,
        retries=len(RETRY_SECONDS),
        retry_delay_seconds=RETRY_SECONDS,
        retry_condition_fn=_still_waiting,
    )
    def bring_up_to_date() -> None:
        wait = _published(jobs.forecast(Request(settings), PrefectExecutor())).manifest.waiting
        if wait and not wait.overdue:
            raise ClosesMissingError(str(wait))
        if wait:
            get_run_logger().warning(str(wait))

    bring_up_to_date()


def _request(settings: Settings) -> Request:
    inputs = _python_inputs.get()
    return replace(inputs, settings=settings) if inputs else Request(settings)


@contextmanager
def flow_executor(settings: Settings) -> Iterator[Executor]:
    if settings.dask is None:
        yield PrefectExecutor()
    else:
        from drnflow.flows.executors.dask_cluster import cluster_executor

        with cluster_executor(settings.dask, PrefectExecutor()) as executor:
            yield executor


def _published(run: Run) -> Run:
    notice = f" {run.manifest.waiting}" if run.manifest.waiting else ""
    publish("drnflow-summary", run.summary(), f"Scores on {run.manifest.quantity}.{notice}")
    return run


def publish(key: str, table: pd.DataFrame, description: str) -> None:
    create_table_artifact(json.loads(table.to_json(orient="records")), key, description)


def run_flow(job: str, request: Request, **arguments: Any) -> Run:
    flows: dict[str, Flow[..., Run]] = {
        "ingest": ingest_flow,
        "backtest": backtest_flow,
        "forecast": forecast_flow,
    }
    token = _python_inputs.set(request)
    try:
        with prefect_session():
            return flows[job](request.settings, **arguments)
    finally:
        _python_inputs.reset(token)


@contextmanager
def prefect_session() -> Iterator[None]:
    """Check the configured server first, and send every record before a throw-away one stops."""
    if address := get_current_settings().api.url:
        with get_client(sync_client=True) as client:
            if error := client.api_healthcheck():
                raise DrnflowError(
                    f"The Prefect API at {address} does not answer ({error}). Start it, or unset "
                    "PREFECT_API_URL to run without it."
                )
    try:
        yield
    finally:
        with ThreadPoolExecutor(1) as thread:  # draining only blocks outside a notebook's loop
            for worker in (APILogWorker, EventsWorker):
                thread.submit(worker.drain_all, timeout=30)
