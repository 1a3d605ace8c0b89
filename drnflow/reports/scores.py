"""The tables of how good a market's forecasts were."""

import calendar
from collections.abc import Sequence

import pandas as pd

from drnflow.reports import outlook
from drnflow.reports.blocks import TextTable, marked
from drnflow.reports.tables import Row, as_dicts
from drnflow.reports.verdict import (
    band_verdict,
    leading_score,
    leading_skill,
    skills,
    strongest_baseline,
)
from drnflow.reports.view import View
from drnflow.reports.wording import (
    GLOSSARY,
    KIND_NAMES,
    ahead,
    counted,
    day,
    kind_title,
    market_title,
    model_title,
    shown,
)

SCORE_SCALE = 1e4
_SCORE_HEADINGS = {"pinball": "pinball loss", "cramer": "error"}
_DAYS_LISTED = 10
# A month's coverage takes the style of the first of these that it is below.
_MONTH_STYLES = {0.8: "lowest", 0.85: "low", 0.95: "", float("inf"): "high"}


def ranking(view: View, horizon: int, kind: str, folded: bool = False) -> TextTable:
    """Every model, the best first. Those that forecast each stock come before the others."""

    def place(row: Row) -> tuple[float, float]:
        return (row["pinball"] if pd.notna(row["pinball"]) else float("inf"), row["cramer"])

    rows = sorted(view.summary_rows(horizon, kind), key=place)
    baselines = {score: strongest_baseline(view, horizon, kind, score) for score in _SCORE_HEADINGS}
    days = max(row["n_days"] for row in rows)
    lines = []
    for row in rows:
        model = row["model"]
        about = GLOSSARY["models"].get(model, {}).get("about", "your own")
        style = "total" if model == view.headline else ""
        lines.append(
            {"model": marked(model_title(model), style, detail=about)}
            | _score_cells(row, baselines)
            | {"days": "" if row["n_days"] == days else f"{row['n_days']:,}"}
        )
    caption = f"{KIND_NAMES[kind].capitalize()} of {counted(days, 'day')}, {ahead(horizon)}"
    return TextTable(caption, lines, folded, style="described")


def by_horizon(view: View, kind: str, horizons: Sequence[int]) -> TextTable:
    """The headline model at each horizon, against the strongest baseline there."""
    lines = []
    for horizon in horizons:
        if row := view.headline_rows(horizon).get(kind):
            score = leading_score(row)
            cells = {"ahead": counted(horizon, "day")}
            cells[_SCORE_HEADINGS[score]] = shown(row[score] * SCORE_SCALE, ".3f")
            cells["in 90% band"] = f"{row['coverage_90']:.1%}"
            lines.append(cells | _leading_skill_cells(row))
    return TextTable(f"{KIND_NAMES[kind].capitalize()} by horizon", lines, folded=True)


def records(view: View, horizon: int) -> TextTable:
    """How the headline model's bands have held, in each kind of forecast apart."""
    scores, lines = view.scores(horizon), []
    for kind, row in view.headline_rows(horizon).items():
        dates = scores["target_date"][scores["kind"] == kind]
        skill = leading_skill(row)
        dispersion_held = None if view.is_one_series else row["dispersion_coverage_90"]
        lines.append(
            {
                "record": kind_title(kind),
                "days": f"{row['n_days']:,}",
                "in 90% band": f"{row['coverage_90']:.1%}",
                "in 50% band": f"{row['coverage_50']:.1%}",
                "stocks below 5% quantile": shown(row["stock_breaches_05"], ".1%"),
                "stocks below 1% quantile": shown(row["stock_breaches_01"], ".1%"),
                "dispersion in band": shown(dispersion_held, ".1%"),
                "skill": skill.cell if skill else "",
                "from": day(dates.min()),
                "to": day(dates.max()),
            }
        )
    return TextTable("", lines)


def monthly_coverage(view: View, horizon: int) -> TextTable:
    """A row a year and a column a month, of every kind of forecast."""
    years: dict[int, dict[str, str]] = {}
    blank = dict.fromkeys(calendar.month_abbr[1:], "")
    coverage = view.monthly_coverage(horizon)
    for month, share in zip(coverage.index, coverage, strict=True):
        style = next(style for limit, style in _MONTH_STYLES.items() if share < limit)
        cells = years.setdefault(month.year, {"year": str(month.year), **blank})
        cells[calendar.month_abbr[month.month]] = marked(f"{100 * share:.0f}", style)
    return TextTable("Inside the 90% band, by month (%)", list(years.values()), style="grid")


def overview(views: Sequence[View], horizon: int) -> TextTable:
    """Each target's newest forecast and verdict."""
    lines = []
    for view in (view for view in views if horizon in view.horizons):
        band, median, *_ = outlook.key_figures(view, horizon)
        cells = {
            "market": market_title(view.target),
            "median": median.value,
            "90% band": marked(band.value, band.tone),
        }
        if row := view.leading_row(horizon):
            band_held = band_verdict(row)
            cells |= {"record": marked(band_held.value, band_held.tone)} | _leading_skill_cells(row)
        lines.append(cells | {"from": day(view.forecasts(horizon).index[-1])})
    return TextTable("", lines)


def worst_days(view: View, horizon: int) -> TextTable | None:
    scores = view.scores(horizon)
    if len(scores) <= _DAYS_LISTED:
        return None
    rows = _days(view, horizon, scores.nlargest(_DAYS_LISTED, "cramer"))
    median = scores["cramer"].median() * SCORE_SCALE
    return TextTable(f"Worst days, beside a median error of {median:.3f}", rows, folded=True)


def recent_days(view: View, horizon: int) -> TextTable | None:
    scores = view.scores(horizon)
    newest = scores[scores["kind"] != "backtest"].iloc[::-1][:_DAYS_LISTED]
    return (
        TextTable("Newest days", _days(view, horizon, newest), folded=True) if len(newest) else None
    )


def _score_cells(row: Row, baselines: dict[str, str | None]) -> dict[str, str]:
    """By each score, the model's error and its skill against that score's baseline."""
    cells = {}
    for score, baseline in baselines.items():
        cells[_SCORE_HEADINGS[score]] = shown(row[score] * SCORE_SCALE, ".3f")
        if baseline:
            against = {skill.baseline: skill.cell for skill in skills(row, score)}
            prefix = "pinball skill" if score == "pinball" else "skill"
            cells[f"{prefix} vs {model_title(baseline)}"] = against.get(baseline, "")
    return cells | {"in 90% band": shown(row["coverage_90"], ".1%")}


def _leading_skill_cells(row: Row) -> dict[str, str]:
    skill = leading_skill(row)
    return {"skill": skill.cell, "against": model_title(skill.baseline)} if skill else {}


def _days(view: View, horizon: int, scores: pd.DataFrame) -> list[dict[str, str]]:
    """Some of the headline model's scores, each with the stock furthest from its forecast."""
    leading = view.leading_row(horizon)
    baseline = (leading and strongest_baseline(view, horizon, leading["kind"])) or view.headline
    days = scores.assign(
        origin=scores.index,
        baseline_error=view.scores(horizon, baseline)["cramer"],
        **view.forecasts(horizon).loc[scores.index, ["q50", "realized_q50"]],
    )
    outcomes = view.outcomes(horizon, origins=scores.index.tolist())
    dates, tickers = outcomes["date"].to_numpy(), outcomes["ticker"].to_numpy()
    returns = view.readable(outcomes["return"].to_numpy())
    rows = []
    for row in as_dicts(days):
        (that_day,) = (dates == row["target_date"].to_datetime64()).nonzero()
        furthest = ""
        if len(that_day):
            at = that_day[abs(returns[that_day] - row["q50"]).argmax()]
            furthest = f"{tickers[at]} {returns[at]:+.2%}"
        flags = {
            "partial": row["origin"] in view.partial_origins,
            "provisional": row["provisional"],
        }
        rows.append(
            {
                "up to" if view.manifest.cumulative else "day": day(row["target_date"]),
                "error": shown(row["cramer"] * SCORE_SCALE, ".3f"),
                f"error of {model_title(baseline)}": shown(
                    row["baseline_error"] * SCORE_SCALE, ".3f"
                ),
                "in 90% band": shown(row["coverage_90"], ".0%"),
                "forecast median": shown(row["q50"], "+.2%"),
                "realised median": shown(row["realized_q50"], "+.2%"),
                "furthest stock": furthest,
                "kind": ", ".join([row["kind"].replace("_", " "), *filter(flags.get, flags)]),
            }
        )
    return rows
