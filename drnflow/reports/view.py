"""One target's forecasts, outcomes and scores, day by day."""

import json
from collections.abc import Callable, Sequence
from functools import cached_property, wraps
from typing import Any, TypeVar, cast

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from drnflow.catalogue import EQUAL, HISTORICAL, catalogue
from drnflow.distributions import Floats, Grid
from drnflow.distributions.forecast import Forecast
from drnflow.distributions.quantile_functions import QUANTILES
from drnflow.distributions.samples import dispersions, sample_quantiles
from drnflow.errors import InputError
from drnflow.evaluation.summary import pool_moments
from drnflow.questions.choices import Day, as_day, between, choose, choose_day
from drnflow.reports.portfolio_view import PortfolioView, read_portfolio_days
from drnflow.reports.tables import Row, Tables, as_dicts, leading_kind, ordered_kinds
from drnflow.store.record import quarters_of
from drnflow.store.schemas import DISPERSION_BAND

MOMENTS = ["mean", "variance", "skewness", "excess_kurtosis"]
REALIZED_MOMENTS = [f"realized_{name}" for name in MOMENTS]
FEWEST_TO_RANK = 60  # days. A folder with fewer forecasts is young.

_REALIZED_QUANTILES = {"realized_q05": 0.05, "realized_q50": 0.5, "realized_q95": 0.95}
_RETURNS = [*QUANTILES, *_REALIZED_QUANTILES]
_COLUMNS = {
    "moments": [
        *_RETURNS,
        *MOMENTS,
        *REALIZED_MOMENTS,
        *("dispersion", "realized_dispersion", *DISPERSION_BAND, "breadth"),
    ],
    "scores": ["cramer", "pinball", "coverage_90", "provisional"],
}
_FEWEST_DAYS_A_MONTH = 5

_Method = TypeVar("_Method", bound=Callable[..., Any])


def _cached(method: _Method) -> _Method:
    """Like `functools.cache`, but what it keeps is freed with the view."""

    @wraps(method)
    def cached(view: "View", *arguments: Any) -> Any:
        key = (method, *arguments)
        if key not in view.cache:
            view.cache[key] = method(view, *arguments)
        return view.cache[key]

    return cast("_Method", cached)


class View:
    """What the page, the terminal and the charts know of one target.

    Tables of days are indexed by origin, and `model` defaults to the headline model. Their
    quantiles are as people read them: simple returns, unless they are smoothed. Moments and
    dispersions are always those of log returns.
    """

    def __init__(self, tables: Tables) -> None:
        self.tables = tables
        self.manifest = tables.manifest
        (self.target,) = tables.targets
        self.headline = tables.headline_model
        self.is_smoothed = self.manifest.settings["smoothing"] > 1
        self.is_one_series = self.manifest.markets[self.target].tickers == 1
        self.is_daily = bool((tables.contents["kind"] != "backtest").any())
        # The headline model's forecasts, without their figures.
        self.issued = tables.contents[tables.contents["model"] == self.headline]
        self.horizons: list[int] = sorted(self.issued["horizon"].unique().tolist())
        self.partial_origins = set(self.issued["origin_date"][self.issued["partial"]])
        self.cache: dict[Any, Any] = {}

    def choose(self, model: str | None, horizon: int | None) -> tuple[str, int]:
        """The model and the horizon that a user asked for, each checked or else the default."""
        model = self.tables.choose_model(model)
        horizon = choose("horizon", horizon, self.tables.horizons)
        if self._labels(horizon, model).empty:
            raise InputError(f"{model} has no forecasts at horizon {horizon}. Try another.")
        return model, horizon

    def readable(self, log_returns: Any) -> Any:
        return log_returns if self.is_smoothed else np.expm1(log_returns)

    # What was forecast

    @_cached
    def newest(self, as_of: pd.Timestamp | None = None) -> pd.Timestamp | None:
        """The headline model's last origin, up to `as_of`."""
        origins = self.issued["origin_date"]
        if as_of is not None:
            origins = origins[origins <= as_of]
        return origins.max() if len(origins) else None

    def forecasts(self, horizon: int, model: str | None = None) -> pd.DataFrame:
        """Rows of the `moments` table: each forecast's figures, beside the realised ones."""
        return self._series("moments", model or self.headline, horizon)

    @_cached
    def made_on(self, origin: pd.Timestamp, model: str | None = None) -> pd.DataFrame:
        """The `forecasts` from one origin, indexed by horizon."""
        days = self._days("moments")
        rows = days[(days.index == origin) & (days["model"] == (model or self.headline))]
        return rows.set_index("horizon").sort_index()

    def distribution(
        self, horizon: int, origin: Day | None = None, model: str | None = None
    ) -> Forecast:
        """The forecast of the cross-section from `origin`, by default the newest."""
        model = model or self.headline
        origins = self._labels(horizon, model)["origin_date"]
        day = origins.max() if origin is None else as_day("origin", origin)
        day = choose_day("origin", day, origins)
        # Only the newest quarter stays in memory, or a walk over origins would keep them all.
        keep = quarters_of([day]) == quarters_of([origins.max()])
        rows = self.tables.rows("forecasts", origins=[day], keep=keep, model=model, horizon=horizon)
        return self._as_forecast(rows.to_pylist()[0])

    def pmfs(self, horizon: int, model: str, start: Day | None, end: Day | None) -> pd.DataFrame:
        """A row for each target date and a column for each bin, on a grid that spans them all."""
        origins = between(self._labels(horizon, model), start, end)["origin_date"].tolist()
        rows = self.tables.rows("forecasts", origins=origins, model=model, horizon=horizon)
        forecasts = [self._as_forecast(row) for row in rows.to_pylist()]
        grids = {forecast.grid for forecast in forecasts}
        common = Grid(
            lower=min(grid.lower for grid in grids),
            upper=max(grid.upper for grid in grids),
            bins=max(grid.bins for grid in grids),
        )
        return pd.DataFrame(
            np.array([forecast.grid.rebin(forecast.pmf, common) for forecast in forecasts]),
            index=pd.DatetimeIndex([each.target_date for each in forecasts], name="target_date"),
            columns=pd.Index(common.centres.round(12), name=self.manifest.quantity_at(horizon)),
        )

    def fit_details(self, model: str, horizon: int, name: str) -> pd.DataFrame:
        """The mapping that each of a model's fits noted under `name`, by its first test day."""
        columns = ["test_start", "details"]
        fits = self.tables.rows("windows", columns, keep=True, model=model, horizon=horizon)
        fits = fits.sort_by("test_start")
        noted = [json.loads(details).get(name) for details in fits["details"].to_pylist()]
        mappings = [each if isinstance(each, dict) else {} for each in noted]
        return pd.DataFrame(mappings, index=fits["test_start"].to_numpy()).dropna(how="all")

    # Stocks and portfolios, in a cumulative run

    @cached_property
    def stock_model(self) -> str | None:
        """Whose stocks and portfolios are shown: the headline model's, if the folder keeps them."""
        origin = self.newest()
        if origin is None or not self.manifest.cumulative:
            return None
        newest = self.tables.rows("portfolios", ["model"], origins=[origin], keep=True)
        kept = set(newest["model"].to_pylist()) - {HISTORICAL}
        return catalogue(cumulative=True).headline(kept) if kept else None

    def stocks(self, horizon: int, origin: pd.Timestamp) -> pa.Table:
        """Each stock's forecast from one origin, in log returns."""
        columns = ["ticker", "volatility", "beta", *QUANTILES]
        return self.tables.rows(
            "stocks", columns, origins=[origin], keep=True, model=self.stock_model, horizon=horizon
        )

    @cached_property
    def portfolios(self) -> dict[str, PortfolioView]:
        """Every portfolio with forecasts under this target, by name. The user's own come first."""
        if self.stock_model is None:
            return {}
        found = {
            str(name): PortfolioView(self.tables, str(name), self.stock_model, days)
            for name, days in read_portfolio_days(self.tables).groupby("portfolio")
        }
        names = sorted(found, key=lambda name: (name == EQUAL, name))
        return {name: found[name] for name in names if found[name].horizons}

    # What happened

    def outcomes(self, horizon: int, origins: Sequence[pd.Timestamp] | None = None) -> pd.DataFrame:
        """The log returns that forecasts this far ahead are scored on: date, ticker and return."""
        names = ["date", "ticker", "return"]
        if self.manifest.cumulative:
            columns = ["target_date", "ticker", "realized"]
            rows = self.tables.rows("stocks", columns, origins=origins, horizon=horizon)
            outcomes = rows.drop_null().rename_columns(names).to_pandas()
            return outcomes.drop_duplicates(["date", "ticker"])  # each model repeats them
        days = self.forecasts(horizon)["target_date"]
        if origins is not None:
            days = days.reindex(list(origins))
        return self.tables.rows("returns", names, keep=True, date=days.tolist()).to_pandas()

    def observed(self, horizon: int, day: pd.Timestamp | None = None) -> pd.DataFrame:
        """Log returns of the kind that is forecast, by the day they end on: (days, tickers).

        It covers every day since the start, whether forecast or not, or else only `day`.
        """
        return self._observed(horizon if self.manifest.cumulative else 1, day)

    @_cached
    def observed_spread(self, horizon: int) -> pd.DataFrame:
        """Each day's quantiles and dispersion of `observed`, named as in `forecasts`."""
        returns = self.observed(horizon)
        quantiles = sample_quantiles(returns.to_numpy(), list(_REALIZED_QUANTILES.values()))
        table = pd.DataFrame(self.readable(quantiles), returns.index, list(_REALIZED_QUANTILES))
        return table.assign(realized_dispersion=dispersions(returns.to_numpy()))

    # How the two compare

    def scores(self, horizon: int, model: str | None = None) -> pd.DataFrame:
        return self._series("scores", model or self.headline, horizon)

    def monthly_coverage(
        self, horizon: int, kind: str | None = None, model: str | None = None
    ) -> pd.Series:
        """The share of returns inside the 90% band, in each month with five scored days or more."""
        scores = self.scores(horizon, model)
        if kind is not None:
            scores = scores[scores["kind"] == kind]
        months = scores["target_date"].to_numpy("datetime64[M]").astype("datetime64[s]")
        by_month = scores["coverage_90"].groupby(months)
        return by_month.mean()[by_month.size() >= _FEWEST_DAYS_A_MONTH]

    @_cached
    def scored_moments(self, horizon: int, kind: str, model: str) -> tuple[Floats, Floats]:
        """Forecast and realised, on the days that are scored: each (days, 4) as in `MOMENTS`."""
        days = self.forecasts(horizon, model)
        is_scored = ((days["kind"] == kind) & days["realized_mean"].notna()).to_numpy()
        return days[MOMENTS].to_numpy()[is_scored], days[REALIZED_MOMENTS].to_numpy()[is_scored]

    @_cached
    def pooled_moments(
        self, horizon: int, kind: str, model: str
    ) -> tuple[dict[str, float], dict[str, float]]:
        """Forecast and realised, of all the scored days taken together."""
        forecast, realized = self.scored_moments(horizon, kind, model)
        return pool_moments(forecast), pool_moments(realized)

    def shares_below(self, horizon: int, kind: str, model: str) -> Floats:
        """The share of returns at or below each of the nine forecast quantiles.

        Each day counts once, as in the summary's coverage.
        """
        days = self.forecasts(horizon, model)
        days = days[days["kind"] == kind]
        if self.manifest.cumulative:
            outcomes = self._stock_outcomes(horizon).reindex(days.index)
        else:
            outcomes = self.observed(horizon).reindex(days["target_date"])
        returns = self.readable(outcomes.to_numpy())  # (days, stocks)
        counts = np.isfinite(returns).sum(axis=1)
        is_scored = counts > 0
        quantiles = days[list(QUANTILES)].to_numpy()  # (days, 9)
        below = [np.count_nonzero(returns <= each[:, None], axis=1) for each in quantiles.T]
        return (np.array(below)[:, is_scored] / counts[is_scored]).mean(axis=1)

    @cached_property
    def summary(self) -> list[Row]:
        return as_dicts(self.tables.rows("summary", keep=True).to_pandas())

    def summary_rows(self, horizon: int, kind: str) -> list[Row]:
        """A row for each model."""
        return [row for row in self.summary if (row["horizon"], row["kind"]) == (horizon, kind)]

    def headline_rows(self, horizon: int) -> dict[str, Row]:
        """The headline model's row of the summary, for each kind of forecast that has scores."""
        of_headline = (row for row in self.summary if row["model"] == self.headline)
        return ordered_kinds(row for row in of_headline if row["horizon"] == horizon)

    def leading_row(self, horizon: int) -> Row | None:
        """The one of `headline_rows` that the verdict rests on."""
        rows = self.headline_rows(horizon)
        return rows[leading_kind(rows)] if rows else None

    @cached_property
    def quality(self) -> pd.DataFrame:
        """The findings of every market, since all of them feed this target's forecasts."""
        return self.tables.rows("quality", keep=True).to_pandas()

    def _as_forecast(self, row: Row) -> Forecast:
        labels = {*Forecast.__annotations__} & {*row} - {"pmf"}
        return Forecast(
            **{name: row[name] for name in labels},
            quantity=self.manifest.quantity_at(row["horizon"]),
            grid=Grid(row["lower"], row["upper"], len(row["pmf"])),
            pmf=np.divide(row["pmf"], sum(row["pmf"])),
        )

    @_cached
    def _labels(self, horizon: int, model: str) -> pd.DataFrame:
        contents = self.tables.contents
        return contents[(contents["horizon"] == horizon) & (contents["model"] == model)]

    @_cached
    def _days(self, table: str) -> pd.DataFrame:
        columns = ["model", "horizon", "origin_date", "target_date", "kind", *_COLUMNS[table]]
        days = self.tables.rows(table, columns, keep=True).to_pandas(categories=["model", "kind"])
        if table == "moments":
            days[_RETURNS] = self.readable(days[_RETURNS].to_numpy())
            if self.is_one_series:  # which has no spread across stocks
                days[["dispersion", *DISPERSION_BAND]] = np.nan
        return days.set_index("origin_date")

    @_cached
    def _series(self, table: str, model: str, horizon: int) -> pd.DataFrame:
        days = self._days(table)
        return days[(days["model"] == model) & (days["horizon"] == horizon)].sort_index()

    @_cached
    def _observed(self, span: int, day: pd.Timestamp | None) -> pd.DataFrame:
        """Each stock's log return over `span` days, where it has a return on the last of them."""
        if day is None:
            daily = self._daily_returns
        else:
            rows = self._return_rows
            dates = rows["date"].unique().to_pandas().sort_values()
            in_span = pc.is_in(rows["date"], pa.array(dates[dates <= day].tail(span)))
            daily = _by_date_and_ticker(rows.filter(in_span))
        if span == 1:
            return daily
        totals = daily.fillna(0).cumsum()
        over_span = totals - totals.shift(span, fill_value=0)
        return over_span.where(daily.notna()).iloc[span - 1 :]

    @property
    def _return_rows(self) -> pa.Table:
        return self.tables.rows("returns", ["date", "ticker", "return"], keep=True)

    @cached_property
    def _daily_returns(self) -> pd.DataFrame:
        return _by_date_and_ticker(self._return_rows)

    @_cached
    def _stock_outcomes(self, horizon: int) -> pd.DataFrame:
        """A row an origin, with its stocks' log returns in any order, and then NaN.

        Each model whose stocks are kept repeats them, which changes no share of them.
        """
        rows = self.tables.rows("stocks", ["origin_date", "realized"], horizon=horizon)
        in_order = rows["origin_date"].to_numpy().argsort(kind="stable")
        counts = rows["origin_date"].to_pandas().value_counts().sort_index()
        is_filled = np.arange(max(counts, default=0)) < counts.to_numpy()[:, None]
        returns = np.full(is_filled.shape, np.nan)
        returns[is_filled] = rows["realized"].to_numpy()[in_order]
        return pd.DataFrame(returns, index=counts.index)


def _by_date_and_ticker(returns: pa.Table) -> pd.DataFrame:
    long = returns.to_pandas(categories=["ticker"])
    return long.pivot(index="date", columns="ticker", values="return")
