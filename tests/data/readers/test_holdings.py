import io

import numpy as np
import openpyxl
import pandas as pd
import pytest

from drnflow import InputError
from drnflow.data.readers import read_holdings
from tests.data.readers.samples import save

WEIGHTS = {"BP.L": 0.625, "7203": 0.5, "NET": -0.125}
DATED = [("2021-03-01", "BP.L", 0.6), ("2021-03-01", "W", -0.4), ("2021-04-15", "BP.L", 0.25)]


def read_weights(source, **options):
    found = read_holdings(source, **options)
    assert found.unit == "weight"
    return found.rows.rename(columns={"amount": "weight"})


def amounts(found):
    return dict(zip(found.rows["ticker"], found.rows["amount"], strict=True))


def held(portfolio):
    rows = portfolio[portfolio["weight"] != 0]
    return list(
        zip(rows["date"].dt.strftime("%Y-%m-%d"), rows["ticker"], rows["weight"], strict=True)
    )


def assert_is_the_portfolio(portfolio):
    assert dict(zip(portfolio["ticker"], portfolio["weight"], strict=True)) == WEIGHTS
    assert portfolio["date"].isna().all()


@pytest.mark.parametrize(
    "text",
    [
        "ticker,weight\nBP.L,0.625\n7203,0.5\nNET,-0.125\n",
        "bp.l,0.625\n7203,.5\nnet ,-0.125\n",
        ",0\nBP.L,0.625\n7203,0.5\nNET,-0.125\n",
        "ticker,weight,date\nBP.L,0.625,\n7203,0.5,\nNET,-0.125,\n",
        "Symbol;Gewicht\nBP.L;0,625\n7203;0,5\nNET;0,125-\nSumme;1\n",
        "Symbol\tWeight\nBP.L\t62,5 %\n7203\t50 %\nNET\t\u221212,5 %\n",
        "My portfolio\nAs of: March\n\nName,Ticker,Weight\nBP,BP.L,62.5%\nToyota,7203,50%\n"
        "Cloudflare,NET,(12.5%)\nTotal,,100%\n\nSource: the broker\n",
        "ticker,Weight (%)\nBP.L,62.5\n7203,50\nNET,-12.5\n",
        "ticker,weight\nBP.L,62.5\n7203,50\nNET,-12.5\n,100\n",
        "ticker,side,% of NAV\nBP.L,Long,62.5\n7203,Long,50\nTotal long,,112.5\nNET,Short,12.5\n",
        "ticker,weight\nBP.L,0.625\n# a remark\n7203,0.5\nticker,weight\nNET,-0.125\nCash,0.2\n",
        "Ticker,Asset Class,Weight\nBP.L,Equity,0.625\n7203,Equity,0.5\nNET,Equity,-0.125\n"
        "GBP,Cash,0.01\nZH1,Futures,0\n",
    ],
)
def test_a_portfolio_reads_the_same_however_it_was_saved(tmp_path, text):
    assert_is_the_portfolio(read_weights(save(tmp_path, text)))


def test_frames_and_workbooks(tmp_path):
    series = pd.Series(WEIGHTS)
    for frame in (
        series.to_frame(),
        series.to_frame("weight"),
        series.rename_axis("ticker").reset_index(name="w"),
    ):
        assert_is_the_portfolio(read_weights(frame))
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
    workbook.save(tmp_path / "portfolio.xlsx")
    assert_is_the_portfolio(read_weights(tmp_path / "portfolio.xlsx"))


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
def test_dated_portfolios_in_rows_or_in_columns(tmp_path, text):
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
def test_a_date_that_holds_nothing_ends_the_portfolio_before_it(tmp_path, text):
    assert read_weights(save(tmp_path, text)).groupby("date")["weight"].sum().tolist() == [1, 0]


def test_what_was_decided_or_set_aside_is_noted(tmp_path):
    found = read_holdings(save(tmp_path, "ticker;weight\nA;70,5\nCash;29,5\nTotal;100\n"))
    assert (amounts(found), found.cash.item()) == ({"A": 0.705}, 0.295)
    for words in ("as cash: 'Cash'", "Total 100", "as percentages", "with a decimal comma"):
        assert words in " ".join(found.notes)


def test_a_hedge_that_is_no_stock_is_not_set_aside(tmp_path):
    text = "ticker,asset class,weight\nA,Equity,1\nZH1,Futures,-1\n"
    assert read_weights(save(tmp_path, text))["ticker"].tolist() == ["A", "ZH1"]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("", "is empty"),
        ("ticker,weight\n", "no rows"),
        ("ticker,amount\nA,100\n", "'amount'.*value_column, quantity_column"),
        ("ticker\nA\nB\n", "header of ticker and one of"),
        ("ticker,weight\nA,0.5\nB,\n", "row 3.*no amount"),
        ("ticker,weight\nA,0.5\nB,inf\n", "row 3.*no amount"),
        ("ticker,weight\nA,0.5\nB,half\n", "row 3.*not a number"),
        ("ticker,weight\nA,0.5\n,0.2\n", "row 3.*ticker is empty"),
        ("ticker,weight\nA,0.5\na,0.2\n", "row 3.*has a row above"),
        ("ticker,weight\nA,0,5\nB,0,5\n", "row 2: 3 cells"),
        ("ticker,weight\nA,50%\nB,0.5\n", "row 3.*no % sign"),
        ("ticker,weight\nA,25000\nB,5000\n", "add up to 30,000"),
        ("ticker,weight\nA,$5\nB,$2\n", "value_column='weight'"),
        ("ticker,Weight (%)\nA,0.6\nB,0.4\n", "title says percent"),
        ("ticker,weight,index weight\nA,0.6,0.1\n", "all look like the weight"),
        ("ticker,side,weight\nA,long,-0.6\n", "long holding is negative"),
        ("ticker,side,weight\nA,flat,0.6\n", "long or short"),
        ("ticker,weight\nCash,1\n", "no stocks"),
        ("date,ticker,weight\n2021-03-01,A,0.6\n,B,0.4\n", "row 3.*date is empty"),
        ("date,ticker,weight\n9999-03-01,A,0.6\n", "out of range"),
        ("trade date,ticker,weight\n2021-03-01,A,0.6\n2021-03-02,B,0.4\n", "days of purchase"),
        ("date,A,B\n2021-03-01,0.6,0.4\n2021-03-01,0.5,0.5\n", "row 3.*has a row above"),
        ("date,A,a\n2021-03-01,0.6,0.4\n", "ticker of its own"),
        ("date,weight\n2021-03-01,0.6\n", "no column of tickers"),
        ("date,A,B\n2021-03-01,0.6,0.4\n2021-03-02,0.6,#REF!\n", "row 3.*failed formula"),
        ("date,A,B\n2021-03-01,$500,£300\n", "rows of date, ticker, value and currency"),
        ("ticker,value,part\nA,5M,0.5\nB,300,0.5\n", "weight_column"),
        ("ticker,sedol,weight\nA,1,0.5\n-,2,0.2\n", "code_column one of 'ticker', 'sedol'"),
        ("account,ticker,value\nX1,A,500\nX2,B,300\n", "several accounts, 'X1', 'X2'"),
        ("ticker,value\nA,500\n\nSavings\nticker,value\nB,300\n", "row 5: a second table"),
        ("ticker,value\nA,500\nside,ticker,shares\nbuy,A,3\n", "row 3: "),
        ("name,ticker,value\na,A,500\na,A,500\nTotal,,500\n", "row 4.*not the sum"),
        ("ticker,shares,value\nA,5,500\nB,3,\n", "row 3.*no amount"),
        (
            "ticker,date,shares\nA,2021-03-01,5\nA,2021-04-01,2\nB,2021-05-03,1\nC,2021-06-01,1\n",
            "of purchase",
        ),
        ("date,A,B\n2021-03-01,0.65,0.45\n2021-03-02,0.6,inf\n", "row 3.*failed formula"),
        ("date,A,B\n2021-03-01,301.5,45.2\n", "add up to 346.7"),
    ],
)
def test_refusals_name_the_cause(tmp_path, text, words):
    with pytest.raises(InputError, match=words):
        read_weights(save(tmp_path, text))


def test_the_options_that_messages_name_settle_a_file(tmp_path):
    file = tmp_path / "portfolio.csv"
    file.write_bytes("date;ticker;weight;name\n01/03/2021;A;1,250;Nestlé\n".encode("cp1252"))
    options = {}
    for name, value in [("encoding", "windows-1252"), ("decimal", "comma"), ("date_order", "day")]:
        with pytest.raises(InputError, match=name):
            read_weights(file, **options)
        options[name] = value
    assert held(read_weights(file, **options)) == [("2021-03-01", "A", 1.25)]


def test_weights_keep_every_digit(tmp_path):
    weights = np.random.default_rng(0).normal(0, 1e-4, 50)
    frame = pd.DataFrame({"ticker": [f"T{at}" for at in range(50)], "weight": weights})
    assert (read_weights(save(tmp_path, frame.to_csv()))["weight"] == weights).all()


@pytest.mark.parametrize(
    "text",
    [
        "ticker,value\nKA,6000\nKB,-1500\ncash,500\n",
        'Symbol,Qty,Market Value\nKA,40,"$4,000"\nKB,-5,"($1,500)"\nKA,20,"$2,000"\n'
        'MONXX**,,$400\nPending Activity,,$100\nAccount Total,--,"$5,000"\n',
        "Name;Ticker;Stück;Wert in EUR\nA;KA;60;6.000,00\nB;KB;-5;-1.500,00\nCash (EUR);;;500,00\n",
        "name,ticker,shares,value\nA,KA,60,6000\nB,KB,-5,-1500\nBills,,500,500\n",
        "ticker,side,value\nKA,long,6000\nKB,short,1500\nCash,,500\nNet,,5000\n",
        "ticker,weight,value\nKA,1.2,6000\nKB,-0.3,-1500\n",
        "date,KA,KB,cash,Total\n2021-03-01,6000,-1500,500,5000\n",
    ],
)
def test_values_with_their_lots_and_cash(tmp_path, text):
    found = read_holdings(save(tmp_path, text))
    assert (found.unit, amounts(found)) == ("value", {"KA": 6000, "KB": -1500})
    assert found.cash.item() == pytest.approx(500)


def test_shares_keep_their_prices_and_leave_out_what_is_only_watched(tmp_path):
    text = "ticker,price,quantity,currency\nKA,9.5,60,GBp\nKA,9.5,40,GBp\nKB,3.5,,GBp\nCash,,70,\n"
    found = read_holdings(save(tmp_path, text))
    assert found.rows[["ticker", "amount", "price"]].to_numpy().tolist() == [["KA", 100, 9.5]]
    assert (found.unit, found.cash.item(), found.currency) == ("shares", 70, None)
    assert "not held: 'row 4: KB" in " ".join(found.notes)


def test_weights_win_over_values_that_say_something_else(tmp_path):
    for values in (("700", "300"), ("yes", "no")):
        found = read_holdings(
            save(tmp_path, "ticker,weight,value\nA,.5,{}\nB,.5,{}\n".format(*values))
        )
        assert (found.unit, amounts(found)) == ("weight", {"A": 0.5, "B": 0.5})


@pytest.mark.parametrize(
    ("option", "unit"),
    [("weight_column", "weight"), ("value_column", "value"), ("quantity_column", "shares")],
)
def test_an_option_names_the_amounts_where_a_file_has_its_header(tmp_path, option, unit):
    file = save(tmp_path, "ticker,weight,value,kiek\nA,0.5,50,2\nB,0.5,50,3\n")
    found = read_holdings(file, **{option: "Kiek"})
    assert (found.unit, amounts(found)) == (unit, {"A": 2, "B": 3})
    assert amounts(read_holdings(file, **{option: "elsewhere"})) == {"A": 50, "B": 50}


@pytest.mark.parametrize("name", ["TOTAL", "Net"])
@pytest.mark.parametrize("weights", [(0.5, 0.2, 0.1), (0.25, -0.25, 0.25)])
@pytest.mark.parametrize("place", [0, 1, 2])
def test_a_holding_called_total_is_held(name, weights, place):
    tickers = ["KA", "KB"]
    tickers.insert(place, name)
    series = pd.Series(weights, tickers)
    wide = series.to_frame(pd.Timestamp("2021-03-01")).T
    for source in (series, wide):
        assert amounts(read_holdings(source)) == series.rename(str.upper).to_dict()


@pytest.mark.parametrize(("name", "count"), [("Total", 2), ("TOTAL", 3)])
def test_a_last_row_that_is_both_the_sum_and_the_rest_of_the_capital(name, count):
    assert len(read_holdings(pd.Series({"KA": 0.3, "KB": 0.2, name: 0.5})).rows) == count


def test_a_series_is_weights_unless_its_name_says_otherwise():
    series = pd.Series({7203: 0.5, 6758: 2.0}).rename_axis("firm")
    for name, unit in [(None, "weight"), ("optimal", "weight"), ("shares", "shares")]:
        found = read_holdings(series.rename(name))
        assert (found.unit, amounts(found)) == (unit, {"7203": 0.5, "6758": 2})


def test_shorts_under_an_unknown_header_are_not_read_as_longs():
    book = pd.DataFrame({"ticker": ["A", "B", "Cash"], "value": [10, 20, 5]})
    sides = ["Long", "Short", "Cash"]
    with pytest.raises(InputError, match="call this column 'side'"):
        read_holdings(book.assign(Position=sides))
    assert read_holdings(book.assign(side=sides)).rows["amount"].tolist() == [10, -20]
    assert read_holdings(book.assign(Term=sides)).rows["amount"].tolist() == [10, 20]


@pytest.mark.parametrize(
    ("header", "money"),
    [
        ("Value (USD 000s)", 2e3),
        ("Value (£'000)", 2e3),
        ("Value (x$1000)", 2e3),
        ("Value ($m)", 2e6),
        ("Value (EUR mn)", 2e6),
        ("Value (MXN)", 2),
        ("Value (KRW)", 2),
        ("Value 2000", 2),
    ],
)
def test_money_is_in_the_multiple_that_its_header_states(header, money):
    held = read_holdings(pd.DataFrame({"ticker": ["A"], header: [2]}), value_column=header)
    assert held.rows["amount"].tolist() == [money]


def test_a_column_that_is_named_and_absent_is_told_of():
    held = read_holdings(pd.DataFrame({"ticker": ["A"], "value": [2]}), quantity_column="Units")
    assert any("no column 'Units'" in note for note in held.notes)


@pytest.mark.parametrize("backend", ["pyarrow", "numpy_nullable"])
@pytest.mark.parametrize(
    ("text", "amounts", "marks"),
    [
        ("ticker,weight\nA,5%\nB,3%\n", [0.05, 0.03], ["", ""]),
        ("ticker,value\nA,£50\nB,$30\n", [50, 30], ["£", "$"]),
        ("ticker,value,side\n7203,50,long\n6758,30,short\n", [50, -30], ["", ""]),
    ],
)
def test_a_frame_reads_the_same_whatever_holds_its_columns(backend, text, amounts, marks):
    lots = read_holdings(pd.read_csv(io.StringIO(text), dtype_backend=backend)).lots
    assert lots["amount"].tolist() == amounts
    assert lots["value_currency"].tolist() == marks
