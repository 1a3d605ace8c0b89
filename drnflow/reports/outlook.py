"""A market's newest forecast: what it says, what has changed, and how unusual it is."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from drnflow.distributions.quantile_functions import QUANTILES, cdf
from drnflow.reports.blocks import KeyFigure, TextTable, marked
from drnflow.reports.tables import Row, as_dicts
from drnflow.reports.view import FEWEST_TO_RANK, View
from drnflow.reports.wording import counted, day, market_title, model_title, percent, period, shown

_EXCEPTIONAL, _UNUSUAL = 0.01, 0.05  # shares of the past that went as far
_FALL = 0.05  # whose chance is given for each stock
_STOCKS_LISTED = 5
_NO_BREAK = "\N{NO-BREAK SPACE}"
_STOCK_QUANTILES = {"q01": "1%", "q05": "5%", "q50": "median", "q95": "95%"}


class Rank(NamedTuple):
    """Where a figure stands among those of earlier days."""

    word: str  # such as "wide"
    beaten: int  # the earlier days that it goes beyond, in that direction
    days: int

    @classmethod
    def of(cls, value: float, past: pd.Series, low: str, high: str) -> "Rank":
        below, above = int((past < value).sum()), int((past > value).sum())
        return cls(high, below, len(past)) if below > above else cls(low, above, len(past))

    @property
    def degree(self) -> str:
        """Empty for an ordinary figure."""
        as_far = (self.days - self.beaten) / self.days
        if as_far <= _EXCEPTIONAL:
            return "exceptionally"
        return "unusually" if as_far <= _UNUSUAL else ""

    def __str__(self) -> str:
        if not self.degree:
            return "ordinary"
        beaten = "all" if self.beaten == self.days else f"{self.beaten:,} of"
        return f"{self.degree} {self.word}, beyond {beaten} {self.days:,} earlier days"


def statement(view: View, horizon: int, as_of: pd.Timestamp | None = None) -> str:
    """What the newest forecast is of, and when it was made."""
    forecasts = view.forecasts(horizon).loc[:as_of]
    origin, end = forecasts.index[-1], forecasts["target_date"].iloc[-1]
    smoothing = view.manifest.settings["smoothing"]
    returns = f"{smoothing}-day smoothed return" if view.is_smoothed else "return"
    if view.manifest.simulated:
        returns = f"simulated {returns}"
    when = f"over {period(horizon, end)}" if view.manifest.cumulative else f"on {day(end)} alone"
    whose = "Its" if view.is_one_series else "A stock's"
    return f"{whose} {returns} {when}, forecast by {model_title(view.headline)} on {day(origin)}."


def key_figures(view: View, horizon: int, as_of: pd.Timestamp | None = None) -> list[KeyFigure]:
    """The band, the median and the dispersion, each with its change and its rank."""
    forecasts = view.forecasts(horizon).loc[:as_of]
    *earlier, now = as_dicts(forecasts.tail(2))
    changes = _changes(now, earlier[0], forecasts.index[-2]) if earlier else {}
    ranks = _ranks(view, horizon, forecasts)
    values = {
        "90% band": f"{now['q05']:+.2%} to {now['q95']:+.2%}",
        "Median": f"{now['q50']:+.2%}",
        "Dispersion": shown(now["dispersion"], ".2%"),
    }
    figures = []
    for label, value in values.items():
        rank = ranks.get(label)
        note = "; ".join(str(remark) for remark in (changes.get(label), rank) if remark)
        figures.append(KeyFigure(label, value, note, "warning" if rank and rank.degree else ""))
    return [figure for figure in figures if figure.value]


def alerts(view: View, as_of: pd.Timestamp | None = None) -> list[str]:
    """What is amiss with the newest forecast up to `as_of`."""
    origin, title, notes = view.newest(as_of), market_title(view.target), []
    if origin is None:
        return []
    if origin in view.partial_origins:
        notes.append(f"The {title} forecast is partial: a market had too few closes that day.")
    found = view.tables.rows("quality", ["date"], keep=True, kind="thin_day", market=view.target)
    last = as_of or pd.Timestamp.max
    thin = [date for date in found["date"].to_pylist() if origin < date <= last]
    is_waiting = any(wait.target == view.target for wait in view.manifest.waits)
    if thin and not is_waiting:
        notes.append(
            f"Later days of {title}, up to {day(max(thin))}, have no forecast: too few stocks "
            "had returns."
        )
    return [marked(note, "alert") for note in notes]


def by_horizon(view: View, origin: pd.Timestamp, horizons: Sequence[int]) -> TextTable:
    """The headline model's forecast from one origin, with a row a horizon."""
    cumulative = view.manifest.cumulative
    form = ".2%" if cumulative else ".3%"
    made = view.made_on(origin)
    rows = []
    for row in as_dicts(made[made.index.isin(horizons)].reset_index()):
        dispersion_band = [shown(row[f"dispersion_q{level}"], form) for level in ("05", "95")]
        rows.append(
            {
                "ahead": counted(row["horizon"], "day"),
                "5%": shown(row["q05"], f"+{form}"),
                "median": shown(row["q50"], f"+{form}"),
                "95%": shown(row["q95"], f"+{form}"),
                "dispersion": shown(row["dispersion"], form),
                "dispersion band": " to ".join(filter(None, dispersion_band)),
                "breadth": shown(row["breadth"], ".0%"),
                "up to" if cumulative else "on": day(row["target_date"]),
            }
        )
    kind = made["kind"].iloc[0].replace("_", " ")
    return TextTable(f"By horizon, from {day(origin)} ({kind})", rows)


def most_at_risk(view: View, horizon: int, origin: pd.Timestamp) -> TextTable:
    """The market's stocks with the lowest 5% quantile, whoever holds them."""
    rows = []
    for row in view.stocks(horizon, origin).sort_by("q05")[:_STOCKS_LISTED].to_pylist():
        quantiles = np.array([row[name] for name in QUANTILES])
        chance_of_fall = float(cdf(quantiles, np.log1p(-_FALL)))
        rows.append(
            {
                "stock": row["ticker"],
                "5% value at risk": f"{np.expm1(row['q05']):+.1%}",
                "1% value at risk": f"{np.expm1(row['q01']):+.1%}",
                f"chance of a {_FALL:.0%} fall": percent(chance_of_fall),
                "volatility": f"{row['volatility']:.1%}",
                "beta": shown(row["beta"], ".2f"),
            }
        )
    return TextTable("Stocks at most risk", rows)


def every_stock(view: View, horizons: list[int], origin: pd.Timestamp) -> TextTable:
    """A row a stock with all the horizons, so that a search for its ticker finds them together."""
    rows: dict[str, dict[str, str]] = {}
    for horizon in horizons:
        stocks = view.stocks(horizon, origin)
        tickers = stocks["ticker"].to_pylist()
        for column, level in _STOCK_QUANTILES.items():
            heading = f"{counted(horizon, 'day').replace(' ', _NO_BREAK)}: {level}"
            simple_returns = np.expm1(stocks[column].to_numpy()).tolist()
            for ticker, value in zip(tickers, simple_returns, strict=True):
                rows.setdefault(ticker, {"stock": ticker})[heading] = f"{value:+.1%}"
    next_results = view.tables.next_results(origin)
    for ticker, cells in rows.items():
        cells["next results"] = day(next_results.get(ticker))
    caption = f"{market_title(view.target)}: quantiles from {day(origin)}"
    return TextTable(caption, [rows[ticker] for ticker in sorted(rows)], folded=True)


def _changes(now: Row, before: Row, since: pd.Timestamp) -> dict[str, str]:
    """For each key figure, by its label."""
    growth = (now["q95"] - now["q05"]) / (before["q95"] - before["q05"]) - 1
    if abs(growth) < 0.001:
        band = f"as wide as on {day(since)}"
    else:
        band = (
            f"{percent(abs(growth))} {'wider' if growth > 0 else 'narrower'} than on {day(since)}"
        )
    return {
        "90% band": band,
        "Median": f"was {before['q50']:+.2%}",
        "Dispersion": f"was {before['dispersion']:.2%}",
    }


def _ranks(view: View, horizon: int, forecasts: pd.DataFrame) -> dict[str, Rank]:
    """Among earlier forecasts, or in a young folder among what the stocks did. By label."""
    now, earlier = forecasts.iloc[-1], forecasts.iloc[:-1]
    if len(earlier) >= FEWEST_TO_RANK:
        medians, widths = earlier["q50"], earlier["q95"] - earlier["q05"]
        ranks = {"90% band": Rank.of(now["q95"] - now["q05"], widths, "narrow", "wide")}
    else:
        observed = view.observed_spread(horizon).loc[: forecasts.index[-1]]
        if len(observed) < FEWEST_TO_RANK:
            return {}
        medians, dispersions = observed["realized_q50"], observed["realized_dispersion"]
        ranks = {"Dispersion": Rank.of(now["dispersion"], dispersions, "low", "high")}
    if view.is_smoothed:  # otherwise the median is always near zero, and its rank means nothing
        ranks["Median"] = Rank.of(now["q50"], medians, "low", "high")
    return ranks
