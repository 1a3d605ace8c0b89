"""What followed each training day, as every model of the scale learns from it."""

from dataclasses import dataclass

import numpy as np

from drnflow.distributions import Floats, Integers
from drnflow.distributions.samples import sample_means
from drnflow.features.panel import Panel, once_a_window
from drnflow.risk.margins.moves import days_ahead
from drnflow.risk.margins.results_days import reactions
from drnflow.risk.margins.return_model import fit_lead, market_deviations
from drnflow.risk.margins.stock_days import StockDays, facings, split_moves, training_days

LARGEST_LEAD = 1.2  # in the market's daily deviations, so that a value at risk stays a loss


@dataclass(frozen=True)
class Examples:
    """The training days whose outcome at one horizon is known, without reactions to results."""

    rows: Integers  # of `training_days`
    days: StockDays
    surprises: Floats  # the horizon's return less the lead, in levels
    coming_sizes: Floats  # (examples, days ahead): of the daily moves, in levels; NaN if missing
    coming_squares: Floats  # the mean of each example's squared sizes


def examples(past: Panel) -> Examples:
    """For the horizon of `past`."""
    return _examples(past, past.horizon)


@once_a_window
def _examples(past: Panel, horizon: int) -> Examples:
    sample, parts = training_days(past), split_moves(past)
    ended = np.flatnonzero(sample.days + horizon < len(past.dates))
    starts, stocks = sample.days[ended], sample.stocks[ended]
    outcomes = np.log(past.prices[starts + horizon, stocks] / past.prices[starts, stocks])
    if past.results is not None:
        reacted = reactions(past).moves.cumsum(axis=0)
        outcomes -= reacted[starts + horizon, stocks] - reacted[starts, stocks]
    cells = (starts[:, None] + days_ahead(horizon)) * len(past.tickers) + stocks[:, None]
    present = parts.present.take(cells)
    known = ~np.isnan(outcomes) & present.any(axis=1)
    days = StockDays(starts[known], stocks[known])
    coming = np.where(present, parts.moves.take(cells), np.nan)[known]
    led, level = led_moves(fit_lead(past), past, days), days.take(parts.level)
    coming[:, 0] -= led
    sizes = np.abs(coming) / level[:, None]
    surprises = (outcomes[known] - led) * days.take(facings(past)) / level
    return Examples(ended[known], days, surprises, sizes, sample_means(sizes**2))


def led_moves(lead: Floats, panel: Panel, days: StockDays) -> Floats:
    """What markets that closed later say of the first day."""
    parts, led = split_moves(panel), panel.market_returns @ lead
    limit = LARGEST_LEAD * market_deviations(parts.market, led, 1)
    return days.take(parts.beta) * days.take(np.clip(led, -limit, limit))
