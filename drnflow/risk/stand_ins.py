"""A forecast for each holding that the model gave none: it never counts as riskless.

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
_STOPPED_WIDENING = 1.6  # then it is seldom narrower than the model's last forecast was
_HALF_LIVES = (10, 100)  # in moves, of the two variances that are averaged
_USUAL_DEVIATION, _NEW_DAYS = 0.02, 20  # the least deviation of a stock that is this new
_SMALLEST_DEVIATION = 1e-6
_HOLIDAY_NEWS = 1 / 3  # of a day's variance; London, New York and Tokyo had about that up to 2008
_SHUT = 1e-8  # of a variance: next to none, since quantiles must rise


def with_stand_ins(
    universe: Universe,
    origins: Integers,
    horizon: int,
    quantiles: Floats,
    held: Flags,
    forecast_at: ForecastAt,
) -> Floats:
    """The model's `quantiles` (origins, tickers, 9), with a stand-in wherever one is `held`.

    A holding keeps the forecast made at its last trade, or else gets one from its own past moves,
    widened by the days of news that its next close will bring. After `LONGEST_GAP` days it has
    stopped trading, and always gets the second kind, so that no answer depends on when a record
    began. One repeated close is ordinary, and needs no stand-in.
    """
    traded, has_own = universe.last_trade[origins], ~np.isnan(quantiles[..., 0])
    silent = origins[:, None] - traded - has_own
    quantiles = quantiles.copy()
    day, column = np.nonzero(held & (~has_own | (silent > 0)))
    traded, silent = traded[day, column], silent[day, column]
    recent, stand_ins = silent <= LONGEST_GAP, np.full((len(day), len(LEVELS)), np.nan)
    if (kept := recent & (column < len(universe.stocks))).any():
        stand_ins[kept] = _last_forecasts(traded[kept], column[kept], forecast_at)
    if (lacking := np.isnan(stand_ins[:, 0])).any():
        deviations = _own_deviations(universe, origins[day[lacking]], column[lacking])
        stand_ins[lacking] = np.outer(deviations * np.sqrt(horizon / 2), SCORES)
    lags = np.arange(LONGEST_GAP)[:, None]
    holidays = universe.shut[np.maximum(origins[day] - lags, 0), column] & (lags < silent)
    news = np.where(recent, silent - (1 - _HOLIDAY_NEWS) * holidays.sum(axis=0), LONGEST_GAP)
    growth = (np.sqrt(1 + news / horizon) * np.where(recent, 1, _STOPPED_WIDENING))[:, None]
    medians = stand_ins[:, LEVELS == 0.5]
    stand_ins = medians + growth * (stand_ins - medians)
    own = quantiles[day, column]
    wider = ~(np.ptp(own, axis=1) >= np.ptp(stand_ins, axis=1))
    quantiles[day[wider], column[wider]] = stand_ins[wider]
    if len(universe.cleans) > 1:
        shares = np.maximum(_coming_news(universe, origins, horizon) / horizon, _SHUT)
        quantiles[held] *= np.sqrt(shares[held])[:, None]
    return quantiles


def _coming_news(universe: Universe, origins: Integers, horizon: int) -> Floats:
    """(origins, tickers), in days. A holiday's counts once its market has opened again."""
    calendar = universe.calendar(horizon)
    news = np.full((len(origins), len(universe.tickers)), float(horizon))
    for clean, columns in universe.places:
        is_open = calendar.isin(clean.market.extended(clean.dates, horizon))
        clock = np.where(is_open, 1, _HOLIDAY_NEWS).cumsum()
        last = np.maximum(latest_rows(is_open)[origins + horizon], origins)
        news[:, columns] = (clock[last] - clock[origins])[:, None]
    return news


def _last_forecasts(traded: Integers, columns: Integers, forecast_at: ForecastAt) -> Floats:
    """A day with too few stocks has no forecasts, so those of the days before it count too."""
    earlier = np.maximum(traded - np.arange(LONGEST_GAP + 1)[:, None], 0)
    rows = np.unique(earlier)
    made = forecast_at(rows)[rows.searchsorted(earlier), columns]
    return made[np.isnan(made[..., 0]).argmin(axis=0), np.arange(len(columns))]


def _own_deviations(universe: Universe, rows: Integers, columns: Integers) -> Floats:
    """The daily deviation at each cell. A move across a gap counts for the days that it spans."""
    distinct, place = np.unique(columns, return_inverse=True)
    past = slice(rows.max() + 1), distinct
    closes = pd.DataFrame(np.log(universe.closes[past])).mask(universe.suspect[past])
    days = closes * 0 + np.arange(len(closes))[:, None]
    squares = (closes - closes.ffill().shift()) ** 2 / (days - days.ffill().shift())
    means = [squares.ewm(halflife=each, ignore_na=True).mean() for each in _HALF_LIVES]
    deviations = np.sqrt(np.mean(means, axis=0)[rows, place])
    is_new = (rows - closes.notna().to_numpy().argmax(axis=0)[place] < _NEW_DAYS) | np.isnan(
        deviations
    )
    return np.fmax(deviations, np.where(is_new, _USUAL_DEVIATION, _SMALLEST_DEVIATION))
