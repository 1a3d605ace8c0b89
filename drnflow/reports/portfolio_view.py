"""One portfolio's forecasts, outcomes and tests, day by day."""

from functools import cached_property
from typing import TYPE_CHECKING

import pandas as pd

from drnflow.catalogue import EQUAL
from drnflow.evaluation.risk import TrafficLight, is_breach, traffic_light
from drnflow.reports.tables import Row, Tables, as_dicts, ordered_kinds
from drnflow.store.schemas import TAILS

if TYPE_CHECKING:  # the risk model is slow to import, and a smoothed run never needs it
    from drnflow.risk.joint import JointForecast
    from drnflow.risk.portfolio import Portfolio
    from drnflow.risk.portfolio_risk import PortfolioRisk

_COLUMNS = [
    *("portfolio", "model", "horizon", "origin_date", "target_date", "kind"),
    *(name + tail for name in ("q", "shortfall_") for tail in TAILS),
    *("realized", "unforecast", "unpriced", "provisional", "capital", "currency", "markets"),
]
_BAND = ["ticker", "q05", "q95"]


def read_portfolio_days(tables: Tables) -> pd.DataFrame:
    """The `portfolios` table by origin, with `breached_01` and `breached_05` added."""
    days = tables.rows("portfolios", _COLUMNS, keep=True).to_pandas()
    for tail in TAILS:
        realized, value_at_risk = days["realized"].to_numpy(), days[f"q{tail}"].to_numpy()
        days[f"breached_{tail}"] = is_breach(realized, value_at_risk)
    return days.set_index("origin_date", drop=False).rename_axis(None).sort_index(kind="stable")


class PortfolioView:
    """All its figures are simple returns. `model` defaults to the one that the run shows."""

    def __init__(self, tables: Tables, name: str, model: str, days: pd.DataFrame) -> None:
        self.tables = tables
        (self.target,) = tables.targets
        self.name = name
        self.model = model
        self.is_own = name != EQUAL
        self._by_model_and_horizon = dict(iter(days.groupby(["model", "horizon"])))
        self._no_days = days.iloc[:0]
        self.horizons: list[int] = sorted(set(days["horizon"][days["model"] == model].tolist()))
        # By origin and horizon.
        self._issued: dict[tuple[pd.Timestamp, int], tuple[Portfolio, JointForecast]] = {}
        self._risks: dict[tuple[pd.Timestamp, int], PortfolioRisk] = {}

    def days(self, horizon: int, model: str | None = None) -> pd.DataFrame:
        """A row for each origin, in order."""
        return self._by_model_and_horizon.get((model or self.model, horizon), self._no_days)

    def newest(self, as_of: pd.Timestamp | None = None) -> pd.Timestamp | None:
        """Its last origin up to `as_of`, at any horizon: a folder may have dropped one."""
        rows = (self.latest(horizon, as_of) for horizon in self.horizons)
        return max((row["origin_date"] for row in rows if row), default=None)

    def latest(
        self, horizon: int, as_of: pd.Timestamp | None = None, model: str | None = None
    ) -> Row | None:
        """The newest forecast up to `as_of`. Its market may have been shut that day."""
        days = self.days(horizon, model)
        count = len(days) if as_of is None else int(days.index.searchsorted(as_of, side="right"))
        return days.iloc[count - 1].to_dict() if count else None

    def before(self, row: Row) -> Row | None:
        """The forecast that came before this one, at the same horizon."""
        return self.latest(row["horizon"], row["origin_date"] - pd.Timedelta(days=1))

    def scored(self, horizon: int, as_of: pd.Timestamp | None = None) -> pd.DataFrame:
        """The `days` whose outcome was known by `as_of`."""
        days = self._scored.get(horizon, self._no_days)
        return days if as_of is None else days[days["target_date"] <= as_of]

    def count_breaches(self, horizon: int, kind: str, tail: str) -> int:
        """On all the days of one kind, overlapping or not. `tail` is "01" or "05"."""
        days = self.days(horizon)
        return int(days[f"breached_{tail}"].to_numpy()[days["kind"].to_numpy() == kind].sum())

    def tests(self, horizon: int, model: str | None = None) -> dict[str, Row]:
        """Its row of the `risk` table, for each kind of forecast that has one."""
        wanted = (horizon, model or self.model)
        return ordered_kinds(row for row in self._tests if (row["horizon"], row["model"]) == wanted)

    def tests_of_kind(self, kind: str) -> list[Row]:
        """Its rows of the `risk` table at every horizon, which one verdict covers."""
        return [row for row in self._tests if (row["kind"], row["model"]) == (kind, self.model)]

    def traffic_light(self, as_of: pd.Timestamp | None = None) -> TrafficLight:
        """Basel's count over the last 250 one-day forecasts, of whatever kind."""
        days = self.scored(1, as_of)
        return traffic_light(days["realized"].to_numpy(), days["q01"].to_numpy())

    def stock_weights(self, row: Row) -> pd.Series:
        """By ticker, as held at the origin of one of its `days`. Exchange rates are left out."""
        columns, origins = ["tickers", "weights"], [row["origin_date"]]
        rows = self.tables.rows(
            "portfolio_forecasts", columns, origins=origins, keep=True, portfolio=self.name
        )
        (first,) = rows[:1].to_pylist()  # every model and horizon has the same
        weights = pd.Series(first["weights"], first["tickers"], dtype=float)
        stocks = self.tables.stored.listings.matcher.tickers
        return weights[weights.index.isin(stocks)]

    def band_widths(self, row: Row) -> pd.Series:
        """By ticker, of the 90% band of each stock that its markets forecast from that origin."""
        labels = {"origins": [row["origin_date"]], "model": self.model, "horizon": row["horizon"]}
        named: str = self.target if pd.isna(row["markets"]) else row["markets"]  # null in format 2
        pieces = [
            self.tables.for_target(market).rows("stocks", _BAND, keep=True, **labels).to_pandas()
            for market in named.split(",")
        ]
        stocks = pd.concat(pieces).drop_duplicates("ticker").set_index("ticker")
        return stocks["q95"] - stocks["q05"]

    def issued(self, row: Row) -> "tuple[Portfolio, JointForecast]":
        """The portfolio at the origin of one of its `days`, and the joint forecast from there."""
        origin, horizon = key = row["origin_date"], row["horizon"]
        if key not in self._issued:
            self._issued[key] = self.tables.stored.issued(self.name, origin, self.model, horizon)
        return self._issued[key]

    def risk(self, row: Row) -> "PortfolioRisk":
        """The distribution behind one of its `days`, with each holding's contribution."""
        key = row["origin_date"], row["horizon"]
        if key not in self._risks:
            portfolio, joint = self.issued(row)
            self._risks[key] = joint.portfolio(portfolio)
        return self._risks[key]

    def money(self, row: Row) -> str | None:
        """The currency of its returns and its capital, if they have just one that is known."""
        return self.issued(row)[0].money if self.is_own else self._money_of_market

    @cached_property
    def _money_of_market(self) -> str | None:
        from drnflow.risk.portfolio import Portfolio

        return Portfolio.equal([self.target], self.tables.stored.listings).money

    @cached_property
    def _scored(self) -> dict[int, pd.DataFrame]:
        return {horizon: self.days(horizon).dropna(subset="realized") for horizon in self.horizons}

    @cached_property
    def _tests(self) -> list[Row]:
        return as_dicts(self.tables.rows("risk", keep=True, portfolio=self.name).to_pandas())
