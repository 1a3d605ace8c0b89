"""The forecasts of portfolios, worked out from the stored forecasts of their stocks."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import partial

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from drnflow.catalogue import HISTORICAL
from drnflow.data.markets import current_time
from drnflow.distributions import Floats, Integers
from drnflow.features.settled import Settled
from drnflow.risk.portfolio import Portfolio
from drnflow.risk.portfolio_figures import forecast_portfolios, historical_simulation
from drnflow.risk.proxies import DAYS_LOOKED_BACK, with_proxies
from drnflow.risk.stock_forecasts import StockForecasts
from drnflow.risk.universe import Universe, Universes
from drnflow.risk.valuation import value
from drnflow.store.by_ticker import ticker_lists, value_lists
from drnflow.store.schemas import KINDS, PORTFOLIO_FORECAST, SCHEMAS, build_table
from drnflow.store.stock_rows import stock_forecasts_at

Dates = NDArray[np.datetime64]

_TABLE = "portfolio_forecasts"
# A kind is kept as its position in `KINDS`, so that the larger of two is the less timely.
_BACKTEST, _LIVE, _CAUGHT_UP = (KINDS.index(kind) for kind in ("backtest", "live", "caught_up"))
_SHUT = _BACKTEST  # for a market's holiday: the smallest, so that the open markets decide
_NONE = len(KINDS)  # on a day that has no forecast
_LONG_AGO = pd.Timestamp.min.to_datetime64()


def portfolio_forecasts(
    stocks: pa.Table,
    origins: pd.DatetimeIndex,
    settled: Mapping[str, Settled],
    portfolios: Sequence[Portfolio],
    universes: Universes,
    led_models: Collection[str],
) -> pa.Table:
    """Rows for `equal` and each portfolio, by each model of `stocks` and by `historical`.

    `stocks` holds the rows of `stock_forecasts` from the `origins` and their `earlier_origins`.
    `led_models` are those whose forecasts already respond to the other markets' moves.
    """
    targets = stocks["target"].unique().to_pylist()
    equals = [Portfolio.equal([target], universes.listings) for target in targets]
    by_universe: dict[Universe, list[Portfolio]] = defaultdict(list)
    for portfolio in (*equals, *portfolios):
        by_universe[universes.of_portfolio(portfolio)].append(portfolio)
    tables = [SCHEMAS[_TABLE].empty_table()]
    for universe, sharing in by_universe.items():
        tables += _forecasts(
            stocks,
            origins,
            markets=[settled[name] for name in sharing[0].markets],
            portfolios=sharing,
            universe=universe,
            led_models=led_models,
        )
    return pa.concat_tables(tables)


def earlier_origins(origins: pd.DatetimeIndex, universes: Universes) -> pd.DatetimeIndex:
    """The days before `origins` whose forecasts may be the proxies of holdings."""
    before = [clean.dates[clean.dates < origins[0]] for clean in universes.cleans.values()]
    recent = np.concatenate([days[-DAYS_LOOKED_BACK:] for days in before])
    return pd.DatetimeIndex(np.unique(recent))


def _forecasts(
    stocks: pa.Table,
    origins: pd.DatetimeIndex,
    *,
    markets: Sequence[Settled],
    portfolios: Sequence[Portfolio],
    universe: Universe,
    led_models: Collection[str],
) -> Iterator[pa.Table]:
    """A table for each model, horizon and portfolio, of those that share a universe."""
    rows = np.flatnonzero(universe.dates.isin(origins))
    kinds = _kinds_by_model(stocks, markets, universe.dates.to_numpy()[rows])
    is_due = np.any([kind < _NONE for kind in kinds[HISTORICAL].values()], axis=0)
    if not is_due.any():
        return
    rows = rows[is_due]
    calendar = universe.calendar(max(kinds[HISTORICAL])).to_numpy()
    tickers = universe.tickers.tolist()
    valuations = [value(portfolio, universe, rows) for portfolio in portfolios]
    weights = np.array([valuation.weights for valuation in valuations])
    revisions = [portfolio.revision(universe.listings) for portfolio in portfolios]

    shared = {name: stocks[name][0].as_py() for name in ("smoothing", "cumulative", "simulated")}
    shared |= {
        "target": markets[0].market,
        "markets": ",".join(market.market for market in markets),
        "currency": universe.currency,
        "issued_at": current_time(),
    }
    for model, by_horizon in kinds.items():
        led = len(markets) > 1 and model in led_models
        figures = _figures(
            stocks, model, list(by_horizon), universe, rows=rows, weights=weights, led=led
        )
        for number, (portfolio, valuation) in enumerate(zip(portfolios, valuations, strict=True)):
            has_begun = universe.dates[rows] >= portfolio.begins(universe.listings)
            for horizon, kind in by_horizon.items():
                days = np.flatnonzero(has_begun & (kind[is_due] < _NONE))
                is_held = valuation.weights[days] != 0
                columns = shared | {
                    "model": model,
                    "origin_date": calendar[rows[days]],
                    "horizon": horizon,
                    "target_date": calendar[rows[days] + horizon],
                    "kind": np.array(KINDS)[kind[is_due][days]],
                    "portfolio": portfolio.name,
                    **dict(zip(PORTFOLIO_FORECAST, figures[horizon][number, days].T, strict=True)),
                    "unforecast": valuation.unforecast[days],
                    "capital": valuation.capital[days],
                    "tickers": ticker_lists(is_held, tickers),
                    "weights": value_lists(is_held, valuation.weights[days]),
                    "revision": revisions[number],
                }
                yield build_table(_TABLE, len(days), columns)


def _figures(
    stocks: pa.Table,
    model: str,
    horizons: Sequence[int],
    universe: Universe,
    *,
    rows: Integers,
    weights: Floats,
    led: bool,
) -> dict[int, Floats]:
    """By horizon, the figures (portfolios, rows, 11) of `weights` (portfolios, rows, tickers)."""
    if model == HISTORICAL:
        returns = universe.returns.to_numpy()
        return historical_simulation(returns, rows, horizons, weights, rates=len(universe.pairs))

    first_row = max(rows[0] - DAYS_LOOKED_BACK, 0)
    with_earlier_rows = np.arange(first_row, rows[-1] + 1)  # a proxy may be an earlier forecast
    held = np.asarray(weights.any(axis=0))
    of_model = pc.equal(stocks["model"], model)
    forecasts, members = {}, np.zeros(held.shape, bool)
    for horizon in horizons:
        series = stocks.filter(pc.and_(of_model, pc.equal(stocks["horizon"], horizon)))
        quantiles, shares = stock_forecasts_at(series, universe, with_earlier_rows)
        forecast_at = partial(_at_rows, quantiles, first_row)
        modelled = forecast_at(rows)
        members |= ~np.isnan(modelled[..., 0])
        filled = with_proxies(
            universe,
            modelled,
            origins=rows,
            horizon=horizon,
            held=held,
            forecast_at=forecast_at,
        )
        forecasts[horizon] = StockForecasts(filled, results_share=shares[rows - first_row])
    return forecast_portfolios(
        universe.returns,
        rows,
        forecasts,
        weights,
        rates=list(universe.pairs),
        members=members,
        led=led,
    )


def _at_rows(values: Floats, first_row: int, rows: Integers) -> Floats:
    return values[rows - first_row]


def _kinds_by_model(
    stocks: pa.Table, markets: Sequence[Settled], dates: Dates
) -> dict[str, dict[int, Integers]]:
    """By model and horizon, the kind of a portfolio's forecast from each date.

    It is the least timely of its markets'. `historical` has the most timely of the models'.
    """
    names = ("model", "horizon", "target", "origin_date")
    models, horizons, targets, origins = (stocks[name].to_numpy() for name in names)
    issued_kinds = pc.index_in(stocks["kind"], pa.array(KINDS)).to_numpy()
    in_markets = np.isin(targets, [market.market for market in markets])

    kinds: dict[str, dict[int, Integers]] = defaultdict(dict)
    for model, horizon in sorted({*zip(models[in_markets], horizons[in_markets], strict=True)}):
        by_market = []
        for market in markets:
            issued = (models == model) & (horizons == horizon) & (targets == market.market)
            by_market.append(_kinds_of_market(origins[issued], issued_kinds[issued], market, dates))
        kind = kinds[model][horizon] = np.max(by_market, axis=0)
        kinds[HISTORICAL][horizon] = np.minimum(kinds[HISTORICAL].get(horizon, _NONE), kind)
    return kinds


def _kinds_of_market(
    origins: Dates, issued_kinds: Integers, market: Settled, dates: Dates
) -> Integers:
    """The kind that one market's forecasts, from its `origins`, give a portfolio's on each date.

    A portfolio is also forecast from the days that cannot be its stocks' origins, or the moves
    after them would go uncounted. Those are the market's holidays, and its thin days, with too
    few closes, once a later close is in.
    """
    in_order = origins.argsort()
    origins = np.append(_LONG_AGO, origins[in_order])
    latest = origins.searchsorted(dates, side="right") - 1
    kinds = np.append(_NONE, issued_kinds[in_order])[latest]

    trading_days = market.dates.to_numpy()
    usable = trading_days[market.usable]
    # A day that could have been an origin has come since the latest forecast.
    usable_by_then = usable.searchsorted(origins[latest], side="right")
    is_outdated = usable.searchsorted(dates, side="right") > usable_by_then
    newest_first = zip(trading_days[::-1], market.closes[::-1], strict=True)
    last_priced = next(day for day, closes in newest_first if not np.isnan(closes).all())
    is_holiday = ~pd.DatetimeIndex(dates).isin(market.dates)
    is_thin = ~is_holiday & (origins[latest] < dates)

    kinds[is_thin & (kinds == _LIVE)] = _CAUGHT_UP
    kinds[is_holiday & (latest > 0)] = _SHUT
    kinds[is_outdated | (is_thin & (dates >= last_priced))] = _NONE
    return kinds
