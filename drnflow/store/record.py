"""The record: adding to it, taking a backtest's rows out, and telling when a part is lost.

The record is the tables of forecasts as they were made, which nothing can rebuild.
"""

import time
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from drnflow.data.market_prices import Finding
from drnflow.distributions import Integers
from drnflow.errors import DrnflowError
from drnflow.fingerprints import digest
from drnflow.progress import notify
from drnflow.store.folder import ACCEPT_LOSS, RunFolder
from drnflow.store.inputs import list_revisions
from drnflow.store.manifest import Manifest
from drnflow.store.schemas import BY_QUARTER, KEY, RECORDS


class Loss(NamedTuple):
    """A part of the record that has fewer rows than the manifest counted."""

    table: str
    part: str
    state: str  # for a message, such as "is missing"
    readable: bool = False


def append(folder: RunFolder, table: str, part: str, new: pa.Table) -> None:
    """Add rows of one quarter. One whose key the quarter holds already is left out."""
    key, rows = RECORDS[table], new
    if len(new) and folder.has(table, part):
        stored = folder.read(table, parts=[part])
        new = new.filter(positions_of(new, stored, key) < 0)
        rows = pa.concat_tables([stored, new])
    if len(new):
        order = [(name, "ascending") for name in ("origin_date", *key)]
        _write(folder, table, part, rows.sort_by(order))


def drop_backtest(folder: RunFolder, table: str, which: pc.Expression) -> None:
    """Remove the backtest's rows for which `which` holds. Issued rows are never removed."""
    stays = ~((pc.field("kind") == "backtest") & which)
    for part in folder.parts(table):
        labels = folder.read(table, [*RECORDS[table], "kind", "revision"], [part])
        left = len(labels.filter(stays))
        if not left:
            folder.remove_part(table, part)
        elif left < len(labels):
            _write(folder, table, part, folder.read(table, parts=[part]).filter(stays))


def among(column: str, values: Sequence[str]) -> pc.Expression:
    """A filter for the rows whose `column` has one of these values."""
    return pc.field(column).isin(pa.array(values, pa.string()))


def _write(folder: RunFolder, table: str, part: str, rows: pa.Table) -> None:
    # Rows only ever come with a new time of issue, so these identify the part.
    stamp = digest(*(rows[name].to_numpy() for name in ("origin_date", "issued_at")))
    folder.write(table, part, rows, stamp)


def positions_of(rows: pa.Table, among: pa.Table, key: Sequence[str] = KEY) -> Integers:
    """Where each row's key is found in `among`, or -1."""
    # One integer for each row of both tables, in which each column of the key is a digit.
    codes = np.zeros(len(rows) + len(among), dtype=np.int64)
    for name in key:
        column = pa.concat_arrays([rows[name].combine_chunks(), among[name].combine_chunks()])
        encoded = column.dictionary_encode()
        codes = codes * len(encoded.dictionary) + encoded.indices.to_numpy()
    wanted, offered = (pa.array(each) for each in np.split(codes, [len(rows)]))
    return pc.index_in(wanted, offered).fill_null(-1).to_numpy()


def rows_by_key(keys: pa.Table) -> dict[tuple[Any, ...], Integers]:
    """For each distinct row of `keys`, the places where it stands, in order.

    >>> rows_by_key(pa.table({"model": ["a", "b", "a"], "horizon": [1, 1, 1]}))
    {('a', 1): array([0, 2]), ('b', 1): array([1])}
    """
    numbered = keys.append_column("row", [np.arange(len(keys))])
    groups = numbered.group_by(keys.column_names, use_threads=False).aggregate([("row", "list")])
    distinct = zip(*(groups[name].to_pylist() for name in keys.column_names), strict=True)
    return dict(zip(distinct, groups["row_list"].to_numpy(), strict=True))


def quarters_of(dates: Sequence[pd.Timestamp] | pd.Index) -> list[str]:
    """The names of the parts that hold forecasts from these origins."""
    return list(quarter_slices(np.unique(np.asarray(dates, "datetime64[D]"))))


def quarter_slices(dates: NDArray[np.datetime64]) -> dict[str, slice]:
    """Where each quarter lies among sorted dates."""
    quarters = dates.astype("datetime64[M]").astype(int) // 3  # counted from 1970
    numbers, starts, counts = np.unique(quarters, return_index=True, return_counts=True)
    return {
        f"{1970 + number // 4}Q{number % 4 + 1}": slice(start, start + count)
        for number, start, count in zip(numbers, starts, counts, strict=True)
    }


def count_rows(folder: RunFolder) -> dict[str, dict[str, int]]:
    """The rows of the record, by table and part."""
    return {
        table: {part: folder.count(table, part) or 0 for part in parts}
        for table in RECORDS
        if (parts := folder.parts(table))
    }


def find_losses(folder: RunFolder, thoroughly: bool) -> Iterator[Loss]:
    for table in RECORDS:
        present, due = folder.parts(table), folder.rows_due(table)
        for part in sorted({*present, *due}):
            rows = folder.count(table, part, thoroughly)
            if rows is None:
                yield Loss(table, part, "is damaged" if part in present else "is missing")
            elif rows < due.get(part, 0):
                yield Loss(table, part, f"has only {rows} of its {due[part]} rows", readable=True)


def require_whole_record(folder: RunFolder, manifest: Manifest) -> None:
    """Refuse to go on from a record with a hole, unless the user has made the file that says to."""
    agreed = folder.find(ACCEPT_LOSS) is not None
    losses = list(find_losses(folder, thoroughly=agreed))
    if losses and not agreed:
        named = "; ".join(
            f"{folder.file(loss.table, loss.part)} {loss.state}" for loss in losses[:3]
        )
        more = f", and {len(losses) - 3} more" if len(losses) > 3 else ""
        raise DrnflowError(f"{named}{more}. {folder.remedy('forecasts')}")
    if losses:
        _write_off(folder, manifest, losses)
    folder.remove(ACCEPT_LOSS)


def _write_off(folder: RunFolder, manifest: Manifest, losses: list[Loss]) -> None:
    """List each loss, and move what is unreadable, or follows from it, to set-aside/."""
    done = "written off; what is forecast again for those days is not marked live"
    findings = []
    for table, part, state, readable in losses:
        seen, date = f"{table}/{part}.parquet {state}", pd.Period(part).start_time
        findings += [
            Finding(target, "lost_forecasts", seen, done, date=date) for target in manifest.targets
        ]
        notify(f"{seen}, and is {done}.")
        set_aside = [*BY_QUARTER] if readable else [*BY_QUARTER, table]
        if table == "stock_forecasts":
            set_aside.append("forecasts")  # a day is forecast again only if this table lacks it
        for name in set_aside:
            if path := folder.find(f"{name}/{part}.parquet"):
                aside = f"set-aside/{name}-{part}-{time.time_ns()}.parquet"
                folder.write_bytes(aside, path.read_bytes())
                folder.remove_part(name, part)
    list_revisions(folder, findings)
