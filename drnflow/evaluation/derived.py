"""Keeping the tables that follow from the record and the prices up to date, a quarter at a time.

Each quarter's file is stamped with a hash of all that it was made from: the code, the forecasts
and the prices of their outcomes. A file whose stamp still matches is left alone.
"""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from drnflow.catalogue import EQUAL
from drnflow.data.markets import LONGEST_GAP
from drnflow.evaluation.holdings import outcome_inputs, portfolios_table, stocks_table
from drnflow.evaluation.outcomes import evaluate
from drnflow.features.settled import Settled
from drnflow.fingerprints import code_digest, digest
from drnflow.risk.universe import Universes
from drnflow.store.folder import RunFolder
from drnflow.store.packing import rounded_figures
from drnflow.store.schemas import SCHEMAS

_STOCKS_AT_ONCE = 500_000


def update_scores(
    folder: RunFolder,
    part: str,
    targets: Mapping[str, Settled],
    longest_horizon: int,
    stock_models: Sequence[str],
) -> None:
    """Bring the `moments`, `scores` and `stocks` of the quarter `part` up to date."""
    stamp = digest(
        code_digest(),
        folder.stamp("forecasts", part),
        folder.stamp("stock_forecasts", part),
        stock_models,
        [_outcome_inputs(target, longest_horizon, part) for target in targets.values()],
    )
    tables = ["moments", "scores", "stocks"] if stock_models else ["moments", "scores"]
    if all(folder.stamp(table, part) == stamp for table in tables):
        return

    all_forecasts = folder.read("forecasts", parts=[part])
    all_stocks = folder.read("stock_forecasts", parts=[part])
    pieces = {table: [SCHEMAS[table].empty_table()] for table in tables}
    for name, target in targets.items():
        slices = _few_days_at_a_time(
            forecasts=_where(all_forecasts, "target", [name]),
            stocks=_where(all_stocks, "target", [name]),
        )
        for forecasts, stocks in slices:
            moments, scores = evaluate(forecasts, stocks, target)
            pieces["moments"].append(moments)
            pieces["scores"].append(scores)
            if stock_models:
                shown = _where(stocks, "model", stock_models)
                pieces["stocks"].append(stocks_table(shown, target))

    # Packed quantiles have about three digits, so what follows from them needs few more.
    is_packed = all_stocks["widths"].null_count < len(all_stocks)
    for table in tables:
        rows = pa.concat_tables(pieces[table])
        folder.write(table, part, rounded_figures(rows) if is_packed else rows, stamp)


def update_portfolios(
    folder: RunFolder,
    part: str,
    universes: Universes,
    longest_horizon: int,
    targets: Mapping[str, str | None],
) -> None:
    """Bring the `portfolios` of the quarter `part` up to date.

    `targets` has the portfolios that the folder has now, each with its target if that is known.
    The record keeps what was issued for one that has since been removed or moved.
    """
    quarter = pd.Period(part)
    stamp = digest(
        code_digest(),
        folder.stamp("portfolio_forecasts", part),
        targets,
        list(outcome_inputs(universes, quarter.start_time, quarter.end_time, longest_horizon)),
    )
    if folder.stamp("portfolios", part) == stamp:
        return
    is_current = pc.field("portfolio") == EQUAL
    for name, target in targets.items():
        is_this = pc.field("portfolio") == name
        if target is not None:
            is_this &= pc.field("target") == target
        is_current |= is_this
    rows = folder.read("portfolio_forecasts", parts=[part]).filter(is_current)
    folder.write("portfolios", part, portfolios_table(rows, universes), stamp)


def _few_days_at_a_time(
    forecasts: pa.Table, stocks: pa.Table
) -> Iterator[tuple[pa.Table, pa.Table]]:
    """Slices of both, which are in order of origin, so that a large market needs little memory."""
    stock_count = pc.sum(pc.list_value_length(stocks["tickers"])).as_py() or 0
    slice_count = 1 + stock_count // _STOCKS_AT_ONCE
    origins = np.unique(forecasts["origin_date"].to_numpy())
    for days in np.array_split(origins, slice_count):
        if len(days):
            yield _between(forecasts, days[0], days[-1]), _between(stocks, days[0], days[-1])


def _between(rows: pa.Table, first: np.datetime64, last: np.datetime64) -> pa.Table:
    origins = rows["origin_date"].to_numpy()
    return rows[origins.searchsorted(first) : origins.searchsorted(last, side="right")]


def _where(rows: pa.Table, column: str, values: Sequence[str]) -> pa.Table:
    wanted = pc.is_in(rows[column], pa.array(values, pa.string()))
    return rows if pc.all(wanted).as_py() else rows.filter(wanted)  # a filter copies


def _outcome_inputs(target: Settled, longest_horizon: int, part: str) -> list[object]:
    """All that the outcomes of a quarter's forecasts depend on.

    Stocks with no close in those days are left out, so that a later listing changes no stamp.
    """
    quarter = pd.Period(part)
    first, stop = target.dates.searchsorted([quarter.start_time, quarter.end_time])
    days = slice(first, stop + longest_horizon + 1 + LONGEST_GAP)
    stocks = np.flatnonzero(~np.isnan(target.closes[days]).all(axis=0))
    return [
        target.market,
        target.dates[days],
        [target.tickers[stock] for stock in stocks],
        target.priced[days],
        target.provisional[days],
        target.returns[days, stocks],
        target.closes[days, stocks],
        target.member[days, stocks],
    ]
