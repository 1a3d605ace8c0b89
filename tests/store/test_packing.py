import numpy as np
import pyarrow as pa
from hypothesis import given
from hypothesis import strategies as st

from drnflow import StockForecasts
from drnflow.distributions.quantile_functions import SCORES
from drnflow.store.by_ticker import stock_columns, stock_quantiles, ticker_lists
from drnflow.store.schemas import SCHEMAS, build_table

TICKERS = list("ABCDEFG")


def stored(listed, quantiles, packing):
    columns = stock_columns(listed, StockForecasts(quantiles), packing)
    columns["tickers"] = ticker_lists(listed, TICKERS)
    blank = dict.fromkeys(SCHEMAS["stock_forecasts"].names)
    return build_table("stock_forecasts", len(listed), blank | columns)


@given(st.integers(0, 10_000))
def test_packed_quantiles_keep_three_digits_and_the_others_all(seed):
    random = np.random.default_rng(seed)
    listed = random.random((5, len(TICKERS))) < 0.7
    listed[:, 0] = True
    scales = 10 ** random.uniform(-5, 0, (*listed.shape, 1))
    gaps = np.diff(SCORES, prepend=0) * random.uniform(0.5, 2, (*listed.shape, 9))
    quantiles = (scales * gaps.cumsum(axis=-1)).astype(np.float32)
    quantiles[~listed] = np.nan

    both = pa.concat_tables(stored(listed, quantiles, packing) for packing in (True, False))
    packed, in_full = np.split(stock_quantiles(both), 2)
    np.testing.assert_array_equal(in_full, quantiles[listed])
    assert (np.diff(packed) > 0).all()
    assert (np.abs(packed - in_full) < 1e-3 * np.abs(in_full).max(axis=1, keepdims=True)).all()
