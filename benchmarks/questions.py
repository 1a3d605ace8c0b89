"""Questions about an equal book of simulated stocks, timed: python -m benchmarks.questions"""

import statistics
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

import drnflow
from benchmarks.common import in_turns, markdown, process_cost

SIZES, HORIZON, SINCE = (20, 500, 2000), 21, "2023-11-01"


def seconds(work: Callable[[], object]) -> float:
    """The median wall time, after a first call that estimates the correlations."""
    times = []
    for _ in range(6):
        began = time.perf_counter()
        work()
        times.append(time.perf_counter() - began)
    return statistics.median(times[1:])


def in_memory(prices: pd.DataFrame, weights: pd.Series) -> dict[str, float]:
    joint = drnflow.RiskModel([HORIZON]).fit(prices).predict(horizon=HORIZON)
    book, covariance = joint.match(weights), joint.covariance()
    random = np.random.default_rng(0)
    questions = {
        "NumPy's 10,000 normal draws": lambda: random.multivariate_normal(
            np.zeros(len(covariance)), covariance, 10_000
        ),
        "Value at risk, from a Series": lambda: joint.portfolio(weights).quantile(0.01),
        "Value at risk, already matched": lambda: joint.portfolio(book).quantile(0.01),
        "touch": lambda: joint.portfolio(book).touch(-0.1),
        "10,000 paths": lambda: joint.portfolio(book).paths(10_000),
        "A stress": lambda: joint.given(market=-0.1).portfolio(book).quantile(0.05),
    }
    return {name: seconds(work) for name, work in questions.items()}


def of_a_folder(prices: pd.DataFrame, weights: pd.Series, folder: Path) -> dict[str, float]:
    out, file = folder / "run", folder / "book.csv"
    weights.to_csv(file)
    settings = drnflow.Settings(
        out=out,
        cumulative=True,
        calendar={"us": "XNYS"},
        start="2021-01-01",
        horizons=[HORIZON],
        report=False,
    )
    run = drnflow.backtest(settings, prices={"us": prices})
    ticker = weights.index[0]
    questions = {
        "": {},
        "--stop=-10%": {"stop": -0.1},
        "--given=market=-10%": {"given": {"market": -0.1}},
        f"--since={SINCE}": {"since": SINCE},
        f"--trade={ticker}=+0.05": {"trade": {ticker: 0.05}},
        "--by=market": {"by": "market"},
    }
    times = {}
    for option, question in questions.items():
        flag = option.partition("=")[0]
        times[f"run.ask {flag}"] = seconds(partial(run.ask, file, **question))
        command = ("-m", "drnflow", "risk", out, f"--portfolio={file}", *option.split())
        (cost,) = in_turns(partial(process_cost, *command), repeats=3)
        times[f"drnflow risk {flag}"] = cost.seconds
    return times


def main() -> None:
    columns = {}
    for stocks in SIZES:
        markets = drnflow.simulate_markets("2019-01-01", "2023-12-31", seed=7, stocks=stocks)
        prices = markets["sim_new_york"]
        listed = prices.iloc[-1].dropna().index.rename("ticker")
        weights = pd.Series(1 / len(listed), listed, name="weight")
        with tempfile.TemporaryDirectory() as folder:
            times = in_memory(prices, weights) | of_a_folder(prices, weights, Path(folder))
        columns[f"{stocks:,} stocks, s"] = times
    print(markdown(pd.DataFrame(columns).round(3).reset_index(names="Question")))


if __name__ == "__main__":
    main()
