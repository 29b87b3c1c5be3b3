"""From a Dask array or DataFrame to an auto model's sample. Importing this imports Dask."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import Any

from apg_rs._auto.remote import Given, sampled
from apg_rs._base.inputs import stack
from apg_rs._base.types import Data
from apg_rs._rows.collection import is_frame
from apg_rs._rows.dask.alignment import aligned, as_tuple, joined_frames
from apg_rs._rows.dask.scheduler import active_scheduler


@contextmanager
def sample_in_place(X: Data, y: Any, weights: Any, **options: Any) -> Iterator[Given]:
    """`options` are those of `sampled`. Leaving the block frees the rest, and cancels all work."""
    if X.ndim != 2:
        raise ValueError(f"X must have rows and columns, but it has {X.ndim} dimensions.")
    with closing(active_scheduler()) as scheduler:
        chunks = scheduler.tasks(
            as_tuple, *map(list, zip(*aligned(scheduler, X, y, weights), strict=True))
        )
        yield sampled(scheduler, chunks, joined_frames if is_frame(X) else stack, **options)
