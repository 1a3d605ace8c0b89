import numpy as np
import pandas as pd
import pytest

from drnflow.risk.margins.running import borrowing_means, running_means


@pytest.mark.parametrize("days", [1, 16, 17, 300, 4200])
@pytest.mark.parametrize("half_life", [0.5, 7, 2000])
def test_running_means_are_those_of_pandas(days, half_life):
    random = np.random.default_rng(days)
    values = np.where(random.random((days, 3)) < 0.1, np.nan, random.random((days, 3)))
    expected = pd.DataFrame(values).ewm(halflife=half_life).mean()
    np.testing.assert_allclose(running_means(values, half_life), expected, rtol=1e-9)


def test_a_new_stock_starts_at_the_others_mean_and_ends_at_its_own():
    values = np.tile(np.float32([1, 3, 10]), (400, 1))
    values[:200, 2] = 0
    present = np.sign(values)
    means = borrowing_means(values, present, 20, np.array([199, 200, 399]), slice(None))
    np.testing.assert_allclose(means[:, :2], [[1, 3]] * 3, rtol=1e-6)
    assert means[0, 2] == pytest.approx(2)
    assert 2 < means[1, 2] < 5
    assert means[2, 2] == pytest.approx(10)


def test_the_days_that_are_left_out_make_no_difference():
    values = np.random.default_rng(0).exponential(size=(500, 4)).astype(np.float32)
    present, stocks = np.ones_like(values), np.array([3, 0])
    whole = borrowing_means(values, present, 5, np.arange(500), slice(None))
    late = borrowing_means(values, present, 5, np.array([450, 499]), stocks)
    np.testing.assert_allclose(late, whole[[450, 499], stocks], rtol=2e-6)
