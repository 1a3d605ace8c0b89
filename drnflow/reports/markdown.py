"""A run's newest forecast and verdict as Markdown, for Prefect's page."""

import re
from collections.abc import Sequence

from drnflow.progress import printable
from drnflow.reports import brief, notes
from drnflow.reports.blocks import KeyFigures, Text, marked, style_of
from drnflow.reports.results import Results

_MARKUP = re.compile(r"[\\`*_\[\]<>|#~&!]")


def summary(run: Results, notices: Sequence[str] = ()) -> str:
    """What needs attention, and each market's newest forecast, its moments and its verdict.

    `notices` are the job's own warnings. They come first, unless the folder says the same.
    """
    found = brief.attention(run)
    new = [notice for notice in notices if not any(notice in each for each in found)]
    blocks: list[Text] = []
    if urgent := [*new, *found]:
        blocks += [marked("Needs attention", "heading"), *(marked(it, "point") for it in urgent)]
    blocks += notes.qualifiers(run.manifest)
    markets = [block for view in run.views for _, block in brief.market(run, view)]
    blocks += [block for block in markets if block not in found]
    return "\n\n".join(_rendered(block) for block in blocks) + "\n"


def _rendered(block: Text) -> str:
    if isinstance(block, str):
        prefix = {"heading": "## ", "point": "- "}.get(style_of(block), "")
        return prefix + _escaped(block)
    if isinstance(block, KeyFigures):
        lines = [f"- {_escaped(str(figure))}" for figure in block.figures]
    else:
        columns = block.columns
        rows = [
            [_escaped(name) for name in columns],
            [":--", *["--:"] * (len(columns) - 1)],
            *([_escaped(row.get(name, "")) for name in columns] for row in block.rows),
        ]
        lines = [f"| {' | '.join(cells)} |" for cells in rows]
    return "\n".join([f"**{_escaped(block.caption)}**", "", *lines])


def _escaped(text: str) -> str:
    """A ticker or a name stays text, whatever characters it has."""
    return _MARKUP.sub(r"\\\g<0>", printable(text, keep=""))
