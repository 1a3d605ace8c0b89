"""The `quality` table, folded into something that a person can read."""

import math
from collections.abc import Iterable
from typing import Any

import pandas as pd

from drnflow.features.period import warm_up_start
from drnflow.reports.listing import Listing, as_dicts
from drnflow.reports.wording import counted, day, sampled, shown
from drnflow.settings import Settings
from drnflow.store.manifest import Manifest

_Finding = dict[Any, Any]
_WARNINGS = ("set_aside", "calendar_ended", "old_member_list", "unused_correction", "market_away")
_TICKER_WARNINGS = {
    "no_prices": "left out for having no prices",
    "not_member": "left out for not being in the member list",
    "revision": "had stored returns revised",
}
_MOST_OF_A_KIND = 3


def warnings(quality: pd.DataFrame) -> list[str]:
    """The findings that usually mean a mistake in the inputs."""
    notes = []
    wanted = quality[quality["kind"].isin([*_WARNINGS, *_TICKER_WARNINGS])]
    for (market, kind), rows in _grouped(_in_order(wanted), "market", "kind").items():
        if kind in _TICKER_WARNINGS:
            tickers = sorted({row["ticker"] for row in rows})
            count = counted(len(tickers), "ticker")
            notes.append(f"{market}: {count} {_TICKER_WARNINGS[kind]}: {sampled(tickers)}.")
            continue
        for row in rows[-_MOST_OF_A_KIND:]:
            place = ", ".join(filter(None, [market, shown(row["ticker"]), day(row["date"])]))
            done = f" ({row['done']})" * (kind != "set_aside")
            notes.append(f"{place}: {row['seen']}{done}.")
        if (more := len(rows) - _MOST_OF_A_KIND) > 0:
            notes.append(f"{market}: the quality table has {more:,} more of the kind {kind}.")
    return notes


def largest_changes(quality: pd.DataFrame, count: int = 3) -> str | None:
    """A sentence that names the largest moves which cleaning removed or rescaled."""
    changed = quality[quality["move"].notna()]
    if changed.empty:
        return None
    largest = changed.loc[changed["move"].abs().nlargest(count).index].to_dict("records")
    named = (
        f"{row['ticker']} {_size(row['move'])} on {day(row['date'])} ({_label(row['kind'])})"
        for row in largest
    )
    return (
        f"Cleaning removed or rescaled {counted(len(changed), 'price move')}"
        f"{'. The largest' * (len(changed) > count)}: {', '.join(named)}. "
        "If one was real, say so with --corrections."
    )


def checked_span(manifest: Manifest, market: str) -> str:
    """The days whose prices were cleaned, which begin before the start to warm the averages up."""
    received, settings = manifest.markets[market], manifest.settings
    first = warm_up_start(Settings(start=settings["start"], smoothing=settings["smoothing"]))
    last = min(received.last_date, manifest.last_date or received.last_date)
    return f"{max(first.date(), received.first_date)} to {last}"


def finding_listings(quality: pd.DataFrame) -> list[Listing]:
    """One market's findings: changes to returns, the rest by ticker, and those of no ticker."""
    found = [row for row in _in_order(quality) if row["kind"] != "member_coverage"]
    general = [row for row in found if pd.isna(row["ticker"])]
    changed = [row for row in found if pd.notna(row["ticker"]) and pd.notna(row["move"])]
    others = [row for row in found if pd.notna(row["ticker"]) and pd.isna(row["move"])]
    dated = _grouped((row for row in general if pd.notna(row["date"])), "kind").values()
    undated = ([row] for row in general if pd.isna(row["date"]))
    listings = [
        Listing("Returns that cleaning changed", _by_ticker(changed)),
        Listing("Other findings, by ticker", _by_ticker(others)),
        Listing("Findings about whole days and files", [*map(_folded, [*undated, *dated])]),
    ]
    return [listing for listing in listings if listing.rows]


def member_coverage(quality: pd.DataFrame) -> Listing:
    """One market's share of members that have prices, by year."""
    rows = _in_order(quality[quality["kind"] == "member_coverage"])
    years = [{"year": f"{row['date']:%Y}", "members": row["seen"]} for row in rows]
    return Listing("Members with prices, by year", years)


def _by_ticker(findings: list[_Finding]) -> list[dict[str, str]]:
    """A row for each ticker and kind. The tickers with the largest moves come first."""
    largest = {
        ticker: max((abs(row["move"]) for row in rows if pd.notna(row["move"])), default=0)
        for (ticker,), rows in _grouped(findings, "ticker").items()
    }
    groups = _grouped(findings, "ticker", "kind")
    order = sorted(groups, key=lambda key: (-largest[key[0]], key))
    return [{"ticker": key[0]} | _folded(groups[key]) for key in order]


def _folded(rows: list[_Finding]) -> dict[str, str]:
    """Findings of one kind as one row, which spells out the largest, or else the newest."""
    moves = [row for row in rows if pd.notna(row["move"])]
    one = max(moves, key=lambda row: abs(row["move"])) if moves else rows[-1]
    when, what = day(one["date"]), f"{one['seen']}; {one['done']}"
    if len(rows) > 1:
        dates = [day(row["date"]) for row in rows if pd.notna(row["date"])]
        what = f"{'Largest' if moves else 'Newest'}{f', on {when}' * bool(when)}: {what}"
        when = ", ".join(dates) if len(dates) <= 3 else f"{dates[0]} to {dates[-1]}"
    return {
        "move": _size(one["move"]) if moves else "",
        "finding": _label(one["kind"]) + f", {len(rows):,} times" * (len(rows) > 1),
        "when": when,
        "what was seen, and done": what,
    }


def _in_order(quality: pd.DataFrame) -> list[_Finding]:
    return as_dicts(quality.sort_values("date", kind="stable"))


def _grouped(rows: Iterable[_Finding], *names: str) -> dict[tuple[str, ...], list[_Finding]]:
    groups: dict[tuple[str, ...], list[_Finding]] = {}
    for row in rows:
        groups.setdefault(tuple(row[name] for name in names), []).append(row)
    return groups


def _label(kind: str) -> str:
    return kind.replace("_", " ")


def _size(move: float) -> str:
    change = math.expm1(move)
    return f"{change:+,.{1 if -1 < change < -0.95 else 0}%}"
