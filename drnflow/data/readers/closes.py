"""One frame of closes from a file, a folder or a DataFrame."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from drnflow import limits
from drnflow.data.readers.dated_rows import find_header
from drnflow.data.readers.dates import DateOrder
from drnflow.data.readers.formats import SUFFIXES, load_table
from drnflow.data.readers.layouts import Owners, Quotes, take_quotes
from drnflow.data.readers.names import listed
from drnflow.data.readers.numbers import DecimalMark, Prices
from drnflow.data.readers.table import check_extent, check_limit
from drnflow.errors import InputError


@dataclass(frozen=True)
class Reading:
    """Closes shaped as `MarketPrices.closes`, and what was set aside or decided on the way."""

    closes: pd.DataFrame
    notes: list[str]
    simulated: bool = False


def read_closes(
    source: Path | pd.DataFrame,
    *,
    date_order: DateOrder | None = None,
    decimal: DecimalMark | None = None,
) -> Reading:
    """Read closes that are wide, long, under yfinance's header, one stock's, or a folder of those.

    `date_order` and `decimal` apply only to a file that could be read both ways.
    """
    origin = "DataFrame" if isinstance(source, pd.DataFrame) else str(source)
    notes: list[str] = []
    folder = isinstance(source, Path) and source.is_dir()
    parts: list[Quotes] = []
    noted: dict[str, list[str]] = {}
    simulated, count = False, 0
    for item in _files_in(Path(origin), notes) if folder else [source]:
        table = load_table(item, find_header)
        parts.append(take_quotes(table, date_order, decimal))
        count += parts[-1].prices.size
        check_limit(origin, count, limits.MAX_PRICES, "prices")
        simulated |= table.simulated
        for note in table.notes:
            noted.setdefault(note, []).append(Path(table.origin).name)
    notes += [
        f"{files[0] if len(files) == 1 else listed(files)}: {note}" for note, files in noted.items()
    ]
    closes = _assemble(origin, parts, notes)
    _check_are_prices(origin, closes)
    spellings = closes.columns.str.replace(r"[-./ ]", "", regex=True).str.upper()
    if twins := closes.columns[spellings.duplicated(keep=False)].tolist():
        notes.append(f"{Path(origin).name}: kept apart tickers that look alike: {listed(twins)}")
    return Reading(closes, notes, simulated)


def _files_in(folder: Path, notes: list[str]) -> list[Path]:
    try:
        entries = sorted(path for path in folder.iterdir() if not path.name.startswith((".", "~$")))
    except OSError as error:
        raise InputError(f"{folder}: {error.strerror}. Check the path.") from error
    files = [path for path in entries if path.suffix.lower() in SUFFIXES and not path.is_dir()]
    if not files:
        raise InputError(f"{folder}: the folder holds no file of {', '.join(SUFFIXES)}.")
    check_limit(str(folder), len(files), limits.MAX_TICKERS, "files")
    if others := sorted(path.name for path in set(entries) - set(files)):
        notes.append(f"{folder.name}: set aside what is not a price file: {listed(others)}")
    return files


def _assemble(origin: str, parts: list[Quotes], notes: list[str]) -> pd.DataFrame:
    """Put each price at its date and ticker. Repeats must agree, and a price fills a gap."""
    all_days = np.concatenate([part.days for part in parts])
    rows, numbers = pd.factorize(all_days.view(np.int64), sort=True)
    dates = pd.DatetimeIndex(numbers.view(all_days.dtype).astype("datetime64[ns]"), name="date")
    tickers = pd.Index([ticker for part in parts for ticker in part.tickers], dtype="str").unique()
    check_extent(origin, len(dates), len(tickers))
    first = parts[0]
    if len(parts) == len(first.owners) == 1 and first.prices.shape == (len(dates), len(tickers)):
        in_order = (np.diff(rows) > 0).all()
        prices = first.prices if in_order else first.prices[rows.argsort()]
        return pd.DataFrame(prices, dates, tickers)

    closes = np.full(len(dates) * len(tickers), np.nan)
    position = {ticker: at for at, ticker in enumerate(tickers.tolist())}
    ends = np.cumsum([len(part.days) for part in parts])
    places = [
        np.array([position[ticker] for ticker in part.tickers])[part.owners] * len(dates)
        + own_rows[:, None]
        for part, own_rows in zip(parts, np.split(rows, ends[:-1]), strict=True)
    ]
    given = 0
    for part, place in zip(parts, places, strict=True):
        present = ~np.isnan(part.prices)
        closes[place[present]] = part.prices[present]
        given += int(present.sum())
    if repeats := given - np.count_nonzero(~np.isnan(closes)):
        _check_repeats_agree(parts, places, closes)
        notes.append(f"{Path(origin).name}: kept one of each repeated price ({repeats:,} repeats)")
    return pd.DataFrame(closes.reshape(len(tickers), -1).T, dates, tickers, copy=False)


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
        where = "" if rival is part else f"{rival.origin}, "
        raise InputError(
            f"{part.origin}, row {part.row_numbers[row]}: {ticker} closes at "
            f"{part.prices[row, column]} on {part.days[row]}, but at {closes[spot]} in {where}row "
            f"{rival.row_numbers[rival_row]}. Keep one close a day for each ticker; where rows "
            "belong to different stocks, name them in a column called 'ticker'."
        )


def _check_are_prices(origin: str, closes: pd.DataFrame) -> None:
    values = closes.to_numpy()
    lowest = np.fmin.reduce(values, axis=0)
    if np.isnan(lowest).all():
        raise InputError(f"{origin}: every price is missing. Export it again.")
    suspects = {at: values[~np.isnan(values[:, at]), at] for at in np.flatnonzero(lowest < 1)}
    returns = [at for at, series in suspects.items() if _are_returns(series)]
    ratios = [at for at, series in suspects.items() if _are_ratios(series)]
    # One price may well hover about 1, but not most of a market's.
    if 2 * len(ratios) > len(lowest) and sum(len(suspects[at]) for at in ratios) >= 50:
        returns += ratios
    if returns:
        sample = ", ".join(f"{value:.4g}" for value in suspects[returns[0]][:4])
        tickers = [closes.columns[int(at)] for at in returns]
        raise InputError(
            f"{origin}: the values of {listed(tickers)} look like returns "
            f"({sample}, ...), not prices. Give closing prices."
        )


def _are_returns(series: Prices) -> bool:
    """Often negative, with a size that jumps about. Negative adjusted prices move smoothly."""
    size = np.abs(series[series != 0])
    if len(size) < 3 or (series < 0).sum() < 0.2 * len(size):
        return False
    return bool(np.abs(np.diff(size)).mean() > 0.3 * size.mean())


def _are_ratios(series: Prices) -> bool:
    """One plus a return is on either side of 1 as by the toss of a coin."""
    above = series[series != 1] > 1
    return len(above) >= 10 and (above[1:] != above[:-1]).mean() > 0.35
