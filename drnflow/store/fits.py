"""Fitted states under models/: a safetensors file each, named and checked by its hash."""

import hashlib
import json
from collections.abc import Mapping, Sequence
from typing import Annotated, Any

import pandas as pd
import pyarrow as pa
from pydantic import BaseModel, Field, TypeAdapter, ValidationError

from drnflow.errors import DrnflowError
from drnflow.features.windows import Window
from drnflow.settings import Name
from drnflow.store.folder import RunFolder
from drnflow.store.schemas import SCHEMAS

_INDEX = "models/index.json"

FitKey = tuple[str, int, int]  # model, window, horizon


class Fit(BaseModel):
    model: Name
    window: int
    horizon: int
    sha256: Annotated[str, Field(pattern="^[0-9a-f]{64}$")]
    seconds: float
    info: Mapping[str, Any]

    @property
    def file(self) -> str:
        return f"models/{self.model}-{short_hash(self.sha256)}.safetensors"


_FITS = TypeAdapter(list[Fit])


def short_hash(sha256: str) -> str:
    return sha256[:16]


class FitStore:
    """New fits stay in memory until `save`. `afresh` sets aside, then deletes, the stored ones."""

    def __init__(self, folder: RunFolder, afresh: bool) -> None:
        self._folder = folder
        self._unsaved: dict[str, bytes] = {}
        index = folder.path / _INDEX
        try:
            stored = _FITS.validate_json(index.read_bytes()) if index.exists() else []
        except ValidationError:
            raise DrnflowError(
                f"{index} is damaged. Restore it, or delete it to have the models fitted again."
            ) from None
        self._obsolete = [*(fit.file for fit in stored), _INDEX] if afresh else []
        self.fits = {} if afresh else {(fit.model, fit.window, fit.horizon): fit for fit in stored}

    def load(self, key: FitKey) -> bytes | None:
        """The stored state, or None where there is none and the model has to be fitted."""
        fit = self.fits.get(key)
        if fit is None or not (path := self._folder.path / fit.file).exists():
            return None
        state = path.read_bytes()
        if hashlib.sha256(state).hexdigest() != fit.sha256:
            raise DrnflowError(
                f"{path} does not match its hash in {_INDEX}. Restore it from a backup, or "
                "delete it to have the model fitted again."
            )
        return state

    def add(self, key: FitKey, state: bytes, seconds: float, info: Mapping[str, Any]) -> None:
        model, window, horizon = key
        sha256 = hashlib.sha256(state).hexdigest()
        self.fits[key] = Fit(
            model=model, window=window, horizon=horizon, sha256=sha256, seconds=seconds, info=info
        )
        self._unsaved[self.fits[key].file] = state

    def save(self) -> None:
        """The index goes last, so that it never names a file that is not there."""
        for name in self._obsolete:
            (self._folder.path / name).unlink(missing_ok=True)
        for name, state in self._unsaved.items():
            self._folder.write_bytes(name, state)
        if self._unsaved:
            fits = [self.fits[key] for key in sorted(self.fits)]
            self._folder.write_bytes(_INDEX, _FITS.dump_json(fits, indent=1))

    def table(self, windows: Sequence[Window], dates: pd.DatetimeIndex) -> pa.Table:
        """The `windows` table: a row a fit."""
        spans = [_segment_dates(window, dates) for window in windows]
        rows = []
        for _, fit in sorted(self.fits.items()):
            details = dict(fit.info)
            rows.append(
                fit.model_dump(include={"model", "window", "horizon", "seconds"})
                | spans[fit.window]
                | {
                    "train_loss": details.pop("train_loss", None),
                    "validation_loss": details.pop("validation_loss", None),
                    "n_parameters": details.pop("parameters", 0),
                    "state": short_hash(fit.sha256),
                    "details": json.dumps(details),
                }
            )
        return pa.Table.from_pylist(rows, SCHEMAS["windows"])


def _segment_dates(window: Window, dates: pd.DatetimeIndex) -> dict[str, pd.Timestamp]:
    return {
        "train_start": dates[window.train_start],
        "train_end": dates[window.validation_start - 1],
        "validation_start": dates[window.validation_start],
        "validation_end": dates[window.test_start - 1],
        "test_start": dates[window.test_start],
        "test_end": dates[window.test_stop - 1],
    }
