"""Which of the portfolios' forecasts a job makes, and storing them."""

from collections.abc import Callable
from functools import lru_cache, partial

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from drnflow.catalogue import EQUAL
from drnflow.evaluation.portfolios import earlier_origins, portfolio_forecasts
from drnflow.features.period import DAY
from drnflow.flows.executors import map_on_threads
from drnflow.flows.steps.build_history import Prepared
from drnflow.flows.steps.open_job import Job
from drnflow.flows.steps.plan import Plan
from drnflow.store.portfolios import StoredPortfolio, store_portfolio
from drnflow.store.record import among, append, drop_backtest, quarter_slices, quarters_of

_TABLE = "portfolio_forecasts"


def save_portfolios(job: Job, prepared: Prepared, plan: Plan) -> None:
    """Store the holdings, and work out from the stocks' forecasts whatever the portfolios lack."""
    portfolios = job.portfolios
    # A portfolio at fault cannot be made again today, so its rows stay.
    rows_stay = [*portfolios.faults] if plan.is_backtest else [EQUAL, *portfolios.unchanged]
    remade = [each.name for each in portfolios.sound if each.name not in rows_stay]
    _drop_outdated(job, rows_stay, is_backtest=plan.is_backtest)
    for portfolio in portfolios.sound:
        store_portfolio(job.folder, StoredPortfolio(portfolio, portfolios.sources[portfolio.name]))
    portfolios.unchanged += remade  # a job that replays several evenings comes here again

    days = _days_owed(job, prepared, plan, all_of_them=plan.is_backtest or bool(remade))
    by_quarter = [days[quarter] for quarter in quarter_slices(days.to_numpy()).values()]

    @lru_cache(maxsize=prepared.threads + 1)  # each quarter also looks back into the one before
    def read_stocks(quarter: str) -> pa.Table:
        rows = job.folder.read("stock_forecasts", parts=[quarter])
        return rows.filter(among("model", job.stock_models))

    complete = partial(_complete, job, prepared, plan, read_stocks)
    list(map_on_threads(complete, by_quarter, prepared.threads))


def _drop_outdated(job: Job, rows_stay: list[str], is_backtest: bool) -> None:
    """The backtests of portfolios that have changed, and the holdings of any that were dropped."""
    before = set(job.previous.portfolios if job.previous else ())
    if is_backtest or before - {*rows_stay}:
        drop_backtest(job.folder, _TABLE, ~among("portfolio", rows_stay))
    for name in before - {*job.portfolios.targets}:
        job.folder.remove(f"weights/{name}.parquet")


def _days_owed(job: Job, prepared: Prepared, plan: Plan, all_of_them: bool) -> pd.DatetimeIndex:
    """The calendar days from which some portfolio may lack a forecast."""
    quarters = job.folder.parts("stock_forecasts")
    if not quarters:
        return pd.DatetimeIndex([], dtype="M8[ns]")
    days = pd.date_range(pd.Period(quarters[0]).start_time, prepared.last_used, unit="ns")
    if all_of_them:
        return days
    lost = [quarter for quarter in quarters if not job.folder.has(_TABLE, quarter)]
    in_lost_quarter = days.to_period("Q").astype(str).isin(lost)
    return days[(days >= _first_owed(job, prepared, plan)) | in_lost_quarter]


def _complete(
    job: Job,
    prepared: Prepared,
    plan: Plan,
    read_stocks: Callable[[str], pa.Table],
    origins: pd.DatetimeIndex,
) -> None:
    """Add the rows that the record lacks from these days, which are of one quarter."""
    needed = origins.union(earlier_origins(origins, prepared.universes))
    stocks = pa.concat_tables(map(read_stocks, quarters_of(needed)))
    stocks = stocks.filter(pc.field("origin_date").isin(pa.array(needed)))
    rows = portfolio_forecasts(
        stocks,
        origins,
        prepared.settled,
        portfolios=job.portfolios.sound,
        universes=prepared.universes,
        led_models=job.manifest.led_models,
    )
    append(job.folder, _TABLE, quarters_of(origins)[0], plan.without_late_live(rows))


def _first_owed(job: Job, prepared: Prepared, plan: Plan) -> pd.Timestamp:
    """The first day from which a portfolio that has not changed may lack a forecast."""
    stored = job.folder.read(_TABLE, ["portfolio", "model", "origin_date"])
    newest = stored.to_pandas().groupby(["portfolio", "model"])["origin_date"].max().to_dict()
    listings = prepared.universes.listings
    begins = {EQUAL: prepared.start}
    begins |= {portfolio.name: portfolio.begins(listings) for portfolio in job.portfolios.sound}
    firsts = [
        newest[name, model] + DAY if (name, model) in newest else begins[name]
        for name in begins
        for model in job.stock_models
    ]
    for (target, _, _), wanted in plan.wanted.items():
        firsts += list(prepared.targets[target].history.dates[wanted][:1])
    return min(firsts)
