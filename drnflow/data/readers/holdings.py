"""What a portfolio holds, from a file or a pandas object."""

import re
from dataclasses import dataclass
from typing import Unpack

import numpy as np
import pandas as pd

from drnflow import limits
from drnflow.data.readers import names
from drnflow.data.readers.amounts import CASH, TOTAL, Unit, in_their_unit, is_sum
from drnflow.data.readers.dates import dated_rows, looks_like_date, take_dates
from drnflow.data.readers.evidence import holds_words
from drnflow.data.readers.formats import Source, load_table
from drnflow.data.readers.headers import above_dates, titled_row
from drnflow.data.readers.hints import Hints, Options
from drnflow.data.readers.holding_rows import AMOUNTS, SEVERAL_TABLES, from_rows
from drnflow.data.readers.numbers import looks_like_number, read_numbers
from drnflow.data.readers.table import NoTableError, Rows, Table, check_limit
from drnflow.errors import InputError

_HEADER = "Give a header of ticker and one of weight, value and shares, then a row a holding."


@dataclass(frozen=True)
class Holdings:
    """What `read_holdings` found.

    Attributes:
        rows: The columns ticker, date, amount and price, with one row for a ticker and date.
            `date` is NaT throughout for an undated portfolio. `price` is NaN unless the amounts
            are shares and the source prices them.
        unit: What an amount is: a fraction of the capital, money, or a number of shares.
        cash: By each date of `rows`: a fraction beside weights, and otherwise money.
        currency: That of the money, as the source writes it ("EUR", "$"), if it does.
        notes: What was set aside or decided on the way.
    """

    rows: pd.DataFrame
    unit: Unit
    cash: pd.Series
    currency: str | None
    notes: list[str]


def read_holdings(
    source: Source,
    *,
    weight_column: str | None = None,
    value_column: str | None = None,
    quantity_column: str | None = None,
    **options: Unpack[Options],
) -> Holdings:
    """Read a portfolio. A date's rows are all that it holds from that day until the next date.

    `source` has a row a holding, or a row a date and a column a ticker. Each keyword ending in
    `_column` gives the header of the amounts, where the source has that header.

    >>> held = read_holdings(pd.DataFrame({"Symbol": ["a", "A", "Cash"], "Value": [60, 15, 25]}))
    >>> held.unit, held.rows["amount"].tolist(), held.cash.tolist()
    ('value', [75.0], [25.0])
    """
    columns = {"weight": weight_column, "value": value_column, "quantity": quantity_column}
    hints = Hints(**options, columns=columns)
    if isinstance(source, pd.Series):
        named = any(hints.find(role, [str(source.name)]) for role in columns)
        source = source if named else source.rename("weight")
        source = source.rename_axis("ticker") if source.index.nlevels == 1 else source
    table = load_table(source, _find_header, hints)
    if table.body.empty:
        raise table.error(f"there are no rows of holdings. {_HEADER}")
    date = _dates_of_wide(table)
    unit, rows = from_rows(table) if date is None else _from_columns(table, date)
    rows["date"] = rows["date"].astype("M8[ns]")
    if (stocks := rows[~rows["cash"]]).empty:
        raise table.error(f"it holds no stocks. {_HEADER}")
    check_limit(table.origin, stocks["ticker"].nunique(), limits.MAX_TICKERS, "tickers")
    cash = rows["amount"].where(rows["cash"]).groupby(rows["date"], dropna=False).sum()
    held = stocks[["ticker", "date", "amount", "price"]]
    if held.duplicated(["ticker", "date"]).any():
        lots = held.groupby(["ticker", "date"], sort=False, dropna=False, as_index=False)
        held = lots.agg({"amount": "sum", "price": "first"})
        table.notes.append(f"added up {len(stocks):,} lots into {len(held):,} holdings")
    # A date with nothing but cash must end the portfolio before it.
    emptied = pd.DataFrame({"date": cash.index[~cash.index.isin(held["date"])]})
    emptied = emptied.assign(ticker=held["ticker"].iloc[0], amount=0.0)
    held = pd.concat([held, emptied], ignore_index=True)
    held["price"] = held["price"] if unit == "shares" else np.nan
    currency = next(iter(table.currencies)) if len(table.currencies) == 1 else None
    return Holdings(held, unit, cash.rename("cash"), currency, table.signed_notes())


def _find_header(origin: str, top: Rows, hints: Hints) -> tuple[list[int], int]:
    counts = [sum(map(looks_like_number, cells)) for cells in top]
    if (titled := titled_row(top, hints, ("ticker", *AMOUNTS))) is not None:
        if sum(count > 2 for count in counts[:titled]) > 1:
            raise InputError(f"{origin}, row {titled + 1}: {SEVERAL_TABLES}")
        return [titled], titled + 1
    filled = [(row, cells) for row, cells in enumerate(top) if any(cells)]
    if any(any(map(looks_like_date, cells)) and counts[row] for row, cells in filled):
        return above_dates(origin, top, hints)
    # Otherwise the header is the row above the first numbers, unless it is a holding already.
    for (row, cells), (_, below) in zip(filled, [*filled[1:], (0, [])], strict=False):
        label = not cells[0] or names.means(cells[0], "date", "ticker") or looks_like_date(cells[0])
        if len(cells) == 2 and looks_like_number(cells[1]) and not label:
            return [], row
        if any(cells[1:]) and any(map(looks_like_number, below[1:])):
            return [row], row + 1
    raise NoTableError(f"{origin}: {'found no holdings' if filled else 'it is empty'}. {_HEADER}")


def _dates_of_wide(table: Table) -> int | None:
    """The column of dates, if the others are tickers. DAY and SYM may be, so cells have a say."""
    words = [title for title in table.titles if not names.is_symbol(title)]
    ticker = next(iter(names.best(table.titles, "ticker")), None)
    if any(table.hints.named(role, words) or names.best(words, role) for role in AMOUNTS):
        return None
    unnamed = [at for at in table.columns if names.is_unnamed(table.titles[at])]
    for date in (*names.best(table.titles, "held_from", "date"), 0, *unnamed):
        dated = dated_rows(table, date, named=names.means(table.titles[date], "date"))
        if dated.any() and not table.matching(ticker, ".*[A-Za-z].*")[dated].any():
            return date
    return None


def _from_columns(table: Table, date: int) -> tuple[Unit, pd.DataFrame]:
    """A row a date and a column a ticker, where an empty cell is no holding."""
    take_dates(table, date, tidy=True)
    table.refuse_misfits(short_too=False)
    table.refuse(pd.Index(table.days).duplicated(), date, "the date has a row above. Keep one.")
    titles = table.titles
    texts = [at for at in table.columns if table.body[at].dtype.kind not in "fiu"]
    broken = table.body.select_dtypes("number").abs().eq(np.inf).any(axis=1)
    for at in texts:
        broken |= table.matching(at, "(?i)#.*[!?]|[+-]?(?:inf|infinity|∞)")
    table.refuse(broken, None, "a cell is a failed formula. Correct it, or leave it empty.")
    unused = [
        at for at in texts if holds_words(table, at) or (not titles[at] and table.is_empty(at))
    ]
    if not (columns := [at for at in table.columns if at not in unused]):
        raise table.error(f"it holds no stocks. {_HEADER}")
    numbers = np.nan_to_num(read_numbers(table, columns))
    cash, total = (
        np.array([bool(re.fullmatch(kind, titles[at])) for at in columns]) for kind in (CASH, TOTAL)
    )
    sums = (numbers[:, ~total], numbers[:, ~total & ~cash])
    for at in np.flatnonzero(total).tolist():
        total[at] = any(is_sum(numbers[:, at], each, titles[columns[at]]).all() for each in sums)
    columns, numbers, cash = np.compress(~total, columns).tolist(), numbers[:, ~total], cash[~total]
    table.set_aside_columns([date, *columns])
    tickers = pd.Index([names.ticker_of(titles[at]) for at in columns])
    for at in np.compress((tickers == "") | (tickers.duplicated() & ~cash), columns):
        raise table.error("each column needs a ticker of its own as its title.", column=at)
    unit, amounts = in_their_unit(table, columns, numbers, cash.any() or "CASH" in tickers)
    rows = pd.DataFrame({"date": table.days}).merge(tickers.to_frame(name="ticker"), "cross")
    return unit, rows.assign(amount=amounts.ravel(), price=np.nan, cash=np.resize(cash, len(rows)))
