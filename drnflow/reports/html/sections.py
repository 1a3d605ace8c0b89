"""Rendering the page and a notebook's view from their templates."""

import re
import tomllib
from functools import cache
from importlib.resources import files

import jinja2
from markupsafe import Markup, escape

from drnflow.data.markets import current_time
from drnflow.reports import findings, notes, outlook, risk_listings, score_listings, wording
from drnflow.reports.charts.chart import PALETTE
from drnflow.reports.html import figures, svg
from drnflow.reports.record import Records, main_horizons
from drnflow.reports.verdict import caveats, verdicts

GLOSSARY = tomllib.loads((files(__package__) / "glossary.toml").read_text("utf-8"))
_FIGURE = re.compile(r"\d{4}-\d\d(-\d\d)?|[-+]\d[\d.,]*%|--[a-z-]+")


def unbroken(text: str) -> Markup:
    """Escaped text in which no date, signed figure or option is split at its hyphen."""
    return Markup(_FIGURE.sub(r'<span class="whole">\g<0></span>', str(escape(text))))


@cache
def _environment() -> jinja2.Environment:
    """Every value is escaped, so a ticker or a path is only ever text."""
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        each.__name__: each for each in (wording.ahead, wording.counted, wording.shown, unbroken)
    }
    environment.globals |= {
        "caveats": caveats,
        "colours": [*PALETTE, "ink", "grey", "red"],
        "figures": figures,
        "findings": findings,
        "glossary": GLOSSARY,
        "kind_names": wording.KIND_NAMES,
        "newest": outlook,
        "notes": notes,
        "risk": risk_listings,
        "scores": score_listings,
        "svg": svg,
        "verdicts": verdicts,
    }
    return environment


def render(template: str, run: Records) -> str:
    records = [run.record(target) for target in run.targets]
    horizons = sorted({horizon for record in records for horizon in record.horizons})
    return (
        _environment()
        .get_template(template)
        .render(
            run=run,
            manifest=run.manifest,
            records=records,
            horizons=main_horizons(horizons),
            now=current_time(),
        )
    )
