"""Tell from their values whether columns are stocks' prices, or something else."""

import numpy as np
import pandas as pd
import pyarrow.compute as pc

from drnflow.data.readers import names
from drnflow.data.readers.numbers import MISSING
from drnflow.data.readers.table import Days, Table
from drnflow.distributions import Floats
from drnflow.errors import InputError, listed, option

_ROWS = 200  # of a table, which are enough to judge it by
_MOST_FIELDS = 16  # a table with more columns is not one stock's
_FEW_ROWS = 20  # under which stocks may well keep together by chance
_MANY_ROWS = 100  # over which they do not


def check_are_stocks(table: Table, columns: list[int], values: Floats) -> None:
    """Refuse a wide table of prices whose values show that its columns are not all stocks."""
    titles = [table.titles[column] for column in columns]
    if _are_fields_of_one_stock(values, titles):
        problem = "the columns keep together as one stock's highs, lows and closes do"
    elif odd := _not_prices(values, titles, table.days):
        kinds = " or ".join(sorted(set(odd.values())))
        problem = f"the values of {listed([titles[col] for col in odd])} look like {kinds}"
    else:
        return
    problem += ", and no column is known to be a close (if all are stocks, give a long table)"
    raise table.role_error(problem, "close")


def _top_days(values: Floats) -> Floats:
    """The first rows, less the weekends and holidays that some vendors fill with the last day's."""
    top = values[:_ROWS]
    has_changed = np.diff(np.nan_to_num(top), axis=0).any(axis=1)
    return top[np.append(True, has_changed)]


def _are_fields_of_one_stock(values: Floats, titles: list[str]) -> bool:
    """Whether a narrow table's columns are fields of one stock, such as its high, low and close.

    Different stocks may keep together by chance for a while, and classes of one share for ever.
    So the shorter the table, and the more its headers look like tickers, the more is asked.
    """
    group = _tied_columns(values) if len(titles) <= _MOST_FIELDS else []
    if len(group) < max(2, len(titles) / 3):
        return False
    rows = pd.DataFrame(_top_days(values)[:, group]).dropna().to_numpy()
    if len(rows) < 2:
        return False
    different = np.unique(rows, axis=1)
    is_rebased = np.isin(rows[0].round(6), (1, 100, 1000)).all()
    bounded = 0 if is_rebased or len(rows) < 4 else _count_bounded(different)
    ticker_count = sum(names.looks_like_ticker(titles[col]) for col in group)
    if ticker_count > len(group) / 2:
        return len(rows) >= _FEW_ROWS and bounded >= 2
    seldom_traded = different.shape[1] <= len(group) - 3  # its open, high, low and close are one
    bounded_needed = 1 if len(rows) >= _FEW_ROWS else 2
    return seldom_traded or len(rows) >= _MANY_ROWS or bounded >= bounded_needed


def _count_bounded(values: Floats) -> int:
    """How many columns have a high above them and a low below them on nearly every day."""
    # (columns, columns): whether the first is hardly ever below the second, as it is of itself.
    is_above = (values[:, :, None] < values[:, None, :]).mean(axis=0) <= 0.02
    has_high, has_low = is_above.sum(axis=0) > 1, is_above.sum(axis=1) > 1
    return int((has_high & has_low).sum())


def _tied_columns(values: Floats) -> list[int]:
    """The most columns that stay within a few days' moves of one of them, and do not drift."""
    top = _top_days(values)
    logs = np.log(np.where(top > 0, top, np.nan))
    # A column for each pair: the gap between its two log prices, and the calmer one's daily move.
    gaps = pd.DataFrame((logs[:, :, None] - logs[:, None, :]).reshape(len(top), -1))
    daily_moves = pd.DataFrame(logs).diff().abs().mean().to_numpy()
    moves = np.minimum.outer(daily_moves, daily_moves).ravel()
    # The gap between two stocks wanders, so its spread outgrows its daily step.
    spread = (gaps - gaps.median()).abs().median()
    step = gaps.diff().abs().median()
    tied = (gaps.abs().mean() < 3 * moves) & (spread <= step + moves / 10)
    groups = tied.to_numpy().reshape(len(daily_moves), -1)
    return np.flatnonzero(max(groups, key=np.sum)).tolist()


def _not_prices(values: Floats, titles: list[str], days: Days) -> dict[int, str]:
    """The columns that look like something else than prices, and like what."""
    kinds = {"ids": _id_columns(values, titles), "returns": _return_columns(values)}
    is_daily_or_weekly = np.ptp(days) <= np.timedelta64(10 * len(days), "D")
    if is_daily_or_weekly:  # from month to month, prices jump about as volumes do
        kinds["volumes"] = _volume_columns(values)
    return {col: kind for kind, found in kinds.items() for col in found}


def _volume_columns(values: Floats) -> list[int]:
    """The columns of large numbers that jump about from day to day."""
    top = _top_days(values)
    large = np.flatnonzero((top >= 1000).sum(axis=0) > max(len(top) / 2, 10))
    logs = np.log1p(np.abs(top[:, large]))
    jumps = (np.abs(np.diff(logs, axis=0)) > 0.15).sum(axis=0)
    return large[jumps > len(top) / 2].tolist()


def _id_columns(values: Floats, titles: list[str]) -> list[int]:
    """The columns of one large whole number, unless that may be a halted stock's price."""
    if len(titles) > 4 or len(values) <= 10:
        return []
    fixed = (values == np.floor(values[0])).all(axis=0) & (values[0] >= 1000)
    return [
        col for col in np.flatnonzero(fixed).tolist() if not names.looks_like_ticker(titles[col])
    ]


def _return_columns(values: Floats) -> list[int]:
    """The columns that look like returns."""
    signed = np.flatnonzero(np.fmin.reduce(values) < 0).tolist()
    return [col for col in signed if _are_returns(values[np.abs(values[:, col]) > 0, col])]


def _are_returns(series: Floats) -> bool:
    """The sign keeps changing and the size jumps about, unlike a negative adjusted price's."""
    size = np.abs(series)
    sign_changes = np.count_nonzero(np.diff(series < 0))
    if sign_changes < max(2, 0.2 * len(series)):
        return False
    return bool(np.abs(np.diff(size)).mean() > 0.3 * size.mean())


def holds_words(table: Table, column: int) -> bool:
    """Whether a column has text, and no number even after a currency mark."""
    text = table.text(column)
    for cells in (text[:1], text):  # the first cell mostly settles it
        if pc.any(pc.match_substring_regex(cells, r"^\D{0,4}\d")).as_py():
            return False
    return not pc.all(pc.match_substring_regex(text, MISSING)).as_py()


def counts_rows(table: Table, column: int) -> bool:
    """Whether a table's first column numbers its rows."""
    if column > 0 or not pc.all(pc.utf8_is_digit(text := table.text(column))).as_py():
        return False
    if names.is_unnamed(table.titles[column]):
        return True
    from_0_or_1 = [[str(first + row) for row in range(len(text))] for first in (0, 1)]
    return len(text) > 2 and text.to_pylist() in from_0_or_1


def check_are_prices(origin: str, closes: pd.DataFrame) -> None:
    """Refuse returns, volumes, and closes that are all missing."""
    values = closes.to_numpy()
    lowest = np.fmin.reduce(values, axis=0)
    if np.isnan(lowest).all():
        raise InputError(f"{origin}: every price is missing. Export it again.")
    advice = f"Give closing prices, or name their column with {option('close_column')}."
    if 2 * len(_volume_columns(values)) > len(lowest):
        raise InputError(f"{origin}: the values jump about as volumes do. {advice}")
    small = {
        col: values[~np.isnan(values[:, col]), col] for col in np.flatnonzero(lowest < 1).tolist()
    }
    gross_returns = [col for col, series in small.items() if _are_gross_returns(series)]
    # One price may well hover about 1, but not most of a market's.
    if 2 * len(gross_returns) <= len(lowest) or sum(len(small[col]) for col in gross_returns) < 50:
        gross_returns = []
    if found := _return_columns(values) + gross_returns:
        sample = ", ".join(f"{value:.4g}" for value in small[found[0]][:4])
        raise InputError(
            f"{origin}: the values of {listed(closes.columns[found].tolist())} look like returns "
            f"({sample}, ...), not prices. {advice}"
        )


def _are_gross_returns(series: Floats) -> bool:
    """One plus a return is on either side of 1 as by the toss of a coin."""
    above = series[series != 1] > 1
    return len(above) >= 10 and (above[1:] != above[:-1]).mean() > 0.35
