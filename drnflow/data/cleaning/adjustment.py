"""What a file's own past shows of whether its closes are adjusted for splits."""

import numpy as np
import pandas as pd

from drnflow.data.cleaning.jumps import SPLIT_RATIOS, VERDICT_DAYS
from drnflow.data.open_days import price_ratios
from drnflow.distributions.grid import Flags, Floats

_YEARS_WITHOUT_A_SPLIT = 200  # stock-years; unadjusted closes show one in 20 to 100
_YEARS_A_CRASH = 100  # calm falls by a split's ratio that come more often are no crashes
_NEAR = 0.04  # in log price: a fall's distance from a split's ratio, and a calm day's move


def shown_adjusted(closes: pd.DataFrame, dates: pd.DatetimeIndex) -> Flags:
    """On each of `dates`, whether the closes up to it have too few splits to be unadjusted.

    A stray close that is off by a split's ratio counts as one: its vendor mixes the two scales.
    """
    closes = closes.loc[: dates[-1]]
    moves = price_ratios(closes.to_numpy(np.float64))
    moves[~(moves > 0) | np.isinf(moves)] = 1
    np.log(moves, out=moves)
    years = np.count_nonzero(moves, axis=1).cumsum() / 252
    seen, undone = np.zeros((2, len(moves)))
    for row, column in np.argwhere(np.abs(moves[:-VERDICT_DAYS]) > np.log(2) - _NEAR):
        move, *after = moves[row : row + VERDICT_DAYS + 1, column]
        stray = abs(move + sum(after)) < abs(move) / 4
        calm_fall = move < 0 and np.abs([moves[row - 1, column], *after]).mean() < _NEAR
        if (stray or calm_fall) and np.abs(abs(move) - np.log(SPLIT_RATIOS)).min() < _NEAR:
            undone[row + VERDICT_DAYS :] += stray or years[row] < _needed(seen[row], undone[row])
            seen[row + VERDICT_DAYS :] += 1
    shown = pd.Series(years >= _needed(seen, undone), closes.index)
    return shown.reindex(dates, method="ffill", fill_value=False).to_numpy()


def _needed(seen: Floats, undone: Floats) -> Floats:
    """Stock-years, after `seen` falls like splits, of which `undone` were taken for splits."""
    return np.maximum(_YEARS_WITHOUT_A_SPLIT * (1 + undone), _YEARS_A_CRASH * seen)
