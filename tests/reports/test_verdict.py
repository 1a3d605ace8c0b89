from collections import defaultdict

import numpy as np
import pytest

from drnflow.reports.verdict import Skill, judge
from drnflow.reports.wording import sampled

# Skill, the two ends of its interval, and the p-value.
FAR_BETTER = (0.48, 0.4, 0.56, 0.0)
BETTER = (0.2, 0.15, 0.25, 0.0001)
WORSE = (-0.03, -0.045, -0.015, 0.002)
TIED = (-0.0001, -0.00015, -0.00005, 0.001)
UNCLEAR = (0.05, -0.02, 0.12, 0.2)
BORDERLINE = (0.05, 0.001, 0.099, 0.051)
TOO_FEW = (0.1, np.nan, np.nan, np.nan)


def row(model="drn", cramer=1.0, prefix="", **skills):
    cells = defaultdict(lambda: np.nan, model=model, horizon=1, n_days=300, cramer=cramer)
    columns = ("skill_vs_{}", "skill_vs_{}_low", "skill_vs_{}_high", "p_value_vs_{}")
    for name, values in skills.items():
        cells.update(zip((prefix + each.format(name) for each in columns), values, strict=True))
    return cells


def verdict_on(*rows):
    return judge(rows, "drn", "backtest")


@pytest.mark.parametrize(
    ("trailing", "result"),
    [
        (BETTER, "beat trailing, the strongest baseline, by 20.0%."),
        (WORSE, "did worse than trailing, the strongest baseline, by 3.0%."),
        (TIED, "was level with trailing, the strongest baseline."),
        (UNCLEAR, "did not clearly differ from trailing, the strongest baseline."),
        (BORDERLINE, "did not clearly differ from trailing, the strongest baseline."),
        (TOO_FEW, "shares too few days with trailing, the strongest baseline, to tell."),
    ],
)
def test_the_verdict_leads_with_the_strongest_baseline(trailing, result):
    assert verdict_on(row(persistence=FAR_BETTER, trailing=trailing))[0] == (
        f"Over 300 days, forecasting 1 day ahead, drn {result} It beat persistence by 48.0%."
    )


def test_too_few_days_give_no_verdict():
    assert verdict_on(row(trailing=TOO_FEW))[0].endswith(
        "too early to rank drn against the baselines."
    )


def test_the_verdict_says_how_much_and_how_sure():
    verdict = verdict_on(row(persistence=WORSE, trailing=UNCLEAR, carry=TOO_FEW, ewma=TIED))
    assert verdict[1:5] == [
        "Against persistence: 3.0% more error (95% interval 1.5% to 4.5%; p = 0.002).",
        "Against ewma: a tie, with errors under 0.1% apart.",
        "Against trailing: 5.0% less error, which could be chance "
        "(95% interval 2.0% more to 12.0% less; p = 0.200).",
        "Against carry: 10.0% less error so far, on too few days to be sure.",
    ]


@pytest.mark.parametrize("skill", [TOO_FEW, BETTER])
def test_a_band_that_has_failed_is_said_at_once(skill):
    own = row(trailing=skill)
    assert "band" not in verdict_on(own | {"coverage_90": 0.8})[0]
    assert "band has held only 21% of the returns" in verdict_on(own | {"coverage_90": 0.21})[0]


def test_a_skill_without_an_interval_is_starred_by_the_same_rule():
    tests = [(0.03, 0.01), (0.03, 0.06), (0.0005, 0.01), (-0.03, np.nan)]
    cells = [Skill("historical", skill, p_value=chance).cell for skill, chance in tests]
    assert cells == ["+3.0%*", "+3.0%", "level", "-3.0%?"]


def test_a_tie_is_never_marked_as_a_loss():
    cells = [Skill("carry", *each).cell for each in (TIED, WORSE)]
    assert [(cell, cell.style) for cell in cells] == [("level", "level"), ("-3.0%*", "worse")]


def test_a_model_of_each_stock_is_judged_on_its_stocks_first():
    own = row(ewma=BETTER)
    own.update(row(prefix="pinball_", ewma=UNCLEAR, garch=WORSE), pinball=1.0)
    assert "each stock 1 day ahead, drn did worse than garch" in verdict_on(own)[0]


def test_a_better_model_is_named_but_does_not_take_the_lead():
    verdict = verdict_on(row("mine", 0.8, trailing=BETTER), row(trailing=WORSE))
    assert "drn did worse" in verdict[0]
    assert verdict[-1] == "mine had the lowest error, 20.0% below drn's."


def test_a_headline_model_added_later_has_no_verdict_on_the_backtest():
    verdict = verdict_on(row("mine", trailing=BETTER))
    assert verdict[0] == "No forecast by drn in the backtest is scored yet."


def test_a_long_list_is_cut_with_a_count():
    assert (sampled("ab", 2), sampled("abcde", 2)) == ("a and b", "a, b and 3 more")
