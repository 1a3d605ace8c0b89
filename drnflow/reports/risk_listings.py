"""The risk of portfolios and of single stocks, and whether it has held."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd

from drnflow.catalogue import EQUAL, HISTORICAL
from drnflow.distributions.quantile_functions import cdf
from drnflow.reports.listing import Listing, as_dicts, marked
from drnflow.reports.record import Record
from drnflow.reports.verdict import TIE
from drnflow.reports.wording import KIND_NAMES, counted, day, joined, p_value, percent, shown
from drnflow.store.schemas import QUANTILES, TAILS

_FALL = 0.05  # whose chance is given for each stock
_TAILS = dict(reversed(TAILS.items()))


def portfolio_names(record: Record, horizon: int, model: str | None = None) -> list[str]:
    """The user's own come first."""
    names = record.portfolios(horizon, model)["portfolio"].unique()
    return sorted(names, key=lambda name: (name == EQUAL, name))


def _by_portfolio(rows: Iterable[Any]) -> dict[str, Any]:
    return {
        row["portfolio"]: row for row in sorted(rows, key=lambda row: row["portfolio"] == EQUAL)
    }


def _newest(
    record: Record, horizon: int, origin: pd.Timestamp, model: str | None = None
) -> dict[str, Any]:
    return _by_portfolio(as_dicts(record.portfolios(horizon, model).loc[origin:origin]))


def portfolio_risk(record: Record, horizon: int, origin: pd.Timestamp) -> Listing:
    """Each portfolio's forecast from one origin, beside historical simulation's."""
    historical, rows = _newest(record, horizon, origin, HISTORICAL), []
    for name, row in _newest(record, horizon, origin).items():
        cells = {"portfolio": name}
        for tail, level in _TAILS.items():
            cells[f"{level:.0%} value at risk"] = shown(row[f"q{tail}"], "+.2%")
            cells[f"{level:.0%} shortfall"] = shown(row[f"shortfall_{tail}"], "+.2%")
        cells["historical 1% value at risk"] = shown(historical.get(name, {}).get("q01"), "+.2%")
        cells["not forecast"] = percent(row["unforecast"]) if row["unforecast"] else ""
        rows.append(cells)
    return Listing(f"Portfolios from {day(origin)}, {record.returns_at(horizon)}", rows)


def risk_statements(record: Record, horizon: int, origin: pd.Timestamp) -> list[str]:
    statements = []
    for name, row in _newest(record, horizon, origin).items():
        book = "An equal holding of every stock" if name == EQUAL else f"The portfolio {name}"
        statement = (
            f"{book} has one chance in twenty of returning less than {row['q05']:+.2%}, and one "
            f"in a hundred of less than {row['q01']:+.2%}."
        )
        if share := row["unforecast"]:
            statement += f" That leaves out {percent(share)} of it, which has no forecast."
        statements.append(statement)
    return statements


def stocks_at_risk(record: Record, horizon: int, origin: pd.Timestamp, count: int) -> Listing:
    """The stocks with the lowest 5% quantile."""
    columns = ["ticker", "volatility", "beta", *QUANTILES]
    stocks = record.at("stocks", columns, origin, horizon=horizon, model=record.stock_model)
    rows = []
    for row in stocks.sort_by("q05")[:count].to_pylist():
        quantiles = np.array([row[name] for name in QUANTILES])
        rows.append(
            {
                "ticker": row["ticker"],
                "5% value at risk": f"{np.expm1(row['q05']):+.1%}",
                "1% value at risk": f"{np.expm1(row['q01']):+.1%}",
                f"chance of a {_FALL:.0%} fall": percent(float(cdf(quantiles, np.log1p(-_FALL)))),
                "volatility": f"{row['volatility']:.1%}",
                "beta": shown(row["beta"], ".2f"),
            }
        )
    return Listing(f"Stocks at most risk from {day(origin)}, {record.returns_at(horizon)}", rows)


def _tested(record: Record, horizon: int, kind: str, model: str | None) -> dict[str, Any]:
    rows = [
        row
        for row in record.risk_rows
        if (row["horizon"], row["kind"], row["model"]) == (horizon, kind, model)
    ]
    return _by_portfolio(rows)


def risk_backtest(record: Record, horizon: int, kind: str) -> Listing:
    """A row for each portfolio and level of value at risk."""
    historical, rows = _tested(record, horizon, kind, HISTORICAL), []
    for name, row in _tested(record, horizon, kind, record.stock_model).items():
        for tail, level in _TAILS.items():
            rows.append(
                {
                    "portfolio": name,
                    "level": f"{level:.0%}",
                    "periods": shown(row["n_independent"], ",.0f"),
                    "breaches": shown(row[f"breaches_{tail}"], ",.0f"),
                    "due": shown(row[f"due_{tail}"], ",.1f"),
                    "Kupiec p": _test_cell(row[f"kupiec_p_{tail}"]),
                    "Christoffersen p": _test_cell(row[f"christoffersen_p_{tail}"]),
                    "historical breaches": shown(
                        historical.get(name, {}).get(f"breaches_{tail}"), ",.0f"
                    ),
                    "skill vs historical": _skill_cell(row, tail),
                }
            )
    subject = f"{KIND_NAMES[kind].capitalize()} of {record.stock_model}'s value at risk"
    return Listing(f"{subject} on {record.target}, {record.returns_at(horizon)}", rows)


def _test_cell(chance: float) -> str:
    return marked(p_value(chance), "worse" * bool(chance < 0.05))


def _skill_cell(row: dict[str, Any], tail: str) -> str:
    if not row[f"historical_loss_{tail}"] > 0:
        return ""
    skill = 1 - row[f"joint_loss_{tail}"] / row[f"historical_loss_{tail}"]
    chance = row[f"p_value_vs_historical_{tail}"]
    if chance < 0.05 and abs(skill) >= TIE:
        return marked(f"{percent(skill, '+')}*", "better" if skill > 0 else "worse")
    return percent(skill, "+") + "?" * pd.isna(chance)


def risk_verdicts(record: Record, horizon: int, kind: str) -> list[str]:
    """A sentence for each portfolio, on whether its value at risk held."""
    sentences = []
    for name, row in _tested(record, horizon, kind, record.stock_model).items():
        faults = []
        for tail, level in _TAILS.items():
            count = "too many" if row[f"breaches_{tail}"] > row[f"due_{tail}"] else "too few"
            tests = {"kupiec": count, "christoffersen": "not independent"}
            if failed := [tests[test] for test in tests if row[f"{test}_p_{tail}"] < 0.05]:
                faults.append(f"breaches of its {level:.0%} value at risk were {joined(failed)}")
        result = "; ".join(faults) or "no test rejects its value at risk"
        if pd.isna(row["kupiec_p_05"]):
            result = "too few to test its value at risk"
        sentences.append(
            f"Portfolio {name}, over {counted(int(row['n_independent']), 'period')}: {result}."
        )
    return sentences


def uncovered_shares(record: Record, horizon: int) -> list[str]:
    """Where part of a portfolio had no forecast, or no price to be scored on."""
    notes, days = [], record.portfolios(horizon)
    meanings = {
        "unforecast": "had no forecast, and is left out of its risk and its return",
        "unpriced": "had no closing price, and counts as unchanged",
    }
    for column, meaning in meanings.items():
        for name, shares in days[days[column] > 0].groupby("portfolio")[column]:
            notes.append(
                f"On {counted(len(shares), 'day')}, up to {percent(shares.max())} of the portfolio "
                f"{name} {meaning}."
            )
    return notes
