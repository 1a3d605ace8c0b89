"""manifest.json: what a run folder holds, and what made it."""

import datetime
import json
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, PositiveInt, ValidationError, field_validator

from drnflow.errors import InputError, option
from drnflow.features.quantity import describe_returns
from drnflow.store.migrations import FORMAT_VERSION, steps_from
from drnflow.store.staging import StagedFiles

MANIFEST = "manifest.json"


class MarketRecord(BaseModel):
    """Where one market's prices came from."""

    source: str
    from_frame: bool  # handed over as a DataFrame, so a later run cannot fetch it again
    calendar: str | None
    simulated: bool
    fingerprint: str
    tickers: int
    first_date: datetime.date
    last_date: datetime.date
    members: str | None  # the member list's version, if there is a list
    members_from_frame: bool
    survivors_only: bool
    date_order: Literal["day", "month"] | None = None


class Wait(BaseModel):
    """A target's finished trading day whose forecast was not issued, and why."""

    target: str
    day: datetime.date
    markets: list[str]
    overdue: bool  # by so long that a retry will not help
    since: datetime.date | None = None  # if overdue, the last day that could be an origin
    tickers: list[str] = []  # held by a portfolio, and without a close
    reason: str | None = None  # the whole notice, where it is not that closes are missing

    def __str__(self) -> str:
        if self.reason:
            return self.reason
        markets = ", ".join(self.markets)
        if self.overdue:
            last = f"the last usable day is {self.since}, and " if self.since else ""
            return f"The prices of {markets} are out of date: {last}{self.day} has finished."
        if self.tickers:
            markets += f", and above all {', '.join(self.tickers)}, which a portfolio holds"
        return (
            f"The {self.target} forecast from {self.day} is waiting for the closes of {markets}. "
            "Run again when they are in."
        )


class Manifest(BaseModel):
    format_version: PositiveInt = FORMAT_VERSION  # on disk; the fields are always the newest's
    settings: dict[str, Any]
    location: Path | None = None  # where the folder was when the settings' paths were written
    libraries: dict[str, str]
    markets: dict[str, MarketRecord]
    portfolios: list[str] = []  # the user's own, whose weights the folder keeps
    events: bool = False  # it keeps results dates
    features: list[str] = []
    led_models: list[str] = []  # whose forecasts of a market respond to the other markets' moves
    last_date: datetime.date | None = None  # of the prices that the tables follow from
    # For each target, the first training, validation and test date of each window.
    windows: dict[str, list[list[str]]] = {}
    waits: list[Wait] = []
    replayed: bool = False  # some forecasts were issued as of a date in the past
    daily: bool = False  # the daily job has issued forecasts here
    record: dict[str, dict[str, int]] = {}  # the rows of each part of the record
    backtests: dict[str, str] = {}  # for each target, a hash of the inputs behind its backtest
    revised: bool = False  # prices or members behind the backtest have changed since it was made

    @field_validator("settings")
    @classmethod
    def _require_essentials(cls, settings: dict[str, Any]) -> dict[str, Any]:
        if not (isinstance(settings["target"], str) and isinstance(settings["smoothing"], int)):
            raise ValueError("its settings are not drnflow's")
        return settings

    @property
    def targets(self) -> list[str]:
        return self.settings["target"].split(",")

    @property
    def waiting(self) -> Wait | None:
        """The first of `waits`, or None where every target's newest forecast is issued."""
        return self.waits[0] if self.waits else None

    @property
    def holds_only_a_backtest(self) -> bool:
        """Format 1 did not say whether the daily job had run."""
        return not self.daily and self.format_version > 1

    @property
    def simulated(self) -> bool:
        return any(market.simulated for market in self.markets.values())

    @property
    def cumulative(self) -> bool:
        return self.settings.get("cumulative", False)

    @property
    def quantity(self) -> str:
        """What every figure from this folder is a figure of."""
        return self.quantity_at(None)

    def quantity_at(self, horizon: int | None) -> str:
        return describe_returns(
            self.settings["smoothing"], self.cumulative, self.simulated, horizon
        )


class _Versioned(BaseModel):
    format_version: PositiveInt


def require_known_format(path: Path, version: int) -> None:
    if version > FORMAT_VERSION:
        raise InputError(
            f"{path} has format {version}, from a newer drnflow, and this one reads up to "
            f"{FORMAT_VERSION}. Upgrade drnflow."
        )


def read_manifest(folder: Path, staging: bool = False) -> Manifest | None:
    path = StagedFiles(folder, staging).find(MANIFEST)
    if path is None:
        return None
    text = path.read_bytes()
    try:
        version = _Versioned.model_validate_json(text).format_version
        require_known_format(folder, version)
        content = json.loads(text)
        for step in steps_from(version):
            content = step.manifest(content)
        return Manifest.model_validate(content)
    except (ValidationError, KeyError, TypeError) as error:
        reason = error.errors()[0]["msg"] if isinstance(error, ValidationError) else repr(error)
        raise InputError(
            f"{path} is damaged or is not drnflow's ({reason}). "
            f"Restore it from a backup, or give another {option('out')}."
        ) from None
