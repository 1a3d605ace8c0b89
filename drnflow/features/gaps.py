"""Long gaps in a market's prices, and members that have none, as findings."""

import math

import numpy as np
import pandas as pd

from drnflow.data.market_prices import Finding, MarketPrices
from drnflow.data.markets import LONGEST_GAP
from drnflow.features.observations import Observations


def absences(market: Observations) -> list[tuple[pd.Timestamp, pd.Timestamp]]:
    """The first and last day of each stretch of over `LONGEST_GAP` days without a pmf."""
    lacking = np.isnan(market.spans[1].pmfs[:, 0])
    edges = np.flatnonzero(np.diff(lacking, prepend=False, append=False)).reshape(-1, 2)
    return [
        (market.dates[first], market.dates[stop - 1])
        for first, stop in edges.tolist()
        if first and stop - first > LONGEST_GAP
    ]


def absence_findings(market: Observations, targets: tuple[str, ...]) -> list[Finding]:
    effects = []
    if market.market in targets:
        effects.append("it has no forecasts from those days")
    if set(targets) - {market.market}:
        effects.append("other markets are forecast without it, marked partial")
    return [
        Finding(
            market.market,
            None,
            first,
            "market_away",
            f"no usable prices from {first:%Y-%m-%d} to {last:%Y-%m-%d}",
            "; ".join(effects),
        )
        for first, last in absences(market)
    ]


def member_coverage(received: MarketPrices, days: pd.DatetimeIndex) -> list[Finding]:
    """A finding for each year, if any member lacks prices on many of the market's priced `days`."""
    if received.members is None or days.empty:
        return []
    tickers = received.members.spells["ticker"].unique().tolist()
    member = received.members.on(days, tickers)
    priced = member & (received.closes.reindex(days, columns=tickers).to_numpy() > 0)

    years, firsts = np.unique(days.year, return_index=True)
    due, came = (np.add.reduceat(each, firsts, dtype=np.int32) for each in (member, priced))
    lacking = (due - came > LONGEST_GAP) | ((due > 0) & (came == 0))
    if not lacking.any():
        return []
    return [
        Finding(
            received.market.name,
            None,
            pd.Timestamp(int(year), 1, 1),
            "member_coverage",
            f"{math.floor(1000 * came[row].sum() / due[row].sum()) / 10:g}% of members' days have "
            f"a price; {lacking[row].sum()} of {np.count_nonzero(due[row])} members lack many",
            "a member without a price is left out (survivorship bias)",
        )
        for row, year in enumerate(years)
        if due[row].any()
    ]
