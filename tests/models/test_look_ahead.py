"""Cut the prices off after a date, and every forecast up to that date stays the same."""

import json

import numpy as np
import pandas as pd
import pytest

import drnflow
from drnflow.catalogue import ONE_DAY
from drnflow.data.simulated import simulated_results
from drnflow.distributions.quantile_functions import QUANTILES
from drnflow.store.schemas import DISPERSION_BAND, KEY, PORTFOLIO_FORECAST
from tests.small import assert_same_forecasts, small_prices, small_settings

CUTS = {
    "on a spike": "2011-07-12",
    "inside a real crash": "2011-07-21",
    "inside a split, on the first day of a window": "2011-09-07",
    "on a change of unit in another market": "2011-09-15",
}


def damaged_prices(through=None):
    prices = small_prices()
    london, new_york = prices["sim_london"], prices["sim_new_york"]
    london.loc["2011-06-27":, "SIML003"] *= 0.6  # undecided when the first window is fitted
    london.loc["2011-07-12", "SIML000"] *= 3
    london.loc["2011-07-20":, "SIML001"] *= 0.4
    london.loc["2011-09-06":, "SIML002"] /= 2
    london.loc[:"2011-08-01", "SIML004"] = None  # not yet listed at the first two cuts
    new_york.loc["2011-09-15":, "SIMN000"] *= 100
    return {name: it.loc[:through].dropna(axis=1, how="all") for name, it in prices.items()}


def forecasts(folder, through, smoothing):
    models = "all" if smoothing > 1 else "drn,ensemble"
    settings = small_settings(folder, models=models, horizons=2, smoothing=smoothing)
    return drnflow.backtest(settings, prices=damaged_prices(through)).forecasts


@pytest.fixture(scope="module", params=[50, 1])
def whole(request, tmp_path_factory):
    return forecasts(tmp_path_factory.mktemp("whole"), None, request.param)


@pytest.mark.parametrize("cut", CUTS.values(), ids=CUTS)
def test_no_model_looks_ahead(whole, cut, tmp_path):
    smoothing = int(whole["smoothing"][0])
    early = forecasts(tmp_path, cut, smoothing)
    assert smoothing == 1 or set(early["model"]) == set(ONE_DAY.paths)
    assert len(early) == (whole["origin_date"] <= cut).sum()
    assert_same_forecasts(early, whole)


def cumulative_run(folder, through):
    settings = small_settings(
        folder,
        cumulative=True,
        models="ensemble,garch,drn,lse",
        stock_models="ensemble,garch",
        horizons=(1, 4),
    )
    weights = pd.DataFrame({"ticker": ["SIML000", "SIML001", "SIML002"], "weight": [1, -1, 0.5]})
    prices, whole = damaged_prices(through), damaged_prices()["sim_london"]
    # Dates are known ahead, but not their reactions. Half have no timing.
    events = simulated_results(whole).sort_values("ticker", ignore_index=True)
    events.loc[::2, "timing"] = None
    return drnflow.backtest(
        settings,
        prices=prices,
        portfolios={"mine": weights},
        events=events,
        features={"coming": coming_sizes(whole).loc[:through]},
    )


def coming_sizes(closes):
    """A feature that tells so much that the fits are sure to use it."""
    return np.log(closes).diff().abs().shift(-1) + 0.01


@pytest.fixture(scope="module")
def whole_cumulative(tmp_path_factory):
    return cumulative_run(tmp_path_factory.mktemp("cumulative"), None)


@pytest.mark.parametrize("cut", list(CUTS.values())[:3], ids=list(CUTS)[:3])
def test_no_stock_portfolio_or_scenario_looks_ahead(whole_cumulative, cut, tmp_path):
    early, whole = cumulative_run(tmp_path, cut), whole_cumulative
    assert_same_forecasts(early.forecasts, whole.forecasts)
    for table, key, columns in (
        ("stocks", ["ticker"], [*QUANTILES, "beta"]),
        ("portfolios", ["portfolio"], [*PORTFOLIO_FORECAST, "unforecast"]),
        ("moments", [], [*DISPERSION_BAND]),
    ):
        ours, theirs = getattr(early, table), getattr(whole, table)
        ours, theirs = (
            rows[rows["origin_date"] <= cut].set_index([*KEY, *key]).sort_index()[columns]
            for rows in (ours, theirs)
        )
        pd.testing.assert_frame_equal(ours, theirs, rtol=1e-3, atol=1e-6)
    draws = [run.scenarios(cut, 4, n=200) for run in (early, whole)]
    pd.testing.assert_frame_equal(*draws, rtol=1e-3, atol=1e-5)


def test_results_dates_and_features_are_in_the_forecasts_that_are_checked(whole_cumulative):
    details = whole_cumulative.windows.query("model == 'pooled'")["details"].map(json.loads)
    assert max(each["features"]["coming"]["weight"] for each in details) == 1
    assert whole_cumulative.joint("2011-07-21", 4).results_share.max() > 0.1
