import pytest

import drnflow
from tests.small import small_settings, write_prices


def test_a_run_refuses_a_network_too_large_for_memory_and_keeps_nothing(tmp_path):
    options = {"models": ("drn",), "bins": 2000, "hidden": (10, 10)}
    settings = small_settings(tmp_path / "run", prices=write_prices(tmp_path), **options)
    with pytest.raises(drnflow.InputError, match=r"limit is 2 GB\. Set hidden_bins=100,"):
        drnflow.backtest(settings)
    assert [path.name for path in (tmp_path / "run").iterdir()] == [".lock"]
