"""The paper's 60 fits against autograd with L-BFGS: python -m benchmarks.fits --prices DIR"""

import argparse
import time
from pathlib import Path

import pandas as pd

from benchmarks.common import markdown, price_files
from benchmarks.plain_drn import fit_plain, reference_optimum
from drnflow import Settings
from drnflow.data.markets import current_time
from drnflow.features.period import last_covered_date
from drnflow.flows.executors import single_threaded_libraries
from drnflow.flows.steps.build_history import Target, prepare
from drnflow.flows.steps.load_prices import receive_prices
from drnflow.flows.steps.load_side_inputs import SideInputs
from drnflow.flows.steps.resolve_settings import Request, resolve
from drnflow.models.drn import PaperDRN


def prepared_from(settings: Settings) -> Target:
    request, now = Request(settings), current_time()
    settings = resolve(request, None, has_results=False)
    markets, today = receive_prices(request, settings, None, now), now.tz_convert(None)
    end = last_covered_date(markets, settings, today)
    return prepare(markets, settings, today, end, {}, SideInputs(None, {}, None)).targets[
        settings.target
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--prices", type=Path, required=True)
    parser.add_argument("--target", default="ftse100")
    arguments = parser.parse_args()
    prepared = prepared_from(
        Settings(prices=price_files(arguments.prices), target=arguments.target)
    )
    history, model, rows = prepared.history, PaperDRN(), []
    for window in prepared.windows:
        for horizon in range(1, 11):
            X, Y = model.pairs(history.at_horizon(horizon), window.split(history, horizon).train)
            trainer = model.trainer(X.shape[1], seed=0)
            guard = {"ridge": trainer.ridge, "negative_penalty": trainer.negative_penalty}
            fits = {
                "drnflow": lambda: trainer.train(X, Y).objective,  # noqa: B023
                "Plain baseline": lambda: fit_plain(X, Y, **guard).objective,  # noqa: B023
            }
            optimum = reference_optimum(X, Y, **guard)
            for name, fit in fits.items():
                began = time.perf_counter()
                excess = fit() / optimum - 1
                rows.append(
                    {"Trainer": name, "time": time.perf_counter() - began, "excess": excess}
                )
    groups = pd.DataFrame(rows).groupby("Trainer", sort=False)
    table = {
        "Fits": groups.size(),
        "Together": groups["time"].sum().map("{:.2f} s".format),
        "Median": (groups["time"].median() * 1e3).map("{:.0f} ms".format),
        "Worst loss over the reference": groups["excess"].max().map("{:+.2%}".format),
    }
    print(markdown(pd.DataFrame(table).reset_index()))


if __name__ == "__main__":
    with single_threaded_libraries():
        main()
