import math

import numpy as np
import pandas as pd
import pytest

import drnflow
from drnflow import Sweep
from drnflow.evaluation.comparison import Variant, compare
from drnflow.reports import markdown, terminal
from drnflow.reports.blocks import TextTable
from tests.small import small_prices, small_settings


@pytest.fixture
def printed(capsys):
    def words(function, *arguments):
        capsys.readouterr()
        function(*arguments)
        return " ".join(capsys.readouterr().out.split())

    return words


def screen_lines(text):
    return sum(math.ceil(len(line) / 80) or 1 for line in text.splitlines())


@pytest.mark.parametrize(
    "name",
    ["backtest_run", "daily_run", "unscored_run", "ingested_run", "cumulative_run", "holder_run"],
)
def test_a_market_takes_one_screen(request, capsys, name):
    run = request.getfixturevalue(name)
    capsys.readouterr()
    terminal.print_brief(run)
    text = capsys.readouterr().out
    assert screen_lines(text) <= 50 * len(run.targets)
    assert "These prices are simulated" in text
    assert text.endswith(f"drnflow report {run.path}\n")


def test_an_evening_gives_the_forecast_the_risk_the_breach_and_the_verdict(printed, cumulative_run):
    text = printed(terminal.print_brief, cumulative_run)
    london = text[: text.index("(sim_new_york): simulated")]
    low, high = np.expm1(cumulative_run.forecast().quantile([0.05, 0.95]))
    assert f"90% band: {low:+.2%} to {high:+.2%} (" in london
    own = {"model": "pooled", "portfolio": "book"}
    book = cumulative_run.select("portfolios", None, ["2012-03-29"], horizon=5, **own).iloc[0]
    figures = " ".join(f"{book[name]:+.2%}" for name in ("q05", "q01", "shortfall_05"))
    assert f"5 days {figures}" in london
    crash = cumulative_run.select("portfolios", None, ["2012-03-28"], horizon=1, **own).iloc[0]
    assert (
        f"book returned {crash['realized']:+.2%} in GBP over the trading day to 2012-03-29, "
        f"against a 1% value at risk of {crash['q01']:+.2%}."
    ) in text[: text.index("(sim_london): simulated")]
    assert text.count("the strongest baseline") == 2
    assert "Basel: " in london
    move = cumulative_run.quality.dropna(subset="move").iloc[0]
    assert f"{move['ticker']} {np.expm1(move['move']):+.0%} on {move['date']:%Y-%m-%d}" in text


def test_a_band_that_fails_only_far_ahead_is_said_too(printed, cumulative_run):
    run = drnflow.load_run(cumulative_run.path)
    assert "held only 21%" not in printed(terminal.print_brief, run)
    run.view().headline_rows(5)["backtest"]["coverage_90"] = 0.21
    assert "held only 21% of returns 5 days ahead" in printed(terminal.print_brief, run)


def test_an_earlier_evening_knows_nothing_of_the_crash(printed, cumulative_run):
    text = printed(terminal.print_brief, cumulative_run, pd.Timestamp("2012-03-27"))
    assert "forecast by Pooled volatility on 2012-03-27" in text
    assert "trading day to 2012-03-29" not in text
    assert "Latest breach: 2012-03-29" not in text


def test_many_portfolios_and_hostile_tickers_still_fit_and_stay_text(tmp_path, capsys):
    prices = small_prices("2011-08-15")
    london = prices["sim_london"].rename(columns={"SIML001": "A\x1b[2JB\x9b"})
    london.iloc[60, 1] *= 10
    london.iloc[-1] *= 0.9
    holdings = {
        f"desk{number}": pd.DataFrame(
            {"ticker": london.columns[[1, 2 + number % 9]], "weight": 0.5}
        )
        for number in range(12)
    }
    settings = small_settings(tmp_path, cumulative=True, models="ewma", horizons=1)
    run = drnflow.backtest(settings, prices=prices | {"sim_london": london}, portfolios=holdings)
    capsys.readouterr()
    terminal.print_brief(run)
    text = capsys.readouterr().out
    assert screen_lines(text) <= 50
    for needed in ("desk0 returned", "90% band: ", "Has it held?", "prices are simulated"):
        assert needed in text
    assert "1% value at risk: " in text
    terminal.print_all(run)
    text += capsys.readouterr().out
    assert r"A\x1b[2JB\x9b" in text
    assert text.replace("\n", "").isprintable()


def test_the_report_prints_every_model_horizon_and_test(printed, cumulative_run):
    text = printed(terminal.print_all, cumulative_run)
    rows = cumulative_run.risk().query("kind == 'backtest' and horizon == 5")
    own, historical = rows[rows["portfolio"] == "book"].to_dict("records")
    tested = f"{own['breaches_05']:.0f} of {own['n_independent']:.0f} {own['due_05']:.1f}"
    assert f"Backtest, 5% {tested} {historical['breaches_05']:.0f} {own['kupiec_p_05']:.3f}" in text
    assert "20.0% of book had no forecast" in text
    for market in ("London", "New York"):
        for horizon in ("1 day", "5 days"):
            assert f"{market}, {horizon} ahead: Models" in text
    newest = {"origins": ["2012-03-29"], "horizon": 1, "target": "sim_london"}
    riskiest = cumulative_run.select("stocks", **newest).sort_values("q05").iloc[0]
    assert f"beta {riskiest['ticker']} {np.expm1(riskiest['q05']):+.1%}" in text


def test_a_table_wider_than_the_terminal_loses_no_figure(printed):
    row = {f"column {number}": f"-{number}23.456%*" for number in range(12)}
    assert " ".join(row.values()) in printed(terminal.show, TextTable("", [row]))


def test_a_sweep_of_cumulative_returns_shows_pinball_loss(printed, cumulative_run, tmp_path):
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


def test_the_summary_for_prefect_has_attention_first_and_keeps_text_as_text(cumulative_run):
    text = markdown.summary(cumulative_run, ["The job said *this*."])
    assert text.startswith("## Needs attention\n\n- The job said \\*this\\*.\n\n- ")
    assert text.count("book returned") == 1
    assert "<b>" not in text
    moments = cumulative_run.select("moments", None, ["2012-03-29"], model="pooled").iloc[0]
    assert f"| {moments['skewness']:+.2f} | {moments['excess_kurtosis']:.2f} |" in text
