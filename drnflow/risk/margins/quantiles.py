"""From a model's scale to a stock's nine quantiles: centre + volatility * scale * sqrt(k) * shape.

Both models share all of this. Their fits hold each number under its name, in `State.info`.
"""

import math
from collections.abc import Collection, Mapping
from statistics import NormalDist
from typing import Any

import numpy as np

from drnflow.distributions import Floats, Integers
from drnflow.distributions.quantile_functions import LEVELS, QUANTILES, SCORES, deviations, means
from drnflow.errors import InputError
from drnflow.features.panel import Panel
from drnflow.risk.margins.daily_returns import first_day, hidden_closes
from drnflow.risk.margins.market import daily_premium, market_deviations
from drnflow.risk.margins.one_factor import LONE_SHARE
from drnflow.risk.margins.results_days import reaction_quantiles
from drnflow.risk.margins.sample import Outcomes, Sample
from drnflow.risk.margins.users_features import corrected, fit_features
from drnflow.risk.stock_forecasts import StockForecasts
from drnflow.state import State

USUAL_SKEW = 0.02
PRIOR_HORIZONS = 3
JUMP_DEVIATION = 0.05  # what a day adds while a stock's close is hidden as a suspect jump
JUMP_GROWTH = 0.4  # as a power of the horizon: the turmoil after a jump fades within days


def fit_around_scales(
    known: Outcomes,
    *,
    scales: Floats,
    premium: float,
    parameters: Mapping[str, Mapping[str, float]],
) -> State:
    """A whole fit: the `parameters` that gave the outcomes' `scales`, and all that goes with them.

    That is the shape, the daily premium, any other markets' lead and any features of the user's.
    """
    past = known.sample.panel
    features = fit_features(known, scales)
    shape = _fit_shape(known, corrected(features, known.sample, scales))
    groups = {**parameters, "shape": dict(zip(QUANTILES, shape.tolist(), strict=True))}
    if len(past.markets) > 1:
        groups["lead"] = dict(zip(past.markets, known.lead.tolist(), strict=True))
    info: dict[str, Any] = {
        **groups,
        "daily_premium": daily_premium(premium, known.sample.factors.market),
        "parameters": 1 + sum(map(len, groups.values())),
    }
    if features:
        info["features"] = features
    return State(first_day(past), info)


def names_in(fits: Mapping[int, State], group: str, among: Collection[str]) -> list[str]:
    """The names of the `fits`' coefficients in `group`, each of which must be `among` the known."""
    names = {name for fit in fits.values() for name in fit.info[group]}
    if unknown := names.difference(among):
        raise InputError(
            f"The fit has {min(unknown)} among its {group}, which this drnflow does not know. "
            "Fit the model again."
        )
    return sorted(names)


def shape_of(fit: Mapping[str, Any]) -> Floats:
    """(9,): the quantiles that all stocks share, with a median of zero."""
    return np.array([fit["shape"][name] for name in QUANTILES])


def stock_forecasts(
    fit: Mapping[str, Any], sample: Sample, *, horizon: int, scales: Floats, shapes: Floats
) -> StockForecasts:
    """From a model's `scales`, (stock-days,), and its `shapes`, (9,) or (stock-days, 9).

    spread = max(volatility * scale * sqrt(k), the market's floor) * shape, plus any reactions
    centre = lead + beta * premium * k - variance(spread) / 2 - mean(spread)
    """
    panel, factors = sample.panel, sample.factors
    beta, lead = sample.take(factors.beta), _lead(fit, panel)

    scales = corrected(fit.get("features", {}), sample, scales)
    widths = sample.take(factors.volatility) * scales * math.sqrt(horizon)
    shape_bands = shapes[..., -2] - shapes[..., 1]  # from 5% to 95%
    widths = np.maximum(widths, _market_bands(sample, lead, horizon) / shape_bands)
    spreads = np.multiply(widths[:, None], shapes, dtype=np.float32)
    inverse = sample.take(factors.sign) < 0
    spreads[inverse] = -spreads[inverse, ::-1]

    variances, results_share = deviations(spreads) ** 2, None
    if sample.reactions is not None:
        counts = sample.reactions.due(sample.origins, horizon)[panel.listed[sample.origins]]
        due = counts > 0
        reactions = reaction_quantiles(counts[due], sample.take(sample.reactions.scale)[due])
        spreads[due] = _added_in_quadrature(spreads[due], reactions)
        ordinary_variances, variances = variances, deviations(spreads) ** 2
        results_share = _by_origin(np.maximum(1 - ordinary_variances / variances, 0), sample)

    expected = sample.led_returns(lead) + beta * fit["daily_premium"] * horizon
    # It is the mean simple return that is expected, and the mean log return lies below that.
    centres = expected - variances / 2 - means(spreads)
    quantiles = _by_origin(spreads + centres[:, None].astype(np.float32), sample)
    return StockForecasts(
        quantiles=widened_for_jumps(quantiles, panel, sample.origins, horizon),
        beta=_by_origin(beta, sample),
        results_share=results_share,
    )


def widened_for_jumps(quantiles: Floats, panel: Panel, origins: Integers, horizon: int) -> Floats:
    """(origins, tickers, 9): wider where a close is hidden, and NaN where a stock is not listed."""
    quantiles = np.where(panel.listed[origins, :, None], quantiles, np.nan)
    hidden = hidden_closes(panel, origins)
    unit_variance = SCORES / math.sqrt(2)
    turmoil = JUMP_DEVIATION * horizon**JUMP_GROWTH * unit_variance
    quantiles[hidden] = _added_in_quadrature(quantiles[hidden], turmoil)
    return quantiles


def _fit_shape(known: Outcomes, scales: Floats) -> Floats:
    """The quantiles of the standardised outcomes, less their median.

    Where the past holds few whole horizons, they lean on a logistic distribution with the deviation
    that daily returns imply. Skew comes from the market's few large falls, so half of it is
    measured and half is the usual one, which grows with the horizon.
    """
    horizon, days = known.horizon, len(known.sample.panel.dates)
    measured = np.quantile(known.returns / (scales * math.sqrt(horizon)), LEVELS)
    deviation = math.sqrt(np.mean(known.mean_squares / scales**2))
    logistic = deviation * np.log(LEVELS / (1 - LEVELS)) * math.sqrt(3) / math.pi
    doubt = PRIOR_HORIZONS / (PRIOR_HORIZONS + days / horizon)
    steps = np.diff((1 - doubt) * measured + doubt * logistic)

    symmetric = (steps + steps[::-1]) / 2
    skew = USUAL_SKEW * math.sqrt(min(horizon, 21))
    usual = symmetric * np.exp(-skew * (SCORES[1:] + SCORES[:-1]) / 2)
    shape = np.cumulative_sum((steps + usual) / 2, include_initial=True)
    return shape - shape[len(LEVELS) // 2]


def _lead(fit: Mapping[str, Any], panel: Panel) -> Floats:
    if "lead" not in fit:
        return np.zeros(len(panel.markets))
    return np.array([fit["lead"][market] for market in panel.markets])


def _market_bands(sample: Sample, lead: Floats, horizon: int) -> Floats:
    """(stock-days,): the width of the 90% band that beta * market would have alone, if normal.

    A model that was fitted on calm days has not learnt what follows a crash, and needs this floor.
    """
    panel, factors = sample.panel, sample.factors
    daily = sample.take(market_deviations(factors.market, panel.market_returns @ lead, horizon))
    if len(panel.tickers) == 1:
        daily = LONE_SHARE * daily
    normal_band = 2 * NormalDist().inv_cdf(0.95)
    return normal_band * math.sqrt(horizon) * np.abs(sample.take(factors.beta)) * daily


def _added_in_quadrature(quantiles: Floats, extra: Floats) -> Floats:
    """Roughly the quantiles, (n, 9), after adding an independent return with those in `extra`."""
    medians = quantiles[:, [len(LEVELS) // 2]]
    return medians + np.sign(SCORES) * np.hypot(quantiles - medians, extra)


def _by_origin(values: Floats, sample: Sample) -> Floats:
    """(stock-days, ...) -> (origins, tickers, ...), with NaN for a stock that is not listed."""
    listed = sample.panel.listed[sample.origins]
    table = np.full((*listed.shape, *values.shape[1:]), np.nan, values.dtype)
    table[listed] = values
    return table
