"""The days on which companies give their results."""

from typing import Unpack

import pandas as pd

from drnflow.data.readers.formats import Source
from drnflow.data.readers.hints import Hints, Options
from drnflow.data.readers.numbers import MISSING
from drnflow.data.readers.records import read_records

_NOT_ANNOUNCED = f"{MISSING}|TB[ACD]"


def read_events(source: Source, **options: Unpack[Options]) -> pd.DataFrame:
    """The columns ticker, date and timing (before_open, after_close or NaN), and `attrs["notes"]`.

    >>> row = {"Symbol": "aaa", "Earnings Date": "2024-01-16", "Time": "AMC"}
    >>> read_events(pd.DataFrame([row])).astype(str).to_numpy().tolist()
    [['AAA', '2024-01-16', 'after_close']]
    """
    required = {"ticker": "ticker", "date": "results_date"}
    table, columns, rows = read_records(
        source, Hints(**options), required, ("timing",), _NOT_ANNOUNCED
    )
    column = columns["timing"]
    rows["timing"] = pd.Series(index=rows.index, dtype="str")
    for timing in ("before_open", "after_close"):
        rows.loc[table.meaning(column, timing), "timing"] = timing
    untimed = table.matching(column, MISSING) | table.meaning(column, "no_timing")
    advice = "write before_open or after_close, or leave it empty."
    table.refuse(rows["timing"].isna() & ~untimed, column, advice)
    both = rows.groupby(["ticker", "date"])["timing"].transform("nunique") > 1
    table.refuse(both, column, "another row gives this ticker and date the other timing. Keep one.")
    events = rows.groupby(["ticker", "date"], as_index=False).first()
    if repeats := len(rows) - len(events):
        table.notes.append(f"kept one of each repeated row ({repeats:,} repeats)")
    events.attrs["notes"] = table.signed_notes()
    return events
