"""What the command line prints about a run."""

import datetime
from functools import partial

import pandas as pd
from rich import box
from rich.console import Console
from rich.table import Table

from drnflow.evaluation.comparison import COMPARISON, QUANTITY
from drnflow.features.quantity import describe_returns
from drnflow.reports import findings, risk_listings, score_listings
from drnflow.reports.listing import Listing, as_dicts
from drnflow.reports.outlook import alerts, newest_listing, outlook
from drnflow.reports.record import Record, main_horizons
from drnflow.reports.run import Run
from drnflow.reports.verdict import caveats, judge, worst_month
from drnflow.reports.wording import KIND_NAMES, ahead, shown
from drnflow.store.folder import REPORT
from drnflow.sweep_settings import Sweep

_STOCKS_LISTED = 5
_DECISIONS_LISTED = 10
_LEFT_TO_THE_PAGE = ("log density", "periods")  # so that a table fits 80 columns


def plain_console() -> Console:
    """Users' text is printed as it is, never read as markup."""
    return Console(markup=False, emoji=False, highlight=False, soft_wrap=True)


def print_listing(console: Console, listing: Listing) -> None:
    if not listing.rows:
        return
    listing = listing.without(_LEFT_TO_THE_PAGE)
    columns = listing.columns
    # Headings wrap between words. Figures never do, even if the table is then too wide.
    widths = [
        1 + max(map(len, [*(row.get(name, "") for row in listing.rows), *name.split(), name[:6]]))
        for name in columns
    ]
    table = Table(box=box.SIMPLE_HEAD, padding=0, width=sum(widths) + len(widths) + 1)
    for position, (name, width) in enumerate(zip(columns, widths, strict=True)):
        table.add_column(name, justify="right" if position else "left", width=width)
    for row in listing.rows:
        table.add_row(*(row.get(name, "") for name in columns))
    console.print(listing.caption, style="bold")
    console.print(table, soft_wrap=False, crop=False)


def print_prices(console: Console, run: Run) -> None:
    for name, market in run.manifest.markets.items():
        console.print(
            f"{name}: {market.tickers} {'simulated ' * market.simulated}ticker(s), "
            f"{market.first_date} to {market.last_date}, in {run.path / 'prices' / name}.parquet"
        )
    for finding in run.quality.query("kind == 'file'").head(_DECISIONS_LISTED).itertuples():
        console.print(f"  {finding.market}: {finding.seen}")
    for warning in findings.warnings(run.quality):
        console.print(f"  {warning}")


def print_summary(console: Console, run: Run, only_headline: bool = False) -> None:
    """Each target's scores and verdict: of every model, or only of the headline."""
    scored = [(record, kind) for record in map(run.record, run.targets) for kind in record.kinds()]
    if not scored:
        console.print("No outcome is known yet, so nothing is scored.")
        return
    for record, kind in scored:
        brief = run.manifest.cumulative or len(run.targets) > 1
        _print_scores(console, record, kind, 0 if only_headline else 1 if brief else None)
    pinball = ", as is pinball loss" * run.manifest.cumulative
    console.print(f"Error is the Cramer distance, times 10,000{pinball}. Lower is better.")
    console.print("Skill is the share of the other model's error removed.")
    console.print("* significant at 5%; ? too few days to test.\n")
    for record, kind in scored:
        _print_verdict(console, record, kind)


def _scored_horizons(record: Record, kind: str) -> list[int]:
    return [each for each in main_horizons(record.horizons) if record.scored(each, kind)]


def _print_scores(console: Console, record: Record, kind: str, ranked: int | None) -> None:
    """Every model at the first `ranked` of the main horizons, and the headline at the rest."""
    horizons = _scored_horizons(record, kind)
    for horizon in horizons[:ranked]:
        for listing in score_listings.rankings(record, horizon, kind):
            print_listing(console, listing)
    if horizons[:ranked] != horizons:
        print_listing(console, score_listings.by_horizon(record, kind, horizons))
    if horizons and record.stock_model:
        print_listing(console, risk_listings.risk_backtest(record, horizons[0], kind))


def _print_verdict(console: Console, record: Record, kind: str) -> None:
    horizons = _scored_horizons(record, kind)
    if not horizons:
        return
    verdict = judge(record.scored(horizons[0], kind), record.headline, kind)
    console.print(f"{record.target}, {KIND_NAMES[kind]}: {verdict.lead}", style="bold")
    for horizon in dict.fromkeys([horizons[0], horizons[-1]]):
        if month := worst_month(record, horizon, kind):
            console.print(f"  {ahead(horizon).capitalize()}: {month}")
    if record.stock_model:
        for horizon in horizons:
            for sentence in risk_listings.risk_verdicts(record, horizon, kind):
                console.print(f"  {ahead(horizon).capitalize()}: {sentence}")


def print_newest(console: Console, run: Run, as_of: datetime.date | None) -> None:
    for wait in run.manifest.waits:
        console.print(str(wait), style="bold")
    for target in run.targets:
        _print_newest(console, run.record(target), pd.Timestamp(as_of) if as_of else None)


def _print_newest(console: Console, record: Record, as_of: pd.Timestamp | None) -> None:
    made = record.issued[record.issued["origin_date"] <= (as_of or pd.Timestamp.max)]
    horizon = made.loc[made["origin_date"] == made["origin_date"].max(), "horizon"].min()
    newest = outlook(record, int(horizon), as_of) if len(made) else None
    if newest is None:
        console.print(f"The folder holds no forecast of {record.target} from that day or before.")
        return
    console.print(newest.statement, style="bold")
    for sentence in newest.context:
        console.print(sentence)
    for sentence in alerts(record, newest.origin, as_of):
        console.print(sentence, style="bold")
    console.print()
    print_listing(console, newest_listing(record, newest.origin))
    if record.stock_model:
        for each in main_horizons(record.horizons):
            print_listing(console, risk_listings.portfolio_risk(record, each, newest.origin))
        stocks = risk_listings.stocks_at_risk(record, horizon, newest.origin, _STOCKS_LISTED)
        print_listing(console, stocks)


def print_comparison(console: Console, table: pd.DataFrame, plan: Sweep) -> None:
    """The five best of each quantity, at the first and last horizon."""
    varied = [key for key in plan.grid if key not in QUANTITY]
    shown_horizon = table["horizon"].isin(table["horizon"].agg(["min", "max"]))
    for _, rows in table[shown_horizon].groupby(QUANTITY):
        rows, first = rows.head(5), rows.iloc[0]
        cells = {
            "model": rows["model"],
            **{key: rows[key].convert_dtypes().astype(str).fillna("") for key in varied},
        }
        for name, label in (("cramer", ""), ("pinball", "pinball ")):
            for prefix, days in (("", "ranked"), ("holdout_", "held out")):
                cells[label + days] = (rows[prefix + name] * 1e4).map(partial(shown, form=".3f"))
        smoothing, cumulative, simulated = first[["smoothing", "cumulative", "simulated"]]
        returns = describe_returns(smoothing, cumulative, simulated, first["horizon"])
        caption = (
            f"{first['target']}, {returns}, "
            f"k={first['horizon']}{' (that day alone)' * (not cumulative)}: "
            f"Cramer{' and pinball' if cumulative else ''} x 1e4 on "
            f"{first['days']} days ranked and {first['holdout_days']} held out"
        )
        print_listing(console, Listing(caption, as_dicts(pd.DataFrame(cells))))
    console.print(f"Ranked on outcomes before {plan.holdout}. Table: {plan.out / COMPARISON}")


def print_notices(console: Console, run: Run, report: bool) -> None:
    notes = caveats(run)
    for record in map(run.record, run.targets):
        if record.stock_model:
            shares = risk_listings.uncovered_shares(record, record.horizons[0])
            notes += [f"{record.target}: {share}" for share in shares]
    console.print()
    for note in filter(None, [*notes, findings.largest_changes(run.quality)]):
        console.print(note)
    last, count = run.manifest.last_date, len(run.quality)
    console.print(f"Tables: {run.path} (prices up to {last}; {count} findings in quality)")
    if report:
        console.print(f"Report: {run.path / REPORT}")
