"""A portfolio's table that has a row for each holding."""

import re
from typing import Any

import numpy as np
import pandas as pd
import pyarrow.compute as pc

from drnflow.data.readers import names
from drnflow.data.readers.amounts import CASH, TOTAL, Unit, in_their_unit, is_sum
from drnflow.data.readers.dates import take_dates
from drnflow.data.readers.members import staying_shares
from drnflow.data.readers.numbers import CURRENCY, MISSING, probe, read_numbers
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
_MONEY_FUND = r"[A-Z]{3}XX\**"  # as Nasdaq forms their symbols
_SHORT, _LONG = r"(?i)short|sell|s", r"(?i)long|buy|l|b"
_HOLDING_PERIOD = r"(?i)term|period|tax|gain|duration|maturity"  # these are long or short too
# By the multiple, how a header says that its money is in thousands or millions: ('000), or $m.
_MULTIPLES = {
    1e3: r"(?i)thousands|(?<![\d,])000|[x$£€] ?1,?000(?![\d,])|(?:[$£€]|\((?:\w{3} )?)k\b",
    1e6: r"(?i)millions|(?:[$£€]|\((?:\w{3} )?)m[mn]?\b(?![/.])",
}
_LOT = r"\d{1,4}[/.-]\d\d?[/.-]\d{2,4}"  # its day of purchase, in place of the ticker
# What a row without a ticker is called if it is cash, such as US DOLLAR.
_CASH_NAME = rf"{CASH}|CASH|(?i:(?:\S+ )?(?:dollars?|pounds?(?: sterling)?|sterling|euros?|yen))"


Roles = dict[str, Column]  # the column of each role, such as "price", or None


def from_rows(table: Table) -> tuple[Unit, pd.DataFrame, pd.DataFrame]:
    """The amounts' unit, and the `lots` and `columns` of `Holdings`."""
    role, at = _find_roles(table)
    _drop_remarks(table, at)
    rows = _held(table, at, role, _numbers(table, at, role))
    take_dates(table, at["date"])
    rows = rows.assign(ticker=table.tickers(at["ticker"]), date=table.days, **_evidence(table, at))
    is_stock = ~rows["cash"]
    problem = f"there is no amount. Give one, which may be 0. {_other_amounts()}"
    table.refuse(is_stock & rows["amount"].isna(), at[role], problem)

    unlisted_cash = None
    if role == "weight":
        _, fractions = in_their_unit(table, [at[role]], rows[["amount"]].to_numpy())
        rows["amount"] = fractions[:, 0]
        unlisted_cash = None if at["value"] is None else _unlisted_cash(table, rows)
    if unlisted_cash is not None:
        role = "value"
        rows["amount"] = rows["value"]
        # Values that give the weights are all in one currency, whatever their rows' own.
        rows["currency"] = rows["currency"] if rows["currency"].nunique() == 1 else ""
    if role == "weight":
        again = is_stock & rows.duplicated(["ticker", "date", "kind"]) & rows["quantity"].isna()
        table.refuse(again, at["ticker"], "the ticker has a row above. Give it one a 'date'.")
    else:
        table.notes.append(f"took the amounts from {table.label(at[role])!r}")
    _check_whole_portfolios(table, at["date"], role, rows[is_stock])
    if cash_names := table.text(at["ticker"]).filter(~is_stock.to_numpy()).unique().to_pylist():
        table.notes.append(f"counted as cash: {listed(cash_names)}")

    numbers = [at[each] for each in (*AMOUNTS, "price", "date")]
    others = [column for column in table.columns if table.titles[column] and column not in numbers]
    columns = pd.DataFrame({table.titles[each]: table.text(each).to_pandas() for each in others})
    lots = rows.reset_index(drop=True).drop(columns="weight")
    if unlisted_cash is not None:
        lots = pd.concat([lots, unlisted_cash], ignore_index=True).fillna(EVIDENCE)
    return AMOUNTS[role], lots.assign(amount=lots["amount"].fillna(0.0)), columns


def _find_roles(table: Table) -> tuple[str, Roles]:
    """The role that gives the amounts, and the column of each role."""
    titles, hints = table.titles, table.hints
    filled = [at for at in table.columns if not table.is_empty(at)]
    roles = [*AMOUNTS, "price", "currency", "value_currency", "exchange", "asset_class", "side"]
    found = {role: hints.find(role, titles) for role in roles}
    found["date"] = [at for at in names.best(titles, "held_from", "date") if at in filled]
    found["account"] = names.best(titles, "account")[:1]
    found["ticker"] = hints.find("ticker", titles)[:1] or ([0] if titles[0] in _UNNAMED else [])
    if not found["ticker"]:
        raise table.error(f"found no column of tickers. {_other_codes(table)}")
    # pandas calls a Series 0, or after the row that it was, so its title has no letter.
    has_one_amount = 1 < len(filled) <= 2 + len(found["date"])
    if has_one_amount and not re.search(r"[^\W\d]", titles[filled[-1]]):
        found["weight"] = found["weight"] or filled[-1:]

    named = [role for role in AMOUNTS if hints.named(role, titles)]
    present = [role for role in AMOUNTS if found[role]]
    if not present:
        raise table.error(
            f"no column is known to hold amounts. The columns are {listed(titles, 20)}. "
            f"{_other_amounts()}"
        )
    role = (named or present)[0]
    for each, title in hints.columns.items():
        if title and not hints.named(each, titles):
            table.notes.append(f"it has no column {title!r}, so the usual headers are read")
    # Two columns are refused for a role that decides the amounts, and ignored for any other.
    deciding = {each: table.column(each, found[each]) for each in (role, "date", "side")}
    others = {each: at[0] for each, at in found.items() if len(at) == 1 and at != found[role]}
    return role, dict.fromkeys(found) | others | deciding


def _other_amounts() -> str:
    options = ", ".join(option(f"{role}_column") for role in AMOUNTS)
    return f"To choose the column of amounts, give its header with one of {options}."


def _other_codes(table: Table) -> str:
    headers = listed([title for title in table.titles if title], 20)
    return f"To choose the column of tickers, give {option('code_column')} one of {headers}."


def _drop_remarks(table: Table, at: Roles) -> None:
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


def _numbers(table: Table, at: Roles, role: str) -> pd.DataFrame:
    """Each row's signed amounts, price, and whether it is cash. Only `role` must be numbers."""
    roles = [*AMOUNTS, "price"]
    numbers = probe(table, [at[each] for each in roles])
    try:
        amounts = read_numbers(table, [at[role]])[:, 0]
    except InputError as error:
        raise InputError(f"{error} {_other_amounts()}") from None
    accountants_zero = table.matching(at[role], "[-\u2013\u2014]+")
    is_counted = ~np.isnan(numbers[:, roles.index("quantity")])
    unvalued = is_counted & table.matching(at[role], "(?i)n/a")  # reconciling judges these
    numbers[:, roles.index(role)] = np.where(accountants_zero | unvalued, 0.0, amounts)

    for each, column in zip(roles, numbers.T, strict=True):
        if np.isnan(column).all() and not table.matching(at[each], MISSING).all():
            table.notes.append(f"could not read {table.label(at[each])!r}, so it checks no row")

    numbers[:, roles.index("value")] *= _multiple_of(table, at["value"])

    side, sizes = at["side"], numbers[:, : len(AMOUNTS)]
    if side is None and not (sizes < 0).any():
        _refuse_unsigned_shorts(table)
    short, long = table.matching(side, _SHORT), table.matching(side, _LONG)
    table.refuse(
        ~table.matching(side, "(?i)cash|-*") & ~short & ~long, side, "write long or short."
    )
    negative = (sizes < 0).any(axis=1)  # a broker may sign only the quantity
    table.refuse(long & negative, side, "a long holding is negative. Correct one of them.")
    sizes[short | negative] = -np.abs(sizes[short | negative])
    rows = pd.DataFrame(numbers, columns=roles)
    cash = _is_cash(table, at, rows)
    in_money = cash & rows["value"].notna() & (role == "quantity")
    return rows.assign(cash=cash, amount=rows[role].mask(in_money, rows["value"]))


def _multiple_of(table: Table, column: Column) -> float:
    """What 1 stands for in a column of money, by its header."""
    for multiple, pattern in _MULTIPLES.items():
        if column is not None and re.search(pattern, table.label(column)):
            table.notes.append(f"multiplied {table.label(column)!r} by {multiple:,.0f}")
            return multiple
    return 1


def _refuse_unsigned_shorts(table: Table) -> None:
    """A column of the words long and short may give the sides, whatever its header."""
    problem = (
        "the row says short, but its amount is positive. If it is a short position, call this "
        "column 'side'. If not, remove the column."
    )
    for column in table.columns:
        if table.body[column].dtype.kind != "O" or re.search(_HOLDING_PERIOD, table.label(column)):
            continue
        if table.matching(column, "(?i)long|short|cash|-*").all():
            table.refuse(table.matching(column, "(?i)short"), column, problem)


def _is_cash(table: Table, at: Roles, rows: pd.DataFrame) -> Flags:
    """Cash is called or classed so, or else is priced at 1 and has no stock's ticker."""
    at_one = rows["quantity"] == rows["value"]
    uncounted = rows["quantity"].isna()
    fund = table.matching(at["ticker"], _MONEY_FUND) & (at_one | uncounted) & rows["value"].notna()
    cash = fund | table.matching(at["ticker"], CASH) | table.labelled("asset_class", "cash")
    if (nameless := table.matching(at["ticker"], "-*")).any():
        texts = [column for column in table.columns if column != at["currency"]]
        described = np.any([table.matching(column, _CASH_NAME) for column in texts], axis=0)
        has_share_price = ~uncounted & (rows["price"] > 1)
        cash |= nameless & (at_one | (described & ~has_share_price))
    return cash


def _held(table: Table, at: Roles, role: str, rows: pd.DataFrame) -> pd.DataFrame:
    """`rows` and the table, less totals and what is not held. A hedge in futures is held."""
    cash = rows["cash"].to_numpy()
    lots = _lots_of_row_above(table, at["ticker"], rows["amount"])
    totals = lots | _totals(table, at["ticker"], rows["amount"].mask(lots).to_numpy(), cash)
    quoted_only = rows["price"].notna() & rows["value"].isna() & table.matching(at[role], "")
    worthless = (rows["weight"] == 0) | (rows["value"] == 0) | (rows["amount"] == 0)
    other = table.labelled("asset_class", "not_stock")
    unheld = (quoted_only & (role == "quantity")) | (worthless & other)
    is_holding = ~totals & (cash | ~unheld.to_numpy())
    table.drop_rows("totals, their lots, and what is not held", ~is_holding)
    if len(accounts := sorted(set(table.distinct(at["account"])) - {""})) > 1:
        advice = "Keep the rows of one, or remove the column to add their values up."
        problem = f"it names several accounts, {listed(accounts)}. {advice}"
        raise table.error(problem, column=at["account"])
    return rows[is_holding]


def _totals(table: Table, ticker: Column, amounts: Floats, cash: Flags) -> Flags:
    """The rows called a total, or nothing, that are the sum of all or of a section."""
    labels = table.text(ticker)
    places = np.arange(len(labels))
    nameless = table.matching(ticker, "-*") & ~cash
    labelled = nameless | table.matching(ticker, TOTAL)
    totals = (labelled & np.isnan(amounts)) | (nameless & (amounts == 0))
    # A row called TOTAL in the midst of stocks is one of them, unless a total ends them too.
    ends_in_total = labelled[~cash][-1:].any()
    for row in np.flatnonzero(labelled & ~totals):
        label, above = labels[row].as_py(), places < row
        since_last = above & (places > places[totals & above].max(initial=-1))
        sections = (places >= 0, ~cash, above, since_last)  # that it may be the total of
        parts = [amounts[section & ~labelled] for section in sections]
        adds_up = any(len(each) and is_sum(amounts[row], each, label) for each in parts)
        totals[row] = adds_up and (ends_in_total or not label.isalpha())
    problem = (
        "the ticker is empty, and the row is not the sum of others. Fill it in, with 'Cash' if it "
        f"is that, or remove the row. {_other_codes(table)}"
    )
    table.refuse(nameless & ~totals, ticker, problem)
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
    return rest.rename("amount").reset_index().assign(ticker="Cash", cash=True)


def _evidence(table: Table, at: Roles) -> dict[str, Any]:
    """The columns of `EVIDENCE` that are text, where the table has them."""
    money = at["quantity" if at["value"] is None else "value"]
    evidence = {
        "price_currency": _currency_marks(table, at["price"]),
        "value_currency": _currency_marks(table, money),
        "kind": _kinds(table, at["asset_class"]),
    }
    for role in ("currency", "value_currency", "exchange"):
        if at[role] is not None:
            evidence[role] = table.text(at[role]).to_pandas().array
    return {"currency": "", "exchange": ""} | evidence


def _currency_marks(table: Table, column: Column) -> Any:
    """Each row's currency, as its cell in this column marks it, or else the column's header."""
    titled = re.search(rf"(?<![A-Za-z])(?:{CURRENCY}|[Pp]ence)(?![A-Za-z])", table.label(column))
    in_header = titled[0] if titled else ""
    if column is None or table.body[column].dtype.kind != "O":
        return in_header
    marks = pc.extract_regex(table.text(column), f"(?P<mark>{CURRENCY})")
    return pc.struct_field(marks, "mark").fill_null(in_header).to_pandas().array


def _kinds(table: Table, asset_class: Column) -> Any:
    """What each row is if it is no stock, by its class or by having the terms of a contract."""
    terms = names.best(table.titles, "contract_term")
    if asset_class is None and not terms:
        return ""
    has_terms = np.any([~table.matching(column, f"{MISSING}|0") for column in terms], axis=0)
    return np.select(
        [table.meaning(asset_class, "derivative"), has_terms, table.meaning(asset_class, "debt")],
        [table.text(asset_class).to_numpy(zero_copy_only=False), CONTRACT, DEBT],
        default="",
    )


def _check_whole_portfolios(table: Table, date: Column, role: str, stocks: pd.DataFrame) -> None:
    """A column of dates may say when each lot was bought, above all beside shares or money."""
    if date is None or names.surely_means(table.titles[date], "held_from"):
        return
    if role == "weight" and names.means(table.titles[date], "held_from"):
        return
    if (stay := staying_shares(stocks)) and np.median(stay) < 0.5:
        raise table.error(
            "few tickers are on two dates running, so these may be the days of purchase. If so, "
            "remove the column. If each date lists all that is held, call it 'rebalance date'.",
            column=date,
        )
