"""What a job says while it runs: progress bars on a terminal, and notices."""

import sys
from collections.abc import Iterable
from typing import TypeVar

from rich.console import Console
from rich.progress import track

Item = TypeVar("Item")


def notify(text: str) -> None:
    """One line on stderr, where cron and systemd keep it."""
    print(f"drnflow: {text}", file=sys.stderr)


def with_progress(items: Iterable[Item], description: str, total: int) -> Iterable[Item]:
    console = Console(stderr=True)
    return track(
        items, description, total, console=console, transient=True, disable=not console.is_terminal
    )
