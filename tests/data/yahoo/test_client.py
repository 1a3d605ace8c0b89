import logging

import numpy as np
import pandas as pd
import pytest
import yfinance

from drnflow.data.yahoo import client as source
from drnflow.data.yahoo.client import Failure, fetch_histories
from drnflow.data.yahoo.splicing import Reply
from tests import fake_yahoo as fake
from tests.fake_yahoo import fake_yahoo

DAYS = pd.bdate_range("2024-03-25", "2024-04-05", unit="ns")  # London's clocks change on 31 March
TICKERS = ["AAA.L", "1111.T", "AAA", "M&M.NS", "^AAA", "AAA=X"]
CLOSES = pd.DataFrame(dict.fromkeys(TICKERS, 100.0 + np.arange(len(DAYS))), DAYS)
EVENING = pd.Timestamp("2024-04-05 22:00Z")


@pytest.fixture
def yahoo():
    with fake_yahoo(CLOSES) as server:
        yield server


def fetch(*tickers, start=DAYS[0], last_day=DAYS[-1], now=EVENING):
    return dict(fetch_histories(dict.fromkeys(tickers, start), last_day, now))


def test_every_exchange_and_kind_of_symbol_keeps_its_local_dates_and_last_day(yahoo):
    replies = fetch(*TICKERS)
    for ticker in TICKERS:
        assert replies[ticker].closes.to_dict() == CLOSES[ticker].to_dict()
    assert yahoo.take_asked() == set(TICKERS)


def test_a_known_ticker_costs_one_request(yahoo):
    fetch("AAA.L")
    yahoo.take_asked()
    fetch("AAA.L")
    assert len(yahoo.requests) == 1


def test_closes_are_adjusted_and_not_repaired(yahoo):
    yahoo.pay_dividend("AAA.L", DAYS[2], 0.05)
    yahoo.rescale_from("AAA.L", DAYS[4], 0.01)
    yahoo.split("AAA.L", DAYS[6], 4, adjusted=False)
    yahoo.rescale_from("AAA.L", DAYS[8], 0.5)
    reply = fetch("AAA.L")["AAA.L"]
    assert reply.closes.to_dict() == yahoo.closes["AAA.L"].to_dict()
    assert reply.splits == {DAYS[6]: 4}


def test_null_zero_and_absent_closes_are_missing(yahoo):
    yahoo.closes.loc[DAYS[-1], "AAA"] = np.nan
    yahoo.closes.loc[DAYS[3], "AAA"] = 0.0
    yahoo.omit("AAA", DAYS[5])
    assert list(fetch("AAA")["AAA"].closes.index) == list(DAYS.delete([3, 5, 9]))


def test_a_bar_of_a_session_that_is_still_open_is_dropped_whatever_day_was_asked_for(yahoo):
    yahoo.trading_until["AAA"] = pd.Timestamp("2024-04-05 20:00Z")
    for time, last in [("17:00", DAYS[-2]), ("20:10", DAYS[-2]), ("20:30", DAYS[-1])]:
        reply = fetch("AAA", now=pd.Timestamp(f"2024-04-05 {time}Z"))["AAA"]
        assert reply.closes.index[-1] == last


@pytest.mark.parametrize("fault", [fake.HTML_PAGE, fake.DOWN_PAGE, fake.SERVER_ERROR])
def test_a_retry_gets_past_the_cached_failure(yahoo, fault):
    fetch("AAA.L")
    yahoo.fail("AAA.L", fault, times=2)
    assert len(fetch("AAA.L")["AAA.L"].closes) == len(DAYS)


def test_an_html_page_in_place_of_the_time_zone_is_retried(yahoo):
    yahoo.fail("AAA.L", fake.HTML_PAGE, times=1)
    assert len(fetch("AAA.L")["AAA.L"].closes) == len(DAYS)


def test_a_ticker_that_always_fails_is_a_failure_and_blocks_no_other(yahoo):
    broken = [f"BAD{number}" for number in range(12)]
    for ticker in broken:
        yahoo.fail(ticker, fake.HTML_PAGE)
    results = fetch(*broken, "AAA")
    assert {type(results[ticker]) for ticker in broken} == {Failure}
    assert len(results["AAA"].closes) == len(DAYS)


def test_answers_without_prices_are_not_failures(yahoo):
    fetch("AAA")
    yahoo.fail("AAA", fake.DELISTED)
    yahoo.fail("AAA.L", fake.EMPTY)
    yahoo.closes["1111.T"] = np.nan
    yahoo.fail("ODD", (200, "{}"))
    results = fetch("AAA", "AAA.L", "1111.T", "ODD", "NEVER1", "NEVER2", "NEVER3")
    assert all(isinstance(reply, Reply) and reply.closes.empty for reply in results.values())
    assert "delisted" in results["AAA"].remark
    assert {results[f"NEVER{n}"].remark for n in "123"} == {"Yahoo does not know this symbol"}


def test_waits_grow_and_a_rate_limit_that_lifts_is_outlasted(yahoo, monkeypatch):
    waits = []

    def sleep(seconds):
        waits.append(seconds)
        if len(waits) == 3:
            yahoo.recover()

    monkeypatch.setattr(source, "sleep", sleep)
    yahoo.rate_limit_after = 2
    assert {type(result) for result in fetch(*TICKERS).values()} == {Reply}
    assert waits == pytest.approx([0.005, 0.01, 0.02])


def test_a_silent_server_is_given_up_on(yahoo, monkeypatch):
    monkeypatch.setattr(source, "SILENCE_LIMIT_SECONDS", 0.2)
    yahoo.fail("AAA", fake.SILENCE)
    assert fetch("AAA") == {"AAA": Failure("no reply in time")}


def test_a_users_own_yfinance_is_left_as_it_was_and_nothing_is_printed(yahoo, monkeypatch, capfd):
    monkeypatch.setattr(logging.getLogger("yfinance"), "propagate", False)  # past pytest's handler
    yahoo.offline = True
    assert "ConnectionError" in fetch("AAA")["AAA"].reason
    assert yfinance.config.debug.hide_exceptions is True
    assert capfd.readouterr() == ("", "")


def test_recorded_replies(yahoo, shared):
    folder = shared / "yahoo_replies"
    yahoo.fail("AAPL", (200, (folder / "AAPL_split_and_dividend.json").read_text()))
    for ticker in ["OCDO.L", "WSU.DE"]:
        yahoo.fail(ticker, (200, (folder / f"{ticker}.json").read_text()))
    fetch("AAA")
    yahoo.fail("AAA", (400, (folder / "error_400_BEKE.json").read_text()))

    replies = fetch("AAPL", "OCDO.L", "WSU.DE", "AAA", start=pd.Timestamp("2020-01-01"))

    assert replies["AAPL"].closes["2020-08-31"] == pytest.approx(125.826736)
    assert replies["AAPL"].splits == {pd.Timestamp("2020-08-31"): 4}
    assert replies["OCDO.L"].closes.to_dict() == {pd.Timestamp("2020-01-02"): 1259.5}
    assert replies["WSU.DE"].closes["2023-08-08"] == pytest.approx(31.448442)
    assert replies["AAA"].closes.empty
    assert "Data doesn't exist" in replies["AAA"].remark
