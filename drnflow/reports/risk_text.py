"""The table that `ask` gives, as about a screen of sentences and tables."""

from collections.abc import Iterator, Mapping
from typing import Any

import pandas as pd

from drnflow.reports.blocks import TextTable
from drnflow.reports.wording import counted, day, money, percent, period, sampled, shown

_MOST_HOLDINGS = 8
_TAILS = {"q05": "5% VaR", "q01": "1% VaR", "shortfall_05": "5% shortfall"}
_RISKS = _TAILS | {"shortfall_01": "1% shortfall"}
_CHANGED = {"volatility": "volatility"} | _RISKS
_GIVEN = {"mean": "expected", "q95": "95% quantile", "q05": "5% quantile", "q01": "1% quantile"}


def blocks(table: pd.DataFrame, horizon: int) -> Iterator[str | TextTable]:
    """The answer to each question in turn. Contributions are those at one `horizon`."""
    facts = table.attrs
    answers = dict(list(table.groupby("question", sort=False)))
    wholes = {question: rows[rows["ticker"].isna()] for question, rows in answers.items()}
    at_horizon = answers["risk"][answers["risk"]["horizon"] == horizon]
    newest = at_horizon[at_horizon["ticker"].isna()]
    over = f"over {period(horizon, newest['target_date'].iloc[0])}"
    yield (
        f"{table['model'].iloc[0]} forecast of {facts['markets']} from "
        f"{day(newest['origin_date'].iloc[0])}, in simple returns: a loss is negative."
    )
    yield from map(_exposure, newest.to_dict("records"))
    figures = {"volatility": "volatility"} | _RISKS
    yield _by_horizon("Value at risk (VaR) and shortfall", wholes["risk"], figures)
    yield from _holdings(over, at_horizon[at_horizon["ticker"].notna()], facts["names"])

    if "relative" in answers:
        figures = {"volatility": "tracking error"} | _RISKS
        yield _by_horizon(f"Relative to {facts['benchmark']}", wholes["relative"], figures)
    if "given" in answers:
        for moves, rows in wholes["given"].groupby("given", sort=False):
            yield _by_horizon(f"Given {moves} over the same days", rows, _GIVEN, len(newest) > 1)
    if "stop" in answers:
        yield _stops(answers["stop"])
    for name, rows in _by_portfolio(answers.get("by"), horizon):
        caption = f"Contributions of {name} by {facts['by']} {over}"
        yield _contributions(caption, rows.set_index("group"), label=facts["by"])
    for name, rows in _by_portfolio(answers.get("since"), horizon):
        yield _causes(name, over, rows)
    for name, rows in _by_portfolio(answers.get("replay"), None):
        yield _replay(name, rows)


def _by_portfolio(
    rows: pd.DataFrame | None, horizon: int | None
) -> Iterator[tuple[str, pd.DataFrame]]:
    if rows is not None:
        rows = rows if horizon is None else rows[rows["horizon"] == horizon]
        yield from ((str(name), of_one) for name, of_one in rows.groupby("portfolio", sort=False))


def _exposure(whole: Mapping[Any, Any]) -> str:
    """What a portfolio is worth, what its figures are shares of, and what they leave out."""
    worth = ""
    if whole["capital"] > 0:
        worth = f"is worth {money(whole['worth'], _currency(whole)).removeprefix('+')}, and "
    text = (
        f"{whole['portfolio']} {worth}has a gross exposure of {_both(whole, 'gross', '')} and a "
        f"net one of {_both(whole, 'weight', '')}."
    )
    if whole["capital"] > 0 and whole["worth"] != whole["capital"]:
        text += " Every percentage is of that gross exposure, since its worth is next to nothing."
    if whole["left_out"] != 0:
        share = "An unknown share" if pd.isna(whole["left_out"]) else f"{whole['left_out']:.1%}"
        text += f" {share} of the gross exposure in its holdings is left out."
    return text


def _holdings(over: str, parts: pd.DataFrame, names: Mapping[str, str]) -> Iterator[TextTable]:
    """One portfolio's contributions, or else how they change from one to another."""
    first = names["portfolio"]
    if len(names) == 1:
        caption = f"Contributions {over}, which add up to the whole"
        yield _contributions(caption, parts.set_index("ticker"), label="holding")
    if "against" in names:
        yield _changes(over, parts, old=names["against"], new=first)
    if "trade" in names:
        yield _changes(over, parts, old=first, new=names["trade"])


def _by_horizon(
    caption: str, wholes: pd.DataFrame, figures: Mapping[str, str], named: bool = False
) -> TextTable:
    """Each row of returns, and under it the same in money."""
    rows, named = [], named or wholes["portfolio"].nunique() > 1
    for whole in wholes.sort_values("horizon", kind="stable").to_dict("records"):
        shares = {title: _share(whole, name) for name, title in figures.items()}
        rows.append(_labels(whole, named) | shares)
        if whole["capital"] > 0:
            rows.append({title: _money(whole, name) for name, title in figures.items()})
    return TextTable(caption, rows)


def _labels(row: Mapping[Any, Any], named: bool) -> dict[str, str]:
    name = row["portfolio"] if named else ""
    return {"portfolio": name, "days": str(row["horizon"]), "up to": day(row["target_date"])}


def _contributions(caption: str, parts: pd.DataFrame, label: str) -> TextTable:
    """`parts` has a row a holding or a group, under its name.

    They must be all of the portfolio, since each one's share is of their sum.
    """
    if parts.empty:
        return TextTable(caption, [])
    figures = ["weight", "volatility", "shortfall_05", "shortfall_01"]
    of_whole = parts.iloc[0][["capital", "currency"]].to_dict()
    shortfall = parts["shortfall_05"].sum() or float("nan")
    rows = []
    for name, row in _largest(parts[figures], "shortfall_05").iterrows():
        part = {**row.to_dict(), **of_whole}
        cells = {_RISKS.get(figure, figure): _share(part, figure) for figure in figures}
        cells["share of 5%"] = shown(row["shortfall_05"] / shortfall, "z.0%")
        cells["5% in money"] = _money(part, "shortfall_05") if part["capital"] > 0 else ""
        rows.append({label: str(name), **cells})
    return TextTable(caption, rows)


def _changes(over: str, parts: pd.DataFrame, old: str, new: str) -> TextTable:
    """Each holding's weight and contribution in two portfolios."""
    table = pd.DataFrame(index=parts["ticker"][parts["portfolio"].isin([old, new])].unique())
    for figure, title in {"weight": "weight", "shortfall_05": "shortfall"}.items():
        for name in (old, new):
            figures = parts[parts["portfolio"] == name].set_index("ticker")[figure]
            table[f"{title} in {name}"] = figures.reindex(table.index, fill_value=0)
    table["change"] = table[f"shortfall in {new}"] - table[f"shortfall in {old}"]
    rows = [
        {"holding": str(ticker), **{str(title): f"{value:+.2%}" for title, value in row.items()}}
        for ticker, row in _largest(table, "change").iterrows()
    ]
    return TextTable(f"Contributions to the 5% shortfall {over}, from {old} to {new}", rows)


def _stops(stops: pd.DataFrame) -> TextTable:
    named = stops["portfolio"].nunique() > 1
    rows = [
        _labels(row, named)
        | {"at any close": percent(row["touch"]), "at the last": percent(row["cdf"])}
        for row in stops.sort_values("horizon", kind="stable").to_dict("records")
    ]
    return TextTable(
        f"The chance of being at or below {percent(stops['level'].iloc[0], '+')}", rows
    )


def _causes(name: str, over: str, parts: pd.DataFrame) -> TextTable:
    """The figures on the earlier day, what changed them, and today's."""
    days = {"before": day(parts["since"].iloc[0]), "after": day(parts["origin_date"].iloc[0])}
    rows = []
    for part in parts.to_dict("records"):
        cells = {title: f"{part[figure]:+.2%}" for figure, title in _CHANGED.items()}
        if part["part"] in days:
            cells["volatility"] = cells["volatility"].removeprefix("+")
        rows.append({"part": days.get(part["part"], part["part"]), **cells})
    return TextTable(f"Why the risk of {name} {over} has changed since {days['before']}", rows)


def _largest(parts: pd.DataFrame, by: str) -> pd.DataFrame:
    """The holdings that matter most, and the sum of the others."""
    parts = parts.sort_values(by, key=abs, ascending=False)
    if len(parts) <= _MOST_HOLDINGS + 1:
        return parts
    others = parts[_MOST_HOLDINGS:]
    return pd.concat([parts[:_MOST_HOLDINGS], others.sum().to_frame(f"{len(others)} others").T])


def _replay(name: str, rows: pd.DataFrame) -> str:
    whole, parts = rows.iloc[0].to_dict(), rows[1:].set_index("ticker")
    largest = parts["return"].sort_values(key=abs, ascending=False)[:3]
    leaders = ", ".join(f"{ticker} {part:+.2%}" for ticker, part in largest.items())
    text = (
        f"Replayed from the close of {day(whole['origin_date'])} to that of "
        f"{day(whole['target_date'])}, {name} returns {_both(whole, 'return', '+')}"
        f"{leaders and f', led by {leaders}'}."
    )
    days = parts["stood_in"][parts["stood_in"] > 0]
    if unlisted := [f"{ticker} ({counted(int(count), 'day')})" for ticker, count in days.items()]:
        text += f" Lacking closes, {sampled(unlisted)} moved by beta times the market's mean."
    return text


def _share(row: Mapping[Any, Any], name: str) -> str:
    return shown(row[name], "+.2%").removeprefix("+" if name in ("volatility", "weight") else "")


def _money(row: Mapping[Any, Any], name: str) -> str:
    text = money(row["capital"] * row[name], _currency(row))
    return text.removeprefix("+") if name in ("volatility", "weight", "gross") else text


def _currency(row: Mapping[Any, Any]) -> str | None:
    return None if pd.isna(row["currency"]) else str(row["currency"])


def _both(row: Mapping[Any, Any], name: str, sign: str) -> str:
    return f"{row[name]:{sign}.1%}" + (f" ({_money(row, name)})" if row["capital"] > 0 else "")
