"""Text and tables, which the terminal and the page each lay out in their own way."""

from typing import NamedTuple


class Marked(str):
    """A sentence or a cell with a `style`, such as "lead", "alert", "point" or "better"."""

    style = ""


class Listing(NamedTuple):
    caption: str
    rows: list[dict[str, str]]  # by column; a row leaves out what it has not
    folded: bool = False  # for look-up: closed on the page, and left off paper and the terminal
    prose: bool = False  # its cells are words, not figures

    def __bool__(self) -> bool:
        return bool(self.rows)

    @property
    def columns(self) -> list[str]:
        """Those that any row fills."""
        names = dict.fromkeys(name for row in self.rows for name in row)
        return [name for name in names if any(row.get(name) for row in self.rows)]


def marked(text: object, style: str) -> str:
    cell = Marked(text)
    cell.style = style
    return cell
