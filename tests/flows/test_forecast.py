import re
import shutil

import numpy as np
import pandas as pd
import pytest

import drnflow
from drnflow import DrnflowError, InputError
from drnflow.data.markets import Market
from drnflow.features import period
from tests.small import (
    SECOND_WINDOW,
    assert_same_forecasts,
    files_in,
    small_prices,
    small_settings,
)


def evening(settings, day, prices=None):
    """The run of `day`, with only the prices that existed then."""
    known = {name: frame.loc[:day] for name, frame in (prices or small_prices()).items()}
    return drnflow.forecast(settings, prices=known, as_of=day)


def kinds(run):
    by_day = run.forecasts.groupby("origin_date")["kind"].first()
    return dict(zip(by_day.index.strftime("%m-%d"), by_day, strict=True))


def test_daily_runs_give_the_backtests_numbers(tmp_path):
    settings = small_settings(tmp_path / "daily", models="drn,ensemble")
    windows = []
    for day in ["09-02", "09-05", "09-06", "09-07", "09-07", "09-14", "09-17"]:
        run = evening(settings, f"2011-{day}")
        windows.append(sorted(set(run.windows["window"])))
    assert windows == [[0]] * 3 + [[0, 1]] * 4
    assert run.windows.query("window == 1")["test_start"].unique() == [SECOND_WINDOW]
    assert kinds(run) == {
        **dict.fromkeys(["09-02", "09-05", "09-06", "09-07", "09-14", "09-16"], "live"),
        **dict.fromkeys(["09-08", "09-09", "09-12", "09-13", "09-15"], "caught_up"),
    }
    assert set(run.summary()["kind"]) == {"live", "caught_up"}
    assert run.manifest.replayed

    backtest = drnflow.backtest(settings.replace(out=tmp_path / "back"), prices=small_prices())
    assert len(run.forecasts) == 11 * 6 * 2
    assert_same_forecasts(run.forecasts, backtest.forecasts)
    both = run.scores.merge(backtest.scores, on=["model", "horizon", "origin_date"])
    assert len(both) == (10 + 8) * 6
    np.testing.assert_allclose(both["cramer_x"], both["cramer_y"], rtol=1e-4)


def test_a_forecast_from_an_earlier_end_is_not_live(tmp_path):
    run = drnflow.forecast(small_settings(tmp_path, end="2011-10-31"), prices=small_prices())
    assert kinds(run) == {"10-31": "caught_up"}
    assert pd.read_parquet(tmp_path / "scores").empty


@pytest.mark.parametrize(
    ("now", "finished"),
    [
        ("2011-10-31 17:30", "2011-10-30"),  # London has closed, and New York not yet
        ("2011-10-31 20:29", "2011-10-30"),
        ("2011-10-31 20:31", "2011-10-31"),
        ("2011-07-04 16:30", "2011-07-04"),  # New York is shut
    ],
)
def test_a_day_is_finished_once_every_market_has_closed(now, finished):
    markets = [Market(name, code) for name, code in drnflow.SIMULATED_CALENDARS.items()]
    assert period.last_finished_date(markets, pd.Timestamp(now, tz="UTC")) == pd.Timestamp(finished)


def test_a_backtest_is_extended_and_what_was_issued_is_never_overwritten(tmp_path):
    settings = small_settings(tmp_path)
    drnflow.backtest(settings.replace(end="2011-09-01"), prices=small_prices())
    run = evening(settings, "2011-09-05")
    assert list(kinds(run).values())[-3:] == ["backtest", "caught_up", "live"]
    before = files_in(tmp_path)
    with pytest.raises(InputError, match="never replaces"):
        drnflow.backtest(settings.replace(overwrite=True), prices=small_prices())
    evening(settings, "2011-08-01")
    assert files_in(tmp_path) == before


@pytest.mark.parametrize("missing", [2, 12])
def test_a_short_day_waits_for_a_retry(tmp_path, missing):
    settings, short = small_settings(tmp_path), small_prices()
    short["sim_tokyo"].loc["2011-08-02", short["sim_tokyo"].columns[:missing]] = np.nan
    evening(settings, "2011-08-01")
    run = evening(settings, "2011-08-02", short)
    assert list(kinds(run)) == ["08-01"]
    assert "2011-08-02 is waiting for the closes of sim_tokyo" in str(run.manifest.waiting)

    shutil.copytree(tmp_path, stayed := tmp_path.with_name(f"stayed{missing}"))
    retried = evening(settings, "2011-08-02")
    assert kinds(retried)["08-02"] == "live"
    assert retried.manifest.waiting is None
    assert not retried.forecasts["partial"].any()

    later = evening(settings.replace(out=stayed), "2011-08-03", short)
    assert kinds(later)["08-02"] == "caught_up"
    assert later.forecasts.groupby("origin_date")["partial"].all().tolist() == [False, True, False]


def test_days_with_too_few_returns_are_named_once_and_caught_up_later(tmp_path, capsys):
    settings, gap = small_settings(tmp_path), small_prices()
    gap["sim_london"].loc["2011-08-02"] = np.nan
    said = {}
    for day in ("08-01", "08-02", "08-03", "08-04"):
        run = evening(settings, f"2011-{day}", gap)
        said[day] = re.findall("has no forecast from (.*?):", capsys.readouterr().err)
    assert list(kinds(run)) == ["08-01", "08-04"]
    assert said == {"08-01": [], "08-02": [], "08-03": ["2011-08-02 and 2011-08-03"], "08-04": []}
    mended = kinds(evening(settings, "2011-08-04"))
    assert mended["08-02"] == mended["08-03"] == "caught_up"


def test_a_daily_run_says_when_new_code_fits_its_models_again(tmp_path, capsys, monkeypatch):
    settings = small_settings(tmp_path)
    evening(settings, "2011-08-01")
    evening(settings, "2011-08-02")
    assert "Fitting" not in capsys.readouterr().err
    monkeypatch.setattr("drnflow.models.registry.code_digest", lambda: "upgraded")
    run = evening(settings, "2011-08-03")
    assert f"Fitting {', '.join(run.models)} again" in capsys.readouterr().err
    evening(settings, "2011-08-04")
    assert "Fitting" not in capsys.readouterr().err


def test_a_revision_changes_outcomes_and_is_listed_but_no_forecast_moves(tmp_path):
    settings, revised = small_settings(tmp_path), small_prices()
    evening(settings, "2011-08-01")
    first = evening(settings, "2011-08-02")
    forecasts, scores = first.forecasts, first.scores
    revised["sim_london"].loc["2011-08-02", "SIML000"] *= 1.05
    revised["sim_london"]["SIML001"] *= 0.95  # a dividend, which moves no return
    for _ in range(2):
        run = evening(settings, "2011-08-02", revised)
    pd.testing.assert_frame_equal(run.forecasts, forecasts)
    assert (run.scores["crps"] != scores["crps"]).all()
    listed = run.quality.query("kind == 'revision'")
    assert listed[["ticker", "date"]].to_numpy().tolist() == [
        ["SIML000", pd.Timestamp("2011-08-02")]
    ]


def test_a_real_crash_is_scored_on_its_own_date_once_it_is_confirmed(tmp_path):
    settings, prices = small_settings(tmp_path, smoothing=1, horizons=1), small_prices()
    prices["sim_london"].loc["2011-08-02":, "SIML000"] *= 0.6
    evening(settings, "2011-08-01", prices)
    columns = ["n_stocks", "n_outside", "provisional"]
    assert evening(settings, "2011-08-02", prices).scores.loc[0, columns].tolist() == [11, 0, True]
    assert evening(settings, "2011-08-05", prices).scores.loc[0, columns].tolist() == [12, 1, False]


def test_a_stored_model_is_checked_by_its_hash(tmp_path):
    settings = small_settings(tmp_path, models="carry", horizons=1)
    fitted = evening(settings, "2011-08-01").windows
    assert evening(settings, "2011-08-02").windows["seconds"].equals(fitted["seconds"])
    (file,) = (tmp_path / "models").glob("carry-*.safetensors")
    file.write_bytes(file.read_bytes()[:-1] + b"!")
    with pytest.raises(DrnflowError, match="does not match its hash"):
        evening(settings, "2011-08-03")
    file.unlink()
    assert evening(settings, "2011-08-03").windows["state"].equals(fitted["state"])


def test_derived_tables_are_rebuilt(tmp_path):
    settings = small_settings(tmp_path)
    scores = drnflow.backtest(settings, prices=small_prices()).scores
    shutil.rmtree(tmp_path / "moments")
    (tmp_path / "scores" / "2011Q3.parquet").write_bytes(b"torn")
    pd.testing.assert_frame_equal(evening(settings, "2011-10-31").scores, scores)
