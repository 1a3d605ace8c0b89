"""Stocks that go on under another ticker."""

from collections.abc import Mapping, Sequence

import numpy as np

from drnflow.distributions import Floats
from drnflow.distributions.grid import Flags

_FEWEST_EQUAL = 20  # returns
_ROUNDING = 2e-4  # by which two copies of one return may differ


def same_past(own: Floats, others: Floats) -> Flags:
    """Which columns of `others` have the latest returns of the closes `own`, on the same rows."""
    rows = np.flatnonzero(own > 0)[-3 * _FEWEST_EQUAL :]
    with np.errstate(invalid="ignore", divide="ignore"):
        returns = np.diff(np.log(np.column_stack([own[rows], others[rows]])), axis=0)
    moved = (np.abs(returns[:, :1]) > 10 * _ROUNDING) & ~np.isnan(returns[:, 1:])
    equal = (moved & (np.abs(returns[:, :1] - returns[:, 1:]) < _ROUNDING)).sum(axis=0)
    return equal >= np.maximum(_FEWEST_EQUAL, 0.9 * moved.sum(axis=0))


def find_successors(
    prices: Floats, tickers: Sequence[str], renamed: Mapping[str, str]
) -> dict[int, tuple[int, int]]:
    """By the column of each stock that ends, its last row and the column that carries it on.

    That one is known to be its new ticker, or has its past, or begins with its very last close.
    """
    priced, names = ~np.isnan(prices), np.array(tickers)
    firsts, lasts = priced.argmax(axis=0), len(prices) - 1 - priced[::-1].argmax(axis=0)
    successors = {}
    for column in np.flatnonzero(lasts < len(prices) - 1).tolist():
        row = int(lasts[column])
        recent, going_on = prices[max(row - 3 * _FEWEST_EQUAL, 0) : row + 1], lasts > row
        heirs = (firsts == row) & (np.abs(prices[row] / prices[row, column] - 1) < 1e-6)
        heirs |= names == renamed.get(tickers[column], "")
        steps = recent[1:][-3:] / recent[:-1][-3:]  # a first sift, since most columns differ
        if (alike := going_on & (np.abs(steps - steps[:, [column]]) < _ROUNDING).any(axis=0)).any():
            heirs[alike] |= same_past(recent[:, column], recent[:, alike])
        found = np.flatnonzero(heirs & priced[row] & going_on)
        if len(found) == 1:
            successors[column] = row, int(found[0])
    return successors
