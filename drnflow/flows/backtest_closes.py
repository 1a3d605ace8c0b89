"""The backtest job for one table of closes, which needs no folder, settings or calendar."""

import shutil
import tempfile
import weakref
from collections.abc import Mapping, Sequence
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from drnflow.data.market_prices import MarketPrices
from drnflow.data.markets import Market
from drnflow.errors import InputError
from drnflow.features.model_inputs import FEWEST_STOCKS, Source, read_prices, require_daily
from drnflow.features.period import on_own_days
from drnflow.flows import jobs
from drnflow.flows.executors import Executor
from drnflow.flows.steps.resolve_settings import Request
from drnflow.reports.run import Run
from drnflow.risk.model import RiskModel
from drnflow.settings import Settings

_MARKET = "universe"
_ONE_PORTFOLIO = "portfolio"
_YEAR = 250  # trading days


def backtest_closes(
    model: RiskModel,
    prices: Source | pd.Series,
    *,
    portfolios: Any,
    forecasters: Sequence[Any],
    events: Source | None,
    features: Mapping[str, Any],
    given: Mapping[str, Any],
) -> Run:
    """See `drnflow.RiskModel.backtest`. `given` holds the caller's own settings."""
    received, _ = read_prices(prices, Market(_MARKET, calendar=None), model.adjusted)
    received = on_own_days(received)
    settings = _usual_settings(model, received).overridden_by(Settings(**given))
    # Models that the caller names run beside this one, and not in its place.
    settings = settings.replace(models=["ensemble", *settings.models])

    def run_with(settings: Settings) -> Run:
        request = Request(
            settings,
            prices={_MARKET: received},
            forecasters=forecasters,
            portfolios=_by_name(portfolios),
            events=events,
            features=features,
        )
        return jobs.backtest(request, Executor())

    if "out" in given:
        return run_with(settings)
    folder = tempfile.mkdtemp(prefix="drnflow-")
    try:
        run = run_with(settings.replace(out=folder, report=False))
    except BaseException:
        shutil.rmtree(folder)
        raise
    # Whatever reads the run's tables later, such as a joint forecast, shares its manifest.
    weakref.finalize(run.manifest, shutil.rmtree, folder, ignore_errors=True)
    return run


def _usual_settings(model: RiskModel, received: MarketPrices) -> Settings:
    """The first forecast comes after a year, or after four of the longest horizon if later."""
    horizons = Settings(horizons=np.ravel(model.horizons).tolist()).horizons
    validation_size = max(_YEAR // 5, 2 * max(horizons))
    train_size = max(_YEAR - validation_size, 2 * max(horizons))

    fewest_stocks = min(FEWEST_STOCKS, received.closes.shape[1])
    days = received.closes.index[(received.closes > 0).sum(axis=1) >= fewest_stocks]
    if len(days) <= _YEAR:
        raise InputError(
            f"Too few prices: {len(days)} days have closes, and the first forecast needs "
            f"{_YEAR + 1}. Give well over a year of daily closes."
        )
    require_daily(days)
    return Settings(
        cumulative=True,
        models=(),
        options={"ensemble": {"premium": model.premium}},
        horizons=horizons,
        start=days[0].date(),
        min_stocks=fewest_stocks,
        train_size=train_size,
        validation_size=validation_size,
        test_size=_YEAR,
    )


def _by_name(portfolios: Any) -> Mapping[str, Any]:
    """A mapping to numbers is one portfolio's weights, and any other names several portfolios."""
    if portfolios is None:
        return {}
    if isinstance(portfolios, Mapping) and not any(
        isinstance(value, Real) for value in portfolios.values()
    ):
        return portfolios
    return {_ONE_PORTFOLIO: portfolios}
