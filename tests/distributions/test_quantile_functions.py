import numpy as np
import pytest
import scipy.stats

from drnflow.distributions import Grid
from drnflow.distributions.quantile_functions import (
    LEVELS,
    cdf,
    deviations,
    level_weights,
    mixture_pmfs,
)

STUDENT = scipy.stats.t(4)


def test_a_student_t_is_kept_exactly():
    law = scipy.stats.t(4, loc=0.01, scale=0.03)
    quantiles, levels = law.ppf(LEVELS), np.array([1e-5, 0.003, 0.3, 0.97, 0.9999])
    np.testing.assert_allclose(quantiles @ level_weights(levels), law.ppf(levels), rtol=1e-7)
    np.testing.assert_allclose(cdf(quantiles, law.ppf(levels)), levels, rtol=1e-6)
    assert deviations(quantiles) == pytest.approx(law.std(), rel=3e-3)


def test_a_skewed_shape_is_kept_closely():
    law, levels = scipy.stats.nct(6, -0.8), np.linspace(0.01, 0.99, 50)
    np.testing.assert_allclose(cdf(law.ppf(LEVELS), law.ppf(levels)), levels, atol=0.005)


@pytest.mark.parametrize("components", [3, 2000])
def test_a_mixture_is_the_mean_of_its_components_and_the_ends_take_the_rest(components):
    random, grid = np.random.default_rng(0), Grid(-0.1, 0.15, 60)
    centres, scales = (
        random.normal(0, 0.02, (4, components, 1)),
        random.uniform(0.004, 0.08, (4, components, 1)),
    )
    centres[1, 0] = np.nan
    pmfs = mixture_pmfs(centres + scales * STUDENT.ppf(LEVELS), grid)
    expected = np.nanmean(STUDENT.cdf((grid.edges[1:-1] - centres) / scales), axis=1)
    np.testing.assert_allclose(pmfs.cumsum(axis=1)[:, :-1], expected, atol=0.005)
    np.testing.assert_allclose(pmfs.sum(axis=1), 1)
