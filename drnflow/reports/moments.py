"""The moment report: mean, variance, skewness and kurtosis, forecast against realised."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from drnflow.distributions import Floats
from drnflow.reports.blocks import TextTable
from drnflow.reports.tables import as_dicts
from drnflow.reports.view import View
from drnflow.reports.wording import KIND_NAMES, counted, shown

_FEWEST_TO_CORRELATE = 20  # days


class Unit(NamedTuple):
    """How a moment of log returns is shown."""

    label: str
    factor: float
    form: str

    def cell(self, moment: float) -> str:
        return shown(moment * self.factor, self.form)


UNITS = {
    "mean": Unit("mean (%)", factor=1e2, form="+.3f"),
    "variance": Unit("variance (%²)", factor=1e4, form=".3f"),
    "skewness": Unit("skewness", factor=1, form="+.2f"),
    "excess_kurtosis": Unit("excess kurtosis", factor=1, form=".2f"),
}


def report(view: View, horizon: int) -> TextTable:
    """A row a moment: the newest forecast, and how the record compares with what happened."""
    newest = view.forecasts(horizon).iloc[-1]
    rows = {
        name: {"moment": unit.label, "newest forecast": unit.cell(newest[name])}
        for name, unit in UNITS.items()
    }
    leading = view.leading_row(horizon)
    if leading is None:
        return TextTable("Of log returns", list(rows.values()), style="narrow")
    forecast, realized = view.scored_moments(horizon, leading["kind"], view.headline)
    pooled_forecast, pooled_realized = view.pooled_moments(horizon, leading["kind"], view.headline)
    for column, (name, unit) in enumerate(UNITS.items()):
        correlation = _correlation(forecast[:, column], realized[:, column])
        rows[name]["pooled forecast"] = unit.cell(pooled_forecast[name])
        rows[name]["pooled realised"] = unit.cell(pooled_realized[name])
        rows[name]["daily correlation"] = shown(correlation, "+.2f")
    pooled = f"{counted(len(forecast), 'day')} of {KIND_NAMES[leading['kind']]}"
    return TextTable(f"Of log returns, pooled over {pooled}", list(rows.values()))


def newest_by_horizon(view: View, origin: pd.Timestamp, horizons: Sequence[int]) -> TextTable:
    """The headline model's forecast from one origin, with a row a horizon."""
    made = view.made_on(origin)
    rows = [
        {"ahead": counted(row["horizon"], "day")}
        | {unit.label: unit.cell(row[name]) for name, unit in UNITS.items()}
        for row in as_dicts(made[made.index.isin(horizons)].reset_index())
    ]
    return TextTable("Forecast moments by horizon", rows, folded=True)


def _correlation(forecast: Floats, realized: Floats) -> float:
    """NaN on too few days, or where either never changes."""
    pairs = np.stack([forecast, realized])[:, ~np.isnan(forecast + realized)]
    if pairs.shape[1] < _FEWEST_TO_CORRELATE or not np.ptp(pairs, axis=1).all():
        return np.nan
    return float(np.corrcoef(pairs)[0, 1])
