"""What every per-stock model promises, whatever its accuracy."""

from dataclasses import replace

import numpy as np
import pytest

from drnflow import simulate_markets
from drnflow.errors import DrnflowError
from drnflow.models.baselines.ewma import EWMA
from drnflow.models.baselines.garch import GARCH
from drnflow.models.complete import completed
from drnflow.models.stocks import Pooled, VolatilityDRN
from tests.risk.margins.histories import fitted, history_of
from tests.small import small_prices

MODELS = [EWMA(), GARCH(), Pooled(), VolatilityDRN()]
CRASH, LISTING = "2011-07-20", "2011-08-02"
ORIGINS = np.arange(80, 130)

each_model = pytest.mark.parametrize("model", MODELS, ids=lambda model: model.name)


def eventful(through=None, change=lambda closes: closes):
    prices = small_prices(through)
    london = prices["sim_london"]
    london.loc[CRASH:, "SIML001"] *= 0.4
    london.loc[london.index < LISTING, "SIML004"] = None
    london.loc["2011-07-05":, "SIML005"] = None
    london.loc["2011-05-01":"2011-08-10", "SIML006"] = None
    return history_of(prices | {"sim_london": change(london.dropna(axis=1, how="all"))}, 3)


@pytest.fixture(scope="module")
def history():
    return eventful()


@pytest.fixture(scope="module")
def states(history):
    return {model: fitted(model, history, 80) for model in MODELS}


def widths(model, state, history, ticker):
    """Of the 90% band at each of the origins, over the median stock's."""
    quantiles = model.predict(state, history, ORIGINS).quantiles
    bands = quantiles[..., 7] - quantiles[..., 1]
    return bands[:, history.tickers.index(ticker)] / np.nanmedian(bands, axis=1)


def assert_rising(forecasts, history, origins):
    listed = history.listed[origins]
    assert (np.diff(forecasts.quantiles[listed].astype(np.float32)) > 0).all()
    assert np.isfinite(forecasts.quantiles[listed]).all()
    assert np.isnan(forecasts.quantiles[~listed]).all()
    if forecasts.dispersion_band is not None:
        assert (np.diff(forecasts.dispersion_band, prepend=0) > 0).all()


@each_model
def test_every_listed_stock_has_rising_quantiles_and_no_other_has_any(model, states, history):
    assert_rising(model.predict(states[model], history, ORIGINS), history, ORIGINS)


@each_model
def test_a_stock_on_its_first_day_is_like_the_others(model, states, history):
    relative = widths(model, states[model], history, "SIML004")
    day = history.dates.get_loc(LISTING) - ORIGINS[0]
    assert np.isnan(relative[day - 1])
    assert 0.6 < relative[day] < 1.6


@each_model
def test_a_crash_widens_the_band_while_hidden_and_once_it_shows(model, states, history):
    column, day = history.tickers.index("SIML001"), history.dates.get_loc(CRASH)
    shown = day + np.flatnonzero(~np.isnan(history.prices[day:, column]))[0]
    assert shown > day
    relative = widths(model, states[model], history, "SIML001")
    before, hidden, after = relative[np.array([day - 1, day, shown]) - ORIGINS[0]]
    assert hidden > 1.5 * before
    if model.name != "garch":  # which on so few days may find that shocks do not matter
        assert after > 1.2 * before


@each_model
@pytest.mark.parametrize("day", ["2011-06-28", CRASH, LISTING])
def test_a_daily_forecast_equals_the_backtests(model, states, history, day):
    whole = model.predict(states[model], history, ORIGINS)
    cut, row = eventful(day), history.dates.get_loc(day)
    alone = model.predict(fitted(model, cut, 80), cut, np.array([row]))
    columns, at = [history.tickers.index(ticker) for ticker in cut.tickers], row - ORIGINS[0]
    np.testing.assert_allclose(alone.quantiles[0], whole.quantiles[at, columns], atol=2e-7)
    if whole.dispersion_band is not None:
        np.testing.assert_allclose(alone.dispersion_band[0], whole.dispersion_band[at])


@each_model
def test_a_state_serves_when_tickers_are_renamed_and_reordered(model, states, history):
    changed = eventful(change=lambda closes: closes.iloc[:, ::-1].rename(columns={"SIML004": "A"}))
    order = [changed.tickers.index(name.replace("SIML004", "A")) for name in history.tickers]
    assert order != sorted(order)
    np.testing.assert_allclose(
        model.predict(states[model], changed, ORIGINS).quantiles[:, order],
        model.predict(states[model], history, ORIGINS).quantiles,
        atol=2e-7,
    )


@each_model
def test_prices_that_hardly_ever_move_still_give_a_forecast(model):
    closes = small_prices()["sim_london"]
    closes.iloc[:, :4] = 10.0
    closes.iloc[:, 4:6] = closes.iloc[::15, 4:6].reindex(closes.index).ffill()
    history = history_of({"sim_london": closes}, 1)
    assert_rising(model.predict(fitted(model, history, 80), history, ORIGINS), history, ORIGINS)


@each_model
def test_a_year_ahead_is_about_as_wide_as_the_root_of_time_says(model):
    closes = simulate_markets("2011-01-01", "2013-06-30", stocks=12)["sim_london"]
    history, origins = history_of({"sim_london": closes}, 250), np.arange(520, 550)
    forecasts = model.predict(fitted(model, history, 520), history, origins)
    assert_rising(forecasts, history, origins)
    normal_band = 3.29 * np.sqrt(250) * np.nanstd(history.raw_returns)
    band = np.median(forecasts.quantiles[..., 7] - forecasts.quantiles[..., 1])
    assert 0.5 < band / normal_band < 2


@pytest.mark.parametrize("share", [-0.1, 1.1, np.nan, None])
def test_a_results_share_must_be_a_share_for_each_stock(states, history, share):
    given = EWMA().predict(states[EWMA()], history, ORIGINS)
    shares = np.zeros(3) if share is None else np.full(given.quantiles.shape[:2], share)
    with pytest.raises(DrnflowError, match="results_share must"):
        completed(replace(given, results_share=shares), history, ORIGINS)


@each_model
def test_horizons_that_are_fitted_together_are_forecast_as_each_is_alone(model, states, history):
    together = model.fit_horizons(history.before(80), dict.fromkeys([1, 3]))
    _, at_three = model.predict_horizons(together, history, ORIGINS)
    alone = model.predict(states[model], history, ORIGINS)
    np.testing.assert_allclose(at_three.quantiles, alone.quantiles, atol=2e-7)
