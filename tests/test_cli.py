import os
import shutil
import subprocess
import sys

import pandas as pd
import pytest

from drnflow.cli import main
from tests.small import options, small_prices, small_settings, write_prices


@pytest.fixture
def settings(tmp_path):
    return small_settings(tmp_path / "[red]run", prices=write_prices(tmp_path / "files"))


def test_backtest_prints_each_model_against_the_baselines_and_report_writes_the_page(
    settings, capsys
):
    assert main(["backtest", *options(settings), "--models=carry", "--models=trailing"]) == 0
    printed = capsys.readouterr().out
    assert "Simulated London (sim_london): simulated 50-day smoothed returns" in printed
    assert "the strongest baseline" in printed
    assert "[red]run" in printed
    assert not (settings.out / "report.html").exists()
    assert main(["report", str(settings.out)]) == 0
    assert "Carry formula" in (settings.out / "report.html").read_text()
    assert main(["members", "sim_london", "--out", str(settings.out)]) == 0
    assert capsys.readouterr().out.endswith("SIML010,,\nSIML011,,\n")
    shutil.rmtree(settings.out / "scores")
    assert main(["report", str(settings.out)]) == 2


def test_forecast_says_why_a_day_has_none(settings, tmp_path, capsys):
    prices = small_prices()
    prices["sim_london"] = prices["sim_london"].drop(pd.Timestamp("2011-08-02"))
    write_prices(tmp_path / "files", prices)
    assert main(["forecast", *options(settings), "--as-of=2011-08-03"]) == 0
    assert "up to 2011-08-03, have no forecast" in capsys.readouterr().out


def test_options_win_over_the_config_file(settings, tmp_path):
    (config := tmp_path / "run.toml").write_text("smoothing = 5\nseed = 3\n")
    assert main(["backtest", "--config", str(config), *options(settings), "--smoothing=9"]) == 0
    remembered = pd.read_json(settings.out / "manifest.json", typ="series")["settings"]
    assert (remembered["smoothing"], remembered["seed"]) == (9, 3)


def test_ingest_needs_no_calendar_and_lists_what_it_decided(tmp_path, capsys):
    (file := tmp_path / "a.csv").write_text("My export\nDate;A\n02.01.2020;1,5\n13.01.2020;2,5\n")
    assert main(["ingest", "--prices", f"mine={file}", "--out", str(tmp_path / "run")]) == 0
    assert "My export" in capsys.readouterr().out
    closes = pd.read_parquet(tmp_path / "run" / "prices" / "mine.parquet")
    assert closes["A"].to_dict() == {pd.Timestamp(2020, 1, 2): 1.5, pd.Timestamp(2020, 1, 13): 2.5}


def test_ingest_names_what_it_set_aside(tmp_path, capsys):
    (file := tmp_path / "a.csv").write_text("date,A,B\n2020-01-02,1,2\n2020-01-03,inf,3\n")
    assert main(["ingest", "--prices", f"mine={file}", "--out", str(tmp_path / "run")]) == 0
    assert "set aside infinite values: " in capsys.readouterr().out


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("backtest --prices ftse100=absent.csv", "absent.csv"),
        ("backtest --prices a.csv", "NAME=PATH"),
        ("backtest --prices a=x.csv --prices a=y.csv", "twice"),
        ("backtest --smoothing many", "smoothing cannot be 'many'"),
        ("backtest --config absent.toml", "absent.toml"),
        ("backtest --colour", "--colour. See `drnflow backtest --help`"),
        ("forecast --as-of 2199-01-01", "in the future"),
        ("members ftse100 --out nowhere", "not a run folder"),
        ("forecast --as-of yesterday", "YYYY-MM-DD"),
        ("schedule --cron never", "--cron cannot be 'never'"),
        ("schedule --prices ftse100=absent.csv", "absent.csv"),
        ("report nowhere", "not a run folder"),
        ("", "required"),
    ],
)
def test_bad_input_is_one_message_and_status_2(arguments, message, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    assert main(arguments.split()) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line


@pytest.mark.manual  # it is the README's first example
def test_the_demo_runs_through_a_throw_away_prefect_server_and_exits_cleanly(tmp_path):
    command = [sys.executable, "-m", "drnflow", "demo"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    assert "These prices are simulated" in done.stdout
    assert (tmp_path / "runs" / "demo" / "report.html").exists()


def test_a_member_list_is_printed_as_utf_8_in_any_locale(tmp_path):
    (file := tmp_path / "a.csv").write_text("date,トヨタ,B\n2020-01-06,1,2\n", "utf-8")
    assert main(["ingest", "--prices", f"mine={file}", "--out", str(tmp_path / "run")]) == 0
    command = [sys.executable, "-m", "drnflow", "members", "mine", "--out", tmp_path / "run"]
    printed = subprocess.check_output(command, env=os.environ | {"PYTHONIOENCODING": "ascii"})
    assert printed.decode() == "ticker,joined,left\nトヨタ,,\nB,,\n"
