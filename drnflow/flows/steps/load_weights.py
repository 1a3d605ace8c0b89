"""One of the user's portfolios, from its source or from the run folder."""

from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from drnflow.catalogue import EQUAL
from drnflow.data.market_prices import MarketPrices
from drnflow.errors import InputError, option
from drnflow.progress import notify
from drnflow.risk.named_portfolio import NamedPortfolio, place_portfolio
from drnflow.risk.portfolio import READING, Portfolio
from drnflow.setting_types import checked_name
from drnflow.settings import Settings
from drnflow.store.folder import RunFolder
from drnflow.store.inputs import stored_input


def load_portfolio(
    name: str,
    source: Path | pd.DataFrame | None,
    settings: Settings,
    markets: Sequence[MarketPrices],
    rates: pd.DataFrame | None,
) -> NamedPortfolio:
    """From `source`, or for None as the folder stored it."""
    if checked_name(name) == EQUAL:
        raise InputError(f"The portfolio '{EQUAL}' is built in. Give yours another name.")
    if source is not None:
        portfolio = Portfolio.of(source, **settings.model_dump(include=set(READING)))
    elif (rows := stored_input(RunFolder(settings.out), "weights", name)) is not None:
        portfolio = Portfolio(rows)
    else:
        raise InputError(
            f"The folder has lost the holdings of {name}. Give {option('portfolio', 'PATH', name)} "
            f"again, or take it out with {option('drop', name)}."
        )
    for note in portfolio.notes:
        notify(f"portfolio {name}: {note}")

    last_close = max(each.priced_dates[-1] for each in markets)
    if portfolio.begins > last_close:
        raise InputError(
            f"The portfolio {name} is dated {portfolio.begins:%Y-%m-%d}, after the last close "
            f"({last_close:%Y-%m-%d}), so it has no forecast. Correct the date, or take it out to "
            "hold the portfolio throughout."
        )
    days = pd.Timestamp(settings.start), min(last_close, pd.Timestamp(settings.end or last_close))
    placed = place_portfolio(
        name, portfolio, markets, settings.targets, settings.currency, rates, days
    )
    if placed.begins > max(portfolio.begins, days[0]):
        notify(f"portfolio {name}: it begins with the exchange rates, on {placed.begins:%Y-%m-%d}")
    return placed
