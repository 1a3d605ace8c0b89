"""Writing a run's results, in an order that a kill at any point leaves mendable."""

import importlib.metadata
from collections.abc import Sequence
from functools import partial

import pandas as pd
import pyarrow as pa

from drnflow.data.market_prices import MarketPrices
from drnflow.evaluation.outcomes import mend_part
from drnflow.evaluation.summary import MOMENT_COLUMNS, SCORE_COLUMNS, summarise
from drnflow.flows.executors.local import map_on_threads
from drnflow.flows.steps.build_history import Prepared
from drnflow.flows.steps.resolve_settings import Request, remembered
from drnflow.settings import Settings
from drnflow.store.fits import FitStore
from drnflow.store.folder import WHOLE, RunFolder
from drnflow.store.inputs import (
    fingerprint,
    observed_table,
    quality_table,
    returns_table,
    store_members,
    store_prices,
)
from drnflow.store.manifest import Manifest, MarketRecord

_LIBRARIES = ("drnflow", "numpy", "pandas", "pyarrow", "torch", "exchange-calendars", "yfinance")


def new_manifest(request: Request, settings: Settings, markets: Sequence[MarketPrices]) -> Manifest:
    records = {}
    for received in markets:
        name, closes, members = received.market.name, received.closes, received.members
        records[name] = MarketRecord(
            source=received.source,
            from_frame=name in request.prices,
            calendar=received.market.calendar,
            simulated=received.simulated,
            fingerprint=fingerprint(closes),
            tickers=closes.shape[1],
            first_date=closes.index[0].date(),
            last_date=closes.index[-1].date(),
            members=members.version if members else None,
            members_from_frame=name in request.members,
            survivors_only=received.survivors_only,
        )
    libraries = {name: importlib.metadata.version(name) for name in _LIBRARIES}
    return Manifest(settings=remembered(settings), libraries=libraries, markets=records)


def store_inputs(folder: RunFolder, markets: Sequence[MarketPrices]) -> None:
    for received in markets:
        store_prices(folder, received)
        if received.members:
            store_members(folder, received.market.name, received.members)


def record_forecasts(
    folder: RunFolder,
    manifest: Manifest,
    markets: Sequence[MarketPrices],
    prepared: Prepared,
    store: FitStore,
    forecasts: pa.Table,
) -> None:
    """All that a forecast refers to is on disk before the forecast is."""
    start, simulated = prepared.history.dates[0], prepared.simulated
    folder.write_manifest(manifest)
    store_inputs(folder, markets)
    store.save()
    folder.write("windows", WHOLE, store.table(prepared.windows, prepared.history.dates))
    folder.write("observed", WHOLE, all_observed(prepared))
    folder.write("returns", WHOLE, returns_table(prepared.observations[0], start, simulated))
    folder.write("quality", WHOLE, quality_table(prepared.findings))
    folder.add_forecasts(forecasts)


def record_outcomes(folder: RunFolder, prepared: Prepared, longest_horizon: int) -> None:
    """Bring the tables that follow from the forecasts and the prices up to date."""
    parts = folder.parts("forecasts")
    target = prepared.observations[0]
    list(map_on_threads(partial(mend_part, folder, target, longest_horizon), parts))
    scores = folder.read("scores", SCORE_COLUMNS, parts)
    folder.write("summary", WHOLE, summarise(scores, folder.read("moments", MOMENT_COLUMNS, parts)))


def all_observed(prepared: Prepared) -> pa.Table:
    start: pd.Timestamp = prepared.history.dates[0]
    return pa.concat_tables(
        observed_table(market, start, prepared.simulated) for market in prepared.observations
    )
