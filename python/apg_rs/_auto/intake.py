"""From what users pass to encoded rows, and to no more of them than the time allows."""

import math
import warnings
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp
from sklearn.utils import _safe_indexing, check_array

from apg_rs._auto.copies import Lookup, originals
from apg_rs._auto.validation import draw_folds, first_fold
from apg_rs._base.budget import TimeBudget
from apg_rs._base.inputs import positions
from apg_rs._base.task import Task
from apg_rs._base.types import Data, Floats, Indices, Mask, Singles
from apg_rs._solvers.local.metric import Geometry
from apg_rs._solvers.local.ridge import fit_local_ridge
from apg_rs._solvers.rows import InMemory
from apg_rs._tables.encoder import TableEncoder
from apg_rs._tables.layouts import column_names

#: With fewer, no metric could be learned without some of them.
LEAST_ROWS = 4
#: Sparse rows are made dense, up to so many values or columns.
_MOST_DENSE_VALUES, _MOST_COLUMNS = 1 << 28, 20_000
#: Under `max_time`, a pilot is timed on about so many cells, between two numbers of rows.
_PILOT_CELLS, _PILOT_ROWS = 1 << 16, (256, 3000)
#: The share of the time left for encoding the rows and fitting one local ridge to them.
_FIRST_FIT_SHARE = 0.55


def as_table(X: Data) -> Any:
    """`X` if its columns have names, and else a dense array."""
    if sp.issparse(X):
        if math.prod(X.shape) > _MOST_DENSE_VALUES or X.shape[-1] > _MOST_COLUMNS:
            raise ValueError(
                f"X is sparse, of shape {X.shape}, and this model would make it dense: past its "
                f"limit of {_MOST_DENSE_VALUES:,} values or {_MOST_COLUMNS:,} columns. Use an SVM."
            )
        X = X.toarray()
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


class Prepared(NamedTuple):
    encoder: TableEncoder
    rows: InMemory
    codes: Indices
    fold_of: Indices
    lookup: Lookup | None


def prepare(
    table: Any,
    task: Task,
    codes: Indices,
    weights: Floats,
    rng: np.random.Generator,
    *,
    is_merged: bool = False,
) -> Prepared:
    """Encode the rows, and draw their folds. Copies are merged into one heavier row."""
    fold_of, targets = draw_folds(codes, task.classes, rng), _targets(task)
    encoder, X = _encode(table, task, fold_of == 0, rng)
    uses_targets = encoder._columns.uses_targets
    as_new = single(encoder.transform(table)) if uses_targets else X
    firsts = None if is_merged else originals(as_new, targets)
    if firsts is not None and _are_enough(codes[kept := np.unique(firsts)]):
        merged = np.bincount(firsts, weights)[kept].astype(np.float64)
        return prepare(take(table, kept), task.take(kept), codes[kept], merged, rng, is_merged=True)
    # A target encoding has learned from the other folds, which can then judge nothing.
    fold_of = first_fold(fold_of) if uses_targets else fold_of
    lookup = Lookup.of(as_new, targets) if is_merged else None
    return Prepared(encoder, InMemory(X, task, weights / weights.mean()), codes, fold_of, lookup)


def _targets(task: Task) -> Floats:
    return np.asarray(task.labels if task.classes else task.targets, np.float64)


def _are_enough(codes: Indices) -> bool:
    return len(codes) >= LEAST_ROWS and bool(np.bincount(codes).max() > 1)


def _encode(
    table: Any, task: Task, is_hidden: Mask, rng: np.random.Generator
) -> tuple[TableEncoder, Singles]:
    """All columns of an array of numbers are used, whatever they look like."""
    is_numeric = isinstance(table, np.ndarray) and table.dtype.kind in "biuf"
    encoder = TableEncoder(
        numeric=positions(table.shape[1]) if is_numeric else None,
        target_type="classes" if task.classes else "values",
        random_state=int(rng.integers(2**31)),
    )
    targets = np.where(is_hidden, np.nan, _targets(task))
    return encoder, single(encoder.fit_transform(table, targets))


def single(rows: Any) -> Singles:
    return np.ascontiguousarray(rows, np.float32)


def affordable(
    table: Any,
    task: Task,
    rows: Indices,
    codes: Indices,
    rng: np.random.Generator,
    time: TimeBudget,
) -> Indices:
    """As many of `rows` as the time allows, ascending, and among them some with each of `codes`."""
    width = len(column_names(table) or ()) or table.shape[1]
    least = int(np.clip(_PILOT_CELLS // width, *_PILOT_ROWS))
    if time.seconds == math.inf or len(rows) <= 2 * least:
        return rows
    order = rng.permutation(rows)
    firsts = order[np.unique(codes[order], return_index=True)[1]]
    pilot, started = np.union1d(firsts, order[:least]), time.elapsed()
    nobody = np.zeros(len(pilot), bool)
    with warnings.catch_warnings(action="ignore"):
        _, X = _encode(take(table, pilot), task.take(pilot), nobody, rng)
    sample = InMemory(X, task.take(pilot), np.ones(len(X)))
    fit_local_ridge(sample, Geometry.first(X), nobody, rng, time.untimed())
    count = _FIRST_FIT_SHARE * time.remaining() * len(pilot) / (time.elapsed() - started)
    return np.union1d(firsts, order[: max(least, int(count))])
