"""The text, figures and tables of a report, which each output lays out in its own way."""

from typing import NamedTuple


class Marked(str):
    """A sentence or a table's cell, with what `marked` says of how to show it."""

    style = ""
    detail = ""
    remedy = ""
    bar: float | None = None


class KeyFigure(NamedTuple):
    """One answer, large on the page and one line in the terminal."""

    label: str
    value: str
    note: str = ""
    tone: str = ""  # "good", "warning" or "bad"

    def __str__(self) -> str:
        label = self.label if self.label.endswith("?") else f"{self.label}:"
        return f"{label} {self.value} ({self.note})." if self.note else f"{label} {self.value}."


class KeyFigures(NamedTuple):
    """Tiles on the page, and a list elsewhere."""

    caption: str
    figures: list[KeyFigure]


class TextTable(NamedTuple):
    """A table. Its first column names the row, and stays in sight when the others scroll."""

    caption: str
    rows: list[dict[str, str]]  # by column; a row leaves out what it has not
    folded: bool = False  # for look-up: closed on the page, and left off paper
    # Or "described" with small print under its labels, "narrow" for four columns at most, "prose"
    # for words, and "grid" for a heat map.
    style: str = "figures"

    def __bool__(self) -> bool:
        return bool(self.rows)

    @property
    def columns(self) -> list[str]:
        """Those that any row fills."""
        names = dict.fromkeys(name for row in self.rows for name in row)
        return [name for name in names if any(row.get(name) for row in self.rows)]

    def without(self, column: str) -> "TextTable":
        return self._replace(rows=[row | {column: ""} for row in self.rows])


Text = str | KeyFigures | TextTable


def marked(
    text: object, style: str = "", *, detail: str = "", remedy: str = "", bar: float | None = None
) -> Marked:
    """Text with a look.

    Args:
        text: what every output shows.
        style: of a sentence, "heading", "lead", "point", "note", "caveat" or "alert". Of a cell,
            "total", "strong", or a key figure's tone.
        detail: small print under a cell, for the page alone.
        remedy: the option or command that mends what a sentence says, for the terminal alone.
        bar: a share from -1 to 1, which the page draws behind a cell.
    """
    result = Marked(text)
    result.style, result.detail, result.remedy, result.bar = style, detail, remedy, bar
    return result


def style_of(block: object) -> str:
    return block.style if isinstance(block, Marked) else ""


def with_remedy(text: str) -> str:
    """A sentence as an operator needs it."""
    if isinstance(text, Marked) and text.remedy:
        return marked(f"{text} {text.remedy}", text.style)
    return text
