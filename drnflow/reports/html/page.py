"""report.html: a run's results as one self-contained page."""

from drnflow.errors import InputError
from drnflow.reports.html.charts import draw_charts
from drnflow.reports.html.sections import day_tables, render
from drnflow.reports.plots.canvas import MOST_LINES
from drnflow.reports.run import Run
from drnflow.store.folder import REPORT, RunFolder
from drnflow.store.schemas import TABLES


def write_page(run: Run) -> None:
    """Replace the folder's report. The caller holds the folder's lock."""
    folder = RunFolder(run.path)
    for table in TABLES if folder.parts("forecasts") else ():
        if not folder.parts(table):
            raise InputError(
                f"{run.path} lacks its {table} table. Run `drnflow backtest` or `drnflow forecast` "
                "on the folder, which rebuilds it."
            )
    run = Run(run.path, run.manifest).for_target()  # the caller's is not left holding tables
    days = day_tables(run)
    charts = draw_charts(run, days)
    page = render("report.html", run, days=days, charts=charts, most_lines=MOST_LINES)
    folder.write_bytes(REPORT, page.encode())
