"""What is known about a price jump besides the stock's own closes.

That is the other stocks' moves, the vendor's list of splits, the user's word, and what the file's
past shows of whether its closes are adjusted. Nothing on a row depends on a later one.
"""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import cache, partial

import numpy as np
import pandas as pd

from drnflow.data.market_prices import MarketPrices
from drnflow.data.open_days import FEWEST_FOR_CONSENSUS, price_ratios
from drnflow.distributions.grid import Flags, Floats
from drnflow.distributions.samples import sample_counts, sample_quantiles

VERDICT_DAYS = 3  # trading days that a suspect price waits for what follows
_LARGEST_MARKET_MOVE = 0.35  # in a day's log price; a larger move that stocks share is a fault
# Not 3 for 2: real falls of a third are commoner than such splits, and look the same.
SPLIT_RATIOS = np.array([2, 3, 4, 5, 6, 7, 8, 10, 15, 20, 25, 30, 40, 50])

_PEERS = 3
_PEER_DAYS = 120  # over which stocks are compared, to find a stock's peers
_NORMAL_QUARTILE_RANGE = 1.35  # in standard deviations
_BETA_SPREAD = 0.5  # so a market's move of m spreads its stocks' moves by about m / 2
# Unadjusted closes show a split once in 20 to 100 stock-years, so 200 without one is a safe sign.
_STOCK_YEARS_A_SPLIT = 200
# Real falls that look like splits come no more often than once in this many stock-years.
_STOCK_YEARS_A_CRASH = 100
_NEAR = 0.04  # in log price: a fall's distance from a split's ratio, and a calm day's move


@dataclass(frozen=True)
class Evidence:
    """For one stock. Each array is (days,), and moves are in log price."""

    market_path: Floats  # the sum of the market's moves so far
    market_spread: Floats  # the size of an ordinary move, going by the other stocks that day
    market_shown: Flags  # there are enough stocks that day to show the market's move
    peer_moves: Callable[[int], Floats]  # on a row, those of the stocks most like this one
    said_adjusted: bool  # the source says that its closes are adjusted for splits
    shown_adjusted: Callable[[], Flags]  # the closes so far have shown that they are
    splits: Mapping[int, float]  # the vendor's ratios, by the row that it dates them
    vouched: Flags  # the moves that the user says are real


def evidence_by_stock(
    received: MarketPrices, dates: pd.DatetimeIndex, *, prices: Floats, vouched: Flags
) -> Iterator[Evidence]:
    """The evidence for each column of `prices` in turn. Both arrays are (days, tickers)."""
    moves = np.log(price_ratios(prices), order="C")
    market_shown = sample_counts(moves) >= FEWEST_FOR_CONSENSUS
    market_moves, market_spread = _market_moves(moves, market_shown)
    market_path = np.cumsum(market_moves)
    splits = _reported_splits(received.splits, dates)
    # This is slow and seldom needed, so it is worked out when a jump first asks for it.
    shown_adjusted = cache(partial(_shown_adjusted, received.closes, dates))
    for column, ticker in enumerate(received.closes.columns):
        yield Evidence(
            market_path=market_path,
            market_spread=market_spread,
            market_shown=market_shown,
            peer_moves=partial(_peer_moves, moves, column),
            said_adjusted=received.adjusted or received.splits is not None,
            shown_adjusted=shown_adjusted,
            splits=splits.get(ticker, {}),
            vouched=vouched[:, column],
        )


def _market_moves(moves: Floats, market_shown: Flags) -> tuple[Floats, Floats]:
    """Each day's median move m, and the spread about it: max(interquartile range / 1.35, |m| / 2).

    Both are zero on a day with too few stocks, or with a median too large to believe.
    """
    lower, median, upper = sample_quantiles(moves, [0.25, 0.5, 0.75]).T
    spread = np.maximum((upper - lower) / _NORMAL_QUARTILE_RANGE, _BETA_SPREAD * np.abs(median))
    believable = market_shown & (np.abs(median) < _LARGEST_MARKET_MOVE)
    return np.where(believable, median, 0), np.where(believable, spread, 0)


def _peer_moves(moves: Floats, column: int, row: int) -> Floats:
    """The moves on `row` of the stocks that have lately gone the same way as `column` most often.

    Only the signs of earlier moves count, so that bad prints which two stocks share weigh little.
    """
    signs = np.sign(np.nan_to_num(moves[max(row - _PEER_DAYS, 0) : row]))
    agreement = signs[:, column] @ signs
    others = np.flatnonzero(~np.isnan(moves[row]) & (np.arange(len(agreement)) != column))
    closest_first = others[np.argsort(-agreement[others], kind="stable")]
    return moves[row, closest_first[:_PEERS]]


def _reported_splits(
    splits: pd.DataFrame | None, dates: pd.DatetimeIndex
) -> dict[str, dict[int, float]]:
    """Each ticker's ratios, by the first row on or after their date."""
    by_ticker: dict[str, dict[int, float]] = {}
    if splits is not None and len(dates):
        splits = splits[(splits["ratio"] > 0) & (splits["date"] >= dates[0])]
        rows = dates.searchsorted(splits["date"]).tolist()
        for ticker, row, ratio in zip(splits["ticker"], rows, splits["ratio"], strict=True):
            by_ticker.setdefault(ticker, {})[row] = ratio
    return by_ticker


def _shown_adjusted(closes: pd.DataFrame, dates: pd.DatetimeIndex) -> Flags:
    """On each of `dates`, whether the closes up to it have too few splits to be unadjusted.

    A move is *like a split* if it fits a split's ratio, and is either a fall among calm days or
    a stray close that is soon undone. A stray one always counts as a split, since its vendor mixes
    the two scales. A calm fall counts as one only until the closes are shown to be adjusted, when

        stock-years >= max(200 (1 + splits), 100 (moves like splits))
    """
    closes = closes.loc[: dates[-1]]
    moves = price_ratios(closes.to_numpy(np.float64))
    moves[~(moves > 0) | np.isinf(moves)] = 1  # so a missing or impossible close is no move
    np.log(moves, out=moves)
    stock_years = np.count_nonzero(moves, axis=1).cumsum() / 252

    # Running counts, of the moves that look like splits and of those taken for splits.
    like_splits, splits = np.zeros(len(moves)), np.zeros(len(moves))
    is_large = np.abs(moves[:-VERDICT_DAYS]) > np.log(2) - _NEAR
    for row, column in np.argwhere(is_large):
        move, *after = moves[row : row + VERDICT_DAYS + 1, column]
        fits_a_ratio = np.abs(abs(move) - np.log(SPLIT_RATIOS)).min() < _NEAR
        is_stray = abs(move + sum(after)) < abs(move) / 4
        around = [moves[row - 1, column], *after]
        is_calm_fall = move < 0 and np.abs(around).mean() < _NEAR
        if fits_a_ratio and (is_stray or is_calm_fall):
            not_yet_shown = stock_years[row] < _stock_years_needed(like_splits[row], splits[row])
            splits[row + VERDICT_DAYS :] += is_stray or not_yet_shown
            like_splits[row + VERDICT_DAYS :] += 1
    shown = pd.Series(stock_years >= _stock_years_needed(like_splits, splits), closes.index)
    return shown.reindex(dates, method="ffill", fill_value=False).to_numpy()


def _stock_years_needed(like_splits: Floats, splits: Floats) -> Floats:
    return np.maximum(_STOCK_YEARS_A_SPLIT * (1 + splits), _STOCK_YEARS_A_CRASH * like_splits)
