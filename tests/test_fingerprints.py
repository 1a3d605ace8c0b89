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


def test_the_codes_key_follows_any_source_and_the_libraries_but_not_the_place(
    tmp_path, monkeypatch
):
    usual, key = fingerprints.code_digest(), fingerprints.code_digest.__wrapped__
    ignored = shutil.ignore_patterns("*.pyc")
    package = shutil.copytree(Path(fingerprints.__file__).parent, tmp_path / "copy", ignore=ignored)
    monkeypatch.setattr(fingerprints, "_PACKAGE", package)
    assert key() == usual
    with (package / "flows" / "jobs.py").open("a") as file:
        file.write("CHANGED = 1\n")
    assert (edited := key()) != usual
    monkeypatch.setattr("importlib.metadata.version", lambda name: "0")
    assert key() != edited
