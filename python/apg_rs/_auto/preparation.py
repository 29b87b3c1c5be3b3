"""From what users pass to encoded rows, and to the splits that validate the candidates."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp
from sklearn.utils import check_array

from apg_rs._auto.lookup import Lookup, do_rows_recur
from apg_rs._auto.options import Options
from apg_rs._auto.validation import Validation, draw_splits
from apg_rs._base.task import Task
from apg_rs._base.types import Data, Floats, Indices, Rows, Singles
from apg_rs._gaussian_process.bins import Features
from apg_rs._numerics.training_set import TrainingSet
from apg_rs._tables.encode.columns import CategoryColumn, DateColumn, NumberColumn
from apg_rs._tables.encode.dates import PERIODS
from apg_rs._tables.encode.frames import (
    check_names,
    column_names,
    count_rows,
    read_columns,
    take_rows,
)
from apg_rs._tables.encode.layouts import NamedColumns
from apg_rs._tables.encode.learning import IDENTITIES
from apg_rs._tables.encode.split_columns import Structure
from apg_rs._tables.encode.training import TrainingTable
from apg_rs._tables.encode.wild import count_totals, names_summary


class EncodedRows(NamedTuple):
    """Rows that a model's own columns have encoded already, in place of a table."""

    X: Rows


def as_table(X: Data) -> Any:
    """`X` if its columns have names, and else a dense array."""
    if sp.issparse(X):
        if math.prod(X.shape) > Options.MAX_DENSE_VALUES or X.shape[-1] > Options.MAX_DENSE_COLUMNS:
            raise ValueError(
                f"X is sparse, of shape {X.shape}, and this model would make it dense: past its "
                f"limit of {Options.MAX_DENSE_VALUES:,} values or {Options.MAX_DENSE_COLUMNS:,} "
                "columns. Use an SVM."
            )
        X = X.toarray()
    if isinstance(X, TrainingTable):
        return X
    if (names := column_names(X)) is not None:
        check_names(names)
        return X
    return check_array(X, dtype=None, ensure_all_finite="allow-nan", input_name="X")


def count_foot(table: Any, targets: Floats) -> int:
    """The rows of totals at the foot of a data frame."""
    if isinstance(table, TrainingTable | np.ndarray) or count_rows(table) != len(targets):
        return 0
    last = read_columns(take_rows(table, np.array([len(targets) - 1])))[0]
    is_sum = np.isclose(targets[:-1].sum(), targets[-1], rtol=1e-3)
    if not (is_sum or any(names_summary(cells[0]) for cells in last.values())):
        return 0
    return count_totals([*read_columns(table)[0].values(), targets])


class Prepared(NamedTuple):
    columns: NamedColumns
    validation: Validation
    #: The features in which later rows will be unlike all of these.
    drifting: Indices
    features: Features
    lookup: Lookup | None


def prepare(
    table: TrainingTable, task_of: Callable[[Any], Task], rng: np.random.Generator
) -> Prepared:
    """Split the table's observations, and encode them for each split and for the final model.

    `task_of` says what to learn of some rows' `y`.
    """
    has_lookup, table = do_rows_recur(table.records), table.as_observations()
    table = replace(table, encoding=table.encoding.with_identities())
    task, weights = task_of(table.y), table.weights / table.weights.mean()
    if not (splits := draw_splits(table.splitter, task.classes, rng)):
        raise ValueError(table.why_none_is_held_out())
    trained = np.concatenate([split.train for split in splits])
    if table.structure.time and table.classes and not np.ptp(table.y[trained]):
        how = table.structure.in_words()
        raise ValueError(f"The rows to train on have only one class. Held out are {how}")
    columns, X = table.encode(rng)
    assert isinstance(columns, NamedColumns)
    rows = TrainingSet(single(X), task, weights)
    encoded = [rows] * len(splits)
    if table.encoding.uses_targets:
        encoded = [
            TrainingSet(single(table.encode(rng, s.train)[1]), task, weights) for s in splits
        ]
    lookup = None
    if has_lookup:
        targets = table.y if task.targets is None else task.targets
        lookup = Lookup.of(single(table.encoding.under(columns)), targets)
    codes = table.y if table.classes else None
    validation = Validation(rows, codes, table.splitter, splits, encoded)
    return Prepared(
        columns, validation, _drifting(columns, table.structure), _features(columns), lookup
    )


def _drifting(columns: NamedColumns, structure: Structure) -> Indices:
    """The time's trend, and any cycle of it that the rows have not been through twice."""
    if structure.times is None or structure.time not in columns.names:
        return np.empty(0, np.intp)
    index = columns.names.index(structure.time)
    column, start = columns.columns[index], columns.starts[index]
    found = [start] if isinstance(column, DateColumn | NumberColumn) else []
    if isinstance(column, DateColumn):
        span = np.nanmax(structure.times) - np.nanmin(structure.times)
        for i, cycle in enumerate(column.cycles):
            sine = start + len(column.trend.features) + 2 * i
            found += [sine, sine + 1] if span < 2 * PERIODS[cycle] else []
    return np.array(found, np.intp)


def _features(columns: NamedColumns) -> Features:
    """Of many categories, the frequency and the identity, which need no target."""
    is_kept, is_code = np.ones(columns.width, bool), np.zeros(columns.width, bool)
    for column, start, end in zip(
        columns.columns, columns.starts, columns.starts[1:], strict=False
    ):
        if isinstance(column, CategoryColumn) and column.means is not None:
            is_kept[start : end - IDENTITIES], is_code[end - 1] = False, True
    return Features(np.flatnonzero(is_kept), is_code[is_kept], columns.owners[is_kept])


def single(rows: Any) -> Singles:
    return np.ascontiguousarray(rows, np.float32)
