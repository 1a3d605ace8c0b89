"""Portfolios' forecasts and returns -> the `risk` table."""

from collections.abc import Sequence
from typing import Any

import pandas as pd
import pyarrow as pa

from drnflow.catalogue import HISTORICAL
from drnflow.evaluation.lags import RememberedLags
from drnflow.evaluation.risk import joint_loss, risk_backtest
from drnflow.evaluation.skill import measure_skill
from drnflow.evaluation.summary import in_reading_order
from drnflow.store.schemas import GROUP, PORTFOLIO_FORECAST, TAILS

_BOOK_AND_DAY = ["target", "portfolio", "horizon", "origin_date"]


def risk_table(portfolios: pa.Table, targets: Sequence[str], lags: RememberedLags) -> pa.Table:
    """A row for each target, kind, horizon, portfolio and model."""
    days = portfolios.to_pandas().dropna(subset="realized").sort_values("origin_date")
    losses = [f"joint_loss_{tail}" for tail in TAILS]
    for name, (tail, level) in zip(losses, TAILS.items(), strict=True):
        columns = ("realized", f"q{tail}", f"shortfall_{tail}")
        realized, value_at_risk, shortfall = (days[column].to_numpy() for column in columns)
        days[name] = joint_loss(realized, value_at_risk, shortfall, level)
    baseline = days.loc[days["model"] == HISTORICAL, [*_BOOK_AND_DAY, *losses]]
    days = days.merge(baseline, "left", _BOOK_AND_DAY, suffixes=("", "_historical"))
    names = [*GROUP, "portfolio"]
    records = [
        dict(zip(names, key, strict=True)) | _tests(rows, lags, key)
        for key, rows in days.groupby(names)
    ]
    return in_reading_order("risk", records, targets)


def _tests(days: pd.DataFrame, lags: RememberedLags, key: tuple[Any, ...]) -> dict[str, Any]:
    horizon, forecasts = int(days["horizon"].iloc[0]), days[[*PORTFOLIO_FORECAST]].to_numpy()
    tests = {"n_days": len(days)} | risk_backtest(days["realized"].to_numpy(), forecasts, horizon)
    for tail in TAILS:
        own, other = (days[f"joint_loss_{tail}{end}"].to_numpy() for end in ("", "_historical"))
        tests[f"joint_loss_{tail}"], tests[f"historical_loss_{tail}"] = own.mean(), other.mean()
        skill = measure_skill(own, other, horizon, lags.of(*key, tail))
        tests[f"p_value_vs_historical_{tail}"] = skill.p_value
    return tests
