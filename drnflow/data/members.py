"""Who is in a built-in index, and when: the packaged lists, and the one that a run uses."""

import re
from collections.abc import Collection, Sequence
from functools import cache
from importlib.metadata import version

import index_constitution
import pandas as pd
from pytickersymbols import PyTickerSymbols

from drnflow.data.market_prices import Finding, MemberList, merged_spells
from drnflow.data.markets import Market
from drnflow.data.yahoo.client import yahoo_symbol
from drnflow.errors import InputError, option
from drnflow.limits import MAX_TICKERS

INDEX_NAMES = {"ftse100": "FTSE 100", "dow30": "DOW JONES", "nikkei225": "NIKKEI 225"}

# Yahoo keeps a company's whole history under its latest symbol.
_DOW_SUCCESSORS = {
    "ALD": "HON",
    "DWDP": "DD",
    "HWP": "HPQ",
    "KFT": "MDLZ",
    "PM": "MO",
    "SBC": "T",
    "UTX": "RTX",
    "XON": "XOM",
}
# Before this date, the Dow member was not the security whose history the symbol brings today.
_DOW_REUSED_UNTIL = {
    "AA": "2013-09-23",
    "DD": "2017-09-01",
    "GM": "2009-06-08",
    "JPM": "2001-01-02",
    "S": "1999-11-01",
    "T": "2004-04-08",
    "TRV": "1999-11-01",
    "TX": "1997-03-17",
    "UCC": "1999-11-01",
    "WX": "1997-03-17",
    "Z": "1997-03-17",
}
# "; 34 years ago ( 1991-03-01 )", in the text on when a company was founded
_AGE = re.compile(r"; (\d+) years ago \( (\d{4})-(\d\d)-(\d\d) \)")

_SPELL_TYPES = {"ticker": "str", "joined": "datetime64[ns]", "left": "datetime64[ns]"}


def members_in_use(
    market: Market,
    today: pd.Timestamp,
    recorded: MemberList | None,
    tickers: Sequence[str] | None = None,
) -> tuple[MemberList, list[Finding]]:
    """The members of `market`: `tickers` if given, or else those of the built-in index.

    `recorded` is what this returned for the same run folder last time. Its past stays as it is,
    and whoever has joined or left since does so on `today`, a naive midnight.
    """
    if tickers is None:
        offered, findings = _packaged(market.name, today)
    else:
        offered, findings = _from_settings(market.name, tickers), []
    if recorded is None:
        return offered, findings
    spells = _with_members(recorded.spells, _current_members(offered.spells), today)
    return MemberList(spells, offered.version, recorded.survivors_only), findings


def _from_settings(market: str, tickers: Sequence[str]) -> MemberList:
    if not 0 < len(tickers) <= MAX_TICKERS:
        raise InputError(
            f"The ticker list of {market} has {len(tickers):,} symbols. Give 1 to {MAX_TICKERS:,}."
        )
    symbols = {yahoo_symbol(ticker.strip()) for ticker in tickers}
    return MemberList(_open_spells(symbols), "the ticker list in the settings", survivors_only=True)


def _packaged(market: str, today: pd.Timestamp) -> tuple[MemberList, list[Finding]]:
    """A built-in index's members, from the installed packages."""
    if market not in INDEX_NAMES:
        raise InputError(
            f"Members are built in for {', '.join(INDEX_NAMES)}, but not for "
            f"'{market}'. Give {option('tickers', 'A,B,C', market)} (Yahoo's symbols), "
            f"{option('members', 'PATH', market)} or {option('prices', 'PATH', market)}."
        )
    symbols, listed_on = listed_symbols(market), listing_date()
    source = release("pytickersymbols")
    if market == "dow30":
        spells, findings = dated_dow()
        # The two packages are released apart. The one that saw the index last names its members.
        if listed_on is not None and listed_on > _last_change(spells):
            spells = _with_members(spells, symbols, listed_on)
        source = f"{release('index-constitution')}, {source}"
        return MemberList(_tidy(spells), source, survivors_only=False), findings

    findings = []
    review = last_review(market, today)
    if review is not None and (listed_on is None or listed_on < review):
        age = "has no date" if listed_on is None else f"dates from about {listed_on:%Y-%m-%d}"
        seen = f"the list in {source} {age}; the index was last reviewed on {review:%Y-%m-%d}"
        done = (
            f"used as it is; upgrade pytickersymbols, or give {option('members', 'PATH', market)}"
        )
        findings.append(Finding(market, "old_member_list", seen, done, date=review))
    return MemberList(_open_spells(symbols), source, survivors_only=True), findings


def _with_members(spells: pd.DataFrame, members: set[str], day: pd.Timestamp) -> pd.DataFrame:
    """`spells`, changed so that from `day` on the members are `members`."""
    leavers, joiners = _current_members(spells) - members, members - _current_members(spells)
    if not leavers and not joiners:
        return spells
    day = max(day, _last_change(spells))  # a run as of an earlier date must not rewrite later ones
    leaving = spells["left"].isna() & spells["ticker"].isin(leavers)
    ended = spells.assign(left=spells["left"].mask(leaving, day))
    spells = pd.concat([ended, _open_spells(joiners).assign(joined=day)])
    is_empty = spells["joined"] == spells["left"]
    return _tidy(spells[~is_empty])


def _current_members(spells: pd.DataFrame) -> set[str]:
    return set(spells["ticker"][spells["left"].isna()])


def _last_change(spells: pd.DataFrame) -> pd.Timestamp:
    """NaT if nobody ever joined or left."""
    return pd.concat([spells["joined"], spells["left"]]).max()


def _open_spells(tickers: Collection[str]) -> pd.DataFrame:
    return _tidy(pd.DataFrame({"ticker": list(tickers), "joined": pd.NaT, "left": pd.NaT}))


def _tidy(spells: pd.DataFrame) -> pd.DataFrame:
    return spells.astype(_SPELL_TYPES).sort_values(
        ["ticker", "joined"], na_position="first", ignore_index=True
    )


def release(package: str) -> str:
    """A package's name and its installed version."""
    return f"{package} {version(package)}"


def listed_symbols(market: str) -> set[str]:
    """The members in pytickersymbols. Its `symbols` field mixes in other exchanges' listings."""
    return {stock["symbol"] for stock in PyTickerSymbols().get_stocks_by_index(INDEX_NAMES[market])}


@cache
def listing_date() -> pd.Timestamp | None:
    """The day on which pytickersymbols read its lists, or a little before it.

    The package carries no date, but it copies each company's age from Wikipedia on the same run
    ("1991 ; 34 years ago"). Among so many companies, the latest birthday is at most days old.
    """
    ages = (
        _AGE.search(str(stock.get("metadata", {}).get("founded")))
        for stock in PyTickerSymbols().get_all_stocks()
    )
    birthdays = []
    for age in filter(None, ages):
        years, year, month, day = map(int, age.groups())
        if (month, day) != (2, 29):
            birthdays.append(pd.Timestamp(year + years, month, day))
    return max(birthdays, default=None)


def last_review(market: str, today: pd.Timestamp) -> pd.Timestamp | None:
    """When the latest scheduled review took effect. The Dow has no schedule."""
    first = today - pd.DateOffset(years=1)
    if market == "ftse100":
        third_fridays = pd.date_range(first, today, freq="WOM-3FRI")
        reviews = third_fridays[third_fridays.month % 3 == 0] + pd.Timedelta(days=3)  # Mondays
    elif market == "nikkei225":
        month_starts = pd.date_range(first, today, freq="BMS")
        reviews = month_starts[month_starts.month.isin([4, 10])]
    else:
        return None
    return reviews[reviews <= today][-1]


def dated_dow() -> tuple[pd.DataFrame, list[Finding]]:
    """The Dow's spells under the symbols that Yahoo uses, and the spells that have none."""
    history = index_constitution.history("dow30").sort_values("opt-in")
    spells: list[tuple[str, pd.Timestamp, pd.Timestamp]] = []
    findings = []
    columns = ["symbol", "name", "opt-in", "opt-out"]
    for symbol, name, joined, left in history[columns].itertuples(index=False):
        reused_until = pd.Timestamp(_DOW_REUSED_UNTIL.get(symbol, joined))
        if joined < reused_until:
            until = left if left < reused_until else reused_until
            seen = (
                f"{name} was a member from {joined:%Y-%m-%d} to {until:%Y-%m-%d}, but the symbol "
                "has since passed to another security"
            )
            done = "left out for those days, which keeps some survivorship bias"
            findings.append(
                Finding("dow30", "reused_symbol", seen, done, ticker=symbol, date=until)
            )
            joined = reused_until
        if not left <= joined:  # also true where either is NaT
            spells.append((_DOW_SUCCESSORS.get(symbol, symbol), joined, left))
    # A company that changed its name has two spells, one straight after the other.
    return merged_spells(pd.DataFrame(spells, columns=["ticker", "joined", "left"])), findings
