"""Adding to the tables that are the record: the forecasts, as they were made."""

from collections import defaultdict
from collections.abc import Iterable
from itertools import pairwise

import numpy as np
import pandas as pd
import pyarrow as pa

from drnflow.fingerprints import digest
from drnflow.store.folder import RunFolder
from drnflow.store.schemas import KEY, RECORDS, SCHEMAS


def add_to_record(
    folder: RunFolder, table: str, rows: pa.Table, superseded: pd.DataFrame | None = None
) -> None:
    """Add `rows`, oldest first, so that a kill leaves no hole behind the newest.

    Stored rows go if their key is among the new ones, or in `superseded`.
    """
    key, pieces = RECORDS[table], _by_quarter(rows)
    gone = pd.DataFrame(columns=key) if superseded is None else superseded[key]
    for part in sorted({*pieces, *quarters_of(gone["origin_date"])}):
        new = pa.Table.from_batches(pieces[part], SCHEMAS[table])
        kept = folder.read(table, parts=[part])
        for leaving in (new.select(key).to_pandas(), gone):
            if len(kept) and len(leaving):
                stored = pd.MultiIndex.from_frame(kept.select(key).to_pandas())
                kept = kept.filter(~stored.isin(pd.MultiIndex.from_frame(leaving)))
        merged = pa.concat_tables([kept, new])
        merged = merged.sort_by([(name, "ascending") for name in ("origin_date", *key)])
        identity = merged.select([*KEY, "revision", "issued_at"]).to_pandas()
        folder.write(table, part, merged, digest(pd.util.hash_pandas_object(identity).to_numpy()))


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
