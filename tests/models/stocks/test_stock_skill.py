"""On simulated markets, whose volatility clusters and where New York leads."""

from dataclasses import replace

import numpy as np
import pytest

from drnflow import Forecasts, State, simulate_markets
from drnflow.distributions.quantile_functions import LEVELS
from drnflow.distributions.samples import dispersions
from drnflow.models.baselines.ewma import EWMA
from drnflow.models.stocks.drn_volatility import VolatilityDRN
from drnflow.models.stocks.ensemble import StockEnsemble
from drnflow.models.stocks.pooled import Pooled
from tests.models.stocks.histories import fitted, history_of

TRAINING_DAYS = 700
MODELS = [Pooled(), VolatilityDRN()]


class Trial:
    def __init__(self, *markets):
        prices = simulate_markets("2011-01-01", "2017-06-30", stocks=30)
        self.history = history_of({name: prices[name] for name in markets}, 1)
        self.origins = np.arange(TRAINING_DAYS, len(self.history.dates) - 1)
        self.outcomes = self.history.outcomes(self.origins)
        self.states = {m: fitted(m, self.history, TRAINING_DAYS) for m in (*MODELS, EWMA())}

    def forecast(self, model, state=None):
        return model.predict(state or self.states[model], self.history, self.origins)

    def loss(self, model, state=None):
        misses = self.outcomes[..., None] - self.forecast(model, state).quantiles
        return np.nanmean(misses * (LEVELS - (misses < 0)))


@pytest.fixture(scope="module")
def alone():
    return Trial("sim_london")


@pytest.mark.parametrize("model", MODELS, ids=lambda model: model.name)
def test_a_model_beats_riskmetrics_a_little_and_its_quantiles_hold(alone, model):
    assert 0.96 < alone.loss(model) / alone.loss(EWMA()) < 0.998
    known = ~np.isnan(alone.outcomes)
    below = alone.outcomes[known, None] < alone.forecast(model).quantiles[known]
    np.testing.assert_allclose(below.mean(axis=0), LEVELS, rtol=0, atol=0.03)
    assert 0.005 < below[:, 0].mean() < 0.02


def test_new_yorks_later_close_helps_london(alone):
    both = Trial("sim_london", "sim_new_york")
    for model in MODELS:
        assert both.loss(model) < 0.99 * alone.loss(model)


def test_the_network_does_the_work_of_drn_volatility(alone):
    model = VolatilityDRN()
    state, weights = alone.states[model], "layers.0.weight"
    blind = replace(state, arrays=state.arrays | {weights: 0 * state.arrays[weights]})
    losses = [
        alone.loss(
            model, replace(blind, arrays=blind.arrays | {"shape": size * state.arrays["shape"]})
        )
        for size in np.geomspace(0.2, 1.5, 12)
    ]
    assert alone.loss(model) < 0.995 * min(losses)


def test_the_dispersions_band_holds(alone):
    low, _, high = alone.forecast(Pooled()).dispersion_band.T
    actual = dispersions(alone.outcomes)
    assert 0.85 < np.mean((low < actual) & (actual < high)) < 0.95


def test_beta_is_the_slope_on_the_mean_stock(alone):
    returns, betas = alone.history.raw_returns[-400:], alone.forecast(Pooled()).beta[-1]
    whole = ~np.isnan(returns).any(axis=0)
    slopes = np.polyfit(np.nanmean(returns, axis=1), returns[:, whole], 1)[0]
    assert np.abs(betas[whole] - slopes).mean() < 0.4 * np.abs(1 - slopes).mean()


def test_the_ensemble_averages_its_members_quantiles(alone):
    pooled, network = (alone.forecast(model) for model in MODELS)
    members = {"pooled": pooled, "drn_volatility": network}
    given = {name: Forecasts(None, None, stocks=stocks) for name, stocks in members.items()}
    blend = StockEnsemble().blend(State(), given)
    np.testing.assert_allclose(2 * blend.quantiles, pooled.quantiles + network.quantiles)
    np.testing.assert_array_equal(blend.beta, pooled.beta)
    np.testing.assert_array_equal(blend.dispersion_band, pooled.dispersion_band)
