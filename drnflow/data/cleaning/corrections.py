"""Obeying what the user knows of a price: that it is real, that it is bad, or that it split."""

import numpy as np
import pandas as pd

from drnflow.data.cleaning.jumps import SMALLEST_JUMP
from drnflow.data.market_prices import Finding, MarketPrices
from drnflow.distributions.grid import Flags, Floats


def apply_corrections(
    received: MarketPrices, dates: pd.DatetimeIndex, prices: Floats
) -> tuple[Flags, list[Finding]]:
    """Change `prices` in place. Gives the cells vouched for as real, and a finding a correction."""
    real, findings = np.zeros_like(prices, bool), []
    if received.corrections is None:
        return real, []
    for each in received.corrections.sort_values("date").to_dict("records"):
        ticker, date, verdict = each["ticker"], each["date"], each["verdict"]
        place = received.market.name, ticker, date
        seen = f"the corrections say {verdict}"
        if verdict == "split":
            seen = f"the corrections give a split of {each['ratio']:.4g} for 1"
        if date not in dates or ticker not in received.closes:
            done = "not used: this run has no such day or no prices of that ticker"
            findings.append(Finding(*place, "unused_correction", seen, done))
            continue

        row, column = int(dates.searchsorted(date)), received.closes.columns.get_loc(ticker)
        series = prices[:, column]
        move = _move_into(series, row)
        if obstacle := _obstacle(series[row], move, verdict, each["ratio"]):
            findings.append(Finding(*place, "unused_correction", seen, f"not used: {obstacle}"))
        elif verdict == "real":
            real[row, column] = True
            findings.append(Finding(*place, "correction", seen, "kept as a real return"))
        elif verdict == "bad_price":
            series[row] = np.nan
            findings.append(Finding(*place, "correction", seen, "left out", move))
        else:
            series[row:] *= each["ratio"]
            done = f"prices from this day on multiplied by {each['ratio']:.4g}"
            findings.append(Finding(*place, "correction", seen, done, -np.log(each["ratio"])))
    return real, findings


def _move_into(series: Floats, row: int) -> float | None:
    """The log move from the latest price before `row` to that row's, where both exist."""
    earlier = series[:row][series[:row] > 0]
    return float(np.log(series[row] / earlier[-1])) if len(earlier) and series[row] > 0 else None


def _obstacle(price: float, move: float | None, verdict: str, ratio: float) -> str:
    if verdict != "split":
        return "the ticker has no price on that day" if np.isnan(price) else ""
    # Vendors mend a missed split in time, and the same correction would then make a false jump.
    if move is not None and abs(move + np.log(ratio)) > max(abs(move), SMALLEST_JUMP):
        return f"the price moved by {np.expm1(move):+.1%} that day, which shows no such split"
    return ""
