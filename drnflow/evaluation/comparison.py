"""A sweep's scores -> one table that ranks them on early days and shows later ones apart."""

import datetime
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from functools import reduce
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from drnflow.errors import InputError

COMPARISON = "comparison.parquet"
QUANTITY = ["target", "smoothing", "horizon"]


@dataclass(frozen=True)
class Variant:
    """A model under one choice of the grid. A setting that it does not depend on is None."""

    target: str
    smoothing: int
    model: str
    choices: Mapping[str, Any]


def compare(
    variants: Mapping[Path, Variant], holdout: datetime.date, cumulative: bool, simulated: bool
) -> pd.DataFrame:
    """Rank the variants that forecast the same quantity, on the days that all of them scored.

    A day ranks only if its outcome comes before `holdout`, and is held out only if its origin
    does not, so the two sets share no outcome.
    """
    files_by_series = defaultdict(list)
    for file, variant in variants.items():
        files_by_series[variant.target, variant.smoothing].append(file)
    cut, rows = pd.Timestamp(holdout), []
    for (target, smoothing), files in files_by_series.items():
        days = (pd.read_parquet(file, columns=["horizon", "origin_date"]) for file in files)
        common = reduce(pd.merge, days)
        for file in files:
            variant = variants[file]
            choices = {key: _shown(value) for key, value in variant.choices.items()}
            for horizon, scores in pd.read_parquet(file).merge(common).groupby("horizon"):
                early, late = scores["target_date"] < cut, scores["origin_date"] >= cut
                if not early.any():
                    raise InputError(
                        f"No outcome at horizon {horizon} comes before the holdout, {holdout}, in "
                        "every run. Move it later."
                    )
                quantity = {"target": target, "smoothing": smoothing, "horizon": horizon}
                rows.append(
                    quantity
                    | {"cumulative": cumulative, "simulated": simulated, "model": variant.model}
                    | choices
                    | _means(scores[early], "")
                    | _means(scores[late], "holdout_")
                )
    table = pd.DataFrame(rows)
    table.insert(3, "rank", table.groupby(QUANTITY)["cramer"].rank(method="min").astype(int))
    return table.sort_values([*QUANTITY, "rank"], ignore_index=True, kind="stable")


def _means(scores: pd.DataFrame, prefix: str) -> dict[str, float]:
    stocks = scores["n_stocks"].sum()
    return {
        f"{prefix}days": len(scores),
        f"{prefix}cramer": scores["cramer"].mean(),
        f"{prefix}crps": scores["crps"].mean(),
        f"{prefix}log_density": scores["log_likelihood"].sum() / stocks if stocks else np.nan,
        f"{prefix}pinball": scores["pinball"].mean(),
    }


def _shown(value: Any) -> Any:
    if isinstance(value, tuple):
        return str(list(value))
    return pd.Timestamp(value) if isinstance(value, datetime.date) else value
