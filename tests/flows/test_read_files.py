"""What the settings say about the user's files reaches the readers."""

import pandas as pd
import pytest

import drnflow
from drnflow import InputError
from drnflow.data.readers import read_members
from drnflow.flows.export_members import members_csv
from tests.data.readers.samples import as_long, made_up_closes, save
from tests.small import small_settings

CLOSES = made_up_closes()


@pytest.fixture
def settings(tmp_path):
    """Two markets, of which one has headers that must be named."""
    odd = as_long(CLOSES).set_axis(["date", "société", "milieu"], axis=1).assign(lot=5)
    odd.to_csv(tmp_path / "odd.csv", index=False, encoding="cp1252")
    CLOSES.assign(remark="fine").to_csv(tmp_path / "plain.csv")
    return small_settings(
        tmp_path / "run",
        prices={name: tmp_path / f"{name}.csv" for name in ("odd", "plain")},
        calendar={},
        ticker_column="société",
        close_column="milieu",
        encoding="windows-1252",
    )


def test_headers_apply_where_they_are_and_are_remembered(settings):
    drnflow.ingest(settings)
    run = drnflow.ingest(drnflow.Settings(out=settings.out))
    for name in ("odd", "plain"):
        stored = pd.read_parquet(settings.out / "prices" / f"{name}.parquet")
        pd.testing.assert_frame_equal(stored, CLOSES, check_freq=False)
    (aside,) = run.quality.query("kind == 'set_aside'")["seen"]
    assert "'remark'" in aside
    assert "not 'lot'" in run.quality.query("kind == 'file'")["seen"].item()


def test_a_header_that_no_market_has(settings):
    with pytest.raises(InputError, match="called 'jour'"):
        drnflow.ingest(settings.replace(date_column="jour"))


def test_members_match_other_punctuation_where_nothing_else_does(tmp_path):
    closes = CLOSES.set_axis(["KA.B", "KB.A", "KB-A", "KC.A", "KC-A", "KDA"], axis=1)
    members = save(tmp_path, "KA-B\nKB-A\nKC/A\nKD-A\n", "members.txt")
    settings = small_settings(tmp_path / "run", members={"own": members}, calendar={})
    quality = drnflow.ingest(settings, prices={"own": closes}).quality
    assert set(quality.query("kind == 'no_prices'")["ticker"]) == {"KC/A", "KD-A"}
    assert set(quality.query("kind == 'not_member'")["ticker"]) == {"KB.A", "KC.A", "KC-A", "KDA"}


def test_exported_members_read_back_whatever_their_names(tmp_path):
    names = ["A,B", "ALDER, INC.", "K;L", "Bank of New Alder", "=1+1", "0005"]
    settings = small_settings(tmp_path / "run", calendar={})
    drnflow.ingest(settings, prices={"own": CLOSES.set_axis(names, axis=1)})
    exported = save(tmp_path, members_csv(settings, "own"))
    assert read_members(exported)["ticker"].tolist() == names
