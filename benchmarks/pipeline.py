"""Whole processes, timed: python -m benchmarks.pipeline --prices DIR --released DIR [PART ...]

`--released` is a checkout of release 0.1.0, which runs beside this code with the same libraries.
"""

import argparse
import compileall
import os
import shutil
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

import drnflow
from benchmarks.common import Cost, markdown, price_files, price_options, process_cost
from drnflow.flows.scheduling.local_server import local_server

Rows = Iterator[tuple[str, Cost, Cost | None]]  # the work, its cost, and its peer's
HERE = Path(drnflow.__file__).parents[1]
BACKTEST = ("-m", "drnflow", "backtest")


@dataclass(frozen=True)
class Bench:
    prices: Path
    released: Path
    scratch: Path

    @property
    def markets(self) -> list[str]:
        return price_options(price_files(self.prices))

    def afresh(self, *arguments: object, code: Path = HERE, repeats: int = 3, **more) -> Cost:
        out = self.scratch / code.name

        def clear() -> None:
            shutil.rmtree(out, ignore_errors=True)

        arguments = (*arguments, f"--out={out}")
        return process_cost(*arguments, repeats=repeats, before=clear, folder=code, **more)

    def both(self, *arguments: object, **more) -> tuple[Cost, Cost]:
        return self.afresh(*arguments, **more), self.afresh(*arguments, code=self.released, **more)


def backtests(bench: Bench) -> Rows:
    default = (*BACKTEST, *bench.markets)
    yield "The default backtest, with its report", *bench.both(*default)
    sides = (HERE, bench.released)
    opening = "import drnflow, sys; drnflow.load_run(sys.argv[1]).summary()"
    for name, command in (
        ("`drnflow report`", ("-m", "drnflow", "report")),
        ("`load_run(...).summary()`", ("-c", opening)),
    ):
        yield (
            name,
            *(
                process_cost(*command, bench.scratch / code.name, repeats=3, folder=code)
                for code in sides
            ),
        )
    yield (
        "The paper's backtest: `--models drn --no-report`",
        *bench.both(*default, "--models=drn", "--no-report"),
    )
    yield "`--models all`", *bench.both(*default, "--models=all", repeats=1)
    each = [
        bench.afresh(*default, f"--target={name}", repeats=1) for name in price_files(bench.prices)
    ]
    apart = Cost(sum(cost.seconds for cost in each), max(cost.gigabytes for cost in each))
    yield (
        "`--target all`, beside three runs of this code",
        bench.afresh(*default, "--target=all"),
        apart,
    )


def cumulative(bench: Bench) -> Rows:
    command = (*BACKTEST, "--cumulative", "--horizons=1,5,21")
    for name in ("nikkei225", "dow30"):
        file = bench.prices / f"{name}.parquet"
        loop = process_cost("-m", "benchmarks.garch_loop", file)
        yield (
            f"{name}, beside a loop of GJR fits",
            bench.afresh(*command, f"--prices={name}={file}"),
            loop,
        )
    market = (f"--prices=sp500={bench.prices / 'sp500.parquet'}", "--calendar=sp500=XNYS")
    yield "sp500, four horizons", bench.afresh(*BACKTEST, "--cumulative", *market, repeats=1), None


def interfaces(bench: Bench) -> Rows:
    default = (*BACKTEST, *bench.markets)
    files = {name: str(file) for name, file in price_files(bench.prices).items()}
    settings = f"drnflow.Settings(prices={files}, out=sys.argv[1].removeprefix('--out='))"
    script = f"import drnflow, sys; drnflow.backtest({settings})"
    yield "The default backtest from Python", *bench.both("-c", script, repeats=1)
    os.environ["PREFECT_HOME"] = str(bench.scratch / "prefect")
    with local_server() as server:
        yield (
            "On a running Prefect server",
            *bench.both(*default, env=server.client_settings(), repeats=1),
        )
    yield "With `--prefect`, on a throw-away server", *bench.both(*default, "--prefect", repeats=1)
    yield "`drnflow ingest`", *bench.both("-m", "drnflow", "ingest", *bench.markets)


def daily(bench: Bench) -> Rows:
    days = [
        day.date()
        for day in pd.read_parquet(bench.prices / "dow30.parquet").loc[:"2015-12-01"].index
    ]
    out, forecast = bench.scratch / "run", ("-m", "drnflow", "forecast")

    def evening(code: Path, issued: int, *options: str) -> Cost:
        base = bench.scratch / "-".join([code.name, str(issued), str("--cumulative" in options)])
        for day in () if base.exists() else (days[-1 - issued], days[-2]):
            process_cost(
                *forecast, *bench.markets, *options, f"--out={base}", f"--as-of={day}", folder=code
            )

        def restore() -> None:
            shutil.rmtree(out, ignore_errors=True)
            shutil.copytree(base, out)

        command = (*forecast, *options, f"--out={out}", f"--as-of={days[-1]}")
        return process_cost(*command, repeats=5, before=restore, folder=code)

    for issued in (10, 1000):
        name = f"A daily run after {issued:,} days"
        yield name, *(evening(code, issued) for code in (HERE, bench.released))
        yield (
            f"{name}, `--no-report`",
            *(evening(code, issued, "--no-report") for code in (HERE, bench.released)),
        )
        yield f"{name}, `--cumulative`", evening(HERE, issued, "--cumulative"), None


def scale(bench: Bench) -> Rows:
    """Simulated London and New York, as Tokyo's calendar does not go back ninety years."""
    cases = {
        "40 stocks, 3 years": (20, 3),
        "3,500 stocks, 9 years": (1750, 9),
        "350 stocks, 90 years": (175, 90),
    }
    for name, (stocks, years) in cases.items():
        start = f"{2025 - years}-01-01"
        markets = drnflow.simulate_markets(start, "2024-12-31", seed=years, stocks=stocks)
        command = [*BACKTEST, "--target=sim_london", f"--start={start}"]
        for market in ("sim_london", "sim_new_york"):
            markets[market].to_parquet(file := bench.scratch / f"{market}.parquet")
            calendar = drnflow.SIMULATED_CALENDARS[market]
            command += [f"--prices={market}={file}", f"--calendar={market}={calendar}"]
        del markets
        yield name, *bench.both(*command, repeats=1)


def described(cost: Cost | None) -> str:
    return f"{cost.seconds:.1f} s, {cost.gigabytes:.2f} GB" if cost else ""


def main() -> None:
    parts = {part.__name__: part for part in (backtests, daily, cumulative, interfaces, scale)}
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
                (
                    work,
                    described(own),
                    described(peer),
                    f"{peer.seconds / own.seconds:.1f}x" if peer else "",
                )
                for work, own, peer in parts[name](bench)
            ]
        table = pd.DataFrame(rows, columns=[name, "drnflow", "Peer", "Faster by"])
        print(markdown(table), end="\n\n", flush=True)


if __name__ == "__main__":
    main()
