"""Whether a market's forecasts have held, and whether they beat the baselines."""

from enum import StrEnum
from typing import NamedTuple

import numpy as np
import pandas as pd

from drnflow.reports.blocks import KeyFigure, marked
from drnflow.reports.tables import Row
from drnflow.reports.view import View
from drnflow.reports.wording import KIND_NAMES, ahead, counted, model_title, percent
from drnflow.store.schemas import REFERENCES, STOCK_REFERENCES

HELD = "Has it held?"
_TIE = 0.001  # a smaller share of the error is no difference, however sure
_SIGNIFICANCE = 0.05
# Shares of returns inside the 90% band. Below the first, it has failed however few the days.
_FAILED_COVERAGE, _LEAST_COVERAGE, _MOST_COVERAGE = 0.6, 0.85, 0.95


class Standing(StrEnum):
    BETTER = "Better"
    WORSE = "Worse"
    LEVEL = "Level"
    UNCLEAR = "No clear difference"
    TOO_FEW = "Too early"


_MARKS = {Standing.BETTER: "*", Standing.WORSE: "*", Standing.TOO_FEW: "?"}
_TONES = {Standing.BETTER: "good", Standing.WORSE: "bad"}


class Skill(NamedTuple):
    """The share of a baseline's error that a model removes, with its 95% interval and its test."""

    baseline: str
    value: float
    low: float = np.nan
    high: float = np.nan
    p_value: float = np.nan

    @property
    def standing(self) -> Standing:
        if pd.isna(self.p_value):
            return Standing.LEVEL if self.value == 0 else Standing.TOO_FEW
        if abs(self.value) < _TIE:
            return Standing.LEVEL
        if self.p_value >= _SIGNIFICANCE:
            return Standing.UNCLEAR
        return Standing.BETTER if self.value > 0 else Standing.WORSE

    @property
    def cell(self) -> str:
        """As every table shows it, with a star where the verdict would say better or worse."""
        text = "level" if self.standing == Standing.LEVEL else percent(self.value, "+")
        return marked(text + _MARKS.get(self.standing, ""), _TONES.get(self.standing, ""))

    @property
    def interval(self) -> str:
        """The interval in words, or nothing where it is not this test's own.

        Folders scored by earlier releases hold an interval that can contradict the test.
        """
        excludes_zero = self.low > 0 or self.high < 0
        if pd.isna(self.low) or excludes_zero != (self.p_value < _SIGNIFICANCE):
            return ""
        if np.isinf(self.low):
            bound = f"at least {_less_or_more(self.high)}" if excludes_zero else "unbounded"
            return f"95% interval {bound}"
        if not excludes_zero:
            return f"95% interval {_less_or_more(self.low)} to {_less_or_more(self.high)}"
        nearer, further = sorted([abs(self.low), abs(self.high)])
        return f"95% interval {percent(nearer)} to {percent(further)}"


def skills(row: Row, score: str = "cramer") -> list[Skill]:
    """A summary row's skill by "cramer" or "pinball", against the strongest baseline first."""
    prefix, baselines = ("pinball_", STOCK_REFERENCES) if score == "pinball" else ("", REFERENCES)
    found = [
        Skill(
            baseline,
            value=row[f"{prefix}skill_vs_{baseline}"],
            low=row[f"{prefix}skill_vs_{baseline}_low"],
            high=row[f"{prefix}skill_vs_{baseline}_high"],
            p_value=row[f"{prefix}p_value_vs_{baseline}"],
        )
        for baseline in baselines
        if baseline != row["model"]
    ]
    measured = [skill for skill in found if pd.notna(skill.value)]
    return sorted(measured, key=lambda skill: skill.value)


def leading_score(row: Row) -> str:
    """A model that forecasts each stock is judged on that first."""
    return "pinball" if skills(row, "pinball") else "cramer"


def leading_skill(row: Row) -> Skill | None:
    """Against the strongest baseline, by the leading score."""
    return next(iter(skills(row, leading_score(row))), None)


def strongest_baseline(view: View, horizon: int, kind: str, score: str = "cramer") -> str | None:
    """The one that the verdict names, and that every chart and table sets the models against."""
    row = view.headline_rows(horizon).get(kind)
    found = skills(row, score) if row else []
    return found[0].baseline if found else None


def verdict(view: View, horizon: int) -> list[KeyFigure]:
    """The headline model's band, and its skill."""
    row = view.leading_row(horizon)
    if row is None:
        return [KeyFigure(HELD, "Too early", "no outcome is known yet")]
    skill = leading_skill(row)
    return [band_verdict(row), *([skill_verdict(skill)] if skill else [])]


def band_verdict(row: Row) -> KeyFigure:
    """Whether the 90% band held, in one row of the summary."""
    inside = row["coverage_90"]
    has_enough_days = row["n_days"] >= 10 * (row["horizon"] + 1)  # as the test of skill needs
    if inside < _FAILED_COVERAGE:
        value, tone = "Failed", "bad"
    elif not has_enough_days:
        value, tone = "Too early", ""
    elif inside < _LEAST_COVERAGE:
        value, tone = "Too narrow", "bad"
    elif inside > _MOST_COVERAGE:
        value, tone = "Too wide", "warning"
    else:
        value, tone = "Held", "good"
    days = f"{counted(row['n_days'], 'day')} of {KIND_NAMES[row['kind']]}"
    return KeyFigure(HELD, value, f"{inside:.1%} inside the band in {days}", tone)


def skill_verdict(skill: Skill) -> KeyFigure:
    label = f"Against {model_title(skill.baseline)}, the strongest baseline"
    size = f"{_less_or_more(skill.value)} error"
    standing = skill.standing
    if standing in _TONES:
        return KeyFigure(label, size, skill.interval, _TONES[standing])
    notes = {
        Standing.LEVEL: f"errors under {_TIE:.1%} apart",
        Standing.TOO_FEW: f"{size} so far",
        Standing.UNCLEAR: "; ".join(filter(None, [size, skill.interval])),
    }
    return KeyFigure(label, standing, notes[standing])


def failed_bands(view: View, horizon: int) -> list[str]:
    """An alert for each record whose band has failed, at the worst horizon.

    It leaves out what `verdict` says at `horizon`.
    """
    rows = [row for each in view.horizons for row in view.headline_rows(each).values()]
    judged = view.leading_row(horizon)
    failed = [row for row in rows if row["coverage_90"] < _FAILED_COVERAGE and row is not judged]
    worst_last = sorted(failed, key=lambda row: -row["coverage_90"])
    worst = {row["kind"]: row for row in worst_last}
    return [
        marked(
            f"In the {KIND_NAMES[kind]} ({counted(row['n_days'], 'day')}), the 90% band held only "
            f"{row['coverage_90']:.0%} of returns {ahead(row['horizon'])}.",
            "alert",
        )
        for kind, row in worst.items()
    ]


def _less_or_more(skill: float) -> str:
    return f"{percent(abs(skill))} {'less' if skill >= 0 else 'more'}"
