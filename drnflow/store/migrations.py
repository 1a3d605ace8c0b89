"""The steps from each older format of a run folder to the next.

The manifest, the index of fits and every Parquet part say their own format. Readers take each
through these steps in memory, so a folder opens at any point of a migration. `upgrade_folder`
writes the same results back, the manifest last.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import pyarrow as pa

Json = dict[str, Any]

UNRECORDED = "unrecorded"  # the revision of what was made before revisions were kept


class Step(NamedTuple):
    """`target` is the folder's first. A column that a step does not fill is null."""

    manifest: Callable[[Json], Json]
    fit: Callable[[Json, str], Json]
    table: Callable[[str, pa.Table, str], pa.Table]


def _manifest_by_target(manifest: Json) -> Json:
    target, wait = manifest["settings"]["target"], manifest.pop("waiting", None)
    return manifest | {
        "windows": {target: manifest.get("windows", [])},
        "waits": [wait | {"target": target}] if wait else [],
    }


def _fit_by_target(fit: Json, target: str) -> Json:
    return fit | {"target": target, "revision": UNRECORDED}


def _table_by_target(name: str, rows: pa.Table, target: str) -> pa.Table:
    added: Json = {"cumulative": False, "revision": UNRECORDED, "target": target}
    for column, value in added.items():
        if column not in rows.column_names:
            rows = rows.append_column(column, pa.repeat(value, len(rows)))
    return rows


# The first step takes format 1 to format 2, and so on.
STEPS = (Step(_manifest_by_target, _fit_by_target, _table_by_target),)
FORMAT_VERSION = len(STEPS) + 1


def steps_from(version: int) -> tuple[Step, ...]:
    return STEPS[version - 1 :]
