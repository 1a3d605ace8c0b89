"""Refusals that keep a folder's results true to one set of inputs."""

import numpy as np
import pandas as pd

from drnflow.errors import InputError
from drnflow.features.support import support_misfit
from drnflow.flows.steps.build_history import Prepared
from drnflow.flows.steps.conflicts import ConflictError
from drnflow.flows.steps.save import all_observed
from drnflow.progress import notify
from drnflow.settings import Settings
from drnflow.store.folder import RunFolder
from drnflow.store.manifest import Manifest


def refuse_shorter(folder: RunFolder, done: pd.Timestamp, end: pd.Timestamp) -> None:
    """Outcomes already scored would be lost."""
    if end < done:
        raise ConflictError(
            f"{folder.path} holds results up to {done:%Y-%m-%d}, and this run would end on "
            f"{end:%Y-%m-%d}. Leave --end out, or give that day or a later one."
        )


def check_support(prepared: Prepared, settings: Settings, stored: Manifest | None) -> None:
    """A target that has forecasts here is never stopped, since its support cannot change."""
    for name, target in prepared.targets.items():
        if misfit := support_misfit(target.observations, settings):
            if stored is None or name not in stored.windows:
                raise InputError(misfit)
            notify(f"{misfit} That takes another --out, with all the settings.")


def refuse_changed_inputs(
    folder: RunFolder, prepared: Prepared, bandwidth: float, is_daily: bool
) -> None:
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
        remedy = " Run `drnflow forecast` first, which takes such revisions in." * is_daily
        raise ConflictError(
            f"The prices or members of {first['market']} differ from those behind the results in "
            f"{folder.path}, first on {first['date']:%Y-%m-%d}.{remedy}"
        )
