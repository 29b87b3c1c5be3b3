"""The backend for Dask arrays and DataFrames. Only input of those types imports it."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from functools import partial
from typing import Any

import dask
import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import clone
from sklearn.utils.validation import validate_data

from apg_rs._backends.intake import Census, Chunk, Intake
from apg_rs._backends.on_dask.alignment import aligned
from apg_rs._backends.on_dask.rows import OnDask
from apg_rs._backends.on_dask.scheduler import active_scheduler
from apg_rs._inputs import to_core
from apg_rs._jobs import Timetable
from apg_rs._lazy import is_frame
from apg_rs._types import Data


@contextmanager
def spread_out(
    estimator: Any, X: Data, y: ArrayLike, weights: ArrayLike | None, time: Timetable
) -> Iterator[Intake]:
    """Check each chunk in a task. Leaving the block frees the chunks, and cancels all work."""
    with closing(active_scheduler()) as scheduler:
        check = dask.delayed(partial(_check, clone(estimator)))
        chunks = scheduler.keep([check(*each) for each in aligned(scheduler, X, y, weights)])
        parts, widths, values = zip(*scheduler.each(_describe, chunks), strict=True)
        if len(set(widths)) > 1:
            raise ValueError(f"The chunks of X have from {min(widths)} to {max(widths)} columns.")
        columns = X._meta if is_frame(X) else np.empty((0, widths[0]))
        validate_data(estimator, columns, y, skip_check_array=True)
        census, sizes = Census.pooled(list(parts)), [int(part.counts.sum()) for part in parts]
        values_per_row = -(-sum(values) // sum(sizes))
        yield Intake(
            census, partial(OnDask, scheduler, chunks, sizes, values_per_row, census, time)
        )


def gather_answers(answer: Any, model: Any, X: Data, y: Any, weights: Any) -> list[Any]:
    """`answer(rows, model)` for all rows, with their targets and weights in the same order."""
    with closing(active_scheduler()) as scheduler:
        chunks = aligned(scheduler, X, y, weights)
        tasks = [(dask.delayed(answer)(rows, model), *rest) for rows, *rest in chunks]
        columns = zip(*scheduler.compute(list(map(dask.delayed, tasks))), strict=True)
        return [np.concatenate(parts) if np.ndim(parts[0]) else parts[0] for parts in columns]


def _check(estimator: Any, X: Data, y: ArrayLike, weights: ArrayLike | None) -> Chunk:
    """Dense rows are put in the core's form here, and not in every pass."""
    chunk = Chunk.check(clone(estimator), X, y, weights)
    return chunk._replace(X=to_core(chunk.X)) if isinstance(chunk.X, np.ndarray) else chunk


def _describe(chunk: Chunk) -> tuple[Census, int, int]:
    return chunk.census(), chunk.X.shape[1], chunk.X.size
