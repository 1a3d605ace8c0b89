"""A user's features correct a model's scale, as far as each has proved itself on held-out days.

A feature gives three terms: its value, and that less two of its running means. Each term is taken
net of what the model already knows, so without a value the forecast is the model's own.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np

from drnflow.distributions import Floats
from drnflow.distributions.quantile_functions import LEVELS
from drnflow.distributions.scores import pinball_losses
from drnflow.risk.margins.log_scale import fit_log_scale
from drnflow.risk.margins.running import running_means
from drnflow.risk.margins.sample import Outcomes, Sample

TERMS = ("value", "change_3", "change_60")  # a number is the half-life of a running mean
CONTROLS = ("constant", "log_scale", "log_volatility", "log_market_volatility")
TERM_DEVIATION = 0.3  # like that of `pooled`'s own features, which the ridge suits
FEWEST_DAYS = 60
FOLDS = 4  # of the last two thirds of the days; each is forecast from the days before it
FEWEST_BATCHES = 3

FeatureFits = Mapping[str, Mapping[str, Any]]  # by the feature's name


def fit_features(known: Outcomes, scales: Floats) -> FeatureFits:
    """For a model's `scales` of the outcomes. Each feature is judged given those before it."""
    fits = {}
    for name in sorted(known.sample.panel.features):
        fits[name] = _fit_feature(known, name, scales)
        scales = corrected({name: fits[name]}, known.sample, scales)
    return fits


def corrected(fits: FeatureFits, sample: Sample, scales: Floats) -> Floats:
    """scales * exp(sum of slope * term). A feature that the panel lacks changes nothing."""
    for name in sorted(fits.keys() & sample.panel.features.keys()):
        fit = fits[name]
        if not fit["weight"]:
            continue
        controls = _controls(sample, scales)
        values = _term_values(sample, name, logged=bool(fit["logged"]))
        log_factors = np.zeros(len(scales))
        for term, value in zip(TERMS, values.T, strict=True):
            explained = controls @ [fit[term][control] for control in CONTROLS]
            net = np.clip(value - explained, fit[term]["lowest"], fit[term]["highest"])
            log_factors += fit[term]["slope"] * net
        scales = scales * np.exp(np.nan_to_num(log_factors))
    return scales


def _controls(sample: Sample, scales: Floats) -> Floats:
    """(stock-days, 4): what the model knows already."""
    volatility = sample.take(sample.factors.volatility)
    market_volatility = sample.take(sample.factors.market_volatility)
    return np.column_stack([np.ones(len(scales)), *np.log([scales, volatility, market_volatility])])


def _term_values(sample: Sample, name: str, *, logged: bool) -> Floats:
    """(stock-days, 3), with NaN where the feature has no value."""
    series = sample.panel.features[name]
    if logged:
        series = np.log(np.where(series > 0, series, np.nan))
    value = sample.take(series)
    changes = [value - sample.take(running_means(series, half_life)) for half_life in (3, 60)]
    return np.column_stack([value, *changes])


def _fit_feature(known: Outcomes, name: str, scales: Floats) -> dict[str, Any]:
    """Its terms' slopes, times the weight that its held-out test earns it."""
    sample, horizon = known.sample, known.horizon
    logged = not (sample.panel.features[name] <= 0).any()
    values, controls = _term_values(sample, name, logged=logged), _controls(sample, scales)
    given = ~np.isnan(values).any(axis=1) & ~np.isnan(controls).any(axis=1)
    values, controls, scales = values[given], controls[given], scales[given]
    days = sample.days[given]
    distinct_days = np.unique(days)
    if len(distinct_days) < max(FEWEST_DAYS, 3 * FEWEST_BATCHES * horizon):
        return {"weight": 0.0, "days": 0}

    # Each term net of the controls, without its extremes, and scaled to `TERM_DEVIATION`.
    explained = np.linalg.lstsq(controls, values)[0]
    net = values - controls @ explained
    lowest, highest = np.quantile(net, [0.001, 0.999], axis=0)
    varies = net.std(axis=0) > 1e-8 * np.abs(values[:, 0]).max()
    to_standard = TERM_DEVIATION / np.where(varies, net.std(axis=0), np.inf)
    terms = net.clip(lowest, highest) * to_standard
    squares = known.mean_squares[given] / scales**2

    def slopes_up_to(last_day: int) -> Floats:
        rows = days <= last_day
        features = np.vstack([np.ones(rows.sum()), terms[rows].T])
        day_count = int(np.sum(distinct_days <= last_day))
        return fit_log_scale(features, squares[rows], horizon=horizon, days=day_count)[1:]

    # Each fold of the later days gets its slopes from the outcomes that had ended before it.
    test_days = distinct_days[len(distinct_days) // 3 :]
    log_factors = [
        terms[np.isin(days, fold)] @ slopes_up_to(fold[0] - horizon)
        for fold in np.array_split(test_days, FOLDS)
    ]
    tested = days >= test_days[0]
    ratio, error = _loss_ratio(
        known.returns[given][tested],
        scales=scales[tested],
        factors=np.exp(np.concatenate(log_factors)),
        batches=max(len(test_days) // max(2 * horizon, 20), FEWEST_BATCHES),
    )
    # It is left out up to a gain of one standard error, and counts in full from two.
    weight = float(np.clip((1 - ratio) / (error + 1e-12) - 1, 0, 1))
    slopes = weight * slopes_up_to(distinct_days[-1]) * to_standard

    verdict = {"loss_ratio": ratio, "error": error, "weight": weight, "days": len(test_days)}
    return verdict | {"logged": int(logged)} | named_terms(explained, lowest, highest, slopes)


def named_terms(
    explained: Floats, lowest: Floats, highest: Floats, slopes: Floats
) -> dict[str, dict[str, float]]:
    """By term: its regression on the controls, (4, 3), and its limits and slope, each (3,)."""
    names = (*CONTROLS, "lowest", "highest", "slope")
    by_term = np.vstack([explained, lowest, highest, slopes]).T.tolist()
    return {
        term: dict(zip(names, numbers, strict=True))
        for term, numbers in zip(TERMS, by_term, strict=True)
    }


def _loss_ratio(
    outcomes: Floats, *, scales: Floats, factors: Floats, batches: int
) -> tuple[float, float]:
    """The pinball loss with the scales' `factors` over that without, and its standard error."""
    quantiles = scales[:, None] * np.quantile(outcomes / scales, LEVELS)
    losses_without = pinball_losses(quantiles, outcomes, LEVELS)
    losses_with = pinball_losses(quantiles * factors[:, None], outcomes, LEVELS)
    changes = (losses_with - losses_without) / losses_without.mean()
    # Neighbouring days share their luck, so the error comes from batches of them.
    batch_means = [batch.mean() for batch in np.array_split(changes, batches)]
    return 1 + float(changes.mean()), float(np.std(batch_means, ddof=1) / np.sqrt(batches))
