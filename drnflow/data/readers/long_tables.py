"""Closes from a long table or one stock's: a row is one stock on one day."""

import re

import numpy as np
import pandas as pd
import pyarrow.compute as pc

from drnflow.data.matching import ticker_of
from drnflow.data.readers import names, plausibility
from drnflow.data.readers.numbers import MISSING, is_missing, read_numbers
from drnflow.data.readers.quotes import Quotes, take_quotes
from drnflow.data.readers.table import Table
from drnflow.distributions import Integers
from drnflow.errors import listed

_NUMERAL = re.compile(r"\W*\d[\d\W]*$")
_FEW_COLUMNS = 12  # a table with more is likelier wide than one stock's


def read_long(table: Table) -> Quotes | None:
    """The closes, or None if the table is a wide one."""
    if len(table.header) > 1:
        return None
    titles = table.titles
    ticker_column = _ticker_column(table)
    closes = _close_columns(table, ticker_column)
    if not closes:
        return None
    if ticker_column is not None:
        labels, ids, stock_index = _stocks_of_rows(table, ticker_column, closes[0])
    elif table.name:
        table.notes.append("has no ticker column, so its name is the ticker")
        labels, ids = [ticker_of(table.name)], None
        stock_index = np.zeros((1, 1), np.intp)
    else:
        raise table.error("a pair of dates and closes has no name. Put its ticker above it.")
    quotes = take_quotes(
        table, labels=labels, stock_index=stock_index, choices=[closes], fields=titles
    )
    quotes.ids = ids

    close_title = titles[closes[0]]
    factor_columns = [] if quotes.adjusted.all() else names.best_matches(titles, "factor")[:1]
    used = (closes[0], ticker_column, *factor_columns)
    if unused := [titles[col] for col in table.columns if titles[col] and col not in used]:
        table.notes.append(f"took the closes from {close_title!r}, not {listed(unused)}")
    if not table.hints.expects_prices:
        return quotes

    if names.means(close_title, "signed_close") and (quotes.prices < 0).any():
        table.notes.append("read negative prices as the middle of bid and ask, without the sign")
        # Without their signs, returns could no longer be told from prices.
        plausibility.check_are_prices(
            table.origin, pd.DataFrame(quotes.prices, columns=[close_title])
        )
        quotes.prices = np.abs(quotes.prices)
    if factor_columns:
        factors = read_numbers(table, factor_columns)
        if not np.isnan(factors).all():
            quotes.factors = np.where(quotes.adjusted[stock_index], 1.0, factors)
            quotes.factor_title = titles[factor_columns[0]]
    return quotes


def _ticker_column(table: Table) -> int | None:
    """The column that says whose each row is. RIC or SYM could also head a stock's prices."""
    titles = table.titles
    chosen = table.hints.chosen("ticker", titles)
    dates_repeat = 3 * table.day_count() < 2 * len(table.days)
    for column in chosen[:1] + names.best_matches(titles, "ticker")[:1]:
        cells = table.distinct(column)
        has_words = not all(is_missing(cell) or _NUMERAL.match(cell) for cell in cells)
        # Numerals, such as 7203, need more to show that they are tickers and not prices.
        are_codes = all(cell.isalnum() or not cell for cell in cells)
        is_one_stock = len(cells) == 1 and len(table.body) > 1
        repeats = dates_repeat or is_one_stock
        is_called_so = column in chosen or names.surely_means(titles[column], "ticker")
        sure_title = is_called_so and not names.is_short_symbol(titles[column])
        if has_words or (are_codes and (repeats or sure_title)):
            if column in chosen:
                table.hints.used.add("ticker")
            return column
    return None


def _close_columns(table: Table, ticker_column: int | None) -> list[int]:
    """The columns that hold any stock's closes, best first, or none if each is one stock's."""
    titles = table.titles
    titled = [col for col, title in enumerate(titles) if title and col != ticker_column]
    fields = [titles[col] for col in titled if names.means(titles[col], "other_field")]
    # LOW or OPEN alone may be a ticker, and so may a few of very many headers.
    sure_fields = sum(map(str.isalpha, fields)) >= 3 or any(
        map(names.is_surely_other_field, fields)
    )
    many_fields = 6 * len(fields) >= len(titled)
    has_fields = ticker_column is not None or (sure_fields and many_fields)
    is_narrow = len(titled) < _FEW_COLUMNS

    # The close may be chosen as "C" for another file's sake. Among many tickers, C is a stock.
    chosen = table.hints.chosen("close", titles)
    if chosen and (has_fields or is_narrow or not names.is_short_symbol(titles[chosen[0]])):
        table.hints.used.add("close")
        table.only_column("close", chosen)  # refuses two columns of that title
        return chosen

    closes = names.ranked(titled, titles, *names.CLOSES)
    if closes and not has_fields:
        title = titles[closes[0]]
        if names.is_short_symbol(title):
            return []  # PX is a ticker too
        if names.means(title, "vague_close") and len(titled) > 2:
            if is_narrow:
                raise table.role_error(f"{title!r} may be a close or a stock", "close")
            return []
    best_closes = names.best_matches(titles, *names.CLOSES)
    table.only_column("close", best_closes)  # refuses two columns of that title
    if closes or not has_fields:
        return closes
    if len(titled) == 1 and not (fields and table.hints.expects_prices):
        return titled  # the only column that is left
    raise table.role_error("no column is known to be a close", "close")


def _stocks_of_rows(
    table: Table, ticker_column: int, close_column: int
) -> tuple[list[str], list[str] | None, Integers]:
    """Each stock's label and any permanent id, in order of ticker, and (rows, 1) each row's."""
    is_chosen = ticker_column in table.hints.chosen("ticker", table.titles)
    permanent = [] if is_chosen else names.best_matches(table.titles, "permanent_id")[:1]
    id_columns = [col for col in permanent if col != ticker_column and all(table.distinct(col))]
    if not id_columns and not all(table.distinct(ticker_column)):
        nameless = table.matching(ticker_column, "")
        table.refuse_rows(
            nameless & (nameless.all() | ~table.matching(close_column, MISSING)),
            ticker_column,
            "the ticker is empty. Fill it in (pandas reads the ticker NA as empty, unless it is "
            "given keep_default_na=False).",
        )
        table.drop_rows("for having no ticker and no price", nameless)

    # A stock is a ticker and any id. Arrow finds the distinct ones quickly as joined text.
    keys = table.text(ticker_column).cast("string")
    for column in id_columns:
        keys = pc.binary_join_element_wise(keys, table.text(column).cast("string"), "\0")
    encoded = keys.dictionary_encode()
    stocks = [key.split("\0") for key in encoded.dictionary.to_pylist()]
    order = np.argsort([ticker_of(stock[0]) for stock in stocks], kind="stable")
    labels = [stocks[stock][0] for stock in order]
    ids = [stocks[stock][-1] for stock in order] if id_columns else None
    _check_not_fields(table, ticker_column, labels)
    stock_of_row = order.argsort()[encoded.indices.to_numpy()]
    return labels, ids, stock_of_row[:, None]


def _check_not_fields(table: Table, ticker_column: int, labels: list[str]) -> None:
    """Refuse one stock's open, high and close, stacked as if they were stocks."""
    closes = [labels[stock] for stock in names.best_matches(labels, *names.CLOSES)]
    closes = [label for label in closes if not names.is_short_symbol(label)]
    if closes and names.best_matches(labels, "other_field") and len(labels) < 20:
        advice = f"Keep only the rows of {closes[0]!r}, and write the stock's ticker in its place."
        raise table.error(f"it names fields, not stocks. {advice}", column=ticker_column)
