"""The days on which companies give their results."""

from pathlib import Path

import pandas as pd

from drnflow.data.readers import names
from drnflow.data.readers.dates import DateOrder
from drnflow.data.readers.formats import load_table
from drnflow.data.readers.numbers import DecimalMark
from drnflow.data.readers.weight_cells import book_days, matching, refuse


def read_events(
    source: Path | str | pd.DataFrame,
    *,
    date_order: DateOrder | None = None,
    decimal: DecimalMark | None = None,
    encoding: str = "utf-8",
) -> pd.DataFrame:
    """The columns ticker, date and timing, which is before_open, after_close or missing."""
    table = load_table(source, lambda origin, top: ([0], 1), encoding)
    tickers, dates, timings = (
        names.best(table.names, kind) for kind in (names.TICKERS, names.DATES, ("timing",))
    )
    if not (tickers and dates):
        raise table.error("give a header of ticker, date and, if it is known, timing.")
    days = book_days(table, dates[0], date_order)
    events = pd.DataFrame({"ticker": map(names.ticker_of, table.text(tickers[0]).to_pylist())})
    events["date"], events["timing"] = days.astype("M8[ns]"), pd.Series(dtype="str")
    for column in timings[:1]:
        known = matching(table, column, "before_open|after_close|")
        refuse(table, ~known, column, "write before_open or after_close, or leave it empty.")
        events["timing"] = table.text(column).to_pandas().replace("", None)
    events = events.drop_duplicates().sort_values(["ticker", "date"], ignore_index=True)
    events.attrs["notes"] = table.signed_notes()
    return events
