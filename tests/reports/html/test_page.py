import base64
import html
import re
import shutil
import subprocess
import sys
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from drnflow import load_run
from drnflow.reports.html.sections import day_tables, render
from drnflow.reports.verdict import judge
from drnflow.reports.wording import spans
from drnflow.store.folder import RunFolder
from drnflow.store.schemas import REFERENCES
from tests.reports.sample_runs import AWKWARD

# Skill, the two ends of its interval, and the p-value.
BETTER = (0.2, 0.15, 0.25, 0.0001)
WORSE = (-0.03, -0.045, -0.015, 0.002)
UNCLEAR = (0.05, -0.02, 0.12, 0.2)
BORDERLINE = (0.05, 0.001, 0.099, 0.051)
TOO_FEW = (0.4, np.nan, np.nan, np.nan)
ABSENT = (np.nan,) * 4


def page(run):
    return (run.path / "report.html").read_text(encoding="utf-8")


def words(markup):
    return " ".join(html.unescape(re.sub(r"<[^>]*>", " ", markup)).split())


def section(markup, name):
    return words(re.search(f'<section id="{name}">.*?</section>', markup, re.DOTALL)[0])


def chart_texts(run):
    files = re.findall(r'<img src="data:image/svg\+xml;base64,([^"]*)"', page(run))
    drawings = (ElementTree.fromstring(base64.b64decode(file)) for file in files)
    return [" ".join(" ".join(drawing.itertext()).split()) for drawing in drawings]


def summary_row(*skills, model="drn", horizon=1, cramer=1.0, days=300):
    row = {"model": model, "horizon": horizon, "n_days": days, "cramer": cramer}
    for name, values in zip(REFERENCES, [*skills, ABSENT, ABSENT], strict=True):
        columns = ("skill_vs_{}", "skill_vs_{}_low", "skill_vs_{}_high", "p_value_vs_{}")
        row |= {key.format(name): value for key, value in zip(columns, values, strict=True)}
    return row | {"coverage_50": 0.5, "coverage_90": 0.9}


def verdict_on(*rows):
    return judge(pd.DataFrame(rows), "drn", "backtest")


@pytest.mark.parametrize(
    ("skills", "ending"),
    [
        ((BETTER, BETTER, ABSENT), "drn beat persistence by 20.0% and trailing by 20.0%."),
        ((WORSE, BETTER, ABSENT), "trailing by 20.0%, but did worse than persistence by 3.0%."),
        ((UNCLEAR, BORDERLINE, ABSENT), "drn did not clearly beat persistence or trailing."),
        ((BETTER, BETTER, TOO_FEW), "but shares too few days with carry to tell."),
        ((TOO_FEW, TOO_FEW, TOO_FEW), "it is too early to tell how good drn is."),
    ],
)
def test_the_verdict_claims_only_what_is_shown(skills, ending):
    assert verdict_on(summary_row(*skills)).lead.endswith(ending)


def test_the_verdict_says_how_much_and_how_sure():
    assert verdict_on(summary_row(WORSE, UNCLEAR, TOO_FEW)).comparisons == {
        "persistence": "3.0% more error (95% interval 1.5% to 4.5%; p = 0.002).",
        "trailing": "5.0% less error, which could be chance "
        "(95% interval 2.0% more to 12.0% less; p = 0.200).",
        "carry": "40.0% less error so far, on too few days to be sure.",
    }


def test_neither_a_better_horizon_nor_a_better_model_takes_the_lead():
    skills = {1: WORSE, 2: UNCLEAR, 3: BETTER, 4: BETTER, 5: BETTER}
    rows = [summary_row(each, ABSENT, ABSENT, horizon=k) for k, each in skills.items()]
    verdict = verdict_on(summary_row(BETTER, ABSENT, ABSENT, model="mine", cramer=0.8), *rows)
    assert verdict.lead.endswith("1 day ahead, drn did worse than persistence by 3.0%.")
    assert verdict.comparisons["persistence"].endswith(
        "no clear difference at 2 days; better at 3 to 5 days."
    )
    assert verdict.remarks[-1] == "mine had the lowest error 1 day ahead, 20.0% below that of drn."


def test_a_headline_model_added_later_has_no_verdict_on_the_backtest():
    verdict = verdict_on(summary_row(BETTER, BETTER, ABSENT, model="mine"))
    assert verdict.lead == "No forecast by drn in the backtest is scored yet."


def test_spans():
    assert spans([10, 1, 2, 3, 5, 6]) == "1 to 3, 5, 6 and 10"


def test_a_backtest_leads_with_its_verdict(backtest_run):
    markup = page(backtest_run)
    order = re.findall(r'<section id="(\w+)"', markup)
    assert order == ["verdict", "models", "charts", "worst", "newest", "quality"]
    row = backtest_run.summary().query("model == 'ensemble' and horizon == 1").iloc[0]
    verdict = section(markup, "verdict")
    assert f"Against trailing: {row['skill_vs_trailing']:.1%} less error" in verdict
    assert "Against carry" in verdict
    assert "largely predictable by construction" in verdict
    assert "not returns that anyone can trade" in verdict
    assert "These prices are simulated" in verdict
    assert "replayed" not in verdict
    assert all(model in section(markup, "models") for model in backtest_run.models)


def test_a_daily_folder_leads_with_the_newest_forecast_and_keeps_kinds_apart(daily_run):
    markup = page(daily_run)
    assert re.findall(r'<section id="(\w+)"', markup)[:3] == ["newest", "verdict", "recent"]
    assert "waiting for the closes of sim_london" in words(markup.split("<main>")[0])
    low, high = daily_run.forecast().quantile([0.05, 0.95])
    assert f"a return from {low:+.2%} to {high:+.2%}" in section(markup, "newest")
    verdict = section(markup, "verdict")
    assert "Live record: With only 1 day scored, it is too early" in verdict
    assert "Caught-up record: With only 18 days scored" in verdict
    assert "Backtest: Over" in verdict
    assert "replayed with --as-of" in verdict
    assert "Smoothed" not in verdict
    kinds = re.findall("live|caught up", section(markup, "recent"))
    assert kinds == ["live"] + 9 * ["caught up"]


def test_a_page_without_scores_says_so(unscored_run, ingested_run):
    assert "nothing is scored" in section(page(unscored_run), "verdict")
    assert len(chart_texts(unscored_run)) == 2
    assert "no forecasts yet" in section(page(ingested_run), "verdict")


def test_the_worst_days_are_the_worst(backtest_run):
    scores = backtest_run.scores.query("model == 'ensemble' and horizon == 1")
    expected = scores.nlargest(10, "cramer")["target_date"].dt.strftime("%Y-%m-%d").tolist()
    assert re.findall(r"\d{4}-\d\d-\d\d", section(page(backtest_run), "worst")) == expected
    worst = day_tables(backtest_run)["worst"][0]
    returns = backtest_run.returns.set_index("date").loc[expected[0]].set_index("ticker")["return"]
    assert worst["ticker"] == (returns - worst["q50"]).abs().idxmax()


def test_partial_provisional_and_survivors_are_shown(daily_run, tmp_path):
    folder = RunFolder(shutil.copytree(daily_run.path, tmp_path / "run"))
    for table, flag in (("forecasts", "partial"), ("scores", "provisional")):
        rows = folder.read(table, parts=["2012Q1"])
        flags = pa.array(rows["origin_date"].to_numpy() >= np.datetime64("2012-03-27"))
        folder.write(table, "2012Q1", rows.set_column(rows.column_names.index(flag), flag, flags))
    run = load_run(folder.path)
    run.manifest.markets["sim_tokyo"].survivors_only = True
    markup = render("report.html", run, days=day_tables(run), charts=[])
    assert "This forecast is partial" in section(markup, "newest")
    assert section(markup, "recent").count("live, partial, provisional") == 1
    assert "is settled: 1 day" in section(markup, "quality")
    assert "no past members are known for sim_tokyo" in section(markup, "verdict")


def test_every_chart_names_the_quantity(backtest_run):
    texts = chart_texts(backtest_run)
    assert len(texts) == 10
    assert all("simulated 50-day smoothed returns" in text for text in texts)


def test_tickers_stay_text(backtest_run):
    markup = page(backtest_run)
    assert "<b>" not in markup
    assert AWKWARD in section(markup, "worst")
    assert AWKWARD in section(markup, "quality")
    assert AWKWARD in chart_texts(backtest_run)[2]


def test_the_page_needs_no_display_and_ignores_the_users_style(unscored_run, tmp_path):
    folder = shutil.copytree(unscored_run.path, tmp_path / "run")
    (folder / "report.html").unlink()
    (tmp_path / "matplotlibrc").write_text("backend: tkagg\ntext.usetex: True\nfont.size: 30\n")
    script = (
        "import sys, drnflow.reports.html.page, drnflow.reports.run as run; "
        "drnflow.reports.html.page.write_page(run.load_run('run')); print(*sys.modules)"
    )
    command = [sys.executable, "-c", script]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True)
    assert "matplotlib.pyplot" not in result.stdout.split()
    assert page(load_run(folder)) == page(unscored_run)
