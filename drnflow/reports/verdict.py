"""What a run's scores show, in plain words."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any, NamedTuple

import pandas as pd

from drnflow.catalogue import CUMULATIVE
from drnflow.reports.notes import doubts, qualifiers
from drnflow.reports.record import Record, Records
from drnflow.reports.wording import KIND_NAMES, ahead, counted, day, joined, p_value, percent
from drnflow.store.schemas import REFERENCES, STOCK_REFERENCES

Row = Mapping[str, Any]
TIE = 0.001  # a smaller share of the error is no difference, however sure


class Standing(StrEnum):
    BETTER = "better"
    WORSE = "worse"
    LEVEL = "level"
    UNCLEAR = "no clear difference"
    TOO_FEW = "too few days to tell"


class Skill(NamedTuple):
    """The share of a reference's error that a model removes, by one score."""

    reference: str
    value: float
    low: float
    high: float
    p_value: float

    @property
    def standing(self) -> Standing:
        """A difference counts only where the test and the interval agree on it."""
        if pd.isna(self.low):
            return Standing.LEVEL if self.value == 0 else Standing.TOO_FEW
        if abs(self.value) < TIE:
            return Standing.LEVEL
        if self.p_value >= 0.05 or self.low <= 0 <= self.high:
            return Standing.UNCLEAR
        return Standing.BETTER if self.low > 0 else Standing.WORSE


@dataclass(frozen=True)
class Verdict:
    """How the headline model did at one horizon, in one kind of forecast."""

    kind: str
    lead: str
    comparisons: dict[str, str] = field(default_factory=dict)  # by what is compared
    remarks: list[str] = field(default_factory=list)


def skills(row: Row, score: str = "cramer") -> list[Skill]:
    """A summary row's skill by "cramer" or "pinball", against the strongest reference first."""
    prefix, names = ("pinball_", STOCK_REFERENCES) if score == "pinball" else ("", REFERENCES)
    columns = ("skill_vs_{}", "skill_vs_{}_low", "skill_vs_{}_high", "p_value_vs_{}")
    found = (Skill(name, *(row[prefix + each.format(name)] for each in columns)) for name in names)
    others = (each for each in found if each.reference != row["model"] and pd.notna(each.value))
    return sorted(others, key=lambda each: each.value)


def leading_score(row: Row) -> str:
    """A model that forecasts each stock is judged on that first."""
    return "pinball" if skills(row, "pinball") else "cramer"


def stronger_baseline(rows: Sequence[Row], score: str = "cramer") -> str | None:
    """The simple baseline that is the hardest to beat, among one horizon's and kind's rows."""
    simple = {*CUMULATIVE.baselines, *STOCK_REFERENCES}
    errors = {row["model"]: row[score] for row in rows if row["model"] in simple}
    return min(
        (name for name in errors if pd.notna(errors[name])), key=errors.__getitem__, default=None
    )


def verdicts(record: Record, horizon: int) -> list[Verdict]:
    """One for each kind of forecast that has scores."""
    found = []
    for kind in record.kinds(horizon):
        verdict = judge(record.scored(horizon, kind), record.headline, kind)
        scores = record.scores(horizon)
        if len(dates := scores["target_date"][scores["kind"] == kind]):
            span = " to ".join(dict.fromkeys([day(dates.min()), day(dates.max())]))
            verdict.remarks[1:1] = filter(None, [worst_month(record, horizon, kind)])
            verdict.remarks.append(f"Outcomes scored: {span}.")
        found.append(verdict)
    return found


def worst_month(record: Record, horizon: int, kind: str) -> str | None:
    months = record.months(horizon, kind)
    if len(months) < 2:
        return None
    worst = int(months["held"].argmin())
    return (
        f"In its worst month, {months.index[worst]:%B %Y}, the 90% band held "
        f"{months['held'].iloc[worst]:.0%} over {counted(months['days'].iloc[worst], 'day')}."
    )


def judge(rows: Sequence[Row], model: str, kind: str) -> Verdict:
    """`rows` are the summary's rows of one horizon and kind."""
    own = next((row for row in rows if row["model"] == model), None)
    if own is None:
        return Verdict(kind, f"No forecast by {model} in the {KIND_NAMES[kind]} is scored yet.")
    score = leading_score(own)
    leading = skills(own, score)
    comparisons = {f"Against {each.reference}": _margin(each) for each in skills(own)}
    if score == "pinball":
        comparisons = {
            **{f"Against {each.reference}, stock by stock": _margin(each) for each in leading},
            **{
                f"{name}, on all stocks together": text for name, text in [*comparisons.items()][:1]
            },
        }
    if all(each.standing == Standing.TOO_FEW for each in leading):
        return Verdict(kind, _lead(own, leading, score), {}, _coverage(own))
    remarks = _coverage(own)
    peers = [row for row in rows if row["n_days"] == own["n_days"] and pd.notna(row[score])]
    best = min(peers, key=lambda row: row[score])
    if (gain := 1 - best[score] / own[score]) >= TIE and best["model"] not in REFERENCES:
        remarks.append(f"{best['model']} had the lowest error, {percent(gain)} below {model}'s.")
    return Verdict(kind, _lead(own, leading, score), comparisons, remarks)


def _lead(row: Row, against: list[Skill], score: str) -> str:
    days, model = counted(row["n_days"], "day"), row["model"]
    if all(each.standing == Standing.TOO_FEW for each in against):
        return f"With only {days} scored, it is too early to tell how good {model} is."
    strongest = against[0]
    size, name = percent(abs(strongest.value)), f"{strongest.reference}, the strongest baseline"
    result = {
        Standing.BETTER: f"beat {name}, by {size}",
        Standing.WORSE: f"did worse than {name}, by {size}",
        Standing.LEVEL: f"was level with {name}",
        Standing.UNCLEAR: f"did not clearly differ from {name}",
        Standing.TOO_FEW: f"shares too few days with {name}, to tell",
    }[strongest.standing]
    subject = "each stock " * (score == "pinball")
    lead = f"Over {days}, forecasting {subject}{ahead(row['horizon'])}, {model} {result}."
    beaten = [
        f"{each.reference} by {percent(each.value)}"
        for each in against[1:]
        if each.standing == Standing.BETTER
    ]
    return f"{lead} It beat {joined(beaten)}." if beaten else lead


def _margin(skill: Skill) -> str:
    _, value, low, high, chance = skill
    size = f"{percent(abs(value))} {'less' if value >= 0 else 'more'} error"
    if skill.standing == Standing.TOO_FEW:
        return f"{size} so far, on too few days to be sure."
    if skill.standing == Standing.LEVEL:
        return f"a tie, with errors under {TIE:.1%} apart."
    if low < 0 < high:
        interval = f"{percent(-low)} more to {percent(high)} less"
    else:
        interval = " to ".join(map(percent, sorted([abs(low), abs(high)])))
    test = "p < 0.001" if chance < 0.001 else f"p = {p_value(chance)}"
    doubt = ", which could be chance" * (skill.standing == Standing.UNCLEAR)
    return f"{size}{doubt} (95% interval {interval}; {test})."


def _coverage(row: Row) -> list[str]:
    remarks = [
        f"Its 90% band held {row['coverage_90']:.1%} of the stocks' returns, and its 50% band "
        f"{row['coverage_50']:.1%}."
    ]
    if pd.notna(row["stock_breaches_01"]):
        remarks.append(
            f"Stocks fell below their own 5% quantile {row['stock_breaches_05']:.1%} of the time, "
            f"and below their 1% quantile {row['stock_breaches_01']:.1%}."
        )
    if pd.notna(held := row["dispersion_coverage_90"]):
        remarks.append(f"Its 90% band for dispersion held on {held:.1%} of days.")
    return remarks


def caveats(run: Records) -> list[str]:
    """All that a reader has to know before trusting the figures."""
    notes = (note for target in run.targets for note in doubts(run, target))
    return [*qualifiers(run.manifest), *dict.fromkeys(notes)]
