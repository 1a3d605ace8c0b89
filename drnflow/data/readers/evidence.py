"""Tell from their values whether columns are stocks' prices, or something else."""

from contextlib import suppress
from dataclasses import replace

import numpy as np
import pandas as pd
import pyarrow.compute as pc
from numpy.typing import NDArray

from drnflow.data.readers import names
from drnflow.data.readers.dates import Days
from drnflow.data.readers.names import listed
from drnflow.data.readers.numbers import Prices, parse_prices
from drnflow.data.readers.table import Table
from drnflow.errors import InputError

_ROWS, _COLUMNS = 200, 16  # as many as are looked at


def probe(table: Table, columns: list[int]) -> Prices:
    """The first few columns, each read alone, and NaN for one that is not all numbers."""
    scratch = replace(table, notes=[])
    values = np.full((len(table.body), len(columns[:_COLUMNS])), np.nan)
    for at, column in enumerate(columns[:_COLUMNS]):
        with suppress(InputError):
            values[:, at] = parse_prices(scratch, [column], "point")[:, 0]
    return values


def close_within_range(values: Prices, days: Days) -> int | None:
    """The likeliest close, if two of the columns bound others as a day's high and low do.

    Different stocks may stay in order too, but then they stay in order from one day to the next.
    """
    values = values[:_ROWS, :_COLUMNS][:: -1 if days[0] > days[-1] else 1]
    known = ~np.isnan(values)

    def share_above(upper: Prices, lower: Prices, both: NDArray[np.bool_]) -> Prices:
        counts = both.sum(axis=0)
        above = (upper[:, :, None] >= lower[:, None, :]).sum(axis=0)
        return np.where(counts >= max(3, len(both) / 2), above / np.maximum(counts, 1), np.nan)

    same_day = share_above(values, values, known[:, :, None] & known[:, None, :])
    next_day = share_above(values[:-1], values[1:], known[:-1, :, None] & known[1:, None, :])
    last_day = share_above(values[1:], values[:-1], known[1:, :, None] & known[:-1, None, :])
    bounds = (
        (same_day >= 0.95) & (same_day.T < 0.8) & (np.fmin(next_day, last_day) <= same_day - 0.12)
    )
    # A stock that seldom trades moves its open, high, low and close to one same price.
    moves = np.abs(np.diff(values, axis=0)) > 0
    twins = ((values[1:, :, None] == values[1:, None, :]) & moves[:, :, None]).sum(axis=0)
    alike = (twins > np.maximum(moves.sum(axis=0) / 2, 1)[:, None]).sum(axis=1)
    flat = (alike >= 4) & (alike < values.shape[1])
    inner = np.flatnonzero((bounds.any(axis=0) & bounds.any(axis=1)) | flat).tolist()
    if not inner:
        return None

    def gap(close: int) -> float:  # a day opens near the last close
        gaps = np.abs(values[1:, inner] - values[:-1, [close]])
        return float(np.nansum(np.delete(gaps, inner.index(close), axis=1)))

    return min(reversed(inner), key=gap)


def volumes(values: Prices, ids: bool = True) -> list[int]:
    """The columns of large whole numbers that jump about as volumes do, or stay put as ids do."""
    top = values[:_ROWS]
    whole = np.flatnonzero(
        ((np.floor(top) == top) & (top >= 1000)).sum(axis=0) > max(len(top) / 2, 10)
    )
    if not whole.size:
        return []
    steps = pd.DataFrame(np.log1p(np.abs(top[:, whole]))).diff().abs()
    fixed = (steps.max().to_numpy() == 0) & (
        ids and values.shape[1] <= 4
    )  # among more, a halted stock
    return whole[(steps.median().to_numpy() > 0.15) | fixed].tolist()


def label_columns(table: Table, columns: list[int], days: Days) -> list[tuple[int, bool]]:
    """The columns that tell apart rows of one date, and whether each does so for every row.

    Those with the fewest different labels come first.
    """
    found, titles = [], table.names
    day_codes, distinct_days = pd.factorize(days.view(np.int64))
    rows = len(table.body.drop_duplicates())
    for column in columns:
        if table.body[column].dtype.kind in "Mb" or names.is_one_of(titles[column], names.DATES):
            continue
        encoded = table.text(column).dictionary_encode()
        labels = encoded.dictionary
        worded = pc.any(pc.match_substring_regex(labels, r"\pL{2}|^\pL|\.\pL")).as_py()
        if worded or (2 * len(labels) <= len(days) and pc.all(pc.utf8_is_digit(labels)).as_py()):
            pairs = len(pd.unique(day_codes * len(labels) + encoded.indices.to_numpy()))
            if pairs > len(distinct_days):
                found.append((not worded, len(labels), column, pairs >= 0.99 * rows))
    return [(column, complete) for *_, column, complete in sorted(found)]


def check_are_prices(origin: str, closes: pd.DataFrame) -> None:
    """Refuse returns, volumes, and closes that are all missing."""
    values = closes.to_numpy()
    lowest = np.fmin.reduce(values, axis=0)
    if np.isnan(lowest).all():
        raise InputError(f"{origin}: every price is missing. Export it again.")
    if 2 * len(volumes(values, ids=False)) > len(lowest):
        raise InputError(f"{origin}: the values jump about as volumes do. Give closing prices.")
    suspects = {at: values[~np.isnan(values[:, at]), at] for at in np.flatnonzero(lowest < 1)}
    returns = [at for at, series in suspects.items() if _are_returns(series)]
    ratios = [at for at, series in suspects.items() if _are_ratios(series)]
    # One price may well hover about 1, but not most of a market's.
    if 2 * len(ratios) > len(lowest) and sum(len(suspects[at]) for at in ratios) >= 50:
        returns += ratios
    if returns:
        sample = ", ".join(f"{value:.4g}" for value in suspects[returns[0]][:4])
        tickers = [closes.columns[int(at)] for at in returns]
        raise InputError(
            f"{origin}: the values of {listed(tickers)} look like returns "
            f"({sample}, ...), not prices. Give closing prices."
        )


def _are_returns(series: Prices) -> bool:
    """Often negative, with a size that jumps about. Negative adjusted prices move smoothly."""
    size = np.abs(series[series != 0])
    if len(size) < 3 or (series < 0).sum() < 0.2 * len(size):
        return False
    return bool(np.abs(np.diff(size)).mean() > 0.3 * size.mean())


def _are_ratios(series: Prices) -> bool:
    """One plus a return is on either side of 1 as by the toss of a coin."""
    above = series[series != 1] > 1
    return len(above) >= 10 and (above[1:] != above[:-1]).mean() > 0.35
