"""What the benchmarks share."""

import os
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

MARKETS = ("ftse100", "dow30", "nikkei225")


def price_files(folder: Path) -> dict[str, Path]:
    files = {name: folder / f"{name}.parquet" for name in MARKETS}
    if missing := [str(file) for file in files.values() if not file.is_file()]:
        raise SystemExit(f"Skipped: this needs real prices, and {missing[0]} is absent.")
    return files


def price_options(files: dict[str, Path]) -> list[str]:
    return [f"--prices={name}={file}" for name, file in files.items()]


class Cost(NamedTuple):
    seconds: float
    gigabytes: float

    def __str__(self) -> str:
        return f"{self.seconds:.1f} s, {self.gigabytes:.2f} GB"


# A child's peak memory starts at its parent's, so the parent has to be a small process.
_STOPWATCH = """
import resource, subprocess, sys, time
began = time.perf_counter()
subprocess.run([sys.executable, *sys.argv[1:]], stdout=subprocess.DEVNULL, check=True)
kibibytes = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss
print(time.perf_counter() - began, kibibytes * 1024 / 1e9)
"""


def process_cost(*arguments: object, env=None, folder=None) -> Cost:
    """Wall time and peak memory of `python ARGUMENTS` as a whole process, on Linux.

    It runs in `folder`, and so takes the drnflow that it finds there.
    """
    command = [sys.executable, "-c", _STOPWATCH, *map(str, arguments)]
    printed = subprocess.check_output(command, env=os.environ | (env or {}), cwd=folder)
    return Cost(*map(float, printed.split()))


def in_turns(*works: Callable[[], Cost], repeats: int) -> list[Cost]:
    """Each one's median cost. They take turns, so that a drift in the machine's speed is shared."""
    rounds = [[work() for work in works] for _ in range(repeats)]
    return [Cost(*costs) for costs in np.median(rounds, axis=0)]


def markdown(table: pd.DataFrame) -> str:
    rows = [table.columns, ["---"] * table.shape[1], *table.to_numpy()]
    return "\n".join("| " + " | ".join(map(str, row)) + " |" for row in rows)


def observed_market(file: Path, calendar: str, **settings):
    """One market, as its own only input: what settled, its history and windows."""
    from drnflow.data.cleaning.steps import clean_prices
    from drnflow.data.market_prices import MarketPrices
    from drnflow.data.markets import Market
    from drnflow.features.history import align
    from drnflow.features.observations import observe
    from drnflow.features.period import warm_up_start
    from drnflow.features.windows import sliding_windows
    from drnflow.settings import Settings

    chosen = Settings(**settings)
    closes = pd.read_parquet(file)
    prices = MarketPrices(Market(file.stem, calendar), closes, str(file))
    clean = clean_prices(prices, warm_up_start(chosen), closes.index[-1])
    history, settled, _ = observe(clean, chosen)
    history = align(history, [], pd.Timestamp(chosen.start))
    return settled, history, sliding_windows(history.dates, chosen)
