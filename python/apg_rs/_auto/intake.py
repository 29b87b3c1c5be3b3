"""From what users pass to encoded rows, and to no more of them than the time allows."""

import math
import warnings
from typing import Any

import numpy as np
import scipy.sparse as sp
from sklearn.utils import _safe_indexing, check_array

from apg_rs._base.budget import TimeBudget
from apg_rs._base.task import Task
from apg_rs._base.types import Data, Indices, Singles
from apg_rs._solvers.local.metric import Geometry
from apg_rs._solvers.local.ridge import fit_local_ridge
from apg_rs._solvers.rows import InMemory
from apg_rs._tables.encoder import TableEncoder
from apg_rs._tables.layouts import column_names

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
    if column_names(X) is not None:
        return X
    return check_array(X, dtype=None, ensure_all_finite="allow-nan", input_name="X")


def positions(count: int) -> list[str]:
    """What `TableEncoder` calls the columns of an array."""
    return [f"x{at}" for at in range(count)]


def length(table: Any) -> int:
    return len(next(iter(table.values()), ())) if isinstance(table, dict) else len(table)


def take(table: Any, rows: Indices) -> Any:
    if len(rows) == length(table):
        return table
    if isinstance(table, dict):
        return {key: _safe_indexing(cells, rows) for key, cells in table.items()}
    return table.take(rows) if hasattr(type(table), "column_names") else _safe_indexing(table, rows)


def encode(table: Any, task: Task, seed: int) -> tuple[TableEncoder, Singles]:
    """All columns of an array of numbers are used, whatever they look like."""
    is_numeric = isinstance(table, np.ndarray) and table.dtype.kind in "biuf"
    encoder = TableEncoder(
        numeric=positions(table.shape[1]) if is_numeric else None,
        target_type="classes" if task.classes else "values",
        random_state=seed,
    )
    rows = encoder.fit_transform(table, task.labels if task.classes else task.targets)
    return encoder, single(rows)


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
    with warnings.catch_warnings(action="ignore"):
        _, X = encode(take(table, pilot), task.take(pilot), 0)
    sample, nobody = InMemory(X, task.take(pilot), np.ones(len(X))), np.zeros(len(X), bool)
    fit_local_ridge(sample, Geometry.first(X), nobody, rng, time.untimed())
    count = _FIRST_FIT_SHARE * time.remaining() * len(pilot) / (time.elapsed() - started)
    return np.union1d(firsts, order[: max(least, int(count))])
