"""Checking a Dask array or DataFrame chunk by chunk, where the chunks lie."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from functools import partial
from typing import Any

import dask
import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import clone
from sklearn.utils.validation import validate_data

from apg_rs._base.budget import TimeBudget
from apg_rs._base.inputs import to_core
from apg_rs._base.types import Data
from apg_rs._rows.chunks import CheckedInput, Chunk, ClassCounts
from apg_rs._rows.collection import is_frame
from apg_rs._rows.dask.alignment import aligned
from apg_rs._rows.dask.passes import OnDask
from apg_rs._rows.dask.scheduler import active_scheduler


@contextmanager
def check_in_place(
    estimator: Any, X: Data, y: ArrayLike, weights: ArrayLike | None, budget: TimeBudget
) -> Iterator[CheckedInput]:
    """Check each chunk in a task. Leaving the block frees the chunks, and cancels all work."""
    with closing(active_scheduler()) as scheduler:
        check = dask.delayed(partial(_check, clone(estimator)))
        chunks = scheduler.keep([check(*chunk) for chunk in aligned(scheduler, X, y, weights)])
        parts, widths, values = zip(*scheduler.each(_describe, chunks), strict=True)
        if len(set(widths)) > 1:
            raise ValueError(f"The chunks of X have from {min(widths)} to {max(widths)} columns.")
        columns = X._meta if is_frame(X) else np.empty((0, widths[0]))
        validate_data(estimator, columns, y, skip_check_array=True)
        class_counts = ClassCounts.pooled(list(parts))
        sizes = [int(part.counts.sum()) for part in parts]
        values_per_row = -(-sum(values) // sum(sizes))
        backend = partial(
            OnDask, scheduler, chunks, sizes, values_per_row, class_counts.totals, budget
        )
        yield CheckedInput(class_counts, backend)


def _check(estimator: Any, X: Data, y: ArrayLike, weights: ArrayLike | None) -> Chunk:
    """Dense rows are put in the core's form here, and not in every pass."""
    chunk = Chunk.check(clone(estimator), X, y, weights)
    return chunk._replace(X=to_core(chunk.X)) if isinstance(chunk.X, np.ndarray) else chunk


def _describe(chunk: Chunk) -> tuple[ClassCounts, int, int]:
    return chunk.class_counts(), chunk.X.shape[1], chunk.X.size
