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


@pytest.mark.parametrize(
    "above", ["", "Symbol\n", "TICKER\n", "# Made up, in 2021\n", "Stock,-\nTicker\n"]
)
def test_a_bare_list(tmp_path, above):
    spells = read_members(save(tmp_path, above + "NA\n7203\n\nRIC\nbp.l\n", "members.txt"))
    assert spells["ticker"].tolist() == ["NA", "7203", "RIC", "BP.L"]
    assert spells[["joined", "left"]].isna().all(axis=None)


def test_remarks_are_noted(tmp_path):
    notes = read_members(save(tmp_path, TEXT + "Source: made up\n")).attrs["notes"]
    assert notes == ["prices.csv: set aside remarks: 'row 7: Source: made up'"]


def test_date_order(tmp_path):
    path = save(tmp_path, "ticker,left\nA,\nB,01/02/2021\n")
    with pytest.raises(InputError, match=r"row 3, column 'left'.*date_order"):
        read_members(path)
    assert read_members(path, date_order="day")["left"][1] == pd.Timestamp("2021-02-01")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "it is empty"),
        ("ticker,joined,left\n", "no rows"),
        ("A,2001-03-19,2002-03-19\n", "nothing says what its dates mean"),
        ("firm,sector\nA,Oil\n", "no column of tickers"),
        (
            TEXT + "A,2005-01-03,2004-01-05\n",
            "row 7, column 'left': it left before it joined",
        ),
        (TEXT + "A,soon,\n", "row 7, column 'joined': 'soon' is not a date"),
        (TEXT + ",2005-01-03,\n", "row 7, column 'ticker': the cell is empty"),
        (TEXT + "A,,,2005-01-03\n", "row 7: 4 cells"),
        (TEXT.replace("left", "gone"), "column 'gone': it holds dates of unknown meaning"),
    ],
)
def test_refusals(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        read_members(save(tmp_path, text))


def as_lines(spells):
    return spells.to_csv(index=False, header=False).split()


LISTS = {"2019-03-18": "KA KB KC", "2019-09-23": "KA KB KD", "2020-03-23": "KA KC KD"}


@pytest.mark.parametrize(
    "text",
    [
        "as of,members\n" + "".join(f'{d},"{ts.replace(" ", ",")}"\n' for d, ts in LISTS.items()),
        "date;tickers\n" + "".join(f"{d};{ts.split()}\n" for d, ts in reversed(LISTS.items())),
        "date,tickers\n" + "".join(f"{d},{ts.replace(' ', ';')}\n" for d, ts in LISTS.items()),
        "symbol,date\n"
        + "".join(f"{t},{d.replace('-', '')}\n" for d in LISTS for t in LISTS[d].split()),
    ],
)
def test_snapshots(tmp_path, text):
    assert as_lines(read_members(save(tmp_path, text))) == [
        "KA,2019-03-18,",
        "KB,2019-03-18,2020-03-23",
        "KC,2019-03-18,2019-09-23",
        "KC,2020-03-23,",
        "KD,2019-09-23,",
    ]


@pytest.mark.parametrize("header", ["", "Made up\n", "code,from,to\n", "ticker,joined,through\n"])
def test_ends_that_are_last_days(tmp_path, header):
    rows = "KA,2019-03-18,2019-09-20\nKB,2019-03-18,2019-09-20\nKA,2019-09-23,2020-03-19\n"
    spells = read_members(save(tmp_path, header + rows))
    assert as_lines(spells) == ["KA,2019-03-18,2020-03-20", "KB,2019-03-18,2019-09-21"]


@pytest.mark.parametrize(
    ("header", "next_start"),
    [("", "2019-09-20"), ("code,from,to\n", "2019-09-20"), ("ticker,joined,left\n", "2019-09-23")],
)
def test_ends_that_are_first_days_out(tmp_path, header, next_start):
    rows = ["KA,2019-03-18,2019-09-20", f"KB,{next_start},"]
    assert as_lines(read_members(save(tmp_path, header + "\n".join(rows)))) == rows


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("date,added,removed\n2019-03-18,KA,KB\n", "it lists changes"),
        ("date,ticker,action\n2019-03-18,KA,add\n2019-09-23,KA,delete\n", "it lists changes"),
        ("ticker,date\nKA,2019-03-18\nKB,2019-09-23\n", "Call it 'joined' or 'left'"),
        ("ticker,nuo\nKA,20190318\nKB,20190923\n", "'nuo': it holds dates of unknown meaning"),
        ("year,ticker\n2019,KA\n2019,KB\n2020,KA\n", "'year': it holds years or months"),
        ("date,ticker,held\n2019-03-18,KA,1\n2019-03-18,KB,0\n", "may say who is a member"),
        ("ticker,status\nKA,active\nKB,removed\n", "'status': it may say who is a member"),
        ("ticker,year added\nKA,1999\n", "'1999' is not a date"),
        ('ticker,joined\n"KA,KB",2019-03-18\n', "several tickers"),
        ("firm,iki,nuo\nKA,2019-03-18,2019-09-23\n", "no column of tickers"),
    ],
)
def test_lists_that_do_not_say_enough(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        read_members(save(tmp_path, text))


@pytest.mark.parametrize("text", ['"KA, KB, KC"\n', 'tickers,date\n"KA,KB,KC",2019-03-18\n'])
def test_one_list_on_one_line(tmp_path, text):
    assert as_lines(read_members(save(tmp_path, text))) == ["KA,,", "KB,,", "KC,,"]


def test_a_fund_s_holdings(tmp_path):
    text = 'Name,Security Type,Weight\n"Alder, Inc.",Common Stock,60\nEUR,Currency,40\n'
    spells = read_members(save(tmp_path, text))
    assert spells["ticker"].tolist() == ["Alder, Inc."]
    unused, cash = spells.attrs["notes"]
    assert "not used: 'Security Type', 'Weight'" in unused
    assert "not stocks: 'row 3: EUR" in cash


def test_an_apostrophe_that_guards_a_formula(tmp_path):
    spells = read_members(save(tmp_path, "ticker,joined,left\n'=1+1,,\n'@A,,\n'T HOOFT,,\n"))
    assert spells["ticker"].tolist() == ["=1+1", "@A", "'T HOOFT"]


@pytest.mark.parametrize(
    "text",
    [
        "ticker,Index Name\nKA,big\nKB,big\nKC,small\n",
        "ticker,krepšelis\nKA,big\nKB,big\nKA,small\nKC,small\n",
        "ticker,date,krepšelis\n"
        "KA,20190318,big\nKB,20190318,big\nKA,20190318,small\nKC,20190318,small\n",
        "ticker,joined,left,krepšelis\n"
        "KA,,,big\nKB,,,big\nKA,2019-03-18,2020-03-23,small\nKC,,,small\n",
    ],
)
def test_several_indices_in_one_file(tmp_path, text):
    with pytest.raises(InputError, match=r"column '(Index Name|krepšelis)': .* 'big', 'small'"):
        read_members(save(tmp_path, text))
    one = "\n".join(line for line in text.splitlines() if "small" not in line)
    assert read_members(save(tmp_path, one))["ticker"].tolist() == ["KA", "KB"]


def test_a_sector_that_changes_is_no_second_index(tmp_path):
    rows = "KA,,2019-03-18,Oil\nKA,2019-03-18,,Gas\nKB,,,Oil\nKC,,,Gas\n"
    assert len(read_members(save(tmp_path, "ticker,joined,left,sector\n" + rows))) == 4


def test_the_index_s_own_symbol_is_no_member(tmp_path):
    spells = read_members(save(tmp_path, "tic,co_tic\nI7,KA\nI7,KB\n"))
    assert spells["ticker"].tolist() == ["KA", "KB"]
