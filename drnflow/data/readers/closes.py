"""One frame of closes from a file, a folder or a DataFrame."""

from dataclasses import dataclass
from functools import partial
from pathlib import Path

import pandas as pd

from drnflow import limits
from drnflow.data.markets import find_market
from drnflow.data.readers.blocks import dated_blocks
from drnflow.data.readers.dates import DateOrder
from drnflow.data.readers.evidence import check_are_prices
from drnflow.data.readers.factors import apply_factors
from drnflow.data.readers.formats import load_tables
from drnflow.data.readers.headers import find_header
from drnflow.data.readers.hints import Hints
from drnflow.data.readers.names import listed, skeleton
from drnflow.data.readers.numbers import DecimalMark
from drnflow.data.readers.quotes import Quotes, assemble, name_by_permanent_ids
from drnflow.data.readers.shapes import take_quotes
from drnflow.data.readers.table import check_limit, signed_notes


@dataclass(frozen=True)
class Reading:
    """What `read_closes` found.

    Attributes:
        closes: A row a date and a column a ticker, as in `MarketPrices.closes`.
        notes: What was set aside or decided on the way.
        simulated: Whether the source is marked as simulated.
        adjusted: Whether the source says that every stock's closes are adjusted for splits.
    """

    closes: pd.DataFrame
    notes: list[str]
    simulated: bool = False
    adjusted: bool = False


def read_closes(
    source: Path | str | pd.DataFrame,
    *,
    date_order: DateOrder | None = None,
    decimal: DecimalMark | None = None,
    date_column: str | None = None,
    ticker_column: str | None = None,
    close_column: str | None = None,
    encoding: str = "utf-8",
    calendar: str | None = None,
) -> Reading:
    """Read closing prices, in any of the shapes that the manual lists.

    Args:
        source: A file, a folder or a zip archive of files, or a DataFrame.
        date_order: "day" or "month", for a file whose dates read both ways.
        decimal: "point" or "comma", for a file whose numbers read both ways.
        date_column: The header of the dates, in the files that have it.
        ticker_column: The header of the tickers, likewise.
        close_column: The header of the closes, likewise.
        encoding: That of text files without a byte-order mark.
        calendar: The exchange, such as "XTKS", whose trading days place evening stamps.

    >>> table = pd.DataFrame({"day": ["2024-01-31"], "firm": ["abc"], "mid": [9.5], "size": [70]})
    >>> read_closes(table, ticker_column="firm", close_column="mid").closes["ABC"].tolist()
    [9.5]
    """
    columns = {"date": date_column, "ticker": ticker_column, "close": close_column}
    market = find_market("prices", {"prices": calendar}) if calendar else None
    hints = Hints(date_order, decimal, columns, encoding, market)
    reading = read_with_hints(source, hints)
    hints.check_used()
    return reading


def read_with_hints(source: Path | str | pd.DataFrame, hints: Hints) -> Reading:
    """As `read_closes`, for a source that may lack the columns that `hints` names."""
    origin = "DataFrame" if isinstance(source, pd.DataFrame) else str(source)
    noted: list[tuple[str, str]] = []
    parts: list[Quotes] = []
    simulated, count = False, 0
    for table in load_tables(source, partial(find_header, hints=hints), hints.encoding, noted):
        for block, date_column in dated_blocks(table, hints):
            parts.append(take_quotes(block, date_column, hints))
            count += parts[-1].prices.size
            check_limit(origin, count, limits.MAX_PRICES, "prices")
        simulated |= table.simulated
        noted += [(table.origin, note) for note in table.notes]

    notes: list[str] = []
    closes, factors = assemble(origin, name_by_permanent_ids(parts, notes), notes)
    if hints.expects_prices:
        check_are_prices(origin, closes)
    adjusted = all(part.adjusted or part.factors is not None for part in parts)
    if factors is not None:
        title = next(part.factor_title for part in parts if part.factor_title)
        closes, fitted = apply_factors(closes, factors, title, notes)
        adjusted &= fitted
    alike = pd.Index(
        [skeleton(ticker).replace(".", "") for ticker in closes.columns.tolist()]
    ).duplicated(keep=False)
    if alike.any():
        notes.append(
            f"kept apart tickers that look alike: {listed(closes.columns[alike].tolist())}"
        )
    noted += [(origin, note) for note in notes]
    return Reading(closes, signed_notes(noted), simulated, adjusted)
