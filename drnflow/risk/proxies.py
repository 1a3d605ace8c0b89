"""A proxy forecast for each holding that the model gave none, so that none counts as riskless.

That is a stock that is halted, rarely traded or on its market's holiday, one outside the index,
and an exchange rate.
"""

from collections.abc import Callable

import numpy as np
import pandas as pd

from drnflow.data.markets import LONGEST_GAP
from drnflow.distributions import Floats, Integers
from drnflow.distributions.grid import Flags
from drnflow.distributions.quantile_functions import LEVELS, SCORES
from drnflow.features.returns import latest_rows
from drnflow.risk.universe import Universe

# Rows of a universe -> the model's quantiles from them, (rows, tickers, 9), with NaN for none.
ForecastAt = Callable[[Integers], Floats]

DAYS_LOOKED_BACK = 2 * LONGEST_GAP + 1  # for the forecast that a holding keeps

_STOPPED_WIDENING = 1.6  # a stock that has stopped trading is then seldom narrower than it was
_HALF_LIVES = (10, 100)  # in days with a close, of the two variances that are averaged
_NEW_DAYS = 20  # a stock is new for so long after its first close
_NEW_VOLATILITY = 0.02  # the least daily volatility of a new stock
_SMALLEST_VOLATILITY = 1e-6
_HOLIDAY_VARIANCE = 1 / 3  # of a day's; London, New York and Tokyo had about that up to 2008
_SHUT_VARIANCE = 1e-8  # as a share: next to none, since quantiles must rise


def with_proxies(
    universe: Universe,
    quantiles: Floats,
    *,
    origins: Integers,
    horizon: int,
    held: Flags,
    forecast_at: ForecastAt,
) -> Floats:
    """The model's `quantiles` (origins, tickers, 9), with proxies for those that are `held`.

    A holding needs one if it has no forecast, or has gone without a new close for more than a day.
    Its proxy replaces a forecast only if it is the wider. Across several markets, every holding's
    variance is then scaled to the days within the horizon on which its own market is open.
    """
    has_forecast = ~np.isnan(quantiles[..., 0])
    # One repeated close is ordinary, so a stock with a forecast is allowed a day.
    days_silent = origins[:, None] - universe.last_trade[origins] - has_forecast
    day, column = np.nonzero(held & (~has_forecast | (days_silent > 0)))
    proxies = _proxies(
        universe,
        rows=origins[day],
        columns=column,
        days_silent=days_silent[day, column],
        horizon=horizon,
        forecast_at=forecast_at,
    )

    quantiles = quantiles.copy()
    is_wide_enough = np.ptp(quantiles[day, column], axis=1) >= np.ptp(proxies, axis=1)
    replaced = ~is_wide_enough  # as is a forecast of NaN
    quantiles[day[replaced], column[replaced]] = proxies[replaced]
    if len(universe.cleans) > 1:
        variance_share = _days_of_variance(universe, origins, horizon) / horizon
        quantiles[held] *= np.sqrt(np.maximum(variance_share, _SHUT_VARIANCE)[held])[:, None]
    return quantiles


def _proxies(
    universe: Universe,
    *,
    rows: Integers,
    columns: Integers,
    days_silent: Integers,
    horizon: int,
    forecast_at: ForecastAt,
) -> Floats:
    """(cells, 9), for the cells at these rows and columns.

    A stock keeps the forecast from its last trade. Without one, or after `LONGEST_GAP` days, so
    that no answer depends on when a record began, it gets a Student t of its own volatility.
    Its next close will bring the news of the m days that it missed too, so over k days the
    quantiles are spread about their median by sqrt(1 + m / k).
    """
    still_trades = days_silent <= LONGEST_GAP
    proxies = np.full((len(rows), len(LEVELS)), np.nan)
    keeps_forecast = still_trades & (columns < len(universe.stocks))
    if keeps_forecast.any():
        last_trade = universe.last_trade[rows[keeps_forecast], columns[keeps_forecast]]
        proxies[keeps_forecast] = _last_forecasts(last_trade, columns[keeps_forecast], forecast_at)
    lacking = np.isnan(proxies[:, 0])
    if lacking.any():
        volatilities = _volatilities(universe, rows[lacking], columns[lacking])
        # `SCORES` are those of a Student t whose variance is 2.
        proxies[lacking] = np.outer(volatilities * np.sqrt(horizon / 2), SCORES)

    # A holiday among the silent days brings less news than a day on which the market was open.
    lags = np.arange(LONGEST_GAP)[:, None]
    was_holiday = universe.shut[np.maximum(rows - lags, 0), columns] & (lags < days_silent)
    days_missed = days_silent - (1 - _HOLIDAY_VARIANCE) * was_holiday.sum(axis=0)
    days_missed = np.where(still_trades, days_missed, LONGEST_GAP)
    widening = np.sqrt(1 + days_missed / horizon) * np.where(still_trades, 1, _STOPPED_WIDENING)
    medians = proxies[:, LEVELS == 0.5]
    return medians + widening[:, None] * (proxies - medians)


def _days_of_variance(universe: Universe, origins: Integers, horizon: int) -> Floats:
    """(origins, tickers), within the horizon. A holiday counts once its market has reopened."""
    calendar = universe.calendar(horizon)
    days = np.full((len(origins), len(universe.tickers)), float(horizon))
    for clean, columns in universe.places:
        is_open = calendar.isin(clean.market.extended(clean.dates, horizon))
        elapsed = np.where(is_open, 1, _HOLIDAY_VARIANCE).cumsum()
        last_open = np.maximum(latest_rows(is_open)[origins + horizon], origins)
        days[:, columns] = (elapsed[last_open] - elapsed[origins])[:, None]
    return days


def _last_forecasts(last_trade: Integers, columns: Integers, forecast_at: ForecastAt) -> Floats:
    """(cells, 9). A day with too few stocks has no forecasts, so the days before it count too."""
    newest_first = np.maximum(last_trade - np.arange(LONGEST_GAP + 1)[:, None], 0)
    rows = np.unique(newest_first)
    forecasts = forecast_at(rows)[rows.searchsorted(newest_first), columns]  # (lags, cells, 9)
    newest = np.isnan(forecasts[..., 0]).argmin(axis=0)
    return forecasts[newest, np.arange(len(columns))]


def _volatilities(universe: Universe, rows: Integers, columns: Integers) -> Floats:
    """(cells,): the root of the mean of two exponential averages of r^2 / d.

    r is the log return from one close to the next, and d the days between them.
    """
    distinct, position = np.unique(columns, return_inverse=True)
    past = slice(rows.max() + 1), distinct
    log_closes = pd.DataFrame(np.log(universe.closes[past])).mask(universe.suspect[past])
    row_numbers = log_closes * 0 + np.arange(len(log_closes))[:, None]  # NaN without a close
    returns = log_closes - log_closes.ffill().shift()
    days_spanned = row_numbers - row_numbers.ffill().shift()
    squares = returns**2 / days_spanned
    variances = [squares.ewm(halflife=each, ignore_na=True).mean() for each in _HALF_LIVES]
    volatilities = np.sqrt(np.mean(variances, axis=0)[rows, position])

    first_close = log_closes.notna().to_numpy().argmax(axis=0)[position]
    is_new = (rows - first_close < _NEW_DAYS) | np.isnan(volatilities)
    return np.fmax(volatilities, np.where(is_new, _NEW_VOLATILITY, _SMALLEST_VOLATILITY))
