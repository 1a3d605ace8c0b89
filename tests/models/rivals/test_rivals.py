"""Each rival on simulated pmfs whose law is known."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import cache

import numpy as np
import pandas as pd
import pytest
import torch
from scipy.signal import lfilter
from scipy.special import ndtr

from drnflow.distributions import Grid
from drnflow.errors import DrnflowError
from drnflow.features.history import History
from drnflow.features.panel import Panel
from drnflow.features.quantity import Quantity
from drnflow.features.windows import Window
from drnflow.flows.executors import single_threaded_libraries
from drnflow.models import State
from drnflow.models.registry import build_models
from drnflow.models.rivals import mlp
from drnflow.models.rivals.edd import EDD, _embedded
from drnflow.models.rivals.linear_smoother import LinearSmoother
from drnflow.models.rivals.triple_basis import TripleBasis, fit_triple_basis
from drnflow.models.rivals.tuning import Pairs, Task, cramer_loss
from drnflow.models.rivals.wasserstein_ar import WassersteinAR
from drnflow.settings import Settings

GRID = Grid(-0.02, 0.02, 40)
WINDOW = Window(0, 0, 300, 360, 420)
DAYS = 430
RIVALS = [mlp.MLP(), TripleBasis(), LinearSmoother(), EDD(), WassersteinAR()]
each_rival = pytest.mark.parametrize("model", RIVALS, ids=lambda model: model.name)


@pytest.fixture(autouse=True, scope="module")
def _one_thread_as_in_a_run():
    with single_threaded_libraries():
        yield


def normals(means, deviation=0.003, grid=GRID):
    cdfs = ndtr((grid.edges[1:-1] - np.asarray(means)[..., None]) / deviation)
    return np.diff(cdfs, prepend=0, append=1)


def history_of(pmfs, missing=()):
    """Pmfs (days, markets, bins) as a History. The rivals read nothing of single stocks."""
    pmfs = pmfs.copy()
    pmfs[list(missing), 0] = np.nan
    days, markets, bins = pmfs.shape
    stocks = np.empty((days, 0))
    panel = Panel(
        markets=tuple("abc"[:markets]),
        tickers=(),
        dates=pd.bdate_range("2010-01-04", periods=days),
        prices=stocks,
        raw_returns=stocks,
        listed=stocks > 0,
        market_returns=np.zeros((days, markets)),
        usable=~np.isnan(pmfs[:, 0, 0]),
    )
    return History(
        panel=panel,
        quantity=Quantity(50, False, replace(GRID, bins=bins), 0.001),
        averages=stocks,
        other_prices={},
        returns_by_span={1: stocks},
        pmfs_by_span={1: pmfs},
        **dict.fromkeys(("short", "estimated", "proxied"), np.zeros(days, bool)),
    )


def fitted(model, history, horizon=1, window=WINDOW, seed=3):
    past = history.at_horizon(horizon).before(window.test_start)
    state = model.fit(past, window.split(past, horizon), horizon, seed)
    return State.from_bytes(state.to_bytes())


def unexplained(model, state, history, truth):
    """The test days' distance from the true pmfs, as a share of their mean's."""
    origins, loss = WINDOW.origins(history), cramer_loss(history.grid)
    pmfs = model.predict(state, history, origins).pmfs
    return loss(pmfs, truth[origins]) / loss(truth.mean(axis=0), truth[origins])


def autoregression(coefficients, shape, seed=0):
    shocks = np.random.default_rng(seed).normal(0, 0.001, shape)
    return lfilter([1], [1, *np.negative(coefficients)], shocks, axis=0)


@cache
def gappy_fit(model):
    missing = [0, 1, 40, 41, 42, 310, 359, 370, 371, 400]
    history = history_of(normals(autoregression([0.6, 0.3], (DAYS, 2))), missing)
    return history, fitted(model, history, horizon=2)


def test_settings_name_every_rival():
    built = build_models(Settings(models=[model.name for model in RIVALS]))
    assert [named.model for named in built[-len(RIVALS) :]] == RIVALS


@pytest.mark.parametrize("model", RIVALS[:3], ids=lambda model: model.name)
def test_regressors_learn_a_curved_law_from_another_market(model):
    leader = np.random.default_rng(1).uniform(-0.008, 0.008, DAYS)
    later = 0.002 - np.abs(leader) / 2
    history = history_of(normals(np.column_stack([np.roll(later, 3), leader])))
    state = fitted(model, history, horizon=3)
    assert state.info["other_weight"] > 0
    assert unexplained(model, state, history, normals(later)) < 0.05


def test_edd_learns_a_linear_map_between_pmfs():
    # Mass passes round three shapes, so a day's pmf is a fixed linear map of the day before's.
    shapes, turns = normals([-0.008, 0.0, 0.009]), np.arange(DAYS + 2)[:, None]
    pmfs = (1 + 0.9 * np.cos(0.7 * turns + 2 * np.pi * np.arange(3) / 3)) / 3 @ shapes
    history = history_of(pmfs[:DAYS, None])
    assert unexplained(EDD(), fitted(EDD(), history, horizon=2), history, pmfs[2:]) < 1e-4


@pytest.mark.parametrize("width", [0.02, 0.32])
def test_edd_embeddings_give_the_gaussian_kernel(width):
    points = (np.arange(50) + 0.5) / 50
    embedded = _embedded(np.eye(50)[:, None], width)
    products = embedded @ embedded.T
    kernel = np.exp(-((points[:, None] - points) ** 2) / (2 * width**2))
    np.testing.assert_allclose(products / products[25, 25], kernel, atol=1e-4)


@pytest.mark.parametrize("horizon", [1, 3])
def test_wasserstein_ar_recovers_an_autoregression_of_the_mean(horizon):
    means = autoregression([1.4, -0.7], DAYS)
    today, yesterday = means, np.roll(means, 1)
    for _ in range(horizon):
        today, yesterday = 1.4 * today - 0.7 * yesterday, today
    history = history_of(normals(means)[:, None])
    state = fitted(WassersteinAR(), history, horizon)
    np.testing.assert_allclose(state.info["coefficients"][:2], [1.4, -0.7], atol=0.2)
    assert unexplained(WassersteinAR(), state, history, normals(today)) < 0.1


def test_mlp_reads_its_parameters_as_each_layers_weights_and_then_its_biases():
    first, second = (
        [1, -1, 2, 0, 0, 0.1],
        [1, 0, 0, 3, 0.5, 0],
    )  # two rows of weights, one of biases
    info = {"widths": [2, 2, 2], "spread": 1, "other_weight": 0}
    state = State({"parameters": np.array(first + second), "centre": np.zeros((1, 2))}, info)
    # The hidden values are 1.75 and 0, so the logits are 2.25 and 0.
    pmfs = mlp.predict_mlp(state, np.array([[[0.25, 0.75]]]))
    assert np.log(pmfs[0, 0] / pmfs[0, 1]) == pytest.approx(2.25)


def test_mlp_neither_reads_nor_moves_the_global_generator():
    pmfs = normals(autoregression([0.5], (30, 1)))
    task = Task(*[Pairs(pmfs, pmfs[:, 0])] * 2, cramer_loss(GRID))
    before = torch.get_rng_state()
    first, other = (mlp.fit_mlp(task, seed, steps=20).to_bytes() for seed in (0, 1))
    assert first != other
    assert torch.equal(torch.get_rng_state(), before)


def test_parameters_are_counted_as_in_the_paper():
    pmfs = normals(autoregression([0.5], (30, 1)), grid=replace(GRID, bins=100))
    pairs = Pairs(pmfs, pmfs[:, 0])
    task = Task(pairs, pairs, cramer_loss(GRID))
    assert mlp.fit_mlp(task, 0, hidden=(3,), steps=20).info["parameters"] == 703
    assert fit_triple_basis(task, 0, features=17, output_terms=(16,)).info["parameters"] == 272


@each_rival
def test_forecasts_use_no_later_row_and_cope_with_missing_days(model):
    history, state = gappy_fit(model)
    origins = WINDOW.origins(history)
    together = model.predict(state, history, origins).pmfs
    assert together.min() >= 0
    np.testing.assert_allclose(together.sum(axis=1), 1)
    for index in (0, 10, 11, len(origins) - 1):
        alone = model.predict(state, history.before(origins[index] + 1), origins[[index]]).pmfs
        np.testing.assert_allclose(alone[0], together[index], atol=1e-9)


@each_rival
def test_the_recorded_validation_loss_is_that_of_the_stored_model(model):
    history, state = gappy_fit(model)
    origins = WINDOW.split(history, 2).validation
    pmfs = model.predict(state, history, origins).pmfs
    loss = cramer_loss(GRID)(pmfs, history.pmfs[origins + 2, 0])
    assert state.info["validation_loss"] == pytest.approx(loss, rel=1e-6)
    assert 0.3 < state.info["train_loss"] / loss < 3


@each_rival
def test_fits_on_threads_repeat_exactly(model):
    history, state = gappy_fit(model)
    with ThreadPoolExecutor(2) as pool:
        again = pool.map(lambda _: fitted(model, history, horizon=2).to_bytes(), range(2))
        assert set(again) == {state.to_bytes()}


@each_rival
@pytest.mark.parametrize(("bins", "spread"), [(4, 1), (1000, 1), (40, 0)])
def test_shortest_windows_at_any_bins_and_with_pmfs_that_never_vary(model, bins, spread):
    means = spread * autoregression([0.9], (20, 1))
    history = history_of(normals(means, grid=replace(GRID, bins=bins)))
    window = Window(0, 0, 11, 14, 20)
    pmfs = model.predict(fitted(model, history, window=window), history, np.arange(14, 20)).pmfs
    assert pmfs.min() >= 0
    np.testing.assert_allclose(pmfs.sum(axis=1), 1)
    if not spread:
        assert np.abs(pmfs - history.pmfs[0]).max() < 2e-3


def test_lse_finds_its_training_days_by_date():
    history, state = gappy_fit(LinearSmoother())
    longer = history_of(np.concatenate([history.pmfs[-5:], history.pmfs]))
    earlier_dates = longer.dates - 5 * pd.offsets.BDay()
    longer = replace(longer, panel=replace(longer.panel, dates=earlier_dates))
    origins = WINDOW.origins(history)
    assert not state.arrays
    np.testing.assert_allclose(
        LinearSmoother().predict(state, longer, origins + 5).pmfs,
        LinearSmoother().predict(state, history, origins).pmfs,
    )


def test_one_failed_candidate_fails_the_fit():
    pmfs = normals(autoregression([0.5], (30, 1)))
    pairs = Pairs(pmfs, pmfs[:, 0])
    task = Task(pairs, pairs, cramer_loss(GRID))
    with pytest.raises(DrnflowError, match="validation loss of nan"):
        mlp.fit_mlp(task, 0, steps=20, learning_rates=(0.01, np.nan))
