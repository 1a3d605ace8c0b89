"""Covariates, which are results dates and features, put on the rows of a panel."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from drnflow.data.market_prices import Finding
from drnflow.data.matching import Code, Matcher
from drnflow.distributions import Floats
from drnflow.errors import InputError, listed
from drnflow.features.panel import Panel, ResultsDays

CARRIED_DAYS = 5  # trading days for which a feature's last value is carried forward
_DAYS_IN_FIVE_YEARS_AND_MORE = 1900
_LONGEST_SILENCE = 150  # trading days: over the half year between results in London


def with_covariates(
    panel: Panel,
    calendar: pd.DatetimeIndex,
    events: pd.DataFrame | None,
    features: Mapping[str, pd.Series | pd.DataFrame] | None,
    other_tickers: Collection[str] = (),
) -> tuple[Panel, list[Finding]]:
    """The panel with these results dates and features, as the readers give them.

    `calendar` is the panel's dates and those to come. One file may serve several markets, so a
    ticker is not unknown if it is among the `other_tickers`.
    """
    market = panel.markets[0]
    others = Matcher(sorted({*other_tickers} - {*panel.tickers}))
    results, arrays, findings = None, {}, []
    if events is not None:
        stocks = stock_columns(events["ticker"].unique().tolist(), panel.tickers, others)
        results = _results_days(events.assign(stock=events["ticker"].map(stocks)), calendar)
        seen, done = "has results dates, but no prices", "its dates are not used"
        findings += [
            Finding(market, "unknown_ticker", seen, done, ticker=code)
            for code in _unknown(stocks, others)
        ]
        findings += _lacking_dates(results, panel)
    for name, values in (features or {}).items():
        unknown: list[str] = []
        if isinstance(values, pd.DataFrame):
            values, unknown = _by_stock(values, panel.tickers, others)
        arrays[name], lacking = _feature(name, values, panel)
        findings += lacking
        if unknown:
            seen = f"the feature {name} has columns without prices: {listed(unknown)}"
            findings.append(Finding(market, "unknown_ticker", seen=seen, done="not used"))
    return replace(panel, results=results, features=arrays), findings


def with_days_to_come(dates: pd.DatetimeIndex, count: int) -> pd.DatetimeIndex:
    """`dates`, and the `count` trading days that are expected to follow, without a calendar.

    A coming day is a holiday if, in the last five years, there was never trading on its date, or
    never on that weekday in that week of its month, counted from either end.
    """
    first = dates[-1] - pd.DateOffset(years=5)
    days = pd.date_range(first, periods=_DAYS_IN_FIVE_YEARS_AND_MORE + 2 * count)
    days = days[(days >= dates[0]) & days.day_of_week.isin(dates[-200:].day_of_week)]
    traded = pd.Series(days.isin(dates), days, float).where(days <= dates[-1])
    rules = [
        [days.month, days.day],  # such as 25 December
        [days.month, days.day_of_week, (days.day - 1) // 7],  # the first Monday of September
        [days.month, days.day_of_week, (days.days_in_month - days.day) // 7],  # the last of May
    ]
    shut = np.any([traded.groupby(rule).transform("max") == 0 for rule in rules], axis=0)
    return dates.union(days[~shut & (days > dates[-1])][:count])


def stock_columns(codes: list[str], tickers: Sequence[str], others: Matcher) -> pd.Series:
    """By each of a file's codes, its stock's place among the `tickers` of one market, or -1.

    A code without a suffix may be a namesake on another exchange: AAL is an airline in New York,
    and AAL.L a miner. So suffixes are added only in a file that is mostly of this market.
    """
    matcher = Matcher(tickers)
    columns = pd.Series(matcher.positions(codes), codes)
    gains_suffix = [
        code
        for code in columns.index[columns >= 0]
        if Code.of(code).exchange is None and Code.of(matcher.find(code)).exchange is not None
    ]
    namesakes = [code for code in gains_suffix if others.exactly(code) is not None]
    spelled_otherwise = sum(code not in tickers for code in columns.index[columns >= 0])
    is_mostly_of_market = 2 * (spelled_otherwise - len(namesakes)) >= min(len(codes), len(tickers))
    if not is_mostly_of_market:
        columns[gains_suffix] = -1
    elif namesakes:
        raise InputError(
            f"Among results dates or features, {namesakes[0]!r} could be that ticker or "
            f"{matcher.find(namesakes[0])!r}, since other codes lack their suffix. Write each "
            "code as the prices do."
        )
    return columns


def _unknown(columns: pd.Series, others: Matcher) -> list[str]:
    """The codes that are no stock of this market or any other."""
    return [code for code in columns.index[columns < 0] if others.find(code) is None]


def _by_stock(
    values: pd.DataFrame, tickers: Sequence[str], others: Matcher
) -> tuple[pd.DataFrame, list[str]]:
    """A feature with a column for each of the `tickers`, in order, and its unknown codes."""
    exact_first = sorted(values.columns, key=lambda code: code not in tickers)
    stocks = stock_columns(exact_first, tickers, others)
    matched = stocks[(stocks >= 0) & ~stocks.duplicated()]
    values = values[matched.index].set_axis(matched, axis=1)
    return values.reindex(columns=range(len(tickers))), _unknown(stocks, others)


def _results_days(events: pd.DataFrame, calendar: pd.DatetimeIndex) -> ResultsDays:
    """For each announcement, the first row of `calendar` whose close can react to it."""
    timings = pd.DataFrame(
        {
            "stock": events["stock"].to_numpy(int),
            "date": events["date"].to_numpy(),
            "before": events["timing"].isin(["before_open"]).to_numpy(),
            "after": events["timing"].isin(["after_close"]).to_numpy(),
        }
    )
    timings = timings[(timings["stock"] >= 0) & (timings["date"] >= calendar[0])]
    # A date that is given twice is one announcement, whose timing is unknown if the rows disagree.
    days = timings.groupby(["stock", "date"], as_index=False).any()
    is_open = days["date"].isin(calendar)
    reacts_next_day = is_open & days["after"] & ~days["before"]
    days["row"] = calendar.searchsorted(days["date"]) + reacts_next_day
    # News from a day without trading reaches the next close, whatever its time.
    days["timed"] = (days["before"] != days["after"]) | ~is_open
    days = days[days["row"] < len(calendar)].groupby(["row", "stock"], as_index=False).max()
    return ResultsDays(
        stocks=days["stock"].to_numpy(int),
        rows=days["row"].to_numpy(int),
        timed=days["timed"].to_numpy(bool),
    )


def _lacking_dates(results: ResultsDays, panel: Panel) -> list[Finding]:
    """Stocks that have no results dates, and those whose dates have run out."""
    market, done = panel.markets[0], "forecast as if no results were due"
    if not len(results.rows):
        return [Finding(market, "no_results_dates", seen="no stock has results dates", done=done)]
    last = np.full(len(panel.tickers), -1)
    np.maximum.at(last, results.stocks, results.rows)
    findings = []
    for ticker, row, is_listed in zip(panel.tickers, last, panel.listed.T, strict=True):
        if row < 0 and is_listed.any():
            seen = "has no results dates"
            findings.append(Finding(market, "no_results_dates", seen, done, ticker=ticker))
        elif is_listed[row + _LONGEST_SILENCE :].any():
            seen, date = "has no results dates after this day", panel.dates[row]
            findings.append(
                Finding(market, "no_results_dates", seen, done, ticker=ticker, date=date)
            )
    return findings


def _feature(
    name: str, values: pd.Series | pd.DataFrame, panel: Panel
) -> tuple[Floats, list[Finding]]:
    """Each row's newest value. One dated on a day without trading counts from the next row."""
    dates = panel.dates
    table = pd.DataFrame(values).loc[dates[0] - pd.offsets.BDay(CARRIED_DAYS) : dates[-1]]
    table = table.where(np.isfinite(table))
    first_rows = dates.searchsorted(table.index)  # that can know each value
    table = table.groupby(first_rows).last().reindex(range(len(dates)))
    filled = table.ffill(limit=CARRIED_DAYS).to_numpy(float)

    due = panel.usable[:, None] if isinstance(values, pd.Series) else panel.listed
    missing = np.isnan(filled)
    outcomes = {
        "the last value stands in": due & table.isna().to_numpy() & ~missing,
        "forecast without it": due & missing,
    }
    findings = [
        Finding(
            panel.markets[0],
            "missing_feature",
            seen=f"the feature {name} lacks {cells.sum():,} of {due.sum():,} values, up to this "
            "day",
            done=done,
            date=dates[cells.any(axis=1)][-1],
        )
        for done, cells in outcomes.items()
        if cells.any()
    ]
    return (filled[:, 0] if isinstance(values, pd.Series) else filled), findings
