"""Tell which cells of a table are closes, and whose they are."""

import re
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pyarrow.compute as pc

from drnflow.data.readers import evidence, names
from drnflow.data.readers.dated_rows import take_dates
from drnflow.data.readers.dates import Days
from drnflow.data.readers.fields import Split, split_header
from drnflow.data.readers.hints import Hints
from drnflow.data.readers.names import listed
from drnflow.data.readers.numbers import MISSING, Prices, is_missing, parse_prices
from drnflow.data.readers.quotes import Owners, Quotes
from drnflow.data.readers.table import Table, check_extent
from drnflow.errors import InputError

_DATE_PART = re.compile("[Yy]ear|[Qq]uarter|[Mm]onth|[Ww]eek(day)?|[Dd]ay")  # DAY is a ticker
_UNNAMED = re.compile(r"|Unnamed: \d+|index|#")
_SYMBOL = re.compile("[A-Z]{1,4}")


@dataclass
class _Dated:
    """A table with its rows' dates. In `titles`, the column of dates has no name."""

    table: Table
    days: Days
    titles: list[str]
    columns: list[int]  # all but the dates
    hints: Hints

    def refusal(self, problem: str, role: str, likeliest: int | None) -> InputError:
        return self.table.error(
            f"{problem}. {self.hints.advice(role, self.table.names, likeliest)}"
        )

    def quotes(self, labels: list[str], owners: Owners, prices: Prices) -> Quotes:
        table = self.table
        tickers = _spelled(table, labels, owners, self.days)
        if np.isnan(prices).all():
            table.set_aside("what has no prices", tickers)
        return Quotes(table.origin, table.body.index, self.days, tickers, owners, prices)

    def check_extent(self, tickers: int) -> None:
        check_extent(self.table.origin, len(pd.unique(self.days.view(np.int64))), tickers)


def take_quotes(table: Table, date_column: int, hints: Hints) -> Quotes:
    """The closes of a table that is long, one stock's, wide, or wide with several fields."""
    days = take_dates(table, date_column, hints)
    titles = table.names
    titles[date_column] = ""
    columns = [column for column in range(len(titles)) if column != date_column]
    dated = _Dated(table, days, titles, columns, hints)
    if table.as_given and _is_plain(dated):
        return _by_columns(dated)
    table.as_given = False
    if len(table.header) == 1:
        owner = _ticker_column(dated)
        if closes := _close_columns(dated, owner):
            return _by_rows(dated, closes, owner)
    if splits := split_header(table, columns, hints):
        return _by_fields(dated, splits)
    return _by_columns(dated)


def _is_plain(dated: _Dated) -> bool:
    """Whether a frame of numbers has a row a date, and no header that is surely not a ticker."""
    sure = names.CLOSES[: names.VAGUE_CLOSE] + names.OTHER_FIELDS[:1]
    words = {word for title in dated.titles for word in (title, *re.split(r"[\W_]", title))}
    return (
        len(set(dated.days.tolist())) == len(dated.days)
        and not dated.hints.named("close", dated.titles)
        and not names.best(list(words), sure)
    )


def _ticker_column(dated: _Dated) -> int | None:
    """The column that says whose each row is. RIC or SYM could also head a stock's prices."""
    table, titles = dated.table, dated.titles
    named = dated.hints.named("ticker", titles)
    long = 3 * len(pd.unique(dated.days.view(np.int64))) < 2 * len(dated.days)
    for column in named[:1] + names.best(titles, names.TICKERS)[:1]:
        cells = pc.unique(table.text(column)).to_pylist()
        words = any(not (is_missing(cell) or re.match(r"\W*\d[\d\W]*$", cell)) for cell in cells)
        codes = all(cell.isalnum() or not cell for cell in cells)
        sure = long or len(cells) == 1 < len(table.body) or not _SYMBOL.fullmatch(titles[column])
        vague = column not in named and names.rank(titles[column], names.TICKERS) != 0
        if words or (codes and sure and (long or len(cells) == 1 or not vague)):
            dated.hints.used.update(["ticker"] if column in named else [])
            return column
    if long:
        labels = evidence.label_columns(table, dated.columns, dated.days)
        for column, _ in sorted(labels, key=lambda label: not label[1]):
            raise dated.refusal(
                "dates repeat, and no column is known to hold tickers", "ticker", column
            )
    return None


def _close_columns(dated: _Dated, owner: int | None) -> list[int]:
    """The columns that hold any stock's closes, best first, or none if each is one stock's."""
    titles, hints = dated.titles, dated.hints
    given = [column for column, title in enumerate(titles) if title and column != owner]
    fields = [at for at in given if names.is_other_field(titles[at])]
    download = owner is not None or (bool(fields) and 6 * len(fields) >= len(given))
    # Among many tickers, one such as C is not the close that another file needs named.
    named = hints.named("close", titles)
    if named and (download or len(given) < 12 or not _SYMBOL.fullmatch(titles[named[0]])):
        hints.used.add("close")
        closes, ties = named, named
    else:
        closes, ties = _ranked(given, titles), names.best(titles, names.CLOSES)
        vague = closes and names.rank(titles[closes[0]], names.CLOSES) == names.VAGUE_CLOSE
        if vague and not download and (len(given) > 2 or _SYMBOL.fullmatch(titles[closes[0]])):
            return []  # PX is a ticker too
    if len(ties) > 1:
        twins = listed([titles[column] for column in ties])
        raise dated.refusal(f"{twins} all look like the close", "close", ties[0])
    if closes or not download:
        return closes
    if not given:
        raise dated.table.error("no column holds prices. Add one called 'Close'.")
    if len(given) == 1 and _likeliest_close(dated, given) is not None:
        return given
    raise dated.refusal("no column is known to be a close", "close", _likeliest_close(dated, given))


def _ranked(columns: list[int], titles: list[str] | dict[int, str]) -> list[int]:
    ranks = {at: names.rank(titles[at], names.CLOSES) for at in columns}
    return [at for _, at in sorted((rank, at) for at, rank in ranks.items() if rank is not None)]


def _likeliest_close(dated: _Dated, columns: list[int]) -> int | None:
    values = evidence.probe(dated.table, columns)
    if (inner := evidence.close_within_range(values, dated.days)) is not None:
        return columns[inner]
    taken, counts = names.OTHER_FIELDS + names.TICKERS, evidence.volumes(values)
    fractions = np.count_nonzero(values % 1 > 0, axis=0)
    candidates = [
        (not fractions[at], column)
        for at, column in enumerate(columns[: len(fractions)])
        if at not in counts
        and not names.is_one_of(dated.titles[column], taken)
        and (len(columns) == 1 or not np.isnan(values[:, at]).all())
    ]
    return min(candidates)[1] if candidates else None


def _first_with_prices(
    dated: _Dated, choices: list[list[int]], owners: Owners, labels: list[str]
) -> tuple[Prices, Owners]:
    """Each stock's prices from the first of its `choices` that has any, and which column it was."""
    table, decimal = dated.table, dated.hints.decimal
    columns = np.array([own[0] for own in choices])
    prices = parse_prices(table, columns.tolist(), decimal)
    taken = first = np.broadcast_to(columns, len(labels))
    for step in range(1, max(map(len, choices))):
        priced = np.broadcast_to(owners, prices.shape)[~np.isnan(prices)]
        if not (lacking := np.bincount(priced, minlength=len(labels)) == 0).any():
            break
        columns = np.array([own[min(step, len(own) - 1)] for own in choices])
        prices = np.where(lacking[owners], parse_prices(table, columns.tolist(), decimal), prices)
        taken = np.where(lacking, columns, taken)
    if others := [labels[at] for at in np.flatnonzero(taken != first)]:
        table.notes.append(f"took the next best close for {listed(others)}, which lack the best")
    return prices, taken


def _by_rows(dated: _Dated, closes: list[int], owner: int | None) -> Quotes:
    """A long table, or one stock's."""
    table, titles = dated.table, dated.titles
    ids = None
    if owner is None and not table.name:
        raise table.error(
            "nothing says whose each pair of dates and closes is. Put its ticker above it."
        )
    if owner is None:
        table.notes.append("has no ticker column, so its name is the ticker")
        labels, owners = [names.ticker_of(table.name)], np.zeros((1, 1), np.intp)
    else:
        labels, ids, owners = _owners_of_rows(dated, owner, closes[0])
    dated.check_extent(len(labels))
    prices, taken = _first_with_prices(dated, [closes], owners, labels)
    if names.is_one_of(titles[closes[0]], names.SIGNED_CLOSES) and (prices < 0).any():
        table.notes.append("read negative prices as the middle of bid and ask, without the sign")
        evidence.check_are_prices(table.origin, pd.DataFrame(prices, columns=[titles[closes[0]]]))
        prices = np.abs(prices)
    quotes = dated.quotes(labels, owners, prices)
    quotes.ids = ids
    raw = np.array([names.rank(titles[at], names.CLOSES) != names.ADJUSTED_CLOSE for at in taken])
    quotes.adjusted = not raw.any()
    used = [closes[0], owner]
    for column in names.best(titles, names.FACTORS)[:1] if raw.any() else []:
        factors = parse_prices(table, [column], dated.hints.decimal or "point")
        if not np.isnan(factors).all():
            quotes.factors, quotes.factor_title = (
                np.where(raw[owners], factors, 1.0),
                titles[column],
            )
            used.append(column)
    if unused := [title for at, title in enumerate(titles) if title and at not in used]:
        table.notes.append(f"took the closes from {titles[closes[0]]!r}, not {listed(unused)}")
    _check_one_close_a_day(dated, quotes, [at for at in dated.columns if at not in used + closes])
    return quotes


def _owners_of_rows(
    dated: _Dated, owner: int, close: int
) -> tuple[list[str], list[str] | None, Owners]:
    """Each stock's label and any permanent id, and the stock of each row."""
    table = dated.table
    chosen = owner in dated.hints.named("ticker", dated.titles)
    permanent = [] if chosen else names.best(dated.titles, names.PERMANENT_IDS)[:1]
    keys = [owner] + [at for at in permanent if at != owner and _is_full(table, at)]
    if not _is_full(table, keys[-1]):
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
        dated.days = dated.days[~nameless]
    texts = [table.text(key).cast("string") for key in keys]
    joined = pc.binary_join_element_wise(*texts, "\0") if texts[1:] else texts[0]
    encoded = joined.dictionary_encode()
    stocks = [key.partition("\0") for key in encoded.dictionary.to_pylist()]
    order = np.argsort([names.ticker_of(label) for label, _, _ in stocks], kind="stable")
    owners = order.argsort()[encoded.indices.to_numpy()][:, None]
    ids = [stocks[at][2] for at in order] if keys[1:] else None
    return [stocks[at][0] for at in order], ids, owners


def _is_full(table: Table, column: int) -> bool:
    return not pc.any(pc.equal(table.text(column), "")).as_py()


def _check_one_close_a_day(dated: _Dated, quotes: Quotes, unused: list[int]) -> None:
    """Refuse a stock's two closes on one day, where another column tells their rows apart."""
    keys = dated.days.view(np.int64) * len(quotes.tickers) + quotes.owners[:, 0]
    if not unused or pd.Index(keys).is_unique:
        return
    rows = pd.DataFrame({"key": keys, "close": quotes.prices[:, 0]}).dropna().drop_duplicates()
    clashes = rows[rows.duplicated("key", keep=False)].sort_values("key", kind="stable").index[:2]
    if clashes.empty:
        return
    table = dated.table
    first, second = table.cells(table.body.iloc[clashes])
    differing = [at for at in unused if first[at] != second[at]]
    if labels := evidence.label_columns(table, differing, dated.days):
        column, title = labels[0][0], dated.titles[labels[0][0]]
        ticker = quotes.tickers[np.broadcast_to(quotes.owners[:, 0], keys.shape)[clashes[0]]]
        complete = [at for at, complete in labels if complete]
        raise table.error(
            f"{ticker} has two closes on {dated.days[clashes[0]]}, where {title!r} is "
            f"{first[column]!r} and {second[column]!r}. Keep the rows of one {title!r}."
            + "".join(f" {dated.hints.advice('ticker', table.names, at)}" for at in complete[:1]),
            clashes[1],
        )


def _by_fields(dated: _Dated, splits: dict[int, Split]) -> Quotes:
    """A wide table with several fields for each ticker."""
    table = dated.table
    fields = {column: field for column, (field, _) in splits.items()}
    named = {list(fields)[at] for at in dated.hints.named("close", list(fields.values()))}
    dated.hints.used.update(["close"] if named else [])
    by_ticker: dict[str, list[int]] = {}
    for column, (_, ticker) in splits.items():
        by_ticker.setdefault(ticker, []).append(column)
    plain = set(_ticker_columns(dated, [at for at in fields if not fields[at]], required=False))
    labels, choices = [], []
    for ticker, own in by_ticker.items():
        closes = (
            [at for at in own if at in named]
            or _ranked(own, fields)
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
    dated.check_extent(len(set(labels)))
    owners = np.arange(len(labels))[None, :]
    prices, taken = _first_with_prices(dated, choices, owners, labels)
    if sources := sorted({fields[at] for at in taken} - {""}):
        table.notes.append(f"took the closes from {listed(sources)}")
    if plain:
        others = [dated.titles[at] for at in fields if fields[at] and at not in taken]
        table.set_aside("columns that are not closes", others)
    quotes = dated.quotes(labels, owners, prices)
    quotes.adjusted = all(
        names.rank(fields[at], names.CLOSES) == names.ADJUSTED_CLOSE for at in taken
    )
    return quotes


def _by_columns(dated: _Dated) -> Quotes:
    """A wide table, unless its values show that the columns are not different stocks."""
    table = dated.table
    columns = dated.columns if table.as_given else _ticker_columns(dated, dated.columns)
    dated.check_extent(len(columns))
    try:
        prices = parse_prices(table, columns, dated.hints.decimal)
    except InputError:  # a cell such as 1.2M is not the fault if the layout is
        _check_are_stocks(dated, columns, evidence.probe(table, columns))
        raise
    if not table.as_given:
        _check_are_stocks(dated, columns, prices)
    labels = [dated.titles[column] for column in columns]
    return dated.quotes(labels, np.arange(len(columns))[None, :], prices)


def _check_are_stocks(dated: _Dated, columns: list[int], values: Prices) -> None:
    if evidence.close_within_range(values, dated.days) is not None:
        problem = "the columns bound each other as one stock's highs and lows do"
    elif counts := [dated.titles[columns[at]] for at in evidence.volumes(values)]:
        problem = f"the values of {listed(counts)} jump about as volumes do"
    else:
        return
    raise dated.refusal(
        f"{problem}, and no column is known to be a close (if all are stocks, give a long table "
        "of date, ticker and close)",
        "close",
        _likeliest_close(dated, columns),
    )


def _ticker_columns(dated: _Dated, columns: list[int], required: bool = True) -> list[int]:
    """The columns less those that are empty, count rows, hold words or name another field."""
    table = dated.table
    texts = {at for at, dtype in enumerate(table.body.dtypes) if dtype.kind not in "fiu"}
    first = table.cells(table.body.iloc[:1])[0]
    kept, unused = [], []
    for column in columns:
        title = dated.titles[column]
        unnamed = _UNNAMED.fullmatch(title)
        if unnamed and pc.all(pc.equal(table.text(column), "")).as_py():
            continue
        if column in texts and _only_words(table, column, first[column]):
            unused.append(title or f"column {column + 1}")
        elif unnamed:
            if column > 0 or not pc.all(pc.utf8_is_digit(table.text(column))).as_py():
                raise table.error("it has values, but no name. Give its ticker.", column=column)
            unused.append(title or "row numbers")
        elif re.fullmatch(r"\d+[.,]\d+", title):
            raise table.error(f"the header holds {title!r}, a price. Name each column's ticker.")
        elif _DATE_PART.fullmatch(title) or names.is_other_field(title):
            unused.append(title)
        else:
            kept.append(column)
    if required and not kept:
        raise table.error("no column holds prices. Give one a ticker, or one called 'Close'.")
    table.set_aside("columns that hold no prices", unused)
    return kept


def _only_words(table: Table, column: int, first: str) -> bool:
    number = r"^\D{0,4}\d"  # after any currency mark
    if re.match(number, first):
        return False
    text = table.text(column)
    if pc.any(pc.match_substring_regex(text, number)).as_py():
        return False
    return not pc.all(pc.match_substring_regex(text, MISSING)).as_py()


def _spelled(table: Table, labels: list[str], owners: Owners, days: Days) -> list[str]:
    """The labels as tickers. Mixed case stays where it tells two shares apart: BCPC, BCpC."""
    tickers = [names.ticker_of(label) for label in labels]
    if tickers == labels:
        return tickers
    table.notes.append("wrote the tickers in capitals, without stray spaces")
    position = {label: at for at, label in enumerate(labels)}
    for at, label in enumerate(labels):
        twin = position.get(tickers[at], at)
        if twin != at and label.upper() == tickers[at] and not label.islower():
            own, theirs = (
                (days[owners[:, 0] == each] for each in (at, twin))
                if len(owners) > 1
                else (days, days)
            )
            if np.isin(own, theirs).any():
                tickers[at] = label
    return tickers
