"""Writing that survives a kill, a full disk and a second writer."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from drnflow.errors import DrnflowError

LOCK_WAIT_SECONDS = 30.0


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a temporary path that becomes `path` once the block has written it whole.

    The caller holds the folder's lock, so a fixed name is safe, and the next write reuses what a
    kill left.
    """
    temporary = path.with_name(f".{path.name}.tmp")
    temporary.parent.mkdir(parents=True, exist_ok=True)
    try:
        yield temporary
        sync(temporary)
        temporary.replace(path)
    finally:
        temporary.unlink(missing_ok=True)


def sync(path: Path) -> None:
    """Wait until the file is on the disk, so that a power cut cannot empty it."""
    with path.open("r+b") as file:
        os.fsync(file.fileno())


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Be the only writer of `folder`. The system frees the lock if the process is killed."""
    folder.mkdir(parents=True, exist_ok=True)
    lock = FileLock(folder / ".lock")
    try:
        lock.acquire(timeout=LOCK_WAIT_SECONDS)
    except Timeout:
        raise DrnflowError(
            f"Another drnflow run is writing to {folder}, and did not finish within "
            f"{LOCK_WAIT_SECONDS:.0f} s. Run this one again when it has."
        ) from None
    try:
        yield
    finally:
        lock.release()
