"""Forecasts of stocks and of portfolios, beside what they returned."""

import numpy as np
import pyarrow as pa

from drnflow.distributions.quantile_functions import LEVELS, deviations
from drnflow.evaluation.outcomes import find_outcomes
from drnflow.features.observations import Observations
from drnflow.store.by_ticker import cells, flat_values
from drnflow.store.schemas import FORECAST_LABELS, QUANTILES, build_table


def stocks_table(forecasts: pa.Table, target: Observations) -> pa.Table:
    """One target's `stock_forecasts` -> a row a stock."""
    rows, places = cells(forecasts, target.tickers)
    quantiles = flat_values(forecasts, "quantiles").reshape(-1, len(LEVELS))
    outcomes = find_outcomes(forecasts, target)
    columns = {name: forecasts[name].take(rows) for name in FORECAST_LABELS} | {
        "target_date": outcomes.target_dates[rows],
        "ticker": forecasts["tickers"].combine_chunks().flatten(),
        "volatility": deviations(quantiles).astype(np.float32),
        "beta": flat_values(forecasts, "betas"),
        **dict(zip(QUANTILES, quantiles.T, strict=True)),
        "realized": outcomes.of_cells(rows, places),
    }
    return build_table("stocks", len(rows), columns)


def portfolios_table(forecasts: pa.Table, target: Observations) -> pa.Table:
    """One target's `portfolio_forecasts`, with the simple return of each origin's weights, held."""
    outcomes = find_outcomes(forecasts, target)
    rows, places = cells(forecasts, target.tickers)
    weights, returns = flat_values(forecasts, "weights"), outcomes.of_cells(rows, places)
    priced = ~np.isnan(returns)
    realized, unpriced, gross = (
        np.bincount(rows, values, len(forecasts))
        for values in (
            np.where(priced, weights * np.expm1(returns), 0),
            np.abs(weights) * ~priced,
            np.abs(weights),
        )
    )
    known = unpriced < gross
    columns = {name: forecasts[name] for name in forecasts.column_names} | {
        "target_date": outcomes.target_dates,
        "realized": np.where(known, realized, np.nan),
        "unpriced": np.divide(unpriced, gross, out=np.full(len(gross), np.nan), where=known),
        "provisional": outcomes.provisional[outcomes.of_forecast] & known,
    }
    return build_table("portfolios", len(forecasts), columns)
