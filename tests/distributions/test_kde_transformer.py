import numpy as np
import pandas as pd
import pytest
import torch
from numpy.testing import assert_allclose
from sklearn.exceptions import NotFittedError
from statsmodels.nonparametric.bandwidths import bw_silverman

from drnflow.distributions import Grid, KDETransformer, kde_pmfs
from drnflow.errors import InputError

GRID = Grid(0, 1, 10)
SETS = [[0.1, 0.5, 0.6], [0.9], [0.3, 0.2], [0.4]]
PADDED = np.array([values + [np.nan] * (3 - len(values)) for values in SETS])


@pytest.mark.parametrize(
    "samples",
    [
        SETS,
        PADDED,
        pd.DataFrame(PADDED),
        pd.Series([np.array(values) for values in SETS], index=[7, 5, 3, 1]),
        np.array(SETS, dtype=object),
        np.ma.masked_equal(np.nan_to_num(PADDED), 0),
        [torch.tensor(values, dtype=torch.float64, requires_grad=True) for values in SETS],
    ],
)
def test_sets_in_any_form_give_what_each_gives_alone(samples):
    expected = [kde_pmfs([values], GRID, 0.1)[0] for values in SETS]
    assert_allclose(kde_pmfs(samples, GRID, 0.1), expected)


def test_a_row_may_hold_several_sets_and_an_empty_set_is_missing():
    nested = kde_pmfs([SETS[:2], SETS[2:], [[], []]], GRID, 0.1)
    assert_allclose(nested[:2].reshape(4, 10), kde_pmfs(SETS, GRID, 0.1))
    assert np.isnan(nested[2]).all()


@pytest.mark.parametrize(
    ("samples", "message"),
    [
        ([0.1, 0.2], "one flat list"),
        ([[0.1], ["n/a", 0.2]], "n/a"),
        (pd.DataFrame({"a": [0.1], "b": ["n/a"]}), "n/a"),
        ([[0.1, 0.2], 0.3], "0.3 stands where a set should"),
        ([SETS[:2], SETS[:3]], "different numbers of sets"),
        ({"a": [0.1]}, "not sets of numbers"),
    ],
)
def test_what_is_not_sets_of_numbers_is_refused(samples, message):
    with pytest.raises(InputError, match=message):
        kde_pmfs(samples, GRID, 0.1)


def test_the_bandwidth_is_silvermans_and_an_outlier_does_not_stretch_the_grid():
    random = np.random.default_rng(0)
    sets = [random.standard_t(9, size) + 100 for size in (900, 500, 2000)]
    sets[0][0] = 1e9
    transformer = KDETransformer().fit(sets)
    assert transformer.bandwidth_ == pytest.approx(np.median([*map(bw_silverman, sets)]), rel=0.01)
    grid = transformer.grid_
    assert 93 < grid.lower < 97 < 103 < grid.upper < 107
    assert transformer.transform([[1e9]])[0, -1] == pytest.approx(1)
    assert transformer.grid_ == grid


def test_sets_of_one_sample_get_the_narrowest_kernel():
    assert KDETransformer(10, tail=0).fit([[0], [8]]).bandwidth_ == 0.2


@pytest.mark.parametrize(
    ("options", "samples", "message"),
    [
        ({"bins": 0}, SETS, "bins is 0"),
        ({"bandwidth": "auto"}, SETS, "bandwidth is 'auto'"),
        ({"tail": 0.5}, SETS, "tail is 0.5"),
        ({}, [[1, 2], []], r"X\[1\] has no samples"),
        ({}, [[1, np.inf]], "infinite"),
        ({}, [[2, 2], [2]], "give a bandwidth"),
        ({}, [[0.1] * 3, [0.1] * 7], "give a bandwidth"),
    ],
)
def test_bad_options_and_samples_are_named(options, samples, message):
    with pytest.raises(InputError, match=message):
        KDETransformer(**options).fit(samples)


def test_a_transform_needs_a_fit():
    with pytest.raises(NotFittedError):
        KDETransformer().transform(SETS)
