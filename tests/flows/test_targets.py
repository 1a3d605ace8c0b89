import numpy as np
import pandas as pd
import pytest

import drnflow
from drnflow import InputError
from drnflow.cli import main
from tests.small import assert_same_forecasts, options, small_prices, small_settings, write_prices

MARKETS = ["sim_london", "sim_new_york", "sim_tokyo"]


@pytest.fixture(scope="module")
def together(tmp_path_factory):
    settings = small_settings(tmp_path_factory.mktemp("all"), target="all", models="drn,carry")
    return drnflow.backtest(settings, prices=small_prices())


@pytest.mark.parametrize("target", MARKETS[1:])
def test_each_target_gets_what_a_run_of_its_own_gives(together, target, tmp_path):
    settings = small_settings(tmp_path, target=target, models="drn,carry")
    alone, own = drnflow.backtest(settings, prices=small_prices()), together.for_target(target)
    assert len(own.forecasts) == len(alone.forecasts)
    assert_same_forecasts(own.forecasts, alone.forecasts)
    pd.testing.assert_frame_equal(together.summary(target), alone.summary())
    pd.testing.assert_frame_equal(own.returns, alone.returns)
    np.testing.assert_array_equal(together.forecast(target=target).pmf, alone.forecast().pmf)
    pd.testing.assert_frame_equal(together.pmfs(target=target), alone.pmfs())
    assert target in together.plot_fan(target=target).get_title("left")


def test_tables_hold_every_target_and_methods_take_the_first(together):
    assert together.targets == MARKETS
    assert list(together.summary()["target"].unique()) == MARKETS
    assert together.forecast().target == "sim_london"
    with pytest.raises(InputError, match="Choose from sim_london, sim_new_york"):
        together.forecast(target="ftse100")


def test_a_target_is_added_to_a_folder(tmp_path, capsys):
    settings = small_settings(tmp_path / "run", prices=write_prices(tmp_path / "files"))
    before = drnflow.backtest(settings).forecasts
    assert main(["backtest", "--out", str(settings.out), "--target", "sim_tokyo"]) == 0
    assert "sim_tokyo" in capsys.readouterr().out
    run = drnflow.load_run(settings.out)
    assert run.targets == ["sim_london", "sim_tokyo"]
    pd.testing.assert_frame_equal(run.for_target("sim_london").forecasts, before)
    assert main(["backtest", *options(settings), "--target", "sim_paris"]) == 2


def newest(run):
    rows = run.forecasts.groupby("target").last()
    return {name: f"{row.origin_date:%m-%d} {row.kind}" for name, row in rows.iterrows()}


def test_a_market_that_is_shut_holds_back_no_other(tmp_path):
    settings = small_settings(tmp_path, target="all")
    run = drnflow.forecast(settings, prices=small_prices("2011-08-29"), as_of="2011-08-29")
    assert list(newest(run).values()) == ["08-26 live", "08-29 live", "08-29 live"]
    assert not run.manifest.waits


def test_a_late_market_holds_back_the_others_for_one_day_only(tmp_path):
    settings = small_settings(tmp_path, target="sim_london,sim_tokyo")

    def evening(day):
        prices = small_prices(day) | {"sim_tokyo": small_prices("2011-08-01")["sim_tokyo"]}
        return drnflow.forecast(settings, prices=prices, as_of=day)

    run = evening("2011-08-02")
    assert newest(run) == {"sim_london": "08-01 caught_up", "sim_tokyo": "08-01 caught_up"}
    assert [wait.target for wait in run.manifest.waits] == ["sim_london", "sim_tokyo"]
    run = evening("2011-08-03")
    assert newest(run) == {"sim_london": "08-03 live", "sim_tokyo": "08-01 caught_up"}
    assert run.forecast(target="sim_london").partial
    assert [wait.target for wait in run.manifest.waits] == ["sim_tokyo"]

    run = drnflow.forecast(settings, prices=small_prices("2011-08-04"), as_of="2011-08-04")
    assert run.forecasts.groupby("target")["origin_date"].nunique().tolist() == [4, 4]
