import json
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest

import drnflow
from drnflow import DrnflowError, Forecasts, Grid, State
from tests.small import small_prices, small_settings


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    settings = drnflow.Settings(
        out=tmp_path_factory.mktemp("run"),
        calendar=drnflow.SIMULATED_CALENDARS,
        target="sim_london",
        horizons=(1, 10),
        report=False,
    )
    return drnflow.backtest(settings, prices=drnflow.simulate_markets(end="2011-06-30", stocks=40))


def pmfs_of(run, model, horizon=1):
    return np.stack(run.forecasts.query("model == @model and horizon == @horizon")["pmf"])


def test_the_baselines_are_todays_pmf_and_the_mean_of_the_last_sixty(tmp_path):
    run = drnflow.backtest(small_settings(tmp_path), prices=small_prices("2011-07-29"))
    observed = pd.DataFrame(np.stack(run.observed.query("market == 'sim_london'")["pmf"]))
    np.testing.assert_allclose(pmfs_of(run, "persistence"), observed[80:], atol=1e-7)
    np.testing.assert_allclose(
        pmfs_of(run, "trailing"), observed.rolling(60).mean()[80:], atol=1e-7
    )


def test_the_models_have_skill_and_honest_bands_on_simulated_markets(run):
    summary = run.summary().set_index(["model", "horizon"])
    for model in ("carry", "drn_carry", "ensemble"):
        own = summary.loc[model]
        assert (own["skill_vs_persistence"] > 0.05).all()
        assert own["coverage_90"].between(0.86, 0.94).all()
    errors = summary["dispersion_error"]
    assert (errors["ensemble"] < 1.02 * errors["persistence"]).all()
    assert summary.loc["drn", "skill_vs_persistence"].min() > -0.1


def test_carry_finds_that_new_york_leads_and_drn_that_the_target_matters_most(run):
    fits = run.windows.query("window == 0 and horizon == 1").set_index("model")
    lead = json.loads(fits.loc["carry", "details"])["lead"]
    weights = json.loads(fits.loc["drn", "details"])["weights"]
    assert max(lead, key=lead.get) == "sim_new_york"
    assert max(weights, key=weights.get) == "sim_london"
    assert fits.loc["drn", "n_parameters"] == 7


def test_the_ensemble_is_the_stated_blend_of_cdfs(run):
    points = np.linspace(-0.009, 0.009, 7)
    cdfs = {name: run.forecast(model=name, horizon=10).cdf(points) for name in run.models}
    blend = 0.045 * cdfs["trailing"] + 0.955 * (cdfs["carry"] + cdfs["drn_carry"]) / 2
    np.testing.assert_allclose(cdfs["ensemble"], blend, atol=1e-6)


@pytest.mark.parametrize("horizon", [1, 7])
def test_carry_is_the_path_of_the_average_when_prices_stand_still(tmp_path, horizon):
    prices = small_prices()["sim_london"]
    noise = np.random.default_rng(0).normal(0, 1e-5, prices.shape)
    prices.iloc[:] = 100 * np.exp(noise)
    prices.iloc[:20] *= 0.9  # so the average is still catching up, long after the last news
    settings = small_settings(
        tmp_path, calendar={"sim_london": "XLON"}, models="carry", horizons=horizon
    )
    run = drnflow.backtest(
        settings.replace(support=8e-4, bandwidth=1e-6, bins=1000), prices={"sim_london": prices}
    )
    moments = run.moments.query("model == 'carry'").dropna(subset="realized_mean").head(20)
    assert moments["realized_mean"].min() > 1e-5
    np.testing.assert_allclose(moments["q50"], moments["realized_mean"], atol=3e-6)


@pytest.mark.parametrize("changes", [{"hidden": 2, "hidden_bins": 10}, {"loss": "likelihood"}])
def test_other_networks_can_be_chosen(tmp_path, changes):
    settings = small_settings(tmp_path, models="drn", horizons=1, end="2011-07-29", **changes)
    run = drnflow.backtest(settings, prices=small_prices())
    assert run.windows.set_index("model")["n_parameters"]["drn"] == (
        20 if "hidden" in changes else 7
    )
    assert run.summary().set_index("model")["skill_vs_trailing"]["drn"] > 0


@dataclass
class Mine:
    """The mean training pmf, or a fault."""

    fault: str = ""
    name: str = "mine"

    def fit(self, past, split, horizon, seed):
        assert split.validation[-1] + horizon == len(past.dates) - 1
        return State({"mean": past.pmfs[split.train, 0].mean(axis=0)}, {"parameters": 40})

    def predict(self, state, history, origins):
        pmfs = np.tile(state.arrays["mean"], (len(origins), 1))
        if self.fault == "peeks":
            pmfs = history.pmfs[np.minimum(origins + 1, len(history.dates) - 1), 0]
        pmfs = {"nan": pmfs * np.nan, "density": pmfs * 50, "shape": pmfs[1:]}.get(self.fault, pmfs)
        return Forecasts(Grid(-0.02, 0.02, 40), pmfs)


def test_a_users_forecaster_is_scored_beside_the_baselines(tmp_path):
    settings = small_settings(tmp_path)
    run = drnflow.backtest(settings, prices=small_prices(), forecasters=[Mine()])
    assert (run.summary().query("model == 'mine'")["skill_vs_persistence"] < 0).tolist() == [1, 1]


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (Mine("peeks"), "changes when later days are cut off"),
        (Mine("nan"), r"must be finite.*mine, horizon 1, window from 2011-06-28"),
        (Mine("density"), "sum to 1"),
        (Mine("shape"), "have shape"),
        (Mine(name="drn"), "is taken"),
        (Mine, "Pass an instance"),
    ],
)
def test_a_faulty_forecaster_is_an_error_and_writes_nothing(tmp_path, model, message):
    with pytest.raises(DrnflowError, match=message):
        drnflow.backtest(small_settings(tmp_path), prices=small_prices(), forecasters=[model])
    assert not (tmp_path / "forecasts").exists()
