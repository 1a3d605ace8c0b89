"""What a caller gives a model in memory, read and cleaned by the rules of a run."""

import warnings
from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
import pandas as pd

from drnflow.data.cleaning.jumps import CHANGING_VERDICTS
from drnflow.data.cleaning.steps import CleanPrices, clean_prices
from drnflow.data.market_prices import Finding, MarketPrices
from drnflow.data.markets import Market
from drnflow.data.matching import ticker_of
from drnflow.data.readers import file_findings, read_closes, read_events, read_feature
from drnflow.data.readers.formats import ArrowFrame
from drnflow.errors import InputError, listed
from drnflow.features.covariates import with_covariates, with_days_to_come
from drnflow.features.panel import Panel, known_panel

Source = pd.DataFrame | ArrowFrame | Path | str
Features = Mapping[str, pd.Series | Source]

FEWEST_DAYS = 235  # a year on the exchanges with the most holidays
FEWEST_STOCKS = 2  # that make a day usable, unless there is only one series
UNNAMED_SERIES = "series"
_FEWEST_PERIODS = 4  # of the longest horizon
_MARKET = Market("prices", None)
_FINDING_COLUMNS = ["ticker", "date", "kind", "seen", "done", "move", "size"]
_WARNINGS = {
    "No usable close on the last day": ["no_close"],
    "A jump is still in doubt": ["pending"],
    "Cleaning changed the prices of": CHANGING_VERDICTS,
}


@dataclass(frozen=True)
class ModelInputs:
    """One table of closes at each stage: as received, cleaned, and as models may see it."""

    received: MarketPrices
    clean: CleanPrices
    panel: Panel
    labels: pd.Index  # the caller's own name for each of the panel's tickers
    findings: pd.DataFrame

    @classmethod
    def read(
        cls,
        prices: Source | pd.Series,
        events: Source | None,
        features: Features,
        adjusted: bool,
        horizon: int,
    ) -> Self:
        """For forecasts up to `horizon`. It warns of prices that are changed or in doubt."""
        if not isinstance(features, Mapping):
            raise InputError('Give features by name, such as features={"vix": series}.')
        received, labels = read_prices(prices, _MARKET, adjusted)
        clean = clean_prices(received)
        fewest_stocks = min(FEWEST_STOCKS, len(clean.tickers))
        panel, _, thin_days = known_panel(clean, fewest_stocks)
        _require_enough_days(panel, horizon, fewest_stocks)

        results = None if events is None else read_events(events)
        series = {str(name): read_feature(source) for name, source in features.items()}
        calendar = panel.dates if results is None else with_days_to_come(panel.dates, horizon)
        panel, of_covariates = with_covariates(panel, calendar, results, series)

        tables = [table for table in (results, *series.values()) if table is not None]
        notes = [note for table in tables for note in table.attrs["notes"]]
        found = [
            *received.findings,
            *file_findings(_MARKET.name, notes),
            *clean.findings,
            *thin_days,
            *of_covariates,
            *_unpriced(panel),
        ]
        findings = _findings_table(found, labels)
        _warn(findings)
        return cls(
            received, clean, panel, labels=pd.Index(list(labels.values())), findings=findings
        )


def read_prices(
    prices: Source | pd.Series, market: Market, adjusted: bool
) -> tuple[MarketPrices, dict[str, Hashable]]:
    """The closes, and by each of their tickers the caller's own label, in the caller's order."""
    if isinstance(prices, pd.Series):
        prices = prices.to_frame(UNNAMED_SERIES if prices.name is None else prices.name)
    if not isinstance(prices, Source):
        raise InputError("Give a DataFrame of closes, with a row a date and a column a ticker.")
    try:
        reading = read_closes(prices)
    except InputError as error:
        error.add_note("For such options, give drnflow.data.readers.read_closes(...).closes.")
        raise
    closes = reading.closes
    labels = {ticker_of(str(label)): label for label in getattr(prices, "columns", ())}
    is_wide = labels.keys() >= set(closes.columns)
    tickers = [ticker for ticker in labels if ticker in closes] if is_wide else closes.columns
    received = MarketPrices(
        market=market,
        closes=closes[list(tickers)],
        source=str(prices) if isinstance(prices, str | Path) else "a DataFrame",
        simulated=reading.simulated,
        findings=file_findings(market.name, reading.notes),
        adjusted=adjusted or reading.adjusted,
    )
    return received, {ticker: labels.get(ticker, ticker) for ticker in tickers}


def _require_enough_days(panel: Panel, horizon: int, fewest_stocks: int) -> None:
    needed = max(FEWEST_DAYS, _FEWEST_PERIODS * horizon)
    if panel.usable.sum() < needed:
        returns = "a return" if fewest_stocks == 1 else "the returns of two stocks or more"
        raise InputError(
            f"Too few prices: {panel.usable.sum()} days have {returns}, and {needed} are "
            "needed. Give at least a year of daily closes."
        )
    require_daily(panel.dates)


def require_daily(dates: pd.Index) -> None:
    days_apart = np.median(np.diff(dates) / np.timedelta64(1, "D"))
    if days_apart > 1:
        raise InputError(f"The prices are mostly {days_apart:g} days apart. Give daily closes.")


def _findings_table(findings: list[Finding], labels: Mapping[str, Hashable]) -> pd.DataFrame:
    table = pd.DataFrame(findings, columns=Finding._fields, dtype=object)[_FINDING_COLUMNS]
    table["ticker"] = pd.Series([labels.get(each, each) for each in table["ticker"]], dtype=object)
    return table.astype({"date": "M8[ns]", "move": float, "size": float})


def _unpriced(panel: Panel) -> list[Finding]:
    findings = []
    for column in np.flatnonzero(~panel.listed[-1]):
        last = panel.dates[panel.listed[:, column]].max()
        seen = "no usable close" if pd.isna(last) else "no usable close after this day"
        done = "left out of the forecast, but a portfolio that holds it keeps its risk"
        findings.append(
            Finding(_MARKET.name, "no_close", seen, done, ticker=panel.tickers[column], date=last)
        )
    return findings


def _warn(findings: pd.DataFrame) -> None:
    said = []
    for words, kinds in _WARNINGS.items():
        tickers = findings["ticker"][findings["kind"].isin(kinds)].unique()
        if len(tickers):
            said.append(f"{words}: {listed([str(ticker) for ticker in tickers])}.")
    if said:
        warnings.warn(f"{' '.join(said)} See the forecast's findings.", stacklevel=4)
