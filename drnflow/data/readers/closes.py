"""One frame of closes, or of other dated numbers, from a file, a folder or a DataFrame."""

from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Unpack

import pandas as pd

from drnflow import limits
from drnflow.data.markets import find_market
from drnflow.data.readers import evidence, names
from drnflow.data.readers.dates import is_compact_date, looks_like_date, take_dates
from drnflow.data.readers.evidence import check_are_prices
from drnflow.data.readers.formats import Source, load_tables, origin_of
from drnflow.data.readers.headers import above_dates
from drnflow.data.readers.hints import DateOrder, Hints, Options
from drnflow.data.readers.long_tables import by_rows
from drnflow.data.readers.numbers import looks_like_number
from drnflow.data.readers.quotes import Quotes, assemble
from drnflow.data.readers.table import TOP_ROWS, SetAside, Table, as_text, check_limit, signed_notes
from drnflow.data.readers.wide_tables import by_columns, is_plain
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
    for table in load_tables(source, above_dates, hints, notes):
        if table.body.empty:
            tables_notes.append((table.origin, SetAside("set aside, as it has no rows")))
            continue
        for block in dated_blocks(table):
            block.as_given = block.as_given and is_plain(block)
            parts.append(by_rows(block) or by_columns(block))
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
        notes=signed_notes(tables_notes + [(origin, note) for note in notes]),
        simulated=simulated,
        adjusted=adjusted,
        date_order=date_orders.pop() if len(date_orders) == 1 else None,
    )


def dated_blocks(table: Table) -> list[Table]:
    """The table with its `days`, or several where each stock has dates of its own."""
    dates = _date_columns(table)
    if len(dates) == 1:
        blocks, date_column = [table], dates[0]
    else:
        blocks, date_column = _blocks(table, dates), 0
    for block in blocks:
        take_dates(block, date_column, tidy=True)
        block.refuse_misfits(short_too=True)
        block.titles[date_column] = ""
    return blocks


def _date_columns(table: Table) -> list[int]:
    """Those that the user names, or else that are called dates, or else that look like dates."""
    titles = table.titles
    chosen = table.hints.named("date", titles)
    for columns in (chosen, names.best(titles, "date")):
        if dated := {titles[at] for at in columns if _holds_dates(table, at, named=True)}:
            if columns is chosen:
                table.hints.used.add("date")
            return [at for at in columns if titles[at] in dated]  # with any whose download failed

    (first_row,) = table.cells([0])
    kinds = [dtype.kind for dtype in table.body.dtypes]
    worded = [
        at for at in table.columns if kinds[at] in "OM" and not looks_like_number(first_row[at])
    ]
    written = [at for at in worded if _holds_dates(table, at, named=False)]
    compact = [at for at, cell in enumerate(first_row) if is_compact_date(cell)]
    if not (written or compact):
        raise table.refusal("no column is known to hold dates", "date")
    return written or compact


def _holds_dates(table: Table, column: int, named: bool) -> bool:
    top = table.body[column].iloc[:TOP_ROWS].tolist()
    return any(looks_like_date(as_text(cell), named) for cell in top)


def _blocks(table: Table, dates: list[int]) -> list[Table]:
    """A table for each stock, with its dates first."""
    is_long = sum(names.surely_means(title, "ticker") for title in table.titles) == 1
    spans = [] if is_long else _spans(table, dates)
    if not spans:
        raise table.refusal(
            f"{listed([table.titles[at] for at in dates])} all hold dates. If each stock has "
            "its own, give all stocks the same columns, and remove any others",
            "date",
        )
    blocks, undated = [], []
    for span in spans:
        block = _block(table, span)
        if _holds_dates(block, 0, named=True):
            blocks.append(block)
        else:
            undated.append(block.name or block.titles[1])
    table.set_aside("stocks without dates", undated)
    return blocks


def _spans(table: Table, dates: list[int]) -> list[list[int]]:
    """Each block's columns, dates first. There are none unless one way of cutting is right."""
    filled = [at for at, title in enumerate(table.titles) if title or not table.is_empty(at)]
    places = [place for place, at in enumerate(filled) if at in dates]
    width, *other_widths = {after - place for place, after in pairwise(places)}
    if other_widths or width == 1:
        return []

    # The dates may stand anywhere in a block. The right cut leaves no prices beside the blocks.
    length = width * len(places)
    starts = range(max(places[0] - width + 1, 0), min(places[0], len(filled) - length) + 1)
    cuts = {start: filled[:start] + filled[start + length :] for start in starts}
    if len(cuts) > 1:
        cuts = {
            start: beside
            for start, beside in cuts.items()
            if all(
                evidence.holds_words(table, at) or evidence.counts_rows(table, at) for at in beside
            )
        }
    if len(cuts) != 1:
        return []
    start, beside = cuts.popitem()
    table.set_aside("columns beside the stocks' own", [table.label(at) for at in beside])
    spans = [filled[first : first + width] for first in range(start, start + length, width)]
    return [sorted(span, key=lambda at: at not in dates) for span in spans]


def _block(table: Table, columns: list[int]) -> Table:
    """These columns as a table. One name over them, or over their dates alone, is the stock's."""
    header = [[row[at] for at in columns] for row in table.header]
    body = table.body[columns].set_axis(range(len(columns)), axis=1)
    over = {title for title in header[0] if title and not names.means(title, "date")}
    is_named = len(over) == 1 and (len(header) > 1 or not any(header[0][1:]))
    if not is_named:
        return replace(table, header=header, body=body, name="")
    fields = header[-1][1:]
    is_known = names.best(fields, *names.FIELDS) or table.hints.named("close", fields)
    if len(fields) == 1 and not is_known:
        fields = ["Close"]
    return replace(table, header=[["Date", *fields]], body=body, name=over.pop())
