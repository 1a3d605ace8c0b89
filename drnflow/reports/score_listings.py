"""The tables of how good the forecasts were."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from drnflow.reports.listing import Listing, as_dicts, marked
from drnflow.reports.outlook import outlook
from drnflow.reports.record import Record
from drnflow.reports.verdict import Row, Skill, Standing, leading_score, skills, stronger_baseline
from drnflow.reports.wording import KIND_NAMES, ahead, day, percent, shown

DAYS_LISTED = 10
_MARKS = {Standing.BETTER: "*", Standing.WORSE: "*", Standing.TOO_FEW: "?"}


def skill_cell(skill: Skill) -> str:
    standing = skill.standing
    text = "level" if standing == Standing.LEVEL else percent(skill.value, "+")
    return marked(text + _MARKS.get(standing, ""), standing.name.lower())


def pooled_scores(rows: Sequence[Row]) -> list[dict[str, str]]:
    """Summary rows' scores of all stocks together."""
    return [
        {"error": shown(row["cramer"] * 1e4, ".3f")}
        | cells
        | {
            "in 90% band": shown(row["coverage_90"], ".1%"),
            "log density": shown(row["log_density"], ".3f"),
            "days": shown(row["n_days"], ","),
        }
        for row, cells in zip(rows, _skill_cells(rows, "cramer"), strict=True)
    ]


def stock_scores(rows: Sequence[Row]) -> list[dict[str, str]]:
    """Summary rows' scores of each stock's own forecast, and of the band for dispersion."""
    return [
        {"pinball loss": shown(row["pinball"] * 1e4, ".2f")}
        | cells
        | {
            "below 5% quantile": shown(row["stock_breaches_05"], ".1%"),
            "below 1% quantile": shown(row["stock_breaches_01"], ".1%"),
            "dispersion in band": shown(row["dispersion_coverage_90"], ".1%"),
            "days": shown(row["n_days"], ","),
        }
        for row, cells in zip(rows, _skill_cells(rows, "pinball"), strict=True)
    ]


def _skill_cells(rows: Sequence[Row], score: str) -> list[dict[str, str]]:
    """The strongest reference has the first column."""
    found = [skills(row, score) for row in rows]
    names = [skill.reference for each in sorted(found, key=len, reverse=True) for skill in each]
    return [
        {f"skill vs {name}": "" for name in names}
        | {f"skill vs {skill.reference}": skill_cell(skill) for skill in each}
        for each in found
    ]


def rankings(record: Record, horizon: int, kind: str) -> list[Listing]:
    """Every model, with the lowest error first."""
    scored = record.scored(horizon, kind)
    subject = f"{KIND_NAMES[kind].capitalize()} {ahead(horizon)}: {record.subject(horizon)}"
    listings = []
    for score, cells, scope in (
        ("pinball", stock_scores, ", stock by stock"),
        ("cramer", pooled_scores, ", all stocks together" * record.manifest.cumulative),
    ):
        rows = sorted((row for row in scored if pd.notna(row[score])), key=lambda row: row[score])
        named = [
            {"model": marked(row["model"], "headline" * (row["model"] == record.headline))} | each
            for row, each in zip(rows, cells(rows), strict=True)
        ]
        listings += [Listing(subject + scope, named)] * bool(rows)
    return listings


def by_horizon(record: Record, kind: str, horizons: Sequence[int]) -> Listing:
    """The headline model, by the score that its verdict leads with."""
    rows = [row for row in record.headline_rows(kind) if row["horizon"] in horizons]
    by_stock = any(leading_score(row) == "pinball" for row in rows)
    cells = (stock_scores if by_stock else pooled_scores)(rows)
    return Listing(
        f"{KIND_NAMES[kind].capitalize()} of {record.headline}: "
        f"{record.subject(None)}{', stock by stock' * by_stock}",
        [{"days ahead": str(row["horizon"])} | each for row, each in zip(rows, cells, strict=True)],
    )


def overview(records: Sequence[Record], horizon: int) -> Listing:
    """Each target's newest forecast, and how its longest record has held."""
    rows = []
    for record in records:
        cells = {"market": record.target}
        if newest := outlook(record, horizon):
            cells |= {
                "forecast from": day(newest.origin),
                "median": f"{newest.row['q50']:+.2%}",
                "90% band": f"{newest.row['q05']:+.2%} to {newest.row['q95']:+.2%}",
                "beside its past": marked(newest.label, "unusual" * newest.unusual),
            }
        if kind := record.longest_kind(horizon):
            row = next(each for each in record.headline_rows(kind) if each["horizon"] == horizon)
            cells["record"] = f"{KIND_NAMES[kind]}, {row['n_days']:,} days"
            for skill in skills(row, leading_score(row))[:1]:
                cell = f"{skill_cell(skill)} ({skill.reference})"
                cells["skill vs strongest baseline"] = marked(cell, skill.standing.name.lower())
            cells["in 90% band"] = f"{row['coverage_90']:.1%}"
            if len(held := record.months(horizon, kind)["held"]) > 1:
                cells["worst month"] = f"{held.min():.0%} in {held.idxmin():%Y-%m}"
        rows.append(cells)
    return Listing(f"{ahead(horizon).capitalize()}, {records[0].returns_at(horizon)}", rows)


def worst_days(record: Record, horizon: int) -> Listing:
    scores = record.scores(horizon)
    enough = len(scores) > DAYS_LISTED
    return _days(record, horizon, scores.nlargest(DAYS_LISTED * enough, "cramer"))


def recent_days(record: Record, horizon: int) -> Listing:
    scores = record.scores(horizon)
    return _days(record, horizon, scores[scores["kind"] != "backtest"].iloc[::-1][:DAYS_LISTED])


def _days(record: Record, horizon: int, scores: pd.DataFrame) -> Listing:
    caption = f"{record.headline}, {ahead(horizon)}, {record.returns_at(horizon)}"
    kind = record.longest_kind(horizon)
    if scores.empty or kind is None:
        return Listing(caption, [])
    baseline = stronger_baseline(record.scored(horizon, kind)) or record.headline
    medians = record.forecasts(horizon).loc[scores.index]
    errors = record.scores(horizon, baseline)["cramer"].reindex(scores.index)
    rows = []
    for origin, row, median, error in zip(
        scores.index, as_dicts(scores), as_dicts(medians), errors, strict=True
    ):
        tickers, returns = record.outcome(origin, horizon)
        furthest = np.argsort(np.abs(returns - median["q50"]))[-1:]
        flags = {"partial": origin in record.partial, "provisional": row["provisional"]}
        rows.append(
            {
                "up to" if record.manifest.cumulative else "day": day(row["target_date"]),
                "error": shown(row["cramer"] * 1e4, ".3f"),
                f"error of {baseline}": shown(error * 1e4, ".3f"),
                "in 90% band": shown(row["coverage_90"], ".0%"),
                "forecast median": shown(median["q50"], "+.2%"),
                "actual median": shown(median["realized_q50"], "+.2%"),
                "furthest stock": "".join(f"{tickers[at]} {returns[at]:+.2%}" for at in furthest),
                "kind": ", ".join([row["kind"].replace("_", " "), *filter(flags.get, flags)]),
            }
        )
    return Listing(caption, rows)
