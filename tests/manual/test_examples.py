"""The Python in the manual and in docstrings runs, on simulated prices."""

import doctest
import importlib
import re
import shlex
import shutil
from pathlib import Path

import matplotlib.pyplot as plt
import pytest

import drnflow
from drnflow.cli import main
from tests.small import small_prices, small_settings

pytestmark = pytest.mark.manual

ROOT = Path(__file__).resolve().parents[2]
PAGES = [
    page
    for page in (ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md")))
    if "```python" in page.read_text("utf-8")
]
MODULES = [
    ".".join(file.relative_to(ROOT).with_suffix("").parts)
    for file in sorted(ROOT.glob("drnflow/**/*.py"))
    if ">>> " in file.read_text("utf-8")
]
WALKTHROUGH = "first-task.md"  # its commands need no network, so they are run too


@pytest.fixture(scope="module")
def readers_folder(tmp_path_factory):
    """What the pages take a reader to have already."""
    folder = tmp_path_factory.mktemp("reader")
    prices = drnflow.simulate_markets("2008-01-01", "2014-12-31", stocks=12)
    prices["sim_london"].to_csv(folder / "closes.csv")
    settings = drnflow.Settings(
        target="sim_london",
        calendar=drnflow.SIMULATED_CALENDARS,
        horizons=(1, 5),
        start="2008-06-02",
        report=False,
    )
    drnflow.backtest(settings.replace(out=folder / "runs" / "paper"), prices=prices)
    drnflow.backtest(
        settings.replace(out=folder / "runs" / "demo", cumulative=True, horizons="1,5,21"),
        prices=prices,
    )
    return folder


@pytest.fixture(autouse=True)
def no_windows():
    plt.switch_backend("agg")
    yield
    plt.close("all")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_a_pages_examples_run_in_order(page, readers_folder, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(readers_folder, tmp_path / "here"))
    names = {"__name__": "manual"}
    for language, code in re.findall(
        r"^```(python|sh)\n(.*?)^```", page.read_text("utf-8"), re.S | re.M
    ):
        if language == "python":
            exec(compile(code, page.name, "exec"), names)
        elif page.name == WALKTHROUGH:
            assert main(shlex.split(code.replace("\\\n", ""))[1:]) == 0


@pytest.fixture(scope="module")
def small_run(tmp_path_factory):
    out = tmp_path_factory.mktemp("docstrings")
    settings = small_settings(out, cumulative=True, models="drn,ensemble", horizons=(1, 5))
    return drnflow.backtest(settings, prices=small_prices())


@pytest.mark.parametrize("name", MODULES)
def test_a_modules_docstring_examples_run(name, small_run, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    flags = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE
    given = {"drnflow": drnflow, "run": small_run}
    failed, tried = doctest.testmod(
        importlib.import_module(name), extraglobs=given, optionflags=flags
    )
    assert tried
    assert not failed
