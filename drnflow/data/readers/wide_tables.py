"""Closes from a wide table: a column is one stock, or one field of a stock."""

import re
from collections import Counter
from dataclasses import replace
from itertools import chain, takewhile

import numpy as np

from drnflow.data.readers import names, plausibility
from drnflow.data.readers.quotes import Quotes, take_quotes
from drnflow.data.readers.table import Rows, Table
from drnflow.errors import listed

Key = tuple[str, str]  # what a column holds: a field and a ticker, either of which may be ""
# ('Close', 'BP.L'), as pandas writes a header of two rows in one
_TUPLE = re.compile(r"""\(['"](.*)['"], ['"]?(.*?)['"]?\)""")
_SEPARATOR = re.compile(r"[-._ :|(]+")
_MARKET_SYMBOL = re.compile(r"[A-Z\d]+(\.[A-Z]{1,2})?")  # AAPL or BP.L, with no room for a field
_DATE_PART = re.compile("[Yy]ear|[Qq]uarter|[Mm]onth|[Ww]eek(day)?|[Dd]ay")  # DAY is a ticker
_DECIMAL = re.compile(r"\d+[.,](?!0$)\d+")  # 7203.0 is a ticker


def has_only_tickers(table: Table) -> bool:
    """Whether a frame of numbers has a row a date, and no title that is surely not a ticker."""
    words = {word for title in table.titles for word in (title, *re.split(r"[\W_]", title))}
    not_symbols = [word for word in words if not names.is_short_symbol(word)]
    return (
        table.day_count() == len(table.days)
        and len(table.columns) > 0
        and all(table.titles[col] for col in table.columns)
        and not table.hints.chosen("close", table.titles)
        and not any(map(names.is_surely_other_field, words))
        and not names.best_matches(not_symbols, "close")
    )


def read_wide(table: Table) -> Quotes:
    """A wide table, unless its values show that the columns are not different stocks."""
    if keys := _column_keys(table):
        return _by_fields(table, keys)
    columns = _ticker_columns(table, table.columns)
    if not columns:
        raise table.error("no column holds prices. Give one a ticker, or one called 'Close'.")
    quotes = read_as_stocks(table, columns)
    if table.hints.expects_prices:
        plausibility.check_are_stocks(table, columns, quotes.prices)
    return quotes


def read_as_stocks(table: Table, columns: list[int]) -> Quotes:
    """Each of these columns as the closes of the stock that its title names."""
    quotes = take_quotes(
        table,
        labels=[table.titles[col] for col in columns],
        stock_index=np.arange(len(columns))[None, :],
        choices=[[col] for col in columns],
        fields=[""] * len(table.titles),
    )
    return replace(quotes, wide=True)


def _by_fields(table: Table, keys: dict[int, Key]) -> Quotes:
    """A wide table with several fields for each ticker."""
    fields = [keys.get(col, ("", ""))[0] for col in range(len(table.titles))]
    chosen = set(table.hints.chosen("close", fields))
    if chosen:
        table.hints.used.add("close")
    by_ticker: dict[str, list[int]] = {}
    for column, (_, ticker) in keys.items():
        by_ticker.setdefault(ticker, []).append(column)
    fieldless = set(_ticker_columns(table, [col for col in keys if not fields[col]]))
    labels, choices = [], []
    for ticker, columns in by_ticker.items():
        closes = (
            [col for col in columns if col in chosen]
            or names.ranked(columns, fields, *names.CLOSES)
            or [col for col in columns if col in fieldless]
        )
        if not closes and all(fields[col] for col in keys):
            raise table.error(f"{ticker!r} has no 'Close' or 'Adj Close' column. Add one.")
        # Columns of one name are all read, and must agree.
        next_best = [col for col in closes if fields[col] != fields[closes[0]]]
        for best in (col for col in closes if col not in next_best):
            labels.append(ticker)
            choices.append([best, *next_best])
    if not choices:
        raise table.error("no column has both a ticker and a close. Name both in the header.")
    taken = {columns[0] for columns in choices}
    if sources := sorted({fields[col] for col in taken} - {""}):
        table.notes.append(f"took the closes from {listed(sources)}")
    others = [table.titles[col] for col in keys if fieldless and fields[col] and col not in taken]
    table.set_aside("columns that are not closes", others)
    stock_index = np.arange(len(labels))[None, :]
    return take_quotes(
        table, labels=labels, stock_index=stock_index, choices=choices, fields=fields
    )


def _ticker_columns(table: Table, columns: list[int]) -> list[int]:
    """The columns less those that are empty, count rows, hold words or name another field."""
    numeric = table.numeric_columns()
    of_tickers, unused = [], []
    for column in columns:
        title = table.titles[column]
        if names.is_unnamed(title) and table.is_empty(column):
            continue
        if (
            (column not in numeric and plausibility.holds_words(table, column))
            or plausibility.counts_rows(table, column)
            or _DATE_PART.fullmatch(title)
            or names.is_surely_other_field(title)
        ):
            unused.append(table.label(column))
        elif names.is_unnamed(title):
            raise table.error("it has values, but no name. Give its ticker.", column=column)
        elif _DECIMAL.fullmatch(title):
            raise table.error(f"the header holds {title!r}, a price. Name each column's ticker.")
        else:
            of_tickers.append(column)
    table.set_aside("columns that hold no prices", unused)
    return of_tickers


def _column_keys(table: Table) -> dict[int, Key]:
    """The field and the ticker of the columns, if the header gives fields.

    In a header of one row, a column that names no field has the field "".
    """
    rows = [[row[column] for column in table.columns] for row in table.header]
    tuples = [_TUPLE.fullmatch(title) for title in rows[0]]
    if len(rows) == 1 and any(tuples):
        others = [
            title for title, found in zip(rows[0], tuples, strict=True) if title and not found
        ]
        table.set_aside("columns that name no field and ticker", others)
        rows = [[found[level] if found else "" for found in tuples] for level in (1, 2)]
    only_symbols = len(rows) == 1 and all(map(_MARKET_SYMBOL.fullmatch, rows[0]))
    if only_symbols and not table.hints.columns.get("close"):
        return {}
    if len(rows) == 1:
        keys = _keys_from_joined_titles(table, rows[0])
    else:
        keys = _keys_from_two_rows(table, rows)
    by_column = zip(table.columns, keys, strict=False)
    return {col: (field, ticker) for col, (field, ticker) in by_column if ticker}


def _keys_from_two_rows(table: Table, rows: Rows) -> list[Key]:
    """From a row of tickers and one of fields, which is the one that names a close."""
    if len(rows) != 2:
        raise table.error("the header has over two rows. Keep one of tickers and one of fields.")
    upper, lower = rows
    for col in range(1, len(upper)):  # a workbook writes a merged cell's name only once
        upper[col] = upper[col] or upper[col - 1]
    pairs = [(up, low) if low else ("", "") for up, low in zip(upper, lower, strict=True)]
    ways_to_find_closes = (  # from the surest
        lambda row: table.hints.chosen("close", row),
        lambda row: names.best_matches(row, "close"),
        lambda row: names.best_matches(row, "vague_close"),
    )
    for closes_in in ways_to_find_closes:
        if closes_in(upper):
            return pairs
        if closes_in(lower):
            return [(field, ticker) for ticker, field in pairs]
    advice = table.hints.advice("close", list(dict.fromkeys(chain(*pairs))))
    raise table.error(f"the header gives each ticker fields, but none says 'Close'. {advice}")


def _cuts(title: str) -> list[tuple[str, str]]:
    """Every way to cut a title into a left and a right part."""
    cuts = [
        (title[: gap.start()], title[gap.end() :].rstrip(")")) for gap in _SEPARATOR.finditer(title)
    ]
    return [(left, right) for left, right in cuts if left and right]


def _cut_at_fields(cuts: dict[str, list[tuple[str, str]]], fields: set[str]) -> dict[str, Key]:
    """The titles that end in a field, or those that start with one if they are more."""
    field_last: dict[str, Key] = {}
    field_first: dict[str, Key] = {}
    for title, halves in cuts.items():
        for left, right in halves:  # of two fields that fit, "Adj Close" wins over "Close"
            if right in fields:
                field_last.setdefault(title, (right, left))
            if left in fields:
                field_first[title] = (left, right)
    return max(field_last, field_first, key=len)


def _keys_from_joined_titles(table: Table, titles: list[str]) -> list[Key]:
    """From titles such as BP.L.Close, or none if the titles are only tickers.

    "Close Brothers" could be cut in that way too, so a cut needs the support of other titles.
    """
    cuts = {title: _cuts(title) for title in titles if title}
    titles_with = Counter(part for title in cuts for part in {title}.union(*cuts[title]))
    parts = list(titles_with)

    chosen_closes = {parts[place] for place in table.hints.chosen("close", parts)}
    keys = _cut_at_fields(cuts, chosen_closes)
    tickers_recur = all(titles_with[ticker] > 1 for _, ticker in keys.values())
    if keys and (len(keys) == len(cuts) or tickers_recur):
        return [keys.get(title, ("", "")) for title in titles]

    keys = _cut_at_fields(cuts, {part for part in parts if names.means(part, *names.FIELDS)})
    with_close = {ticker for field, ticker in keys.values() if names.means(field, *names.CLOSES)}
    if len(cuts) == 1 and not with_close:
        return []  # a lone title, such as "High yield spread"
    if len(keys) < len(cuts) and (grid := _grid(list(cuts))):
        keys = dict(zip(cuts, _keys_from_two_rows(table, grid), strict=True))
    elif len(keys) < len(cuts):  # a cut stands only if its ticker has another column too
        field_counts = Counter(ticker for _, ticker in keys.values())
        keys = {
            title: (field, ticker)
            for title, (field, ticker) in keys.items()
            if (ticker in with_close and field_counts[ticker] > 1)
            or (names.is_surely_other_field(field) and titles_with[ticker] > 1)
        }
    if all(names.rank(field, "other_field") == 1 for field, _ in keys.values()):
        return []  # only fields that are real tickers too, as in LOW.L
    return [keys.get(title, ("", title)) for title in titles]


def _grid(titles: list[str]) -> Rows | None:
    """The titles' two halves, if each first half comes with each second one.

    Points and dashes do not count as separators here: RIO.L and RIO.AX are two stocks.
    """
    at_last_separator = r"(.+)[_:|(](.+?)\)?"
    at_first_separator = r"(.+?)[_:|](.+)"
    after_capitals = r"([^a-z ]+) (.*[a-z].*)(?<!Equity)"  # BP.L Mid, but not BP/ LN Equity
    for pattern in (at_last_separator, at_first_separator, after_capitals):
        matches = takewhile(bool, map(re.compile(pattern).fullmatch, titles))
        halves = [found.groups() for found in matches if found]
        rows = [list(row) for row in zip(*halves, strict=True)]
        counts = [len(set(row)) for row in rows]
        if halves and min(counts) > 1 and counts[0] * counts[1] == len(set(halves)) == len(titles):
            return rows
    return None
