import pandas as pd
import pytest

from drnflow.data.readers import read_members
from drnflow.errors import InputError
from tests.data.readers.samples import save

SPELLS = pd.DataFrame(
    {
        "ticker": ["NA", "7203", "BP.L", "BP.L", "0005"],
        "joined": ["2001-03-19", None, "2004-04-08", "2010-01-02", "2003-02-01"],
        "left": [None, "2013-09-03", "2008-09-02", None, None],
    }
).astype({"joined": "datetime64[ns]", "left": "datetime64[ns]"})
TEXT = SPELLS.to_csv(index=False, lineterminator="\n")


@pytest.mark.parametrize(
    "text",
    [
        TEXT,
        TEXT.lower(),
        TEXT.replace(",", ";"),
        TEXT.replace("ticker,joined,left", "symbol,opt-in,opt-out"),
        TEXT.replace("ticker,joined,left", "Code,Date added,End_Date"),
        TEXT.replace(",\n", "\n"),
        TEXT.replace(",\n", ",9999-12-31\n"),
        TEXT.replace(",\n", ",present\n"),
        TEXT + "NA,2001-03-19,\n",
        "Index members\nName,Made up\n\n" + TEXT + "\n,,\nSource: made up\n",
        SPELLS.to_csv(date_format="%d/%m/%Y"),
        SPELLS.to_csv(date_format="%Y%m%d"),
        SPELLS.assign(name="A, plc").iloc[:, ::-1].to_csv(index=False, date_format="%m/%d/%Y"),
    ],
)
def test_saved_forms(tmp_path, text):
    pd.testing.assert_frame_equal(read_members(save(tmp_path, text)), SPELLS)


def test_frames_parquet_and_workbooks(tmp_path):
    SPELLS.to_parquet(tmp_path / "a.parquet")
    SPELLS.replace({"7203": 7203}).to_excel(tmp_path / "a.xlsx", index=False, engine="openpyxl")
    for source in (SPELLS, SPELLS.set_index("ticker"), tmp_path / "a.parquet", tmp_path / "a.xlsx"):
        pd.testing.assert_frame_equal(read_members(source), SPELLS)


@pytest.mark.parametrize("above", ["", "Symbol\n", "TICKER\n", "# Made up, in 2021\n"])
def test_a_bare_list(tmp_path, above):
    spells = read_members(save(tmp_path, above + "NA\n7203\n\nRIC\nbp.l\n", "members.txt"))
    assert spells["ticker"].tolist() == ["NA", "7203", "RIC", "BP.L"]
    assert spells[["joined", "left"]].isna().all(axis=None)


def test_remarks_are_noted(tmp_path):
    notes = read_members(save(tmp_path, TEXT + "Source: made up\n")).attrs["notes"]
    assert notes == ["prices.csv: set aside for naming no member: 'row 7: Source: made up'"]


def test_date_order(tmp_path):
    path = save(tmp_path, "ticker,left\nA,\nB,01/02/2021\n")
    with pytest.raises(InputError, match=r"row 3, column 'left'.*--date-order"):
        read_members(path)
    assert read_members(path, date_order="day")["left"][1] == pd.Timestamp("2021-02-01")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "it is empty"),
        ("ticker,joined,left\n", "no rows"),
        ("A,2001-03-19,2002-03-19\n", "nothing says what its dates mean"),
        ("firm,sector\nA,Oil\n", "no column of tickers"),
        (TEXT + "A,2005-01-03,2004-01-05\n", "row 7: A left on 2004-01-05, before it joined"),
        (TEXT + "A,soon,\n", "row 7, column 'joined': 'soon' is not a date"),
        (TEXT + ",2005-01-03,\n", "row 7, column 'ticker': the ticker is empty"),
        (TEXT + "A,,,2005-01-03\n", "row 7: 4 cells"),
        (TEXT.replace("left", "gone"), "column 'gone': it holds dates of unknown meaning"),
    ],
)
def test_refusals(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        read_members(save(tmp_path, text))
