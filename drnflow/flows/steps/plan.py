"""Which forecasts a run owes, given those that the folder already holds."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from drnflow.data.market_prices import MarketPrices
from drnflow.data.markets import LONGEST_GAP
from drnflow.distributions.grid import Flags
from drnflow.flows.steps.build_history import Prepared
from drnflow.flows.steps.make_forecasts import Wanted
from drnflow.store.manifest import Wait

HELD_COLUMNS = ["model", "horizon", "origin_date", "kind"]


def missing_forecasts(
    prepared: Prepared, held: pd.DataFrame, models: Sequence[str], horizons: Sequence[int]
) -> Wanted:
    """Every test origin that has no forecast yet: what a backtest owes."""
    origins = prepared.history.usable.copy()
    origins[: prepared.windows[0].test_start] = False
    wanted = {(model, horizon): origins.copy() for model in models for horizon in horizons}
    rows = prepared.history.dates.get_indexer(pd.Index(held["origin_date"]))
    for key, positions in held.groupby(["model", "horizon"]).indices.items():
        if key in wanted:
            wanted[key][rows[positions][rows[positions] >= 0]] = False
    return wanted


def due_forecasts(
    prepared: Prepared, held: pd.DataFrame, missing: Wanted, wait: Wait | None
) -> Wanted:
    """What the daily job owes: the newest origin, and every day missed since the folder began."""
    dates = prepared.history.dates
    ready: Flags = prepared.history.usable.copy()
    if wait:
        ready &= dates < pd.Timestamp(wait.day)
    days = np.zeros(len(dates), dtype=bool)
    if len(held):
        days = (dates > held["origin_date"].min()) & ~dates.isin(held["origin_date"].unique())
    days[np.flatnonzero(ready)[-1:]] = True
    return {key: rows & days & ready for key, rows in missing.items()}


def find_wait(prepared: Prepared, markets: Sequence[MarketPrices]) -> Wait | None:
    """Whether the target's last finished day still lacks closes.

    Only that day waits. Once another has finished, a short day is issued and marked partial.
    """
    days = prepared.target.trading_days(prepared.history.dates[-1], prepared.limit)
    day = days[-1]
    if len(days) == 1:
        short = [each.market for each in prepared.observations if day in each.dates[each.short]]
    else:
        short = [
            received.market.name
            for received in markets
            if len(
                received.market.trading_days(days[0], day)[-1:].difference(received.priced_dates())
            )
        ]
    return Wait(day=day.date(), markets=short, overdue=len(days) > LONGEST_GAP) if short else None
