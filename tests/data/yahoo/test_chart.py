import json

import numpy as np
import pandas as pd
import pytest

from drnflow.data.yahoo.chart import Cutoff, read_chart

LATER = pd.Timestamp("2026-01-05")
CUTOFF = Cutoff(LATER, LATER.tz_localize("UTC"), LATER.tz_localize("UTC"))


def read(bars, meta=None, **events):
    """`bars` has a close, an adj_close and a dividend by date."""
    times = (bars.index + pd.Timedelta(hours=8)).as_unit("s").asi8.tolist()
    paid = {
        at: {"date": at, "amount": it} for at, it in zip(times, bars["dividend"], strict=True) if it
    }
    chart = {
        "meta": {"exchangeTimezoneName": "Europe/London"} | (meta or {}),
        "timestamp": times,
        "events": {"dividends": paid} | events,
        "indicators": {
            "quote": [{"close": bars["close"].tolist()}],
            "adjclose": [{"adjclose": bars["adj_close"].tolist()}],
        },
    }
    return read_chart(
        200, json.dumps({"chart": {"result": [chart]}}).encode(), bars.index[0], CUTOFF
    )


def legal_and_general():
    columns = {"close": [251.1, 237.2], "adj_close": [250.9464, 237.2], "dividend": [0, 15.36]}
    return pd.DataFrame(columns, pd.to_datetime(["2025-04-23", "2025-04-24"]))


def test_an_ex_dividend_day_is_no_fall():
    assert read(legal_and_general()).closes.pct_change().iloc[-1] == pytest.approx(0.0062, abs=1e-4)


@pytest.mark.parametrize("name", ["RGL.L", "SERE.L", "KME.MI", "ABDP.L", "PSH.L"])
def test_recorded_histories_are_mended_or_left_alone_whenever_they_are_fetched(shared, name):
    bars = pd.read_csv(shared / "dividends" / f"{name}.csv", index_col=0, parse_dates=True)
    assert bool(read(bars).mended) == (name not in ("ABDP.L", "PSH.L"))
    for last in (*bars.index[bars["dividend"] > 0], bars.index[-1]):
        errors = np.log(read(bars[:last]).closes / bars["right_adj_close"][:last]).diff()
        assert errors.abs().max() < 1e-4


@pytest.mark.parametrize(
    ("share", "reported", "applied"),
    [
        *[(0.0003, 1, 1), (0.02, 1, 1), (0.3, 1, 1)],
        *[(0.01, 1, 0.01), (0.04, 1, 0.01), (0.2, 1, 0.01)],
        *[(0.003, 100, 1), (0.02, 100, 1), (0.004, 100, 100), (0.02, 100, 100), (0.004, 1, 100)],
    ],
)
def test_simulated_dividends_come_out_at_their_true_size(share, reported, applied):
    moves = 0.01 * np.random.default_rng(0).standard_t(4, 600)
    shares = np.where(np.arange(600) % 30 == 29, share, 0)
    bars = pd.DataFrame(index=pd.bdate_range("2020", periods=600))
    bars["close"] = np.cumprod((1 + moves) * (1 - shares))
    bars["dividend"] = reported * shares * bars["close"].shift(fill_value=0)
    bars["adj_close"] = bars["close"] / np.cumprod(1 - applied * shares)
    np.testing.assert_allclose(read(bars).closes.pct_change()[1:], moves[1:], atol=1e-9)


@pytest.mark.parametrize(
    "oddity",
    [
        {"splits": None},
        {"splits": {"1": None, "2": {"date": 1745481600, "numerator": None, "denominator": 1}}},
        {"dividends": {"1": {"date": None}, "2": {"date": 1745481600, "amount": None}}},
        {"meta": {"currentTradingPeriod": None}},
        {"meta": {"currentTradingPeriod": {"regular": {"end": None}}}},
    ],
)
def test_a_null_event_or_trading_period_costs_no_close(oddity):
    reply = read(legal_and_general(), **oddity)
    assert (len(reply.closes), reply.splits) == (2, {})
