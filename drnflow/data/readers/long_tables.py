"""Closes from a long table or one stock's: a row is one stock on one day."""

import re

import numpy as np
import pandas as pd
import pyarrow.compute as pc

from drnflow.data.matching import ticker_of
from drnflow.data.readers import evidence, names
from drnflow.data.readers.numbers import MISSING, is_missing, looks_like_number, read_numbers
from drnflow.data.readers.quotes import Quotes, take_quotes
from drnflow.data.readers.table import Table
from drnflow.distributions import Integers
from drnflow.errors import listed, option

_NUMERAL = re.compile(r"\W*\d[\d\W]*$")
_FEW_COLUMNS = 12  # a table with more is likelier wide than one stock's


def by_rows(table: Table) -> Quotes | None:
    """The closes, or None if each column is one stock's."""
    if table.as_given or len(table.header) > 1:
        return None
    titles = table.titles
    ticker_column = _ticker_column(table)
    closes = _close_columns(table, ticker_column)
    if not closes:
        return None
    if ticker_column is not None:
        labels, ids, owners = _stocks_of_rows(table, ticker_column, closes[0])
    elif table.name:
        table.notes.append("has no ticker column, so its name is the ticker")
        labels, ids, owners = [ticker_of(table.name)], None, np.zeros((1, 1), np.intp)
    else:
        raise table.error("a pair of dates and closes has no name. Put its ticker above it.")
    quotes = take_quotes(table, labels, owners, choices=[closes], fields=titles)
    quotes.ids = ids

    title = titles[closes[0]]
    factor = [] if quotes.adjusted.all() else names.best(titles, "factor")[:1]
    others = [at for at in table.columns if at not in (closes[0], ticker_column, *factor)]
    if unused := [titles[at] for at in others if titles[at]]:
        table.notes.append(f"took the closes from {title!r}, not {listed(unused)}")
    _check_one_close_a_day(table, quotes, [at for at in others if at not in closes])
    if not table.hints.expects_prices:
        return quotes
    if names.means(title, "signed_close") and (quotes.prices < 0).any():
        table.notes.append("read negative prices as the middle of bid and ask, without the sign")
        evidence.check_are_prices(table.origin, pd.DataFrame(quotes.prices, columns=[title]))
        quotes.prices = np.abs(quotes.prices)
    if factor and not np.isnan(factors := read_numbers(table, factor)).all():
        quotes.factors = np.where(quotes.adjusted[owners], 1.0, factors)
        quotes.factor_title = titles[factor[0]]
    return quotes


def _ticker_column(table: Table) -> int | None:
    """The column that says whose each row is. RIC or SYM could also head a stock's prices."""
    titles = table.titles
    named = table.hints.named("ticker", titles)
    dates_repeat = 3 * len(pd.unique(table.days.view(np.int64))) < 2 * len(table.days)
    for column in named[:1] + names.best(titles, "ticker")[:1]:
        cells = table.distinct(column)
        has_words = not all(is_missing(cell) or _NUMERAL.match(cell) for cell in cells)
        # Numerals, such as 7203, need more to show that they are tickers and not prices.
        are_codes = all(cell.isalnum() or not cell for cell in cells)
        repeats = dates_repeat or len(cells) == 1 < len(table.body)
        is_called_so = column in named or names.surely_means(titles[column], "ticker")
        sure_title = is_called_so and not names.is_symbol(titles[column])
        if has_words or (are_codes and (repeats or sure_title)):
            if column in named:
                table.hints.used.add("ticker")
            return column
    return None


def _close_columns(table: Table, ticker_column: int | None) -> list[int]:
    """The columns that hold any stock's closes, best first, or none if each is one stock's."""
    titles = table.titles
    titled = [at for at, title in enumerate(titles) if title and at != ticker_column]
    fields = [titles[at] for at in titled if names.means(titles[at], "other_field")]
    # LOW or OPEN alone may be a ticker, and so may a few of very many headers.
    sure_fields = sum(map(str.isalpha, fields)) >= 3 or any(map(names.is_other_field, fields))
    has_fields = ticker_column is not None or (sure_fields and 6 * len(fields) >= len(titled))
    is_narrow = len(titled) < _FEW_COLUMNS

    # Among many tickers, one such as C is not the close that another file needs named.
    named = table.hints.named("close", titles)
    if named and (has_fields or is_narrow or not names.is_symbol(titles[named[0]])):
        table.hints.used.add("close")
        table.column("close", named)  # which refuses twins
        return named

    closes = names.ranked(titled, titles, *names.CLOSES)
    if closes and not has_fields:
        title = titles[closes[0]]
        if names.is_symbol(title):
            return []  # PX is a ticker too
        if names.means(title, "vague_close") and len(titled) > 2:
            if is_narrow:
                raise table.refusal(f"{title!r} may be a close or a stock", "close")
            return []
    table.column("close", names.best(titles, *names.CLOSES))  # which refuses twins
    if closes or not has_fields:
        return closes
    if len(titled) == 1 and not (fields and table.hints.expects_prices):
        return titled
    raise table.refusal("no column is known to be a close", "close")


def _stocks_of_rows(
    table: Table, ticker_column: int, close_column: int
) -> tuple[list[str], list[str] | None, Integers]:
    """Each stock's label and any permanent id, in order of ticker, and (rows, 1) each row's."""
    is_chosen = ticker_column in table.hints.named("ticker", table.titles)
    permanent = [] if is_chosen else names.best(table.titles, "permanent_id")[:1]
    id_columns = [at for at in permanent if at != ticker_column and all(table.distinct(at))]
    if not id_columns and not all(table.distinct(ticker_column)):
        nameless = table.matching(ticker_column, "")
        table.refuse(
            nameless & (nameless.all() | ~table.matching(close_column, MISSING)),
            ticker_column,
            "the ticker is empty. Fill it in (pandas reads the ticker NA as empty, unless it is "
            "given keep_default_na=False).",
        )
        table.drop_rows("for having no ticker and no price", nameless)

    keys = table.text(ticker_column).cast("string")
    for column in id_columns:
        keys = pc.binary_join_element_wise(keys, table.text(column).cast("string"), "\0")
    encoded = keys.dictionary_encode()
    stocks = [key.split("\0") for key in encoded.dictionary.to_pylist()]
    order = np.argsort([ticker_of(stock[0]) for stock in stocks], kind="stable")
    labels = [stocks[at][0] for at in order]
    ids = [stocks[at][-1] for at in order] if id_columns else None
    _check_not_fields(table, ticker_column, labels)
    return labels, ids, order.argsort()[encoded.indices.to_numpy()][:, None]


def _check_not_fields(table: Table, ticker_column: int, labels: list[str]) -> None:
    """Refuse one stock's open, high and close, stacked as if they were stocks."""
    closes = [labels[at] for at in names.best(labels, *names.CLOSES)]
    closes = [label for label in closes if not names.is_symbol(label)]
    if closes and names.best(labels, "other_field") and len(labels) < 20:
        advice = f"Keep only the rows of {closes[0]!r}, and write the stock's ticker in its place."
        raise table.error(f"it names fields, not stocks. {advice}", column=ticker_column)


def _check_one_close_a_day(table: Table, quotes: Quotes, unused: list[int]) -> None:
    """Refuse a stock's two closes on one day, where another column tells their rows apart."""
    keys = table.days.view(np.int64) * len(quotes.tickers) + quotes.owners[:, 0]
    if not unused or pd.Index(keys).is_unique:
        return
    rows = pd.DataFrame({"key": keys, "close": quotes.prices[:, 0]}).dropna().drop_duplicates()
    clashes = rows[rows.duplicated("key", keep=False)].sort_values("key", kind="stable").index
    if clashes.empty:
        return
    first, second = table.cells(clashes[:2].tolist())
    ticker = quotes.tickers[keys[clashes[0]] % len(quotes.tickers)]
    for column in unused:
        if first[column] != second[column] and not looks_like_number(first[column] or "0"):
            raise table.error(
                f"{ticker} has two closes on {table.days[clashes[0]]}, where "
                f"{table.titles[column]!r} is {first[column]!r} and {second[column]!r}. Keep only "
                "the rows of one or, if they are different stocks, give "
                f"{option('ticker_column')}.",
                row=clashes[1],
            )
