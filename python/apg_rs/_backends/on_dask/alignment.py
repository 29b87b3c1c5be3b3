"""Cutting the targets and the weights where the rows are cut. Rows are matched by position."""

import math
from functools import partial
from itertools import pairwise
from typing import Any

import dask
import numpy as np
from dask.delayed import Delayed
from sklearn.utils import check_consistent_length

from apg_rs._backends.on_dask.scheduler import Scheduler
from apg_rs._inputs import check_weight_shape
from apg_rs._lazy import in_whole_rows, is_frame, is_lazy
from apg_rs._types import Data, Indices


def aligned(scheduler: Scheduler, X: Data, y: Any, weights: Any) -> list[tuple[Delayed, Any, Any]]:
    """Each chunk of `X` that has rows, with their part of `y` and of `weights`."""
    blocks, edges = _blocks(scheduler, X)
    # Without any rows, one empty chunk is left to be refused like an empty array.
    filled = np.flatnonzero(np.diff(edges)).tolist() or [0]
    spans = [(edges[at], edges[at + 1]) for at in filled]

    def cut(column: Any, check_length: Any) -> list[Any]:
        if column is None or np.isscalar(column):
            return [column] * len(spans)
        if not is_lazy(column):
            column = np.asarray(column)
            check_length(len(column))
            return [dask.delayed(column[start:end], traverse=False) for start, end in spans]
        own, own_edges = _blocks(scheduler, column)
        check_length(int(own_edges[-1]))
        return [_between(own, own_edges, *span) for span in spans]

    rows = int(edges[-1])
    targets = cut(y, lambda length: check_consistent_length(range(rows), range(length)))
    shares = cut(weights, lambda length: check_weight_shape((length,), rows))
    return list(zip([blocks[at] for at in filled], targets, shares, strict=True))


def _blocks(scheduler: Scheduler, data: Data) -> tuple[list[Delayed], Indices]:
    """The chunks, and the rows before each and in all. Unknown sizes take a pass to count."""
    if is_frame(data):
        blocks, sizes = data.to_delayed(), [math.nan]
    else:
        data = in_whole_rows(data)
        blocks, sizes = list(data.to_delayed().flat), data.chunks[0]
    if np.isnan(sizes).any():
        sizes = scheduler.compute([dask.delayed(_length)(block) for block in blocks])
    return blocks, np.cumsum([0, *sizes])


def _length(block: Data) -> int:
    return int(block.shape[0])


def _between(blocks: list[Delayed], edges: Indices, start: int, end: int) -> Delayed:
    """The values of the rows from `start` to `end`. They are sliced before they travel."""
    first = min(int(np.searchsorted(edges, start, side="right")), len(blocks)) - 1
    last = max(int(np.searchsorted(edges, end)), first + 1)
    pieces = [
        dask.delayed(partial(_slice, max(start - low, 0), end - low))(block)
        for block, (low, high) in zip(
            blocks[first:last], pairwise(edges[first : last + 1]), strict=True
        )
        if high > low or start == end
    ]
    joined: Delayed = pieces[0] if len(pieces) == 1 else dask.delayed(np.concatenate)(pieces)
    return joined


def _slice(start: int, end: int, block: Data) -> Any:
    return np.asarray((block.iloc if hasattr(block, "iloc") else block)[start:end])
