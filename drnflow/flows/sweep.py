"""The sweep job: score each distinct model variant once, keep its scores, and compare them."""

import itertools
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from drnflow.data.markets import current_time
from drnflow.errors import InputError, option
from drnflow.evaluation.comparison import COMPARISON, Variant, compare
from drnflow.evaluation.outcomes import evaluate
from drnflow.features.period import last_covered_date, last_finished_date
from drnflow.features.windows import windows_around_gaps
from drnflow.files import locked, replacing
from drnflow.fingerprints import digest
from drnflow.flows.executors import Executor
from drnflow.flows.steps.build_history import Target, prepare
from drnflow.flows.steps.load_prices import receive_prices, with_start
from drnflow.flows.steps.load_side_inputs import load_side_inputs
from drnflow.flows.steps.make_forecasts import NewRows, unit_rows
from drnflow.flows.steps.plan import Plan
from drnflow.flows.steps.resolve_settings import Request, require_targets, resolve
from drnflow.models.registry import NamedModel, build_models, with_members
from drnflow.models.walk_forward import HorizonWork, Unit
from drnflow.progress import notify, with_progress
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
    shared = resolve(Request(plan.settings), None, has_results=False)
    _check(plan, shared)
    with locked(plan.out):
        now = current_time()
        earliest = shared.replace(start=min(run.start for run in plan.runs(shared)))
        markets = receive_prices(
            Request(earliest), settings=earliest, manifest=None, now=now, executor=executor
        )
        side_inputs = load_side_inputs(Request(shared), shared, None)
        finished = last_finished_date((received.market for received in markets), now)
        finished = min(finished, pd.Timestamp(shared.end or finished))
        if "start" not in plan.grid:
            shared = with_start(shared, markets)

        variants: dict[Path, Variant] = {}  # by the file of its scores
        for runs in _sharing_a_history(plan.runs(shared)):
            settings = runs[0].replace(target=[run.target for run in runs])
            last_used = last_covered_date(markets, settings, finished)
            prepared = prepare(
                markets, settings, finished, last_used, begun={}, side_inputs=side_inputs
            )
            for name, target in prepared.targets.items():
                of_target = [run for run in runs if run.target == name]
                batches, found = _plan(target, of_target, plan)
                _score(target, batches, executor)
                variants |= found

        simulated = any(received.simulated for received in markets)
        table = executor.stage(
            "compare", lambda: compare(variants, plan.holdout, shared.cumulative, simulated)
        )
        with replacing(plan.out / COMPARISON) as temporary:
            table.to_parquet(temporary)
        return table


def _check(plan: Sweep, shared: Settings) -> None:
    if shared.portfolio:
        raise InputError(
            f"A sweep compares models, not portfolios. Leave {option('portfolio')} out."
        )
    for run in plan.runs(shared):
        require_targets(run)
    table = plan.out / COMPARISON
    if table.exists() and not (plan.out / _SCORES).exists():
        raise InputError(f"{table} is not from a sweep. Give another {option('out')}.")


def _sharing_a_history(runs: Sequence[Settings]) -> list[list[Settings]]:
    """The runs in groups, each of which needs its prices cleaned and smoothed only once."""
    keys = [key for key in HISTORY_KEYS if key != "target"]
    groups = defaultdict(list)
    for run in runs:
        groups[tuple(getattr(run, key) for key in keys)].append(run)
    return list(groups.values())


def _plan(
    target: Target, runs: Sequence[Settings], plan: Sweep
) -> tuple[list[_Batch], dict[Path, Variant]]:
    """The work that no file holds yet, and each distinct variant by the file of its scores."""
    history = target.history
    inputs = digest(history, target.settled)
    batches, variants = [], dict[Path, Variant]()
    for run in runs:
        windows = windows_around_gaps(history, run)
        _require_holdout_within(plan, history.dates[windows[0].test_start], history.dates[-1])
        models, files = build_models(run), {}
        for model in models:
            choices = _choices(model, models, run)
            identity = digest(inputs, model.name, model.revision, run.horizons, choices)
            file = plan.out / _SCORES / f"{identity}.parquet"
            if file not in variants and (run.overwrite or not file.exists()):
                files[model.name] = file
            varied = {key: choices.get(key) for key in plan.grid}
            variants[file] = Variant(run.target, run.smoothing, model.name, varied)
        if files:
            needed, units = with_members(models, set(files)), []
            for window in windows:
                if len(origins := window.origins(history)):
                    works = tuple(HorizonWork(horizon, origins, needed) for horizon in run.horizons)
                    units.append(Unit(run.target, window, works, run.seed))
            batches.append(_Batch(units, files))
    return batches, variants


def _require_holdout_within(plan: Sweep, first: pd.Timestamp, last: pd.Timestamp) -> None:
    if not first < pd.Timestamp(plan.holdout) < last:
        raise InputError(
            f"The holdout, {plan.holdout}, must fall inside every run's test days, and one has "
            f"them from {first:%Y-%m-%d} to {last:%Y-%m-%d}. Move it between those."
        )


def _choices(model: NamedModel, models: Sequence[NamedModel], run: Settings) -> dict[str, Any]:
    """The values, of those that a grid can vary, that this model's forecasts depend on."""
    choices = {key: getattr(run, key) for key in (*HISTORY_KEYS, *WINDOW_KEYS)}
    for each in with_members(models, {model.name}):
        for key, value in (each.options or {}).items():
            choices[f"{each.name}.{key}"] = value
            if each.name == "drn" and key in MODEL_KEYS:
                choices[key] = value
        if getattr(each.model, "uses_seed", True):
            choices["seed"] = run.seed
    return choices


def _score(target: Target, batches: Sequence[_Batch], executor: Executor) -> None:
    units = [unit for batch in batches for unit in batch.units]
    if not units:
        return
    names = [unit.describe(target.history) for unit in units]
    results = executor.map(score_unit, target, units, names)
    results = iter(with_progress(results, f"Sweeping {target.market.name}", len(units)))
    for batch in batches:
        tables, warnings = zip(*itertools.islice(results, len(batch.units)), strict=True)
        for warning in sorted(set().union(*warnings)):
            notify(warning)
        scores = pd.concat(tables, ignore_index=True)
        for name, file in batch.files.items():
            with replacing(file) as temporary:
                scores[scores["model"] == name].to_parquet(temporary, index=False)
    next(results, None)  # lets the progress bar and the pool finish


def score_unit(target: Target, unit: Unit) -> tuple[pd.DataFrame, set[str]]:
    """The unit's scores, and what its models warned of.

    It is scored where it is fitted, so that a worker sends back a few numbers a day and no pmfs.
    """
    pieces, warnings = [], set()
    for output, rows in unit_rows(target.timeline, unit, Plan({}), issued_at=None):
        pieces.append(rows)
        if warning := output.info.get("warning"):
            warnings.add(f"{output.model}: {warning}")
    scores = evaluate(*NewRows.joined(pieces), target.settled)[1]
    return scores.to_pandas(), warnings
