"""The paper's experiment on real prices, where they are at hand."""

import numpy as np
import pandas as pd
import pytest

import drnflow
from drnflow.data.cleaning.steps import clean_prices
from drnflow.data.market_prices import MarketPrices
from drnflow.data.markets import Market
from drnflow.data.readers import read_closes


@pytest.fixture(scope="module")
def settings(shared, tmp_path_factory):
    markets = ("ftse100", "dow30", "nikkei225")
    prices = {name: shared / "prices" / f"{name}.parquet" for name in markets}
    out = tmp_path_factory.mktemp("real")
    return drnflow.Settings(prices=prices, out=out, horizons=(1, 5, 10), report=False)


def test_the_models_reach_their_accuracy(settings):
    run = drnflow.backtest(settings)
    assert run.forecasts.groupby(["model", "horizon"]).size().unique().tolist() == [1669]
    summary = run.summary().set_index(["model", "horizon"])
    drn, ensemble = summary.loc["drn"], summary.loc["ensemble"]
    assert (1 - drn["skill_vs_persistence"] <= [1.05, 0.97, 0.92]).all()
    assert (1 - ensemble["skill_vs_persistence"] <= [0.79, 0.89, 0.85]).all()
    assert drn.loc[1, "log_density"] == pytest.approx(4.85, abs=0.03)
    assert ensemble.loc[1, "log_density"] > drn.loc[1, "log_density"] + 0.025
    assert ensemble["coverage_90"].between(0.88, 0.92).all()
    assert (ensemble["dispersion_error"] < summary.loc["persistence"]["dispersion_error"]).all()


def test_the_fall_of_rbs_is_a_return_and_the_spike_of_standard_chartered_is_not(settings, tmp_path):
    raw = settings.replace(out=tmp_path, smoothing=1, models="persistence", end="2009-12-31")
    returns = drnflow.backtest(raw).returns.set_index(["ticker", "date"])["return"]
    assert np.expm1(returns["RBS.L", "2009-01-19"]) == pytest.approx(-0.67, abs=0.01)
    kept = returns["STAN.L"].loc["2009-08-03":"2009-08-06"].index
    assert kept.strftime("%d").tolist() == ["03", "06"]


def test_a_real_flip_from_pence_to_pounds_leaves_no_false_return(shared):
    closes = read_closes(shared / "user_files" / "yfinance_history_100x_AET.L.csv").closes
    assert closes.pct_change().min(axis=None) < -0.98
    received = MarketPrices(Market("aet", "XLON"), closes, "test")
    prices = pd.DataFrame(clean_prices(received, closes.index[0], closes.index[-1]).prices)
    assert prices.dropna().pct_change().min(axis=None) > -0.3
