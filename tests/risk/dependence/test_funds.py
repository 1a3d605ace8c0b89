import numpy as np
import pytest

from drnflow.risk.dependence.funds import RIDGE, _ridge_inverse
from tests.risk.dependence.two_sectors import daily_returns, dated, joint_of

STOCKS = [f"S{number}" for number in range(12)]
BOOK = dict.fromkeys(STOCKS, 1 / 12)


@pytest.fixture(scope="module")
def returns():
    """Simulated stocks, and a fund that holds them unevenly."""
    stocks = dated(daily_returns())
    simple = np.expm1(stocks) @ (np.arange(12, 0, -1) / 78)
    return stocks.assign(FUND=np.log1p(simple + np.random.default_rng(1).normal(0, 0.001, 700)))


def true_tracking_error(returns):
    return (np.expm1(returns[STOCKS]).mean(axis=1) - np.expm1(returns["FUND"])).std()


def test_a_fund_and_its_weights_are_found_unaided_and_no_stock_is_one(returns):
    funds = joint_of(returns).funds
    assert list(funds.index) == ["FUND"]
    assert funds.loc["FUND", STOCKS].to_numpy() == pytest.approx(
        np.arange(12, 0, -1) / 78, abs=0.03
    )
    assert joint_of(returns[STOCKS]).funds.empty


@pytest.mark.parametrize("error", [0.8, 1, 1.25])
def test_tracking_error_is_the_true_one_whatever_the_error_of_the_funds_own_forecast(
    returns, error
):
    quantiles = joint_of(returns).quantiles.to_numpy(copy=True)
    quantiles[-1] *= error
    joint = joint_of(returns, quantiles)
    tracking = joint.portfolio(BOOK, benchmark={"FUND": 1}).volatility
    assert tracking == pytest.approx(true_tracking_error(returns), rel=0.1)
    assert joint.quantiles.to_numpy() == pytest.approx(quantiles)


def test_a_fund_changes_nothing_among_the_stocks(returns):
    among = joint_of(returns).covariance().loc[STOCKS, STOCKS]
    assert among.to_numpy() == pytest.approx(joint_of(returns[STOCKS]).covariance(), rel=1e-9)


def test_a_fund_keeps_the_risk_of_constituents_that_have_no_forecast(returns):
    quantiles = joint_of(returns).quantiles.to_numpy(copy=True)
    quantiles[:6] = np.nan
    risk = joint_of(returns, quantiles).portfolio({"FUND": 1})
    assert risk.volatility == pytest.approx(returns["FUND"].std(), rel=0.1)


def test_a_halted_fund_keeps_its_own_wider_forecast(returns):
    quantiles = joint_of(returns).quantiles.to_numpy(copy=True)
    quantiles[-1] *= 2
    halted = returns.copy()
    halted.iloc[-3:, -1] = np.nan
    risk = joint_of(halted, quantiles).portfolio({"FUND": 1})
    assert risk.quantile(0.05) == pytest.approx(np.expm1(quantiles[-1, 1]), rel=0.02)


def test_the_order_of_the_columns_does_not_decide_which_twin_is_the_fund(returns):
    twice = returns.assign(COPY=returns["FUND"], INVERSE=-returns["FUND"])
    one, other = joint_of(twice), joint_of(twice.iloc[:, ::-1])
    assert list(one.funds.index) == list(other.funds.index)
    assert other.covariance().iloc[::-1, ::-1].to_numpy() == pytest.approx(
        one.covariance(), rel=1e-6
    )


@pytest.mark.parametrize("shape", [(60, 20), (20, 60)])
def test_the_ridge_inverse_is_the_plain_one_with_few_or_many_assets(shape):
    rows = np.random.default_rng(0).normal(size=shape)
    plain = np.linalg.inv(rows.T @ rows + RIDGE * np.eye(shape[1]))
    np.testing.assert_allclose(_ridge_inverse(rows), plain, atol=1e-10)
