"""A run's `plot_*` methods, which check their arguments and draw a chart with matplotlib."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from drnflow.catalogue import EQUAL
from drnflow.errors import InputError
from drnflow.reports.charts import accuracy, forecasts
from drnflow.reports.charts.chart import compared_models
from drnflow.reports.plots.canvas import draw, draw_bars
from drnflow.reports.plots.density import draw_density
from drnflow.reports.record import Record, Records
from drnflow.reports.risk_listings import portfolio_names
from drnflow.reports.tables import Day, as_day, choose
from drnflow.reports.verdict import stronger_baseline
from drnflow.reports.wording import ahead
from drnflow.store.schemas import QUANTILES

if TYPE_CHECKING:
    from matplotlib.axes import Axes


class Plots(Records):
    """Each method draws on the matplotlib axes `ax`, or else on a new figure, and returns them."""

    def plot_fan(
        self,
        ax: Axes | None = None,
        *,
        model: str | None = None,
        horizon: int | None = None,
        start: Day | None = None,
        end: Day | None = None,
        target: str | None = None,
    ) -> Axes:
        """The forecast 50% and 90% bands through time, against the stocks' actual returns.

        `start` and `end` are target dates, and by default span the last six months. Without `end`,
        the newest one-day forecast's longer horizons carry the fan on into the future. `model`,
        `horizon` and `target` default to the headline, the nearest and the first.

        >>> run.plot_fan().get_ylabel()
        'log return'
        """
        record, model, horizon = self._chosen(target, model, horizon)
        span = self._span(record, model, horizon, start, end)
        return draw(forecasts.fan(record, model, horizon, *span), ax)

    def plot_forecast(
        self,
        ax: Axes | None = None,
        *,
        origin: Day | None = None,
        model: str | None = None,
        horizon: int | None = None,
        target: str | None = None,
    ) -> Axes:
        """One forecast's density, over the returns that came.

        `origin` is the day that it was made, by default the newest whose outcome is known.
        `model`, `horizon` and `target` default to the headline, the nearest and the first.

        >>> run.plot_forecast(model="trailing").get_ylabel()
        'density'
        """
        record, model, horizon = self._chosen(target, model, horizon)
        day = self.for_target(target).pick_origin(origin, model, horizon)
        if origin is None:
            day = forecasts.newest_scored(record, model, horizon)
        return draw(forecasts.one_forecast(record, model, horizon, day), ax)

    def plot_density(
        self,
        ax: Axes | None = None,
        *,
        model: str | None = None,
        horizon: int | None = None,
        start: Day | None = None,
        end: Day | None = None,
        target: str | None = None,
    ) -> Axes:
        """A heat map of the forecast density through time, with the stocks' actual median.

        `start` and `end` are target dates, and by default span every forecast. `model`, `horizon`
        and `target` default to the headline, the nearest and the first.

        >>> len(run.plot_density().images)
        1
        """
        record, model, horizon = self._chosen(target, model, horizon)
        pmfs = self.pmfs(model=model, horizon=horizon, start=start, end=end, target=target)
        return draw_density(record, pmfs, model, horizon, ax)

    def plot_risk(
        self,
        ax: Axes | None = None,
        *,
        portfolio: str = EQUAL,
        model: str | None = None,
        horizon: int | None = None,
        start: Day | None = None,
        end: Day | None = None,
        target: str | None = None,
    ) -> Axes:
        """A portfolio's value at risk against its returns, in a cumulative run.

        `portfolio` is "equal" or one of your own, and `model` one whose portfolios the run keeps.
        `start` and `end` are target dates, and by default span every forecast. `horizon` and
        `target` default to the nearest and the first.

        >>> print(run.plot_risk(horizon=5).get_title("left"))
        Value at risk of equal: ensemble, 5 days ahead
        sim_london, simulated returns over the whole 5 days
        """
        self.for_target(target).risk()  # which refuses a run that is not cumulative
        record, model, horizon = self._chosen(
            target, model or self.record(target).stock_model, horizon
        )
        if record.portfolios(horizon, model).empty:
            raise InputError(
                f"The run keeps no portfolios of {model}. Leave `model` out, or run again with it "
                "among --stock-models."
            )
        portfolio = choose("portfolio", portfolio, portfolio_names(record, horizon, model))
        span = self._span(record, model, horizon, start, end)
        chart = forecasts.value_at_risk(record, model, horizon, portfolio, *span)
        return draw(chart, ax)

    def plot_dispersion(
        self,
        ax: Axes | None = None,
        *,
        model: str | None = None,
        horizon: int | None = None,
        target: str | None = None,
    ) -> Axes:
        """The forecast and actual standard deviation across stocks, over the last two years.

        A model that gives a band for it is drawn as that band. `model`, `horizon` and `target`
        default to the headline, the nearest and the first.

        >>> run.plot_dispersion().get_ylabel()
        'standard deviation'
        """
        return draw(forecasts.dispersion(*self._chosen(target, model, horizon)), ax)

    def plot_coverage(
        self,
        ax: Axes | None = None,
        *,
        model: str | None = None,
        horizon: int | None = None,
        kind: str | None = None,
        target: str | None = None,
    ) -> Axes:
        """The share of returns that the 90% band held in each month, with the worst month named.

        `kind` is "backtest", "live" or "caught_up", by default that with the most scored days.
        `model`, `horizon` and `target` default to the headline, the nearest and the first.

        >>> run.plot_coverage().get_ylabel()
        'share of returns in the 90% band'
        """
        record, model, horizon = self._chosen(target, model, horizon)
        kind = _scored_kind(record, [model], horizon, kind)
        if record.months(horizon, kind, model).empty:
            raise InputError(f"No month has five scored days by {model} yet. Try plot_calibration.")
        return draw(accuracy.coverage(record, model, horizon, kind), ax)

    def plot_moments(
        self,
        ax: Axes | None = None,
        *,
        moment: str = "mean",
        model: str | None = None,
        horizon: int | None = None,
        kind: str | None = None,
        target: str | None = None,
    ) -> Axes:
        """Each day's predicted against realised `moment`, "mean" or "variance".

        This is the paper's figure 7. As there, the realised value is that of the day's kernel
        estimate, with the bandwidth in it. `model`, `horizon`, `kind` and `target` default to the
        headline, the nearest, the kind with the most scored days, and the first.

        >>> run.plot_moments(moment="variance").get_xlabel()
        'realised variance (%²)'
        """
        moment = choose("moment", moment, list(accuracy.MOMENT_UNITS))
        record, model, horizon = self._chosen(target, model, horizon)
        kind, columns = _scored_kind(record, [model], horizon, kind), [f"label_{moment}", moment]
        rows = self.for_target(target).select(
            "moments", columns, model=model, horizon=horizon, kind=kind
        )
        return draw(accuracy.moments(record, rows[columns], moment, model, horizon, kind), ax)

    def plot_error_by_horizon(
        self,
        ax: Axes | None = None,
        *,
        error: str = "mean",
        models: Sequence[str] | None = None,
        kind: str | None = None,
        target: str | None = None,
    ) -> Axes:
        """The average error at each horizon: the paper's figure 8. A single horizon gives bars.

        `error` is "mean", "variance", "dispersion", "breadth", "cramer" or, in a cumulative run,
        "pinball". `models`, `kind` and `target` default to at most eight, the kind with the most
        scored days, and the first.

        >>> run.plot_error_by_horizon(error="cramer").get_title("left")[:5]
        'Error'
        """
        record, names = self._compared(target, models)
        errors = [name for name in accuracy.ERRORS if name != "pinball" or self.manifest.cumulative]
        error, kind = choose("error", error, errors), _scored_kind(record, names, None, kind)
        chart = accuracy.error_by_horizon(record, names, kind, error)
        _require_series(len(chart.series), names)
        if len(horizons := np.asarray(chart.series[0].x)) > 1:
            return draw(chart, ax)
        title = f"Error in the {chart.subject}"
        return draw_bars(replace(chart, title=title, subject=ahead(horizons[0])), ax)

    def plot_calibration(
        self,
        ax: Axes | None = None,
        *,
        models: Sequence[str] | None = None,
        horizon: int | None = None,
        kind: str | None = None,
        target: str | None = None,
    ) -> Axes:
        """The share of returns below each forecast quantile, less the share that should be.

        Zero is perfect. Below zero on the left and above on the right, forecasts are too wide.
        `models`, `horizon`, `kind` and `target` default to at most eight, the nearest, the kind
        with the most scored days, and the first.

        >>> run.plot_calibration(models=["trailing"]).get_xlabel()
        'forecast quantile'
        """
        own, (record, names) = self.for_target(target), self._compared(target, models)
        horizon = own.pick_horizon(horizon)
        kind = _scored_kind(record, names, horizon, kind)
        scored = {row["model"] for row in record.scored(horizon, kind)} & set(names)
        rows = own.select(
            "moments", ["model", "target_date", *QUANTILES], horizon=horizon, kind=kind
        )
        rows = rows[rows["model"].isin(scored)]
        return draw(accuracy.calibration(record, rows, own.outcomes(horizon), horizon, kind), ax)

    def plot_cumulative_skill(
        self,
        ax: Axes | None = None,
        *,
        models: Sequence[str] | None = None,
        baseline: str | None = None,
        horizon: int | None = None,
        kind: str | None = None,
        score: str = "cramer",
        target: str | None = None,
    ) -> Axes:
        """The error saved so far, as a share of the baseline's total.

        A line rises while its model is the better, and ends at the summary's skill. `baseline` is
        any model, by default the simple baseline that did best. `score` is "cramer" or, in a
        cumulative run, "pinball". `models`, `horizon`, `kind` and `target` default to at most
        eight, the nearest, the kind with the most scored days, and the first.

        >>> run.plot_cumulative_skill(models=["trailing"], baseline="persistence").get_ylabel()
        "share of baseline's error saved"
        """
        own, (record, names) = self.for_target(target), self._compared(target, models)
        horizon = own.pick_horizon(horizon)
        score = choose("score", score, ["cramer", *["pinball"] * self.manifest.cumulative])
        kind = _scored_kind(record, names, horizon, kind)
        baseline = own.pick_model(
            baseline or stronger_baseline(record.scored(horizon, kind), score)
        )
        if models is None:
            names = accuracy.challengers(names, baseline)
        chart = accuracy.skill(record, names, baseline, horizon, kind, score)
        _require_series(len(chart.series), [*names, baseline])
        return draw(chart, ax)

    def plot_weights(
        self,
        ax: Axes | None = None,
        *,
        model: str = "drn",
        horizon: int | None = None,
        target: str | None = None,
    ) -> Axes:
        """The network's weight on each market, in each window. Zero ignores that market.

        `model` is a drn without hidden layers. `horizon` and `target` default to the nearest and
        the first.

        >>> run.plot_weights().get_xlabel()[:16]
        'first day in use'
        """
        record, model, horizon = self._chosen(target, model, horizon)
        if forecasts.weights_by_window(record, model, horizon).empty:
            raise InputError(
                f"{model} has no weight for each market at horizon {horizon}. "
                "Only a drn without hidden layers has."
            )
        return draw(forecasts.weights(record, model, horizon), ax)

    def _chosen(
        self, target: str | None, model: str | None, horizon: int | None
    ) -> tuple[Record, str, int]:
        own = self.for_target(target)
        model, horizon = own.pick_model(model), own.pick_horizon(horizon)
        own.listed(model, horizon)  # which refuses a model with no forecast that far ahead
        return self.record(target), model, horizon

    def _span(
        self, record: Record, model: str, horizon: int, start: Day | None, end: Day | None
    ) -> tuple[pd.Timestamp | None, pd.Timestamp | None]:
        self.for_target(record.target).listed(model, horizon, start, end)  # refuses an empty one
        return (
            None if start is None else as_day("start", start),
            None if end is None else as_day("end", end),
        )

    def _compared(
        self, target: str | None, models: Sequence[str] | None
    ) -> tuple[Record, list[str]]:
        own, record = self.for_target(target), self.record(target)
        own.pick_model(None)  # which refuses a folder with no forecasts
        if models is None:
            return record, compared_models(record)
        names = [models] if isinstance(models, str) else list(models)
        if not names:
            raise InputError(f"models is empty. Choose from {', '.join(own.models)}.")
        return record, [own.pick_model(name) for name in names]


def _scored_kind(record: Record, models: list[str], horizon: int | None, kind: str | None) -> str:
    """By default, the kind with the most scored days."""
    rows = record.summary
    rows = rows[rows["model"].isin(models) & (horizon is None or rows["horizon"] == horizon)]
    if rows.empty:
        raise InputError(
            f"No forecast by {', '.join(models)}{f' {ahead(horizon)}' if horizon else ''} has an "
            "outcome yet, so there is nothing to draw. plot_fan and plot_forecast need none."
        )
    days = rows.groupby("kind", sort=False)["n_days"].max()
    return choose(
        "scored kind", kind, days.sort_values(ascending=False, kind="stable").index.tolist()
    )


def _require_series(count: int, models: Sequence[str]) -> None:
    if not count:
        raise InputError(
            f"{', '.join(models)} have no such score on the same days, so there is nothing to "
            "draw. Only models that forecast each stock have a pinball loss."
        )
