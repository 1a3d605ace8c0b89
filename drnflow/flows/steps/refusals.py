"""Refusals that keep a folder's results true to one set of inputs."""

import datetime

import numpy as np
import pandas as pd

from drnflow.data.market_prices import MarketPrices
from drnflow.errors import InputError
from drnflow.flows.steps.build_history import Prepared
from drnflow.flows.steps.save import all_observed
from drnflow.store.folder import RunFolder
from drnflow.store.inputs import returns_then_and_now, stored_input
from drnflow.store.manifest import Manifest

_MOST_REVISED = 0.2
_ROUNDING = 0.002  # lets in the same prices from another vendor
_WAYS_OUT = "Give another --out, or replace a backtest with --overwrite."


def refuse_to_lose_issued(folder: RunFolder, held: pd.DataFrame) -> None:
    if issued := (held["kind"] != "backtest").sum():
        raise InputError(
            f"{folder.path} holds {issued} forecasts that the daily job issued, and --overwrite "
            "never replaces those. Give another --out."
        )


def refuse_other_prices(folder: RunFolder, received: MarketPrices, start: datetime.date) -> None:
    """Vendors revise a few returns. When many change or vanish, this is other data."""
    name, closes = received.market.name, received.closes
    stored = stored_input(folder, "prices", name)
    if stored is None:
        return
    before, after = returns_then_and_now(stored.loc[pd.Timestamp(start) : closes.index[-1]], closes)
    differs = ~(np.abs(after - before) < _ROUNDING)[~np.isnan(before)]
    if differs.sum() > _MOST_REVISED * len(differs):
        raise InputError(
            f"{differs.mean():.0%} of the returns of {name} that {folder.path} holds are changed "
            f"or missing in {received.source}. Check that it is the right data. {_WAYS_OUT}"
        )


def refuse_shorter(folder: RunFolder, stored: Manifest, prepared: Prepared) -> None:
    """Outcomes already scored would be lost, or simulated ones mixed with real ones."""
    if stored.last_date and prepared.end.date() < stored.last_date:
        raise InputError(
            f"{folder.path} holds results up to {stored.last_date}, and this run's prices end on "
            f"{prepared.end:%Y-%m-%d}. Check them and --end. {_WAYS_OUT}"
        )
    if stored.simulated != prepared.simulated:
        raise InputError(f"{folder.path} cannot hold both simulated and real results. {_WAYS_OUT}")


def refuse_changed_inputs(folder: RunFolder, prepared: Prepared, bandwidth: float) -> None:
    """A backtest keeps the forecasts that it finds, so they must be what it would make itself."""
    columns = ["market", "date", "n_stocks", "mean", "variance", "provisional"]
    before = folder.read("observed", columns).to_pandas()
    after = all_observed(prepared).select(columns).to_pandas()
    settled = before[~before["provisional"]].groupby("market")["date"].max()
    both = before.merge(after, "outer", ["market", "date"], suffixes=("", "_now"))
    both = both[both["date"] <= settled.reindex(both["market"]).to_numpy()]
    tolerance = 1e-3 * bandwidth
    same = (
        (both["n_stocks"] == both["n_stocks_now"])
        & ((both["mean"] - both["mean_now"]).abs() < tolerance)
        & ((np.sqrt(both["variance"]) - np.sqrt(both["variance_now"])).abs() < tolerance)
    )
    if not same.all():
        first = both[~same].iloc[0]
        raise InputError(
            f"The prices or members of {first['market']} differ from those behind the results in "
            f"{folder.path}, first on {first['date']:%Y-%m-%d}. {_WAYS_OUT}"
        )
