"""Each market's member list, the user's or the built-in one, with its past from the folder."""

from collections import Counter
from dataclasses import replace

import pandas as pd

from drnflow.data.market_prices import Finding, MarketPrices, MemberList
from drnflow.data.markets import find_market
from drnflow.data.matching import Matcher
from drnflow.data.readers import file_findings, read_members
from drnflow.errors import InputError, option
from drnflow.flows.steps.resolve_settings import Request, file_options
from drnflow.settings import Settings
from drnflow.store.folder import RunFolder
from drnflow.store.inputs import stored_input
from drnflow.store.manifest import Manifest


def given_members(
    name: str, request: Request, settings: Settings
) -> tuple[MemberList | None, list[Finding]]:
    """The list that the user gives for a market, if any, and what reading it found."""
    source = request.members.get(name, settings.members.get(name))
    if source is None:
        return None, []
    spells = read_members(source, **file_options(settings))
    findings = file_findings(name, spells.attrs.pop("notes"))
    members = MemberList(
        spells,
        version="a DataFrame" if name in request.members else str(source),
        survivors_only=bool(spells["left"].isna().all()),
    )
    return members, findings


def index_members(
    name: str, settings: Settings, manifest: Manifest | None, now: pd.Timestamp
) -> tuple[MemberList, list[Finding]]:
    """A downloaded market's list: the folder's own, with any change since applied from today."""
    from drnflow.data.members import members_in_use  # its packages are slow to import

    recorded = None
    record = manifest.markets.get(name) if manifest and not settings.overwrite else None
    spells = stored_input(RunFolder(settings.out), "members", name)
    if record and record.members and spells is not None:
        recorded = MemberList(spells, record.members, record.survivors_only)
    market, today = find_market(name, settings.calendar), now.tz_convert(None).normalize()
    return members_in_use(market, today, recorded, settings.tickers.get(name))


def with_members(received: MarketPrices, members: MemberList, settings: Settings) -> MarketPrices:
    """The user's closes with the user's list, whose tickers are spelled as the closes have them."""
    name = received.market.name
    respelled = _respellings(received, members)
    spells = members.spells.assign(ticker=members.spells["ticker"].replace(respelled))
    members = replace(members, spells=spells)
    findings = [
        Finding(
            name,
            "file",
            seen=f"the member {old} has no prices",
            done=f"matched to {new}",
            ticker=new,
        )
        for old, new in respelled.items()
    ]
    findings += _unmatched(name, members, received.closes, settings)
    return replace(received, members=members, findings=received.findings + findings)


def _respellings(received: MarketPrices, members: MemberList) -> dict[str, str]:
    """By each member without prices, such as BRK-B, the one unlisted ticker that it means."""
    listed, priced = set(members.spells["ticker"]), list(received.closes.columns)
    matcher = Matcher(priced, calendars=dict.fromkeys(priced, received.market.calendar))
    found = {code: matcher.find(code) for code in sorted(listed.difference(priced))}
    claims = Counter([*found.values(), *listed])
    # Lists name many companies that the prices lack, and among those AB-C is seldom ABC.
    return {
        code: ticker
        for code, ticker in found.items()
        if ticker and claims[ticker] == 1 and code.isalnum() == ticker.isalnum()
    }


def _unmatched(
    name: str, members: MemberList, closes: pd.DataFrame, settings: Settings
) -> list[Finding]:
    spells = members.spells
    listed, priced = set(spells["ticker"]), set(closes.columns)
    if not listed & priced:
        raise InputError(
            f"No member in {members.version} has prices in {name}: it lists {min(listed)!r}, and "
            f"the prices have {min(priced)!r}. Spell the tickers alike in both, or choose "
            f"another column of the prices with {option('ticker_column')}."
        )
    in_period = set(spells["ticker"][~(spells["left"] <= pd.Timestamp(settings.start))])
    unpriced = [
        Finding(name, "no_prices", seen="a member without prices", done="left out", ticker=ticker)
        for ticker in sorted(in_period - priced)
    ]
    seen = "prices of a ticker that the member list lacks"
    unlisted = [
        Finding(name, "not_member", seen=seen, done="left out", ticker=ticker)
        for ticker in sorted(priced - listed)
    ]
    return unpriced + unlisted


def with_past_members(
    received: MarketPrices, stored: pd.DataFrame | None, day: pd.Timestamp
) -> MarketPrices:
    """`received`, with the past of the `stored` list that its own list lacks.

    Dates in the given list are taken at their word. Any change that it does not date falls on
    `day`: a ticker that is struck off leaves then, and one that is added without dates joins.
    """
    if received.members is None or stored is None:
        return received
    given = received.members.spells
    is_dated = given[["joined", "left"]].notna().any(axis=1)
    dated = given[given["ticker"].isin(given["ticker"][is_dated])]
    undated = set(given["ticker"]) - set(dated["ticker"])

    # A stored spell stays, unless the given list dates the same stretch of time itself.
    first_dated = dated["joined"].fillna(pd.Timestamp.min).groupby(dated["ticker"]).min()
    dated_from = first_dated.reindex(stored["ticker"]).to_numpy()
    carried_over = stored[pd.isna(dated_from) | (stored["left"] <= dated_from)]

    is_struck_off = carried_over["left"].isna() & ~carried_over["ticker"].isin(undated)
    carried_over = carried_over.assign(left=carried_over["left"].mask(is_struck_off, day))
    joiners = sorted(undated - set(carried_over["ticker"][carried_over["left"].isna()]))
    joining = pd.DataFrame({"ticker": joiners, "joined": day, "left": pd.NaT}).astype(given.dtypes)
    is_empty = carried_over["joined"] >= carried_over["left"]
    spells = pd.concat([dated, carried_over[~is_empty], joining], ignore_index=True)

    listed = set(spells["ticker"])
    still_true = [
        finding
        for finding in received.findings
        if not (finding.kind == "not_member" and finding.ticker in listed)
    ]
    return replace(received, members=replace(received.members, spells=spells), findings=still_true)


def survivorship_findings(received: MarketPrices) -> list[Finding]:
    if not received.survivors_only or received.simulated:
        return []
    name = received.market.name
    seen = "no list of past members, so today's may stand in for them (survivorship bias)"
    done = "every ticker counts whenever it has prices; a dated list of members would mend that"
    return [Finding(name, "survivorship", seen, done)]
