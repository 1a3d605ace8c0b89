"""What a run folder keeps of its inputs, how new ones revise them, and what they showed."""

from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Literal

import numpy as np
import pandas as pd
import pyarrow as pa

from drnflow.data.market_prices import Finding, MarketPrices, MemberList, Seam
from drnflow.data.markets import Market
from drnflow.distributions.samples import sample_counts
from drnflow.errors import DrnflowError
from drnflow.features.period import on_own_days
from drnflow.features.returns import log_returns
from drnflow.features.settled import Settled
from drnflow.store.folder import REVISIONS, RunFolder
from drnflow.store.manifest import Manifest
from drnflow.store.schemas import SCHEMAS, build_table

# Vendors round adjusted prices, so each dividend moves old returns by up to about this much.
REVISION_TOLERANCE = 1e-4
ROUNDING = 0.002  # the most that the same return differs by between vendors
InputKind = Literal[
    "prices",
    "members",
    "splits",
    "corrections",
    "weights",
    "events",
    "features",
    "rates",
    "symbols",
]
_COLUMNS = {"members": {"ticker", "joined", "left"}, "weights": {"ticker"}, "events": {"ticker"}}
_CELLS_AT_ONCE = 500_000
_KEPT = "outcomes follow the new data; issued forecasts stay as they were"


def store_market(folder: RunFolder, received: MarketPrices) -> list[Finding]:
    """Keep all that cleaning reads, and say how it revises what was kept before."""
    name = received.market.name
    findings = _store_prices(folder, received)
    if received.members:
        findings += _store_members(folder, name, received.members)
    if received.splits is not None:
        store_input(folder, "splits", name, received.splits)
    else:
        folder.remove(f"splits/{name}.parquet")
    return findings + _store_corrections(folder, name, received.corrections)


def stored_closes(folder: RunFolder, market: Market) -> MarketPrices | None:
    """The closes that the folder keeps of a market, with what is known about them, or None."""
    closes = stored_input(folder, "prices", market.name)
    if closes is None:
        return None
    facts, closes.attrs = closes.attrs, {}
    return MarketPrices(
        market,
        closes,
        source=str(folder.path / "prices" / f"{market.name}.parquet"),
        simulated=facts.get("simulated", False),
        adjusted=facts.get("adjusted", True),  # format 1 did not say, so the next delivery decides
        renamed=facts.get("renamed", {}),
        currencies=facts.get("currencies", {}),
        seams=tuple(Seam(ticker, pd.Timestamp(day)) for ticker, day in facts.get("seams", ())),
        unlinked_days=tuple(map(pd.Timestamp, facts.get("unlinked_days", ()))),
    )


def _facts(received: MarketPrices) -> dict[Hashable, object]:
    """What `stored_closes` reads back, as JSON. Those that are empty or false are left out."""
    facts = {
        "renamed": dict(received.renamed),
        "currencies": dict(received.currencies),
        "seams": [[ticker, f"{day:%Y-%m-%d}"] for ticker, day in received.seams],
        "unlinked_days": [f"{day:%Y-%m-%d}" for day in received.unlinked_days],
        "simulated": bool(received.simulated),
    }
    return {"adjusted": bool(received.adjusted)} | {
        key: fact for key, fact in facts.items() if fact
    }


def stored_market(folder: RunFolder, manifest: Manifest, name: str) -> MarketPrices:
    """A market's prices before cleaning, as the folder's last job had them."""
    record = manifest.markets[name]
    stored = stored_closes(folder, Market(name, record.calendar))
    if stored is None:
        raise DrnflowError(
            f"{folder.path / 'prices' / name}.parquet is missing. Restore it from a backup, or run "
            f"`drnflow ingest` on the folder with the prices of {name} in full."
        )
    members = None
    if record.members and (spells := stored_input(folder, "members", name)) is not None:
        members = MemberList(spells, record.members, record.survivors_only)
    received = replace(
        stored,
        source=record.source,
        simulated=record.simulated,
        splits=stored_input(folder, "splits", name),
        members=members,
        corrections=stored_input(folder, "corrections", name),
    )
    return received if record.calendar else on_own_days(received)


def is_material(revision: Finding, last_day: pd.Timestamp) -> bool:
    """Whether it changes the days up to `last_day` by more than a vendor's rounding does."""
    is_small = revision.size is not None and revision.size <= ROUNDING
    return not is_small and (revision.date is None or revision.date <= last_day)


def _store_corrections(folder: RunFolder, market: str, given: pd.DataFrame | None) -> list[Finding]:
    stored, manifest = stored_input(folder, "corrections", market), folder.manifest()
    if given is None:
        folder.remove(f"corrections/{market}.parquet")
    else:
        store_input(folder, "corrections", market, given)
    lists = [rows.drop_duplicates() for rows in (stored, given) if rows is not None]
    if not lists or manifest is None or manifest.format_version < 3:  # which kept no corrections
        return []
    in_only_one = pd.concat(lists).drop_duplicates(keep=False)
    changed = in_only_one.drop_duplicates(["ticker", "date"])
    return [
        Finding(
            market, "revision", seen="its correction changed", done=_KEPT, ticker=ticker, date=date
        )
        for ticker, date in zip(changed["ticker"], changed["date"], strict=True)
    ]


def _store_prices(folder: RunFolder, received: MarketPrices) -> list[Finding]:
    """Keep the closes as received, and say how they revise the ones kept before."""
    name, closes = received.market.name, received.closes.copy(deep=False)
    stored = stored_input(folder, "prices", name)
    closes.attrs = _facts(received)
    if stored is not None and stored.equals(closes) and stored.attrs == closes.attrs:
        return []
    with folder.writing(f"prices/{name}.parquet") as temporary:
        closes.to_parquet(
            temporary, compression="zstd", use_dictionary=False, write_page_checksum=True
        )
    return [] if stored is None else list(_revised_returns(name, stored, closes))


def _revised_returns(market: str, stored: pd.DataFrame, closes: pd.DataFrame) -> Iterable[Finding]:
    """A finding for each ticker with stored returns that have changed or gone."""
    closes = closes.reindex_like(stored)
    before = log_returns(stored.where(stored > 0).to_numpy())
    after = log_returns(closes.where(closes > 0).to_numpy())
    unchanged = np.abs(after - before) <= REVISION_TOLERANCE
    revised = ~np.isnan(before) & ~unchanged
    for column in np.flatnonzero(revised.any(axis=0)).tolist():
        rows = np.flatnonzero(revised[:, column])
        old, new = before[rows, column], after[rows, column]
        now = "missing" if np.isnan(new[0]) else f"{new[0]:.5f}"
        seen = f"the stored return {old[0]:.5f} is now {now}"
        if len(rows) > 1:
            seen += f", and {len(rows) - 1} more changed, to {stored.index[rows[-1]]:%Y-%m-%d}"
        ticker, first_day = stored.columns[column], stored.index[rows[0]]
        size = float(np.abs(np.nan_to_num(new) - old).max())
        yield Finding(market, "revision", seen, _KEPT, ticker=ticker, date=first_day, size=size)


def _store_members(folder: RunFolder, market: str, members: MemberList) -> list[Finding]:
    """Keep the list in use, and name each ticker whose spells differ from those kept before."""
    stored = stored_input(folder, "members", market)
    store_input(folder, "members", market, members.spells)
    if stored is None:
        return []
    both = pd.concat([stored.drop_duplicates(), members.spells.drop_duplicates()])
    changed = both.drop_duplicates(keep=False)
    current = set(members.spells["ticker"][members.spells["left"].isna()])
    dates = changed[["joined", "left"]].max(axis=1).groupby(changed["ticker"]).max()
    findings = []
    for ticker, date in zip(dates.index, dates, strict=True):
        now = "a member" if ticker in current else "no member"
        seen = f"its spells changed in {members.version}, and it is {now} now"
        day = None if pd.isna(date) else date
        findings.append(Finding(market, "member_change", seen, _KEPT, ticker=ticker, date=day))
    return findings


def store_input(folder: RunFolder, kind: InputKind, name: str, frame: pd.DataFrame) -> None:
    folder.write_bytes(f"{kind}/{name}.parquet", frame.to_parquet())


def list_revisions(folder: RunFolder, findings: Iterable[Finding]) -> None:
    """Add to the part of `quality` that lasts from run to run, leaving out what it has already."""
    listed = folder.read("quality", parts=[REVISIONS])
    known = {Finding(**row) for row in listed.to_pylist()}
    if new := [finding for finding in findings if finding not in known]:
        folder.write("quality", REVISIONS, pa.concat_tables([listed, quality_table(new)]))


def stored_input(folder: RunFolder, kind: InputKind, name: str) -> pd.DataFrame | None:
    """What the folder keeps of a market, a portfolio or a feature, or None."""
    path = folder.find(f"{kind}/{name}.parquet")
    if path is None:
        return None
    try:
        frame = pd.read_parquet(path, page_checksum_verification=True)
        is_whole = _COLUMNS.get(kind, set()) <= {*frame.columns}
        if not is_whole or (kind == "prices" and not isinstance(frame.index, pd.DatetimeIndex)):
            raise ValueError("it is not as drnflow wrote it")
    except (pa.ArrowException, OSError, ValueError, KeyError) as error:
        raise DrnflowError(
            f"Cannot read {path} ({error}). Restore it from a backup, or delete it and give the "
            f"{kind} of {name} in full again."
        ) from error
    return frame


def quality_table(findings: Sequence[Finding]) -> pa.Table:
    return pa.Table.from_pylist([finding._asdict() for finding in findings], SCHEMAS["quality"])


def observed_table(market: Settled, start: pd.Timestamp, simulated: bool) -> pa.Table:
    """One market's rows of `observed`: the pmf of its returns on each day that has any."""
    counts = sample_counts(market.returns)
    rows = (counts > 0) & (market.dates >= start)
    pmfs = market.pmfs[rows]
    columns = market.quantity.daily_grid.moments(pmfs) | {
        "market": market.market,
        "date": market.dates[rows],
        "smoothing": market.quantity.smoothing,
        "cumulative": market.quantity.cumulative,
        "simulated": simulated,
        "lower": market.quantity.daily_grid.lower,
        "upper": market.quantity.daily_grid.upper,
        "pmf": pmfs.astype(np.float32),
        "n_stocks": counts[rows],
        "provisional": market.provisional[rows],
    }
    return build_table("observed", len(pmfs), columns)


def returns_tables(target: Settled, start: pd.Timestamp, simulated: bool) -> Iterator[pa.Table]:
    """One target's rows of `returns`, in pieces that are small enough to hold in memory."""
    days_at_once = _CELLS_AT_ONCE // len(target.tickers)
    for first in range(int(target.dates.searchsorted(start)), len(target.dates), days_at_once):
        days = slice(first, first + days_at_once)
        returns = target.returns[days]
        scored = ~np.isnan(returns)
        rows, columns = np.nonzero(scored)
        values = {
            "target": target.market,
            "date": target.dates[days].to_numpy()[rows],
            "ticker": pa.array(target.tickers, pa.string()).take(columns),
            "smoothing": target.quantity.smoothing,
            "cumulative": target.quantity.cumulative,
            "known": target.known[days][scored],
            "simulated": simulated,
            "return": returns[scored],
        }
        yield build_table("returns", len(rows), values)
