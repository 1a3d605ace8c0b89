"""A market's closes and members from the user's own files or DataFrames."""

from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from drnflow.data.market_prices import Finding, MarketPrices, MemberList
from drnflow.data.markets import Market
from drnflow.data.readers import read_closes, read_members
from drnflow.errors import InputError
from drnflow.flows.steps.resolve_settings import Request
from drnflow.settings import Settings


def read_market(
    market: Market,
    request: Request,
    settings: Settings,
    members: MemberList | None,
    findings: list[Finding],
) -> MarketPrices:
    name = market.name
    source = request.prices[name] if name in request.prices else settings.prices[name]
    if name not in (*request.prices, *request.settings.prices) and not Path(str(source)).exists():
        raise InputError(
            f"{settings.out} takes the prices of {name} from {source}, which is gone. "
            f"Give --prices {name}=PATH, and likewise for its other markets."
        )
    reading = read_closes(source, date_order=settings.date_order, decimal=settings.decimal)
    findings += _file_findings(name, reading.notes)
    if members is not None:
        findings += _unmatched(name, members, reading.closes, settings)
    origin = "a DataFrame" if name in request.prices else str(source)
    return MarketPrices(market, reading.closes, origin, reading.simulated, None, members, findings)


def given_members(
    name: str, request: Request, settings: Settings
) -> tuple[MemberList | None, list[Finding]]:
    source = request.members.get(name, settings.members.get(name))
    if source is None:
        return None, []
    spells = read_members(source, date_order=settings.date_order)
    version = "a DataFrame" if name in request.members else str(source)
    findings = _file_findings(name, spells.attrs.pop("notes"))
    return MemberList(spells, version, survivors_only=bool(spells["left"].isna().all())), findings


def _file_findings(name: str, notes: Sequence[str]) -> list[Finding]:
    return [Finding(name, None, None, "file", note, "decided while reading") for note in notes]


def _unmatched(
    name: str, members: MemberList, closes: pd.DataFrame, settings: Settings
) -> list[Finding]:
    spells = members.spells
    listed, priced = set(spells["ticker"]), set(closes.columns)
    if not listed & priced:
        raise InputError(
            f"No member in {members.version} has prices in {name}: it lists {min(listed)!r}, and "
            f"the prices have {min(priced)!r}. Spell the tickers alike in both."
        )
    in_period = set(spells["ticker"][~(spells["left"] <= pd.Timestamp(settings.start))])
    return [
        Finding(name, ticker, None, kind, seen, "left out")
        for tickers, kind, seen in (
            (in_period - priced, "no_prices", "a member without prices"),
            (priced - listed, "not_member", "prices of a ticker that the member list lacks"),
        )
        for ticker in sorted(tickers)
    ]
