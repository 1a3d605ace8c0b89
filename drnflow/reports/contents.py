"""All that a run has to say, in order. The page shows it, and `drnflow report` prints it."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, NamedTuple

import pandas as pd

from drnflow.reports import findings, notes, outlook, portfolios, score_listings, stocks
from drnflow.reports.charts import figures
from drnflow.reports.charts.chart import Chart
from drnflow.reports.listing import Listing, marked
from drnflow.reports.verdict import verdict
from drnflow.reports.view import View, main_horizons
from drnflow.reports.wording import ahead, counted

if TYPE_CHECKING:
    from drnflow.reports.run import Run

Block = str | Listing | Chart
UNSCORED = marked("No outcome is known yet, so nothing is scored.", "lead")


class Section(NamedTuple):
    name: str  # in a link
    title: str
    blocks: list[Block]
    printed: bool = True  # on paper


def opening(run: Run, as_of: pd.Timestamp | None = None) -> list[str]:
    """What has to be known first: the day's losses, what is late, and what it is all of."""
    alerts = [
        sentence
        for provisional in (True, False)
        for view in run.views
        if (origin := view.newest(as_of))
        for sentence in portfolios.news(view, origin, provisional)
    ]
    alerts += map(str, run.manifest.waits)
    return styled(alerts, "alert") + styled(notes.qualifiers(run.manifest), "caveat")


def sections(view: View) -> dict[int, list[Section]]:
    """One target's, at each main horizon. A daily folder begins with its newest forecast."""
    horizons, origin = main_horizons(view.horizons), view.newest()
    if origin is None:
        return {}
    forecast = outlook.newest_listing(view, origin, view.horizons)
    risk = portfolios.risk_now(view, horizons, origin) if view.stock_model else None
    doubts = styled([*notes.doubts(view), *findings.warnings(view.run.quality)], "caveat")
    every_horizon = [score_listings.by_horizon(view, kind, view.horizons) for kind in view.kinds()]
    charts = list(figures.across_horizons(view))

    def at(horizon: int) -> list[Section]:
        now, kinds = outlook.outlook(view, horizon), view.kinds(horizon)
        assert now is not None
        words = [now.statement, now.rank, now.change, *outlook.alerts(view, now.origin)]
        today = [
            _section("newest", "Newest forecast", *words, forecast, figures.fan(view, horizon))
        ]
        past = [_section("verdict", "Verdict", *_verdicts(view, horizon), *doubts)]
        if view.stock_model:
            today += [
                _section("portfolios", "Portfolios", risk),
                _section("stocks", "Stocks", stocks.most_at_risk(view, horizon, now.origin)),
            ]
            past.append(_section("held", "Has the risk held?", *_held(view, horizon, origin)))
        past.append(_section("recent", "Recent record", score_listings.recent_days(view, horizon)))
        models = (each for kind in kinds for each in score_listings.rankings(view, horizon, kind))
        worst = _section("worst", "Worst days", score_listings.worst_days(view, horizon))
        more = _section("charts", "More charts", *figures.closer_look(view, horizon), *charts)
        details = [
            _section("models", "Every model", *models),
            _section("horizons", "Every horizon", *(every_horizon if horizons[1:] else ())),
            *(each._replace(printed=False) for each in (worst, more)),
        ]
        ordered = [*today, *past, *details] if view.daily else [*past, *today, *details]
        return [each for each in ordered if each.blocks]

    return {horizon: at(horizon) for horizon in horizons}


def overview(run: Run, horizon: int) -> list[Block]:
    later = [
        f"The skill of {view.target} uses a market that closes later, so it could not have been "
        "traded at the close. Its verdict says how to measure it without."
        for view in run.views
        if notes.later_markets(view)
    ]
    return [score_listings.overview(run.views, horizon), *styled(later, "note")]


def appendices(run: Run) -> list[Section]:
    """What is the same at any market and horizon, and so is always there to be searched."""
    listings = (
        stocks.every_stock(view, main_horizons(view.horizons), origin)
        for view in run.views
        if view.stock_model and (origin := view.newest())
    )
    every_stock = _section("every-stock", "Every stock", *listings)._replace(printed=False)
    quality = _section("quality", "Data quality", *_quality(run))
    return [each for each in (every_stock, quality) if each.blocks]


def styled(sentences: Iterable[str], style: str) -> list[str]:
    return [marked(sentence, style) for sentence in sentences if sentence]


def has_content(block: Block | None) -> bool:
    return bool(block.rows if isinstance(block, Listing) else block)


def _section(name: str, title: str, *blocks: Block | None) -> Section:
    return Section(name, title, [block for block in blocks if block and has_content(block)])


def _verdicts(view: View, horizon: int) -> Iterator[Block]:
    if not view.kinds(horizon):
        yield UNSCORED
    for kind in view.kinds(horizon):
        yield from verdict(view, horizon, kind)
        yield from figures.through_time(view, horizon, kind)


def _held(view: View, horizon: int, origin: pd.Timestamp) -> Iterator[Block]:
    if kinds := view.kinds(horizon):
        for name in view.portfolio_names:
            yield marked(portfolios.latest_breach(view, horizon, name, origin), "lead")
            yield from styled(
                (portfolios.risk_verdict(view, name, each) for each in kinds), "point"
            )
    yield from (portfolios.risk_backtest(view, horizon, kind) for kind in kinds)
    yield from styled(portfolios.uncovered_shares(view, horizon), "caveat")
    yield from figures.value_at_risk(view, horizon)


def _quality(run: Run) -> Iterator[Block]:
    views = {view.target: view for view in run.views if view.horizons}
    for name in sorted(run.manifest.markets, key=lambda name: name not in run.targets):
        found = run.quality[run.quality["market"] == name]
        yield marked(name, "heading")
        yield findings.checked(run.manifest, name, len(found))
        if (view := views.get(name)) and len(days := view.scores(horizon := view.horizons[0])):
            partial = view.issued["partial"][view.issued["horizon"] == horizon].sum()
            yield (
                f"Forecasts by {view.headline} {ahead(horizon)} that are partial: {partial:,}; "
                f"with a provisional score: {days['provisional'].sum():,}. Of "
                f"{counted(days['n_stocks'].sum(), 'return')}, {days['n_outside'].sum():,} lay "
                "beyond the pmf's range, and are scored all the same."
            )
        yield from findings.finding_listings(found)
