"""Obeying what the user knows of a price: that it is real, that it is bad, or that it split."""

from functools import partial

import numpy as np
import pandas as pd

from drnflow.data.cleaning.jumps import SMALLEST_JUMP
from drnflow.data.market_prices import Finding, MarketPrices
from drnflow.distributions.grid import Flags, Floats


def apply_corrections(
    received: MarketPrices, dates: pd.DatetimeIndex, prices: Floats
) -> tuple[Flags, list[Finding]]:
    """Change `prices` in place. Gives the cells vouched for as real, and the findings."""
    vouched = np.zeros_like(prices, bool)
    if received.corrections is None:
        return vouched, []
    findings = []
    in_order = received.corrections.sort_values("date")[["ticker", "date", "verdict", "ratio"]]
    for ticker, date, verdict, ratio in in_order.itertuples(index=False):
        seen = f"the corrections say {verdict}"
        if verdict == "split":
            seen = f"the corrections give a split of {ratio:.4g} for 1"
        finding = partial(Finding, received.market.name, seen=seen, ticker=ticker, date=date)
        if date not in dates or ticker not in received.closes:
            done = "not used: this run has no such day or no prices of that ticker"
            findings.append(finding(kind="unused_correction", done=done))
            continue

        row, column = int(dates.searchsorted(date)), received.closes.columns.get_loc(ticker)
        closes = prices[:, column]  # a view
        move = _move_into(closes, row)
        if obstacle := _obstacle(verdict, ratio, price=closes[row], move=move):
            findings.append(finding(kind="unused_correction", done=f"not used: {obstacle}"))
        elif verdict == "real":
            vouched[row, column] = True
            findings.append(finding(kind="correction", done="kept as a real return"))
        elif verdict == "bad_price":
            closes[row] = np.nan
            findings.append(finding(kind="correction", done="left out", move=move))
        else:
            closes[row:] *= ratio
            done = f"prices from this day on multiplied by {ratio:.4g}"
            findings.append(finding(kind="correction", done=done, move=-np.log(ratio)))
    return vouched, findings


def _move_into(series: Floats, row: int) -> float | None:
    """The log move from the latest price before `row` to that row's, where both exist."""
    earlier = series[:row][series[:row] > 0]
    return float(np.log(series[row] / earlier[-1])) if len(earlier) and series[row] > 0 else None


def _obstacle(verdict: str, ratio: float, *, price: float, move: float | None) -> str:
    """Why the correction cannot be used, or "" if it can."""
    if verdict != "split":
        return "the ticker has no price on that day" if np.isnan(price) else ""
    # Vendors mend a missed split in time, and the same correction would then make a false jump.
    if move is not None and abs(move + np.log(ratio)) > max(abs(move), SMALLEST_JUMP):
        return f"the price moved by {np.expm1(move):+.1%} that day, which shows no such split"
    return ""
