"""Charts of the forecasts themselves, beside what happened."""

import json

import numpy as np
import pandas as pd

from drnflow.catalogue import HISTORICAL
from drnflow.data.markets import LONGEST_GAP
from drnflow.distributions.forecast import Forecast
from drnflow.reports.charts.chart import PALETTE, Axis, Chart, Series
from drnflow.reports.view import FEWEST_TO_RANK, View
from drnflow.reports.wording import ahead, counted, day
from drnflow.store.schemas import BANDS

FAN_SPAN = pd.Timedelta(days=182)
DATES = Axis(unit="date")
_FAN = ["q05", "q25", "q75", "q95"]
_LONE_WIDTH = np.timedelta64(36, "h")  # on each side of a forecast with no neighbour


def fan(
    view: View,
    model: str,
    horizon: int,
    start: pd.Timestamp | None = None,
    end: pd.Timestamp | None = None,
) -> Chart:
    """Without `end`, the longer horizons of a one-day forecast carry it on into the future."""
    forecasts = view.forecasts(horizon, model)
    newest, young = forecasts.index[-1], len(forecasts) <= FEWEST_TO_RANK
    rows = forecasts.set_index("target_date").loc[:end]
    first = rows.index[-1] - FAN_SPAN if start is None else start
    rows = rows.loc[first:]
    actual = view.past(horizon).loc[first : rows.index[-1]] if young else with_gaps(rows)
    bands = rows[_FAN]
    if end is None and not view.manifest.cumulative:
        onward = view.made_on(newest, model).loc[horizon + 1 :]
        bands = pd.concat([bands, onward.set_index("target_date")[_FAN]])
    bands = with_gaps(bands, until=rows.index[-1])

    series = []
    for band, opacity in ((90, 0.2), (50, 0.4)):
        low, high = (bands[name] for name in BANDS[band])
        series.append(
            Series("band", bands.index, low, f"forecast {band}%", opacity=opacity, top=high)
        )
    series += [
        Series("line", actual.index, actual["realized_q50"], "actual median", "ink", 1.2),
        Series("line", actual.index, actual["realized_q05"], "actual 5%, 95%", "orange", 0.9),
        Series("line", actual.index, actual["realized_q95"], "", "orange", 0.9),
    ]
    if end is None:
        ends = [bands["q05"].min(), bands["q95"].max()]
        series.append(Series("dashes", pd.Index([newest] * 2), ends, "newest origin", "grey", 1))
    subject, returns = f"{model}, {ahead(horizon)}", Axis(view.return_name, "percent")
    return Chart("Forecast and outcome", subject, view.subject(horizon), DATES, returns, series)


def with_gaps(rows: pd.DataFrame, until: pd.Timestamp | None = None) -> pd.DataFrame:
    """Rows by date, with NaN where the record has a hole, and with a lone day given a width."""
    rows, dates = rows.select_dtypes("number"), rows.index.to_numpy()
    holes = np.diff(dates) > np.timedelta64(LONGEST_GAP + 4, "D")
    cuts = np.flatnonzero(holes & (dates[1:] <= np.datetime64(until or dates[-1]))) + 1
    days, values = [], []
    for own, piece in zip(np.split(dates, cuts), np.split(rows.to_numpy(), cuts), strict=True):
        if len(own) == 1:
            own, piece = own + _LONE_WIDTH * np.array([-1, 1]), piece.repeat(2, axis=0)
        days += [own, own[-1:]]
        values += [piece, piece[-1:] * np.nan]
    return pd.DataFrame(np.vstack(values[:-1]), np.concatenate(days[:-1]), rows.columns)


def one_forecast(view: View, forecast: Forecast) -> Chart:
    """A forecast's density, over that of the returns that came."""
    horizon, edges = forecast.horizon, view.readable(forecast.grid.edges)
    lowest, low, high, highest = view.readable(forecast.quantile([0.002, 0.05, 0.95, 0.998]))
    outcomes, series = view.run.outcomes(horizon, origins=[forecast.origin_date]), []
    tickers, values = outcomes["ticker"].tolist(), view.readable(outcomes["return"].to_numpy())
    if len(values):
        step = (high - low) / np.sqrt(len(values))
        density, bars = np.histogram(values, 1 + min(200, int(np.ptp(values) / step)), density=True)
        x, label = bars.repeat(2)[1:-1], f"actual, {counted(len(values), 'stock')}"
        series += [
            Series("band", x, np.zeros(len(x)), label, "grey", opacity=0.35, top=density.repeat(2)),
            Series("dots", values, np.zeros(len(values)), "", "ink", 3, 0.5),
        ]
        for at, colour in ((values.argmin(), "orange"), (values.argmax(), "green")):
            label = f"{tickers[at]} {values[at]:+.2%}"
            series.append(Series("dots", [values[at]], [0], label, colour, 6))
        lowest, highest = min(lowest, values.min()), max(highest, values.max())
    inside = (edges[1:] > lowest) & (edges[:-1] < highest)
    x = np.column_stack([edges[:-1], edges[1:]])[inside].ravel()
    density = (forecast.pmf / np.diff(edges))[inside]
    label = "forecast" if len(values) else "forecast (no outcome is known)"
    series.append(Series("line", x, density.repeat(2), label, width=1.8))
    title, subject = (
        f"Forecast for {day(forecast.target_date)}",
        f"{forecast.model}, {ahead(horizon)}",
    )
    returns, density_axis = Axis(view.return_name, "percent"), Axis("density", rule=0)
    return Chart(title, subject, view.subject(horizon), returns, density_axis, series)


def newest_scored(view: View, model: str, horizon: int) -> pd.Timestamp:
    """The newest origin whose outcome is known, or else the newest."""
    scores = view.scores(horizon, model)
    return (scores if len(scores) else view.forecasts(horizon, model)).index[-1]


def dispersion(view: View, model: str, horizon: int) -> Chart:
    """Over the last two years, with its band where the model gives one."""
    rows = view.forecasts(horizon, model).set_index("target_date")
    rows = with_gaps(rows.loc[rows.index[-1] - 4 * FAN_SPAN :])
    forecast = Series("line", rows.index, rows["dispersion"], "forecast")
    if rows["dispersion_q05"].notna().any():
        low, high = rows["dispersion_q05"], rows["dispersion_q95"]
        forecast = Series("band", rows.index, low, "forecast 90%", opacity=0.35, top=high)
    actual = Series("line", rows.index, rows["realized_dispersion"], "actual", "ink", 0.7)
    subject, spread = f"{model}, {ahead(horizon)}", Axis("standard deviation", "percent")
    return Chart("Dispersion", subject, view.subject(horizon), DATES, spread, [forecast, actual])


def value_at_risk(
    view: View,
    model: str,
    horizon: int,
    portfolio: str,
    start: pd.Timestamp | None = None,
    end: pd.Timestamp | None = None,
) -> Chart:
    """A portfolio's returns, against the limits that were forecast for them."""
    own, historical = (
        rows[rows["portfolio"] == portfolio].set_index("target_date").loc[start:end]
        for rows in (view.portfolios(horizon, model), view.portfolios(horizon, HISTORICAL))
    )
    breaches, limits = own[own["broke_01"]], with_gaps(own)
    series = [Series("dots", own.index, own["realized"], "actual", "grey", 2.2, 0.6)]
    if len(historical):
        historical = with_gaps(historical)
        series.append(
            Series("line", historical.index, historical["q01"], "historical 1%", "gold", 1)
        )
    series += [
        Series("line", limits.index, limits["q05"], "5% value at risk", "sky", 0.9),
        Series("line", limits.index, limits["q01"], "1% value at risk", "blue", 1.1),
        Series("dots", breaches.index, breaches["realized"], "breach of 1%", "red", 4),
    ]
    subject, returns = f"{model}, {ahead(horizon)}", Axis("simple return", "percent")
    title = f"Value at risk of {portfolio}"
    return Chart(title, subject, view.subject(horizon), DATES, returns, series)


def weights_by_window(view: View, model: str, horizon: int) -> pd.DataFrame:
    """A row for each fit that recorded weights, by its first test day, and a column an input."""
    fits = view.run.windows
    fits = fits[(fits["model"] == model) & (fits["horizon"] == horizon)].sort_values("window")
    found = [json.loads(details).get("weights", {}) for details in fits["details"]]
    return pd.DataFrame(found, index=fits["test_start"]).dropna(how="all")


def weights(view: View, model: str, horizon: int) -> Chart:
    table = weights_by_window(view, model, horizon)
    markets = sorted(table, key=lambda name: name != view.target)
    series = [
        Series("line", table.index, table[name], str(name), PALETTE[at % len(PALETTE)], marked=True)
        for at, name in enumerate(markets)
    ]
    # The target's own weight runs to thousands, and the others sit near zero on either side.
    powers = 10.0 ** np.arange(8)
    values = table.to_numpy()
    ticks = [*-powers[powers <= -np.nanmin(values)], 0, *powers[powers <= np.nanmax(values)]]
    y = Axis("weight (log scale beyond ±1)", ticks=sorted(ticks), logarithmic=True, rule=0)
    subject, x = f"{model}, {ahead(horizon)}", Axis("first day in use", "date")
    return Chart("Weights by window", subject, view.subject(horizon), x, y, series)
