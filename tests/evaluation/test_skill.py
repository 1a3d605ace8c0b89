import numpy as np
import pytest
import statsmodels.api as sm

from drnflow.evaluation.skill import hac_lags, measure_skill


def scores(random, days, horizon, ratio):
    """Two models' scores with a shared part, and errors that overlap as forecasts do."""
    noise = random.exponential(size=(3, days + horizon - 1))
    shared, first, second = (np.convolve(row, np.ones(horizon), "valid") for row in noise)
    return ratio * (shared + first), shared + second


def test_the_statistic_is_that_of_a_regression_with_hac_errors():
    model, reference = scores(np.random.default_rng(0), 400, 5, 0.95)
    options = {"maxlags": hac_lags(400, 5), "use_correction": True}
    fit = sm.OLS(model - reference, np.ones(400)).fit(cov_type="HAC", cov_kwds=options)
    skill = measure_skill(model, reference, 5)
    assert skill.skill == pytest.approx(1 - model.mean() / reference.mean())
    assert (skill.statistic, skill.p_value) == pytest.approx((fit.tvalues[0], fit.pvalues[0]))


@pytest.mark.parametrize("horizon", [1, 10])
def test_the_interval_holds_the_true_skill_about_as_often_as_it_claims(horizon):
    random = np.random.default_rng(1)
    skills = [measure_skill(*scores(random, 1000, horizon, 0.8), horizon) for _ in range(400)]
    assert 0.90 < np.mean([skill.low < 0.2 < skill.high for skill in skills]) < 0.98


def test_only_shared_days_count_and_few_give_no_test():
    skill = measure_skill(np.array([1, 9, 2.0]), np.array([2, np.nan, 4.0]), 1)
    assert skill.skill == 0.5
    assert np.isnan(skill[1:]).all()
