import datetime

import pytest

from drnflow import InputError, Settings
from drnflow.catalogue import ONE_DAY


def test_support_and_bandwidth_follow_the_smoothing():
    pairs = [
        (each.half_support, each.kernel_bandwidth)
        for each in (Settings(), Settings(smoothing=1), Settings(smoothing=1, support=0.3))
    ]
    assert pairs == [(0.02, 0.001), (0.15, 0.005), (0.3, 0.005)]


def test_lists_may_be_typed_as_on_the_command_line():
    settings = Settings(horizons="10, 1-3,2", models="drn", hidden="3,4")
    assert settings.horizons == (1, 2, 3, 10)
    assert settings.model_names == ["persistence", "trailing", "drn"]
    assert settings.hidden == (3, 4)
    assert Settings(models="all").model_names == list(ONE_DAY.paths)


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"horizons": "0-3"}, "1 to 250"),
        ({"horizons": "1-99999999999"}, "1 to 250"),
        ({"bins": 10**6}, "2000"),
        ({"cumulative": True, "smoothing": 50}, "not smoothed"),
        ({"target": ""}, "one or more markets"),
        ({"start": 2007}, "YYYY-MM-DD"),
        ({"start": "01/02/2007"}, "YYYY-MM-DD"),
        ({"end": "2006-01-01"}, "after start"),
        ({"bandwidth": 0.5}, "does not suit support"),
        ({"support": float("nan")}, "support"),
        ({"smothing": 5}, "not a setting"),
        ({"prices": {"../up": "a.csv"}}, "cannot be a name"),
    ],
)
def test_a_wrong_setting_is_named(values, message):
    with pytest.raises(InputError, match=message):
        Settings(**values)


def test_paths_in_a_toml_file_start_at_its_folder(tmp_path):
    file = tmp_path / "run.toml"
    file.write_text('start = 2010-01-04\nout = "here"\n[prices]\nx = "x.csv"\n', "utf-8-sig")
    settings = Settings.from_toml(file)
    assert settings.given() == {
        "start": datetime.date(2010, 1, 4),
        "out": tmp_path / "here",
        "prices": {"x": tmp_path / "x.csv"},
    }
    assert set(settings.overridden_by(Settings(prices={"y": "y.csv"})).prices) == {"x", "y"}
