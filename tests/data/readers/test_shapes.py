import pandas as pd
import pytest

from drnflow.data.readers import read_closes
from drnflow.errors import InputError
from tests.data.readers.samples import (
    as_download,
    as_levels,
    as_long,
    assert_reads,
    made_up_closes,
    save,
)

CLOSES = made_up_closes()
SHAPES = {
    "wide": CLOSES,
    "wide, unnamed dates": CLOSES.rename_axis(None),
    "wide, dates last": CLOSES.assign(Date=CLOSES.index).reset_index(drop=True),
    "long": as_long(CLOSES),
    "long, shuffled": as_long(CLOSES).sample(frac=1, random_state=0),
    "long, indexed": as_long(CLOSES).set_index(["ticker", "date"]),
    "long, any value name": as_long(CLOSES).rename(columns={"close": "mid"}),
    "long downloads": as_levels(CLOSES).stack("Ticker").reset_index(),
    "ticker over field": as_levels(CLOSES),
    "field over ticker": as_levels(CLOSES).swaplevel(axis=1).sort_index(axis=1),
    "levels, unnamed dates": as_levels(CLOSES).rename_axis(None),
    "joined names": as_levels(CLOSES).pipe(lambda f: f.set_axis(f.columns.map(".".join), axis=1)),
}
WRITERS = {"csv": "to_csv", "parquet": "to_parquet", "xlsx": "to_excel"}


@pytest.mark.parametrize("suffix", [None, *WRITERS])
@pytest.mark.parametrize("shape", SHAPES)
def test_every_shape_in_every_format(tmp_path, shape, suffix):
    source = frame = SHAPES[shape]
    before = frame.copy()
    if suffix:
        source = tmp_path / f"prices.{suffix}"
        options = {"merge_cells": "columns", "engine": "openpyxl"} if suffix == "xlsx" else {}
        getattr(frame, WRITERS[suffix])(source, **options)
    reading = assert_reads(source, CLOSES)
    reading.closes.iloc[0] = 0.0
    pd.testing.assert_frame_equal(frame, before)
    assert not reading.simulated
    if shape in ("wide", "long"):
        assert reading.notes == []


@pytest.mark.parametrize(
    "frame",
    [
        CLOSES.tz_localize("Asia/Tokyo"),
        CLOSES.tz_localize("Asia/Tokyo").tz_convert("UTC"),
        CLOSES.set_axis(CLOSES.index.date),
        CLOSES.to_period("D"),
        CLOSES.set_axis(CLOSES.index.strftime("%Y%m%d").astype(int).rename("Date")),
        CLOSES.astype("Float64"),
        CLOSES.astype(object),
        CLOSES.astype({"NA": "str"}),
        CLOSES.rename(columns={"7203": 7203}),
        as_long(CLOSES).astype({"ticker": "category"}),
        as_levels(CLOSES).reset_index(),
    ],
)
def test_frames_of_other_types(frame):
    assert_reads(frame, CLOSES)


def test_simulated_prices_stay_marked(tmp_path):
    marked = CLOSES.copy()
    marked.attrs["simulated"] = True
    marked.to_parquet(tmp_path / "prices.parquet")
    assert read_closes(marked).simulated
    assert read_closes(tmp_path / "prices.parquet").simulated


def test_a_folder_of_downloads(tmp_path):
    for ticker in CLOSES:
        as_download(CLOSES[ticker].dropna()).to_csv(tmp_path / f"{ticker}.csv")
    for name in (".DS_Store", "._NA.csv", "~$NA.xlsx", "README.md"):
        save(tmp_path, "not prices", name)
    notes = assert_reads(tmp_path, CLOSES).notes
    assert "'README.md'" in notes[2]
    assert "took the closes from 'Adj Close'" in notes[1]
    assert len(notes) == 3


def test_files_of_a_folder_may_overlap_but_not_disagree(tmp_path):
    CLOSES[:15].to_csv(tmp_path / "a.csv")
    as_long(CLOSES[14:]).to_parquet(tmp_path / "b.parquet")
    assert "6 repeats" in assert_reads(tmp_path, CLOSES).notes[0]
    (CLOSES[14:] + 1).to_parquet(tmp_path / "b.parquet")
    with pytest.raises(
        InputError, match=r"a\.csv, row 16: 0005 .* 2021-03-26.*b\.parquet, row 1\."
    ):
        read_closes(tmp_path)


def test_each_ticker_gets_its_own_best_close():
    mixed = as_levels(CLOSES).drop(columns=("NA", "Adj Close"))
    assert_reads(mixed, CLOSES.assign(NA=CLOSES["NA"] + 2))


@pytest.mark.parametrize("tickers", [["LOW", "OPEN"], ["RIC", "DAY"], ["PX", "TIME", "SYM", "ADJ"]])
def test_tickers_that_read_like_column_names(tmp_path, tickers):
    closes = CLOSES.iloc[:, : len(tickers)].set_axis(tickers, axis=1)
    assert_reads(save(tmp_path, closes.to_csv()), closes)


def test_a_workbook_with_a_cover_sheet_and_a_numeric_ticker(tmp_path):
    path = tmp_path / "prices.xlsx"
    with pd.ExcelWriter(path, engine="openpyxl") as book:
        pd.DataFrame({"About": ["Made-up closes"]}).to_excel(book, sheet_name="Cover")
        CLOSES.rename(columns={"7203": 7203}).to_excel(book, sheet_name="A", startrow=3, startcol=2)
    assert "sheet Cover" in assert_reads(path, CLOSES).notes[0]
    with pd.ExcelWriter(path, engine="openpyxl", mode="a") as book:
        (CLOSES * 2).to_excel(book, sheet_name="B")
    with pytest.raises(InputError, match=r"sheet A, row 5: 0005 closes at .*sheet B, row 2"):
        read_closes(path)
