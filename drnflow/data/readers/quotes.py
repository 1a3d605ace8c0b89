"""The closes of each table, and how those of several become one frame."""

from collections import Counter
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from drnflow import limits
from drnflow.data.matching import ticker_of
from drnflow.data.readers import names
from drnflow.data.readers.numbers import read_numbers
from drnflow.data.readers.table import Days, Table, check_limit
from drnflow.distributions import Floats, Integers
from drnflow.distributions.grid import Flags
from drnflow.errors import InputError, listed, option

# A factor may add this much to the sum of absolute log returns: under any split, but over noise.
_FACTOR_TOLERANCE = 0.1


@dataclass
class Quotes:
    """The closes of one table, still in its rows.

    Attributes:
        row_numbers: (rows,), as the user sees them.
        days: (rows,).
        stock_index: Whose each price is, as a position in `tickers`. It is (1, stocks) for a wide
            table and (rows, 1) for a long one, so either way it broadcasts against `prices`.
        prices: (rows, stocks) for a wide table, and (rows, 1) for a long one.
        adjusted: By ticker, whether its column's title says so.
        wide: Whether each ticker is the whole title of a column.
        ids: The permanent id beside each ticker, if the table has them.
        factors: Shaped as `prices`, which they are yet to adjust.
    """

    origin: str
    row_numbers: pd.Index
    days: Days
    tickers: list[str]
    stock_index: Integers
    prices: Floats
    adjusted: Flags
    wide: bool = False
    ids: list[str] | None = None
    factors: Floats | None = None
    factor_title: str = ""


def take_quotes(
    table: Table,
    *,
    labels: list[str],
    stock_index: Integers,
    choices: list[list[int]],
    fields: list[str],
) -> Quotes:
    """Each stock's prices, from the best of its columns that has any.

    Args:
        table: With its `days`.
        labels: The stocks, as the table writes them.
        stock_index: As in `Quotes`.
        choices: Columns, best first: a list for each stock, or one for all in a long table.
        fields: What each column of the table holds, such as "Adj Close".
    """
    _check_extent(table.origin, table.day_count(), len(set(labels)))
    columns = np.array([ranked[0] for ranked in choices])
    prices = read_numbers(table, columns.tolist())
    best = np.broadcast_to(columns, len(labels))
    taken = best  # by stock, the column that its prices come from
    for rank in range(1, max(map(len, choices))):
        priced_stocks = np.broadcast_to(stock_index, prices.shape)[~np.isnan(prices)]
        lacking = np.bincount(priced_stocks, minlength=len(labels)) == 0
        if not lacking.any():
            break
        columns = np.array([ranked[min(rank, len(ranked) - 1)] for ranked in choices])
        prices = np.where(lacking[stock_index], read_numbers(table, columns.tolist()), prices)
        taken = np.where(lacking, columns, taken)
    if others := [labels[stock] for stock in np.flatnonzero(taken != best)]:
        table.notes.append(f"took the next best close for {listed(others)}, which lack the best")
    tickers = _spelled(table, labels, stock_index)
    if np.isnan(prices).all():
        table.set_aside("what has no prices", tickers)
    adjusted = np.array([names.surely_means(fields[col], "close") for col in taken.tolist()])
    return Quotes(
        table.origin,
        table.body.index,
        days=table.days,
        tickers=tickers,
        stock_index=stock_index,
        prices=prices,
        adjusted=adjusted,
    )


def _spelled(table: Table, labels: list[str], stock_index: Integers) -> list[str]:
    """The labels as tickers. Mixed case stays where it tells two shares apart: BCPC, BCpC."""
    tickers = [ticker_of(label) for label in labels]
    if tickers == labels:
        return tickers
    table.notes.append("wrote the tickers in capitals, without stray spaces")

    def share_a_day(one: int, other: int) -> bool:
        if len(stock_index) == 1:  # a wide table
            return True
        stock_of_row = stock_index[:, 0]
        return bool(
            np.isin(table.days[stock_of_row == one], table.days[stock_of_row == other]).any()
        )

    position = {label: stock for stock, label in enumerate(labels)}
    for stock, label in enumerate(labels):
        in_capitals = position.get(tickers[stock], stock)
        is_mixed_case = label.upper() == tickers[stock] and not label.islower()
        if in_capitals != stock and is_mixed_case and share_a_day(stock, in_capitals):
            tickers[stock] = label
    return tickers


def _check_extent(origin: str, days: int, tickers: int) -> None:
    check_limit(origin, tickers, limits.MAX_TICKERS, "tickers")
    check_limit(origin, days, limits.MAX_DAYS, "days")
    check_limit(origin, days * tickers, limits.MAX_PRICES, "prices (days times tickers)")


def assemble(origin: str, parts: list[Quotes], notes: list[str]) -> tuple[pd.DataFrame, bool]:
    """Each price at its date and ticker, and whether all are adjusted. Repeats must agree."""
    parts = _named_by_permanent_ids(parts, notes)
    all_days = np.concatenate([part.days for part in parts])
    rows, day_numbers = pd.factorize(all_days.view(np.int64), sort=True)
    dates = pd.DatetimeIndex(day_numbers.view(all_days.dtype).astype("M8[ns]"), name="date")
    distinct = dict.fromkeys(ticker for part in parts for ticker in part.tickers)
    column_of = {ticker: column for column, ticker in enumerate(distinct)}
    tickers = pd.Index(list(distinct), dtype="str")
    _check_extent(origin, len(dates), len(tickers))
    alike = tickers.str.upper().str.replace("[-./_ ]", "", regex=True).duplicated(keep=False)
    if alike.any():
        notes.append(f"kept apart tickers that look alike: {listed(tickers[alike].tolist())}")
    adjusted = all(part.adjusted.all() or part.factor_title for part in parts)

    first = parts[0]
    if len(parts) == 1 and first.wide and first.prices.shape == (len(dates), len(tickers)):
        # One wide table without repeats needs at most to be sorted.
        prices = first.prices if (np.diff(rows) > 0).all() else first.prices[rows.argsort()]
        return pd.DataFrame(prices, dates, tickers), adjusted

    # Where each price goes among the cells of the result, which are counted column by column.
    places = []
    ends = np.cumsum([len(part.days) for part in parts])
    for part, its_rows in zip(parts, np.split(rows, ends[:-1]), strict=True):
        columns = np.array([column_of[ticker] for ticker in part.tickers])[part.stock_index]
        places.append(columns * len(dates) + its_rows[:, None])

    def placed(parts_values: list[Floats | None]) -> pd.DataFrame:
        """One frame from an array for each part. Of repeats, the last one stays."""
        cells = np.full(len(dates) * len(tickers), np.nan)
        for values, place in zip(parts_values, places, strict=True):
            if values is not None:
                present = ~np.isnan(values)
                cells[place[present]] = values[present]
        return pd.DataFrame(cells.reshape(len(tickers), -1).T, dates, tickers, copy=False)

    closes = placed([part.prices for part in parts])
    given = sum(np.count_nonzero(~np.isnan(part.prices)) for part in parts)
    if repeats := given - np.count_nonzero(closes.notna()):
        _check_repeats_agree(parts, places, closes)
        notes.append(f"kept one of each repeated price ({repeats:,} repeats)")
    for title in sorted({part.factor_title for part in parts} - {""}):
        factors = placed([part.factors if part.factor_title == title else None for part in parts])
        closes, applied = _with_factors(closes, factors, title=title, notes=notes)
        adjusted &= applied
    return closes, adjusted


def _named_by_permanent_ids(parts: list[Quotes], notes: list[str]) -> list[Quotes]:
    """Call all stocks by their ids if a ticker was reused, changed or left empty."""
    pairs = {pair for part in parts for pair in zip(part.tickers, part.ids or (), strict=False)}
    ids_a_ticker = Counter(ticker for ticker, _ in pairs)
    tickers_an_id = Counter(id_ for _, id_ in pairs)
    unsure = {
        ticker
        for ticker, id_ in pairs
        if not ticker or ids_a_ticker[ticker] > 1 or tickers_an_id[id_] > 1
    }
    if not unsure:
        return parts
    tickers = listed(sorted(unsure))
    notes.append(f"named the stocks by their permanent ids, as {tickers} are not one stock each")
    return [replace(part, tickers=part.ids or part.tickers) for part in parts]


def _with_factors(
    closes: pd.DataFrame, factors: pd.DataFrame, *, title: str, notes: list[str]
) -> tuple[pd.DataFrame, bool]:
    """The closes adjusted as `title` implies, unless that adds jumps; and whether all now are.

    A cumulative factor f gives p(t) / f(t) or p(t) f(t), depending on the vendor. Split ratios r
    give p(t) divided by the product of r(s) over all s > t. Both frames are (days, tickers).
    """
    log_factors = factors.where(factors > 0).transform(np.log)
    cumulative = log_factors.ffill().bfill().fillna(0.0)
    splits = log_factors.fillna(0.0)
    later_splits = splits[::-1].cumsum()[::-1] - splits
    ways = [  # in the order of the entries of "factor" in words.toml
        ("divided by", -cumulative),
        ("multiplied by", cumulative),
        ("divided by each later", -later_splits),
    ]
    way, log_scale = ways[names.rank(title, "factor") or 0]
    log_closes = closes.where(closes > 0).transform(np.log)
    if _total_variation(log_closes + log_scale) > _total_variation(log_closes) + _FACTOR_TOLERANCE:
        notes.append(f"did not apply {title!r}, since it would add jumps to the closes")
        return closes, False
    notes.append(f"adjusted the closes: each is {way} {title!r}")
    has_factors = log_factors.notna().any() | closes.isna().all()
    return closes * np.exp(log_scale), bool(has_factors.all())


def _total_variation(log_closes: pd.DataFrame) -> float:
    return float(np.nansum(log_closes.ffill().diff().abs()))


def _check_repeats_agree(parts: list[Quotes], places: list[Integers], frame: pd.DataFrame) -> None:
    """Refuse a price that another one, for the same ticker and day, has written over."""
    closes = frame.to_numpy().T.ravel()
    for part, its_places in zip(parts, places, strict=True):
        overwritten = ~np.isnan(part.prices) & (closes[its_places] != part.prices)
        if not overwritten.any():
            continue
        row, column = np.argwhere(overwritten)[0]
        place, price = its_places[row, column], part.prices[row, column]
        ticker, other_price = frame.columns[place // len(frame)], closes[place]
        other, other_row = next(
            (other, other_row)
            for other, other_places in zip(parts, places, strict=True)
            for other_row, _ in np.argwhere((other_places == place) & (other.prices == other_price))
        )
        other_file = "" if other.origin == part.origin else f"{other.origin}, "
        advice = (
            "rows belong to different stocks, name them in a column called 'ticker', or give "
            f"that column's header with {option('ticker_column')}."
        )
        if other_file and part.wide:  # then the "ticker" may be an unknown word for a close
            advice = f"each file is one stock's, add {option('close_column', ticker)}"
        raise InputError(
            f"{part.origin}, row {part.row_numbers[row]}: {ticker} closes at {price} on "
            f"{part.days[row]}, but at {other_price} in {other_file}row "
            f"{other.row_numbers[other_row]}. Keep one a day for each ticker; where {advice}"
        )
