"""Splitting a table of daily rows into the series that are summarised, and pairing two models'."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

from drnflow.catalogue import EQUAL, catalogue
from drnflow.distributions import Integers
from drnflow.store.record import rows_by_key
from drnflow.store.schemas import KINDS, SCHEMAS


class Group(NamedTuple):
    labels: dict[str, Any]  # such as its target, kind, horizon and model
    rows: Integers  # of the table, in order of origin


class Groups:
    """A table's rows, grouped by the columns `by`."""

    def __init__(self, table: pa.Table, by: Sequence[str]) -> None:
        origins = table["origin_date"].to_numpy()
        days, self._day_of_row = np.unique(origins, return_inverse=True)
        self._groups: list[Group] = []
        # A model's rows of every kind, on one axis of days, with -1 where it has none.
        self._row_of_day: dict[tuple[Any, ...], Integers] = {}
        for key, rows in rows_by_key(table.select(by)).items():
            labels = dict(zip(by, key, strict=True))
            rows = rows[np.argsort(origins[rows], kind="stable")]
            self._groups.append(Group(labels, rows))
            series = _series(labels["model"], labels)
            row_of_day = self._row_of_day.setdefault(series, np.full(len(days), -1))
            row_of_day[self._day_of_row[rows]] = rows

    def __iter__(self) -> Iterator[Group]:
        return iter(self._groups)

    def paired_rows(self, group: Group, model: str) -> Integers:
        """For each of a group's rows, the row in which `model` forecasts the same, or -1."""
        row_of_day = self._row_of_day.get(_series(model, group.labels))
        if row_of_day is None:
            return np.full(len(group.rows), -1)
        return row_of_day[self._day_of_row[group.rows]]


def in_reading_order(table: str, records: list[dict[str, Any]], targets: Sequence[str]) -> pa.Table:
    """Records as a table, by target, kind, horizon, portfolio and model. What one lacks is null."""
    schema = SCHEMAS[table]
    if not records:
        return schema.empty_table()
    is_cumulative = bool(records[0]["cumulative"])
    models = catalogue(is_cumulative).ordered({record["model"] for record in records})

    def order(record: dict[str, Any]) -> tuple[Any, ...]:
        portfolio = record.get("portfolio", EQUAL)
        return (
            targets.index(record["target"]),
            KINDS.index(record["kind"]),
            record["horizon"],
            portfolio != EQUAL,
            portfolio,
            models.index(record["model"]),
        )

    frame = pd.DataFrame(sorted(records, key=order), columns=schema.names)
    return pa.Table.from_pandas(frame, schema, preserve_index=False)


def _series(model: str, labels: dict[str, Any]) -> tuple[Any, ...]:
    return model, labels["target"], labels["horizon"], labels.get("portfolio")
