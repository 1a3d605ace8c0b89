import numpy as np
import pytest
import statsmodels.api as sm
from hypothesis import given
from hypothesis import strategies as st
from scipy import optimize, stats
from scoringrules import quantile_score

from drnflow.evaluation.risk import joint_loss, risk_backtest


def constant_forecasts(days):
    return np.tile(
        [-0.03, -0.02, -0.01, -0.005, 0, 0.005, 0.01, 0.02, 0.03, -0.04, -0.03], (days, 1)
    )


def backtest_of(breached, horizon=1):
    return risk_backtest(np.where(breached, -0.05, 0), constant_forecasts(len(breached)), horizon)


def test_the_p_values_are_scipys_and_statsmodels():
    breached = np.random.default_rng(0).random(800) < 0.05
    breached[100:104] = True
    tests, count = backtest_of(breached), breached.sum()
    for name, level in (("01", 0.01), ("05", 0.05)):
        due = [800 * level, 800 * (1 - level)]
        g_test = stats.power_divergence([count, 800 - count], due, lambda_="log-likelihood")
        assert tests[f"kupiec_p_{name}"] == pytest.approx(g_test.pvalue, rel=1e-9, abs=0)
        assert (tests[f"breaches_{name}"], tests[f"due_{name}"]) == (count, due[0])
    logit = sm.Logit(breached[1:], sm.add_constant(breached[:-1].astype(float))).fit(disp=False)
    assert tests["christoffersen_p_05"] == pytest.approx(logit.llr_pvalue, rel=1e-5)


def test_only_days_that_do_not_overlap_count():
    realized = np.zeros(203)
    realized[:3] = realized[13] = np.nan
    realized[20:30] = -0.025
    tests = risk_backtest(realized, constant_forecasts(203), horizon=5)
    assert (tests["n_independent"], tests["breaches_01"], tests["breaches_05"]) == (39, 0, 2)


def test_days_with_an_empty_book_are_no_trials():
    forecasts = constant_forecasts(100)
    forecasts[:60] = 0
    assert risk_backtest(np.zeros(100), forecasts, 1)["n_independent"] == 40


def test_what_cannot_be_tested_is_nan():
    for days in (0, 19):
        few = backtest_of(np.arange(days) == 3)
        assert few["n_independent"] == days
        assert np.isnan([few["kupiec_p_05"], few["christoffersen_p_05"]]).all()
    calm = backtest_of(np.zeros(300, bool))
    assert calm["kupiec_p_01"] == pytest.approx(stats.chi2.sf(-600 * np.log(0.99), 1))
    assert np.isnan(calm["christoffersen_p_01"])


@pytest.mark.parametrize("centre", [0, 0.03, 0.1])
def test_the_joint_loss_is_least_at_the_truth_also_for_a_sure_gain(centre):
    law = stats.t(5, centre, 0.01)
    outcomes = law.ppf((np.arange(20_000) + 0.5) / 20_000)
    truth = law.ppf(0.05), law.expect(ub=law.ppf(0.05)) / 0.05
    best = optimize.minimize(
        lambda pair: joint_loss(outcomes, *pair, 0.05).mean(),
        [-0.05, -0.06],
        method="Nelder-Mead",
        options={"xatol": 1e-6, "fatol": 1e-12},
    )
    assert best.x == pytest.approx(truth, abs=1e-4)


def test_for_a_given_shortfall_the_joint_loss_ranks_as_the_pinball_loss():
    outcomes = np.random.default_rng(0).normal(0, 0.02, 50)
    losses = [joint_loss(outcomes, quantile, -0.04, 0.05) for quantile in (-0.01, -0.03)]
    pinballs = [quantile_score(outcomes, quantile, 0.05) for quantile in (-0.01, -0.03)]
    assert losses[0] - losses[1] == pytest.approx((pinballs[0] - pinballs[1]) / 0.05 / 0.05)


@given(*[st.floats(-100, 100)] * 3)
def test_the_joint_loss_is_finite_and_never_negative(outcome, quantile, shortfall):
    assert -1e-9 <= joint_loss(outcome, quantile, shortfall, 0.01) < np.inf


def test_an_empty_book_loses_nothing():
    assert joint_loss(0, 0, 0, 0.05) == 0
