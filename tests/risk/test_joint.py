import numpy as np
import pandas as pd
import pytest
from scipy import stats

from drnflow.distributions.quantile_functions import LEVELS, cdf
from drnflow.errors import InputError
from drnflow.risk.dependence import draws
from drnflow.risk.dependence.common_tails import CommonTails
from tests.risk.dependence.two_sectors import (
    STOCKS,
    VOLATILITIES,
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


@pytest.mark.parametrize("weights", [{"S3": 1}, dict.fromkeys(["S0", "S1", "S5", "S8"], 0.25)])
def test_conditioning_has_the_closed_form_for_normals(monkeypatch, weights):
    calm = CommonTails(np.ones(1), np.ones(1), np.zeros(1))
    monkeypatch.setattr(draws, "common_tails", lambda: calm)
    # Nine quantiles are a normal's only near their levels, so the tails are made so too.
    monkeypatch.setattr(
        CommonTails, "margin_weights", lambda _, latent: np.outer(LEVELS == 0.75, latent)
    )
    sizes = VOLATILITIES / 100  # so small that simple returns are log returns
    quantiles = np.outer(sizes, stats.norm.ppf(LEVELS) / stats.norm.ppf(0.75))
    outside = [f"S{number}" for number in range(STOCKS) if f"S{number}" not in weights]
    joint = joint_of(quantiles=quantiles, outside=outside if len(weights) > 1 else ())
    covariance = joint._copula.matrix() * np.outer(sizes, sizes)
    held = pd.Series(weights).reindex(joint.tickers, fill_value=0).to_numpy()
    slopes = covariance @ held / (held @ covariance @ held)
    move = -8 * np.sqrt(held @ covariance @ held)

    given = joint.given({"S3": move}) if len(weights) == 1 else joint.given(market=move)
    assert given.mean().to_numpy() == pytest.approx(slopes * move, abs=0.02 * sizes.min())
    expected = covariance - np.outer(slopes, covariance @ held)
    assert np.abs((given.covariance() - expected) / np.outer(sizes, sizes)).max(axis=None) < 0.04


@pytest.mark.parametrize("condition", [{"market": -0.04}, {"moves": {"S5": -0.05}}])
def test_a_mild_condition_agrees_with_filtered_draws(joint, simple, condition):
    gaps = simple.mean(axis=1) + 0.04 if "market" in condition else simple["S5"] + 0.05
    near, given = simple[gaps.abs() < 0.002].drop(columns="S5"), joint.given(**condition)
    assert len(near) > 4000
    assert ((given.mean() - near.mean()) / near.std()).abs().max() < 0.05
    assert (
        (np.expm1(given.quantiles["q05"]) - near.quantile(0.05)) / near.std()
    ).abs().max() < 0.12
    made = given.portfolio({"S2": 1, "S3": -1})
    assert made.volatility == pytest.approx((near["S2"] - near["S3"]).std(), rel=0.04)


def test_conditions_are_met_far_beyond_any_plain_draw(joint, simple):
    assert simple.mean(axis=1).min() > -0.45
    crash = joint.given(market=-0.5, draws=2000).given({"s1": -0.2}, draws=2000)
    drawn = np.expm1(crash.sample(500, seed=1))
    assert drawn.mean(axis=1).to_numpy() == pytest.approx(-0.5, abs=1e-5)
    assert drawn["S1"].to_numpy() == pytest.approx(-0.2, abs=1e-5)
    assert drawn["S4"].nunique() == 500
    assert crash.mean()["S11"] < crash.mean()["S2"] < -0.2  # the more volatile falls further
    assert crash.portfolio("equal").quantile([0.01, 0.99]) == pytest.approx(-0.5, abs=1e-4)
    assert crash.stock("S1").quantile(0.5) == pytest.approx(np.log(0.8), abs=1e-5)
    assert "given the market -50.0%, given S1 -20.0%" in repr(crash)


def test_a_twin_follows_a_given_stock_all_the_way():
    returns = daily_returns()
    returns[:, 1] = returns[:, 0] + np.random.default_rng(1).normal(0, 2e-4, 700)
    given = joint_of(returns).given({"S0": -0.4}, draws=1000)
    assert given.mean()["S1"] == pytest.approx(-0.4, abs=0.02)


def test_rates_and_stand_ins_are_no_part_of_the_market():
    quantiles = forecasts()
    quantiles[1] = np.nan
    joint = joint_of(quantiles=quantiles, outside=["S0"]).given(market=-0.1, draws=500)
    wider = joint.with_stocks(pd.DataFrame(forecasts()[1:2], ["S1"]))
    assert wider.mean().drop(["S0", "S1"]).mean() == pytest.approx(-0.1, abs=1e-5)
    assert -0.1 < wider.mean()["S1"] < -0.02
    assert wider.with_stocks(pd.DataFrame(forecasts()[1:2], ["S1"])) is wider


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
        (lambda joint: joint.sample(0), "whole number"),
        (lambda joint: joint.portfolio("equal").quantile(5), "0.05 for 5%"),
    ],
)
def test_a_bad_question_gets_a_remedy(joint, ask, message):
    with pytest.raises(InputError, match=message):
        ask(joint)


def test_shared_work_is_used_only_for_the_same_returns():
    returns, shared = dated(daily_returns()), {}
    first = joint_of(returns, shared_work=shared).covariance()
    joint_of(returns, horizon=5, shared_work=shared).covariance()
    assert len(shared) == 1
    returns.iloc[-5:, 0] *= -1
    assert not np.allclose(joint_of(returns, shared_work=shared).covariance(), first, atol=0)
