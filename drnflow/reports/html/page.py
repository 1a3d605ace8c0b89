"""report.html: a run's results as one self-contained page."""

from drnflow.errors import InputError
from drnflow.reports.html.sections import render
from drnflow.reports.record import Records
from drnflow.store.folder import REPORT, RunFolder
from drnflow.store.schemas import CUMULATIVE_TABLES, RECORDS, TABLES


def write_page(run: Records) -> None:
    """Replace the folder's report. The caller holds the folder's lock."""
    folder = RunFolder(run.path)
    derived = [name for name in CUMULATIVE_TABLES if name not in RECORDS]
    needed = [*TABLES, *(derived if folder.parts("stock_forecasts") else ())]
    for table in needed if folder.parts("forecasts") else ():
        if not folder.parts(table):
            raise InputError(
                f"{run.path} lacks its {table} table. Run `drnflow backtest` or `drnflow forecast` "
                "on the folder, which rebuilds it."
            )
    folder.write_bytes(REPORT, render("report.html", run).encode())
