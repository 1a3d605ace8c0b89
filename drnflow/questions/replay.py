"""What today's weights would have made over a period in the past."""

import numpy as np
import pandas as pd

from drnflow.data.cleaning.steps import CleanPrices
from drnflow.distributions import Floats
from drnflow.distributions.samples import sample_means
from drnflow.errors import InputError, option
from drnflow.risk.exchange_rates import hedging_advice
from drnflow.risk.universe import Universe

_BETA_DAYS = 500
# A rate's last quote stands over its holiday: a gap of a few days, with a small move across it.
_LONGEST_RATE_HOLIDAY = 4  # trading days
_LARGEST_HOLIDAY_MOVE = 0.02


def replay(weights: pd.Series, universe: Universe, start: int, end: int) -> pd.DataFrame:
    """From the closes of row `start` to those of `end`: a row a holding or exchange rate.

    `return` is its contribution: w (g - 1) for a stock of weight w that grew by the factor g. For
    a rate, w is what the stocks that it converts had become, with any cash, so the parts add up
    exactly. `stood_in` counts the days on which a proxy gave a stock's move.
    """
    columns = universe.tickers.get_indexer(weights.index)
    first, last = universe.dates[start], universe.dates[end]
    moves = np.full(len(universe.tickers), np.nan)
    proxy_days = np.zeros(len(universe.tickers), int)
    for clean, of_market in universe.places:
        if np.isin(of_market, columns).any():
            moves[of_market], proxy_days[of_market] = _stock_moves(clean, first, last)
    for pair in weights.index.intersection(list(universe.pairs)):
        before, after = (_rate_on(day, pair, universe.pairs[pair]) for day in (first, last))
        moves[universe.tickers.get_loc(pair)] = np.log(after / before)

    growth = np.exp(moves[columns])
    converts = universe.rate_of[columns] == columns[:, None]  # (rates, the stocks converted)
    exposures = weights.to_numpy() + converts @ (weights.to_numpy() * (growth - 1))
    parts = exposures * (growth - 1)
    figures = {"weight": weights, "return": parts, "stood_in": proxy_days[columns]}
    return pd.DataFrame(figures).rename_axis("ticker")


def _stock_moves(
    clean: CleanPrices, first: pd.Timestamp, last: pd.Timestamp
) -> tuple[pd.Series, pd.Series]:
    """Each stock's log return from `first` to `last`, and the days that its proxy gave of it.

    A log price is beta times the market's cumulative mean return, plus a residual. Across a gap
    the residual runs in a straight line between the closes on both sides. Before the first close
    and after the last it is constant. So a stock with closes on both days has its exact return.
    """
    log_closes = _log_closes(clean).dropna(how="all")
    first, last = (_priced_day(clean, log_closes.index, day) for day in (first, last))
    returns = log_closes.diff()
    market = returns.mean(axis=1).fillna(0).cumsum()
    in_doubt = pd.DataFrame(clean.suspect, clean.dates)
    explained = np.outer(market, _betas(returns.mask(in_doubt).to_numpy()[-_BETA_DAYS:]))
    residuals = (log_closes - explained).interpolate(limit_direction="both").fillna(0)
    filled = residuals + explained

    missing = log_closes.loc[first:last].isna()
    before_first_close, after_last_close = missing.cumprod().sum(), missing[::-1].cumprod().sum()
    proxy_days = (before_first_close + after_last_close).clip(upper=len(missing) - 1)
    return filled.loc[first:last].diff().sum(), proxy_days


def _log_closes(clean: CleanPrices) -> pd.DataFrame:
    """(days, stocks), with NaN in gaps. A renamed stock has its past under the new ticker too."""
    logs = np.log(clean.marks)
    for old, (row, new) in sorted(clean.successors.items(), key=lambda renaming: renaming[1]):
        past = logs[:, old] + logs[row, new] - logs[row, old]
        logs[:, new] = np.where(np.isnan(logs[:, new]), past, logs[:, new])
    # Cleaning keeps the first repeats of a close that went stale. With hindsight they are a gap.
    # So a repeat is in a gap if the next day that is no repeat has no close.
    is_missing = np.isnan(logs)
    is_repeat = clean.untraded & ~is_missing
    is_gap = pd.DataFrame(np.where(is_repeat, np.nan, is_missing)).bfill() == 1
    return pd.DataFrame(np.where(is_gap, np.nan, logs), clean.dates)


def _priced_day(clean: CleanPrices, priced: pd.Index, day: pd.Timestamp) -> pd.Timestamp:
    """The market's last trading day up to `day`, which must be among those that are `priced`."""
    traded = clean.dates[clean.dates <= day].max()
    if traded not in priced:
        raise InputError(
            f"{clean.market.name} has no closes on {day:%F}, so nothing is a proxy for its stocks. "
            f"{_other_day_advice(priced, day)}."
        )
    return traded


def _rate_on(day: pd.Timestamp, pair: str, quotes: pd.DataFrame) -> float:
    """The rate on `day`, or the last one before a holiday. Nothing is a proxy for a rate."""
    closes = quotes["close"].mask(quotes["repeated"])
    before = closes.ffill(limit=_LONGEST_RATE_HOLIDAY)[day]
    is_last = quotes.index == quotes.index[-1]  # it counts even if it repeats, as none can follow
    after = quotes["close"].where(closes.notna() | is_last).bfill(limit=_LONGEST_RATE_HOLIDAY)[day]
    if not abs(after / before - 1) < _LARGEST_HOLIDAY_MOVE:
        raise InputError(
            f"There is no new rate {pair} on {day:%F}, so its move is unknown. "
            f"{_other_day_advice(closes.dropna().index, day)}, add that day to {option('fx')}, or "
            f"give {hedging_advice()}."
        )
    return float(before)


def _other_day_advice(priced: pd.Index, day: pd.Timestamp) -> str:
    nearest = priced[priced < day][-1:].append(priced[priced > day][:1])
    return f"Begin or end {option('replay')} on {' or '.join(f'{each:%F}' for each in nearest)}"


def _betas(returns: Floats) -> Floats:
    """Of each column of (days, stocks), on their mean m: (sum m r + v) / (sum m^2 + v).

    v is the mean of m^2, and so one day's worth of evidence that a beta is 1.
    """
    market = np.nan_to_num(sample_means(returns))
    prior = np.mean(market**2)
    return (market @ np.nan_to_num(returns) + prior) / (market**2 @ ~np.isnan(returns) + prior)
