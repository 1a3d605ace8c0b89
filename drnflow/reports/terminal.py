"""What the command line prints about a run."""

import datetime
import math
import shlex

import pandas as pd

from drnflow.evaluation.comparison import COMPARISON, QUANTITY
from drnflow.features.quantity import describe_returns
from drnflow.reports import brief, contents, findings
from drnflow.reports.blocks import KeyFigures, Text, TextTable, marked, with_remedy
from drnflow.reports.brief import Ranked
from drnflow.reports.printing import height
from drnflow.reports.printing import show as show
from drnflow.reports.results import Results
from drnflow.reports.scores import SCORE_SCALE
from drnflow.reports.tables import as_dicts
from drnflow.reports.wording import ahead, counted, shown
from drnflow.store.folder import REPORT
from drnflow.sweep_settings import Sweep

_SCREEN_LINES = 49  # and one that the command may print first
_SHARED_LINES = 22  # the most that notes on the whole run take from a market's screen
_DECISIONS_LISTED = 10
_VARIANTS_LISTED = 5
_SWEEP_SCORES = {
    "ranked": "cramer",
    "held out": "holdout_cramer",
    "pinball ranked": "pinball",
    "pinball held out": "holdout_pinball",
}


def print_brief(run: Results, as_of: datetime.date | None = None, report: bool = True) -> None:
    """At most one screen a market. With `as_of`, the forecast is the newest by that day."""
    day = pd.Timestamp(as_of) if as_of else None
    markets = len(run.views)
    opening = brief.opening(run, day)
    shared = _fitted([*opening, *brief.closing(run)], _SHARED_LINES * markets)
    first = [block for _, block in opening if block in shared]
    rest = f"All of it, with what did not fit here: drnflow report {shlex.quote(str(run.path))}"
    last = [*shared[len(first) :], *_paths(run, report), rest]
    room = _SCREEN_LINES - math.ceil(height(*first, *last) / markets)
    screens = [block for view in run.views for block in _fitted(brief.market(run, view, day), room)]
    show(*first, *screens, *last)


def print_all(run: Results) -> None:
    """The page, but for its charts and its lists of every stock and finding."""
    blocks: list[Text] = [block for _, block in brief.opening(run)]
    terms: dict[str, str] = {}
    for place in contents.places(run):
        said: list[Text] = []  # what is the same at each horizon is printed once
        for horizon, sheet in place.sheets.items():
            notes = [note for note in map(with_remedy, sheet.notes) if note not in blocks]
            blocks += [marked(f"{place.title}, {ahead(horizon)}", "heading"), sheet.summary, *notes]
            for section in sheet.sections:
                new = [block for block in _text(section) if block not in said]
                if new:
                    title = f"{place.title}, {ahead(horizon)}: {section.title}"
                    blocks += [marked(title, "heading"), *new]
                    said += new
            terms |= sheet.terms
    for view in run.views:
        if not view.horizons:
            blocks += [block for _, block in brief.market(run, view)]
    blocks += [marked("Data", "heading"), findings.sources(run.manifest)]
    blocks += [block for _, block in brief.closing(run) if block not in blocks]
    if terms:
        blocks += [marked("Terms", "heading"), *(f"{term}: {terms[term]}" for term in terms)]
    show(*blocks, *_paths(run, report=True))


def print_prices(run: Results) -> None:
    for name, market in run.manifest.markets.items():
        tickers = counted(market.tickers, "simulated ticker" if market.simulated else "ticker")
        path = f"{run.path / 'prices' / name}.parquet"
        show(f"{name}: {tickers}, {market.first_date} to {market.last_date}, in {path}")
    decisions = run.quality.query("kind == 'file'").head(_DECISIONS_LISTED)
    notes = [f"{row.market}: {row.seen}" for row in decisions.itertuples()]
    show(*(marked(note, "point") for note in [*notes, *findings.warnings(run.quality)]))


def print_comparison(table: pd.DataFrame, plan: Sweep) -> None:
    """A sweep's best variants for each quantity, at the first and the last horizon."""
    varied = [setting for setting in plan.grid if setting not in QUANTITY]
    is_shown = table["horizon"].isin(table["horizon"].agg(["min", "max"]))
    for _, ranked in table[is_shown].groupby(QUANTITY):
        show(_best_variants(ranked.head(_VARIANTS_LISTED), varied))
    show(f"Ranked on outcomes before {plan.holdout}. Table: {plan.out / COMPARISON}")


def _best_variants(variants: pd.DataFrame, varied: list[str]) -> TextTable:
    columns = {"model": variants["model"]}
    for setting in varied:
        columns[setting] = variants[setting].convert_dtypes().astype(str).fillna("")
    for heading, score in _SWEEP_SCORES.items():
        columns[heading] = variants[score].map(lambda error: shown(error * SCORE_SCALE, ".3f"))

    best = variants.iloc[0]
    returns = describe_returns(
        smoothing=best["smoothing"],
        cumulative=best["cumulative"],
        simulated=best["simulated"],
        horizon=best["horizon"],
    )
    scores = ": Cramer and pinball" if best["cumulative"] else " (that day alone): Cramer"
    caption = (
        f"{best['target']}, {returns}, k={best['horizon']}{scores} x 1e4 on "
        f"{best['days']} days ranked and {best['holdout_days']} held out"
    )
    return TextTable(caption, as_dicts(pd.DataFrame(columns)))


def _paths(run: Results, report: bool) -> list[str]:
    findings_count = counted(len(run.quality), "finding")
    tables = (
        f"Tables: {run.path} (prices up to {run.manifest.last_date}; {findings_count} in quality)"
    )
    return [tables, f"Report: {run.path / REPORT}"] if report else [tables]


def _text(section: contents.Section) -> list[Text]:
    return [block for block in section.blocks if isinstance(block, str | KeyFigures | TextTable)]


def _fitted(ranked: list[Ranked], lines: int) -> list[Text]:
    """The blocks that are needed most and fit in so many lines, in their own order."""
    kept = set()
    for position in sorted(range(len(ranked)), key=lambda position: ranked[position][0]):
        needed = height(ranked[position][1])
        if needed <= lines:
            lines -= needed
            kept.add(position)
    return [block for position, (_, block) in enumerate(ranked) if position in kept]
