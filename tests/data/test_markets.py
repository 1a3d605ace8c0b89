import os
import subprocess
import sys

import exchange_calendars
import pandas as pd
import pytest

from drnflow.data import markets
from drnflow.data.markets import Market

EASTER = pd.Timestamp("2024-03-28"), pd.Timestamp("2024-04-02")


@pytest.mark.parametrize("code", ["XLON", "XNYS", "XTKS", "XHKG"])
def test_closing_times_are_those_of_exchange_calendars(code):
    first, last = pd.Timestamp("2000-01-01"), pd.Timestamp("2026-12-31")
    closes = Market("any", code).closing_times(first, last)
    expected = exchange_calendars.get_calendar(code, start=first, end=last).closes
    assert closes.to_dict() == expected.to_dict()


def test_holidays_before_1970_are_known():
    days = Market("any", "XNYS").trading_days(
        pd.Timestamp("1967-07-03"), pd.Timestamp("1967-07-05")
    )
    assert days.day.tolist() == [3, 5]


def test_a_calendar_goes_on_after_its_end_with_its_weekdays_and_closing_time():
    shanghai = Market("any", "XSHG")
    end = shanghai.calendar_end()
    days = shanghai.trading_days(end - pd.Timedelta(days=10), end)
    later = shanghai.extended(days, 7)[len(days) :]
    assert later.tolist() == pd.bdate_range(end + pd.Timedelta(days=1), periods=7).tolist()
    assert set(shanghai.closing_times(later[0], later[-1]).dt.hour) == {7}
    assert shanghai.last_finished_day(later[3].tz_localize("UTC")) == later[2]


def test_a_later_process_needs_no_exchange_calendars():
    Market("any", "XLON").trading_days(*EASTER)
    assert markets.cache_folder().is_relative_to(os.environ["DRNFLOW_CACHE"])
    code = (
        "import sys; from drnflow.data.markets import find_market as find;"
        "print(find('ftse100', {}).time_zone(), 'exchange_calendars' in sys.modules)"
    )
    printed = subprocess.check_output([sys.executable, "-c", code], text=True)
    assert printed.split() == ["Europe/London", "False"]


@pytest.mark.parametrize("damage", [b"", b'{"days": [1, 2', b"[]", b"{}", None])
def test_a_damaged_or_unwritable_cache_changes_no_result(tmp_path, monkeypatch, damage):
    monkeypatch.setenv("DRNFLOW_CACHE", str(tmp_path))
    uncached = markets._schedule.__wrapped__
    if damage is None:
        markets.cache_folder().touch()
    else:
        uncached("XLON", 2024, 2024)
        (file,) = markets.cache_folder().iterdir()
        file.write_bytes(damage)
    assert uncached("XLON", 2024, 2024).closes[slice(*EASTER)].index.day.tolist() == [28, 2]
