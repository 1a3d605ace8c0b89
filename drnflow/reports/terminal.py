"""What the command line prints about a run."""

import datetime

import pandas as pd
import pyarrow.compute as pc
from rich import box
from rich.console import Console
from rich.table import Table

from drnflow.evaluation.comparison import COMPARISON, QUANTITY
from drnflow.features.quantity import describe_returns
from drnflow.reports.run import Run
from drnflow.reports.verdict import Standing, caveats, standing
from drnflow.store.folder import REPORT, RunFolder
from drnflow.store.schemas import REFERENCES
from drnflow.sweep_settings import Sweep

_KINDS = {"backtest": "Backtest", "live": "Live forecasts", "caught_up": "Caught-up forecasts"}


def plain_console() -> Console:
    """Users' text is printed as it is, never read as markup."""
    return Console(markup=False, emoji=False, highlight=False, soft_wrap=True)


def print_table(console: Console, title: str, rows: pd.DataFrame, groups: str = "") -> None:
    """`rows` holds text. A rule is drawn wherever the column `groups` changes."""
    table = Table(box=box.SIMPLE_HEAD, padding=0)
    for position, name in enumerate(rows.columns):
        table.add_column(name, justify="right" if position else "left", overflow="fold")
    ends = rows[groups] != rows[groups].shift(-1).ffill() if groups else [False] * len(rows)
    for cells, end in zip(rows.astype(str).to_numpy(), ends, strict=True):
        table.add_row(*cells, end_section=end)
    console.print(title, style="bold")
    console.print(table, soft_wrap=False)


def print_prices(console: Console, run: Run) -> None:
    for name, market in run.manifest.markets.items():
        console.print(
            f"{name}: {market.tickers} {'simulated ' * market.simulated}ticker(s), "
            f"{market.first_date} to {market.last_date}, in {run.path / 'prices' / name}.parquet"
        )
    for finding in run.quality.query("kind == 'file'").head(10).itertuples():
        console.print(f"  {finding.market}: {finding.seen}")


def print_summary(console: Console, run: Run, only_headline: bool = False) -> None:
    summary = run.summary()
    if summary.empty:
        console.print("No outcome is known yet, so nothing is scored.")
        return
    references = [name for name in REFERENCES if name in set(summary["model"])]
    horizons = sorted(set(summary["horizon"]))
    summary = summary[summary["horizon"].isin({horizons[0], 5, horizons[-1]})]
    if only_headline:
        summary = summary[summary["model"] == run.headline_model]
    for (target, kind), rows in summary.groupby(["target", "kind"], sort=False):
        shown = {
            "model": rows["model"],
            "k": rows["horizon"],
            "days": rows["n_days"],
            "Cramer\nx 1e4": _cramer(rows["cramer"]),
            **{f"skill vs\n{name}": _skill(rows, name) for name in references},
            "log\ndensity": rows["log_density"].map("{:.3f}".format),
            "in 90%\nband": rows["coverage_90"].map("{:.1%}".format),
        }
        title = f"{_KINDS[str(kind)]}: {target}, {run.manifest.quantity}"
        print_table(console, title, pd.DataFrame(shown), groups="" if only_headline else "k")
    console.print("Skill is the share of the other model's Cramer distance removed.")
    console.print("* significant at 5%; ? too few days to test.")


def _cramer(distances: "pd.Series[float]") -> "pd.Series[str]":
    return (distances * 1e4).map("{:.3f}".format)


def _skill(rows: pd.DataFrame, reference: str) -> "pd.Series[str]":
    marks = {Standing.BETTER: "*", Standing.WORSE: "*", Standing.TOO_FEW: "?"}
    stars = rows.apply(standing, axis=1, args=(reference,)).map(marks).fillna(" ")
    skill = rows[f"skill_vs_{reference}"]
    shown = skill.map("{:+.1%}".format) + stars
    return shown.where(skill.notna() & (rows["model"] != reference), "")


def print_newest(console: Console, run: Run, as_of: datetime.date | None) -> None:
    for target in run.targets:
        _print_newest(console, run.for_target(target), as_of)


def _print_newest(console: Console, run: Run, as_of: datetime.date | None) -> None:
    moments = RunFolder(run.path).read("moments")
    wanted = (pc.field("model") == run.headline_model) & (pc.field("target") == run.target)
    if as_of:
        wanted &= pc.field("origin_date") <= pd.Timestamp(as_of)
    moments = moments.filter(wanted)
    if not len(moments):
        console.print("The folder holds no forecast from that day or before.")
        return
    rows = moments.filter(pc.field("origin_date") == pc.max(moments["origin_date"])).to_pandas()
    shown = {
        "for": rows["target_date"].dt.strftime("%a %Y-%m-%d"),
        "k": rows["horizon"],
        "mean": rows["mean"].map("{:+.3%}".format),
        "5%": rows["q05"].map("{:+.3%}".format),
        "median": rows["q50"].map("{:+.3%}".format),
        "95%": rows["q95"].map("{:+.3%}".format),
        "dispersion": rows["dispersion"].map("{:.3%}".format),
        "breadth": rows["breadth"].map("{:.0%}".format),
    }
    first = rows.iloc[0]
    title = (
        f"{first['model']} forecast of {first['target']} from {first['origin_date']:%Y-%m-%d} "
        f"({first['kind']}), {run.manifest.quantity}"
    )
    print_table(console, title, pd.DataFrame(shown))
    last = run.manifest.last_date
    if last and first["origin_date"].date() < last <= (as_of or last) and not run.manifest.waiting:
        console.print(
            f"Later days, up to {last}, have no forecast: too few stocks had one-day returns. "
            "The quality table lists them as thin_day.",
            style="bold",
        )


def print_comparison(console: Console, table: pd.DataFrame, plan: Sweep) -> None:
    """The five best of each quantity, at the first and last horizon."""
    shown_horizon = table["horizon"].isin(table["horizon"].agg(["min", "max"]))
    for _, rows in table[shown_horizon].groupby(QUANTITY):
        rows, first = rows.head(5), rows.iloc[0]
        varied = [key for key in plan.grid if key not in QUANTITY]
        shown = {
            "model": rows["model"],
            **{key: rows[key].convert_dtypes().astype(str).fillna("") for key in varied},
            "ranked": _cramer(rows["cramer"]),
            "held out": _cramer(rows["holdout_cramer"]),
        }
        returns = describe_returns(first["smoothing"], first["cumulative"], first["simulated"])
        title = f"{first['target']}, {returns}, k={first['horizon']}: Cramer x 1e4"
        title += f" on {first['days']} days ranked and {first['holdout_days']} held out"
        print_table(console, title, pd.DataFrame(shown))
    console.print(f"Ranked on outcomes before {plan.holdout}. Table: {plan.out / COMPARISON}")


def print_notices(console: Console, run: Run, report: bool) -> None:
    for caveat in caveats(run):
        console.print(caveat)
    last, findings = run.manifest.last_date, len(run.quality)
    console.print(f"Tables: {run.path} (prices up to {last}; {findings} findings in quality)")
    if report:
        console.print(f"Report: {run.path / REPORT}")
    for wait in run.manifest.waits:
        console.print(str(wait), style="bold")
