"""The closes of each table, and how those of several become one frame."""

import shlex
from collections import Counter
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from drnflow.data.readers.dates import Days
from drnflow.data.readers.names import listed
from drnflow.data.readers.numbers import Prices
from drnflow.data.readers.table import check_extent
from drnflow.errors import InputError

Owners = NDArray[np.intp]


@dataclass
class Quotes:
    """The closes of one table, still in its rows.

    `owners` gives positions in `tickers` and broadcasts against `prices`: it is a row for a wide
    table, and a column for a long one.
    """

    origin: str
    row_numbers: pd.Index
    days: Days
    tickers: list[str]
    owners: Owners
    prices: Prices
    wide: bool = False  # whether the tickers are whole headers
    adjusted: bool = False
    ids: list[str] | None = None  # the permanent one beside each ticker
    factors: Prices | None = None  # shaped as `prices`, which they are yet to adjust
    factor_title: str = ""


def name_by_permanent_ids(parts: list[Quotes], notes: list[str]) -> list[Quotes]:
    """Call all stocks by their ids if a ticker was reused, changed or left empty."""
    pairs = {
        pair for part in parts if part.ids for pair in zip(part.tickers, part.ids, strict=True)
    }
    by_ticker, by_id = (Counter(pair[side] for pair in pairs) for side in (0, 1))
    unsure = {ticker for ticker, id_ in pairs if not ticker or by_ticker[ticker] + by_id[id_] > 2}
    if not unsure:
        return parts
    tickers = listed(sorted(unsure))
    notes.append(f"named the stocks by their permanent ids, as {tickers} are not one stock each")
    return [replace(part, tickers=part.ids or part.tickers) for part in parts]


def assemble(
    origin: str, parts: list[Quotes], notes: list[str]
) -> tuple[pd.DataFrame, pd.DataFrame | None]:
    """Put each price, and any factor, at its date and ticker. Repeats must agree."""
    all_days = np.concatenate([part.days for part in parts])
    rows, numbers = pd.factorize(all_days.view(np.int64), sort=True)
    dates = pd.DatetimeIndex(numbers.view(all_days.dtype).astype("datetime64[ns]"), name="date")
    tickers = pd.Index([ticker for part in parts for ticker in part.tickers], dtype="str").unique()
    check_extent(origin, len(dates), len(tickers))
    first, factored = parts[0], any(part.factors is not None for part in parts)
    whole = len(parts) == len(first.owners) == 1 and not factored
    if whole and first.prices.shape == (len(dates), len(tickers)):
        in_order = (np.diff(rows) > 0).all()
        prices = first.prices if in_order else first.prices[rows.argsort()]
        return pd.DataFrame(prices, dates, tickers), None

    position = {ticker: at for at, ticker in enumerate(tickers.tolist())}
    ends = np.cumsum([len(part.days) for part in parts])
    places = [
        np.array([position[ticker] for ticker in part.tickers])[part.owners] * len(dates)
        + own_rows[:, None]
        for part, own_rows in zip(parts, np.split(rows, ends[:-1]), strict=True)
    ]

    def placed(values: list[Prices | None]) -> pd.DataFrame:
        cells = np.full(len(dates) * len(tickers), np.nan)
        for own, place in zip(values, places, strict=True):
            if own is not None:
                present = ~np.isnan(own)
                cells[place[present]] = own[present]
        return pd.DataFrame(cells.reshape(len(tickers), -1).T, dates, tickers, copy=False)

    closes = placed([part.prices for part in parts])
    given = sum(np.count_nonzero(~np.isnan(part.prices)) for part in parts)
    if repeats := given - np.count_nonzero(closes.notna()):
        _check_repeats_agree(parts, places, closes.to_numpy().T.ravel())
        notes.append(f"kept one of each repeated price ({repeats:,} repeats)")
    return closes, placed([part.factors for part in parts]) if factored else None


def _check_repeats_agree(parts: list[Quotes], places: list[Owners], closes: Prices) -> None:
    for part, place in zip(parts, places, strict=True):
        differs = ~np.isnan(part.prices) & (closes[place] != part.prices)
        if not differs.any():
            continue
        row, column = np.argwhere(differs)[0]
        ticker = part.tickers[np.broadcast_to(part.owners, place.shape)[row, column]]
        spot = place[row, column]
        rival, rival_row = next(
            (other, found[0])
            for other, theirs in zip(parts, places, strict=True)
            for found in np.argwhere((theirs == spot) & (other.prices == closes[spot]))
        )
        where = "" if rival.origin == part.origin else f"{rival.origin}, "
        advice = "where rows belong to different stocks, name them in a column called 'ticker'."
        if where and part.wide:
            advice = (
                f"where each file is one stock's and {ticker!r} its close, "
                f"add --close-column {shlex.quote(ticker)}"
            )
        raise InputError(
            f"{part.origin}, row {part.row_numbers[row]}: {ticker} closes at "
            f"{part.prices[row, column]} on {part.days[row]}, but at {closes[spot]} in {where}row "
            f"{rival.row_numbers[rival_row]}. Keep one close a day for each ticker; {advice}"
        )
