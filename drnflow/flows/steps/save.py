"""Writing a run's results, in an order that a kill at any point leaves mendable."""

import importlib.metadata
from collections.abc import Sequence
from functools import partial

import pyarrow as pa

from drnflow.data.market_prices import MarketPrices
from drnflow.evaluation.derived import mend_part
from drnflow.evaluation.lags import RememberedLags
from drnflow.evaluation.risk_table import risk_table
from drnflow.evaluation.summary import MOMENT_COLUMNS, SCORE_COLUMNS, summarise
from drnflow.flows.executors.local import map_on_threads
from drnflow.flows.steps.build_history import Prepared
from drnflow.flows.steps.load_weights import Book
from drnflow.flows.steps.make_forecasts import NewRows
from drnflow.flows.steps.plan import Plan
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
from drnflow.store.record import add_to_record
from drnflow.store.schemas import SCHEMAS
from drnflow.store.upgrade import upgrade_folder

_LIBRARIES = ("drnflow", "numpy", "pandas", "pyarrow", "torch", "exchange-calendars", "yfinance")


def new_manifest(
    request: Request, settings: Settings, markets: Sequence[MarketPrices], books: Sequence[Book]
) -> Manifest:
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
            date_order=received.date_order,
        )
    libraries = {name: importlib.metadata.version(name) for name in _LIBRARIES}
    return Manifest(
        settings=remembered(settings),
        location=settings.out.absolute(),
        libraries=libraries,
        markets=records,
        portfolios=[book.name for book in books],
    )


def clear_results(folder: RunFolder) -> None:
    """The record's count goes first, so that a kill leaves nothing that looks lost."""
    if (manifest := folder.manifest()) and manifest.record:
        folder.write_manifest(manifest.model_copy(update={"record": {}}))
    folder.clear_results()


def save_inputs(
    folder: RunFolder, manifest: Manifest, markets: Sequence[MarketPrices], books: Sequence[Book]
) -> None:
    """The first thing that any job writes, so an older folder is upgraded here."""
    upgrade_folder(folder)
    for book in books:
        folder.write_bytes(f"weights/{book.name}.parquet", book.weights.to_parquet())
    folder.write_manifest(manifest)
    for received in markets:
        store_prices(folder, received)
        if received.members:
            store_members(folder, received.market.name, received.members)


def save_forecasts(
    folder: RunFolder, prepared: Prepared, store: FitStore, plan: Plan, rows: NewRows
) -> None:
    """All that a forecast refers to is on disk before the forecast is."""
    targets, simulated = prepared.targets, prepared.simulated
    store.save()
    folder.write("observed", WHOLE, all_observed(prepared))
    returns = (
        returns_table(each.observations, prepared.start, simulated) for each in targets.values()
    )
    folder.write("returns", WHOLE, pa.concat_tables(returns))
    folder.write("quality", WHOLE, quality_table(prepared.findings))
    if len(rows.stock_forecasts) or folder.parts("stock_forecasts"):
        add_to_record(folder, "stock_forecasts", rows.stock_forecasts, plan.superseded)
    add_to_record(folder, "forecasts", rows.forecasts, plan.superseded)
    if len(plan.superseded):
        store.keep_only(
            set(folder.read("forecasts", ["revision"])["revision"].unique().to_pylist())
        )
        store.save()
    fits = (store.table(name, each.windows, each.history.dates) for name, each in targets.items())
    folder.write("windows", WHOLE, pa.concat_tables(fits))


def save_outcomes(
    folder: RunFolder,
    prepared: Prepared,
    longest_horizon: int,
    stock_models: Sequence[str],
    is_backtest: bool,
) -> None:
    """Bring the tables that follow from the forecasts and the prices up to date."""
    parts, names = folder.parts("forecasts"), list(prepared.targets)
    observed = {name: prepared.observations[name] for name in names}
    list(map_on_threads(partial(mend_part, folder, observed, longest_horizon, stock_models), parts))
    remembered_lags = None if is_backtest else folder.stamp("summary", WHOLE)
    lags = RememberedLags(str(prepared.end.to_period("Q")), remembered_lags)
    risk = SCHEMAS["risk"].empty_table()
    if stock_models:
        risk = risk_table(folder.read("portfolios", parts=parts), names, lags)
        folder.write("risk", WHOLE, risk)
    scores = folder.read("scores", SCORE_COLUMNS, parts)
    moments = folder.read("moments", MOMENT_COLUMNS, parts)
    summary = summarise(scores, moments, risk, names, lags)
    folder.write("summary", WHOLE, summary, str(lags))


def all_observed(prepared: Prepared) -> pa.Table:
    return pa.concat_tables(
        observed_table(market, prepared.start, prepared.simulated)
        for market in prepared.observations.values()
    )
