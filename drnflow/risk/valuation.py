"""A portfolio's weights and capital at some origins, from its amounts and the closes."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from drnflow.data.markets import LONGEST_GAP
from drnflow.distributions import Floats, Integers
from drnflow.distributions.grid import Flags
from drnflow.errors import InputError
from drnflow.risk.listings import scale_of, whole_currency
from drnflow.risk.portfolio import Portfolio
from drnflow.risk.universe import Universe

LEAST_CAPITAL = 0.01  # of the gross exposure; below it, returns are measured on that instead


class Valuation(NamedTuple):
    """One portfolio at some origins. Money is NaN for a portfolio of weights.

    Attributes:
        weights: (origins, tickers), as shares of the capital. An exchange rate has the sum of
            the weights that it converts, and of the cash in its currency.
        worth: (origins,), the holdings plus the cash.
        capital: (origins,), on which returns are measured. It is the worth, or the gross exposure
            where shorts and loans leave less than `LEAST_CAPITAL` of that.
        unforecast: (origins,), the share of the gross exposure that has never had a close.
        left_out: (origins,), the share of it that the user left out, or NaN if that is not known.
    """

    tickers: pd.Index
    weights: Floats
    worth: Floats
    capital: Floats
    unforecast: Floats
    left_out: Floats

    def nonzero_weights(self) -> pd.Series:
        """The weights at the last origin that are not zero, by ticker."""
        weights = pd.Series(self.weights[-1], self.tickers)
        return weights[weights != 0]


def value(portfolio: Portfolio, universe: Universe, origins: Integers) -> Valuation:
    """At these rows of a universe that has its markets and rates.

    A stock's weight is its amount, times its price if that is in shares, times its exchange rate,
    over the capital. It keeps its weight while it has no close, so that its next move is counted.
    """
    if portfolio.unit == "equal":
        amounts = _equal_weights(universe, origins)
        cash: Floats = np.zeros(len(origins))
        left_out = cash
    else:
        amounts, cash, left_out = _amounts(portfolio, universe, origins)
    stocks = len(universe.stocks)
    valuation = _valuation(
        portfolio,
        universe.tickers,
        amounts,
        stocks=stocks,
        cash=cash,
        left_out=left_out,
        has_traded=universe.last_trade[origins] >= 0,
    )
    weights = valuation.weights
    for rate in range(stocks, len(universe.tickers)):
        weights[:, rate] += weights[:, universe.rate_of == rate].sum(axis=1)
    return valuation


def value_without_prices(portfolio: Portfolio, date: pd.Timestamp) -> Valuation:
    """For a forecast that was built from quantiles alone."""
    if portfolio.unit == "shares":
        raise InputError("This forecast has no prices for shares. Give weights or values.")
    rows = portfolio.as_of(date).rows
    money = rows["amount"] * rows["currency"].fillna("").map(scale_of)
    amounts = money.groupby(rows["ticker"], sort=False).sum()
    cash = money[rows["ticker"].isna() & rows["left_out"].isna()].sum()
    left_out = money[rows["left_out"].notna()].abs().sum()
    return _valuation(
        portfolio,
        amounts.index,
        amounts.to_numpy()[None],
        stocks=len(amounts),
        cash=np.array([cash]),
        left_out=np.array([left_out]),
        has_traded=np.ones((1, len(amounts)), bool),
    )


def in_todays_shares(portfolio: Portfolio, universe: Universe) -> Portfolio:
    """With each dated count times the later splits, as a vendor's adjusted closes assume."""
    rows = portfolio.rows
    if portfolio.unit != "shares" or rows["date"].isna().all():
        return portfolio
    later_splits = universe.share_prices(_with_renamed(portfolio, universe)).later_splits
    day = np.maximum(later_splits.index.searchsorted(rows["date"], side="right") - 1, 0)
    column = later_splits.columns.get_indexer(pd.Index(rows["ticker"]))
    ratios = np.where(column >= 0, later_splits.to_numpy()[day, column], 1)
    return replace(portfolio, rows=rows.assign(amount=rows["amount"] * ratios))


def _valuation(
    portfolio: Portfolio,
    tickers: pd.Index,
    amounts: Floats,
    *,
    stocks: int,
    cash: Floats,
    left_out: Floats,
    has_traded: Flags,
) -> Valuation:
    """From the `amounts` (origins, tickers), whose first `stocks` columns are no exchange rates.

    `cash` and the size that is `left_out` are (origins,), and in the same unit.
    """
    sizes = np.abs(amounts[:, :stocks])
    gross = sizes.sum(axis=1)
    worth = amounts[:, :stocks].sum(axis=1) + cash
    capital = np.where(worth > LEAST_CAPITAL * gross, worth, gross)
    if portfolio.unit not in ("value", "shares"):
        worth = capital = np.full(len(amounts), np.nan)
    gross = np.where(gross > 0, gross, 1)  # only to divide by
    return Valuation(
        tickers=tickers,
        weights=amounts * has_traded / np.where(capital > 0, capital, 1)[:, None],
        worth=worth,
        capital=capital,
        unforecast=(sizes * ~has_traded[:, :stocks]).sum(axis=1) / gross,
        left_out=left_out / (gross + left_out),
    )


def _amounts(
    portfolio: Portfolio, universe: Universe, origins: Integers
) -> tuple[Floats, Floats, Floats]:
    """In weights or in the portfolio's money: the holdings, the cash, and the size left out.

    The holdings are (origins, tickers), with any foreign cash under its exchange rate.
    """
    rows = in_todays_shares(portfolio, universe).rows
    date_of_row, dates = pd.factorize(portfolio.dates, sort=True)
    # Each origin has the holdings of the last date up to it, or the first if all are later.
    date_of_origin = np.maximum(dates.searchsorted(universe.dates[origins], side="right") - 1, 0)
    columns = universe.tickers.get_indexer(pd.Index(rows["ticker"]))
    sizes = rows["amount"].to_numpy()
    is_left_out = rows["left_out"].notna().to_numpy()
    is_cash = rows["ticker"].isna().to_numpy() & ~is_left_out

    def total(chosen: Flags, values: Floats) -> Floats:
        """(origins,): the sum over the `chosen` rows that hold at each."""
        by_date = np.bincount(date_of_row[chosen], weights=values[chosen], minlength=len(dates))
        return by_date.astype(float)[date_of_origin]

    amounts = np.zeros((len(origins), len(universe.tickers)))
    cash, left_out = np.zeros((2, len(origins)))
    prices = _share_prices(portfolio, universe, origins) if portfolio.unit == "shares" else 1
    code_of, codes = pd.factorize(rows["currency"].fillna(""))
    for number, code in enumerate(codes):
        in_code = code_of == number
        rate = universe.rate_column(whole_currency(code))
        conversion = scale_of(code) * universe.rates_at(origins, rate)

        is_stock = in_code & (columns >= 0)
        by_date = np.zeros((len(dates), len(universe.tickers)))
        np.add.at(by_date, (date_of_row[is_stock], columns[is_stock]), sizes[is_stock])
        positions = _under_tickers_of_the_day(by_date[date_of_origin], universe, origins)
        amounts += positions * prices * conversion[:, None]

        cash_in_code = total(in_code & is_cash, sizes) * conversion
        cash += cash_in_code
        if rate >= 0:
            amounts[:, rate] += cash_in_code

        # What is left out needs no rate. Without one, its size is unknown.
        size = total(in_code & is_left_out, np.abs(sizes)) * conversion
        is_converted = rate >= 0 or whole_currency(code) in ("", portfolio.money)
        left_out += size if is_converted else np.where(size == 0, 0, np.nan)
    return amounts, cash, left_out


def _share_prices(portfolio: Portfolio, universe: Universe, origins: Integers) -> Floats:
    """(origins, tickers): what one of today's shares cost, or 0 if it is never held."""
    of_held = universe.share_prices(_with_renamed(portfolio, universe)).prices
    prices = np.zeros((len(origins), len(universe.tickers)))
    prices[:, universe.tickers.get_indexer(of_held.columns)] = of_held.to_numpy()[origins]
    return np.nan_to_num(prices)


def _with_renamed(portfolio: Portfolio, universe: Universe) -> pd.Index:
    """Its tickers, and any that a stock may have had before or since."""
    renamed = [column for each in universe.renamings for column in (each.old, each.new)]
    return portfolio.tickers.union(universe.tickers[renamed])


def _under_tickers_of_the_day(amounts: Floats, universe: Universe, origins: Integers) -> Floats:
    """A renamed stock is held under its old ticker until the new one trades."""

    def move(source: int, to: int, days: Flags) -> None:
        amounts[days, to] += amounts[days, source]
        amounts[days, source] = 0

    for old, last_row, new in universe.renamings:
        move(old, to=new, days=origins > last_row)
    for old, _, new in reversed(universe.renamings):
        move(new, to=old, days=universe.last_close[origins, new] < 0)
    return amounts


def _equal_weights(universe: Universe, origins: Integers) -> Floats:
    """A member stays in until it has had no close for `LONGEST_GAP` days."""
    members = np.zeros((len(origins), len(universe.tickers)), bool)
    for clean, columns in universe.places:
        latest = clean.dates.searchsorted(universe.dates[origins], side="right") - 1
        members[:, columns] = clean.member[latest]
    for old, last_row, _ in universe.renamings:
        members[origins >= last_row, old] = False
    members &= universe.last_close[origins] >= np.maximum(origins - LONGEST_GAP, 0)[:, None]
    return members / np.maximum(members.sum(axis=1, keepdims=True), 1)
