"""A run folder, opened for reading and for showing in a notebook."""

from pathlib import Path

from drnflow.errors import InputError
from drnflow.reports.html.sections import render
from drnflow.reports.plots import accuracy, distributions, weights
from drnflow.reports.results import Results
from drnflow.store.manifest import MANIFEST, read_manifest


class Run(Results):
    """The results in one run folder: its tables, single forecasts and charts.

    Each `plot_*` method draws on the matplotlib axes that it is given, or else on a new figure,
    and returns them. `model` defaults to the headline model, and `horizon` to the nearest.
    """

    plot_fan = distributions.plot_fan
    plot_forecast = distributions.plot_forecast
    plot_density = distributions.plot_density
    plot_moments = accuracy.plot_moments
    plot_error_by_horizon = accuracy.plot_error_by_horizon
    plot_calibration = accuracy.plot_calibration
    plot_cumulative_skill = accuracy.plot_cumulative_skill
    plot_weights = weights.plot_weights

    def __repr__(self) -> str:
        held = f"models {', '.join(self.models)}" if self.models else "no forecasts"
        return f"<Run {self.path}: {', '.join(self.targets)}, {self.manifest.quantity}; {held}>"

    def _repr_html_(self) -> str:
        return "".join(render("notebook.html", self.for_target(name)) for name in self.targets)


def load_run(path: str | Path) -> Run:
    """Open the folder that a backtest or daily run wrote."""
    folder = Path(path).expanduser()
    manifest = read_manifest(folder)
    if manifest is None:
        raise InputError(
            f"{folder} is not a run folder: it has no {MANIFEST}. Give the folder that a run "
            "was given with --out."
        )
    return Run(folder.absolute(), manifest)
