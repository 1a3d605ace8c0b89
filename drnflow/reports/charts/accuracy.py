"""Charts of how good the forecasts were. Each covers one kind of forecast, never a mix."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from drnflow.catalogue import CUMULATIVE
from drnflow.distributions import Floats
from drnflow.reports.charts.chart import Axis, Chart, Series, model_style
from drnflow.reports.charts.forecasts import DATES
from drnflow.reports.view import View
from drnflow.reports.wording import KIND_NAMES, ahead, counted, percent
from drnflow.store.schemas import QUANTILES

# The summary's column, its axis label, and the factor that turns it into the label's unit.
ERRORS = {
    "mean": ("mean_error", "absolute error of mean (%)", 1e2),
    "variance": ("variance_error", "absolute error of variance (%²)", 1e4),
    "dispersion": ("dispersion_error", "absolute error of dispersion (%)", 1e2),
    "breadth": ("breadth_error", "absolute error of breadth (points)", 1e2),
    "cramer": ("cramer", "Cramér distance (x 10,000)", 1e4),
    "pinball": ("pinball", "pinball loss (x 10,000)", 1e4),
}
MOMENT_UNITS = {"mean": ("%", 1e2), "variance": ("%²", 1e4)}


def coverage(view: View, model: str, horizon: int, kind: str) -> Chart:
    """The share of returns that the 90% band held in each month, with the worst month named."""
    held = view.months(horizon, kind, model)["held"]
    first, last = held.index.to_numpy("datetime64[M]")[[0, -1]]
    months = np.arange(first, last + 1).astype("datetime64[s]")
    shares, middles = held.reindex(months).to_numpy(), months + np.timedelta64(14, "D")
    worst = [np.nanargmin(shares)]
    label = f"worst: {held.idxmin():%B %Y}, {held.min():.0%}"
    series = [
        Series("line", middles, shares, "each month", marked=len(held) < 30),
        Series("dots", middles[worst], shares[worst], label, "red", 6),
    ]
    title, subject = f"Coverage in the {KIND_NAMES[kind]}", f"{model}, {ahead(horizon)}"
    share = Axis("share of returns in the 90% band", "percent", rule=0.9)
    return Chart(title, subject, view.subject(horizon), DATES, share, series)


def challengers(models: Sequence[str], baseline: str) -> list[str]:
    """The models to set against a baseline. A weaker baseline would set the chart's scale."""
    names = [name for name in models if name not in (*CUMULATIVE.baselines, baseline)]
    return names or list(models)


def skill(
    view: View, models: Sequence[str], baseline: str, horizon: int, kind: str, score: str
) -> Chart:
    """The error saved so far, as a share of the baseline's total."""
    reference, series = view.scores(horizon, baseline)[score], []
    for model in (name for name in models if name != baseline or len(models) == 1):
        own = view.scores(horizon, model)
        theirs = reference.reindex(own.index).to_numpy()
        gains = theirs - own[score].to_numpy()
        if (shared := (own["kind"] == kind).to_numpy() & ~np.isnan(gains)).any():
            saved = gains[shared].cumsum() / theirs[shared].sum()
            dates, label = (
                own["target_date"].to_numpy()[shared],
                f"{model} {percent(saved[-1], '+')}",
            )
            style = model_style(view, model)
            series.append(Series("line", dates, saved, label, marked=len(saved) < 20, **style))
    title = f"Skill in the {KIND_NAMES[kind]}"
    scope = "stock by stock, " if score == "pinball" else ""
    subject = f"against {baseline}, {scope}{ahead(horizon)}"
    share = Axis("share of baseline's error saved", "percent", rule=0)
    return Chart(title, subject, view.subject(horizon), DATES, share, series)


def error_by_horizon(view: View, models: Sequence[str], kind: str, error: str) -> Chart:
    column, label, factor = ERRORS[error]
    rows = pd.DataFrame(row for row in view.summary if row["kind"] == kind)
    errors = rows.pivot(index="horizon", columns="model", values=column) * factor
    errors = errors.reindex(columns=list(models)).dropna(how="all").dropna(how="all", axis=1)
    series = [
        Series("line", errors.index, errors[name], name, marked=True, **model_style(view, name))
        for name in errors.columns
    ]
    x = Axis("trading days ahead", ticks=errors.index[:: 1 + (len(errors) - 1) // 10].tolist())
    return Chart("Error by horizon", KIND_NAMES[kind], view.subject(None), x, Axis(label), series)


def moments(
    view: View, rows: pd.DataFrame, moment: str, model: str, horizon: int, kind: str
) -> Chart:
    """`rows` holds each day's realised value and then the predicted one."""
    unit, factor = MOMENT_UNITS[moment]
    realised, predicted = rows.dropna().to_numpy(float).T * factor
    label = counted(len(realised), "day")
    if len(realised) > 2 and np.ptp(realised) and np.ptp(predicted):
        label += f", R = {np.corrcoef(realised, predicted)[0, 1]:.2f}"
    width, opacity = (3, 0.35) if len(realised) > 200 else (4.5, 0.7)
    ends = [np.min([realised, predicted]), np.max([realised, predicted])]
    series = [
        Series("dots", realised, predicted, label, width=width, opacity=opacity),
        Series("dashes", ends, ends, "perfect", "ink", 0.8),
    ]
    title, subject = (
        f"{moment.capitalize()} in the {KIND_NAMES[kind]}",
        f"{model}, {ahead(horizon)}",
    )
    x, y = (Axis(f"{side} {moment} ({unit})") for side in ("realised", "predicted"))
    return Chart(title, subject, view.subject(horizon), x, y, series)


def calibration(
    view: View, rows: pd.DataFrame, outcomes: pd.DataFrame, horizon: int, kind: str
) -> Chart:
    """`rows` are forecasts' quantiles, and `outcomes` the returns that they are scored on."""
    bounds, levels = rows[list(QUANTILES)].to_numpy(), np.array(list(QUANTILES.values()))
    shares: Floats = np.full(bounds.shape, np.nan)
    returns, of_day = outcomes["return"].to_numpy(), outcomes.groupby("date").indices
    for day, positions in rows.groupby("target_date").indices.items():
        if day in of_day:
            actual = np.sort(returns[of_day[day]])
            shares[positions] = actual.searchsorted(bounds[positions], "right") / len(actual)
    series = []
    for model in (name for name in view.run.models if (rows["model"] == name).any()):
        excess = 100 * (np.nanmean(shares[rows["model"] == model], axis=0) - levels)
        series.append(
            Series("line", levels, excess, model, marked=True, **model_style(view, model))
        )
    x = Axis("forecast quantile", "percent", [0.05, 0.25, 0.5, 0.75, 0.95])
    y = Axis("excess share below it (points)", rule=0)
    title = f"Calibration in the {KIND_NAMES[kind]}"
    return Chart(title, ahead(horizon), view.subject(horizon), x, y, series)
