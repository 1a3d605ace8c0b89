"""The product gives what docs/reference/risk-model.md says, on simulated prices."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import minimize

from drnflow import simulate_markets, simulated_results
from drnflow.risk.margins import drn_volatility, sample
from drnflow.risk.margins.ensemble import fit_ensemble, predict_ensemble
from drnflow.risk.margins.pooled_features import FEATURES
from tests.risk.margins import plain
from tests.risk.margins.histories import panel_of

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning:tests.risk.margins.plain")

DAYS, MOST_STOCK_DAYS, MOST_PAIRS = 300, 2000, 1000
LISTING, JUMP, CRASH = 310, 320, 335
DATES = pd.bdate_range("2011-01-01", "2012-06-29")
FEAR = pd.Series(np.random.default_rng(0).lognormal(0, 0.3, len(DATES)), DATES)
STOCKS = simulate_markets(DATES[0], DATES[-1], stocks=12, results=True, feature=FEAR)["sim_london"]
STOCKS = STOCKS.dropna(axis=1)


def eventful():
    """With odd funds, a gap, a listing, a jump, a crash, results, a feature and a lead."""
    closes, random = STOCKS.copy(), np.random.default_rng(1)
    closes.iloc[CRASH:] *= 0.9
    market = closes.pct_change().mean(axis=1).fillna(0)
    closes["INVERSE"] = 100 * (1 - market).cumprod()
    closes["BILL"] = 100 * np.exp(random.normal(0, 1e-4, len(closes)).cumsum())
    closes.iloc[200:204, 0] = closes.iloc[:LISTING, 1] = np.nan
    closes.iloc[JUMP:, 2] *= 0.4
    events = simulated_results(STOCKS)
    events.loc[events["ticker"].isin(STOCKS.columns[::2]), "timing"] = None
    panel = panel_of(closes, events=events, features={"fear": FEAR})
    own = panel.market_returns[:, 0]
    leading = 0.4 * np.append(own[1:], 0) + random.normal(0, 0.01, len(own))
    return replace(panel, markets=("own", "later"), market_returns=np.column_stack([own, leading]))


def one_series():
    return panel_of(STOCKS.iloc[:, :1])


@pytest.fixture(scope="module", params=[(eventful, 1), (eventful, 10), (one_series, 5)])
def fitted(request):
    make, horizon = request.param
    panel = make()
    with pytest.MonkeyPatch.context() as patch:  # so that so few days are thinned too
        patch.setattr(sample, "MOST_STOCK_DAYS", MOST_STOCK_DAYS)
        patch.setattr(drn_volatility, "MOST_PAIRS", MOST_PAIRS)
        fit = fit_ensemble(panel.before(DAYS), [horizon])[horizon]
    known = plain.Outcomes(panel.before(DAYS), horizon, MOST_STOCK_DAYS)
    network = fit.info["drn_volatility"]
    weights = [network["weights"][name] for name in plain.network_inputs(known.d)]
    return panel, fit, known, [*weights, *network["bias"].values()]


def test_the_quantiles_are_those_of_the_page(fitted):
    panel, fit, known, network = fitted
    origins = np.array([DAYS, LISTING, LISTING + 2, 315, 316, JUMP, 330, CRASH, 350])
    ours = predict_ensemble({known.k: fit}, panel, origins)[known.k].quantiles
    expected = plain.forecast(known, panel, origins, network)
    band = expected[..., [7]] - expected[..., [1]]
    np.testing.assert_allclose(ours / band, expected / band, atol=2e-4)


def test_the_networks_parameters_minimise_the_loss_of_the_page(fitted):
    _, _, known, network = fitted
    rows = plain.picked(len(known.y), MOST_PAIRS)
    inputs = [pmfs[known.cells][rows] for pmfs in plain.network_inputs(known.d).values()]
    labels = np.nanmean(plain.shares(known.x[rows]), axis=1)
    best = minimize(plain.network_loss, network, args=(inputs, labels), options={"maxiter": 30})
    assert plain.network_loss(network, inputs, labels) < best.fun + 1e-5


def test_the_eventful_prices_reach_every_part_of_the_page():
    panel = eventful()
    decomposition, fit = plain.Decomposition(panel), fit_ensemble(panel.before(DAYS), [1])[1].info
    assert decomposition.hidden[JUMP].any()
    assert (decomposition.g[DAYS] < 0).any()
    assert not decomposition.ordinary[DAYS, panel.tickers.index("BILL")]
    assert fit["pooled"]["features"]["fear"]["weight"] > 0
    assert fit["pooled"]["lead"]["later"] > 0.1


def test_each_feature_is_on_the_page_and_varies_as_the_ridge_expects():
    page = (Path(__file__).parents[3] / "docs/reference/risk-model.md").read_text("utf-8")
    training = sample.training_sample(eventful())
    for name, feature in FEATURES.items():
        assert f"`{name}`" in page
        assert 0.03 < feature(training).std() < 3, name  # within a factor of ten of 0.3
