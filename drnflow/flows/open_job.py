"""What every job begins with: a locked folder, the settings in force, and the inputs."""

import importlib.metadata
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

import pandas as pd

from drnflow.catalogue import CUMULATIVE
from drnflow.data.market_prices import MarketPrices
from drnflow.data.markets import current_time
from drnflow.errors import DrnflowError, InputError, option
from drnflow.features.period import last_finished_date, last_priced_date
from drnflow.features.windows import require_room
from drnflow.fingerprints import digest
from drnflow.flows.executors.local import Executor
from drnflow.flows.steps.conflicts import ConflictError, with_way_out
from drnflow.flows.steps.load_outside import Outside, load_outside
from drnflow.flows.steps.load_portfolios import Portfolios, load_portfolios
from drnflow.flows.steps.load_prices import Keeping, receive_prices, with_start
from drnflow.flows.steps.plan import HELD_COLUMNS
from drnflow.flows.steps.resolve_settings import (
    FIXED_BY_RESULTS,
    Request,
    remembered,
    require_targets,
    resolve,
)
from drnflow.models.registry import NamedModel, build_models
from drnflow.progress import notify
from drnflow.settings import Settings
from drnflow.store.folder import RunFolder, changing
from drnflow.store.ledger import count_rows, find_losses, require_whole_record
from drnflow.store.manifest import Manifest, MarketRecord

_LIBRARIES = ("drnflow", "numpy", "pandas", "pyarrow", "torch", "exchange-calendars", "yfinance")

Command = Literal["ingest", "backtest", "forecast"]


@dataclass
class Job:
    command: Command
    executor: Executor
    settings: Settings
    folder: RunFolder
    kept: Manifest | None  # None where the folder's results, if any, are to be replaced
    held: pd.DataFrame  # the labels of the forecasts that it has
    markets: list[MarketPrices]
    outside: Outside
    portfolios: Portfolios
    models: list[NamedModel]
    manifest: Manifest  # as it will be stored
    now: pd.Timestamp
    failures: dict[str, DrnflowError]  # of downloads, by market

    def last_finished_date(self) -> pd.Timestamp:
        """The last day that the job may use."""
        return min(self._finished, pd.Timestamp(self.settings.end or self._finished))

    def done(self) -> pd.Timestamp | None:
        """The last day of the folder's results, less any that a misdated row had brought."""
        if self.kept is None or self.kept.last_date is None:
            return None
        return min(pd.Timestamp(self.kept.last_date), self._last_priced)

    @cached_property
    def _finished(self) -> pd.Timestamp:
        return last_finished_date((received.market for received in self.markets), self.now)

    @cached_property
    def _last_priced(self) -> pd.Timestamp:
        return last_priced_date(self.markets, self.settings, self._finished)

    @cached_property
    def stock_models(self) -> tuple[str, ...]:
        """Whose rows `stocks` and `portfolios` keep. None, unless the returns are cumulative."""
        if not self.settings.cumulative:
            return ()
        return self.settings.stock_models or (CUMULATIVE.headline(self.settings.models),)

    def last_backtest_origins(self) -> dict[str, pd.Timestamp]:
        rows = self.held[self.held["kind"] == "backtest"]
        return {str(name): day for name, day in rows.groupby("target")["origin_date"].max().items()}

    def take_stock(self) -> None:
        """Go on from the forecasts that the folder has now."""
        self.held = _held(self.folder)
        self.manifest.daily |= _has_issued(self.held)

    def commit(self) -> None:
        """The one step at which the folder changes."""
        self.manifest.record = count_rows(self.folder)
        self.folder.write_manifest(self.manifest)
        self.folder.commit()


@contextmanager
def opened(request: Request, executor: Executor, command: Command) -> Iterator[Job]:
    with changing(request.settings.out) as folder:
        stored, overwrite = folder.manifest(), request.settings.overwrite
        if stored and stored.holds_only_a_backtest and command == "backtest":
            for loss in find_losses(folder, thoroughly=False):
                folder.remove_part(loss.table, loss.part)
                stored.backtests = {}
        elif stored:
            require_whole_record(folder, stored)
        held = _held(folder)
        if stored:
            stored.daily |= _has_issued(held)
        is_daily = bool(stored and stored.daily)
        if is_daily and overwrite:
            raise InputError(
                f"{folder.path} holds forecasts that the daily job issued, and "
                f"{option('overwrite')} never replaces those. Give another {option('out')}, with "
                "all the settings."
            )
        kept = stored if (is_daily or len(held)) and not overwrite else None
        try:
            yield _job(request, executor, command, folder, kept, held if kept else held.iloc[:0])
        except InputError as error:
            may_overwrite = command == "backtest" and not is_daily
            told = with_way_out(error, FIXED_BY_RESULTS if kept else (), may_overwrite)
            if told is error:
                raise
            raise told from None


def _job(
    request: Request,
    executor: Executor,
    command: Command,
    folder: RunFolder,
    kept: Manifest | None,
    held: pd.DataFrame,
) -> Job:
    stored, now = folder.manifest(), current_time()
    settings = resolve(request, stored, has_results=kept is not None)
    models = build_models(settings, request.forecasters)
    if unknown := {*settings.stock_models} - {model.name for model in models} - {*held["model"]}:
        raise InputError(
            f"{option('stock_models')} names '{min(unknown)}', which is not in this run. Add it "
            f"to {option('models')}."
        )
    if command != "ingest":
        require_targets(settings)
    if command != "ingest" or kept:
        require_room(settings)

    # A backtest with no daily record beside it owes nothing to what the folder has been through.
    continues = kept is not None and (kept.daily or command != "backtest")
    goes_on = kept is not None and command == "forecast"
    failures: dict[str, DrnflowError] = {}
    keeping = Keeping(continues, continues or kept is None, failures if goes_on else None)
    markets = executor.stage(
        "ingest", lambda: receive_prices(request, settings, stored, now, keeping)
    )
    if command != "ingest":
        settings = with_start(settings, markets)
    outside = load_outside(request, settings, kept, continues)
    portfolios = load_portfolios(request, settings, kept, markets, outside.rates, goes_on)
    files = {name: path for name, path in settings.portfolio.items() if name in portfolios.targets}
    settings = settings.replace(portfolio=files)
    if outside.events is not None or outside.features:  # a fit without them would ignore them
        given = outside.events is not None, list(outside.features)
        models = [replace(model, revision=digest(model.revision, given)) for model in models]

    manifest = _new_manifest(request, settings, markets, outside, portfolios)
    if kept:
        _require_the_same_past(folder, kept, manifest, settings)
        carried = ["last_date", "replayed", "daily", "backtests", "revised"]
        carried += ["windows"] if continues else []
        manifest = manifest.model_copy(update=kept.model_dump(include={*carried}))
        manifest.waits = kept.waits if command == "ingest" else []
    return Job(
        command,
        executor,
        settings,
        folder,
        kept,
        held,
        markets,
        outside,
        portfolios,
        models,
        manifest,
        now,
        failures,
    )


def _new_manifest(
    request: Request,
    settings: Settings,
    markets: Sequence[MarketPrices],
    outside: Outside,
    portfolios: Portfolios,
) -> Manifest:
    records = {}
    for received in markets:
        name, closes, members = received.market.name, received.closes, received.members
        records[name] = MarketRecord(
            source=received.source,
            from_frame=name in request.prices,
            calendar=received.market.calendar,
            simulated=received.simulated,
            fingerprint=digest(closes.index, closes.columns, closes.fillna(0)),
            tickers=closes.shape[1],
            first_date=closes.index[0].date(),
            last_date=closes.index[-1].date(),
            members=members.version if members else None,
            members_from_frame=name in request.members,
            survivors_only=received.survivors_only,
            date_order=received.date_order,
        )
    return Manifest(
        settings=remembered(settings),
        location=settings.out.absolute(),
        libraries={name: importlib.metadata.version(name) for name in _LIBRARIES},
        markets=records,
        portfolios=list(portfolios.targets),
        events=outside.events is not None,
        features=list(outside.features),
    )


def _require_the_same_past(
    folder: RunFolder, kept: Manifest, new: Manifest, settings: Settings
) -> None:
    """Where the stored closes have been deleted, the source has to make up for them."""
    if kept.simulated != new.simulated:
        raise ConflictError(f"{folder.path} cannot hold both simulated and real results.")
    for name, before in kept.markets.items():
        if not (path := folder.path / "prices" / f"{name}.parquet").exists():
            first = max(before.first_date, settings.start)
            last = min(before.last_date, kept.last_date or first)
            if new.markets[name].first_date > first or new.markets[name].last_date < last:
                raise ConflictError(
                    f"{path} is missing. Restore it from a backup, or give prices of {name} that "
                    f"run from {first} to {last} or later."
                )
            notify(f"{path} is missing, and is made again from {new.markets[name].source}.")


def _has_issued(held: pd.DataFrame) -> bool:
    return bool((held["kind"] != "backtest").any())


def _held(folder: RunFolder) -> pd.DataFrame:
    return folder.read("forecasts", HELD_COLUMNS).to_pandas()
