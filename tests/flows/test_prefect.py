"""One real `drnflow schedule` process, whose Prefect server also serves the other tests."""

import os
import re
import signal
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import Mock

import httpx
import pandas as pd
import pytest

import drnflow
from drnflow.cli import main
from drnflow.flows.prefect_setup import wants_prefect
from drnflow.models.baselines.naive import Trailing
from tests import fake_yahoo as fake
from tests.servers import assert_needs_its_password, client, eventually, is_listening, post
from tests.small import (
    FIRST_ORIGIN,
    SECOND_WINDOW,
    assert_same_tables,
    options,
    small_prices,
    small_settings,
    write_prices,
)


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    folder = tmp_path_factory.mktemp("schedule")
    today = pd.Timestamp.now().normalize()  # a scheduled run fails on prices that are out of date
    first, start, last = (f"{today + pd.Timedelta(days=days):%F}" for days in (-300, -240, 2))
    prices = drnflow.simulate_markets(first, last, stocks=12)
    files = write_prices(folder / "files", prices)
    settings = small_settings(folder / "run", prices=files, start=start)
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
        said = r"Prefect UI: (\S+)\nTo log in, paste the line in (\S+)\n"
        address, file = eventually(lambda: re.search(said, log.read_text())).groups()
        password = Path(file).read_text().strip()
        with client(f"{address}/api", password) as api:
            eventually(lambda: listed(api, "deployments"))
            yield SimpleNamespace(
                settings=settings,
                api=api,
                address=address,
                folder=folder,
                password=password,
                prices=prices,
            )
        assert password not in log.read_text()
        process.send_signal(signal.SIGTERM)
        assert process.wait(60) == 0, log.read_text()
        assert not is_listening(f"{address}/api")
    finally:
        process.terminate()


@pytest.fixture
def api(served, monkeypatch):
    """The server, as this process's configured Prefect API."""
    from drnflow.flows import prefect_flows  # noqa: F401  (turns usage reporting off first)

    from prefect.settings import temporary_settings  # isort: skip

    with temporary_settings(
        {"api.url": f"{served.address}/api", "api.auth_string": served.password}
    ):
        yield served.api


def listed(api, what, **filters):
    return post(api, f"/{what}/filter", filters).json()


def test_the_schedules_server_refuses_a_caller_without_its_password(served):
    assert_needs_its_password(f"{served.address}/api", served.folder / "prefect/drnflow-password")


def test_the_server_fires_a_run_that_fails_and_one_that_recovers(served):
    api = served.api
    (deployment,) = listed(api, "deployments")
    assert re.fullmatch("daily-[0-9a-f]{8}", deployment["name"])  # whatever the targets are
    assert deployment["entrypoint"] == "drnflow.flows.prefect_flows.daily_flow"
    assert deployment["schedules"][0]["schedule"]["timezone"] == "America/New_York"
    assert "<html" in httpx.get(served.address, follow_redirects=True, trust_env=False).text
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

    write_prices(served.folder / "files", served.prices)
    fire_soon()
    (completed,) = eventually(lambda: finished("COMPLETED"))
    assert completed["auto_scheduled"]
    forecasts = pd.read_parquet(served.settings.out / "forecasts")
    assert pd.Timestamp.now() - forecasts["origin_date"].min() < pd.Timedelta(days=7)


def test_a_folder_keeps_its_newest_deployment_and_no_other_fires(api, tmp_path):
    from drnflow.flows.schedule import claim_deployment, prefect_session

    flow = post(api, "/flows/", {"name": "drnflow-daily"}).json()
    with prefect_session():
        ending = claim_deployment(tmp_path).removeprefix("daily")
        names = [f"dow30{ending}", f"ftse100{ending}", "ftse100-another"]
        for name in names:
            post(api, "/deployments/", {"name": name, "flow_id": flow["id"]})
        assert claim_deployment(tmp_path) == f"ftse100{ending}"
    assert [each["name"] for each in listed(api, "deployments") if each["paused"]] == names[:1]


@pytest.mark.parametrize(
    ("api_url", "exempt", "expected"),
    [
        ("http://localhost:4200/api", "corp.example", {"no_proxy": "corp.example,localhost"}),
        ("http://127.0.0.1:4200/api", "*", {}),
        ("https://prefect.example/api", "corp.example", {}),
    ],
)
def test_only_this_machine_is_added_to_the_users_no_proxy(monkeypatch, api_url, exempt, expected):
    from drnflow.flows import prefect_flows  # noqa: F401  (turns usage reporting off first)
    from drnflow.flows.server.session import _past_any_proxy

    monkeypatch.setenv("NO_PROXY", exempt)
    assert _past_any_proxy(api_url) == expected


def test_a_flow_gives_the_direct_runs_tables_and_shows_its_stages(api, tmp_path):
    for name, prefect in (("direct", False), ("flow", True)):
        settings = small_settings(tmp_path / name, models="drn,3be,ensemble", prefect=prefect)
        drnflow.backtest(settings, prices=small_prices())
    assert_same_tables(tmp_path / "direct", tmp_path / "flow")

    flows = {"name": {"any_": ["drnflow-backtest"]}}
    stages = {"features", "score", *(f"ingest {name}" for name in small_prices())}
    stages |= {f"retrain sim_london, window from {day:%F}" for day in (FIRST_ORIGIN, SECOND_WINDOW)}
    eventually(lambda: {run["name"] for run in listed(api, "task_runs", flows=flows)} == stages)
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
    once = prefect_flows.forecast_flow(settings, return_state=True)
    assert (once.name, once.is_completed()) == ("Waiting", True)
    assert "waiting for the closes of sim_tokyo" in once.message
    with pytest.raises(drnflow.DrnflowError, match=r"Gave up after 2 tries.*sim_tokyo"):
        prefect_flows.daily_flow(settings)

    forecast = prefect_flows.jobs.forecast

    def then_the_closes_arrive(*arguments):
        run = forecast(*arguments)
        write_prices(tmp_path / "files")
        return run

    monkeypatch.setattr(prefect_flows.jobs, "forecast", then_the_closes_arrive)
    id = prefect_flows.daily_flow(settings, return_state=True).state_details.flow_run_id
    states = api.get("/flow_run_states/", params={"flow_run_id": str(id)}).json()
    assert [state["name"] for state in states][-3:] == ["Waiting", "Running", "Waited"]
    assert drnflow.load_run(settings.out).forecasts["origin_date"].max() == pd.Timestamp(
        "2011-08-02"
    )


@pytest.mark.parametrize(("accident", "tries"), [("offline", 2), ("rate_limit", 2), ("typos", 1)])
def test_the_daily_flow_retries_only_what_a_retry_can_mend(
    api, tmp_path, monkeypatch, accident, tries
):
    from drnflow.flows import prefect_flows

    closes = small_prices()["sim_london"].add_suffix(".L")
    settings = small_settings(
        tmp_path / "run",
        tickers={"mine": [f"{ticker}X" for ticker in closes] if accident == "typos" else [*closes]},
        calendar={"mine": "XLON"},
        target="mine",
        store=tmp_path / "store",
    )
    now = pd.Timestamp("2011-10-31 22:00Z")
    monkeypatch.setattr("drnflow.flows.steps.open_job.current_time", lambda: now)
    monkeypatch.setattr(prefect_flows, "RETRY_SECONDS", [0.0, 0.0])
    forecast, tried = prefect_flows.jobs.forecast, []

    def then_yahoo_recovers(*arguments):
        tried.append(accident)
        try:
            return forecast(*arguments)
        finally:
            yahoo.recover()

    monkeypatch.setattr(prefect_flows.jobs, "forecast", then_yahoo_recovers)
    with fake.fake_yahoo(closes) as yahoo:
        yahoo.offline = accident == "offline"
        yahoo.rate_limit_after = 3 if accident == "rate_limit" else None
        state = prefect_flows.daily_flow(settings, return_state=True)
    assert (len(tried), state.is_completed()) == (tries, accident != "typos")


def test_the_daily_flow_fails_at_once_on_files_that_are_out_of_date(api, tmp_path, monkeypatch):
    from drnflow.flows import prefect_flows

    monkeypatch.setattr(prefect_flows, "RETRY_SECONDS", [0.0])
    forecast = Mock(wraps=prefect_flows.jobs.forecast)
    monkeypatch.setattr(prefect_flows.jobs, "forecast", forecast)
    settings = small_settings(tmp_path / "run", prices=write_prices(tmp_path / "files"))
    state = prefect_flows.daily_flow(settings, return_state=True)
    assert (forecast.call_count, state.is_failed()) == (1, True)
    assert "out of date" in state.message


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
    tradable = settings.replace(out=tmp_path / "c", cumulative=True, target="sim_london,sim_tokyo")
    local = drnflow.backtest(tradable)
    with two_workers() as cluster:
        remote = settings.replace(out=tmp_path / "dask", dask=cluster.scheduler_address)
        drnflow.backtest(remote, forecasters=own)
        assert (tmp_path / "killed").exists()
        table = drnflow.sweep(drnflow.Sweep(settings=remote.replace(out=tmp_path / "b"), **plan))
        far = drnflow.backtest(tradable.replace(out=tmp_path / "d", dask=remote.dask))
    assert_same_tables(local.path, far.path)
    pd.testing.assert_frame_equal(local.stocks, far.stocks)
    pd.testing.assert_frame_equal(local.portfolios, far.portfolios)
    assert_same_tables(tmp_path / "local", tmp_path / "dask")
    pd.testing.assert_frame_equal(table, swept)


def test_prefect_is_used_only_on_request_or_with_an_api(monkeypatch):
    assert not wants_prefect(drnflow.Settings())
    assert wants_prefect(drnflow.Settings(prefect=True))
    monkeypatch.setenv("PREFECT_API_URL", "http://127.0.0.1:9/api")
    assert wants_prefect(drnflow.Settings())
