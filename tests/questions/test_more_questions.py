"""Groups, trades, changes, stops and named stresses, each against plain arithmetic."""

import csv
from itertools import permutations
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from drnflow import InputError
from drnflow.cli import main
from drnflow.questions.ask import QUESTIONS
from drnflow.questions.changes import CAUSES, FIGURES, risk_changes
from drnflow.questions.contributions import PARTS
from tests.questions.three_markets import UNITS, stocks, whole

BOOK = pd.DataFrame(
    [
        ("AAPL", 5000, "Tech", "growth"),
        ("MSFT", 3000, "Tech", "growth"),
        ("KO", 3000, "Drinks", "income"),
        ("KO", -1000, "Drinks", "growth"),
        ("Cash", 2000, "", ""),
    ],
    columns=["ticker", "value", "Sector", "Strategy"],
)
ABROAD = pd.DataFrame({"ticker": ["AAPL", "BP.L", "7203.T"], "weight": [0.5, 0.3, 0.2]})


def rows(table, question, index):
    return table[table["question"] == question].set_index(index)


def test_groups_add_up_their_holdings(world):
    table = world.ask(BOOK, by="sector")
    parts, groups = rows(table, "risk", "ticker")[PARTS], rows(table, "by", "group")
    np.testing.assert_allclose(
        groups.loc["Tech", PARTS].tolist(), parts.loc[["AAPL", "MSFT"]].sum()
    )
    np.testing.assert_allclose(groups[PARTS].sum(), whole(table)[PARTS].tolist())
    strategies = rows(world.ask(BOOK, by="Strategy"), "by", "group")
    assert strategies["value"].to_dict() == pytest.approx({"growth": 7000, "income": 3000})
    assert strategies.loc["income", "volatility"] == pytest.approx(1.5 * parts["volatility"]["KO"])


def test_market_and_currency_are_always_there(world):
    for column, weights in [
        ("market", {"us": 0.5, "uk": 0.3, "jp": 0.2, "exchange rates": np.nan}),
        ("currency", {"USD": 0.5, "GBP": 0.3, "JPY": 0.2}),
    ]:
        table = world.ask(ABROAD, by=column, currency="USD")
        groups = rows(table, "by", "group")
        assert groups["weight"].to_dict() == pytest.approx(weights, nan_ok=True)
        np.testing.assert_allclose(groups[PARTS].sum(), whole(table)[PARTS].tolist())


@pytest.mark.parametrize(
    ("unit", "before", "trades", "after"),
    [
        (
            "value",
            {"KO": 5000, "Cash": 900},
            {"ko": -1000, "BP.": "+2000"},
            {"KO": 4000, "BP.L": 2000, "Cash": -100},
        ),
        ("shares", {"KO": 100}, {"PG": 10, "KO": -100}, {"PG": 10, "Cash": 7200 - 1460}),
        ("weight", {"KO": 0.5}, {"PG": "+5%"}, {"KO": 0.5, "PG": 0.05}),
    ],
)
def test_a_trade_gives_the_book_that_a_second_file_would(world, unit, before, trades, after):
    table = world.ask(pd.Series(before, name=unit), trade=trades, currency="USD")
    traded = table[table["portfolio"] == "after trades"]
    expected = world.ask(pd.Series(after, name=unit), currency="USD")
    assert stocks(traded, "weight") == pytest.approx(stocks(expected, "weight"))
    figures = ["capital", "q01", "shortfall_05"]
    assert whole(traded)[figures].tolist() == pytest.approx(
        whole(expected)[figures].tolist(), nan_ok=True
    )


def test_changes_add_up_and_are_the_mean_over_the_orders(world):
    dated = pd.DataFrame({"date": ["2025-10-01", "2025-11-20"], "KO": [0.8, 0.2], "PG": [0, 0.7]})
    parts = rows(world.ask(dated, since="2025-11-02"), "since", "part")
    assert parts["since"].iloc[0] == pd.Timestamp("2025-10-31")
    np.testing.assert_allclose(parts[FIGURES][:-1].sum(), parts.loc["after", FIGURES].tolist())
    for part, origin in (("before", "2025-10-31"), ("after", None)):
        asked = whole(world.ask(dated, origin=origin))[FIGURES].tolist()
        assert parts.loc[part, FIGURES].tolist() == pytest.approx(asked)

    def inputs(origin, weights):
        covariance = world.joint(origin).covariance().loc[["KO", "PG"], ["KO", "PG"]].to_numpy()
        deviations = np.sqrt(np.diag(covariance))
        return [np.array(weights), deviations, covariance[0, 1] / deviations.prod()]

    def volatility(weights, deviations, correlation):
        a, b = weights * deviations
        return np.sqrt(a**2 + b**2 + 2 * correlation * a * b)

    old, new, expected = inputs("2025-10-31", [0.8, 0]), inputs(None, [0.2, 0.7]), np.zeros(3)
    for order in permutations(range(3)):
        mixed = list(old)
        for cause in order:
            expected[cause] -= volatility(*mixed) / 6
            mixed[cause] = new[cause]
            expected[cause] += volatility(*mixed) / 6
    np.testing.assert_allclose(parts.loc[CAUSES, "volatility"], expected, rtol=1e-4)


def test_a_change_has_only_the_causes_that_changed(world):
    now, then = world.joint(), world.joint("2025-10-31")
    alone = risk_changes(now, then, {"KO": 1})["volatility"]
    assert alone[["positions", "correlations", "shape"]].tolist() == pytest.approx(
        [0] * 3, abs=1e-9
    )
    doubled = risk_changes(now, now, {"KO": 1, "PG": 1}, held_then={"KO": 0.5, "PG": 0.5})
    np.testing.assert_allclose(doubled.loc["positions"], doubled.loc["before"], rtol=1e-5)


def test_a_stop_is_the_share_of_paths_that_reach_it(world):
    stop = rows(world.ask(BOOK, stop="-2%"), "stop", "level").loc[-0.02]
    paths = world.joint().portfolio(BOOK).paths(n=50_000, seed=3)
    assert stop["touch"] == pytest.approx((paths.min(axis=1) <= -0.02).mean(), abs=0.005)
    assert stop["cdf"] == pytest.approx((paths[3] <= -0.02).mean(), abs=0.002)
    assert stop["touch"] > stop["cdf"] > 0.01


def test_another_portfolio_changes_nothing_of_the_first(world):
    alone = world.ask(BOOK, given={"market": -0.1})
    both = world.ask(BOOK, given={"market": -0.1}, against={"7203": 1})
    pd.testing.assert_frame_equal(both[: len(alone)], alone)
    assert both["given"].dropna().unique().tolist() == ["us -10.0%", "jp -10.0%"]


def test_a_market_that_is_named_moves_so_far_whoever_holds_it(world):
    table = world.ask("equal", target="jp", given={"jp": -0.1})
    assert whole(table, "given")["mean"] == pytest.approx(-0.1, abs=1e-4)
    unrelated = whole(world.ask(BOOK, given={"jp": -0.02}), "given")
    assert unrelated["given"] == "jp -2.0%"
    assert abs(unrelated["mean"]) < 0.01


def test_a_benchmark_abroad_is_measured_in_the_portfolios_currency(world):
    table = world.ask({"KO": 1}, benchmark={"BP.L": 1})
    weights = rows(table, "relative", "ticker")["weight"]
    assert weights[["KO", "BP.L", "GBPUSD"]].tolist() == [1, -1, -1]


@pytest.mark.parametrize(
    ("fault", "message", "remedy"),
    [
        ({"by": "industry"}, "one of 'market', 'currency', 'ticker', 'Sector'", {"by": "Sector"}),
        ({"trade": {"APPL": 100}}, "such as 'AAPL'", {"trade": {"AAPL": 100}}),
        (
            {"trade": {"KO": "5%"}},
            r"is money, as in trade=\{'KO': '\+50000'\}",
            {"trade": {"KO": "+50000"}},
        ),
        ({"trade": {"BP.L": 100}}, "Give currency='USD'", {"currency": "USD"}),
        ({"since": "2020-01-01"}, "no earlier than since='2025-09-25'", {"since": "2025-09-25"}),
        ({"since": "2025-11-28"}, "before the forecast's", {"since": "2025-11-26"}),
        ({"since": "last week"}, "YYYY-MM-DD", {"since": "2025-11-21"}),
        ({"trade": "KO=100"}, "by name", {"trade": {"KO": 100}}),
        ({"stop": 10}, "stop='-10%'", {"stop": "-10%"}),
        ({"given": {"tokyo": -0.1}}, "'us'", {"given": {"us": -0.1}}),
    ],
)
def test_a_bad_question_has_a_remedy_that_works(world, fault, message, remedy):
    with pytest.raises(InputError, match=message):
        world.ask(BOOK, **fault)
    assert whole(world.ask(BOOK, **fault | remedy))["q01"] < 0


def test_the_command_prints_each_answer_and_writes_no_formula(world, tmp_path, capsys):
    file, out = tmp_path / "=book.csv", tmp_path / "out.csv"
    sectors = ["=1+1", "@SUM(A1)", "+x"]
    pd.DataFrame({"ticker": ["BP.L", "LLOY", "BA."], "shares": 100, "sector": sectors}).to_csv(file)
    questions = "--by sector --trade BP.L=+500 --since 2025-11-03 --stop=-3% --given uk=-5%"
    units = [f"--quoted-in={name}={code}" for name, code in UNITS.items()]
    command = ["risk", str(world.path), f"--portfolio={file}", f"--output={out}", *units]
    assert main([*command, *questions.split()]) == 0
    printed = capsys.readouterr().out
    for words in ("by sector", "after trades", "correlations", "at any close", "Given uk -5.0%"):
        assert words in printed
    cells = {cell for row in csv.reader(out.read_text().splitlines()) for cell in row}
    assert {"'=book", *(f"'{each}" for each in sectors)} <= cells
    assert not any(cell.startswith(("=", "@", "+")) for cell in cells)


EXAMPLES = {
    "benchmark": "equal",
    "given": "market=-5%",
    "replay": "2025-11-03..2025-11-05",
    "by": "market",
    "since": "2025-11-03",
    "stop": "-3%",
}


@pytest.mark.parametrize("name", QUESTIONS)
def test_every_question_has_an_option_an_answer_in_print_and_a_line_in_the_guide(
    world, tmp_path, capsys, name
):
    BOOK.to_csv(file := tmp_path / "book.csv", index=False)
    command = ["risk", str(world.path), f"--portfolio={file}"]
    assert main(command) == 0
    unasked = capsys.readouterr().out
    assert main([*command, f"--{name}={EXAMPLES[name]}"]) == 0
    assert capsys.readouterr().out.removeprefix(unasked).strip()
    guide = Path(__file__).parents[2] / "docs/guide/portfolios.md"
    assert f"| `--{name} " in guide.read_text("utf-8")
