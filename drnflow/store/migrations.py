"""The steps from each older format of a run folder to the next.

The manifest, the index of fits and every Parquet part say their own format. Readers take each
through these steps in memory, and the first job that writes to the folder stores the results.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import pyarrow as pa

Json = dict[str, Any]

UNRECORDED = "unrecorded"  # the revision of what was made before revisions were kept


class Step(NamedTuple):
    """Each takes the folder's first target last. `column` fills one that a part lacks."""

    manifest: Callable[[Json], Json] = lambda manifest: manifest
    fit: Callable[[Json, str], Json] = lambda fit, target: fit
    column: Callable[[pa.Array, str, str], pa.Array] = lambda nulls, name, target: nulls


def _manifest_by_target(manifest: Json) -> Json:
    target, wait = manifest["settings"]["target"], manifest.pop("waiting", None)
    return manifest | {
        "windows": {target: manifest.get("windows", [])},
        "waits": [wait | {"target": target}] if wait else [],
    }


def _fit_by_target(fit: Json, target: str) -> Json:
    return fit | {"target": target, "revision": UNRECORDED}


def _column_by_target(nulls: pa.Array, name: str, target: str) -> pa.Array:
    added: Json = {"cumulative": False, "revision": UNRECORDED, "target": target}
    return pa.repeat(added[name], len(nulls)) if name in added else nulls


# The first step takes format 1 to format 2. Format 3 only adds columns, which may be null.
STEPS = (Step(_manifest_by_target, _fit_by_target, _column_by_target), Step())
FORMAT_VERSION = len(STEPS) + 1


def steps_from(version: int) -> tuple[Step, ...]:
    return STEPS[version - 1 :]
