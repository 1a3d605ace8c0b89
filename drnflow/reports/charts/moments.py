"""Charts of the four moments, forecast against realised."""

import numpy as np
import pandas as pd

from drnflow.questions.choices import choose
from drnflow.reports.charts.chart import (
    DATES,
    Axis,
    Chart,
    Series,
    horizon_axis,
    scored_kind,
    subject,
    with_gaps,
)
from drnflow.reports.moments import UNITS
from drnflow.reports.view import View
from drnflow.reports.wording import KIND_NAMES, ahead, counted

_MANY_DAYS = 200  # whose dots are drawn small and faint


def moments(
    view: View,
    *,
    moment: str = "mean",
    by: str = "outcome",
    model: str | None = None,
    horizon: int | None = None,
    kind: str | None = None,
) -> Chart:
    """One moment of the forecasts, against that of the stocks' realised log returns.

    `moment` is "mean", "variance", "skewness" or "kurtosis", which is excess kurtosis. `by` is:

    - "outcome": a dot a day, forecast against realised. This is the paper's figure 7, and as
      there the realised mean and variance are those of the day's kernel estimate.
    - "day" or "month": both through time, up to the newest forecast. A month is its days' average.
    - "horizon": both at each horizon, with all the scored days pooled.
    """
    moment = "kurtosis" if moment == "excess_kurtosis" else moment
    moment = choose("moment", moment, ["mean", "variance", "skewness", "kurtosis"])
    column = "excess_kurtosis" if moment == "kurtosis" else moment
    by = choose("by", by, ["outcome", "day", "month", "horizon"])
    model, horizon = view.choose(model, horizon)
    if by == "horizon":
        kind = scored_kind(view, [model], horizon=None, kind=kind)
        return _by_horizon(view, column, model, kind)
    if by == "outcome":
        kind = scored_kind(view, [model], horizon, kind)
        return _against_outcome(view, moment=column, model=model, horizon=horizon, kind=kind)
    if by == "month" or kind is not None:
        scored_kind(view, [model], horizon, kind)  # which refuses where there is nothing to draw
    return _through_time(
        view, moment=column, model=model, horizon=horizon, kind=kind, monthly=by == "month"
    )


def _against_outcome(view: View, moment: str, model: str, horizon: int, kind: str) -> Chart:
    unit = UNITS[moment]
    outcome = f"label_{moment}" if moment in ("mean", "variance") else f"realized_{moment}"
    rows = view.tables.rows("moments", [outcome, moment], model=model, horizon=horizon, kind=kind)
    realised, forecast = rows.to_pandas().dropna().to_numpy(float).T * unit.factor
    label = counted(len(realised), "day")
    if len(realised) > 2 and np.ptp(realised) and np.ptp(forecast):
        label += f", R = {np.corrcoef(realised, forecast)[0, 1]:.2f}"
    width, opacity = (3, 0.35) if len(realised) > _MANY_DAYS else (4.5, 0.7)
    ends = [np.min([realised, forecast]), np.max([realised, forecast])] if len(realised) else []
    return Chart(
        heading=unit.label.capitalize(),
        title=f"{_name(moment)} in the {KIND_NAMES[kind]}: {model}, {ahead(horizon)}",
        subject=subject(view, horizon),
        x=Axis(f"realised {unit.label}"),
        y=Axis(f"forecast {unit.label}"),
        series=[
            Series("dots", realised, forecast, label, width=width, opacity=opacity),
            Series("dashes", ends, ends, "perfect", colour="ink", width=0.8),
        ],
    )


def _through_time(
    view: View, moment: str, model: str, horizon: int, kind: str | None, monthly: bool
) -> Chart:
    unit = UNITS[moment]
    days = view.forecasts(horizon, model)
    lines = {"realised": days[f"realized_{moment}"], "forecast": days[moment]}
    # A day's realised variance lacks the market's own move, and so does the dispersion.
    lines["dispersion"] = days["dispersion"] ** 2
    values = np.column_stack(list(lines.values())) * unit.factor
    dates = days["target_date"].to_numpy()
    is_drawn = np.full(len(days), True) if kind is None else (days["kind"] == kind).to_numpy()
    if monthly:
        is_drawn = is_drawn & days["realized_mean"].notna().to_numpy()  # the same days for both
    drawn = pd.DataFrame(values[is_drawn], index=dates[is_drawn], columns=list(lines))
    drawn = _monthly_means(drawn) if monthly else with_gaps(drawn)
    series = [
        Series("line", drawn.index, drawn["realised"], "realised", colour="grey", width=1.1),
        Series("line", drawn.index, drawn["forecast"], "forecast", width=1.6),
    ]
    if moment == "variance" and not (view.is_smoothed or view.is_one_series):
        label = "forecast, less the market's move"
        series.append(Series("dashes", drawn.index, drawn["dispersion"], label, width=1))
    return Chart(
        heading=unit.label.capitalize(),
        title=f"{_name(moment)} by {'month' if monthly else 'day'}: {model}, {ahead(horizon)}",
        subject=subject(view, horizon),
        x=DATES,
        y=Axis(unit.label),
        series=series,
    )


def _by_horizon(view: View, moment: str, model: str, kind: str) -> Chart:
    unit = UNITS[moment]
    horizons, forecast, realised = [], [], []
    for horizon in view.tables.horizons:
        if any(row["model"] == model for row in view.summary_rows(horizon, kind)):
            pooled_forecast, pooled_realised = view.pooled_moments(horizon, kind, model)
            horizons.append(horizon)
            forecast.append(pooled_forecast[moment] * unit.factor)
            realised.append(pooled_realised[moment] * unit.factor)
    return Chart(
        heading=unit.label.capitalize(),
        title=f"{_name(moment)} by horizon, pooled over the {KIND_NAMES[kind]}: {model}",
        subject=subject(view, None),
        x=horizon_axis(horizons),
        y=Axis(unit.label, rule=0),
        series=[
            Series("line", horizons, realised, "realised", colour="grey", width=1.1, marked=True),
            Series("line", horizons, forecast, "forecast", width=1.6, marked=True),
        ],
    )


def _monthly_means(days: pd.DataFrame) -> pd.DataFrame:
    """Dated at the middle of each month. A month with no days leaves a gap."""
    months = days.index.to_numpy("datetime64[M]")
    every_month = np.arange(months.min(), months.max() + 1)
    means = days.groupby((months - months.min()).astype(int)).mean()
    middles = every_month.astype("datetime64[s]") + np.timedelta64(14, "D")
    return means.reindex(range(len(every_month))).set_axis(middles)


def _name(moment: str) -> str:
    return moment.replace("_", " ").capitalize()
