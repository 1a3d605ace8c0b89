"""Small simulated markets, and settings under which a run on them takes a moment."""

from functools import cache

import numpy as np
import pandas as pd

import drnflow
from drnflow.store.schemas import KEY

SMALL = {
    "calendar": drnflow.SIMULATED_CALENDARS,
    "target": "sim_london",
    "start": "2011-03-01",
    "train_size": 60,
    "validation_size": 20,
    "test_size": 50,
    "horizons": (1, 3),
    "models": ("persistence",),
    "bins": 40,
    "report": False,
}
FIRST_ORIGIN = pd.Timestamp("2011-06-28")  # the 81st London trading day from the start
SECOND_WINDOW = pd.Timestamp("2011-09-07")


@cache
def _markets():
    return drnflow.simulate_markets("2011-01-01", "2011-10-31", stocks=12)


def small_prices(through=None):
    return {name: frame.loc[:through].copy() for name, frame in _markets().items()}


def small_settings(out, **changes):
    return drnflow.Settings(**SMALL | {"out": out} | changes)


def write_prices(folder, prices=None):
    """Parquet files, as the value of the setting `prices`."""
    folder.mkdir(exist_ok=True, parents=True)
    files = {}
    for name, frame in (prices or small_prices()).items():
        files[name] = folder / f"{name}.parquet"
        frame.to_parquet(files[name])
    return files


def options(settings):
    """Settings as command-line arguments."""
    arguments = []
    for name, value in settings.given().items():
        flag = name.replace("_", "-")
        if isinstance(value, bool):
            arguments.append(f"--{flag}" if value else f"--no-{flag}")
        elif isinstance(value, dict):
            arguments += [f"--{flag}={key}={item}" for key, item in value.items()]
        else:
            text = ",".join(map(str, value)) if isinstance(value, tuple) else value
            arguments.append(f"--{flag}={text}")
    return arguments


def files_in(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def assert_same_forecasts(some, reference):
    """Each of `some` is in `reference`, with the same numbers to rounding."""
    assert len(some)
    some, reference = (frame.set_index(KEY) for frame in (some, reference))
    assert some.index.is_unique
    reference = reference.loc[some.index]
    for column in ("target_date", "lower", "upper", "window"):
        np.testing.assert_array_equal(some[column], reference[column])
    for column in ("pmf", "dispersion", "breadth"):
        ours, theirs = (np.hstack(frame[column].to_list()) for frame in (some, reference))
        np.testing.assert_allclose(ours, theirs, rtol=0, atol=1e-6)


def assert_same_tables(first, second, exactly=True):
    for table in ("forecasts", "moments", "scores", "summary", "observed", "returns", "windows"):
        frames = [
            pd.read_parquet(folder / table).drop(columns=["issued_at", "seconds"], errors="ignore")
            for folder in (first, second)
        ]
        pd.testing.assert_frame_equal(*frames, check_exact=exactly)
