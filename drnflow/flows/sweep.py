"""The sweep job: score each distinct model variant once, keep its scores, and compare them."""

import hashlib
import itertools
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from drnflow import __version__
from drnflow.data.markets import current_time
from drnflow.distributions import Floats
from drnflow.distributions.samples import sample_counts
from drnflow.distributions.scores import score_pmfs
from drnflow.errors import InputError
from drnflow.evaluation.comparison import COMPARISON, Variant, compare
from drnflow.features.history import History
from drnflow.features.period import last_finished_date
from drnflow.features.windows import sliding_windows
from drnflow.files import locked, replacing
from drnflow.flows.executors.local import Executor
from drnflow.flows.steps.build_history import Prepared, prepare, require_target
from drnflow.flows.steps.load_prices import receive_prices
from drnflow.flows.steps.resolve_settings import Request, resolve
from drnflow.models.interface import Model
from drnflow.models.registry import build_models, with_members
from drnflow.models.walk_forward import Unit, run_unit
from drnflow.progress import with_progress
from drnflow.settings import Settings
from drnflow.sweep_settings import HISTORY_KEYS, MODEL_KEYS, WINDOW_KEYS, Sweep

_SCORES = "sweep_scores"


@dataclass(frozen=True)
class _Batch:
    """The units of one run, and the file for each of its models that is not scored yet."""

    units: list[Unit]
    files: dict[str, Path]


def sweep(plan: Sweep, executor: Executor) -> pd.DataFrame:
    """Write the comparison table to the sweep's folder, and return it."""
    out = plan.out
    shared = resolve(Request(plan.settings), None, has_results=False)
    groups = defaultdict(list)
    for run in plan.runs(shared):
        require_target(run)
        groups[tuple(getattr(run, key) for key in HISTORY_KEYS)].append(run)
    if (out / COMPARISON).exists() and not (out / _SCORES).exists():
        raise InputError(f"{out / COMPARISON} is not from a sweep. Give another --out.")

    with locked(out):
        now = current_time()
        earliest = shared.replace(start=min(runs[0].start for runs in groups.values()))
        markets = executor.stage(
            "ingest", lambda: receive_prices(Request(earliest), earliest, None, now)
        )
        limit = last_finished_date((received.market for received in markets), now)
        variants: dict[Path, Variant] = {}

        def score_groups() -> None:
            for runs in groups.values():
                prepared = prepare(markets, runs[0], limit)
                batches = list(_plan(prepared, runs, plan, out / _SCORES, variants))
                _score(prepared, batches, executor)

        executor.stage("backtest", score_groups)
        simulated = any(received.simulated for received in markets)
        table = executor.stage("compare", lambda: compare(variants, plan.holdout, simulated))
        with replacing(out / COMPARISON) as temporary:
            table.to_parquet(temporary)
        return table


def _plan(
    prepared: Prepared,
    runs: Sequence[Settings],
    plan: Sweep,
    folder: Path,
    seen: dict[Path, Variant],
) -> Iterator[_Batch]:
    """Add the variants of `runs` to `seen`, and yield the work that no file holds yet."""
    history, inputs = prepared.history, _digest(prepared)
    for run in runs:
        windows = sliding_windows(history.dates, run)
        first, last = history.dates[windows[0].test_start], history.dates[-1]
        if not first < pd.Timestamp(plan.holdout) < last:
            raise InputError(
                f"The holdout, {plan.holdout}, must fall inside every run's test days, and one has "
                f"them from {first:%Y-%m-%d} to {last:%Y-%m-%d}. Move it between those."
            )
        models, files = build_models(run), {}
        for model in models:
            choices = _choices(model, run)
            identity = repr((inputs, __version__, model.name, run.horizons, choices))
            file = folder / f"{hashlib.sha256(identity.encode()).hexdigest()[:24]}.parquet"
            if file not in seen and (run.overwrite or not file.exists()):
                files[model.name] = file
            varied = {key: choices.get(key) for key in plan.grid}
            seen[file] = Variant(run.target, run.smoothing, model.name, varied)
        if files:
            needed = with_members(models, set(files))
            units = [
                Unit(window, horizon, origins, needed, run.seed)
                for window in windows
                if len(origins := window.origins(history))
                for horizon in run.horizons
            ]
            yield _Batch(units, files)


def _choices(model: Model, run: Settings) -> dict[str, Any]:
    """The settings that this model's forecasts depend on."""
    own = {field.name for field in fields(model)}  # type: ignore[arg-type]
    if getattr(model, "uses_seed", True):
        own.add("seed")
    keys = (*HISTORY_KEYS, *WINDOW_KEYS, *(key for key in MODEL_KEYS if key in own))
    return {key: getattr(run, key) for key in keys}


def _digest(prepared: Prepared) -> str:
    """Identifies the data, so that scores of other prices or members are never taken up."""
    history = prepared.history
    digest = hashlib.sha256(repr(history.markets).encode())
    arrays = (history.dates.to_numpy(), history.prices, history.pmfs, history.market_returns)
    for array in (*arrays, prepared.observations[0].settled.returns):
        digest.update(array.tobytes())
    return digest.hexdigest()


def _score(prepared: Prepared, batches: Sequence[_Batch], executor: Executor) -> None:
    history = prepared.history
    outcomes = prepared.observations[0].settled.returns[-len(history.dates) :]
    units = [unit for batch in batches for unit in batch.units]
    if not units:
        return
    results = executor.map(score_unit, (history, outcomes), units)
    results = iter(with_progress(results, f"Sweeping {history.markets[0]}", len(units)))
    for batch in batches:
        scores = pd.concat(itertools.islice(results, len(batch.units)), ignore_index=True)
        for name, file in batch.files.items():
            with replacing(file) as temporary:
                scores[scores["model"] == name].to_parquet(temporary, index=False)
    next(results, None)  # lets the progress bar and the pool finish


def score_unit(shared: tuple[History, Floats], unit: Unit) -> pd.DataFrame:
    """Scored where it is fitted, so that a worker sends back a few numbers a day and no pmfs."""
    history, outcomes = shared
    known = np.append(sample_counts(outcomes) > 0, np.zeros(unit.horizon, dtype=bool))
    scored = known[unit.origins + unit.horizon]
    origins = unit.origins[scored]
    labels = {
        "horizon": unit.horizon,
        "origin_date": history.dates[origins],
        "target_date": history.dates[origins + unit.horizon],
    }
    actual, rows = outcomes[origins + unit.horizon], np.arange(len(origins))
    frames = []
    for result in run_unit(history, unit):
        grid, pmfs = result.forecasts.grid, result.forecasts.pmfs[scored].astype(np.float64)
        scores = score_pmfs(grid, pmfs / pmfs.sum(axis=1, keepdims=True), actual, rows)
        frames.append(pd.DataFrame({"model": result.model, **labels, **scores}))
    return pd.concat(frames)
