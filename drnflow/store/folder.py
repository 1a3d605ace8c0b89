"""The tables and the manifest of a run folder."""

import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from drnflow.errors import DrnflowError, InputError, option
from drnflow.files import locked
from drnflow.store.manifest import MANIFEST, Manifest, read_manifest, require_known_format
from drnflow.store.migrations import FORMAT_VERSION, steps_from
from drnflow.store.schemas import BY_QUARTER, CUMULATIVE_TABLES, RECORDS, SCHEMAS, TABLES, predates
from drnflow.store.staging import StagedFiles

REPORT = "report.html"
WHOLE = "all"  # the one part of a table that is not split by quarter
REVISIONS = "revisions"  # the part of `quality` that accumulates from run to run
ACCEPT_LOSS = "accept-loss"  # a file that the user makes, to go on without lost forecasts

_OWN_PART = re.compile(rf"(\d{{4}}Q[1-4]|{WHOLE}|{REVISIONS})\.parquet")
_GROUP_BYTES = 10_000_000  # Parquet needs several times a row group's size to write or read it
_STAMP, _FORMAT = b"drnflow.stamp", b"drnflow.format"


class RunFolder(StagedFiles):
    """A table is a subfolder, and each Parquet file in it is a *part*.

    Tables with a row a forecast have a part for each quarter, so a day's run rewrites little. A
    reader is refused a table that lacks a part. A job, which is `staging`, mends it instead.
    """

    tables = SCHEMAS.keys()

    def manifest(self) -> Manifest | None:
        """None for a new folder, which must not hold files that a run would replace."""
        if self.path.exists() and not self.path.is_dir():
            raise InputError(f"{self.path} is a file. Give a folder with {option('out')}.")
        if manifest := read_manifest(self.path, self.staging):
            return manifest
        for name in (*TABLES, "prices", "members", "models", REPORT):
            if (self.path / name).exists():
                raise InputError(
                    f"{self.path} is not a run folder, and a run would write over its '{name}'. "
                    f"Give a new or empty folder with {option('out')}."
                )
        return None

    @cached_property
    def first_target(self) -> str:
        """The only target of anything in format 1. Targets that are added come after it."""
        manifest = read_manifest(self.path, self.staging)
        return manifest.targets[0] if manifest else ""

    def write_manifest(self, manifest: Manifest) -> None:
        self.write_bytes(MANIFEST, manifest.model_dump_json(indent=2).encode())

    def parts(self, table: str) -> list[str]:
        """For a reader, these include any that is missing, so that reading it fails."""
        due = {} if self.staging else self.rows_due(table)
        return sorted({*self._present(table), *due})

    def _present(self, table: str) -> list[str]:
        """The parts that drnflow wrote. A user's own files beside them are left alone."""
        return [found[1] for name in self.names_in(table) if (found := _OWN_PART.fullmatch(name))]

    def read(
        self, table: str, columns: Sequence[str] | None = None, parts: Sequence[str] | None = None
    ) -> pa.Table:
        """The rows in the newest format. Of `parts`, those that the table never had have none."""
        schema = pa.schema(map(SCHEMAS[table].field, columns or SCHEMAS[table].names))
        due = {} if self.staging else self.rows_due(table)
        pieces = []
        for part in sorted({*self._present(table), *due} if parts is None else parts):
            path = self.find(f"{table}/{part}.parquet")
            rows = self._read_file(table, path, schema) if path else None
            if part in due and (rows is None or len(rows) < due[part]):
                raise self._incomplete(table, part, rows, due[part])
            if rows is not None:
                pieces.append(rows)
        return pa.concat_tables(pieces) if pieces else schema.empty_table()

    def _incomplete(self, table: str, part: str, rows: pa.Table | None, due: int) -> DrnflowError:
        state = "is missing" if rows is None else f"has only {len(rows)} of {due} rows"
        error = DrnflowError if table in RECORDS else InputError
        return error(f"{self.file(table, part)} {state}. {self.remedy(table)}")

    def require_every_part(self) -> None:
        """Fail as `read` would, if any table lacks a part or some of its rows."""
        for table, schema in SCHEMAS.items():
            self.read(table, schema.names[:1])

    def rows_due(self, table: str) -> dict[str, int]:
        """The parts that the table must have, and the fewest rows of each."""
        manifest = read_manifest(self.path, self.staging)
        if manifest is None or (table in CUMULATIVE_TABLES and not manifest.cumulative):
            return {}
        # Format 1 kept no count, but a quarter's moments were always written after its forecasts.
        quarters = manifest.record.get("forecasts") or dict.fromkeys(self._present("moments"), 0)
        if table == "forecasts":
            return quarters
        if table in RECORDS:
            return manifest.record.get(table, {})
        if not quarters:  # the folder has only been given prices
            return {}
        return dict.fromkeys(quarters if table in BY_QUARTER else [WHOLE], 0)

    def _read_file(self, table: str, path: Path, schema: pa.Schema) -> pa.Table:
        try:
            # Reading ahead on other threads suits a remote store, and only slows a disk.
            with pq.ParquetFile(path, page_checksum_verification=True, pre_buffer=False) as file:
                version = int((file.metadata.metadata or {}).get(_FORMAT, 1))
                require_known_format(path, version)
                # One row group at a time, to save memory. An empty file has none.
                groups = [[group] for group in range(file.num_row_groups)] or [[]]
                rows = pa.concat_tables(
                    file.read_row_groups(group, schema.names, use_threads=False) for group in groups
                )
                count = file.metadata.num_rows
            if rows.schema.equals(schema):
                return rows.replace_schema_metadata()
            for field in schema:
                if field.name not in rows.column_names:
                    values = self._added_column(table, field, count, version)
                    rows = rows.append_column(field.name, values)
            return rows.select(schema.names).cast(schema)
        except (pa.ArrowException, OSError, UnicodeError) as error:
            raise DrnflowError(f"Cannot read {path} ({error}). {self.remedy(table)}") from error

    def _added_column(self, table: str, field: pa.Field, count: int, version: int) -> pa.Array:
        """The values of a column that a part of this format was written without."""
        values = pa.nulls(count, field.type)
        for step in steps_from(version):
            values = step.column(values, field.name, self.first_target)
        if values.null_count and not predates(version, table, field.name):
            raise pa.ArrowInvalid(f"it lacks the column {field.name}")
        return values

    def remedy(self, table: str) -> str:
        """What to do about a missing or damaged part."""
        if table not in RECORDS:
            return (
                "Delete it if it is there, and run `drnflow forecast` or `drnflow backtest` on the "
                "folder, which rebuilds it."
            )
        cause = "Forecasts cannot be issued again as they were, so restore the file from a backup."
        if (manifest := self.manifest()) and manifest.holds_only_a_backtest:
            cause = "Restore the file from a backup, or have `drnflow backtest` make it again."
        return (
            f"{cause} To go on without it, create the empty file {self.path / ACCEPT_LOSS} and "
            "run `drnflow forecast` or `drnflow backtest` again."
        )

    def count(self, table: str, part: str, thoroughly: bool = False) -> int | None:
        """The rows of a part, or None if it is missing or unreadable.

        Only the file's footer is read, unless `thoroughly`.
        """
        path = self.file(table, part)
        try:
            if thoroughly:
                return len(self._read_file(table, path, SCHEMAS[table]))
            return pq.read_metadata(path).num_rows
        except (InputError, PermissionError):  # from a newer drnflow, or someone else's: not lost
            raise
        except (pa.ArrowException, OSError, UnicodeError, DrnflowError):
            return None

    def write(
        self, table: str, part: str, rows: pa.Table | Iterable[pa.Table], stamp: str = ""
    ) -> None:
        """Replace one part, a piece at a time. `stamp` identifies what it was made from."""
        schema = SCHEMAS[table].with_metadata({_STAMP: stamp, _FORMAT: str(FORMAT_VERSION)})
        with (
            self.writing(f"{table}/{part}.parquet") as temporary,
            pq.ParquetWriter(temporary, schema, **_encodings(schema)) as writer,
        ):
            for piece in [rows] if isinstance(rows, pa.Table) else rows:
                groups = 1 + piece.nbytes // _GROUP_BYTES
                writer.write_table(piece, row_group_size=1 + len(piece) // groups)

    def stamp(self, table: str, part: str) -> str | None:
        """What `write` was given. None for a part that is missing or unreadable."""
        try:
            return pq.read_metadata(self.file(table, part)).metadata[_STAMP].decode()
        except (pa.ArrowException, OSError, KeyError, TypeError, UnicodeError):
            return None

    def remove_part(self, table: str, part: str) -> None:
        self.remove(f"{table}/{part}.parquet")

    def rewrite_tables(self) -> None:
        """Store every part in the newest format, so that other tools can read them together."""
        for table in SCHEMAS:
            for part in self.parts(table):
                if self.count(table, part) is not None:  # a damaged one is made again
                    rows = self.read(table, parts=[part])
                    self.write(table, part, rows, stamp=self.stamp(table, part) or "")

    def clear_results(self) -> None:
        self.remove(REPORT)
        for table in SCHEMAS:
            for part in self.parts(table):
                self.remove_part(table, part)

    def has(self, table: str, part: str) -> bool:
        return self.find(f"{table}/{part}.parquet") is not None

    def file(self, table: str, part: str) -> Path:
        """Where the part is now or, if it is missing, where it belongs."""
        name = f"{table}/{part}.parquet"
        return self.find(name) or self.path / name


@contextmanager
def changing(path: Path) -> Iterator[RunFolder]:
    """Be the folder's only writer. What is not committed when the block ends is forgotten."""
    RunFolder(path).manifest()  # refuses someone else's folder before a lock file is put in it
    with locked(path):
        folder = RunFolder(path, staging=True)
        folder.settle()
        try:
            yield folder
        finally:
            folder.settle()


def _encodings(schema: pa.Schema) -> dict[str, object]:
    """A dictionary for values that repeat, and for floats a stream a byte, which compresses well.

    Integers get a dictionary too: DuckDB 1.x cannot read them split into streams.
    """
    floats: list[str] = []
    others: list[str] = []
    for field in schema:
        is_list = pa.types.is_list(field.type)
        column = f"{field.name}.list.element" if is_list else field.name
        is_float = pa.types.is_floating(field.type.value_type if is_list else field.type)
        (floats if is_float else others).append(column)
    return {
        "use_dictionary": others,
        "write_statistics": others,
        "column_encoding": dict.fromkeys(floats, "BYTE_STREAM_SPLIT"),
        "compression": "zstd",
        "write_page_checksum": True,
    }
