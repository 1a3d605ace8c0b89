"""Dask tasks, timed and weighed: python -m benchmarks.cluster --prices DIR"""

import argparse
import pickle
import statistics
import tempfile
import time
from collections import defaultdict
from pathlib import Path

import pandas as pd
from distributed import Client, LocalCluster

from benchmarks.common import markdown, price_files
from drnflow import Settings, Sweep
from drnflow.flows import jobs
from drnflow.flows import sweep as sweeping
from drnflow.flows.executors import ClusterExecutor, Executor
from drnflow.flows.steps.resolve_settings import Request


def _timed(shared, call):
    function, item = call
    began = time.perf_counter()
    return function(shared, item), time.perf_counter() - began


class Measuring(Executor):
    """Maps on the cluster, and notes each task's time and the size of all that travels."""

    def __init__(self, client: Client) -> None:
        self.cluster, self.seen = ClusterExecutor(client, Executor()), defaultdict(list)

    def map(self, function, shared, items, names, threads=1):
        began = time.perf_counter()
        calls = [(function, item) for item in items]
        results = list(self.cluster.map(_timed, shared, calls, names))
        self.seen["mapping"].append(time.perf_counter() - began)
        self.seen["task"] += [seconds for _, seconds in results]
        self.seen["shared"].append(len(pickle.dumps(shared)))
        self.seen["sent"] += [len(pickle.dumps(item)) for item in items]
        self.seen["returned"] += [len(pickle.dumps(output)) for output, _ in results]
        return (output for output, _ in results)


def measure(client: Client, job) -> dict[str, str]:
    executor, began = Measuring(client), time.perf_counter()
    job(executor)
    whole, seen = time.perf_counter() - began, executor.seen
    driver, work = whole - sum(seen["mapping"]), sum(seen["task"])
    return {
        "Tasks": str(len(seen["task"])),
        "Median time a task": f"{statistics.median(seen['task']):.2f} s",
        "All tasks together": f"{work:.1f} s",
        "Until the last result, on two workers": f"{sum(seen['mapping']):.1f} s",
        "The driver's own work": f"{driver:.1f} s",
        "Sent once to each worker": f"{sum(seen['shared']) / 1e6:.1f} MB",
        "Sent for a task": f"{statistics.mean(seen['sent']) / 1e3:.1f} kB",
        "Returned by a task": f"{statistics.mean(seen['returned']) / 1e3:,.0f} kB",
        "Workers at which tasks take as long as the driver": f"{work / driver:.0f}",
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--prices", type=Path, required=True)
    prices = price_files(parser.parse_args().prices)
    loopback = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with (
        tempfile.TemporaryDirectory() as scratch,
        LocalCluster(n_workers=2, threads_per_worker=1, **loopback) as cluster,
        Client(cluster) as client,
    ):

        def settings(name: str, **more) -> Settings:
            return Settings(prices=prices, out=Path(scratch, name), report=False, **more)

        warm_up = settings("warm", horizons=1)  # so that imports count in no task
        jobs.backtest(Request(warm_up), Measuring(client))
        grid = {"hidden": [[3], [3, 3]], "hidden_bins": [10], "seed": [0, 1]}
        deep = settings("sweep", models="drn", horizons=1)
        plan = Sweep(settings=deep, grid=grid, holdout="2013-01-01")
        cases = {
            "Default backtest": lambda executor: jobs.backtest(Request(settings("run")), executor),
            "Sweep of 4 deep networks": lambda executor: sweeping.sweep(plan, executor),
        }
        table = pd.DataFrame({name: measure(client, job) for name, job in cases.items()})
    print(markdown(table.rename_axis("").reset_index()))


if __name__ == "__main__":
    main()
