import numpy as np
import pandas as pd
import pytest

from drnflow import limits
from drnflow.data.readers import read_closes
from drnflow.errors import InputError
from tests.data.readers.samples import as_long, assert_reads, made_up_closes, save

GOOD = "date,A,B\n2021-03-15,1.5,2.5\n"
LAST = "\n2021-03-17,1.5,2.5\n"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "it is empty"),
        ("date,A,B\n", "no rows with a date"),
        ("2021-03-15,1.5,2.5" + LAST, "no header"),
        ("ticker,2021-03-15,2021-03-16\nA,1.5,2.5\n", "no rows with a date"),
        (GOOD + "\n2021-03-16,about 2,2.5", "row 4, column 'A': 'about 2' is not a number"),
        (GOOD + '2021-03-16,1.5,"2,5"', "row 3, column 'B': '2,5' is not a number"),
        (GOOD + "2021-02-30,1.5,2.5", "row 3, column 'date': '2021-02-30' is not a date"),
        (GOOD + "16/03/2021,1.5,2.5" + LAST, "row 3, column 'date': '16/03/2021' is not a date"),
        (GOOD + "2021-03-1x,1.5,2.5", "row 3, column 'date': '2021-03-1x' is not a date"),
        (GOOD + ",1.5,2.5" + LAST, "row 3, column 'date': '' is not a date"),
        ("date,A,B\nMonday,1,2" + LAST, "row 2, column 'date': 'Monday' is not a date"),
        (GOOD + "0021-03-16,1.5,2.5", "row 3.*Correct the year"),
        ("date,A\n21/03/15,1\n21/03/16,2\n", "may start with its year"),
        ("date,A\n13/03/2021,1\n03/14/2021,2\n", "row 3.*not in the form of the others"),
        (GOOD + "2021-03-16,1,234.5,2.5", "row 3: 4 cells, where the header has 3"),
        (GOOD + "2021-03-16,1.", "row 3: 2 cells, where the header has 3"),
        ('date,close,name\n2021-03-15,1,"A\n2021-03-16,1,A\n', "never closed"),
        (GOOD + "2021-03-15,1.5,2.6", "row 2: B closes at 2.5 on 2021-03-15, but at 2.6 in row 3"),
        ("date,A,A\n2021-03-15,1,2\n", "A closes at 1.0 on 2021-03-15, but at 2.0"),
        ("date,,B\n2021-03-15,1.5,2.5\n", "column 2: it has values, but no name"),
        ("date,ticker,close\n2021-03-15,,1\n", "row 2, column 'ticker': the ticker is empty"),
        ("Date,Open,High,Low\n2021-03-15,1,2,1\n", "no column is known to be a close.*Give one"),
        ("Date,Close,Date,Close\n2021-03-15,1,2021-03-16,2\n", "Put its ticker above it"),
        ("Date,Close,Close\n2021-03-15,1,2\n", "all look like the close"),
        (",Open,Open\nDate,A,B\n2021-03-15,1,2\n", "says 'Close'"),
        ("date,A\n2021-03-15,null\n2021-03-16,null\n", "every price is missing"),
        ("date,A\n2021-03-15,0.5%\n", "'0.5%' looks like a return"),
    ],
)
def test_the_message_names_the_file_and_the_place(tmp_path, text, message):
    with pytest.raises(InputError, match=rf"prices\.csv.*{message}"):
        read_closes(save(tmp_path, text))


def test_date_order_breaks_ties_only(tmp_path):
    path = save(tmp_path, "date,A\n01/01/2021,1\n01/02/2021,2\n")
    with pytest.raises(InputError, match=r"row 3.*2021-02-01 or 2021-01-02.*date_order"):
        read_closes(path)
    assert read_closes(path, date_order="day").closes.index[1] == pd.Timestamp("2021-02-01")
    assert read_closes(path, date_order="month").closes.index[1] == pd.Timestamp("2021-01-02")
    path = save(tmp_path, "date,A\n01/02/2021,1\n13/02/2021,2\n")
    assert read_closes(path, date_order="month").closes.index[0] == pd.Timestamp("2021-02-01")


@pytest.mark.parametrize(
    ("cell", "point", "comma"), [("1.234", 1.234, 1234), ("1,234", 1234, 1.234)]
)
def test_decimal_breaks_ties_only(tmp_path, cell, point, comma):
    text = f"date;A\n2021-03-15;999\n2021-03-16;{cell}\n"
    path = save(tmp_path, text)
    with pytest.raises(InputError, match=r"row 3, column 'A'.*decimal"):
        read_closes(path)
    assert read_closes(path, decimal="point").closes.iat[1, 0] == point
    assert read_closes(path, decimal="comma").closes.iat[1, 0] == comma
    path = save(tmp_path, text + "2021-03-17;1,5\n")
    assert read_closes(path, decimal="point").closes.iat[1, 0] == comma


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("a.csv", "not UTF-8"),
        ("a.xlsx", "not a sound .xlsx"),
        ("a.parquet", "not a sound .parquet"),
        ("a.pdf", "save it as one of"),
    ],
)
def test_unreadable_files(tmp_path, name, message):
    with pytest.raises(InputError, match="No such file"):
        read_closes(tmp_path / name)
    with pytest.raises(InputError, match="holds no file"):
        read_closes(tmp_path)
    (tmp_path / name).write_bytes("date,Société\n".encode("latin-1"))
    with pytest.raises(InputError, match=message):
        read_closes(tmp_path / name)


@pytest.mark.parametrize(
    "convert",
    [
        lambda closes: closes.pct_change(),
        lambda closes: 100 * np.log(closes).diff(),
        lambda closes: closes / closes.shift(),
        lambda closes: closes.assign(NA=closes["NA"].pct_change()),
        lambda closes: as_long(closes.pct_change()),
    ],
)
def test_returns_are_refused(convert):
    with pytest.raises(InputError, match="look like returns"):
        read_closes(convert(made_up_closes()))


def test_odd_prices_are_not_taken_for_returns():
    closes = made_up_closes(250)
    for odd in (closes / closes.iloc[0], closes - closes.median(), closes / 1e4, closes * 0 + 1):
        assert_reads(odd, odd)


@pytest.mark.parametrize(
    ("limit", "value", "unit"),
    [
        ("MAX_FILE_BYTES", 100, "bytes"),
        ("MAX_TICKERS", 5, "tickers"),
        ("MAX_DAYS", 24, "days"),
        ("MAX_PRICES", 100, "cells"),
    ],
)
@pytest.mark.parametrize("shape", [pd.DataFrame.reset_index, as_long])
def test_limits_come_before_the_numbers(tmp_path, monkeypatch, shape, limit, value, unit):
    monkeypatch.setattr(limits, limit, value)
    text = shape(made_up_closes()).to_csv(index=False, float_format="%.2f").replace(".1", ".x")
    with pytest.raises(InputError, match=f"{unit}, and the limit is {value}"):
        read_closes(save(tmp_path, text))


def test_a_short_long_table_that_would_pivot_to_a_huge_one():
    days = pd.date_range("1970-01-01", periods=15_000)
    with pytest.raises(InputError, match="225,000,000 prices"):
        read_closes(pd.DataFrame({"date": days, "ticker": range(15_000), "close": 1.0}))


def test_a_workbook_that_unzips_past_the_limit(tmp_path, monkeypatch):
    path = tmp_path / "prices.xlsx"
    made_up_closes().to_excel(path, engine="openpyxl")
    monkeypatch.setattr(limits, "MAX_FILE_BYTES", path.stat().st_size)
    with pytest.raises(InputError, match="bytes once unzipped"):
        read_closes(path)


@pytest.mark.parametrize(
    "options", [{"date_order": "MDY"}, {"date_order": "Month"}, {"decimal": ","}]
)
def test_an_unknown_choice_is_not_taken_for_another(tmp_path, options):
    with pytest.raises(InputError, match=r"is unknown. Give .*='(day|point)' or"):
        read_closes(save(tmp_path, "date;A\n01/02/2021;1,234\n"), **options)


@pytest.mark.parametrize("source", [None, [1.5], {"A": [1.5]}, np.ones((2, 2))])
def test_a_source_that_is_no_table(source):
    with pytest.raises(InputError, match="Give a path or a DataFrame"):
        read_closes(source)


def test_a_column_of_bytes():
    with pytest.raises(InputError, match="column 'ticker': it holds bytes"):
        read_closes(pd.DataFrame({"date": ["2021-03-15"], "ticker": [b"\xff"], "close": [1.5]}))
