"""What a portfolio holds, from a file or a pandas object."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, Unpack

import numpy as np
import pandas as pd

from drnflow import limits
from drnflow.data.matching import ticker_of
from drnflow.data.readers import names
from drnflow.data.readers.amounts import CASH, TOTAL, Unit, is_sum, weights_or_money
from drnflow.data.readers.dates import dated_rows, looks_like_date, take_dates
from drnflow.data.readers.formats import Source, load_table
from drnflow.data.readers.headers import header_above_dates, row_naming_roles
from drnflow.data.readers.hints import Hints, Options
from drnflow.data.readers.holding_rows import AMOUNTS, EVIDENCE, SEVERAL_TABLES, from_rows
from drnflow.data.readers.numbers import looks_like_number, read_numbers
from drnflow.data.readers.plausibility import holds_words
from drnflow.data.readers.table import NoTableError, Rows, Table, check_limit
from drnflow.distributions import Floats
from drnflow.distributions.grid import Flags
from drnflow.errors import InputError, listed

_HEADER = "Give a header of ticker and one of weight, value and shares, then a row a holding."


@dataclass(frozen=True, eq=False)
class Holdings:
    """A portfolio as read. No code is matched yet to a price, and no money is converted.

    Attributes:
        lots: A row for each one in the source. `ticker` is the source's code, `date` is NaT
            throughout for an undated portfolio, and `cash` says whether the `amount` is cash. The
            other columns are the evidence in `EVIDENCE`, and are NaN or "" where there is none.
        columns: The source's own columns, such as a sector, as text, with the index of `lots`.
        unit: What an amount is: a fraction of the capital, money, or a number of shares.
        notes: What was set aside or decided on the way.
    """

    lots: pd.DataFrame
    columns: pd.DataFrame
    unit: Unit
    notes: list[str]

    @property
    def rows(self) -> pd.DataFrame:
        """The ticker, date, amount and price of a share, with the lots of each added up."""
        stocks = self.lots[~self.lots["cash"]]
        by_holding = stocks.groupby(["ticker", "date"], sort=False, dropna=False, as_index=False)
        rows = by_holding.agg({"amount": "sum", "price": "first"})
        # A date on which all is cash keeps its place, as a holding of 0 in the first ticker.
        only_cash = pd.DataFrame({"date": self.cash.index.difference(pd.Index(rows["date"]))})
        placeholders = only_cash.assign(ticker=rows["ticker"].iloc[0], amount=0.0)
        return pd.concat([rows, placeholders], ignore_index=True)

    @property
    def cash(self) -> pd.Series:
        """By date: a fraction beside weights, and otherwise money."""
        amounts = self.lots["amount"].where(self.lots["cash"])
        return amounts.groupby(self.lots["date"], dropna=False).sum().rename("cash")

    @property
    def currency(self) -> str | None:
        """That of all the money, as the source writes it ("EUR", "$"), if it writes just one."""
        money = self.lots[self.lots["cash"] | (self.unit == "value")]
        written = money["value_currency"].where(money["value_currency"] != "", money["currency"])
        marks = set(written) - {""}
        return marks.pop() if len(marks) == 1 and self.unit != "weight" else None


def read_holdings(
    source: Source | Mapping[Any, float],
    *,
    code_column: str | None = None,
    weight_column: str | None = None,
    value_column: str | None = None,
    quantity_column: str | None = None,
    **options: Unpack[Options],
) -> Holdings:
    """Read a portfolio. A date's rows are all that it holds from that day until the next date.

    `source` has a row a holding, or a row a date and a column a ticker. A mapping or a Series has
    weights, unless the Series is named for values or shares. Each keyword ending in `_column`
    gives a header, which is used where the source has it.

    >>> held = read_holdings(pd.DataFrame({"Symbol": ["a", "A", "Cash"], "Value": [60, 15, 25]}))
    >>> held.unit, held.rows["amount"].tolist(), held.cash.tolist()
    ('value', [75.0], [25.0])
    """
    amounts = {"weight": weight_column, "value": value_column, "quantity": quantity_column}
    hints = Hints(**options, columns=amounts | {"ticker": code_column})
    if isinstance(source, Mapping):
        source = pd.Series(source)
    if isinstance(source, pd.Series):
        is_named = any(hints.find(role, [str(source.name)]) for role in amounts)
        source = source if is_named else source.rename("weight")
        source = source.rename_axis("ticker") if source.index.nlevels == 1 else source
    table = load_table(source, _find_header, hints)
    if table.body.empty:
        raise table.error(f"there are no rows of holdings. {_HEADER}")
    has_caption = table.body.index[0] > len(table.header) + 1

    date = _date_column_if_wide(table)
    if date is None:
        unit, lots, columns = from_rows(table)
    else:
        unit, lots = _from_columns(table, date)
        columns = pd.DataFrame()
    absent = {name: nothing for name, nothing in EVIDENCE.items() if name not in lots}
    lots = lots.assign(**absent, date=lots["date"].astype("M8[ns]"))
    if (stocks := lots[~lots["cash"]]).empty:
        raise table.error(f"it holds no stocks. {_HEADER}")
    check_limit(table.origin, stocks["ticker"].nunique(), limits.MAX_TICKERS, "tickers")
    if has_caption and unit != "weight" and not lots["cash"].any():
        table.notes.append("cash above the table is not counted. To count it, add a row 'Cash'")
    return Holdings(lots, columns.reindex(lots.index), unit, table.attributed_notes())


def _find_header(origin: str, top: Rows, hints: Hints) -> tuple[list[int], int]:
    """The rows of the header, and the first row below it."""
    number_counts = [sum(map(looks_like_number, cells)) for cells in top]
    if (titled := row_naming_roles(top, hints, ("ticker", *AMOUNTS))) is not None:
        if sum(count > 2 for count in number_counts[:titled]) > 1:  # rows of numbers above it
            raise InputError(f"{origin}, row {titled + 1}: {SEVERAL_TABLES}")
        return [titled], titled + 1
    filled = [(row, cells) for row, cells in enumerate(top) if any(cells)]
    if any(any(map(looks_like_date, cells)) and number_counts[row] for row, cells in filled):
        return header_above_dates(origin, top, hints)
    # Otherwise the header is the row above the first numbers, unless it is a holding already.
    for (row, cells), (_, below) in pairwise([*filled, (len(top), [])]):
        first = cells[0]
        is_ticker = first and not (names.means(first, "date", "ticker") or looks_like_date(first))
        if len(cells) == 2 and is_ticker and looks_like_number(cells[1]):
            return [], row
        if any(cells[1:]) and any(map(looks_like_number, below[1:])):
            return [row], row + 1
    raise NoTableError(f"{origin}: {'found no holdings' if filled else 'it is empty'}. {_HEADER}")


def _date_column_if_wide(table: Table) -> int | None:
    """The column of dates if the table has a row a date and a column a ticker, and else None.

    Titles alone cannot tell, since DAY and SYM are tickers too. So the cells are looked at.
    """
    words = [title for title in table.titles if not names.is_short_symbol(title)]
    ticker = next(iter(names.best_matches(table.titles, "ticker")), None)
    if any(table.hints.chosen(role, words) or names.best_matches(words, role) for role in AMOUNTS):
        return None
    unnamed = [col for col in table.columns if names.is_unnamed(table.titles[col])]
    for date in (*names.best_matches(table.titles, "held_from", "date"), 0, *unnamed):
        dated = dated_rows(table, date, named=names.means(table.titles[date], "date"))
        if dated.any() and not table.matching(ticker, ".*[A-Za-z].*")[dated].any():
            return date
    return None


def _from_columns(table: Table, date: int) -> tuple[Unit, pd.DataFrame]:
    """A row a date and a column a ticker, where an empty cell is no holding."""
    take_dates(table, date, drop_undated=True)
    table.refuse_uneven_rows(short_too=False)
    table.refuse_rows(
        pd.Index(table.days).duplicated(), date, "the date has a row above. Keep one."
    )
    columns = _columns_of_amounts(table)
    numbers = np.nan_to_num(read_numbers(table, columns))
    titles = [table.titles[col] for col in columns]
    cash = np.array([bool(re.fullmatch(CASH, title)) for title in titles])
    is_holding = ~_total_columns(titles, numbers, cash)
    columns = np.compress(is_holding, columns).tolist()
    numbers, cash = numbers[:, is_holding], cash[is_holding]
    table.set_aside_columns([date, *columns])

    tickers = pd.Index([ticker_of(table.titles[col]) for col in columns])
    if (faulty := (tickers == "") | (tickers.duplicated() & ~cash)).any():
        problem = "each column needs a ticker of its own as its title."
        raise table.error(problem, column=columns[faulty.argmax()])
    has_cash = bool(cash.any()) or "CASH" in tickers
    unit, amounts = weights_or_money(table, columns, numbers, may_be_money=has_cash)
    if len(marks := sorted(table.currencies)) > 1:
        advice = "Give rows of date, ticker, value and currency."
        raise table.error(f"its money is in {listed(marks)}. {advice}")
    lots = pd.DataFrame({"date": table.days}).merge(tickers.to_frame(name="ticker"), how="cross")
    lots = lots.assign(amount=amounts.ravel(), cash=np.tile(cash, len(table.days)))
    return unit, lots.assign(value_currency=marks[0] if marks else "")


def _columns_of_amounts(table: Table) -> list[int]:
    """Of a table with a row a date: all but those of words. A failed formula is refused."""
    numeric = table.numeric_columns()
    texts = [col for col in table.columns if col not in numeric]
    failed = table.body.select_dtypes("number").abs().eq(np.inf).any(axis=1)
    for col in texts:
        failed |= table.matching(col, "(?i)#.*[!?]|[+-]?(?:inf|infinity|∞)")
    table.refuse_rows(failed, None, "a cell is a failed formula. Correct it, or leave it empty.")
    of_words = [col for col in texts if holds_words(table, col)]
    blank = [col for col in texts if not table.titles[col] and table.is_empty(col)]
    if not (columns := [col for col in table.columns if col not in (*of_words, *blank)]):
        raise table.error(f"it holds no stocks. {_HEADER}")
    return columns


def _total_columns(titles: list[str], numbers: Floats, cash: Flags) -> Flags:
    """Those called a total that are, on every date, the sum of the others or of the stocks."""
    total = np.array([bool(re.fullmatch(TOTAL, title)) for title in titles])
    summed = (numbers[:, ~total], numbers[:, ~total & ~cash])
    for col in np.flatnonzero(total).tolist():
        total[col] = any(is_sum(numbers[:, col], parts, titles[col]).all() for parts in summed)
    return total
