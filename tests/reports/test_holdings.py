import json

import pandas as pd
import pytest

import drnflow
from drnflow import load_run
from drnflow.reports import brief, holdings, notes, terminal
from drnflow.reports.html.page import page
from tests.small import small_prices, small_settings

ORIGIN = "2011-10-31"


def newest(run, name, horizon):
    (portfolio,) = (each for each in run.own_portfolios if each.name == name)
    return portfolio, portfolio.latest(horizon)


def stored(run, origin, horizon):
    rows = run.select("portfolios", None, [origin], model="pooled", portfolio="desk")
    return rows.set_index("horizon").loc[horizon]


def number(cell):
    return float(cell.replace(",", "").rstrip("%"))


def test_a_provisional_loss_is_said_first_and_a_missing_close_is_named(holder_run, capsys):
    loss = stored(holder_run, "2011-10-28", 1)
    assert loss["realized"] < -0.1
    first, *others = brief.attention(holder_run)
    assert first == (
        f"Provisional loss: desk returned {loss['realized']:+.2%} ({loss['realized'] * 1e6:+,.0f}) "
        f"over the trading day to {ORIGIN}, against a 1% value at risk of {loss['q01']:+.2%}."
    )
    assert any("SIML001, which desk holds, moved -" in each for each in others)
    assert any("no close: " in each and "SIML002" in each for each in others)
    capsys.readouterr()
    terminal.print_brief(holder_run)
    text = capsys.readouterr().out
    assert text.startswith(first)
    assert "Largest contributor: SIML001 (" in text
    assert "Results due in desk by 2011-11-07: SIMN003 on 2011-11-02." in text


def test_a_loss_is_said_even_while_its_evenings_forecast_waits(tmp_path):
    prices = small_prices("2011-07-15")
    prices["sim_london"].iloc[-1, 1:3] *= [0.7, float("nan")]
    held = {"desk": pd.DataFrame({"ticker": ["SIML001", "SIML002"], "weight": 0.5})}
    settings = small_settings(tmp_path, cumulative=True, models="ewma")
    for day in ("2011-07-14", "2011-07-15"):
        run = drnflow.forecast(settings, prices=prices, portfolios=held, as_of=day)
    assert run.manifest.waiting
    first = brief.attention(run)[0]
    assert first.startswith("Provisional loss: desk returned -1")
    assert "over the trading day to 2011-07-15" in first


@pytest.mark.parametrize("horizon", [1, 5])
def test_the_holdings_add_up_to_the_risk_that_was_issued(holder_run, horizon):
    issued = stored(holder_run, ORIGIN, horizon)
    listed, others = holdings.contribution_tables(*newest(holder_run, "desk", horizon))
    *parts, whole = listed.rows
    assert not others.rows
    assert not listed.caption  # which would say that the total is not as issued
    assert {row["holding"]: number(row["value"]) for row in parts} == pytest.approx(
        {"SIML001": 4e5, "SIML002": 3e5, "SIMN003": 4e5, "SIMN004": -1e5}
    )
    for column, expected in (
        ("5% shortfall", 100 * issued["shortfall_05"]),
        ("1% shortfall", 100 * issued["shortfall_01"]),
        ("in money", 1e6 * issued["shortfall_05"]),
        ("share of risk", 100),
    ):
        total = sum(number(row[column]) for row in parts)
        assert [total, number(whole[column])] == pytest.approx([expected] * 2, rel=0.02)
    dates = {row["holding"]: row["next results"] for row in parts if row["next results"]}
    assert dates == {"SIMN003": "2011-11-02", "SIML001": "2012-01-16"}
    assert bool(dates["SIMN003"].style) == (horizon == 5)


def test_no_holding_is_left_out_of_a_long_list(holder_run):
    listed, others = holdings.contribution_tables(*newest(holder_run, "wide", 1))
    names = [row["holding"] for row in listed.rows + others.rows]
    assert sorted(names) == ["3 more", *(f"SIMN{number:03}" for number in range(18)), "Total"]
    *parts, total = (number(row["weight"]) for row in listed.rows)
    assert sum(parts) == pytest.approx(total, abs=1)
    assert others.folded
    assert "in money" not in listed.columns


def test_currencies_have_a_subtotal_and_the_stocks_weights_make_the_total(dollar_run):
    listed, _ = holdings.contribution_tables(*newest(dollar_run, "world", 1))
    weights = {row["holding"]: number(row["weight"]) for row in listed.rows}
    assert list(weights)[3:] == ["Stocks", "GBPUSD", "Currencies", "Total"]
    assert [weights[name] for name in ("Stocks", "Currencies", "Total")] == [100, 40, 100]
    amounts = [number(row["in money"]) for row in listed.rows]
    assert sum(amounts[:3]) == pytest.approx(amounts[3], abs=2)
    assert amounts[3] + amounts[5] == pytest.approx(amounts[6], abs=2)


def test_what_changed_names_the_trades(holder_run):
    weights, _ = holdings.changes(*newest(holder_run, "desk", 5))
    assert "SIMN003 (+20.0%)" in weights
    assert "SIMN004 (-20.0%)" in weights
    assert "Weights" not in " ".join(holdings.changes(*newest(holder_run, "wide", 5)))


def test_the_stresses_are_those_that_a_question_gives(holder_run):
    rows = holdings.under_stress(*newest(holder_run, "desk", 5)).rows
    moves = [{market: move} for market in holder_run.targets for move in (-0.1, 0.1)]
    moves.append({"SIML001": -0.2})
    assert [row["given"] for row in rows] == [
        *("Simulated London -10%", "Simulated London +10%"),
        *("Simulated New York -10%", "Simulated New York +10%"),
        "SIML001 -20%",
    ]
    for row, given in zip(rows, moves, strict=True):
        table = holder_run.ask("desk", given=given).query("question == 'given' and horizon == 5")
        whole = table[table["ticker"].isna()].iloc[0]
        shown = [number(row[name]) / 100 for name in ("expected", "5% value at risk")]
        assert shown == pytest.approx([whole["mean"], whole["q05"]], abs=0.005)


def test_a_dropped_portfolio_has_no_holdings_on_the_page(holder_run):
    run = load_run(holder_run.path)
    run.manifest.portfolios.remove("wide")
    assert "portfolio/wide" in page(holder_run)
    assert "portfolio/wide" not in page(run)


@pytest.mark.parametrize(
    ("found", "words"),
    [
        ((0.97, 0.01, 0.9), "helped 5 days ahead: 3.00% less pinball loss (± 2.00%) over 400 days"),
        ((0.99, 0.01, 0.4), "no clear gain 5 days ahead: 1.00% less"),
        ((1.001, 0.01, 0), "0.10% more pinball loss"),
    ],
)
def test_each_feature_is_said_to_have_helped_or_not(holder_run, monkeypatch, found, words):
    view = load_run(holder_run.path).view()
    details = dict(zip(("loss_ratio", "error", "weight"), found, strict=True), days=400)
    monkeypatch.setattr(view, "fit_details", lambda *_: pd.DataFrame({"noise": [{}, details]}))
    (sentence,) = notes.features(view, 5)
    assert words in sentence
    assert sentence.endswith("It is not used.") == (details["weight"] == 0)


def test_the_page_gives_what_the_newest_fit_found_of_a_feature(holder_run):
    fits = holder_run.windows.query("model == 'pooled' and horizon == 1 and target == 'sim_london'")
    found = json.loads(fits["details"].iloc[-1])["features"]["noise"]
    said = f"over {found['days']} days" if found["days"] else "no fit has had enough of its values"
    assert said in page(holder_run).partition("The feature noise")[2][:200]


def test_the_page_holds_up_for_a_hedge_a_sold_out_portfolio_and_a_new_horizon(tmp_path):
    prices = small_prices("2011-07-15")
    london = prices["sim_london"].iloc[:, :6]
    prices["sim_london"] = london.join((1e4 / london).add_prefix("INVERSE"))
    sold = {"ticker": "SIML001", "date": ["2011-03-01", "2011-07-15"], "weight": [1.0, 0.0]}
    held = {"sold": pd.DataFrame(sold), "hedge": pd.DataFrame({"ticker": ["SIML002"], "weight": 1})}
    settings = small_settings(tmp_path, cumulative=True, models="ewma")
    for day, horizons in (("2011-07-14", 3), ("2011-07-15", (1, 3))):
        run = drnflow.forecast(
            settings.replace(horizons=horizons), prices=prices, portfolios=held, as_of=day
        )
    markup = page(run)
    assert "Weights changed most for SIML001" in markup
    assert "Simulated London -10%" in markup.replace('<span class="whole">', "")
    assert "nan" not in markup.partition("<main>")[2].replace("dominant", "")
