"""One real `drnflow schedule` process, whose Prefect server also serves the other tests."""

import os
import re
import signal
import subprocess
import sys
import time
from dataclasses import dataclass
from types import SimpleNamespace

import httpx
import pandas as pd
import pytest

import drnflow
from drnflow.cli import main
from drnflow.flows.prefect_setup import wants_prefect
from drnflow.models.baselines.trailing import Trailing
from tests.small import assert_same_tables, options, small_prices, small_settings, write_prices


def eventually(condition, seconds=150):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.3)
    return value


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    folder = tmp_path_factory.mktemp("schedule")
    settings = small_settings(folder / "run", prices=write_prices(folder / "files"))
    settings.prices["sim_tokyo"].write_text("not Parquet")  # so that the first run fails
    log = folder / "output.txt"
    command = [sys.executable, "-m", "drnflow", "schedule", *options(settings), "--cron=0 0 1 1 *"]
    with log.open("w") as output:
        process = subprocess.Popen(
            command,
            cwd=folder,
            # A home of its own, so that the server holds no other test's flow runs.
            env=os.environ
            | {"PREFECT_HOME": str(folder / "prefect"), "PREFECT_RUNNER_POLL_FREQUENCY": "1"},
            stdout=output,
            stderr=output,
        )
    try:
        address = eventually(lambda: re.search(r"Prefect UI: (\S+)\n", log.read_text()))[1]
        with httpx.Client(base_url=f"{address}/api", timeout=60) as api:
            yield SimpleNamespace(settings=settings, api=api, address=address, folder=folder)
        process.send_signal(signal.SIGTERM)
        assert process.wait(60) == 0, log.read_text()
        with pytest.raises(httpx.ConnectError):
            httpx.get(address)
    finally:
        process.terminate()


@pytest.fixture
def api(served, monkeypatch):
    """The server, as this process's configured Prefect API."""
    from drnflow.flows import prefect_flows  # noqa: F401  (turns usage reporting off first)

    from prefect.settings import PREFECT_API_URL, temporary_settings  # isort: skip

    with temporary_settings({PREFECT_API_URL: f"{served.address}/api"}):
        yield served.api


def post(api, path, body):
    """The server answers 503, and expects another try, while its SQLite file is busy."""
    replies = (api.post(path, json=body) for _ in range(50))
    return next(reply for reply in replies if reply.status_code != 503).raise_for_status()


def listed(api, what, **filters):
    return post(api, f"/{what}/filter", filters).json()


def test_the_server_fires_a_run_that_fails_and_one_that_recovers(served):
    api = served.api
    (deployment,) = eventually(lambda: listed(api, "deployments"))
    assert deployment["entrypoint"] == "drnflow.flows.prefect_flows.daily_flow"
    assert deployment["schedules"][0]["schedule"]["timezone"] == "America/New_York"
    assert "<html" in httpx.get(served.address, follow_redirects=True).text
    settings = api.get("/admin/settings").json()
    assert settings["server"]["analytics_enabled"] is False

    def finished(state):
        wanted = {"state": {"type": {"any_": [state]}}}
        return listed(
            api, "flow_runs", flow_runs=wanted, deployments={"id": {"any_": [deployment["id"]]}}
        )

    # Cron's finest step is a minute, so the waiting is cut short by a schedule of a single moment.
    def fire_soon():
        moment = pd.Timestamp.now("UTC") + pd.Timedelta(seconds=6)
        once = {"schedule": {"interval": 10**7, "anchor_date": moment.isoformat()}}
        post(api, f"/deployments/{deployment['id']}/schedules", [once])
        post(api, f"/deployments/{deployment['id']}/schedule", {})

    post(api, f"/deployments/{deployment['id']}/create_flow_run", {})
    (failed,) = eventually(lambda: finished("FAILED"))
    assert "sim_tokyo.parquet" in failed["state"]["message"]

    write_prices(served.folder / "files")
    fire_soon()
    (completed,) = eventually(lambda: finished("COMPLETED"))
    assert completed["auto_scheduled"]
    forecasts = pd.read_parquet(served.settings.out / "forecasts")
    assert set(forecasts["origin_date"]) == {pd.Timestamp("2011-10-31")}


def test_a_flow_gives_the_direct_runs_tables_and_shows_its_stages(api, tmp_path):
    for name, prefect in (("direct", False), ("flow", True)):
        settings = small_settings(tmp_path / name, models="drn,3be,ensemble", prefect=prefect)
        drnflow.backtest(settings, prices=small_prices())
    assert_same_tables(tmp_path / "direct", tmp_path / "flow")

    flows = {"name": {"any_": ["drnflow-backtest"]}}
    stages = {"ingest", "features", "forecast", "score"}
    eventually(
        lambda: {run["name"][:-4] for run in listed(api, "task_runs", flows=flows)} == stages
    )
    assert any("simulated" in each["description"] for each in listed(api, "artifacts", flows=flows))


def test_a_flow_inherits_the_folders_settings_and_reports_bad_input(api, tmp_path, capsys):
    settings = small_settings(tmp_path / "run", prices=write_prices(tmp_path / "files"))
    drnflow.ingest(settings.replace(prefect=True))
    arguments = ["forecast", "--out", str(settings.out), "--prefect", "--no-report"]
    assert main([*arguments, "--as-of", "2011-08-01"]) == 0
    assert "from 2011-08-01 (live)" in capsys.readouterr().out
    assert main([*arguments, "--smoothing", "9"]) == 2


def test_the_daily_flow_retries_while_closes_are_missing(api, tmp_path, monkeypatch):
    from drnflow.flows import prefect_flows

    settings = small_settings(
        tmp_path / "run", prices=write_prices(tmp_path / "files"), end="2011-08-02"
    )
    late = small_prices()
    late["sim_tokyo"] = late["sim_tokyo"].loc[:"2011-08-01"]
    write_prices(tmp_path / "files", late)
    monkeypatch.setattr(prefect_flows, "RETRY_SECONDS", [0.0])
    assert prefect_flows.daily_flow(settings, return_state=True).is_failed()

    forecast = prefect_flows.jobs.forecast

    def then_the_closes_arrive(*arguments):
        run = forecast(*arguments)
        write_prices(tmp_path / "files")
        return run

    monkeypatch.setattr(prefect_flows.jobs, "forecast", then_the_closes_arrive)
    prefect_flows.daily_flow(settings)
    assert drnflow.load_run(settings.out).forecasts["origin_date"].max() == pd.Timestamp(
        "2011-08-02"
    )


@dataclass(frozen=True)
class KillsItsWorker(Trailing):
    """Kills the first process, other than the test's own, that fits the second window."""

    name = "own"
    marker: object = None
    driver: int = 0

    def fit(self, past, split, horizon, seed):
        if os.getpid() != self.driver and split.train[0] > 0 and not self.marker.exists():
            self.marker.touch()
            os.kill(os.getpid(), signal.SIGKILL)
        return super().fit(past, split, horizon, seed)


def two_workers():
    from distributed import LocalCluster

    loopback = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    return LocalCluster(n_workers=2, threads_per_worker=1, processes=True, **loopback)


def test_dask_gives_the_same_tables_though_a_worker_is_killed(api, tmp_path):
    own = [KillsItsWorker(marker=tmp_path / "killed", driver=os.getpid())]
    settings = small_settings(
        tmp_path / "local", prices=write_prices(tmp_path / "files"), models="drn,ensemble"
    )
    plan = {"grid": {"guard": [True, False]}, "holdout": "2011-09-01"}
    drnflow.backtest(settings, forecasters=own)
    swept = drnflow.sweep(drnflow.Sweep(settings=settings.replace(out=tmp_path / "a"), **plan))
    with two_workers() as cluster:
        remote = settings.replace(out=tmp_path / "dask", dask=cluster.scheduler_address)
        drnflow.backtest(remote, forecasters=own)
        assert (tmp_path / "killed").exists()
        table = drnflow.sweep(drnflow.Sweep(settings=remote.replace(out=tmp_path / "b"), **plan))
    assert_same_tables(tmp_path / "local", tmp_path / "dask")
    pd.testing.assert_frame_equal(table, swept)


def test_prefect_is_used_only_on_request_or_with_an_api(monkeypatch):
    assert not wants_prefect(drnflow.Settings())
    assert wants_prefect(drnflow.Settings(prefect=True))
    monkeypatch.setenv("PREFECT_API_URL", "http://127.0.0.1:9/api")
    assert wants_prefect(drnflow.Settings())
