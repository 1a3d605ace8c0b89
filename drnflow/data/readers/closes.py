"""One frame of closes, or of other dated numbers, from a file, a folder or a DataFrame."""

from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Unpack

import pandas as pd

from drnflow import limits
from drnflow.data.markets import find_market
from drnflow.data.readers import names, plausibility
from drnflow.data.readers.dates import is_compact_date, looks_like_date, take_dates
from drnflow.data.readers.formats import Source, load_tables, origin_of
from drnflow.data.readers.headers import header_above_dates
from drnflow.data.readers.hints import DateOrder, Hints, Options
from drnflow.data.readers.long_tables import read_long
from drnflow.data.readers.numbers import looks_like_number
from drnflow.data.readers.plausibility import check_are_prices
from drnflow.data.readers.quotes import Quotes, assemble
from drnflow.data.readers.table import (
    TOP_ROWS,
    SetAside,
    Table,
    as_text,
    attributed_notes,
    check_limit,
)
from drnflow.data.readers.wide_tables import has_only_tickers, read_as_stocks, read_wide
from drnflow.errors import InputError, listed


@dataclass(frozen=True)
class Reading:
    """What `read_closes` found.

    Attributes:
        closes: A row a date and a column a ticker, as in `MarketPrices.closes`.
        notes: What was set aside or decided on the way.
        simulated: Whether the source is marked as simulated.
        adjusted: Whether the source says that every stock's closes are adjusted for splits.
        date_order: "day" or "month", if dates such as 31/01/2024 were all read in one order.
    """

    closes: pd.DataFrame
    notes: list[str]
    simulated: bool = False
    adjusted: bool = False
    date_order: DateOrder | None = None


def read_closes(
    source: Source,
    *,
    date_column: str | None = None,
    ticker_column: str | None = None,
    close_column: str | None = None,
    calendar: str | None = None,
    **options: Unpack[Options],
) -> Reading:
    """Read closing prices, in any of the shapes that the manual lists.

    Args:
        source: A file, a folder or a zip archive of files, or a DataFrame.
        date_column: The header of the dates, in the files that have it.
        ticker_column: The header of the tickers, likewise.
        close_column: The header of the closes, likewise.
        calendar: The exchange, such as "XTKS", whose trading days place evening stamps.
        options: `date_order`, `decimal` and `encoding`.

    >>> table = pd.DataFrame({"day": ["2024-01-31"], "firm": ["abc"], "mid": [9.5], "size": [70]})
    >>> read_closes(table, ticker_column="firm", close_column="mid").closes["ABC"].tolist()
    [9.5]
    """
    columns = {"date": date_column, "ticker": ticker_column, "close": close_column}
    market = find_market("prices", {"prices": calendar}) if calendar else None
    hints = Hints(**options, columns=columns, market=market, expects_prices=True)
    reading = read_with_hints(source, hints)
    hints.check_used()
    return reading


def read_with_hints(source: Source, hints: Hints) -> Reading:
    """As `read_closes`, for a source that may lack the columns that `hints` names."""
    origin = origin_of(source)
    notes: list[str] = []  # on the source as a whole
    tables_notes: list[tuple[str, str]] = []  # each after its table's origin
    parts: list[Quotes] = []
    date_orders: set[DateOrder] = set()
    simulated, price_count = False, 0
    for table in load_tables(source, header_above_dates, hints, notes):
        if table.body.empty:
            tables_notes.append((table.origin, SetAside("set aside, as it has no rows")))
            continue
        for block in _dated_blocks(table):
            parts.append(_quotes_of(block))
            price_count += parts[-1].prices.size
            check_limit(origin, price_count, limits.MAX_PRICES, "prices")
        simulated |= table.simulated
        date_orders |= table.date_orders
        tables_notes += [(table.origin, note) for note in table.notes]
    if not parts:
        raise InputError(f"{origin}: there are no rows below the header. Export it again.")

    closes, adjusted = assemble(origin, parts, notes)
    if hints.expects_prices:
        check_are_prices(origin, closes)
    return Reading(
        closes=closes,
        notes=attributed_notes(tables_notes + [(origin, note) for note in notes]),
        simulated=simulated,
        adjusted=adjusted,
        date_order=date_orders.pop() if len(date_orders) == 1 else None,
    )


def _quotes_of(table: Table) -> Quotes:
    """The closes of a table with its `days`, in whichever layout it has."""
    if table.is_dated_frame and has_only_tickers(table):
        return read_as_stocks(table, table.columns)
    return read_long(table) or read_wide(table)


def _dated_blocks(table: Table) -> list[Table]:
    """The table with its `days` or, where each stock has dates of its own, a *block* for each."""
    dates = _date_columns(table)
    if len(dates) == 1:
        blocks, date_column = [table], dates[0]
    else:
        blocks, date_column = _blocks(table, dates), 0
    for block in blocks:
        take_dates(block, date_column, drop_undated=True)
        block.refuse_uneven_rows(short_too=True)
        block.titles[date_column] = ""  # so that no later step takes it for a ticker or a field
    return blocks


def _date_columns(table: Table) -> list[int]:
    """Those that the user names, or else that are called dates, or else that look like dates."""
    titles = table.titles

    def with_dates(columns: list[int]) -> list[int]:
        """An empty column counts if a dated one has its title: its stock's download failed."""
        dated = {titles[col] for col in columns if _holds_dates(table, col, named=True)}
        return [col for col in columns if titles[col] in dated]

    if chosen := with_dates(table.hints.chosen("date", titles)):
        table.hints.used.add("date")
        return chosen
    if called_dates := with_dates(names.best_matches(titles, "date")):
        return called_dates

    (first_row,) = table.cells([0])
    kinds = [dtype.kind for dtype in table.body.dtypes]
    not_numbers = [
        col for col in table.columns if kinds[col] in "OM" and not looks_like_number(first_row[col])
    ]
    written = [col for col in not_numbers if _holds_dates(table, col, named=False)]
    compact = [col for col, cell in enumerate(first_row) if is_compact_date(cell)]
    if not (written or compact):
        raise table.role_error("no column is known to hold dates", "date")
    return written or compact


def _holds_dates(table: Table, column: int, named: bool) -> bool:
    top = table.body[column].iloc[:TOP_ROWS].tolist()
    return any(looks_like_date(as_text(cell), named) for cell in top)


def _blocks(table: Table, dates: list[int]) -> list[Table]:
    """A table for each stock, with its dates first."""
    is_long = sum(names.surely_means(title, "ticker") for title in table.titles) == 1
    columns_by_block = [] if is_long else _block_columns(table, dates)
    if not columns_by_block:
        raise table.role_error(
            f"{listed([table.titles[col] for col in dates])} all hold dates. If each stock has "
            "its own, give all stocks the same columns, and remove any others",
            "date",
        )
    blocks, undated = [], []
    for columns in columns_by_block:
        block = _block(table, columns)
        if _holds_dates(block, 0, named=True):
            blocks.append(block)
        else:
            undated.append(block.name or block.titles[1])
    table.set_aside("stocks without dates", undated)
    return blocks


def _block_columns(table: Table, dates: list[int]) -> list[list[int]]:
    """Each block's columns, dates first. There are none unless just one way of cutting is right."""
    # Places count only these columns, so blank ones between the blocks do not matter.
    filled = [col for col, title in enumerate(table.titles) if title or not table.is_empty(col)]
    date_places = [place for place, col in enumerate(filled) if col in dates]
    width, *other_widths = {after - place for place, after in pairwise(date_places)}
    if other_widths or width == 1:
        return []
    length = width * len(date_places)

    def beside_blocks(start: int) -> list[int]:
        return filled[:start] + filled[start + length :]

    def holds_no_prices(column: int) -> bool:
        return plausibility.holds_words(table, column) or plausibility.counts_rows(table, column)

    # The dates may stand anywhere in a block. The right cut leaves no prices beside the blocks.
    earliest = max(date_places[0] - width + 1, 0)
    latest = min(date_places[0], len(filled) - length)
    starts = list(range(earliest, latest + 1))
    if len(starts) > 1:
        starts = [start for start in starts if all(map(holds_no_prices, beside_blocks(start)))]
    if len(starts) != 1:
        return []
    (start,) = starts
    unused = [table.label(col) for col in beside_blocks(start)]
    table.set_aside("columns beside the stocks' own", unused)
    blocks = [filled[first : first + width] for first in range(start, start + length, width)]
    return [sorted(block, key=lambda col: col not in dates) for block in blocks]


def _block(table: Table, columns: list[int]) -> Table:
    """These columns as a table. One name over them, or over their dates alone, is the stock's."""
    header = [[row[col] for col in columns] for row in table.header]
    body = table.body[columns].set_axis(range(len(columns)), axis=1)
    names_above = {title for title in header[0] if title and not names.means(title, "date")}
    is_named = len(names_above) == 1 and (len(header) > 1 or not any(header[0][1:]))
    if not is_named:
        return replace(table, header=header, body=body, name="")
    fields = header[-1][1:]
    is_known = names.best_matches(fields, *names.FIELDS) or table.hints.chosen("close", fields)
    if len(fields) == 1 and not is_known:
        fields = ["Close"]
    return replace(table, header=[["Date", *fields]], body=body, name=names_above.pop())
