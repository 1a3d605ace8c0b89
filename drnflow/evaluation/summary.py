"""Scores and moments -> the `summary` table."""

from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from drnflow.catalogue import MODELS
from drnflow.distributions import Floats
from drnflow.evaluation.skill import measure_skill
from drnflow.store.schemas import COVERAGES, KINDS, REFERENCES, SCHEMAS, SKILLS, build_table

_GROUP = ["kind", "horizon", "model"]
_AVERAGED = ["cramer", "crps", "log_likelihood", "js_divergence", *COVERAGES]
_OUTCOME_OF = {
    "mean": "label_mean",
    "variance": "label_variance",
    "dispersion": "realized_dispersion",
    "breadth": "realized_breadth",
}
_LABELS = [*_GROUP, "target", "smoothing", "simulated"]
SCORE_COLUMNS = [*_LABELS, "origin_date", "n_stocks", *_AVERAGED]
MOMENT_COLUMNS = [*_OUTCOME_OF, *_OUTCOME_OF.values()]


def summarise(scores: pa.Table, moments: pa.Table) -> pa.Table:
    """A row for each model, horizon and kind.

    The tables list forecasts in the same order, and `scores` leaves out those without an outcome.
    """
    if not len(scores):
        return SCHEMAS["summary"].empty_table()
    scored = moments.filter(moments["label_mean"].is_valid())
    values = {name: scores[name].to_numpy() for name in ("n_stocks", "origin_date", *_AVERAGED)}
    values |= {name: scored[name].to_numpy() for name in MOMENT_COLUMNS}
    groups: dict[Any, Any] = scores.select(_LABELS).to_pandas().groupby(_LABELS).indices

    # Each model's Cramer distances on one axis of days, to pair them whatever their kind.
    days, day_of_row = np.unique(values["origin_date"], return_inverse=True)
    references: dict[tuple[int, str], Floats] = {}
    for (_, horizon, model, *_), rows in groups.items():
        series = references.setdefault((horizon, model), np.full(len(days), np.nan))
        series[day_of_row[rows]] = values["cramer"][rows]

    records = []
    for labels in sorted(groups, key=_reading_order):
        rows = groups[labels]
        rows = rows[np.argsort(day_of_row[rows])]
        own = {name: column[rows] for name, column in values.items()}
        record: dict[str, Any] = dict(zip(_LABELS, labels, strict=True)) | _averages(own)
        for name in REFERENCES:
            reference = references.get((record["horizon"], name), np.full(len(days), np.nan))
            skill = measure_skill(own["cramer"], reference[day_of_row[rows]], record["horizon"])
            record |= {key.format(name): value for key, value in zip(SKILLS, skill, strict=True)}
        records.append(record)
    return build_table("summary", len(records), dict(pd.DataFrame(records)))


def _averages(own: dict[str, Floats]) -> dict[str, float]:
    averages = {name: own[name].mean() for name in _AVERAGED}
    averages["n_days"] = len(own["cramer"])
    averages["log_density"] = own["log_likelihood"].sum() / own["n_stocks"].sum()
    for name, outcome in _OUTCOME_OF.items():
        averages[f"{name}_error"] = np.abs(own[name] - own[outcome]).mean()
    for name in ("mean", "variance"):
        pair = own[name], own[_OUTCOME_OF[name]]
        varies = len(pair[0]) > 2 and np.ptp(pair[0]) and np.ptp(pair[1])
        averages[f"{name}_correlation"] = np.corrcoef(*pair)[0, 1] if varies else np.nan
    return averages


def _reading_order(labels: tuple[Any, ...]) -> tuple[int, int, int, str]:
    kind, horizon, model = labels[:3]
    return KINDS.index(kind), horizon, [*MODELS, model].index(model), model
