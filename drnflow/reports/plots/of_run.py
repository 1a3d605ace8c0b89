"""`Run`'s `plot_*` methods, which check their arguments and draw a chart with matplotlib."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from drnflow.catalogue import EQUAL
from drnflow.errors import InputError
from drnflow.reports.charts import accuracy, forecasts
from drnflow.reports.charts.chart import compared_models
from drnflow.reports.choices import Day, choose
from drnflow.reports.plots.canvas import draw, draw_bars
from drnflow.reports.plots.density import draw_density
from drnflow.reports.verdict import strongest_baseline
from drnflow.reports.view import View
from drnflow.reports.wording import ahead
from drnflow.store.schemas import QUANTILES

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from drnflow.reports.run import Run


def plot_fan(
    run: Run,
    ax: Axes | None = None,
    *,
    model: str | None = None,
    horizon: int | None = None,
    start: Day | None = None,
    end: Day | None = None,
    target: str | None = None,
) -> Axes:
    """The forecast 50% and 90% bands through time, against the stocks' actual returns.

    `start` and `end` are target dates, and by default span the last six months. Without `end`,
    the newest one-day forecast's longer horizons carry the fan on into the future.

    >>> run.plot_fan().get_ylabel()
    'simple return'
    """
    own, model, horizon = run.pick(target, model, horizon)
    dates = own.listed(model, horizon, start, end)["target_date"]
    first, last = dates.min() if start else None, dates.max() if end else None
    return draw(forecasts.fan(own.view, model, horizon, first, last), ax)


def plot_forecast(
    run: Run,
    ax: Axes | None = None,
    *,
    origin: Day | None = None,
    model: str | None = None,
    horizon: int | None = None,
    target: str | None = None,
) -> Axes:
    """One forecast's density, over the returns that came.

    `origin` is the day that it was made, by default the newest whose outcome is known.

    >>> run.plot_forecast(model="trailing").get_ylabel()
    'density'
    """
    own, model, horizon = run.pick(target, model, horizon)
    origin = origin or forecasts.newest_scored(own.view, model, horizon)
    forecast = own.forecast(origin, model=model, horizon=horizon)
    return draw(forecasts.one_forecast(own.view, forecast), ax)


def plot_density(
    run: Run,
    ax: Axes | None = None,
    *,
    model: str | None = None,
    horizon: int | None = None,
    start: Day | None = None,
    end: Day | None = None,
    target: str | None = None,
) -> Axes:
    """A heat map of the forecast density through time, with the stocks' actual median.

    `start` and `end` are target dates, and by default span every forecast.

    >>> len(run.plot_density().images)
    1
    """
    own, model, horizon = run.pick(target, model, horizon)
    pmfs = own.pmfs(model=model, horizon=horizon, start=start, end=end)
    return draw_density(own.view, pmfs, model, horizon, ax)


def plot_risk(
    run: Run,
    ax: Axes | None = None,
    *,
    portfolio: str = EQUAL,
    model: str | None = None,
    horizon: int | None = None,
    start: Day | None = None,
    end: Day | None = None,
    target: str | None = None,
) -> Axes:
    """A portfolio's value at risk against its returns, in a cumulative run.

    `portfolio` is "equal" or one of your own, and `model` one whose portfolios the run keeps.
    `start` and `end` are target dates, and by default span every forecast.

    >>> print(run.plot_risk(horizon=5).get_title("left"))
    Value at risk of equal: ensemble, 5 days ahead
    sim_london, simulated returns over the whole 5 days
    """
    own, model, horizon = run.pick(
        target, model or run.for_target(target).view.stock_model, horizon
    )
    dates = own.listed(model, horizon, start, end)["target_date"]
    labels = {"model": model, "horizon": horizon, "portfolio": portfolio}
    own.select("portfolios", ["kind"], None, **labels)  # which refuses what the run has not kept
    chart = forecasts.value_at_risk(own.view, model, horizon, portfolio, dates.min(), dates.max())
    return draw(chart, ax)


def plot_dispersion(
    run: Run,
    ax: Axes | None = None,
    *,
    model: str | None = None,
    horizon: int | None = None,
    target: str | None = None,
) -> Axes:
    """The forecast and actual standard deviation across stocks, over the last two years.

    A model that gives a band for it is drawn as that band.

    >>> run.plot_dispersion().get_ylabel()
    'standard deviation'
    """
    own, model, horizon = run.pick(target, model, horizon)
    return draw(forecasts.dispersion(own.view, model, horizon), ax)


def plot_coverage(
    run: Run,
    ax: Axes | None = None,
    *,
    model: str | None = None,
    horizon: int | None = None,
    kind: str | None = None,
    target: str | None = None,
) -> Axes:
    """The share of returns that the 90% band held in each month, with the worst month named.

    `kind` is "backtest", "live" or "caught_up", by default that with the most scored days.

    >>> run.plot_coverage().get_ylabel()
    'share of returns in the 90% band'
    """
    own, model, horizon = run.pick(target, model, horizon)
    kind = _scored_kind(own.view, [model], horizon, kind)
    if own.view.months(horizon, kind, model).empty:
        raise InputError(f"No month has five scored days by {model} yet. Try plot_calibration.")
    return draw(accuracy.coverage(own.view, model, horizon, kind), ax)


def plot_moments(
    run: Run,
    ax: Axes | None = None,
    *,
    moment: str = "mean",
    model: str | None = None,
    horizon: int | None = None,
    kind: str | None = None,
    target: str | None = None,
) -> Axes:
    """Each day's predicted against realised `moment`, "mean" or "variance".

    This is the paper's figure 7. As there, the realised value is that of the day's kernel
    estimate, with the bandwidth in it. `kind` defaults to that with the most scored days.

    >>> run.plot_moments(moment="variance").get_xlabel()
    'realised variance (%²)'
    """
    moment = choose("moment", moment, list(accuracy.MOMENT_UNITS))
    own, model, horizon = run.pick(target, model, horizon)
    kind, columns = _scored_kind(own.view, [model], horizon, kind), [f"label_{moment}", moment]
    rows = own.select("moments", columns, model=model, horizon=horizon, kind=kind)
    return draw(accuracy.moments(own.view, rows[columns], moment, model, horizon, kind), ax)


def plot_error_by_horizon(
    run: Run,
    ax: Axes | None = None,
    *,
    error: str = "mean",
    models: Sequence[str] | None = None,
    kind: str | None = None,
    target: str | None = None,
) -> Axes:
    """The average error at each horizon: the paper's figure 8. A single horizon gives bars.

    `error` is "mean", "variance", "dispersion", "breadth", "cramer" or, in a cumulative run,
    "pinball". `models` defaults to at most eight, and `kind` to that with the most scored days.

    >>> run.plot_error_by_horizon(error="cramer").get_title("left")[:5]
    'Error'
    """
    own = run.for_target(target)
    names = _compared(own, models)
    errors = [name for name in accuracy.ERRORS if name != "pinball" or run.manifest.cumulative]
    error, kind = choose("error", error, errors), _scored_kind(own.view, names, None, kind)
    chart = accuracy.error_by_horizon(own.view, names, kind, error)
    _require_series(len(chart.series), names)
    if len(horizons := np.asarray(chart.series[0].x)) > 1:
        return draw(chart, ax)
    title = f"Error in the {chart.subject}"
    return draw_bars(replace(chart, title=title, subject=ahead(horizons[0])), ax)


def plot_calibration(
    run: Run,
    ax: Axes | None = None,
    *,
    models: Sequence[str] | None = None,
    horizon: int | None = None,
    kind: str | None = None,
    target: str | None = None,
) -> Axes:
    """The share of returns below each forecast quantile, less the share that should be.

    Zero is perfect. Below zero on the left and above on the right, forecasts are too wide.
    `models` defaults to at most eight, and `kind` to that with the most scored days.

    >>> run.plot_calibration(models=["trailing"]).get_xlabel()
    'forecast quantile'
    """
    own = run.for_target(target)
    names, horizon = _compared(own, models), choose("horizon", horizon, own.horizons)
    kind = _scored_kind(own.view, names, horizon, kind)
    scored = [row["model"] for row in own.view.scored(horizon, kind) if row["model"] in names]
    columns = ["model", "target_date", *QUANTILES]
    rows = own.rows("moments", columns, horizon=horizon, kind=kind, model=scored).to_pandas()
    return draw(accuracy.calibration(own.view, rows, own.outcomes(horizon), horizon, kind), ax)


def plot_cumulative_skill(
    run: Run,
    ax: Axes | None = None,
    *,
    models: Sequence[str] | None = None,
    baseline: str | None = None,
    horizon: int | None = None,
    kind: str | None = None,
    score: str = "cramer",
    target: str | None = None,
) -> Axes:
    """The error saved so far, as a share of the baseline's total.

    A line rises while its model is the better, and ends at the summary's skill. `baseline` is any
    model, by default the verdict's strongest baseline. `score` is "cramer" or, in a cumulative
    run, "pinball". `models` defaults to at most eight, and `kind` to that with the most days.

    >>> run.plot_cumulative_skill(models=["trailing"], baseline="persistence").get_ylabel()
    "share of baseline's error saved"
    """
    own = run.for_target(target)
    names, horizon = _compared(own, models), choose("horizon", horizon, own.horizons)
    score = choose("score", score, ["cramer", "pinball"] if run.manifest.cumulative else ["cramer"])
    kind = _scored_kind(own.view, names, horizon, kind)
    baseline = own.pick_model(baseline or strongest_baseline(own.view, horizon, kind, score))
    if models is None:
        names = accuracy.challengers(names, baseline)
    chart = accuracy.skill(own.view, names, baseline, horizon, kind, score)
    _require_series(len(chart.series), [*names, baseline])
    return draw(chart, ax)


def plot_weights(
    run: Run,
    ax: Axes | None = None,
    *,
    model: str = "drn",
    horizon: int | None = None,
    target: str | None = None,
) -> Axes:
    """The weight on each market in each window, of a drn without hidden layers. Zero ignores it.

    >>> run.plot_weights().get_xlabel()[:16]
    'first day in use'
    """
    own, model, horizon = run.pick(target, model, horizon)
    if forecasts.weights_by_window(own.view, model, horizon).empty:
        raise InputError(
            f"{model} has no weight for each market at horizon {horizon}. "
            "Only a drn without hidden layers has."
        )
    return draw(forecasts.weights(own.view, model, horizon), ax)


def _compared(run: Run, models: Sequence[str] | None) -> list[str]:
    run.pick_model(None)  # which refuses a folder with no forecasts
    if models is None:
        return compared_models(run.view)
    names = [models] if isinstance(models, str) else list(models)
    if not names:
        raise InputError(f"models is empty. Choose from {', '.join(run.models)}.")
    return [run.pick_model(name) for name in names]


def _scored_kind(view: View, models: list[str], horizon: int | None, kind: str | None) -> str:
    """By default, the kind with the most scored days."""
    rows = [r for r in view.summary if r["model"] in models and horizon in (None, r["horizon"])]
    if not rows:
        raise InputError(
            f"No forecast by {', '.join(models)}{f' {ahead(horizon)}' if horizon else ''} has an "
            "outcome yet, so there is nothing to draw. plot_fan and plot_forecast need none."
        )
    rows.sort(key=lambda row: -row["n_days"])
    return choose("scored kind", kind, list(dict.fromkeys(row["kind"] for row in rows)))


def _require_series(count: int, models: Sequence[str]) -> None:
    if not count:
        raise InputError(
            f"{', '.join(models)} have no such score on the same days, so there is nothing to "
            "draw. Only models that forecast each stock have a pinball loss."
        )
