"""A file as people save it gives the same closes as a clean one."""

import csv

import pandas as pd
import pytest

from drnflow.data.readers import read_closes
from tests.data.readers.samples import as_download, as_long, assert_reads, made_up_closes, save

CLOSES = made_up_closes()
SHAPES = {
    "wide": (CLOSES.reset_index(), CLOSES),
    "long": (as_long(CLOSES), CLOSES),
    "download": (
        as_download(CLOSES["7203"]).rename_axis("date").reset_index(),
        CLOSES[["7203"]],
    ),
}


def written(frame, **options):
    return frame.to_csv(index=False, lineterminator="\n", **options)


def zoned(frame, zone, then=None, hours=0):
    stamps = (frame["date"] + pd.Timedelta(hours=hours)).dt.tz_localize(zone)
    return written(frame.assign(date=stamps.dt.tz_convert(then or zone)))


def marked(marks):
    return lambda value: f"{value:,.2f}".translate(str.maketrans(",.", marks))


def with_line(frame, line):
    lines = written(frame).splitlines()
    return "\n".join([*lines[:5], line, *lines[5:]])


FORMS = {
    "semicolons": lambda f: written(f, sep=";"),
    "tabs": lambda f: written(f, sep="\t"),
    "bars": lambda f: written(f, sep="|"),
    "all quoted": lambda f: written(f, quoting=csv.QUOTE_ALL),
    "spaces after commas": lambda f: written(f, quoting=csv.QUOTE_ALL).replace(",", ", "),
    "from Windows": lambda f: "\ufeff" + written(f).replace("\n", "\r\n"),
    "trailing commas": lambda f: written(f).replace("\n", ",\n"),
    "trailing commas below": lambda f: written(f).replace("\n", ",\n").replace(",\n", "\n", 1),
    "decimal commas": lambda f: written(f, sep=";", decimal=","),
    "quoted decimal commas": lambda f: written(f, decimal=","),
    "thousands commas": lambda f: written(f, float_format=marked(",.")),
    "thousands points": lambda f: written(f, sep=";", float_format=marked(".,")),
    "thousands spaces": lambda f: written(f, sep=";", float_format=marked("\u00a0,")),
    "thousands apostrophes": lambda f: written(f, sep=";", float_format=marked("'.")),
    "dollars": lambda f: written(f, float_format="${:,.2f}".format),
    "euros": lambda f: written(f, sep=";", float_format=lambda v: marked(".,")(v) + " €"),
    "lower case": lambda f: written(f).lower(),
    "upper case": lambda f: written(f).upper(),
    "title": lambda f: "Closing prices, in 2021\n\n" + written(f),
    "export details": lambda f: "Date,2021-05-01\nFrom,2021-03-08\nRows,25\n" + written(f),
    "dated title": lambda f: "Exported,2021-05-01,Rows,25\n" + written(f),
    "blank rows": lambda f: with_line(f, "\n,,\n  "),
    "header repeated": lambda f: with_line(f, ",".join(f.columns)),
    "footer": lambda f: written(f) + "\nTotal,1,2\nSource: a, b, c, d, e, f, g, h, i\n",
    "newest first": lambda f: written(f[::-1]),
    "repeated rows": lambda f: written(pd.concat([f, f[2:9]])),
    "offsets": lambda f: zoned(f, "Europe/London"),
    "closing times": lambda f: zoned(f, "America/New_York", hours=16),
    "closing times in UTC": lambda f: zoned(f, "America/New_York", "UTC", hours=16),
    "London in UTC": lambda f: zoned(f, "Europe/London", "UTC"),
    "Tokyo in UTC": lambda f: zoned(f, "Asia/Tokyo", "UTC"),
    "New York in UTC": lambda f: zoned(f, "America/New_York", "UTC"),
    **{
        f"missing as {mark}": lambda f, mark=mark: written(f, na_rep=mark)
        for mark in ("null", "NaN", "n/a", "-", "#N/A", "#N/A N/A", "#DIV/0!")
    },
    **{
        f"dates as {form}": lambda f, form=form: written(f, date_format=form)
        for form in (
            *("%d/%m/%Y", "%m/%d/%Y", "%d.%m.%y", "%Y/%m/%d", "%Y%m%d", "%d-%b-%y"),
            *("%b %d, %Y", "%A, %d %B %Y", "%m/%d/%Y %I:%M:%S %p", "%Y年%m月%d日"),
            *("%Y.%m.%d.", "%Y년 %m월 %d일", "%F 16:00 EST", "%d.%m.%Y 00:00:00.000 GMT+0100"),
        )
    },
    "day numbers": lambda f: written(f.assign(date=(f.date - pd.Timestamp("1899-12-30")).dt.days)),
}


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("shape", SHAPES)
def test_saved_form(tmp_path, shape, form):
    frame, expected = SHAPES[shape]
    assert_reads(save(tmp_path, FORMS[form](frame), "7203.CSV"), expected)


@pytest.mark.parametrize(
    ("form", "note"),
    [
        ("title", "row 1: Closing prices"),
        ("footer", "row 28: Total 1 2"),
        ("repeated rows", "41 repeats"),
        ("Tokyo in UTC", "next date"),
        ("missing as #DIV/0!", "#DIV/0!"),
        ("dates as %d/%m/%Y", "day first"),
        ("decimal commas", "decimal comma"),
        ("dollars", "currency marks '$'"),
    ],
)
def test_what_is_set_aside_or_decided_is_noted(tmp_path, form, note):
    (noted,) = read_closes(save(tmp_path, FORMS[form](CLOSES.reset_index()))).notes
    assert noted.startswith("prices.csv: ")
    assert note in noted


VENDORS = {
    "Yahoo": "Date,Open,High,Low,Close,Adj Close,Volume\n2021-03-15,1,2,1,2,1234.5,9\n",
    "older Yahoo": "Date,Open,High,Low,Close,Volume,Adj Close\n2021-03-15,1,2,1,2,9,1234.5\n",
    "yfinance download": "Price,Close,Low\nTicker,ABC,ABC\nDate,,\n2021-03-15,1234.5,1\n",
    "yfinance history": "Datetime,Close,Stock Splits\n2021-03-15 00:00:00+09:00,1234.5,0.0\n",
    "Stooq": "Date,Open,High,Low,Close,Volume\n2021-03-15,1,2,1,1234.5,9.25\n",
    "Stooq bulk": "<TICKER>,<PER>,<DATE>,<TIME>,<CLOSE>\nABC,D,20210315,000000,1234.5\n",
    "Investing": '"Date","Price","Open","Vol.","Change %"\n"03/15/2021","1234.5","1","9M","1%"\n',
    "Investing UK": 'Date,Price,Open,High,Vol.\n15/03/2021,"1,234.50","1,200.00","1,300.00",-\n',
    "Nasdaq": "Date, Close/Last, Volume, Open\n03/15/2021, $1234.5, 9, $1\n",
    "Ariva": "Datum;Erster;Schlusskurs;Volumen\n2021-03-15;1.200,00;1.234,50;1.000.000\n",
    "Yahoo, German": "Datum;Schluss*;Berichtigter Kurs**\n15.03.2021;2,00;1.234,50\n",
    "Yahoo, Spanish": "Fecha;Cierre*;Cierre ajus.**\n15/03/2021;2,00;1.234,50\n",
    "guarded by an apostrophe": "日期,股票代码,收盘价\n2021-03-15,'ABC,1234.5\n",
    "guarded as a formula": 'Date,Code,Close\n2021-03-15,="ABC",1234.5\n',
    "Nikkei": "データ日付,終値,始値\n2021/3/15,1234.5,1\n",
    "R, long": '"","Date","stock","value","change"\n"1",2021-03-15,"ABC",1234.5,-0.1\n',
    "R, wide": '"ABC","Date"\n1234.5,"2021-03-15"\n',
    "quantmod": '"Index","ABC.Open","ABC.Close","ABC.Adjusted"\n2021-03-15,1,2,1234.5\n',
    "Bloomberg": ",ABC,ABC\nDates,PX_OPEN,PX_LAST\n15/03/2021,1,1234.5\n",
    "Bloomberg builder": ",ABC\n,Last Price\nDates,PX_LAST\n15/03/2021,1234.5\n",
    "Datastream": "Name,Abc plc\nCode,ABC\nCURRENCY,U$\n15/03/2021,1234.5\n",
    "calendar columns": "Year,Month,Weekday,Date,ABC,Remark\n2021,3,1,2021-03-15,1234.5,ok\n",
    "blank date header": ",Open,High,Low,Close\n2021-03-15,1,2,1,1234.5\n",
}


@pytest.mark.parametrize("vendor", VENDORS)
def test_vendors_layouts(tmp_path, vendor):
    closes = read_closes(save(tmp_path, VENDORS[vendor], "abc.csv")).closes
    assert closes.to_dict() == {"ABC": {pd.Timestamp("2021-03-15"): 1234.5}}


def test_a_first_row_without_prices_is_no_header(tmp_path):
    closes = CLOSES.copy()
    closes.iloc[0] = float("nan")
    assert_reads(save(tmp_path, closes.rename_axis(None).to_csv()), closes)


def test_three_decimals_between_commas_are_decimals(tmp_path):
    assert read_closes(save(tmp_path, "date,A\n2021-03-15,1.234\n")).closes.iat[0, 0] == 1.234


def test_stray_spellings_of_a_ticker(tmp_path):
    text = "date,ticker,close\n2021-03-15,bp,1\n2021-03-16,\uff22\uff30,2\n2021-03-17,BP.,3\n"
    reading = read_closes(save(tmp_path, text))
    assert reading.closes.count().to_dict() == {"BP": 2, "BP.": 1}
    assert "look alike: 'BP', 'BP.'" in reading.notes[-1]
