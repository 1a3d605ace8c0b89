"""What every job begins with: a locked folder, the settings in force, and the prices."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property

import pandas as pd

from drnflow.catalogue import CUMULATIVE
from drnflow.data.market_prices import MarketPrices
from drnflow.data.markets import current_time
from drnflow.errors import InputError
from drnflow.features.period import last_finished_date
from drnflow.files import locked
from drnflow.flows.executors.local import Executor
from drnflow.flows.steps.load_prices import receive_prices, with_start
from drnflow.flows.steps.load_weights import Book, load_books
from drnflow.flows.steps.plan import HELD_COLUMNS
from drnflow.flows.steps.refusals import refuse_other_prices, refuse_to_lose_issued
from drnflow.flows.steps.resolve_settings import Request, require_targets, resolve
from drnflow.flows.steps.save import new_manifest
from drnflow.models.registry import NamedModel, build_models
from drnflow.settings import Settings
from drnflow.store.folder import RunFolder
from drnflow.store.manifest import Manifest

_PROGRESS = ("last_date", "windows", "replayed")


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

    def last_finished_date(self) -> pd.Timestamp:
        """The last day that the job may use."""
        finished = last_finished_date((received.market for received in self.markets), self.now)
        return min(finished, pd.Timestamp(self.settings.end or finished))

    @cached_property
    def stock_models(self) -> tuple[str, ...]:
        """Whose rows `stocks` and `portfolios` keep. None, unless the returns are cumulative."""
        if not self.settings.cumulative:
            return ()
        return self.settings.stock_models or (CUMULATIVE.headline(self.settings.models),)

    def take_stock(self) -> None:
        """Go on from what has just been saved."""
        self.stored, self.held = self.manifest.model_copy(), _held(self.folder)


@contextmanager
def opened(request: Request, executor: Executor, forecasting: bool = True) -> Iterator[Job]:
    folder = RunFolder(request.settings.out)
    folder.manifest()  # refuses someone else's folder before a lock file is put in it
    with locked(folder.path):
        stored, held, now = folder.manifest(), _held(folder), current_time()
        settings = resolve(request, stored, has_results=not held.empty)
        if settings.overwrite:
            refuse_to_lose_issued(folder, held)
            held = held.iloc[:0]
        models = build_models(settings, request.forecasters)
        _require_stock_models(
            settings, {*(model.name for model in models), *held["model"].unique()}
        )
        if forecasting:
            require_targets(settings)
        markets = executor.stage("ingest", lambda: receive_prices(request, settings, stored, now))
        if forecasting:
            settings = with_start(settings, markets)
        kept = None if held.empty else stored
        books = load_books(request, settings, kept.portfolios if kept else (), markets)
        manifest = new_manifest(request, settings, markets, books)
        if kept:
            for received in markets:
                refuse_other_prices(folder, received, settings.start)
            carried = (*_PROGRESS, *(() if forecasting else ("waits",)))
            manifest = manifest.model_copy(update={name: getattr(kept, name) for name in carried})
        yield Job(executor, settings, folder, kept, held, markets, books, models, manifest, now)


def _held(folder: RunFolder) -> pd.DataFrame:
    return folder.read("forecasts", HELD_COLUMNS).to_pandas()


def _require_stock_models(settings: Settings, models: set[str]) -> None:
    if unknown := sorted(set(settings.stock_models) - models):
        raise InputError(
            f"--stock-models names '{unknown[0]}', which is not in this run. Add it to --models."
        )
