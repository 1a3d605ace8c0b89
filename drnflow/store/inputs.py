"""The run folder's record of its inputs: prices, member lists, observed pmfs and findings."""

import hashlib
from collections.abc import Iterable, Sequence
from typing import Literal

import numpy as np
import pandas as pd
import pyarrow as pa

from drnflow.data.market_prices import Finding, MarketPrices, MemberList
from drnflow.distributions.samples import sample_counts
from drnflow.errors import DrnflowError
from drnflow.features.observations import Observations
from drnflow.features.returns import log_returns
from drnflow.store.folder import REVISIONS, RunFolder
from drnflow.store.schemas import SCHEMAS, build_table

# Vendors round adjusted prices, so each dividend moves old returns by up to about this much.
REVISION_TOLERANCE = 1e-4
_COLUMNS = {"prices": (), "members": ("ticker", "joined", "left"), "weights": ("ticker", "weight")}
_KEPT = "outcomes follow the new data; issued forecasts stay as they were"


def fingerprint(closes: pd.DataFrame) -> str:
    digest = hashlib.sha256(repr(list(closes.columns)).encode())
    digest.update(closes.index.to_numpy().tobytes())
    digest.update(np.nan_to_num(closes.to_numpy(), nan=-np.inf).T.tobytes())
    return digest.hexdigest()


def store_prices(folder: RunFolder, received: MarketPrices) -> None:
    """Keep the closes as received, after listing how they revise the ones kept before."""
    name, closes = received.market.name, received.closes
    stored = stored_input(folder, "prices", name)
    attrs = {"adjusted": bool(received.adjusted)} | (
        {"simulated": True} if received.simulated else {}
    )
    if stored is not None:
        if stored.equals(closes) and stored.attrs == attrs:
            return
        list_revisions(folder, _revised_returns(name, stored, closes))
    closes = closes.copy(deep=False)
    closes.attrs = dict(attrs.items())
    content = closes.to_parquet(use_dictionary=False, write_page_checksum=True)
    folder.write_bytes(f"prices/{name}.parquet", content)


def _revised_returns(market: str, stored: pd.DataFrame, closes: pd.DataFrame) -> Iterable[Finding]:
    """A finding for each ticker with stored returns that have changed or gone."""
    both = stored, closes.reindex_like(stored)
    before, after = (log_returns(frame.where(frame > 0).to_numpy()) for frame in both)
    revised = ~np.isnan(before) & ~(np.abs(after - before) <= REVISION_TOLERANCE)
    for column in np.flatnonzero(revised.any(axis=0)).tolist():
        rows = np.flatnonzero(revised[:, column]).tolist()
        old, new = before[rows[0], column], after[rows[0], column]
        seen = f"the stored return {old:.5f} is now {'missing' if np.isnan(new) else f'{new:.5f}'}"
        if len(rows) > 1:
            seen += f", and {len(rows) - 1} more changed, to {stored.index[rows[-1]]:%Y-%m-%d}"
        yield Finding(
            market, stored.columns[column], stored.index[rows[0]], "revision", seen, _KEPT
        )


def store_members(folder: RunFolder, market: str, members: MemberList) -> None:
    """Keep the list in use, after listing each ticker whose spells differ from those kept."""
    stored = stored_input(folder, "members", market)
    if stored is not None:
        changed = pd.concat([stored.drop_duplicates(), members.spells.drop_duplicates()])
        changed = changed.drop_duplicates(keep=False)
        if changed.empty:
            return
        current = set(members.spells["ticker"][members.spells["left"].isna()])
        dates = changed[["joined", "left"]].max(axis=1).groupby(changed["ticker"]).max()
        findings = []
        for ticker, date in zip(dates.index, dates, strict=True):
            now = "a member" if ticker in current else "no member"
            seen = f"its spells changed in {members.version}, and it is {now} now"
            day = None if pd.isna(date) else date
            findings.append(Finding(market, ticker, day, "member_change", seen, _KEPT))
        list_revisions(folder, findings)
    folder.write_bytes(f"members/{market}.parquet", members.spells.to_parquet())


def list_revisions(folder: RunFolder, findings: Iterable[Finding]) -> None:
    listed = folder.read("quality", parts=[REVISIONS])
    known = {Finding(**row) for row in listed.to_pylist()}
    if new := [finding for finding in findings if finding not in known]:
        folder.write("quality", REVISIONS, pa.concat_tables([listed, quality_table(new)]))


def stored_input(
    folder: RunFolder, kind: Literal["prices", "members", "weights"], market: str
) -> pd.DataFrame | None:
    path = folder.path / kind / f"{market}.parquet"
    if not path.exists():
        return None
    try:
        frame = pd.read_parquet(path, page_checksum_verification=True)
        is_whole = {*_COLUMNS[kind]} <= {*frame.columns}
        if not is_whole or (kind == "prices" and not isinstance(frame.index, pd.DatetimeIndex)):
            raise ValueError("it is not as drnflow wrote it")
    except (pa.ArrowException, OSError, ValueError, KeyError) as error:
        raise DrnflowError(
            f"Cannot read {path} ({error}). Restore it from a backup, or delete it and give the "
            f"{kind} of {market} in full again."
        ) from error
    return frame


def quality_table(findings: Sequence[Finding]) -> pa.Table:
    return pa.Table.from_pylist([finding._asdict() for finding in findings], SCHEMAS["quality"])


def observed_table(market: Observations, start: pd.Timestamp, simulated: bool) -> pa.Table:
    counts = sample_counts(market.settled.returns)
    rows = (counts > 0) & (market.dates >= start)
    pmfs = market.settled_pmfs[rows]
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
        "provisional": market.settled.provisional[rows],
    }
    return build_table("observed", len(pmfs), columns)


def returns_table(target: Observations, start: pd.Timestamp, simulated: bool) -> pa.Table:
    scored = ~np.isnan(target.settled.returns) & (target.dates >= start)[:, None]
    rows, columns = np.nonzero(scored)
    values = {
        "target": target.market,
        "date": target.dates.to_numpy()[rows],
        "ticker": pa.array(target.tickers, pa.string()).take(columns),
        "smoothing": target.quantity.smoothing,
        "cumulative": target.quantity.cumulative,
        "known": ~np.isnan(target.raw_returns[scored]),
        "simulated": simulated,
        "return": target.settled.returns[scored],
    }
    return build_table("returns", len(rows), values)
