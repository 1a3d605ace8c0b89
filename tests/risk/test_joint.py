import numpy as np
import pytest
from scipy import stats

from drnflow.distributions.quantile_functions import LEVELS, cdf
from drnflow.errors import InputError
from drnflow.risk.dependence.estimate import estimate_by_quarter
from tests.risk.dependence.two_sectors import (
    STOCKS,
    daily_returns,
    dated,
    forecasts,
    joint_of,
)


@pytest.fixture(scope="module")
def joint():
    return joint_of(daily_returns(gaps=True), forecasts(5), 5)


@pytest.fixture(scope="module")
def simple(joint):
    return np.expm1(joint.sample(400_000, seed=1))


@pytest.mark.parametrize(("days", "horizon"), [(700, 1), (80, 250)])
def test_draws_follow_the_quantiles_whatever_is_missing(days, horizon):
    quantiles, returns = forecasts(horizon), daily_returns(days, gaps=True)
    returns[:, 2] *= -1
    drawn = joint_of(returns, quantiles, horizon).sample(100_000).to_numpy()
    below = (drawn[:, :, None] < quantiles).mean(axis=0)
    assert (np.abs(below - LEVELS) < 4.5 * np.sqrt(LEVELS * (1 - LEVELS) / len(drawn))).all()
    for stock in (0, 1, 2):
        assert stats.kstest(cdf(quantiles[stock], drawn[:, stock]), "uniform").statistic < 0.006


def test_the_mean_and_covariance_are_those_of_the_draws(joint, simple):
    assert joint.mean().to_numpy() == pytest.approx(simple.mean(), abs=2e-4)
    assert joint.covariance().to_numpy() == pytest.approx(simple.cov().to_numpy(), rel=0.03)


def test_stocks_crash_together_more_than_they_soar_or_than_normals_do(simple):
    scores = stats.norm.ppf(simple[:100_000].rank().to_numpy() / 100_001)
    normals = np.random.default_rng(0).multivariate_normal(
        np.zeros(STOCKS), np.corrcoef(scores.T), len(scores)
    )

    def together(values):
        return ((values < stats.norm.ppf(0.01)).sum(axis=1) >= STOCKS / 2).mean()

    assert together(scores) > 1.15 * max(together(-scores), together(normals))


def test_a_seed_decides_the_draws_and_horizons_are_independent(joint):
    drawn = joint.sample(5001, seed=3)
    assert drawn["S0"].nunique() > 4990
    assert drawn.equals(joint.sample(5001, seed=3))
    next_day = joint_of(joint.returns, forecasts(), 1)
    for other in (joint.sample(5001, seed=4), next_day.sample(5001, seed=3)):
        assert drawn.corrwith(other).abs().max() < 0.07


def test_a_stock_and_the_cross_section_have_their_own_quantiles(joint, simple):
    assert joint.stock("s3").quantile(LEVELS) == pytest.approx(forecasts(5)[3], abs=1e-4)
    pooled = np.log1p(np.quantile(simple[:50_000], LEVELS))
    assert joint.cross_section().quantile(LEVELS) == pytest.approx(pooled, abs=4e-3)
    assert "12 tickers" in repr(joint)


@pytest.mark.parametrize(
    ("ask", "message"),
    [
        (lambda joint: joint.stock("S100"), "S100.*such as.*S10"),
        (lambda joint: joint.portfolio({"S0": 0.5, "XYZ": 0.5}), "XYZ.*such as"),
        (lambda joint: joint.given({"XYZ": 0.1}), "XYZ"),
        (lambda joint: joint.given(), r"market=-0\.1"),
        (lambda joint: joint.given(market=-10), "above -1"),
        (lambda joint: joint.given({"S0": np.nan}), "above -1"),
        (lambda joint: joint.given(dict.fromkeys(joint.tickers, 0), market=0.1), "fewer"),
        (lambda joint: joint.given(-0.1), "by name"),
        (lambda joint: joint.given(market=-0.1, draws="many"), "draws cannot be 'many'"),
        (lambda joint: joint.sample(0), "whole number"),
        (lambda joint: joint.sample(5, seed=-1), "seed cannot be -1"),
        (lambda joint: joint.given(market=-0.1, draws=9).sample(5, seed="x"), "seed cannot be 'x'"),
        (lambda joint: joint.portfolio("equal").paths(5, seed=0.5), "seed cannot be 0.5"),
        (lambda joint: joint.stock("S0").sample(5, seed="x"), "seed cannot be 'x'"),
        (lambda joint: joint.stock("S0").sample(2.5), "size cannot be 2.5"),
        (lambda joint: joint.stock("S0").cdf("x"), "'x' is not a number.*-0.1 for"),
        (lambda joint: joint.stock("S0").pdf({}), "not a number"),
        (lambda joint: joint.cross_section().quantile("5%"), "0.05 for 5%"),
        (lambda joint: joint.portfolio("equal").quantile(5), "0.05 for 5%"),
    ],
)
def test_a_bad_question_gets_a_remedy(joint, ask, message):
    with pytest.raises(InputError, match=message):
        ask(joint)


def test_an_estimate_is_reused_at_another_horizon_but_not_for_other_columns():
    returns = dated(daily_returns())
    estimate = joint_of(returns).dependence
    reused = joint_of(returns, horizon=5, estimated=estimate)
    assert reused.dependence is reused.given(market=-0.1, draws=10).dependence is estimate
    assert reused.covariance().equals(joint_of(returns, horizon=5).covariance())
    assert joint_of(returns.iloc[:, ::-1], estimated=estimate).dependence is not estimate


def test_one_origin_of_a_quarters_estimate_is_that_origins_own():
    returns = dated(daily_returns()).assign(FUND=lambda stocks: stocks.mean(axis=1))
    ((_, quarter),) = estimate_by_quarter(returns, np.array([680, 690, 699]))
    alone, shared = joint_of(returns[:691]), joint_of(returns[:691], estimated=quarter.at(1))
    assert shared.covariance().to_numpy() == pytest.approx(alone.covariance(), rel=1e-6)
