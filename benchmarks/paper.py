"""The figures of docs/paper.md: python -m benchmarks.paper --prices DIR --ou FILE"""

import argparse
import timeit
from functools import partial
from pathlib import Path

import pandas as pd

from benchmarks.common import MARKETS, markdown
from benchmarks.paper_pairs import mixtures, ornstein_uhlenbeck
from benchmarks.paper_stocks import stocks
from drnflow.flows.executors import single_threaded_libraries

# Milliseconds a prediction.
TABLE_5 = {
    "ou": {"DRN": 0.64, "MLP": 0.01, "3BE": 0.98},
    "mixtures": {"DRN": 1.65, "MLP": 0.03, "3BE": 4.69},
    "stocks": {"DRN": 0.59, "MLP": 0.01, "3BE": 0.88},
}


def milliseconds(predict, inputs):
    """An example's share of the quickest of five predictions of them all."""
    return 1e3 * min(timeit.repeat(partial(predict, inputs), number=1, repeat=5)) / len(inputs)


def show(title, table):
    print(f"## {title}\n\n{markdown(table)}\n", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--prices", type=Path, help=f"holds {MARKETS} as Parquet")
    parser.add_argument("--ou", type=Path, help="an npz file of train_x, train_y, test_x, test_y")
    parser.add_argument("--only", choices=TABLE_5, help="run one experiment")
    arguments = parser.parse_args()
    experiments = {
        "ou": partial(ornstein_uhlenbeck, arguments.ou),
        "mixtures": mixtures,
        "stocks": partial(stocks, arguments.prices),
    }
    times = []
    for name in [arguments.only] if arguments.only else experiments:
        with single_threaded_libraries():
            try:
                tables, predictors, inputs = experiments[name]()
            except SystemExit as absent:
                print(f"## {name}\n\n{absent}\n")
                continue
            for title, table in tables.items():
                show(title, table)
            cells = {
                method: f"{milliseconds(predictors[method], inputs):.2g} ({paper})"
                for method, paper in TABLE_5[name].items()
            }
        times.append({"Data": name} | cells)
    if times:
        show("Table 5: milliseconds a prediction (the paper's)", pd.DataFrame(times))


if __name__ == "__main__":
    main()
