"""A run in about one screen a market, for the terminal and a notebook."""

from __future__ import annotations

from collections.abc import Iterator
from enum import IntEnum
from typing import TYPE_CHECKING

import pandas as pd

from drnflow.reports import findings, notes, outlook, portfolios, score_listings
from drnflow.reports.contents import UNSCORED
from drnflow.reports.listing import Listing, marked
from drnflow.reports.verdict import verdict
from drnflow.reports.view import View, main_horizons
from drnflow.reports.wording import day

if TYPE_CHECKING:
    from drnflow.reports.run import Run

_MOST_ROWS = 10  # of a table that would otherwise crowd out the rest


class Need(IntEnum):
    """Where the screen is full, the last of these goes first."""

    ESSENTIAL = 0
    ATTENTION = 1
    USEFUL = 2
    DETAIL = 3


Ranked = tuple[Need, str | Listing]


def market(view: View, as_of: pd.Timestamp | None = None) -> list[Ranked]:
    origin = view.newest(as_of)
    if origin is None:
        when = f" from {day(as_of)} or before" if as_of else " yet"
        return [(Need.ESSENTIAL, f"For {view.target}, the folder holds no forecasts{when}.")]
    horizon = int(view.made_on(origin).index[0])
    today, past = list(_forecast(view, horizon, origin, as_of)), list(_record(view, origin))
    heading = marked(f"{view.target}: {view.manifest.quantity}", "heading")
    return [(Need.ESSENTIAL, heading), *(today + past if view.daily else past + today)]


def closing(run: Run) -> list[Ranked]:
    """What needs attention in the inputs, and what may flatter the scores."""
    urgent = [*findings.warnings(run.quality), findings.largest_changes(run.quality)]
    doubts = dict.fromkeys(doubt for view in run.views for doubt in notes.doubts(view))
    return [(Need.ATTENTION, note) for note in urgent if note] + [
        (Need.USEFUL, doubt) for doubt in doubts
    ]


def _forecast(
    view: View, horizon: int, origin: pd.Timestamp, as_of: pd.Timestamp | None
) -> Iterator[Ranked]:
    now, horizons = outlook.outlook(view, horizon, origin), main_horizons(view.horizons)
    assert now is not None
    yield Need.ESSENTIAL, now.statement
    yield Need.ATTENTION if now.unusual else Need.DETAIL, now.rank
    yield Need.DETAIL, now.change
    yield from ((Need.ESSENTIAL, alert) for alert in outlook.alerts(view, origin, as_of))
    listed = view.horizons if view.daily and len(view.horizons) <= _MOST_ROWS else horizons
    yield Need.USEFUL, outlook.newest_listing(view, origin, listed)
    if view.stock_model:
        many = len(view.portfolio_names) * len(horizons) > _MOST_ROWS
        risk = portfolios.risk_now(view, [horizon] if many else horizons, origin)
        if len(risk.rows) > _MOST_ROWS:
            risk = Listing(
                f"{risk.caption}: {_MOST_ROWS} of {len(risk.rows)}", risk.rows[:_MOST_ROWS]
            )
        yield Need.ATTENTION, risk
        for share in portfolios.uncovered_shares(view, horizon):
            yield Need.USEFUL, share


def _record(view: View, origin: pd.Timestamp) -> Iterator[Ranked]:
    horizon = view.horizons[0]
    if not (kinds := view.kinds(horizon)):
        yield Need.ESSENTIAL, UNSCORED
        return
    longest = view.longest(horizon)
    main = longest["kind"] if longest else kinds[0]
    for kind in kinds:
        yield Need.ESSENTIAL if kind == main else Need.USEFUL, verdict(view, horizon, kind)[0]
    if not view.daily:
        yield Need.USEFUL, score_listings.rankings(view, horizon, main)[0]
        if view.horizons[1:]:
            yield Need.DETAIL, score_listings.by_horizon(view, main, main_horizons(view.horizons))
    for name in view.portfolio_names:
        yield Need.USEFUL, portfolios.risk_verdict(view, name, main)
        yield Need.DETAIL, portfolios.latest_breach(view, horizon, name, origin)
