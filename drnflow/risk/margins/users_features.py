"""A user's features correct a model's scale, as far as each has proved itself on held-out days.

Only what a feature adds to the model is used, so without a value the forecast is the model's own.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np

from drnflow.distributions import Floats
from drnflow.distributions.quantile_functions import LEVELS
from drnflow.distributions.scores import pinball_losses
from drnflow.features.panel import Panel, once_a_window
from drnflow.risk.margins.examples import Examples, examples
from drnflow.risk.margins.log_scale import fit_log_scale
from drnflow.risk.margins.running import running_means
from drnflow.risk.margins.stock_days import StockDays, split_moves
from drnflow.state import State

HALF_LIVES = (3, 60)  # of the running means that a value is set beside
FEWEST_DAYS = 60
FOLDS = 4  # of the last two thirds of the days; each is forecast from the days before it
FEWEST_BATCHES = 3
SPREAD = 0.3  # of a term, like that of `pooled`'s own features, which the ridge suits
_CONTROLS = 4  # the first of `_columns`


def fit_features(past: Panel, scales: Floats) -> State:
    """For the `scales` of the `examples`. Each feature is judged given those before it by name."""
    arrays: dict[str, Floats] = {}
    known, info = examples(past), {}
    for name in sorted(past.features):
        fit, info[name] = _fit_feature(past, known, name, scales)
        arrays |= {f"{key}:{name}": values for key, values in fit.items()}
        scales = scales * _correction(arrays, past, name, known.days, scales)
    return State(arrays, {"features": info} if info else {})


def corrected(state: State, panel: Panel, days: StockDays, scales: Floats) -> Floats:
    """A feature that the fit or the panel lacks changes nothing."""
    for name in sorted(panel.features):
        scales = scales * _correction(state.arrays, panel, name, days, scales)
    return scales


def _correction(
    arrays: Mapping[str, Floats], panel: Panel, name: str, days: StockDays, scales: Floats
) -> Floats | float:
    if f"slopes:{name}" not in arrays:
        return 1.0
    columns = _columns(panel, name, bool(arrays[f"logged:{name}"]), days, scales)
    terms = np.clip(columns @ arrays[f"terms:{name}"], *arrays[f"limits:{name}"])
    return np.exp(np.nan_to_num(terms @ arrays[f"slopes:{name}"]))


def _columns(panel: Panel, name: str, logged: bool, days: StockDays, scales: Floats) -> Floats:
    """What the model knows already, and then the feature and its running means."""
    parts = split_moves(panel)
    known = np.log([scales, days.take(parts.level), days.take(parts.market_level)])
    return np.column_stack([np.ones_like(scales), *known, *_values(panel, name, logged, days)])


@once_a_window
def _values(panel: Panel, name: str, logged: bool, days: StockDays) -> list[Floats]:
    values = panel.features[name]
    if logged:
        values = np.log(np.where(values > 0, values, np.nan))
    means = (days.take(running_means(values, half_life)) for half_life in HALF_LIVES)
    return [days.take(values), *(days.take(values) - mean for mean in means)]


def _fit_feature(
    past: Panel, known: Examples, name: str, scales: Floats
) -> tuple[dict[str, Floats], dict[str, Any]]:
    logged = not (past.features[name] <= 0).any()
    columns = _columns(past, name, logged, known.days, scales)
    given = ~np.isnan(columns).any(axis=1)
    columns, scales, days = columns[given], scales[given], known.days.days[given]
    horizon, dates = past.horizon, np.unique(days)
    if len(dates) < max(FEWEST_DAYS, 3 * FEWEST_BATCHES * horizon):
        return {}, {"weight": 0.0, "days": 0}
    explained = np.linalg.lstsq(columns[:, :_CONTROLS], columns[:, _CONTROLS:])[0]
    to_terms = np.vstack([-explained, np.eye(explained.shape[1])])
    spreads = (columns @ to_terms).std(axis=0)
    varies = spreads > 1e-8 * np.abs(columns[:, _CONTROLS]).max()
    to_terms *= SPREAD / np.where(varies, spreads, np.inf)
    limits = np.quantile(columns @ to_terms, [0.001, 0.999], axis=0)
    terms = np.clip(columns @ to_terms, *limits)
    squares = known.coming_squares[given] / scales**2

    def slopes(last_day: int) -> Floats:
        rows = days <= last_day
        features = np.vstack([np.ones(rows.sum()), terms[rows].T])
        return fit_log_scale(features, squares[rows], horizon, int(np.sum(dates <= last_day)))[1:]

    folds = np.array_split(dates[len(dates) // 3 :], FOLDS)
    logs = np.concatenate([terms[np.isin(days, it)] @ slopes(it[0] - horizon) for it in folds])
    held, held_days = days >= folds[0][0], sum(map(len, folds))
    batches = max(held_days // max(2 * horizon, 20), FEWEST_BATCHES)
    ratio, error = _loss_ratio(known.surprises[given][held], scales[held], np.exp(logs), batches)
    # It is left out up to a gain of one standard error, and counts in full from two.
    weight = float(np.clip((1 - ratio) / (error + 1e-12) - 1, 0, 1))
    fit = {"logged": np.array(logged), "terms": to_terms, "limits": limits}
    verdict = {"loss_ratio": ratio, "error": error, "weight": weight, "days": held_days}
    return fit | {"slopes": weight * slopes(dates[-1])}, verdict


def _loss_ratio(
    outcomes: Floats, scales: Floats, factors: Floats, batches: int
) -> tuple[float, float]:
    """The pinball loss with the factors over that without, and its standard error."""
    plain = scales[:, None] * np.quantile(outcomes / scales, LEVELS)
    without = pinball_losses(plain, outcomes, LEVELS)
    changes = (
        pinball_losses(plain * factors[:, None], outcomes, LEVELS) - without
    ) / without.mean()
    # Neighbouring days share their luck, so the error comes from batches of them.
    means = [batch.mean() for batch in np.array_split(changes, batches)]
    return 1 + float(changes.mean()), float(np.std(means, ddof=1) / np.sqrt(batches))
