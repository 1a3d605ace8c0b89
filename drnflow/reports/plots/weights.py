"""The chart of what the network learned."""

from __future__ import annotations

import json
from typing import TYPE_CHECKING

import pandas as pd

from drnflow.errors import InputError
from drnflow.reports.plots import canvas
from drnflow.reports.results import Results
from drnflow.reports.wording import ahead

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def weights_by_window(results: Results, model: str, horizon: int) -> pd.DataFrame:
    """A row for each fit that recorded weights, by its first test day, and a column an input."""
    fits = results.windows
    fits = fits[(fits["model"] == model) & (fits["horizon"] == horizon)].sort_values("window")
    weights = [json.loads(details).get("weights", {}) for details in fits["details"]]
    return pd.DataFrame(weights, index=fits["test_start"]).dropna(how="all")


def plot_weights(
    results: Results,
    ax: Axes | None = None,
    *,
    model: str = "drn",
    horizon: int | None = None,
    target: str | None = None,
) -> Axes:
    """The DRN's weight on each market, in each window. Zero ignores that market."""
    results = results.for_target(target)
    model, horizon = results.pick_model(model), results.pick_horizon(horizon)
    weights = weights_by_window(results, model, horizon)
    if weights.empty:
        raise InputError(
            f"{model} has no weight for each market at horizon {horizon}. "
            "Only a drn without hidden layers has."
        )
    ax = canvas.start_chart(results, ax, "Weights by window", f"{model}, {ahead(horizon)}")
    ax.axhline(0, color=canvas.INK, linewidth=0.8)
    for position, market in enumerate(sorted(weights, key=lambda name: name != results.target)):
        ax.plot(weights[market], label=market, **canvas.series_style(position))
    # The target's own weight runs to thousands, and the others sit near zero on either side.
    ax.set_yscale("symlog", linthresh=1, linscale=0.7)
    ax.set_ylim(min(-1, 2 * weights.min().min()), max(1, 3 * weights.max().max()))
    ax.yaxis.set_major_formatter("{x:,g}")
    ax.minorticks_off()
    ax.set(xlabel="first day in use", ylabel="weight (log scale beyond ±1)")
    margin = max((weights.index[-1] - weights.index[0]) / 20, pd.Timedelta(days=4))
    ax.set(xlim=(weights.index[0] - margin, weights.index[-1] + margin))
    canvas.in_dates(ax)
    canvas.add_legend(ax)
    return ax
