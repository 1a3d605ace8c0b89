"""What a run's scores show, in plain words."""

from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any

import pandas as pd

from drnflow.catalogue import CUMULATIVE
from drnflow.reports.results import Results
from drnflow.reports.wording import KIND_NAMES, ahead, counted, joined, percent, spans
from drnflow.store.schemas import REFERENCES


class Standing(StrEnum):
    BETTER = "better"
    WORSE = "worse"
    UNCLEAR = "no clear difference"
    TOO_FEW = "too few days to tell"


@dataclass(frozen=True)
class Verdict:
    """How the headline model did in one kind of forecast."""

    kind: str
    lead: str
    comparisons: dict[str, str] = field(default_factory=dict)  # by the model compared with
    remarks: list[str] = field(default_factory=list)


def standing(row: Any, reference: str) -> Standing:
    """A difference counts only where the test and the interval agree on it."""
    low, high = (row[f"skill_vs_{reference}_{side}"] for side in ("low", "high"))
    if pd.isna(low):
        return Standing.UNCLEAR if row[f"skill_vs_{reference}"] == 0 else Standing.TOO_FEW
    if row[f"p_value_vs_{reference}"] >= 0.05 or low <= 0 <= high:
        return Standing.UNCLEAR
    return Standing.BETTER if low > 0 else Standing.WORSE


def stronger_baseline(summary: pd.DataFrame, horizon: int, kind: str) -> str:
    """The simple baseline that is the harder to beat."""
    rows = summary[(summary["horizon"] == horizon) & (summary["kind"] == kind)]
    errors = rows.set_index("model")["cramer"].reindex(list(CUMULATIVE.baselines))
    return str(errors.fillna(float("inf")).idxmin())


def judge(rows: pd.DataFrame, model: str, kind: str) -> Verdict:
    """`rows` are the summary's rows of one kind. The nearest horizon leads, whatever its score."""
    own = rows[rows["model"] == model].sort_values("horizon")
    if own.empty:
        return Verdict(kind, f"No forecast by {model} in the {KIND_NAMES[kind]} is scored yet.")
    first = own.iloc[0]
    references = [
        name for name in REFERENCES if name != model and pd.notna(first[f"skill_vs_{name}"])
    ]
    comparisons = {name: _margin(first, name) + _at_every_horizon(own, name) for name in references}
    remarks = [
        f"Its 90% band held {first['coverage_90']:.1%} of the stocks' returns, and its 50% band "
        f"{first['coverage_50']:.1%}."
    ]
    peers = rows[(rows["horizon"] == first["horizon"]) & (rows["n_days"] == first["n_days"])]
    best = peers.loc[peers["cramer"].idxmin()]
    tested = any(standing(first, name) != Standing.TOO_FEW for name in references)
    if tested and best["cramer"] < first["cramer"] and best["model"] not in references:
        remarks.append(
            f"{best['model']} had the lowest error {ahead(first['horizon'])}, "
            f"{percent(1 - best['cramer'] / first['cramer'])} below that of {model}."
        )
    return Verdict(kind, _lead(first, references), comparisons, remarks)


def _lead(row: Any, references: list[str]) -> str:
    names: dict[Standing, list[str]] = {each: [] for each in Standing}
    for name in references:
        outcome = standing(row, name)
        margin = f" by {percent(abs(row[f'skill_vs_{name}']))}"
        names[outcome].append(name + margin * (outcome in (Standing.BETTER, Standing.WORSE)))
    days, model = counted(row["n_days"], "day"), row["model"]
    beaten, lost, level, untested = names.values()
    if not (beaten or lost or level):
        return f"With only {days} scored, it is too early to tell how good {model} is."
    failures = [f"did worse than {joined(lost)}"] if lost else []
    failures += [f"did not clearly beat {joined(level, 'or')}"] if level else []
    failures += [f"shares too few days with {joined(untested)} to tell"] if untested else []
    clauses = [f"beat {joined(beaten)}"] if beaten else []
    clauses += [joined(failures)] if failures else []
    return f"Over {days}, forecasting {ahead(row['horizon'])}, {model} {', but '.join(clauses)}."


def _margin(row: Any, reference: str) -> str:
    skill, low, high = (row[f"skill_vs_{reference}{end}"] for end in ("", "_low", "_high"))
    size = f"{percent(abs(skill))} {'less' if skill >= 0 else 'more'} error"
    if standing(row, reference) == Standing.TOO_FEW:
        return f"{size} so far, on too few days to be sure."
    if pd.isna(low):
        return "the same error."
    if low < 0 < high:
        interval = f"{percent(-low)} more to {percent(high)} less"
    else:
        interval = " to ".join(map(percent, sorted([abs(low), abs(high)])))
    p_value = row[f"p_value_vs_{reference}"]
    test = "p < 0.001" if p_value < 0.001 else f"p = {p_value:.3f}"
    doubt = ", which could be chance" * (standing(row, reference) == Standing.UNCLEAR)
    return f"{size}{doubt} (95% interval {interval}; {test})."


def _at_every_horizon(own: pd.DataFrame, reference: str) -> str:
    horizons: dict[Standing, list[int]] = {}
    for row in own.iloc[1:].to_dict("records"):
        horizons.setdefault(standing(row, reference), []).append(row["horizon"])
    if not horizons or list(horizons) == [Standing.TOO_FEW]:
        return ""
    pieces = [f"{outcome} at {spans(days)} days" for outcome, days in horizons.items()]
    return f" Further ahead: {'; '.join(pieces)}."


def caveats(results: Results) -> list[str]:
    """What a reader has to know before trusting the figures."""
    manifest, notes = results.manifest, []
    if manifest.simulated:
        notes.append("These prices are simulated. The results say nothing about a real market.")
    if manifest.settings["smoothing"] > 1:
        notes.append(
            "Smoothed returns are largely predictable by construction: they are changes in a "
            "moving average, which mostly repeats yesterday's. They are not returns that anyone "
            "can trade."
        )
    if biased := [name for name, market in manifest.markets.items() if market.survivors_only]:
        notes.append(
            f"Survivorship bias: no past members are known for {joined(biased)}, so stocks that "
            "failed or left may be missing."
        )
    notes += _data_warnings(results.quality)
    if manifest.replayed:
        notes.append(
            "Some forecasts were replayed with --as-of, after their outcomes could be known. "
            "They are no proof of a live record, even where they are listed as live."
        )
    return notes


def _data_warnings(quality: pd.DataFrame) -> list[str]:
    """The findings that usually mean a mistake in the inputs."""
    notes = [
        f"{row['market']}: {row['seen']} ({row['done']})."
        for row in quality[
            quality["kind"].isin(["calendar_ended", "wrong_calendar", "old_member_list"])
        ].to_dict("records")
    ]
    phrases = {
        "no_prices": "left out for having no prices",
        "not_member": "left out for not being in the member list",
        "revision": "had stored returns revised",
    }
    for (market, kind), rows in quality[quality["kind"].isin(phrases)].groupby(["market", "kind"]):
        tickers = sorted(set(rows["ticker"]))
        named = joined(tickers[:5] + ["more"] * (len(tickers) > 5))
        notes.append(f"{market}: {counted(len(tickers), 'ticker')} {phrases[str(kind)]}: {named}.")
    return notes
