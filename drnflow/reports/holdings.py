"""What one of the user's portfolios holds, what drives its risk, and what has changed.

The questions need the risk model, which is slow to import, so they are imported where they are put.
"""

import numpy as np
import pandas as pd

from drnflow.reports.blocks import KeyFigure, TextTable, marked
from drnflow.reports.portfolio_view import PortfolioView
from drnflow.reports.tables import Row, as_dicts
from drnflow.reports.wording import day, market_title, percent, sampled, shown

_MOST_UNFOLDED = 15
_MOST_NAMED = 3
_SMALLEST_CHANGE = 0.001
_SAME_SHORTFALL = 0.0001  # the last digit shown


def largest_contributor(portfolio: PortfolioView, row: Row) -> KeyFigure | None:
    shortfalls = portfolio.risk(row).contributions["shortfall_05"]
    if not shortfalls.sum() < 0:
        return None
    share = shortfalls.min() / shortfalls.sum()
    return KeyFigure("Largest contributor", str(shortfalls.idxmin()), f"{share:.0%} of the risk")


def contribution_tables(portfolio: PortfolioView, row: Row) -> list[TextTable]:
    """Each holding's part of the risk, largest first, and a fold for those that do not fit.

    An exchange rate's weight is that of the stocks in its currency over again. So the rates have
    a subtotal of their own, and the total has the stocks' weight.
    """
    from drnflow.questions.contributions import contributions

    issued, joint = portfolio.issued(row)
    parts = contributions(joint, issued, portfolio.risk(row))
    stocks, rates = parts[parts["kind"] == "stock"], parts[parts["kind"] == "rate"]
    shortfall = parts["shortfall_05"].sum() or np.nan
    largest_part = -parts["shortfall_05"].abs().max() or np.nan
    next_results = portfolio.tables.next_results(row["origin_date"])

    def cells(name: str, part: Row, style: str = "") -> dict[str, str]:
        share = part["shortfall_05"] / shortfall
        results = None if style else next_results.get(name)
        is_due = results is not None and results <= row["target_date"]
        return {
            "holding": marked(name, style),
            "weight": f"{part['weight']:.1%}",
            "share of risk": marked(
                shown(share, ".0%"), bar=None if style else part["shortfall_05"] / largest_part
            ),
            "5% shortfall": f"{part['shortfall_05']:+.2%}",
            "in money": shown(part["shortfall_05"] * row["capital"], "+,.0f"),
            "1% shortfall": f"{part['shortfall_01']:+.2%}",
            "volatility": f"{part['volatility']:.2%}",
            "value": shown(part["weight"] * row["capital"], ",.0f"),
            "next results": marked(day(results), "warning" if is_due else ""),
        }

    def each_of(group: pd.DataFrame) -> list[dict[str, str]]:
        return [cells(name, part) for name, part in zip(group.index, as_dicts(group), strict=True)]

    def total_of(group: pd.DataFrame) -> Row:
        return group.select_dtypes("number").sum().to_dict()

    largest, others = stocks[:_MOST_UNFOLDED], stocks[_MOST_UNFOLDED:]
    rows = each_of(largest)
    if len(others):
        rows.append(cells(f"{len(others):,} more", total_of(others), "rest"))
    if len(rates):
        rows.append(cells("Stocks", total_of(stocks), "subtotal"))
        rows += [*each_of(rates), cells("Currencies", total_of(rates), "subtotal")]
    rows.append(cells("Total", total_of(parts) | {"weight": stocks["weight"].sum()}, "total"))
    # Contributions are not stored, so those of a forecast by earlier code can differ from it.
    is_as_issued = not abs(shortfall - row["shortfall_05"]) > _SAME_SHORTFALL
    caption = "" if is_as_issued else "Worked out afresh, so the total is not quite as issued"
    return [TextTable(caption, rows), TextTable("The other holdings", each_of(others), folded=True)]


def results_due(portfolio: PortfolioView, row: Row) -> str:
    next_results = portfolio.tables.next_results(row["origin_date"])
    tickers = portfolio.risk(row).contributions.index
    due = sorted((next_results[ticker], ticker) for ticker in tickers if ticker in next_results)
    named = [f"{ticker} on {day(date)}" for date, ticker in due if date <= row["target_date"]]
    return (
        f"Results due in {portfolio.name} by {day(row['target_date'])}: {sampled(named)}."
        if named
        else ""
    )


def changes(portfolio: PortfolioView, row: Row) -> list[str]:
    """Since the forecast before, at this horizon: the weights, and the stocks' own 90% bands."""
    before = portfolio.before(row)
    if before is None:
        return []
    weights, old_weights = portfolio.stock_weights(row), portfolio.stock_weights(before)
    growth = portfolio.band_widths(row) / portfolio.band_widths(before) - 1
    moves = {
        "Weights changed most for": weights.sub(old_weights, fill_value=0),
        "Stocks' own bands changed most for": growth.reindex(weights.index),
    }
    sentences = []
    for words, moved in moves.items():
        largest = moved[moved.abs() >= _SMALLEST_CHANGE].sort_values(key=abs, ascending=False)
        named = [f"{ticker} ({percent(move, '+')})" for ticker, move in largest.items()]
        if named:
            sentences.append(f"{words} {sampled(named[:_MOST_NAMED])}.")
    return sentences


def under_stress(portfolio: PortfolioView, row: Row) -> TextTable:
    """Each of its markets moves each way, and then its riskiest holding moves against it."""
    from drnflow.questions.stresses import stresses

    issued, joint = portfolio.issued(row)
    rows = []
    for stress in as_dicts(stresses(joint, issued, portfolio.risk(row))):
        name = market_title(stress["given"]) if stress["kind"] == "market" else stress["given"]
        mean = round(stress["mean"], 3)  # the draws allow no more digits, in money either
        rows.append(
            {
                "given": f"{name} {stress['move']:+.0%}",
                "expected": shown(mean, "+.1%") or "out of reach",
                "in money": shown(mean * row["capital"], "+,.0f"),
                "5% value at risk": shown(stress["q05"], "+.1%"),
            }
        )
    return TextTable("", rows, style="narrow")
