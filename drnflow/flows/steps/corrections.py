"""The user's corrections, checked and handed to the markets that they concern."""

import difflib
from dataclasses import replace

import pandas as pd

from drnflow.data.market_prices import Finding, MarketPrices
from drnflow.data.markets import BUILT_IN_CALENDARS
from drnflow.data.readers import file_findings
from drnflow.data.readers.corrections import read_corrections
from drnflow.errors import InputError
from drnflow.flows.steps.read_files import file_options
from drnflow.settings import Settings


def with_corrections(markets: list[MarketPrices], settings: Settings) -> list[MarketPrices]:
    """`markets`, each with its rows of `settings.corrections`. They hold their whole history.

    A row that names an unknown market or ticker, or a day when the exchange was shut, is refused.
    """
    if settings.corrections is None:
        return markets
    rows = read_corrections(settings.corrections, **file_options(settings))
    source, first = str(settings.corrections), markets[0].market.name
    findings = file_findings(first, rows.attrs.pop("notes"))

    in_run = [received.market.name for received in markets]
    known = [*in_run, *settings.calendar, *BUILT_IN_CALENDARS]
    rows["market"] = [_spelled_as(known, name, source, "market") for name in rows["market"]]
    for name in sorted(set(rows["market"]) - set(in_run)):
        seen, done = f"the corrections have rows for {name}", "not used: this run lacks that market"
        findings.append(Finding(first, None, None, "unused_correction", seen, done))

    corrected = [
        replace(each, corrections=_checked(rows[rows["market"] == name], each, source))
        for name, each in zip(in_run, markets, strict=True)
    ]
    return [replace(corrected[0], findings=corrected[0].findings + findings), *corrected[1:]]


def _checked(rows: pd.DataFrame, received: MarketPrices, source: str) -> pd.DataFrame | None:
    if rows.empty:
        return None
    market, members = received.market, received.members
    known = [*received.closes.columns, *(members.spells["ticker"] if members else ())]
    what = f"ticker of {market.name}"
    rows = rows.assign(ticker=[_spelled_as(known, name, source, what) for name in rows["ticker"]])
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


def _spelled_as(known: list[str], name: str, source: str, what: str) -> str:
    """The known name that `name` is, whatever its case and spaces."""

    def plain(text: str) -> str:
        return "".join(text.casefold().split())

    if name in known:
        return name
    spellings = {plain(each): each for each in known}
    if plain(name) in spellings:
        return spellings[plain(name)]
    near = difflib.get_close_matches(plain(name), spellings, n=1, cutoff=0)
    raise InputError(
        f"{source}: {name!r} is no {what}; the nearest is {spellings[near[0]]!r}. "
        "Correct it, or remove the row."
    )
