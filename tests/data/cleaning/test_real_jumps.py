"""Real crashes and real faults, and faults planted among real closes."""

import numpy as np
import pandas as pd
import pytest

from drnflow.data.cleaning.steps import clean_prices
from drnflow.data.market_prices import MarketPrices
from drnflow.data.markets import Market
from drnflow.data.readers import read_closes


def cleaned(closes, calendar="XNYS", **more):
    received = MarketPrices(Market("any", calendar), closes, "test", **more)
    clean = clean_prices(received, closes.index[0], closes.index[-1])
    return pd.DataFrame(clean.prices, clean.dates, closes.columns)


@pytest.mark.parametrize("adjusted", [False, True])
@pytest.mark.parametrize("month", ["2011-10", "2018-11", "2020-03", "2020-11"])
def test_real_crashes_and_rebounds_are_all_kept(shared, month, adjusted):
    closes = read_closes(shared / "jumps" / f"sp500_{month}.csv").closes
    np.testing.assert_array_equal(cleaned(closes, adjusted=adjusted), closes)


def test_a_real_fall_of_a_third_is_no_split(shared):
    closes = pd.read_parquet(shared / "prices" / "sp500.parquet").loc["2017-08":"2017-12"]
    returns = cleaned(closes).pct_change()
    assert returns.at["2017-11-01", "EVHC"] == pytest.approx(-0.34, abs=0.005)


@pytest.mark.parametrize("source", ["yahoo", "adjusted", "unknown"])
def test_a_real_split_that_yahoo_dates_a_day_late_is_undone(shared, source):
    closes = read_closes(shared / "jumps" / "yahoo_4063.T.csv").closes.set_axis(["A"], axis=1)
    splits = pd.DataFrame({"ticker": ["A"], "date": pd.Timestamp("2023-03-30"), "ratio": 5.0})
    more = {"yahoo": {"splits": splits}, "adjusted": {"adjusted": True}, "unknown": {}}[source]
    returns = cleaned(closes, "XTKS", **more).pct_change()
    assert returns.at["2023-03-29", "A"] == pytest.approx(0.0155, abs=1e-4)


def test_tokyos_stretches_on_a_wrong_scale_leave_no_leap(shared):
    closes = pd.read_parquet(shared / "prices" / "nikkei225.parquet").loc["2003":"2009"]
    moves = np.log(cleaned(closes, "XTKS")).ffill(limit=10).diff()
    assert moves[["2768.T", "9432.T"]].abs().max().max() < 0.3
    assert moves.loc["2007":, ["2269.T", "9020.T"]].max().max() < 0.3


@pytest.fixture(scope="module")
def london(shared):
    closes = pd.read_parquet(shared / "prices" / "ftse100.parquet").loc["2007":"2012"]
    return cleaned(closes, "XLON")


@pytest.mark.parametrize(
    ("factors", "days", "real", "least"),
    [
        ([1 / 2, 1 / 3, 1 / 4, 1 / 10], None, False, 0.95),
        ([100, 1 / 100], None, False, 0.99),
        ([0.1, 0.5, 0.7, 1.4, 2, 10], 1, False, 0.95),
        ([1.3, 1.5, 2, 2.3, 2 / 3], None, True, 0.99),
    ],
)
def test_planted_faults_go_and_planted_bids_and_falls_stay(london, factors, days, real, least):
    random = np.random.default_rng(0)
    closes = london.to_numpy().copy()
    columns = np.tile(np.arange(closes.shape[1]), 4)
    rows = 50 + 350 * (np.arange(len(columns)) // closes.shape[1])
    rows += random.integers(300, size=len(rows))
    for row, column in zip(rows, columns, strict=True):
        closes[row : days and row + days, column] *= random.choice(factors)
    after = cleaned(pd.DataFrame(closes, london.index, london.columns), "XLON").to_numpy()
    true, given, scored = (
        table[rows, columns] / table[rows - 1, columns]
        for table in (london.to_numpy(), closes, after)
    )
    right = np.isclose(scored, given if real else true) | (np.isnan(scored) & (not real))
    assert right[~np.isnan(true)].mean() >= least


def test_a_file_with_stray_closes_on_another_scale_is_not_taken_for_adjusted(shared):
    moves = cleaned(pd.read_parquet(shared / "prices" / "ftse100.parquet"), "XLON").pct_change()
    assert abs(moves.at["2012-01-30", "DC.L"]) < 0.05
    assert moves.loc["2015", "BLT.L"].abs().max() < 0.1
