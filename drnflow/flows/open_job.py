"""What every job begins with: a locked folder, the settings in force, and the prices."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import pandas as pd

from drnflow.catalogue import CUMULATIVE
from drnflow.data.market_prices import MarketPrices
from drnflow.data.markets import current_time
from drnflow.errors import DrnflowError, InputError
from drnflow.features.period import last_finished_date, last_priced_date
from drnflow.features.windows import require_room
from drnflow.files import locked
from drnflow.flows.executors.local import Executor
from drnflow.flows.steps.conflicts import ConflictError, with_way_out
from drnflow.flows.steps.load_prices import Keeping, receive_prices, with_start
from drnflow.flows.steps.load_weights import Book, load_books
from drnflow.flows.steps.plan import HELD_COLUMNS
from drnflow.flows.steps.resolve_settings import FIXED_BY_RESULTS, Request, require_targets, resolve
from drnflow.flows.steps.save import new_manifest
from drnflow.models.registry import NamedModel, build_models
from drnflow.progress import notify
from drnflow.settings import Settings
from drnflow.store.folder import RunFolder
from drnflow.store.ledger import count_rows, require_whole_record
from drnflow.store.manifest import Manifest

_PROGRESS = ("last_date", "windows", "replayed", "daily", "record")

Command = Literal["ingest", "backtest", "forecast"]


@dataclass
class Job:
    executor: Executor
    settings: Settings
    folder: RunFolder
    stored: Manifest | None  # None where the folder's results, if any, are to be replaced
    held: pd.DataFrame  # the forecasts that it keeps
    markets: list[MarketPrices]
    books: list[Book]
    models: list[NamedModel]
    manifest: Manifest
    now: pd.Timestamp
    failures: dict[str, DrnflowError]  # of downloads, by market

    def last_finished_date(self) -> pd.Timestamp:
        """The last day that the job may use."""
        finished = last_finished_date((received.market for received in self.markets), self.now)
        return min(finished, pd.Timestamp(self.settings.end or finished))

    def done(self) -> pd.Timestamp | None:
        """The last day of the folder's results, less any that a misdated row had brought."""
        if self.stored is None or self.stored.last_date is None:
            return None
        return min(pd.Timestamp(self.stored.last_date), self._last_priced_date)

    @cached_property
    def _last_priced_date(self) -> pd.Timestamp:
        finished = last_finished_date((received.market for received in self.markets), self.now)
        return last_priced_date(self.markets, self.settings, finished)

    @cached_property
    def stock_models(self) -> tuple[str, ...]:
        """Whose rows `stocks` and `portfolios` keep. None, unless the returns are cumulative."""
        if not self.settings.cumulative:
            return ()
        return self.settings.stock_models or (CUMULATIVE.headline(self.settings.models),)

    def take_stock(self) -> None:
        """Count what has just been saved, and go on from it."""
        self.held = _held(self.folder)
        self.manifest.daily |= _has_issued(self.held)
        self.manifest.record = count_rows(self.folder)
        self.folder.write_manifest(self.manifest)
        self.stored = self.manifest.model_copy()


@contextmanager
def opened(request: Request, executor: Executor, command: Command) -> Iterator[Job]:
    folder = RunFolder(request.settings.out)
    folder.manifest()  # refuses someone else's folder before a lock file is put in it
    with locked(folder.path):
        require_whole_record(folder)
        stored, held = folder.manifest(), _held(folder)
        if stored:
            stored.daily |= _has_issued(held)
        is_daily, overwrite = bool(stored and stored.daily), request.settings.overwrite
        if is_daily and overwrite:
            raise InputError(
                f"{folder.path} holds forecasts that the daily job issued, and --overwrite never "
                "replaces those. Give another --out, with all the settings."
            )
        kept = stored if (is_daily or len(held)) and not overwrite else None
        try:
            yield _job(request, executor, command, stored, kept, held if kept else held.iloc[:0])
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
    stored: Manifest | None,
    kept: Manifest | None,
    held: pd.DataFrame,
) -> Job:
    """`kept` is `stored` where the folder has results that stay."""
    folder, now, forecasting = RunFolder(request.settings.out), current_time(), command != "ingest"
    settings = resolve(request, stored, has_results=kept is not None)
    models = build_models(settings, request.forecasters)
    _require_stock_models(settings, {*(model.name for model in models), *held["model"].unique()})
    if forecasting:
        require_targets(settings)
    if forecasting or kept:
        require_room(settings)
    failures: dict[str, DrnflowError] = {}
    keeping = Keeping(
        members=kept is not None and (kept.daily or command != "backtest"),
        failures=failures if kept and command == "forecast" else None,
    )
    markets = executor.stage(
        "ingest", lambda: receive_prices(request, settings, stored, now, keeping)
    )
    if forecasting:
        settings = with_start(settings, markets)
    books = load_books(request, settings, kept.portfolios if kept else (), markets)
    manifest = new_manifest(request, settings, markets, books)
    if kept:
        _require_the_same_past(folder, kept, manifest, settings)
        carried = (*_PROGRESS, *(() if forecasting else ("waits",)))
        manifest = manifest.model_copy(update={name: getattr(kept, name) for name in carried})
    return Job(
        executor, settings, folder, kept, held, markets, books, models, manifest, now, failures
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


def _require_stock_models(settings: Settings, models: set[str]) -> None:
    if unknown := sorted(set(settings.stock_models) - models):
        raise InputError(
            f"--stock-models names '{unknown[0]}', which is not in this run. Add it to --models."
        )
