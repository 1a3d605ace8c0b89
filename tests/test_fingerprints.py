import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from drnflow import fingerprints

NOTEBOOK = """
import logging, threading
import numpy as np
SHARE = 0.5
NAMES = {"a", "b", "c", "d"}
def helper(x):
    return [np.sqrt(each) * SHARE for each in x if NAMES]
class Base:
    @staticmethod
    def scale():
        return 2
class Mine(Base):
    days = 5
    def __init__(self):
        self.weights, self.lock, self.log = np.arange(3), threading.Lock(), logging.getLogger("x")
    def fit(self):
        return helper(self.weights) * super().scale()
"""


def of_notebook(text):
    cell = {"__name__": "notebook"}
    exec(text, cell)
    return fingerprints.object_digest(cell["Mine"]())


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("0.5", "0.6"),
        ("np.sqrt", "np.log"),
        ("return 2", "return 3"),
        ("days = 5", "days = 6"),
        ("arange(3)", "arange(4)"),
        ('"d"', '"e"'),
    ],
)
def test_any_change_that_a_model_can_reach_changes_its_digest(old, new):
    assert of_notebook(NOTEBOOK.replace(old, new)) != of_notebook(NOTEBOOK)


def test_comments_other_code_and_the_process_do_not():
    script = (
        f"{NOTEBOOK}from drnflow import fingerprints\nprint(fingerprints.object_digest(Mine()))"
    )
    printed = {
        subprocess.check_output(
            [sys.executable, "-c", first + script], env=os.environ | {"PYTHONHASHSEED": seed}
        )
        for seed, first in (("1", ""), ("2", "# a remark\nunused = 1\n"))
    }
    assert len(printed) == 1


def test_a_built_in_model_follows_the_source_that_it_imports(tmp_path, monkeypatch):
    def digests(edited):
        package = tmp_path / edited.replace("/", "-")
        shutil.copytree(
            Path(fingerprints.__file__).parent, package, ignore=shutil.ignore_patterns("*.pyc")
        )
        with (package / edited).open("a") as file:
            file.write("\nCHANGED = 1\n")
        with monkeypatch.context() as patch:
            patch.setattr(fingerprints, "_PACKAGE", package)
            names = ("drnflow.models.carry", "drnflow.models.drn")
            return [fingerprints.source_digest.__wrapped__(name) for name in names]

    carry, drn = digests("cli.py")
    assert [carry, drn] == digests("reports/terminal.py")
    assert [
        each == was
        for each, was in zip(digests("risk/margins/return_model.py"), (carry, drn), strict=True)
    ] == [False, True]
    assert digests("drn/equations.py")[1] != drn
