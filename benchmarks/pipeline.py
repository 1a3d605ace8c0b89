"""Whole processes, timed: python -m benchmarks.pipeline --prices DIR [PART ...]"""

import argparse
import compileall
import os
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path

import pandas as pd

import drnflow
from benchmarks.common import Cost, markdown, price_files, price_options, process_cost
from drnflow.flows.scheduling.local_server import local_server

Rows = Iterator[tuple[str, Cost]]
PAPER = ("--models=drn", "--horizons=1-10", "--no-report")


def afresh(out: Path, *arguments: object, repeats: int = 3, **more) -> Cost:
    def clear() -> None:
        shutil.rmtree(out, ignore_errors=True)

    return process_cost(*arguments, f"--out={out}", repeats=repeats, before=clear, **more)


def backtests(prices: Path, scratch: Path) -> Rows:
    out = scratch / "run"
    backtest = ("-m", "drnflow", "backtest", *price_options(price_files(prices)))
    yield "`drnflow --help`", process_cost("-m", "drnflow", "--help", repeats=5)
    yield "Importing torch and pandas", process_cost("-c", "import torch, pandas", repeats=3)
    yield "Plain baseline", process_cost("-m", "benchmarks.plain_backtest", prices, repeats=5)
    yield "The paper's backtest", afresh(out, *backtest, *PAPER, repeats=5)
    yield "`--models all`, with the report", afresh(out, *backtest, "--models=all", repeats=1)
    yield "Default models, with the report", afresh(out, *backtest)
    opening = f"import drnflow; print(drnflow.load_run({str(out)!r}).summary())"
    yield "`load_run(...).summary()`", process_cost("-c", opening, repeats=3)
    yield "`drnflow report`", process_cost("-m", "drnflow", "report", out, repeats=3)


def interfaces(prices: Path, scratch: Path) -> Rows:
    out, files = scratch / "run", price_files(prices)
    backtest = ("-m", "drnflow", "backtest", *price_options(files), *PAPER)
    settings = {"prices": {name: str(file) for name, file in files.items()}, "out": str(out)}
    settings |= {"models": "drn", "report": False}
    script = f"import drnflow; drnflow.backtest(drnflow.Settings(**{settings}))"
    yield "The paper's backtest from Python", afresh(out, "-c", script)
    os.environ["PREFECT_HOME"] = str(scratch / "prefect")
    yield "With `--prefect`, on a throw-away server", afresh(out, *backtest, "--prefect")
    with local_server() as server:
        yield "On a running Prefect server", afresh(out, *backtest, env=server.client_settings())
    yield "`drnflow ingest`", afresh(out, "-m", "drnflow", "ingest", *price_options(files))


def daily(prices: Path, scratch: Path) -> Rows:
    files = price_files(prices)
    days = pd.read_parquet(files["dow30"]).loc[:"2015-12-01"].index
    for issued in (10, 1000):
        base, out = scratch / f"issued{issued}", scratch / "run"
        settings = drnflow.Settings(prices=files, out=base, report=False)
        for day in (days[-1 - issued], days[-2]):
            drnflow.forecast(settings, as_of=day.date())

        def restore(base: Path = base, out: Path = out) -> None:
            shutil.rmtree(out, ignore_errors=True)
            shutil.copytree(base, out)

        command = ("-m", "drnflow", "forecast", f"--out={out}", f"--as-of={days[-1].date()}")
        cost = process_cost(*command, "--no-report", repeats=9, before=restore)
        yield f"A daily run after {issued:,} days", cost
    yield "The same, with the report", process_cost(*command, repeats=3, before=restore)


def scale(prices: Path, scratch: Path) -> Rows:
    """Simulated London and New York, as Tokyo's calendar does not go back ninety years."""
    cases = {
        "Small: 40 stocks, 3 years": (20, 3, ()),
        "Usual: 350 stocks, 9 years, 100 bins": (175, 9, ()),
        "3,500 stocks": (1750, 9, ()),
        "90 years": (175, 90, ()),
        "1,000 bins": (175, 9, ("--bins=1000",)),
    }
    for name, (stocks, years, more) in cases.items():
        start = f"{2025 - years}-01-01"
        markets = drnflow.simulate_markets(start, "2024-12-31", seed=years, stocks=stocks)
        command = ["-m", "drnflow", "backtest", "--target=sim_london", f"--start={start}", *more]
        for market in ("sim_london", "sim_new_york"):
            markets[market].to_parquet(file := scratch / f"{market}.parquet")
            calendar = drnflow.SIMULATED_CALENDARS[market]
            command += [f"--prices={market}={file}", f"--calendar={market}={calendar}"]
        del markets
        yield name, afresh(scratch / "run", *command, repeats=1)


def main() -> None:
    parts = {part.__name__: part for part in (backtests, interfaces, daily, scale)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--prices", type=Path, required=True)
    parser.add_argument("parts", nargs="*", help=", ".join(parts))
    arguments = parser.parse_args()
    compileall.compile_dir(Path(drnflow.__file__).parent, quiet=1)  # as installing a wheel does
    for name in arguments.parts or parts:
        with tempfile.TemporaryDirectory() as scratch:
            rows = [
                (label, f"{cost.seconds:.2f} s", f"{cost.gigabytes:.2f} GB")
                for label, cost in parts[name](arguments.prices.absolute(), Path(scratch))
            ]
        print(
            markdown(pd.DataFrame(rows, columns=[name, "Time", "Memory"])), end="\n\n", flush=True
        )


if __name__ == "__main__":
    main()
