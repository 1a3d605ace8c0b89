"""The `quality` table, as a person reads it."""

import math
from pathlib import PurePath

import pandas as pd

from drnflow.errors import option
from drnflow.reports.blocks import TextTable, marked
from drnflow.reports.tables import Row, as_dicts
from drnflow.reports.wording import counted, day, market_title, sampled, shown
from drnflow.store.manifest import Manifest

# Kinds of finding that usually mean a mistake in the inputs.
_WARNINGS = ("set_aside", "calendar_ended", "old_member_list", "unused_correction", "market_away")
_TICKER_WARNINGS = {
    "no_prices": "left out for having no prices",
    "not_member": "left out for not being in the member list",
    "revision": "had stored returns revised",
}
_OF_NO_MARKET = "unknown_ticker"  # in results dates or features; every target stores it again
_MOST_WARNINGS_OF_A_KIND = 3
_NEWS_FOR = pd.Timedelta(days=10)  # cleaning takes up to a week to judge a move


def warnings(quality: pd.DataFrame) -> list[str]:
    """The findings that usually mean a mistake in the inputs."""
    wanted = quality[quality["kind"].isin([*_WARNINGS, *_TICKER_WARNINGS])]
    by_date = wanted.sort_values("date", kind="stable")
    notes = []
    for (name, kind), found in by_date.groupby(["market", "kind"], sort=False):
        market = market_title(str(name))
        if kind in _TICKER_WARNINGS:
            tickers = sorted(set(found["ticker"]))
            count = counted(len(tickers), "ticker")
            notes.append(f"{market}: {count} {_TICKER_WARNINGS[str(kind)]}: {sampled(tickers)}.")
            continue
        for row in as_dicts(found.tail(_MOST_WARNINGS_OF_A_KIND)):
            place = ", ".join(filter(None, [market, shown(row["ticker"]), day(row["date"])]))
            done = "" if kind == "set_aside" else f" ({row['done']})"
            notes.append(f"{place}: {row['seen']}{done}.")
        if (more := len(found) - _MOST_WARNINGS_OF_A_KIND) > 0:
            notes.append(f"{market}: the quality table has {more:,} more of the kind {kind}.")
    return notes


def is_old_news(quality: pd.DataFrame, manifest: Manifest) -> pd.Series:
    """Which findings a daily folder's operator has been told of on many evenings already."""
    # Not a revision: its date is that of the price, which may be old when the revision is new.
    is_of_one_day = quality["move"].notna() | (quality["kind"] == "market_away")
    last_day = pd.Timestamp(manifest.last_date or pd.NaT)
    return is_of_one_day & (quality["date"] < last_day - _NEWS_FOR) & manifest.daily


def largest_changes(quality: pd.DataFrame, count: int = 3) -> str:
    """A sentence that names the largest moves which cleaning removed or rescaled."""
    changed = quality[quality["move"].notna() & (quality["kind"] != "pending")]
    if changed.empty:
        return ""
    largest = changed.loc[changed["move"].abs().nlargest(count).index]
    named = ", ".join(
        f"{row['ticker']} {_simple_return(row['move'])} on {day(row['date'])} ({_kind(row)})"
        for row in as_dicts(largest)
    )
    which = ". The largest" if len(changed) > count else ""
    return marked(
        f"Cleaning removed or rescaled {counted(len(changed), 'price move')}{which}: {named}.",
        remedy=f"If one was real, say so with {option('corrections')}.",
    )


def sources(manifest: Manifest) -> TextTable:
    """What each market's prices are, the targets first."""
    rows = []
    for name in _targets_first(manifest):
        market = manifest.markets[name]
        rows.append(
            {
                "market": market_title(name),
                "stocks": f"{market.tickers:,}",
                "from": str(market.first_date),
                "to": str(market.last_date),
                "source": "simulated" if market.simulated else PurePath(market.source).name,
            }
        )
    return TextTable("", rows)


def finding_tables(manifest: Manifest, quality: pd.DataFrame) -> list[TextTable]:
    """Every finding, a row each: by market, and then those that belong to none."""
    of_no_market = quality["kind"] == _OF_NO_MARKET
    tables = []
    for name in _targets_first(manifest):
        found = quality[(quality["market"] == name) & ~of_no_market]
        is_change = found["move"].notna()
        title = market_title(name)
        tables.append(_by_ticker(f"{title}: moves that cleaning changed", found[is_change]))
        tables.append(_by_ticker(f"{title}: other findings", found[~is_change]))
    unknown = quality[of_no_market].drop_duplicates(["ticker", "seen"])
    tables.append(_by_ticker("Tickers without prices", unknown))
    return [table for table in tables if table]


def _by_ticker(caption: str, findings: pd.DataFrame) -> TextTable:
    """Each ticker's findings together and by date, and the tickers with the largest moves first."""
    findings = findings.assign(ticker=findings["ticker"].fillna("all"))
    largest = findings["move"].abs().groupby(findings["ticker"]).transform("max")
    ordered = findings.assign(largest=largest).sort_values(
        ["largest", "ticker", "date"], ascending=[False, True, True]
    )
    rows = [
        {
            "ticker": row["ticker"],
            "date": day(row["date"]),
            "move": _simple_return(row["move"]),
            "finding": _kind(row),
            "what was seen, and done": "; ".join(filter(None, [row["seen"], row["done"]])),
        }
        for row in as_dicts(ordered)
    ]
    return TextTable(caption, rows, folded=True, style="prose")


def _targets_first(manifest: Manifest) -> list[str]:
    return sorted(manifest.markets, key=lambda name: name not in manifest.targets)


def _kind(finding: Row) -> str:
    return finding["kind"].replace("_", " ")


def _simple_return(log_return: float) -> str:
    change = math.expm1(log_return)
    decimals = 1 if -1 < change < -0.95 else 0  # or a fall of 99.9% would read as everything
    return shown(change, f"+,.{decimals}%")
