import numpy as np
import pandas as pd
import pytest
from scipy import stats

from drnflow.distributions.quantile_functions import LEVELS
from drnflow.risk.portfolio_figures import forecast_portfolios, historical_simulation
from drnflow.risk.portfolio_risk import DRAWS, TAILS
from drnflow.risk.stock_forecasts import StockForecasts
from tests.risk.dependence.two_sectors import (
    SECTORS,
    STOCKS,
    daily_returns,
    dated,
    forecasts,
    joint_of,
)

ONE = np.eye(STOCKS)
PORTFOLIOS = np.array(
    [
        np.full(STOCKS, 1 / STOCKS),
        (SECTORS - 0.5) / 6,
        np.random.default_rng(0).normal(0, 0.1, STOCKS),
        ONE[8] - ONE[10],
        -ONE[11],
    ]
)


def risk_of(joint, weights, **others):
    return joint.portfolio(pd.Series(weights, joint.tickers), **others)


def sample_figures(outcomes):
    quantiles = np.quantile(outcomes, LEVELS, method="inverted_cdf")
    return np.array([*quantiles, *(outcomes[outcomes <= each].mean() for each in quantiles[:2])])


@pytest.mark.parametrize(
    ("days", "horizon", "n", "tolerance"),
    [(700, 1, 1_000_000, 0.02), (80, 21, 500_000, 0.03), (700, 250, 200_000, 0.06)],
)
def test_figures_and_contributions_agree_with_many_draws(days, horizon, n, tolerance):
    returns = daily_returns(days, gaps=True)
    returns[:, 4] *= -1
    joint = joint_of(returns, forecasts(horizon), horizon)
    simple = np.expm1(joint.sample(n, seed=1).to_numpy())
    for weights in PORTFOLIOS:
        risk, outcomes = risk_of(joint, weights), simple @ weights
        drawn = sample_figures(outcomes)
        errors = np.abs(risk.figures - drawn) / (drawn[8] - drawn[0]) * 2
        assert errors[1:8].max() < tolerance
        assert errors[[0, 8, 10]].max() < 2 * tolerance
        assert risk.shortfall(0.01) == pytest.approx(drawn[9], rel=2 * tolerance)

        centred = outcomes - outcomes.mean()
        expected = {"volatility": centred @ simple / n / centred.std()}
        expected |= {
            name: simple[outcomes <= drawn[at]].mean(axis=0) for at, name in enumerate(TAILS)
        }
        for name, means in expected.items():
            parts = (weights * means)[weights != 0]
            assert (
                np.abs(risk.contributions[name] - parts).sum() < 4 * tolerance * np.abs(parts).sum()
            )
        wholes = [weights.sum(), risk.volatility, *risk.shortfall([0.01, 0.05])]
        assert risk.contributions.sum().to_numpy() == pytest.approx(wholes)


def test_figures_and_contributions_agree_with_skfolios_on_the_same_scenarios():
    skfolio = pytest.importorskip("skfolio")
    joint, measures = joint_of(horizon=21).given({"S0": -0.1}, draws=DRAWS), skfolio.RiskMeasure
    risk = risk_of(joint, PORTFOLIOS[2])
    theirs = skfolio.Portfolio(np.expm1(joint.sample(DRAWS)), PORTFOLIOS[2])
    figures = [-risk.quantile(0.05), -risk.shortfall(0.05), risk.volatility, risk.mean]
    expected = [theirs.value_at_risk, theirs.cvar, theirs.standard_deviation, theirs.mean]
    assert figures == pytest.approx(expected, rel=5e-3)
    parts = risk.contributions
    assert parts["volatility"].to_numpy() == pytest.approx(
        theirs.contribution(measures.STANDARD_DEVIATION), abs=1e-5
    )
    assert -parts["shortfall_05"].to_numpy() == pytest.approx(
        theirs.contribution(measures.CVAR), abs=1e-4
    )


def test_stocks_that_may_multiply_are_drawn_and_not_integrated():
    joint = joint_of(quantiles=3 * forecasts(250), horizon=250)
    outcomes = np.expm1(joint.sample(DRAWS).to_numpy()) @ PORTFOLIOS[1]
    assert risk_of(joint, PORTFOLIOS[1]).figures[:9] == pytest.approx(
        np.quantile(outcomes, LEVELS), abs=1e-3
    )


@pytest.mark.parametrize("weight", [1.0, -2.0])
def test_one_stock_has_its_own_quantiles(weight):
    risk = joint_of(quantiles=forecasts(21), horizon=21).portfolio({"S5": weight})
    own = np.sort(weight * np.expm1(forecasts(21)[5]))
    assert risk.quantile(LEVELS) == pytest.approx(own, rel=0.01, abs=5e-4)


def test_the_shortfall_of_a_student_t_is_scipys():
    law = stats.t(4, scale=0.01)
    risk = joint_of(quantiles=np.tile(law.ppf(LEVELS), (STOCKS, 1))).portfolio({"S0": 1})
    expected = [law.expect(np.expm1, ub=law.ppf(level)) / level for level in (0.01, 0.025)]
    assert risk.shortfall([0.01, 0.025]) == pytest.approx(expected, rel=0.01)


def test_risk_against_a_benchmark_is_that_of_the_difference():
    joint = joint_of()
    relative, active = risk_of(joint, ONE[0], benchmark="equal"), ONE[0] - 1 / STOCKS
    assert relative.volatility**2 == pytest.approx(active @ joint.covariance() @ active)
    assert relative.figures == pytest.approx(risk_of(joint, active).figures)
    assert "tracking error" in repr(relative)
    assert not joint.portfolio("equal", benchmark="equal").figures.any()


def test_figures_scale_with_the_portfolio_down_to_an_empty_one():
    joint = joint_of()
    unit, large, empty = (risk_of(joint, size * PORTFOLIOS[2]).figures for size in (1, 8, 0))
    assert large == pytest.approx(8 * unit)
    assert not empty.any()
    assert (np.diff(unit[:9]) > 0).all()
    assert (unit[9:] < unit[:2]).all()


@pytest.mark.parametrize(("horizon", "stretch", "step"), [(5, 1, 7), (250, 3, 150)])
def test_a_backtest_gives_what_each_origin_gives_alone_and_sees_no_later_day(
    horizon, stretch, step
):
    random, returns = np.random.default_rng(0), daily_returns(gaps=True)
    returns[1:, 8:11] += 2 * np.nan_to_num(returns[:-1, 2:3])  # as if they closed earlier
    returns[300:, 0] = returns[300:, 3] + random.normal(0, 2e-4, 400)  # a twin that is listed late
    returns, origins = dated(returns), np.arange(99, 700, step)
    quantiles = stretch * forecasts(horizon) * random.uniform(0.8, 1.2, (len(origins), STOCKS, 1))
    shares = 0.8 * (random.random((len(origins), STOCKS)) < 0.1)
    weights = random.normal(0, 0.1, (2, *shares.shape)) * (random.random(shares.shape) < 0.8)
    stocks = {horizon: StockForecasts(quantiles, results_share=shares)}
    whole = forecast_portfolios(returns, origins, stocks, weights, ["S11"])[horizon]
    for at in range(0, len(origins), 1 + len(origins) // 15):
        share, past = pd.Series(shares[at], returns.columns), returns[: origins[at] + 1]
        joint = joint_of(past, quantiles[at], horizon, results_share=share, rates=["S11"])
        assert risk_of(joint, weights[1, at]).figures == pytest.approx(whole[1, at], rel=1e-5)


def test_two_identical_series_hedge_to_nothing():
    joint = joint_of(daily_returns()[:, [0, 0, 1, 2]])
    assert np.abs(joint.portfolio({"S0": 1, "S1": -1}).figures).max() < 1e-4
    np.linalg.cholesky(joint.covariance())


def test_a_weight_on_a_stock_without_a_forecast_is_refused():
    quantiles = forecasts()[None]
    quantiles[0, 3] = np.nan
    stocks = {1: StockForecasts(quantiles)}
    with pytest.raises(ValueError, match="without a forecast"):
        forecast_portfolios(dated(daily_returns()), np.array([699]), stocks, PORTFOLIOS[:, None])


@pytest.mark.parametrize("horizon", [1, 250])
def test_historical_simulation_replays_each_origins_last_500_days(horizon):
    returns, origins = daily_returns(), np.arange(520, 700, 2)
    returns[515, 0] = np.nan
    weights = PORTFOLIOS[:, None].repeat(len(origins), axis=1)
    figures = historical_simulation(returns, origins, [horizon], weights)[horizon]
    returns[515, 0] = returns[515, 1:].mean()
    for at in (0, 70):
        days = returns[: origins[at] + 1][-500:]
        outcomes = PORTFOLIOS @ np.expm1(np.sqrt(horizon) * days).T
        assert figures[:, at] == pytest.approx(np.array([*map(sample_figures, outcomes)]))
