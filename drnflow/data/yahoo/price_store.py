"""The downloaded histories that all runs share: one Arrow file a ticker.

A file is replaced atomically, so readers need no lock, and a killed download keeps every ticker
that it finished. Arrow files open many times faster than Parquet, which hundreds of them need.
"""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated

import numpy as np
import pandas as pd
import platformdirs
import pyarrow as pa
from numpy.typing import NDArray
from pydantic import BeforeValidator, PlainSerializer, TypeAdapter, with_config

from drnflow.data.yahoo.client import yahoo_symbol
from drnflow.errors import DrnflowError
from drnflow.files import replacing

FORMAT_VERSION = 1

_Day = Annotated[pd.Timestamp, BeforeValidator(lambda it: pd.Timestamp(it)), PlainSerializer(str)]


@with_config(arbitrary_types_allowed=True)
@dataclass(frozen=True)
class StoredCloses:
    """One ticker's adjusted closes, and what came of asking for them."""

    days: NDArray[np.datetime64]  # sorted naive midnights, in ns
    closes: NDArray[np.float64]
    splits: dict[_Day, float]
    covers_from: _Day  # where the earliest request that brought prices began
    asked_through: _Day  # where the latest answered request ended
    misses: int  # answers in a row that lacked the close that was needed
    remark: str  # how the latest answer fell short of a whole history, or ""
    mended: dict[_Day, float] | None = None  # see `dividend_errors`; None if never checked
    currency: str | None = None  # "" if Yahoo states none, and None if it was never looked for
    currency_steps: dict[_Day, float] = field(default_factory=dict)  # where the quote changed

    def reaches(self, day: pd.Timestamp) -> bool:
        """Whether there is a close on or after `day`."""
        return len(self.days) > 0 and bool(self.days[-1] >= day.to_datetime64())


_METADATA = TypeAdapter(StoredCloses)


def default_store() -> Path:
    """The store's folder. It is data, not cache: a delisted ticker cannot be fetched again."""
    return platformdirs.user_data_path("drnflow", appauthor=False) / "prices"


def read_history(store: Path, ticker: str) -> StoredCloses | None:
    """What is stored for `ticker`, or None if it was never answered for."""
    path = _path(store, ticker)
    try:
        table = pa.ipc.open_file(pa.py_buffer(path.read_bytes())).read_all()
        about = json.loads(table.schema.metadata[b"drnflow"])
        if about["format"] != FORMAT_VERSION:
            raise DrnflowError(
                f"{path} is in store format {about['format']}, and this drnflow reads format "
                f"{FORMAT_VERSION}. Upgrade drnflow."
            )
        return _METADATA.validate_python(
            about | {"days": table["date"].to_numpy(), "closes": table["close"].to_numpy()}
        )
    except FileNotFoundError:
        return None
    except (ValueError, KeyError, TypeError) as error:
        raise DrnflowError(
            f"The stored prices in {path} are damaged ({error}). Restore the file, or delete it "
            f"to download {ticker} afresh."
        ) from error


def write_history(store: Path, ticker: str, history: StoredCloses) -> None:
    """Replace the file of `ticker`. The caller holds the store's lock."""
    about = _METADATA.dump_python(history, mode="json", exclude={"days", "closes"})
    metadata = {"drnflow": json.dumps(about | {"format": FORMAT_VERSION})}
    table = pa.table({"date": history.days, "close": history.closes}, metadata=metadata)
    with (
        replacing(_path(store, ticker)) as temporary,
        temporary.open("wb") as file,
        pa.ipc.new_file(file, table.schema) as writer,
    ):
        writer.write_table(table)


def closes_table(histories: Mapping[str, StoredCloses], last_day: pd.Timestamp) -> pd.DataFrame:
    """The closes up to `last_day`, a column for each ticker that has any."""
    priced = {}
    for ticker, history in histories.items():
        if count := history.days.searchsorted(last_day.to_datetime64(), side="right"):
            priced[ticker] = history.days[:count], history.closes[:count]
    # Aligned by hand, since pandas takes many times as long over hundreds of columns.
    every_day = np.concatenate([np.empty(0, "M8[ns]"), *(days for days, _ in priced.values())])
    index = np.sort(pd.unique(every_day))
    table = np.full((len(priced), len(index)), np.nan)
    for column, (days, closes) in zip(table, priced.values(), strict=True):
        rows = index.view(np.int64).searchsorted(days.view(np.int64))
        column[rows] = closes
    return pd.DataFrame(table.T, pd.DatetimeIndex(index, name="date"), list(priced), copy=False)


def splits_table(histories: Mapping[str, StoredCloses], last_day: pd.Timestamp) -> pd.DataFrame:
    """The vendor's split events up to `last_day`, as ticker, date and ratio."""
    rows = [
        (ticker, day, ratio)
        for ticker, history in histories.items()
        for day, ratio in sorted(history.splits.items())
        if day <= last_day
    ]
    types = {"ticker": "str", "date": "datetime64[ns]", "ratio": "float64"}
    return pd.DataFrame(rows, columns=list(types)).astype(types)


def _path(store: Path, ticker: str) -> Path:
    # The prefix keeps a symbol such as CON.DE from naming a Windows device.
    return store / f"yahoo-{yahoo_symbol(ticker)}.arrow"
