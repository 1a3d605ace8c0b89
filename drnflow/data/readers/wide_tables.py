"""Closes from a wide table: a column is one stock, or one field of a stock."""

import re
from dataclasses import replace

import numpy as np

from drnflow.data.readers import evidence, names
from drnflow.data.readers.fields import Split
from drnflow.data.readers.layout import Layout, first_with_prices, likeliest_close, ranked_closes
from drnflow.data.readers.names import listed
from drnflow.data.readers.numbers import Prices, parse_prices
from drnflow.data.readers.quotes import Quotes
from drnflow.errors import InputError

_DATE_PART = re.compile("[Yy]ear|[Qq]uarter|[Mm]onth|[Ww]eek(day)?|[Dd]ay")  # DAY is a ticker
_DECIMAL = re.compile(r"\d+[.,](?!0$)\d+")  # 7203.0 is a ticker


def by_fields(layout: Layout, splits: dict[int, Split]) -> Quotes:
    """A wide table with several fields for each ticker."""
    table = layout.table
    fields = {column: field for column, (field, _) in splits.items()}
    named = {list(fields)[at] for at in layout.hints.named("close", list(fields.values()))}
    layout.hints.used.update(["close"] if named else [])
    by_ticker: dict[str, list[int]] = {}
    for column, (_, ticker) in splits.items():
        by_ticker.setdefault(ticker, []).append(column)
    plain = set(_ticker_columns(layout, [at for at in fields if not fields[at]]))
    labels, choices = [], []
    for ticker, own in by_ticker.items():
        closes = (
            [at for at in own if at in named]
            or ranked_closes(own, fields)
            or [at for at in own if at in plain]
        )
        if not closes and all(fields.values()):
            raise table.error(f"{ticker!r} has no 'Close' or 'Adj Close' column. Add one.")
        # Columns of one name are all read, and must agree.
        for twin in (at for at in closes if fields[at] == fields[closes[0]]):
            labels.append(ticker)
            choices.append([twin, *(at for at in closes if fields[at] != fields[twin])])
    if not choices:
        raise table.error("no column has both a ticker and a close. Name both in the header.")
    layout.check_extent(len(set(labels)))
    owners = np.arange(len(labels))[None, :]
    prices, taken = first_with_prices(layout, choices, owners, labels)
    if sources := sorted({fields[at] for at in taken} - {""}):
        table.notes.append(f"took the closes from {listed(sources)}")
    if plain:
        others = [layout.titles[at] for at in fields if fields[at] and at not in taken]
        table.set_aside("columns that are not closes", others)
    quotes = layout.quotes(labels, owners, prices)
    quotes.adjusted = all(
        names.rank(fields[at], names.CLOSES) == names.ADJUSTED_CLOSE for at in taken
    )
    return quotes


def by_columns(layout: Layout) -> Quotes:
    """A wide table, unless its values show that the columns are not different stocks."""
    table = layout.table
    columns = layout.columns if table.as_given else _ticker_columns(layout, layout.columns)
    if not columns:
        raise table.error("no column holds prices. Give one a ticker, or one called 'Close'.")
    layout.check_extent(len(columns))
    try:
        prices = parse_prices(table, columns, layout.hints.decimal)
    except InputError:  # a cell such as 1.2M is not the fault if the layout is
        _check_are_stocks(layout, columns, evidence.probe(table, columns))
        raise
    if layout.hints.expects_prices and not table.as_given:
        _check_are_stocks(layout, columns, prices)
    labels = [layout.titles[column] for column in columns]
    return replace(layout.quotes(labels, np.arange(len(columns))[None, :], prices), wide=True)


def _check_are_stocks(layout: Layout, columns: list[int], values: Prices) -> None:
    titles = [layout.titles[column] for column in columns]
    if evidence.one_stocks_prices(values, titles):
        problem = "the columns keep together as one stock's highs, lows and closes do"
    elif odd := evidence.not_prices(values, titles, layout.days):
        kinds = " or ".join(sorted(set(odd.values())))
        problem = f"the values of {listed([titles[at] for at in odd])} look like {kinds}"
    else:
        return
    raise layout.refusal(
        f"{problem}, and no column is known to be a close (if all are stocks' prices, give a long "
        "table of date, ticker and close)",
        "close",
        likeliest_close(layout, columns),
    )


def _ticker_columns(layout: Layout, columns: list[int]) -> list[int]:
    """The columns less those that are empty, count rows, hold words or name another field."""
    table = layout.table
    kinds = [dtype.kind for dtype in table.body.dtypes]
    kept, unused = [], []
    for column in columns:
        title = layout.titles[column]
        if names.is_unnamed(title) and table.is_empty(column):
            continue
        if (
            (kinds[column] not in "fiu" and evidence.holds_words(table, column))
            or evidence.counts_rows(table, column)
            or _DATE_PART.fullmatch(title)
            or names.is_other_field(title)
        ):
            unused.append(table.title(column))
        elif names.is_unnamed(title):
            raise table.error("it has values, but no name. Give its ticker.", column=column)
        elif _DECIMAL.fullmatch(title):
            raise table.error(f"the header holds {title!r}, a price. Name each column's ticker.")
        else:
            kept.append(column)
    table.set_aside("columns that hold no prices", unused)
    return kept
