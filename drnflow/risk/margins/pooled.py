"""`pooled`: one regression of the log scale for all stocks. Its features are in pooled_features."""

from collections.abc import Iterable, Iterator, Mapping

import numpy as np

from drnflow.risk.margins.log_scale import fit_log_scale
from drnflow.risk.margins.pooled_features import FEATURES, feature_values
from drnflow.risk.margins.quantiles import fit_around_scales, names_in, shape_of, stock_forecasts
from drnflow.risk.margins.retired import RETIRED_FEATURES
from drnflow.risk.margins.sample import Outcomes, Sample
from drnflow.risk.stock_forecasts import StockForecasts
from drnflow.state import State


def fit_pooled(training: Sample, outcomes: Iterable[Outcomes], premium: float) -> dict[int, State]:
    """By horizon: log scale = coefficients @ features, fitted to the realised variance.

    The horizon's daily returns tell far more of its volatility than their sum does.
    """
    by_horizon = {known.horizon: known for known in outcomes}
    fits = {}
    for horizon, named in feature_values(FEATURES, training, by_horizon).items():
        known = by_horizon[horizon]
        features = np.array([values[known.rows] for values in named.values()])
        coefficients = fit_log_scale(
            features, known.mean_squares, horizon=horizon, days=len(training.panel.dates)
        )
        fits[horizon] = fit_around_scales(
            known,
            scales=np.exp(coefficients @ features),
            premium=premium,
            parameters={"coefficients": dict(zip(named, coefficients.tolist(), strict=True))},
        )
    return fits


def predict_pooled(fits: Mapping[int, State], sample: Sample) -> Iterator[StockForecasts]:
    """A forecast for each horizon of `fits`, in their order."""
    known_features = FEATURES | RETIRED_FEATURES
    names = names_in(fits, "coefficients", among={*known_features, "constant", "residual_season"})
    needed = {name: feature for name, feature in known_features.items() if name in names}
    for horizon, features in feature_values(needed, sample, fits).items():
        fit = fits[horizon].info
        log_scales = sum(slope * features[name] for name, slope in fit["coefficients"].items())
        yield stock_forecasts(
            fit, sample, horizon=horizon, scales=np.exp(log_scales), shapes=shape_of(fit)
        )
