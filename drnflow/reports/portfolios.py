"""The risk of portfolios, and whether it has held."""

import pandas as pd

from drnflow.catalogue import EQUAL, HISTORICAL
from drnflow.evaluation.risk import faults
from drnflow.reports.listing import Listing, marked
from drnflow.reports.verdict import Skill
from drnflow.reports.view import Row, View, as_dicts
from drnflow.reports.wording import (
    KIND_NAMES,
    ahead,
    counted,
    day,
    p_value,
    percent,
    period,
    sampled,
    shown,
)
from drnflow.store.schemas import TAILS

_MOST_SPELLED_OUT = 3
_TAILS = dict(reversed(TAILS.items()))


def issued(
    view: View, horizon: int, origin: pd.Timestamp, model: str | None = None
) -> dict[str, Row]:
    """Each portfolio's forecast from one origin."""
    rows = as_dicts(view.portfolios(horizon, model).loc[origin:origin])
    return {name: row for name in view.portfolio_names for row in rows if row["portfolio"] == name}


def risk_now(view: View, horizons: list[int], origin: pd.Timestamp) -> Listing:
    """Each portfolio's forecast from one origin, beside historical simulation's."""
    rows = []
    for horizon in horizons:
        historical = issued(view, horizon, origin, HISTORICAL)
        for name, row in issued(view, horizon, origin).items():
            cells = {"portfolio": name, "days": str(horizon)}
            for figure, heading in (("q", "value at risk"), ("shortfall_", "shortfall")):
                for tail, level in _TAILS.items():
                    cells[f"{level:.0%} {heading}"] = shown(row[figure + tail], "+.2%")
            cells["historical 1% value at risk"] = shown(
                historical.get(name, {}).get("q01"), "+.2%"
            )
            cells["not forecast"] = percent(row["unforecast"]) if row["unforecast"] else ""
            rows.append(cells)
    rows.sort(key=lambda cells: view.portfolio_names.index(cells["portfolio"]))
    return Listing(f"Portfolios from {day(origin)}, {view.returns_at(None)}", rows)


def news(view: View, origin: pd.Timestamp, provisional: bool) -> list[str]:
    """The provisional losses that the closes of `origin` brought, or else the other breaches."""
    found: dict[str, tuple[str, Row]] = {}
    for horizon in view.horizons if view.stock_model else ():
        days = view.portfolios(horizon)
        for row in as_dicts(days[days["target_date"] == origin]):
            if (doubt := _in_doubt(view, row)) or row["broke_05"]:
                found.setdefault(row["portfolio"], (doubt, row))
    names = [name for name in view.portfolio_names if name in found]
    names = [name for name in names if bool(found[name][0]) == provisional]
    label = "Provisional loss" if provisional else "Breach"
    said = [
        f"{label}: {_outcome(view, row)}. {doubt}".strip()
        for doubt, row in map(found.__getitem__, names[:_MOST_SPELLED_OUT])
    ]
    if others := names[_MOST_SPELLED_OUT:]:
        said.append(f"{label}: also {sampled(others)}.")
    return said


def _in_doubt(view: View, row: Row) -> str:
    if not (row["provisional"] and row["realized"] < 0):
        return ""
    return "It is counted as filed, until later closes settle it."


def _outcome(view: View, row: Row) -> str:
    name = row["portfolio"]
    holder = f"an equal holding of {view.target}" if name == EQUAL else name
    when = period(row["horizon"], row["target_date"])
    text = f"{holder} returned {row['realized']:+.2%} over {when}"
    for tail, level in TAILS.items():
        if row[f"broke_{tail}"]:
            return f"{text}, against a {level:.0%} value at risk of {row[f'q{tail}']:+.2%}"
    return text


def latest_breach(view: View, horizon: int, name: str, origin: pd.Timestamp) -> str:
    """The newest by `origin`, and the newest of the 1% level where that is another."""
    days = view.portfolios(horizon)
    days = days[days["broke_05"] & (days["portfolio"] == name) & (days["target_date"] <= origin)]
    if days.empty:
        return f"{name} has had no breach {ahead(horizon)}."
    (latest,), deep = as_dicts(days[-1:]), as_dicts(days[days["broke_01"]][-1:])
    text = f"Latest breach: {_outcome(view, latest)}."
    for row in () if latest["broke_01"] else deep:
        text += (
            f" It last broke its 1% level on {day(row['target_date'])}, with "
            f"{row['realized']:+.2%} against {row['q01']:+.2%}."
        )
    return text


def _tested(view: View, kind: str, name: str, model: str | None) -> dict[int, Row]:
    wanted = kind, name, model
    rows = (row for row in view.risk if (row["kind"], row["portfolio"], row["model"]) == wanted)
    return {row["horizon"]: row for row in rows}


def _all_breaches(view: View, row: Row, tail: str) -> int:
    """Of every scored day, where the tests count only periods that do not overlap."""
    days = view.portfolios(row["horizon"])
    own = (days["portfolio"].to_numpy() == row["portfolio"]) & (days["kind"] == row["kind"])
    return int(days[f"broke_{tail}"].to_numpy()[own].sum())


def risk_backtest(view: View, horizon: int, kind: str) -> Listing:
    """A row for each portfolio and level of value at risk. Red is what the verdict rests on."""
    rows = []
    for name in view.portfolio_names:
        tested = _tested(view, kind, name, view.stock_model)
        if not (row := tested.get(horizon)):
            continue
        historical = _tested(view, kind, name, HISTORICAL).get(horizon, {})
        failed = {
            (level, fault) for at, level, fault in faults([*tested.values()]) if at == horizon
        }
        for tail, level in _TAILS.items():
            miscounted = failed & {(level, "too many"), (level, "too few")}
            count, runs = (
                p_value(row[f"{test}_p_{tail}"]) for test in ("kupiec", "christoffersen")
            )
            skill = row.get(f"skill_vs_historical_{tail}")
            chance = row[f"p_value_vs_historical_{tail}"]
            breaches = f"{row[f'breaches_{tail}']:,.0f} of {row['n_independent']:,.0f}"
            rows.append(
                {
                    "portfolio": name,
                    "level": f"{level:.0%}",
                    "breaches, all days": f"{_all_breaches(view, row, tail)} of {row['n_days']:,}",
                    "breaches, tested": breaches,
                    "due": shown(row[f"due_{tail}"], ",.1f"),
                    "count p": marked(count, "worse" if miscounted else ""),
                    "cluster p": marked(runs, "worse" if (level, "clustered") in failed else ""),
                    "historical breaches": shown(historical.get(f"breaches_{tail}"), ",.0f"),
                    "skill vs historical": ""
                    if pd.isna(skill)
                    else Skill(HISTORICAL, skill, p_value=chance).cell,
                }
            )
    subject = f"{KIND_NAMES[kind].capitalize()} of {view.stock_model}'s value at risk"
    return Listing(f"{subject} on {view.subject(horizon)}", rows)


def risk_verdict(view: View, name: str, kind: str) -> str:
    """Whether a portfolio's value at risk held, by one verdict on all its levels and horizons."""
    if not (rows := [*_tested(view, kind, name, view.stock_model).values()]):
        return ""
    nearest = min(rows, key=lambda row: row["horizon"])
    if found := faults(rows):
        said = (f"{fault} at {level:.0%}, {ahead(horizon)}" for horizon, level, fault in found)
        result = f"its value at risk is rejected. Breaches were {'; '.join(said)}"
    elif any(pd.notna(row["kupiec_p_05"]) for row in rows):
        result = "its value at risk is not rejected"
    else:
        result = "too few periods to test its value at risk"
    return (
        f"{name}, {KIND_NAMES[kind]}: {result}. It broke its 1% level {ahead(nearest['horizon'])} "
        f"on {_all_breaches(view, nearest, '01')} of {counted(nearest['n_days'], 'day')}."
    )


def uncovered_shares(view: View, horizon: int) -> list[str]:
    """Where part of a portfolio had no forecast, or no price to be scored on."""
    notes, days = [], view.portfolios(horizon)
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
