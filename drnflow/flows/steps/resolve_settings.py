"""What a caller asked for, joined with what the run folder remembers."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pandas as pd

from drnflow.data.markets import BUILT_IN_CALENDARS, find_market
from drnflow.errors import InputError
from drnflow.models.interface import Model
from drnflow.settings import Settings
from drnflow.store.manifest import Manifest

_OF_ONE_RUN = {"out", "end", "device", "dask", "prefect", "report", "overwrite"}
_SOURCES = {"prices", "tickers", "markets"}
_READING = {"date_order", "decimal", "date_column", "ticker_column", "close_column", "encoding"}
_MAY_CHANGE = {"prices", "tickers", "members", "corrections", "store", *_READING}
_MAY_GROW = {"models", "horizons"}


@dataclass(frozen=True)
class Request:
    """Settings, and the inputs that only Python can give."""

    settings: Settings
    prices: Mapping[str, pd.DataFrame] = field(default_factory=dict)
    members: Mapping[str, pd.DataFrame] = field(default_factory=dict)
    forecasters: Sequence[Model] = ()


def remembered(settings: Settings) -> dict[str, Any]:
    """The part of the settings that a folder keeps for later runs."""
    return settings.model_dump(mode="json", exclude=_OF_ONE_RUN)


def resolve(request: Request, manifest: Manifest | None, has_results: bool) -> Settings:
    """The settings in force, with `markets` filled in. Refuses any that would change results."""
    given = request.settings.anchored(Path.cwd()).given()
    inherited = dict(manifest.settings) if manifest else {}
    if request.prices or any(given.get(name) for name in _SOURCES):
        inherited = {name: value for name, value in inherited.items() if name not in _SOURCES}
    else:
        given = {name: value for name, value in given.items() if name not in _SOURCES}
    settings = Settings(**inherited | given)

    named = [*request.prices, *settings.prices, *settings.tickers]
    markets = sorted({*(settings.markets or named or BUILT_IN_CALENDARS), *named})
    if twice := {name for name in named if named.count(name) > 1}:
        raise InputError(f"The market '{twice.pop()}' is given two sources of prices. Keep one.")
    changes: dict[str, Any] = {"markets": markets}
    for option, names in (("calendar", ()), ("members", request.members)):
        if unknown := {*given.get(option, ()), *names} - {*markets}:
            raise InputError(
                f"--{option} names '{unknown.pop()}', and the markets are {', '.join(markets)}. "
                "Use the same name as for its prices."
            )
        merged = inherited.get(option, {}) | given.get(option, {})
        changes[option] = {name: merged[name] for name in markets if name in merged}
    if "target" not in given and len(markets) == 1:
        changes["target"] = markets[0]
    settings = settings.replace(**changes)

    if manifest and has_results and not settings.overwrite:
        stored = Settings(**manifest.settings)
        _refuse_changes(stored, settings)
        grown = {name: (*getattr(stored, name), *getattr(settings, name)) for name in _MAY_GROW}
        settings = settings.replace(**grown)
    if manifest:
        _require_frames_again(request, settings, manifest)
    return settings


def _refuse_changes(stored: Settings, settings: Settings) -> None:
    before, after = _fixed(stored), _fixed(settings)
    differences = [
        f"{name} is {before[name]} there and {after[name]} here"
        for name in before
        if before[name] != after[name]
    ]
    if differences:
        raise InputError(
            f"{settings.out} holds results made with other settings: {'; '.join(differences)}. "
            "Give another --out, or replace a backtest with --overwrite."
        )


def _fixed(settings: Settings) -> dict[str, Any]:
    """The values that results depend on, with defaults spelled out."""
    return settings.model_dump(mode="json", exclude=_OF_ONE_RUN | _MAY_CHANGE | _MAY_GROW) | {
        "support": settings.half_support,
        "bandwidth": settings.kernel_bandwidth,
        "calendar": [find_market(name, settings.calendar).calendar for name in settings.markets],
    }


def _require_frames_again(request: Request, settings: Settings, manifest: Manifest) -> None:
    """A DataFrame cannot be inherited, and a download or no list at all is no stand-in for it."""
    for name in set(settings.markets) & set(manifest.markets):
        record = manifest.markets[name]
        for kind, from_frame, sources in (
            ("prices", record.from_frame, (*request.prices, *settings.prices, *settings.tickers)),
            ("members", record.members_from_frame, (*request.members, *settings.members)),
        ):
            if from_frame and name not in sources:
                raise InputError(
                    f"The {kind} of {name} in {settings.out} came as a DataFrame. Pass it again, "
                    f"or give --{kind} {name}={settings.out / kind / name}.parquet."
                )
