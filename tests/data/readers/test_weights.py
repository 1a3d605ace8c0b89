import numpy as np
import openpyxl
import pandas as pd
import pytest

from drnflow import InputError
from drnflow.data.readers.weights import read_weights
from tests.data.readers.samples import save

BOOK = {"BP.L": 0.625, "7203": 0.5, "NET": -0.125}
DATED = [("2021-03-01", "BP.L", 0.6), ("2021-03-01", "W", -0.4), ("2021-04-15", "BP.L", 0.25)]


def held(book):
    rows = book[book["weight"] != 0]
    return list(
        zip(rows["date"].dt.strftime("%Y-%m-%d"), rows["ticker"], rows["weight"], strict=True)
    )


def assert_is_the_book(book):
    assert dict(zip(book["ticker"], book["weight"], strict=True)) == BOOK
    assert book["date"].isna().all()


@pytest.mark.parametrize(
    "text",
    [
        "ticker,weight\nBP.L,0.625\n7203,0.5\nNET,-0.125\n",
        "bp.l,0.625\n7203,.5\nnet ,-0.125\n",
        ",0\nBP.L,0.625\n7203,0.5\nNET,-0.125\n",
        "ticker,weight,date\nBP.L,0.625,\n7203,0.5,\nNET,-0.125,\n",
        "Symbol;Gewicht\nBP.L;0,625\n7203;0,5\nNET;0,125-\nSumme;1\n",
        "Symbol\tWeight\nBP.L\t62,5 %\n7203\t50 %\nNET\t\u221212,5 %\n",
        "My book\nAs of: March\n\nName,Ticker,Weight\nBP,BP.L,62.5%\nToyota,7203,50%\n"
        "Cloudflare,NET,(12.5%)\nTotal,,100%\n\nSource: the broker\n",
        "ticker,Weight (%)\nBP.L,62.5\n7203,50\nNET,-12.5\n",
        "ticker,weight\nBP.L,62.5\n7203,50\nNET,-12.5\n,100\n",
        "ticker,side,% of NAV\nBP.L,Long,62.5\n7203,Long,50\nTotal long,,112.5\nNET,Short,12.5\n",
        "ticker,weight\nBP.L,0.625\n# a remark\n7203,0.5\nticker,weight\nNET,-0.125\nCash,0.2\n",
        "Ticker,Asset Class,Weight\nBP.L,Equity,0.625\n7203,Equity,0.5\nNET,Equity,-0.125\n"
        "GBP,Cash,0.01\nZH1,Futures,0\n",
    ],
)
def test_a_book_reads_the_same_however_it_was_saved(tmp_path, text):
    assert_is_the_book(read_weights(save(tmp_path, text)))


def test_frames_and_workbooks(tmp_path):
    series = pd.Series(BOOK)
    for frame in (
        series.to_frame(),
        series.to_frame("weight"),
        series.rename_axis("ticker").reset_index(name="w"),
    ):
        assert_is_the_book(read_weights(frame))
    workbook = openpyxl.Workbook()
    for row in [
        ["Holdings"],
        [],
        ["Ticker", "Weight"],
        ["BP.L", 0.625],
        [7203, 0.5],
        ["NET", -0.125],
    ]:
        workbook.active.append(row)
    workbook.create_sheet("Notes").append(["Not advice"])
    workbook.save(tmp_path / "book.xlsx")
    assert_is_the_book(read_weights(tmp_path / "book.xlsx"))


@pytest.mark.parametrize(
    "text",
    [
        "date,ticker,weight\n2021-03-01,BP.L,0.6\n2021-03-01,W,-0.4\n2021-04-15,BP.L,0.25\n",
        "Ticker;As of;Weight\nBP.L;01.03.2021;60%\nW;01.03.2021;-40%\nBP.L;15.04.2021;25%\n",
        "date,BP.L,W\n2021-03-01,0.6,-0.4\n2021-04-15,0.25,\n",
        "BP.L,W,DAY,Note,date\n-,-,-,,\n0.6,-0.4,0,checked,2021-03-01\n0.25,NA,0,,2021-04-15\n",
        "Title\n,BP.L,W,Cash,Total\n2021-03-01,60%,(40%),80%,100%\n2021-04-15,25%,-,75%,100%\n"
        "Printed on 1 May 2021\n",
    ],
)
def test_dated_books_in_rows_or_in_columns(tmp_path, text):
    assert held(read_weights(save(tmp_path, text))) == DATED


def test_a_frame_with_dates_down_and_tickers_across():
    long = pd.DataFrame(DATED, columns=["date", "ticker", "weight"]).astype({"date": "M8[ns]"})
    wide = long.pivot(index="date", columns="ticker", values="weight")
    for frame in (long, wide, wide.rename_axis(None), long.set_index(["date", "ticker"])):
        assert held(read_weights(frame)) == DATED


@pytest.mark.parametrize(
    "text",
    [
        "date,ticker,weight\n2021-03-01,A,1\n2021-04-15,Cash,1\n",
        "date,A\n2021-03-01,1\n2021-04-15,\n",
    ],
)
def test_a_date_that_holds_nothing_ends_the_book_before_it(tmp_path, text):
    assert read_weights(save(tmp_path, text)).groupby("date")["weight"].sum().tolist() == [1, 0]


def test_what_was_decided_or_set_aside_is_noted(tmp_path):
    book = read_weights(save(tmp_path, "ticker;weight\nA;70,5\nCash;29,5\nTotal;100\n"))
    assert book["weight"].tolist() == [0.705]
    notes = " ".join(book.attrs["notes"])
    for words in ("Cash 29", "Total 100", "as percentages", "weights with a decimal comma"):
        assert words in notes


def test_a_hedge_that_is_no_stock_is_not_set_aside(tmp_path):
    text = "ticker,asset class,weight\nA,Equity,1\nZH1,Futures,-1\n"
    assert read_weights(save(tmp_path, text))["ticker"].tolist() == ["A", "ZH1"]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("", "is empty"),
        ("ticker,weight\n", "no rows"),
        ("ticker,shares\nA,100\n", "fraction of the book"),
        ("ticker\nA\nB\n", "header of ticker, weight"),
        ("ticker,weight\nA,0.5\nB,\n", "row 3.*no weight"),
        ("ticker,weight\nA,0.5\nB,inf\n", "row 3.*no weight"),
        ("ticker,weight\nA,0.5\nB,half\n", "row 3.*not a number"),
        ("ticker,weight\nA,0.5\n,0.2\n", "row 3.*ticker is empty"),
        ("ticker,weight\nA,0.5\na,0.2\n", "row 3.*has a row above"),
        ("ticker,weight\nA,0,5\nB,0,5\n", "row 2: 3 cells"),
        ("ticker,weight\nA,50%\nB,0.5\n", "row 3.*no % sign"),
        ("ticker,weight\nA,25000\nB,5000\n", "add up to 30,000"),
        ("ticker,weight\nA,$5\nB,$2\n", "amounts of money"),
        ("ticker,Weight (%)\nA,0.6\nB,0.4\n", "title says percent"),
        ("ticker,weight,index weight\nA,0.6,0.1\n", "mean the same"),
        ("ticker,side,weight\nA,long,-0.6\n", "long weight is negative"),
        ("ticker,side,weight\nA,flat,0.6\n", "long or short"),
        ("ticker,weight\nCash,1\n", "no stocks"),
        ("date,ticker,weight\n2021-03-01,A,0.6\n,B,0.4\n", "row 3.*date is empty"),
        ("date,ticker,weight\n9999-03-01,A,0.6\n", "out of range"),
        ("trade date,ticker,weight\n2021-03-01,A,0.6\n2021-03-02,B,0.4\n", "days of purchase"),
        ("date,A,B\n2021-03-01,0.6,0.4\n2021-03-01,0.5,0.5\n", "row 3.*has a row above"),
        ("date,A,a\n2021-03-01,0.6,0.4\n", "ticker of its own"),
        ("date,weight\n2021-03-01,0.6\n", "header of ticker, weight"),
        ("date,A,B\n2021-03-01,0.6,0.4\n2021-03-02,0.6,#REF!\n", "row 3.*failed formula"),
        ("date,A,B\n2021-03-01,301.5,45.2\n", "add up to 346.7"),
    ],
)
def test_refusals_name_the_cause(tmp_path, text, words):
    with pytest.raises(InputError, match=words):
        read_weights(save(tmp_path, text))


def test_the_options_that_messages_name_settle_a_file(tmp_path):
    file = tmp_path / "book.csv"
    file.write_bytes("date;ticker;weight;name\n01/03/2021;A;1,250;Nestlé\n".encode("cp1252"))
    options = {}
    for name, value in [("encoding", "windows-1252"), ("decimal", "comma"), ("date_order", "day")]:
        with pytest.raises(InputError, match=f"--{name.replace('_', '-')}"):
            read_weights(file, **options)
        options[name] = value
    assert held(read_weights(file, **options)) == [("2021-03-01", "A", 1.25)]


def test_weights_keep_every_digit(tmp_path):
    weights = np.random.default_rng(0).normal(0, 1e-4, 50)
    frame = pd.DataFrame({"ticker": [f"T{at}" for at in range(50)], "weight": weights})
    assert (read_weights(save(tmp_path, frame.to_csv()))["weight"] == weights).all()
