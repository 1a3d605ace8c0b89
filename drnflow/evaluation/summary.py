"""Daily rows -> the two tables that sum a run up, `summary` and `risk`."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

from drnflow.catalogue import EQUAL, HISTORICAL, catalogue
from drnflow.distributions import Floats, Integers
from drnflow.errors import InputError
from drnflow.evaluation.risk import ROUNDING, ExactTest, joint_loss, risk_backtest, verdict_p_value
from drnflow.evaluation.skill import measure_skill
from drnflow.store.record import positions_of, rows_by_key
from drnflow.store.schemas import (
    COVERAGES,
    GROUP,
    KEY,
    KINDS,
    PORTFOLIO_FORECAST,
    REFERENCES,
    RISK_TESTS,
    SCHEMAS,
    SKILLS,
    STOCK_REFERENCES,
    STOCK_SCORES,
    TAILS,
)

RISK_COLUMNS = [*GROUP, "portfolio", "origin_date", "realized", *PORTFOLIO_FORECAST]
_VERDICT_KEY = itemgetter("target", "kind", "portfolio", "model")  # a verdict spans the horizons

_AVERAGED = ["cramer", "crps", "log_likelihood", "js_divergence", *COVERAGES, *STOCK_SCORES]
_OUTCOME_OF = {
    "mean": "label_mean",
    "variance": "label_variance",
    "dispersion": "realized_dispersion",
    "breadth": "realized_breadth",
}
_MOMENTS = [*_OUTCOME_OF, *_OUTCOME_OF.values()]
_SKILL_PREFIX = {"cramer": "", "pinball": "pinball_"}  # by the score that skill is measured in
_NEGLIGIBLE = 1e-6  # of the outcomes' range; pmfs are stored to about seven digits
_SUMMARY_KEY = ["target", "kind", "horizon", "model"]
SCORE_COLUMNS = [*GROUP, "origin_date", "n_stocks", *_AVERAGED]
MOMENT_COLUMNS = [*KEY, *_MOMENTS]


class Group(NamedTuple):
    labels: dict[str, Any]  # such as its target, kind, horizon and model
    rows: Integers  # of the table, in order of origin


class Groups:
    """A table's rows, grouped by the columns `by`."""

    def __init__(self, table: pa.Table, by: Sequence[str]) -> None:
        origins = table["origin_date"].to_numpy()
        days, self._day_of_row = np.unique(origins, return_inverse=True)
        self._groups: list[Group] = []
        # A model's rows of every kind, on one axis of days, with -1 where it has none.
        self._row_of_day: dict[tuple[Any, ...], Integers] = {}
        for key, rows in rows_by_key(table.select(by)).items():
            labels = dict(zip(by, key, strict=True))
            rows = rows[np.argsort(origins[rows], kind="stable")]
            self._groups.append(Group(labels, rows))
            series = _series(labels["model"], labels)
            row_of_day = self._row_of_day.setdefault(series, np.full(len(days), -1))
            row_of_day[self._day_of_row[rows]] = rows

    def __iter__(self) -> Iterator[Group]:
        return iter(self._groups)

    def paired_rows(self, group: Group, model: str) -> Integers:
        """For each of a group's rows, the row in which `model` forecasts the same, or -1."""
        row_of_day = self._row_of_day.get(_series(model, group.labels))
        if row_of_day is None:
            return np.full(len(group.rows), -1)
        return row_of_day[self._day_of_row[group.rows]]


def summarise(
    scores: pa.Table, moments: pa.Table, risk: pa.Table, targets: Sequence[str]
) -> pa.Table:
    """A row for each target, kind, horizon and model, with the risk tests of `equal`."""
    moment_rows = positions_of(scores, moments)
    columns = {name: scores[name].to_numpy() for name in ("n_stocks", *_AVERAGED)}
    columns |= {name: moments[name].to_numpy()[moment_rows] for name in _MOMENTS}
    risk_tests = {
        tuple(row[name] for name in GROUP): {name: row[name] for name in RISK_TESTS}
        for row in risk.to_pylist()
        if row["portfolio"] == EQUAL
    }
    references = {"cramer": REFERENCES, "pinball": STOCK_REFERENCES}

    groups = Groups(scores, by=[*GROUP])
    records = []
    for group in groups:
        averages = _averages({name: column[group.rows] for name, column in columns.items()})
        tests = risk_tests.get(tuple(group.labels.values()), {})
        skills = _skills(group, groups, columns, references)
        records.append(group.labels | averages | tests | skills)
    return in_reading_order("summary", records, targets)


def with_skill_against(summary: pd.DataFrame, scores: pa.Table, model: str) -> pd.DataFrame:
    """`summary`, with every row's skill against `model`. `scores` needs the `SCORE_COLUMNS`."""
    models = summary["model"].unique().tolist()
    if model not in models:
        raise InputError(f"This run has no scores of '{model}'. It has {', '.join(models)}.")
    columns = {score: scores[score].to_numpy() for score in _SKILL_PREFIX}
    references = {score: [model] for score in columns if not np.isnan(columns[score]).all()}

    groups = Groups(scores, by=_SUMMARY_KEY)
    records = [group.labels | _skills(group, groups, columns, references) for group in groups]
    skills = pd.DataFrame(records).set_index(_SUMMARY_KEY)
    return summary.drop(columns=skills.columns, errors="ignore").join(skills, on=_SUMMARY_KEY)


def _skills(
    group: Group,
    groups: Groups,
    columns: Mapping[str, Floats],
    references: Mapping[str, Sequence[str]],
) -> dict[str, float]:
    """A group's columns of skill. `references` has the models to compare with, by score."""
    skills: dict[str, float] = {}
    for score, models in references.items():
        for model in models:
            paired = groups.paired_rows(group, model)
            reference = np.where(paired >= 0, columns[score][paired], np.nan)
            skill = measure_skill(columns[score][group.rows], reference, group.labels["horizon"])
            names = [_SKILL_PREFIX[score] + pattern.format(model) for pattern in SKILLS]
            skills.update(zip(names, skill, strict=True))
    return skills


def _averages(days: Mapping[str, Floats]) -> dict[str, float]:
    averages = {name: days[name].mean() for name in _AVERAGED}
    averages["n_days"] = len(days["cramer"])
    averages["log_density"] = days["log_likelihood"].sum() / days["n_stocks"].sum()
    for name, outcome in _OUTCOME_OF.items():
        averages[f"{name}_error"] = np.abs(days[name] - days[outcome]).mean()
    for name in ("mean", "variance"):
        averages[f"{name}_correlation"] = _correlation(days[name], days[_OUTCOME_OF[name]])
    return averages


def _correlation(forecasts: Floats, outcomes: Floats) -> float:
    """NaN where either is constant, as the mean of a model without drift is, but for rounding."""
    if len(forecasts) <= 2 or np.ptp(outcomes) == 0:
        return np.nan
    if np.ptp(forecasts) <= _NEGLIGIBLE * np.ptp(outcomes):
        return np.nan
    return np.corrcoef(forecasts, outcomes)[0, 1]


def pool_moments(moments: Floats) -> dict[str, float]:
    """The moments of an equal mixture of distributions, from theirs.

    `moments` is (days, 4): each day's mean, variance, skewness and excess kurtosis.

    One day's returns share that day's market move, and are too few to show the tails. So only
    when days are pooled should a right forecast's moments equal the realised ones.

    With d a day's mean less the pooled mean, and m2, m3 and m4 its central moments, the mixture's
    central moments are the averages of m2 + d^2, m3 + 3 m2 d + d^3, and
    m4 + 4 m3 d + 6 m2 d^2 + d^4.

    >>> pool_moments(np.array([[-1.0, 1, 0, 0], [1, 1, 0, 0]]))["variance"]
    2.0
    """
    mean, m2, skewness, excess_kurtosis = moments.T
    # Returns that are all equal have no skewness or kurtosis, and add nothing here.
    m3 = np.nan_to_num(skewness * m2**1.5)
    m4 = np.nan_to_num((excess_kurtosis + 3) * m2**2)
    d = mean - mean.mean()
    variance = np.mean(m2 + d**2)
    third = np.mean(m3 + 3 * m2 * d + d**3)
    fourth = np.mean(m4 + 4 * m3 * d + 6 * m2 * d**2 + d**4)
    return {
        "mean": float(mean.mean()),
        "variance": float(variance),
        "skewness": float(third / variance**1.5),
        "excess_kurtosis": float(fourth / variance**2 - 3),
    }


def risk_table(portfolios: pa.Table, targets: Sequence[str]) -> pa.Table:
    """A row for each target, kind, horizon, portfolio and model."""
    columns = {name: portfolios[name].to_numpy() for name in ("realized", *PORTFOLIO_FORECAST)}
    realized = columns["realized"]
    forecasts = np.column_stack([columns[name] for name in PORTFOLIO_FORECAST])

    groups = Groups(portfolios, by=[*GROUP, "portfolio"])
    records = []
    tests_by_verdict: dict[tuple[str, ...], list[ExactTest]] = defaultdict(list)
    for labels, all_rows in groups:
        rows = all_rows[~np.isnan(realized[all_rows])]
        if len(rows) == 0:
            continue
        counts, tests = risk_backtest(realized[rows], forecasts[rows], labels["horizon"])
        tests_by_verdict[_VERDICT_KEY(labels)] += tests.values()
        p_values = {name: test.p_value for name, test in tests.items()}
        historical_rows = groups.paired_rows(Group(labels, rows), HISTORICAL)
        losses = _joint_losses(columns, rows, historical_rows, labels["horizon"])
        records.append(labels | {"n_days": len(rows)} | counts | p_values | losses)

    for record in records:
        record["verdict_p"] = verdict_p_value(tests_by_verdict[_VERDICT_KEY(record)])
    return in_reading_order("risk", records, targets)


def _joint_losses(
    columns: Mapping[str, Floats], rows: Integers, historical_rows: Integers, horizon: int
) -> dict[str, float]:
    """A model's mean losses beside historical simulation's, whose row is -1 where it has none.

    They are in units of the portfolio's mean absolute return, so scaling it changes nothing.
    """
    unit = np.abs(columns["realized"][rows]).mean()
    if unit <= ROUNDING:
        return {}
    figures = {}
    for tail, level in TAILS.items():
        losses, historical_losses = joint_loss(
            realized=columns["realized"][[rows, historical_rows]],
            value_at_risk=columns[f"q{tail}"][[rows, historical_rows]],
            shortfall=columns[f"shortfall_{tail}"][[rows, historical_rows]],
            level=level,
            unit=unit,
        )
        historical_losses[historical_rows < 0] = np.nan
        skill = measure_skill(losses, historical_losses, horizon)
        figures[f"joint_loss_{tail}"] = losses.mean()
        figures[f"historical_loss_{tail}"] = historical_losses.mean()
        figures[f"skill_vs_historical_{tail}"] = skill.skill
        figures[f"p_value_vs_historical_{tail}"] = skill.p_value
    return figures


def in_reading_order(table: str, records: list[dict[str, Any]], targets: Sequence[str]) -> pa.Table:
    """Records as a table, by target, kind, horizon, portfolio and model. What one lacks is null."""
    schema = SCHEMAS[table]
    if not records:
        return schema.empty_table()
    is_cumulative = bool(records[0]["cumulative"])
    models = catalogue(is_cumulative).ordered({record["model"] for record in records})

    def order(record: dict[str, Any]) -> tuple[Any, ...]:
        portfolio = record.get("portfolio", EQUAL)
        return (
            targets.index(record["target"]),
            KINDS.index(record["kind"]),
            record["horizon"],
            portfolio != EQUAL,
            portfolio,
            models.index(record["model"]),
        )

    frame = pd.DataFrame(sorted(records, key=order), columns=schema.names)
    return pa.Table.from_pandas(frame, schema, preserve_index=False)


def _series(model: str, labels: dict[str, Any]) -> tuple[Any, ...]:
    return model, labels["target"], labels["horizon"], labels.get("portfolio")
