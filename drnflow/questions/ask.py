"""The questions of `drnflow risk` and `Run.ask`, put to a run folder, and their one table."""

from collections.abc import Callable, Collection, Iterator, Mapping
from typing import Any

import numpy as np
import pandas as pd

from drnflow.catalogue import EQUAL
from drnflow.data.matching import Matcher
from drnflow.errors import InputError, listed, option
from drnflow.questions.changes import risk_changes
from drnflow.questions.choices import Day, as_day, as_number, choose
from drnflow.questions.contributions import contributions, contributions_by
from drnflow.questions.inquiry import Inquiry, read_portfolio
from drnflow.questions.replay import replay
from drnflow.questions.stored import StoredForecasts
from drnflow.questions.stresses import MARKET, stressed
from drnflow.questions.trades import traded_within
from drnflow.risk.joint import JointForecast
from drnflow.risk.listings import Listings, with_options
from drnflow.risk.notices import basis_notices, holding_notices, unit_notices
from drnflow.risk.portfolio import Portfolio, Source
from drnflow.risk.portfolio_risk import PortfolioRisk
from drnflow.setting_types import parse_days
from drnflow.settings import HOLDINGS_COLUMNS, OF_HOLDINGS, Settings
from drnflow.store.schemas import PORTFOLIO_FORECAST

_LABELS = ["question", "portfolio", "ticker", "origin_date", "horizon", "target_date"]
_IN_MONEY = ["mean", "volatility", "q01", "q05", "shortfall_01", "shortfall_05", "return"]
_RECENT = pd.Timedelta(days=31)  # changes by cleaning are named for so long

Rows = Iterator[pd.DataFrame]


def ask(
    stored: StoredForecasts,
    portfolio: Source,
    *,
    against: "Source | None" = None,
    trade: Mapping[str, float | str] | None = None,
    origin: Day | None = None,
    model: str | None = None,
    target: str | None = None,
    **options: Any,
) -> pd.DataFrame:
    """Every figure, in the table that docs/guide/portfolios.md describes. `attrs` has the notes.

    Args:
        against, trade: give other portfolios, which are asked the same questions.
        options: any of `QUESTIONS`, and the settings of `OF_HOLDINGS`.
    """
    asked = {name: options[name] for name in QUESTIONS if _is_given(options.get(name))}
    of_holdings = {name: value for name, value in options.items() if name not in QUESTIONS}
    for name, by_name in (("trade", trade), ("given", asked.get("given"))):
        if not isinstance(by_name, Mapping | None):
            raise InputError(f"Give {name} by name, as in {name}={{'BP.L': -0.05}}.")
    stored, settings = _with_options(stored, of_holdings, is_equal=_is_equal(portfolio, against))
    first_target = choose("target", target, stored.manifest.targets)
    targets = list(dict.fromkeys([first_target, *stored.manifest.targets]))
    day = None if origin is None else as_day(option("origin"), origin)

    subject = read_portfolio(stored, settings, targets, role="portfolio", source=portfolio)
    if subject.unit == "equal" and target is None and against is not None:
        # Unless a target is named, `equal` is that of the other portfolio's markets.
        other = read_portfolio(stored, settings, targets, role="against", source=against)
        subject = Portfolio.equal(other.markets, stored.listings, other.currency)
    first = Inquiry.of(stored, settings, targets, subject, model=model, origin=day)
    inquiries = {"portfolio": first}
    if against is not None:
        inquiries["against"] = first.about(first.read("against", against))
    if trade:
        inquiries["trade"] = _after_trades(first, trade)

    answers = [_answers(inquiry, asked) for inquiry in inquiries.values()]
    table = _in_money(pd.concat(answers, ignore_index=True).assign(model=first.model))
    notes = [note for inquiry in inquiries.values() for note in _notes(inquiry, asked)]
    currency = first.portfolio.currency
    table.attrs = {
        "notes": list(dict.fromkeys(notes)),
        "names": {role: inquiry.portfolio.name for role, inquiry in inquiries.items()},
        "markets": " and ".join(subject.markets) + (f" ({currency})" if currency else ""),
        "benchmark": table["benchmark"].dropna().iloc[0] if "benchmark" in asked else None,
        "given": dict(asked.get("given", {})),
        "by": asked.get("by"),
    }
    return table


def _relative(inquiry: Inquiry, source: Source) -> Rows:
    """The portfolio's return less a benchmark's, in the portfolio's currency."""
    portfolio, benchmark = inquiry.portfolio, _benchmark(inquiry, source)
    benchmark.require_rates(inquiry.stored.listings, inquiry.origin, inquiry.origin)
    for horizon in inquiry.horizons:
        joint = inquiry.joint(horizon, beside=benchmark)
        rows = _risk_rows(joint, portfolio, joint.portfolio(portfolio, benchmark))
        yield rows.assign(question="relative", benchmark=benchmark.name)


def _benchmark(inquiry: Inquiry, source: Source) -> Portfolio:
    return inquiry.read("benchmark", source, inquiry.portfolio.currency or inquiry.portfolio.money)


def _given(inquiry: Inquiry, moves: Mapping[str, float]) -> Rows:
    """Its risk under these moves, whose markets and tickers it need not hold."""
    listings = inquiry.stored.listings.preferring(inquiry.portfolio.markets)
    rates = inquiry.first_joint.rates
    names = [_stressed_name(str(typed), listings, rates) for typed in moves]
    if repeated := [name for name in names if names.count(name) > 1]:
        raise InputError(f"{option('given')} names {repeated[0]} twice. Give it one move.")
    moves = dict(zip(names, moves.values(), strict=True))
    tickers = [name for name in names if name in listings.matcher.tickers]
    markets = [name for name in names if name in listings.market_names]
    markets += [listings[ticker].market.market.name for ticker in tickers]
    if lacking := [market for market in markets if market not in inquiry.targets]:
        raise InputError(
            f"The folder does not forecast {lacking[0]}. Name one of {', '.join(inquiry.targets)}, "
            f"or run it with {option('target', ','.join([*inquiry.targets, lacking[0]]))}."
        )
    titles = {MARKET: " and ".join(inquiry.portfolio.markets)}
    words = [f"{titles.get(name, name)} {move:+.1%}" for name, move in moves.items()]
    for horizon in inquiry.horizons:
        joint = inquiry.joint(horizon, markets)
        rows = _risk_rows(joint, inquiry.portfolio, stressed(joint, inquiry.portfolio, moves))
        yield rows.assign(question="given", given=", ".join(words))


def _stressed_name(typed: str, listings: Listings, rates: Collection[str]) -> str:
    """The market, stock or exchange rate that is meant, as the folder spells it."""
    markets = [MARKET, *listings.market_names]
    if typed in markets or typed in listings.matcher.tickers:
        return typed
    for matcher in (Matcher([*markets, *rates]), listings.matcher):
        if (name := matcher.find(typed)) is not None:
            return name
    alike = listings.matcher.candidates(typed) or listings.matcher.nearest(typed)
    raise InputError(
        f"{option('given')} cannot name {typed!r}. Name a market ({listed(markets)}), a stock such "
        f"as {listed(alike)}, or an exchange rate that the portfolio is exposed to "
        f"({listed(list(rates)) if rates else 'it has none'})."
    )


def _replayed(inquiry: Inquiry, period: str) -> Rows:
    """From the close of the first day to that of the last. One date is that day's move."""
    portfolio = inquiry.portfolio
    first, last = map(pd.Timestamp, parse_days(option("replay"), period))
    universe = inquiry.stored.universes(portfolio.markets, first).of_portfolio(portfolio)
    dates = universe.dates
    start, end = universe.row_of(first), universe.row_of(last)
    if first == last and first in dates:
        start -= 1
    earliest = max(each.priced_dates[0] for each in universe.received)
    if start == end or dates[start] < earliest or last > dates[-1]:
        raise InputError(
            f"{option('replay', period)} must span a trading day from {earliest:%Y-%m-%d} to "
            f"{dates[-1]:%Y-%m-%d}, which the folder's prices cover."
        )
    weights = inquiry.first_joint.value(portfolio).nonzero_weights()
    parts = replay(weights, universe, start, end).sort_values("return")
    net = weights.drop(list(universe.pairs), errors="ignore").sum()
    whole = pd.DataFrame({"weight": [net], "return": parts["return"].sum()})
    rows = pd.concat([whole, parts.reset_index()])
    yield rows.assign(question="replay", origin_date=dates[start], target_date=dates[end])


def _grouped(inquiry: Inquiry, column: str) -> Rows:
    """The contributions, added up by a column of the holdings."""
    for horizon, risk in inquiry.risks.items():
        joint = inquiry.joint(horizon)
        groups = contributions_by(joint, inquiry.portfolio, column, risk)
        yield _dated(groups.reset_index(), joint).assign(question="by")


def _since(inquiry: Inquiry, date: Day) -> Rows:
    """Why its risk has changed since the last forecast on or before that day."""
    stored, portfolio = inquiry.stored, inquiry.portfolio
    day = as_day(option("since"), date)
    first_origin = stored.first_origin(portfolio.markets, inquiry.model)
    if first_origin >= inquiry.origin:
        raise InputError(
            f"{option('since')} needs a forecast from before {inquiry.origin:%F}, and the folder "
            "has none. Run `drnflow backtest` on it to add those of earlier days."
        )
    earliest = max(first_origin, portfolio.rates_begin(stored.listings))
    if not earliest <= day < inquiry.origin:
        raise InputError(
            f"{option('since')} cannot be {day:%F}. Give a day before the forecast's, "
            f"{inquiry.origin:%F}, and no earlier than {option('since', f'{earliest:%F}')}."
        )
    _, earlier, horizons = stored.newest(portfolio.markets, inquiry.model, day)
    portfolio.require_rates(stored.listings, earlier, earlier)
    for horizon in sorted({*inquiry.horizons} & {*horizons}):
        now = inquiry.joint(horizon)
        then = inquiry.joint(horizon, origin=earlier)
        parts = risk_changes(now, then, portfolio).reset_index()
        yield _dated(parts, now).assign(question="since", since=earlier)


def _stopped(inquiry: Inquiry, written: float | str) -> Rows:
    """The chance that a close within the horizon, and that the last, is at or below a level."""
    level = -abs(as_number(written))  # a stop is a loss, whichever sign it is given
    if not -1 < level < 0:
        raise InputError(
            f"A stop cannot be {written!r}. Give a share of the capital, under 100%, as in "
            f"{option('stop', '-10%')}."
        )
    for horizon, risk in inquiry.risks.items():
        chances = {"level": [level], "touch": risk.touch(level), "cdf": risk.cdf(level)}
        yield _dated(pd.DataFrame(chances), inquiry.joint(horizon)).assign(question="stop")


# Each question, by the name of its option. The function gets that option's value, which is text
# if it comes from the command line, and so checks it. It yields rows that have their `question`,
# the dates from `_dated`, and any columns that it needs. `_answers` and `_in_money` add the rest.
QUESTIONS: dict[str, Callable[[Inquiry, Any], Rows]] = {
    "benchmark": _relative,
    "given": _given,
    "replay": _replayed,
    "by": _grouped,
    "since": _since,
    "stop": _stopped,
}


def _answers(inquiry: Inquiry, asked: Mapping[str, Any]) -> pd.DataFrame:
    """The portfolio's risk, and then the rows of each question."""
    pieces = [
        _risk_rows(inquiry.joint(horizon), inquiry.portfolio, risk).assign(question="risk")
        for horizon, risk in inquiry.risks.items()
    ]
    for name, value in asked.items():
        pieces += QUESTIONS[name](inquiry, value)
    valuation = inquiry.first_joint.value(inquiry.portfolio)
    capital = valuation.capital[-1]
    return pd.concat(pieces, ignore_index=True).assign(
        portfolio=inquiry.portfolio.name,
        currency=None if np.isnan(capital) else inquiry.portfolio.money,
        capital=capital,
        worth=valuation.worth[-1],
        left_out=valuation.left_out[-1],
    )


def _risk_rows(joint: JointForecast, portfolio: Portfolio, risk: PortfolioRisk) -> pd.DataFrame:
    """A row for the whole, with no ticker, and one for each contribution."""
    parts = contributions(joint, portfolio, risk)
    weights = parts["weight"][parts["kind"] == "stock"]
    whole = {"weight": weights.sum(), "gross": weights.abs().sum(), "mean": risk.mean}
    whole |= dict(zip(PORTFOLIO_FORECAST, risk.figures, strict=True))
    whole["volatility"] = risk.volatility
    parts = parts.drop(columns=["market", "currency"]).reset_index(names="ticker")
    return _dated(pd.concat([pd.DataFrame([whole]), parts]), joint)


def _dated(rows: pd.DataFrame, joint: JointForecast) -> pd.DataFrame:
    return rows.assign(
        horizon=joint.horizon, origin_date=joint.origin_date, target_date=joint.target_date
    )


def _in_money(table: pd.DataFrame) -> pd.DataFrame:
    """With its labels first, and each figure of `_IN_MONEY` times the capital last."""
    table = table.astype({"horizon": "Int64", "currency": "string"})
    table = table[[*_LABELS, *table.columns.drop(_LABELS)]]
    figures = table.columns.intersection(_IN_MONEY)
    money = {f"{name}_money": table[name] * table["capital"] for name in figures}
    return table.assign(value=table["weight"] * table["capital"], **money)


def _after_trades(inquiry: Inquiry, trades: Mapping[str, float | str]) -> Inquiry:
    after = traded_within(
        inquiry.stored.listings,
        inquiry.portfolio,
        trades,
        joint_for=lambda portfolio: inquiry.about(portfolio).first_joint,
        targets=inquiry.targets,
        currency=inquiry.settings.currency,
    )
    return inquiry.about(after)


def _with_options(
    stored: StoredForecasts, options: Mapping[str, Any], is_equal: bool
) -> tuple[StoredForecasts, Settings]:
    """The folder's forecasts and its settings `OF_HOLDINGS`, with these `options` on top."""
    options = {name: value for name, value in options.items() if value is not None}
    if unknown := options.keys() - {*OF_HOLDINGS}:
        known = ["against", "trade", *QUESTIONS, "origin", "model", "target", *OF_HOLDINGS]
        raise InputError(
            f"{min(unknown)!r} is no question or option. Choose from {', '.join(known)}."
        )
    listings = with_options(stored.listings, **options)
    if listings is not stored.listings:
        stored = StoredForecasts(stored.folder, stored.manifest, listings)
    remembered = {name: stored.settings.get(name) for name in HOLDINGS_COLUMNS}
    if not is_equal:  # `equal` alone stays in its market's currency
        remembered["currency"] = stored.settings.get("currency")
    given = {name: value for name, value in options.items() if name not in ("symbols", "fx")}
    settings = Settings(**remembered | given)
    leave_out = (*stored.settings.get("leave_out", ()), *settings.leave_out)
    return stored, settings.replace(leave_out=leave_out)


def _is_equal(*sources: "Source | None") -> bool:
    """Whether no portfolio but `equal` is among them."""
    return all(each is None or (isinstance(each, str) and each == EQUAL) for each in sources)


def _is_given(value: object) -> bool:
    is_empty = isinstance(value, dict | str) and not value
    return value is not None and not is_empty


def _notes(inquiry: Inquiry, asked: Mapping[str, Any]) -> Iterator[str]:
    """What the reader of the figures has to be told. A note may come twice."""
    portfolio, stored, day = inquiry.portfolio, inquiry.stored, inquiry.origin
    if "benchmark" in asked:
        benchmark = _benchmark(inquiry, asked["benchmark"])
        valuation = inquiry.joint(inquiry.horizons[0], beside=benchmark).value(benchmark)
        yield from (*basis_notices(benchmark, valuation, day), *benchmark.notes)
    if portfolio.unit == "equal":
        return
    universes = stored.universes(portfolio.markets)
    universe = universes.of_portfolio(portfolio)
    if day + _RECENT > stored.last_date:  # these are of the last day, and suit no old forecast
        yield from holding_notices([portfolio], universes, day - _RECENT, origin=day)
    yield from inquiry.risks[inquiry.horizons[0]].notes
    calendar = universe.calendar(1)
    coming = calendar[calendar > day][0]
    for market in (each.market for each in universe.received):
        if market.trading_days(coming, coming).empty:
            yield f"{portfolio.name}: {market.name} is shut on {coming:%Y-%m-%d}, and cannot move"
    if "since" in asked and portfolio.first_date == portfolio.dates.max():
        yield f"{portfolio.name} has one set of holdings, so it is taken as held on both days."
    yield from unit_notices(portfolio)
    yield from portfolio.notes
