"""A portfolio's table that has a row for each holding."""

from functools import cache

import numpy as np
import pandas as pd

from drnflow.data.readers import names
from drnflow.data.readers.dates import DateOrder, Days
from drnflow.data.readers.numbers import DecimalMark
from drnflow.data.readers.table import Table
from drnflow.data.readers.weight_cells import (
    CASH,
    TOTAL,
    as_fractions,
    book_days,
    drop_remarks,
    drop_rows,
    matching,
    refuse,
    weight_numbers,
)
from drnflow.distributions import Floats
from drnflow.distributions.grid import Flags

# Each runs from the name that is trusted most, as those of `names` do.
WEIGHTS = (
    r"(pct|percent)?(portfolio|port|index|fund|target|net)?(weights?|weighting|wgt|wt)"
    r"(in)?(pct|percent)?"
    r"|gewicht(ung)?(in)?|poids|ponderation|peso|ウ[ェエ]イト|構成比率?|权重|비중",
    r"(target)?allocation|w|pct|percent(age)?|anteil"
    r"|(pct|percent(age)?)?of(the)?(total)?(net)?(assets|nav|fund|portfolio|book)",
)
DATES = (r"(rebalance|rebalancing|effective|holdings?|position)dates?|from", *names.DATES)
_SIDES = (r"side|direction|longshort|ls",)
_SHORT, _LONG = r"(?i)short|sell|s", r"(?i)long|buy|l|b"

HEADER_ADVICE = "Give a header of ticker, weight, where a weight is a fraction of the book's value."
_REMARK = r"[`*].*|.*(?::(?: |$)|\S +\S+ +\S).*"
_NO_TICKER = "-*"


def from_rows(
    table: Table, order: DateOrder | None, decimal: DecimalMark | None
) -> tuple[list[str], Floats, Days]:
    """Each holding's ticker, weight and date."""
    ticker, weight, date, side = _columns(table)
    numbers = _holdings_numbers(table, ticker, weight, decimal)
    if side is not None:
        numbers = _signed(table, side, numbers)
    days = book_days(table, date, order)
    books = pd.factorize(days, use_na_sentinel=False)[0]
    weights = as_fractions(table, [weight], numbers[:, None], books)[:, 0]

    riskless = _riskless(table, ticker, weights)
    # A date with nothing but cash is an empty book, which must end the one before it.
    emptied = np.unique(days[~np.isin(books, books[~riskless])])
    drop_rows(table, "cash and the like", riskless)
    weights, days = weights[~riskless], days[~riskless]
    problem = "the ticker is empty. Fill it in, or remove the row."
    refuse(table, matching(table, ticker, _NO_TICKER), ticker, problem)
    tickers = list(map(cache(names.ticker_of), table.text(ticker).to_pylist()))
    again = pd.DataFrame({"ticker": tickers, "day": days}).duplicated().to_numpy()
    problem = "the ticker has a row above. Give it one row, or one for each 'date'."
    refuse(table, again, ticker, problem)
    if date is not None:
        _check_whole_books(table, date, tickers, days)
    tickers += tickers[:1] * len(emptied)
    return tickers, np.append(weights, np.zeros(len(emptied))), np.append(days, emptied)


def _columns(table: Table) -> tuple[int, int, int | None, int | None]:
    """The columns of the tickers, the weights, the dates, and of long or short."""
    titles = table.names
    tickers, weights, dates, sides = (
        names.best(titles, kind) for kind in (names.TICKERS, WEIGHTS, DATES, _SIDES)
    )
    # pandas leaves an index unnamed, and calls an unnamed Series 0.
    tickers = tickers or [at for at in [0] if titles[at] in ("", "0", "index")]
    weights = weights or [
        at for at in [len(titles) - 1] if titles[at] in ("", "0") and 0 < at <= 1 + len(dates)
    ]
    if not (tickers and weights):
        raise table.error(f"the columns are {names.listed(titles)}. {HEADER_ADVICE}")
    table.refuse_twins(weights, dates, sides)
    used = [tickers[0], *weights, *dates, *sides]
    table.set_aside(
        "columns that are not used",
        [title for at, title in enumerate(titles) if title and at not in used],
    )
    return tickers[0], weights[0], next(iter(dates), None), next(iter(sides), None)


def _holdings_numbers(
    table: Table, ticker: int, weight: int, decimal: DecimalMark | None
) -> Floats:
    """The weights as written, once remarks and totals have left the table."""
    unnamed = matching(table, ticker, _NO_TICKER)
    remarks = ~matching(table, weight, r".*\d.*") & (unnamed | matching(table, ticker, _REMARK))
    labelled = np.any([matching(table, at, TOTAL) for at in range(len(table.names))], axis=0)
    drop_remarks(table, remarks | matching(table, ticker, TOTAL) | unnamed & labelled)
    numbers = weight_numbers(table, [weight], decimal)[:, 0]
    refuse(table, np.isnan(numbers), weight, "there is no weight. Give one, if only 0.")
    net, gross = numbers[:-1].sum(), np.abs(numbers[:-1]).sum()
    adds_up = np.isclose([net, gross], numbers[-1], atol=gross / 200).any()  # but for rounding
    if adds_up and matching(table, ticker, _NO_TICKER)[-1]:
        drop_rows(table, "as the total", np.arange(len(numbers)) == len(numbers) - 1)
    return numbers[: len(table.body)]


def _signed(table: Table, side: int, numbers: Floats) -> Floats:
    short, long = matching(table, side, _SHORT), matching(table, side, _LONG)
    refuse(table, matching(table, side, ".+") & ~short & ~long, side, "write long or short.")
    refuse(table, long & (numbers < 0), side, "a long weight is negative. Correct one of the two.")
    return np.where(short, -np.abs(numbers), numbers)


def _riskless(table: Table, ticker: int, weights: Floats) -> Flags:
    """Cash, and whatever else is no stock and weighs nothing. A hedge in futures is neither."""
    riskless = matching(table, ticker, CASH)
    for column in names.best(table.names, names.ASSET_CLASSES):
        others = [
            names.is_one_of(kind, names.NOT_STOCKS) for kind in table.text(column).to_pylist()
        ]
        riskless |= (
            matching(table, column, "(?i)(?:cash|money ?market).*") | (weights == 0) & others
        )
    return riskless


def _check_whole_books(table: Table, date: int, tickers: list[str], days: Days) -> None:
    """A column such as Trade Date may say when each holding was bought."""
    plain = names.is_one_of(table.names[date], ("dates?|rebalanc.*",))
    if not plain and len(np.unique(days)) > 1 and len(set(tickers)) == len(tickers):
        raise table.error(
            "no ticker is on two dates, so these may be the days of purchase. If so, remove the "
            "column. If each date's rows are the whole book from then on, call it 'date'.",
            column=date,
        )
