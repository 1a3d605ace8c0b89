"""Laying out sentences and tables on a terminal."""

import math
import os
import sys
import textwrap

from drnflow.progress import printable
from drnflow.reports.blocks import KeyFigures, Text, TextTable, marked, style_of

_SCREEN_COLUMNS = 80
_MOST_HEADING_LINES = 3
_GUTTER = "  "
_BOLD = ("heading", "lead", "alert")


def show(*blocks: Text) -> None:
    """Print sentences, figures and tables. No control character in them reaches the terminal."""
    has_bold = sys.stdout.isatty() and not os.environ.get("NO_COLOR")
    for block in blocks:
        for line in _lines(block):
            print(f"\x1b[1m{line}\x1b[0m" if has_bold and style_of(line) in _BOLD else line)
    sys.stdout.flush()


def height(*blocks: Text) -> int:
    """The lines that they take on a narrow screen."""
    lines = (line for block in blocks for line in _lines(block))
    return sum(math.ceil(len(line) / _SCREEN_COLUMNS) or 1 for line in lines)


def _lines(block: Text) -> list[str]:
    if not block:
        return []
    if isinstance(block, KeyFigures):
        points = [line for figure in block.figures for line in _lines(marked(figure, "point"))]
        return [*_lines(marked(block.caption, "lead")), *points, ""]
    if isinstance(block, TextTable):
        return [*_lines(marked(block.caption, "lead")), *_table(block), ""]
    style = style_of(block)
    line = marked(("- " if style == "point" else "") + printable(block, keep=""), style)
    return ["", line] if style == "heading" else [line]


def _table(table: TextTable) -> list[str]:
    """Headings wrap between words. Figures never do, even if the table is then too wide."""
    names = table.columns
    columns = [[printable(row.get(name, ""), keep="") for row in table.rows] for name in names]
    cell_widths = [max(map(len, cells)) for cells in columns]
    for most_lines in range(1, _MOST_HEADING_LINES + 1):
        pairs = zip(names, cell_widths, strict=True)
        headings = [_wrapped(name, width, most_lines) for name, width in pairs]
        widths = [
            max(map(len, [*top, *cells])) for top, cells in zip(headings, columns, strict=True)
        ]
        if len(_GUTTER.join(" " * width for width in widths)) <= _SCREEN_COLUMNS:
            break
    heading_lines = max(map(len, headings))
    padded = []
    for position, (top, cells, width) in enumerate(zip(headings, columns, widths, strict=True)):
        pad = str.ljust if position == 0 or table.style == "prose" else str.rjust
        blank = [""] * (heading_lines - len(top))
        padded.append([pad(cell, width) for cell in [*blank, *top, *cells]])
    return [_GUTTER.join(row).rstrip() for row in zip(*padded, strict=True)]


def _wrapped(heading: str, least_width: int, most_lines: int) -> list[str]:
    """In so many lines, and as little wider than `least_width` as it goes."""
    heading = printable(heading, keep="")
    widths = range(least_width, least_width + len(heading) + 1)
    options = (textwrap.wrap(heading, width, break_long_words=False) for width in widths)
    return next(lines for lines in options if len(lines) <= most_lines)
