import numpy as np
import pytest
from scipy import stats

from drnflow.distributions.quantile_functions import LEVELS
from drnflow.risk.dependence.portfolios import forecast_portfolios, historical_simulation
from drnflow.risk.dependence.scenarios import draw_scenarios
from tests.risk.dependence.two_sectors import SECTORS, STOCKS, daily_returns, forecasts

ONE = np.eye(STOCKS)
BOOKS = np.array(
    [
        np.full(STOCKS, 1 / STOCKS),
        (SECTORS - 0.5) / 6,
        np.random.default_rng(0).normal(0, 0.1, STOCKS),
        ONE[8] - ONE[10],
        -ONE[11],
    ]
)


def modelled(returns, origins, weights, quantiles):
    tiled = {k: np.tile(each, (len(origins), 1, 1)) for k, each in quantiles.items()}
    return forecast_portfolios(returns, origins, tiled, weights)


def historical(returns, origins, weights, quantiles):
    return historical_simulation(returns, origins, list(quantiles), weights)


each_method = pytest.mark.parametrize("method", [modelled, historical])


def at_the_end(method, returns, books, quantiles, horizon=1):
    origins = np.array([len(returns) - 1])
    return method(returns, origins, books[:, None], {horizon: quantiles})[horizon][:, 0]


def sample_figures(outcomes):
    quantiles = np.quantile(outcomes, LEVELS, method="inverted_cdf")
    return [*quantiles, *(outcomes[outcomes <= each].mean() for each in quantiles[:2])]


@pytest.mark.parametrize(
    ("days", "horizon", "tolerance"), [(700, 1, 0.02), (80, 21, 0.03), (700, 250, 0.06)]
)
def test_forecasts_agree_with_the_scenarios(days, horizon, tolerance):
    returns, quantiles = daily_returns(days, gaps=True), forecasts(horizon)
    figures = at_the_end(modelled, returns, BOOKS, quantiles, horizon)
    outcomes = BOOKS @ np.expm1(draw_scenarios(returns, quantiles, horizon, 200_000, seed=1)).T
    drawn = np.array([sample_figures(each) for each in outcomes])
    errors = np.abs(figures - drawn) / (drawn[:, [8]] - drawn[:, [0]]) * 2
    assert errors[:, 1:8].max() < tolerance
    assert errors[:, [0, 8, 10]].max() < 2 * tolerance
    assert figures[:, 9] == pytest.approx(drawn[:, 9], rel=4 * tolerance)


def test_stocks_that_may_multiply_are_drawn_and_not_integrated():
    returns, quantiles = daily_returns(), 3 * forecasts(250)
    outcomes = np.expm1(draw_scenarios(returns, quantiles, 250, 10_000, seed=0)) @ BOOKS[1]
    figures = at_the_end(modelled, returns, BOOKS[1:2], quantiles, 250)
    assert figures[0] == pytest.approx(sample_figures(outcomes))


@pytest.mark.parametrize("weight", [1.0, -2.0])
def test_one_stock_has_its_own_quantiles(weight):
    figures = at_the_end(modelled, daily_returns(), weight * ONE[5:6], forecasts(21), 21)
    own = np.sort(weight * np.expm1(forecasts(21)[5]))
    assert figures[0, :9] == pytest.approx(own, rel=0.01, abs=5e-4)


def test_the_shortfall_of_a_student_t_is_scipys():
    law = stats.t(4, scale=0.01)
    figures = at_the_end(modelled, daily_returns(), ONE[:1], np.tile(law.ppf(LEVELS), (STOCKS, 1)))
    expected = [law.expect(np.expm1, ub=law.ppf(level)) / level for level in (0.01, 0.05)]
    assert figures[0, 9:] == pytest.approx(expected, rel=0.01)


def test_a_hedge_inside_a_sector_is_safer_than_one_across():
    quantiles = np.tile(forecasts()[0], (STOCKS, 1))
    books = np.array([ONE[0] - ONE[2], ONE[0] - ONE[1]])
    inside, across = at_the_end(modelled, daily_returns(), books, quantiles)[:, 1]
    assert inside / across == pytest.approx(np.sqrt(0.3 / 0.7), abs=0.1)


@each_method
def test_forecasts_scale_with_the_book_down_to_an_empty_one(method):
    books = np.outer([1, 1e6, 0], BOOKS[2])
    unit, large, empty = at_the_end(method, daily_returns(), books, forecasts())
    assert large == pytest.approx(1e6 * unit)
    assert not empty.any()
    assert (np.diff(unit[:9]) > 0).all()
    assert (unit[9:] < unit[:2]).all()


@each_method
def test_an_origin_needs_no_later_day_and_no_other_origin_or_book(method):
    returns, origins = daily_returns(gaps=True), np.arange(79, 700, 7)
    weights = np.random.default_rng(0).normal(0, 0.1, (2, len(origins), STOCKS))
    whole = method(returns, origins, weights, {5: forecasts(5)})[5]
    for at in (0, 40, 75, 88):
        alone = at_the_end(method, returns[: origins[at] + 1], weights[1:, at], forecasts(5), 5)
        assert alone[0] == pytest.approx(whole[1, at], rel=1e-8)


@each_method
@pytest.mark.parametrize(("horizon", "stretch"), [(1, 1), (250, 3)])
def test_empty_columns_and_the_order_of_columns_change_nothing(method, horizon, stretch):
    returns, quantiles = daily_returns(gaps=True), stretch * forecasts(horizon)
    order = np.random.default_rng(0).permutation(STOCKS + 3)

    def shuffled(values, filler):
        return np.pad(values, [(0, 0), (0, 3)], constant_values=filler)[:, order]

    others = shuffled(returns, np.nan), shuffled(BOOKS, 0), shuffled(quantiles.T, np.nan).T
    expected = at_the_end(method, returns, BOOKS, quantiles, horizon)
    assert at_the_end(method, *others, horizon) == pytest.approx(expected, rel=1e-4)


def test_a_weight_on_a_stock_without_a_forecast_is_refused():
    quantiles = forecasts()
    quantiles[3] = np.nan
    with pytest.raises(ValueError, match="without a forecast"):
        at_the_end(modelled, daily_returns(), BOOKS, quantiles)


@pytest.mark.parametrize("horizon", [1, 250])
def test_historical_simulation_replays_the_last_500_days(horizon):
    returns = daily_returns()
    returns[-5, 0] = np.nan
    figures = at_the_end(historical, returns, BOOKS, None, horizon)
    returns[-5, 0] = returns[-5, 1:].mean()
    outcomes = BOOKS @ np.expm1(np.sqrt(horizon) * returns[-500:]).T
    assert figures == pytest.approx(np.array([sample_figures(each) for each in outcomes]))
