"""Forecasts and what happened -> the `moments` and `scores` tables."""

import hashlib
from collections.abc import Iterator

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from drnflow.distributions import Floats, Grid, Integers, kde_pmfs
from drnflow.distributions.samples import (
    breadths,
    dispersions,
    sample_counts,
    sample_moments,
    sample_quantiles,
)
from drnflow.distributions.scores import coverage, js_divergence, score_pmfs
from drnflow.features.observations import Observations
from drnflow.store.folder import RunFolder
from drnflow.store.schemas import BANDS, FORECAST_LABELS, QUANTILES, build_table

_LEVELS = list(QUANTILES.values())


def mend_part(folder: RunFolder, target: Observations, longest_horizon: int, part: str) -> None:
    """Remake a quarter's moments and scores, unless they follow from today's inputs already."""
    quarter = pd.Period(part)
    first, stop = target.dates.searchsorted([quarter.start_time, quarter.end_time])
    rows = slice(first, stop + longest_horizon + 1)
    returns = target.settled.returns[rows]
    digest = hashlib.sha256(repr(folder.stamp("forecasts", part)).encode())
    outcomes = (
        returns[~np.isnan(returns)],
        sample_counts(returns),
        target.settled.provisional[rows],
    )
    for array in (*outcomes, target.dates[rows].to_numpy()):
        digest.update(array.tobytes())
    stamp = digest.hexdigest()
    if stamp != folder.stamp("moments", part) or stamp != folder.stamp("scores", part):
        moments, scores = evaluate(folder.read("forecasts", parts=[part]), target)
        folder.write("moments", part, moments, stamp)
        folder.write("scores", part, scores, stamp)


def evaluate(forecasts: pa.Table, target: Observations) -> tuple[pa.Table, pa.Table]:
    """The moments of every forecast, and the scores of those whose outcome is known."""
    rows = target.dates.get_indexer(pd.DatetimeIndex(forecasts["target_date"].to_numpy()))
    days, outcome = np.unique(rows, return_inverse=True)
    returns = np.where(days[:, None] >= 0, target.settled.returns[days], np.nan)
    realized = sample_moments(returns) | {
        **dict(zip(QUANTILES, sample_quantiles(returns, _LEVELS).T, strict=True)),
        "dispersion": dispersions(returns),
        "breadth": breadths(returns),
    }
    known = sample_counts(returns) > 0
    labels = target.quantity.daily_grid.moments(
        np.where(known[:, None], target.settled_pmfs[days], np.nan)
    )

    count = len(forecasts)
    columns = {f"realized_{name}": values[outcome] for name, values in realized.items()}
    columns |= {f"label_{name}": labels[name][outcome] for name in ("mean", "variance")}

    def fill(positions: Integers, values: dict[str, Floats]) -> None:
        for name, value in values.items():
            columns.setdefault(name, np.zeros(count))[positions] = value

    for grid, positions, pmfs in pmfs_by_grid(forecasts):
        quantiles = dict(zip(QUANTILES, grid.quantiles(pmfs, _LEVELS).T, strict=True))
        fill(positions, grid.moments(pmfs) | quantiles)
        scored = known[outcome[positions]]
        positions, pmfs = positions[scored], pmfs[scored]
        day = outcome[positions]
        fill(positions, score_pmfs(grid, pmfs, returns, day))
        smoothed = kde_pmfs(returns, grid, target.quantity.daily_bandwidth)
        fill(positions, {"js_divergence": js_divergence(pmfs, smoothed[day])})
        for band, (low, high) in BANDS.items():
            held = coverage(returns, day, columns[low][positions], columns[high][positions])
            fill(positions, {f"coverage_{band}": held})

    copied = {name: forecasts[name] for name in (*FORECAST_LABELS, "dispersion", "breadth")}
    values = columns | copied | {"provisional": target.settled.provisional[rows]}
    scores = build_table("scores", count, values).filter(known[outcome])
    return build_table("moments", count, values), scores


def pmfs_by_grid(forecasts: pa.Table) -> Iterator[tuple[Grid, Integers, Floats]]:
    """Each grid in a table, the rows that use it, and their pmfs as one float64 array."""
    grids = forecasts.select(["lower", "upper"]).to_pandas()
    grids["bins"] = pc.list_value_length(forecasts["pmf"]).to_numpy()
    for (lower, upper, bins), positions in grids.groupby(list(grids)).indices.items():
        flat = pc.list_flatten(forecasts["pmf"].take(positions)).to_numpy()
        pmfs = flat.reshape(-1, bins).astype(np.float64)
        pmfs /= pmfs.sum(axis=1, keepdims=True)
        yield Grid(float(lower), float(upper), int(bins)), positions, pmfs
