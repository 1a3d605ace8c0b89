"""The declared Arrow schema of every table in a run folder."""

from collections.abc import Mapping
from typing import Any

import pyarrow as pa

QUANTILES = {f"q{percent:02d}": percent / 100 for percent in (1, 5, 10, 25, 50, 75, 90, 95, 99)}
BANDS = {50: ("q25", "q75"), 90: ("q05", "q95"), 98: ("q01", "q99")}
MOMENTS = ("mean", "variance", "skewness", "excess_kurtosis", *QUANTILES, "dispersion", "breadth")
REFERENCES = ("persistence", "trailing", "carry")  # the models that skill is measured against
KINDS = ("backtest", "live", "caught_up")
KEY = ["model", "target", "origin_date", "horizon"]

_DATE = pa.timestamp("ns")
_TEXT = pa.string()
_COUNT = pa.int64()
_FLAG = pa.bool_()


def _numbers(*names: str) -> dict[str, pa.DataType]:
    return dict.fromkeys(names, pa.float64())


_QUANTITY = {"smoothing": _COUNT, "simulated": _FLAG}
_PMF = _numbers("lower", "upper") | {"pmf": pa.list_(pa.float32())}
FORECAST_LABELS = {
    "model": _TEXT,
    "target": _TEXT,
    "origin_date": _DATE,
    "horizon": _COUNT,
    "target_date": _DATE,
    **_QUANTITY,
    "kind": _TEXT,
}
COVERAGES = tuple(f"coverage_{band}" for band in BANDS)
ERRORS = ("mean_error", "variance_error", "dispersion_error", "breadth_error")
SKILLS = ("skill_vs_{}", "skill_vs_{}_low", "skill_vs_{}_high", "dm_vs_{}", "p_value_vs_{}")

_COLUMNS: dict[str, dict[str, pa.DataType]] = {
    "forecasts": {
        **FORECAST_LABELS,
        **_PMF,
        **_numbers("dispersion", "breadth"),
        "partial": _FLAG,
        "issued_at": pa.timestamp("us", "UTC"),
        "window": _COUNT,
        "state": _TEXT,
        "version": _TEXT,
    },
    "moments": {
        **FORECAST_LABELS,
        **_numbers(*MOMENTS, *(f"realized_{name}" for name in MOMENTS)),
        **_numbers("label_mean", "label_variance"),
    },
    "scores": {
        **FORECAST_LABELS,
        "n_stocks": _COUNT,
        "n_outside": _COUNT,
        **_numbers("log_likelihood", "crps", "cramer", "js_divergence", *COVERAGES),
        "provisional": _FLAG,
    },
    "summary": {
        "model": _TEXT,
        "horizon": _COUNT,
        "kind": _TEXT,
        "target": _TEXT,
        **_QUANTITY,
        "n_days": _COUNT,
        **_numbers("cramer", "crps", "log_likelihood", "log_density", "js_divergence"),
        **_numbers(*(skill.format(name) for name in REFERENCES for skill in SKILLS)),
        **_numbers("mean_correlation", "variance_correlation", *ERRORS, *COVERAGES),
    },
    "observed": {
        "market": _TEXT,
        "date": _DATE,
        **_QUANTITY,
        **_PMF,
        **_numbers("mean", "variance"),
        "n_stocks": _COUNT,
        "provisional": _FLAG,
    },
    "returns": {"date": _DATE, "ticker": _TEXT, **_QUANTITY, "return": pa.float64()},
    "windows": {
        "model": _TEXT,
        "window": _COUNT,
        "horizon": _COUNT,
        **{
            f"{segment}_{side}": _DATE
            for segment in ("train", "validation", "test")
            for side in ("start", "end")
        },
        **_numbers("train_loss", "validation_loss"),
        "n_parameters": _COUNT,
        "seconds": pa.float64(),
        "state": _TEXT,
        "details": _TEXT,
    },
    "quality": {
        "market": _TEXT,
        "ticker": _TEXT,
        "date": _DATE,
        "kind": _TEXT,
        "seen": _TEXT,
        "done": _TEXT,
    },
}
SCHEMAS = {name: pa.schema(columns) for name, columns in _COLUMNS.items()}


def build_table(name: str, rows: int, columns: Mapping[str, Any]) -> pa.Table:
    """A table of the declared schema. A scalar fills its column, and NaN becomes null."""
    arrays = []
    for field in SCHEMAS[name]:
        values = columns[field.name]
        if isinstance(values, pa.Array | pa.ChunkedArray):
            arrays.append(values)
        elif getattr(values, "ndim", 0) == 2:
            flat = pa.array(values.ravel(), field.type.value_type)
            arrays.append(pa.FixedSizeListArray.from_arrays(flat, values.shape[1]).cast(field.type))
        elif getattr(values, "ndim", 0) == 1:
            arrays.append(pa.array(values, field.type, from_pandas=True))
        else:
            arrays.append(pa.repeat(pa.scalar(values, field.type), rows))
    return pa.table(arrays, schema=SCHEMAS[name])
