"""Closes from a long table or one stock's: a row is one stock on one day."""

import numpy as np
import pandas as pd
import pyarrow.compute as pc

from drnflow.data.readers import evidence, names
from drnflow.data.readers.layout import Layout, first_with_prices
from drnflow.data.readers.names import listed
from drnflow.data.readers.numbers import MISSING, parse_prices
from drnflow.data.readers.quotes import Owners, Quotes
from drnflow.data.readers.table import Table


def by_rows(layout: Layout, closes: list[int], owner: int | None) -> Quotes:
    """A long table, or one stock's."""
    table, titles = layout.table, layout.titles
    ids = None
    if owner is None and not table.name:
        raise table.error(
            "nothing says whose each pair of dates and closes is. Put its ticker above it."
        )
    if owner is None:
        table.notes.append("has no ticker column, so its name is the ticker")
        labels, owners = [names.ticker_of(table.name)], np.zeros((1, 1), np.intp)
    else:
        labels, ids, owners = _owners_of_rows(layout, owner, closes[0])
        _check_are_tickers(table, owner, labels)
    layout.check_extent(len(labels))
    prices, taken = first_with_prices(layout, [closes], owners, labels)
    if names.is_one_of(titles[closes[0]], names.SIGNED_CLOSES) and (prices < 0).any():
        table.notes.append("read negative prices as the middle of bid and ask, without the sign")
        evidence.check_are_prices(table.origin, pd.DataFrame(prices, columns=[titles[closes[0]]]))
        prices = np.abs(prices)
    quotes = layout.quotes(labels, owners, prices)
    quotes.ids = ids
    raw = np.array([names.rank(titles[at], names.CLOSES) != names.ADJUSTED_CLOSE for at in taken])
    quotes.adjusted = not raw.any()
    used = [closes[0], owner]
    for column in names.best(titles, names.FACTORS)[:1] if raw.any() else []:
        factors = parse_prices(table, [column], layout.hints.decimal or "point")
        if not np.isnan(factors).all():
            quotes.factors, quotes.factor_title = (
                np.where(raw[owners], factors, 1.0),
                titles[column],
            )
            used.append(column)
    if unused := [title for at, title in enumerate(titles) if title and at not in used]:
        table.notes.append(f"took the closes from {titles[closes[0]]!r}, not {listed(unused)}")
    _check_one_close_a_day(layout, quotes, [at for at in layout.columns if at not in used + closes])
    return quotes


def _owners_of_rows(
    layout: Layout, owner: int, close: int
) -> tuple[list[str], list[str] | None, Owners]:
    """Each stock's label and any permanent id, and the stock of each row."""
    table = layout.table
    chosen = owner in layout.hints.named("ticker", layout.titles)
    permanent = [] if chosen else names.best(layout.titles, names.PERMANENT_IDS)[:1]
    keys = [owner] + [at for at in permanent if at != owner and all(table.labels(at))]
    if not all(table.labels(keys[-1])):
        nameless = pc.equal(table.text(owner), "").to_numpy(zero_copy_only=False)
        blank = pc.match_substring_regex(table.text(close), MISSING).to_numpy(zero_copy_only=False)
        if (priced := nameless & ~blank).any() or nameless.all():
            raise table.error(
                "the ticker is empty. Fill it in (pandas reads the ticker NA as empty, "
                "unless it is given keep_default_na=False).",
                int(priced.argmax()),
                owner,
            )
        table.drop_rows("for having no ticker and no price", nameless)
        layout.days = layout.days[~nameless]
    texts = [table.text(key).cast("string") for key in keys]
    joined = pc.binary_join_element_wise(*texts, "\0") if texts[1:] else texts[0]
    encoded = joined.dictionary_encode()
    stocks = [key.partition("\0") for key in encoded.dictionary.to_pylist()]
    order = np.argsort([names.ticker_of(label) for label, _, _ in stocks], kind="stable")
    owners = order.argsort()[encoded.indices.to_numpy()][:, None]
    ids = [stocks[at][2] for at in order] if keys[1:] else None
    return [stocks[at][0] for at in order], ids, owners


def _check_are_tickers(table: Table, owner: int, labels: list[str]) -> None:
    """Refuse one stock's fields, stacked as a long table stacks stocks."""
    closes = [at for at in names.best(labels, names.CLOSES) if not names.is_symbol(labels[at])]
    if closes and names.best(labels, names.OTHER_FIELDS) and len(labels) < 20:
        raise table.error(
            f"it names fields, not stocks. Keep only the rows of {labels[closes[0]]!r}, and "
            "write the stock's ticker in its place.",
            column=owner,
        )


def _check_one_close_a_day(layout: Layout, quotes: Quotes, unused: list[int]) -> None:
    """Refuse a stock's two closes on one day, where another column tells their rows apart."""
    keys = layout.days.view(np.int64) * len(quotes.tickers) + quotes.owners[:, 0]
    if not unused or pd.Index(keys).is_unique:
        return
    rows = pd.DataFrame({"key": keys, "close": quotes.prices[:, 0]}).dropna().drop_duplicates()
    clashes = rows[rows.duplicated("key", keep=False)].sort_values("key", kind="stable").index[:2]
    if clashes.empty:
        return
    table = layout.table
    first, second = table.cells(table.body.iloc[clashes])
    differing = [at for at in unused if first[at] != second[at]]
    if labels := evidence.label_columns(table, differing, layout.days):
        column, tells_all_apart = labels[0]
        title, commonest = layout.titles[column], table.text(column).to_pandas().mode()[0]
        ticker = quotes.tickers[np.broadcast_to(quotes.owners[:, 0], keys.shape)[clashes[0]]]
        option = f" {layout.hints.advice('ticker', table.names, column)}" if tells_all_apart else ""
        raise table.error(
            f"{ticker} has two closes on {layout.days[clashes[0]]}, where {title!r} is "
            f"{first[column]!r} and {second[column]!r}. Keep only the rows of one {title!r}, "
            f"such as {commonest!r}.{option}",
            clashes[1],
        )
