"""Numbers of shares and their prices, on one footing although stocks split.

Both are put in today's shares, since a vendor's adjusted closes are in those.
"""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from drnflow.data.cleaning.steps import CleanPrices
from drnflow.data.market_prices import MarketPrices
from drnflow.risk.currencies import hundredths
from drnflow.risk.portfolio import Portfolio


def share_prices(
    tickers: pd.Index, received: Sequence[MarketPrices], cleans: Sequence[CleanPrices]
) -> pd.DataFrame:
    """What one of today's shares cost on each day, in pounds rather than pence."""
    prices, scales = _prices_and_scales(tickers, received, cleans)
    return prices * scales.iloc[-1]


def in_todays_shares(
    portfolio: Portfolio, received: Sequence[MarketPrices], cleans: Sequence[CleanPrices]
) -> Portfolio:
    """Each dated count, times the later splits that the vendor reports or that cleaning undid."""
    rows, scales = portfolio.rows, _prices_and_scales(portfolio.tickers, received, cleans)[1]
    days = scales.index.searchsorted(rows["date"].fillna(pd.Timestamp.max), side="right") - 1
    undone = (scales / scales.iloc[-1]).to_numpy()
    ratios = undone[np.maximum(days, 0), scales.columns.get_indexer(pd.Index(rows["ticker"]))]
    for market in received:
        if market.splits is not None:
            ratios[rows["ticker"].isin(market.closes.columns)] = 1
            held = market.splits[market.splits["ticker"].isin(scales.columns)]
            for ticker, date, ratio in held[["ticker", "date", "ratio"]].itertuples(index=False):
                ratios[(rows["ticker"] == ticker) & (rows["date"] < date)] *= ratio
    return Portfolio(rows.assign(shares=rows["shares"] * np.nan_to_num(ratios, nan=1)))


def _prices_and_scales(
    tickers: pd.Index, received: Sequence[MarketPrices], cleans: Sequence[CleanPrices]
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Clean closes with each jump in doubt as filed, and what turns them into the money quoted."""
    prices, scales, left = [], [], tickers
    for market, clean in zip(received, cleans, strict=True):
        own = left[left.isin(clean.tickers)]
        left, columns = left.difference(own), pd.Index(clean.tickers).get_indexer(own)
        filed = market.closes[own].reindex(clean.dates) / (100 if hundredths(market) else 1)
        closes, suspect = clean.held[:, columns], clean.suspect[:, columns]
        scales.append((filed / closes).mask(suspect).ffill().bfill())
        prices.append((filed / scales[-1]).where(suspect & (filed > 0), closes))
    return (
        pd.concat(prices, axis=1, sort=True)[tickers],
        pd.concat(scales, axis=1, sort=True)[tickers].ffill().bfill(),
    )
