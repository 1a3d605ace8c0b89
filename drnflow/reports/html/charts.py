"""Which charts the page shows, what it says under each, and their drawing as SVG."""

import base64
import io
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import matplotlib.style
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.transforms import Bbox

from drnflow.reports.plots.weights import weights_by_window
from drnflow.reports.run import Run

# In inches. A phone shows the narrow size near full scale, so that its lettering stays legible.
_NARROW, _WIDE = (3.2, 2.3), (7.8, 2.4)  # of the axes
_LEFT, _RIGHT = 0.62, 0.2  # the least margins, which keep the charts in line
_PADDING, _TITLE_LINE = 0.05, 0.17
_STYLE = {"svg.fonttype": "none", "svg.hashsalt": "drnflow", "savefig.dpi": 160}

_FEWEST_DAYS = 20  # a chart of fewer shows mostly chance

_Plot = Callable[[Axes], Axes]


class Chart(NamedTuple):
    title: str
    caption: str
    narrow: str  # an SVG file in base64
    wide: str | None


def draw_charts(run: Run, days: dict[str, Any]) -> list[Chart]:
    """`days` is what `day_tables` gives, and is empty while nothing is scored."""
    charts = []
    with matplotlib.style.context(["default", _STYLE]), warnings.catch_warnings():
        # The browser draws the text with its own fonts, so matplotlib's need not have every script.
        warnings.filterwarnings("ignore", "Glyph .* missing from font")
        for plot, caption, widens in _planned(run, days):
            title, narrow = _draw(plot, _NARROW)
            charts.append(Chart(title, caption, narrow, _draw(plot, _WIDE)[1] if widens else None))
    return charts


def _planned(run: Run, days: dict[str, Any]) -> Iterator[tuple[_Plot, str, bool]]:
    model = run.headline_model
    if model not in run.models:
        return
    horizon = days.get("horizon") or run.contents.query("model == @model")["horizon"].min()
    dates = run.listed(model, horizon)["target_date"]
    yield (
        partial(run.plot_fan, horizon=horizon),
        "The last six months, and what is still to come. Over time, nine returns in ten should "
        "fall in the pale band. The orange lines enclose nine in ten of each day's.",
        True,
    )
    if len(dates) >= _FEWEST_DAYS:
        start = dates.max() - pd.DateOffset(years=2)
        yield (
            partial(run.plot_density, horizon=horizon, start=start),
            "Up to the last two years. Darker is more likely.",
            True,
        )
    yield (
        partial(run.plot_forecast, horizon=horizon),
        "The newest forecast with a known outcome. Each tick is one stock."
        if days
        else "The newest forecast.",
        False,
    )
    scored = run.summary().query("model == @model and horizon == @horizon")
    scored = scored[scored["n_days"] >= _FEWEST_DAYS]
    for kind in scored["kind"]:
        yield (
            partial(run.plot_cumulative_skill, horizon=horizon, kind=kind),
            "A line rises while its model beats the stronger simple baseline. A steady climb is "
            "worth more than a few jumps. Models that nearly agree hide one another.",
            False,
        )
    if len(scored):
        yield from _accuracy_charts(run, horizon, days["kind"])
    if weights_by_window(run, "drn", horizon).size > 1:
        yield (
            partial(run.plot_weights, horizon=horizon),
            "How much the paper's network leans on each market. Near zero, it ignores that one.",
            False,
        )


def _accuracy_charts(run: Run, horizon: int, kind: str) -> Iterator[tuple[_Plot, str, bool]]:
    captions = {
        partial(run.plot_moments, horizon=horizon, moment="mean"): (
            "A point for each day; R is their correlation."
        ),
        partial(run.plot_moments, horizon=horizon, moment="variance"): (
            "As in the paper, the realised variance includes the kernel's own. Forecasts made "
            "without a kernel, such as carry's, do not."
        ),
        partial(run.plot_error_by_horizon, error="mean"): "The average miss. Lower is better.",
        partial(run.plot_error_by_horizon, error="cramer"): (
            "The error of the whole distribution, which the verdict goes by. Lower is better."
        ),
        partial(run.plot_calibration, horizon=horizon): (
            "Zero is perfect. Below zero on the left and above it on the right, the forecasts "
            "are too wide; the other way round, too narrow."
        ),
    }
    for plot, caption in captions.items():
        yield partial(plot, kind=kind), caption, False


def _draw(plot: _Plot, size: tuple[float, float]) -> tuple[str, str]:
    """The picture grows around the axes to hold their text. A layout engine would draw it twice."""
    figure = Figure(size)
    ax = plot(figure.add_axes((0, 0, 1, 1)))
    title, legend = ax.get_title("left"), ax.get_legend()
    parts = [ax.xaxis.get_tightbbox(), ax.yaxis.get_tightbbox(), legend and legend.get_tightbbox()]
    drawn = Bbox.union([part for part in parts if part]).transformed(
        figure.dpi_scale_trans.inverted()
    )
    top = size[1] + _PADDING + _TITLE_LINE * len(title.splitlines())
    frame = Bbox.union([drawn, Bbox.from_extents(-_LEFT, 0, size[0] + _RIGHT, top)]).padded(
        _PADDING
    )
    file, no_metadata = io.BytesIO(), dict.fromkeys(["Creator", "Date", "Format", "Type"])
    figure.savefig(file, format="svg", bbox_inches=frame, metadata=no_metadata)
    return title, base64.b64encode(file.getvalue()).decode()
