"""Cutting the targets and the weights where the rows are cut. Rows are matched by position.

Some graphs, such as a shuffle's, give their rows in another order each time that they run. So X,
the targets and the weights must come from one run of whatever they share. Optimising each by itself
would give it a copy of its own.
"""

import math
from functools import partial
from itertools import chain, islice, pairwise
from typing import Any, NamedTuple

import dask
import numpy as np
from dask.delayed import Delayed
from dask.utils import key_split
from sklearn.utils import check_consistent_length

from apg_rs._base.inputs import check_weight_shape
from apg_rs._base.types import Data, Indices
from apg_rs._rows.collection import in_whole_rows, is_frame, is_lazy
from apg_rs._rows.dask.scheduler import Scheduler

#: The tasks of Dask's shuffles that pass rows on in the order in which they arrive.
_SHUFFLE_TASKS = ("diskshuffle", "shuffle-barrier")


class _Blocks(NamedTuple):
    """The chunks of a collection, and the rows before each and in all."""

    blocks: list[Delayed]
    edges: Indices


def aligned(scheduler: Scheduler, X: Data, y: Any, weights: Any) -> list[tuple[Delayed, Any, Any]]:
    """Each chunk of `X` that has rows, with their part of `y` and of `weights`."""
    columns = [column for column in (y, weights) if column is not None and not np.isscalar(column)]
    shuffles = _shuffles(X)
    if any(_shuffles(column) != shuffles for column in columns):
        raise ValueError(
            "X and its targets or weights do not come from the same Dask shuffle, so their rows "
            "may be in different orders. Pass columns of one DataFrame, or persist() it first."
        )
    lazy = [X, *filter(is_lazy, columns)]
    chunks = _in_one_graph(lazy, bool(shuffles))
    if shuffles:
        chunks = _regrouped(scheduler.run_once([*chain(*chunks)]), chunks)
    (blocks, edges), *others = _measured(scheduler, lazy, chunks)
    # Without any rows, one empty chunk is left to be refused like an empty array.
    filled = np.flatnonzero(np.diff(edges)).tolist() or [0]
    spans = [(edges[i], edges[i + 1]) for i in filled]

    def cut(column: Any, check_length: Any) -> list[Any]:
        if column is None or np.isscalar(column):
            return [column] * len(spans)
        if not is_lazy(column):
            column = np.asarray(column)
            check_length(len(column))
            return [dask.delayed(column[start:end], traverse=False) for start, end in spans]
        column_blocks = others.pop(0)
        check_length(int(column_blocks.edges[-1]))
        if np.array_equal(column_blocks.edges, edges):
            return [dask.delayed(np.asarray)(column_blocks.blocks[i]) for i in filled]
        return [_between(*column_blocks, *span) for span in spans]

    rows = int(edges[-1])
    targets = cut(y, lambda length: check_consistent_length(range(rows), range(length)))
    shares = cut(weights, lambda length: check_weight_shape((length,), rows))
    return list(zip([blocks[i] for i in filled], targets, shares, strict=True))


def joined_frames(frames: list[Any]) -> Any:
    """Unlike pandas, Dask keeps a column categorical whose categories differ."""
    from dask.dataframe.dispatch import concat

    return concat(frames)


def _shuffles(data: Data) -> set[Any]:
    """The keys of the shuffles that `data` comes from."""
    keys = data.__dask_graph__() if is_lazy(data) else ()
    return {key for key in keys if key_split(key) in _SHUFFLE_TASKS}


def _in_one_graph(collections: list[Data], is_shuffled: bool) -> list[list[Delayed]]:
    """The chunks of each collection, over the same tasks for all that they have in common."""
    if not is_shuffled and all(
        is_frame(collection) and collection.npartitions == collections[0].npartitions
        for collection in collections
    ):
        # Optimised as one frame, they read only their own columns from a file.
        together = collections[0].map_partitions(
            as_tuple,
            *collections[1:],
            meta=(None, object),
            enforce_metadata=False,
            align_dataframes=False,
        )
        blocks = together.to_delayed()
        return [[block[i] for block in blocks] for i in range(len(collections))]
    collections = [
        collection if is_frame(collection) else in_whole_rows(collection)
        for collection in collections
    ]
    return [
        collection.to_delayed(optimize_graph=False)
        if is_frame(collection)
        else list(collection.to_delayed(optimize_graph=False).flat)
        for collection in collections
    ]


def as_tuple(*partitions: Data) -> tuple[Data, ...]:
    return partitions


def _measured(
    scheduler: Scheduler, collections: list[Data], blocks: list[list[Delayed]]
) -> list[_Blocks]:
    """Sizes that are not known take one pass to count."""
    sizes = [
        [math.nan] if is_frame(collection) else collection.chunks[0] for collection in collections
    ]
    unknown = [i for i, lengths in enumerate(sizes) if np.isnan(lengths).any()]
    uncounted = [blocks[i] for i in unknown]
    counted = scheduler.compute(list(map(dask.delayed(_length), chain(*uncounted))))
    for i, lengths in zip(unknown, _regrouped(counted, uncounted), strict=True):
        sizes[i] = lengths
    return [
        _Blocks(chunks, np.cumsum([0, *size])) for chunks, size in zip(blocks, sizes, strict=True)
    ]


def _regrouped(items: list[Any], like: list[list[Any]]) -> list[list[Any]]:
    rest = iter(items)
    return [list(islice(rest, len(group))) for group in like]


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
    return np.asarray(block)[start:end].copy()
