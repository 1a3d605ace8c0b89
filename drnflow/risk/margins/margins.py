"""A stock's forecast is a centre, plus a scale times a shape. Models differ only in the scale."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from drnflow.distributions import Floats, Integers
from drnflow.distributions.quantile_functions import LEVELS
from drnflow.distributions.samples import sample_means
from drnflow.features.panel import Panel, once_a_window
from drnflow.risk.margins.moves import daily_moves, days_ahead
from drnflow.risk.margins.return_model import fit_lead, market_deviations, split_moves
from drnflow.risk.margins.shapes import listed_quantiles, skewed_shape
from drnflow.risk.margins.stock_days import StockDays, stock_sizes, training_days

REVERSAL_RIDGE = 30.0  # in horizons of evidence that nothing reverses
NORMAL_BAND = 3.29  # standard deviations from a normal law's 5% quantile to its 95% one


@dataclass(frozen=True)
class Examples:
    """The training days whose outcome at one horizon is known."""

    rows: Integers  # of `training_days`
    days: StockDays
    surprises: Floats  # the horizon's return, less the lead and the drift
    coming_sizes: Floats  # (examples, days ahead): of the daily moves, in levels; NaN if missing
    coming_squares: Floats  # the mean of each example's squared sizes


def examples(past: Panel) -> Examples:
    """For the horizon of `past`."""
    return _examples(past, past.horizon)


@once_a_window
def _examples(past: Panel, horizon: int) -> Examples:
    past, sample, moves = past.at_horizon(horizon), training_days(past), daily_moves(past)
    ended = np.flatnonzero(sample.days + horizon < len(moves))
    ends = StockDays(sample.days[ended] + horizon, sample.stocks[ended])
    outcomes = ends.take(past.returns)
    coming = moves[ends.days[:, None] - horizon + days_ahead(horizon), ends.stocks[:, None]]
    known = ~np.isnan(outcomes) & ~np.isnan(coming).all(axis=1)
    rows, coming = ended[known], coming[known].astype(np.float32)
    days = StockDays(sample.days[rows], sample.stocks[rows])
    first_day = _led(fit_lead(past), past, days)
    coming[:, 0] -= first_day
    sizes = np.abs(coming) / days.take(stock_sizes(past).level)[:, None]
    return Examples(rows, days, outcomes[known] - first_day, sizes, sample_means(sizes**2))


def fit_margins(past: Panel, premium: float, scales: Floats) -> dict[str, Floats]:
    """The centre and shape that go with a model's `scales` for the `examples`, in levels."""
    known, horizon = examples(past), past.horizon
    level = known.days.take(stock_sizes(past).level)
    standardised = known.surprises / (scales * level * np.sqrt(horizon))
    recent = _recent_moves(past, training_days(past))[known.rows].astype(np.float64)
    ridge = REVERSAL_RIDGE * horizon / len(past.dates) * len(recent)
    tamed = np.clip(standardised - standardised.mean(), -2.5, 2.5)
    gram = recent.T @ recent + ridge * np.eye(recent.shape[1])
    reversal = np.linalg.solve(gram, recent.T @ tamed)
    deviation = float(np.sqrt(np.mean(known.coming_squares / scales**2)))
    shape = skewed_shape(standardised - recent @ reversal, deviation, horizon, len(past.dates))
    return {
        "lead": fit_lead(past),
        "premium": np.array(premium),
        "reversal": reversal,
        "shape": shape,
    }


def stock_quantiles(
    arrays: Mapping[str, Floats],
    panel: Panel,
    origins: Integers,
    days: StockDays,
    scales: Floats,
) -> Floats:
    """(origins, tickers, 9), from a model's `scales` for the `forecast_days`, in levels."""
    widths = scales * days.take(stock_sizes(panel).level) * np.sqrt(panel.horizon)
    first_day = _led(arrays["lead"], panel, days)
    drift = arrays["premium"] * panel.horizon / 252 * days.take(split_moves(panel).beta)
    centres = first_day + drift + widths * (_recent_moves(panel, days) @ arrays["reversal"])
    _, low, *_, high, _ = arrays["shape"]
    widths = np.maximum(widths, _narrowest_bands(arrays["lead"], panel, days) / (high - low))
    quantiles = np.empty((len(origins), len(panel.tickers), len(LEVELS)))
    quantiles[panel.listed[origins]] = centres[:, None] + widths[:, None] * arrays["shape"]
    return listed_quantiles(quantiles, panel, origins)


def _narrowest_bands(lead: Floats, panel: Panel, days: StockDays) -> Floats:
    """The width of the 90% band that the market's part of each stock's return would have alone.

    A model that was fitted on calm days has not learnt what follows a crash, and needs this floor.
    """
    parts, horizon = split_moves(panel), panel.horizon
    deviations = market_deviations(parts.market, panel.market_returns @ lead, horizon)
    return NORMAL_BAND * np.sqrt(horizon) * np.abs(days.take(parts.beta)) * days.take(deviations)


def _led(lead: Floats, panel: Panel, days: StockDays) -> Floats:
    """What markets that closed later say of the first day."""
    parts, led = split_moves(panel), panel.market_returns @ lead
    return days.take(parts.beta) * days.take(led)


@once_a_window
def _recent_moves(panel: Panel, days: StockDays) -> Floats:
    """(days, 2): a stock's last few days, with and without the market's part. They reverse."""
    sizes = stock_sizes(panel)
    weeks = [sizes.recent(moves, 3, days) for moves in (sizes.moves, sizes.own)]
    return np.tanh(np.column_stack(weeks))
