"""Results dates, features and exchange rates."""

import numpy as np
import pandas as pd
import pytest

from drnflow import InputError
from drnflow.data.readers import read_events, read_feature, read_rates
from tests.data.readers.samples import as_download, as_long, made_up_closes, save

EVENTS = ["7203,2021-01-28,before_open", "NA,2021-01-14,after_close", "NA,2021-04-15,"]
CHANGES = made_up_closes().diff().round(2).iloc[1:]


@pytest.mark.parametrize(
    "text",
    [
        "ticker,date,timing\n" + "\n".join(EVENTS[::-1] + EVENTS[:1]) + "\nNA,2021-01-14,\n",
        "Calendar\n\nSymbol;Date;Earnings Date;Time\nna;01.05.2021;14.01.2021;AMC\n"
        "na;01.05.2021;15.04.2021;TBD\n7203;01.05.2021;28.01.2021;Before Market Open\nSource: us\n",
        "tic,rdq,when,eps\nNA,20210114,post-market,1\n# moved\nNA,20210415\n7203,20210128,bmo,2\n",
    ],
)
def test_results_dates_as_people_save_them(tmp_path, text):
    assert read_events(save(tmp_path, text)).to_csv(index=False, header=False).split() == EVENTS


@pytest.mark.parametrize("rows", ["", "A,2021-01-14\n"])
def test_results_dates_need_no_timing_and_no_rows(tmp_path, rows):
    events = read_events(save(tmp_path, "ticker,date\n" + rows))
    assert events.columns.tolist() == ["ticker", "date", "timing"]
    assert events["timing"].isna().tolist() == [True] * len(rows.split())
    pd.testing.assert_frame_equal(read_events(events), events)


@pytest.mark.parametrize("date", ["", "TBA"])
def test_results_without_a_date_yet_are_set_aside_with_a_note(tmp_path, date):
    events = read_events(save(tmp_path, f"ticker,date\nA,2021-01-14\nB,{date}\n"))
    assert events["ticker"].tolist() == ["A"]
    assert len(events.attrs["notes"]) == 1


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "it is empty. Give a header of ticker, date"),
        ("ticker,quarter\nA,Q1\n", "no column for the date"),
        ("ticker,date\nA,2021-01-14\nB,soon\n", "row 3.*'soon' is not a date"),
        ("ticker,date,timing\nA,2021-01-14,lunch\n", "row 2.*write before_open or after_close"),
        ("ticker,date,timing\nA,2021-01-14,bmo\nA,2021-01-14,amc\n", "the other timing"),
    ],
)
def test_faulty_results_dates(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        read_events(save(tmp_path, text))


@pytest.mark.parametrize("values", [CHANGES, CHANGES * 0, np.sign(CHANGES) * 5000 + 9000])
def test_a_feature_may_be_any_numbers(tmp_path, values):
    long = as_long(values).rename(columns={"close": "surprise"})
    for source in (values, long, save(tmp_path, values.to_csv())):
        pd.testing.assert_frame_equal(read_feature(source), values, check_freq=False)


@pytest.mark.parametrize("title", ["VIX", "Volume", "Change %", "factor", "prc", "close", None])
def test_one_series_under_any_title(tmp_path, title):
    series = CHANGES["NA"].rename(title)
    for source in (series, series.to_frame(), save(tmp_path, series.to_csv())):
        assert read_feature(source).to_dict() == series.to_dict()


def test_a_downloads_close_is_the_feature(tmp_path):
    file = save(tmp_path, as_download(CHANGES["NA"]).to_csv())
    assert read_feature(file).to_dict() == CHANGES["NA"].to_dict()


@pytest.mark.parametrize("title", ["GBPUSD", "gbp/usd", "GBPUSD=X", "GBPUSD Curncy"])
def test_rates_are_named_by_their_pair(tmp_path, title):
    rates = read_rates(save(tmp_path, f"date,{title},JPYUSD\n2021-03-15,1.39,0.0092\n"))
    assert rates.to_dict("list") == {"GBPUSD": [1.39], "JPYUSD": [0.0092]}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "it is empty. Give a header"),
        ("date,USD,JPY\n2021-03-15,1.19,130.1\n", "called 'USD', 'JPY'.*such as GBPUSD"),
        ("date,GBPUSD\n2021-03-15,1.39\n2021-03-16,0\n", "GBPUSD is not above 0 on 2021-03-16"),
    ],
)
def test_faulty_rates(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        read_rates(save(tmp_path, text))
