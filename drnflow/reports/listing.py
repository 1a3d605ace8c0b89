"""A table of text, which the terminal and the page each lay out in their own way."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import pandas as pd


class Marked(str):
    """A cell that the page colours by its `style`."""

    style = ""


class Listing(NamedTuple):
    caption: str
    rows: list[dict[str, str]]  # by column; a row leaves out what it has not

    @property
    def columns(self) -> list[str]:
        """Those that any row fills."""
        names = dict.fromkeys(name for row in self.rows for name in row)
        return [name for name in names if any(row.get(name) for row in self.rows)]

    def without(self, names: Iterable[str]) -> "Listing":
        gone = set(names)
        rows = [{name: row[name] for name in row if name not in gone} for row in self.rows]
        return self._replace(rows=rows)


def marked(text: str, style: str) -> str:
    cell = Marked(text)
    cell.style = style
    return cell


def as_dicts(frame: pd.DataFrame) -> list[dict[Any, Any]]:
    """A dict a row. On the small, wide frames here, pandas' own `to_dict` is far slower."""
    names = frame.columns.tolist()
    return [dict(zip(names, row, strict=True)) for row in frame.to_numpy(object).tolist()]
