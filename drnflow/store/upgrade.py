"""Writing an older run folder back in the newest format. The caller holds the folder's lock."""

from drnflow.store.fits import FitStore
from drnflow.store.folder import RunFolder
from drnflow.store.migrations import FORMAT_VERSION
from drnflow.store.schemas import SCHEMAS


def upgrade_folder(folder: RunFolder) -> None:
    """The manifest goes last, so that the next run finishes what a kill cut short."""
    manifest = folder.manifest()
    if manifest is None or manifest.format_version == FORMAT_VERSION:
        return
    for table in SCHEMAS:
        for part in folder.parts(table):
            rows = folder.read(table, parts=[part])
            folder.write(table, part, rows, folder.stamp(table, part) or "")
    FitStore(folder, afresh=False).write_index()
    folder.write_manifest(manifest.model_copy(update={"format_version": FORMAT_VERSION}))
