"""From what users pass to encoded rows, and to no more of them than the time allows."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp
from sklearn.utils import _safe_indexing, check_array

from apg_rs._auto.copies import Lookup, do_rows_recur
from apg_rs._auto.validation import Validation, draw_splits
from apg_rs._base.budget import TimeBudget
from apg_rs._base.task import Task
from apg_rs._base.types import Data, Floats, Indices, Rows, Singles
from apg_rs._solvers.local.metric import Geometry
from apg_rs._solvers.local.ridge import fit_local_ridge
from apg_rs._solvers.rows import InMemory
from apg_rs._tables.columns import DateColumn, NumberColumn
from apg_rs._tables.dates import PERIODS
from apg_rs._tables.layouts import NamedColumns, column_names
from apg_rs._tables.sheet import sheet_of
from apg_rs._tables.split_columns import Structure
from apg_rs._tables.training import TrainingTable
from apg_rs._tables.wild import count_totals, names_summary

#: With fewer, no metric could be learned without some of them.
LEAST_ROWS = 4
#: Sparse rows are made dense, up to so many values or columns.
_MOST_DENSE_VALUES, _MOST_COLUMNS = 1 << 28, 20_000
#: Under `max_time`, a pilot is timed on about so many cells, between two numbers of rows.
_PILOT_CELLS, _PILOT_ROWS = 1 << 16, (256, 3000)
#: The share of the time left for encoding the rows and fitting one local ridge to them.
_FIRST_FIT_SHARE = 0.55


class EncodedRows(NamedTuple):
    """Rows that a model's own columns have encoded already, in place of a table."""

    X: Rows


def as_table(X: Data) -> Any:
    """`X` if its columns have names, and else a dense array."""
    if sp.issparse(X):
        if math.prod(X.shape) > _MOST_DENSE_VALUES or X.shape[-1] > _MOST_COLUMNS:
            raise ValueError(
                f"X is sparse, of shape {X.shape}, and this model would make it dense: past its "
                f"limit of {_MOST_DENSE_VALUES:,} values or {_MOST_COLUMNS:,} columns. Use an SVM."
            )
        X = X.toarray()
    if isinstance(X, TrainingTable):
        return X
    if (names := column_names(X)) is not None:
        if not names:
            raise ValueError("X has no columns.")
        return X
    return check_array(X, dtype=None, ensure_all_finite="allow-nan", input_name="X")


def length(table: Any) -> int:
    return len(next(iter(table.values()), ())) if isinstance(table, dict) else len(table)


def take(table: Any, rows: Indices) -> Any:
    if len(rows) == length(table):
        return table
    if isinstance(table, dict):
        return {key: _safe_indexing(cells, rows) for key, cells in table.items()}
    return table.take(rows) if hasattr(type(table), "column_names") else _safe_indexing(table, rows)


def count_foot(table: Any, targets: Floats) -> int:
    """The rows of totals at the foot of a data frame."""
    if isinstance(table, TrainingTable | np.ndarray) or length(table) != len(targets):
        return 0
    last = sheet_of(take(table, np.array([len(targets) - 1])))[0]
    is_sum = np.isclose(targets[:-1].sum(), targets[-1], rtol=1e-3)
    if not (is_sum or any(names_summary(cells[0]) for cells in last.values())):
        return 0
    return count_totals([*sheet_of(table)[0].values(), targets])


class Prepared(NamedTuple):
    columns: NamedColumns
    validation: Validation
    #: The features in which later rows will be unlike all of these.
    drifting: Indices
    lookup: Lookup | None


def prepare(
    table: TrainingTable, task: Callable[[Any], Task], rng: np.random.Generator
) -> Prepared:
    """Split the table's observations, and encode them for each split and for the final model.

    `task` says what to learn of some rows' `y`.
    """
    has_lookup, table = do_rows_recur(table.records), table.as_observations()
    table = replace(table, encoding=table.encoding.with_identities())
    own, weights = task(table.y), table.weights / table.weights.mean()
    if not (splits := draw_splits(table.splitter, own.classes, rng)):
        raise ValueError(table.why_none_is_held_out())
    trained = np.concatenate([split.train for split in splits])
    if table.structure.time and table.classes and not np.ptp(table.y[trained]):
        how = table.structure.in_words(table.survey.notation)
        raise ValueError(f"The rows to train on have only one class. Held out are {how}")
    columns, X = table.encode(rng)
    assert isinstance(columns, NamedColumns)
    rows = InMemory(single(X), own, weights)
    encoded = [rows] * len(splits)
    if table.encoding.uses_targets:
        encoded = [InMemory(single(table.encode(rng, s.train)[1]), own, weights) for s in splits]
    lookup = None
    if has_lookup:
        targets = table.y if own.targets is None else own.targets
        lookup = Lookup.of(single(table.encoding.under(columns)), targets)
    codes = table.y if table.classes else None
    validation = Validation(rows, codes, table.splitter, splits, encoded)
    return Prepared(columns, validation, _drifting(columns, table.structure), lookup)


def _drifting(columns: NamedColumns, structure: Structure) -> Indices:
    """The time's trend, and any cycle of it that the rows have not been through twice."""
    if structure.times is None or structure.time not in columns.names:
        return np.empty(0, np.intp)
    place = columns.names.index(structure.time)
    column, start = columns.columns[place], columns.starts[place]
    found = [start] * isinstance(column, DateColumn | NumberColumn)
    if isinstance(column, DateColumn):
        span = np.nanmax(structure.times) - np.nanmin(structure.times)
        for at, cycle in enumerate(column.cycles):
            sine = start + len(column.trend.features) + 2 * at
            found += [sine, sine + 1] * bool(span < 2 * PERIODS[cycle])
    return np.array(found, np.intp)


def single(rows: Any) -> Singles:
    return np.ascontiguousarray(rows, np.float32)


def affordable(
    read: Callable[[Indices], TrainingTable],
    task: Callable[[Any], Task],
    width: int,
    rows: Indices,
    strata: Indices,
    rng: np.random.Generator,
    time: TimeBudget,
) -> Indices:
    """As many of `rows` as the time allows, ascending, and among them some of each of `strata`.

    `read` makes a table of some rows, whose columns are `width`.
    """
    least = int(np.clip(_PILOT_CELLS // width, *_PILOT_ROWS))
    if time.seconds == math.inf or len(rows) <= 2 * least:
        return rows
    order = rng.permutation(rows)
    firsts = order[np.unique(strata[order], return_index=True)[1]]
    pilot, started = np.union1d(firsts, order[:least]), time.elapsed()
    table = read(pilot)
    sample = InMemory(single(table.encode(rng)[1]), task(table.y), np.ones(len(pilot)))
    nobody = np.zeros(len(pilot), bool)
    fit_local_ridge(sample, Geometry.first(sample.X), nobody, rng, time.untimed())
    count = _FIRST_FIT_SHARE * time.remaining() * len(pilot) / (time.elapsed() - started)
    return np.union1d(firsts, order[: max(least, int(count))])
