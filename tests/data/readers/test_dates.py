import pandas as pd
import pytest

from drnflow.data.markets import Market
from drnflow.data.readers import read_closes
from drnflow.errors import InputError
from tests.data.readers.samples import assert_reads, made_up_closes, save

CLOSES = made_up_closes()
DAYS = CLOSES.index


def since_1970(zone, unit):
    return DAYS.tz_localize(zone).as_unit(unit).asi8


@pytest.mark.parametrize(
    ("title", "cells"),
    [
        ("diena", DAYS.strftime("%Y%m%d")),
        (None, DAYS.strftime("%Y%m%d")),
        ("date", DAYS.strftime("%Y%m%d.0")),
        ("diena", DAYS.strftime("%d%b%Y").str.lower()),
        ("date", (DAYS - pd.Timestamp("1960-01-01")).days),
        ("date", (DAYS - pd.Timestamp("1970-01-01")).days),
        ("time", since_1970("UTC", "s")),
        ("time", since_1970("America/Chicago", "ms")),
        ("time", since_1970("Asia/Seoul", "us")),
        ("time", since_1970("Europe/Paris", "ns")),
    ],
)
def test_dates_without_dashes(tmp_path, title, cells):
    assert_reads(save(tmp_path, CLOSES.set_axis(pd.Index(cells, name=title)).to_csv()), CLOSES)


def test_day_numbers_that_fit_several_origins(tmp_path):
    with pytest.raises(InputError, match="'22349' could be 1961-03-09 or 2021-03-10"):
        read_closes(save(tmp_path, "date,A\n22349,1.5\n"))


def test_the_calendar_places_afternoon_stamps():
    days = Market("riyadh", "XSAU").trading_days(DAYS[0], pd.Timestamp("2021-04-30"))[: len(DAYS)]
    assert days.day_of_week.max() == 6
    closes = CLOSES.set_axis(days)
    assert_reads(closes.shift(15, "h"), closes, calendar="XSAU")
    for tokyo in (CLOSES, CLOSES[1:3]):  # the second has no Sunday to give it away
        assert_reads(tokyo.tz_localize("Asia/Tokyo").tz_convert("UTC"), tokyo, calendar="XTKS")


@pytest.mark.parametrize(
    ("form", "order"), [("%d/%m/%Y", "day"), ("%m/%d/%Y", "month"), ("%Y-%m-%d", None)]
)
def test_the_reading_gives_the_order_of_its_dates(tmp_path, form, order):
    assert read_closes(save(tmp_path, CLOSES.to_csv(date_format=form))).date_order == order
