"""The way out of a refusal, which depends on what the folder holds and on the command."""

import re
from collections.abc import Collection

from drnflow.errors import InputError


class ConflictError(InputError):
    """The request is sound, but not for this folder. `with_way_out` completes the message."""


def with_way_out(error: InputError, fixed: Collection[str], may_overwrite: bool) -> InputError:
    """`error`, unless it is a conflict or advises changing a setting that is `fixed` here."""
    way_out = "give another --out, with all the settings"
    if may_overwrite:
        way_out += ", or replace the backtest with --overwrite"
    if isinstance(error, ConflictError):
        return InputError(f"{error} To start afresh, {way_out}.")
    named = dict.fromkeys(re.findall(r"--([a-z-]+)", str(error)))
    if stuck := [f"--{name}" for name in named if name.replace("-", "_") in fixed]:
        return InputError(f"{error} This folder's results fix {', '.join(stuck)}: {way_out}.")
    return error
