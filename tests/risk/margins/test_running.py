import numpy as np
import pandas as pd
import pytest

from drnflow.risk.margins.return_model import borrowing_means
from drnflow.risk.margins.running import running_means, running_sums
from drnflow.risk.margins.stock_days import StockDays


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
    means = borrowing_means(values, values > 0, 20, still=0)[0][[199, 200, 399]]
    np.testing.assert_allclose(means[:, :2], [[1, 3]] * 3, rtol=1e-6)
    assert means[0, 2] == pytest.approx(2, rel=1e-5)
    assert 2 < means[1, 2] < 5
    assert means[2, 2] == pytest.approx(10, rel=1e-5)


def test_the_days_that_are_left_out_make_no_difference():
    values = np.random.default_rng(0).exponential(size=(500, 4)).astype(np.float32)
    late = StockDays(np.array([450, 499]), np.array([3, 0]))
    whole = late.take(running_sums(values, 5))
    np.testing.assert_allclose(late.running_sums(values, 5), whole, rtol=2e-6)
