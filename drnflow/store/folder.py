"""The files of a run folder. Each is replaced atomically; the caller holds the folder's lock."""

import re
import time
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from drnflow.errors import DrnflowError, InputError
from drnflow.files import replacing
from drnflow.store.manifest import MANIFEST, Manifest, read_manifest, require_known_format
from drnflow.store.migrations import FORMAT_VERSION, steps_from
from drnflow.store.schemas import RECORDS, SCHEMAS, TABLES, predates

REPORT = "report.html"
WHOLE = "all"  # the one part of a table that is not split by quarter
REVISIONS = "revisions"  # the part of `quality` that accumulates from run to run
ACCEPT_LOSS = "accept-loss"  # a file that the user makes, to go on without lost forecasts

_OWN_PART = re.compile(rf"\d{{4}}Q[1-4]|{WHOLE}|{REVISIONS}")
_STAMP, _FORMAT = b"drnflow.stamp", b"drnflow.format"


class RunFolder:
    """Tables with a row a forecast have a part for each quarter, so a day's run rewrites little."""

    def __init__(self, path: Path) -> None:
        self.path = path

    def manifest(self) -> Manifest | None:
        """None for a new folder, which must not hold files that a run would replace."""
        if self.path.exists() and not self.path.is_dir():
            raise InputError(f"{self.path} is a file. Give a folder with --out.")
        manifest = read_manifest(self.path)
        for name in () if manifest else (*TABLES, "prices", "members", "models", REPORT):
            if (self.path / name).exists():
                raise InputError(
                    f"{self.path} is not a run folder, and a run would write over its '{name}'. "
                    "Give a new or empty folder with --out."
                )
        return manifest

    @cached_property
    def first_target(self) -> str:
        """The only target of anything in format 1. Targets that are added come after it."""
        manifest = read_manifest(self.path)
        return manifest.targets[0] if manifest else ""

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
        """The rows in the newest format. Of `parts`, those that do not exist have none."""
        schema = pa.schema(map(SCHEMAS[table].field, columns or SCHEMAS[table].names))
        present = [part for part in self.parts(table) if parts is None or part in parts]
        pieces = [self._read_part(table, part, schema) for part in present]
        return pa.concat_tables(pieces) if pieces else schema.empty_table()

    def _read_part(self, table: str, part: str, schema: pa.Schema) -> pa.Table:
        path = self.file(table, part)
        try:
            with pq.ParquetFile(path, page_checksum_verification=True) as file:
                version = int((file.metadata.metadata or {}).get(_FORMAT, 1))
                require_known_format(path, version)
                rows = file.read(schema.names if version == FORMAT_VERSION else None)
            for step in steps_from(version):
                rows = step.table(table, rows, self.first_target)
            for name in {*schema.names} - {*rows.column_names}:
                if not predates(version, table, name):
                    raise pa.ArrowInvalid(f"it lacks the column {name}")
                rows = rows.append_column(name, pa.nulls(len(rows)))
            return rows.select(schema.names).cast(schema)
        except (pa.ArrowException, OSError, UnicodeError) as error:
            remedy = self.record_remedy() if table in RECORDS else "Delete it, and run again."
            raise DrnflowError(f"Cannot read {path} ({error}). {remedy}") from error

    def record_remedy(self) -> str:
        return (
            "Forecasts cannot be issued again as they were, so restore the file from a backup. "
            f"To go on without them, create the empty file {self.path / ACCEPT_LOSS} and run "
            "`drnflow forecast` or `drnflow backtest` again."
        )

    def count(self, table: str, part: str, thoroughly: bool = False) -> int | None:
        """The rows of a part, or None if it is missing or unreadable."""
        try:
            rows = pq.read_metadata(self.file(table, part)).num_rows
            return len(self._read_part(table, part, SCHEMAS[table])) if thoroughly else rows
        except (InputError, PermissionError):  # from a newer drnflow, or someone else's: not lost
            raise
        except (pa.ArrowException, OSError, UnicodeError, DrnflowError):
            return None

    def set_aside(self, table: str, part: str) -> None:
        """Move a part, if it is there, to where no run reads or replaces it."""
        if (path := self.file(table, part)).exists():
            (aside := self.path / "set-aside").mkdir(exist_ok=True)
            path.replace(aside / f"{table}-{part}-{time.time_ns()}.parquet")

    def write(self, table: str, part: str, rows: pa.Table, stamp: str = "") -> None:
        """Replace one part. `stamp` identifies what it was made from."""
        rows = rows.replace_schema_metadata({_STAMP: stamp, _FORMAT: str(FORMAT_VERSION)})
        plain = [field.name for field in rows.schema if _is_label(field.type)]
        with replacing(self.file(table, part), scratch=self.path) as temporary:
            pq.write_table(
                rows,
                temporary,
                use_dictionary=[*plain, "tickers.list.element"],
                write_statistics=plain,
                write_page_checksum=True,
            )

    def stamp(self, table: str, part: str) -> str | None:
        """None for a part that is missing or unreadable, and so has to be made again."""
        try:
            return pq.read_metadata(self.file(table, part)).metadata[_STAMP].decode()
        except (pa.ArrowException, OSError, KeyError, TypeError, UnicodeError):
            return None

    def clear_results(self) -> None:
        """Delete the tables and the report. The forecasts go last, as the rest follow from them."""
        (self.path / REPORT).unlink(missing_ok=True)
        for table in reversed(SCHEMAS):
            for part in self.parts(table):
                self.file(table, part).unlink()

    def file(self, table: str, part: str) -> Path:
        return self.path / table / f"{part}.parquet"


def _is_label(kind: pa.DataType) -> bool:
    return not (pa.types.is_floating(kind) or pa.types.is_list(kind))
