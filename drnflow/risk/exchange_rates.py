"""The exchange rate between two currencies, from a user's rates, cleaned as prices are."""

from dataclasses import dataclass
from functools import cached_property
from typing import get_args

import numpy as np
import pandas as pd

from drnflow.data.cleaning.jumps import Kind
from drnflow.data.cleaning.steps import STALE_REPEATS, clean_prices
from drnflow.data.market_prices import Finding, MarketPrices
from drnflow.data.markets import LONGEST_GAP, Market
from drnflow.errors import InputError, option

HEDGED = "hedged"  # in place of a currency: exchange rates are left out
FEWEST_RATES = 60  # days, from which a rate's risk is judged

_LONGEST_WITHOUT_RATE = pd.Timedelta(days=14)
_FLAGS = ["suspect", "pending", "repeated"]
_JUMPS = get_args(Kind)
_LARGEST_MOVE = 2  # as a factor; a larger jump is not believed while it awaits its verdict

# The fewest and most dollars that a unit bought in the European Central Bank's reference rates
# of `_RANGE_YEARS`, rounded outwards. They only tell a rate from its inverse, or from 100 units'.
_RANGE_YEARS = (1999, 2026)
_DOLLAR_RANGES = {
    "USD": (1, 1),
    "AUD": (0.47, 1.15),
    "CAD": (0.6, 1.15),
    "CHF": (0.53, 1.45),
    "CNY": (0.11, 0.17),
    "DKK": (0.1, 0.22),
    "EUR": (0.81, 1.65),
    "GBP": (1.02, 2.2),
    "HKD": (0.12, 0.14),
    "INR": (0.01, 0.027),
    "JPY": (0.0058, 0.014),
    "KRW": (0.0006, 0.0012),
    "NOK": (0.08, 0.21),
    "NZD": (0.38, 0.9),
    "PLN": (0.19, 0.5),
    "SEK": (0.08, 0.18),
    "SGD": (0.53, 0.86),
    "ZAR": (0.05, 0.18),
}
_RANGE_MARGIN = 3  # as a factor, for other years, and before a rate is said to be off scale


@dataclass(frozen=True, eq=False)
class ExchangeRate:
    """A cleaned rate.

    Attributes:
        pair: Such as GBPUSD, for the dollars that a pound buys.
        quotes: A row for each day that has a quote. `close` is NaN where cleaning left it out.
            `suspect`, `pending` and `repeated` are flags, as in `CleanPrices`.
        findings: What cleaning did to the quoted pairs that it is made of.
    """

    pair: str
    quotes: pd.DataFrame
    findings: tuple[Finding, ...]

    @cached_property
    def closes(self) -> pd.Series:
        return self.quotes["close"].dropna()

    @cached_property
    def dates(self) -> pd.DatetimeIndex:
        return pd.DatetimeIndex(self.closes.index)

    def on(self, days: pd.DatetimeIndex) -> pd.DataFrame:
        """`quotes` with a row for each of `days`: the newest since the day before, if one came."""
        quotes = self.quotes.loc[self.dates[self.dates <= days[-1]]]
        newest = quotes.groupby(days[days.searchsorted(quotes.index)]).last()
        return newest[_FLAGS].reindex(days, fill_value=False).assign(close=newest["close"])

    def require_cover(self, first: pd.Timestamp, last: pd.Timestamp) -> None:
        """Refuse a rate that has a long gap from `first` to `last`, or too short a past.

        A rate may begin late, but one that stood still would hide a risk.
        """
        dates = pd.Series([*self.dates[self.dates <= last], last])
        ends_gap = (dates.diff() > _LONGEST_WITHOUT_RATE) & (dates >= first)
        if ends_gap.any():
            since = dates.shift()[ends_gap].iloc[0]
            until = dates[ends_gap].iloc[0]
            fault = f"There is no rate {self.pair} between {since:%F} and {until:%F}"
            if self.quotes["repeated"][since:until].iloc[1:].any():
                fault += ", but for one quote that is repeated"
        elif len(dates) <= FEWEST_RATES:
            fault = f"The risk of {self.pair} needs its rates on {FEWEST_RATES} days to {last:%F}"
        else:
            return
        raise InputError(f"{fault}. Add those days to {option('fx')}, or give {hedging_advice()}.")


def hedging_advice() -> str:
    return f"{option('currency', HEDGED)} to leave exchange rates out"


def exchange_rate(base: str, quote: str, rates: pd.DataFrame | None) -> ExchangeRate:
    """The worth in `quote` of one unit of `base`.

    `rates` has a column a pair, as `read_rates` gives it. The pair may be quoted either way
    round, or follow from two pairs with a third currency.
    """
    quoted = pd.DataFrame() if rates is None else rates.dropna(axis=1, how="all")
    pairs = {*quoted.columns, *(inverse_pair(pair) for pair in quoted.columns)}
    if base + quote in pairs:
        return _quoted_rate(base + quote, quoted)
    for third in sorted(pair[3:] for pair in pairs if pair[:3] == base):
        if third + quote in pairs:
            first_leg = _quoted_rate(base + third, quoted)
            second_leg = _quoted_rate(third + quote, quoted)
            return _cross_rate(first_leg, second_leg)
    raise InputError(
        f"There is no rate {base}{quote}. Give {option('fx', 'PATH')} with dates and a column "
        f"for each foreign currency, such as {base}{quote} ({quote} for one {base}), or "
        f"{hedging_advice()}."
    )


def known_range(base: str, quote: str) -> tuple[float, float] | None:
    """The least and the most of `quote` that one `base` has bought, if both are in the table."""
    if base not in _DOLLAR_RANGES or quote not in _DOLLAR_RANGES:
        return None
    least_base, most_base = _DOLLAR_RANGES[base]
    least_quote, most_quote = _DOLLAR_RANGES[quote]
    return least_base / most_quote, most_base / least_quote


def inverse_pair(pair: str) -> str:
    return pair[3:] + pair[:3]


def daily_returns(quotes: pd.DataFrame) -> pd.Series:
    """The log returns of `ExchangeRate.on`, as each day knew them.

    A rate has holidays of its own, so the move across a short gap counts on the day that ends it.
    The move across a long gap is no day's return.
    """
    logs = quotes["close"].transform(np.log)
    returns = logs - logs.ffill(limit=LONGEST_GAP).shift()
    return returns.mask(quotes["suspect"])


def clean_rate(received: pd.Series) -> ExchangeRate:
    """One quoted pair, cleaned as a market of one stock that has no calendar and never splits."""
    pair, received = str(received.name), received.dropna()
    market = MarketPrices(Market(pair, None), received.to_frame(), "rates", adjusted=True)
    clean = clean_prices(market)

    # Cleaning has a row only for a day with a new quote. The first few repeats are filled back in.
    cells = {"close": clean.marks, "suspect": clean.suspect, "pending": clean.pending}
    quotes = pd.DataFrame({name: column[:, 0] for name, column in cells.items()}, clean.dates)
    quotes = quotes.reindex(received.index, method="ffill", limit=STALE_REPEATS - 1)
    quotes["repeated"] = ~quotes.index.isin(clean.dates[~clean.untraded[:, 0]])
    quotes[_FLAGS] = quotes[_FLAGS].eq(True)  # a row that was not filled in has NaN

    # Cleaning keeps the scale of the first quote, which may be the faulty one.
    closes = quotes["close"] / (quotes["close"] / received).median()
    move_in_doubt = closes / closes.mask(quotes["pending"]).ffill()
    quotes["close"] = closes.where(move_in_doubt.between(1 / _LARGEST_MOVE, _LARGEST_MOVE))
    findings = tuple(finding for finding in clean.findings if finding.kind in _JUMPS)
    return ExchangeRate(pair, quotes, findings)


def _quoted_rate(pair: str, rates: pd.DataFrame) -> ExchangeRate:
    """A pair that `rates` has, one way round or the other."""
    received = rates[pair if pair in rates else inverse_pair(pair)].dropna()
    rate = clean_rate(received)
    _require_no_flip(received[rate.dates])
    _require_known_range(rate)
    if rate.pair == pair:
        return rate
    return ExchangeRate(pair, rate.quotes.assign(close=1 / rate.closes), rate.findings)


def _cross_rate(first: ExchangeRate, second: ExchangeRate) -> ExchangeRate:
    """Such as GBPJPY from GBPUSD and USDJPY, on the days that both are quoted."""
    ours, theirs = first.quotes.align(second.quotes, join="inner")
    quotes = (ours[_FLAGS] | theirs[_FLAGS]).assign(close=ours["close"] * theirs["close"])
    return ExchangeRate(first.pair[:3] + second.pair[3:], quotes, first.findings + second.findings)


def _require_no_flip(quotes: pd.Series) -> None:
    """Refuse a jump from x to about 1 / x, among the quotes as received that cleaning kept."""
    before = quotes.shift()
    is_jump = np.abs(np.log(quotes / before)) > 0.08
    flips = is_jump & (np.abs(quotes * before - 1) < 0.03)
    if flips.any():
        pair, day = str(quotes.name), flips.idxmax()
        raise InputError(
            f"The rate {pair} turns upside down on {day:%F}, from {before[day]:.4g} to "
            f"{quotes[day]:.4g}. In {option('fx')}, give the {pair[3:]} that one {pair[:3]} buys "
            "on every day."
        )


def _require_known_range(rate: ExchangeRate) -> None:
    """Refuse a rate whose inverse fits its two currencies better, or that is far off scale."""
    base, quote = rate.pair[:3], rate.pair[3:]
    closes, known = rate.closes, known_range(base, quote)
    if closes.empty or known is None:
        return
    lowest, highest = known
    in_known_year = rate.dates.year.to_series(closes.index).between(*_RANGE_YEARS)
    margins = np.where(in_known_year, 1, _RANGE_MARGIN)
    misfits = ~closes.between(lowest / margins, highest * margins)
    inverse_misfits = ~(1 / closes).between(lowest / margins, highest * margins)
    if inverse_misfits.sum() < misfits.sum():
        remedy = f"If the column holds the {base} that one {quote} buys, call it {quote}{base}"
    elif not lowest / _RANGE_MARGIN < closes.median() < highest * _RANGE_MARGIN:
        remedy = f"Give the {quote} that a single {base} buys"
    else:
        return
    day = closes.index[misfits][0]
    raise InputError(
        f"The rate {rate.pair} in {option('fx')} is {closes[day]:.4g} on {day:%F}, but one {base} "
        f"has been worth from {lowest:.3g} to {highest:.3g} {quote}. {remedy}."
    )
