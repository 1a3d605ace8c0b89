"""One origin and horizon: each stock's forecast, and how the stocks move together."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from drnflow.catalogue import EQUAL
from drnflow.data.market_prices import MarketPrices
from drnflow.data.markets import Market
from drnflow.data.matching import Matcher
from drnflow.distributions import Floats, Grid, Integers
from drnflow.distributions.forecast import Forecast, require_draws, stock_pmf
from drnflow.distributions.grid import Flags
from drnflow.distributions.quantile_functions import (
    LEVELS,
    QUANTILES,
    deviations,
    level_weights,
    mixture_pmfs,
)
from drnflow.errors import InputError, listed
from drnflow.risk.context import Context
from drnflow.risk.dependence.copula import Copula, join
from drnflow.risk.dependence.draws import draw
from drnflow.risk.dependence.estimate import MEMORY, Dependence, estimate_latest
from drnflow.risk.dependence.mixture import RAREST, normal_mixture
from drnflow.risk.dependence.stress import Conditions, draw_given
from drnflow.risk.exchange_rates import hedging_advice
from drnflow.risk.listings import Listings, with_options
from drnflow.risk.notices import basis_notices
from drnflow.risk.portfolio import Portfolio, Source, portfolio_in_memory
from drnflow.risk.portfolio_risk import PortfolioRisk, drawn_risk, modelled_risk
from drnflow.risk.valuation import Valuation, value, value_without_prices

STRESS_DRAWS = 10_000


@dataclass(frozen=True, eq=False, kw_only=True)
class JointForecast:
    """The joint distribution of stocks' returns from one origin, over one horizon.

    Args:
        quantiles: of log returns, with a row a ticker and a column for each of `drnflow.LEVELS`.
        returns: one-day log returns by date, up to the origin, with NaN where there is none.
        results_share: of each stock's variance, that comes from its own results.
        rates: the columns that are exchange rates, and so no part of any market.
        led: whether the quantiles hold each market's response to the others' moves that day.
        markets: each market's tickers, by the name that `given` knows it by.
        main_markets: those of `markets` that `given(market=...)` means; by default, all stocks.
        conditions: what `given` has fixed, as pairs of a ticker or market and its move. The name
            None is that of `market=`.
        findings: what cleaning changed in the prices.
        pooled: the cross-section's forecast, if one was issued.
        context: the closes, which value shares and give proxies for holdings without a forecast.
        estimated: the `dependence` of a forecast from the same `returns`, such as one at another
            horizon. It saves estimating that again.

    >>> joint = run.joint(horizon=5)
    >>> print(f"{joint.given(market=-0.1, draws=1000).mean().mean():.1%}")
    -10.0%
    """

    quantiles: pd.DataFrame
    returns: pd.DataFrame
    horizon: int
    results_share: pd.Series | None = None
    rates: Collection[str] = ()
    led: bool = False
    model: str = "ensemble"
    target: str = "prices"
    target_date: pd.Timestamp | None = None
    kind: str = "live"
    quantity: str = "cumulative returns"
    markets: Mapping[str, Sequence[str]] = field(default_factory=dict)
    main_markets: Sequence[str] = ()
    conditions: tuple[tuple[str | None, float], ...] = ()
    findings: pd.DataFrame | None = None
    pooled: Forecast | None = None
    context: Context | None = None
    estimated: Dependence | None = None
    _unstressed: "JointForecast | None" = None  # before the conditions
    _draws: Floats | None = None  # simple returns (stocks, n) that meet them
    _proxies: pd.Index = field(default_factory=lambda: pd.Index([]))  # what `with_stocks` added

    def __post_init__(self) -> None:
        quantiles = self.quantiles.dropna().astype(float).set_axis([*QUANTILES], axis=1)
        object.__setattr__(self, "quantiles", quantiles.rename_axis("ticker"))

    @property
    def origin_date(self) -> pd.Timestamp:
        return pd.Timestamp(self.returns.index[-1])

    @property
    def tickers(self) -> pd.Index:
        return self.quantiles.index

    @property
    def market_name(self) -> str:
        """What `given(market=...)` means, in words."""
        return " and ".join(self.main_markets or self.markets) or "the market"

    @cached_property
    def dependence(self) -> Dependence:
        """What `returns` say of how the stocks move together, at any horizon."""
        names = [str(column) for column in self._columns]
        if self.estimated is not None and self.estimated.names.tolist() == names:
            return self.estimated
        recent = self.returns.iloc[-MEMORY:].reindex(columns=self._columns)
        return estimate_latest(recent, self.rates)

    @property
    def funds(self) -> pd.DataFrame:
        """The weights in the basket of each fund or twin that was found: a row a fund.

        In draws, covariances and portfolios, such a fund is that basket plus a residual. So its
        scale there is the basket's, which may differ from that of its own `quantiles`.
        """
        baskets = [fund.basket for fund in self.dependence.funds]
        weights = np.zeros((len(baskets), len(self._columns)))
        for row, basket in zip(weights, baskets, strict=True):
            row[basket.assets] = basket.weights
        funds = self._columns[[basket.fund for basket in baskets]]
        return pd.DataFrame(weights, funds.rename("fund"), self._columns)

    def stock(self, ticker: str) -> Forecast:
        """The distribution of one stock's log return."""
        (place,) = self._places([ticker])
        return self._forecast(*stock_pmf(self.quantiles.to_numpy()[place]), self.tickers[place])

    def cross_section(self) -> Forecast:
        """The distribution of the log return of a stock that is drawn at random."""
        if self.pooled is not None:
            return self.pooled
        quantiles = self.quantiles.to_numpy()[self._in_market]
        ends = quantiles @ level_weights([RAREST, 1 - RAREST])
        grid = Grid(float(ends.min()), float(ends.max()), 2000)
        return self._forecast(grid, mixture_pmfs(quantiles[None], grid)[0], None)

    def sample(self, n: int = 10_000, seed: int = 0) -> pd.DataFrame:
        """`n` joint draws of the stocks' log returns: a column a ticker.

        The same `seed` gives the same draws, and independent ones at another horizon.
        """
        require_draws("n", n, columns=len(self.tickers))
        if self.conditions:
            draws = np.log1p(self._draw_given(self.conditions, n, seed), dtype=float).T
        else:
            draws = draw(self._copula, self.horizon, n, seed).astype(float).T
        return pd.DataFrame(draws, columns=self.tickers.rename(self.quantity), copy=False)

    def mean(self) -> pd.Series:
        """The stocks' expected simple returns over the horizon."""
        if self._draws is not None:
            return pd.Series(self._draws.mean(axis=1, dtype=float), self.tickers)
        return pd.Series(normal_mixture().moments(self._copula.quantiles[0])[0], self.tickers)

    def covariance(self) -> pd.DataFrame:
        """Of the stocks' simple returns over the horizon."""
        if self._draws is not None:
            covariances = np.cov(self._draws, bias=True).reshape(len(self.tickers), -1)
        else:
            copula = self._copula
            covariances = normal_mixture().covariances(copula.quantiles[0], copula.matrix())
        return pd.DataFrame(covariances, self.tickers, self.tickers, copy=False)

    def given(
        self,
        moves: Mapping[str, float] | None = None,
        *,
        market: float | None = None,
        draws: int = STRESS_DRAWS,
    ) -> "JointForecast":
        """The forecast if some stocks or markets have these simple returns over the horizon.

        Args:
            moves: by ticker or by a market's name. A market's move is the mean of its members'.
            market: the move of `market_name`.
            draws: the figures are read off this many, each of which meets the conditions.
        """
        require_draws("draws", draws, columns=len(self.tickers))
        if not isinstance(moves, Mapping | pd.Series | None):
            raise InputError("Give moves by name, or the market's as in given(market=-0.1).")
        named = dict({} if moves is None else moves)
        asked: dict[Any, Any] = {self._market_or_ticker(name): move for name, move in named.items()}
        if market is not None:
            asked[None] = market
        if not asked or not all(map(_is_simple_return, asked.values())):
            raise InputError(
                "Give each move as a simple return above -1, as in given(market=-0.1) or "
                f"given({{{self.tickers[0]!r}: -0.1}}) for a fall of 10%."
            )
        conditions = tuple((dict(self.conditions) | asked).items())
        drawn = self._draw_given(conditions, max(draws, 2), seed=0)
        ranks = np.round(LEVELS * (drawn.shape[1] - 1)).astype(int)
        quantiles = np.log1p(np.sort(drawn, axis=1)[:, ranks], dtype=float)
        quantiles += 1e-9 * (LEVELS - 0.5)  # they must rise, even for a stock that is given
        return replace(
            self,
            quantiles=pd.DataFrame(quantiles, self.tickers),
            conditions=conditions,
            pooled=None,
            estimated=self.dependence,
            _unstressed=self._unstressed or self,
            _draws=drawn,
        )

    def with_stocks(self, proxies: pd.DataFrame) -> "JointForecast":
        """With these quantiles too, or instead. The market and any conditions stay as they are."""
        unstressed, matcher = self._unstressed or self, Matcher(self.returns.columns)
        labels = {code: matcher.find(code) for code in proxies.index}
        proxies = proxies.rename({code: each for code, each in labels.items() if each is not None})
        if np.array_equal(unstressed.quantiles.reindex(proxies.index), proxies):
            return self
        added = proxies.index[~proxies.index.isin(self.tickers)]
        quantiles = unstressed.quantiles.reindex(self.tickers.append(added))
        quantiles.loc[proxies.index] = proxies.to_numpy()
        all_proxies = self._proxies.union(added, sort=False)
        wider = replace(
            unstressed, quantiles=quantiles, estimated=self.dependence, _proxies=all_proxies
        )
        return self._given_again(wider)

    @cached_property
    def listings(self) -> Listings:
        """What is known of each ticker that can be held: its market, currency and unit."""
        if self.context is not None:
            return self.context.universe.listings
        no_closes = pd.DataFrame(index=pd.DatetimeIndex([]), columns=self.tickers.map(str))
        return Listings([MarketPrices(Market(self.target, None), no_closes, "quantiles")])

    def match(self, holdings: Source, **options: Any) -> Portfolio:
        """The holdings, each matched to a ticker here. The `options` are those of `portfolio`."""
        return self._match(holdings, with_options(self.listings, **options), options)

    def value(self, portfolio: Portfolio) -> Valuation:
        """Its weights and capital at the origin."""
        context = self._with_rates([portfolio], self.listings).context
        if context is None:
            return value_without_prices(portfolio, self.origin_date)
        return value(portfolio, context.universe, np.array([context.origin]))

    def holding(self, portfolio: Portfolio) -> "JointForecast":
        """With its exchange rates, and a proxy for each of its holdings that needs one."""
        joint = self._with_rates([portfolio], self.listings)
        return joint._with_proxies([joint.value(portfolio)])

    def portfolio(
        self, weights: Source, benchmark: "Source | None" = None, **options: Any
    ) -> PortfolioRisk:
        """The forecast of a portfolio's simple return, less that of any `benchmark`.

        Args:
            weights, benchmark: a mapping, Series, DataFrame or file of holdings, or "equal".
            options: `symbols`, `quoted_in`, `leave_out`, `currency`, `fx`, and how a file is read,
                as in `Settings`. Without `currency`, each stock's return is in its own.
        """
        listings = with_options(self.listings, **options)
        sources = [weights] if benchmark is None else [weights, benchmark]
        portfolios = [self._match(source, listings, options) for source in sources]
        joint = self._with_rates(portfolios, listings)
        valuations = [joint.value(portfolio) for portfolio in portfolios]
        joint = joint._with_proxies(valuations)

        valuation, net = valuations[0], joint._weights(valuations[0])
        if benchmark is not None:
            net -= joint._weights(valuations[1])
        places = np.flatnonzero(net)
        net_weights = pd.Series(net[places], joint.tickers[places])
        if joint._draws is None:
            risk = joint._unstressed_risk(places, net_weights)
        else:
            risk = drawn_risk(joint._draws[places], net_weights, self.horizon)
            risk = replace(risk, unstressed=partial(joint._unstressed_risk, places, net_weights))
        return replace(
            risk,
            relative=benchmark is not None,
            capital=None if np.isnan(valuation.capital[-1]) else float(valuation.capital[-1]),
            currency=portfolios[0].money,
            notes=tuple(basis_notices(portfolios[0], valuation, self.origin_date)),
        )

    def __repr__(self) -> str:
        given = (
            f", given {self.market_name if name is None else name} {move:+.1%}"
            for name, move in self.conditions
        )
        return (
            f"<JointForecast by {self.model} of {len(self.tickers)} tickers, {self.quantity}, "
            f"from {self.origin_date:%Y-%m-%d} at horizon {self.horizon}{''.join(given)}>"
        )

    @cached_property
    def _in_market(self) -> Flags:
        """(tickers,): the stocks that make up the markets, which no rate or proxy does."""
        return ~self.tickers.isin([*self.rates, *self._proxies])

    @cached_property
    def _columns(self) -> pd.Index:
        """All assets: those with returns, and then any that have only a forecast."""
        return self.returns.columns.union(self.tickers, sort=False)

    @cached_property
    def _copula(self) -> Copula:
        """Of `tickers`, without the conditions."""
        columns = self._columns
        copula = join(
            self.dependence,
            self.horizon,
            quantiles=(self._unstressed or self).quantiles.reindex(columns).to_numpy()[None],
            results_shares=pd.Series(self.results_share, columns, dtype=float).to_numpy()[None],
            members=columns.isin(self.tickers[self._in_market])[None],
            led=self.led,
        )
        return copula.of(columns.get_indexer(self.tickers))

    def _unstressed_risk(self, places: Integers, weights: pd.Series) -> PortfolioRisk:
        """Of `weights` in the tickers at `places`, whatever the conditions.

        Its `results_share` is the largest share of its variance that one company's results hold.
        """
        risk = modelled_risk(self._copula.of(places), weights, self.horizon)
        if self.results_share is None or risk.volatility == 0:
            return risk
        shares = self.results_share.reindex(weights.index).fillna(0).to_numpy()
        volatilities = deviations((self._unstressed or self).quantiles.to_numpy()[places])
        variance_ratios = (weights.to_numpy() * volatilities / risk.volatility) ** 2
        return replace(risk, results_share=np.max(shares * np.minimum(variance_ratios, 1)))

    def _draw_given(self, conditions: Sequence[tuple[Any, float]], n: int, seed: int) -> Floats:
        given = Conditions(
            sets=np.array([self._members(name) for name, _ in conditions]),
            moves=np.array([move for _, move in conditions], float),
        )
        recent = self.returns.iloc[-MEMORY:].reindex(columns=self.tickers)
        past = np.expm1(recent.to_numpy(float))
        return draw_given(self._copula, past, given, horizon=self.horizon, n=n, seed=seed)

    def _market_or_ticker(self, code: Any) -> Any:
        """As it is labelled here. A ticker comes before a market of exactly its name."""
        markets = {name.casefold(): name for name in self.markets}
        if code not in self.tickers and str(code).casefold() in markets:
            return markets[str(code).casefold()]
        return self.tickers[self._places([code], also=self.markets)[0]]

    def _members(self, name: Any) -> Flags:
        """The tickers whose mean return a condition fixes."""
        if name is not None and name in self.tickers:
            return np.asarray(self.tickers == name)
        members = self._in_market
        markets = self.main_markets if name is None else [name]
        if markets:
            listed_there = [ticker for market in markets for ticker in self.markets[market]]
            members = members & self.tickers.isin(listed_there)
        if not members.any():
            raise InputError(
                f"No stock of {name or self.market_name} has a forecast from "
                f"{self.origin_date:%Y-%m-%d}. Give an origin on which it traded."
            )
        return members

    def _match(self, holdings: Source, listings: Listings, options: Mapping[str, Any]) -> Portfolio:
        if self.context is not None:
            return portfolio_in_memory(holdings, listings, self.context.universe.currency, options)
        if isinstance(holdings, str) and holdings == EQUAL:
            members = self.tickers[self._in_market]
            holdings = pd.Series(1 / len(members), members)
        return portfolio_in_memory(holdings, listings, None, options)

    def _with_proxies(self, valuations: Sequence[Valuation]) -> "JointForecast":
        if self.context is None:
            return self
        held = {ticker for each in valuations for ticker in each.nonzero_weights().index.tolist()}
        proxies = self.context.proxies(held)
        return self if proxies.empty else self.with_stocks(proxies)

    def _with_rates(self, portfolios: Sequence[Portfolio], listings: Listings) -> "JointForecast":
        """With the returns of the exchange rates that these need, in place of any others."""
        if self.context is None:
            if any(portfolio.foreign for portfolio in portfolios):
                raise InputError(f"This forecast has no closes. Give {hedging_advice()}.")
            return self
        context = self.context.able_to_value(portfolios, listings)
        if context is self.context:
            return self
        unstressed = self._unstressed or self
        old_rates, new_rates = list(self.context.universe.pairs), list(context.universe.pairs)
        converted = replace(
            unstressed,
            quantiles=unstressed.quantiles.drop(old_rates, errors="ignore"),
            returns=unstressed.returns.drop(columns=old_rates).join(context.returns[new_rates]),
            rates=tuple(new_rates),
            context=context,
            estimated=None,
        )
        return self._given_again(converted)

    def _given_again(self, changed: "JointForecast") -> "JointForecast":
        """A changed copy of the forecast without conditions, under this one's conditions."""
        if self._draws is None:
            return changed
        named: dict[Any, float] = dict(self.conditions)
        market = named.pop(None, None)
        return changed.given(named, market=market, draws=self._draws.shape[1])

    def _weights(self, valuation: Valuation) -> Floats:
        """(tickers,)."""
        weights = valuation.nonzero_weights()
        places = self._places(weights.index)
        return np.bincount(places, weights, minlength=len(self.tickers)).astype(float)

    def _places(self, codes: Iterable[Any], also: Iterable[str] = ()) -> Integers:
        """Where these are in `tickers`. An error suggests the names `also` too."""
        codes, matcher = list(codes), Matcher(self.tickers)
        places = matcher.positions(codes)
        unknown = [str(code) for code, place in zip(codes, places, strict=True) if place < 0]
        if unknown:
            alike = matcher.candidates(unknown[0]) or matcher.nearest(unknown[0])
            raise InputError(
                f"There is no forecast of {listed(unknown)} from {self.origin_date:%Y-%m-%d}: only "
                "members with a close that day have one. Name one such as "
                f"{listed([*map(str, alike), *also, *self.rates])}."
            )
        return places

    def _forecast(self, grid: Grid, pmf: Floats, ticker: str | None) -> Forecast:
        labels = ("model", "target", "origin_date", "horizon", "target_date", "kind", "quantity")
        return Forecast(
            **{name: getattr(self, name) for name in labels},
            partial=self.pooled is not None and self.pooled.partial,
            dispersion=np.nan,
            breadth=np.nan,
            grid=grid,
            pmf=pmf,
            cumulative=True,
            ticker=ticker,
        )


def _is_simple_return(move: object) -> bool:
    return isinstance(move, Real) and -1 < float(move) < np.inf
