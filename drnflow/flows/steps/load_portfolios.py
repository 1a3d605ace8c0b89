"""A job's portfolios: those given now, and those that the folder keeps."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field

import pandas as pd

from drnflow.catalogue import EQUAL
from drnflow.data.market_prices import MarketPrices
from drnflow.data.readers import Holdings
from drnflow.errors import DrnflowError, InputError, option
from drnflow.fingerprints import digest
from drnflow.flows.steps.resolve_settings import Request
from drnflow.progress import notify
from drnflow.risk.listings import Listings
from drnflow.risk.portfolio import Portfolio, Source, holdings_of
from drnflow.risk.reconcile import YEAR
from drnflow.setting_types import checked_name
from drnflow.settings import Settings
from drnflow.store.folder import RunFolder
from drnflow.store.manifest import Manifest
from drnflow.store.portfolios import StoredPortfolio, choices_of_format_3, stored_portfolio


@dataclass
class Portfolios:
    """What became of each portfolio.

    Attributes:
        sound: Those that the job forecasts.
        sources: By name, a hash of the holdings that each of those was matched from.
        targets: The first market of each one that the folder keeps, if it is known.
        unchanged: Those whose stored backtest still holds.
        faults: Why each of the others gets no forecast.
    """

    sound: list[Portfolio] = field(default_factory=list)
    sources: dict[str, str | None] = field(default_factory=dict)
    targets: dict[str, str | None] = field(default_factory=dict)
    unchanged: list[str] = field(default_factory=list)
    faults: dict[str, DrnflowError] = field(default_factory=dict)


def with_earlier_choices(
    settings: Settings, previous: Manifest | None, markets: Sequence[MarketPrices]
) -> Settings:
    """With what an earlier release assumed of the folder's portfolios, unless it is overruled."""
    if previous is None:
        return settings
    assumed = choices_of_format_3(RunFolder(settings.out), previous, markets)
    return settings.replace(
        quoted_in=assumed.get("quoted_in", {}) | settings.quoted_in,
        currency=settings.currency or assumed.get("currency"),
    )


def load_portfolios(
    request: Request,
    settings: Settings,
    previous: Manifest | None,
    listings: Listings,
    defer_faults: bool,
) -> Portfolios:
    """With `defer_faults`, a portfolio at fault keeps its past and gets no forecast."""
    listings.require_names(request.settings.quoted_in)
    folder = RunFolder(settings.out)
    stored_names = [
        name for name in (previous.portfolios if previous else ()) if name not in settings.drop
    ]
    same_money = previous is not None and (
        previous.settings.get("currency") == settings.currency
        and previous.settings.get("quoted_in", settings.quoted_in) == settings.quoted_in
    )
    sources = dict.fromkeys(stored_names) | settings.portfolio | dict(request.portfolios)
    loaded = Portfolios()
    for name, source in sources.items():
        stored = stored_portfolio(folder, name) if name in stored_names else None
        before = None
        with suppress(InputError):  # it then counts as changed
            before = stored and stored.portfolio.placed(
                listings, settings.targets, settings.currency
            )
        try:
            matched = _matched(name, source, stored=stored, settings=settings, listings=listings)
            portfolio = _placed(matched.portfolio, settings, listings)
        except InputError as error:
            if not defer_faults:
                raise
            way_out = (
                f" Or take it out with {option('drop', name)}." if name in stored_names else ""
            )
            loaded.faults[name] = DrnflowError(
                f"The portfolio {name} was not forecast, though all else was. {error}{way_out}"
            )
            if name in stored_names:
                loaded.targets[name] = before.target if before else None
                loaded.unchanged.append(name)
            continue
        loaded.sound.append(portfolio)
        loaded.sources[name] = matched.source
        loaded.targets[name] = portfolio.target
        if same_money and before and before.revision(listings) == portfolio.revision(listings):
            loaded.unchanged.append(name)
    return loaded


def _matched(
    name: str,
    source: "Source | None",
    *,
    stored: StoredPortfolio | None,
    settings: Settings,
    listings: Listings,
) -> StoredPortfolio:
    """Holdings are reconciled once, when they are new, since their prices then grow old."""
    if checked_name(name) == EQUAL:
        raise InputError(f"The portfolio '{EQUAL}' is built in. Give yours another name.")
    if source is None:
        if stored is None:
            raise InputError(
                f"The folder has lost the holdings of {name}. Give "
                f"{option('portfolio', 'PATH', name)} again, or take it out with "
                f"{option('drop', name)}."
            )
        return stored
    holdings = holdings_of(source, settings)
    fingerprint = _fingerprint(holdings, settings, listings)
    if stored and stored.source == fingerprint:
        return stored
    portfolio = Portfolio.matched(
        holdings,
        listings,
        name=name,
        targets=settings.targets,
        currency=settings.currency,
        leave_out=settings.leave_out,
        # Format 3 kept no hash, so the file may have stood unchanged for years.
        oldest=10 * YEAR if stored and stored.source is None else None,
    )
    return StoredPortfolio(portfolio, fingerprint)


def _fingerprint(holdings: Holdings, settings: Settings, listings: Listings) -> str:
    """A hash of the holdings, and of the settings that decide how their codes are matched."""
    codes = holdings.lots["ticker"].unique()
    mapped = [listings.matcher.exactly(code) for code in codes if listings.matcher.is_mapped(code)]
    hashes = pd.util.hash_pandas_object(holdings.lots.join(holdings.columns.add_prefix("own ")))
    return digest(
        holdings.unit, hashes, mapped, settings.leave_out, sorted(settings.quoted_in.items())
    )


def _placed(matched: Portfolio, settings: Settings, listings: Listings) -> Portfolio:
    """Check that it can be valued over the job's days."""
    name = matched.name
    for note in matched.notes:
        notify(f"portfolio {name}: {note}")
    last_close = max(each.priced_dates[-1] for each in listings.markets)
    if matched.first_date > last_close:
        raise InputError(
            f"The portfolio {name} is dated {matched.first_date:%Y-%m-%d}, after the last close "
            f"({last_close:%Y-%m-%d}), so it has no forecast. Correct the date, or take it out to "
            "hold the portfolio throughout."
        )
    portfolio = matched.placed(listings, settings.targets, settings.currency)
    first = pd.Timestamp(settings.start)
    portfolio.require_rates(
        listings, first, min(last_close, pd.Timestamp(settings.end or last_close))
    )
    if (begins := portfolio.begins(listings)) > max(portfolio.first_date, first):
        notify(f"portfolio {name}: it begins with the exchange rates, on {begins:%Y-%m-%d}")
    return portfolio
