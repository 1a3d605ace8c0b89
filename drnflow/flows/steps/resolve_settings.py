"""What a caller asked for, joined with what the run folder remembers."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pandas as pd
from pydantic_core import to_jsonable_python

from drnflow.data.market_prices import MarketPrices
from drnflow.data.markets import BUILT_IN_CALENDARS, find_market
from drnflow.data.readers.hints import Options
from drnflow.errors import InputError, option
from drnflow.flows.steps.mode import ConflictError
from drnflow.settings import CUMULATIVE_DEFAULTS, OF_HOLDINGS, Settings, merged
from drnflow.store.manifest import MANIFEST, Manifest

# Settings that a folder does not remember.
_OF_ONE_RUN = {"out", "end", "device", "dask", "prefect", "report", "overwrite", "drop"}
# Where the prices come from. They are inherited all together, or not at all.
_SOURCES = {"prices", "tickers", "markets"}
_READING = {"date_column", "ticker_column", "close_column", *OF_HOLDINGS}
# Not inherited when a run changes between one-day and cumulative returns.
_OF_THE_QUANTITY = {
    *CUMULATIVE_DEFAULTS,
    "support",
    "bandwidth",
    "options",
    "portfolio",
    "stock_models",
    "events",
    "feature",
}
# Settings by name, whose given entries are added to the folder's.
_MERGED = ("calendar", "members", "options", "portfolio", "feature", "quoted_in")
# Once a folder has results, a setting may change, or only be added to, or is fixed.
_MAY_CHANGE = {
    "prices",
    "tickers",
    "members",
    "corrections",
    "store",
    "events",
    "feature",
    "portfolio",
    "stock_models",
    *_READING,
}
_MAY_GROW = {"target", "models", "horizons", "options"}
FIXED_BY_RESULTS = set(Settings.model_fields) - _OF_ONE_RUN - _MAY_CHANGE - _MAY_GROW


@dataclass(frozen=True)
class Request:
    """Settings, and the inputs that only Python can give."""

    settings: Settings
    prices: Mapping[str, pd.DataFrame | MarketPrices] = field(default_factory=dict)
    members: Mapping[str, pd.DataFrame] = field(default_factory=dict)
    forecasters: Sequence[object] = ()  # `build_models` checks them
    portfolios: Mapping[str, Any] = field(default_factory=dict)
    events: Any = None
    features: Mapping[str, pd.Series | pd.DataFrame] = field(default_factory=dict)
    fx: pd.DataFrame | None = None


def remembered(settings: Settings) -> dict[str, Any]:
    """The part of the settings that a folder keeps. A start not yet settled follows the prices."""
    unsettled = {"start"} - settings.model_fields_set
    return to_jsonable_python(settings.model_dump(exclude=_OF_ONE_RUN | unsettled))


def file_options(settings: Settings) -> Options:
    """What the settings say about any file, as the keywords of every reader."""
    return Options(
        date_order=settings.date_order, decimal=settings.decimal, encoding=settings.encoding
    )


def resolve(request: Request, manifest: Manifest | None, has_results: bool) -> Settings:
    """The settings in force, with markets, targets and models spelled out.

    Refuses any that would change the folder's results.
    """
    given = request.settings.anchored(Path.cwd()).given()
    if not _names_sources(request):
        given = _without(given, _SOURCES)  # an empty one is as good as none
    stored = _stored_settings(manifest, request.settings.out) if manifest else Settings()
    settings = _inheriting(given, stored, new_sources=_names_sources(request))
    settings = _with_markets(settings, request, given)
    settings.require_known_models()
    settings = settings.replace(models=settings.model_names)
    settings = _without_dropped(settings, manifest)
    _require_cumulative_for_stocks(settings, request)

    if has_results and not settings.overwrite:
        _refuse_changes(stored, settings)
        settings = _added_to(stored, settings)
        require_targets(settings)
    if manifest:
        _require_frames_again(request, settings, manifest)
    return settings


def _names_sources(request: Request) -> bool:
    return bool(request.prices) or any(getattr(request.settings, name) for name in _SOURCES)


def _inheriting(given: dict[str, Any], stored: Settings, new_sources: bool) -> Settings:
    """What is given, and for all else what the folder remembers."""
    inherited = stored.given()
    if new_sources:
        inherited = _without(inherited, _SOURCES)
    if given.get("cumulative", stored.cumulative) != stored.cumulative:
        inherited = _without(inherited, _OF_THE_QUANTITY)
    values = inherited | given
    for name in _MERGED:
        if name in given:
            values[name] = merged(inherited.get(name), given[name])
    if given.get("leave_out"):  # given empty, it starts afresh
        values["leave_out"] = tuple(dict.fromkeys([*stored.leave_out, *given["leave_out"]]))
    return Settings(**values)


def _added_to(stored: Settings, settings: Settings) -> Settings:
    """With the folder's targets, horizons and models too, as a record is never cut back."""
    settings = settings.replace(
        target=(*stored.targets, *settings.targets),
        horizons=(*stored.horizons, *settings.horizons),
        models=(*stored.models, *settings.models),
    )
    return settings.replace(models=settings.model_names)


def _require_cumulative_for_stocks(settings: Settings, request: Request) -> None:
    is_given = {
        "portfolio": request.portfolios or settings.portfolio,
        "stock_models": settings.stock_models,
        "events": request.events is not None or settings.events,
        "feature": request.features or settings.feature,
    }
    for name in is_given:
        if is_given[name] and not settings.cumulative:
            raise InputError(
                f"{option(name)} is for cumulative returns. Add {option('cumulative', True)}.",
                advises=["cumulative"],
            )


def _without_dropped(settings: Settings, manifest: Manifest | None) -> Settings:
    droppable = [*settings.portfolio, *settings.feature]
    if manifest:
        droppable += [*manifest.portfolios, *manifest.features]
    if settings.events or (manifest and manifest.events):
        droppable.append("events")
    if unknown := {*settings.drop} - {*droppable}:
        raise InputError(
            f"{option('drop')} names '{min(unknown)}', and {settings.out} has "
            f"{', '.join(dict.fromkeys(droppable)) or 'no portfolio, feature or events'}."
        )
    return settings.replace(
        portfolio=_without(settings.portfolio, {*settings.drop}),
        feature=_without(settings.feature, {*settings.drop}),
        events=None if "events" in settings.drop else settings.events,
    )


def require_targets(settings: Settings) -> None:
    if settings.target == Settings().target and settings.target not in settings.markets:
        raise InputError(
            f"Say what to forecast, as with {option('target', settings.markets[0])} or "
            f"{option('target', 'all')}. The usual target, {settings.target}, is not "
            f"among the markets."
        )
    for target in settings.targets:
        if target not in settings.markets:
            raise InputError(
                f"The target, {target}, is not among the markets "
                f"({', '.join(settings.markets)}). Choose from those with {option('target')}."
            )


def _without(values: Mapping[str, Any], names: set[str]) -> dict[str, Any]:
    return {name: value for name, value in values.items() if name not in names}


def _stored_settings(manifest: Manifest, out: Path) -> Settings:
    """A file that has moved along with the folder is taken from its new place."""

    def followed(path: Path) -> Path:
        moved = Path(os.path.normpath(out.absolute() / os.path.relpath(path, manifest.location)))
        return moved if moved.exists() else path

    try:
        stored = Settings(**manifest.settings)
    except InputError as error:
        raise InputError(
            f"{out / MANIFEST} is damaged ({error}). Restore it from a backup, or give another "
            f"{option('out')}."
        ) from None
    return stored.with_paths(followed) if manifest.location else stored


def _with_markets(settings: Settings, request: Request, given: Mapping[str, Any]) -> Settings:
    """With the markets and the targets spelled out, and nothing kept for any other market."""
    with_source = [*request.prices, *settings.prices, *settings.tickers]
    if twice := {name for name in with_source if with_source.count(name) > 1}:
        raise InputError(f"The market '{twice.pop()}' is given two sources of prices. Keep one.")
    markets = sorted({*settings.markets, *with_source} or BUILT_IN_CALENDARS)

    named_by = {
        "calendar": given.get("calendar", ()),
        "members": [*given.get("members", ()), *request.members],
    }
    changes: dict[str, Any] = {"markets": markets}
    for setting, names in named_by.items():
        if unknown := set(names) - set(markets):
            raise InputError(
                f"{option(setting)} names '{unknown.pop()}', and the markets are "
                f"{', '.join(markets)}. Use the same name as for its prices."
            )
        by_market = getattr(settings, setting)
        changes[setting] = {name: by_market[name] for name in markets if name in by_market}

    if "all" in settings.targets and "all" not in markets:
        usual = Settings().target
        changes["target"] = sorted(markets, key=lambda name: name != usual)  # the usual one first
    elif "target" not in given and len(markets) == 1:
        changes["target"] = markets
    return settings.replace(**changes)


def _refuse_changes(stored: Settings, settings: Settings) -> None:
    before, after = _fixed(stored), _fixed(settings)
    for model in stored.model_names:
        old, new = stored.options_of(model), settings.options_of(model)
        chosen = {*stored.options.get(model, ()), *settings.options.get(model, ())}
        for key in sorted(chosen):
            before[f"{model}.{key}"] = str(old.get(key, "the default"))
            after[f"{model}.{key}"] = str(new.get(key, "the default"))
    differences = [
        f"{name} is {before[name]} there and {after[name]} here"
        for name in before
        if before[name] != after[name]
    ]
    if differences:
        raise ConflictError(
            f"{settings.out} holds results made with other settings: {'; '.join(differences)}."
        )


def _fixed(settings: Settings) -> dict[str, Any]:
    """The values that results depend on, with defaults spelled out."""
    return to_jsonable_python(settings.model_dump(include=FIXED_BY_RESULTS)) | {
        "support": settings.half_support,
        "bandwidth": settings.kernel_bandwidth,
        "calendar": [find_market(name, settings.calendar).calendar for name in settings.markets],
    }


def _require_frames_again(request: Request, settings: Settings, manifest: Manifest) -> None:
    """A DataFrame cannot be inherited, and a download or no list at all cannot replace it."""
    for name in set(settings.markets) & set(manifest.markets):
        record = manifest.markets[name]
        has_prices = name in (*request.prices, *settings.prices, *settings.tickers)
        has_members = name in (*request.members, *settings.members)
        is_lacking = {
            "prices": record.from_frame and not has_prices,
            "members": record.members_from_frame and not has_members,
        }
        for kind in is_lacking:
            if is_lacking[kind]:
                raise InputError(
                    f"The {kind} of {name} in {settings.out} came as a DataFrame. Pass it again, "
                    f"or give {option(kind, settings.out / kind / f'{name}.parquet', name)}."
                )
