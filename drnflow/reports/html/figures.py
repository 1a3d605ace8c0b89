"""Which charts the page shows, and what it says under each."""

from collections.abc import Iterator
from typing import NamedTuple

from drnflow.reports.charts import accuracy, forecasts
from drnflow.reports.charts.chart import Chart, compared_models
from drnflow.reports.record import Record
from drnflow.reports.risk_listings import portfolio_names
from drnflow.reports.verdict import leading_score, stronger_baseline

MOST_PORTFOLIOS = 4
_FEWEST_DAYS = 20  # a chart of fewer shows mostly chance
_FEWEST_POINTS = 3


class Figure(NamedTuple):
    chart: Chart
    caption: str


def fan(record: Record, horizon: int) -> Figure:
    return Figure(
        forecasts.fan(record, record.headline, horizon),
        "Over time, nine returns in ten should fall in the outer band. The orange lines enclose "
        "nine in ten of the stocks on each day.",
    )


def value_at_risk(record: Record, horizon: int) -> Iterator[Figure]:
    days, model = record.portfolios(horizon), str(record.stock_model)
    caption = "About one dot in a hundred should be red."
    caption += " Periods overlap here, so breaches come in runs." * (horizon > 1)
    for name in portfolio_names(record, horizon)[:MOST_PORTFOLIOS]:
        if days.loc[days["portfolio"] == name, "realized"].count() >= _FEWEST_DAYS:
            yield Figure(forecasts.value_at_risk(record, model, horizon, name), caption)


def through_time(record: Record, horizon: int) -> Iterator[Figure]:
    model = record.headline
    for kind in record.kinds(horizon):
        rows = record.scored(horizon, kind)
        own = next((row for row in rows if row["model"] == model), None)
        if own is None or own["n_days"] < _FEWEST_DAYS:
            continue
        if len(record.months(horizon, kind)) >= _FEWEST_POINTS:
            yield Figure(
                accuracy.coverage(record, model, horizon, kind),
                "Below 90% the band was too narrow, and above it too wide.",
            )
        score = leading_score(own)
        if baseline := stronger_baseline(rows, score):
            names = accuracy.challengers(compared_models(record), baseline)
            yield Figure(
                accuracy.skill(record, names, baseline, horizon, kind, score),
                "A line rises while its model beats the best simple baseline. A steady climb is "
                "worth more than a few jumps. Models that nearly agree hide one another.",
            )


def closer_look(record: Record, horizon: int) -> Iterator[Figure]:
    model, days = record.headline, len(record.scores(horizon))
    origin = forecasts.newest_scored(record, model, horizon)
    yield Figure(
        forecasts.one_forecast(record, model, horizon, origin),
        "The newest forecast with a known outcome. Each dot is a stock."
        if days
        else "The newest forecast.",
    )
    if days >= _FEWEST_DAYS:
        yield Figure(
            forecasts.dispersion(record, model, horizon),
            "How far apart the stocks' returns were, over up to two years.",
        )


def across_horizons(record: Record) -> Iterator[Figure]:
    nearest = record.horizons[0]
    kind = record.longest_kind(nearest)
    rows = record.headline_rows(kind) if kind else []
    if kind and len(rows) >= _FEWEST_POINTS and rows[0]["n_days"] >= _FEWEST_DAYS:
        chart = accuracy.error_by_horizon(record, compared_models(record), kind, "cramer")
        yield Figure(chart, "The error of the forecast for all stocks together. Lower is better.")
    if len(forecasts.weights_by_window(record, "drn", nearest)) >= _FEWEST_POINTS:
        yield Figure(
            forecasts.weights(record, "drn", nearest),
            "How much the paper's network leans on each market. Near zero, it ignores that one.",
        )
