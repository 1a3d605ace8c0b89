"""Open a file, a folder, an archive or a DataFrame, as the Tables in it."""

import csv
import gzip
import io
import struct
import zipfile
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path, PurePath

import pandas as pd
import pyarrow as pa
import pyarrow.parquet
from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook

from drnflow import limits
from drnflow.data.readers.dates import is_compact_date
from drnflow.data.readers.delimited import as_utf8, split_text
from drnflow.data.readers.names import listed
from drnflow.data.readers.table import (
    TOP_ROWS,
    HeaderFinder,
    NoTableError,
    SetAside,
    Table,
    as_text,
    check_cells,
    check_limit,
    with_header,
)
from drnflow.errors import InputError

_TEXT, _WORKBOOKS = (".csv", ".tsv", ".txt"), (".xlsx", ".xlsm", ".xls")
_FRAMES: dict[str, Callable[[io.BytesIO], pd.DataFrame]] = {
    ".parquet": pd.read_parquet,
    ".pq": pd.read_parquet,
    ".feather": pd.read_feather,
    ".arrow": pd.read_feather,
    ".dta": pd.read_stata,
}
SUFFIXES = (*_TEXT, *_WORKBOOKS, *_FRAMES)
_UNSOUND = (
    pa.ArrowException,
    csv.Error,
    CalamineError,
    zipfile.BadZipFile,
    gzip.BadGzipFile,
    zlib.error,
    EOFError,
    ValueError,
    RuntimeError,
    struct.error,
)

_File = Path | zipfile.Path


def load_table(
    source: Path | str | pd.DataFrame, find_header: HeaderFinder, encoding: str = "utf-8"
) -> Table:
    """The one table that `source` holds."""
    notes: list[tuple[str, str]] = []
    table, *others = load_tables(source, find_header, encoding, notes)
    if others:
        raise InputError(
            f"{source}: {listed([each.name for each in (table, *others)])} each hold a table. "
            "Save the one that you want as a file of its own."
        )
    table.notes += [note for _, note in notes]
    return table


def load_tables(
    source: Path | str | pd.DataFrame,
    find_header: HeaderFinder,
    encoding: str,
    notes: list[tuple[str, str]],
) -> Iterator[Table]:
    """Each file's or sheet's table. Those that have none are noted, unless none has any."""
    if isinstance(source, pd.DataFrame):
        table = _from_frame("DataFrame", source)
        numbers = all(dtype.kind in "fiu" for dtype in source.dtypes)
        table.as_given = numbers and source.index.dtype.kind == "M" and len(table.header) == 1
        yield _with_rows(table)
        return
    opener = _Opener(find_header, encoding)
    tables = opener.from_path(Path(source))
    if (first := next(tables, None)) is None:
        no_files = NoTableError(f"{source}: it holds no file of {', '.join(SUFFIXES)}.")
        raise next(iter(opener.strays.values()), no_files)
    yield first
    yield from tables
    if strays := listed([*opener.strays, *opener.other_files]):
        notes.append((str(source), SetAside(f"set aside what holds no table to read: {strays}")))


@dataclass
class _Opener:
    """Yields the tables in files, and gathers the names of the files and sheets without one."""

    find_header: HeaderFinder
    encoding: str
    strays: dict[str, InputError] = field(default_factory=dict)
    other_files: list[str] = field(default_factory=list)

    def from_path(self, path: Path) -> Iterator[Table]:
        with _explained(path):
            if path.resolve(strict=True).is_dir():
                yield from self.from_folder(path, sorted(path.iterdir()))
            elif path.suffix.lower() == ".zip":
                with _unzipped(str(path), path) as archive:
                    inside = [zipfile.Path(archive, name) for name in sorted(archive.namelist())]
                    yield from self.from_folder(path, [file for file in inside if file.is_file()])
            elif _unpacked_name(path).suffix.lower() in SUFFIXES:
                yield from self.from_file(path)
            else:
                raise InputError(f"{path}: save it as one of {', '.join(SUFFIXES)}.")

    def from_folder(self, folder: Path, entries: Sequence[_File]) -> Iterator[Table]:
        entries = [entry for entry in entries if not entry.name.startswith((".", "~$"))]
        check_limit(str(folder), len(entries), limits.MAX_TICKERS, "files")
        for entry in entries:
            if entry.is_dir():
                self.other_files.append(entry.name)
            elif _unpacked_name(entry).suffix.lower() in SUFFIXES:
                yield from self.from_file(entry)
            elif isinstance(entry, Path) and entry.suffix.lower() == ".zip":
                yield from self.from_path(entry)
            else:
                self.other_files.append(entry.name)

    def from_file(self, file: _File) -> Iterator[Table]:
        origin, name = str(file), _unpacked_name(file)
        suffix = name.suffix.lower()
        try:
            with _explained(file):
                data = _unpacked_bytes(file)
                if suffix in _WORKBOOKS:
                    yield from self.from_workbook(origin, name, data)
                    return
                if suffix in _TEXT:
                    text = as_utf8(origin, data, self.encoding)
                    table = split_text(origin, text, self.find_header)
                else:
                    if _FRAMES[suffix] is pd.read_parquet:
                        metadata = pyarrow.parquet.read_metadata(pa.BufferReader(data))
                        check_cells(origin, metadata.num_rows, metadata.num_columns)
                    table = _from_frame(origin, _FRAMES[suffix](io.BytesIO(data)))
            table.name = name.stem
            yield _with_rows(table)
        except NoTableError as failure:
            self.strays[file.name] = failure

    def from_workbook(self, origin: str, file: PurePath, data: bytes) -> Iterator[Table]:
        if zipfile.is_zipfile(io.BytesIO(data)):
            _unzipped(origin, io.BytesIO(data)).close()
        tables, failures = {}, {}
        with CalamineWorkbook.from_filelike(io.BytesIO(data)) as workbook:
            for name in workbook.sheet_names:
                sheet = workbook.get_sheet_by_name(name, load_merged_cells=False)
                check_cells(origin, sheet.total_height, sheet.total_width)
                try:
                    tables[name] = self.from_sheet(f"{origin}, sheet {name}", sheet)
                except InputError as failure:
                    failures[f"{file.name}, sheet {name}"] = failure
        for problem in () if tables else failures.values():
            if not isinstance(problem, NoTableError):
                raise problem
        self.strays |= failures
        for name, table in tables.items():
            table.name = name
            if len(tables) == 1:
                table.origin, table.name = origin, file.stem
            yield table

    def from_sheet(self, origin: str, sheet: CalamineSheet) -> Table:
        top = [list(map(as_text, row)) for row in sheet.to_python(False, nrows=TOP_ROWS)]
        header, start = self.find_header(origin, top)
        rows = [list(map(as_text, row)) for row in sheet.to_python(False)[start:]]
        body = pd.DataFrame(rows, pd.RangeIndex(start + 1, start + 1 + len(rows)), dtype="str")
        return _with_rows(with_header(origin, top[:start], header, body))


def _with_rows(table: Table) -> Table:
    if table.body.empty:
        raise NoTableError(f"{table.origin}: there are no rows below the header. Export it again.")
    return table


@contextmanager
def _explained(file: _File) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except _UNSOUND as error:
        raise InputError(
            f"{file}: not a sound {file.suffix.lower()} file ({error}). Save it again."
        ) from error
    except OSError as error:
        raise InputError(f"{file}: {error.strerror or error}. Check the path.") from error


def _unzipped(origin: str, file: Path | io.BytesIO) -> zipfile.ZipFile:
    archive = zipfile.ZipFile(file)
    size = sum(member.file_size for member in archive.infolist())
    check_limit(origin, size, limits.MAX_FILE_BYTES, "bytes once unzipped")
    return archive


def _unpacked_name(file: _File) -> PurePath:
    return PurePath(file.stem if file.suffix.lower() == ".gz" else file.name)


def _unpacked_bytes(file: _File) -> bytes:
    if isinstance(file, Path):
        check_limit(str(file), file.stat().st_size, limits.MAX_FILE_BYTES, "bytes")
    if file.suffix.lower() != ".gz":
        return file.read_bytes()
    with file.open("rb") as packed:
        data = gzip.GzipFile(fileobj=packed).read(limits.MAX_FILE_BYTES + 1)
    check_limit(str(file), len(data), limits.MAX_FILE_BYTES, "bytes or more")
    return data


def _from_frame(origin: str, frame: pd.DataFrame) -> Table:
    check_cells(origin, *frame.shape)
    header = [
        [as_text(label) for label in frame.columns.get_level_values(level).tolist()]
        for level in range(frame.columns.nlevels)
    ]
    numbers = pd.RangeIndex(1, len(frame) + 1)
    body = frame.set_axis(numbers)
    counts_rows = frame.index.name is None and frame.index.dtype.kind == "i"
    if not counts_rows or any(is_compact_date(str(label)) for label in frame.index[:1]):
        labels = frame.index.set_names([None] * frame.index.nlevels).to_frame().set_axis(numbers)
        body = pd.concat([labels, body], axis=1, ignore_index=True)
        header = [[as_text(name) for name in frame.index.names] + row for row in header]
    body.columns = pd.RangeIndex(body.shape[1])
    return Table(origin, header, body, simulated=frame.attrs.get("simulated") is True, name=origin)
