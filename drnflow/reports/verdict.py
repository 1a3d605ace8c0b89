"""What a run's scores show, in plain words."""

from collections.abc import Sequence
from enum import StrEnum
from typing import NamedTuple

import numpy as np
import pandas as pd

from drnflow.reports.listing import marked
from drnflow.reports.view import Row, View
from drnflow.reports.wording import KIND_NAMES, ahead, counted, day, joined, p_value, percent
from drnflow.store.schemas import REFERENCES, STOCK_REFERENCES

TIE = 0.001  # a smaller share of the error is no difference, however sure
_POOR_COVERAGE = 0.6  # of the 90% band, which is said however few the days


class Standing(StrEnum):
    BETTER = "better"
    WORSE = "worse"
    LEVEL = "level"
    UNCLEAR = "no clear difference"
    TOO_FEW = "too few days to tell"


_MARKS = {Standing.BETTER: "*", Standing.WORSE: "*", Standing.TOO_FEW: "?"}


class Skill(NamedTuple):
    """The share of a reference's error that a model removes, by one score."""

    reference: str
    value: float
    low: float = np.nan
    high: float = np.nan
    p_value: float = np.nan

    @property
    def standing(self) -> Standing:
        """A difference counts only where the test, and any interval, agree on it."""
        if pd.isna(self.p_value):
            return Standing.LEVEL if self.value == 0 else Standing.TOO_FEW
        if abs(self.value) < TIE:
            return Standing.LEVEL
        if self.p_value >= 0.05 or self.low <= 0 <= self.high:
            return Standing.UNCLEAR
        return Standing.BETTER if self.value > 0 else Standing.WORSE

    @property
    def cell(self) -> str:
        """As every table shows it, with a star where the verdict would say better or worse."""
        text = "level" if self.standing == Standing.LEVEL else percent(self.value, "+")
        return marked(text + _MARKS.get(self.standing, ""), self.standing.name.lower())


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


def strongest_baseline(view: View, horizon: int, kind: str, score: str = "cramer") -> str | None:
    """The one that the verdict leads with, and that every chart and table sets the models by."""
    row = view.headline_rows(kind).get(horizon)
    return next((each.reference for each in skills(row, score)), None) if row else None


def verdict(view: View, horizon: int, kind: str) -> list[str]:
    """How the headline model did in one kind of forecast: a sentence, and then its grounds."""
    lead, *points = judge(view.scored(horizon, kind), view.headline, kind)
    if len(months := view.months(horizon, kind)) > 1:
        worst = months.iloc[int(months["held"].argmin())]
        points.append(
            f"In its worst month, {worst.name:%B %Y}, the 90% band held {worst['held']:.0%} over "
            f"{worst['days']:.0f} days."
        )
    scores = view.scores(horizon)
    if len(dates := scores["target_date"][scores["kind"] == kind]):
        span = " to ".join(dict.fromkeys([day(dates.min()), day(dates.max())]))
        points.append(f"Outcomes scored: {span}.")
    lead = marked(f"{KIND_NAMES[kind].capitalize()}: {lead}", "lead")
    return [lead, *(marked(point, "point") for point in points)]


def judge(rows: Sequence[Row], model: str, kind: str) -> list[str]:
    """`rows` are the summary's rows of one horizon and kind."""
    own = next((row for row in rows if row["model"] == model), None)
    if own is None:
        return [f"No forecast by {model} in the {KIND_NAMES[kind]} is scored yet."]
    score, days = leading_score(own), counted(own["n_days"], "day")
    leading, warning = skills(own, score), failed_band(own)
    if all(each.standing == Standing.TOO_FEW for each in leading):
        early = f"With only {days} scored, it is too early to rank {model} against the baselines."
        return [f"{early} {warning}".strip(), *_coverage(own)]
    scope = ", stock by stock" if score == "pinball" else ""
    points = [f"Against {each.reference}{scope}: {_margin(each)}" for each in leading]
    for each in skills(own)[:1] if scope else ():
        points.append(f"Against {each.reference}, on all stocks together: {_margin(each)}")
    points += _coverage(own)
    peers = [row for row in rows if row["n_days"] == own["n_days"] and pd.notna(row[score])]
    best = min(peers, key=lambda row: row[score])
    if (gain := 1 - best[score] / own[score]) >= TIE and best["model"] not in REFERENCES:
        points.append(f"{best['model']} had the lowest error, {percent(gain)} below {model}'s.")
    subject = f"{'each stock ' if scope else ''}{ahead(own['horizon'])}"
    lead = f"Over {days}, forecasting {subject}, {model} {_result(leading)} {warning}"
    return [lead.strip(), *points]


def failed_band(row: Row) -> str:
    if not row["coverage_90"] < _POOR_COVERAGE:
        return ""
    return (
        f"Its 90% band has held only {row['coverage_90']:.0%} of the returns "
        f"{ahead(row['horizon'])}: the stocks have moved well beyond the forecasts."
    )


def _result(against: list[Skill]) -> str:
    strongest = against[0]
    size, name = percent(abs(strongest.value)), f"{strongest.reference}, the strongest baseline"
    result = {
        Standing.BETTER: f"beat {name}, by {size}.",
        Standing.WORSE: f"did worse than {name}, by {size}.",
        Standing.LEVEL: f"was level with {name}.",
        Standing.UNCLEAR: f"did not clearly differ from {name}.",
        Standing.TOO_FEW: f"shares too few days with {name}, to tell.",
    }[strongest.standing]
    beaten = [
        f"{each.reference} by {percent(each.value)}"
        for each in against[1:]
        if each.standing == Standing.BETTER
    ]
    return f"{result} It beat {joined(beaten)}." if beaten else result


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
    doubt = ", which could be chance" if skill.standing == Standing.UNCLEAR else ""
    return f"{size}{doubt} (95% interval {interval}; {test})."


def _coverage(row: Row) -> list[str]:
    remarks = [
        f"Its 90% band held {row['coverage_90']:.1%} of the stocks' returns, and its 50% band "
        f"{row['coverage_50']:.1%}."
    ]
    if pd.notna(row["stock_breaches_01"]):
        remarks.append(
            f"Taken one by one, stocks fell below their own 5% quantile "
            f"{row['stock_breaches_05']:.1%} of the time, and below their 1% quantile "
            f"{row['stock_breaches_01']:.1%}."
        )
    if pd.notna(held := row["dispersion_coverage_90"]):
        remarks.append(f"Its 90% band for dispersion held on {held:.1%} of days.")
    return remarks
