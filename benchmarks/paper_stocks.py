"""The paper's stock experiment (table 2, figures 7 and 8), as ordinary backtests."""

import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

import drnflow
from benchmarks.common import MARKETS, price_files
from drnflow.drn import DRNRegressor
from drnflow.models.rivals.mlp import predict_mlp
from drnflow.models.rivals.triple_basis import predict_triple_basis

NAMES = {"drn": "DRN", "mlp": "MLP", "3be": "3BE", "persistence": "`persistence`"}
TABLE_2 = {
    "drn": ("474.43 ± 0.01", 7),
    "mlp": ("471.50 ± 0.08", 4110),
    "3be": ("466.76 ± 0.73", 8100),
    "persistence": ("", ""),
}
SEEDS = 5


def stocks(prices):
    """The tables by title, each method's predictor, and the inputs to time them on."""
    if prices is None:
        raise SystemExit("Skipped: this needs real prices as --prices DIR.")
    files = price_files(prices)
    with tempfile.TemporaryDirectory() as folder:
        runs = [
            drnflow.backtest(
                drnflow.Settings(
                    prices=files,
                    end="2015-12-31",
                    models="drn,mlp,3be",
                    horizons="1" if seed else "1-10",
                    seed=seed,
                    out=Path(folder) / str(seed),
                    report=False,
                )
            )
            for seed in range(SEEDS)
        ]
        summary = runs[0].summary().set_index(["horizon", "model"])
        tables = {
            "Table 2: next-day log-likelihood": likelihoods(runs),
            "Figure 7: correlation with the label's mean and variance": by_horizon(
                summary.loc[[1, 5, 10]], "{mean_correlation:.3f}, {variance_correlation:.3f}"
            ),
            "Figure 8: absolute error of the mean (x 1e4) and variance (x 1e7)": by_horizon(
                summary[["mean_error", "variance_error"]] * [1e4, 1e7],
                "{mean_error:.2f}, {variance_error:.2f}",
            ),
        }
        return tables, *predictors(runs[0])


def likelihoods(runs):
    summary = pd.concat(run.summary() for run in runs).query("horizon == 1").groupby("model")
    fits = pd.concat(run.windows for run in runs).query("horizon == 1").groupby("model")
    rows = []
    for model, (likelihood, parameters) in TABLE_2.items():
        own, counts = summary.get_group(model), fits.get_group(model)["n_parameters"]
        rows.append(
            {
                "Model": NAMES[model],
                "A day": "{:.2f} ± {:.2f}".format(*own["log_likelihood"].agg(["mean", "std"])),
                "A stock": f"{own['log_density'].mean():.3f}",
                "Parameters": " or ".join(map(str, sorted(set(counts)))),
                "Paper, a day": likelihood,
                "Paper's parameters": parameters,
            }
        )
    return pd.DataFrame(rows)


def by_horizon(summary, cell):
    cells = summary.apply(lambda row: cell.format(**row), axis=1).unstack("model")
    return cells[list(NAMES)].rename(columns=NAMES).rename_axis("k").reset_index()


def predictors(run):
    """The last window's next-day models, on every day that all the markets traded."""
    days = run.observed.pivot(index="date", columns="market", values="pmf")[list(MARKETS)].dropna()
    inputs = np.array(days.to_numpy().tolist(), dtype=np.float64)
    hashes = (
        run.windows.query("horizon == 1").sort_values("window").groupby("model")["state"].last()
    )

    def state(model):
        file = run.path / "models" / f"{model}-{hashes[model]}.safetensors"
        return drnflow.State.from_bytes(file.read_bytes())

    functions = {
        "DRN": DRNRegressor.from_arrays(state("drn").arrays).predict,
        "MLP": partial(predict_mlp, state("mlp")),
        "3BE": partial(predict_triple_basis, state("3be")),
    }
    return functions, inputs
