"""Each market's prices as received: from a DataFrame, a file or Yahoo, and from the folder."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import pandas as pd

from drnflow.data.market_prices import Finding, MarketPrices, MemberList
from drnflow.data.markets import BUILT_IN_CALENDARS, Market, find_market
from drnflow.data.matching import Matcher
from drnflow.data.readers import file_findings, read_symbols
from drnflow.data.readers.closes import read_with_hints
from drnflow.data.readers.hints import Hints
from drnflow.data.readers.records import read_corrections
from drnflow.errors import DrnflowError, InputError, option
from drnflow.features.period import DAY, later_start
from drnflow.flows.executors import Executor
from drnflow.flows.steps.extend_prices import extended, refuse_omissions
from drnflow.flows.steps.load_members import (
    given_members,
    index_members,
    survivorship_findings,
    with_members,
    with_past_members,
)
from drnflow.flows.steps.mode import Mode
from drnflow.flows.steps.resolve_settings import Request, file_options
from drnflow.progress import inform
from drnflow.settings import Settings
from drnflow.store.folder import RunFolder
from drnflow.store.inputs import stored_closes, stored_input
from drnflow.store.manifest import Manifest


def receive_prices(
    request: Request,
    settings: Settings,
    manifest: Manifest | None,
    now: pd.Timestamp,
    *,
    executor: Executor | None = None,
    mode: Mode = Mode.NEW,
    failures: dict[str, DrnflowError] | None = None,
) -> list[MarketPrices]:
    """Each market's whole history: what its source gives now, and what the folder holds.

    Where `failures` is given, a failed download goes there by its market, and stored closes serve.
    """
    hints, folder = _file_hints(settings), RunFolder(settings.out)
    previous = None if settings.overwrite else manifest

    def receive(name: str) -> MarketPrices:
        market = find_market(name, settings.calendar)
        stored = stored_closes(folder, market) if previous else None
        given, member_findings = given_members(name, request, settings)
        if name in (*request.prices, *settings.prices):
            market_hints = _with_stored_date_order(hints, name, previous)
            received = _read_market(market, request, settings, market_hints)
            if given:
                received = with_members(received, given, settings)
            if stored and mode is Mode.REMADE:
                refuse_omissions(received, stored.closes, folder.path)
            if stored and Path(received.source).resolve() == Path(stored.source).resolve():
                # The folder's own copy is no new delivery, so it settles no jump that is in doubt.
                received = replace(received, seams=stored.seams, unlinked_days=stored.unlinked_days)
        else:
            members = given
            if members is None:
                members, member_findings = index_members(name, settings, manifest, now)
            received = _download(
                market, members, settings, now, failures=failures if stored else None
            )
        received = replace(received, findings=member_findings + received.findings)

        received = extended(received, stored, now)
        if given and mode is Mode.CONTINUED and previous and previous.last_date:
            first_new_day = pd.Timestamp(previous.last_date) + DAY
            received = with_past_members(
                received, stored_input(folder, "members", name), first_new_day
            )
        return replace(received, findings=received.findings + survivorship_findings(received))

    stage = (executor or Executor()).stage
    markets = [stage(f"ingest {name}", partial(receive, name)) for name in settings.markets]
    hints.check_used()
    return with_corrections(markets, settings)


def _with_stored_date_order(hints: Hints, name: str, previous: Manifest | None) -> Hints:
    """A file of a few days cannot always show the order of day and month, as earlier ones did."""
    if hints.date_order is None and previous and name in previous.markets:
        return replace(hints, date_order=previous.markets[name].date_order)
    return hints


def with_start(settings: Settings, markets: Sequence[MarketPrices]) -> Settings:
    """Settle a start that was not given: the usual one, or later where the prices begin later."""
    if "start" in settings.model_fields_set:
        return settings
    if start := later_start(markets, settings):
        inform(f"Starting on {start:%Y-%m-%d}, the first day that every market has prices for.")
    return settings.replace(start=start.date() if start else settings.start)


def _download(
    market: Market,
    members: MemberList,
    settings: Settings,
    now: pd.Timestamp,
    failures: dict[str, DrnflowError] | None,
) -> MarketPrices:
    # Imported here, so that a run on files does not wait for them.
    from drnflow.data.yahoo import price_store
    from drnflow.data.yahoo.downloads import download_market, stored_prices

    store = settings.store or price_store.default_store()
    try:
        return download_market(market, members, store, first=pd.Timestamp(settings.start), now=now)
    except DrnflowError as error:
        if failures is None or isinstance(error, InputError):
            raise
        last_day = market.last_finished_day(now)
        stored = stored_prices(market, members, store, last_day)
        if stored.closes.empty:
            raise
        failures[market.name] = error
        seen, done = str(error), "used what was stored"
        failed = Finding(market.name, "download_failed", seen, done, date=last_day)
        return replace(stored, findings=[failed])


def _file_hints(settings: Settings) -> Hints:
    """What the settings say about the run's price files. Call `check_used` once all are read."""
    columns = {
        "date": settings.date_column,
        "ticker": settings.ticker_column,
        "close": settings.close_column,
    }
    return Hints(**file_options(settings), columns=columns, expects_prices=True)


def _read_market(
    market: Market, request: Request, settings: Settings, hints: Hints
) -> MarketPrices:
    """One market's closes, from the DataFrame or the file that is given for it."""
    name = market.name
    source = request.prices[name] if name in request.prices else settings.prices[name]
    if isinstance(source, MarketPrices):  # read already
        return source
    is_remembered = name not in (*request.prices, *request.settings.prices)
    if is_remembered and not Path(str(source)).exists():
        raise InputError(
            f"{settings.out} takes the prices of {name} from {source}, which is gone. "
            f"Give {option('prices', 'PATH', name)}, and likewise for its other markets."
        )
    reading = read_with_hints(source, replace(hints, market=market))
    return MarketPrices(
        market,
        reading.closes,
        source="a DataFrame" if name in request.prices else str(source),
        simulated=reading.simulated,
        findings=file_findings(name, reading.notes),
        adjusted=reading.adjusted,
        date_order=reading.date_order,
    )


def with_corrections(markets: list[MarketPrices], settings: Settings) -> list[MarketPrices]:
    """`markets`, each with its rows of `settings.corrections`.

    A row that names an unknown market or ticker, or a day when the exchange was shut, is refused.
    """
    if settings.corrections is None:
        return markets
    rows = read_corrections(settings.corrections, **file_options(settings))
    source, first = str(settings.corrections), markets[0].market.name
    findings = file_findings(first, rows.attrs.pop("notes"))

    in_run = [received.market.name for received in markets]
    known = [*in_run, *settings.calendar, *BUILT_IN_CALENDARS]
    rows["market"] = _matched(rows["market"], Matcher(known), source, "market")
    for name in sorted(set(rows["market"]) - set(in_run)):
        seen, done = f"the corrections have rows for {name}", "not used: this run lacks that market"
        findings.append(Finding(first, "unused_correction", seen, done))

    symbols = read_symbols(settings.symbols, **file_options(settings)) if settings.symbols else {}
    corrected = [
        replace(each, corrections=_checked(rows[rows["market"] == name], each, source, symbols))
        for name, each in zip(in_run, markets, strict=True)
    ]
    # A finding needs a market, so those about the file as a whole go with the first.
    corrected[0] = replace(corrected[0], findings=corrected[0].findings + findings)
    return corrected


def _checked(
    rows: pd.DataFrame, received: MarketPrices, source: str, symbols: Mapping[str, str]
) -> pd.DataFrame | None:
    if rows.empty:
        return None
    market, members = received.market, received.members
    known = [*received.closes.columns, *(members.spells["ticker"] if members else ())]
    matcher = Matcher(known, symbols, calendars=dict.fromkeys(known, market.calendar))
    rows = rows.assign(ticker=_matched(rows["ticker"], matcher, source, f"ticker of {market.name}"))
    priced = received.closes.index
    # Cleaning lists a correction outside the prices as unused: they may yet reach it.
    within = rows[rows["date"].between(priced.min(), priced.max())]
    shut = within[~within["date"].isin(market.trading_days(priced.min(), priced.max()))]
    for problem, faulty in (
        (f"is no trading day of {market.calendar}. Correct the date", shut),
        ("has two verdicts. Keep one", rows[rows.duplicated(["ticker", "date"])]),
    ):
        if len(faulty):
            ticker, date = faulty.iloc[0][["ticker", "date"]]
            raise InputError(f"{source}, {ticker} of {market.name}: {date:%Y-%m-%d} {problem}.")
    return rows.drop(columns="market").reset_index(drop=True)


def _matched(codes: pd.Series, matcher: Matcher, source: str, what: str) -> list[str]:
    """The known name that each code means. `what` says what they are, for the error."""
    try:
        return [matcher.require(code, what) for code in codes]
    except InputError as error:
        raise InputError(f"{source}: {error}") from None
