"""Telling when a part of the record has been lost, and going on without it once the user agrees.

The manifest counts each part's rows only after they are written, and before any are removed. So
after a kill a part may hold more than is counted, but never less.
"""

from collections.abc import Iterator
from typing import NamedTuple

import pandas as pd

from drnflow.data.market_prices import Finding
from drnflow.errors import DrnflowError
from drnflow.progress import notify
from drnflow.store.folder import ACCEPT_LOSS, RunFolder
from drnflow.store.inputs import list_revisions
from drnflow.store.manifest import Manifest
from drnflow.store.schemas import RECORDS
from drnflow.store.upgrade import upgrade_folder

Ledger = dict[str, dict[str, int]]  # rows, by table and part

_DERIVED = ("moments", "scores", "stocks", "portfolios")


class _Loss(NamedTuple):
    table: str
    part: str
    state: str
    readable: bool = False


def count_rows(folder: RunFolder) -> Ledger:
    return {
        table: {part: folder.count(table, part) or 0 for part in parts}
        for table in RECORDS
        if (parts := folder.parts(table))
    }


def less_superseded(ledger: Ledger, superseded: pd.DataFrame) -> Ledger:
    """The fewest rows that each part can have while these forecasts are being replaced."""
    going = superseded["origin_date"].dt.to_period("Q").astype(str).value_counts().to_dict()
    return {
        table: {part: max(rows - going.get(part, 0), 0) for part, rows in parts.items()}
        for table, parts in ledger.items()
    }


def require_whole_record(folder: RunFolder) -> None:
    """Refuse to go on from a record with a hole, unless the user has made the file that says to."""
    manifest, consent = folder.manifest(), folder.path / ACCEPT_LOSS
    if manifest is None:
        return
    if losses := list(_losses(folder, manifest, thoroughly=consent.exists())):
        if not consent.exists():
            faults = [f"{folder.file(table, part)} {state}" for table, part, state, _ in losses]
            more = f", and {len(faults) - 3} more" if faults[3:] else ""
            raise DrnflowError(f"{'; '.join(faults[:3])}{more}. {folder.record_remedy()}")
        _write_off(folder, manifest, losses)
    consent.unlink(missing_ok=True)


def _losses(folder: RunFolder, manifest: Manifest, thoroughly: bool) -> Iterator[_Loss]:
    for table in RECORDS:
        # Format 1 kept no count, but a quarter's moments were always written after its forecasts.
        implied = folder.parts("moments") if table == "forecasts" else []
        present, counted = folder.parts(table), manifest.record.get(table, {})
        for part in sorted({*present, *implied, *counted}):
            rows = folder.count(table, part, thoroughly)
            if rows is None:
                yield _Loss(table, part, "is damaged" if part in present else "is missing")
            elif rows < counted.get(part, 0):
                yield _Loss(table, part, f"has only {rows} of its {counted[part]} rows", True)


def _write_off(folder: RunFolder, manifest: Manifest, losses: list[_Loss]) -> None:
    done = "written off; what is forecast again for those days is not marked live"
    findings = []
    for table, part, state, _ in losses:
        seen, date = f"{table}/{part}.parquet {state}", pd.Period(part).start_time
        findings += [
            Finding(it, None, date, "lost_forecasts", seen, done) for it in manifest.targets
        ]
        notify(f"{seen}, and is {done}.")
    list_revisions(folder, findings)
    for table, part, _, readable in losses:
        # Stocks are forecast only along with their cross-section, which so has to be made again.
        along = ["forecasts"] * (table == "stock_forecasts")
        for name in (*_DERIVED, *along, *[table] * (not readable)):
            folder.set_aside(name, part)
    upgrade_folder(folder)
    manifest = folder.manifest() or manifest
    folder.write_manifest(manifest.model_copy(update={"record": count_rows(folder)}))
