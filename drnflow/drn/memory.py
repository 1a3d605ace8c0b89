"""What a fit holds in memory besides its data, estimated before any of it is allocated."""

from collections.abc import Sequence
from itertools import pairwise

from drnflow.drn.fitted import ROWS_AT_ONCE
from drnflow.errors import InputError

_KERNEL_BYTES = 24  # for each value of one node's kernels: a few copies in float64
LARGEST_BLOCK = 700  # the most parameters whose joint curvature the natural gradient keeps
_OPTIMISER_BYTES = 16  # for each value of the curvature and the rows' gradients: float32 copies
_USUAL_HIDDEN_BINS = (100, 50, 20, 10)


class TooLargeError(InputError):
    """`hidden_bins` is a number with which the network would fit, or None if there is none."""

    hidden_bins: int | None = None
    cause = ""  # the message without its remedy


def gigabytes_to_fit(widths: Sequence[int], bins: Sequence[int], batch: int) -> float:
    """`widths` and `bins` give the nodes and their bins in every layer, from the inputs on."""
    is_deep = len(widths) > 2
    kept = 0  # bytes that the layers hold until the backward pass
    most_temporary = 0  # bytes that one layer needs only while it is worked out
    layers = zip(pairwise(widths), pairwise(bins), strict=True)
    for (inputs, outputs), (bins_in, bins_out) in layers:
        temporary = _KERNEL_BYTES * inputs * bins_in * bins_out
        if is_deep:
            row_bytes = 4 * inputs * outputs * bins_out  # a row of a kernel or of sums, in float32
            parameters = (inputs + 4) * outputs
            kept += row_bytes * (bins_in + 2 * batch)  # the kernels, the sums and their slopes
            kept += _OPTIMISER_BYTES * parameters * (LARGEST_BLOCK + batch)
            temporary += row_bytes * (bins_in + max(batch, ROWS_AT_ONCE))
        most_temporary = max(most_temporary, temporary)
    return (kept + most_temporary) / 1e9


def refuse_too_large(widths: Sequence[int], bins: Sequence[int], batch: int, limit: float) -> None:
    """Raise TooLargeError if a fit needs more than `limit` gigabytes."""
    needed = gigabytes_to_fit(widths, bins, batch)
    if needed <= limit:
        return

    def fits_with(hidden_bins: int) -> bool:
        changed_bins = [bins[0]] + [hidden_bins] * (len(bins) - 2) + [bins[-1]]
        return gigabytes_to_fit(widths, changed_bins, batch) <= limit

    hidden_bins = max(filter(fits_with, _USUAL_HIDDEN_BINS), default=None)
    cause = (
        f"A {'-'.join(map(str, widths))} network on {max(bins):,} bins needs about "
        f"{needed:,.1f} GB to train, and the limit is {limit:g} GB."
    )
    remedy = f"Set hidden_bins={hidden_bins}" if hidden_bins else "Use fewer nodes or bins"
    error = TooLargeError(f"{cause} {remedy}, or raise max_gigabytes if the memory is there.")
    error.cause = cause
    error.hidden_bins = hidden_bins
    raise error
