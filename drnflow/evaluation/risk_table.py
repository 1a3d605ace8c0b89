"""Portfolios' forecasts and returns -> the `risk` table."""

from collections import defaultdict
from collections.abc import Sequence
from operator import itemgetter

import numpy as np
import pyarrow as pa

from drnflow.catalogue import HISTORICAL
from drnflow.distributions import Floats, Integers
from drnflow.evaluation.risk import ROUNDING, ExactTest, joint_loss, risk_backtest, verdict_p_value
from drnflow.evaluation.skill import measure_skill
from drnflow.evaluation.summary import Groups, in_reading_order
from drnflow.store.schemas import GROUP, PORTFOLIO_FORECAST, TAILS

RISK_COLUMNS = [*GROUP, "portfolio", "origin_date", "realized", *PORTFOLIO_FORECAST]
_VERDICT_KEY = itemgetter("target", "kind", "portfolio", "model")


def risk_table(portfolios: pa.Table, targets: Sequence[str]) -> pa.Table:
    """A row for each target, kind, horizon, portfolio and model."""
    values = {name: portfolios[name].to_numpy() for name in ("realized", *PORTFOLIO_FORECAST)}
    forecasts = np.column_stack([values[name] for name in PORTFOLIO_FORECAST])
    groups = Groups(portfolios, [*GROUP, "portfolio"])
    records = []
    tests_of: dict[tuple[str, ...], list[ExactTest]] = defaultdict(list)
    for labels, rows in groups.members:
        if len(rows := rows[~np.isnan(values["realized"][rows])]):
            horizon = labels["horizon"]
            counts, tests = risk_backtest(values["realized"][rows], forecasts[rows], horizon)
            tests_of[_VERDICT_KEY(labels)] += tests.values()
            losses = _losses(values, rows, groups.rows_of(HISTORICAL, labels, rows), horizon)
            p_values = {name: test.p_value for name, test in tests.items()}
            records.append(labels | {"n_days": len(rows)} | counts | p_values | losses)
    verdicts = {key: verdict_p_value(tests) for key, tests in tests_of.items()}
    records = [record | {"verdict_p": verdicts[_VERDICT_KEY(record)]} for record in records]
    return in_reading_order("risk", records, targets)


def _losses(
    values: dict[str, Floats], rows: Integers, historical: Integers, horizon: int
) -> dict[str, float]:
    """In units of the portfolio's own mean move, so that scaling it changes nothing."""
    unit = np.abs(values["realized"][rows]).mean()
    columns: dict[str, float] = {}
    for tail, level in TAILS.items() if unit > ROUNDING else ():
        realized, quantile, shortfall = (
            values[name][[rows, historical]]
            for name in ("realized", f"q{tail}", f"shortfall_{tail}")
        )
        own, other = joint_loss(realized, quantile, shortfall, level, unit)
        other[historical < 0] = np.nan
        skill = measure_skill(own, other, horizon)
        columns |= {
            f"joint_loss_{tail}": own.mean(),
            f"historical_loss_{tail}": other.mean(),
            f"skill_vs_historical_{tail}": skill.skill,
            f"p_value_vs_historical_{tail}": skill.p_value,
        }
    return columns
