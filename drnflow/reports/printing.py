"""Laying out sentences and tables on a terminal."""

import math
import os
import sys
import textwrap

from drnflow.progress import printable
from drnflow.reports.listing import Listing, marked

_SCREEN_COLUMNS = 80
_BOLD = ("heading", "lead", "alert")


def show(*blocks: str | Listing) -> None:
    """Print sentences and tables. No control character in them reaches the terminal."""
    styled = sys.stdout.isatty() and not os.environ.get("NO_COLOR")
    for line in (line for block in blocks for line in _lines(block)):
        print(f"\x1b[1m{line}\x1b[0m" if styled and getattr(line, "style", "") in _BOLD else line)
    sys.stdout.flush()


def height(*blocks: str | Listing) -> int:
    """The lines that they take on a narrow screen."""
    lines = (line for block in blocks for line in _lines(block))
    return sum(math.ceil(len(line) / _SCREEN_COLUMNS) or 1 for line in lines)


def _lines(block: str | Listing) -> list[str]:
    if isinstance(block, Listing):
        return [*_lines(marked(block.caption, "lead")), *_table(block), ""] if block.rows else []
    style = getattr(block, "style", "")
    line = marked(("- " if style == "point" else "") + printable(block, keep=""), style)
    return ["", line] if style == "heading" else [line] if block else []


def _table(listing: Listing) -> list[str]:
    """Headings wrap between words. Figures never do, even if the table is then too wide."""
    names = listing.columns
    columns = [[printable(row.get(name, ""), keep="") for row in listing.rows] for name in names]
    least = [max(map(len, cells)) for cells in columns]
    for tall in range(1, 4):
        headings = [_wrapped(*each, tall) for each in zip(names, least, strict=True)]
        widths = [max(width, *map(len, top)) for width, top in zip(least, headings, strict=True)]
        if sum(widths) + 2 * len(widths) <= _SCREEN_COLUMNS + 2:
            break
    tall, padded = max(map(len, headings)), []
    for at, (top, cells, width) in enumerate(zip(headings, columns, widths, strict=True)):
        pad = str.rjust if at and not listing.prose else str.ljust
        padded.append([pad(cell, width) for cell in [""] * (tall - len(top)) + top + cells])
    return ["  ".join(row).rstrip() for row in zip(*padded, strict=True)]


def _wrapped(heading: str, least: int, tall: int) -> list[str]:
    """In so many lines, as little wider than `least` as it goes."""
    heading = printable(heading, keep="")
    widths = range(least, least + len(heading) + 1)
    options = (textwrap.wrap(heading, width, break_long_words=False) for width in widths)
    return next(lines for lines in options if len(lines) <= tall)
