"""Charts of the forecasts themselves, beside what happened. `start` and `end` are target dates."""

import math

import numpy as np
import pandas as pd

from drnflow.catalogue import EQUAL, HISTORICAL
from drnflow.distributions import Floats, Grid, kde_pmfs
from drnflow.distributions.forecast import Forecast
from drnflow.errors import InputError
from drnflow.questions.choices import Day, between
from drnflow.reports.charts.chart import (
    DATES,
    PALETTE,
    PAPER_NETWORK,
    Axis,
    Chart,
    Series,
    model_colour,
    return_axis,
    subject,
    with_gaps,
)
from drnflow.reports.view import FEWEST_TO_RANK, View
from drnflow.reports.wording import ahead, counted, day, market_title
from drnflow.settings import Settings
from drnflow.store.schemas import BANDS

_HALF_A_YEAR = pd.Timedelta(days=182)
_FAN = ["q05", "q25", "q75", "q95"]
_CURVE_POINTS = 160
_MOST_BARS = 200


def newest_density(view: View, horizon: int) -> Chart:
    """The newest forecast's density, beside the forecast before it and today's returns.

    Today's are the returns up to the origin, as the kernel estimate that the models are given.
    """
    origins = view.forecasts(horizon).index
    newest = view.distribution(horizon, origins[-1])
    observed = view.observed(horizon, origins[-1]).reindex([origins[-1]])
    today = observed.iloc[0].dropna().to_numpy()
    has_today = len(today) > 1
    span = horizon if view.manifest.cumulative else 1
    bandwidth = _daily_bandwidth(view) * math.sqrt(span)

    reach = list(newest.quantile([0.003, 0.997]))
    if has_today:
        reach += list(np.quantile(today, [0.02, 0.98]) + 2 * bandwidth * np.array([-1, 1]))
    points = np.linspace(min(reach), max(reach), _CURVE_POINTS)
    x, zeros = view.readable(points), np.zeros(_CURVE_POINTS)
    low, high = newest.quantile([0.05, 0.95])
    in_band = np.linspace(low, high, _CURVE_POINTS)

    series = []
    if has_today:
        margin = 4 * bandwidth  # the end bins take the mass beyond the grid, so they lie outside
        grid = Grid(points[0] - margin, points[-1] + margin, _CURVE_POINTS)
        density = _density(view, grid, kde_pmfs([today], grid, bandwidth)[0], points)
        label = "today" if span == 1 else f"last {span} days"
        series.append(Series("band", x, zeros, label, colour="grey", opacity=0.3, top=density))
    heights = _forecast_density(view, newest, in_band)
    series.append(Series("band", view.readable(in_band), zeros, opacity=0.18, top=heights))
    if len(origins) > 1:
        density = _forecast_density(view, view.distribution(horizon, origins[-2]), points)
        series.append(Series("dashes", x, density, "previous", width=1))
    if (
        view.headline != PAPER_NETWORK
        and origins[-1] in view.forecasts(horizon, PAPER_NETWORK).index
    ):
        paper = view.distribution(horizon, origins[-1], PAPER_NETWORK)
        density, colour = _forecast_density(view, paper, points), model_colour(view, PAPER_NETWORK)
        series.append(Series("line", x, density, model=PAPER_NETWORK, colour=colour, width=0.9))
    series.append(Series("line", x, _forecast_density(view, newest, points), "forecast", width=2.2))
    return Chart(
        heading="Forecast density, its 90% band shaded",
        title=f"Forecast for {day(newest.target_date)}: {view.headline}, {ahead(horizon)}",
        subject=subject(view, horizon),
        x=Axis(unit="percent"),
        y=Axis("density", ticks=[], rule=0),
        series=series,
    )


def fan(
    view: View,
    *,
    model: str | None = None,
    horizon: int | None = None,
    start: Day | None = None,
    end: Day | None = None,
) -> Chart:
    """The forecast 50% and 90% bands against the realised returns, by default over six months.

    Without `end`, the newest one-day forecast's longer horizons carry the fan on into the future.
    """
    model, horizon = view.choose(model, horizon)
    forecasts = view.forecasts(horizon, model)
    newest = forecasts.index[-1]
    rows = between(forecasts, start, end).set_index("target_date")
    last = rows.index[-1]
    first = rows.index[0] if start else last - _HALF_A_YEAR
    rows = rows.loc[first:]
    is_young = len(forecasts) <= FEWEST_TO_RANK
    realised = view.observed_spread(horizon).loc[first:last] if is_young else with_gaps(rows)

    bands = rows[_FAN]
    if end is None and not view.manifest.cumulative:
        further = view.made_on(newest, model).loc[horizon + 1 :]
        bands = pd.concat([bands, further.set_index("target_date")[_FAN]])
    bands = with_gaps(bands, until=last)

    series = []
    for band, opacity in ((90, 0.2), (50, 0.4)):
        low, high = (bands[name] for name in BANDS[band])
        label = f"forecast {band}%"
        series.append(Series("band", bands.index, low, label, opacity=opacity, top=high))
    for column, label, colour, width in (
        ("realized_q50", "realised median", "ink", 1.1),
        ("realized_q05", "realised 5%, 95%", "orange", 0.8),
        ("realized_q95", "", "orange", 0.8),
    ):
        line = realised[column]
        series.append(Series("line", line.index, line, label, colour=colour, width=width))
    if end is None:
        ends = [bands["q05"].min(), bands["q95"].max()]
        series.append(Series("dashes", pd.Index([newest] * 2), ends, colour="grey", width=1))
    return Chart(
        heading="Bands and outcomes",
        title=f"Forecast and outcome: {model}, {ahead(horizon)}",
        subject=subject(view, horizon),
        x=DATES,
        y=return_axis(view),
        series=series,
    )


def one_forecast(
    view: View, *, origin: Day | None = None, model: str | None = None, horizon: int | None = None
) -> Chart:
    """One forecast's density, over the returns that came: by default the newest that has some."""
    model, horizon = view.choose(model, horizon)
    scored = view.scores(horizon, model).index
    if origin is None and len(scored):
        origin = scored[-1]
    forecast = view.distribution(horizon, origin, model)
    lowest, low, high, highest = view.readable(forecast.quantile([0.002, 0.05, 0.95, 0.998]))
    outcomes = view.outcomes(horizon, origins=[forecast.origin_date])
    returns = view.readable(outcomes.set_index("ticker")["return"])

    series, label = [], "forecast (no outcome is known)"
    if len(returns):
        series = _histogram(returns, bar_width=(high - low) / math.sqrt(len(returns)))
        lowest, highest = min(lowest, returns.min()), max(highest, returns.max())
        label = "forecast"
    edges = view.readable(forecast.grid.edges)
    is_shown = (edges[1:] > lowest) & (edges[:-1] < highest)
    steps = np.column_stack([edges[:-1], edges[1:]])[is_shown].ravel()
    density = (forecast.pmf / np.diff(edges))[is_shown]
    series.append(Series("line", steps, density.repeat(2), label, width=1.8))
    return Chart(
        heading=f"Forecast for {day(forecast.target_date)}",
        title=f"Forecast for {day(forecast.target_date)}: {model}, {ahead(horizon)}",
        subject=subject(view, horizon),
        x=return_axis(view),
        y=Axis("density", rule=0),
        series=series,
    )


def dispersion(view: View, *, model: str | None = None, horizon: int | None = None) -> Chart:
    """The standard deviation across stocks over two years, against its forecast or its band."""
    model, horizon = view.choose(model, horizon)
    rows = view.forecasts(horizon, model).set_index("target_date")
    rows = with_gaps(rows.loc[rows.index[-1] - 4 * _HALF_A_YEAR :])
    forecast = Series("line", rows.index, rows["dispersion"], "forecast")
    if rows["dispersion_q05"].notna().any():
        low, high = rows["dispersion_q05"], rows["dispersion_q95"]
        forecast = Series("band", rows.index, low, "forecast 90%", opacity=0.35, top=high)
    realised = rows["realized_dispersion"]
    return Chart(
        heading="Dispersion",
        title=f"Dispersion: {model}, {ahead(horizon)}",
        subject=subject(view, horizon),
        x=DATES,
        y=Axis("standard deviation", "percent"),
        series=[
            forecast,
            Series("line", rows.index, realised, "realised", colour="ink", width=0.7),
        ],
    )


def value_at_risk(
    view: View,
    *,
    portfolio: str = EQUAL,
    model: str | None = None,
    horizon: int | None = None,
    start: Day | None = None,
    end: Day | None = None,
) -> Chart:
    """A portfolio's value at risk against its returns, by a model whose portfolios are kept."""
    model, horizon = view.choose(model or view.stock_model, horizon)
    record = view.portfolios.get(portfolio)
    if record is None or record.days(horizon, model).empty:
        wanted = {"model": model, "horizon": horizon, "portfolio": portfolio}
        view.tables.select("portfolios", ["kind"], origins=None, values=wanted)  # names the choices
        raise InputError(f"The newest forecast has no portfolios to set {portfolio} against.")
    days = between(record.days(horizon, model), start, end).set_index("target_date")
    historical = record.days(horizon, HISTORICAL).set_index("target_date")
    historical = historical.loc[days.index[0] : days.index[-1]]
    limits, breaches = with_gaps(days), days.loc[days["breached_01"], "realized"]

    series = [
        Series(
            "dots", days.index, days["realized"], "realised", colour="grey", width=2.4, opacity=0.6
        )
    ]
    if len(historical):
        line = with_gaps(historical)["q01"]
        series.append(Series("line", line.index, line, "historical 1%", colour="gold", width=1))
    series += [
        Series("line", limits.index, limits["q05"], "5% value at risk", colour="sky", width=0.9),
        Series("line", limits.index, limits["q01"], "1% value at risk", width=1.4),
        Series("dots", breaches.index, breaches, "breach of 1%", colour="red", width=5),
    ]
    return Chart(
        heading="Returns and value at risk",
        title=f"Value at risk of {portfolio}: {model}, {ahead(horizon)}",
        subject=subject(view, horizon),
        x=DATES,
        y=Axis("simple return", "percent"),
        series=series,
    )


def weights(view: View, *, model: str = PAPER_NETWORK, horizon: int | None = None) -> Chart:
    """The weight on each market in each window, of a drn without hidden layers."""
    model, horizon = view.choose(model, horizon)
    table = view.fit_details(model, horizon, "weights")
    if table.empty:
        raise InputError(
            f"{model} has no weight for each market at horizon {horizon}. "
            "Only a drn without hidden layers has."
        )
    series = []
    for position, name in enumerate(sorted(table.columns, key=lambda name: name != view.target)):
        colour, label = PALETTE[position % len(PALETTE)], market_title(name)
        series.append(Series("line", table.index, table[name], label, colour=colour, marked=True))
    # The target's own weight runs to thousands, and the others sit near zero on either side.
    powers, values = 10.0 ** np.arange(8), table.to_numpy()
    negative, positive = -powers[powers <= -np.nanmin(values)], powers[powers <= np.nanmax(values)]
    ticks = sorted([*negative, 0, *positive])
    return Chart(
        heading="The paper's network: its weight on each market",
        title=f"Weights by window: {model}, {ahead(horizon)}",
        subject=subject(view, horizon),
        x=DATES,
        y=Axis("weight (log scale beyond ±1)", ticks=ticks, logarithmic=True, rule=0),
        series=series,
    )


def _daily_bandwidth(view: View) -> float:
    names = ("smoothing", "support", "bandwidth")
    return Settings(**{name: view.manifest.settings.get(name) for name in names}).kernel_bandwidth


def _density(view: View, grid: Grid, pmf: Floats, log_returns: Floats) -> Floats:
    """The density of the returns that people read, as a line through the bins' centres."""
    heights = pmf / np.diff(view.readable(grid.edges))
    # The end bins hold all the mass beyond the grid, which is no density.
    return np.interp(log_returns, grid.centres[1:-1], heights[1:-1], left=np.nan, right=np.nan)


def _forecast_density(view: View, forecast: Forecast, log_returns: Floats) -> Floats:
    return _density(view, forecast.grid, forecast.pmf, log_returns)


def _histogram(returns: pd.Series, bar_width: float) -> list[Series]:
    """Returns by ticker as bars, with a dot for each and the two extremes named."""
    bars = 1 + min(_MOST_BARS, int(np.ptp(returns) / bar_width))
    density, edges = np.histogram(returns, bars, density=True)
    x, label = edges.repeat(2)[1:-1], f"realised, {counted(len(returns), 'stock')}"
    series = [
        Series(
            "band", x, np.zeros(len(x)), label, colour="grey", opacity=0.35, top=density.repeat(2)
        ),
        Series("dots", returns, np.zeros(len(returns)), colour="ink", width=3, opacity=0.5),
    ]
    for position, colour in ((int(returns.argmin()), "orange"), (int(returns.argmax()), "green")):
        extreme = returns.iloc[position]
        label = f"{returns.index[position]} {extreme:+.2%}"
        series.append(Series("dots", [extreme], [0], label, colour=colour, width=6))
    return series
