"""Archives, sheets, blocks side by side, encodings, and the stray things among them."""

import gzip
import shutil

import numpy as np
import pandas as pd
import pytest
import xlwt

from drnflow import limits
from drnflow.data.readers import read_closes
from drnflow.data.readers.table import SetAside
from drnflow.errors import InputError
from tests.data.readers.samples import as_download, as_long, assert_reads, made_up_closes, save

CLOSES = made_up_closes()


def set_aside(reading):
    return [note for note in reading.notes if isinstance(note, SetAside)]


@pytest.mark.parametrize(
    ("name", "writer"),
    [
        ("a.csv.gz", "to_csv"),
        ("a.csv.zip", "to_csv"),
        ("a.feather", "to_feather"),
        ("a.dta", "to_stata"),
    ],
)
def test_formats(tmp_path, name, writer):
    getattr(as_long(CLOSES), writer)(tmp_path / name)
    assert_reads(tmp_path / name, CLOSES)
    (tmp_path / name).write_bytes((tmp_path / name).read_bytes()[:200])
    with pytest.raises(InputError, match="not a sound"):
        read_closes(tmp_path / name)


def test_an_archive_of_a_file_a_stock(tmp_path):
    (folder := tmp_path / "all" / "daily").mkdir(parents=True)
    for ticker in CLOSES:
        as_download(CLOSES[ticker]).to_csv(folder / f"{ticker}.csv.gz")
    save(folder, "\0", "._NA.csv")
    assert assert_reads(
        shutil.make_archive(tmp_path / "a", "zip", tmp_path / "all"), CLOSES
    ).adjusted


@pytest.mark.parametrize("name", ["a.csv.gz", "a.csv.zip"])
def test_the_limit_is_on_the_unpacked_size(tmp_path, monkeypatch, name):
    CLOSES.to_csv(tmp_path / name)
    monkeypatch.setattr(limits, "MAX_FILE_BYTES", (tmp_path / name).stat().st_size)
    with pytest.raises(InputError, match=r"bytes.*the limit is"):
        read_closes(tmp_path / name)


def test_an_old_workbook(tmp_path):
    book = xlwt.Workbook()
    sheet, as_date = book.add_sheet("Closes"), xlwt.easyxf(num_format_str="DD/MM/YYYY")
    for column, title in enumerate(["date", *CLOSES]):
        sheet.write(0, column, 7203 if title == "7203" else title)
    for row, (day, *closes) in enumerate(CLOSES.itertuples(), 1):
        sheet.write(row, 0, day, as_date)
        for column, close in enumerate(closes, 1):
            sheet.write(row, column, None if np.isnan(close) else close)
    book.save(tmp_path / "a.xls")
    assert_reads(tmp_path / "a.xls", CLOSES)


def test_a_sheet_a_stock(tmp_path):
    with pd.ExcelWriter(path := tmp_path / "book.xlsx", engine="openpyxl") as book:
        for ticker in CLOSES:
            as_download(CLOSES[ticker]).to_excel(book, sheet_name=ticker)
    assert_reads(path, CLOSES)


@pytest.mark.parametrize(
    "header",
    [
        lambda ticker: [["Date", ticker]],
        lambda ticker: [[ticker, ""]],
        lambda ticker: [[ticker, "", ""], ["Date", "Last Price", ""]],
        lambda ticker: [["", ticker], ["Dates", "TOT_RETURN_INDEX"]],
        lambda ticker: [[ticker, "", ""], ["Date", "Close", "Volume"]],
    ],
)
def test_each_stock_with_dates_of_its_own(tmp_path, header):
    blocks = []
    for ticker in CLOSES:
        top = header(ticker)
        rest = ["7" if field else "" for field in top[-1][2:]]
        rows = [[f"{day:%d/%m/%Y}", close, *rest] for day, close in CLOSES[ticker].dropna().items()]
        blocks.append(pd.DataFrame(top + rows))
    text = pd.concat(blocks, axis=1).to_csv(header=False, index=False)
    assert_reads(save(tmp_path, text), CLOSES)


def pairs(price_first=False):
    blocks = [CLOSES[ticker].dropna().rename_axis("Date").reset_index() for ticker in CLOSES]
    return pd.concat([block.iloc[:, :: -1 if price_first else 1] for block in blocks], axis=1)


@pytest.mark.parametrize("price_first", [False, True])
@pytest.mark.parametrize("counter", [False, None, "No."])
@pytest.mark.parametrize("remark", [{}, {"Remark": "checked"}])
def test_pairs_in_either_order_with_other_columns_beside(tmp_path, price_first, counter, remark):
    text = (
        pairs(price_first).assign(**remark).to_csv(index=counter is not False, index_label=counter)
    )
    reading = assert_reads(save(tmp_path, text), CLOSES)
    assert bool(set_aside(reading)) == bool(remark or counter is not False)


def test_numbers_beside_pairs(tmp_path):
    reading = assert_reads(save(tmp_path, pairs().assign(Spread=0.5).to_csv(index=False)), CLOSES)
    assert "'Spread'" in set_aside(reading)[0]
    either_way = pairs(price_first=True).assign(Spread=0.5)
    with pytest.raises(InputError, match="give all stocks the same columns, and remove any others"):
        read_closes(save(tmp_path, either_way.to_csv(index=False)))


def test_a_pair_whose_download_failed(tmp_path):
    text = "KA,,KB,\nDate,Close,Date,Close\n2021-03-15,1.5,#N/A Invalid Security,\n"
    reading = read_closes(save(tmp_path, text))
    assert reading.closes.to_dict("list") == {"KA": [1.5]}
    assert "'KB'" in set_aside(reading)[0]


@pytest.mark.parametrize(("codec", "name"), [("cp1252", "Crédit Aulne"), ("shift_jis", "榛の木")])
def test_encodings(tmp_path, codec, name):
    closes = CLOSES.rename(columns={"NA": name})
    (path := tmp_path / "a.csv").write_bytes(closes.to_csv().encode(codec))
    with pytest.raises(InputError, match=r"not UTF-8 text\. Give encoding"):
        read_closes(path)
    with pytest.raises(InputError, match="encoding='runes' is unknown"):
        read_closes(path, encoding="runes")
    assert_reads(path, closes, encoding=codec)
    for marked in ("utf-16", "utf-8-sig"):
        path.write_bytes(closes.to_csv(sep="\t", lineterminator="\r\n").encode(marked))
        assert_reads(path, closes, encoding=codec)


@pytest.mark.parametrize(
    "stray",
    [
        "",
        "Date,Close\n",
        "NA\n7203\n",
        "code,name,weight\n72030,Alder,0.5\n",
        "ticker,joined\n7203,2020-01-02\n",
    ],
)
def test_a_stray_file_in_a_folder(tmp_path, stray):
    CLOSES.to_csv(tmp_path / "a.csv")
    save(tmp_path, stray, "stray.csv")
    (note,) = set_aside(assert_reads(tmp_path, CLOSES))
    assert "'stray.csv'" in note


@pytest.mark.parametrize(
    "text", ["Date,X\n15 mars,1.5\n", "Tag,Close\n15 mars,1.5\n", "2021-03-15,1.5\n"]
)
def test_prices_that_cannot_be_read_are_no_stray(tmp_path, text):
    CLOSES.to_csv(tmp_path / "a.csv")
    (tmp_path / "X.csv.gz").write_bytes(gzip.compress(text.encode()))
    with pytest.raises(InputError, match=r"X\.csv\.gz"):
        read_closes(tmp_path)


@pytest.mark.parametrize("sep", [",", ";"])
def test_an_infinite_price(tmp_path, sep):
    text = CLOSES.fillna(-np.inf).to_csv(sep=sep, decimal="." if sep == "," else ",")
    for each in (text, text + "Source: none\n"):
        assert (
            "infinite values: 'row 5'" in set_aside(assert_reads(save(tmp_path, each), CLOSES))[-1]
        )


def test_a_column_of_errors_and_a_row_of_nothing(tmp_path):
    failed = CLOSES.assign(GONE=[None, "Error 404: no such code"] + [None] * 23)
    assert "'GONE'" in set_aside(assert_reads(save(tmp_path, failed.to_csv()), CLOSES))[0]
    text = as_long(CLOSES).to_csv(index=False) + "2021-03-08,,\n"
    assert "no ticker and no price" in set_aside(assert_reads(save(tmp_path, text), CLOSES))[0]
