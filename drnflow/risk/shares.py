"""Numbers of shares and their prices, on one footing although stocks split.

Both are put in today's shares, since a vendor's adjusted closes are in those.
"""

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd

from drnflow.data.cleaning.steps import CleanPrices
from drnflow.data.market_prices import MarketPrices
from drnflow.data.readers.names import listed
from drnflow.risk.currencies import currency_of, hundredths
from drnflow.risk.portfolio import Portfolio

_RECENT = pd.Timedelta(days=92)
_SPLIT_GAP = np.log10(1.4)  # between a file's price and the close


def in_todays_shares(
    portfolio: Portfolio,
    tickers: pd.Index,
    received: Sequence[MarketPrices],
    cleans: Sequence[CleanPrices],
) -> tuple[Portfolio, pd.DataFrame]:
    """Its counts, times the later splits that the vendor reports or that cleaning undid.

    Also what such a share of each of `tickers` last cost on each day, in pounds and not pence.
    """
    rows, prices = portfolio.rows, []
    ratios, dates = np.ones(len(rows)), rows["date"].fillna(pd.Timestamp.max)
    for market, clean in zip(received, cleans, strict=True):
        own = tickers[tickers.isin(clean.tickers)]
        tickers, columns = tickers.difference(own), pd.Index(clean.tickers).get_indexer(own)
        filed = market.closes[own].reindex(clean.dates) / (100 if hundredths(market) else 1)
        closes, suspect = clean.held[:, columns], clean.suspect[:, columns]
        scales = filed.div(closes).mask(suspect).ffill().bfill()
        as_filed = suspect & (filed.to_numpy() > 0)  # nobody knew yet what the jump was
        known = pd.DataFrame(np.where(as_filed, filed / scales, closes), clean.dates, own)
        prices.append(known * scales.iloc[-1])

        place = own.get_indexer(pd.Index(rows["ticker"]))
        if market.splits is None:
            days = np.maximum(clean.dates.searchsorted(dates[place >= 0], side="right") - 1, 0)
            ratios[place >= 0] = (scales / scales.iloc[-1]).to_numpy()[days, place[place >= 0]]
        else:
            held = market.splits[market.splits["ticker"].isin(own)]
            for ticker, date, ratio in held[["ticker", "date", "ratio"]].itertuples(index=False):
                ratios[(rows["ticker"] == ticker) & (dates < date)] *= ratio
    restated = Portfolio(rows.assign(shares=rows["shares"] * np.nan_to_num(ratios, nan=1)))
    return restated, pd.concat(prices, axis=1, sort=True).ffill()


def share_notes(portfolio: Portfolio, received: Sequence[MarketPrices]) -> Iterator[str]:
    """What unit shares are priced in, and any sign that they were counted before a split."""
    rows = portfolio.rows[~(portfolio.rows["date"] < portfolio.rows["date"].max())]
    for market in received if portfolio.unit == "shares" else ():
        small, money = hundredths(market), currency_of(market) or "their own unit"
        unit = f"{small} and divided by 100 to give {money}" if small else money
        yield f"shares are valued at the closes of {market.market.name}, taken to be in {unit}"

        own = rows[rows["ticker"].isin(market.closes.columns)].set_index("ticker")
        if market.splits is not None:
            recent = market.splits["date"] > market.closes.index[-1] - _RECENT
            undated = own.index[own["date"].isna()]
            doubtful = undated.intersection(pd.Index(market.splits["ticker"][recent]))
        else:
            doubtful = own.index[:0]
        if "price" in own and len(own) and (market.splits is None or own["date"].isna().all()):
            closes = market.closes[own.index].ffill()
            day = closes.index.searchsorted(own["date"].fillna(pd.Timestamp.max).max(), "right")
            gaps = np.log10(own["price"] / closes.iloc[max(day - 1, 0)])
            # A factor of 100 is only pence beside pounds.
            doubtful = doubtful.union(own.index[(gaps - 2 * (gaps / 2).round()).abs() > _SPLIT_GAP])
        if len(doubtful):
            yield (
                f"{listed(list(doubtful))} may have split since the shares were counted. If so, "
                "give their number after the split, since the closes are adjusted for it"
            )
