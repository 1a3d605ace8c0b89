"""A fit and its forecasts read only the last years, so their cost does not grow with the past."""

import numpy as np

from drnflow.distributions import Integers
from drnflow.features.panel import Panel, ResultsDays, once_a_window
from drnflow.state import State

MOST_DAYS = 2016  # eight years


def remembered(past: Panel) -> Panel:
    """The days that a fit learns from."""
    return _from_row(past, len(past.dates) - MOST_DAYS)


def first_day(past: Panel) -> dict[str, Integers]:
    """What the fit's state must hold for `recalled`."""
    return {"since": _day_numbers(past)[:1]}


def recalled(state: State, panel: Panel, origins: Integers) -> tuple[Panel, Integers]:
    """From the fit's own first day, so that an origin alone is forecast as it is among others."""
    since = _day_numbers(panel).searchsorted(state.arrays["since"]).item()
    recent = _from_row(panel, min(since, origins[0] + 1 - MOST_DAYS))
    return recent, origins - (len(panel.dates) - len(recent.dates))


def _day_numbers(panel: Panel) -> Integers:
    return panel.dates.to_numpy().astype("datetime64[D]").astype(np.intp)


def _from_row(panel: Panel, first: int) -> Panel:
    return panel if first <= 0 else _cut(panel, first).at_horizon(panel.horizon)


@once_a_window
def _cut(panel: Panel, first: int) -> Panel:
    results = panel.results
    if results is not None:
        kept = results.rows >= first
        results = ResultsDays(results.stocks[kept], results.rows[kept] - first, results.timed[kept])
    by_day = ("dates", "prices", "raw_returns", "listed", "market_returns", "usable")
    return Panel(
        markets=panel.markets,
        tickers=panel.tickers,
        results=results,
        features={name: values[first:] for name, values in panel.features.items()},
        **{name: getattr(panel, name)[first:] for name in by_day},
    )
