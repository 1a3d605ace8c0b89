"""Stocks that go on under another ticker."""

from collections.abc import Mapping, Sequence

import numpy as np

from drnflow.distributions import Floats
from drnflow.distributions.grid import Flags

_DAYS_COMPARED = 60
_FEWEST_EQUAL = 20  # returns, which must also be nine in ten of those compared
_ROUNDING = 2e-4  # by which two copies of one return may differ


def same_past(closes: Floats, others: Floats) -> Flags:
    """Which columns of `others` (days, stocks) have the latest returns of `closes` (days,)."""
    rows = np.flatnonzero(closes > 0)[-_DAYS_COMPARED:]
    with np.errstate(invalid="ignore", divide="ignore"):
        returns = np.diff(np.log(closes[rows]))[:, None]
        other_returns = np.diff(np.log(others[rows]), axis=0)
    # Days on which the stock hardly moved would match any other calm stock.
    compared = (np.abs(returns) > 10 * _ROUNDING) & ~np.isnan(other_returns)
    equal = compared & (np.abs(returns - other_returns) < _ROUNDING)
    return equal.sum(axis=0) >= np.maximum(_FEWEST_EQUAL, 0.9 * compared.sum(axis=0))


def find_successors(
    prices: Floats, tickers: Sequence[str], renamed: Mapping[str, str]
) -> dict[int, tuple[int, int]]:
    """By the column of each stock that ends, its last row and the column that carries it on.

    The successor is its new ticker in `renamed`, or has its past returns, or begins on its last
    day with the same close. Where several fit, none is taken.
    """
    priced, names = ~np.isnan(prices), np.array(tickers)
    first_rows = priced.argmax(axis=0)
    last_rows = len(prices) - 1 - priced[::-1].argmax(axis=0)
    successors = {}
    for column in np.flatnonzero(last_rows < len(prices) - 1).tolist():
        row = int(last_rows[column])
        goes_on = priced[row] & (last_rows > row)
        is_named = names == renamed.get(tickers[column], "")
        has_last_close = np.abs(prices[row] / prices[row, column] - 1) < 1e-6
        begins_with_it = has_last_close & (first_rows == row)
        recent = prices[max(row - _DAYS_COMPARED, 0) : row + 1]
        has_its_past = _share_its_past(recent, column, candidates=goes_on)
        found = np.flatnonzero(goes_on & (is_named | has_its_past | begins_with_it))
        if len(found) == 1:
            successors[column] = row, int(found[0])
    return successors


def _share_its_past(recent: Floats, column: int, candidates: Flags) -> Flags:
    """Which of the `candidates` have the returns of `column`."""
    # Most columns differ on each of the last three days, and need no closer look.
    last_closes = recent[-4:]
    last_ratios = last_closes[1:] / last_closes[:-1]
    same_return = np.abs(last_ratios - last_ratios[:, [column]]) < _ROUNDING
    alike = candidates & same_return.any(axis=0)
    if alike.any():
        alike[alike] = same_past(recent[:, column], recent[:, alike])
    return alike
