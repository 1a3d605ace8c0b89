"""The failures that reach a user as one plain message, and how a message names a setting."""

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
        return f"{flag} {value}" if key is None else f"{flag} {key}={value}"
    if value is None:
        return name
    typed = value if isinstance(value, int | float) else str(value)
    return f"{name}={typed!r}" if key is None else f"{name}={{{key!r}: {typed!r}}}"


@contextmanager
def command_line() -> Iterator[None]:
    """Have `option` give flags, on every thread."""
    global _on_command_line
    before, _on_command_line = _on_command_line, True
    try:
        yield
    finally:
        _on_command_line = before


def printable(text: str) -> str:
    r"""Users' text, with each character that could command a terminal spelled out.

    >>> print(printable("BP\x1b[2J"))
    BP\x1b[2J
    """
    return "".join(each if each.isprintable() else repr(each)[1:-1] for each in text)
