"""A run folder, opened for reading and for showing in a notebook."""

from pathlib import Path

from drnflow.errors import InputError
from drnflow.reports.plots.methods import Plots
from drnflow.store.manifest import MANIFEST, read_manifest


class Run(Plots):
    """The results in one run folder: its tables, single forecasts and charts.

    `backtest`, `forecast` and `load_run` each return one. `path` is the folder, and `manifest`
    says what made it. Methods take a `model`, a `horizon` and a `target`, which default to the
    headline model, the nearest horizon and the first target. Each `plot_*` method draws on the
    matplotlib axes that it is given, or else on a new figure, and returns them.

    >>> run.headline_model in run.models
    True
    >>> run.forecast().horizon == run.horizons[0]
    True
    """

    def __repr__(self) -> str:
        held = f"models {', '.join(self.models)}" if self.models else "no forecasts"
        return f"<Run {self.path}: {', '.join(self.targets)}, {self.manifest.quantity}; {held}>"

    def _repr_html_(self) -> str:
        from drnflow.reports.html.sections import render

        return render("notebook.html", self)


def load_run(path: str | Path) -> Run:
    """Open the folder at `path`, which a backtest or daily run wrote. Nothing in it is changed.

    >>> drnflow.load_run(run.path).models == run.models
    True
    """
    folder = Path(path).expanduser()
    manifest = read_manifest(folder)
    if manifest is None:
        raise InputError(
            f"{folder} is not a run folder: it has no {MANIFEST}. Give the folder that a run "
            "was given with --out."
        )
    return Run(folder.absolute(), manifest)
