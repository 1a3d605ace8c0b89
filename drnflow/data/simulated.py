"""Three linked markets of simulated prices, for demos and tests."""

import re
from typing import NamedTuple

import numpy as np
import pandas as pd

from drnflow.data.markets import Market
from drnflow.distributions import Floats, Integers
from drnflow.errors import InputError


class _Design(NamedTuple):
    calendar: str
    stocks: int
    same_day: float  # loading on the day's common factor
    day_before: float  # loading on the New York afternoon that came after its last close


_DESIGNS = {
    "sim_london": _Design("XLON", 80, same_day=0.8, day_before=0.6),
    "sim_new_york": _Design("XNYS", 30, same_day=0.7, day_before=0.0),
    "sim_tokyo": _Design("XTKS", 100, same_day=0.5, day_before=0.8),
}
SIMULATED_CALENDARS = {name: design.calendar for name, design in _DESIGNS.items()}

_SECTORS = ("banks", "energy", "health", "technology")
_DRIFT = 2e-4  # a day
_REACTION = 3.5  # the jump on results, in units of the stock's daily residual volatility
_SECTOR_SHARE = 0.25  # of the variance that a stock has apart from the market


def simulate_markets(
    start: str = "2006-01-01",
    end: str = "2012-12-31",
    seed: int = 0,
    stocks: int | None = None,
    *,
    results: bool = False,
    feature: pd.Series | None = None,
) -> dict[str, pd.DataFrame]:
    """Simulated closes of sim_london, sim_new_york and sim_tokyo, each on its exchange calendar.

    They share a factor, and New York's afternoon leads the others by a day. Volatility clusters,
    tails are fat, a crash comes 70% of the way through, and some stocks list late or delist.
    Within a market, the stocks of a sector also move together: see `simulated_sector`.
    `stocks` sets the size of every market. Each frame has `attrs["simulated"]`, which Parquet
    keeps, so that every result from it is named as simulated.

    With `results`, a stock jumps on the dates that `simulated_results` gives. `feature` is a dated
    series of multipliers near 1: each scales all moves after its date, up to the next one's.

    Before those two, stock i's log return on day t is

        r(i, t) = drift + beta(i) f(t) + sigma(i, t) (sqrt(s) z(sector, t) + sqrt(1 - s) e(i, t))

    where f is its market's factor, s is 0.25, and z and e are Student's t with a variance of 1.
    """
    try:
        random = np.random.default_rng(seed)
        days = pd.bdate_range(start, end, name="date").as_unit("ns")
    except ValueError as error:
        raise InputError(f"Give dates such as 2006-01-01, and a seed from 0 up: {error}") from None
    if days.empty:
        raise InputError(f"There is no weekday from {start} to {end}. Give a later end.")
    if stocks is not None and stocks < 0:
        raise InputError(f"A market cannot have {stocks} stocks. Give 1 or more.")
    sector_random, results_random = random.spawn(2)
    turbulence, common, afternoon = _global_factors(random, len(days))

    multiplier = np.ones((len(days), 1))
    if feature is not None:
        multiplier[:, 0] = feature.reindex(days - pd.Timedelta(days=1), method="ffill").fillna(1)

    markets = {}
    for name, design in _DESIGNS.items():
        count = stocks or design.stocks
        # New York has its afternoon on the day, and the others feel it on the next.
        afternoon_before = np.append(0, afternoon[:-1])
        from_new_york = design.day_before * afternoon_before if design.day_before else afternoon
        local = 0.004 * turbulence[:, 0] * _fat_tailed(random, (len(days),))
        factor = design.same_day * common + from_new_york + local
        volatility = random.uniform(0.008, 0.018, count) * np.sqrt(turbulence)
        volatility *= _clustered_volatility(random, len(days), count)
        betas = random.uniform(0.6, 1.4, count)
        returns = _DRIFT + np.outer(factor, betas)
        sectors = _fat_tailed(sector_random, (len(days), len(_SECTORS)))
        returns += volatility * (
            np.sqrt(_SECTOR_SHARE) * sectors[:, np.arange(count) % len(_SECTORS)]
            + np.sqrt(1 - _SECTOR_SHARE) * _fat_tailed(random, returns.shape)
        )
        tickers = pd.Index([f"SIM{design.calendar[1]}{number:03d}" for number in range(count)])
        if results:
            cells = _reaction_cells(days, tickers)
            jumps = _REACTION * _fat_tailed(results_random, cells[0].shape)
            returns[cells] += volatility[cells] * jumps
        closes = random.uniform(20, 500, count) * np.exp((multiplier * returns).cumsum(axis=0))
        for column in range(count // 15):  # the first columns list late, and the last delist
            closes[: random.integers(len(days)), column] = np.nan
            closes[random.integers(len(days)) :, -1 - column] = np.nan

        open_days = Market(name, design.calendar).trading_days(days[0], days[-1])
        markets[name] = pd.DataFrame(closes, days, tickers).loc[days.isin(open_days)]
        markets[name].attrs["simulated"] = True
    return markets


def _global_factors(random: np.random.Generator, days: int) -> tuple[Floats, Floats, Floats]:
    """A volatility multiplier (days, 1), and the common factor and New York's afternoon (days,)."""
    crash = int(0.7 * days)
    turbulence = _clustered_volatility(random, days, 1)
    turbulence[crash:, 0] *= 1 + 2 * np.exp(-np.arange(days - crash) / 30)
    common, afternoon = (0.007 * turbulence * _fat_tailed(random, (days, 2))).T
    common[crash : crash + 3] -= np.array([0.12, 0.03, 0.06])[: days - crash]
    return turbulence, common, afternoon


def simulated_sector(ticker: str) -> str:
    """The sector of a ticker from `simulate_markets`: banks, energy, health or technology.

    >>> [simulated_sector(ticker) for ticker in ("SIML000", "SIML001", "SIML004")]
    ['banks', 'energy', 'banks']
    """
    return _SECTORS[_number(ticker) % len(_SECTORS)]


def simulated_results(closes: pd.DataFrame) -> pd.DataFrame:
    """The ticker, date and timing of a simulated market's results, to the end of the next quarter.

    >>> closes = simulate_markets("2011-01-01", "2011-03-31", stocks=2, results=True)["sim_london"]
    >>> simulated_results(closes)["timing"].tolist()
    ['before_open', 'after_close', 'before_open', 'after_close']
    """
    first, last = (date.to_period("Q") for date in closes.index[[0, -1]])
    rows = []
    for quarter in pd.period_range(first, last + 1):
        for ticker in closes.columns:
            number = _number(ticker)
            # Arbitrary, but fixed by ticker and quarter, so that no seed is needed.
            wait = 10 + (7 * number + quarter.ordinal * (3 + number % 5)) % 30
            date = np.busday_offset(quarter.start_time.date(), wait, roll="forward")
            rows.append((ticker, date, "after_close" if number % 2 else "before_open"))
    return pd.DataFrame(rows, columns=["ticker", "date", "timing"]).astype({"date": "M8[ns]"})


def _reaction_cells(days: pd.DatetimeIndex, tickers: pd.Index) -> tuple[Integers, Integers]:
    """The rows and columns of the returns that react to `simulated_results`."""
    dates = simulated_results(pd.DataFrame(index=days, columns=tickers))
    due = dates["date"].mask(dates["timing"] == "after_close", dates["date"] + pd.Timedelta(days=1))
    inside = due.between(days[0], days[-1])
    stocks = tickers.get_indexer(pd.Index(dates["ticker"][inside]))
    return np.searchsorted(days, due[inside]), stocks


def _number(ticker: str) -> int:
    found = re.fullmatch(r"SIM[A-Z](\d{3,})", ticker)
    if not found:
        raise InputError(f"{ticker!r} is not a simulated ticker. Give one such as 'SIML000'.")
    return int(found[1])


def _fat_tailed(random: np.random.Generator, shape: tuple[int, ...]) -> Floats:
    """Student's t with 5 degrees of freedom, scaled to a variance of 1."""
    return random.standard_t(5, shape) * np.sqrt(3 / 5)


def _clustered_volatility(random: np.random.Generator, days: int, series: int) -> Floats:
    """Multipliers near 1 whose logs follow x(t) = 0.98 x(t - 1) + 0.06 e(t)."""
    logs = 0.06 * random.standard_normal((days, series))
    for day in range(1, days):
        logs[day] += 0.98 * logs[day - 1]
    return np.exp(logs)
