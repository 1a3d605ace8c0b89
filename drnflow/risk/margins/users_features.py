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
FOLDS = 4  # each is forecast from those before it, and from as many days again before the first
FEWEST_BATCHES = 3
SPREAD = 0.3  # of a term, like that of `pooled`'s own features, which the ridge suits
_CONTROLS = 4


def fit_features(past: Panel, scales: Floats) -> State:
    """For the `scales` of the `examples`. Each feature is judged given those before it by name."""
    known, arrays, info = examples(past), {}, {}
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
    horizon, count = past.horizon, len(np.unique(days))
    if count < max(FEWEST_DAYS, 3 * FEWEST_BATCHES * horizon):
        return {}, {"weight": 0.0, "days": 0}
    explained = np.linalg.lstsq(columns[:, :_CONTROLS], columns[:, _CONTROLS:])[0]
    to_terms = np.vstack([-explained, np.eye(explained.shape[1])])
    spreads = (columns @ to_terms).std(axis=0)
    varies = spreads > 1e-8 * np.abs(columns[:, _CONTROLS]).max()
    to_terms *= SPREAD / np.where(varies, spreads, np.inf)
    limits = np.quantile(columns @ to_terms, [0.001, 0.999], axis=0)
    terms = np.clip(columns @ to_terms, *limits)
    squares = known.coming_squares[given] / scales**2

    def slopes(stop: int) -> Floats:
        features = np.vstack([np.ones(stop), terms[:stop].T])
        return fit_log_scale(features, squares[:stop], horizon, count * stop // len(days))[1:]

    folds = np.array_split(np.arange(len(days) // 3, len(days)), FOLDS)
    factors = [terms[rows] @ slopes(days.searchsorted(days[rows[0]] - horizon)) for rows in folds]
    held = np.concatenate(folds)
    outcomes = known.surprises[given][held]
    plain = scales[held, None] * np.quantile(outcomes / scales[held], LEVELS)
    forecasts = plain, plain * np.exp(np.concatenate(factors))[:, None]
    without, using = (pinball_losses(each, outcomes, LEVELS) for each in forecasts)
    # Neighbouring days share their luck, so the error comes from batches of them.
    batches = np.array_split(using - without, max(count // max(2 * horizon, 30), FEWEST_BATCHES))
    changes = np.array([batch.mean() for batch in batches]) / without.mean()
    error = float(changes.std(ddof=1) / np.sqrt(len(changes)))
    # It is left out up to a gain of one standard error, and counts in full from two.
    weight = float(np.clip(-changes.mean() / (error + 1e-12) - 1, 0, 1))
    fit = {"logged": np.array(logged), "terms": to_terms, "limits": limits}
    verdict = {"loss_ratio": 1 + float(changes.mean()), "error": error, "weight": weight}
    verdict["days"] = len(np.unique(days[held]))
    return fit | {"slopes": weight * slopes(len(days))}, verdict
