"""Research databases: signs, adjustment factors, permanent ids and rival rows."""

import numpy as np
import pandas as pd
import pytest

from drnflow.data.readers import read_closes
from drnflow.errors import InputError
from tests.data.readers.samples import as_long, assert_reads, made_up_closes

CLOSES = made_up_closes()
LONG = as_long(CLOSES)
SPLIT_DAY = CLOSES.index[12]
BEFORE = (LONG["ticker"] == "NA") & (LONG["date"] < SPLIT_DAY)
ON_THE_DAY = (LONG["ticker"] == "NA") & (LONG["date"] == SPLIT_DAY)
RAW = LONG.assign(close=LONG["close"].mask(BEFORE, LONG["close"] * 1.5))
IDS = LONG["ticker"].map({ticker: 500 + at for at, ticker in enumerate(CLOSES)})


def test_a_minus_marks_a_midpoint_only_where_that_is_the_custom():
    signed = LONG.assign(close=LONG["close"].mask(BEFORE, -LONG["close"]))
    assert_reads(signed.rename(columns={"close": "prc"}), CLOSES)
    assert (read_closes(signed).closes["NA"][:12] < 0).all()


@pytest.mark.parametrize(
    ("title", "factors"),
    [
        ("ajexdi", np.where(BEFORE, 1.5, 1)),
        ("adj_factor", np.where(BEFORE, 1 / 1.5, 1)),
        ("splitFactor", np.where(ON_THE_DAY, 1.5, 1)),
    ],
)
def test_factors_undo_a_split_even_across_files(tmp_path, title, factors):
    table = RAW.assign(**{title: factors})
    for early, rows in table.groupby(table["date"] < SPLIT_DAY):
        rows.to_csv(tmp_path / f"{early}.csv", index=False)
    reading = read_closes(tmp_path)
    np.testing.assert_allclose(reading.closes, CLOSES)
    assert reading.adjusted


@pytest.mark.parametrize("title", ["factor", "Adjustment Factor", "price_factor"])
def test_a_factor_of_no_one_meaning_changes_nothing(title):
    earnings_yield = 5 / LONG["close"]
    reading = assert_reads(LONG.assign(**{title: earnings_yield}), CLOSES)
    assert not reading.adjusted
    assert f"not {title!r}" in reading.notes[0]


def test_a_factor_is_never_applied_against_its_name():
    reading = read_closes(RAW.assign(adj_factor=np.where(BEFORE, 1.5, 1)))
    pd.testing.assert_frame_equal(reading.closes, read_closes(RAW).closes)
    assert not reading.adjusted
    assert "did not apply 'adj_factor'" in reading.notes[0]


def test_a_factor_on_the_day_of_the_split_alone():
    table = RAW.assign(split_ratio=np.where(ON_THE_DAY, 1.5, np.nan))
    np.testing.assert_allclose(read_closes(table).closes, CLOSES)


@pytest.mark.parametrize("close", ["close", "adj close"])
def test_closes_are_not_adjusted_twice(close):
    table = LONG.rename(columns={"close": close}).assign(cfacpr=np.where(BEFORE, 1.5, 1))
    assert_reads(table, CLOSES)


def test_a_stock_without_adjusted_closes_keeps_its_plain_ones():
    assert not read_closes(LONG).adjusted
    assert assert_reads(RAW.assign(adj_close=LONG["close"]), CLOSES).adjusted
    partly = RAW.assign(adj_close=LONG["close"].mask(LONG["ticker"] == "LOW"))
    reading = assert_reads(partly, CLOSES)
    assert not reading.adjusted
    assert "next best close for 'LOW'" in reading.notes[0]


@pytest.mark.parametrize("becomes", ["NEW", "LOW", ""], ids=["renamed", "shared", "empty"])
def test_permanent_ids_name_the_stocks_when_tickers_cannot(tmp_path, becomes):
    assert_reads(LONG.assign(secid=IDS), CLOSES)
    table = LONG.assign(secid=IDS, ticker=LONG["ticker"].mask(BEFORE, becomes))
    for early, rows in table.groupby(table["date"] < SPLIT_DAY):
        rows.to_csv(tmp_path / f"{early}.csv", index=False)
    closes = read_closes(tmp_path).closes.sort_index(axis=1)
    assert closes.columns.tolist() == [str(number) for number in range(500, 506)]
    np.testing.assert_array_equal(closes, CLOSES)


def test_a_conflict_names_both_rows():
    bonds = LONG[BEFORE].assign(close=99.0, board="debt")
    table = pd.concat([LONG.assign(board="main"), bonds], ignore_index=True)
    with pytest.raises(
        InputError,
        match=r"row 5: NA closes at 89.52 .* at 99.0 in row 150. Keep one.*ticker_column",
    ):
        read_closes(table)
    assert_reads(table[table["board"] == "main"], CLOSES)


def test_letter_case_that_tells_two_shares_apart():
    table = LONG.replace({"ticker": {"NA": "LOw"}})
    closes = read_closes(table).closes
    assert closes["LOw"].equals(CLOSES["NA"])
    assert closes["LOW"].equals(CLOSES["LOW"])
