"""Closes from a wide table: a column is one stock, or one field of a stock."""

import re
from collections import Counter
from dataclasses import replace
from itertools import chain, takewhile

import numpy as np

from drnflow.data.readers import evidence, names
from drnflow.data.readers.quotes import Quotes, take_quotes
from drnflow.data.readers.table import Rows, Table
from drnflow.errors import listed

Split = tuple[str, str]  # a field and a ticker
_TUPLE = re.compile(r"""\(['"](.*)['"], ['"]?(.*?)['"]?\)""")
_JOINT = re.compile(r"[-._ :|(]+")
_MARKET_SYMBOL = re.compile(r"[A-Z\d]+(\.[A-Z]{1,2})?")  # AAPL or BP.L, with no room for a field
_DATE_PART = re.compile("[Yy]ear|[Qq]uarter|[Mm]onth|[Ww]eek(day)?|[Dd]ay")  # DAY is a ticker
_DECIMAL = re.compile(r"\d+[.,](?!0$)\d+")  # 7203.0 is a ticker


def is_plain(table: Table) -> bool:
    """Whether a frame of numbers has a row a date, and no header that is surely not a ticker."""
    words = {word for title in table.titles for word in (title, *re.split(r"[\W_]", title))}
    return (
        len(set(table.days.tolist())) == len(table.days)
        and 0 < len(table.columns) == sum(map(bool, table.titles))
        and not table.hints.named("close", table.titles)
        and not any(map(names.is_other_field, words))
        and not names.best([word for word in words if not names.is_symbol(word)], "close")
    )


def by_columns(table: Table) -> Quotes:
    """A wide table, unless its values show that the columns are not different stocks."""
    if not table.as_given and (splits := _split_header(table)):
        return _by_fields(table, splits)
    columns = table.columns if table.as_given else _ticker_columns(table, table.columns)
    if not columns:
        raise table.error("no column holds prices. Give one a ticker, or one called 'Close'.")
    quotes = take_quotes(
        table,
        labels=[table.titles[at] for at in columns],
        owners=np.arange(len(columns))[None, :],
        choices=[[at] for at in columns],
        fields=[""] * len(table.titles),
    )
    evidence.check_are_stocks(table, columns, quotes.prices)
    return replace(quotes, wide=True)


def _by_fields(table: Table, splits: dict[int, Split]) -> Quotes:
    """A wide table with several fields for each ticker."""
    fields = [splits.get(at, ("", ""))[0] for at in range(len(table.titles))]
    named = set(table.hints.named("close", fields))
    if named:
        table.hints.used.add("close")
    by_ticker: dict[str, list[int]] = {}
    for column, (_, ticker) in splits.items():
        by_ticker.setdefault(ticker, []).append(column)
    plain = set(_ticker_columns(table, [at for at in splits if not fields[at]]))
    labels, choices = [], []
    for ticker, columns in by_ticker.items():
        closes = (
            [at for at in columns if at in named]
            or names.ranked(columns, fields, *names.CLOSES)
            or [at for at in columns if at in plain]
        )
        if not closes and all(fields[at] for at in splits):
            raise table.error(f"{ticker!r} has no 'Close' or 'Adj Close' column. Add one.")
        # Columns of one name are all read, and must agree.
        next_best = [at for at in closes if fields[at] != fields[closes[0]]]
        for best in (at for at in closes if at not in next_best):
            labels.append(ticker)
            choices.append([best, *next_best])
    if not choices:
        raise table.error("no column has both a ticker and a close. Name both in the header.")
    taken = {columns[0] for columns in choices}
    if sources := sorted({fields[at] for at in taken} - {""}):
        table.notes.append(f"took the closes from {listed(sources)}")
    others = [table.titles[at] for at in splits if plain and fields[at] and at not in taken]
    table.set_aside("columns that are not closes", others)
    return take_quotes(table, labels, np.arange(len(labels))[None, :], choices, fields)


def _ticker_columns(table: Table, columns: list[int]) -> list[int]:
    """The columns less those that are empty, count rows, hold words or name another field."""
    kinds = [dtype.kind for dtype in table.body.dtypes]
    of_tickers, unused = [], []
    for column in columns:
        title = table.titles[column]
        if names.is_unnamed(title) and table.is_empty(column):
            continue
        if (
            (kinds[column] not in "fiu" and evidence.holds_words(table, column))
            or evidence.counts_rows(table, column)
            or _DATE_PART.fullmatch(title)
            or names.is_other_field(title)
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


def _split_header(table: Table) -> dict[int, Split]:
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
    symbols = len(rows) == 1 and all(map(_MARKET_SYMBOL.fullmatch, rows[0]))
    if symbols and not table.hints.columns.get("close"):
        return {}
    splits = _from_joined(table, rows[0]) if len(rows) == 1 else _from_rows(table, rows)
    return {at: split for at, split in zip(table.columns, splits, strict=False) if split[1]}


def _from_rows(table: Table, rows: Rows) -> list[Split]:
    """From a row of tickers and one of fields, which is the one that names a close."""
    if len(rows) != 2:
        raise table.error("the header has over two rows. Keep one of tickers and one of fields.")
    upper, lower = rows
    for at in range(1, len(upper)):  # a workbook writes a merged cell's name only once
        upper[at] = upper[at] or upper[at - 1]
    pairs = [pair if pair[1] else ("", "") for pair in zip(upper, lower, strict=True)]
    for kind in (None, *names.CLOSES):
        for level, row in enumerate(rows):
            if names.best(row, kind) if kind else table.hints.named("close", row):
                return [(pair[level], pair[1 - level]) for pair in pairs]
    advice = table.hints.advice("close", list(dict.fromkeys(chain(*pairs))))
    raise table.error(f"the header gives each ticker fields, but none says 'Close'. {advice}")


def _cuts(title: str) -> list[Split]:
    """Every way to cut a title into a left and a right part."""
    cuts = [(title[: at.start()], title[at.end() :].rstrip(")")) for at in _JOINT.finditer(title)]
    return list(filter(all, cuts))


def _cut_at_fields(cuts: dict[str, list[Split]], fields: set[str]) -> dict[str, Split]:
    """The titles that end in a field, or those that start with one if they are more."""
    field_last: dict[str, Split] = {}
    field_first: dict[str, Split] = {}
    for title, halves in cuts.items():
        for left, right in halves:  # of two fields that fit, "Adj Close" wins over "Close"
            if right in fields:
                field_last.setdefault(title, (right, left))
            if left in fields:
                field_first[title] = (left, right)
    return max(field_last, field_first, key=len)


def _from_joined(table: Table, titles: list[str]) -> list[Split]:
    """Names such as BP.L.Close. "Close Brothers" is one too, so a cut needs the others' support."""
    cuts = {title: _cuts(title) for title in titles if title}
    uses = Counter(part for title in cuts for part in {title}.union(*cuts[title]))
    parts = list(uses)
    named = _cut_at_fields(cuts, {parts[at] for at in table.hints.named("close", parts)})
    if named and (len(named) == len(cuts) or all(uses[stem] > 1 for _, stem in named.values())):
        return [named.get(title, ("", "")) for title in titles]

    known = _cut_at_fields(cuts, {part for part in parts if names.means(part, *names.FIELDS)})
    if len(cuts) == 1 and not any(names.means(field, *names.CLOSES) for field, _ in known.values()):
        return []  # a lone title, such as "High yield spread"
    if len(known) < len(cuts) and (grid := _grid(list(cuts))):
        known = dict(zip(cuts, _from_rows(table, grid), strict=True))
    elif len(known) < len(cuts):  # a cut stands if its ticker has another column too
        stems = Counter(stem for _, stem in known.values())
        closed = {stem for field, stem in known.values() if names.means(field, *names.CLOSES)}
        known = {
            title: (field, stem)
            for title, (field, stem) in known.items()
            if (stem in closed and stems[stem] > 1)
            or (names.is_other_field(field) and uses[stem] > 1)
        }
    if all(names.rank(field, "other_field") == 1 for field, _ in known.values()):
        return []  # only fields that are real tickers too, as in LOW.L
    return [known.get(title, ("", title)) for title in titles]


def _grid(titles: list[str]) -> Rows | None:
    """The titles' two halves, if each first half comes with each second one.

    Points and dashes do not count as joints here: RIO.L and RIO.AX are two stocks.
    """
    at_last_joint, at_first_joint = r"(.+)[_:|(](.+?)\)?", r"(.+?)[_:|](.+)"
    after_capitals = r"([^a-z ]+) (.*[a-z].*)(?<!Equity)"
    for pattern in (at_last_joint, at_first_joint, after_capitals):
        matches = takewhile(bool, map(re.compile(pattern).fullmatch, titles))
        halves = [found.groups() for found in matches if found]
        rows = [list(row) for row in zip(*halves, strict=True)]
        counts = [len(set(row)) for row in rows]
        if halves and min(counts) > 1 and counts[0] * counts[1] == len(set(halves)) == len(titles):
            return rows
    return None
