"""The markets that a portfolio's matched rows are in, and the currency that they are measured in.

Money is never added to money of another currency or unit: what is in doubt is refused. `title` is
how a message about the portfolio begins.
"""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import pandas as pd

from drnflow.errors import InputError, listed, option
from drnflow.risk.exchange_rates import HEDGED, hedging_advice
from drnflow.risk.listings import HUNDREDTHS, Listings, whole_currency


class Measure(NamedTuple):
    """What a portfolio is measured in. `Portfolio` explains its attributes of these names."""

    currency: str | None
    foreign: tuple[str, ...]
    money: str | None

    @classmethod
    def of(cls, currency: str | None, of_amounts: set[str], of_stocks: set[str]) -> "Measure":
        """From the currencies of its amounts of money, and those of its listings."""
        if currency in (None, HEDGED):
            currencies = of_amounts or of_stocks
            return cls(currency, (), min(currencies) if len(currencies) == 1 else None)
        return cls(currency, tuple(sorted((of_amounts | of_stocks) - {currency})), currency)


def normal_currency(written: str | None) -> str | None:
    """The option `currency` in one spelling: a code in capitals, or "hedged"."""
    if written is None:
        return None
    return HEDGED if written.lower() == HEDGED else whole_currency(written.upper())


def fewest_markets(
    tickers: Iterable[str], listings: Listings, targets: Sequence[str]
) -> tuple[list[str], list[str]]:
    """As few targets as have the tickers, in the targets' order, and the tickers that none has."""
    priced = {each.market.name: set(each.closes.columns.tolist()) for each in listings.markets}
    chosen, unplaced = set(), set(tickers)
    while unplaced and targets:
        best = max(targets, key=lambda name: len(unplaced & priced[name]))
        if not unplaced & priced[best]:
            break
        chosen.add(best)
        unplaced -= priced[best]
    return [name for name in targets if name in chosen], sorted(unplaced)


def require_markets(
    title: str, tickers: Iterable[str], listings: Listings, targets: Sequence[str]
) -> list[str]:
    """The `fewest_markets`, which must have all the tickers."""
    markets, others = fewest_markets(tickers, listings, targets)
    if not others:
        return markets
    needed, unpriced = fewest_markets(others, listings, listings.market_names)
    if unpriced:
        raise InputError(
            f"{title} holds {listed(unpriced)}, which the prices no longer have. Add their closes "
            "to the prices, or give its holdings again."
        )
    raise InputError(
        f"{title} holds stocks of {' and '.join(needed)}, which the folder does not forecast. Run "
        f"with {option('target', ','.join([*targets, *needed]))}."
    )


def with_units(title: str, rows: pd.DataFrame, listings: Listings) -> pd.DataFrame:
    """Rows of shares, each with the code that its closes are in: as stated, or else as shown."""
    tickers = rows["ticker"].dropna().unique()
    stated = {each: listings[each].units[0] for each in tickers if len(listings[each].units) == 1}
    shown = rows["currency"].groupby(rows["ticker"]).last().dropna().to_dict()
    units = shown | stated

    # Cash in pounds raises the doubt of pence, even for listings of no known currency.
    cash = rows[rows["ticker"].isna() & rows["left_out"].isna()]
    of_cash = next((code for code in cash["currency"].dropna() if code in HUNDREDTHS), None)
    unshown = [listings[ticker] for ticker in tickers if ticker not in units]
    doubts = [listing for listing in unshown if listing.units or of_cash]
    if doubts:
        whole, market = str(doubts[0].currency or of_cash), doubts[0].market
        is_mixed = len(listings.currencies_of(market.closes.columns)) > 1
        name = doubts[0].ticker if is_mixed else market.market.name
        raise InputError(
            f"{title} holds shares of {listed([each.ticker for each in doubts])}, and nothing "
            f"shows whether their closes are in {HUNDREDTHS[whole]} (hundredths) or in {whole}. "
            f"Give {option('quoted_in', HUNDREDTHS[whole], name)} or "
            f"{option('quoted_in', whole, name)}. It takes markets and single tickers."
        )
    of_closes = rows["ticker"].map(units).astype("str")
    return rows.assign(currency=of_closes.where(rows["ticker"].notna(), rows["currency"]))


def choose_measure(
    title: str,
    rows: pd.DataFrame,
    listings: Listings,
    *,
    unit: str,
    markets: Sequence[str],
    asked: str | None,
) -> Measure:
    """The currency that is `asked` for, or else the only one held, or else that of the values."""
    counted = rows["left_out"].isna().to_numpy() & (rows["amount"].to_numpy() != 0)
    is_money = rows["ticker"].isna().to_numpy() | (unit == "value")
    stocks = [listings[ticker] for ticker in rows["ticker"].dropna().unique().tolist()]
    of_amounts = _currencies(rows["currency"][counted & is_money])
    of_stocks = {each.currency for each in stocks if each.currency}
    of_stocks |= _currencies(rows["currency"][counted & ~is_money])
    unknown = sorted({each.market.market.name for each in stocks if not each.units})

    currency = _currency(
        title,
        asked=asked,
        unit=unit,
        of_amounts=of_amounts,
        known=of_amounts | of_stocks,
        unknown=unknown,
        spans_markets=len(markets) > 1,
    )
    measure = Measure.of(currency, of_amounts, of_stocks)
    for base in measure.foreign:
        try:
            listings.rate(base, str(currency))
        except InputError as error:
            raise InputError(
                f"{title} is measured in {currency}, and holds {base}. {error}"
            ) from None
    return measure


def _currency(
    title: str,
    *,
    asked: str | None,
    unit: str,
    of_amounts: set[str],
    known: set[str],
    unknown: list[str],
    spans_markets: bool,
) -> str | None:
    """What returns are converted to, as a `Portfolio` has it.

    Args:
        of_amounts: the currencies of its cash and its values.
        known: those, and the currencies of its stocks.
        unknown: the markets in which it holds stocks of no known currency. Within one market, such
            stocks are taken to be in the portfolio's currency, if it has just one.
    """
    is_one_currency = len(known) <= 1 and not (unknown and spans_markets)
    if asked not in (None, HEDGED):
        if unknown and (known != {asked} or spans_markets):
            raise InputError(
                f"Nothing shows the currency of {unknown[0]}. Name it, as with "
                f"{option('quoted_in', asked, unknown[0])}, or give {hedging_advice()}."
            )
        return asked
    if is_one_currency:
        return asked if spans_markets else None
    if asked is None and unit == "value" and len(of_amounts) == 1 and not unknown:
        return min(of_amounts)
    can_be_hedged = len(of_amounts) <= 1 and unit != "shares"
    if can_be_hedged and asked == HEDGED:
        return HEDGED
    raise _several_currencies(title, [*sorted(known), *unknown], can_be_hedged)


def _currencies(codes: pd.Series) -> set[str]:
    return {whole_currency(code) for code in codes.dropna().unique()}


def _several_currencies(title: str, currencies: list[str], can_be_hedged: bool) -> InputError:
    spanned = " and ".join(currencies)
    converted = f"{option('currency', 'USD')} and {option('fx', 'PATH')}"
    if can_be_hedged:
        return InputError(
            f"{title} spans {spanned}. Give {converted} to measure it in one currency, or "
            f"{hedging_advice()}."
        )
    return InputError(
        f"{title} has amounts in {spanned}, which cannot be added up without exchange rates. Give "
        f"{converted}, or another currency to measure it in."
    )
