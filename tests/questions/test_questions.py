"""`drnflow risk` and `Run.ask`, for one market and across three."""

import shutil

import numpy as np
import pandas as pd
import pytest

import drnflow
from drnflow import InputError
from drnflow.cli import main
from drnflow.store.schemas import PORTFOLIO_FORECAST
from tests.small import files_in, small_prices, small_settings

LOCAL = pd.Series({"SIML001": 0.5, "SIML002": 0.3, "SIML003": -0.2})
SPANNING = pd.Series({"SIML001": 0.3, "SIMN001": 0.3, "SIMT001": 0.5, "SIMT002": -0.1})
PARTS = ["volatility", "shortfall_01", "shortfall_05"]
FIGURES = list(PORTFOLIO_FORECAST)
DAYS = pd.bdate_range("2011-01-03", "2011-10-31", name="date")
RATES = pd.DataFrame(
    [1.6, 80] * np.exp(np.random.default_rng(0).normal(0, 0.006, (len(DAYS), 2)).cumsum(axis=0)),
    DAYS,
    ["GBPUSD", "USDJPY"],
)


def prices(through=None):
    markets = small_prices(through)
    markets["sim_london"].loc[:"2011-02-10", "SIML003"] = np.nan
    return markets


def frame(amounts, unit="weight"):
    return pd.Series(amounts).rename_axis("ticker").reset_index(name=unit)


def settings(out, **changes):
    usual = {"cumulative": True, "models": "ewma", "target": "all", "horizons": (1, 3)}
    return small_settings(out, **usual | changes)


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    return drnflow.backtest(
        settings(tmp_path_factory.mktemp("run"), currency="USD"),
        prices=prices(),
        portfolios={"world": frame(SPANNING)},
        fx=RATES,
    )


@pytest.fixture(scope="module")
def local(tmp_path_factory):
    chosen = settings(tmp_path_factory.mktemp("local"), target="sim_london,sim_tokyo")
    return drnflow.backtest(chosen, prices=prices(), portfolios={"mine": frame(LOCAL)})


def whole(table, question="risk", horizon=1):
    rows = table[(table["question"] == question) & table["ticker"].isna()]
    return rows.iloc[0] if question == "replay" else rows[rows["horizon"] == horizon].iloc[0]


def dollar_closes():
    closes = pd.concat(prices().values(), axis=1, sort=True).ffill()[SPANNING.index]
    rates = RATES.reindex(closes.index)
    yen = 1 / rates["USDJPY"]
    return closes * np.column_stack([rates["GBPUSD"], yen / yen, yen, yen])


def world(run, horizon):
    rows = run.select("portfolios", portfolio="world", model="ewma", horizon=horizon)
    return rows.set_index("origin_date").sort_index()


def test_the_command_gives_the_stored_figures_and_changes_nothing(local, tmp_path, capsys):
    frame(LOCAL).to_csv(file := tmp_path / "mine.csv", index=False)
    before, out = files_in(local.path), tmp_path / "figures.csv"
    questions = (
        "--against equal --benchmark equal --given market=-10% --replay 2011-02-01..2011-03-01"
    )
    arguments = ["risk", str(local.path), f"--portfolio={file}", f"--output={out}"]
    assert main([*arguments, *questions.split()]) == 0
    assert files_in(local.path) == before
    stored = local.select("portfolios", portfolio="mine", model="ewma", horizon=3).iloc[-1]
    figures = whole(pd.read_csv(out), horizon=3)
    np.testing.assert_allclose(figures[FIGURES].tolist(), stored[FIGURES].tolist(), atol=1e-5)
    assert (figures["gross"], figures["weight"]) == pytest.approx((1, 0.6))
    printed = capsys.readouterr().out
    assert f"{stored['q01']:+.2%}" in printed
    assert "SIML003 (8 days) moved by beta" in printed
    assert len(printed.splitlines()) <= 50


def test_contributions_add_up_with_the_rates_among_them(run):
    table = run.ask("world")
    parts = table[(table["horizon"] == 3) & table["ticker"].notna()].set_index("ticker")
    np.testing.assert_allclose(parts[PARTS].sum(), whole(table, horizon=3)[PARTS].tolist(), 1e-5)
    assert parts.loc[["GBPUSD", "JPYUSD"], "weight"].tolist() == pytest.approx([0.3, 0.4])
    assert (parts.loc[["GBPUSD", "JPYUSD"], "volatility"] != 0).all()
    assert "JPYUSD" not in run.ask("world", currency="hedged")["ticker"].tolist()


@pytest.mark.parametrize("horizon", [1, 3])
def test_a_spanning_portfolio_has_exact_outcomes_through_each_markets_holidays(run, horizon):
    rows = world(run, horizon)
    closes = dollar_closes().loc[rows.index[0] :]
    assert rows.index.equals(closes.index)
    assert {*pd.to_datetime(["2011-07-18", "2011-08-29", "2011-09-05"])} < {*rows.index}
    np.testing.assert_allclose(rows["realized"], (closes.shift(-horizon) / closes - 1) @ SPANNING)
    assert (rows["unpriced"].dropna() == 0).all()
    asked = whole(run.ask("world", origin="2011-08-29"), horizon=horizon)[FIGURES].tolist()
    np.testing.assert_allclose(asked, rows.loc["2011-08-29", FIGURES].tolist(), atol=1e-5)
    assert len(run.risk().query("portfolio == 'world' and model == 'ewma'")) == 2


def test_a_shut_market_has_its_risk_on_the_day_that_it_reopens(run):
    tables = (run.ask("world", origin=day) for day in ("2011-08-25", "2011-08-26", "2011-08-29"))
    before, shut, reopening = (
        table.query("horizon == 1 and ticker == 'SIML001'")["volatility"].item() for table in tables
    )
    assert shut < 1e-5 < before < reopening


def test_a_daily_record_of_a_spanning_portfolio_equals_the_backtest(run, tmp_path):
    chosen, given = settings(tmp_path, currency="USD"), {"world": frame(SPANNING)}
    for day in ("2011-08-26", "2011-08-29", "2011-08-30"):
        inputs = {"prices": prices(day), "fx": RATES[:day], "portfolios": given}
        rows = world(drnflow.forecast(chosen, as_of=day, **inputs), 1)
    assert rows["kind"].tolist() == ["live"] * 3
    expected = world(run, 1).loc[rows.index]
    np.testing.assert_allclose(rows[FIGURES], expected[FIGURES], atol=1e-5)
    np.testing.assert_allclose(rows["realized"][:2], expected["realized"][:2])


@pytest.fixture(scope="module")
def first_evening(tmp_path_factory):
    """A daily folder as of 23 August, for tests to copy and go on with."""
    chosen, day = settings(tmp_path_factory.mktemp("daily"), currency="USD"), "2011-08-23"
    given = {"world": frame(SPANNING)}
    return drnflow.forecast(chosen, as_of=day, prices=prices(day), fx=RATES[:day], portfolios=given)


def test_a_spanning_portfolio_waits_for_a_late_market_and_then_counts_its_move(
    run, first_evening, tmp_path
):
    shutil.copytree(first_evening.path, tmp_path, dirs_exist_ok=True)
    chosen, given = settings(tmp_path, currency="USD"), {"world": frame(SPANNING)}
    late = prices("2011-08-24") | {"sim_tokyo": prices("2011-08-23")["sim_tokyo"]}
    first = world(first_evening, 1)
    waiting, mended = (
        world(drnflow.forecast(chosen, as_of=day, prices=closes, fx=RATES, portfolios=given), 1)
        for day, closes in {"2011-08-24": late, "2011-08-25": prices()}.items()
    )
    assert waiting.index.equals(first.index)
    assert (waiting["provisional"].item(), waiting["unpriced"].item()) == (True, pytest.approx(0.5))
    assert mended["kind"].tolist() == ["live", "caught_up", "live"]
    np.testing.assert_allclose(mended["realized"][:2], world(run, 1)["realized"][mended.index[:2]])


def test_shares_across_markets_are_valued_in_the_currency(run):
    counts = pd.Series([10, 20, 300, -40], SPANNING.index)
    figures = whole(run.ask(frame(counts, "shares")))
    assert figures["capital"] == pytest.approx(dollar_closes().iloc[-1] @ counts)
    assert figures["currency"] == "USD"


def test_values_and_cash_give_the_same_risk_in_money(local):
    values = frame({**1000 * LOCAL, "CASH": 400}, "value")
    money, shares = whole(local.ask(values)), whole(local.ask(LOCAL))
    assert (money["capital"], money["q01_money"]) == pytest.approx((1000, 1000 * shares["q01"]))
    neutral = whole(local.ask(frame({"SIML001": 500, "SIML002": -500}, "value")))
    assert (neutral["capital"], neutral["gross"]) == pytest.approx((1000, 1))


def test_a_benchmark_and_a_stress_are_those_of_the_joint_forecast(local):
    table = local.ask(LOCAL, benchmark="equal", given={"market": -0.1, "siml001": -0.2})
    joint = local.joint(horizon=3)
    active = LOCAL.sub(pd.Series(1 / 12, joint.tickers), fill_value=0)
    tracking = joint.portfolio(active).volatility
    assert whole(table, "relative", 3)["volatility"] == pytest.approx(tracking)
    stressed = joint.given({"SIML001": -0.2}, market=-0.1).portfolio(LOCAL)
    assert whole(table, "given", 3)["q05"] == pytest.approx(stressed.quantile(0.05))


def test_a_replay_is_the_past_periods_return_in_the_currency(run):
    table, closes = run.ask("world", replay="2011-01-20..2011-04-06"), dollar_closes()
    expected = (closes.loc["2011-04-06"] / closes.loc["2011-01-20"] - 1) @ SPANNING
    assert whole(table, "replay")["return"] == pytest.approx(expected)
    one_day = whole(run.ask("world", replay="2011-08-08"), "replay")["return"]
    assert one_day == pytest.approx(closes.pct_change().loc["2011-08-08"] @ SPANNING)


def test_a_stock_that_was_not_yet_listed_follows_its_market_in_a_replay(local):
    table = local.ask({"SIML003": 1}, replay="2011-01-10..2011-02-10")
    returns = np.log(prices()["sim_london"]).diff()
    market = returns.mean(axis=1)
    own = returns["SIML003"].dropna()
    beta = (own * market).sum() / (market[own.index] ** 2).sum()
    expected = np.expm1(beta * market["2011-01-11":"2011-02-10"].sum())
    assert whole(table, "replay")["return"] == pytest.approx(expected, rel=0.02)


def test_a_portfolio_dated_after_the_forecast_is_answered_with_a_note(local):
    table = local.ask(frame(LOCAL).assign(date="2011-11-01"))
    assert whole(table)["q01"] == whole(local.ask(LOCAL))["q01"]
    assert "dated 2011-11-01, after the forecast" in " ".join(table.attrs["notes"])


ACROSS = {"SIML001": 0.5, "SIMT001": 0.5}


@pytest.mark.parametrize(
    ("portfolio", "fault", "message", "remedy"),
    [
        (
            {"SIML01": 1},
            {},
            "'SIML01' has no prices. Spell codes as the prices do, such as 'SIML0",
            None,
        ),
        (SPANNING, {}, "sim_new_york, which the folder does not", None),
        (ACROSS, {}, "currency='USD' and fx='PATH'.*currency='hedged'", {"currency": "hedged"}),
        (ACROSS, {"currency": "usd", "fx": RATES[["GBPUSD"]]}, "no rate JPYUSD", {"fx": RATES}),
        (ACROSS, {"currency": "USD", "fx": RATES[:-30]}, "between 2011-09-19", {"fx": RATES}),
        (
            frame(ACROSS, "shares"),
            {"currency": "hedged"},
            "cannot be added up",
            {"currency": "USD", "fx": RATES},
        ),
        (LOCAL, {"origin": "2011-08-29"}, "Try 2011-08-26", {"origin": "2011-08-26"}),
        (LOCAL, {"replay": "2008-09-01..2008-10-10"}, "from 2011-01-04", {"replay": "2011-01-05"}),
        (LOCAL, {"model": "trailing"}, "Choose from ewma", {"model": "ewma"}),
    ],
)
def test_a_fault_is_named_with_a_remedy_that_works(local, portfolio, fault, message, remedy):
    with pytest.raises(InputError, match=message):
        local.ask(portfolio, **fault)
    if remedy:
        assert whole(local.ask(portfolio, **fault | remedy))["q01"] < 0


@pytest.mark.parametrize(
    "option",
    ["--given=market=-10", "--given=-10%", "--horizon=2", "--output=x.txt", "--output={}/x.csv"],
)
def test_the_command_refuses_a_bad_option(local, option, capsys):
    assert main(["risk", str(local.path), "--portfolio=mine", option.format(local.path)]) == 2
    assert not capsys.readouterr().out


def test_money_is_never_counted_in_another_currency(run):
    shares = frame({"SIML001": 10, "SIMN001": 10, "Cash": 1000}, "shares")
    dollars = whole(run.ask(shares.assign(currency=["GBP", "USD", "USD"])))["capital"]
    assert dollars == pytest.approx(whole(run.ask(shares[:2]))["capital"] + 1000)
    yen = whole(run.ask(shares.assign(currency=["GBP", "USD", "JPY"])))["capital"]
    assert yen == pytest.approx(dollars - 1000 + 1000 / RATES["USDJPY"].iloc[-1])
    pounds = frame({"SIML001": "£1000", "SIMN001": "£1000"}, "value")
    assert whole(run.ask(pounds))["capital"] == pytest.approx(2000 * RATES["GBPUSD"].iloc[-1])
    assert whole(run.ask(pounds, currency="GBP"))["capital"] == pytest.approx(2000)


def test_a_bad_print_in_a_rate_changes_no_figure_and_is_named(run):
    rates = RATES.copy()
    rates.loc["2011-10-24", "GBPUSD"] *= 100
    table = run.ask("world", fx=rates)
    assert whole(table)["q01"] == pytest.approx(whole(run.ask("world"))["q01"])
    assert "the jump in GBPUSD, which converts world" in " ".join(table.attrs["notes"])


def test_a_daily_run_may_quote_its_newest_rates_the_other_way_round(run, first_evening, tmp_path):
    shutil.copytree(first_evening.path, tmp_path, dirs_exist_ok=True)
    chosen, given = settings(tmp_path, currency="USD"), {"world": frame(SPANNING)}
    turned = (1 / RATES["2011-08-22":]).set_axis(["USDGBP", "JPYUSD"], axis=1)
    day = "2011-08-24"
    daily = drnflow.forecast(chosen, as_of=day, prices=prices(day), fx=turned, portfolios=given)
    rows = world(daily, 1)
    assert len(rows) == 2
    np.testing.assert_allclose(rows[FIGURES], world(run, 1).loc[rows.index, FIGURES], atol=1e-5)


def test_too_few_rates_are_refused(run):
    with pytest.raises(InputError, match="needs its rates on 60 days"):
        run.ask(SPANNING, fx=RATES[-59:])
    assert whole(run.ask(SPANNING, fx=RATES[-60:]))["q01"] < 0


def test_a_market_that_is_shut_tomorrow_is_named(run):
    (note,) = run.ask(SPANNING, origin="2011-08-26").attrs["notes"]
    assert "sim_london is shut on 2011-08-29" in note


def test_the_output_replaces_no_input_and_a_decimal_comma_can_be_named(local, tmp_path, capsys):
    (file := tmp_path / "mine.csv").write_text(text := "ticker;value\nSIML001;1,500\n")
    command = ["risk", str(local.path), "--portfolio", str(file)]
    assert main([*command, "--decimal", "comma", "--output", str(file)]) == 2
    assert file.read_text() == text
    assert main([*command, "--decimal", "point"]) == 0
    assert "1,500" in capsys.readouterr().out
