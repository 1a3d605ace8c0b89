import pandas as pd

from drnflow import load_run
from drnflow.cli import main
from drnflow.reports.blocks import with_remedy
from drnflow.reports.html.page import page
from drnflow.reports.notes import doubts
from tests.small import options, small_settings, write_prices


def said(run, target="sim_london"):
    return " ".join(map(with_remedy, doubts(run.view(target))))


def test_a_later_close_is_owned_up_to_only_for_returns_that_can_be_traded(
    cumulative_run, daily_run, backtest_run
):
    for run in (cumulative_run, daily_run):
        assert "use the later closes of Simulated New York, so" in said(run)
    assert "later closes" not in said(cumulative_run, "sim_new_york")
    assert "later closes" not in said(backtest_run)


def test_members_without_prices_keep_the_survivorship_caveat_up(backtest_run):
    run = load_run(backtest_run.path)
    assert "Survivorship" not in said(run)
    row = ["sim_london", None, pd.Timestamp("2011-01-01"), "member_coverage", "67% priced", ""]
    for quality in (run.quality, run.view().quality):
        quality.loc[len(quality)] = dict(zip(quality, row, strict=False))
    assert "Survivorship bias: some members of Simulated London have no prices" in said(run)
    assert "<td>member coverage<td>67% priced" in page(run)


def test_other_code_behind_a_record_is_pointed_out(daily_run):
    assert "options" not in said(daily_run)
    run = load_run(daily_run.path)
    newer = (run.view().tables.contents["model"] == "carry") & (
        run.view().tables.contents["origin_date"] > "2012-03-15"
    )
    run.view().tables.contents.loc[newer, "revision"] = "newer"
    assert "caught-up record of Simulated London mixes versions or options of Carry" in said(run)
    assert "backtest of Simulated London mixes" not in said(run)
    assert "The backtest of Carry formula was made by other code" in said(run)
    assert f"`drnflow backtest --out {run.path}`" in said(run)


def test_the_remedy_for_a_later_close_works(tmp_path, capsys):
    files = write_prices(tmp_path / "files")
    own = {"prices": {"sim_london": files["sim_london"]}, "calendar": {"sim_london": "XLON"}}
    settings = small_settings(tmp_path / "run", smoothing=1, **own)
    assert main(["backtest", *options(settings), "--markets=sim_london"]) == 0
    assert "later closes" not in capsys.readouterr().out
