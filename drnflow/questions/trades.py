"""A portfolio after some trades."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from drnflow.errors import InputError, option
from drnflow.questions.choices import as_number
from drnflow.risk.joint import JointForecast
from drnflow.risk.listings import Listings
from drnflow.risk.portfolio import Portfolio, Source
from drnflow.risk.valuation import in_todays_shares

_LARGEST_WEIGHT = 10  # as for the weights of a file
_EXAMPLES = {"weight": "+5%", "value": "+50000", "shares": "+100"}
_UNITS = {"weight": "a share of its capital", "value": "money", "shares": "a number of shares"}


def traded(joint: JointForecast, holdings: Source, trades: Mapping[str, float | str]) -> Portfolio:
    """What is held at the origin, with each ticker's change in the portfolio's own unit.

    Trades are paid from cash at the origin's close, so the portfolio's worth stays as it was.

    >>> joint = run.joint(horizon=5)
    >>> after = traded(joint, {"SIML001": 0.5, "SIML002": 0.5}, {"SIML001": -0.2})
    >>> joint.portfolio(after).contributions["weight"].round(2).tolist()
    [0.3, 0.5]
    """
    before = joint.match(holdings)
    return traded_within(joint.listings, before, trades, joint_for=lambda _: joint)


def traded_within(
    listings: Listings,
    before: Portfolio,
    trades: Mapping[str, float | str],
    joint_for: Callable[[Portfolio], JointForecast],
    targets: list[str] | None = None,
    currency: str | None = None,
) -> Portfolio:
    """As `traded`, where a trade may be in another of the `targets` than those held.

    `joint_for` gives a forecast that has a portfolio's markets, and `currency` is the option.
    """
    joint = joint_for(before)
    before = _as_held_now(before, joint)
    matcher = listings.preferring(before.markets).matcher
    lots = [
        _lot(before, matcher.require(code), amount=_change(code, written, before.unit))
        for code, written in trades.items()
    ]
    notes = []
    if before.unit == "value":
        notes = [
            f"The trade in {lot['ticker']} is taken to be in {lot['currency']}."
            for lot in lots
            if lot["currency"] not in (None, before.money)
        ]
        # Each is paid from cash in its own currency.
        lots += [{"amount": -lot["amount"], "currency": lot["currency"]} for lot in lots]
    bought = pd.DataFrame(lots, columns=before.rows.columns).astype(before.rows.dtypes)
    rows = pd.concat([before.rows, bought], ignore_index=True)
    after = replace(before, name="after trades", rows=rows, notes=tuple(notes))
    after = after.placed(listings, targets, currency or before.currency)
    if after.unit != "shares":
        return after
    # Shares are paid for at what they add to the portfolio's worth.
    cost = joint_for(after).value(after).worth[-1] - joint.value(before).worth[-1]
    paid = pd.DataFrame({"amount": [-cost]})
    return replace(after, rows=pd.concat([after.rows, paid], ignore_index=True))


def _lot(portfolio: Portfolio, ticker: str, amount: float) -> dict[str, Any]:
    """A trade's row. It has the currency and the labels on which that stock's lots agree.

    A value of a stock that is not held is in the currency of all the stocks, if they have just one.
    """
    rows = portfolio.rows
    held = rows[rows["ticker"] == ticker]
    lot = {str(column): _agreed(cells) for column, cells in held.items()}
    if held.empty and portfolio.unit == "value":
        lot["currency"] = _agreed(rows["currency"][rows["ticker"].notna()])
    return lot | {"ticker": ticker, "amount": amount}


def _agreed(cells: pd.Series) -> Any:
    """The value that they all have, or None."""
    return cells.iloc[0] if cells.notna().all() and cells.nunique() == 1 else None


def _as_held_now(portfolio: Portfolio, joint: JointForecast) -> Portfolio:
    """Undated, so that the trades count in the same shares as its rows."""
    if portfolio.unit == "equal":
        weights = joint.value(portfolio).nonzero_weights().drop(list(joint.rates), errors="ignore")
        rows = weights.rename_axis("ticker").reset_index(name="amount")
        return replace(portfolio, unit="weight", rows=rows)
    portfolio = portfolio.as_of(joint.origin_date)
    if joint.context is not None:
        portfolio = in_todays_shares(portfolio, joint.context.universe)
    return portfolio.undated()


def _change(code: str, written: float | str, unit: str) -> float:
    """A trade's amount in the portfolio's unit. Only a weight may be written in per cent."""
    change = as_number(written)
    is_percent = str(written).strip().endswith("%")
    if unit != "weight":
        fits = not is_percent
    elif is_percent:
        fits = abs(change) <= _LARGEST_WEIGHT
    else:  # without a % sign, 5 would be five times the capital
        fits = abs(change) < 1 if isinstance(written, str) else abs(change) <= 1
    if not (np.isfinite(change) and fits):
        raise InputError(
            f"The trade in {code} cannot be {written!r}. A change in this portfolio is "
            f"{_UNITS[unit]}, as in {option('trade', _EXAMPLES[unit], str(code))}."
        )
    return change
