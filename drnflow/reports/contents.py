"""All that a run has to say, in order. The page shows it, and `drnflow report` prints it."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import pandas as pd

from drnflow.catalogue import EQUAL
from drnflow.evaluation.risk import BASEL_DAYS
from drnflow.reports import findings, holdings, moments, notes, outlook, portfolios, scores, verdict
from drnflow.reports.blocks import KeyFigures, Text, TextTable, marked
from drnflow.reports.charts import accuracy, forecasts
from drnflow.reports.charts import moments as moment_charts
from drnflow.reports.charts.chart import PAPER_NETWORK, Chart
from drnflow.reports.portfolio_view import PortfolioView
from drnflow.reports.results import Results
from drnflow.reports.tables import Row
from drnflow.reports.view import MOMENTS, View
from drnflow.reports.wording import GLOSSARY, market_title, with_market_titles

_MOST_HORIZONS = 4
_FEWEST_DAYS = 20  # a chart of fewer shows mostly chance
_FEWEST_POINTS = 3
_MOST_DAILY_POINTS = 250  # a longer record's moments are drawn by month


class ChartRow(NamedTuple):
    """Charts side by side, with one caption and one legend."""

    caption: str
    charts: list[Chart]


Block = Text | Chart | ChartRow


class Section(NamedTuple):
    name: str  # in a link
    title: str
    blocks: list[Block]


class Sheet(NamedTuple):
    """One market or portfolio at one horizon. The first two are its first screen."""

    summary: KeyFigures
    picture: Chart
    notes: list[str]
    sections: list[Section]
    terms: dict[str, str]


class Place(NamedTuple):
    """A market, or one of the user's portfolios."""

    address: str
    title: str
    needs_attention: bool
    sheets: dict[int, Sheet]  # by horizon


def main_horizons(horizons: Sequence[int]) -> list[int]:
    """All of a few; of many, the nearest, a week or else the middle one, and the furthest.

    >>> main_horizons(range(1, 11))
    [1, 5, 10]
    """
    if len(horizons) <= _MOST_HORIZONS:
        return list(horizons)
    middle = 5 if 5 in horizons[1:-1] else horizons[len(horizons) // 2]
    return [horizons[0], middle, horizons[-1]]


def waits(run: Results) -> list[str]:
    """The forecasts that are due and not issued. They say that all the figures are old."""
    return [marked(with_market_titles(str(wait)), "alert") for wait in run.manifest.waits]


def places(run: Results) -> list[Place]:
    """The user's portfolios, and then the markets that have forecasts."""
    books = [_portfolio_place(run, portfolio) for portfolio in run.own_portfolios]
    views = [view for view in run.views if view.horizons]
    horizons = {horizon for view in views for horizon in main_horizons(view.horizons)}
    overviews = {each: scores.overview(views, each) for each in horizons if len(views) > 1}
    return [*books, *(_market_place(run, view, overviews) for view in views)]


def appendices(run: Results) -> list[Section]:
    """What is the same at any place and horizon, and so is always there to be searched."""
    stocks = [
        outlook.every_stock(view, main_horizons(view.horizons), origin)
        for view in run.views
        if view.stock_model and (origin := view.newest())
    ]
    data = [findings.sources(run.manifest), *findings.finding_tables(run.manifest, run.quality)]
    return _filled(_section("every-stock", "Every stock", *stocks), _section("data", "Data", *data))


# A market


def market_summary(view: View, horizon: int, as_of: pd.Timestamp | None = None) -> KeyFigures:
    figures = [*outlook.key_figures(view, horizon, as_of), *verdict.verdict(view, horizon)]
    return KeyFigures(outlook.statement(view, horizon, as_of), figures)


def _market_place(run: Results, view: View, overviews: dict[int, TextTable]) -> Place:
    equal = view.portfolios.get(EQUAL)
    alerts = outlook.alerts(view)
    if equal and (loss := portfolios.fresh_loss(equal)):
        alerts.append(portfolios.loss_alert(equal, loss))
    warnings = [marked(warning, "doubt") for warning in findings.warnings(run.quality)]
    caveats = [*warnings, *notes.qualifiers(run.manifest), *notes.doubts(view)]
    terms = _terms(view, "market", *(["stocks", "risk"] if equal else []))
    sheets = {}
    for horizon in main_horizons(view.horizons):
        sheets[horizon] = Sheet(
            summary=market_summary(view, horizon),
            picture=forecasts.newest_density(view, horizon),
            notes=[*alerts, *verdict.failed_bands(view, horizon), *caveats],
            sections=_market_sections(view, horizon, overviews.get(horizon)),
            terms=terms,
        )
    return Place(view.target, market_title(view.target), bool(alerts), sheets)


def _market_sections(view: View, horizon: int, overview: TextTable | None) -> list[Section]:
    origin = view.forecasts(horizon).index[-1]
    by_horizon = outlook.by_horizon(view, origin, view.horizons)
    at_risk = outlook.most_at_risk(view, horizon, origin) if view.stock_model else None
    return _filled(
        _section("forecast", "Forecast", forecasts.fan(view, horizon=horizon), by_horizon, at_risk),
        _section("moments", "Moments", *_moment_report(view, horizon, origin)),
        _section("calibration", "Calibration", *_calibration(view, horizon)),
        _section("models", "Models", *_models(view, horizon), *notes.features(view, horizon)),
        _section("equal", "Equal-weight portfolio", *_equal_weight(view, horizon)),
        _section("markets", "All markets", overview),
    )


def _moment_report(view: View, horizon: int, origin: pd.Timestamp) -> Iterator[Block]:
    yield moments.report(view, horizon)
    scored_days = len(view.scores(horizon))
    if scored_days >= _FEWEST_POINTS and not view.is_one_series:  # one return a day has no spread
        by = "month" if scored_days > _MOST_DAILY_POINTS else "day"
        charts = [moment_charts.moments(view, moment=it, by=by, horizon=horizon) for it in MOMENTS]
        yield ChartRow(f"By {by}", charts)
    leading = view.leading_row(horizon)
    if leading and leading["n_days"] >= _FEWEST_DAYS and len(view.horizons) > 1:
        kind = leading["kind"]
        charts = [moment_charts.moments(view, moment=it, by="horizon", kind=kind) for it in MOMENTS]
        yield ChartRow("By horizon, pooled", charts)
    yield moments.newest_by_horizon(view, origin, view.horizons)


def _calibration(view: View, horizon: int) -> Iterator[Block | None]:
    leading = view.leading_row(horizon)
    if leading and leading["n_days"] >= _FEWEST_DAYS:
        models = _charted_models(view, leading)
        yield accuracy.calibration(view, models=models, horizon=horizon, kind=leading["kind"])
        yield scores.monthly_coverage(view, horizon)
    yield scores.records(view, horizon)
    yield scores.recent_days(view, horizon)
    yield scores.worst_days(view, horizon)


def _models(view: View, horizon: int) -> Iterator[Block]:
    leading = view.leading_row(horizon)
    if leading is None:
        return
    kind = leading["kind"]
    yield scores.ranking(view, horizon, kind)
    skill = verdict.leading_skill(leading)
    if skill and leading["n_days"] >= _FEWEST_DAYS:
        if len(view.horizons) >= _FEWEST_POINTS:
            models = _charted_models(view, leading)
            yield accuracy.error_by_horizon(view, error="cramer", models=models, kind=kind)
        if skill.standing != verdict.Standing.LEVEL:  # a tie, magnified, would look like a trend
            score, models = verdict.leading_score(leading), [view.headline]
            yield accuracy.cumulative_skill(
                view, models=models, horizon=horizon, kind=kind, score=score
            )
    weights = view.fit_details(PAPER_NETWORK, horizon, "weights")
    if len(weights) >= _FEWEST_POINTS:
        yield forecasts.weights(view, horizon=horizon)
    for other in view.headline_rows(horizon):
        if other != kind:
            yield scores.ranking(view, horizon, other, folded=True)
    if len(view.horizons) > 1:
        yield scores.by_horizon(view, kind, view.horizons)


def _charted_models(view: View, leading: Row) -> list[str]:
    """The headline model, the paper's network and the strongest baseline."""
    skill = verdict.leading_skill(leading)
    names = dict.fromkeys([view.headline, PAPER_NETWORK, skill.baseline if skill else ""])
    return [name for name in names if name in view.tables.models]


def _equal_weight(view: View, horizon: int) -> Iterator[Block]:
    equal = view.portfolios.get(EQUAL)
    row = equal.latest(horizon) if equal else None
    if equal is None or row is None:
        return
    yield portfolio_summary(equal, row)
    if len(equal.scored(horizon)) >= _FEWEST_DAYS:
        yield _whole_record(view, equal, horizon)
    yield portfolios.risk_by_horizon(equal, main_horizons(equal.horizons))._replace(folded=True)
    yield portfolios.risk_backtest(equal, horizon)._replace(folded=True)
    yield from portfolios.uncovered_shares(equal, horizon)


# A portfolio


def portfolio_summary(
    portfolio: PortfolioView, row: Row, as_of: pd.Timestamp | None = None
) -> KeyFigures:
    figures = [
        portfolios.value_at_risk(portfolio, row),
        portfolios.risk_verdict(portfolio, row["horizon"]),
        portfolios.traffic_light(portfolio, as_of),
        portfolios.latest_breach(portfolio, row["horizon"], as_of),
        holdings.largest_contributor(portfolio, row) if portfolio.is_own else None,
    ]
    return KeyFigures(portfolios.statement(portfolio, row), [each for each in figures if each])


def _portfolio_place(run: Results, portfolio: PortfolioView) -> Place:
    view = run.view(portfolio.target)
    loss, doubts = portfolios.fresh_loss(portfolio), portfolios.doubts(portfolio)
    caveats = [*doubts, *outlook.alerts(view), *notes.qualifiers(run.manifest)]
    horizons = main_horizons(portfolio.horizons)
    by_horizon = portfolios.risk_by_horizon(portfolio, horizons)
    sheets = {}
    for horizon in horizons:
        row = portfolio.latest(horizon)
        assert row is not None
        is_key_figure = loss and loss["horizon"] == horizon and loss["breached_01"]
        alerts = [portfolios.loss_alert(portfolio, loss)] if loss and not is_key_figure else []
        sheets[horizon] = Sheet(
            summary=portfolio_summary(portfolio, row),
            picture=_last_year(view, portfolio, horizon),
            notes=[*alerts, *caveats],
            sections=_portfolio_sections(view, portfolio, row, by_horizon),
            terms=_terms(view, "risk", "portfolio"),
        )
    return Place(f"portfolio/{portfolio.name}", portfolio.name, bool(loss or doubts), sheets)


def _portfolio_sections(
    view: View, portfolio: PortfolioView, row: Row, by_horizon: TextTable
) -> list[Section]:
    horizon = row["horizon"]
    is_long = len(portfolio.scored(horizon)) > BASEL_DAYS
    record = [
        portfolios.risk_backtest(portfolio, horizon),
        _whole_record(view, portfolio, horizon) if is_long else None,
        *portfolios.uncovered_shares(portfolio, horizon),
    ]
    of_holdings: list[Block] = [
        *holdings.contribution_tables(portfolio, row),
        *holdings.changes(portfolio, row),
        holdings.results_due(portfolio, row),
    ]
    return _filled(
        _section("risk", "Risk", by_horizon),
        _section("holdings", "Holdings", *of_holdings),
        _section("stresses", "Stresses", holdings.under_stress(portfolio, row)),
        _section("record", "Record", *record),
    )


def _last_year(view: View, portfolio: PortfolioView, horizon: int) -> Chart:
    start = portfolio.days(horizon)["target_date"].tail(BASEL_DAYS + horizon).iloc[0]
    chart = forecasts.value_at_risk(view, portfolio=portfolio.name, horizon=horizon, start=start)
    return chart.without("5% value at risk", "historical 1%")


def _whole_record(view: View, portfolio: PortfolioView, horizon: int) -> Chart:
    chart = forecasts.value_at_risk(view, portfolio=portfolio.name, horizon=horizon)
    return chart.without("5% value at risk")


def _terms(view: View, *groups: str) -> dict[str, str]:
    groups += ("daily",) if view.is_daily else ()
    return {term: meaning for group in groups for term, meaning in GLOSSARY["terms"][group].items()}


def _section(name: str, title: str, *blocks: Block | None) -> Section:
    return Section(name, title, [block for block in blocks if block])


def _filled(*sections: Section) -> list[Section]:
    return [section for section in sections if section.blocks]
