"""Charts of how good the forecasts were. Each covers one kind of forecast, never a mix.

`kind` defaults to that with the most scored days, and `models` to at most eight.
"""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from drnflow.catalogue import CUMULATIVE
from drnflow.distributions.quantile_functions import QUANTILES
from drnflow.errors import InputError
from drnflow.questions.choices import choose
from drnflow.reports.charts.chart import (
    DATES,
    Axis,
    Chart,
    Series,
    compared,
    horizon_axis,
    model_line,
    scored_kind,
    subject,
)
from drnflow.reports.verdict import strongest_baseline
from drnflow.reports.view import View
from drnflow.reports.wording import KIND_NAMES, ahead, model_title, percent

# The summary's column, its axis label, and the factor that turns it into the label's unit.
_ERRORS = {
    "mean": ("mean_error", "absolute error of mean (%)", 1e2),
    "variance": ("variance_error", "absolute error of variance (%²)", 1e4),
    "dispersion": ("dispersion_error", "absolute error of dispersion (%)", 1e2),
    "breadth": ("breadth_error", "absolute error of breadth (points)", 1e2),
    "cramer": ("cramer", "Cramér distance (x 10,000)", 1e4),
    "pinball": ("pinball", "pinball loss (x 10,000)", 1e4),
}


def coverage(
    view: View, *, model: str | None = None, horizon: int | None = None, kind: str | None = None
) -> Chart:
    """The share of returns that the 90% band held in each month, with the worst month named."""
    model, horizon = view.choose(model, horizon)
    kind = scored_kind(view, [model], horizon, kind)
    monthly = view.monthly_coverage(horizon, kind, model)
    if monthly.empty:
        raise InputError(f"No month has five scored days by {model} yet. Try plot_calibration.")
    every_month = monthly.asfreq("MS")
    middles = every_month.index.to_numpy() + np.timedelta64(14, "D")
    shares = every_month.to_numpy()
    worst = [int(np.nanargmin(shares))]
    label = f"worst: {monthly.idxmin():%B %Y}, {monthly.min():.0%}"
    return Chart(
        heading="Inside the 90% band",
        title=f"Coverage in the {KIND_NAMES[kind]}: {model}, {ahead(horizon)}",
        subject=subject(view, horizon),
        x=DATES,
        y=Axis("share of returns in the 90% band", "percent", rule=0.9),
        series=[
            Series("line", middles, shares, "each month", marked=len(monthly) < 30),
            Series("dots", middles[worst], shares[worst], label, colour="red", width=6),
        ],
    )


def calibration(
    view: View,
    *,
    models: Sequence[str] | None = None,
    horizon: int | None = None,
    kind: str | None = None,
) -> Chart:
    """The share of returns below each forecast quantile, less the share that should be.

    Zero is perfect. Below zero on the left and above on the right, forecasts are too wide.
    """
    names = compared(view, models)
    horizon = choose("horizon", horizon, view.tables.horizons)
    kind = scored_kind(view, names, horizon, kind)
    scored = {row["model"] for row in view.summary_rows(horizon, kind)}
    shares = {name: view.shares_below(horizon, kind, name) for name in names if name in scored}
    levels = np.array(list(QUANTILES.values()))
    return Chart(
        heading="Calibration error by quantile (points)",
        title=f"Calibration in the {KIND_NAMES[kind]}: {ahead(horizon)}",
        subject=subject(view, horizon),
        x=Axis("forecast quantile", "percent", ticks=[0.05, 0.25, 0.5, 0.75, 0.95]),
        y=Axis("excess share below it (points)", rule=0),
        series=[model_line(view, name, levels, 100 * (shares[name] - levels)) for name in shares],
    )


def cumulative_skill(
    view: View,
    *,
    models: Sequence[str] | None = None,
    baseline: str | None = None,
    horizon: int | None = None,
    kind: str | None = None,
    score: str = "cramer",
) -> Chart:
    """The error saved so far, as a share of the baseline's total. It ends at the summary's skill.

    `baseline` is any model, by default the verdict's strongest baseline. `score` is "cramer" or,
    in a cumulative run, "pinball".
    """
    names = compared(view, models)
    horizon = choose("horizon", horizon, view.tables.horizons)
    scores = ["cramer", "pinball"] if view.manifest.cumulative else ["cramer"]
    score = choose("score", score, scores)
    kind = scored_kind(view, names, horizon, kind)
    baseline = view.tables.choose_model(baseline or strongest_baseline(view, horizon, kind, score))
    # A weaker baseline would set the chart's scale, so it is drawn only when asked for.
    left_out = {baseline, *(CUMULATIVE.baselines if models is None else ())}
    names = [name for name in names if name not in left_out] or names

    series = []
    for model in names:
        days = view.scores(horizon, model).assign(reference=view.scores(horizon, baseline)[score])
        days = days[days["kind"] == kind].dropna(subset=[score, "reference"])
        if len(days):
            saved = (days["reference"] - days[score]).to_numpy().cumsum() / days["reference"].sum()
            label = percent(saved[-1], "+")
            series.append(model_line(view, model, x=days["target_date"], y=saved, label=label))
    scope = "stock by stock, " if score == "pinball" else ""
    return Chart(
        heading=f"Skill against {model_title(baseline)}, accumulated",
        title=f"Skill in the {KIND_NAMES[kind]}: against {baseline}, {scope}{ahead(horizon)}",
        subject=subject(view, horizon),
        x=DATES,
        y=Axis("share of baseline's error saved", "percent", rule=0),
        series=_required(series, names),
    )


def error_by_horizon(
    view: View, *, error: str = "mean", models: Sequence[str] | None = None, kind: str | None = None
) -> Chart:
    """The average error at each horizon: the paper's figure 8. A single horizon gives bars.

    `error` is "mean", "variance", "dispersion", "breadth", "cramer" or, if cumulative, "pinball".
    """
    names = compared(view, models)
    known = [name for name in _ERRORS if name != "pinball" or view.manifest.cumulative]
    column, label, factor = _ERRORS[choose("error", error, known)]
    kind = scored_kind(view, models=names, horizon=None, kind=kind)
    rows = [row for row in view.summary if row["kind"] == kind and pd.notna(row[column])]
    series = []
    for name in names:
        errors = {row["horizon"]: row[column] * factor for row in rows if row["model"] == name}
        if errors:
            series.append(model_line(view, name, list(errors), list(errors.values())))
    horizons = sorted({row["horizon"] for row in rows})
    is_single = len(horizons) == 1
    return Chart(
        heading="Error by horizon",
        title=f"Error {ahead(horizons[0]) if is_single else 'by horizon'}: {KIND_NAMES[kind]}",
        subject=subject(view, None),
        x=horizon_axis(horizons),
        y=Axis(label),
        series=_required(series, names),
        bars=is_single,
    )


def _required(series: list[Series], models: Sequence[str]) -> list[Series]:
    if not series:
        raise InputError(
            f"{', '.join(models)} have no such score to compare, so there is nothing to draw. "
            "Only models that forecast each stock have a pinball loss."
        )
    return series
