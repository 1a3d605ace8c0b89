"""What a fit learned, in a form that is stored without pickle."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import safetensors.numpy
from numpy.typing import NDArray

_INFO_KEY = "__info__"


@dataclass(frozen=True)
class State:
    """All that a fit learned: arrays, and facts that JSON can hold.

    The keys `parameters`, `train_loss` and `validation_loss` of `info` fill those columns of the
    `windows` table, and the others its `details`.

    >>> state = State({"weights": np.ones(3)}, {"parameters": 3})
    >>> State.from_bytes(state.to_bytes()).info
    {'parameters': 3}
    """

    arrays: Mapping[str, NDArray[Any]] = field(default_factory=dict)
    info: Mapping[str, Any] = field(default_factory=dict)

    def to_bytes(self) -> bytes:
        """A safetensors file that holds the JSON too, so that one hash covers both."""
        info = json.dumps(dict(self.info), sort_keys=True, allow_nan=False).encode()
        arrays = {name: np.array(array, order="C") for name, array in self.arrays.items()}
        return safetensors.numpy.save(arrays | {_INFO_KEY: np.frombuffer(info, np.uint8)})

    @classmethod
    def from_bytes(cls, data: bytes) -> "State":
        arrays = safetensors.numpy.load(data)
        info = json.loads(arrays.pop(_INFO_KEY).tobytes())
        return cls(arrays, info)
