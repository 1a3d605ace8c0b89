"""A portfolio's value at risk, and whether it has held."""

from collections.abc import Iterator, Sequence

import pandas as pd

from drnflow.catalogue import HISTORICAL
from drnflow.evaluation.risk import BASEL_DAYS, Fault, faults
from drnflow.reports.blocks import KeyFigure, TextTable, marked
from drnflow.reports.portfolio_view import PortfolioView
from drnflow.reports.tables import Row, as_dicts, leading_kind
from drnflow.reports.verdict import HELD, Skill
from drnflow.reports.wording import (
    KIND_NAMES,
    counted,
    day,
    kind_title,
    market_title,
    model_title,
    money,
    p_value,
    period,
    shown,
)
from drnflow.store.schemas import TAILS

_TAIL_OF = {level: tail for tail, level in TAILS.items()}
_ZONE_TONES = {"green": "good", "amber": "warning", "red": "bad"}
_UNCOVERED = {
    "unforecast": "had no forecast, and was left out",
    "unpriced": "had no close, and kept its last value",
}


def title(portfolio: PortfolioView) -> str:
    return portfolio.name if portfolio.is_own else f"Equal-weight {market_title(portfolio.target)}"


def statement(portfolio: PortfolioView, row: Row) -> str:
    """What one forecast is of, and when it was made."""
    returns = "Simulated return" if portfolio.tables.manifest.simulated else "Return"
    when = period(row["horizon"], row["target_date"])
    return (
        f"{returns} {_in_currency(portfolio, row)} over {when}, "
        f"forecast by {model_title(portfolio.model)} on {day(row['origin_date'])}."
    )


def value_at_risk(portfolio: PortfolioView, row: Row) -> KeyFigure:
    before = portfolio.before(row)
    change = "its first forecast"
    if before:
        change = f"was {before['q01']:+.2%} on {day(before['origin_date'])}"
    amount = _in_money(portfolio, row, "q01")
    if amount:
        return KeyFigure("1% value at risk", amount, f"{row['q01']:+.2%}; {change}")
    return KeyFigure("1% value at risk", f"{row['q01']:+.2%}", change)


def risk_verdict(portfolio: PortfolioView, horizon: int) -> KeyFigure:
    """One verdict on both levels and all horizons. A rejection in any kind of forecast decides."""
    kinds = dict.fromkeys(kind for each in portfolio.horizons for kind in portfolio.tests(each))
    for kind in kinds:
        if found := faults(portfolio.tests_of_kind(kind)):
            return _rejection(portfolio, kind, found, horizon)
    tests = portfolio.tests(horizon)
    if not tests:
        return KeyFigure(HELD, "Too early", "no outcome is known yet")
    kind = leading_kind(tests)
    # Of every day, though tests skip overlaps: the count must include the latest breach.
    days, breaches = tests[kind]["n_days"], portfolio.count_breaches(horizon, kind, "01")
    count = f"{counted(breaches, 'breach')} in {counted(days, 'day')}"
    note = f"{count}, {days * TAILS['01']:,.1f} expected; {KIND_NAMES[kind]}"
    if any(pd.notna(row["kupiec_p_05"]) for row in portfolio.tests_of_kind(kind)):
        return KeyFigure(HELD, "Held", note, "good")
    return KeyFigure(HELD, "Too early", note)


def traffic_light(portfolio: PortfolioView, as_of: pd.Timestamp | None = None) -> KeyFigure | None:
    """Basel's zone, which is of one-day forecasts whatever the horizon on show."""
    days, breaches, zone = portfolio.traffic_light(as_of)
    if not days:
        return None
    note = f"{counted(breaches, 'one-day breach')} in the last {counted(days, 'day')}"
    if zone is None:
        return KeyFigure("Basel", "Too early", f"{note}; green needs {BASEL_DAYS}")
    return KeyFigure("Basel", zone.capitalize(), note, _ZONE_TONES[zone])


def latest_breach(
    portfolio: PortfolioView, horizon: int, as_of: pd.Timestamp | None = None
) -> KeyFigure | None:
    """Of the 1% level, on any day."""
    scored = portfolio.scored(horizon, as_of)
    if scored.empty:
        return None
    breaches = as_dicts(scored[scored["breached_01"]].tail(1))
    if not breaches:
        return KeyFigure("Latest breach", "None")
    (row,) = breaches
    note = f"{row['realized']:+.2%} against {row['q01']:+.2%}"
    if row["provisional"]:
        note += "; provisional"
    is_fresh = row["target_date"] == scored["target_date"].iloc[-1]
    return KeyFigure("Latest breach", day(row["target_date"]), note, "bad" if is_fresh else "")


def fresh_loss(portfolio: PortfolioView, as_of: pd.Timestamp | None = None) -> Row | None:
    """A breach that the newest closes brought, or a provisional loss of the user's own."""
    origin = portfolio.newest(as_of)
    if origin is None:
        return None
    # Closes may have come since the newest forecast, while the next one waits for the rest.
    ended = []
    for horizon in portfolio.horizons:
        scored = portfolio.scored(horizon, as_of)
        ended += as_dicts(scored[scored["target_date"] >= origin])
    if not ended:
        return None

    def urgency(row: Row) -> tuple[object, ...]:
        return row["breached_01"], row["breached_05"], row["target_date"], -row["horizon"]

    row = max(ended, key=urgency)
    is_doubtful_loss = row["provisional"] and portfolio.is_own and row["realized"] < 0
    return row if row["breached_05"] or is_doubtful_loss else None


def loss_alert(portfolio: PortfolioView, row: Row) -> str:
    """A `fresh_loss` in words."""
    label = "Provisional loss" if row["provisional"] else "Breach"
    amount = _in_money(portfolio, row, "realized")
    measure = f"({amount})" if amount else _in_currency(portfolio, row)
    when = period(row["horizon"], row["target_date"])
    text = f"{label}: {title(portfolio)} returned {row['realized']:+.2%} {measure} over {when}"
    if row["breached_05"]:
        tail = "01" if row["breached_01"] else "05"
        text += f", against a {TAILS[tail]:.0%} value at risk of {row[f'q{tail}']:+.2%}"
    return marked(f"{text}.", "alert")


def doubts(portfolio: PortfolioView) -> list[str]:
    """Its holdings' moves that are in doubt, and their missing closes, on the last day."""
    now = portfolio.latest(portfolio.horizons[0])
    if now is None or not portfolio.is_own:
        return []
    issued, _ = portfolio.issued(now)
    return [marked(doubt, "doubt") for doubt in portfolio.tables.stored.alerts(issued)]


def risk_by_horizon(
    portfolio: PortfolioView, horizons: Sequence[int], as_of: pd.Timestamp | None = None
) -> TextTable:
    """The newest forecast, beside historical simulation's."""
    issued = [row for horizon in horizons if (row := portfolio.latest(horizon, as_of))]
    rows = []
    for row in issued:
        historical = portfolio.latest(row["horizon"], row["origin_date"], HISTORICAL) or {}
        rows.append(
            {
                "ahead": counted(row["horizon"], "day"),
                "5% value at risk": f"{row['q05']:+.2%}",
                "1% value at risk": f"{row['q01']:+.2%}",
                "1% in money": shown(row["q01"] * row["capital"], "+,.0f"),
                "5% shortfall": f"{row['shortfall_05']:+.2%}",
                "1% shortfall": f"{row['shortfall_01']:+.2%}",
                "historical 1%": shown(historical.get("q01"), "+.2%"),
                "not forecast": shown(row["unforecast"] or None, ".1%"),
            }
        )
    caption = f"By horizon, {_in_currency(portfolio, issued[0])}" if issued else ""
    return TextTable(caption, rows)


def risk_backtest(portfolio: PortfolioView, horizon: int) -> TextTable:
    """A row for each kind of forecast and level. Red is what a rejection rests on."""
    rows = []
    for kind, tested in portfolio.tests(horizon).items():
        historical = portfolio.tests(horizon, HISTORICAL).get(kind, {})
        found = faults(portfolio.tests_of_kind(kind))
        trials = tested["n_independent"]
        for tail, level in TAILS.items():
            miscounts = {Fault(horizon, level, "too many"), Fault(horizon, level, "too few")}
            count_tone = "bad" if miscounts.intersection(found) else ""
            cluster_tone = "bad" if Fault(horizon, level, "clustered") in found else ""
            skill = Skill(
                HISTORICAL,
                value=tested[f"skill_vs_historical_{tail}"],
                p_value=tested[f"p_value_vs_historical_{tail}"],
            )
            breaches = portfolio.count_breaches(horizon, kind, tail)
            every_day = f"{breaches:,} of {tested['n_days']:,}"
            rows.append(
                {
                    "record": f"{kind_title(kind)}, {level:.0%}",
                    "breaches": f"{tested[f'breaches_{tail}']:,.0f} of {trials:,.0f}",
                    "expected": shown(tested[f"due_{tail}"], ",.1f"),
                    "historical's breaches": shown(historical.get(f"breaches_{tail}"), ",.0f"),
                    "count p": marked(p_value(tested[f"kupiec_p_{tail}"]), count_tone),
                    "cluster p": marked(p_value(tested[f"christoffersen_p_{tail}"]), cluster_tone),
                    "skill": "" if pd.isna(skill.value) else skill.cell,
                    "with overlaps": every_day if horizon > 1 else "",
                }
            )
    return TextTable("Tests of the value at risk", rows)


def uncovered_shares(portfolio: PortfolioView, horizon: int) -> Iterator[str]:
    """Where part of it had no forecast, or no price to be scored on."""
    days = portfolio.days(horizon)
    for column, meaning in _UNCOVERED.items():
        shares = days[column][days[column] > 0]
        if len(shares):
            count = f"{len(shares):,} of {len(days):,} days"
            text = f"On {count}, up to {shares.max():.1%} of {title(portfolio)} {meaning}."
            yield marked(text, "note")


def _rejection(portfolio: PortfolioView, kind: str, found: list[Fault], horizon: int) -> KeyFigure:
    """It names one fault: a loss before caution, and then that nearest the horizon on show."""
    fault = min(found, key=lambda each: (each.breaches == "too few", abs(each.horizon - horizon)))
    tested, tail = portfolio.tests(fault.horizon)[kind], _TAIL_OF[fault.level]
    breaches = counted(int(tested[f"breaches_{tail}"]), "breach")
    trial = "day" if fault.horizon == 1 else f"separate {fault.horizon}-day period"
    trials = counted(int(tested["n_independent"]), trial)
    count = f"{breaches} in {trials}, {tested[f'due_{tail}']:,.1f} expected"
    clustered = ", in clusters" if fault.breaches == "clustered" else ""
    note = f"at {fault.level:.0%}, {count}{clustered}; {KIND_NAMES[kind]}"
    if fault.breaches == "too few":
        return KeyFigure(HELD, "Too cautious", note, "warning")
    return KeyFigure(HELD, "Failed", note, "bad")


def _in_currency(portfolio: PortfolioView, row: Row) -> str:
    """What its returns are measured in, such as "in USD"."""
    if row["currency"] == "hedged":
        return "with currencies hedged"
    return f"in {portfolio.money(row) or 'local currency'}"


def _in_money(portfolio: PortfolioView, row: Row, figure: str) -> str:
    """Empty where the portfolio is only weights."""
    if not row["capital"] > 0:
        return ""
    return money(row[figure] * row["capital"], portfolio.money(row))
