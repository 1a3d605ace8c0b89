"""Adding to the tables that are the record: the forecasts, as they were made."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from drnflow.distributions import Integers
from drnflow.fingerprints import digest
from drnflow.store.folder import RunFolder
from drnflow.store.schemas import KEY, RECORDS, SCHEMAS

_WRITERS = 2


def add_to_record(
    folder: RunFolder, table: str, rows: pa.Table, superseded: pd.DataFrame | None = None
) -> None:
    """Add `rows`. Stored ones go if their key is among the new ones, or in `superseded`."""
    key, pieces = RECORDS[table], _by_quarter(rows)
    leaving = rows.select(key)
    if superseded is not None and len(superseded):
        gone = pa.Table.from_pandas(superseded[key], leaving.schema, preserve_index=False)
        leaving = pa.concat_tables([leaving, gone])

    def add(part: str) -> None:
        merged = pa.Table.from_batches(pieces[part], SCHEMAS[table])
        if len(kept := folder.read(table, parts=[part])):
            merged = pa.concat_tables([kept.filter(positions_of(kept, leaving, key) < 0), merged])
        merged = merged.sort_by([(name, "ascending") for name in ("origin_date", *key)])
        # Rows only ever come with a new time of issue, so these identify the part.
        made = (merged[name].to_numpy() for name in ("origin_date", "issued_at"))
        folder.write(table, part, merged, digest(*made, merged["revision"].unique().to_pylist()))

    with ThreadPoolExecutor(_WRITERS) as pool:
        list(pool.map(add, quarters_of(leaving["origin_date"].unique().to_pandas())))


def positions_of(rows: pa.Table, among: pa.Table, key: Sequence[str] = KEY) -> Integers:
    """Where each row's key is found in `among`, or -1."""
    codes = np.zeros(len(rows) + len(among), dtype=np.int64)
    for name in key:
        column = pa.concat_arrays([rows[name].combine_chunks(), among[name].combine_chunks()])
        encoded = column.dictionary_encode()
        codes = codes * len(encoded.dictionary) + encoded.indices.to_numpy()
    wanted, offered = (pa.array(each) for each in np.split(codes, [len(rows)]))
    return pc.index_in(wanted, offered).fill_null(-1).to_numpy()


def quarters_of(dates: Iterable[pd.Timestamp]) -> list[str]:
    """The names of the parts that hold forecasts from these origins."""
    return sorted(pd.DatetimeIndex(pd.Index(dates).unique()).to_period("Q").unique().astype(str))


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
