"""Keeping the tables that follow from the record and the prices up to date, a quarter at a time."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from drnflow.data.markets import LONGEST_GAP
from drnflow.distributions.samples import sample_counts
from drnflow.evaluation.holdings import portfolios_table, stocks_table
from drnflow.evaluation.outcomes import evaluate
from drnflow.features.observations import Observations
from drnflow.fingerprints import digest, source_digest
from drnflow.store.folder import RunFolder
from drnflow.store.record import positions_of
from drnflow.store.schemas import RECORDS, SCHEMAS


def mend_part(
    folder: RunFolder,
    targets: Mapping[str, Observations],
    longest_horizon: int,
    stock_models: Sequence[str],
    part: str,
) -> None:
    """Remake a quarter's tables, unless today's record, prices and code made them already."""
    stamp = digest(
        source_digest(__name__),
        [folder.stamp(table, part) for table in RECORDS],
        list(stock_models),
        *(each for target in targets.values() for each in _outcomes(target, longest_horizon, part)),
    )
    tables = ("moments", "scores", *(("stocks", "portfolios") if stock_models else ()))
    if all(folder.stamp(table, part) == stamp for table in tables):
        return
    records = [folder.read(table, parts=[part]) for table in RECORDS]
    pieces = {table: [SCHEMAS[table].empty_table()] for table in tables}
    for name, target in targets.items():
        forecasts, stocks, portfolios = (_where(rows, "target", [name]) for rows in records)
        if not len(forecasts):
            continue
        # A kill can leave a stock's forecast without the row that makes it count as issued.
        if not (issued := positions_of(stocks, forecasts) >= 0).all():
            stocks = stocks.filter(issued)
        made = [*evaluate(forecasts, stocks, target)]
        if stock_models:
            made.append(stocks_table(_where(stocks, "model", stock_models), target))
            made.append(portfolios_table(portfolios, target))
        for table, rows in zip(tables, made, strict=True):
            pieces[table].append(rows)
    for table in tables:
        folder.write(table, part, pa.concat_tables(pieces[table]), stamp)


def _where(rows: pa.Table, column: str, values: Sequence[str]) -> pa.Table:
    wanted = pc.is_in(rows[column], pa.array(values, pa.string()))
    return rows if pc.all(wanted).as_py() else rows.filter(wanted)


def _outcomes(target: Observations, longest_horizon: int, part: str) -> Iterator[object]:
    """All that the outcomes of a quarter's forecasts depend on."""
    quarter, settled = pd.Period(part), target.settled
    first, stop = target.dates.searchsorted([quarter.start_time, quarter.end_time])
    cumulative = target.quantity.cumulative
    rows = slice(first, stop + longest_horizon + 1 + LONGEST_GAP * cumulative)
    yield from (target.market, target.dates[rows].to_numpy(), settled.provisional[rows])
    for values in (settled.returns[rows], *[settled.closes[rows]] * cumulative):
        yield from (values[~np.isnan(values)], sample_counts(values))
    if cumulative:
        yield settled.member[rows][~np.isnan(settled.closes[rows])]
