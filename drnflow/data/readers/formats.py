"""Open a file, a folder, an archive or a DataFrame, as the Tables in it."""

import csv
import gzip
import io
import struct
import zipfile
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path, PurePath

import pandas as pd
import pyarrow as pa
import pyarrow.parquet
from python_calamine import CalamineError, CalamineWorkbook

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
_Found = Iterator[Table | tuple[str, InputError]]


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
        origin, found = "DataFrame", iter([_checked(table)])
    else:
        origin, found = str(source), _from_path(Path(source), find_header, encoding)
    failures, any_table = [], False
    for each in found:
        if isinstance(each, Table):
            any_table = True
            yield each
        else:
            failures.append(each)
    if not any_table:
        raise failures[0][1]
    if failures:
        strays = listed([name for name, _ in failures])
        notes.append((origin, SetAside(f"set aside what holds no table to read: {strays}")))


def _checked(table: Table) -> Table | tuple[str, InputError]:
    if table.body.empty:
        problem = f"{table.origin}: there are no rows below the header. Export it again."
        return Path(table.origin).name, NoTableError(problem)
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


def _from_path(path: Path, find_header: HeaderFinder, encoding: str) -> _Found:
    with _explained(path):
        if path.is_dir():
            yield from _from_folder(path, sorted(path.iterdir()), find_header, encoding)
            return
        check_limit(str(path), path.stat().st_size, limits.MAX_FILE_BYTES, "bytes")
        if path.suffix.lower() == ".zip":
            with _unzipped(str(path), path) as archive:
                inside = sorted(name for name in archive.namelist() if not name.endswith("/"))
                root = zipfile.Path(archive)
                yield from _from_folder(
                    path, [root / name for name in inside], find_header, encoding
                )
        elif _unpacked_name(path).suffix.lower() in SUFFIXES:
            yield from _from_file(path, find_header, encoding)
        else:
            raise InputError(f"{path}: save it as one of {', '.join(SUFFIXES)}.")


def _unzipped(origin: str, file: Path | io.BytesIO) -> zipfile.ZipFile:
    archive = zipfile.ZipFile(file)
    size = sum(member.file_size for member in archive.infolist())
    check_limit(origin, size, limits.MAX_FILE_BYTES, "bytes once unzipped")
    return archive


def _unpacked_name(file: _File) -> PurePath:
    return PurePath(file.stem if file.suffix.lower() == ".gz" else file.name)


def _from_folder(
    folder: Path, entries: Sequence[_File], find_header: HeaderFinder, encoding: str
) -> _Found:
    entries = [entry for entry in entries if not entry.name.startswith((".", "~$"))]
    check_limit(str(folder), len(entries), limits.MAX_TICKERS, "files")
    none = NoTableError(f"{folder}: it holds no file of {', '.join(SUFFIXES)}.")
    others = []
    for entry in entries:
        if isinstance(entry, Path) and entry.suffix.lower() == ".zip":
            yield from _from_path(entry, find_header, encoding)
        elif _unpacked_name(entry).suffix.lower() in SUFFIXES and not entry.is_dir():
            yield from _from_file(entry, find_header, encoding)
        else:
            others.append(entry.name)
    yield from ((name, none) for name in (others if entries else [folder.name]))


def _from_file(file: _File, find_header: HeaderFinder, encoding: str) -> _Found:
    origin, name = str(file), _unpacked_name(file)
    suffix, packed = name.suffix.lower(), name.name != file.name
    with _explained(file), file.open("rb") as stream:
        data = (gzip.GzipFile(fileobj=stream) if packed else stream).read(limits.MAX_FILE_BYTES + 1)
        check_limit(origin, len(data), limits.MAX_FILE_BYTES, "bytes or more")
        try:
            if suffix in _WORKBOOKS:
                yield from _from_workbook(origin, name, data, find_header)
                return
            if suffix in _TEXT:
                table = split_text(origin, as_utf8(origin, data, encoding), find_header)
            else:
                if _FRAMES[suffix] is pd.read_parquet:
                    metadata = pyarrow.parquet.read_metadata(pa.BufferReader(data))
                    check_cells(origin, metadata.num_rows, metadata.num_columns)
                table = _from_frame(origin, _FRAMES[suffix](io.BytesIO(data)))
        except NoTableError as failure:
            yield file.name, failure
            return
    table.name = name.stem
    yield _checked(table)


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


def _from_workbook(origin: str, file: PurePath, data: bytes, find_header: HeaderFinder) -> _Found:
    if file.suffix.lower() != ".xls" or zipfile.is_zipfile(io.BytesIO(data)):
        _unzipped(origin, io.BytesIO(data)).close()
    found, failures = [], []
    with CalamineWorkbook.from_filelike(io.BytesIO(data)) as workbook:
        for name in workbook.sheet_names:
            sheet = workbook.get_sheet_by_name(name, load_merged_cells=False)
            check_cells(origin, sheet.total_height, sheet.total_width)
            top = [list(map(as_text, row)) for row in sheet.to_python(False, nrows=TOP_ROWS)]
            try:
                found.append((sheet, top, *find_header(f"{origin}, sheet {name!r}", top)))
            except InputError as failure:
                failures.append((f"{file.name}, sheet {name}", failure))
        for _, problem in [] if found else failures:
            if not isinstance(problem, NoTableError):
                raise problem
        yield from failures
        for sheet, top, header, start in found:
            rows = [list(map(as_text, row)) for row in sheet.to_python(False)[start:]]
            body = pd.DataFrame(rows, pd.RangeIndex(start + 1, start + 1 + len(rows)), dtype="str")
            table = with_header(origin, top[:start], header, body)
            table.name = file.stem
            if len(found) > 1:
                table.origin, table.name = f"{origin}, sheet {sheet.name}", sheet.name
            yield _checked(table)
