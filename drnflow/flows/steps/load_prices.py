"""Each market's closes and members, from a DataFrame, a file or Yahoo."""

from collections.abc import Sequence
from dataclasses import replace

import pandas as pd

from drnflow.data.market_prices import Finding, MarketPrices, MemberList
from drnflow.data.markets import find_market
from drnflow.data.readers.hints import Hints
from drnflow.features.period import later_start
from drnflow.flows.steps.read_files import file_hints, given_members, read_market
from drnflow.flows.steps.resolve_settings import Request
from drnflow.progress import notify
from drnflow.settings import Settings
from drnflow.store.folder import RunFolder
from drnflow.store.inputs import stored_input
from drnflow.store.manifest import Manifest


def receive_prices(
    request: Request, settings: Settings, manifest: Manifest | None, now: pd.Timestamp
) -> list[MarketPrices]:
    hints = file_hints(settings)
    markets = [_receive(name, request, settings, manifest, now, hints) for name in settings.markets]
    hints.check_used()
    return [replace(each, findings=each.findings + _survivors(each)) for each in markets]


def with_start(settings: Settings, markets: Sequence[MarketPrices]) -> Settings:
    """Settle a start that was not given: the usual one, or later where the prices begin later."""
    if "start" in settings.model_fields_set:
        return settings
    if start := later_start(markets, settings):
        notify(f"Starting on {start:%Y-%m-%d}, the first day that every market has prices for.")
    return settings.replace(start=start.date() if start else settings.start)


def _receive(
    name: str,
    request: Request,
    settings: Settings,
    manifest: Manifest | None,
    now: pd.Timestamp,
    hints: Hints,
) -> MarketPrices:
    market = find_market(name, settings.calendar)
    members, findings = given_members(name, request, settings)
    if name not in (*request.prices, *settings.prices):
        from drnflow.data.yahoo.downloads import download_market
        from drnflow.data.yahoo.price_store import default_store

        if members is None:
            members, findings = index_members(name, settings, manifest, now)
        store = settings.store or default_store()
        received = download_market(market, members, store, pd.Timestamp(settings.start), now)
        return replace(received, findings=findings + received.findings)

    return read_market(market, request, settings, members, findings, hints)


def index_members(
    name: str, settings: Settings, manifest: Manifest | None, now: pd.Timestamp
) -> tuple[MemberList, list[Finding]]:
    """A downloaded market's list: the folder's own, with any change since applied from today."""
    from drnflow.data.members.in_use import members_in_use

    recorded = None
    record = manifest.markets.get(name) if manifest and not settings.overwrite else None
    spells = stored_input(RunFolder(settings.out), "members", name)
    if record and record.members and spells is not None:
        recorded = MemberList(spells, record.members, record.survivors_only)
    market, today = find_market(name, settings.calendar), now.tz_convert(None).normalize()
    return members_in_use(market, today, recorded, settings.tickers.get(name))


def _survivors(received: MarketPrices) -> list[Finding]:
    if not received.survivors_only or received.simulated:
        return []
    name = received.market.name
    seen = "no list of past members, so today's may stand in for them (survivorship bias)"
    done = f"every ticker counts whenever it has prices; --members {name}=PATH dates them"
    return [Finding(name, None, None, "survivorship", seen, done)]
