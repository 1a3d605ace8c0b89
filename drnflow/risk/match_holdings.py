"""Holdings as read -> rows that each name a listing, and the currency of their amount."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from drnflow.data.exchanges import EXCHANGES
from drnflow.data.matching import Code, Matcher, ticker_of
from drnflow.data.readers import Holdings
from drnflow.distributions import Integers
from drnflow.errors import InputError, listed, option
from drnflow.risk.listings import Listings
from drnflow.risk.reconcile import YEAR, Lot, Reconciler, Verdict, symbols_advice

FILE_COLUMN = "file:"  # begins the name of each of the source's own columns

_IDENTITY = ["ticker", "cash", "kind", "exchange", "currency", "value_currency"]
_CURRENCY_CODES = {exchange.currency for exchange in EXCHANGES}
_MOST_NAMED = 8


@dataclass(frozen=True)
class _Match:
    """What one lot is: a ticker, or cash if it has none, unless it has a `fault`."""

    lot: Lot
    ticker: str | None = None
    currency: str | None = None  # of its value, of the close of its shares, or of the cash
    rate: float = 1.0  # that puts its amount in that currency; 0 for what is worth nothing
    is_left_out: bool = False
    mismatch: bool = False  # its code has a listing, with which it disagrees
    fault: str = ""  # a clause
    remedy: str = ""

    @property
    def label(self) -> str:
        """What `leave_out` calls it. Its kind tells an option, say, from a stock of its code."""
        kind = self.lot.kind or ("mismatch" if self.mismatch else "")
        return _plain(f"{self.lot.ticker} {kind}")


def match_holdings(
    holdings: Holdings,
    listings: Listings,
    *,
    name: str,
    currency: str | None = None,
    leave_out: Collection[str] = (),
    oldest: pd.Timedelta | None = None,
) -> tuple[pd.DataFrame, list[str]]:
    """The `rows` of a `Portfolio`, and notes on what was decided.

    Args:
        name: of the portfolio, for messages.
        currency: in which it is to be measured, if that was given.
        leave_out: the codes of rows that cannot be modelled.
        oldest: how old the prices of undated rows may be. By default that is a year, but shares
            must be today's.
    """
    lots, in_shares = holdings.lots, holdings.unit == "shares"
    if oldest is None:
        oldest = pd.Timedelta(0) if in_shares else YEAR
    reconciler = Reconciler(
        listings,
        currency=currency,
        in_shares=in_shares,
        several_currencies=lots["currency"][lots["currency"] != ""].nunique() > 1,
        oldest=oldest,
    )
    judged, match_of = _lots_to_judge(lots)
    columns = [judged[name].tolist() for name in Lot._fields]
    judged_lots = [Lot(*cells).clarified() for cells in zip(*columns, strict=True)]
    lacks_suffixes = any(_lacks_suffix(lot.ticker, listings.matcher) for lot in judged_lots)
    matches = [_match(lot, reconciler, lacks_suffixes) for lot in judged_lots]

    has_worth = (lots["amount"] != 0) & ~(in_shares & (lots["price"] == 0))
    is_held = np.bincount(match_of, weights=has_worth) > 0
    is_left_out = _left_out(matches, leave_out)
    refused = [
        match
        for at, match in enumerate(matches)
        if match.fault and not is_left_out[at]
        if is_held[at] or not _is_worthless(match.lot, listings)
    ]
    if refused:
        raise _refusal(name, refused, matches, holdings)

    for at, match in enumerate(matches):
        if is_left_out[at]:
            matches[at] = _taken_out(match, reconciler)
        elif match.fault:  # but it is worth nothing
            matches[at] = _Match(match.lot, rate=0.0)
    if not any(match.ticker for match in matches):
        raise InputError(f"{title_of(name)} holds no stocks but those that are left out.")
    return _rows(holdings, matches, match_of), _notes(matches, listings.matcher)


def _rows(holdings: Holdings, matches: Sequence[_Match], match_of: Integers) -> pd.DataFrame:
    """Each lot with what its match says. `match_of` is the position of that match."""

    def by_lot(values: list[str | None]) -> pd.api.extensions.ExtensionArray:
        return pd.array(values, "str").take(match_of)

    lots, is_money = holdings.lots, holdings.unit != "weight"
    left_out = by_lot([match.label if match.is_left_out else None for match in matches])
    amounts = lots["amount"]
    if holdings.unit == "shares":  # what has no listing has a size only if its row shows one
        sizes = lots["value"].fillna(lots["quantity"] * lots["price"])
        amounts = amounts.where(left_out.isna(), sizes)
    if is_money:
        amounts = amounts * np.array([match.rate for match in matches])[match_of]
    columns = {
        "ticker": by_lot([match.ticker for match in matches]),
        "date": lots["date"],
        "amount": amounts,
        "currency": by_lot([match.currency if is_money else None for match in matches]),
        "left_out": left_out,
    }
    of_file = {f"{FILE_COLUMN}{title}": cells for title, cells in holdings.columns.items()}
    return pd.DataFrame(columns | of_file)


def title_of(name: str) -> str:
    """How a message about a portfolio begins."""
    return "The portfolio" if name == "portfolio" else f"The portfolio {name}"


def _lots_to_judge(lots: pd.DataFrame) -> tuple[pd.DataFrame, Integers]:
    """The lots that are matched, and for every lot the position of the one whose match it takes.

    A holding is matched only on the last date that it was held. Its other dates share that match.
    """
    if lots["date"].nunique() <= 1:
        return lots, np.arange(len(lots))
    holding = lots.groupby(_IDENTITY, sort=False, dropna=False).ngroup()
    last_held = lots["date"].where(lots["amount"] != 0).groupby(holding).transform("max")
    last_listed = lots["date"].groupby(holding).transform("max")
    is_last = lots["date"] == last_held.fillna(last_listed)
    position = (is_last.cumsum() - 1).where(is_last)
    match_of = position.fillna(position.groupby(holding).transform("first"))
    return lots[is_last], match_of.to_numpy(int)


def _lacks_suffix(code: str, matcher: Matcher) -> bool:
    """Whether it is a broker's bare code, such as LLOY or BA., for a ticker with a suffix."""
    is_bare = Code.of(code).exchange is None or code.endswith(".")
    if not is_bare or matcher.exactly(code) is not None:
        return False
    return any(Code.of(ticker).exchange for ticker in matcher.candidates(code))


def _match(lot: Lot, reconciler: Reconciler, lacks_suffixes: bool) -> _Match:
    """Of the listings that its code could mean, the one that its evidence agrees with.

    A code that is itself a ticker wins over others that agree too, unless there is a sign that
    the source leaves suffixes off: other codes that lack theirs, or another listing's currency.
    """
    listings, matcher = reconciler.listings, reconciler.listings.matcher
    exact = matcher.exactly(lot.ticker)
    is_priced_at_one = lot.price == 1 or lot.value_of_share == 1
    is_named_cash = lot.ticker == "CASH" or _currency_named(lot.ticker)
    if lot.cash or (is_named_cash and (exact is None or is_priced_at_one)):
        return _cash(lot, reconciler)

    if exact is not None and lot.is_bare and not lacks_suffixes and not reconciler.in_shares:
        return _Match(lot, exact)
    verdicts = [reconciler.verdict(lot, listings[each]) for each in matcher.candidates(lot.ticker)]
    if not verdicts:
        return _Match(lot, fault="has no prices", remedy=_spelling_advice(lot.ticker, matcher))
    agreeing = [verdict for verdict in verdicts if not verdict.conflict]
    if not agreeing:
        verdict = next((each for each in verdicts if each.listing.ticker == exact), verdicts[0])
        return _Match(lot, fault=verdict.conflict, remedy=verdict.remedy, mismatch=True)
    if not lacks_suffixes:
        agreeing = _in_its_currency_or_exact(agreeing, exact)
    if len(agreeing) > 1:
        tickers = " or ".join(verdict.listing.ticker for verdict in agreeing)
        remedy = f"Write the ticker that you mean, or give {symbols_advice()}."
        return _Match(lot, fault=f"could be {tickers}", remedy=remedy)
    (verdict,) = agreeing
    currency = verdict.unit if reconciler.in_shares else verdict.value_currency
    return _Match(lot, verdict.listing.ticker, currency)


def _cash(lot: Lot, reconciler: Reconciler) -> _Match:
    """In the currency that it is named for, even if its value is written in another."""
    named = _currency_named(lot.ticker)
    stated = reconciler.money_of(lot.value_currency or lot.currency)
    is_counted = reconciler.in_shares and lot.amount == lot.quantity  # in units of that currency
    if named is None or stated in (None, named) or is_counted:
        return _Match(lot, currency=named or stated)
    if reconciler.currency and reconciler.listings.has_rate(str(stated), named):
        return _Match(lot, currency=named, rate=reconciler.rate_on(lot.date, str(stated), named))
    return _Match(lot, currency=stated)


def _in_its_currency_or_exact(agreeing: Sequence[Verdict], exact: str | None) -> list[Verdict]:
    """The exact match, and any other that is in the lot's currency while that one is not."""
    at_home = [each for each in agreeing if each.value_currency == each.listing.currency]
    exact_matches = [each for each in agreeing if each.listing.ticker == exact]
    if not exact_matches:
        return list(agreeing)
    if any(each.listing.ticker == exact for each in at_home):
        return exact_matches
    return exact_matches + at_home


def _currency_named(code: str) -> str | None:
    """USD for a row that is called USD, USD CASH or Cash (USD)."""
    words = set(code.upper().replace("(", " ").replace(")", " ").replace("_", " ").split())
    others = words - {"CASH", "BALANCE"}
    return others.pop() if len(others) == 1 and others <= _CURRENCY_CODES else None


def _is_worthless(lot: Lot, listings: Listings) -> bool:
    """Of a lot with no amount. A future is not worthless, nor is a stock that still trades."""
    if lot.price == 0 or not abs(lot.quantity) > 0:
        return True
    ticker = listings.matcher.find(lot.ticker)
    still_trades = ticker is not None and listings[ticker].market.closes[ticker].iloc[-1] > 0
    return not (still_trades or abs(lot.quantity * lot.price) >= 1)


def _left_out(matches: Sequence[_Match], leave_out: Collection[str]) -> np.ndarray:
    """A code leaves out its rows that are at fault, or all of them if none is."""
    chosen = np.zeros(len(matches), bool)
    faulty = np.array([bool(match.fault) for match in matches])
    for code in map(_plain, leave_out):
        named = np.array([code in (each.label, _plain(each.lot.ticker)) for each in matches])
        chosen |= named & faulty if (named & faulty).any() else named
    return chosen


def _taken_out(match: _Match, reconciler: Reconciler) -> _Match:
    """It keeps the currency of its value, or of the price that gives its size if it has none."""
    lot = match.lot
    mark = lot.price_currency if np.isnan(lot.value) else lot.value_currency
    return _Match(
        lot,
        currency=reconciler.money_of(mark or lot.currency),
        is_left_out=True,
        mismatch=match.mismatch,
    )


def _plain(code: str) -> str:
    """In capitals, and without commas, since those separate the codes in `leave_out`."""
    return " ".join(ticker_of(code).upper().replace(",", " ").split())


def _spelling_advice(code: str, matcher: Matcher) -> str:
    return (
        f"Spell codes as the prices do, such as {matcher.nearest(code)[0]!r}, or map them with "
        f"{symbols_advice()}. Or add their closes to the prices."
    )


def _refusal(
    name: str, refused: Sequence[_Match], matches: Sequence[_Match], holdings: Holdings
) -> InputError:
    faults = list(dict.fromkeys(f"{each.lot.ticker[:80]!r} {each.fault}" for each in refused))
    more = [f"and {len(faults) - _MOST_NAMED} more"] if faults[_MOST_NAMED:] else []
    remedies: dict[str, str] = {}  # one for each kind of fault, which its first word tells
    for match in refused:
        if match.remedy:
            remedies.setdefault(match.fault.split()[0], match.remedy)
    advice = list(dict.fromkeys(remedies.values()))
    if not any(match.ticker for match in matches) and holdings.columns.shape[1] > 1:
        headers = listed(list(holdings.columns.columns), 20)
        advice.append(
            f"If the tickers are in another column, give {option('code_column')} one of {headers}."
        )
    if any(match.ticker for match in matches):
        labels = ",".join(dict.fromkeys(each.label for each in refused))
        advice.append(f"To go on without them and their risk, give {option('leave_out', labels)}.")
    return InputError(
        f"{title_of(name)}: {'; '.join([*faults[:_MOST_NAMED], *more])}. {' '.join(advice)}"
    )


def _notes(matches: Sequence[_Match], matcher: Matcher) -> list[str]:
    """A note for each kind of decision, with the codes that it concerns."""
    said: dict[str, list[str]] = defaultdict(list)
    for match in matches:
        code, is_cash = match.lot.ticker, match.currency and not match.ticker
        if match.ticker and match.ticker != matcher.exactly(code):
            said["matched"].append(f"{code} to {match.ticker}")
        elif match.rate == 0:
            said["set aside what is worth nothing:"].append(code)
        elif is_cash and _currency_named(code) not in (None, match.currency):
            said[f"took as cash in {match.currency}, with no exchange risk:"].append(code)
    return [f"{words} {listed([*dict.fromkeys(codes)])}" for words, codes in said.items()]
