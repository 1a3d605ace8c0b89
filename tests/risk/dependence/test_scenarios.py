import numpy as np
import pytest
from scipy import stats

from drnflow.distributions.quantile_functions import LEVELS, cdf
from drnflow.risk.dependence.correlations import MEMORY
from drnflow.risk.dependence.scenarios import draw_scenarios
from tests.risk.dependence.two_sectors import SECTORS, STOCKS, daily_returns, forecasts


@pytest.mark.parametrize(("days", "horizon"), [(700, 1), (80, 21), (80, 250)])
def test_margins_follow_the_quantiles_whatever_is_missing(days, horizon):
    quantiles = forecasts(horizon)
    draws = draw_scenarios(daily_returns(days, gaps=True), quantiles, horizon, 100_000, seed=0)
    below = (draws[:, :, None] < quantiles).mean(axis=0)
    assert (np.abs(below - LEVELS) < 4.5 * np.sqrt(LEVELS * (1 - LEVELS) / len(draws))).all()
    for stock in (0, 1, 2):
        assert stats.kstest(cdf(quantiles[stock], draws[:, stock]), "uniform").statistic < 0.006


def test_sectors_show_beyond_the_market():
    links = np.corrcoef(draw_scenarios(daily_returns(), forecasts(), 1, 20_000, seed=0).T)
    same = SECTORS[:, None] == SECTORS
    assert links[same & ~np.eye(STOCKS, dtype=bool)].mean() == pytest.approx(0.7, abs=0.1)
    assert links[~same].mean() == pytest.approx(0.3, abs=0.15)


def test_stocks_with_no_history_move_with_the_market_but_not_as_one():
    returns = daily_returns()
    returns[:, :2] = np.nan
    links = np.corrcoef(draw_scenarios(returns, forecasts(), 1, 20_000, seed=0).T)
    assert 0.35 < links[0, 1] < 0.65
    assert 0.35 < links[0, 2:].mean() < 0.65


def test_stocks_crash_together_more_than_they_soar_or_than_normals_do():
    draws = draw_scenarios(daily_returns(), forecasts(), 1, 100_000, seed=0)
    scores = stats.norm.ppf(stats.rankdata(draws, axis=0) / (len(draws) + 1))
    normals = np.random.default_rng(0).multivariate_normal(
        np.zeros(STOCKS), np.corrcoef(scores.T), len(draws)
    )

    def together(values):
        return ((values < stats.norm.ppf(0.01)).sum(axis=1) >= STOCKS / 2).mean()

    assert together(scores) > 1.15 * max(together(-scores), together(normals))


def test_correlations_rise_after_the_market_falls():
    returns = daily_returns()
    fallen = returns.copy()
    fallen[-3:] -= 0.03

    def mean_link(past):
        return np.corrcoef(draw_scenarios(past, forecasts(), 1, 5000, seed=0).T).mean()

    assert mean_link(fallen) > mean_link(returns) + 0.05


def test_the_seed_and_the_remembered_days_decide_the_draws():
    returns = daily_returns(MEMORY + 50, gaps=True)
    draws = draw_scenarios(returns, forecasts(), 1, 101, seed=3)
    assert draws.shape == (101, STOCKS)
    assert len(np.unique(draws[:, 0])) == 101
    assert np.array_equal(draws, draw_scenarios(returns[-MEMORY:], forecasts(), 1, 101, seed=3))
    assert not np.allclose(draws, draw_scenarios(returns, forecasts(), 1, 101, seed=4))


def test_a_stock_without_a_forecast_gets_no_draws():
    quantiles = forecasts()
    quantiles[3] = np.nan
    draws = draw_scenarios(daily_returns(), quantiles, 1, 1, seed=0)
    assert np.flatnonzero(np.isnan(draws)).tolist() == [3]


@pytest.mark.parametrize("value", [0.0, np.nan])
def test_returns_that_say_nothing_still_give_the_margins(value):
    draws = draw_scenarios(np.full((80, STOCKS), value), forecasts(), 1, 10_000, seed=0)
    assert (draws < forecasts()[:, 1]).mean() == pytest.approx(0.05, abs=0.005)


def test_more_stocks_than_days_keep_their_margins_and_their_links():
    returns, quantiles = np.tile(daily_returns(80, gaps=True), 8), np.tile(forecasts(), (8, 1))
    wide = draw_scenarios(returns, quantiles, 1, 20_000, seed=0)
    narrow = draw_scenarios(returns[:, :STOCKS], forecasts(), 1, 20_000, seed=0)
    assert (wide < quantiles[:, 1]).mean(axis=0) == pytest.approx(0.05, abs=0.006)
    assert np.corrcoef(wide[:, :STOCKS].T) == pytest.approx(np.corrcoef(narrow.T), abs=0.05)
