import pandas as pd
import pytest

from drnflow import InputError, Settings
from drnflow.data.cleaning.steps import clean_prices
from drnflow.data.market_prices import MarketPrices
from drnflow.data.markets import Market
from drnflow.flows.steps.load_prices import with_corrections

DAYS = pd.to_datetime(["2024-03-27", "2024-03-28", "2024-04-02"]).as_unit("ns")


@pytest.fixture
def corrected(tmp_path):
    def corrected(*rows, **settings):
        path = tmp_path / "corrections.csv"
        path.write_text("\n".join(["market,ticker,date,verdict", *rows]))
        closes = pd.DataFrame({"BP.L": [50.0, 40, 41]}, DAYS)
        markets = [MarketPrices(Market(name, "XLON"), closes, "test") for name in ("ftse100", "b")]
        markets = with_corrections(markets, Settings(corrections=path, **settings))
        return markets, [clean_prices(each, DAYS[0], DAYS[-1]) for each in markets]

    return corrected


def test_a_correction_reaches_its_own_market_only(corrected):
    _, (first, second) = corrected("FTSE 100,bp.l,2024-03-28,5:4", "b,BP.,2024-03-28,real")
    assert first.prices[:, 0].tolist() == [50, 50, 51.25]
    assert second.prices[:, 0].tolist() == [50, 40, 41]


def test_a_correction_may_name_its_stock_by_the_table_of_symbols(corrected, tmp_path):
    (symbols := tmp_path / "symbols.csv").write_text("code,ticker\nGB0007980591,BP.L\n")
    _, (first, _) = corrected("ftse100,GB0007980591,2024-03-28,5:4", symbols=symbols)
    assert first.prices[:, 0].tolist() == [50, 50, 51.25]


def test_corrections_for_other_runs_and_days_are_listed_as_unused(corrected):
    markets, cleaned = corrected("dow30,AAA,2024-03-28,2", "ftse100,BP.L,2024-06-03,2")
    assert [each.kind for each in markets[0].findings] == ["unused_correction"]
    unused = cleaned[0].findings[0]
    assert unused.kind == "unused_correction"
    assert (unused.ticker, unused.date) == ("BP.L", pd.Timestamp("2024-06-03"))


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        (["ftse,BP.L,2024-03-28,2"], "'ftse' is no market. Name one such as 'ftse100'"),
        (["b,BQ.L,2024-03-28,2"], "'BQ.L' is no ticker of b. Name one such as 'BP.L'"),
        (["b,BP.L,2024-03-29,2"], "2024-03-29 is no trading day of XLON"),
        (["b,BP.L,2024-03-28,2", "B,BP.L,2024-03-28,real"], "two verdicts"),
    ],
)
def test_a_correction_that_can_never_match_is_refused(corrected, rows, message):
    with pytest.raises(InputError, match=message):
        corrected(*rows)


def test_removing_the_last_row_leaves_a_file_that_works(corrected):
    markets, _ = corrected()
    assert [each.corrections for each in markets] == [None, None]
