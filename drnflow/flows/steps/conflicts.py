"""The way out of a refusal, which depends on what the folder holds and on the command."""

from collections.abc import Collection

from drnflow.errors import InputError, option


class ConflictError(InputError):
    """The request is sound, but not for this folder. `with_way_out` completes the message."""


def with_way_out(error: InputError, fixed: Collection[str], may_overwrite: bool) -> InputError:
    """`error`, unless it is a conflict or advises changing a setting that is `fixed` here."""
    way_out = f"give another {option('out')}, with all the settings"
    if may_overwrite:
        way_out += f", or replace the backtest with {option('overwrite', True)}"
    if isinstance(error, ConflictError):
        return InputError(f"{error} To start afresh, {way_out}.")
    if stuck := [option(name) for name in error.advises if name in fixed]:
        return InputError(f"{error} This folder's results fix {', '.join(stuck)}: {way_out}.")
    return error
