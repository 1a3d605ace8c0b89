"""The paper's experiments on simulated pairs: Ornstein-Uhlenbeck (table 1), mixtures (table 4)."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd

from benchmarks.mixtures import ARCHITECTURES, l2_loss, mixture_pairs
from drnflow.drn import DRNRegressor
from drnflow.models.rivals.mlp import fit_mlp, predict_mlp
from drnflow.models.rivals.triple_basis import fit_triple_basis, predict_triple_basis
from drnflow.models.rivals.tuning import Pairs, Task

TABLE_1 = {"DRN": "0.1441 ± 0.0010", "MLP": "0.1475 ± 0.0005", "3BE": "0.1255 ± 0.0083"}
OU_PAIRS, OU_REPEATS = 100, 5
SAMPLES = 10_000  # of each distribution, which is all that the paper's 3BE sees of it
TIMED_LOSS = 0.37  # table 5 times each method at the size whose loss is nearest this

MLP_SIZES = ((3,), (9,), (15, 15), (30, 30))
FEATURE_COUNTS = (5, 20, 120, 200, 500)


class Fitted(NamedTuple):
    method: str
    size: str
    parameters: int
    loss: float  # on the test pairs
    predict: Callable


def ornstein_uhlenbeck(file):
    """The tables by title, each method's predictor, and the inputs to time them on."""
    if file is None or not file.is_file():
        raise SystemExit(f"Skipped: this needs the authors' pmfs, and {file or '--ou'} is absent.")
    with np.load(file) as data:
        pool, test = (
            Pairs(data[f"{part}_x"][:, None].astype(float), data[f"{part}_y"].astype(float))
            for part in ("train", "test")
        )

    def block(number):
        return Pairs(*(array[number * OU_PAIRS : (number + 1) * OU_PAIRS] for array in pool))

    fits = []
    for seed in range(OU_REPEATS):
        task = Task(block(seed), block(OU_REPEATS + seed), l2_loss)
        fits += [
            drn(DRNRegressor(), "no hidden layer", task, test),
            mlp((3,), task, test, seed),
            triple_basis(17, 16, task, test, seed),
        ]
    rows = [
        {
            "Method": method,
            "Size": own["size"].iloc[0],
            "Parameters": own["parameters"].iloc[0],
            "L2 loss, first 100 pairs": f"{own['loss'].iloc[0]:.4f}",
            "Over five sets": f"{own['loss'].mean():.4f} ± {own['loss'].std():.4f}",
            "Paper": TABLE_1[method],
        }
        for method, own in pd.DataFrame(fits).groupby("method", sort=False)
    ]
    predictors = {fit.method: fit.predict for fit in fits}
    return {"Table 1: Ornstein-Uhlenbeck": pd.DataFrame(rows)}, predictors, test.inputs


def mixtures():
    """As `ornstein_uhlenbeck`."""
    train, test, validation = (Pairs(*mixture_pairs(1000, seed)) for seed in range(3))
    task = Task(train, validation, l2_loss)
    fits = [
        *(drn(each.regressor(), each.name, task, test) for each in ARCHITECTURES),
        *(mlp(hidden, task, test, seed=0) for hidden in MLP_SIZES),
        *(triple_basis(features, 18, task, test, seed=0) for features in FEATURE_COUNTS),
    ]
    timed = {
        method: min(
            (fit for fit in fits if fit.method == method), key=lambda f: abs(f.loss - TIMED_LOSS)
        )
        for method in TABLE_1
    }
    paper = {each.name: each.paper_loss for each in ARCHITECTURES}
    rows = [
        {
            "Method": fit.method,
            "Size": fit.size + " (timed)" * (fit is timed[fit.method]),
            "Parameters": fit.parameters,
            "L2 loss": f"{fit.loss:.3f}",
            "Paper": paper.get(fit.size, ""),
        }
        for fit in fits
    ]
    predictors = {method: fit.predict for method, fit in timed.items()}
    return {"Table 4: synthetic mixtures": pd.DataFrame(rows)}, predictors, test.inputs


def drn(regressor, size, task, test):
    regressor.fit(*task.train)
    return scored("DRN", size, regressor.parameter_count, regressor.predict, test)


def mlp(hidden, task, test, seed):
    state = fit_mlp(task, seed, hidden, steps=10_000, learning_rates=(0.003, 0.01, 0.03))
    size = "hidden nodes: " + ", ".join(map(str, hidden))
    return scored("MLP", size, state.info["parameters"], partial(predict_mlp, state), test)


def triple_basis(features, terms, task, test, seed):
    generator = np.random.default_rng(seed)

    def sampled(pmfs):
        return generator.multinomial(SAMPLES, pmfs / pmfs.sum(-1, keepdims=True)) / SAMPLES

    train, validation = (Pairs(*map(sampled, pairs)) for pairs in (task.train, task.validation))
    state = fit_triple_basis(
        Task(train, validation, task.loss),
        seed,
        features,
        input_terms=terms,
        output_terms=(terms,),
        widths=2.0 ** np.arange(-1, 6),
        ridges=10.0 ** np.arange(-10, -1),
    )
    size, predict = f"{terms} terms, {features} features", partial(predict_triple_basis, state)
    test = Pairs(sampled(test.inputs), test.labels)
    return scored("3BE", size, state.info["parameters"], predict, test)


def scored(method, size, parameters, predict, test):
    return Fitted(method, size, parameters, l2_loss(predict(test.inputs), test.labels), predict)
