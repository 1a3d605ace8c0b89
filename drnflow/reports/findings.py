"""The `quality` table, folded into something that a person can read."""

import math
from collections.abc import Iterable

import pandas as pd

from drnflow.errors import option
from drnflow.features.period import warm_up_start
from drnflow.reports.listing import Listing
from drnflow.reports.view import Row, as_dicts
from drnflow.reports.wording import counted, day, sampled, shown
from drnflow.settings import Settings
from drnflow.store.manifest import Manifest

_WARNINGS = ("set_aside", "calendar_ended", "old_member_list", "unused_correction", "market_away")
_TICKER_WARNINGS = {
    "no_prices": "left out for having no prices",
    "not_member": "left out for not being in the member list",
    "revision": "had stored returns revised",
}
_MOST_OF_A_KIND = 3
_MOST_UNFOLDED = 20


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
            done = "" if kind == "set_aside" else f" ({row['done']})"
            notes.append(f"{place}: {row['seen']}{done}.")
        if (more := len(rows) - _MOST_OF_A_KIND) > 0:
            notes.append(f"{market}: the quality table has {more:,} more of the kind {kind}.")
    return notes


def largest_changes(quality: pd.DataFrame, count: int = 3) -> str:
    """A sentence that names the largest moves which cleaning removed or rescaled."""
    changed = quality[quality["move"].notna() & (quality["kind"] != "pending")]
    if changed.empty:
        return ""
    largest = changed.loc[changed["move"].abs().nlargest(count).index].to_dict("records")
    named = (
        f"{row['ticker']} {_size(row['move'])} on {day(row['date'])} ({_label(row['kind'])})"
        for row in largest
    )
    return (
        f"Cleaning removed or rescaled {counted(len(changed), 'price move')}"
        f"{'. The largest' if len(changed) > count else ''}: {', '.join(named)}. "
        f"If one was real, say so with {option('corrections')}."
    )


def checked(manifest: Manifest, name: str, count: int) -> str:
    """What one market's prices span, and which of them were checked."""
    market, settings = manifest.markets[name], manifest.settings
    tickers = counted(market.tickers, "simulated ticker" if market.simulated else "ticker")
    held = (
        f"{tickers}, with prices from {market.first_date} to {market.last_date} ({market.source})."
    )
    if manifest.last_date is None:
        return f"{held} They are checked when a forecast is made."
    first = warm_up_start(Settings(start=settings["start"], smoothing=settings["smoothing"]))
    span = f"{max(first.date(), market.first_date)} to {min(market.last_date, manifest.last_date)}"
    return f"{held} Checking those from {span} gave {counted(count, 'finding')}."


def finding_listings(quality: pd.DataFrame) -> list[Listing]:
    """One market's findings: changes to returns, the rest by ticker, and those of no ticker."""
    found = _in_order(quality)
    years = [row for row in found if row["kind"] == "member_coverage"]
    general = [row for row in found if pd.isna(row["ticker"]) and row["kind"] != "member_coverage"]
    changed = [row for row in found if pd.notna(row["ticker"]) and pd.notna(row["move"])]
    others = [row for row in found if pd.notna(row["ticker"]) and pd.isna(row["move"])]
    dated = _grouped((row for row in general if pd.notna(row["date"])), "kind").values()
    undated = ([row] for row in general if pd.isna(row["date"]))
    members = [{"year": f"{row['date']:%Y}", "members": row["seen"]} for row in years]
    changes = _by_ticker(changed)
    listings = [
        Listing("Members with prices, by year", members),
        Listing("Returns that cleaning changed", changes, folded=len(changes) > _MOST_UNFOLDED),
        Listing("Other findings, by ticker", _by_ticker(others), folded=True),
        Listing("Findings about whole days and files", [*map(_as_one, [*undated, *dated])], True),
    ]
    return [listing._replace(prose=True) for listing in listings if listing]


def _by_ticker(findings: list[Row]) -> list[dict[str, str]]:
    """A row for each ticker and kind. The tickers with the largest moves come first."""
    largest = {
        ticker: max((abs(row["move"]) for row in rows if pd.notna(row["move"])), default=0)
        for (ticker,), rows in _grouped(findings, "ticker").items()
    }
    groups = _grouped(findings, "ticker", "kind")
    order = sorted(groups, key=lambda key: (-largest[key[0]], key))
    return [{"ticker": key[0]} | _as_one(groups[key]) for key in order]


def _as_one(rows: list[Row]) -> dict[str, str]:
    """Findings of one kind as one row, which spells out the largest, or else the newest."""
    one = max(reversed(rows), key=_magnitude)
    kind, when, what = _label(one["kind"]), day(one["date"]), f"{one['seen']}; {one['done']}"
    if len(rows) > 1:
        dates = [day(row["date"]) for row in rows if pd.notna(row["date"])]
        what = f"{'Largest' if _magnitude(one) else 'Newest'}{when and f', on {when}'}: {what}"
        when = ", ".join(dates) if len(dates) <= 3 else f"{dates[0]} to {dates[-1]}"
        kind += f", {len(rows):,} times"
    return {
        "move": _size(one["move"]),
        "finding": kind,
        "when": when,
        "what was seen, and done": what,
    }


def _magnitude(row: Row) -> float:
    return next((abs(size) for size in (row["move"], row["size"]) if pd.notna(size)), 0.0)


def _in_order(quality: pd.DataFrame) -> list[Row]:
    return as_dicts(quality.sort_values("date", kind="stable"))


def _grouped(rows: Iterable[Row], *names: str) -> dict[tuple[str, ...], list[Row]]:
    groups: dict[tuple[str, ...], list[Row]] = {}
    for row in rows:
        groups.setdefault(tuple(row[name] for name in names), []).append(row)
    return groups


def _label(kind: str) -> str:
    return kind.replace("_", " ")


def _size(move: float) -> str:
    change = math.expm1(move)
    return shown(change, f"+,.{1 if -1 < change < -0.95 else 0}%")
