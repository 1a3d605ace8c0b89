"""A run in about one screen a market, for the terminal, a notebook and Prefect."""

from collections.abc import Iterator
from enum import IntEnum

import pandas as pd

from drnflow.catalogue import EQUAL
from drnflow.reports import findings, holdings, moments, notes, outlook, portfolios, scores, verdict
from drnflow.reports.blocks import KeyFigures, Text, TextTable, marked, style_of, with_remedy
from drnflow.reports.contents import main_horizons, market_summary, portfolio_summary, waits
from drnflow.reports.portfolio_view import PortfolioView
from drnflow.reports.results import Results
from drnflow.reports.view import View
from drnflow.reports.wording import day, market_title, sampled

_MOST_SPELLED_OUT = 3  # portfolios
_MOST_ROWS = 10  # of a table that would otherwise crowd out the rest


class Need(IntEnum):
    """Where the screen is full, the last of these goes first."""

    ESSENTIAL = 0
    ATTENTION = 1
    USEFUL = 2
    DETAIL = 3


Ranked = tuple[Need, Text]


def attention(run: Results) -> list[str]:
    """What an operator should act on: losses, late prices, and likely mistakes in the inputs."""
    losses_and_waits = [str(block) for _, block in opening(run) if style_of(block) != "caveat"]
    alerts = [alert for view in run.views for alert in outlook.alerts(view)]
    is_old = findings.is_old_news(run.quality, run.manifest)
    return [*losses_and_waits, *alerts, *_input_warnings(run.quality[~is_old])]


def caveats(run: Results) -> list[str]:
    """What the figures are of, what may flatter them, and warnings of earlier days."""
    is_old = findings.is_old_news(run.quality, run.manifest)
    qualifiers = [with_remedy(note) for note in notes.qualifiers(run.manifest)]
    return [*qualifiers, *_doubts(run), *_input_warnings(run.quality[is_old])]


def opening(run: Results, as_of: pd.Timestamp | None = None) -> list[Ranked]:
    """What has to be known first: the day's losses, what is late, and what it is all of."""
    first = [*_losses(run, as_of), *waits(run)]
    is_newest = all(view.newest(as_of) == view.newest() for view in run.views)
    doubts = [
        doubt for each in run.own_portfolios if is_newest for doubt in portfolios.doubts(each)
    ]
    return [
        *((Need.ESSENTIAL, alert) for alert in first),
        *((Need.ATTENTION, doubt) for doubt in doubts),
        *((Need.ESSENTIAL, with_remedy(note)) for note in notes.qualifiers(run.manifest)),
    ]


def market(run: Results, view: View, as_of: pd.Timestamp | None = None) -> list[Ranked]:
    """One target and its portfolios. With `as_of`, the forecast is the newest by that day."""
    title, origin = market_title(view.target), view.newest(as_of)
    if origin is None:
        when = f" from {day(as_of)} or before" if as_of else " yet"
        return [(Need.ESSENTIAL, f"For {title}, the folder holds no forecasts{when}.")]
    name = "" if title == view.target else f" ({view.target})"  # which options take
    heading = marked(f"{title}{name}: {view.manifest.quantity}", "heading")
    ranked = [(Need.ESSENTIAL, heading), *_forecast(view, origin, as_of)]
    own = [portfolio for portfolio in run.own_portfolios if portfolio.target == view.target]
    equal = [view.portfolios[EQUAL]] if EQUAL in view.portfolios else []
    for position, portfolio in enumerate([*own, *equal]):
        ranked += _portfolio(portfolio, position, as_of)
    return [(need, block) for need, block in ranked if block]


def closing(run: Results) -> list[Ranked]:
    """What needs attention in the inputs, and what may flatter the scores."""
    return [
        *((Need.ATTENTION, warning) for warning in _input_warnings(run.quality)),
        *((Need.USEFUL, doubt) for doubt in _doubts(run)),
    ]


def _losses(run: Results, as_of: pd.Timestamp | None) -> list[str]:
    """Provisional losses come first, since a wrong price may have caused them."""
    equal = [view.portfolios[EQUAL] for view in run.views if EQUAL in view.portfolios]
    losses = [
        (portfolio, loss)
        for portfolio in [*run.own_portfolios, *equal]
        if (loss := portfolios.fresh_loss(portfolio, as_of))
    ]
    losses.sort(key=lambda pair: not pair[1]["provisional"])
    most = _MOST_SPELLED_OUT * len(run.views)
    alerts = [portfolios.loss_alert(portfolio, loss) for portfolio, loss in losses[:most]]
    if others := [portfolios.title(portfolio) for portfolio, _ in losses[most:]]:
        alerts.append(marked(f"Breaches or provisional losses also in {sampled(others)}.", "alert"))
    return alerts


def _forecast(view: View, origin: pd.Timestamp, as_of: pd.Timestamp | None) -> Iterator[Ranked]:
    horizon, horizons = int(view.made_on(origin).index[0]), main_horizons(view.horizons)
    alerts = [*outlook.alerts(view, as_of), *verdict.failed_bands(view, horizon)]
    yield Need.ESSENTIAL, market_summary(view, horizon, as_of)
    yield from ((Need.ESSENTIAL, alert) for alert in alerts)
    listed = view.horizons if view.is_daily and len(view.horizons) <= _MOST_ROWS else horizons
    yield Need.USEFUL, outlook.by_horizon(view, origin, listed).without("dispersion band")
    leading = view.leading_row(horizon)
    if leading and not view.is_daily:
        yield Need.USEFUL, scores.ranking(view, horizon, leading["kind"])
    yield Need.DETAIL, moments.newest_by_horizon(view, origin, horizons)
    if len(view.headline_rows(horizon)) > 1:
        yield Need.DETAIL, scores.records(view, horizon)
    yield from ((Need.USEFUL, feature) for feature in notes.features(view, horizon))


def _portfolio(
    portfolio: PortfolioView, position: int, as_of: pd.Timestamp | None
) -> Iterator[Ranked]:
    horizons = main_horizons(portfolio.horizons)
    row = portfolio.latest(horizons[0], as_of)
    if row is None:
        return
    title, is_among_first = portfolios.title(portfolio), position < _MOST_SPELLED_OUT
    statement, figures = portfolio_summary(portfolio, row, as_of)
    summary = KeyFigures(f"{title}. {statement}", figures)
    yield Need.ATTENTION if is_among_first else Need.USEFUL, summary
    by_horizon = portfolios.risk_by_horizon(portfolio, horizons, as_of).without("historical 1%")
    yield (
        Need.DETAIL if position else Need.ATTENTION,
        TextTable(f"{title} by horizon", by_horizon.rows),
    )
    if portfolio.is_own and (furthest := portfolio.latest(horizons[-1], as_of)):
        yield Need.USEFUL, holdings.results_due(portfolio, furthest)
        for share in portfolios.uncovered_shares(portfolio, horizons[0]):
            yield Need.DETAIL, share


def _input_warnings(quality: pd.DataFrame) -> list[str]:
    changes = with_remedy(findings.largest_changes(quality))
    return [warning for warning in (*findings.warnings(quality), changes) if warning]


def _doubts(run: Results) -> list[str]:
    return list(
        dict.fromkeys(with_remedy(doubt) for view in run.views for doubt in notes.doubts(view))
    )
