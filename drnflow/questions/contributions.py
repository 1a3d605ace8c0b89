"""What each holding adds to a portfolio's risk, and each group of holdings."""

from dataclasses import replace

import numpy as np
import pandas as pd

from drnflow.errors import InputError, listed, option
from drnflow.risk.joint import JointForecast
from drnflow.risk.match_holdings import FILE_COLUMN
from drnflow.risk.portfolio import Portfolio, Source
from drnflow.risk.portfolio_risk import PortfolioRisk

PARTS = ["volatility", "shortfall_01", "shortfall_05"]  # each adds up to the portfolio's
RATES = "exchange rates"  # their group

_ALWAYS_THERE = ["market", "currency"]
_UNLABELLED = "(none)"
_SLIVER = 1e-6  # of a stock's long lots: too little to show in any figure


def contributions(
    joint: JointForecast, holdings: Source, risk: PortfolioRisk | None = None
) -> pd.DataFrame:
    """A row a ticker: the stocks and then the exchange rates, the largest 5% shortfall first.

    The columns are `kind` (stock or rate), `market`, `currency`, `weight` and the `PARTS`. A rate
    has the weight of what it converts. `risk` saves working out `joint.portfolio(holdings)` again.

    >>> table = contributions(run.joint(horizon=5), {"SIML001": 0.7, "SIML002": 0.3})
    >>> table[["kind", "market", "currency", "weight"]].loc["SIML001"].tolist()
    ['stock', 'sim_london', 'GBP', np.float64(0.7)]
    """
    parts = (risk or joint.portfolio(holdings)).contributions
    listings, labels = joint.listings, []
    for ticker in parts.index:
        if ticker in joint.rates:
            labels.append(("rate", RATES, ticker[:3]))
        else:
            listing = listings[listings.matcher.require(ticker)]
            labels.append(("stock", listing.market.market.name, listing.currency))
    table = pd.DataFrame(labels, parts.index, ["kind", *_ALWAYS_THERE]).join(parts)
    return table.sort_values(["kind", "shortfall_05"], ascending=[False, True])


def contributions_by(
    joint: JointForecast, holdings: Source, column: str, risk: PortfolioRisk | None = None
) -> pd.DataFrame:
    """The `weight` and the `PARTS`, added up by a column of the holdings, or market or currency.

    A stock whose lots are in several groups is shared among them by their weights. Exchange rates
    are a group of their own, with no weight, unless the groups are currencies.

    >>> held = pd.DataFrame({"ticker": ["SIML001", "SIML002"], "weight": 0.5, "Sector": "Banks"})
    >>> contributions_by(run.joint(horizon=5), held, "sector")["weight"].to_dict()
    {'Banks': 1.0}
    """
    portfolio = joint.match(holdings)
    column = _column_called(column, portfolio)
    portfolio = portfolio.as_of(joint.origin_date)
    if column not in _ALWAYS_THERE:
        is_offset = _offset_longs(portfolio, column)
        if is_offset.any():
            # Lots that cancel leave no contribution to share out, so a sliver of them stays open.
            amounts = portfolio.rows["amount"] * (1 + _SLIVER * is_offset)
            portfolio = replace(portfolio, rows=portfolio.rows.assign(amount=amounts))
            risk = None
    table = contributions(joint, portfolio, risk)
    is_rate = table["kind"] == "rate"
    figures = table[["weight", *PARTS]].assign(weight=table["weight"].mask(is_rate))
    if column in _ALWAYS_THERE:
        groups = figures.groupby(table[column].fillna(_UNLABELLED)).sum(min_count=1)
    else:
        stocks = figures[~is_rate]
        shares = _shares_of_groups(joint, portfolio, column, stocks.index)
        groups = shares.T @ stocks
        if is_rate.any():
            groups.loc[RATES] = figures[is_rate].sum(min_count=1)
    return groups.rename_axis("group").sort_values("shortfall_05")


def _column_called(name: str, portfolio: Portfolio) -> str:
    """As it is typed, or else whatever its letter case."""
    of_file = [column for column in portfolio.rows.columns if column.startswith(FILE_COLUMN)]
    columns = {each.removeprefix(FILE_COLUMN): each for each in [*_ALWAYS_THERE, *of_file]}
    folded = {title.casefold(): column for title, column in columns.items()}
    typed = str(name).strip()
    if typed in _ALWAYS_THERE:
        return typed
    column = columns.get(typed) or folded.get(typed.casefold())
    if column is None:
        raise InputError(
            f"{portfolio.title} has no column {name!r} to group by. Give "
            f"{option('by')} one of {listed(list(columns), 20)}."
        )
    return column


def _offset_longs(portfolio: Portfolio, column: str) -> "pd.Series[bool]":
    """For each row, whether it is a long lot of a stock whose lots cancel across groups."""
    amounts = portfolio.rows["amount"]
    by_stock = portfolio.rows.fillna({column: ""}).groupby("ticker")
    net, groups = by_stock["amount"].transform("sum"), by_stock[column].transform("nunique")
    return (amounts > 0) & (groups > 1) & (net.abs() < _SLIVER**2 * amounts)


def _shares_of_groups(
    joint: JointForecast, portfolio: Portfolio, column: str, tickers: pd.Index
) -> pd.DataFrame:
    """(tickers, groups): the share of each stock's weight that each group holds."""
    lots = portfolio.rows.dropna(subset="ticker")
    labels = lots[column].replace("", np.nan).fillna(_UNLABELLED)
    # Labels that differ only in letter case are one group, under the first spelling.
    labels = labels.groupby(labels.astype(str).str.casefold()).transform("first")
    amounts = {}
    for label, rows in lots.groupby(labels):
        valuation = joint.value(replace(portfolio, rows=rows))
        amounts[label] = valuation.nonzero_weights() * np.nan_to_num(valuation.capital[-1], nan=1)
    spelled = [joint.listings.matcher.require(ticker) for ticker in tickers]
    table = pd.DataFrame(amounts).reindex(spelled).fillna(0).set_axis(tickers)
    return table.div(table.sum(axis=1), axis=0)
