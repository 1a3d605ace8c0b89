"""Writing an older run folder back in the newest format."""

from drnflow.store.fits import FitStore
from drnflow.store.folder import RunFolder
from drnflow.store.schemas import SCHEMAS


def upgrade_folder(folder: RunFolder) -> None:
    """So that a tool which reads a table's files together finds the same columns in each."""
    for table in SCHEMAS:
        for part in folder.parts(table):
            if folder.count(table, part) is not None:  # a damaged one is made again
                rows = folder.read(table, parts=[part])
                folder.write(table, part, rows, folder.stamp(table, part) or "")
    FitStore(folder, afresh=False).write_index()
