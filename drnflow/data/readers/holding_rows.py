"""A portfolio's table that has a row for each holding."""

import re
from dataclasses import replace
from functools import cache

import numpy as np
import pandas as pd

from drnflow.data.readers import names
from drnflow.data.readers.amounts import CASH, TOTAL, Unit, in_their_unit, is_sum
from drnflow.data.readers.dates import take_dates
from drnflow.data.readers.members import staying_shares, tickers_by_date
from drnflow.data.readers.numbers import CURRENCY, probe, read_numbers
from drnflow.data.readers.table import Table
from drnflow.distributions import Floats
from drnflow.distributions.grid import Flags
from drnflow.errors import option

ROLES = ("ticker", "weight", "value", "quantity")
SEVERAL_TABLES = (
    "a second table or account begins here. Keep only the header and the rows of one account's "
    "holdings, or put all the holdings under one header."
)
_REMARK = r"-*|[`*].*|.*(?::(?: |$)|\S +\S+ +\S).*"
_MONEY_FUND = r"[A-Z]{3}XX\**"  # as Nasdaq forms their symbols
_SHORT, _LONG = r"(?i)short|sell|s", r"(?i)long|buy|l|b"


def from_rows(table: Table) -> tuple[Unit, pd.DataFrame]:
    """The amounts' unit, and each row's ticker, date, amount, price and whether it is cash."""
    role, columns = _columns(table)
    ticker, main = columns["ticker"], columns[role]
    _drop_remarks(table, ticker, [columns[each] for each in ROLES[1:] if each in columns])
    rows = pd.DataFrame(index=table.body.index, columns=[*ROLES[1:], "price"], dtype=float)
    for each in rows.columns.intersection(list(columns)):
        # Any other column only bears on the main one, so a fault in it stops nothing.
        numbers = (read_numbers if each == role else probe)(table, [columns[each]])[:, 0]
        rows[each] = numbers if each == "price" else _signed(table, columns, numbers)
    rows.loc[table.matching(main, "[-\u2013\u2014]"), role] = 0.0  # an accountant's zero
    rows["cash"] = _is_cash(table, ticker, rows)
    if role == "quantity":
        rows[role] = rows[role].mask(rows["cash"] & rows["value"].notna(), rows["value"])
    rows = _without_others(table, columns, role, rows)
    if (date := columns.get("date")) is not None:
        take_dates(table, date)
    rows["ticker"] = table.text(ticker).to_pandas().map(cache(names.ticker_of)).array
    rows["date"], rows["amount"] = table.days, rows[role]
    stocks, unlisted = ~rows["cash"].to_numpy(), None
    table.refuse(stocks & rows["amount"].isna().to_numpy(), main, "there is no amount. Give one.")
    if role == "weight":
        rows["amount"] = in_their_unit(table, [main], rows[["weight"]].to_numpy())[1][:, 0]
        if (unlisted := _unlisted_cash(table, rows)) is not None:
            role, rows["amount"] = "value", rows["value"]
    if role == "weight":
        again = stocks & rows.duplicated(["ticker", "date"]).to_numpy()
        table.refuse(again, ticker, "the ticker has a row above. Give it one for each 'date'.")
    else:
        table.notes.append(f"took the amounts from {table.titles[columns[role]]!r}")
        _find_currency(table, columns, role)
    if date is not None:
        _check_whole_portfolios(table, date, role, rows[stocks])
    table.set_aside_columns(list(columns.values()))
    if counted := table.text(ticker).filter(~stocks).unique().to_pylist():
        table.notes.append(
            f"counted as cash: {names.listed([each or 'no ticker' for each in counted])}"
        )
    if role == "quantity":
        return "shares", rows
    rows = pd.concat([rows, unlisted]).assign(price=np.nan)
    return "value" if role == "value" else "weight", rows


def _columns(table: Table) -> tuple[str, dict[str, int]]:
    """The role that gives the amounts, and the column of each role that the table has."""
    titles, hints = table.titles, table.hints
    found = {role: hints.find(role, titles) for role in (*ROLES, "price", "currency", "side")}
    found["date"] = [
        at for at in names.best(titles, "held_from", "date") if any(table.distinct(at))
    ]
    # pandas leaves an index unnamed, and calls a Series 0, or after the row that it was.
    found["ticker"] = found["ticker"][:1] or [at for at in [0] if titles[0] in ("", "0", "index")]
    last = max((at for at in table.columns if any(table.distinct(at))), default=0)
    if 0 < last <= 1 + len(found["date"]) and not re.search(r"[^\W\d]", titles[last]):
        found["weight"] = found["weight"] or [last]
    if not found["ticker"]:
        raise table.refusal("found no column of tickers", "ticker")
    role = next((each for each in ROLES[1:] if hints.named(each, titles)), None)
    if not (role := role or next((each for each in ROLES[1:] if found[each]), None)):
        options = ", ".join(option(f"{each}_column") for each in ROLES[1:])
        raise table.error(
            f"no column is known to hold amounts. The columns are {names.listed(titles, 20)}. Call "
            f"one 'weight', 'value' or 'shares', or give its header with one of {options}."
        )
    for each in (role, "date", "side"):
        table.column(each, found[each])
    found |= {each: [] for each in ROLES[1:] if each != role and found[each] == found[role]}
    return role, {each: at[0] for each, at in found.items() if len(at) == 1}


def _drop_remarks(table: Table, ticker: int, amounts: list[int]) -> None:
    """Set aside rows of words, unless they show that the file holds several accounts."""
    numbered = np.any([table.matching(at, r".*\d.*") for at in amounts], axis=0)
    headers = np.flatnonzero(~numbered).tolist()
    for row, cells in zip(headers, table.cells(headers), strict=True):
        # A header may come again at a page break, but not after a gap, a title or a total.
        after_holding = numbered[row - 1] and not re.fullmatch(
            TOTAL, table.cells([row - 1])[0][ticker]
        )
        titled = sum(bool(table.hints.find(role, cells)) for role in (*ROLES, "date")) > 1
        if titled and not (after_holding and cells in table.header):
            raise table.error(SEVERAL_TABLES, row)
    table.drop_remarks(~numbered & table.matching(ticker, f"{_REMARK}|{TOTAL}"))
    if table.body.empty:
        raise table.error("it holds no stocks. Give a row a ticker and an amount.")


def _signed(table: Table, columns: dict[str, int], numbers: Floats) -> Floats:
    if (side := columns.get("side")) is None:
        return numbers
    short, long = table.matching(side, _SHORT), table.matching(side, _LONG)
    table.refuse(~table.matching(side, "-*") & ~short & ~long, side, "write long or short.")
    table.refuse(long & (numbers < 0), side, "a long holding is negative. Correct one of the two.")
    return np.where(short, -np.abs(numbers), numbers)


def _is_cash(table: Table, ticker: int, rows: pd.DataFrame) -> Flags:
    """Called cash, classed as cash, or priced at 1 and without a stock's ticker."""
    at_one = (rows["quantity"] == rows["value"]).to_numpy()
    unpriced = at_one | (rows["quantity"].isna() & rows["value"].notna()).to_numpy()
    cash = table.matching(ticker, CASH) | table.labelled("asset_class", "cash")
    if (nameless := table.matching(ticker, "-*")).any():
        described = np.any([table.matching(at, CASH) for at in table.columns], axis=0)
        cash |= nameless & (at_one | described & (unpriced | rows["quantity"].isna().to_numpy()))
    return cash | unpriced & table.matching(ticker, _MONEY_FUND)


def _without_others(
    table: Table, columns: dict[str, int], role: str, rows: pd.DataFrame
) -> pd.DataFrame:
    """`rows` and the table, less totals and what is not held. A hedge in futures is held."""
    ticker, amounts = columns["ticker"], rows[role].to_numpy()
    nameless = table.matching(ticker, "-*") & ~rows["cash"].to_numpy()
    totals = _totals(table, columns, amounts, nameless, rows["cash"].to_numpy())
    problem = "the ticker is empty, and the row is not the sum of others. Fill it in, or remove it."
    table.refuse(nameless & ~totals, ticker, problem)
    empty = (rows[["weight", "value", role]] == 0).any(axis=1).to_numpy()
    watched = (
        (role == "quantity")
        & table.matching(columns[role], "")
        & (rows["value"].isna() & rows["price"].notna()).to_numpy()
    )
    unheld = (watched | empty & table.labelled("asset_class", "not_stock")) & ~rows[
        "cash"
    ].to_numpy()
    table.drop_rows("totals", totals)
    table.drop_rows("what is not held", unheld[~totals])
    for column in names.best(table.titles, "account")[:1]:
        if len(accounts := sorted(set(table.distinct(column)) - {""})) > 1:
            advice = "Keep the rows of one, or remove the column to add their values up."
            problem = f"it names several accounts, {names.listed(accounts)}. {advice}"
            raise table.error(problem, column=column)
    return rows[~totals & ~unheld]


def _totals(
    table: Table, columns: dict[str, int], amounts: Floats, nameless: Flags, cash: Flags
) -> Flags:
    """The rows called a total, or nothing, that are the sum of their date's or their section's."""
    labels = table.text(columns["ticker"]).to_pylist()
    labelled = nameless | table.matching(columns["ticker"], TOTAL)
    totals = labelled & np.isnan(amounts)
    dates = (
        table.text(columns["date"]).to_pandas()
        if "date" in columns
        else pd.Series("", range(len(labels)))
    )
    groups = pd.factorize(dates.mask(dates == "").ffill())[0]
    for row in np.flatnonzero(labelled & ~totals):
        own = np.flatnonzero((groups == groups[row]) & ~totals)
        others, start = own[~labelled[own]], np.flatnonzero(totals[:row]).max(initial=-1)
        # A row called TOTAL in the midst of stocks is one of them, unless a total ends them too.
        if labels[row].isalpha() and not labelled[own[~cash[own] | (own == row)][-1]]:
            continue
        above = others[others < row]
        sections = (
            np.flatnonzero(~labelled),
            others,
            others[~cash[others]],
            above,
            above[above > start],
        )
        totals[row] = any(
            len(at) and is_sum(amounts[row], amounts[at], labels[row]) for at in sections
        )
    return totals


def _unlisted_cash(table: Table, rows: pd.DataFrame) -> pd.DataFrame | None:
    """The cash that makes the values into the weights beside them, or None if they disagree.

    Values that agree are read in place of the weights: they have more digits, and give money.
    """
    sizes = rows[["value", "amount"]].abs().dropna().groupby(rows["date"], dropna=False).sum()
    capital = sizes["value"] / sizes["amount"]
    implied = rows["value"] / capital.reindex(rows["date"]).to_numpy()
    agrees = np.isclose(implied, rows["amount"], rtol=0.002, atol=1e-4) | rows["amount"].isna()
    if table.hints.named("weight", table.titles) or implied.isna().any() or not agrees.all():
        return None
    rest = capital - rows["value"].groupby(rows["date"], dropna=False).sum()
    rest = rest[rest.abs() > capital / 200]  # less is the rounding of the weights
    return rest.rename("amount").reset_index().assign(cash=True)


def _find_currency(table: Table, columns: dict[str, int], role: str) -> None:
    """Record the currency that a title, marks or a column gives. Values may have only one."""
    titled = re.findall(rf"(?<![A-Za-z]){CURRENCY}(?![A-Za-z])", table.titles[columns[role]])
    listed = table.distinct(columns["currency"]) if "currency" in columns else []
    marked = replace(table, notes=[], currencies=set())
    if role == "value":
        read_numbers(marked, [columns[role]])
    table.currencies = set(titled) or marked.currencies or set(filter(None, listed))
    if len(table.currencies) > 1 and role == "value" and "weight" not in columns:
        raise table.error(
            f"its values may be in {names.listed(sorted(table.currencies))}. Write them all in one "
            f"currency, or name a column of shares with {option('quantity_column')}."
        )


def _check_whole_portfolios(table: Table, date: int, role: str, stocks: pd.DataFrame) -> None:
    """A column of dates may say when each lot was bought, above all beside shares or money."""
    said = names.rank(table.titles[date], "held_from")
    if said == 0 or (said == 1 and role == "weight"):
        return
    held = tickers_by_date(stocks["date"].to_numpy(), [[each] for each in stocks["ticker"]])
    if (stay := staying_shares(held)) and np.median(stay) < 0.5:
        raise table.error(
            "few tickers are on two dates running, so these may be the days of purchase. If so, "
            "remove the column. If each date lists all that is held, call it 'rebalance date'.",
            column=date,
        )
