"""The Python interface to the jobs: through Prefect where it is in use, and directly otherwise."""

import datetime
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import pandas as pd

from drnflow.errors import InputError
from drnflow.flows import jobs
from drnflow.flows import sweep as sweeping
from drnflow.flows.executors import Executor
from drnflow.flows.prefect_setup import wants_prefect
from drnflow.flows.steps.resolve_settings import Request
from drnflow.models.interface import Model
from drnflow.reports.run import Run
from drnflow.setting_types import parse_days
from drnflow.settings import Settings
from drnflow.sweep_settings import Sweep

if TYPE_CHECKING:
    from drnflow.risk.model import RiskModel

Frames = Mapping[str, pd.DataFrame]
Features = Mapping[str, pd.Series | pd.DataFrame]


def ingest(
    settings: Settings | None = None, *, prices: Frames | None = None, members: Frames | None = None
) -> Run:
    """Fetch or read each market's closes into `settings.out`/prices, and forecast nothing.

    It takes `prices` and `members` as `backtest` does.

    >>> prices = drnflow.simulate_markets(stocks=6)
    >>> run = drnflow.ingest(drnflow.Settings(out="runs/prices"), prices=prices)
    >>> run.manifest.markets["sim_london"].tickers
    6
    """
    return _launch(jobs.ingest, _request(settings, prices=prices, members=members))


def backtest(
    settings: Settings | None = None,
    *,
    prices: Frames | None = None,
    members: Frames | None = None,
    forecasters: Sequence["Model | RiskModel"] = (),
    portfolios: Mapping[str, Any] | None = None,
    events: pd.DataFrame | None = None,
    features: Features | None = None,
    fx: pd.DataFrame | None = None,
) -> Run:
    """Walk forward through history, and write every forecast and score to `settings.out`.

    Args:
        settings: what to forecast and how; by default, the paper's setting on Yahoo's prices.
        prices, members: DataFrames by market name, in any shape that a file may have.
        forecasters: models of your own, or in a cumulative run a `RiskModel`. They run beside
            those that the settings name.
        portfolios: DataFrames of ticker, weight and optionally date, by name.
        events, features, fx: results dates, features by name, and exchange rates.

    >>> prices = {"mine": drnflow.simulate_markets(stocks=6)["sim_london"]}
    >>> settings = drnflow.Settings(out="runs/mine", calendar={"mine": "XLON"}, horizons=[5])
    >>> drnflow.backtest(settings.replace(models=["carry"]), prices=prices).models
    ['persistence', 'trailing', 'carry']
    """
    request = _request(
        settings,
        prices=prices,
        members=members,
        forecasters=forecasters,
        portfolios=portfolios,
        events=events,
        features=features,
        fx=fx,
    )
    return _launch(jobs.backtest, request)


def forecast(
    settings: Settings | None = None,
    *,
    as_of: datetime.date | str | None = None,
    prices: Frames | None = None,
    members: Frames | None = None,
    forecasters: Sequence["Model | RiskModel"] = (),
    portfolios: Mapping[str, Any] | None = None,
    events: pd.DataFrame | None = None,
    features: Features | None = None,
    fx: pd.DataFrame | None = None,
) -> Run:
    """Bring `settings.out` up to date. It takes what `backtest` does, and is safe to repeat.

    `as_of` replays the run of that date's evening, or with "A..B" of each evening in a span.
    `run.manifest.waiting` says whether the newest day is still waiting for its closes.

    >>> prices = {"mine": drnflow.simulate_markets(stocks=6)["sim_london"]}
    >>> settings = drnflow.Settings(out="runs/daily", calendar={"mine": "XLON"}, horizons=[5])
    >>> drnflow.forecast(settings, prices=prices, as_of="2012-06-01").forecast().kind
    'live'
    """
    request = _request(
        settings,
        prices=prices,
        members=members,
        forecasters=forecasters,
        portfolios=portfolios,
        events=events,
        features=features,
        fx=fx,
    )
    if as_of is not None:  # in the form of a flow's parameter
        first, last = parse_days("as_of", as_of)
        as_of = first if first == last else f"{first}..{last}"
    return _launch(jobs.forecast, request, as_of=as_of)


def sweep(plan: Sweep) -> pd.DataFrame:
    """Backtest every combination in `plan.grid`, and return the comparison table.

    >>> drnflow.simulate_markets(stocks=6)["sim_london"].to_parquet("closes.parquet")
    >>> shared = drnflow.Settings(
    ...     prices={"mine": "closes.parquet"}, calendar={"mine": "XLON"}, models=[], horizons=[1]
    ... )
    >>> plan = drnflow.Sweep(settings=shared, grid={"trailing.days": [5, 60]}, holdout="2012-01-02")
    >>> drnflow.sweep(plan)["model"].tolist()
    ['persistence', 'trailing', 'trailing']
    """
    if not wants_prefect(plan.settings):
        return sweeping.sweep(plan, Executor())
    from drnflow.flows.prefect_flows import sweep_flow

    return sweep_flow(plan)


def _request(settings: Settings | None, **inputs: Any) -> Request:
    given = {name: value for name, value in inputs.items() if value is not None}
    for name in ("prices", "members", "portfolios", "features"):
        if not isinstance(given.get(name, {}), Mapping):
            raise InputError(f"{name} maps each name to its DataFrame: {name}={{'name': df}}.")
    if not isinstance(settings, Settings | None):
        raise InputError(f"Pass a drnflow.Settings first, not a {type(settings).__name__}.")
    return Request(settings or Settings(), **given)


def _launch(job: Callable[..., Run], request: Request, **arguments: Any) -> Run:
    if wants_prefect(request.settings):
        from drnflow.flows.prefect_flows import run_as_flow

        return run_as_flow(job, request, **arguments)
    return job(request, Executor(), **arguments)
