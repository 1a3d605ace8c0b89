"""Changing many files of a folder as one step, which a kill or a full disk cannot cut in two.

A job writes under `.pending`, where an empty file stands for a removal. Renaming that folder to
`.committed` is the one step. Its files are then moved into place, by the next job if need be, and
until they are, readers find them there.
"""

import os
import shutil
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

from drnflow.files import replacing, sync

_PENDING, _COMMITTED = ".pending", ".committed"
_SYNCS_AT_ONCE = 8  # a disk takes them together


class StagedFiles:
    """A folder's files, by their relative names. Only the lock's holder may be `staging`."""

    def __init__(self, path: Path, staging: bool = False) -> None:
        self.path, self.staging = path, staging
        self._overlay = path / (_PENDING if staging else _COMMITTED)

    def find(self, name: str) -> Path | None:
        """Where the file is now, or None if there is none."""
        if (staged := self._overlay / name).is_file():
            return staged if staged.stat().st_size else None
        return path if (path := self.path / name).is_file() else None

    def names_in(self, folder: str) -> list[str]:
        names = {
            file.name for top in (self.path, self._overlay) for file in top.glob(f"{folder}/*")
        }
        return sorted(name for name in names if self.find(f"{folder}/{name}"))

    @contextmanager
    def writing(self, name: str) -> Iterator[Path]:
        if self.staging:
            (staged := self._overlay / name).parent.mkdir(parents=True, exist_ok=True)
            yield staged
        else:
            with replacing(self.path / name) as temporary:
                yield temporary

    def write_bytes(self, name: str, data: bytes) -> None:
        with self.writing(name) as temporary:
            temporary.write_bytes(data)

    def remove(self, name: str) -> None:
        if self.find(name):
            self.write_bytes(name, b"")

    def commit(self) -> None:
        if self._overlay.exists():
            with ThreadPoolExecutor(_SYNCS_AT_ONCE) as pool:
                list(pool.map(sync, filter(Path.is_file, self._overlay.rglob("*"))))
            self._overlay.replace(self.path / _COMMITTED)
        self.settle()

    def settle(self) -> None:
        """Finish a change that was committed, and forget one that was not."""
        committed = self.path / _COMMITTED
        for staged in sorted(filter(Path.is_file, committed.rglob("*"))):
            final = self.path / staged.relative_to(committed)
            if staged.stat().st_size:
                final.parent.mkdir(exist_ok=True)
                staged.replace(final)
            else:
                final.unlink(missing_ok=True)
        for folder in filter(os.path.exists, (committed, self.path / _PENDING)):
            shutil.rmtree(folder)
