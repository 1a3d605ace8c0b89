"""manifest.json: what a run folder holds, and what made it."""

import datetime
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ValidationError

from drnflow.errors import InputError

FORMAT_VERSION = 1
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


class Wait(BaseModel):
    """A finished trading day whose forecast was not issued, for want of prices."""

    day: datetime.date
    markets: list[str]
    overdue: bool  # by so long that a retry will not help

    def __str__(self) -> str:
        markets = ", ".join(self.markets)
        if self.overdue:
            return f"The prices of {markets} are out of date: they stop well before {self.day}."
        return (
            f"The forecast from {self.day} is waiting for the closes of {markets}. "
            "Run again when they are in."
        )


class Manifest(BaseModel):
    format_version: int = FORMAT_VERSION
    settings: dict[str, Any]
    libraries: dict[str, str]
    markets: dict[str, MarketRecord]
    last_date: datetime.date | None = None  # of the prices that the tables follow from
    windows: list[list[str]] = []  # the first training, validation and test date of each
    waiting: Wait | None = None
    replayed: bool = False  # some forecasts were issued as of a date in the past

    @property
    def simulated(self) -> bool:
        return any(market.simulated for market in self.markets.values())

    @property
    def quantity(self) -> str:
        """What every figure from this folder is a figure of."""
        return describe_returns(self.settings["smoothing"], self.simulated)


class _Versioned(BaseModel):
    format_version: int


def describe_returns(smoothing: int, simulated: bool) -> str:
    returns = "raw returns" if smoothing == 1 else f"{smoothing}-day smoothed returns"
    return f"simulated {returns}" if simulated else returns


def read_manifest(folder: Path) -> Manifest | None:
    path = folder / MANIFEST
    if not path.is_file():
        return None
    text = path.read_bytes()
    try:
        version = _Versioned.model_validate_json(text).format_version
        if version > FORMAT_VERSION:
            raise InputError(
                f"{folder} has format {version}, and this drnflow reads up to {FORMAT_VERSION}. "
                "Upgrade drnflow."
            )
        return Manifest.model_validate_json(text)
    except ValidationError as error:
        raise InputError(
            f"{path} is damaged or is not drnflow's ({error.errors()[0]['msg']}). "
            "Restore it from a backup, or choose another folder."
        ) from None
