"""The stock-days that a fit learns from or a forecast is made for, and what followed them.

A `Sample` holds all that the models and their horizons share. It is made once, and passed on.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from drnflow.distributions import Floats, Integers
from drnflow.distributions.grid import Flags
from drnflow.distributions.samples import sample_means
from drnflow.features.panel import Panel, ResultsDays
from drnflow.risk.margins.daily_returns import (
    daily_returns,
    fit_memory,
    forecast_memory,
    training_origins,
)
from drnflow.risk.margins.market import capped_lead, fit_lead
from drnflow.risk.margins.one_factor import OneFactor, decompose, shrunk_mean
from drnflow.risk.margins.results_days import Reactions, measure_reactions, reaction_days
from drnflow.risk.margins.running import running_sums, total_weights
from drnflow.state import State

MOST_STOCK_DAYS = 30_000  # that a fit learns from
FORGOTTEN = 22  # half-lives, after which a day counts for less than float32's rounding


@dataclass(frozen=True, kw_only=True)
class Sample:
    """Stock-days of a panel, in order of day, with the panel's decomposition."""

    panel: Panel
    returns: Floats  # (days, tickers), its `daily_returns`
    factors: OneFactor  # of those that are no reactions to results
    reactions: Reactions | None  # None without results dates
    origins: Integers  # the rows that the stock-days are drawn from
    days: Integers  # (stock-days,), each one's row
    stocks: Integers  # (stock-days,), each one's column

    def take(self, values: Floats) -> Floats:
        """(stock-days,): from (days, tickers), or from (days,) where all stocks share a value."""
        return values.take(self.days if values.ndim == 1 else self.cells_from(0))

    def cells_from(self, first_row: int) -> Integers:
        """(stock-days,): their places in a flattened (days, tickers) that begins on that row."""
        return (self.days - first_row) * len(self.panel.tickers) + self.stocks

    def subset(self, chosen: Integers) -> "Sample":
        return replace(self, days=self.days[chosen], stocks=self.stocks[chosen])

    def running_sums(self, values: Floats | Flags, half_life: float) -> Floats:
        """(stock-days,): the running sums of (days, tickers)."""
        first = max(self.days[0] - int(FORGOTTEN * half_life), 0)
        return running_sums(values[first:], half_life).take(self.cells_from(first))

    def relative_means(self, values: Floats, half_life: float) -> Floats:
        """(stock-days,): the running means of (days, tickers), over the stock's volatility.

        Where a stock lacks days, they are drawn towards 0.9, with a weight of up to two days.
        """
        return shrunk_mean(
            self.running_sums(values, half_life) / self.take(self.factors.volatility),
            self.running_sums(self.factors.present, half_life),
            total=self.take(total_weights(len(values), half_life)),
            prior=0.9,
            strength=2,
        )

    def led_returns(self, lead: Floats) -> Floats:
        """(stock-days,): what markets that closed later say of the next day's return."""
        if not lead.any():
            return np.zeros(len(self.days))
        market = capped_lead(self.factors.market, self.panel.market_returns @ lead)
        return self.take(self.factors.beta) * self.take(market)


@dataclass(frozen=True, kw_only=True)
class Outcomes:
    """What followed the stock-days whose horizon is over, in units of each one's volatility.

    Reactions to results and the lead are taken out, as the forecast adds them by themselves.
    """

    horizon: int
    lead: Floats  # (markets,)
    rows: Integers  # (n,), places in the training sample
    sample: Sample  # of those rows
    returns: Floats  # (n,), over the horizon, with the sign turned for an inverse fund
    abs_returns: Floats  # (n, horizon), of each day in the horizon; NaN if missing
    mean_squares: Floats  # (n,), of those: the realised variance, a day


def training_sample(past: Panel) -> Sample:
    """An even sample of the ordinary stocks' days. All horizons share it."""
    past = fit_memory(past)
    returns = daily_returns(past)
    factors, reactions = _decomposed(returns, past.results)
    origins = training_origins(past, horizon=1)
    eligible = factors.ordinary[origins] & past.listed[origins]

    # Each day's stocks are lined up by volatility, so that their order and names do not matter.
    by_volatility = np.argsort(np.where(eligible, factors.volatility[origins], np.inf), axis=1)
    cells = np.flatnonzero(np.take_along_axis(eligible, by_volatility, axis=1))
    cells = cells[thinned(len(cells), MOST_STOCK_DAYS)]
    rows, ranks = np.divmod(cells, len(past.tickers))
    return Sample(
        panel=past,
        returns=returns,
        factors=factors,
        reactions=reactions,
        origins=origins,
        days=origins[rows],
        stocks=by_volatility[rows, ranks],
    )


def forecast_sample(panel: Panel, origins: Integers, fits: Mapping[int, State]) -> Sample:
    """Every stock that is listed at each origin, for `fits` by horizon that share their past."""
    panel, origins = forecast_memory(panel, origins, fits)
    returns = daily_returns(panel)
    factors, reactions = _decomposed(returns, panel.results)
    rows, stocks = np.nonzero(panel.listed[origins])
    return Sample(
        panel=panel,
        returns=returns,
        factors=factors,
        reactions=reactions,
        origins=origins,
        days=origins[rows],
        stocks=stocks,
    )


def outcomes_of(training: Sample, horizon: int) -> Outcomes:
    """For the stock-days whose horizon has ended, with a close and at least one daily return."""
    past, factors = training.panel, training.factors
    rows = np.flatnonzero(training.days + horizon < len(past.dates))
    starts, stocks = training.days[rows], training.stocks[rows]

    returns = np.log(past.prices[starts + horizon, stocks] / past.prices[starts, stocks])
    if training.reactions is not None:
        reacted = training.reactions.residuals.cumsum(axis=0)
        returns -= reacted[starts + horizon, stocks] - reacted[starts, stocks]
    by_day = np.where(factors.present, factors.returns, np.nan)
    daily = sliding_window_view(by_day, horizon, axis=0)[starts + 1, stocks]  # (n, horizon)

    known = ~np.isnan(returns) & ~np.isnan(daily).all(axis=1)
    rows, returns, daily = rows[known], returns[known], daily[known]
    sample = training.subset(rows)
    lead = fit_lead(past)
    led = sample.led_returns(lead)
    daily[:, 0] -= led
    volatility = sample.take(factors.volatility)
    abs_returns = np.abs(daily) / volatility[:, None]
    return Outcomes(
        horizon=horizon,
        lead=lead,
        rows=rows,
        sample=sample,
        returns=sample.take(factors.sign) * (returns - led) / volatility,
        abs_returns=abs_returns,
        mean_squares=np.maximum(sample_means(abs_returns**2), 1e-4),  # prices may be stuck
    )


def thinned(count: int, most: int) -> Integers:
    """Up to `most` of `count` positions: one from each of `most` equal stretches.

    The place within a stretch moves on by the golden ratio, so as to be in step with no period.
    """
    if count <= most:
        return np.arange(count)
    stretches = np.arange(most)
    offsets = stretches * (math.sqrt(5) - 1) / 2 % 1
    return ((stretches + offsets) * (count / most)).astype(np.intp)


def _decomposed(returns: Floats, results: ResultsDays | None) -> tuple[OneFactor, Reactions | None]:
    """Reactions to results are set apart, as they say little of other days."""
    if results is None:
        return decompose(returns), None
    factors = decompose(np.where(reaction_days(results, returns.shape), np.nan, returns))
    return factors, measure_reactions(returns, factors, results)
