"""A portfolio's table that has a row for each holding."""

import re

import numpy as np
import pandas as pd
import pyarrow.compute as pc

from drnflow.data.readers import names
from drnflow.data.readers.amounts import CASH, TOTAL, Unit, in_their_unit, is_sum
from drnflow.data.readers.dates import take_dates
from drnflow.data.readers.members import staying_shares
from drnflow.data.readers.numbers import CURRENCY, probe, read_numbers
from drnflow.data.readers.table import Column, Table
from drnflow.distributions import Floats
from drnflow.distributions.grid import Flags
from drnflow.errors import option

AMOUNTS: dict[str, Unit] = {"weight": "weight", "value": "value", "quantity": "shares"}
SEVERAL_TABLES = (
    "a second table or account begins here. Keep only the header and the rows of one account's "
    "holdings, or put all the holdings under one header."
)
_REMARK = r"-*|[`*].*|.*(?::(?: |$)|\S +\S+ +\S).*"
_UNNAMED = ("", "0", "index")
_MONEY_FUND = r"[A-Z]{3}XX\**"  # as Nasdaq forms their symbols
_SHORT, _LONG = r"(?i)short|sell|s", r"(?i)long|buy|l|b"


def from_rows(table: Table) -> tuple[Unit, pd.DataFrame]:
    """The amounts' unit, and each row's ticker, date, amount, price and whether it is cash."""
    role, at = _columns(table)
    _drop_remarks(table, at)
    rows = _held(table, at, role, _numbers(table, at, role))
    take_dates(table, at["date"])
    rows = rows.assign(ticker=table.tickers(at["ticker"]), date=table.days)
    stocks, unlisted = ~rows["cash"], None
    table.refuse(stocks & rows["amount"].isna(), at[role], "there is no amount. Give one.")
    if role == "weight":
        rows["amount"] = in_their_unit(table, [at[role]], rows[["amount"]].to_numpy())[1][:, 0]
        if (unlisted := _unlisted_cash(table, rows)) is not None:
            role, rows["amount"] = "value", rows["value"]
    if role == "weight":
        again = stocks & rows.duplicated(["ticker", "date"])
        table.refuse(again, at["ticker"], "the ticker has a row above. Give it one a 'date'.")
    else:
        table.notes.append(f"took the amounts from {table.label(at[role])!r}")
        # Beside shares, only the cash is money.
        is_money = (rows["amount"].abs() > 0) & (rows["cash"] | (role == "value"))
        _find_currency(table, at, is_money.to_numpy(), one_only=unlisted is None)
    _check_whole_portfolios(table, at["date"], role, rows[stocks])
    table.set_aside_columns(list(at.values()))
    if counted := table.text(at["ticker"]).filter(~stocks.to_numpy()).unique().to_pylist():
        table.notes.append(f"counted as cash: {names.listed(counted)}")
    return AMOUNTS[role], rows if unlisted is None else pd.concat([rows, unlisted])


def _columns(table: Table) -> tuple[str, dict[str, Column]]:
    """The role that gives the amounts, and the column of each role."""
    titles, hints = table.titles, table.hints
    filled = [at for at in table.columns if not table.is_empty(at)]
    found = {role: hints.find(role, titles) for role in (*AMOUNTS, "price", "currency", "side")}
    found["date"] = [at for at in names.best(titles, "held_from", "date") if at in filled]
    found["account"] = names.best(titles, "account")[:1]
    # pandas leaves an index unnamed, and calls a Series 0, or after the row that it was.
    found["ticker"] = names.best(titles, "ticker")[:1] or ([0] if titles[0] in _UNNAMED else [])
    if 1 < len(filled) <= 2 + len(found["date"]) and not re.search(r"[^\W\d]", titles[filled[-1]]):
        found["weight"] = found["weight"] or filled[-1:]
    if not found["ticker"]:
        raise table.refusal("found no column of tickers", "ticker")
    roles = [role for role in AMOUNTS if hints.named(role, titles)]
    if not (roles := roles or [role for role in AMOUNTS if found[role]]):
        options = ", ".join(option(f"{role}_column") for role in AMOUNTS)
        raise table.error(
            f"no column is known to hold amounts. The columns are {names.listed(titles, 20)}. Call "
            f"one 'weight', 'value' or 'shares', or give its header with one of {options}."
        )
    sure = {role: table.column(role, found[role]) for role in (roles[0], "date", "side")}
    lone = {role: at[0] for role, at in found.items() if len(at) == 1 and at != found[roles[0]]}
    return roles[0], dict.fromkeys(found) | lone | sure


def _drop_remarks(table: Table, at: dict[str, Column]) -> None:
    """Set aside rows of words, unless they show that the file holds several accounts."""
    numbered = np.any([table.matching(at[role], r".*\d.*") for role in AMOUNTS], axis=0)
    total = table.matching(at["ticker"], TOTAL)
    for row, cells in zip(np.flatnonzero(~numbered).tolist(), table.cells(~numbered), strict=True):
        # A header may come again at a page break, but not after a gap, a title or a total.
        page_break = cells in table.header and numbered[row - 1] and not total[row - 1]
        roles = [role for role in ("ticker", "date", *AMOUNTS) if table.hints.find(role, cells)]
        if len(roles) > 1 and not page_break:
            raise table.error(SEVERAL_TABLES, row)
    table.drop_remarks(~numbered & (total | table.matching(at["ticker"], _REMARK)))
    if table.body.empty:
        raise table.error("it holds no stocks. Give a row a ticker and an amount.")


def _numbers(table: Table, at: dict[str, Column], role: str) -> pd.DataFrame:
    """Each row's signed amounts, price, and whether it is cash. Only `role` must be numbers."""
    roles = [*AMOUNTS, "price"]
    rows = pd.DataFrame(probe(table, [at[each] for each in roles]), columns=roles)
    accountants_zero = table.matching(at[role], "[-\u2013\u2014]")
    rows[role] = np.where(accountants_zero, 0.0, read_numbers(table, [at[role]])[:, 0])
    side = at["side"]
    short, long = table.matching(side, _SHORT), table.matching(side, _LONG)
    table.refuse(~table.matching(side, "-*") & ~short & ~long, side, "write long or short.")
    table.refuse(long & (rows[role] < 0), side, "a long holding is negative. Correct one of them.")
    rows.loc[short, list(AMOUNTS)] = -rows.loc[short, list(AMOUNTS)].abs()

    # Cash is called or classed so, or else is priced at 1 and has no stock's ticker.
    at_one, uncounted = rows["quantity"] == rows["value"], rows["quantity"].isna()
    fund = table.matching(at["ticker"], _MONEY_FUND) & (at_one | uncounted) & rows["value"].notna()
    cash = fund | table.matching(at["ticker"], CASH) | table.labelled("asset_class", "cash")
    if (nameless := table.matching(at["ticker"], "-*")).any():
        described = np.any([table.matching(column, CASH) for column in table.columns], axis=0)
        cash |= nameless & (at_one | (described & uncounted))
    in_money = cash & rows["value"].notna() & (role == "quantity")
    return rows.assign(cash=cash, amount=rows[role].mask(in_money, rows["value"]))


def _held(table: Table, at: dict[str, Column], role: str, rows: pd.DataFrame) -> pd.DataFrame:
    """`rows` and the table, less totals and what is not held. A hedge in futures is held."""
    cash = rows["cash"].to_numpy()
    totals = _totals(table, at["ticker"], rows["amount"].to_numpy(), cash)
    quoted_only = rows["price"].notna() & rows["value"].isna() & table.matching(at[role], "")
    worthless = (rows[["weight", "value", "amount"]] == 0).any(axis=1)
    other = table.labelled("asset_class", "not_stock")
    unheld = (quoted_only & (role == "quantity")) | (worthless & other)
    kept = ~totals & (cash | ~unheld.to_numpy())
    table.drop_rows("totals, and what is not held", ~kept)
    if len(accounts := sorted(set(table.distinct(at["account"])) - {""})) > 1:
        advice = "Keep the rows of one, or remove the column to add their values up."
        problem = f"it names several accounts, {names.listed(accounts)}. {advice}"
        raise table.error(problem, column=at["account"])
    return rows[kept]


def _totals(table: Table, ticker: Column, amounts: Floats, cash: Flags) -> Flags:
    """The rows called a total, or nothing, that are the sum of all or of a section."""
    labels, nameless = table.text(ticker), table.matching(ticker, "-*") & ~cash
    labelled, places = nameless | table.matching(ticker, TOTAL), np.arange(len(labels))
    totals = labelled & np.isnan(amounts)
    # A row called TOTAL in the midst of stocks is one of them, unless a total ends them too.
    ends_in_total = labelled[~cash][-1:].any()
    for row in np.flatnonzero(labelled & ~totals):
        label, above = labels[row].as_py(), places < row
        since_last = above & (places > places[totals & above].max(initial=-1))
        parts = [amounts[each & ~labelled] for each in (places >= 0, ~cash, above, since_last)]
        adds_up = any(len(each) and is_sum(amounts[row], each, label) for each in parts)
        totals[row] = adds_up and (ends_in_total or not label.isalpha())
    problem = "the ticker is empty, and the row is not the sum of others. Fill it in, or remove it."
    table.refuse(nameless & ~totals, ticker, problem)
    return totals


def _unlisted_cash(table: Table, rows: pd.DataFrame) -> pd.DataFrame | None:
    """The cash that makes the values into the weights beside them, or None if they disagree.

    Values that agree are read in place of the weights: they have more digits, and give money.
    """
    sizes = rows[["value", "amount"]].abs().dropna().groupby(rows["date"], dropna=False).sum()
    capital = sizes["value"] / sizes["amount"]
    implied = rows["value"] / capital.reindex(rows["date"]).to_numpy()
    agrees = np.isclose(implied, rows["amount"].fillna(implied), rtol=0.002, atol=1e-4)
    if table.hints.named("weight", table.titles) or not agrees.all():
        return None
    rest = capital - rows["value"].groupby(rows["date"], dropna=False).sum()
    rest = rest[rest.abs() > capital / 200]  # less is the rounding of the weights
    return rest.rename("amount").reset_index().assign(cash=True)


def _find_currency(table: Table, at: dict[str, Column], is_money: Flags, one_only: bool) -> None:
    """Record the currency of these rows, which the title, the cells' marks or a column gives."""
    column = at["quantity"] if at["value"] is None else at["value"]
    titled = re.findall(rf"(?<![A-Za-z]){CURRENCY}(?![A-Za-z])", table.label(column))
    marked = pc.extract_regex(table.text(column).filter(is_money), f"(?P<mark>{CURRENCY})")
    stated = table.text(at["currency"]).filter(is_money)
    found = (titled, marked.drop_null().field("mark").to_pylist(), stated.to_pylist())
    table.currencies = {*next(filter(any, found), ())} - {""} if is_money.any() else set()
    if one_only and len(table.currencies) > 1:
        raise table.error(
            f"its money may be in {names.listed(sorted(table.currencies))}. Write it all in one "
            f"currency, or name a column of shares with {option('quantity_column')} and write "
            "only the cash so."
        )


def _check_whole_portfolios(table: Table, date: Column, role: str, stocks: pd.DataFrame) -> None:
    """A column of dates may say when each lot was bought, above all beside shares or money."""
    said = 0 if date is None else names.rank(table.titles[date], "held_from")
    if said == 0 or (said == 1 and role == "weight"):
        return
    if (stay := staying_shares(stocks)) and np.median(stay) < 0.5:
        raise table.error(
            "few tickers are on two dates running, so these may be the days of purchase. If so, "
            "remove the column. If each date lists all that is held, call it 'rebalance date'.",
            column=date,
        )
