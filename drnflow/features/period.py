"""Which days a run can use, given how far each market's prices reach."""

from collections.abc import Iterable, Sequence

import pandas as pd

from drnflow.data.market_prices import MarketPrices
from drnflow.data.markets import LONGEST_GAP, SETTLING_TIME, Market
from drnflow.errors import InputError
from drnflow.settings import Settings

DAY = pd.Timedelta(days=1)


def warm_up_start(settings: Settings) -> pd.Timestamp:
    """Prices before this day would weigh about a billionth in an average at the start."""
    return pd.Timestamp(settings.start) - max(15 * settings.smoothing, 90) * DAY


def last_finished_date(markets: Iterable[Market], now: pd.Timestamp) -> pd.Timestamp:
    """The newest date up to which every market has closed for good at `now`."""
    today = now.tz_convert(None).normalize()
    finished = today
    for market in markets:
        closes = market.closing_times(today - 3 * DAY, today)
        for day in closes.index[closes + SETTLING_TIME > now]:
            finished = min(finished, day - DAY)
    return finished


def last_covered_date(
    markets: Sequence[MarketPrices], settings: Settings, limit: pd.Timestamp
) -> pd.Timestamp:
    """The newest date, up to `limit`, for which no market still owes its prices."""
    start, first = pd.Timestamp(settings.start), warm_up_start(settings)
    spans = {received.market.name: _priced_span(received, start, limit) for received in markets}
    newest = max(last for _, last in spans.values())
    covered = newest
    for received in markets:
        name, (earliest, last) = received.market.name, spans[received.market.name]
        days = received.market.trading_days(first, newest)
        if days.empty or days[-1] < newest - 30 * DAY:
            raise received.market.beyond_calendar(newest)
        if ((days >= start) & (days < earliest)).sum() > LONGEST_GAP or days[0] > start + 30 * DAY:
            earliest = max(days[0], *(begins for begins, _ in spans.values()))
            raise InputError(
                f"Too little history: {name} has no prices or calendar near the start, "
                f"{settings.start}. Give --start {earliest:%Y-%m-%d} or later, or longer prices."
            )
        owed = days[days > last]
        if len(owed) > LONGEST_GAP:
            raise InputError(
                f"The prices of {name} stop on {last:%Y-%m-%d}, while others run to "
                f"{newest:%Y-%m-%d}. Bring them up to date, leave that market out, or give "
                f"--end {last:%Y-%m-%d}."
            )
        if len(owed):
            covered = min(covered, owed[0] - DAY)
    return covered


def _priced_span(
    received: MarketPrices, start: pd.Timestamp, limit: pd.Timestamp
) -> tuple[pd.Timestamp, pd.Timestamp]:
    priced = received.priced_dates()
    usable = priced[(priced >= start) & (priced <= limit)]
    if not len(usable):
        held = f"{priced[0]:%Y-%m-%d} to {priced[-1]:%Y-%m-%d}" if len(priced) else "no day"
        raise InputError(
            f"{received.market.name} has no usable prices from {start:%Y-%m-%d} to "
            f"{limit:%Y-%m-%d}: {received.source} has positive closes for {held}. "
            "Check the file, --start and --end."
        )
    return priced[0], usable[-1]
