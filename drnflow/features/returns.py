"""Smoothed prices and their log returns."""

import numpy as np

from drnflow.data.markets import LONGEST_GAP
from drnflow.distributions import Floats


def smoothing_weight(span: int) -> float:
    """The weight of the newest price in an exponential average."""
    return 2 / (span + 1)


def smooth_prices(prices: Floats, span: int) -> Floats:
    """E(t) = E(t-1) + a (P(t) - E(t-1)) down each column of (days, tickers).

    A day without a price has no average and leaves it where it was. After a long gap the average
    starts again from the price, as it does at a listing.
    """
    if span == 1:
        return prices
    weight = smoothing_weight(span)
    priced = ~np.isnan(prices)
    averages = np.full_like(prices, np.nan)
    average = np.full(prices.shape[1], np.nan)
    last_priced = np.full(prices.shape[1], -LONGEST_GAP - 2)
    for day, (price, today) in enumerate(zip(prices, priced, strict=True)):
        afresh = last_priced < day - LONGEST_GAP - 1
        averages[day] = np.where(afresh, price, average + weight * (price - average))
        np.copyto(average, averages[day], where=today)
        last_priced[today] = day
    return averages


def log_returns(prices: Floats) -> Floats:
    """One-day log returns. A move across a missing price is no day's return."""
    return np.diff(np.log(prices), axis=0, prepend=np.nan)
