"""Checks on what a caller hands to the library."""

from numbers import Integral

import numpy as np
from numpy.typing import ArrayLike

from drnflow.distributions.grid import Floats
from drnflow.distributions.samples import as_floats
from drnflow.errors import InputError

_SUM_TOLERANCE = 1e-3  # lets rounded pmfs in, and keeps densities and counts out
_LARGEST = 1e8  # of any option that is a number


def as_numbers(name: str, values: ArrayLike) -> Floats:
    try:
        return np.asarray(as_floats(values), order="C")
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} is not an array of numbers ({error}); give one.") from error


def as_pmfs(name: str, values: ArrayLike, layouts: dict[int, str]) -> Floats:
    """Pmfs on the last axis, in float64. `layouts` describes each allowed rank."""
    pmfs = as_numbers(name, values)
    if pmfs.ndim not in layouts or 0 in pmfs.shape[1:]:
        raise InputError(f"{name} has shape {pmfs.shape}; give {' or '.join(layouts.values())}.")
    if pmfs.size and not pmfs.min() >= 0:  # which NaN fails too
        place = np.argwhere(~(pmfs >= 0))[0]
        raise InputError(
            f"{name}{place.tolist()} is {pmfs[tuple(place)]}, which is no probability; "
            "give finite values of 0 or more."
        )
    totals = np.einsum("...b->...", pmfs)
    wrong = np.abs(totals - 1) > _SUM_TOLERANCE
    if wrong.any():
        place = np.argwhere(wrong)[0]
        raise InputError(
            f"{name}{place.tolist()} sums to {totals[tuple(place)]:.6g}, not 1; "
            "divide each distribution by its sum over the bins, which are the last axis."
        )
    return pmfs


def as_inputs(X: ArrayLike) -> Floats:
    """Checked pmfs, (n, inputs, bins)."""
    return with_node_axis(as_pmfs("X", X, layouts={3: "(n, inputs, bins)", 2: "(n, bins)"}))


def as_pairs(X: ArrayLike, y: ArrayLike) -> tuple[Floats, Floats]:
    """Checked inputs, and labels that keep their shape and sum to exactly 1."""
    inputs = as_inputs(X)
    labels = as_pmfs("y", y, layouts={2: "(n, bins)", 3: "(n, outputs, bins)"})
    if len(inputs) != len(labels) or not len(inputs):
        raise InputError(
            f"X has {len(inputs)} rows and y has {len(labels)}; give one or more pairs."
        )
    return inputs, labels / labels.sum(-1, keepdims=True)


def with_node_axis(pmfs: Floats) -> Floats:
    """(n, bins) -> (n, 1, bins). Pmfs that have the axis already stay as they are."""
    return pmfs if pmfs.ndim == 3 else pmfs[:, None]


def per_input(name: str, values: ArrayLike, inputs: int, least: float) -> Floats:
    """One number or one for each input -> (inputs,)."""
    numbers = as_numbers(name, values)
    if numbers.shape not in ((), (inputs,)) or not _within(numbers, least):
        raise InputError(
            f"{name} is {values!r}; give one number from {least:g} to {_LARGEST:g}, "
            f"or one for each of the {inputs} inputs."
        )
    return np.full(inputs, numbers)


def check_number(name: str, value: float, least: float) -> None:
    number = as_numbers(name, value)
    if number.ndim or not _within(number, least):
        raise InputError(f"{name} is {value!r}; give one number from {least:g} to {_LARGEST:g}.")


def _within(numbers: Floats, least: float) -> bool:
    return bool(((numbers >= least) & (numbers <= _LARGEST)).all())


def check_count(name: str, value: object, least: int = 1) -> None:
    if not isinstance(value, Integral) or int(value) < least:
        raise InputError(f"{name} is {value!r}; give a whole number of {least} or more.")


def check_device(name: str) -> None:
    kind, _, index = str(name).partition(":")
    if kind not in ("cpu", "cuda") or not (index or "0").isdecimal():
        raise InputError(f"device is {name!r}; give 'cpu', 'cuda' or a GPU such as 'cuda:1'.")
    if kind == "cuda":
        import torch

        if int(index or 0) >= torch.cuda.device_count():
            raise InputError(
                f"device is {name!r}, but torch sees {torch.cuda.device_count()} GPUs; "
                "use 'cpu', or install a CUDA build of torch on a machine with a GPU."
            )
