"""RiskModel beside a GJR-GARCH a stock: python -m benchmarks.in_memory [--prices DIR]

Each side goes from eight years of closes to a covariance over 21 days. The figures are processor
times on one thread, without imports.
"""

import argparse
import statistics
import time
import warnings
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd
from arch import arch_model
from sklearn.covariance import LedoitWolf
from threadpoolctl import threadpool_limits

import drnflow
from benchmarks.common import price_files

FIRST, LAST, HORIZON = "2008-01-01", "2015-12-31", 21


def ours(prices: pd.DataFrame) -> pd.DataFrame:
    return drnflow.RiskModel([HORIZON]).fit(prices).predict(horizon=HORIZON).covariance()


def peer(prices: pd.DataFrame) -> np.ndarray:
    """Each stock's variance by GJR with Student t errors, and its residuals' shrunk correlation."""
    returns = 100 * np.log(prices.where(prices > 0)).diff()
    variances, residuals = [], []
    for _, series in returns.loc[:, returns.count() >= 100].items():
        fit = arch_model(series.dropna(), p=1, o=1, q=1, dist="t", rescale=False).fit(disp="off")
        variances.append(fit.forecast(horizon=HORIZON).variance.iloc[-1].sum() / 100**2)
        residuals.append(fit.std_resid.rename(series.name))
    shrunk = LedoitWolf().fit(pd.concat(residuals, axis=1, sort=True).fillna(0)).covariance_
    scales = np.sqrt(variances / shrunk.diagonal())
    return shrunk * np.outer(scales, scales)


def seconds(work: Callable[[pd.DataFrame], object], prices: pd.DataFrame, repeats: int) -> float:
    work(prices.iloc[:, :5])  # what is imported on first use
    times = []
    for _ in range(repeats):
        start = time.process_time()
        work(prices)
        times.append(time.process_time() - start)
    return statistics.median(times)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--prices", type=Path, help="the folder of the three real markets")
    folder = parser.parse_args().prices
    cases = {
        f"{count} simulated stocks": drnflow.simulate_markets(FIRST, LAST, stocks=count)[
            "sim_london"
        ]
        for count in (350, 30)
    }
    if folder:
        real = {name: pd.read_parquet(file) for name, file in price_files(folder).items()}
        merged = pd.concat(real.values(), axis=1, sort=True)
        cases[f"The three markets' {merged.shape[1]} stocks, merged"] = merged.loc[FIRST:LAST]
        cases["The Dow's 30"] = real["dow30"].loc[FIRST:LAST]
    print("| Prices | drnflow | GJR with `LedoitWolf` | Faster by |\n|---|---|---|---|")
    warnings.simplefilter("ignore")
    with threadpool_limits(1):
        for name, prices in cases.items():
            own, other = seconds(ours, prices, 5), seconds(peer, prices, 1)
            print(f"| {name} | {own:.2f} s | {other:.2f} s | {other / own:.1f}x |", flush=True)


if __name__ == "__main__":
    main()
