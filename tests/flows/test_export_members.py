import csv

import pandas as pd
import pytest

from drnflow.cli import main

FORMULAS = ["=1+1", "+A1", "-2+3", "@SUM(A1)", '=HYPERLINK("A")']


@pytest.mark.parametrize("others", [["BRK-B", "EUR=X"], ["A;=1+1"]])
def test_no_ticker_is_exported_as_a_formula_and_each_reads_back(tmp_path, capsys, others):
    tickers = FORMULAS + others
    closes = pd.DataFrame(100.0, pd.bdate_range("2020-01-06", periods=3, name="date"), tickers)
    closes.to_parquet(prices := tmp_path / "prices.parquet")
    out = f"--out={tmp_path / 'run'}"

    def exported(*options):
        assert main(["ingest", f"--prices=mine={prices}", out, *options]) == 0
        capsys.readouterr()
        assert main(["members", "mine", out]) == 0
        return capsys.readouterr().out

    text = exported()
    for separator in ",;":
        cells = [cell for row in csv.reader(text.splitlines(), delimiter=separator) for cell in row]
        assert not [cell for cell in cells if cell.startswith(tuple("=+-@"))]

    (members := tmp_path / "members.csv").write_text(text)
    assert exported(f"--members=mine={members}") == text
    stored = pd.read_parquet(tmp_path / "run" / "members" / "mine.parquet")
    assert sorted(stored["ticker"]) == sorted(tickers)
