"""Rates are cleaned as prices are, and a gap in either is never taken for no move."""

import numpy as np
import pandas as pd
import pytest

from drnflow import InputError
from drnflow.data.cleaning.steps import clean_prices
from drnflow.data.market_prices import MarketPrices
from drnflow.data.markets import Market
from drnflow.questions.replay import replay
from drnflow.risk.exchange_rates import daily_returns, exchange_rate
from drnflow.risk.listings import Listings
from drnflow.risk.portfolio_figures import historical_simulation
from drnflow.risk.universe import Universe

LONDON = Market("london", "XLON")
DAYS = LONDON.trading_days(pd.Timestamp("2015-06-01"), pd.Timestamp("2016-12-30"))
BREXIT = DAYS.get_loc("2016-06-24")


def walk(start, deviation, seed, fall=0.0):
    """Simulated closes, which fall on the day after the referendum."""
    moves = np.random.default_rng(seed).normal(0, deviation, len(DAYS))
    moves[BREXIT] = np.log1p(-fall)
    return pd.Series(start * np.exp(moves.cumsum()), DAYS)


RATES = pd.DataFrame({"GBPUSD": walk(1.55, 0.005, 1, fall=0.1), "USDJPY": walk(110, 0.005, 2)})
MARKET = walk(1, 0.01, 3, fall=0.2)
CLOSES = pd.DataFrame({f"S{at}": MARKET * walk(100, 0.002, 10 + at) for at in range(8)})


def changed(frame, column, rows, change):
    frame = frame.copy()
    frame.loc[DAYS[rows], column] = change(frame[column].iloc[rows])
    return frame


def test_a_rate_may_be_inverted_or_crossed_and_a_real_fall_stays():
    crossed = exchange_rate("JPY", "GBP", RATES)
    assert (crossed.pair, crossed.findings) == ("JPYGBP", ())
    np.testing.assert_allclose(crossed.closes, 1 / RATES["USDJPY"] / RATES["GBPUSD"])


def test_a_devaluation_stays_and_is_hidden_from_models_until_its_verdict():
    rates = changed(RATES, "GBPUSD", slice(100, None), lambda rate: rate * 0.75)
    quotes = exchange_rate("GBP", "USD", rates).on(DAYS)
    np.testing.assert_allclose(quotes["close"], rates["GBPUSD"])
    assert daily_returns(quotes).iloc[99:104].isna().tolist() == [False, True, True, True, False]


@pytest.mark.parametrize("row", [0, 150, -1])
@pytest.mark.parametrize(
    "fault", [lambda x: 100 * x, lambda x: x / 100, lambda x: 10 * x, lambda x: 1 / x]
)
def test_one_bad_print_changes_no_other_day(row, fault):
    if row == 0 and fault(2.0) == 0.5:
        row = 1  # an upside-down first quote is refused, as a flip
    rate = exchange_rate("GBP", "JPY", changed(RATES, "USDJPY", [row], fault))
    right = RATES["GBPUSD"] * RATES["USDJPY"]
    assert len(rate.closes) >= len(DAYS) - 2
    np.testing.assert_allclose(rate.closes, right[rate.dates], rtol=0.02)
    assert rate.findings


@pytest.mark.parametrize(
    ("pair", "rows", "fault", "message"),
    [
        ("GBPUSD", slice(None), lambda x: 1 / x, "call it USDGBP"),
        ("USDJPY", slice(None), lambda x: 1 / x, "call it JPYUSD"),
        ("GBPUSD", slice(300, None), lambda x: 1 / x, "upside down on 2016-08-04"),
        ("USDJPY", slice(None), lambda x: x / 100, "JPY that a single USD buys"),
        ("GBPUSD", slice(None), lambda x: x.iloc[0], "one quote that is repeated"),
        ("USDJPY", slice(-30, None), lambda x: x.iloc[0], "one quote that is repeated"),
    ],
)
def test_an_inverted_or_frozen_rate_is_refused(pair, rows, fault, message):
    rates = changed(RATES, pair, rows, fault)
    with pytest.raises(InputError, match=message):
        exchange_rate("GBP", "JPY", rates).require_cover(DAYS[-1], DAYS[-1])


def test_the_move_across_a_long_gap_is_no_days_return():
    rates = RATES.drop([*DAYS[50:80], DAYS[100]])
    returns = daily_returns(exchange_rate("GBP", "USD", rates).on(DAYS))
    assert np.isnan(returns.iloc[80])
    assert returns.iloc[101] == pytest.approx(np.log(RATES["GBPUSD"]).diff(2).iloc[101])


def test_historical_simulation_takes_no_stocks_move_for_a_rates():
    returns = np.log(pd.concat([CLOSES, RATES["GBPUSD"]], axis=1)).diff().to_numpy(copy=True)
    returns[:-100, -1] = np.nan
    exposed, hedged = [1 / 8] * 8 + [1], [1 / 8] * 8 + [0]
    weights, origin = np.array([[exposed], [hedged]]), np.array([len(DAYS) - 1])
    figures = historical_simulation(returns, origin, [1], weights, rates=1)[1]
    for own, days, found in zip((exposed, hedged), (100, len(DAYS) - 1), figures, strict=True):
        outcomes = np.nan_to_num(np.expm1(returns[-days:])) @ own
        assert found[0, 1] == pytest.approx(np.quantile(outcomes, 0.05, method="inverted_cdf"))


def replayed(start, end, closes=CLOSES, rates=RATES):
    received = MarketPrices(LONDON, closes, "simulated")
    universe = Universe(Listings([received], rates), [clean_prices(received)], "USD", ("GBP",))
    return replay(pd.Series({"S0": 1.0, "GBPUSD": 1.0}), universe, start, end)


def true_return(start, end):
    dollars = CLOSES["S0"] * RATES["GBPUSD"]
    return dollars.iloc[end] / dollars.iloc[start] - 1


@pytest.mark.parametrize("fault", [lambda x: np.nan, lambda x: CLOSES["S0"].iloc[BREXIT - 2]])
@pytest.mark.parametrize(("start", "end"), [(-1, 0), (-1, 9), (-9, 2), (-1, 40)])
def test_a_replay_over_a_gap_in_a_stock_has_its_markets_fall(fault, start, end):
    closes = changed(CLOSES, "S0", slice(BREXIT - 1, BREXIT + 20), fault)
    parts = replayed(BREXIT + start, BREXIT + end, closes)
    assert parts["return"].sum() == pytest.approx(true_return(BREXIT + start, BREXIT + end), 0.1)
    assert parts.loc["S0", "stood_in"] > 0


def test_a_gap_inside_a_replay_changes_nothing():
    gap = DAYS[BREXIT - 5 : BREXIT + 20]
    parts = replayed(BREXIT - 9, BREXIT + 30, CLOSES.drop(gap), RATES.drop(gap))
    assert parts["return"].sum() == pytest.approx(true_return(BREXIT - 9, BREXIT + 30))
    assert not parts["stood_in"].any()


@pytest.mark.parametrize("days", [1, 20])
@pytest.mark.parametrize("lacking", ["rate", "frozen rate", "market"])
def test_a_replay_that_ends_where_nothing_is_a_proxy_is_refused(days, lacking):
    gap = DAYS[BREXIT : BREXIT + days]
    inputs = {
        "rate": {"rates": RATES.drop(gap)},
        "frozen rate": {"rates": RATES.drop(gap).reindex(DAYS).ffill()},
        "market": {"closes": CLOSES.drop(gap)},
    }[lacking]
    with pytest.raises(InputError, match=f"on 2016-06-23 or {DAYS[BREXIT + days]:%F}"):
        replayed(BREXIT - 1, BREXIT, **inputs)
    parts = replayed(BREXIT - 1, BREXIT + days, **inputs)
    assert parts["return"].sum() == pytest.approx(true_return(BREXIT - 1, BREXIT + days))


def test_a_rates_last_quote_stands_on_its_own_holiday():
    assert replayed(99, 100, rates=RATES.drop(DAYS[100])).loc["GBPUSD", "return"] == 0
