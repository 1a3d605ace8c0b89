import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy import stats
from statsmodels.nonparametric.kernel_density import KDEMultivariate

from drnflow.distributions import Grid, kde_pmfs
from drnflow.distributions.samples import breadths, sample_moments, sample_quantiles
from drnflow.distributions.student_mixture import student_mixture_pmfs
from drnflow.errors import InputError

GRID = Grid(-0.02, 0.02, 100)
samples = arrays(float, st.integers(1, 30), elements=st.floats(-1, 1))
masses = arrays(float, st.integers(1, 40), elements=st.sampled_from([0, 1e-9, 0.3, 1, 5]))


@pytest.mark.parametrize("bandwidth", [5e-5, 0.001, 0.015])
def test_kde_is_statsmodels_integrated_over_bins(bandwidth):
    values = 0.006 * np.random.default_rng(0).standard_t(3, 90)
    assert (abs(values) > GRID.upper).any()
    oracle = KDEMultivariate(values, "c", bw=[bandwidth], rng=np.random.default_rng(0))
    expected = np.diff(oracle.cdf(GRID.edges[1:-1]), prepend=0, append=1)
    with_gaps = np.insert(values, [0, 40], np.nan)
    np.testing.assert_allclose(kde_pmfs([with_gaps], GRID, bandwidth)[0], expected, atol=1e-9)


@given(samples, st.floats(1e-4, 0.02))
def test_kde_is_a_pmf_whatever_the_order_of_the_samples(values, bandwidth):
    pmf, reversed_pmf = kde_pmfs([values, values[::-1]], GRID, bandwidth)
    assert pmf.min() >= 0
    assert pmf.sum() == pytest.approx(1)
    np.testing.assert_allclose(pmf, reversed_pmf, atol=1e-12)


def test_kde_of_no_samples_is_missing_and_bad_input_is_refused():
    assert np.isnan(kde_pmfs([[np.nan, np.nan]], GRID, 0.001)).all()
    with pytest.raises(InputError, match="bandwidth"):
        kde_pmfs([[0.0]], GRID, 0)


def test_moments_quantiles_and_cdf_are_those_of_the_flat_density():
    grid = Grid(-1, 3, 7)
    pmf = np.random.default_rng(1).dirichlet(np.ones(7))
    oracle = stats.rv_histogram((pmf, grid.edges), density=False)
    np.testing.assert_allclose(list(grid.moments(pmf).values()), oracle.stats(moments="mvsk"))
    levels, points = [0.01, 0.5, 0.97], [-2, -1, 0.3, 3, 9]
    np.testing.assert_allclose(grid.quantiles(pmf[None], levels)[0], oracle.ppf(levels))
    np.testing.assert_allclose(grid.cdf(pmf, points), oracle.cdf(points))


@given(masses.filter(np.any), st.floats(0, 1))
def test_the_cdf_undoes_the_quantile(mass, level):
    grid, pmf = Grid(0, 2, len(mass)), mass / mass.sum()
    assert grid.cdf(pmf, grid.quantiles(pmf[None], [level])[0]) == pytest.approx(level, abs=1e-9)


@given(masses.filter(np.any), st.integers(1, 50), st.floats(0.1, 4))
def test_rebinning_keeps_the_cdf_at_the_new_edges(mass, bins, upper):
    grid, onto, pmf = Grid(0, 2, len(mass)), Grid(-0.5, upper, bins), mass / mass.sum()
    moved = grid.rebin(pmf, onto)
    assert moved.sum() == pytest.approx(1)
    inner = onto.edges[1:-1]
    np.testing.assert_allclose(onto.cdf(moved, inner), grid.cdf(pmf, inner), atol=1e-12)


def test_histograms_count_outliers_in_the_end_bins():
    shares = Grid(0, 3, 3).histograms(np.array([[-5, 0.5, np.nan, 3, 7]]))
    assert shares.tolist() == [[0.5, 0, 0.5]]


def test_sample_statistics_skip_missing_values():
    values = np.random.default_rng(2).normal(size=21)
    row = np.insert(values, 3, np.nan)[None]
    expected = values.mean(), values.var(), stats.skew(values), stats.kurtosis(values)
    np.testing.assert_allclose(np.ravel(list(sample_moments(row).values())), expected)
    np.testing.assert_allclose(sample_quantiles(row, [0.07, 1])[0], np.quantile(values, [0.07, 1]))
    assert breadths(np.array([[1, 0, -1, np.nan, 2]])) == 0.5


@pytest.mark.parametrize(("count", "error"), [(1, 2e-3), (3, 1e-3), (700, 1e-4)])
def test_student_mixture_is_scipys(count, error):
    random = np.random.default_rng(3)
    means, deviations = random.normal(0, 0.005, count), random.uniform(1e-4, 0.01, count)
    cdfs = stats.t(4, means[:, None], deviations[:, None] / np.sqrt(2)).cdf(GRID.edges[1:-1])
    with_gap = [np.append(values, np.nan)[None] for values in (means, deviations)]
    expected = np.diff(cdfs.mean(axis=0), prepend=0, append=1)
    pmf = student_mixture_pmfs(*with_gap, GRID)[0]
    np.testing.assert_allclose(pmf.cumsum(), expected.cumsum(), rtol=0, atol=error)
    np.testing.assert_allclose(pmf, expected, rtol=0.02)  # so the far tails too


def test_a_student_mixture_is_the_same_whatever_the_other_rows_hold():
    means = np.array([[0.001, -0.002], [-50.0, 50.0], [0.00503, np.nan]])
    deviations = np.array([[0.001, 0.004], [1e-3, 1e-3], [1e-9, np.nan]])
    pmfs = student_mixture_pmfs(means, deviations, GRID)
    np.testing.assert_allclose(pmfs[:1], student_mixture_pmfs(means[:1], deviations[:1], GRID))
    np.testing.assert_allclose(pmfs[1, [0, -1]], 0.5, atol=1e-6)
    assert pmfs[2, GRID.locate(0.00503)[0]] == pytest.approx(1)
