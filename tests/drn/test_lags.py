import numpy as np
import pytest

from drnflow.drn import lagged_inputs, lagged_pairs
from drnflow.errors import InputError

SERIES = np.eye(12).reshape(6, 2, 12)  # time t of series s is a point mass in bin 2 t + s


def test_a_row_holds_every_series_newest_first_and_its_label_lies_ahead():
    X, Y = lagged_pairs(SERIES, lags=2, horizon=3)
    assert X.argmax(-1).tolist() == [[2, 3, 0, 1], [4, 5, 2, 3]]
    assert Y.argmax(-1).tolist() == [[8, 9], [10, 11]]
    assert lagged_inputs(SERIES, lags=2)[-1].argmax(-1).tolist() == [10, 11, 8, 9]


@pytest.mark.parametrize(
    ("lags", "horizon", "message"),
    [(0, 1, "lags is 0"), (1, 0, "horizon is 0"), (4, 3, "has 6 times; give 7")],
)
def test_impossible_lags_are_refused(lags, horizon, message):
    with pytest.raises(InputError, match=message):
        lagged_pairs(SERIES, lags, horizon)
