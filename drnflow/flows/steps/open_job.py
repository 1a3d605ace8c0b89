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
from drnflow.flows.executors import Executor
from drnflow.flows.steps.load_portfolios import Portfolios, load_portfolios, with_earlier_choices
from drnflow.flows.steps.load_prices import receive_prices, with_start
from drnflow.flows.steps.load_side_inputs import SideInputs, load_side_inputs
from drnflow.flows.steps.mode import ConflictError, Mode
from drnflow.flows.steps.plan import LABEL_COLUMNS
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
from drnflow.store.manifest import Manifest, MarketRecord
from drnflow.store.record import count_rows, find_losses, require_whole_record

_LIBRARIES = ("drnflow", "numpy", "pandas", "pyarrow", "torch", "exchange-calendars", "yfinance")

Command = Literal["ingest", "backtest", "forecast"]


@dataclass(kw_only=True)
class Job:
    """One job's folder and inputs.

    Attributes:
        previous: the manifest of the results that the job builds on. None if its mode is NEW.
        manifest: the one that the job will store, which it fills in as it goes.
        recorded: the labels of the forecasts that the folder holds, a row each.
        failures: by market, the downloads that failed and were made up for by stored closes.
    """

    command: Command
    mode: Mode
    executor: Executor
    settings: Settings
    now: pd.Timestamp

    folder: RunFolder
    previous: Manifest | None
    manifest: Manifest
    recorded: pd.DataFrame

    markets: list[MarketPrices]
    failures: dict[str, DrnflowError]
    side_inputs: SideInputs
    portfolios: Portfolios
    models: list[NamedModel]

    def last_finished_date(self) -> pd.Timestamp:
        """The last day that the job may use."""
        if self.settings.end is None:
            return self._finished
        return min(self._finished, pd.Timestamp(self.settings.end))

    def last_date_done(self) -> pd.Timestamp | None:
        """The last day of the earlier results, or of the prices if a misdated row has gone."""
        if self.previous is None or self.previous.last_date is None:
            return None
        return min(pd.Timestamp(self.previous.last_date), self._last_priced)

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
        """By target, the last origin of the folder's backtest."""
        backtest = self.recorded[self.recorded["kind"] == "backtest"]
        origins = backtest.groupby("target")["origin_date"].max()
        return {str(target): day for target, day in origins.items()}

    def reread_record(self) -> None:
        """Call it after forecasts have been added to the folder or dropped from it."""
        self.recorded = _read_labels(self.folder)
        self.manifest.daily |= _has_issued(self.recorded)

    def commit(self) -> None:
        """The one step at which the folder changes."""
        self.manifest.record = count_rows(self.folder)
        self.folder.write_manifest(self.manifest)
        self.folder.commit()


@contextmanager
def open_job(request: Request, executor: Executor, command: Command) -> Iterator[Job]:
    """Lock the folder and read the inputs. A refusal is told the way out that this folder has."""
    with changing(request.settings.out) as folder:
        stored = folder.manifest()
        if stored:
            _deal_with_losses(folder, stored, command)
        recorded = _read_labels(folder)
        if stored:
            stored.daily |= _has_issued(recorded)
        mode = _choose_mode(command, request.settings, stored, has_forecasts=not recorded.empty)
        try:
            yield _load_job(
                request,
                executor=executor,
                command=command,
                mode=mode,
                folder=folder,
                previous=None if mode is Mode.NEW else stored,
                recorded=recorded.iloc[:0] if mode is Mode.NEW else recorded,
            )
        except InputError as error:
            if way_out := _way_out(error, command, mode):
                raise InputError(f"{error} {way_out}") from None
            raise


def _way_out(error: InputError, command: Command, mode: Mode) -> str | None:
    """For a conflict with the folder, or advice to change a setting that its results have fixed."""
    afresh = f"give another {option('out')}, with all the settings"
    if command == "backtest" and mode is not Mode.CONTINUED:
        afresh += f", or replace the backtest with {option('overwrite', True)}"
    if isinstance(error, ConflictError):
        return f"To start afresh, {afresh}."
    fixed = [option(name) for name in error.advises if name in FIXED_BY_RESULTS]
    if fixed and mode is not Mode.NEW:
        return f"This folder's results fix {', '.join(fixed)}: {afresh}."
    return None


def _deal_with_losses(folder: RunFolder, stored: Manifest, command: Command) -> None:
    """A backtest makes its own lost parts again. Nothing can make issued forecasts again."""
    if command == "backtest" and stored.holds_only_a_backtest:
        for loss in find_losses(folder, thoroughly=False):
            folder.remove_part(loss.table, loss.part)
            stored.backtests = {}
    else:
        require_whole_record(folder, stored)


def _choose_mode(
    command: Command, given: Settings, stored: Manifest | None, has_forecasts: bool
) -> Mode:
    if stored and stored.daily:
        if given.overwrite:
            raise InputError(
                f"{given.out} holds forecasts that the daily job issued, and "
                f"{option('overwrite')} never replaces those. Give another {option('out')}, with "
                "all the settings."
            )
        return Mode.CONTINUED
    if stored is None or not has_forecasts or given.overwrite:
        return Mode.NEW
    return Mode.REMADE if command == "backtest" else Mode.CONTINUED


def _load_job(
    request: Request,
    *,
    executor: Executor,
    command: Command,
    mode: Mode,
    folder: RunFolder,
    previous: Manifest | None,
    recorded: pd.DataFrame,
) -> Job:
    stored = folder.manifest()  # even a NEW job inherits its settings, such as an ingest's
    now = current_time()
    settings = resolve(request, stored, has_results=mode is not Mode.NEW)
    models = build_models(settings, request.forecasters)
    _require_stock_models(settings, models, recorded)
    if command != "ingest":
        require_targets(settings)
    if command != "ingest" or mode is not Mode.NEW:
        require_room(settings)

    # A daily run issues what it can, and only then fails for a bad download or portfolio.
    defer_faults = command == "forecast" and mode is Mode.CONTINUED
    failures: dict[str, DrnflowError] = {}
    markets = receive_prices(
        request,
        settings,
        stored,
        now,
        executor=executor,
        mode=mode,
        failures=failures if defer_faults else None,
    )
    if command != "ingest":
        settings = with_start(settings, markets)
    side_inputs = load_side_inputs(request, settings, previous, mode)
    settings = with_earlier_choices(settings, previous, markets)
    listings = side_inputs.listings(markets, settings)
    portfolios = load_portfolios(request, settings, previous, listings, defer_faults=defer_faults)
    files = {name: path for name, path in settings.portfolio.items() if name in portfolios.targets}
    settings = settings.replace(portfolio=files)
    models = _knowing_of(side_inputs, models)

    manifest = _new_manifest(request, settings, markets, side_inputs, portfolios)
    manifest.led_models = _led_models(models, previous)
    if previous:
        _require_the_same_past(folder, previous, manifest, settings)
        manifest = _with_progress_of(previous, manifest, command, mode)
    return Job(
        command=command,
        mode=mode,
        executor=executor,
        settings=settings,
        now=now,
        folder=folder,
        previous=previous,
        manifest=manifest,
        recorded=recorded,
        markets=markets,
        failures=failures,
        side_inputs=side_inputs,
        portfolios=portfolios,
        models=models,
    )


def _knowing_of(side_inputs: SideInputs, models: list[NamedModel]) -> list[NamedModel]:
    """Results dates or a feature give the models new revisions: older fits would ignore them."""
    has_events, features = side_inputs.events is not None, list(side_inputs.features)
    if not (has_events or features):
        return models
    given = has_events, features
    return [replace(model, revision=digest(model.revision, given)) for model in models]


def _led_models(models: Sequence[NamedModel], previous: Manifest | None) -> list[str]:
    """As each model says of itself. One that is absent from this job keeps what it said."""
    said = dict.fromkeys(previous.led_models if previous else (), True)
    said |= {model.name: model.is_led for model in models}
    return sorted(name for name, is_led in said.items() if is_led)


def _require_stock_models(
    settings: Settings, models: Sequence[NamedModel], recorded: pd.DataFrame
) -> None:
    known = {model.name for model in models} | set(recorded["model"].unique())
    if unknown := set(settings.stock_models) - known:
        raise InputError(
            f"{option('stock_models')} names '{min(unknown)}', which is not in this run. Add it "
            f"to {option('models')}."
        )


def _with_progress_of(previous: Manifest, new: Manifest, command: Command, mode: Mode) -> Manifest:
    """The new manifest, which describes the inputs, with how far the earlier jobs have come."""
    carried = {"last_date", "replayed", "daily", "backtests", "revised"}
    if mode is Mode.CONTINUED:
        carried.add("windows")
    manifest = new.model_copy(update=previous.model_dump(include=carried))
    if command == "ingest":  # it issues nothing, so what was waiting still is
        manifest.waits = previous.waits
    return manifest


def _new_manifest(
    request: Request,
    settings: Settings,
    markets: Sequence[MarketPrices],
    side_inputs: SideInputs,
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
        events=side_inputs.events is not None,
        features=list(side_inputs.features),
    )


def _require_the_same_past(
    folder: RunFolder, previous: Manifest, new: Manifest, settings: Settings
) -> None:
    """Where the stored closes have been deleted, the source has to make up for them."""
    if previous.simulated != new.simulated:
        raise ConflictError(f"{folder.path} cannot hold both simulated and real results.")
    for name, before in previous.markets.items():
        path = folder.path / "prices" / f"{name}.parquet"
        if not path.exists():
            first = max(before.first_date, settings.start)
            last = min(before.last_date, previous.last_date or first)
            if new.markets[name].first_date > first or new.markets[name].last_date < last:
                raise ConflictError(
                    f"{path} is missing. Restore it from a backup, or give prices of {name} that "
                    f"run from {first} to {last} or later."
                )
            notify(f"{path} is missing, and is made again from {new.markets[name].source}.")


def _has_issued(recorded: pd.DataFrame) -> bool:
    return bool((recorded["kind"] != "backtest").any())


def _read_labels(folder: RunFolder) -> pd.DataFrame:
    return folder.read("forecasts", LABEL_COLUMNS).to_pandas()
