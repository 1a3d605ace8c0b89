"""Fitted states under models/: a safetensors file each, named and checked by its hash."""

import hashlib
import json
from collections.abc import Collection, Mapping, Sequence
from typing import Annotated, Any, NamedTuple

import pandas as pd
import pyarrow as pa
from pydantic import BaseModel, Field
from pydantic_core import to_json

from drnflow.errors import DrnflowError
from drnflow.features.windows import Window
from drnflow.setting_types import Name
from drnflow.store.folder import RunFolder
from drnflow.store.migrations import FORMAT_VERSION, steps_from
from drnflow.store.schemas import SCHEMAS

_INDEX = "models/index.json"


class FitKey(NamedTuple):
    model: str
    target: str
    window: int
    horizon: int
    revision: str


class Fit(BaseModel):
    model: Name
    target: Name
    window: int
    horizon: int
    revision: str
    sha256: Annotated[str, Field(pattern="^[0-9a-f]{64}$")]
    seconds: float
    info: Mapping[str, Any]

    @property
    def key(self) -> FitKey:
        return FitKey(self.model, self.target, self.window, self.horizon, self.revision)

    @property
    def file(self) -> str:
        return f"models/{self.model}-{short_hash(self.sha256)}.safetensors"


def short_hash(sha256: str) -> str:
    return sha256[:16]


class FitStore:
    """New fits stay in memory until `save`. `afresh` sets aside, then deletes, the stored ones."""

    def __init__(self, folder: RunFolder, afresh: bool) -> None:
        self._folder = folder
        self._unsaved: dict[str, bytes] = {}
        self._indexed = {fit.key: fit for fit in _read_index(folder)}
        self.fits = {} if afresh else dict(self._indexed)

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
        sha256 = hashlib.sha256(state).hexdigest()
        self.fits[key] = Fit(**key._asdict(), sha256=sha256, seconds=seconds, info=info)
        self._unsaved[self.fits[key].file] = state

    def keep_only(self, revisions: Collection[str]) -> None:
        self.fits = {key: fit for key, fit in self.fits.items() if key.revision in revisions}

    def save(self) -> None:
        """The index never names a file that is not there."""
        for name, state in self._unsaved.items():
            self._folder.write_bytes(name, state)
        if self.fits != self._indexed:
            self.write_index()
        before, after = ({fit.file for fit in each.values()} for each in (self._indexed, self.fits))
        for name in before - after:
            (self._folder.path / name).unlink(missing_ok=True)
        self._unsaved, self._indexed = {}, dict(self.fits)

    def write_index(self) -> None:
        fits = [self.fits[key].model_dump() for key in sorted(self.fits)]
        index = {"format_version": FORMAT_VERSION, "fits": fits}
        self._folder.write_bytes(_INDEX, to_json(index, indent=1))

    def table(self, target: str, windows: Sequence[Window], dates: pd.DatetimeIndex) -> pa.Table:
        """One target's part of the `windows` table: a row a fit."""
        spans = [_segment_dates(window, dates) for window in windows]
        rows = []
        for key, fit in sorted(self.fits.items()):
            if key.target == target and fit.window < len(spans):
                details = dict(fit.info)
                rows.append(
                    key._asdict()
                    | spans[fit.window]
                    | {
                        "train_loss": details.pop("train_loss", None),
                        "validation_loss": details.pop("validation_loss", None),
                        "n_parameters": details.pop("parameters", 0),
                        "seconds": fit.seconds,
                        "state": short_hash(fit.sha256),
                        "details": json.dumps(details),
                    }
                )
        return pa.Table.from_pylist(rows, SCHEMAS["windows"])


def _read_index(folder: RunFolder) -> list[Fit]:
    path = folder.path / _INDEX
    if not path.exists():
        return []
    try:
        index = json.loads(path.read_bytes())
        version, fits = (
            (1, index) if isinstance(index, list) else (index["format_version"], index["fits"])
        )
        for step in steps_from(version):
            fits = [step.fit(fit, folder.first_target) for fit in fits]
        return [Fit.model_validate(fit) for fit in fits]
    except (ValueError, KeyError, TypeError):
        raise DrnflowError(
            f"{path} is damaged. Restore it, or delete it to have the models fitted again."
        ) from None


def _segment_dates(window: Window, dates: pd.DatetimeIndex) -> dict[str, pd.Timestamp]:
    return {
        "train_start": dates[window.train_start],
        "train_end": dates[window.validation_start - 1],
        "validation_start": dates[window.validation_start],
        "validation_end": dates[window.test_start - 1],
        "test_start": dates[window.test_start],
        "test_end": dates[window.test_stop - 1],
    }
