"""Charts of the forecast distributions themselves."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from drnflow.reports.plots import canvas
from drnflow.reports.results import Results
from drnflow.reports.tables import Day, as_day
from drnflow.reports.wording import ahead, counted
from drnflow.store.schemas import BANDS

if TYPE_CHECKING:
    from matplotlib.axes import Axes

FAN_SPAN = pd.Timedelta(days=182)
_HALF_A_DAY = pd.Timedelta(hours=12)


def plot_fan(
    results: Results,
    ax: Axes | None = None,
    *,
    model: str | None = None,
    horizon: int | None = None,
    start: Day | None = None,
    end: Day | None = None,
    target: str | None = None,
) -> Axes:
    """Forecast bands against the stocks' actual returns, by default over the last six months.

    Without `end`, the newest forecast's longer horizons carry the fan on into the future.
    """
    results = results.for_target(target)
    model, horizon = results.pick_model(model), results.pick_horizon(horizon)
    last = results.listed(model, horizon, start, end)["target_date"].max()
    first = last - FAN_SPAN if start is None else as_day("start", start)
    listed = results.listed(model, horizon, first, last)
    columns = ["horizon", "target_date", "q05", "q25", "q50", "q75", "q95"]
    rows = results.select("moments", columns, listed["origin_date"].tolist(), model=model)
    newest = listed["origin_date"].max()
    onward = (rows["origin_date"] == newest) & (rows["horizon"] > horizon) & (end is None)
    rows = rows[(rows["horizon"] == horizon) | onward].set_index("target_date").sort_index()
    if len(rows) == 1:  # a band needs a width
        rows = pd.concat([rows.shift(freq=-_HALF_A_DAY), rows.shift(freq=_HALF_A_DAY)])

    ax = canvas.start_chart(results, ax, "Forecast and outcome", f"{model}, {ahead(horizon)}")
    for band, opacity in ((90, 0.18), (50, 0.4)):
        low, high = BANDS[band]
        style: dict[str, Any] = {"color": canvas.BLUE, "alpha": opacity, "linewidth": 0}
        ax.fill_between(rows.index, rows[low], rows[high], label=f"forecast {band}%", **style)
    outcomes = results.outcomes(horizon)
    returns = outcomes[outcomes["date"].between(first, rows.index[-1])]
    by_day = returns.groupby("date")["return"]
    ax.plot(by_day.median(), color=canvas.INK, linewidth=1.2, label="actual median")
    ax.plot(by_day.quantile(0.05), color=canvas.ORANGE, linewidth=0.9, label="actual 5%, 95%")
    ax.plot(by_day.quantile(0.95), color=canvas.ORANGE, linewidth=0.9)
    if onward.any():
        ax.axvline(newest, color=canvas.GREY, linewidth=1, linestyle=":", label="newest origin")
    ax.margins(x=0)
    _label_returns_by_date(ax)
    canvas.add_legend(ax)
    return ax


def plot_forecast(
    results: Results,
    ax: Axes | None = None,
    *,
    origin: Day | None = None,
    model: str | None = None,
    horizon: int | None = None,
    target: str | None = None,
) -> Axes:
    """One forecast over the returns that came. By default the newest whose outcome is known."""
    results = results.for_target(target)
    model, horizon = results.pick_model(model), results.pick_horizon(horizon)
    if origin is None:
        listed = results.listed(model, horizon)
        known = listed[listed["target_date"].isin(results.outcomes(horizon)["date"].unique())]
        origin = (known if len(known) else listed)["origin_date"].max()
    forecast = results.forecast(origin, model=model, horizon=horizon)
    outcomes = results.outcomes(horizon)
    actual = outcomes[outcomes["date"] == forecast.target_date].sort_values("return")
    values = actual["return"].to_numpy()

    title = f"Forecast for {forecast.target_date:%Y-%m-%d}"
    ax = canvas.start_chart(results, ax, title, f"{model}, {ahead(horizon)}")
    shown = np.append(forecast.quantile([0.002, 0.998]), values)
    margin = np.ptp(shown) / 25
    ax.set_xlim(shown.min() - margin, shown.max() + margin)
    if len(values):
        step = np.ptp(forecast.quantile([0.05, 0.95])) / np.sqrt(len(values))
        density, edges = np.histogram(
            values, 1 + min(200, int(np.ptp(values) / step)), density=True
        )
        label = f"actual, {counted(len(values), 'stock')}"
        ax.stairs(density, edges, fill=True, color=canvas.GREY, alpha=0.35, label=label)
        ax.plot(values, np.zeros(len(values)), "|", color=canvas.INK, alpha=0.6, markersize=12)
        for position, marker in ((0, "<"), (-1, ">")):
            label = f"{actual['ticker'].iloc[position]} {values[position]:+.2%}"
            ax.plot(values[position], 0, marker, color=canvas.ORANGE, clip_on=False, label=label)
    label = "forecast" if len(values) else "forecast (no outcome is known)"
    heights = forecast.pmf / forecast.grid.width
    ax.stairs(heights, forecast.grid.edges, color=canvas.BLUE, linewidth=1.8, label=label)
    ax.set(xlabel="log return", ylabel="density", ylim=(0, None))
    canvas.in_percent(ax.xaxis)
    canvas.add_legend(ax)
    return ax


def plot_density(
    results: Results,
    ax: Axes | None = None,
    *,
    model: str | None = None,
    horizon: int | None = None,
    start: Day | None = None,
    end: Day | None = None,
    target: str | None = None,
) -> Axes:
    """A heat map of the forecast density through time, with the stocks' actual median."""
    from matplotlib.dates import date2num

    results = results.for_target(target)
    model, horizon = results.pick_model(model), results.pick_horizon(horizon)
    pmfs = results.pmfs(model=model, horizon=horizon, start=start, end=end)
    centres = pmfs.columns.to_numpy(float)
    width = np.ptp(centres) / (len(centres) - 1)
    # A forecast stays up over a weekend or a holiday, and a longer gap is left blank.
    daily = pmfs.groupby(level=0).last().asfreq("D").ffill(limit=4)
    first, last = daily.index[0], daily.index[-1]

    ax = canvas.start_chart(results, ax, "Forecast density", f"{model}, {ahead(horizon)}")
    ax.grid(False)
    days = date2num([first - _HALF_A_DAY, last + _HALF_A_DAY])
    image = ax.imshow(
        daily.to_numpy().T / width,
        cmap="Blues",
        vmin=0,
        interpolation="none",
        origin="lower",
        aspect="auto",
        extent=(days[0], days[1], centres[0] - width / 2, centres[-1] + width / 2),
    )
    outcomes = results.outcomes(horizon)
    returns = outcomes[outcomes["date"].between(first, last)]
    medians = returns.groupby("date")["return"].median()
    ax.plot(medians, ".", color="#ff8c1a", markersize=3, markeredgewidth=0, label="actual median")
    shares = pmfs.mean().cumsum()
    shown = np.append(centres[[(shares >= level).argmax() for level in (0.005, 0.995)]], medians)
    ax.set_ylim(shown.min() - width / 2, shown.max() + width / 2)
    bar = ax.figure.colorbar(image, ax=ax, pad=0.02, fraction=0.45 / canvas.inches_across(ax))
    bar.ax.locator_params(nbins=4)
    bar.ax.tick_params(labelsize=9)
    bar.set_label("density", fontsize=9)
    _label_returns_by_date(ax)
    canvas.add_legend(ax)
    return ax


def _label_returns_by_date(ax: Axes) -> None:
    ax.set_ylabel("log return")
    canvas.in_percent(ax.yaxis)
    canvas.in_dates(ax)
