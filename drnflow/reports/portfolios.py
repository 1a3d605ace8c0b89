"""The risk of portfolios, and whether it has held."""

from collections.abc import Iterator

import pandas as pd

from drnflow.catalogue import EQUAL, HISTORICAL
from drnflow.evaluation.risk import faults
from drnflow.reports.listing import Listing, marked
from drnflow.reports.verdict import Skill
from drnflow.reports.view import Row, View, as_dicts
from drnflow.reports.wording import KIND_NAMES, ahead, day, money, p_value, period, sampled, shown
from drnflow.store.schemas import TAILS

_MOST_SPELLED_OUT = 3
_TAILS = dict(reversed(TAILS.items()))
_UNCOVERED = {
    "unforecast": "had no forecast, and is left out of its risk and its return",
    "unpriced": "had no close, and keeps its last value until it next trades",
}


def in_money(view: View, row: Row, figure: str) -> str:
    """A return, and the amount too where the portfolio's worth is known."""
    if not row["capital"] > 0:
        return f"{row[figure]:+.2%}"
    currency = view.currency(row["portfolio"])
    return f"{row[figure]:+.2%} ({money(row[figure] * row['capital'], currency)})"


def risk_now(view: View, horizons: list[int], as_of: pd.Timestamp | None = None) -> Listing:
    """Each portfolio's newest forecast, beside historical simulation's."""
    rows, newest = [], view.newest(as_of)
    issued = (row for horizon in horizons for row in view.current(horizon, as_of))
    for row in sorted(issued, key=lambda row: view.portfolio_names.index(row["portfolio"])):
        name, origin, amount = row["portfolio"], row["origin_date"], row["q01"] * row["capital"]
        historical = view.latest(name, row["horizon"], origin, HISTORICAL) or {}
        rows.append(
            {
                "portfolio": name,
                "days": str(row["horizon"]),
                "5% value at risk": f"{row['q05']:+.2%}",
                "1% value at risk": f"{row['q01']:+.2%}",
                "1% in money": "" if pd.isna(amount) else money(amount, view.currency(name)),
                "5% shortfall": f"{row['shortfall_05']:+.2%}",
                "1% shortfall": f"{row['shortfall_01']:+.2%}",
                "historical 1%": shown(historical.get("q01"), "+.2%"),
                "not forecast": shown(row["unforecast"] or None, ".1%"),
                "from": "" if origin == newest else day(origin),
            }
        )
    return Listing(f"Portfolios from {day(newest)}, {view.returns_at(None)}", rows)


def news(view: View, as_of: pd.Timestamp | None) -> tuple[list[str], list[str], list[str]]:
    """What the newest closes brought: provisional losses, breaches, and doubts about holdings."""
    found: dict[str, list[Row]] = {"Provisional loss": [], "Breach": []}
    doubts = []
    for now in view.current(view.horizons[0], as_of) if view.horizons else ():
        name, origin = now["portfolio"], now["origin_date"]
        # Closes may have come since the newest forecast, while the next one waits for the rest.
        days = (view.portfolio(name, each).loc[:origin][-each - 1 :] for each in view.horizons)
        ended = [row for each in days for row in as_dicts(each) if pd.notna(row["realized"])]
        ended = [
            row for row in ended if origin <= row["target_date"] <= (as_of or pd.Timestamp.max)
        ]
        ended.sort(key=lambda row: row["target_date"], reverse=True)
        # The deepest breach, at the nearest horizon that has it; or else the day's own return.
        row = max(ended, key=lambda row: (row["broke_01"], row["broke_05"]), default=None)
        if (
            row
            and row["provisional"]
            and (row["broke_05"] or (name != EQUAL and row["realized"] < 0))
        ):
            found["Provisional loss"].append(row)
        elif row and row["broke_05"]:
            found["Breach"].append(row)
        if name != EQUAL and view.newest(as_of) == view.newest():
            doubts += view.answers(now).alerts
    said = {}
    for label, rows in found.items():
        said[label] = [f"{label}: {_outcome(view, row)}." for row in rows[:_MOST_SPELLED_OUT]]
        if others := [row["portfolio"] for row in rows[_MOST_SPELLED_OUT:]]:
            said[label].append(f"{label}: also {sampled(others)}.")
    return said["Provisional loss"], said["Breach"], doubts


def latest_breach(view: View, name: str, horizon: int, as_of: pd.Timestamp | None = None) -> str:
    """The newest of either level, and the newest of the 1% level where that is another."""
    days = view.portfolio(name, horizon)
    days = days[days["broke_05"] & (days["target_date"] <= (as_of or pd.Timestamp.max))]
    if days.empty:
        return f"{name} has had no breach {ahead(horizon)}."
    (latest,), deep = as_dicts(days[-1:]), as_dicts(days[days["broke_01"]][-1:])
    doubt = " (provisional)" if latest["provisional"] else ""
    text = f"Latest breach{doubt}: {_outcome(view, latest)}."
    for row in () if latest["broke_01"] else deep:
        figures = f"{row['realized']:+.2%} against {row['q01']:+.2%}"
        text += f" It last broke its 1% level on {day(row['target_date'])}, with {figures}."
    return text


def risk_backtest(view: View, horizon: int, kind: str) -> Listing:
    """A row for each portfolio and level of value at risk. Red is what the verdict rests on."""
    rows = []
    for name in view.portfolio_names:
        tested = _tested(view, kind, name, view.stock_model)
        historical = _tested(view, kind, name, HISTORICAL).get(horizon, {})
        failed = {
            (at, level, fault == "clustered") for at, level, fault in faults([*tested.values()])
        }
        for tail, level in _TAILS.items() if horizon in tested else ():
            row = tested[horizon]
            own = {key.removesuffix(f"_{tail}"): value for key, value in row.items()}
            skill = Skill(
                HISTORICAL, own["skill_vs_historical"], p_value=own["p_value_vs_historical"]
            )
            count, runs = ("worse" if (horizon, level, each) in failed else "" for each in (0, 1))
            rows.append(
                {
                    "portfolio": name,
                    "level": f"{level:.0%}",
                    "breaches, all days": _all_breaches(view, row, tail),
                    "breaches, tested": f"{own['breaches']:,.0f} of {row['n_independent']:,.0f}",
                    "due": shown(own["due"], ",.1f"),
                    "count p": marked(p_value(own["kupiec_p"]), count),
                    "cluster p": marked(p_value(own["christoffersen_p"]), runs),
                    "historical breaches": shown(historical.get(f"breaches_{tail}"), ",.0f"),
                    "skill vs historical": "" if pd.isna(skill.value) else skill.cell,
                }
            )
    subject = f"{KIND_NAMES[kind].capitalize()} of {view.stock_model}'s value at risk"
    return Listing(f"{subject} on {view.subject(horizon)}", rows)


def risk_verdict(view: View, name: str, horizon: int, kind: str) -> str:
    """One verdict on all a portfolio's levels and horizons, and this horizon's count."""
    tested = _tested(view, kind, name, view.stock_model)
    if horizon not in tested:
        return ""
    if found := faults([*tested.values()]):
        said = (f"its {level:.0%} level {ahead(at)} were {fault}" for at, level, fault in found)
        result = f"its value at risk is rejected, as breaches of {', and of '.join(said)}"
    elif any(pd.notna(row["kupiec_p_05"]) for row in tested.values()):
        result = "its value at risk is not rejected"
    else:
        result = "too few periods to test its value at risk"
    count = f"{_all_breaches(view, tested[horizon], '01')} forecasts {ahead(horizon)}"
    return f"{name}, {KIND_NAMES[kind]}: {result}. Its 1% level was broken in {count}."


def uncovered_shares(view: View, horizon: int) -> Iterator[str]:
    """Where part of a portfolio had no forecast, or no price to be scored on."""
    for name in view.portfolio_names:
        days = view.portfolio(name, horizon)
        for column, meaning in _UNCOVERED.items():
            if len(shares := days[column][days[column] > 0]):
                count = f"{len(shares):,} of {len(days):,} days"
                yield f"On {count}, up to {shares.max():.1%} of the portfolio {name} {meaning}."


def _outcome(view: View, row: Row) -> str:
    holder = f"an equal holding of {view.target}" if row["portfolio"] == EQUAL else row["portfolio"]
    when = period(row["horizon"], row["target_date"])
    text = f"{holder} returned {in_money(view, row, 'realized')} over {when}"
    for tail, level in TAILS.items():
        if row[f"broke_{tail}"]:
            return f"{text}, against a {level:.0%} value at risk of {row[f'q{tail}']:+.2%}"
    return text


def _tested(view: View, kind: str, name: str, model: str | None) -> dict[int, Row]:
    wanted = kind, name, model
    rows = (row for row in view.risk if (row["kind"], row["portfolio"], row["model"]) == wanted)
    return {row["horizon"]: row for row in rows}


def _all_breaches(view: View, row: Row, tail: str) -> str:
    """Of every scored day, where the tests count only periods that do not overlap."""
    days = view.portfolio(row["portfolio"], row["horizon"])
    count = (days[f"broke_{tail}"].to_numpy() & (days["kind"].array == row["kind"])).sum()
    return f"{count:,} of {row['n_days']:,}"
