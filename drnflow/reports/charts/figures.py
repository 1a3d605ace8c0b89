"""Which charts the page shows, and what it says under each."""

from collections.abc import Iterator
from dataclasses import replace

from drnflow.reports.charts import accuracy, forecasts
from drnflow.reports.charts.chart import Chart, compared_models
from drnflow.reports.verdict import leading_score, strongest_baseline
from drnflow.reports.view import View

_MOST_PORTFOLIOS = 4
_FEWEST_DAYS = 20  # a chart of fewer shows mostly chance
_FEWEST_POINTS = 3


def fan(view: View, horizon: int) -> Chart:
    caption = (
        "Over time, nine returns in ten should fall in the outer band. The orange lines enclose "
        "nine in ten of the stocks on each day."
    )
    return replace(forecasts.fan(view, view.headline, horizon), caption=caption, wide=True)


def value_at_risk(view: View, horizon: int) -> Iterator[Chart]:
    days, caption = view.portfolios(horizon), "About one dot in a hundred should be red."
    if horizon > 1:
        caption += " Periods overlap here, so breaches come in runs."
    if len(view.portfolio_names) > _MOST_PORTFOLIOS:
        caption += " In Python, plot_risk draws any other portfolio."
    for name in view.portfolio_names[:_MOST_PORTFOLIOS]:
        if days["realized"][days["portfolio"] == name].count() >= _FEWEST_DAYS:
            chart = forecasts.value_at_risk(view, str(view.stock_model), horizon, name)
            yield replace(chart, caption=caption, wide=True)


def through_time(view: View, horizon: int, kind: str) -> Iterator[Chart]:
    own = view.headline_rows(kind).get(horizon)
    if own is None or own["n_days"] < _FEWEST_DAYS:
        return
    if len(view.months(horizon, kind)) >= _FEWEST_POINTS:
        caption = "Below 90% the band was too narrow, and above it too wide."
        yield replace(accuracy.coverage(view, view.headline, horizon, kind), caption=caption)
    if baseline := strongest_baseline(view, horizon, kind, score := leading_score(own)):
        names = accuracy.challengers(compared_models(view), baseline)
        yield replace(
            accuracy.skill(view, names, baseline, horizon, kind, score),
            caption=f"A line rises while its model beats {baseline}, the strongest baseline. A "
            "steady climb is worth more than a few jumps. Models that agree hide one another.",
        )


def closer_look(view: View, horizon: int) -> Iterator[Chart]:
    model, days = view.headline, len(view.scores(horizon))
    origin = forecasts.newest_scored(view, model, horizon)
    chart = forecasts.one_forecast(view, view.run.forecast(origin, horizon=horizon))
    known = " with a known outcome. Each dot is a stock" if days else ""
    yield replace(chart, caption=f"The newest forecast{known}.")
    if days >= _FEWEST_DAYS:
        caption = "How far apart the stocks' log returns were, over up to two years."
        yield replace(forecasts.dispersion(view, model, horizon), caption=caption)


def across_horizons(view: View) -> Iterator[Chart]:
    nearest = view.horizons[0]
    row = view.longest(nearest)
    if row and len(view.horizons) >= _FEWEST_POINTS and row["n_days"] >= _FEWEST_DAYS:
        chart = accuracy.error_by_horizon(view, compared_models(view), row["kind"], "cramer")
        yield replace(chart, caption="The error for all stocks together. Lower is better.")
    if len(forecasts.weights_by_window(view, "drn", nearest)) >= _FEWEST_POINTS:
        caption = (
            "How much the paper's network leans on each market. Near zero, it ignores that one."
        )
        yield replace(forecasts.weights(view, "drn", nearest), caption=caption)
