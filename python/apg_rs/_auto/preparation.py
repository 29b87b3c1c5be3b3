"""From what users pass to encoded rows, and to the splits that validate the candidates."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp
from sklearn.utils import check_array

from apg_rs._auto.cases import Case, find_cases, with_new_fills
from apg_rs._auto.lookup import Lookup, do_rows_recur
from apg_rs._auto.options import Options
from apg_rs._auto.validation import Validation, draw_splits
from apg_rs._base.task import Task
from apg_rs._base.types import Data, Floats, Indices, Rows, Singles
from apg_rs._numerics.splitter import Split, Splitter
from apg_rs._numerics.training_set import TrainingSet
from apg_rs._tables.encode.columns import DateColumn, NumberColumn
from apg_rs._tables.encode.frames import (
    check_names,
    column_names,
    count_rows,
    read_columns,
    take_rows,
)
from apg_rs._tables.encode.layouts import Layout, NamedColumns
from apg_rs._tables.encode.split_columns import Structure
from apg_rs._tables.encode.training import TrainingTable
from apg_rs._tables.encode.wild import count_totals, names_summary


class EncodedRows(NamedTuple):
    """Rows that a model's own columns have encoded already, in place of a table."""

    X: Rows


class Target(NamedTuple):
    """What a fit needs to know of the estimator's target."""

    #: What to learn of some rows' `y`.
    task: Callable[[Any], Task]
    #: Estimates, within what the targets allow.
    bounded: Callable[[Floats], Floats]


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
        # A dict has no key twice.
        if not (isinstance(X, dict) and names):
            check_names(names)
        return X
    return check_array(X, dtype=None, ensure_all_finite="allow-nan", input_name="X")


def count_total_rows(table: Any, targets: Floats) -> int:
    """The number of rows at the foot of a data frame that hold totals, as in a spreadsheet."""
    if isinstance(table, TrainingTable | np.ndarray) or count_rows(table) != len(targets):
        return 0
    last = read_columns(take_rows(table, np.array([len(targets) - 1])))[0]
    is_sum = np.isclose(targets[:-1].sum(), targets[-1], rtol=1e-3)
    if not (is_sum or any(names_summary(cells[0]) for cells in last.values())):
        return 0
    return count_totals([*read_columns(table)[0].values(), targets])


class Prepared(NamedTuple):
    columns: NamedColumns
    #: The general one first, and then those of ever more familiar rows.
    cases: list[Case]
    lookup: Lookup | None


def prepare(
    table: TrainingTable, task_of: Callable[[Any], Task], rng: np.random.Generator
) -> Prepared:
    """Split the table's observations, and encode them for each split and for the final model.

    `task_of` says what to learn of some rows' `y`.
    """
    has_lookup, table = do_rows_recur(table.records), table.as_observations()
    task, weights = task_of(table.y), table.weights / table.weights.mean()
    encoding = table.encoding.with_identities()
    structure, splitter = table.structure, table.splitter
    if not (splits := draw_splits(splitter, task.classes, rng)):
        raise ValueError(table.why_none_is_held_out())
    trained = np.concatenate([split.train for split in splits])
    if structure.time and table.classes and not np.ptp(table.y[trained]):
        how = structure.in_words()
        raise ValueError(f"The rows to train on have only one class. Held out are {how}")
    assert isinstance(encoding.columns, NamedColumns)
    ordered = encoding.columns.names_of(NumberColumn | DateColumn)
    if structure.split_by in table.raw.keys() - ordered:
        encoding = encoding.with_groups(str(structure.split_by), table.raw)

    def encoded(train: Indices) -> tuple[Layout, TrainingSet]:
        columns, X = encoding.learn(table.y, table.weights, splitter, train, rng)
        return columns, TrainingSet(single(X), task, weights)

    columns, rows = encoded(np.arange(len(table)))
    assert isinstance(columns, NamedColumns)

    def validation(splitter: Splitter, splits: list[Split]) -> Validation:
        by_split = [encoded(split.train)[1] if encoding.uses_targets else rows for split in splits]
        return Validation(rows, table.y if table.classes else None, splitter, splits, by_split)

    def split_anew(dependence: Structure) -> Splitter:
        return replace(table, encoding=encoding, structure=dependence).splitter

    general = replace(validation(splitter, splits), has_groups=bool(structure.split_by))
    columns = with_new_fills(columns, structure, table.raw)
    cases = list(find_cases(columns, structure, general, split_anew, validation, rng))
    lookup = None
    if has_lookup:
        targets = table.y if task.targets is None else task.targets
        lookup = Lookup.of(single(encoding.under(columns)), targets)
    return Prepared(columns, cases, lookup)


def single(rows: Any) -> Singles:
    """As contiguous float32."""
    return np.ascontiguousarray(rows, np.float32)
