"""Arrays with a column a ticker <-> list columns that hold only the tickers present."""

from collections.abc import Iterable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from drnflow.distributions import Floats, Integers
from drnflow.distributions.grid import Flags
from drnflow.distributions.quantile_functions import LEVELS


def ticker_lists(present: Flags, tickers: Iterable[str]) -> pa.ListArray:
    """(rows, tickers) -> each row's tickers."""
    names = pa.array(list(tickers), pa.string()).take(np.nonzero(present)[1])
    return pa.ListArray.from_arrays(_offsets(present, 1), names)


def value_lists(present: Flags, values: Floats) -> pa.ListArray:
    """(rows, tickers) or (rows, tickers, n) -> each row's values, ticker after ticker."""
    width = int(np.prod(values.shape[2:]))
    return pa.ListArray.from_arrays(_offsets(present, width), pa.array(values[present].ravel()))


def _offsets(present: Flags, width: int) -> pa.Array:
    return pa.array(np.append(0, present.sum(axis=1).cumsum()) * width, pa.int32())


def cells(rows: pa.Table, tickers: Iterable[str]) -> tuple[Integers, Integers]:
    """For each listed ticker in turn, its row, and its place in `tickers` or -1."""
    lists = rows["tickers"].combine_chunks()
    places = pc.index_in(lists.flatten(), pa.array(list(tickers), pa.string()))
    return pc.list_parent_indices(lists).to_numpy(), places.fill_null(-1).to_numpy()


def flat_values(rows: pa.Table, column: str) -> Floats:
    return rows[column].combine_chunks().flatten().to_numpy(zero_copy_only=False)


def stock_quantiles(rows: pa.Table) -> Floats:
    """(listed tickers, 9), from rows of `stock_forecasts` that have all their columns."""
    return flat_values(rows, "quantiles").reshape(-1, len(LEVELS))


def results_shares(rows: pa.Table) -> Floats:
    """(listed tickers,), from rows of `stock_forecasts`. Zero where no results dates were given."""
    given = rows["results_shares"].is_valid().to_numpy()[pc.list_parent_indices(rows["tickers"])]
    shares = np.zeros(len(given), np.float32)
    shares[given] = flat_values(rows, "results_shares")
    return shares
