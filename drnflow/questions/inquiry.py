"""A portfolio beside a folder's forecasts from one origin: what every question starts from."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Self

import pandas as pd

from drnflow.catalogue import EQUAL
from drnflow.questions.stored import StoredForecasts
from drnflow.risk.joint import JointForecast
from drnflow.risk.placement import normal_currency
from drnflow.risk.portfolio import Portfolio, Source, holdings_of
from drnflow.risk.portfolio_risk import PortfolioRisk
from drnflow.settings import Settings


@dataclass(frozen=True, eq=False)
class Inquiry:
    """One portfolio, and the forecasts that answer for it.

    Attributes:
        targets: The folder's, with any that the user chose first.
        settings: How other holdings are read and measured.
    """

    stored: StoredForecasts
    settings: Settings
    targets: list[str]
    portfolio: Portfolio
    model: str
    origin: pd.Timestamp
    horizons: list[int]
    _joints: dict[object, JointForecast] = field(default_factory=dict, init=False)

    @classmethod
    def of(
        cls,
        stored: StoredForecasts,
        settings: Settings,
        targets: list[str],
        portfolio: Portfolio,
        *,
        model: str | None,
        origin: pd.Timestamp | None,
    ) -> Self:
        """By default, the headline model's newest forecast of its markets."""
        model, origin, horizons = stored.choose(portfolio.markets, model, origin)
        portfolio = _as_held_on(portfolio, origin)
        portfolio.require_rates(stored.listings, origin, origin)
        return cls(
            stored=stored,
            settings=settings,
            targets=targets,
            portfolio=portfolio,
            model=model,
            origin=origin,
            horizons=horizons,
        )

    def about(self, portfolio: Portfolio) -> Self:
        """The same for another portfolio, from its markets' last forecast up to this origin."""
        _, origin, _ = self.stored.newest(portfolio.markets, self.model, self.origin)
        return self.of(
            self.stored, self.settings, self.targets, portfolio, model=self.model, origin=origin
        )

    def read(self, role: str, source: Source, currency: str | None = None) -> Portfolio:
        """Another portfolio. `equal` is that of this one's markets."""
        portfolio = self.portfolio
        if isinstance(source, str) and source == EQUAL:
            other = Portfolio.equal(portfolio.markets, self.stored.listings, portfolio.currency)
        else:
            settings = self.settings.replace(currency=self.settings.currency or currency)
            other = read_portfolio(self.stored, settings, self.targets, role=role, source=source)
        if other.name == portfolio.name:
            other = replace(other, name=f"{other.name} ({role})")
        return _as_held_on(other, self.origin)

    def joint(
        self,
        horizon: int,
        markets: Iterable[str] = (),
        *,
        origin: pd.Timestamp | None = None,
        beside: Portfolio | None = None,
    ) -> JointForecast:
        """The forecast of the portfolio's markets and exchange rates.

        Args:
            markets: Others to include.
            origin: An earlier day than the inquiry's.
            beside: A second portfolio, whose markets and rates are included too.
        """
        portfolio, other = self.portfolio, beside or self.portfolio
        markets = tuple(dict.fromkeys([*portfolio.markets, *other.markets, *markets]))
        foreign = tuple(sorted({*portfolio.foreign, *other.foreign}))
        key = (horizon, markets, foreign, origin)
        if key not in self._joints:
            self._joints[key] = self.stored.joint(
                markets,
                self.model,
                origin or self.origin,
                horizon,
                currency=other.currency if other.foreign else portfolio.currency,
                foreign=foreign,
                main_markets=portfolio.markets,
            )
        return self._joints[key]

    @property
    def first_joint(self) -> JointForecast:
        """At the shortest horizon, for what is the same at all: weights, capital and rates."""
        return self.joint(self.horizons[0])

    @cached_property
    def risks(self) -> Mapping[int, PortfolioRisk]:
        """By horizon."""
        return {horizon: self.joint(horizon).portfolio(self.portfolio) for horizon in self.horizons}


def read_portfolio(
    stored: StoredForecasts, settings: Settings, targets: list[str], *, role: str, source: Source
) -> Portfolio:
    """From holdings, a file, NAME=FILE, `equal`, or the name of one of the folder's portfolios.

    `role`, such as "benchmark", names a portfolio that has no file or name.
    """
    listings, name = stored.listings, role
    if isinstance(source, str | Path):
        name, path = str(source), Path(source).expanduser()
        if name == EQUAL:
            return Portfolio.equal(targets[:1], listings, normal_currency(settings.currency))
        in_folder = None if path.is_file() else stored.portfolio(name)
        if in_folder is not None:
            source = in_folder
        elif "=" in name and not path.exists():  # as the jobs take it
            name, _, file = name.partition("=")
            source = Path(file).expanduser()
        else:
            name, source = path.stem, path
    if not isinstance(source, Portfolio):
        source = Portfolio.matched(
            holdings_of(source, settings),
            listings,
            name=name,
            targets=targets,
            currency=settings.currency,
            leave_out=settings.leave_out,
        )
    return source.placed(listings, targets, settings.currency)


def _as_held_on(portfolio: Portfolio, day: pd.Timestamp) -> Portfolio:
    """Holdings that are dated after the forecast, as a morning's export is, count from `day`."""
    if portfolio.first_date <= day:
        return portfolio
    latest = portfolio.rows["date"].max()
    note = (
        f"{portfolio.name} is dated {latest:%Y-%m-%d}, after the forecast. Its holdings are taken "
        f"as held on {day:%Y-%m-%d}."
    )
    rows = portfolio.as_of(latest).undated().rows
    return replace(portfolio, rows=rows, notes=(note, *portfolio.notes))
