"""Open a file, a folder, an archive or a pandas object, as the Tables in it."""

import csv
import gzip
import io
import os
import struct
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path, PurePath
from typing import Any, Protocol, runtime_checkable

import pandas as pd
import pyarrow as pa
import pyarrow.parquet
from python_calamine import CalamineError, CalamineWorkbook

from drnflow import limits
from drnflow.data.readers.dates import is_compact_date
from drnflow.data.readers.delimited import HeaderFinder, split_text, table_with_header
from drnflow.data.readers.hints import Hints
from drnflow.data.readers.table import (
    TOP_ROWS,
    NoTableError,
    SetAside,
    Table,
    as_text,
    check_cells,
    check_limit,
)
from drnflow.errors import InputError, listed


@runtime_checkable
class ArrowFrame(Protocol):
    """A table of any library that speaks Arrow, such as polars, pyarrow or DuckDB."""

    def __arrow_c_stream__(self, requested_schema: Any = None) -> object: ...


Source = Path | str | pd.DataFrame | pd.Series | ArrowFrame
_File = Path | zipfile.Path
_Skipped = dict[str, InputError]  # each file or sheet without a table, and why it has none

_TEXT, _WORKBOOKS = (".csv", ".tsv", ".txt"), (".xlsx", ".xlsm", ".xls")
_FRAMES: dict[str, Callable[[io.BytesIO], pd.DataFrame]] = {
    **dict.fromkeys((".parquet", ".pq"), pd.read_parquet),
    **dict.fromkeys((".feather", ".arrow"), pd.read_feather),
    ".dta": pd.read_stata,
}
_SUFFIXES = (*_TEXT, *_WORKBOOKS, *_FRAMES)
_BAD_PACKING = (zipfile.BadZipFile, gzip.BadGzipFile, zlib.error, EOFError, RuntimeError)
_BAD_CONTENT = (pa.ArrowException, csv.Error, CalamineError, ValueError, struct.error)


def origin_of(source: Source) -> str:
    return str(source) if isinstance(source, Path | str) else "DataFrame"


def load_table(source: Source, find_header: HeaderFinder, hints: Hints) -> Table:
    """The one table that `source` holds, which may have no rows."""
    notes: list[str] = []
    tables = list(load_tables(source, find_header, hints, notes))
    with_rows = [table for table in tables if len(table.body)]
    if len(with_rows) > 1:
        raise InputError(
            f"{source}: {listed([table.name for table in with_rows])} each hold a table. "
            "Save the one that you want as a file of its own."
        )
    table = (with_rows or tables)[0]
    table.notes += notes
    return table


def load_tables(
    source: Source, find_header: HeaderFinder, hints: Hints, notes: list[str]
) -> Iterator[Table]:
    """Each file's or sheet's table. Those without one are added to `notes`, unless all are."""
    if isinstance(source, pd.DataFrame | pd.Series | ArrowFrame):
        frame = _as_pandas(source)
        table = _from_frame(frame, hints, origin="DataFrame", name="DataFrame")
        is_numeric = all(dtype.kind in "fiu" for dtype in frame.dtypes)
        has_date_index = frame.index.dtype.kind == "M"
        table.is_dated_frame = is_numeric and has_date_index and len(table.header) == 1
        yield table
        return
    if not isinstance(source, str | os.PathLike):
        raise InputError(f"Give a path or a DataFrame to read, not {type(source).__name__!r}.")
    skipped: _Skipped = {}
    other_files: list[str] = []
    found = False
    for file in _files(Path(source), other_files):
        try:
            with _failures_explained(file):
                tables, skipped_sheets = _from_file(file, find_header, hints)
        except NoTableError as failure:
            skipped[file.name] = failure
            continue
        skipped |= skipped_sheets
        found |= bool(tables)
        yield from tables
    if not found:
        no_files = NoTableError(f"{source}: it holds no file of {', '.join(_SUFFIXES)}.")
        raise next(iter(skipped.values()), no_files)
    if names := listed([*skipped, *other_files]):
        notes.append(SetAside(f"set aside what holds no table to read: {names}"))


def _as_pandas(source: pd.DataFrame | pd.Series | ArrowFrame) -> pd.DataFrame:
    if isinstance(source, pd.DataFrame):
        return source
    if isinstance(source, pd.Series):
        return source.to_frame()
    return pa.table(source).to_pandas(date_as_object=False)


def _files(path: Path, others: list[str]) -> Iterator[_File]:
    """A file, or those in a folder or an archive. `others` gathers the names of the rest."""
    with _failures_explained(path):
        if path.resolve(strict=True).is_dir():
            yield from _readable_files(path, list(path.iterdir()), others)
        elif path.suffix.lower() == ".zip":
            with _unzipped(str(path), path) as archive:
                inside = [zipfile.Path(archive, name) for name in archive.namelist()]
                yield from _readable_files(
                    path, [file for file in inside if file.is_file()], others
                )
        elif _unpacked_name(path).suffix.lower() in _SUFFIXES:
            yield path
        else:
            raise InputError(f"{path}: save it as one of {', '.join(_SUFFIXES)}.")


def _readable_files(folder: Path, entries: list[_File], others: list[str]) -> Iterator[_File]:
    """The entries of a known type. Hidden files and Excel's lock files (~$) are passed over."""
    entries = [entry for entry in entries if not entry.name.startswith((".", "~$"))]
    check_limit(str(folder), len(entries), limits.MAX_TICKERS, "files")
    for entry in sorted(entries, key=str):
        if not entry.is_dir() and _unpacked_name(entry).suffix.lower() in _SUFFIXES:
            yield entry
        elif isinstance(entry, Path) and entry.is_file() and entry.suffix.lower() == ".zip":
            yield from _files(entry, others)
        else:
            others.append(entry.name)


def _from_file(
    file: _File, find_header: HeaderFinder, hints: Hints
) -> tuple[list[Table], _Skipped]:
    """The file's tables, and the sheets that hold none."""
    origin, name, data = str(file), _unpacked_name(file), _unpacked_bytes(file)
    suffix = name.suffix.lower()
    skipped: _Skipped = {}
    if suffix in _TEXT or not data:
        tables = [split_text(data, find_header, hints, origin=origin)]
    elif suffix in _WORKBOOKS:
        tables, skipped = _from_workbook(data, find_header, hints, file=file)
    else:
        if _FRAMES[suffix] is pd.read_parquet:  # a small file may unpack to a huge frame
            metadata = pyarrow.parquet.read_metadata(pa.BufferReader(data))
            check_cells(origin, metadata.num_rows, metadata.num_columns)
        frame = _FRAMES[suffix](io.BytesIO(data))
        tables = [_from_frame(frame, hints, origin=origin, name=name.stem)]
    if len(tables) == 1:  # an only sheet goes by its file's name
        tables[0].origin, tables[0].name = origin, name.stem
    return tables, skipped


def _from_workbook(
    data: bytes, find_header: HeaderFinder, hints: Hints, *, file: _File
) -> tuple[list[Table], _Skipped]:
    if zipfile.is_zipfile(io.BytesIO(data)):
        _unzipped(str(file), io.BytesIO(data)).close()  # to check its size
    tables, failures = [], {}
    with CalamineWorkbook.from_filelike(io.BytesIO(data)) as workbook:
        for name in workbook.sheet_names:
            origin = f"{file}, sheet {name}"
            sheet = workbook.get_sheet_by_name(name, load_merged_cells=False)
            check_cells(origin, sheet.total_height, sheet.total_width)
            rows = [list(map(as_text, row)) for row in sheet.to_python(skip_empty_area=False)]
            try:
                header, start = find_header(origin, rows[:TOP_ROWS], hints)
            except InputError as failure:
                failures[f"{file.name}, sheet {name}"] = failure
                continue
            row_numbers = pd.RangeIndex(start + 1, len(rows) + 1)
            columns = range(len(rows[0]))
            body = pd.DataFrame(rows[start:], index=row_numbers, columns=columns, dtype="str")
            table = table_with_header(body, hints, above=rows[:start], header=header, origin=origin)
            table.name = name
            tables.append(table)
    faults = [failure for failure in failures.values() if not isinstance(failure, NoTableError)]
    if faults and not tables:
        raise faults[0]
    return tables, failures


def _from_frame(frame: pd.DataFrame, hints: Hints, *, origin: str, name: str) -> Table:
    """The index becomes the first columns, unless it merely counts the rows."""
    check_cells(origin, *frame.shape)
    header = [
        [as_text(label) for label in frame.columns.get_level_values(level).tolist()]
        for level in range(frame.columns.nlevels)
    ]
    index, row_numbers = frame.index, pd.RangeIndex(1, len(frame) + 1)
    body = frame.set_axis(row_numbers)
    counts_rows = index.name is None and index.dtype.kind == "i" and frame.shape[1] > 0
    if not counts_rows or any(is_compact_date(str(label)) for label in index[:1]):
        index_columns = index.set_names([None] * index.nlevels).to_frame().set_axis(row_numbers)
        body = pd.concat([index_columns, body], axis=1, ignore_index=True)
        index_titles = [as_text(title) for title in index.names]
        header = [index_titles + row for row in header]
    body.columns = pd.RangeIndex(body.shape[1])
    # The readers know a column of text by its usual type, which one that is kept in Arrow lacks.
    for column, dtype in enumerate(body.dtypes):
        if isinstance(dtype, pd.ArrowDtype):
            cells = pa.array(body[column]).to_pandas(date_as_object=False)
            body[column] = cells.set_axis(row_numbers)
    simulated = frame.attrs.get("simulated") is True
    return Table(origin, header, body, hints=hints, name=name, simulated=simulated)


@contextmanager
def _failures_explained(file: _File) -> Iterator[None]:
    """Turn a library's failure to read `file` into a message that names it."""
    try:
        yield
    except InputError:
        raise
    except (*_BAD_PACKING, *_BAD_CONTENT) as error:
        problem = f"not a sound {file.suffix.lower()} file ({error}). Save it again."
        raise InputError(f"{file}: {problem}") from error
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
