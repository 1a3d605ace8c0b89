"""report.html, which is one self-contained page, and a notebook's view of a run."""

import re
from functools import cache
from html import escape

import jinja2
from markupsafe import Markup

from drnflow.data.markets import current_time
from drnflow.errors import command_line
from drnflow.reports import brief, contents
from drnflow.reports.blocks import Marked, TextTable, style_of
from drnflow.reports.charts.chart import PALETTE, Chart, Series
from drnflow.reports.html import svg
from drnflow.reports.results import Results
from drnflow.reports.wording import GLOSSARY, ahead, counted, market_title, model_title, shown
from drnflow.store.folder import REPORT

_FIGURE = re.compile(r"\d{4}-\d\d(-\d\d)?|[-+]\d[\d.,]*%?")
_LONGEST_UNBROKEN = 20  # characters in a cell


def write_page(run: Results) -> None:
    """Replace the folder's report. The caller holds the folder's lock."""
    with command_line():  # the page names settings in one way, whatever wrote it
        run.folder.write_bytes(REPORT, page(run).encode(errors="backslashreplace"))


def page(run: Results) -> str:
    return _template("report.html").render(
        manifest=run.manifest,
        markets=[market_title(target) for target in run.targets],
        without_forecasts=[market_title(view.target) for view in run.views if not view.horizons],
        waits=contents.waits(run),
        places=contents.places(run),
        appendices=contents.appendices(run),
        now=current_time(),
    )


def notebook_view(run: Results) -> str:
    markets = [ranked for view in run.views for ranked in brief.market(run, view)]
    blocks = [block for _, block in (*brief.opening(run), *markets, *brief.closing(run))]
    return _template("notebook.html").render(run=run, blocks=blocks, terms=GLOSSARY["terms"])


def unbroken(text: str) -> Markup:
    """Escaped text in which no date or signed figure is split at its hyphen."""
    return Markup(_FIGURE.sub(r'<span class="whole">\g<0></span>', escape(text)))


def legend(charts: list[Chart]) -> dict[str, Series]:
    """Each label once, with a series that shows its look."""
    series = [each for chart in charts for each in chart.series]
    series.sort(key=lambda each: each.label != "forecast")  # drawn last, on top, but named first
    labelled = {f"{model_title(each.model)} {each.label}".strip(): each for each in series}
    return {label: each for label, each in labelled.items() if label}


def table_rows(table: TextTable) -> Markup:
    """Escaped. A table may have every stock of a large market, for which Jinja is too slow."""
    first, *others = table.columns
    lines = []
    for row in table.rows:
        cells = [_cell("th", row.get(first, "")), *(_cell("td", row.get(it, "")) for it in others)]
        lines.append(f"<tr>{''.join(cells)}\n")
    return Markup("".join(lines))


def _cell(tag: str, text: str) -> str:
    is_long = len(text) > _LONGEST_UNBROKEN
    content = str(unbroken(text)) if len(text) >= len("2000-01-31") else escape(text)
    style = f"{style_of(text)} {'long' if is_long else ''}".strip()
    if isinstance(text, Marked) and text.detail:
        content += f"<small>{escape(text.detail)}</small>"
    if isinstance(text, Marked) and text and text.bar is not None:
        bar = "bar" if text.bar >= 0 else "bar negative"
        content = f'<i class="{bar}" style="--share:{min(abs(text.bar), 1):.2f}"></i>{content}'
    return f'<{tag} class="{style}">{content}' if style else f"<{tag}>{content}"


@cache
def _template(name: str) -> jinja2.Template:
    """Every value is escaped, so a ticker or a path is only ever text."""
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    filters = (ahead, counted, legend, shown, style_of, table_rows, unbroken)
    environment.filters |= {function.__name__: function for function in filters}
    environment.filters["kind"] = lambda block: type(block).__name__
    environment.globals |= {"colours": [*PALETTE, "ink", "grey", "red"], "svg": svg}
    return environment.get_template(name)
