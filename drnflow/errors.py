"""The failures that reach a user as one plain message, and how a message names a setting."""

import shlex
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

_on_command_line = False


class DrnflowError(RuntimeError):
    """A run could not finish. The message names the cause and the fix. Exit status 1."""


class InputError(DrnflowError, ValueError):
    """A file or a setting is at fault. Exit status 2.

    `advises` holds the settings that the message says to change, which a run folder may have fixed.
    """

    def __init__(self, message: str, advises: Sequence[str] = ()) -> None:
        super().__init__(message)
        self.advises = tuple(advises)


def option(name: str, value: object = None, key: str | None = None) -> str:
    """A setting as the reader would type it: a flag in a command, and an argument in Python.

    >>> print(option("train_size"), option("overwrite", True), option("calendar", "XNYS", key="us"))
    train_size overwrite=True calendar={'us': 'XNYS'}
    >>> with command_line():
    ...     print(option("train_size"), option("overwrite", True), option("calendar", "XNYS", "us"))
    --train-size --overwrite --calendar us=XNYS
    """
    if _on_command_line:
        flag = "--" + name.replace("_", "-")
        if value is None or value is True:
            return flag
        if isinstance(value, dict):  # the options of models
            pairs = (f"{model}.{each}={it}" for model in value for each, it in value[model].items())
            return " ".join(f"{flag} {pair}" for pair in pairs)
        typed = shlex.quote(str(value) if key is None else f"{key}={value}")
        return f"{flag}={typed}" if typed.startswith("-") else f"{flag} {typed}"
    if value is None:
        return name
    shown = value if isinstance(value, int | float | dict) else str(value)
    return f"{name}={shown!r}" if key is None else f"{name}={{{key!r}: {shown!r}}}"


def listed(names: list[str], most: int = 8) -> str:
    """The first few names, for a message.

    >>> listed(["A", "B", "C"], most=2)
    "'A', 'B' and 1 more"
    """
    shown = ", ".join(repr(name[:80]) for name in names[:most])
    return shown if len(names) <= most else f"{shown} and {len(names) - most:,} more"


@contextmanager
def command_line() -> Iterator[None]:
    """Have `option` give flags, on every thread."""
    global _on_command_line
    before, _on_command_line = _on_command_line, True
    try:
        yield
    finally:
        _on_command_line = before
