"""What is expected of the market: its premium, the lead of other markets, and its deviation."""

import numpy as np

from drnflow.distributions import Floats
from drnflow.errors import InputError
from drnflow.features.panel import Panel
from drnflow.risk.margins.daily_returns import SMALLEST_VOLATILITY
from drnflow.risk.margins.running import running_means

PREMIUM = 0.05  # what an index's stocks are expected to earn in a year
LARGEST_PREMIUM = 0.2
INDEX_RETURN = 0.0045  # the median absolute daily return of a stock index, in calm years
LEAD_RIDGE = 30.0  # in days of evidence that there is no lead
LEAD_HALF_LIFE = 1000
LARGEST_LEAD = 1.2  # in the market's daily deviations, so that a value at risk stays a loss
DOWNSIDE_HALF_LIFE = 5
LONG_RUN_HALF_LIFE = 120
DOWNSIDE_FADES = 7.0  # the horizon at which recent falls count as much as the long-run variance


def check_premium(premium: float) -> None:
    if not 0 <= premium <= LARGEST_PREMIUM:
        raise InputError(
            f"The premium cannot be {premium}. Give a year's return from 0 to {LARGEST_PREMIUM}, "
            f"such as {PREMIUM} for {PREMIUM:.0%}."
        )


def daily_premium(premium: float, market: Floats) -> float:
    """What a beta of 1 earns in a day: less in a market that is calmer than stocks, as bonds are.

    The median of the market's absolute returns hardly rises in a crash, and neither does this.
    """
    check_premium(premium)
    share = min(float(np.nanmedian(np.abs(market))) / INDEX_RETURN, 1)
    return share * premium / 252


def fit_lead(past: Panel) -> Floats:
    """(markets,): the slopes of the target's next mean return on the day's in every market.

    New York closes after London, so its return says something of London's next. This is a ridge
    regression with each day weighted by its precision, or a crash would decide it alone.
    """
    if len(past.markets) == 1:
        return np.zeros(1)
    today, tomorrow = past.market_returns[:-1], past.market_returns[1:, 0]
    variances = np.maximum(running_means(today[:, 0] ** 2, half_life=15), SMALLEST_VOLATILITY**2)
    warmed_up = np.cumsum(past.usable[:-1]) > 10
    counted = past.usable[:-1] & past.usable[1:] & warmed_up
    ages = np.arange(len(today))[::-1]
    weights = counted * 0.5 ** (ages / LEAD_HALF_LIFE) / variances

    gram = (today.T * weights) @ today + LEAD_RIDGE * np.eye(today.shape[1])
    lead = np.linalg.solve(gram, (today.T * weights) @ tomorrow)
    # No rebound is expected: the target's own slope only cancels what the others share with it.
    lead[0] = -gram[0, 1:] @ lead[1:] / gram[0, 0]
    return lead


def market_deviations(market: Floats, expected: Floats, horizon: int) -> Floats:
    """(days,): the daily standard deviation of the market's news over the coming horizon.

    It blends recent downside variance, as falls raise volatility and rises hardly do, with the
    long-run variance, which takes over further out.

    Args:
        market: (days,), the market's returns.
        expected: (days,), the return that each day's lead gives for the next.
        horizon: in days.
    """
    news = market - np.insert(expected[:-1], 0, 0)
    downside = 2 * running_means(np.minimum(news, 0) ** 2, DOWNSIDE_HALF_LIFE)
    long_run = running_means(news**2, LONG_RUN_HALF_LIFE)
    return np.sqrt((DOWNSIDE_FADES * downside + horizon * long_run) / (DOWNSIDE_FADES + horizon))


def capped_lead(market: Floats, expected: Floats) -> Floats:
    """(days,): the market's `expected` next return, within `LARGEST_LEAD` deviations."""
    limit = LARGEST_LEAD * market_deviations(market, expected, horizon=1)
    return np.clip(expected, -limit, limit)
