"""Scores and moments -> the `summary` table."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from drnflow.catalogue import EQUAL, catalogue
from drnflow.distributions import Floats
from drnflow.evaluation.lags import RememberedLags
from drnflow.evaluation.skill import measure_skill
from drnflow.store.record import positions_of
from drnflow.store.schemas import (
    COVERAGES,
    GROUP,
    KEY,
    KINDS,
    REFERENCES,
    RISK_TESTS,
    SCHEMAS,
    SKILLS,
    STOCK_REFERENCES,
    STOCK_SCORES,
)

_AVERAGED = ["cramer", "crps", "log_likelihood", "js_divergence", *COVERAGES, *STOCK_SCORES]
_OUTCOME_OF = {
    "mean": "label_mean",
    "variance": "label_variance",
    "dispersion": "realized_dispersion",
    "breadth": "realized_breadth",
}
_COMPARED = [("cramer", "", REFERENCES), ("pinball", "pinball_", STOCK_REFERENCES)]
_MOMENTS = [*_OUTCOME_OF, *_OUTCOME_OF.values()]
SCORE_COLUMNS = [*GROUP, "origin_date", "n_stocks", *_AVERAGED]
MOMENT_COLUMNS = [*KEY, *_MOMENTS]


def summarise(
    scores: pa.Table,
    moments: pa.Table,
    risk: pa.Table,
    targets: Sequence[str],
    lags: RememberedLags,
) -> pa.Table:
    """A row for each target, kind, horizon and model, with the risk tests of `equal`."""
    positions = positions_of(scores, moments)
    values = {name: scores[name].to_numpy() for name in ("n_stocks", "origin_date", *_AVERAGED)}
    values |= {name: moments[name].to_numpy()[positions] for name in _MOMENTS}
    groups: dict[Any, Any] = scores.select([*GROUP]).to_pandas().groupby([*GROUP]).indices
    records = [dict(zip(GROUP, labels, strict=True)) for labels in groups]

    # Each model's scores on one axis of days, to pair them whatever their kind.
    days, day_of_row = np.unique(values["origin_date"], return_inverse=True)
    series: dict[tuple[str, int, str, str], Floats] = {}
    for record, rows in zip(records, groups.values(), strict=True):
        for score, _, _ in _COMPARED:
            key = record["target"], record["horizon"], record["model"], score
            series.setdefault(key, np.full(len(days), np.nan))[day_of_row[rows]] = values[score][
                rows
            ]

    tests = {
        tuple(row[name] for name in GROUP): {name: row[name] for name in RISK_TESTS}
        for row in risk.to_pylist()
        if row["portfolio"] == EQUAL
    }
    for record, (labels, rows) in zip(records, groups.items(), strict=True):
        rows = rows[np.argsort(day_of_row[rows])]
        own = {name: column[rows] for name, column in values.items()}
        record |= _averages(own) | tests.get(labels, {})
        for score, prefix, references in _COMPARED:
            for name in references:
                reference = series.get((record["target"], record["horizon"], name, score))
                if reference is not None:
                    skill = measure_skill(
                        own[score],
                        reference[day_of_row[rows]],
                        record["horizon"],
                        lags.of(*labels, score, name),
                    )
                    columns = (prefix + each.format(name) for each in SKILLS)
                    record |= dict(zip(columns, skill, strict=True))
    return in_reading_order("summary", records, targets)


def in_reading_order(table: str, records: list[dict[str, Any]], targets: Sequence[str]) -> pa.Table:
    """Records as a table, by target, kind, horizon and model. What a record lacks is null."""
    if not records:
        return SCHEMAS[table].empty_table()
    models = catalogue(bool(records[0]["cumulative"])).ordered({each["model"] for each in records})

    def place(record: dict[str, Any]) -> tuple[Any, ...]:
        kind, model = KINDS.index(record["kind"]), models.index(record["model"])
        portfolio = record.get("portfolio", EQUAL)
        book = portfolio != EQUAL, portfolio
        return targets.index(record["target"]), kind, record["horizon"], book, model

    frame = pd.DataFrame(sorted(records, key=place), columns=SCHEMAS[table].names)
    return pa.Table.from_pandas(frame, SCHEMAS[table], preserve_index=False)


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
