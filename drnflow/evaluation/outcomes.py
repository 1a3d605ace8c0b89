"""Forecasts and what happened -> the `moments` and `scores` tables."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from drnflow.distributions import Floats, Grid, Integers, kde_pmfs
from drnflow.distributions.grid import Flags
from drnflow.distributions.quantile_functions import LEVELS, QUANTILES
from drnflow.distributions.samples import (
    breadths,
    dispersions,
    sample_counts,
    sample_moments,
    sample_quantiles,
)
from drnflow.distributions.scores import coverage, js_divergence, pinball_losses, score_pmfs
from drnflow.features.quantity import Quantity
from drnflow.features.settled import Settled
from drnflow.store.by_ticker import cells, stock_quantiles
from drnflow.store.record import positions_of, rows_by_key
from drnflow.store.schemas import (
    BANDS,
    DISPERSION_BAND,
    FORECAST_LABELS,
    SCHEMAS,
    build_table,
)


class Outcomes(NamedTuple):
    """What some forecasts of one target aim at. Forecasts of the same period share an outcome."""

    returns: Floats  # (outcomes, tickers)
    provisional: Flags  # (outcomes,)
    of_forecast: Integers  # (forecasts,): each one's row of the two above
    target_dates: NDArray[np.datetime64]  # (forecasts,)

    def of_cells(self, forecasts: Integers, columns: Integers) -> Floats:
        """The return of one ticker for each of `forecasts`, or NaN where its column is -1."""
        returns = self.returns[self.of_forecast[forecasts], columns]
        return np.where(columns >= 0, returns, np.nan)


class _Batch(NamedTuple):
    """The forecasts of a table that share a grid, and whose returns span as many days."""

    grid: Grid
    days: int
    rows: Integers  # of the table
    pmfs: Floats  # (rows, bins)


def find_outcomes(forecasts: pa.Table, target: Settled) -> Outcomes:
    """Horizons count the days that were traded: a holiday may have been unknown at the origin."""
    origins = target.dates.get_indexer(pd.DatetimeIndex(forecasts["origin_date"].to_numpy()))
    ends = origins + forecasts["horizon"].to_numpy()
    has_ended = (origins >= 0) & (ends < len(target.dates))
    ends = np.where(has_ended, ends, -1)
    expected_dates = forecasts["target_date"].to_numpy()
    target_dates = np.where(has_ended, target.dates.to_numpy()[ends], expected_dates)

    starts = target.quantity.starts(origins, ends)
    periods = starts * (len(target.dates) + 1) + ends  # one number for each pair
    _, distinct, of_forecast = np.unique(periods, return_index=True, return_inverse=True)
    return Outcomes(
        returns=target.outcomes(origins[distinct], ends[distinct]),
        provisional=target.may_change(origins[distinct], ends[distinct]),
        of_forecast=of_forecast,
        target_dates=target_dates,
    )


def evaluate(
    forecasts: pa.Table, stock_forecasts: pa.Table, target: Settled
) -> tuple[pa.Table, pa.Table]:
    """The moments of one target's forecasts, and the scores of those whose outcome is known."""
    count = len(forecasts)
    outcomes = find_outcomes(forecasts, target)
    is_known = (sample_counts(outcomes.returns) > 0)[outcomes.of_forecast]
    names = [*SCHEMAS["moments"].names, *SCHEMAS["scores"].names]
    columns: dict[str, Any] = {name: np.full(count, np.nan) for name in names}

    def fill(rows: Integers, figures: dict[str, Floats]) -> None:
        for name, values in figures.items():
            columns[name][rows] = values

    for batch in _batches(forecasts):
        fill(batch.rows, _forecast_moments(batch))
        known = is_known[batch.rows]
        scored = batch._replace(rows=batch.rows[known], pmfs=batch.pmfs[known])
        quantiles = {name: columns[name][scored.rows] for name in QUANTILES}
        fill(scored.rows, _pmf_scores(scored, quantiles, outcomes, target.quantity))

    for name, values in _realized_moments(outcomes.returns).items():
        columns[f"realized_{name}"] = values[outcomes.of_forecast]
    columns |= _dispersion_scores(forecasts, columns["realized_dispersion"])
    if len(stock_forecasts):
        rows = positions_of(stock_forecasts, forecasts)
        forecast_of_cell, ticker_of_cell = cells(stock_forecasts, target.tickers)
        realized = outcomes.of_cells(rows[forecast_of_cell], ticker_of_cell)
        fill(rows, _stock_scores(stock_forecasts, forecast_of_cell, realized))

    for name in (*FORECAST_LABELS, "dispersion", "breadth", *DISPERSION_BAND):
        columns[name] = forecasts[name]
    columns["provisional"] = outcomes.provisional[outcomes.of_forecast]
    columns["target_date"] = outcomes.target_dates
    moments = build_table("moments", count, columns)
    scores = build_table("scores", count, columns).filter(is_known)
    return moments, scores


def _batches(forecasts: pa.Table) -> Iterator[_Batch]:
    keys = {
        "lower": forecasts["lower"],
        "upper": forecasts["upper"],
        "bins": pc.list_value_length(forecasts["pmf"]),
        "days": pc.if_else(forecasts["cumulative"], forecasts["horizon"], 1),
    }
    for (lower, upper, bins, days), rows in rows_by_key(pa.table(keys)).items():
        masses = pc.list_flatten(forecasts["pmf"].take(rows)).to_numpy()
        pmfs = masses.reshape(-1, bins).astype(np.float64)
        pmfs /= pmfs.sum(axis=1, keepdims=True)  # they were stored in single precision
        yield _Batch(Grid(lower, upper, bins), days, rows, pmfs)


def _forecast_moments(batch: _Batch) -> dict[str, Floats]:
    quantiles = batch.grid.quantiles(batch.pmfs, LEVELS)
    return batch.grid.moments(batch.pmfs) | dict(zip(QUANTILES, quantiles.T, strict=True))


def _realized_moments(returns: Floats) -> dict[str, Floats]:
    """Of each row of returns (outcomes, tickers), across the stocks."""
    quantiles = dict(zip(QUANTILES, sample_quantiles(returns, LEVELS).T, strict=True))
    across_stocks = {"dispersion": dispersions(returns), "breadth": breadths(returns)}
    return sample_moments(returns) | quantiles | across_stocks


def _pmf_scores(
    batch: _Batch, quantiles: dict[str, Floats], outcomes: Outcomes, quantity: Quantity
) -> dict[str, Floats]:
    """Against the actual returns, and against the label, which is their kernel density estimate."""
    distinct, outcome = np.unique(outcomes.of_forecast[batch.rows], return_inverse=True)
    returns = outcomes.returns[distinct]
    scores = score_pmfs(batch.grid, batch.pmfs, returns, outcome)
    for band, (low, high) in BANDS.items():
        scores[f"coverage_{band}"] = coverage(returns, outcome, quantiles[low], quantiles[high])

    # The label's moments are on the run's own grid, and its divergence on the forecast's.
    run_grid, bandwidth = quantity.grid(batch.days), quantity.bandwidth(batch.days)
    labels = {grid: kde_pmfs(returns, grid, bandwidth) for grid in {batch.grid, run_grid}}
    label_moments = run_grid.moments(labels[run_grid])
    scores["label_mean"] = label_moments["mean"][outcome]
    scores["label_variance"] = label_moments["variance"][outcome]
    scores["js_divergence"] = js_divergence(batch.pmfs, labels[batch.grid][outcome])
    return scores


def _dispersion_scores(forecasts: pa.Table, realized: Floats) -> dict[str, Floats]:
    band = np.column_stack([forecasts[name].to_numpy() for name in DISPERSION_BAND])
    losses = pinball_losses(band, realized, np.array([*DISPERSION_BAND.values()]))
    is_inside = (band[:, 0] <= realized) & (realized <= band[:, -1])
    return {
        "dispersion_pinball": losses,
        "dispersion_coverage_90": np.where(np.isnan(losses), np.nan, is_inside),
    }


def _stock_scores(
    forecasts: pa.Table, forecast_of_cell: Integers, realized: Floats
) -> dict[str, Floats]:
    """Each forecast's means over its stocks that have an outcome. A cell is one stock of one."""
    quantiles = stock_quantiles(forecasts)
    named = dict(zip(QUANTILES, quantiles.T, strict=True))
    has_outcome = ~np.isnan(realized)
    losses = pinball_losses(quantiles, realized.astype(np.float32), LEVELS)
    by_cell = {
        "pinball": np.where(has_outcome, losses, 0),
        "stock_breaches_01": realized < named["q01"],
        "stock_breaches_05": realized < named["q05"],
        "stock_coverage_90": (named["q05"] <= realized) & (realized <= named["q95"]),
    }
    counts = np.bincount(forecast_of_cell, has_outcome, minlength=len(forecasts))
    counts = np.where(counts > 0, counts, np.nan)
    return {
        name: np.bincount(forecast_of_cell, values, minlength=len(forecasts)) / counts
        for name, values in by_cell.items()
    }
