"""One target's forecasts and scores, day by day, from the few columns that reports need."""

from collections.abc import Sequence
from functools import cached_property, reduce
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from drnflow.catalogue import HISTORICAL, catalogue
from drnflow.distributions import Floats
from drnflow.distributions.samples import dispersions, sample_quantiles
from drnflow.reports.listing import as_dicts
from drnflow.reports.results import Results
from drnflow.reports.wording import returns_at
from drnflow.store.record import quarters_of
from drnflow.store.schemas import DISPERSION_BAND, PORTFOLIO_FORECAST

_ACTUAL = {"realized_q05": 0.05, "realized_q50": 0.5, "realized_q95": 0.95}
_DATES = ["origin_date", "target_date", "kind"]
_COLUMNS = {
    "moments": [
        *(*_DATES, "q05", "q25", "q50", "q75", "q95", "dispersion", "breadth", *DISPERSION_BAND),
        *(*_ACTUAL, "realized_dispersion"),
    ],
    "scores": [*_DATES, "cramer", "pinball", "coverage_90", "n_stocks", "n_outside", "provisional"],
    "portfolios": [*_DATES, "portfolio", *PORTFOLIO_FORECAST, "realized", "unforecast", "unpriced"],
}
_GROUP = ["target", "model", "horizon"]
_MOST_HORIZONS = 4
_FEWEST_DAYS_A_MONTH = 5


class Records(Results):
    """Reads each table once, however many targets, horizons and charts then draw on it."""

    def record(self, target: str | None = None) -> "Record":
        """What the report, the terminal and the charts know of one target."""
        name = self.for_target(target).target
        return self._records[name]

    @cached_property
    def _records(self) -> dict[str, "Record"]:
        reader = _Reader(self)
        return {name: Record(self, name, reader) for name in self.targets}


class _Reader:
    def __init__(self, results: Results) -> None:
        self._results, self._folder = results, results._folder
        self._tables: dict[Any, pa.Table] = {}
        self._grouped: dict[str, tuple[pd.DataFrame, dict[Any, Any]]] = {}

    @cached_property
    def summary(self) -> pd.DataFrame:
        return self._results.summary()

    def table(self, name: str, columns: Sequence[str], part: str | None = None) -> pa.Table:
        key = name, tuple(columns), part
        if key not in self._tables:
            self._tables[key] = self._folder.read(name, columns, [part] if part else None)
        return self._tables[key]

    def days(self, name: str, *group: Any) -> pd.DataFrame:
        if name not in self._grouped:
            rows = self._folder.read(name, [*_GROUP, *_COLUMNS[name]])
            frame = rows.to_pandas(categories=["target", "model", "kind"])
            frame = frame.set_index("origin_date").sort_index(kind="stable")
            self._grouped[name] = frame.drop(columns=_GROUP), frame.groupby(_GROUP).indices
        frame, positions = self._grouped[name]
        return frame.take(positions.get(group, []))


class Record:
    """Tables of days are indexed by origin. `model` defaults to the headline."""

    def __init__(self, results: Results, target: str, reader: _Reader) -> None:
        self.manifest, self.target = results.manifest, target
        self._results, self._reader = results, reader
        self._days: dict[tuple[str, str, int], pd.DataFrame] = {}
        self._pasts: dict[int, pd.DataFrame] = {}

    @cached_property
    def contents(self) -> pd.DataFrame:
        return self._own(self._results.contents)

    @cached_property
    def summary(self) -> pd.DataFrame:
        return self._own(self._reader.summary)

    @cached_property
    def risk_rows(self) -> list[dict[Any, Any]]:
        return as_dicts(self._own(self._results.risk()))

    @cached_property
    def windows(self) -> pd.DataFrame:
        return self._own(self._results.windows)

    @cached_property
    def thin_days(self) -> list[pd.Timestamp]:
        """The days on which too few stocks had a return."""
        found = self._results.quality
        return found["date"][
            (found["market"] == self.target) & (found["kind"] == "thin_day")
        ].tolist()

    @cached_property
    def partial(self) -> set[pd.Timestamp]:
        """The origins of the headline model's partial forecasts."""
        return set(self.issued["origin_date"][self.issued["partial"]])

    @cached_property
    def models(self) -> list[str]:
        return catalogue(self.manifest.cumulative).ordered(set(self.contents["model"].unique()))

    @cached_property
    def headline(self) -> str:
        names = self.models or self.manifest.settings["models"]
        return catalogue(self.manifest.cumulative).headline(names)

    @cached_property
    def issued(self) -> pd.DataFrame:
        """The headline model's part of `contents`."""
        return self.contents[self.contents["model"] == self.headline]

    @cached_property
    def horizons(self) -> list[int]:
        return sorted(self.issued["horizon"].unique().tolist())

    @cached_property
    def daily(self) -> bool:
        return bool((self.contents["kind"] != "backtest").any())

    @cached_property
    def stock_model(self) -> str | None:
        """Whose stocks and portfolios are shown: the headline's, if the folder keeps them."""
        if not (self.manifest.cumulative and self.models):
            return None
        part = quarters_of([self.contents["origin_date"].max()])[0]
        rows = self._reader.table("portfolios", ["target", "model"], part)
        kept = set(_where(rows, target=self.target)["model"].unique().to_pylist()) - {HISTORICAL}
        return catalogue(True).headline(kept) if kept else None

    def returns_at(self, horizon: int | None) -> str:
        return returns_at(self.manifest, horizon)

    def subject(self, horizon: int | None) -> str:
        """The market and its returns."""
        return f"{self.target}, {self.returns_at(horizon)}"

    def scored(self, horizon: int, kind: str) -> list[dict[Any, Any]]:
        """The summary's row for each model."""
        return [
            row for row in self._summary_rows if (row["horizon"], row["kind"]) == (horizon, kind)
        ]

    def headline_rows(self, kind: str) -> list[dict[Any, Any]]:
        """The summary's row for each horizon."""
        wanted = self.headline, kind
        return [row for row in self._summary_rows if (row["model"], row["kind"]) == wanted]

    def kinds(self, horizon: int | None = None) -> list[str]:
        """The kinds of forecast that have scores, the most telling first."""
        held = {row["kind"] for row in self._summary_rows if horizon in (None, row["horizon"])}
        return [kind for kind in ("live", "caught_up", "backtest") if kind in held]

    def longest_kind(self, horizon: int) -> str | None:
        """The kind in which the headline model has the most scored days."""
        own = (row for kind in self.kinds() for row in self.headline_rows(kind))
        days = {row["kind"]: row["n_days"] for row in own if row["horizon"] == horizon}
        return max(days, key=days.__getitem__, default=None)

    def forecasts(self, horizon: int, model: str | None = None) -> pd.DataFrame:
        return self._read("moments", model or self.headline, horizon)

    def scores(self, horizon: int, model: str | None = None) -> pd.DataFrame:
        return self._read("scores", model or self.headline, horizon)

    def portfolios(self, horizon: int, model: str | None = None) -> pd.DataFrame:
        return self._read("portfolios", model or self.stock_model or self.headline, horizon)

    def months(self, horizon: int, kind: str, model: str | None = None) -> pd.DataFrame:
        """The share of returns that the 90% band `held`, over the `days` of each month."""
        scores = self.scores(horizon, model)
        own = scores["kind"].to_numpy() == kind
        months, month, days = np.unique(
            scores["target_date"].to_numpy("datetime64[M]")[own],
            return_inverse=True,
            return_counts=True,
        )
        held = np.bincount(month, scores["coverage_90"].to_numpy()[own]) / days
        full = days >= _FEWEST_DAYS_A_MONTH
        return pd.DataFrame(
            {"held": held[full], "days": days[full]}, months[full].astype("datetime64[s]")
        )

    def at(self, table: str, columns: Sequence[str], origin: Any, **values: Any) -> pa.Table:
        """The rows of one origin, for which only its quarter is read."""
        part = str(pd.Period(origin, "Q"))
        rows = self._reader.table(table, [*_GROUP, "origin_date", *columns], part)
        return _where(rows, origin_date=origin, target=self.target, **values)

    def outcome(self, origin: Any, horizon: int) -> tuple[list[str], Floats]:
        """The tickers and returns that a forecast is scored on."""
        if self.manifest.cumulative:
            rows = self.at("stocks", ["ticker", "realized"], origin, horizon=horizon)
            rows = _where(rows, model=rows["model"][0].as_py()) if len(rows) else rows
            rows = rows.drop_null()
            return rows["ticker"].to_pylist(), rows["realized"].to_numpy()
        listed = self.at("forecasts", ["target_date"], origin, horizon=horizon)
        day = listed["target_date"].to_numpy()[0]
        first, stop = (self._return_dates.searchsorted(day, side) for side in ("left", "right"))
        rows = self._returns[first:stop]
        return rows["ticker"].to_pylist(), rows["return"].to_numpy()

    def past(self, horizon: int) -> pd.DataFrame:
        """How returns were spread on every day since the start, whether forecast or not.

        It reads every return, so it serves only where a folder has too few forecasts to go by.
        """
        span = horizon if self.manifest.cumulative else 1
        if span not in self._pasts:
            dates, returns = self._returns_by_day
            if span > 1:
                sums = np.cumsum(np.nan_to_num(returns), axis=0)
                sums[span:] -= sums[:-span].copy()
                dates, returns = dates[span - 1 :], (returns * 0 + sums)[span - 1 :]
            quantiles = sample_quantiles(returns, list(_ACTUAL.values()))
            table = pd.DataFrame(quantiles, dates, list(_ACTUAL))
            self._pasts[span] = table.assign(realized_dispersion=dispersions(returns))
        return self._pasts[span]

    @cached_property
    def _returns(self) -> pa.Table:
        """In order of date, as the table is written."""
        rows = self._reader.table("returns", ["target", "ticker", "return", "date"])
        return rows if len(self.manifest.targets) == 1 else _where(rows, target=self.target)

    @cached_property
    def _return_dates(self) -> NDArray[np.datetime64]:
        return self._returns["date"].to_numpy()

    @cached_property
    def _returns_by_day(self) -> tuple[NDArray[np.datetime64], Floats]:
        day, dates = pd.factorize(self._return_dates)
        tickers = self._returns["ticker"].combine_chunks().dictionary_encode()
        returns = np.full((len(dates), len(tickers.dictionary)), np.nan)
        returns[day, tickers.indices.to_numpy()] = self._returns["return"].to_numpy()
        return np.asarray(dates), returns

    @cached_property
    def _summary_rows(self) -> list[dict[Any, Any]]:
        return as_dicts(self.summary)

    def _read(self, table: str, model: str, horizon: int) -> pd.DataFrame:
        key = table, model, horizon
        if key not in self._days:
            self._days[key] = self._reader.days(table, self.target, model, horizon)
        return self._days[key]

    def _own(self, rows: pd.DataFrame) -> pd.DataFrame:
        return rows[rows["target"] == self.target]


def main_horizons(horizons: Sequence[int]) -> list[int]:
    """All of a few; of many, the nearest, a week or else the middle one, and the furthest.

    >>> main_horizons(range(1, 11))
    [1, 5, 10]
    """
    if len(horizons) <= _MOST_HORIZONS:
        return list(horizons)
    return [horizons[0], 5 if 5 in horizons[1:-1] else horizons[len(horizons) // 2], horizons[-1]]


def _where(rows: pa.Table, **values: Any) -> pa.Table:
    tests = (pc.equal(rows[name], pa.scalar(values[name], rows[name].type)) for name in values)
    return rows.filter(reduce(pc.and_, tests))
