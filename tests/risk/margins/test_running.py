import numpy as np
import pandas as pd
import pytest

from drnflow.risk.margins.one_factor import shrunk_to_median
from drnflow.risk.margins.running import running_sums


@pytest.mark.parametrize("half_life", [0.5, 7, 2000])
def test_running_sums_are_those_of_pandas(half_life):
    values = np.random.default_rng(0).random((4200, 3), np.float32)
    expected = pd.DataFrame(values).ewm(halflife=half_life).sum()
    np.testing.assert_allclose(running_sums(values, half_life), expected, rtol=1e-4)


def test_a_new_stock_starts_at_the_others_mean_and_ends_at_its_own():
    values = np.tile(np.float32([1, 3, 10]), (400, 1))
    values[:200, 2] = 0
    means = shrunk_to_median(values, values > 0, half_life=20, cash=0)[0][[199, 200, 399]]
    np.testing.assert_allclose(means[:, :2], [[1, 3]] * 3, rtol=1e-6)
    assert means[0, 2] == pytest.approx(2, rel=1e-5)
    assert 2 < means[1, 2] < 5
    assert means[2, 2] == pytest.approx(10, rel=1e-5)


@pytest.mark.parametrize("days", [0, 1, 2, 31, 32, 33, 63, 64])
def test_running_sums_do_not_depend_on_where_the_days_end(days):
    values = np.random.default_rng(0).normal(size=(100, 2))
    whole = running_sums(values, half_life=7)
    np.testing.assert_allclose(running_sums(values[:days], half_life=7), whole[:days], atol=1e-12)
