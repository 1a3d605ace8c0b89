"""What one of the user's portfolios holds, what drives its risk, and what has changed."""

from collections.abc import Iterator
from contextlib import suppress

import numpy as np
import pandas as pd

from drnflow.errors import InputError
from drnflow.reports.listing import Listing, marked
from drnflow.reports.portfolios import in_money
from drnflow.reports.view import Row, View, as_dicts
from drnflow.reports.wording import day, joined, percent, period, sampled, shown

_MOST_UNFOLDED = 15
_MOST_NAMED = 3
_MARKET_MOVE, _STOCK_MOVE = 0.1, 0.2
# Every evening pays for the draws of all the stocks, so a large market has fewer.
_FEWEST_DRAWS, _MOST_DRAWS, _DRAWN_RETURNS = 500, 2000, 300_000


def statement(view: View, row: Row) -> str:
    name, when = row["portfolio"], period(row["horizon"], row["target_date"])
    five, one = (in_money(view, row, level) for level in ("q05", "q01"))
    text = f"{name} has one chance in twenty of returning less than {five}"
    return marked(f"Over {when}, {text}, and one in a hundred of less than {one}.", "lead")


def contributions(view: View, row: Row) -> Iterator[Listing]:
    """Each holding's part of the risk, and under the largest ones their sum and the others."""
    parts, coming = _largest_first(view, row), view.next_results(row["origin_date"])
    # Exchange rates add to the risk, but their weights are those of the stocks again.
    whole, rows = parts.sum().to_dict() | {"weight": view.answers(row).weights.sum()}, []
    for name, part in zip([*parts.index, "all"], [*as_dicts(parts), whole], strict=True):
        results = coming(name) if part is not whole else None
        rows.append(
            {
                "holding": marked(name, "headline" if part is whole else ""),
                "weight": f"{part['weight']:.1%}",
                "share of risk": shown(
                    part["shortfall_05"] / (whole["shortfall_05"] or np.nan), ".0%"
                ),
                "5% shortfall": f"{part['shortfall_05']:+.2%}",
                "in money": shown(part["shortfall_05"] * row["capital"], "+,.0f"),
                "1% shortfall": f"{part['shortfall_01']:+.2%}",
                "volatility": f"{part['volatility']:.2%}",
                "value": shown(part["weight"] * row["capital"], ",.0f"),
                "next results": marked(
                    day(results), "unusual" if results and results <= row["target_date"] else ""
                ),
            }
        )
    when = period(row["horizon"], row["target_date"])
    markets = joined(view.answers(row).joints[row["horizon"]].target.split(","))
    caption = (
        f"Holdings of {row['portfolio']} in {markets}, and their parts of its risk over {when}"
    )
    yield Listing(caption, [*rows[:-1][:_MOST_UNFOLDED], rows[-1]])
    yield Listing(f"The other holdings of {row['portfolio']}", rows[_MOST_UNFOLDED:-1], folded=True)


def drivers(view: View, row: Row) -> str:
    """In one sentence, for where the table has no room."""
    parts = _largest_first(view, row)["shortfall_05"]
    if not parts.sum() < 0:
        return ""
    shares = [f"{name} {part / parts.sum():.0%}" for name, part in parts[:_MOST_NAMED].items()]
    return f"Largest shares of {row['portfolio']}'s 5% shortfall: {', '.join(shares)}."


def results_due(view: View, row: Row) -> str:
    coming, held = view.next_results(row["origin_date"]), view.answers(row).weights.index
    due = sorted((date, name) for name in held if (date := coming(name)))
    named = [f"{name} on {day(date)}" for date, name in due if date <= row["target_date"]]
    when = day(row["target_date"])
    return f"Results due in {row['portfolio']} by {when}: {sampled(named)}." if named else ""


def changes(view: View, row: Row) -> str:
    """Since the forecast before: the risk, then the weights and the stocks' own forecasts."""
    name, horizon, origin = row["portfolio"], row["horizon"], row["origin_date"]
    before = view.latest(name, horizon, origin - pd.Timedelta(days=1))
    if before is None:
        return "It is the first forecast of this portfolio."
    text = (
        f"Since the forecast from {day(before['origin_date'])}, its 5% value at risk went from "
        f"{before['q05']:+.2%} to {row['q05']:+.2%}."
    )
    # The nearest horizon that both have serves for all, since a joint forecast takes time to build.
    at = next(k for k in view.horizons if before["origin_date"] in view.portfolio(name, k).index)
    now, then = (view.answers(each | {"horizon": at}) for each in (row, before))
    stocks = (each.joints[at].quantiles for each in (now, then))
    new, old = (each["q95"].sub(each["q05"]).reindex(now.weights.index) for each in stocks)
    moves: dict[str, pd.Series] = {
        "Weights changed most for": now.weights.sub(then.weights, fill_value=0),
        "Its stocks' own bands changed most for": new / old - 1,
    }
    for words, moved in moves.items():
        largest = moved[moved.abs() >= 0.001].sort_values(key=abs, ascending=False)[:_MOST_NAMED]
        if named := [f"{ticker} ({percent(move, '+')})" for ticker, move in largest.items()]:
            text += f" {words} {sampled(named)}."
    return text


def stresses(view: View, row: Row) -> Listing:
    """The market moves each way, and then the holding with most risk moves against the holder."""
    held, rows = view.answers(row), []
    joint = held.joints[row["horizon"]].with_stocks(held.position.stand_ins)
    draws = int(np.clip(_DRAWN_RETURNS // len(joint.tickers), _FEWEST_DRAWS, _MOST_DRAWS))
    cases: list[tuple[str | None, float]] = [(None, -_MARKET_MOVE), (None, _MARKET_MOVE)]
    for name, weight in _largest_first(view, row)["weight"][:1].items():
        cases.append((str(name), -_STOCK_MOVE * np.sign(weight)))
    for name, move in cases if len(held.weights) else ():
        moves, market = ({name: move}, None) if name else (None, move)
        rows.append({"given": f"{name or 'market'} {move:+.0%}", "expected": "out of reach"})
        with suppress(InputError):  # as is the mean of funds and their inverses
            risk = joint.given(moves, market=market, draws=draws).portfolio(held.portfolio)
            rows[-1] |= {
                "expected": f"{risk.mean:+.1%}",
                "5% value at risk": f"{risk.quantile(0.05):+.1%}",
                "expected, in money": shown(round(risk.mean, 3) * row["capital"], "+,.0f"),
            }
    when = period(row["horizon"], row["target_date"])
    return Listing(f"Stresses of {row['portfolio']} over {when}, from {draws:,} draws", rows)


def _largest_first(view: View, row: Row) -> pd.DataFrame:
    return view.answers(row).risks[row["horizon"]].contributions.sort_values("shortfall_05")
