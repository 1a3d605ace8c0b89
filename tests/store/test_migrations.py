"""simulated_format_1.zip holds a run folder and a price store that release 0.1.0 wrote.

The folder has a backtest to 2011-06-30 and daily forecasts to 2011-07-05, of simulated prices.
"""

import itertools
import json
import os
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import drnflow
from drnflow import DrnflowError, InputError, Settings
from drnflow.data.yahoo.price_store import read_history
from drnflow.store.schemas import KEY, TABLES
from tests.small import files_in


@pytest.fixture
def old(tmp_path):
    shutil.unpack_archive(Path(__file__).with_name("simulated_format_1.zip"), tmp_path)
    return tmp_path / "run"


def go_on(folder, job=drnflow.forecast, **arguments):
    prices = {file.stem: pd.read_parquet(file) for file in (folder / "prices").iterdir()}
    return job(Settings(out=folder, report=False), prices=prices, **arguments)


def assert_kept(run, issued):
    pd.testing.assert_frame_equal(run.forecasts.merge(issued[KEY])[issued.columns], issued)


def test_every_table_opens_whole_and_the_folder_is_left_as_it_was(old):
    before, run = files_in(old), drnflow.load_run(old)
    for name in TABLES:
        stored = pd.read_parquet(old / name)
        opened = run.summary() if name == "summary" else getattr(run, name)
        pd.testing.assert_frame_equal(opened[stored.columns], stored)
    assert set(run.returns["target"]) == set(run.windows["target"]) == {"sim_london"}
    assert run.forecast().origin_date == pd.Timestamp("2011-07-05")
    assert "sim_london" in run._repr_html_()
    assert files_in(old) == before


def test_the_price_store_opens(old):
    closes = pd.read_parquet(old / "prices" / "sim_london.parquet")["SIML001"]
    stored = read_history(old.parent / "store", "SIML001")
    np.testing.assert_array_equal(stored.closes, closes)
    np.testing.assert_array_equal(stored.days, closes.index)
    assert stored.splits == {pd.Timestamp("2011-05-03"): 2.0}


def test_the_daily_job_goes_on_and_keeps_every_forecast_and_fit(old):
    issued, fits = pd.read_parquet(old / "forecasts"), files_in(old / "models")
    run = go_on(old, as_of="2011-07-20")
    assert_kept(run, issued)
    assert len(run.forecasts) == len(issued) + 11 * 3 * 2
    assert run.manifest.format_version == 2
    assert set(run.forecasts["state"]) <= set(run.windows["state"])
    assert all(file.exists() for file in fits)
    assert len(pd.read_parquet(old / "forecasts")["revision"].dropna()) == len(run.forecasts)


class Killed(BaseException):
    pass


def test_a_kill_at_any_write_of_the_migration_loses_nothing(old, tmp_path, monkeypatch):
    issued, scored = pd.read_parquet(old / "forecasts"), len(pd.read_parquet(old / "scores"))
    for writes in itertools.count():
        copy, count = shutil.copytree(old, tmp_path / str(writes)), itertools.count()

        def fsync(descriptor, count=count, writes=writes):
            if next(count) == writes:
                raise Killed

        with monkeypatch.context() as patch, pytest.raises(Killed):  # noqa: PT012
            patch.setattr(os, "fsync", fsync)
            go_on(copy, drnflow.ingest)
        run = drnflow.load_run(copy)
        assert_kept(run, issued)
        assert len(run.scores) == scored
        if run.manifest.format_version == 2:
            break
        if writes % 4 == 1:
            assert_kept(go_on(copy, as_of="2011-07-06"), issued)
    assert writes > 10


def test_a_backtest_is_made_again_and_the_daily_forecasts_stay(old, capsys):
    issued = pd.read_parquet(old / "forecasts").query("kind != 'backtest'").reset_index(drop=True)
    run = go_on(old, drnflow.backtest)
    assert_kept(run, issued)
    assert "unrecorded" not in set(run.forecasts.query("kind == 'backtest'")["revision"])
    assert "Made the backtest of" in capsys.readouterr().err


def test_a_newer_folder_is_refused(old):
    manifest = json.loads((old / "manifest.json").read_text())
    (old / "manifest.json").write_text(json.dumps(manifest | {"format_version": 3}))
    for action in (drnflow.load_run, go_on):
        with pytest.raises(InputError, match=r"format 3.*Upgrade drnflow"):
            action(old)


def test_a_missing_column_is_named(old):
    part = old / "scores" / "2011Q2.parquet"
    pd.read_parquet(part).drop(columns="crps").to_parquet(part)
    with pytest.raises(DrnflowError, match=r"lacks the column crps.*Delete it"):
        len(drnflow.load_run(old).scores)
    part.unlink()
    assert go_on(old, as_of="2011-07-05").scores["origin_date"].min() < pd.Timestamp("2011-07-01")


def test_forecasts_that_an_old_folder_has_lost_are_missed(old):
    (old / "forecasts" / "2011Q3.parquet").unlink()
    with pytest.raises(DrnflowError, match=r"2011Q3\.parquet is missing"):
        go_on(old, as_of="2011-07-06")
    (old / "accept-loss").touch()
    kinds = go_on(old, as_of="2011-07-06").forecasts.groupby("origin_date")["kind"].first()
    assert kinds["2011-07":].tolist() == ["caught_up"] * 3 + ["live"]
