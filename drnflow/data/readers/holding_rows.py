"""A portfolio's table that has a row for each holding."""

import re
from typing import Any

import numpy as np
import pandas as pd
import pyarrow.compute as pc

from drnflow.data.readers import names
from drnflow.data.readers.amounts import CASH, TOTAL, Unit, is_sum, weights_or_money
from drnflow.data.readers.dates import take_dates
from drnflow.data.readers.members import overlaps_between_dates
from drnflow.data.readers.numbers import CURRENCY, MISSING, numbers_or_nan, read_numbers
from drnflow.data.readers.table import Column, Table
from drnflow.distributions import Floats
from drnflow.distributions.grid import Flags
from drnflow.errors import InputError, listed, option

AMOUNTS: dict[str, Unit] = {"weight": "weight", "value": "value", "quantity": "shares"}
SEVERAL_TABLES = (
    "a second table or account begins here. Keep only the header and the rows of one account's "
    "holdings, or put all the holdings under one header."
)
# What a row may say of itself besides its amount, each with the value that stands for nothing.
EVIDENCE: dict[str, float | str] = {
    "quantity": np.nan,
    "price": np.nan,
    "value": np.nan,
    "price_currency": "",  # as the header or the cell of the price marks it, such as "pence"
    "value_currency": "",  # the same for the value
    "currency": "",  # from a column of currencies, which may be the price's or the value's
    "exchange": "",
    "kind": "",  # of what is no stock, such as "Option"
}
CONTRACT = "contract"  # the kind of a row that has a maturity, an expiry or a strike
DEBT = "debt"  # the kind of a bond, or else of a fund of bonds

# In place of a ticker: nothing, a footnote, a label with a colon, or three words and more.
_REMARK = r"-*|[`*].*|.*(?::(?: |$)|\S +\S+ +\S).*"
_UNNAMED = ("", "0", "index")  # what pandas calls an index that has no name
_MONEY_FUND = r"[A-Z]{3}XX\**"  # Nasdaq's symbols for money market funds, such as SPAXX**
_SHORT, _LONG = r"(?i)short|sell|s", r"(?i)long|buy|l|b"
# Titles under which "long" and "short" are lengths of time, and not sides.
_HOLDING_PERIOD = r"(?i)term|period|tax|gain|duration|maturity"
# By the multiple, how a header says that its money is in thousands or millions: ('000), or $m.
_MULTIPLES = {
    1e3: r"(?i)thousands|(?<![\d,])000|[x$£€] ?1,?000(?![\d,])|(?:[$£€]|\((?:\w{3} )?)k\b",
    1e6: r"(?i)millions|(?:[$£€]|\((?:\w{3} )?)m[mn]?\b(?![/.])",
}
_LOT = r"\d{1,4}[/.-]\d\d?[/.-]\d{2,4}"  # a lot's day of purchase, in place of its ticker
# What a row without a ticker is called if it is cash, such as US DOLLAR.
_CASH_NAME = rf"{CASH}|CASH|(?i:(?:\S+ )?(?:dollars?|pounds?(?: sterling)?|sterling|euros?|yen))"


Roles = dict[str, Column]  # the column of each role, such as "price", or None


def from_rows(table: Table) -> tuple[Unit, pd.DataFrame, pd.DataFrame]:
    """The amounts' unit, and the `lots` and `columns` of `Holdings`."""
    amount_role, column_of = _find_roles(table)
    _drop_remarks(table, column_of)
    rows = _numbers(table, column_of, amount_role=amount_role)
    rows = _only_holdings(table, rows, column_of=column_of, amount_role=amount_role)
    take_dates(table, column_of["date"])
    tickers = table.tickers(column_of["ticker"])
    rows = rows.assign(ticker=tickers, date=table.days, **_evidence(table, column_of))
    is_stock = ~rows["cash"]
    problem = f"there is no amount. Give one, which may be 0. {_advice_on_amounts()}"
    table.refuse_rows(is_stock & rows["amount"].isna(), column_of[amount_role], problem)

    unlisted_cash = None
    if amount_role == "weight" and (column := column_of["weight"]) is not None:
        _, fractions = weights_or_money(table, [column], rows[["amount"]].to_numpy())
        rows["amount"] = fractions[:, 0]
        if column_of["value"] is not None:
            unlisted_cash = _unlisted_cash(table, rows)
    if unlisted_cash is not None:
        # The values agree with the weights. They are read instead, as they have more digits.
        amount_role = "value"
        rows["amount"] = rows["value"]
        # Values that give the weights are all in one currency, whatever their rows' own.
        if rows["currency"].nunique() != 1:
            rows["currency"] = ""
    if amount_role == "weight":
        # Beside a quantity, a second row of a ticker is another lot.
        is_repeat = rows.duplicated(["ticker", "date", "kind"]) & rows["quantity"].isna()
        problem = "the ticker has a row above. Give it one a 'date'."
        table.refuse_rows(is_stock & is_repeat, column_of["ticker"], problem)
    else:
        table.notes.append(f"took the amounts from {table.label(column_of[amount_role])!r}")
    _check_not_purchase_dates(
        table, rows[is_stock], date=column_of["date"], amount_role=amount_role
    )
    cash_names = table.text(column_of["ticker"]).filter(~is_stock.to_numpy()).unique().to_pylist()
    if cash_names:
        table.notes.append(f"counted as cash: {listed(cash_names)}")

    lots = rows.reset_index(drop=True).drop(columns="weight")
    if unlisted_cash is not None:
        lots = pd.concat([lots, unlisted_cash], ignore_index=True).fillna(EVIDENCE)
    lots["amount"] = lots["amount"].fillna(0.0)
    return AMOUNTS[amount_role], lots, _text_columns(table, column_of)


def _text_columns(table: Table, column_of: Roles) -> pd.DataFrame:
    """The source's titled columns, apart from its amounts, prices and dates."""
    numeric = [column_of[role] for role in (*AMOUNTS, "price", "date")]
    others = [col for col in table.columns if table.titles[col] and col not in numeric]
    return pd.DataFrame({table.titles[col]: table.text(col).to_pandas() for col in others})


def _find_roles(table: Table) -> tuple[str, Roles]:
    """The role that gives the amounts (weight, value or quantity), and the column of each role."""
    titles, hints = table.titles, table.hints
    filled = [col for col in table.columns if not table.is_empty(col)]
    roles = [*AMOUNTS, "price", "currency", "value_currency", "exchange", "asset_class", "side"]
    found = {role: hints.find(role, titles) for role in roles}
    dates = names.best_matches(titles, "held_from", "date")
    found["date"] = [col for col in dates if col in filled]
    found["account"] = names.best_matches(titles, "account")[:1]
    found["ticker"] = hints.find("ticker", titles)[:1]
    if not found["ticker"]:
        if titles[0] not in _UNNAMED:
            raise table.error(f"found no column of tickers. {_advice_on_tickers(table)}")
        found["ticker"] = [0]
    # A saved Series is titled 0, or with the date of the row that it was, so it has no letter.
    has_one_amount = 1 < len(filled) <= 2 + len(found["date"])
    if has_one_amount and not re.search(r"[^\W\d]", titles[filled[-1]]):
        found["weight"] = found["weight"] or filled[-1:]

    chosen = [role for role in AMOUNTS if hints.chosen(role, titles)]
    present = [role for role in AMOUNTS if found[role]]
    if not present:
        raise table.error(
            f"no column is known to hold amounts. The columns are {listed(titles, most=20)}. "
            f"{_advice_on_amounts()}"
        )
    amount_role = (chosen or present)[0]
    for role, title in hints.columns.items():
        if title and not hints.chosen(role, titles):
            table.notes.append(f"it has no column {title!r}, so the usual headers are read")

    # Two columns are refused for a role that decides the amounts, and ignored for any other.
    column_of: Roles = {}
    for role, columns in found.items():
        if role in (amount_role, "date", "side"):
            column_of[role] = table.only_column(role, columns)
        else:
            is_clear = len(columns) == 1 and columns != found[amount_role]
            column_of[role] = columns[0] if is_clear else None
    return amount_role, column_of


def _advice_on_amounts() -> str:
    options = ", ".join(option(f"{role}_column") for role in AMOUNTS)
    return f"To choose the column of amounts, give its header with one of {options}."


def _advice_on_tickers(table: Table) -> str:
    headers = listed([title for title in table.titles if title], most=20)
    return f"To choose the column of tickers, give {option('code_column')} one of {headers}."


def _drop_remarks(table: Table, column_of: Roles) -> None:
    """Set aside rows of words, unless they show that the file holds several accounts."""
    has_number = np.any([table.matching(column_of[role], r".*\d.*") for role in AMOUNTS], axis=0)
    total = table.matching(column_of["ticker"], TOTAL)
    rows_of_words = np.flatnonzero(~has_number).tolist()
    for row, cells in zip(rows_of_words, table.cells(rows_of_words), strict=True):
        # A header may come again at a page break, but not after a gap, a caption or a total.
        page_break = cells in table.header and has_number[row - 1] and not total[row - 1]
        roles = [role for role in ("ticker", "date", *AMOUNTS) if table.hints.find(role, cells)]
        if len(roles) > 1 and not page_break:
            raise table.error(SEVERAL_TABLES, row)
    table.drop_remarks(~has_number & (total | table.matching(column_of["ticker"], _REMARK)))
    if table.body.empty:
        raise table.error("it holds no stocks. Give a row a ticker and an amount.")


def _numbers(table: Table, column_of: Roles, *, amount_role: str) -> pd.DataFrame:
    """Each row's signed weight, value and quantity, its price, `cash` and `amount`.

    Only the column of `amount_role` must hold numbers. Any other that does not is NaN.
    """
    roles = [*AMOUNTS, "price"]
    values = numbers_or_nan(table, [column_of[role] for role in roles])
    numbers = dict(zip(roles, values.T, strict=True))
    amount_column = column_of[amount_role]
    try:
        amounts = read_numbers(table, [amount_column])[:, 0]
    except InputError as error:
        raise InputError(f"{error} {_advice_on_amounts()}") from None
    accountants_zero = table.matching(amount_column, "[-\u2013\u2014]+")
    # Shares that the broker could not value are kept at 0, for `risk/reconcile.py` to judge.
    unvalued = ~np.isnan(numbers["quantity"]) & table.matching(amount_column, "(?i)n/a")
    numbers[amount_role] = np.where(accountants_zero | unvalued, 0.0, amounts)

    for role in roles:
        if np.isnan(numbers[role]).all() and not table.matching(column_of[role], MISSING).all():
            label = table.label(column_of[role])
            table.notes.append(f"could not read {label!r}, so it checks no row")
    numbers["value"] *= _multiple_of(table, column_of["value"])

    negative = np.any([numbers[role] < 0 for role in AMOUNTS], axis=0)
    is_short = _is_short(table, column_of["side"], negative)
    for role in AMOUNTS:
        numbers[role] = np.where(is_short, -np.abs(numbers[role]), numbers[role])
    cash = _is_cash(table, column_of, numbers)
    # Beside numbers of shares, cash still counts in money.
    in_money = cash & ~np.isnan(numbers["value"]) & (amount_role == "quantity")
    amount = np.where(in_money, numbers["value"], numbers[amount_role])
    return pd.DataFrame({**numbers, "cash": cash, "amount": amount})


def _is_short(table: Table, side: Column, negative: Flags) -> Flags:
    """The rows called short, or with any `negative` amount: a broker may sign only the quantity."""
    if side is None and not negative.any():
        _refuse_unsigned_shorts(table)
    short, long = table.matching(side, _SHORT), table.matching(side, _LONG)
    no_side = table.matching(side, "(?i)cash|-*")
    table.refuse_rows(~(short | long | no_side), side, "write long or short.")
    table.refuse_rows(long & negative, side, "a long holding is negative. Correct one of them.")
    return short | negative


def _multiple_of(table: Table, column: Column) -> float:
    """What 1 stands for in a column of money, by its title."""
    for multiple, pattern in _MULTIPLES.items():
        if column is not None and re.search(pattern, table.label(column)):
            table.notes.append(f"multiplied {table.label(column)!r} by {multiple:,.0f}")
            return multiple
    return 1


def _refuse_unsigned_shorts(table: Table) -> None:
    """A column of the words long and short may give the sides, whatever its title."""
    problem = (
        "the row says short, but its amount is positive. If it is a short position, call this "
        "column 'side'. If not, remove the column."
    )
    for column in table.columns:
        if not table.has_text(column) or re.search(_HOLDING_PERIOD, table.label(column)):
            continue
        if table.matching(column, "(?i)long|short|cash|-*").all():
            table.refuse_rows(table.matching(column, "(?i)short"), column, problem)


def _is_cash(table: Table, column_of: Roles, numbers: dict[str, Floats]) -> Flags:
    """Cash is called or classed so, or else is priced at 1 and has no stock's ticker."""
    priced_at_one = numbers["quantity"] == numbers["value"]
    uncounted = np.isnan(numbers["quantity"])
    has_fund_symbol = table.matching(column_of["ticker"], _MONEY_FUND)
    fund = has_fund_symbol & (priced_at_one | uncounted) & ~np.isnan(numbers["value"])
    cash = fund | table.matching(column_of["ticker"], CASH) | table.rows_of_class("cash")
    if (nameless := table.matching(column_of["ticker"], "-*")).any():
        texts = [column for column in table.columns if column != column_of["currency"]]
        described = np.any([table.matching(column, _CASH_NAME) for column in texts], axis=0)
        has_share_price = ~uncounted & (numbers["price"] > 1)
        cash |= nameless & (priced_at_one | (described & ~has_share_price))
    return cash


def _only_holdings(
    table: Table, rows: pd.DataFrame, *, column_of: Roles, amount_role: str
) -> pd.DataFrame:
    """`rows` and the table, less totals and what is not held. A hedge in futures is held."""
    cash = rows["cash"].to_numpy()
    lots = _lots_of_row_above(table, column_of["ticker"], rows["amount"])
    amounts = rows["amount"].mask(lots).to_numpy()
    totals = lots | _totals(table, column_of["ticker"], amounts=amounts, cash=cash)
    has_no_amount = table.matching(column_of[amount_role], "")
    only_watched = rows["price"].notna() & rows["value"].isna() & has_no_amount
    worthless = (rows["weight"] == 0) | (rows["value"] == 0) | (rows["amount"] == 0)
    not_stock = table.rows_of_class("not_stock")
    unheld = (only_watched & (amount_role == "quantity")) | (worthless & not_stock)
    is_holding = ~totals & (cash | ~unheld.to_numpy())
    table.drop_rows("totals, their lots, and what is not held", ~is_holding)
    accounts = sorted(set(table.distinct(column_of["account"])) - {""})
    if len(accounts) > 1:
        advice = "Keep the rows of one, or remove the column to add their values up."
        problem = f"it names several accounts, {listed(accounts)}. {advice}"
        raise table.error(problem, column=column_of["account"])
    return rows[is_holding]


def _totals(table: Table, ticker: Column, *, amounts: Floats, cash: Flags) -> Flags:
    """The rows called a total, or nothing, that are the sum of all or of a section."""
    labels = table.text(ticker)
    places, every_row = np.arange(len(labels)), np.ones(len(labels), bool)
    nameless = table.matching(ticker, "-*") & ~cash
    candidates = nameless | table.matching(ticker, TOTAL)
    totals = (candidates & np.isnan(amounts)) | (nameless & (amounts == 0))
    # A row called TOTAL in the midst of stocks is one of them, unless a total ends them too.
    ends_in_total = candidates[~cash][-1:].any()
    for row in np.flatnonzero(candidates & ~totals):
        label = labels[row].as_py()
        above = places < row
        last_total = places[totals & above].max(initial=-1)
        since_last_total = above & (places > last_total)
        sections = (every_row, ~cash, above, since_last_total)  # that it may be the total of
        parts = [amounts[section & ~candidates] for section in sections]
        adds_up = any(len(each) and is_sum(amounts[row], each, label) for each in parts)
        totals[row] = adds_up and (ends_in_total or not label.isalpha())
    problem = (
        "the ticker is empty, and the row is not the sum of others. Fill it in, with 'Cash' if it "
        f"is that, or remove the row. {_advice_on_tickers(table)}"
    )
    table.refuse_rows(nameless & ~totals, ticker, problem)
    return totals


def _lots_of_row_above(table: Table, ticker: Column, amounts: pd.Series) -> Flags:
    """The rows with a date for a ticker, where they add up to the holding above them."""
    is_lot = table.matching(ticker, _LOT)
    if not is_lot.any():
        return is_lot
    holding = np.cumsum(~is_lot)
    of_lots = amounts.where(is_lot).groupby(holding).transform("sum")
    of_holding = amounts.mask(is_lot).groupby(holding).transform("sum")
    return is_lot & np.isclose(of_lots, of_holding, rtol=0.005)


def _unlisted_cash(table: Table, rows: pd.DataFrame) -> pd.DataFrame | None:
    """The cash that makes the values into the weights beside them, or None if they disagree.

    On each date, capital = sum |value| / sum |weight|, and the cash is capital - sum value.
    """
    sizes = rows[["value", "amount"]].abs().dropna().groupby(rows["date"], dropna=False).sum()
    capital = sizes["value"] / sizes["amount"]
    implied = rows["value"] / capital.reindex(rows["date"]).to_numpy()
    agrees = np.isclose(implied, rows["amount"].fillna(implied), rtol=0.002, atol=1e-4)
    if table.hints.chosen("weight", table.titles) or not agrees.all():
        return None
    rest = capital - rows["value"].groupby(rows["date"], dropna=False).sum()
    rest = rest[rest.abs() > capital / 200]  # less is the rounding of the weights
    return rest.rename("amount").reset_index().assign(ticker="Cash", cash=True)


def _evidence(table: Table, column_of: Roles) -> dict[str, Any]:
    """The columns of `EVIDENCE` that are text, where the table has them."""
    money = column_of["quantity" if column_of["value"] is None else "value"]
    evidence = {
        "price_currency": _currency_marks(table, column_of["price"]),
        "value_currency": _currency_marks(table, money),
        "kind": _kinds(table, column_of["asset_class"]),
    }
    for role in ("currency", "value_currency", "exchange"):
        if column_of[role] is not None:
            evidence[role] = table.text(column_of[role]).to_pandas().array
    return {"currency": "", "exchange": ""} | evidence


def _currency_marks(table: Table, column: Column) -> Any:
    """Each row's currency, as its cell in this column marks it, or else the column's title."""
    titled = re.search(rf"(?<![A-Za-z])(?:{CURRENCY}|[Pp]ence)(?![A-Za-z])", table.label(column))
    in_title = titled[0] if titled else ""
    if column is None or not table.has_text(column):
        return in_title
    marks = pc.extract_regex(table.text(column), f"(?P<mark>{CURRENCY})")
    return pc.struct_field(marks, "mark").fill_null(in_title).to_pandas().array


def _kinds(table: Table, asset_class: Column) -> Any:
    """What each row is if it is no stock, by its class or by having the terms of a contract."""
    terms = names.best_matches(table.titles, "contract_term")
    if asset_class is None and not terms:
        return ""
    has_terms = np.any([~table.matching(column, f"{MISSING}|0") for column in terms], axis=0)
    is_derivative = table.rows_meaning(asset_class, "derivative")
    is_debt = table.rows_meaning(asset_class, "debt")
    as_written = table.text(asset_class).to_numpy(zero_copy_only=False)
    return np.select([is_derivative, has_terms, is_debt], [as_written, CONTRACT, DEBT], default="")


def _check_not_purchase_dates(
    table: Table, stocks: pd.DataFrame, *, date: Column, amount_role: str
) -> None:
    """Refuse dates that say when each lot was bought, and not when all of a portfolio was held."""
    if date is None or names.surely_means(table.titles[date], "held_from"):
        return
    if amount_role == "weight" and names.means(table.titles[date], "held_from"):
        return
    if (overlaps := overlaps_between_dates(stocks)) and np.median(overlaps) < 0.5:
        raise table.error(
            "few tickers are on two dates running, so these may be the days of purchase. If so, "
            "remove the column. If each date lists all that is held, call it 'rebalance date'.",
            column=date,
        )
