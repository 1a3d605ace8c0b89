"""What a portfolio holds, from a file or a pandas object."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Unpack

import numpy as np
import pandas as pd

from drnflow import limits
from drnflow.data.matching import ticker_of
from drnflow.data.readers import names
from drnflow.data.readers.amounts import CASH, TOTAL, Unit, in_their_unit, is_sum
from drnflow.data.readers.dates import dated_rows, looks_like_date, take_dates
from drnflow.data.readers.evidence import holds_words
from drnflow.data.readers.formats import Source, load_table
from drnflow.data.readers.headers import above_dates, titled_row
from drnflow.data.readers.hints import Hints, Options
from drnflow.data.readers.holding_rows import AMOUNTS, EVIDENCE, SEVERAL_TABLES, from_rows
from drnflow.data.readers.numbers import looks_like_number, read_numbers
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
        only_cash = pd.DataFrame({"date": self.cash.index.difference(pd.Index(rows["date"]))})
        nothing = only_cash.assign(ticker=rows["ticker"].iloc[0], amount=0.0)
        return pd.concat([rows, nothing], ignore_index=True)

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
    has_title = table.body.index[0] > len(table.header) + 1

    date = _dates_of_wide(table)
    unit, lots, columns = from_rows(table) if date is None else _from_columns(table, date)
    absent = {name: nothing for name, nothing in EVIDENCE.items() if name not in lots}
    lots = lots.assign(**absent, date=lots["date"].astype("M8[ns]"))
    if (stocks := lots[~lots["cash"]]).empty:
        raise table.error(f"it holds no stocks. {_HEADER}")
    check_limit(table.origin, stocks["ticker"].nunique(), limits.MAX_TICKERS, "tickers")
    if has_title and unit != "weight" and not lots["cash"].any():
        table.notes.append("cash above the table is not counted. To count it, add a row 'Cash'")
    return Holdings(lots, columns.reindex(lots.index), unit, table.signed_notes())


def _find_header(origin: str, top: Rows, hints: Hints) -> tuple[list[int], int]:
    """The rows of the header, and the first row below it."""
    counts = [sum(map(looks_like_number, cells)) for cells in top]
    if (titled := titled_row(top, hints, ("ticker", *AMOUNTS))) is not None:
        if sum(count > 2 for count in counts[:titled]) > 1:  # rows of numbers above it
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


def _from_columns(table: Table, date: int) -> tuple[Unit, pd.DataFrame, pd.DataFrame]:
    """A row a date and a column a ticker, where an empty cell is no holding."""
    take_dates(table, date, tidy=True)
    table.refuse_misfits(short_too=False)
    table.refuse(pd.Index(table.days).duplicated(), date, "the date has a row above. Keep one.")
    columns = _columns_of_amounts(table)
    numbers = np.nan_to_num(read_numbers(table, columns))
    titles = [table.titles[at] for at in columns]
    cash = np.array([bool(re.fullmatch(CASH, title)) for title in titles])
    is_holding = ~_total_columns(titles, numbers, cash)
    columns = np.compress(is_holding, columns).tolist()
    numbers, cash = numbers[:, is_holding], cash[is_holding]
    table.set_aside_columns([date, *columns])

    tickers = pd.Index([ticker_of(table.titles[at]) for at in columns])
    if (faulty := (tickers == "") | (tickers.duplicated() & ~cash)).any():
        problem = "each column needs a ticker of its own as its title."
        raise table.error(problem, column=columns[faulty.argmax()])
    has_cash = bool(cash.any()) or "CASH" in tickers
    unit, amounts = in_their_unit(table, columns, numbers, may_be_money=has_cash)
    if len(marks := sorted(table.currencies)) > 1:
        advice = "Give rows of date, ticker, value and currency."
        raise table.error(f"its money is in {listed(marks)}. {advice}")
    lots = pd.DataFrame({"date": table.days}).merge(tickers.to_frame(name="ticker"), "cross")
    lots = lots.assign(amount=amounts.ravel(), cash=np.resize(cash, len(lots)))
    return unit, lots.assign(value_currency=marks[0] if marks else ""), pd.DataFrame()


def _columns_of_amounts(table: Table) -> list[int]:
    """Of a table with a row a date: all but those of words. A failed formula is refused."""
    texts = [at for at in table.columns if table.body[at].dtype.kind not in "fiu"]
    failed = table.body.select_dtypes("number").abs().eq(np.inf).any(axis=1)
    for at in texts:
        failed |= table.matching(at, "(?i)#.*[!?]|[+-]?(?:inf|infinity|∞)")
    table.refuse(failed, None, "a cell is a failed formula. Correct it, or leave it empty.")
    of_words = [at for at in texts if holds_words(table, at)]
    blank = [at for at in texts if not table.titles[at] and table.is_empty(at)]
    if not (columns := [at for at in table.columns if at not in (*of_words, *blank)]):
        raise table.error(f"it holds no stocks. {_HEADER}")
    return columns


def _total_columns(titles: list[str], numbers: Floats, cash: Flags) -> Flags:
    """Those called a total that are, on every date, the sum of the others or of the stocks."""
    total = np.array([bool(re.fullmatch(TOTAL, title)) for title in titles])
    summed = (numbers[:, ~total], numbers[:, ~total & ~cash])
    for at in np.flatnonzero(total).tolist():
        total[at] = any(is_sum(numbers[:, at], parts, titles[at]).all() for parts in summed)
    return total
