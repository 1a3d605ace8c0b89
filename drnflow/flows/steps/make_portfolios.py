"""Portfolios' forecasts, from the recorded forecasts of their stocks."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from drnflow.catalogue import EQUAL, HISTORICAL
from drnflow.data.markets import current_time
from drnflow.distributions import Floats
from drnflow.distributions.quantile_functions import LEVELS
from drnflow.fingerprints import digest, source_digest
from drnflow.flows.executors.local import map_on_threads
from drnflow.flows.steps.build_history import Prepared, Target
from drnflow.flows.steps.load_weights import Book
from drnflow.flows.steps.plan import Plan
from drnflow.risk.dependence.portfolios import forecast_portfolios, historical_simulation
from drnflow.store.by_ticker import cells, flat_values, ticker_lists, value_lists
from drnflow.store.folder import RunFolder
from drnflow.store.record import add_to_record, positions_of, quarters_of
from drnflow.store.schemas import (
    FORECAST_LABELS,
    KEY,
    PORTFOLIO_FORECAST,
    RECORDS,
    SCHEMAS,
    build_table,
)

_TABLE = "portfolio_forecasts"


def complete_portfolios(
    folder: RunFolder, prepared: Prepared, books: Sequence[Book], models: Sequence[str], plan: Plan
) -> None:
    """Give each recorded forecast by `models` the portfolios that it lacks.

    A backtest also makes its own again where the weights, the stocks' rows or the code changed.
    """
    key = RECORDS[_TABLE]
    held = folder.read(_TABLE, [*key, "kind", "revision"]).to_pandas()
    owed = _owed(folder, books, models).merge(held, "left", key, suffixes=("", "_held"))
    outdated = (owed["kind_held"] == "backtest") & (owed["revision_held"] != owed["revision"])
    owed = owed[owed["kind_held"].isna() | (outdated & plan.is_backtest)]
    kinds = owed["kind"].copy()
    for name, target in prepared.targets.items():
        too_late = ~owed["origin_date"].isin(target.history.dates[plan.kinds[name] == "live"])
        kinds[(owed["target"] == name) & (kinds == "live") & too_late] = "caught_up"

    def complete(rows: pd.DataFrame) -> None:
        part = quarters_of(rows["origin_date"])
        stocks = folder.read("stock_forecasts", [*KEY, "tickers", "quantiles"], part)
        tables = [SCHEMAS[_TABLE].empty_table()]
        for (name, model), own in rows.groupby(["target", "model"]):
            tables += _forecast(prepared.targets[str(name)], str(model), own, stocks, books)
        add_to_record(folder, _TABLE, pa.concat_tables(tables))

    by_quarter = owed.assign(kind=kinds).groupby(owed["origin_date"].dt.to_period("Q"))
    list(map_on_threads(complete, [rows for _, rows in by_quarter]))


def _owed(folder: RunFolder, books: Sequence[Book], models: Sequence[str]) -> pd.DataFrame:
    """The labels of every row that there should be, and as `source` the model of its stocks."""
    made = folder.read("stock_forecasts", [*FORECAST_LABELS, "revision"])
    made = made.filter(pc.field("model").isin(models)).to_pandas()
    made["source"] = made["model"]
    baseline = made.drop_duplicates(["target", "origin_date", "horizon"])
    made = pd.concat([made, baseline.assign(model=HISTORICAL, revision="")])
    code = source_digest(forecast_portfolios.__module__)

    def revised(rows: pd.DataFrame, portfolio: str, weights: str) -> pd.DataFrame:
        revisions = {each: digest(code, each, weights) for each in rows["revision"].unique()}
        return rows.assign(portfolio=portfolio, revision=rows["revision"].map(revisions))

    pieces = [revised(made, EQUAL, "")]
    for book in books:
        rows = made[(made["target"] == book.target) & (made["origin_date"] >= book.begins)]
        pieces.append(revised(rows, book.name, book.revision))
    return pd.concat(pieces, ignore_index=True)


def _forecast(
    target: Target, model: str, owed: pd.DataFrame, stocks: pa.Table, books: Sequence[Book]
) -> Iterator[pa.Table]:
    """The owed rows of one target and model."""
    history = target.history
    owed = owed[owed["origin_date"].isin(history.dates)]
    day, dates = pd.factorize(owed["origin_date"], sort=True)
    book, names = pd.factorize(owed["portfolio"])
    owed = owed.assign(day=day, book=book)
    origins = history.dates.get_indexer(dates)

    # Horizons go together where they have the same days, as they do unless one was added later.
    by_days: dict[tuple[int, ...], dict[int, pd.DataFrame]] = {}
    for horizon, rows in owed.groupby("horizon"):
        by_days.setdefault(tuple(np.unique(rows["day"])), {})[int(str(horizon))] = rows
    for days, rows_of in by_days.items():
        at = np.array(days)
        quantiles = {
            horizon: _quantiles(stocks, rows, history.tickers) for horizon, rows in rows_of.items()
        }
        covered = np.all([~np.isnan(each[..., 0]) for each in quantiles.values()], axis=0)
        wanted = {
            each.name: each.on(history.dates[origins[at]], history.tickers)
            for each in books
            if each.name in names
        }
        wanted[EQUAL] = covered / covered.sum(axis=1, keepdims=True)
        asked = np.array([wanted[name] for name in names])
        weights, gross = asked * covered, np.abs(asked).sum(axis=2)
        unforecast = np.abs(asked - weights).sum(axis=2) / np.where(gross > 0, gross, 1)
        if model == HISTORICAL:
            made = historical_simulation(history.raw_returns, origins[at], list(rows_of), weights)
        else:
            made = forecast_portfolios(history.raw_returns, origins[at], quantiles, weights)
        for horizon, rows in rows_of.items():
            cell = rows["book"].to_numpy(), at.searchsorted(rows["day"].to_numpy())
            columns: dict[str, Any] = {str(name): rows[name].to_numpy() for name in rows} | {
                **dict(zip(PORTFOLIO_FORECAST, made[horizon][cell].T, strict=True)),
                "unforecast": unforecast[cell],
                "tickers": ticker_lists(weights[cell] != 0, history.tickers),
                "weights": value_lists(weights[cell] != 0, weights[cell]),
                "issued_at": current_time(),
            }
            yield build_table(_TABLE, len(rows), columns)


def _quantiles(stocks: pa.Table, owed: pd.DataFrame, tickers: Sequence[str]) -> Floats:
    """(days, tickers, 9) behind one horizon's rows, with NaN for a stock that has none."""
    days = owed.iloc[np.unique(owed["day"], return_index=True)[1]]
    keys = pa.table({name: days["source" if name == "model" else name] for name in KEY})
    forecasts = stocks.take(positions_of(keys.cast(stocks.select(KEY).schema), stocks))
    rows, places = cells(forecasts, tickers)
    # A ticker that the prices no longer have is at place -1, in the column that is cut off.
    quantiles = np.full((len(forecasts), len(tickers) + 1, len(LEVELS)), np.nan)
    quantiles[rows, places] = flat_values(forecasts, "quantiles").reshape(-1, len(LEVELS))
    return quantiles[:, :-1]
