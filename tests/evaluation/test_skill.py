import numpy as np
import pytest
import statsmodels.api as sm

from drnflow.evaluation import lags
from drnflow.evaluation.skill import measure_skill


def scores(random, days, horizon, ratio):
    """Two models' scores with a shared part, and errors that overlap as forecasts do."""
    noise = random.exponential(size=(3, days + horizon - 1))
    shared, first, second = (np.convolve(row, np.ones(horizon), "valid") for row in noise)
    return ratio * (shared + first), shared + second


def test_the_statistic_is_that_of_a_regression_with_hac_errors():
    model, reference = scores(np.random.default_rng(0), 400, 5, 0.95)
    fit = sm.OLS(model - reference, np.ones(400)).fit(cov_type="HAC", cov_kwds={"maxlags": 39})
    skill = measure_skill(model, reference, 5, lambda series: 39)
    assert skill.skill == pytest.approx(1 - model.mean() / reference.mean())
    # With a bandwidth of a tenth of the days, the test rejects beyond 2.26 where it did at 1.96.
    assert skill.statistic == pytest.approx(fit.tvalues[0] * 1.96 / 2.26, rel=1e-3)
    assert (skill.p_value < 0.05) == (not skill.low < 0 < skill.high)


def test_the_lags_never_fall_below_the_overlap():
    pair = scores(np.random.default_rng(0), 400, 10, 0.95)
    assert measure_skill(*pair, 10, lambda _: 0) == measure_skill(*pair, 10, lambda _: 23)


def test_a_lead_that_comes_in_long_spells_widens_the_interval():
    random, held = np.random.default_rng(2), []
    for _ in range(150):
        spells = np.convolve(random.normal(size=1799), 0.97 ** np.arange(200), "valid")
        pair = 10 + random.normal(size=1600) + 0.06 * spells, np.full(1600, 10.0)
        skills = measure_skill(*pair, 1), measure_skill(*pair, 1, lambda _: 0)
        held.append([skill.low < 0 < skill.high for skill in skills])
    chosen, fewest = np.mean(held, axis=0)
    assert fewest < 0.75 < 0.83 < chosen


def test_lags_are_chosen_once_a_period(monkeypatch):
    series = np.random.default_rng(0).normal(size=600)
    first = lags.RememberedLags("2011Q3")
    chosen = first.of("drn", 1)(series)
    monkeypatch.setattr(lags, "automatic_lags", lambda series: -1)
    assert lags.RememberedLags("2011Q3", str(first)).of("drn", 1)(series[1:]) == chosen
    assert lags.RememberedLags("2011Q3", str(first)).of("new", 1)(series) == 60
    assert lags.RememberedLags("2011Q4", str(first)).of("drn", 1)(series) == -1


@pytest.mark.parametrize("horizon", [1, 10])
def test_the_interval_holds_the_true_skill_about_as_often_as_it_claims(horizon):
    random = np.random.default_rng(1)
    skills = [measure_skill(*scores(random, 1000, horizon, 0.8), horizon) for _ in range(400)]
    assert 0.90 < np.mean([skill.low < 0.2 < skill.high for skill in skills]) < 0.98


def test_only_shared_days_count_and_few_give_no_test():
    skill = measure_skill(np.array([1, 9, 2.0]), np.array([2, np.nan, 4.0]), 1)
    assert skill.skill == 0.5
    assert np.isnan(skill[1:]).all()
