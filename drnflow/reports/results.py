"""Single forecasts, series of pmfs and scenarios, from the few rows that each needs."""

import difflib
from dataclasses import replace
from typing import TypeVar

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from drnflow.distributions import Floats, Grid
from drnflow.distributions.forecast import Forecast, stock_pmf
from drnflow.distributions.quantile_functions import LEVELS
from drnflow.errors import InputError
from drnflow.limits import MAX_SCENARIO_CELLS
from drnflow.reports.tables import Day, Tables, as_day, choose
from drnflow.store.by_ticker import flat_values

_Choice = TypeVar("_Choice")


class Results(Tables):
    """Throughout, `model` defaults to the headline, and `target` and `horizon` to the first."""

    def forecast(
        self,
        origin: Day | None = None,
        *,
        model: str | None = None,
        horizon: int | None = None,
        target: str | None = None,
        ticker: str | None = None,
    ) -> Forecast:
        """The forecast made on the day `origin`, by default the newest.

        It is of a stock drawn from the target at random, or in a cumulative run of `ticker`.

        >>> run.forecast("2011-09-01", horizon=5, ticker="SIML003").target_date
        Timestamp('2011-09-08 00:00:00')
        """
        own = self.for_target(target)
        model, horizon = own.pick_model(model), own.pick_horizon(horizon)
        day = own.pick_origin(origin, model, horizon)
        pooled = own._forecasts(model, horizon, [day])[0]
        if ticker is None:
            return pooled
        tickers, quantiles = own._stock_quantiles(model, horizon, day)
        ticker = ticker if ticker in tickers else str(ticker).upper()  # as files' tickers are read
        if ticker not in tickers:
            alike = difflib.get_close_matches(ticker, tickers) or tickers[:3]
            raise InputError(
                f"{model} has no forecast of {ticker!r} in {own.target} from {day:%Y-%m-%d}: only "
                f"members with a close that day have one, such as {', '.join(alike)}."
            )
        grid, pmf = stock_pmf(quantiles[tickers.index(ticker)])
        return replace(pooled, ticker=ticker, grid=grid, pmf=pmf, dispersion=np.nan, breadth=np.nan)

    def scenarios(
        self,
        origin: Day | None = None,
        horizon: int | None = None,
        n: int = 10_000,
        seed: int = 0,
        target: str | None = None,
        *,
        model: str | None = None,
    ) -> pd.DataFrame:
        """`n` joint draws of the stocks' log returns over the horizon: a column a ticker.

        Each column follows that stock's forecast from `origin`, and stocks move together as they
        had up to that day. The same `seed` gives the same draws.

        >>> run.scenarios("2011-09-01", horizon=5, n=1000).shape
        (1000, 12)
        """
        # Imported here, since nothing else that reads a run needs the models.
        from drnflow.risk.dependence.correlations import MEMORY
        from drnflow.risk.dependence.scenarios import draw_scenarios

        own = self.for_target(target)
        model, horizon = own.pick_model(model), own.pick_horizon(horizon)
        day = own.pick_origin(origin, model, horizon)
        tickers, quantiles = own._stock_quantiles(model, horizon, day)
        most = MAX_SCENARIO_CELLS // len(tickers)
        if not (isinstance(n, int | np.integer) and 1 <= n <= most):
            raise InputError(f"n cannot be {n!r}: give a whole number from 1 to {most:,}.")
        returns = own._known_returns(day, MEMORY, tickers)
        everyone = np.full((returns.shape[1], len(LEVELS)), np.nan)
        everyone[: len(tickers)] = quantiles
        draws = draw_scenarios(returns, everyone, horizon, n, seed)[:, : len(tickers)]
        columns = pd.Index(tickers, name=self.manifest.quantity_at(horizon))
        return pd.DataFrame(draws, columns=columns, copy=False)

    def pmfs(
        self,
        *,
        model: str | None = None,
        horizon: int | None = None,
        start: Day | None = None,
        end: Day | None = None,
        target: str | None = None,
    ) -> pd.DataFrame:
        """Forecast pmfs, with a row for each target date and a column for each bin's centre.

        Should the model have changed its grid, all go onto one that spans them. `start` and
        `end` are target dates, and both count.

        >>> len(run.pmfs(start="2011-09-05", end="2011-09-09"))
        5
        """
        own = self.for_target(target)
        model, horizon = own.pick_model(model), own.pick_horizon(horizon)
        origins = own.listed(model, horizon, start, end)["origin_date"]
        forecasts = own._forecasts(model, horizon, origins.tolist())
        grids = {forecast.grid for forecast in forecasts}
        grid = Grid(
            min(each.lower for each in grids),
            max(each.upper for each in grids),
            max(each.bins for each in grids),
        )
        return pd.DataFrame(
            np.array([forecast.grid.rebin(forecast.pmf, grid) for forecast in forecasts]),
            pd.DatetimeIndex([forecast.target_date for forecast in forecasts], name="target_date"),
            pd.Index(grid.centres.round(12), name=self.manifest.quantity_at(horizon)),
        )

    def outcomes(self, horizon: int | None = None, target: str | None = None) -> pd.DataFrame:
        """The returns that forecasts this far ahead are scored on: date, ticker and return."""
        own = self.for_target(target)
        if not self.manifest.cumulative:
            return own.returns[["date", "ticker", "return"]]
        horizon = own.pick_horizon(horizon)
        rows = own.select("stocks", ["target_date", "ticker", "realized"], horizon=horizon)
        rows = rows.dropna(subset="realized").drop_duplicates(["target_date", "ticker"])
        rows = rows.rename(columns={"target_date": "date", "realized": "return"})
        return rows[["date", "ticker", "return"]].reset_index(drop=True)

    def listed(
        self, model: str, horizon: int, start: Day | None = None, end: Day | None = None
    ) -> pd.DataFrame:
        """The first target's `contents` for one model and horizon. There must be some."""
        rows = self.for_target().contents
        rows = rows[(rows["horizon"] == horizon) & (rows["model"] == model)]
        if rows.empty:
            raise InputError(f"{model} has no forecasts at horizon {horizon}. Try another.")
        dates = rows["target_date"]
        first = dates.min() if start is None else as_day("start", start)
        last = dates.max() if end is None else as_day("end", end)
        if not (inside := dates.between(first, last)).any():
            raise InputError(
                f"{model} has no forecast for {first:%Y-%m-%d} to {last:%Y-%m-%d}. At horizon "
                f"{horizon} its target dates run from {dates.min():%Y-%m-%d} to "
                f"{dates.max():%Y-%m-%d}."
            )
        return rows[inside]

    def pick_model(self, model: str | None) -> str:
        return self._pick("model", self.headline_model if model is None else model, self.models)

    def pick_horizon(self, horizon: int | None) -> int:
        return self._pick("horizon", horizon, self.horizons)

    def pick_origin(self, origin: Day | None, model: str, horizon: int) -> pd.Timestamp:
        origins = self.listed(model, horizon)["origin_date"]
        day = origins.max() if origin is None else as_day("origin", origin)
        if not (origins == day).any():
            nearest = [*origins[origins < day].tail(1), *origins[origins > day].head(1)]
            raise InputError(
                f"{model} made no forecast at horizon {horizon} on {day:%Y-%m-%d}. "
                f"Try {' or '.join(f'{date:%Y-%m-%d}' for date in nearest)}."
            )
        return day

    def _pick(self, name: str, value: _Choice | None, choices: list[_Choice]) -> _Choice:
        if not choices:
            raise InputError(
                f"{self.path} holds no forecasts yet. Run `drnflow backtest` or "
                "`drnflow forecast` with it as --out."
            )
        return choose(name, value, choices)

    def _forecasts(self, model: str, horizon: int, origins: list[pd.Timestamp]) -> list[Forecast]:
        rows = self.select("forecasts", origins=origins, model=model, horizon=horizon)
        copied = [name for name in Forecast.__annotations__ if name in rows and name != "pmf"]
        return [
            Forecast(
                **{name: row[name] for name in copied},
                quantity=self.manifest.quantity_at(horizon),
                grid=Grid(row["lower"], row["upper"], len(row["pmf"])),
                pmf=row["pmf"] / row["pmf"].sum(dtype=np.float64),
            )
            for row in rows.to_dict("records")
        ]

    def _stock_quantiles(
        self, model: str, horizon: int, day: pd.Timestamp
    ) -> tuple[list[str], Floats]:
        rows = self._rows("stock_forecasts", None, [day], {"model": model, "horizon": horizon})
        if not len(rows):
            raise InputError(
                f"{model} forecasts only the cross-section. For single stocks, choose a model "
                "such as ewma."
            )
        quantiles = flat_values(rows, "quantiles").reshape(-1, len(LEVELS)).astype(np.float64)
        return rows["tickers"][0].as_py(), quantiles

    def _known_returns(self, origin: pd.Timestamp, days: int, first: list[str]) -> Floats:
        """Recent daily returns as models saw them: the tickers `first`, and then the others."""
        rows = self._rows("returns", ["date", "ticker", "return"], values={"known": True})
        dates = np.unique(rows["date"].unique())
        dates = dates[dates <= origin][-days:]
        recent = rows.filter(pc.is_in(rows["date"], pa.array(dates))).to_pandas()
        table = recent.pivot(index="date", columns="ticker", values="return")
        return table.reindex(columns=[*first, *table.columns.difference(first)]).to_numpy()
