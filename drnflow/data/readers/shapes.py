"""Tell whether a table of prices is long, one stock's, or wide."""

import re

import numpy as np
import pandas as pd

from drnflow.data.readers import evidence, names
from drnflow.data.readers.dated_rows import take_dates
from drnflow.data.readers.fields import split_header
from drnflow.data.readers.hints import Hints
from drnflow.data.readers.layout import Layout, likeliest_close, ranked_closes
from drnflow.data.readers.long_tables import by_rows
from drnflow.data.readers.names import listed
from drnflow.data.readers.numbers import is_missing
from drnflow.data.readers.quotes import Quotes
from drnflow.data.readers.table import Table
from drnflow.data.readers.wide_tables import by_columns, by_fields


def take_quotes(table: Table, date_column: int, hints: Hints) -> Quotes:
    """The closes of a table that is long, one stock's, wide, or wide with several fields."""
    days = take_dates(table, date_column, hints)
    titles = table.names
    titles[date_column] = ""
    columns = [column for column in range(len(titles)) if column != date_column]
    layout = Layout(table, days, titles, columns, hints)
    if table.as_given and _is_plain(layout):
        return by_columns(layout)
    table.as_given = False
    if len(table.header) == 1:
        owner = _ticker_column(layout)
        if closes := _close_columns(layout, owner):
            return by_rows(layout, closes, owner)
    if splits := split_header(table, columns, hints):
        return by_fields(layout, splits)
    return by_columns(layout)


def _is_plain(layout: Layout) -> bool:
    """Whether a frame of numbers has a row a date, and no header that is surely not a ticker."""
    sure = names.CLOSES[: names.VAGUE_CLOSE] + names.OTHER_FIELDS[:1]
    words = {word for title in layout.titles for word in (title, *re.split(r"[\W_]", title))}
    return (
        len(set(layout.days.tolist())) == len(layout.days)
        and 0 < len(layout.columns) == sum(map(bool, layout.titles))
        and not layout.hints.named("close", layout.titles)
        and not names.best([word for word in words if not names.is_symbol(word)], sure)
    )


def _ticker_column(layout: Layout) -> int | None:
    """The column that says whose each row is. RIC or SYM could also head a stock's prices."""
    table, titles = layout.table, layout.titles
    named = layout.hints.named("ticker", titles)
    long = 3 * len(pd.unique(layout.days.view(np.int64))) < 2 * len(layout.days)
    for column in named[:1] + names.best(titles, names.TICKERS)[:1]:
        cells = table.labels(column)
        words = any(not (is_missing(cell) or re.match(r"\W*\d[\d\W]*$", cell)) for cell in cells)
        codes = all(cell.isalnum() or not cell for cell in cells)
        surely_named = column in named or names.rank(titles[column], names.TICKERS) == 0
        repeated = long or len(cells) == 1 < len(table.body)
        if words or (
            codes and (repeated or (surely_named and not names.is_symbol(titles[column])))
        ):
            layout.hints.used.update(["ticker"] if column in named else [])
            return column
    if long and (labels := evidence.label_columns(table, layout.columns, layout.days)):
        likeliest, _ = max(labels, key=lambda label: label[1])
        raise layout.refusal(
            "dates repeat, and no column is known to hold tickers", "ticker", likeliest
        )
    return None


def _close_columns(layout: Layout, owner: int | None) -> list[int]:
    """The columns that hold any stock's closes, best first, or none if each is one stock's."""
    titles, hints = layout.titles, layout.hints
    given = [column for column, title in enumerate(titles) if title and column != owner]
    fields = [titles[at] for at in given if names.is_one_of(titles[at], names.OTHER_FIELDS)]
    sure = sum(map(str.isalpha, fields)) >= 3 or any(map(names.is_other_field, fields))
    download = owner is not None or (sure and 6 * len(fields) >= len(given))
    # Among many tickers, one such as C is not the close that another file needs named.
    named = hints.named("close", titles)
    if named and (download or len(given) < 12 or not names.is_symbol(titles[named[0]])):
        hints.used.add("close")
        closes, ties = named, named
    else:
        closes, ties = ranked_closes(given, titles), names.best(titles, names.CLOSES)
        title = titles[closes[0]] if closes else ""
        vague = names.rank(title, names.CLOSES) == names.VAGUE_CLOSE and len(given) > 2
        if not download and vague and len(given) < 12 and not names.is_symbol(title):
            raise layout.refusal(f"{title!r} may be a close or a stock", "close", closes[0])
        if not download and (vague or names.is_symbol(title)):
            return []  # PX is a ticker too
    if len(ties) > 1:
        twins = listed([titles[column] for column in ties])
        raise layout.refusal(f"{twins} all look like the close", "close", ties[0])
    if closes or not download:
        return closes
    if not given:
        raise layout.table.error("no column holds prices. Add one called 'Close'.")
    if len(given) == 1 and likeliest_close(layout, given) is not None:
        return given
    raise layout.refusal(
        "no column is known to be a close", "close", likeliest_close(layout, given)
    )
