import numpy as np
import pandas as pd
import pytest

from drnflow import InputError
from drnflow.data.cleaning import calendar_fit
from drnflow.data.cleaning.calendar_fit import check_calendar
from drnflow.data.cleaning.steps import clean_prices
from drnflow.data.market_prices import MarketPrices
from drnflow.data.markets import Market


def closes_on(days):
    steps = np.random.default_rng(0).normal(0, 0.01, (len(days), 8))
    return pd.DataFrame(100 * np.exp(steps.cumsum(axis=0)), days, list("ABCDEFGH"))


def days_of(calendar, first="2021-01-01", last="2023-12-31"):
    return Market("any", calendar).trading_days(pd.Timestamp(first), pd.Timestamp(last))


@pytest.fixture
def no_search(monkeypatch):
    monkeypatch.setattr(calendar_fit, "_stock_exchanges", lambda: pytest.fail("it is slow"))


@pytest.mark.parametrize("filled", [False, True])
@pytest.mark.parametrize(
    ("right", "given"), [("XLON", "XETR"), ("XTKS", "XLON"), ("XETR", "XNYS"), ("XPAR", "XLON")]
)
def test_another_exchanges_prices_are_refused_and_the_one_named_fits(right, given, filled):
    closes = closes_on(days_of(right))
    if filled:
        closes = closes.asfreq("B").ffill()
    with pytest.raises(InputError, match=f"give calendar=.*{right}"):
        check_calendar(Market("mine", given), closes)
    assert check_calendar(Market("mine", right), closes) == []


def test_absent_days_and_short_files_are_no_reason_to_doubt(no_search):
    days = days_of("XLON")
    patchy = days.delete([*range(100, 130), 7, 200, 310, 420, 555, 600, 701])
    assert check_calendar(Market("mine", "XLON"), closes_on(patchy)) == []
    assert check_calendar(Market("mine", "XETR"), closes_on(days[:110])) == []
    assert check_calendar(Market("mine", "XLON"), closes_on(days[:0])) == []


def test_prices_that_fit_no_exchange_are_listed(no_search):
    closes = closes_on(pd.bdate_range("2021-01-01", "2023-12-31"))
    assert [each.kind for each in check_calendar(Market("mine", "XTKS"), closes)] == [
        "wrong_calendar"
    ]


@pytest.mark.parametrize(
    ("name", "calendar"),
    [("ftse100", "XLON"), ("dow30", "XNYS"), ("nikkei225", "XTKS"), ("sp500", "XNYS")],
)
def test_real_prices_fit_their_own_calendar_only(shared, name, calendar, monkeypatch):
    closes = pd.read_parquet(shared / "prices" / f"{name}.parquet")
    with pytest.raises(InputError, match=f"give calendar=.*{calendar}"):
        check_calendar(Market(name, "XETR"), closes)
    monkeypatch.delattr(calendar_fit, "_stock_exchanges")  # the slow search is not needed
    assert check_calendar(Market(name, calendar), closes) == []


@pytest.mark.parametrize("filled", [False, True])
def test_past_a_calendars_end_the_prices_show_the_holidays(filled):
    shanghai = Market("mine", "XSHG")
    end = shanghai.calendar_end()
    weekdays = shanghai.trading_days(end - pd.Timedelta(days=90), end + pd.Timedelta(days=120))
    later = weekdays[weekdays > end]
    holidays, outage = later[[0, *range(20, 26)]], later[40:55]
    closes = closes_on(weekdays.difference(holidays).difference(outage))
    if filled:
        closes = closes.reindex(weekdays).ffill()

    received = MarketPrices(shanghai, closes, "test")
    cleaned = clean_prices(received, weekdays[0], weekdays[-1])
    assert cleaned.dates.equals(weekdays.difference(holidays))
    assert cleaned.dates[np.isnan(cleaned.prices).all(axis=1)].equals(outage)
    assert [each.date for each in cleaned.findings if each.kind == "calendar_ended"] == [end]

    in_holiday = MarketPrices(received.market, closes.loc[: later[23]], "test")
    assert in_holiday.market.holidays == (later[0],)


def test_a_table_that_merges_exchanges_is_not_sent_to_the_calendar_of_most_of_its_stocks():
    random, parts = np.random.default_rng(0), []
    for code, stocks in {"XLON": 10, "XNYS": 3, "XTKS": 20}.items():
        days = Market(code, code).trading_days(*pd.to_datetime(["2007-01-04", "2015-12-30"]))
        steps = random.normal(0, 0.01, (len(days), stocks))
        parts.append(pd.DataFrame(np.exp(steps.cumsum(axis=0)), days).add_prefix(code))
    assert check_calendar(Market("world", "24/5"), pd.concat(parts, axis=1, sort=True)) == []
