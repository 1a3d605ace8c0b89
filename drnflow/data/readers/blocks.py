"""Find the column of dates, or cut a table whose stocks have dates of their own into blocks."""

from dataclasses import replace
from itertools import pairwise

from drnflow.data.readers import evidence, names
from drnflow.data.readers.dates import is_compact_date, looks_like_date
from drnflow.data.readers.headers import likeliest_dates
from drnflow.data.readers.hints import Hints
from drnflow.data.readers.numbers import looks_like_number
from drnflow.data.readers.table import TOP_ROWS, Table, as_text


def dated_blocks(table: Table, hints: Hints) -> list[tuple[Table, int]]:
    """The table and its column of dates, or several where each stock has dates of its own."""
    dates = _date_columns(table, hints)
    if len(dates) == 1:
        return [(table, dates[0])]
    titles = table.names
    spans = [] if len(names.best(titles, names.TICKERS[:1])) == 1 else _spans(table, dates)
    if not spans:
        raise table.error(
            f"{names.listed([titles[at] for at in dates])} all hold dates. If each stock has its "
            "own, give all stocks the same columns, and remove any others. "
            + hints.advice("date", titles, dates[0])
        )
    blocks = [_block(table, span, hints) for span in spans]
    dated = [block for block in blocks if _holding_dates(block, [0], named=True)]
    failed = [block for block in blocks if not _holding_dates(block, [0], named=True)]
    table.set_aside("stocks without dates", [block.name or block.names[1] for block in failed])
    return [(block, 0) for block in dated]


def _spans(table: Table, dates: list[int]) -> list[list[int]]:
    """Each block's columns, dates first. There are none unless one way of cutting is right."""
    titles = table.names
    filled = [at for at, title in enumerate(titles) if title or not table.is_empty(at)]
    places = [place for place, at in enumerate(filled) if at in dates]
    width, *other_widths = {after - place for place, after in pairwise(places)}
    if other_widths or width == 1:
        return []
    # The dates may stand anywhere in a block, so the columns beside the blocks must decide.
    length = width * len(places)
    beside = {
        start: filled[:start] + filled[start + length :]
        for start in range(max(places[0] - width + 1, 0), min(places[0], len(filled) - length) + 1)
    }
    starts = [
        start
        for start, others in beside.items()
        if len(beside) == 1
        or all(evidence.holds_words(table, at) or evidence.counts_rows(table, at) for at in others)
    ]
    if len(starts) != 1:
        return []
    (start,) = starts
    table.set_aside("columns beside the stocks' own", [table.title(at) for at in beside[start]])
    spans = [filled[first : first + width] for first in range(start, start + length, width)]
    return [sorted(span, key=lambda at: at not in dates) for span in spans]


def _block(table: Table, columns: list[int], hints: Hints) -> Table:
    header = [[row[at] for at in columns] for row in table.header]
    body = table.body[columns].set_axis(range(len(columns)), axis=1)
    block = replace(table, header=header, body=body, name="")
    # One name over the block, or over its dates alone, is the stock's.
    over = {name for name in header[0] if name and not names.is_one_of(name, names.DATES)}
    if len(over) == 1 and (len(header) > 1 or not any(header[0][1:])):
        fields = header[-1][1:]
        known = names.best(fields, names.CLOSES + names.OTHER_FIELDS) + hints.named("close", fields)
        block.name = over.pop()
        block.header = [["Date", *(fields if known or fields[1:] else ["Close"])]]
    return block


def _holding_dates(table: Table, columns: list[int], named: bool) -> list[int]:
    tops = {column: table.body[column].iloc[:TOP_ROWS].tolist() for column in columns}
    return [
        at for at in tops if any(looks_like_date(as_text(cell), named=named) for cell in tops[at])
    ]


def _date_columns(table: Table, hints: Hints) -> list[int]:
    titles = table.names
    chosen = hints.named("date", titles)
    for columns in (chosen, names.best(titles, names.DATES)):
        if dated := {titles[at] for at in _holding_dates(table, columns, named=True)}:
            hints.used.update(["date"] if columns is chosen else [])
            return [at for at in columns if titles[at] in dated]  # with any whose download failed
    first = table.cells(table.body.iloc[:1])[0]
    kinds = [dtype.kind for dtype in table.body.dtypes]
    unnamed = [
        at for at, cell in enumerate(first) if kinds[at] in "OM" and not looks_like_number(cell)
    ]
    compact = [at for at, cell in enumerate(first) if is_compact_date(cell)]
    if found := _holding_dates(table, unnamed, named=False) or compact:
        return found
    advice = hints.advice("date", titles, likeliest_dates(titles, first))
    raise table.error(f"no column is known to hold dates. {advice}")
