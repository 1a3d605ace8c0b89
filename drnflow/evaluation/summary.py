"""Scores and moments -> the `summary` table."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from drnflow.catalogue import EQUAL, catalogue
from drnflow.distributions import Floats, Integers
from drnflow.errors import InputError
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
_PREFIXES = {"cramer": "", "pinball": "pinball_"}  # of the columns of skill in each score
_ROW = ["target", "kind", "horizon", "model"]
_MOMENTS = [*_OUTCOME_OF, *_OUTCOME_OF.values()]
SCORE_COLUMNS = [*GROUP, "origin_date", "n_stocks", *_AVERAGED]
MOMENT_COLUMNS = [*KEY, *_MOMENTS]


class Groups:
    """A table's rows by their labels, each group in order of origin."""

    def __init__(self, table: pa.Table, names: Sequence[str]) -> None:
        days, self._day = np.unique(table["origin_date"].to_numpy(), return_inverse=True)
        frame = table.select(names).to_pandas(strings_to_categorical=True)
        found: dict[Any, Any] = frame.groupby(list(names), observed=True).indices
        self.members: list[tuple[dict[str, Any], Integers]] = []
        # Each model's rows on one axis of days, to pair them whatever their kind.
        self._by_day: dict[tuple[Any, ...], Integers] = defaultdict(lambda: np.full(len(days), -1))
        for key, rows in found.items():
            labels = dict(zip(names, key, strict=True))
            self.members.append((labels, rows[np.argsort(self._day[rows], kind="stable")]))
            self._by_day[self._series(labels["model"], labels)][self._day[rows]] = rows

    def rows_of(self, model: str, labels: dict[str, Any], rows: Integers) -> Integers:
        """The rows in which `model` forecasts the same as a group's `rows` do, or -1."""
        return self._by_day[self._series(model, labels)][self._day[rows]]

    @staticmethod
    def _series(model: str, labels: dict[str, Any]) -> tuple[Any, ...]:
        return model, labels["target"], labels["horizon"], labels.get("portfolio")


def summarise(
    scores: pa.Table, moments: pa.Table, risk: pa.Table, targets: Sequence[str]
) -> pa.Table:
    """A row for each target, kind, horizon and model, with the risk tests of `equal`."""
    positions = positions_of(scores, moments)
    values = {name: scores[name].to_numpy() for name in ("n_stocks", *_AVERAGED)}
    values |= {name: moments[name].to_numpy()[positions] for name in _MOMENTS}
    tests = {
        tuple(row[name] for name in GROUP): {name: row[name] for name in RISK_TESTS}
        for row in risk.to_pylist()
        if row["portfolio"] == EQUAL
    }
    groups = Groups(scores, [*GROUP])
    skills = _skills(groups, values, {"cramer": REFERENCES, "pinball": STOCK_REFERENCES})
    records = [
        labels
        | _averages({name: column[rows] for name, column in values.items()})
        | tests.get(tuple(labels.values()), {})
        | skill
        for (labels, rows), skill in zip(groups.members, skills, strict=True)
    ]
    return in_reading_order("summary", records, targets)


def with_skill_against(summary: pd.DataFrame, scores: pa.Table, model: str) -> pd.DataFrame:
    """`summary`, with every row's skill against `model`. `scores` needs the `SCORE_COLUMNS`."""
    if model not in (models := summary["model"].unique().tolist()):
        raise InputError(f"This run has no scores of '{model}'. It has {', '.join(models)}.")
    values = {score: scores[score].to_numpy() for score in _PREFIXES}
    compared = {score: [model] for score in values if not np.isnan(values[score]).all()}
    groups = Groups(scores, _ROW)
    skills = zip(groups.members, _skills(groups, values, compared), strict=True)
    tests = pd.DataFrame([labels | skill for (labels, _), skill in skills]).set_index(_ROW)
    return summary.drop(columns=tests.columns, errors="ignore").join(tests, on=_ROW)


def _skills(
    groups: Groups, values: dict[str, Floats], references: Mapping[str, Sequence[str]]
) -> Iterator[dict[str, float]]:
    """Each group's columns of skill, against the `references` of each score."""
    for labels, rows in groups.members:
        columns: dict[str, float] = {}
        for score, models in references.items():
            for model in models:
                paired = groups.rows_of(model, labels, rows)
                own, other = (values[score][each[paired >= 0]] for each in (rows, paired))
                names = (_PREFIXES[score] + each.format(model) for each in SKILLS)
                columns |= zip(names, measure_skill(own, other, labels["horizon"]), strict=True)
        yield columns


def in_reading_order(table: str, records: list[dict[str, Any]], targets: Sequence[str]) -> pa.Table:
    """Records as a table, by target, kind, horizon and model. What a record lacks is null."""
    if not records:
        return SCHEMAS[table].empty_table()
    models = catalogue(bool(records[0]["cumulative"])).ordered({each["model"] for each in records})

    def place(record: dict[str, Any]) -> tuple[Any, ...]:
        kind, model = KINDS.index(record["kind"]), models.index(record["model"])
        portfolio = record.get("portfolio", EQUAL)
        equal_first = portfolio != EQUAL, portfolio
        return targets.index(record["target"]), kind, record["horizon"], equal_first, model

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
