"""The files of a run folder. Each is replaced atomically; the caller holds the folder's lock."""

import hashlib
import re
from collections import defaultdict
from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from drnflow.errors import DrnflowError, InputError
from drnflow.files import replacing
from drnflow.store.manifest import MANIFEST, Manifest, read_manifest
from drnflow.store.schemas import KEY, SCHEMAS

REPORT = "report.html"
WHOLE = "all"  # the one part of a table that is not split by quarter
REVISIONS = "revisions"  # the part of `quality` that accumulates from run to run

_OWN_PART = re.compile(rf"\d{{4}}Q[1-4]|{WHOLE}|{REVISIONS}")
_STAMP = b"drnflow.stamp"


class RunFolder:
    """Tables with a row a forecast have a part for each quarter, so a day's run rewrites little."""

    def __init__(self, path: Path) -> None:
        self.path = path

    def manifest(self) -> Manifest | None:
        """None for a new folder, which must not hold files that a run would replace."""
        if self.path.exists() and not self.path.is_dir():
            raise InputError(f"{self.path} is a file. Give a folder with --out.")
        manifest = read_manifest(self.path)
        for name in () if manifest else (*SCHEMAS, "prices", "members", "models", REPORT):
            if (self.path / name).exists():
                raise InputError(
                    f"{self.path} is not a run folder, and a run would write over its '{name}'. "
                    "Give a new or empty folder with --out."
                )
        return manifest

    def write_manifest(self, manifest: Manifest) -> None:
        self.write_bytes(MANIFEST, manifest.model_dump_json(indent=2).encode())

    def write_bytes(self, name: str, data: bytes) -> None:
        with replacing(self.path / name, scratch=self.path) as temporary:
            temporary.write_bytes(data)

    def parts(self, table: str) -> list[str]:
        """The parts that drnflow wrote; a user's own files beside them are left alone."""
        names = (file.stem for file in (self.path / table).glob("*.parquet"))
        return sorted(filter(_OWN_PART.fullmatch, names))

    def read(
        self, table: str, columns: Sequence[str] | None = None, parts: Sequence[str] | None = None
    ) -> pa.Table:
        empty = SCHEMAS[table].empty_table()
        pieces = [empty.select(columns or empty.column_names)]
        for part in self.parts(table) if parts is None else parts:
            try:
                with pq.ParquetFile(self._file(table, part)) as file:
                    pieces.append(file.read(columns).cast(pieces[0].schema))
            except (pa.ArrowException, OSError) as error:
                raise DrnflowError(
                    f"Cannot read {self._file(table, part)} ({error}). Restore it from a backup; "
                    "any table but forecasts can instead be deleted, and the next run rebuilds it."
                ) from error
        return pa.concat_tables(pieces)

    def write(self, table: str, part: str, rows: pa.Table, stamp: str = "") -> None:
        """Replace one part. `stamp` identifies what it was made from."""
        rows = rows.replace_schema_metadata({_STAMP: stamp})
        repetitive = [field.name for field in rows.schema if not _holds_floats(field.type)]
        with replacing(self._file(table, part), scratch=self.path) as temporary:
            pq.write_table(rows, temporary, use_dictionary=repetitive, write_statistics=repetitive)

    def stamp(self, table: str, part: str) -> str | None:
        """None for a part that is missing or unreadable, and so has to be made again."""
        try:
            return pq.read_metadata(self._file(table, part)).metadata[_STAMP].decode()
        except (pa.ArrowException, OSError, KeyError, TypeError):
            return None

    def add_forecasts(self, rows: pa.Table) -> None:
        """Add rows to the record, oldest first, so that a kill leaves no hole behind the newest."""
        present = self.parts("forecasts")
        for part, pieces in sorted(_by_quarter(rows).items()):
            kept = self.read("forecasts", parts=[part] if part in present else [])
            merged = pa.concat_tables([kept, pa.Table.from_batches(pieces)])
            merged = merged.sort_by([(name, "ascending") for name in ("origin_date", *KEY)])
            identity = merged.select([*KEY, "state", "issued_at"]).to_pandas()
            hashes = pd.util.hash_pandas_object(identity).to_numpy().tobytes()
            self.write("forecasts", part, merged, hashlib.sha256(hashes).hexdigest())

    def clear_results(self) -> None:
        """Delete the tables and the report. The forecasts go last, as the rest follow from them."""
        (self.path / REPORT).unlink(missing_ok=True)
        for table in reversed(SCHEMAS):
            for part in self.parts(table):
                self._file(table, part).unlink()

    def _file(self, table: str, part: str) -> Path:
        return self.path / table / f"{part}.parquet"


def _by_quarter(rows: pa.Table) -> dict[str, list[pa.RecordBatch]]:
    """Slices, which copy nothing, of each run of rows whose origins are in one quarter."""
    pieces = defaultdict(list)
    for batch in rows.to_batches():
        quarters = batch["origin_date"].to_numpy().astype("datetime64[M]").astype(int) // 3
        starts = np.flatnonzero(np.diff(quarters, prepend=np.inf)).tolist()
        for start, stop in pairwise([*starts, len(batch)]):
            years, quarter = divmod(quarters[start], 4)
            pieces[f"{1970 + years}Q{quarter + 1}"].append(batch[start:stop])
    return pieces


def _holds_floats(kind: pa.DataType) -> bool:
    return pa.types.is_floating(kind) or pa.types.is_list(kind)
