import gc
import os
import socket
import tempfile
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=40)
settings.load_profile("seeded")
gc.set_threshold(50_000)  # as the command has it; with so many libraries loaded, a search is slow


def pytest_configure(config):
    """Keep the tests away from the user's Prefect server, profile and price store."""
    home = tempfile.TemporaryDirectory(prefix="drnflow-tests-")
    config.add_cleanup(home.cleanup)
    for name in [name for name in os.environ if name.startswith(("PREFECT_", "DRNFLOW_"))]:
        del os.environ[name]
    # Many users have a proxy that cannot reach their own machine. This one refuses every call.
    sink = socket.socket()
    sink.bind(("127.0.0.1", 0))
    config.add_cleanup(sink.close)
    for name in ("no_proxy", "NO_PROXY"):
        os.environ.pop(name, None)
    os.environ |= {
        "PREFECT_HOME": f"{home.name}/prefect",
        "XDG_DATA_HOME": f"{home.name}/data",
        "DRNFLOW_CACHE": f"{home.name}/cache",
        "OMP_NUM_THREADS": "1",  # the tests themselves run on every core
        "http_proxy": f"http://127.0.0.1:{sink.getsockname()[1]}",
    }


@pytest.fixture(scope="session")
def shared():
    folder = Path(__file__).resolve().parents[2] / "shared"
    if not (folder / "prices").is_dir():
        pytest.skip("the real data in ../shared is not part of the repository")
    return folder
