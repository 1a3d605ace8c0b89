"""Folders of simulated prices that earlier releases wrote.

Each has a backtest to 2011-06-30 and daily forecasts to 2011-07-05. Format 1, from release 0.1.0,
comes with a price store. Format 2, from release 0.2.0, is cumulative and has a portfolio.
"""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import drnflow
from drnflow import DrnflowError, InputError, Settings
from drnflow.cli import main
from drnflow.data.yahoo.price_store import read_history
from drnflow.store.folder import RunFolder
from drnflow.store.migrations import FORMAT_VERSION
from drnflow.store.schemas import RECORDS, SCHEMAS
from tests.small import files_in


def unpacked(version, folder):
    shutil.unpack_archive(Path(__file__).with_name(f"simulated_format_{version}.zip"), folder)
    return folder / "run"


@pytest.fixture(params=[1, 2])
def old(request, tmp_path):
    return unpacked(request.param, tmp_path)


def go_on(folder, job=drnflow.forecast, **arguments):
    prices = {file.stem: pd.read_parquet(file) for file in (folder / "prices").iterdir()}
    return job(Settings(out=folder, report=False), prices=prices, **arguments)


def record_of(folder):
    """As any tool reads it."""
    return {name: pd.read_parquet(folder / name) for name in RECORDS if (folder / name).exists()}


def assert_kept(folder, record):
    for name, rows in record.items():
        now = RunFolder(folder).read(name).to_pandas()
        pd.testing.assert_frame_equal(now.merge(rows[RECORDS[name]])[rows.columns], rows)


def test_every_table_opens_whole_and_the_folder_is_left_as_it_was(old):
    before, run = files_in(old), drnflow.load_run(old)
    for name in filter(lambda name: (old / name).exists(), SCHEMAS):
        stored = pd.read_parquet(old / name)
        opened = RunFolder(old).read(name).to_pandas()
        pd.testing.assert_frame_equal(opened[stored.columns], stored)
    assert set(run.returns["target"]) == set(run.windows["target"]) == {"sim_london"}
    assert run.forecast().origin_date == pd.Timestamp("2011-07-05")
    assert "sim_london" in run._repr_html_()
    assert files_in(old) == before


def test_the_stocks_of_format_2_answer_as_they_were_issued(tmp_path):
    run = drnflow.load_run(unpacked(2, tmp_path))
    stocks = run.select("stocks", origins=["2011-07-05"], horizon=3).set_index("ticker")
    quantiles = run.joint(horizon=3).quantiles
    np.testing.assert_array_equal(quantiles, stocks[quantiles.columns])
    assert main(["report", str(run.path)]) == 0


def test_the_price_store_opens(tmp_path):
    closes = pd.read_parquet(unpacked(1, tmp_path) / "prices" / "sim_london.parquet")["SIML001"]
    stored = read_history(tmp_path / "store", "SIML001")
    np.testing.assert_array_equal(stored.closes, closes)
    np.testing.assert_array_equal(stored.days, closes.index)
    assert stored.splits == {pd.Timestamp("2011-05-03"): 2.0}


def test_the_daily_job_goes_on_and_keeps_every_figure_and_fit(old):
    record, fits = record_of(old), files_in(old / "models")
    run = go_on(old, as_of="2011-07-20")
    assert_kept(old, record)
    for name, rows in record_of(old).items():
        assert list(rows) == SCHEMAS[name].names
        a_day = (record[name]["origin_date"] == "2011-07-05").sum()
        assert len(rows) == len(record[name]) + 11 * a_day
    assert run.manifest.format_version == FORMAT_VERSION
    assert set(run.forecasts["state"]) <= set(run.windows["state"])
    assert all(file.exists() for file in fits)


def test_a_kill_at_any_step_of_the_migration_loses_nothing(old, tmp_path, monkeypatch):
    record, scored, steps, real = (
        record_of(old),
        len(pd.read_parquet(old / "scores")),
        [],
        Path.replace,
    )

    def photograph(source, target):
        """A kill leaves the files as they are, with no tidying up."""
        steps.append(shutil.copytree(old, tmp_path / str(len(steps))))
        return real(source, target)

    with monkeypatch.context() as patch:
        patch.setattr(Path, "replace", photograph)
        go_on(old, drnflow.ingest)
    versions = [drnflow.load_run(copy).manifest.format_version for copy in steps]
    assert (versions[0] < FORMAT_VERSION, versions[1:]) == (True, [FORMAT_VERSION] * len(steps[1:]))
    assert len(steps) > 10
    for copy in steps[::3]:
        assert_kept(copy, record)
        assert len(drnflow.load_run(copy).scores) == scored
    for copy in steps[0], steps[-5]:
        assert go_on(copy, as_of="2011-07-06").forecast().origin_date == pd.Timestamp("2011-07-06")
        assert_kept(copy, record)


def test_a_backtest_is_made_again_and_the_daily_forecasts_stay(old, capsys):
    before = record_of(old)
    run = go_on(old, drnflow.backtest)
    issued = {name: rows.query("kind != 'backtest'") for name, rows in before.items()}
    assert_kept(old, {name: rows.reset_index(drop=True) for name, rows in issued.items()})
    remade = run.forecasts.query("kind == 'backtest'")
    assert set(remade["version"]) == {drnflow.__version__}
    assert "Making the backtest of" in capsys.readouterr().err


def test_a_newer_folder_is_refused(old):
    manifest, newer = json.loads((old / "manifest.json").read_text()), FORMAT_VERSION + 1
    (old / "manifest.json").write_text(json.dumps(manifest | {"format_version": newer}))
    for action in (drnflow.load_run, go_on):
        with pytest.raises(InputError, match=rf"format {newer}.*Upgrade drnflow"):
            action(old)


def test_a_missing_column_is_named(tmp_path):
    old = unpacked(1, tmp_path)
    part = old / "scores" / "2011Q2.parquet"
    pd.read_parquet(part).drop(columns="crps").to_parquet(part)
    with pytest.raises(DrnflowError, match=r"lacks the column crps.*Delete it"):
        len(drnflow.load_run(old).scores)
    part.unlink()
    assert go_on(old, as_of="2011-07-05").scores["origin_date"].min() < pd.Timestamp("2011-07-01")


def test_forecasts_that_an_old_folder_has_lost_are_missed(old):
    (old / "forecasts" / "2011Q3.parquet").unlink()
    for action in (
        lambda: go_on(old, as_of="2011-07-06"),
        lambda: drnflow.load_run(old).forecast(),
    ):
        with pytest.raises(DrnflowError, match=r"2011Q3\.parquet is missing"):
            action()
    (old / "accept-loss").touch()
    kinds = go_on(old, as_of="2011-07-06").forecasts.groupby("origin_date")["kind"].first()
    assert kinds["2011-07":].tolist() == ["caught_up"] * 3 + ["live"]
