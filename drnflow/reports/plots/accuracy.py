"""Charts of how good the forecasts were. Each covers one kind of forecast, never a mix."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from drnflow.catalogue import catalogue
from drnflow.errors import InputError
from drnflow.reports.plots import canvas
from drnflow.reports.results import Results
from drnflow.reports.tables import choose
from drnflow.reports.verdict import stronger_baseline
from drnflow.reports.wording import KIND_NAMES, ahead, counted, percent
from drnflow.store.schemas import QUANTILES

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# The summary's column, its axis label, and the factor that turns it into the label's unit.
_ERRORS = {
    "mean": ("mean_error", "absolute error of mean (%)", 1e2),
    "variance": ("variance_error", "absolute error of variance (%²)", 1e4),
    "dispersion": ("dispersion_error", "absolute error of dispersion (%)", 1e2),
    "breadth": ("breadth_error", "absolute error of breadth (points)", 1e2),
    "cramer": ("cramer", "Cramér distance (x 10,000)", 1e4),
}
_MOMENT_UNITS = {"mean": ("%", 1e2), "variance": ("%²", 1e4)}


def plot_moments(
    results: Results,
    ax: Axes | None = None,
    *,
    moment: str = "mean",
    model: str | None = None,
    horizon: int | None = None,
    kind: str | None = None,
    target: str | None = None,
) -> Axes:
    """Each day's predicted against realised "mean" or "variance": the paper's figure 7.

    As there, the realised value is that of the day's kernel estimate, with the bandwidth in it.
    """
    results = results.for_target(target)
    unit, factor = _MOMENT_UNITS[choose("moment", moment, list(_MOMENT_UNITS))]
    model, horizon = results.pick_model(model), results.pick_horizon(horizon)
    kind = _scored(results, [model], horizon, kind)["kind"].iloc[0]
    columns = [f"label_{moment}", moment]
    rows = results.select("moments", columns, model=model, horizon=horizon, kind=kind)
    realised, predicted = rows[columns].dropna().to_numpy(float).T * factor

    title = f"{moment.capitalize()} in the {KIND_NAMES[kind]}"
    ax = canvas.start_chart(results, ax, title, f"{model}, {ahead(horizon)}")
    label = counted(len(realised), "day")
    if len(realised) > 2 and np.ptp(realised) and np.ptp(predicted):
        label += f", R = {np.corrcoef(realised, predicted)[0, 1]:.2f}"
    many = len(realised) > 200
    ax.scatter(
        realised,
        predicted,
        s=8 if many else 20,
        color=canvas.BLUE,
        alpha=0.35 if many else 0.7,
        linewidths=0,
        rasterized=many,
        label=label,
    )
    ends = [np.min([realised, predicted]), np.max([realised, predicted])]
    ax.plot(ends, ends, color=canvas.INK, linewidth=0.8, linestyle="--", label="perfect")
    ax.set(xlabel=f"realised {moment} ({unit})", ylabel=f"predicted {moment} ({unit})")
    canvas.add_legend(ax)
    return ax


def plot_error_by_horizon(
    results: Results,
    ax: Axes | None = None,
    *,
    error: str = "mean",
    models: Sequence[str] | None = None,
    kind: str | None = None,
    target: str | None = None,
) -> Axes:
    """The average error at each horizon: the paper's figure 8. A single horizon gives bars.

    `error` is "mean", "variance", "dispersion", "breadth" or "cramer".
    """
    results = results.for_target(target)
    column, label, factor = _ERRORS[choose("error", error, list(_ERRORS))]
    rows = _scored(results, _compared(results, models), None, kind)
    errors = rows.pivot(index="horizon", columns="model", values=column) * factor
    errors = errors[rows["model"].unique()]
    record = KIND_NAMES[rows["kind"].iloc[0]]
    if len(errors) == 1:
        ax = canvas.start_chart(results, ax, f"Error in the {record}", ahead(errors.index[0]))
        for position, (model, value) in enumerate(errors.iloc[0].sort_values().items()):
            colour = canvas.model_style(results, str(model))["color"]
            ax.barh(-position, value, height=0.3, color=colour)
            text = canvas.shortened(f" {model}: {value:.3g}")
            ax.text(0, 0.28 - position, text, fontsize=9, parse_math=False)
        ax.set(xlabel=label, yticks=[], ylim=(0.6 - errors.shape[1], 0.8))
        return ax
    ax = canvas.start_chart(results, ax, "Error by horizon", record)
    for model in errors.columns:
        ax.plot(errors[model], label=model, **canvas.model_style(results, model))
    ax.set(xlabel="trading days ahead", ylabel=label)
    ax.set_xticks(errors.index[:: 1 + (len(errors) - 1) // 10])
    canvas.add_legend(ax)
    return ax


def plot_calibration(
    results: Results,
    ax: Axes | None = None,
    *,
    models: Sequence[str] | None = None,
    horizon: int | None = None,
    kind: str | None = None,
    target: str | None = None,
) -> Axes:
    """The share of returns below each forecast quantile, less the share that should be.

    Zero is perfect. Below zero on the left and above on the right, forecasts are too wide.
    """
    results = results.for_target(target)
    horizon = results.pick_horizon(horizon)
    scored = _scored(results, _compared(results, models), horizon, kind)
    kind = scored["kind"].iloc[0]
    columns = ["model", "target_date", *QUANTILES]
    rows = results.select("moments", columns, horizon=horizon, kind=kind)
    rows = rows[rows["model"].isin(scored["model"])].reset_index(drop=True)
    bounds = rows[list(QUANTILES)].to_numpy()
    shares = np.full(bounds.shape, np.nan)
    outcomes = results.outcomes(horizon)
    returns, of_day = outcomes["return"].to_numpy(), outcomes.groupby("date").indices
    for day, positions in rows.groupby("target_date").indices.items():
        if day in of_day:
            actual = np.sort(returns[of_day[day]])
            shares[positions] = actual.searchsorted(bounds[positions], "right") / len(actual)

    levels = np.array(list(QUANTILES.values()))
    ax = canvas.start_chart(results, ax, f"Calibration in the {KIND_NAMES[kind]}", ahead(horizon))
    ax.axhline(0, color=canvas.INK, linewidth=0.8)
    for model in scored["model"]:
        excess = np.nanmean(shares[rows["model"] == model], axis=0) - levels
        ax.plot(levels, 100 * excess, label=model, **canvas.model_style(results, model))
    ax.set(xlabel="forecast quantile", ylabel="excess share below it (points)")
    ax.set_xticks([0.05, 0.25, 0.5, 0.75, 0.95])
    canvas.in_percent(ax.xaxis)
    canvas.add_legend(ax)
    return ax


def plot_cumulative_skill(
    results: Results,
    ax: Axes | None = None,
    *,
    models: Sequence[str] | None = None,
    baseline: str | None = None,
    horizon: int | None = None,
    kind: str | None = None,
    target: str | None = None,
) -> Axes:
    """The Cramer distance saved so far, as a share of the baseline's total.

    A line rises while its model is the better, and ends at the summary's skill. `baseline` is any
    model, by default whichever of persistence and trailing did better.
    """
    results = results.for_target(target)
    horizon, names = results.pick_horizon(horizon), _compared(results, models)
    kind = _scored(results, names, horizon, kind)["kind"].iloc[0]
    baseline = results.pick_model(baseline or stronger_baseline(results.summary(), horizon, kind))
    if models is None:  # the weaker baseline would set the scale
        simple = catalogue(results.manifest.cumulative).baselines
        names = [name for name in names if name not in simple] or names
        names = [name for name in names if name != baseline] or list(simple)
    columns = ["model", "target_date", "kind", "cramer"]
    rows = results.select("scores", columns, horizon=horizon).set_index("origin_date")
    reference = rows.loc[rows["model"] == baseline, "cramer"]

    title = f"Skill in the {KIND_NAMES[kind]}"
    ax = canvas.start_chart(results, ax, title, f"against {baseline}, {ahead(horizon)}")
    ax.axhline(0, color=canvas.INK, linewidth=0.8)
    for model in (name for name in names if name != baseline or len(names) == 1):
        own = rows[(rows["model"] == model) & (rows["kind"] == kind)]
        own = own.join(reference.rename("baseline"), how="inner")
        if len(own):
            saved = (own["baseline"] - own["cramer"]).cumsum() / own["baseline"].sum()
            label = f"{model} {percent(saved.iloc[-1], '+')}"
            style = canvas.model_style(results, model)
            ax.plot(own["target_date"], saved, label=label, markevery=[-1], **style)
    ax.set_ylabel("share of baseline's error saved")
    canvas.in_percent(ax.yaxis)
    canvas.in_dates(ax)
    canvas.add_legend(ax)
    return ax


def _compared(results: Results, models: Sequence[str] | None) -> list[str]:
    """By default, as many as have a colour of their own."""
    if models is not None:
        names = [models] if isinstance(models, str) else list(models)
        if not names:
            raise InputError(f"models is empty. Choose from {', '.join(results.models)}.")
        return [results.pick_model(name) for name in names]
    results.pick_model(None)
    shown = canvas.by_prominence(results)[: canvas.MOST_LINES]
    return [name for name in results.models if name in shown]


def _scored(
    results: Results, models: list[str], horizon: int | None, kind: str | None
) -> pd.DataFrame:
    """The summary's rows of one kind, by default the kind with the most scored days."""
    rows = results.summary()
    rows = rows[rows["model"].isin(models) & (horizon is None or rows["horizon"] == horizon)]
    if rows.empty:
        raise InputError(
            f"No forecast by {', '.join(models)}{f' {ahead(horizon)}' if horizon else ''} has an "
            "outcome yet, so there is nothing to draw. plot_fan and plot_forecast need none."
        )
    days = rows.groupby("kind", sort=False)["n_days"].max()
    kinds = days.sort_values(ascending=False, kind="stable").index.tolist()
    return rows[rows["kind"] == choose("scored kind", kind, kinds)]
