"""Whole processes, timed: python -m benchmarks.pipeline --prices DIR --released DIR [PART ...]

`--released` is a checkout of the last release, which runs beside this code with the same libraries.
"""

import argparse
import compileall
import os
import shutil
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from itertools import product
from pathlib import Path

import pandas as pd

import drnflow
from benchmarks.common import Cost, in_turns, markdown, price_files, price_options, process_cost
from drnflow.flows.server.local_server import local_server

Rows = Iterator[tuple[str, dict[str, Cost]]]  # the work, and its cost under each heading
HERE = Path(drnflow.__file__).parents[1]
BACKTEST = ("-m", "drnflow", "backtest")
FORECAST = ("-m", "drnflow", "forecast")
CUMULATIVE = ("--cumulative", "--horizons=1,5,21")


@dataclass(frozen=True)
class Bench:
    prices: Path
    released: Path
    scratch: Path

    @property
    def markets(self) -> list[str]:
        return price_options(price_files(self.prices))

    def out(self, code: Path) -> Path:
        return self.scratch / code.name

    def job(
        self, *arguments: object, code: Path = HERE, base: Path | None = None, env=None
    ) -> Cost:
        """Into a new folder, or into a copy of `base`."""
        shutil.rmtree(self.out(code), ignore_errors=True)
        if base:
            shutil.copytree(base, self.out(code))
        return process_cost(*arguments, f"--out={self.out(code)}", folder=code, env=env)

    def beside_the_release(self, cost_of, repeats: int, **peers) -> dict[str, Cost]:
        """`cost_of(code=checkout)` for this code and the release's, in turns with any `peers`."""
        works = {"drnflow": partial(cost_of, code=HERE)}
        works["The release"] = partial(cost_of, code=self.released)
        works |= peers
        return dict(zip(works, in_turns(*works.values(), repeats=repeats), strict=True))


def backtests(bench: Bench) -> Rows:
    default = partial(bench.job, *BACKTEST, *bench.markets)
    yield "The default backtest", bench.beside_the_release(default, repeats=5)

    def report(code: Path) -> Cost:
        return process_cost("-m", "drnflow", "report", bench.out(code), folder=code)

    yield "`drnflow report`", bench.beside_the_release(report, repeats=5)


def daily(bench: Bench) -> Rows:
    days = pd.read_parquet(bench.prices / "dow30.parquet").loc[:"2015-12-01"].index.date

    def evening(issued: int, *options: str, code: Path) -> Cost:
        base = bench.scratch / "-".join([code.name, str(issued), *options])
        if not base.exists():
            for day in (days[-1 - issued], days[-2]):
                earlier = (*bench.markets, *options, f"--out={base}", f"--as-of={day}")
                process_cost(*FORECAST, *earlier, folder=code)
        return bench.job(*FORECAST, *options, f"--as-of={days[-1]}", code=code, base=base)

    for issued, options in product((10, 1000), ((), ("--cumulative",))):
        name = " ".join([f"A daily run after {issued:,} days", *options])
        yield name, bench.beside_the_release(partial(evening, issued, *options), repeats=5)


def cumulative(bench: Bench) -> Rows:
    for name, repeats in (("dow30", 5), ("nikkei225", 3), ("sp500", 1)):
        file = bench.prices / f"{name}.parquet"
        calendar = ["--calendar=sp500=XNYS"] if name == "sp500" else []
        job = partial(bench.job, *BACKTEST, *CUMULATIVE, f"--prices={name}={file}", *calendar)
        loop = partial(process_cost, "-m", "benchmarks.garch_loop", file)
        yield name, bench.beside_the_release(job, repeats, **{"A loop of GJR fits": loop})


def interfaces(bench: Bench) -> Rows:
    """The same backtests as a command, from Python, and as a command with a Prefect server."""
    files = {name: str(file) for name, file in price_files(bench.prices).items()}
    dow = {"dow30": files["dow30"]}
    jobs = {
        "The default backtest": (files, (), {}),
        "With `--hidden 3,3`": (files, ("--hidden=3,3",), {"hidden": [3, 3]}),
        "The Dow, cumulative": (dow, CUMULATIVE, {"cumulative": True, "horizons": [1, 5, 21]}),
    }
    os.environ["PREFECT_HOME"] = str(bench.scratch / "prefect")
    with local_server() as server:
        for name, (prices, options, settings) in jobs.items():
            command = (*BACKTEST, *price_options(prices), *options)
            given = f"prices={prices}, out=sys.argv[1].removeprefix('--out='), **{settings}"
            script = f"import drnflow, sys; drnflow.backtest(drnflow.Settings({given}))"
            works = {
                "Command": partial(bench.job, *command),
                "Python": partial(bench.job, "-c", script),
                "Prefect": partial(bench.job, *command, env=server.client_settings()),
            }
            yield name, dict(zip(works, in_turns(*works.values(), repeats=1), strict=True))


def disk(bench: Bench) -> Rows:
    job = partial(bench.job, *BACKTEST, *bench.markets, "--cumulative", "--target=all")
    yield "Three markets, cumulative", bench.beside_the_release(job, repeats=1)
    for code in (HERE, bench.released):
        files = bench.out(code).rglob("*")
        print(f"{code}: {sum(file.stat().st_size for file in files) / 1e6:.0f} MB on disk")


def scale(bench: Bench) -> Rows:
    """Cumulative backtests of one simulated market."""
    for stocks, years in ((40, 3), (3000, 12)):
        start, file = f"{2025 - years}-01-01", bench.scratch / "closes.parquet"
        markets = drnflow.simulate_markets(start, "2024-12-31", seed=years, stocks=stocks)
        markets["sim_london"].to_parquet(file)
        del markets
        market = f"--prices=sim={file}", "--calendar=sim=XLON", f"--start={start}"
        job = partial(bench.job, *BACKTEST, "--cumulative", *market)
        yield (
            f"{stocks:,} simulated stocks, {years} years",
            bench.beside_the_release(job, repeats=1),
        )


def main() -> None:
    parts = {
        part.__name__: part for part in (backtests, daily, cumulative, interfaces, disk, scale)
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--prices", type=Path, required=True)
    parser.add_argument("--released", type=Path, required=True)
    parser.add_argument("parts", nargs="*", help=", ".join(parts))
    arguments = parser.parse_args()
    for code in (HERE, arguments.released):
        compileall.compile_dir(code / "drnflow", quiet=1)  # as installing a wheel does
    for name in arguments.parts or parts:
        with tempfile.TemporaryDirectory() as scratch:
            bench = Bench(arguments.prices.absolute(), arguments.released.absolute(), Path(scratch))
            rows = [
                {name: work} | {heading: str(cost) for heading, cost in costs.items()}
                for work, costs in parts[name](bench)
            ]
        print(markdown(pd.DataFrame(rows)), end="\n\n", flush=True)


if __name__ == "__main__":
    main()
