"""Whether a row of holdings is the listing that its code matches, by all else that it says.

The one check is that the row's own price, and its value over its quantity, agree with the
listing's close. That catches another exchange's stock, an option, a future, a bond, pounds for
pence and a split, whatever the broker. The kind, exchange and currency must agree too.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product
from typing import NamedTuple

import numpy as np
import pandas as pd

from drnflow.data.exchanges import named_exchange
from drnflow.data.matching import Code
from drnflow.data.readers.holding_rows import CONTRACT, DEBT
from drnflow.errors import option
from drnflow.risk.exchange_rates import known_range
from drnflow.risk.listings import HUNDREDTHS, Listing, Listings, codes_of, scale_of, whole_currency

TOLERANCE = 1.4  # the factor between a price and its close; a split of 3 for 2 is beyond it
YEAR = pd.Timedelta(days=365)

_EXACT = 0.03  # as a log ratio: no more than a day's move of a price or a rate
_MOST_YIELD = 0.08  # a year, by which adjusting for dividends has lowered an old close
_RARE = 0.01  # the share of closes at either end of a range that may be bad prints


class Lot(NamedTuple):
    """A row of `Holdings.lots`."""

    ticker: str
    date: pd.Timestamp
    amount: float
    cash: bool
    quantity: float
    price: float
    value: float
    price_currency: str
    value_currency: str
    currency: str
    exchange: str
    kind: str

    @property
    def value_of_share(self) -> float:
        return self.value / self.quantity if self.quantity else np.nan

    def clarified(self) -> "Lot":
        """With a sign of several currencies, such as $, as the one that its row names."""
        named = self.currency.strip()

        def clear(mark: str) -> str:
            return named if named in codes_of(mark) else mark

        return self._replace(
            price_currency=clear(self.price_currency), value_currency=clear(self.value_currency)
        )

    @property
    def is_bare(self) -> bool:
        """Whether it says nothing but its code and its amount."""
        words = (self.value_currency, self.currency, self.exchange, self.kind)
        return not (self.is_priced or any(words))

    @property
    def is_priced(self) -> bool:
        return not (math.isnan(self.price) and math.isnan(self.value_of_share))


class Verdict(NamedTuple):
    """The result of comparing a lot with one listing.

    Attributes:
        conflict: Why the lot is not that listing, as a clause. It is empty if they agree.
        remedy: What to do if it is that listing after all, as a sentence.
        unit: The code that the listing's closes are in, if it is known or the lot shows it.
        value_currency: The code that the lot's value is in, if it is stated or shown.
    """

    listing: Listing
    conflict: str = ""
    remedy: str = ""
    unit: str | None = None
    value_currency: str | None = None


class _Band(NamedTuple):
    """The close on a lot's day, between the lowest and highest prices that agree with it."""

    lowest: float
    close: float
    highest: float


class _Reading(NamedTuple):
    """A number of a lot that agrees with a close, if it is in `code` and the close in `unit`."""

    distance: float  # from the close, as a log ratio
    code: str | None
    unit: str | None


@dataclass(frozen=True, eq=False)
class Reconciler:
    """Compares the lots of one source with listings.

    Attributes:
        currency: The one in which the portfolio is to be measured, if that was given.
        in_shares: Whether the amounts are shares, whose worth a split would change.
        several_currencies: Whether the rows state more than one, and so each its own.
        oldest: How long before the last close an undated row may have been priced.
    """

    listings: Listings
    currency: str | None
    in_shares: bool
    several_currencies: bool
    oldest: pd.Timedelta

    def verdict(self, lot: Lot, listing: Listing) -> Verdict:
        """The user's `symbols` overrule a lot's words, but never that it is a contract."""
        is_mapped = self.listings.matcher.is_mapped(lot.ticker)
        confirm = f"If it is {listing.ticker} all the same, say so in {symbols_advice()}."
        if lot.kind not in ("", DEBT):
            kind = "a bond or a derivative" if lot.kind == CONTRACT else f"classed {lot.kind!r}"
            return Verdict(listing, f"is {kind}, and no stock")
        conflict = "" if is_mapped else self._conflict_in_words(lot, listing)
        if conflict:
            return Verdict(listing, conflict, confirm)

        unit = listing.units[0] if len(listing.units) == 1 else None
        stated = self.money_of(lot.value_currency or lot.currency, listing)
        unchecked = Verdict(listing, unit=unit, value_currency=stated)
        band = self._band(lot, listing) if lot.is_priced else None
        if band is None:
            return unchecked
        checked = self._by_price(lot, listing, band)
        if not checked.conflict or self.in_shares:
            return checked

        # A split that the closes do not report changes no value or weight. So an old price may
        # differ, and so may that of a code which `symbols` maps to a ticker of the same name.
        if lot.date < listing.market.closes.index[-1] - YEAR:
            return unchecked
        if Code.of(lot.ticker).root != Code.of(listing.ticker).root:
            return checked
        if is_mapped:
            return unchecked
        return checked._replace(remedy=f"{checked.remedy} {confirm}")

    def money_of(self, written: str, listing: Listing | None = None) -> str | None:
        """The code that a mark means here: a bare $ is the listing's dollar, or the portfolio's."""
        codes = codes_of(written)
        likeliest = [listing.currency if listing else None, self.currency, *codes]
        return next((code for code in likeliest if code in codes), None)

    def rate_on(self, date: pd.Timestamp, base: str, quote: str) -> float:
        """The worth of one `base` in `quote` on a lot's day."""
        rates = self.listings.rate(base, quote).closes
        return float(rates.iloc[_row_on(rates.index, date)])

    def _conflict_in_words(self, lot: Lot, listing: Listing) -> str:
        """What the lot's words, as against its numbers, say that does not fit the listing."""
        exchange = named_exchange(lot.exchange)
        if exchange and listing.exchange not in (None, exchange):
            return f"trades on {lot.exchange}, and {listing.ticker} elsewhere"
        if lot.is_priced:
            return ""
        if lot.kind == DEBT:
            return "is classed as debt, and has no price to show that it is a fund"
        code = self.money_of(lot.currency, listing) if self.several_currencies else None
        if code and listing.currency not in (None, whole_currency(code)):
            return f"is in {code}, and {listing.ticker} in {listing.currency}"
        return ""

    def _by_price(self, lot: Lot, listing: Listing, band: _Band) -> Verdict:
        """Its price and its value a share must each agree with the close, in one unit of that.

        Each check narrows the `units` that the close may be in. `of_row`, `of_price` and `of_value`
        are the currencies that the row states for itself and for those two numbers.
        """
        units: Sequence[str | None] = listing.units or self._units_suggested(lot)
        of_row = self.money_of(lot.currency, listing)
        of_price = self.money_of(lot.price_currency, listing) or of_row
        of_value = self.money_of(lot.value_currency, listing)
        if not np.isnan(lot.price):
            codes = self._codes_possible(of_price, lot.value_currency, listing, units)
            readings = self._readings(lot.price, codes=codes, units=units, band=band, date=lot.date)
            if not readings:
                return _disagreement(
                    listing, "has a price of", lot.price, code=of_price, close=band.close
                )
            units = list(dict.fromkeys(each.unit for each in readings))

        if np.isnan(lot.value_of_share):
            if of_value is None and of_row:
                of_value = whole_currency(of_row)
        else:
            codes = self._codes_possible(of_value, lot.currency, listing, units)
            readings = self._readings(
                lot.value_of_share, codes=codes, units=units, band=band, date=lot.date
            )
            if not readings:
                said = "has a value a share of"
                return _disagreement(
                    listing, said, lot.value_of_share, code=of_value, close=band.close
                )
            of_value = of_value or self._currency_of_value(lot, readings, of_row, of_price)
            if of_value is None and readings[0].code:
                return _doubt_of_currency(listing, readings)
            units = list(dict.fromkeys(each.unit for each in readings if each.code == of_value))
        return Verdict(listing, unit=units[0] if len(units) == 1 else None, value_currency=of_value)

    def _currency_of_value(
        self, lot: Lot, readings: Sequence[_Reading], of_row: str | None, of_price: str | None
    ) -> str | None:
        """Of a value that is not marked, or None if it could be either of two that are alike.

        It is the one that gives the row's own price or the close. Failing that, the closest fit
        must be the one that the row or the portfolio leads one to expect.
        """
        closest = min(readings, key=lambda each: each.distance)
        if len({each.code and whole_currency(each.code) for each in readings}) == 1:
            return closest.code
        if not np.isnan(lot.price):
            for reading in readings:
                least, most = self._conversion(reading.code, of_price or reading.unit, lot.date)
                if _distance(lot.value_of_share, lot.price, least, most) < _EXACT:
                    return reading.code
        expected = whole_currency(of_row) if of_row else self.currency
        return closest.code if closest.distance < _EXACT or closest.code == expected else None

    def _units_suggested(self, lot: Lot) -> list[str | None]:
        """For a listing of no known currency, which is taken to be the lot's."""
        code = self.money_of(lot.price_currency or lot.currency or lot.value_currency)
        if code is None:
            return [None]
        whole = whole_currency(code)
        return [whole, HUNDREDTHS[whole]] if whole in HUNDREDTHS else [whole]

    def _codes_possible(
        self, marked: str | None, hint: str, listing: Listing, units: Sequence[str | None]
    ) -> list[str | None]:
        """What a number may be in.

        Unless it is `marked`, that is the listing's money, the `hint`'s or the portfolio's.
        """
        if marked:
            return [marked]
        of_listing = units[0] and whole_currency(units[0])
        hinted = self.money_of(hint, listing)
        measured = self.currency if of_listing else None
        codes = [
            of_listing,
            HUNDREDTHS.get(of_listing or ""),
            hinted,
            hinted and whole_currency(hinted),
            measured,
        ]
        return [code for code in dict.fromkeys(codes) if code] or [None]

    def _readings(
        self,
        number: float,
        *,
        codes: Sequence[str | None],
        units: Sequence[str | None],
        band: _Band,
        date: pd.Timestamp,
    ) -> list[_Reading]:
        """Each pair of a code and a unit in which the number agrees with the close."""
        readings = []
        for code, unit in product(codes, units):
            least, most = self._conversion(code, unit, date)
            if number * most >= band.lowest and number * least <= band.highest:
                distance = _distance(number, band.close, least, most)
                readings.append(_Reading(round(distance, 6), code, unit))
        return readings

    def _conversion(
        self, code: str | None, unit: str | None, date: pd.Timestamp
    ) -> tuple[float, float]:
        """The least and the most of `unit` that one of `code` was worth."""
        if code is None or unit is None:
            return 1.0, 1.0
        base, quote = whole_currency(code), whole_currency(unit)
        if base == quote:
            least = most = 1.0
        elif self.listings.has_rate(base, quote):
            least = most = self.rate_on(date, base, quote)
        else:
            least, most = known_range(base, quote) or (1e-6, 1e6)
        scale = scale_of(code) / scale_of(unit)
        return least * scale, most * scale

    def _band(self, lot: Lot, listing: Listing) -> _Band | None:
        """The prices that agree with the listing on the lot's day, or None if it has no close.

        They are within a factor of `TOLERANCE` of that close, after undoing later splits and
        allowing for dividends. An undated lot may also have any usual close of the recent days.
        """
        market = listing.market
        closes = market.closes[listing.ticker].to_numpy()
        is_priced = closes > 0
        days, closes = market.closes.index[is_priced], closes[is_priced]
        if days.empty:
            return None
        close = float(closes[_row_on(days, lot.date)])
        if pd.isna(lot.date):
            recent = closes[days >= days[-1] - self.oldest]
            low, high = np.quantile(recent, [_RARE, 1 - _RARE])
            return _Band(min(close / TOLERANCE, low), close, max(close * TOLERANCE, high))
        splits = market.splits
        if splits is not None:
            later = splits[(splits["ticker"] == listing.ticker) & (splits["date"] > lot.date)]
            close *= float(np.prod(later["ratio"].to_numpy()))
        dividends = np.exp(_MOST_YIELD * max((days[-1] - lot.date) / YEAR, 0))
        return _Band(close / TOLERANCE, close, close * TOLERANCE * dividends)


def _distance(number: float, price: float, least: float, most: float) -> float:
    """|log(number * rate / price)|, at the geometric mean of the least and the most of a rate."""
    return abs(np.log(number * np.sqrt(least * most) / price))


def _disagreement(
    listing: Listing, said: str, number: float, *, code: str | None, close: float
) -> Verdict:
    of_lot = f"{number:,.6g} {code or ''}".strip()
    of_listing = f"{close:,.6g} {' or '.join(listing.units)}".strip()
    same_currency = code and whole_currency(code) == listing.currency
    if same_currency and code not in listing.units and 1 / TOLERANCE < number / close < TOLERANCE:
        quoted_in = option("quoted_in", code, listing.ticker)
        remedy = f"If its closes are in {code}, give {quoted_in}. Or correct the row's currency."
    else:
        remedy = (
            "If the file is old, give it a column 'date'. If the stock has split, give the shares "
            "and their price after the split. Call a column of what you paid 'cost', and name a "
            "currency in its header, as in 'Value (EUR)'."
        )
    return Verdict(listing, f"{said} {of_lot}, and {listing.ticker} closed at {of_listing}", remedy)


def _doubt_of_currency(listing: Listing, readings: Sequence[_Reading]) -> Verdict:
    codes = list(dict.fromkeys(str(each.code) for each in readings))
    remedy = (
        f"Name the currency in the header, as in 'Value ({codes[-1]})', or give each row's in a "
        "column 'value currency'."
    )
    return Verdict(listing, f"may have its value in {' or '.join(codes)}", remedy)


def symbols_advice() -> str:
    return f"{option('symbols', 'PATH')}, a file of your codes beside the tickers of the prices"


def _row_on(days: pd.Index, date: pd.Timestamp) -> int:
    """The last of `days` up to `date`, or the first if all are later. With no date, the last."""
    if pd.isna(date):
        return -1
    return max(int(days.searchsorted(date, side="right")) - 1, 0)
