import io

import numpy as np
import pytest
from rich.console import Console

from drnflow import Sweep
from drnflow.evaluation.comparison import Variant, compare
from drnflow.reports import terminal
from drnflow.reports.listing import Listing
from drnflow.reports.outlook import outlook


def printed(function, *arguments):
    file = io.StringIO()
    function(Console(file=file, width=80, markup=False, soft_wrap=True), *arguments)
    return " ".join(file.getvalue().split())


def test_the_newest_forecast_comes_with_its_risk(cumulative_run):
    text = printed(terminal.print_newest, cumulative_run, None)
    london = text[: text.index("a stock in sim_new_york")]
    assert " ".join(outlook(cumulative_run.record(), 1).context) in london
    newest = {"origins": ["2012-03-29"], "model": "pooled", "target": "sim_london"}
    book = cumulative_run.select("portfolios", horizon=5, portfolio="book", **newest).iloc[0]
    figures = " ".join(f"{book[name]:+.2%}" for name in ("q05", "shortfall_05", "q01"))
    assert f"book {figures}" in london.split("returns over the whole 5 days")[1]
    assert "20.0%" in london  # the share of the book that is not forecast
    riskiest = cumulative_run.select("stocks", horizon=1, **newest).sort_values("q05").iloc[0]
    assert f"─ {riskiest['ticker']} {np.expm1(riskiest['q05']):+.1%}" in london


@pytest.mark.parametrize("only_headline", [False, True])
def test_the_summary_has_each_target_and_the_risk_backtest(cumulative_run, only_headline):
    text = printed(terminal.print_summary, cumulative_run, only_headline)
    rows = cumulative_run.risk().query("kind == 'backtest' and horizon == 1")
    own, historical = rows[rows["portfolio"] == "book"].to_dict("records")
    tests = f"{own['kupiec_p_05']:.3f} {own['christoffersen_p_05']:.3f}"
    counts = f"{own['breaches_05']:.0f} {own['due_05']:.1f}"
    assert f"book 5% {counts} {tests} {historical['breaches_05']:.0f} " in text
    assert "Christoffersen" in text  # whole, in 80 columns
    for target in cumulative_run.targets:
        assert f"{target}, backtest: Over" in text
    assert "forecasting each stock 1 day ahead" in text


def test_the_notices_name_what_was_changed_or_left_out(cumulative_run):
    text = printed(terminal.print_notices, cumulative_run, False)
    assert "up to 20.0% of the portfolio book had no forecast" in text
    move = cumulative_run.quality.dropna(subset="move").iloc[0]
    assert f"{move['ticker']} {np.expm1(move['move']):+.0%} on {move['date']:%Y-%m-%d}" in text


def test_a_table_wider_than_the_terminal_loses_no_figure():
    row = {f"column {number}": f"-{number}23.456%*" for number in range(12)}
    assert " ".join(row.values()) in printed(terminal.print_listing, Listing("", [row]))


def test_a_sweep_of_cumulative_returns_shows_pinball_loss(cumulative_run, tmp_path):
    variants = {}
    for model in ("ewma", "trailing"):
        scores = cumulative_run.select("scores", model=model, horizon=5, target="sim_london")
        scores.to_parquet(tmp_path / model)
        variants[tmp_path / model] = Variant("sim_london", 1, model, {"bins": 100})
    plan = Sweep(settings={"out": tmp_path}, grid={"bins": [100]}, holdout="2012-01-01")
    table = compare(variants, plan.holdout, cumulative=True, simulated=True)
    text = printed(terminal.print_comparison, table, plan)
    row = table.set_index("model").loc["ewma"]
    assert "simulated returns over the whole 5 days" in text
    assert f"{row['pinball'] * 1e4:.3f} {row['holdout_pinball'] * 1e4:.3f}" in text
