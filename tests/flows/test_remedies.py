"""Each refusal and failure of a folder, and that doing what its message says gets past it."""

import json
import re
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pytest

import drnflow
from drnflow.cli import main
from tests.small import files_in, options, small_prices, small_settings, write_prices

DAY, NEXT = "2011-08-01", "2011-08-02"


class Desk:
    """A run folder beside its price files, worked from the command line."""

    def __init__(self, folder, capsys, **changes):
        self.folder, self.out, self.capsys = folder, folder / "run", capsys
        files = {name: folder / f"{name}.parquet" for name in drnflow.SIMULATED_CALENDARS}
        self.settings = small_settings(self.out, prices=files, horizons=1, **changes)

    def deliver(self, through=None, **frames):
        write_prices(self.folder, small_prices(through) | frames)

    def __call__(self, command, *more, status=0):
        """What it says on stderr."""
        self.capsys.readouterr()
        given = main([command, *options(self.settings), *map(str, more)])
        said = self.capsys.readouterr().err
        assert given == status, said
        return said

    def evening(self, day=NEXT, *more, status=0):
        return self("forecast", "--as-of", day, *more, status=status)

    @property
    def run(self):
        return drnflow.load_run(self.out)


@pytest.fixture(scope="module")
def daily_folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("daily")
    settings = small_settings(
        folder / "run", prices=write_prices(folder, small_prices(DAY)), horizons=1
    )
    for day in ("2011-06-29", DAY):
        drnflow.forecast(settings, as_of=day)
    return folder


@pytest.fixture
def desk(daily_folder, tmp_path, capsys):
    desk = Desk(shutil.copytree(daily_folder, tmp_path / "desk"), capsys)
    desk.deliver(NEXT)
    return desk


@pytest.fixture
def new_desk(tmp_path, capsys):
    desk = Desk(tmp_path, capsys)
    desk.deliver()
    return desk


def advised(message, *flags):
    return [
        word for flag in flags for word in (flag, re.search(rf"{flag} ([\d.-]*\d)", message)[1])
    ]


def test_old_prices_fail_and_the_date_that_is_named_works(new_desk):
    said = new_desk("forecast", status=1)
    assert "sim_london are out of date" in said
    assert not (new_desk.out / "manifest.json").exists()
    assert new_desk("forecast", *advised(said, "--as-of")) == ""


@pytest.mark.parametrize("frozen", [False, True])
def test_one_old_target_fails_the_run_after_the_others_are_forecast(desk, frozen):
    london = small_prices("2011-08-10")["sim_london"]
    london.loc[NEXT:] = london.loc[DAY].to_numpy() if frozen else np.nan
    desk.deliver("2011-08-10", sim_london=london)
    said = desk.evening("2011-08-10", "--target", "sim_tokyo", status=1)
    assert "sim_london are out of date" in said
    assert desk.run.forecast(target="sim_tokyo").origin_date == pd.Timestamp("2011-08-10")
    desk.deliver("2011-08-10")
    assert desk.evening("2011-08-10") == ""


def test_forecasts_go_on_while_an_input_is_away_and_after_it_is_back(desk):
    tokyo = small_prices()["sim_tokyo"]
    desk.deliver(sim_tokyo=tokyo.loc[:DAY])
    assert "sim_tokyo has had no usable prices since 2011-08-02" in desk.evening("2011-08-31")
    assert (desk.run.forecast().kind, desk.run.forecast().partial) == ("live", True)
    desk("backtest", "--models", "drn", "--end", "2011-08-31")

    desk.deliver(sim_tokyo=tokyo.drop(tokyo.loc[NEXT:"2011-08-31"].index))
    assert "sim_tokyo had no usable prices" in desk.evening("2011-09-12")
    assert desk.evening("2011-09-13") == ""
    partial = desk.run.forecasts.groupby("origin_date")["partial"].all()
    assert partial[NEXT:"2011-09-01"].all()
    assert not partial["2011-09-02":].any()
    assert desk.run.quality.query("kind == 'market_away'")["market"].tolist() == ["sim_tokyo"]


def test_a_mistyped_year_is_not_used_and_its_correction_is_taken(desk):
    london = small_prices(NEXT)["sim_london"]
    desk.deliver(
        NEXT, sim_london=london.rename(index={london.index[-1]: pd.Timestamp("2012-08-02")})
    )
    assert "2012-08-02: a last row long after" in desk("forecast", status=1)
    desk.deliver(NEXT)
    assert desk.evening() == ""
    assert desk.run.forecast().kind == "live"
    assert desk.run.manifest.markets["sim_london"].last_date == london.index[-1].date()


def test_leavers_that_vanish_from_the_prices_and_the_list_change_no_past_score(desk):
    london, listing = small_prices(NEXT)["sim_london"], desk.folder / "members.csv"
    pd.DataFrame({"ticker": london.columns}).to_csv(listing, index=False)
    desk.evening(DAY, "--members", f"sim_london={listing}")
    scores = desk.run.scores
    desk.deliver("2011-08-03", sim_london=small_prices("2011-08-03")["sim_london"].iloc[-9:, 3:])
    pd.DataFrame({"ticker": london.columns[3:]}).to_csv(listing, index=False)
    # The leavers have a stored close on the day after they left, which must not count.
    assert desk.evening("2011-08-03") == ""
    pd.testing.assert_frame_equal(desk.run.scores.iloc[: len(scores)], scores)
    assert set(desk.run.scores["n_stocks"].iloc[len(scores) :]) == {9}
    assert desk.run.forecast().kind == "live"


@pytest.mark.parametrize("job", [("backtest", "--end", DAY), ("forecast", "--as-of", DAY)])
def test_a_correction_moves_scores_and_no_issued_forecast(desk, job):
    file, before = desk.folder / "corrections.csv", desk.run
    forecasts, stocks = before.forecasts, before.scores["n_stocks"].sum()
    file.write_text("market,ticker,date,verdict\nsim_london,SIML001,2011-07-12,bad_price\n")
    desk(*job, "--corrections", file)
    issued = desk.run.forecasts.query("kind != 'backtest'").reset_index(drop=True)
    pd.testing.assert_frame_equal(issued, forecasts)
    scored = desk.run.scores.query("kind != 'backtest'")["n_stocks"].sum()
    assert scored == stocks - 2 * 2  # two returns, two models


@pytest.mark.parametrize("command", ["ingest", "forecast", "backtest"])
def test_a_daily_folder_never_advises_overwriting(desk, command):
    change = "--smoothing", "20", "--end", NEXT
    said = desk(command, *change, status=2)
    assert "another --out" in said
    assert "--overwrite" not in said
    desk(command, *change, "--out", desk.folder / "other")


def test_only_a_backtest_of_a_backtest_advises_overwriting(new_desk):
    new_desk("backtest", "--end", DAY)
    assert "--overwrite" not in new_desk.evening(NEXT, "--smoothing", "20", status=2)
    assert "--overwrite" in new_desk("backtest", "--smoothing", "20", status=2)
    new_desk("backtest", "--smoothing", "20", "--overwrite")


def test_an_earlier_end_and_a_long_horizon_name_values_that_work(desk):
    assert "results up to 2011-08-01" in desk("forecast", "--end", "2011-07-20", status=2)
    desk("forecast", "--end", DAY)
    said = desk("ingest", "--horizons", "30", status=2)
    assert re.search("--horizons to 18 or less.*fix --train-size.*another --out", said)
    desk.evening(NEXT, "--horizons", "18")


def test_a_backtest_with_a_market_that_stops_names_an_end_that_works(new_desk):
    new_desk.deliver(sim_tokyo=small_prices("2011-07-15")["sim_tokyo"])
    new_desk("backtest", *advised(new_desk("backtest", status=2), "--end"))


def test_other_data_is_refused_and_the_right_data_is_then_taken(desk):
    desk.deliver(NEXT, sim_london=small_prices(DAY)["sim_tokyo"])
    before = files_in(desk.out)
    assert "a week or more" in desk("ingest", status=2)
    assert files_in(desk.out) == before
    desk.deliver(NEXT, sim_london=small_prices(NEXT)["sim_london"].iloc[-6:] / 100)  # in pounds
    assert desk.evening() == ""


@pytest.mark.parametrize(("support", "fault"), [("0.001", "too narrow"), ("0.5", "too wide")])
def test_a_support_that_does_not_fit_is_refused_with_one_that_does(new_desk, support, fault):
    said = new_desk("backtest", "--support", support, status=2)
    assert fault in said
    new_desk("backtest", *advised(said, "--support", "--bandwidth"))
    assert (
        0.85 < new_desk.run.summary().query("model == 'persistence'")["coverage_90"].item() < 0.99
    )


def test_a_running_folder_that_outgrows_its_support_goes_on_and_says_so(desk):
    manifest = json.loads((desk.out / "manifest.json").read_text())
    manifest["settings"]["support"] = 0.001
    (desk.out / "manifest.json").write_text(json.dumps(manifest))
    assert "too narrow" in desk.evening()


def tear(path):
    path.write_bytes(path.read_bytes()[:99])


def flip_bits(path):
    content = bytearray(path.read_bytes())
    content[len(content) // 3] ^= 0xFF
    path.write_bytes(content)


def restore_older(path):
    pq.write_table(pq.read_table(path).slice(0, 6), path)


def delete(path):
    path.unlink()


def delete_all(path):
    shutil.rmtree(path.parent)


@pytest.mark.parametrize("damage", [delete, delete_all, tear, flip_bits, restore_older])
def test_lost_forecasts_stop_the_job_until_they_are_restored_or_written_off(desk, damage):
    backup = shutil.copytree(desk.out, desk.folder / "backup")
    damage(desk.out / "forecasts" / "2011Q3.parquet")
    said = desk.evening(status=1)
    assert "2011Q3.parquet" in said

    restored = shutil.copytree(desk.out, desk.folder / "restored")
    shutil.copytree(backup / "forecasts", restored / "forecasts", dirs_exist_ok=True)
    assert desk.evening(NEXT, "--out", restored) == ""

    (consent := desk.out / re.search(r"empty file (\S+)", said)[1]).touch()
    assert "written off" in desk.evening()
    assert not consent.exists()
    assert "lost_forecasts" in set(desk.run.quality["kind"])
    assert set(
        desk.run.forecasts.query("kind == 'live' and origin_date > '2011-07'")["origin_date"]
    ) == {pd.Timestamp(NEXT)}
    assert desk.evening() == ""


@pytest.mark.parametrize("table", ["stock_forecasts", "portfolio_forecasts"])
def test_the_other_records_are_guarded_too(tmp_path, capsys, table):
    desk = Desk(tmp_path, capsys, cumulative=True)
    desk.deliver()
    desk.evening("2011-06-30..2011-07-01")
    delete(desk.out / table / "2011Q3.parquet")
    assert "is missing" in desk.evening("2011-07-05", status=1)
    (desk.out / "accept-loss").touch()
    desk.evening("2011-07-05")
    remade = pd.read_parquet(desk.out / table).groupby("origin_date")["kind"].first()
    assert remade.tolist() == ["live", "caught_up", "caught_up", "live"]


@pytest.mark.parametrize("name", ["prices/sim_tokyo.parquet", "models/index.json"])
def test_a_damaged_file_that_may_be_deleted_says_so(desk, name):
    tear(desk.out / name)
    said = desk("backtest", "--end", NEXT, status=1)
    assert name in said
    assert "delete it" in said.lower()
    delete(desk.out / name)
    desk("backtest", "--end", NEXT)


def test_deleted_prices_must_be_given_in_full(desk):
    delete(desk.out / "prices" / "sim_tokyo.parquet")
    desk.deliver(NEXT, sim_tokyo=small_prices(NEXT)["sim_tokyo"].iloc[-20:])
    assert "run from 2011-03-01 to 2011-08-01" in desk.evening(status=2)
    desk.deliver(NEXT, sim_tokyo=small_prices(NEXT)["sim_tokyo"].loc["2011-03-01":])
    assert "is made again" in desk.evening()


@pytest.mark.parametrize("change", [("{", ""), ('"target"', '"tar"'), ('"bins"', '"bin"')])
def test_a_damaged_manifest_is_named(desk, change):
    text = (path := desk.out / "manifest.json").read_text()
    path.write_text(text.replace(*change, 1))
    assert "manifest.json is damaged" in desk.evening(status=2)
    path.write_text(text)
    desk.evening()


def test_a_folder_from_dataframes_names_a_file_that_serves(desk):
    drnflow.forecast(drnflow.Settings(out=desk.out, report=False), prices=small_prices(), as_of=DAY)
    command = ["forecast", "--out", str(desk.out), "--no-report", "--as-of", NEXT]
    assert main(command) == 2
    file = re.search(r"--prices \w+=(\S+)\.", desk.capsys.readouterr().err)[1]
    stored = [f"--prices={it.stem}={it}" for it in Path(file).parent.iterdir()]
    assert main([*command, *stored]) == 0


def test_stock_models_that_cannot_serve_name_one_that_can(tmp_path, capsys):
    desk = Desk(tmp_path, capsys, cumulative=True)
    desk.deliver()
    assert "Add it to --models" in desk.evening(DAY, "--stock-models", "pooled", status=2)
    assert "such as ewma" in desk.evening(DAY, "--stock-models", "trailing", status=2)
    desk.evening(DAY, "--stock-models", "ewma")
