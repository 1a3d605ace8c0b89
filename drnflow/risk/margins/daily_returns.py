"""The returns that every model of single stocks reads, and the days that it learns from."""

from collections.abc import Mapping

import numpy as np

from drnflow.data.markets import LONGEST_GAP
from drnflow.distributions import Floats, Integers
from drnflow.distributions.grid import Flags
from drnflow.features.panel import Panel
from drnflow.features.returns import latest_rows
from drnflow.state import State

LARGEST_RETURN = 0.25  # so that one day does not set a stock's volatility for months
SMALLEST_VOLATILITY = 1e-5  # well under a bill fund's; it keeps stuck prices from dividing by zero
MEMORY = 2016  # days that a fit learns from, so that its cost does not grow with the past


def daily_returns(panel: Panel) -> Floats:
    """(days, tickers) in float32: one-day log returns, capped, with NaN where there is none.

    The day after a gap has the return across it, over the root of the days that it spans. Days on
    which a close was hidden as a suspect jump are not counted, so a jump counts in full.
    """
    returns = panel.raw_returns.astype(np.float32, order="C")
    market_open = ~np.isnan(returns).all(axis=1, keepdims=True)
    priced = ~np.isnan(panel.prices) & market_open

    # Each gap is the run of days between a stock's close `before` and its next one, `after`.
    gappy = np.flatnonzero((priced[1:] & ~priced[:-1]).any(axis=0))
    priced, shown = priced[:, gappy], ~hidden_closes(panel)[:, gappy]
    last_priced = latest_rows(priced)
    gap_ends, places = np.nonzero(priced[1:] & ~priced[:-1] & (last_priced[:-1] >= 0))
    stocks, before, after = gappy[places], last_priced[gap_ends, places], gap_ends + 1

    days_shown = np.cumsum(shown, axis=0, dtype=np.int32)
    days_spanned = days_shown[after, places] - days_shown[before, places]
    across_gap = np.log(panel.prices[after, stocks] / panel.prices[before, stocks])
    returns[after, stocks] = across_gap / np.sqrt(days_spanned)
    return returns.clip(-LARGEST_RETURN, LARGEST_RETURN)


def hidden_closes(panel: Panel, rows: Integers | slice = slice(None)) -> Flags:
    """(rows, tickers): where cleaning holds a close back as a suspect jump."""
    return panel.listed[rows] & np.isnan(panel.prices[rows])


def training_origins(past: Panel, horizon: int) -> Integers:
    """Every row whose outcome is known, but for the first few, when the averages had just begun."""
    origins = np.flatnonzero(past.usable[:-horizon] & past.usable[horizon:])
    return origins[min(len(origins) // 10, 30) :]


def training_outcomes(past: Panel, origins: Integers, horizon: int) -> Floats:
    """(origins, tickers): log returns over the horizon.

    Where the last close was hidden, the next one that shows takes its place. Forecasts are scored
    on such jumps, and one of them can double a day's dispersion.
    """
    ends = origins + horizon
    outcomes = np.log(past.prices[ends] / past.prices[origins], dtype=np.float32)
    rows, stocks = np.nonzero(hidden_closes(past, ends))
    later_rows = ends[rows, None] + np.arange(1, LONGEST_GAP + 1)
    later_closes = past.prices[later_rows.clip(max=len(past.dates) - 1), stocks[:, None]]
    next_closes = later_closes[np.arange(len(rows)), np.isnan(later_closes).argmin(axis=1)]
    outcomes[rows, stocks] = np.log(next_closes / past.prices[origins[rows], stocks])
    return outcomes


def fit_memory(past: Panel) -> Panel:
    """The days that a fit learns from."""
    return past.since(max(len(past.dates) - MEMORY, 0))


def first_day(memory: Panel) -> dict[str, Integers]:
    """The array that a fit must keep for `forecast_memory`: its first date, in days since 1970."""
    return {"since": _day_numbers(memory)[:1]}


def forecast_memory(
    panel: Panel, origins: Integers, fits: Mapping[int, State]
) -> tuple[Panel, Integers]:
    """The days that the `fits`, by horizon, forecast from, and the origins' rows among them.

    They begin on the fits' first day, so that the running means are the same whether an origin is
    forecast alone or among others. Only an origin before the fits' last day reads further back.
    """
    since = min(fit.arrays["since"].item() for fit in fits.values())
    fit_start = _day_numbers(panel).searchsorted(since)
    first = max(min(fit_start, origins[0] + 1 - MEMORY), 0)
    return panel.since(first), origins - first


def _day_numbers(panel: Panel) -> Integers:
    return panel.dates.to_numpy().astype("datetime64[D]").astype(np.intp)
